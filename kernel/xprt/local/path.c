// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What every part of the local transport may do to a path: take it down. */
#include "xprt/local/path.h"

/**
 * fidfd_local_hang_up() - part an end from the other, and tell that one
 * @lp: the end, whose work the other no longer schedules
 * @err: what the other fails with, once it has read its frames
 *
 * Context: Process context. Takes the link's lock.
 */
void fidfd_local_hang_up(struct fidfd_local_path *lp, int err)
{
	spin_lock(&lp->link->lock);
	lp->inbox.progress = NULL;
	lp->peer->inbox.events |= FIDFD_LINK_HUNG_UP;
	lp->peer->inbox.error = err;
	WRITE_ONCE(lp->peer->path.lossless, false);
	fidfd_local_kick(lp->peer, false);
	spin_unlock(&lp->link->lock);
}

/**
 * fidfd_local_fail() - take a path down, unless it is already
 * @lp: the path
 * @err: the negative errno for path->error
 *
 * No frame may be open. Its work does the rest, and needs nothing of the other end.
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_fail(struct fidfd_local_path *lp, int err)
{
	struct fidfd_path *path = &lp->path;

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->state == FIDFD_PATH_DOWN)
		return;
	path->state = FIDFD_PATH_DOWN;
	path->error = err;
	fidfd_local_hang_up(lp, -ECONNRESET);
	fidfd_progress_schedule(path->xprt->progress, &lp->work);
}

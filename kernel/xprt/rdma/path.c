// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What every part of the RC transport does to a path: fail it, and post to it.
 */
#include "xprt/rdma/path.h"

/**
 * fidfd_rdma_fail() - take a path down
 * @rp: the path
 * @err: the negative errno for path->error
 *
 * Drops the open frame, and queues the teardown. ->down() follows, never from
 * within this call. Does nothing to a path that is already down.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_fail(struct fidfd_rdma_path *rp, int err)
{
	lockdep_assert_held(&rp->path.xprt->progress->lock);
	if (rp->path.state == FIDFD_PATH_DOWN)
		return;
	rp->path.state = FIDFD_PATH_DOWN;
	rp->path.error = err;
	if (rp->path.open.buf) {
		list_add(&rp->tx.open->node, &rp->tx.free);
		rp->path.open.buf = NULL;
	}
	queue_work(fidfd_cm_wq, &rp->cm.teardown);
}

/**
 * fidfd_rdma_post() - number a chain of work requests and post it
 * @rp: the path
 * @wr: the first of the chain
 *
 * If the post fails, the poll work fails the path, after it has delivered the
 * completions that came before.
 *
 * Context: Needs the progress lock.
 * Return: 0, -ECONNRESET if the path is not up, or the driver's error.
 */
int fidfd_rdma_post(struct fidfd_rdma_path *rp, struct ib_send_wr *wr)
{
	struct ib_send_wr *each;
	int err;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	if (rp->path.state != FIDFD_PATH_UP)
		return -ECONNRESET;
	for (each = wr; each; each = each->next) {
		each->wr_id = FIDFD_SEND_WR_ID | rp->tx.wrs_posted++;
		rp->path.xprt->counts->work_requests++;
	}

	/* If the driver raises a softirq, it runs here and not in ksoftirqd. */
	local_bh_disable();
	err = ib_post_send(rp->qp, wr, NULL);
	local_bh_enable();
	if (unlikely(err)) {
		/*
		 * The QP has failed, but its CQ may hold earlier completions.
		 */
		rp->path.error = rp->path.error ?: -ECONNRESET;
		fidfd_progress_schedule(rp->path.xprt->progress,
					&rp->poll_work);
	}
	return err;
}

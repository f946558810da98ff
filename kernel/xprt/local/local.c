// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The local transport: its operations table and its transport context. Calls go
 * from cm.c to frames.c and mr.c, and from all to path.c. Datagrams have a table
 * of their own, in datagram.c.
 */
#include <linux/slab.h>

#include "xprt/local/cm.h"
#include "xprt/local/frames.h"
#include "xprt/local/mr.h"
#include "xprt/name.h"

static struct fidfd_xprt *fidfd_local_create(void)
{
	struct fidfd_local *local = kzalloc(sizeof(*local), GFP_KERNEL_ACCOUNT);

	if (!local)
		return NULL;
	local->xprt.ops = &fidfd_local_xprt;
	INIT_LIST_HEAD(&local->free);
	return &local->xprt;
}

static void fidfd_local_destroy(struct fidfd_xprt *xprt)
{
	kfree(to_local(xprt));
}

static u64 fidfd_local_buffer_bytes(const struct fidfd_xprt *xprt)
{
	return (u64)to_local(xprt)->frames * FIDFD_FRAME_SIZE;
}

static bool fidfd_local_reaches(const struct fidfd_xprt *xprt,
				const struct fidfd_addr *from,
				const struct fidfd_addr *to)
{
	return fidfd_name_is_near(fidfd_xprt_net(xprt), to, false);
}

/* The other end cannot vanish without hanging up, so there are no probes. */
static void fidfd_local_tick(struct fidfd_path *path, bool watched)
{
	if (path->state == FIDFD_PATH_UP)
		fidfd_local_frames_trim(to_local_path(path));
	else if (++path->silent_ticks >= path->connect_ticks)
		fidfd_local_disconnect(path, -ETIMEDOUT);
}

const struct fidfd_xprt_ops fidfd_local_xprt = {
	.transport = FIDFD_TRANSPORT_LOCAL,
	.create = fidfd_local_create,
	.destroy = fidfd_local_destroy,
	.close = fidfd_local_trim,
	.trim = fidfd_local_trim,
	.buffer_bytes = fidfd_local_buffer_bytes,
	.reaches = fidfd_local_reaches,

	.connect = fidfd_local_connect,
	.accept = fidfd_local_accept,
	.reject = fidfd_local_reject,
	.answered = fidfd_local_answered,
	.disconnect = fidfd_local_disconnect,
	.tick = fidfd_local_tick,

	.get_frame = fidfd_local_get_frame,
	.flush = fidfd_local_flush,
	.offer = fidfd_local_offer,
	.drained = fidfd_local_drained,

	.mr_export = fidfd_local_mr_export,
	.mr_transfer = fidfd_local_mr_transfer,
	.mr_put = fidfd_local_mr_put,
};

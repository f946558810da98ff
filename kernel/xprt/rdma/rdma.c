// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The RC transport: its operations table and its transport context. Calls go
 * from cm.c through qp.c and cq.c to idle.c and mr.c, on to frames.c, register.c,
 * buffers.c, bounce.c and mr_pool.c, and from all to path.c.
 *
 * The verbs protocol has a table of its own. It shares cm.c, qp.c and cq.c, and goes
 * on through verbs.c and sgl.c to the domain's keys.c.
 */
#include <linux/slab.h>

#include "xprt/rdma/bounce.h"
#include "xprt/rdma/buffers.h"
#include "xprt/rdma/cm.h"
#include "xprt/rdma/cq.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/idle.h"
#include "xprt/rdma/listener.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/mr_pool.h"
#include "xprt/rdma/verbs.h"

static struct fidfd_xprt *fidfd_rdma_create(void)
{
	struct fidfd_rdma *rdma = kzalloc(sizeof(*rdma), GFP_KERNEL_ACCOUNT);

	if (!rdma)
		return NULL;
	rdma->xprt.ops = &fidfd_rdma_xprt;
	mutex_init(&rdma->setup);
	INIT_LIST_HEAD(&rdma->cqs);
	INIT_LIST_HEAD(&rdma->bounces.free[0]);
	INIT_LIST_HEAD(&rdma->bounces.free[1]);
	fidfd_confirms_init(rdma);
	return &rdma->xprt;
}

static void fidfd_rdma_destroy(struct fidfd_xprt *xprt)
{
	kfree(to_rdma(xprt));
}

static int fidfd_rdma_open(struct fidfd_xprt *xprt)
{
	struct fidfd_rdma *rdma = to_rdma(xprt);
	int err = fidfd_pd_open(&rdma->pd, xprt);

	if (err)
		return err;
	fidfd_mr_pool_open(rdma);
	if (xprt->grants)
		fidfd_pd_share(&rdma->pd);
	return 0;
}

static void fidfd_rdma_trim(struct fidfd_xprt *xprt)
{
	if (!xprt->is_open)
		return;
	fidfd_mr_pool_trim(to_rdma(xprt));
	fidfd_bounces_trim(to_rdma(xprt));
}

static u64 fidfd_rdma_buffer_bytes(const struct fidfd_xprt *xprt)
{
	return (u64)to_rdma(xprt)->bounces.count * FIDFD_BOUNCE_SIZE;
}

static void fidfd_rdma_close(struct fidfd_xprt *xprt)
{
	struct fidfd_rdma *rdma = to_rdma(xprt);

	fidfd_confirms_stop(rdma);
	fidfd_mr_pool_close(rdma);
	rdma->bounces.used = false;
	fidfd_bounces_trim(rdma);
	fidfd_rdma_cqs_destroy(rdma);
	fidfd_pd_close(&rdma->pd);
}

static void fidfd_rdma_disconnect(struct fidfd_path *path, int err)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);

	/* It may be waiting to ask ->may_end() again. */
	if (path->state == FIDFD_PATH_DOWN)
		fidfd_progress_schedule(path->xprt->progress, &rp->cm.work);
	fidfd_rdma_fail(rp, err);
}

const struct fidfd_xprt_ops fidfd_rdma_xprt = {
	.transport = FIDFD_TRANSPORT_RC,
	.create = fidfd_rdma_create,
	.destroy = fidfd_rdma_destroy,
	.open = fidfd_rdma_open,
	.close = fidfd_rdma_close,
	.trim = fidfd_rdma_trim,
	.buffer_bytes = fidfd_rdma_buffer_bytes,
	.reaches = fidfd_cm_reaches,

	.bind = fidfd_rdma_bind,
	.listen = fidfd_cm_listen,
	.unbind = fidfd_cm_unbind,

	.connect = fidfd_rdma_connect,
	.accept = fidfd_rdma_accept,
	.reject = fidfd_rdma_reject,
	.answered = fidfd_rdma_answered,
	.disconnect = fidfd_rdma_disconnect,
	.probe = fidfd_rdma_probe,
	.tick = fidfd_rdma_tick,
	.unconfirmed = fidfd_rdma_unconfirmed,

	.get_frame = fidfd_rdma_get_frame,
	.flush = fidfd_rdma_flush,
	.drained = fidfd_rdma_drained,

	.mr_export = fidfd_rdma_mr_export,
	.mr_transfer = fidfd_rdma_mr_transfer,
	.mr_bounce = fidfd_rdma_mr_bounce,
	.mr_post = fidfd_rdma_mr_post,
	.mr_put = fidfd_rdma_mr_put,
};

static struct fidfd_xprt *fidfd_verbs_create(void)
{
	struct fidfd_xprt *xprt = fidfd_rdma_create();

	if (xprt)
		xprt->ops = &fidfd_verbs_xprt;
	return xprt;
}

static int fidfd_verbs_open(struct fidfd_xprt *xprt)
{
	struct fidfd_rdma *rdma = to_rdma(xprt);
	int err = fidfd_pd_open(&rdma->pd, xprt);

	if (err)
		return err;
	fidfd_mr_pool_open(rdma);
	if (fidfd_pd_share(&rdma->pd))
		return 0;
	fidfd_rdma_close(xprt);
	return -ENODEV;
}

const struct fidfd_xprt_ops fidfd_verbs_xprt = {
	.transport = FIDFD_TRANSPORT_VERBS,
	.create = fidfd_verbs_create,
	.destroy = fidfd_rdma_destroy,
	.open = fidfd_verbs_open,
	.close = fidfd_rdma_close,
	.reaches = fidfd_cm_reaches,

	.connect = fidfd_rdma_connect,
	.accept = fidfd_rdma_accept,
	.reject = fidfd_rdma_reject,
	.disconnect = fidfd_rdma_disconnect,
	.tick = fidfd_verbs_tick,
};

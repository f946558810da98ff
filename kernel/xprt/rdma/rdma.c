// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The RC transport: its operations table and its transport context. Calls go
 * from cm.c through qp.c and cq.c to idle.c and mr.c, on to frames.c, register.c,
 * buffers.c and mr_pool.c, and from all to path.c.
 */
#include <linux/slab.h>

#include "xprt/rdma/buffers.h"
#include "xprt/rdma/cm.h"
#include "xprt/rdma/cq.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/idle.h"
#include "xprt/rdma/listener.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/mr_pool.h"

static struct fidfd_xprt *fidfd_rdma_create(void)
{
	struct fidfd_rdma *rdma = kzalloc(sizeof(*rdma), GFP_KERNEL_ACCOUNT);

	if (!rdma)
		return NULL;
	rdma->xprt.ops = &fidfd_rdma_xprt;
	mutex_init(&rdma->setup);
	INIT_LIST_HEAD(&rdma->cqs);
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

	if (!err)
		fidfd_mr_pool_open(rdma);
	return err;
}

static void fidfd_rdma_close(struct fidfd_xprt *xprt)
{
	struct fidfd_rdma *rdma = to_rdma(xprt);

	fidfd_confirms_stop(rdma);
	fidfd_mr_pool_close(rdma);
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
	.mr_put = fidfd_rdma_mr_put,
};

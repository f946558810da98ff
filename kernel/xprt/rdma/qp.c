// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A channel's QP and CQ, and the completions that come from them. */
#include "xprt/rdma/path.h"

static int fidfd_wc_errno(enum ib_wc_status status)
{
	switch (status) {
	case IB_WC_RETRY_EXC_ERR:
	case IB_WC_RESP_TIMEOUT_ERR:
		return -ETIMEDOUT;
	case IB_WC_LOC_LEN_ERR:
	case IB_WC_REM_INV_REQ_ERR:
	case IB_WC_RNR_RETRY_EXC_ERR:
		return -EPROTO;
	default:
		return -ECONNRESET;
	}
}

static void fidfd_path_complete(struct fidfd_path *path, const struct ib_wc *wc)
{
	int err;

	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		/* A flush is only a consequence; keep looking for the cause. */
		if (!path->error || path->error == -ECONNRESET)
			path->error = fidfd_wc_errno(wc->status);
	} else if (wc->wr_id == FIDFD_RECV_WR_ID) {
		path->silent_ticks = 0;
		err = fidfd_path_received(path, wc);
		if (err)
			fidfd_path_fail(path, err);
	} else {
		if (wc->opcode == IB_WC_RDMA_READ ||
		    (!path->iwarp && wc->opcode != IB_WC_LOCAL_INV))
			path->silent_ticks = 0;
		fidfd_path_sent(path, lower_32_bits(wc->wr_id));
	}
}

/* One batch of completions; true if there may be more. */
static bool fidfd_path_poll(struct fidfd_path *path)
{
	struct ib_wc *wcs = path->xprt->wcs;
	int i, n;

	n = ib_poll_cq(path->cq, FIDFD_POLL_BATCH, wcs);
	if (n < 0)
		fidfd_path_fail(path, -ECONNRESET);
	for (i = 0; i < n && path->state == FIDFD_PATH_UP; i++)
		fidfd_path_complete(path, &wcs[i]);
	return n == FIDFD_POLL_BATCH && path->state == FIDFD_PATH_UP;
}

void fidfd_path_poll_work(struct fidfd_work *work)
{
	struct fidfd_path *path =
		container_of(work, struct fidfd_path, poll_work);
	bool more;

	/* The first frame has overtaken the last step of the handshake. */
	if (unlikely(path->state == FIDFD_PATH_ACCEPTING) && !path->iwarp)
		rdma_notify(path->id, IB_EVENT_COMM_EST);
	if (unlikely(path->state != FIDFD_PATH_UP))
		return;

	more = fidfd_path_poll(path);
	if (!more && path->state == FIDFD_PATH_UP) {
		more = ib_req_notify_cq(path->cq,
					IB_CQ_NEXT_COMP |
						IB_CQ_REPORT_MISSED_EVENTS) > 0;
		if (unlikely(path->error) && !more)
			fidfd_path_fail(path, path->error);
	}
	/* Behind the engine's other jobs, so that no channel starves another. */
	if (more)
		fidfd_progress_schedule(path->xprt->progress, work);
	path->xprt->ops->writable(path);
}

static void fidfd_path_cq_event(struct ib_cq *cq, void *context)
{
	struct fidfd_path *path;

	rcu_read_lock();
	path = fidfd_cq_context(cq);
	if (likely(path))
		__fidfd_progress_schedule(path->xprt->progress,
					  &path->poll_work,
					  !READ_ONCE(path->idle_ticks));
	rcu_read_unlock();
}

/* A QP that fails flushes its receives, and that is how we learn of it. */
static void fidfd_path_async_event(struct ib_event *event, void *context)
{
}

int fidfd_path_create_qp(struct fidfd_path *path)
{
	struct ib_device *ibdev = path->xprt->attachment.ibdev;
	struct ib_cq_init_attr cq_attr = {
		.cqe = FIDFD_SQ_DEPTH + FIDFD_MAX_BUFFERS,
		.comp_vector = fidfd_xprt_vector(path->xprt),
	};
	struct ib_qp_init_attr qp_attr = {
		.event_handler = fidfd_path_async_event,
		.cap.max_send_wr = FIDFD_SQ_DEPTH,
		.cap.max_recv_wr = FIDFD_MAX_BUFFERS,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq *cq;

	if (path->id->device != ibdev)
		return -EADDRNOTAVAIL;
	path->iwarp = rdma_protocol_iwarp(ibdev, path->id->port_num);

	cq = ib_create_cq(ibdev, fidfd_path_cq_event, fidfd_path_async_event,
			  path, &cq_attr);
	if (IS_ERR(cq))
		return -ENOMEM;
	path->cq = cq;
	qp_attr.send_cq = cq;
	qp_attr.recv_cq = cq;
	if (rdma_create_qp(path->id, path->xprt->pd, &qp_attr))
		return -ENOMEM;
	path->qp = path->id->qp;
	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	return fidfd_path_first_buffers(path);
}

/*
 * Without the engine's lock, once the channel is down and its cm id is gone.
 * Destroying the QP is our drain. If that fails, chan->remains is blocked.
 */
void fidfd_path_destroy_qp(struct fidfd_path *path)
{
	fidfd_teardown_init(&path->remains, path->xprt->attachment.ibdev);
	fidfd_teardown_qp(&path->remains, path->qp, path->cq);
}

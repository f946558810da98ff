// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An RC path's QP and CQ. Completions are polled here, and passed to frames.c
 * and mr.c.
 */
#include "xprt/rdma/frames.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/qp.h"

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

static void fidfd_qp_complete(struct fidfd_rdma_path *rp,
			      const struct ib_wc *wc)
{
	int err;

	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		/*
		 * A flush (-ECONNRESET) follows from another error; prefer
		 * that.
		 */
		if (!rp->path.error || rp->path.error == -ECONNRESET)
			rp->path.error = fidfd_wc_errno(wc->status);
	} else if (wc->wr_id == FIDFD_RECV_WR_ID) {
		rp->path.silent_ticks = 0;
		err = fidfd_frame_received(rp, wc);
		if (err)
			fidfd_rdma_fail(rp, err);
	} else {
		if (wc->opcode == IB_WC_RDMA_READ ||
		    (!rp->iwarp && wc->opcode != IB_WC_LOCAL_INV))
			rp->path.silent_ticks = 0;
		fidfd_frames_sent(rp, lower_32_bits(wc->wr_id));
		if (!list_empty(&rp->busy_mrs))
			fidfd_mrs_complete(rp, lower_32_bits(wc->wr_id));
	}
}

/* Handles one batch of completions. Returns true if there may be more. */
static bool fidfd_qp_poll(struct fidfd_rdma_path *rp)
{
	struct ib_wc *wcs = fidfd_rdma_of(rp)->wcs;
	int i, n;

	n = ib_poll_cq(rp->cq, FIDFD_POLL_BATCH, wcs);
	if (n < 0)
		fidfd_rdma_fail(rp, -ECONNRESET);
	for (i = 0; i < n && rp->path.state == FIDFD_PATH_UP; i++)
		fidfd_qp_complete(rp, &wcs[i]);
	return n == FIDFD_POLL_BATCH && rp->path.state == FIDFD_PATH_UP;
}

/**
 * fidfd_qp_poll_work() - poll a path's CQ, and arm it once it is empty
 * @work: the path's poll_work
 *
 * Fails the path if it has an error and no completion is left. Calls
 * ->writable() after each batch.
 *
 * Context: Needs the progress lock.
 */
void fidfd_qp_poll_work(struct fidfd_work *work)
{
	struct fidfd_rdma_path *rp =
		container_of(work, struct fidfd_rdma_path, poll_work);
	bool more;

	/* The first frame has overtaken the last step of the handshake. */
	if (unlikely(rp->path.state == FIDFD_PATH_ACCEPTING) && !rp->iwarp)
		rdma_notify(rp->cm.id, IB_EVENT_COMM_EST);
	if (unlikely(rp->path.state != FIDFD_PATH_UP))
		return;

	more = fidfd_qp_poll(rp);
	if (!more && rp->path.state == FIDFD_PATH_UP) {
		more = ib_req_notify_cq(rp->cq,
					IB_CQ_NEXT_COMP |
						IB_CQ_REPORT_MISSED_EVENTS) > 0;
		if (unlikely(rp->path.error) && !more)
			fidfd_rdma_fail(rp, rp->path.error);
	}
	/* Go behind the other work items, so that no path starves another. */
	if (more)
		fidfd_progress_schedule(rp->path.xprt->progress, work);
	rp->path.xprt->upcalls->writable(&rp->path);
}

static void fidfd_qp_cq_event(struct ib_cq *cq, void *context)
{
	struct fidfd_rdma_path *rp;

	rcu_read_lock();
	rp = fidfd_cq_context(cq);
	if (likely(rp)) {
		atomic64_inc(&rp->path.xprt->counts->interrupts);
		__fidfd_progress_schedule(rp->path.xprt->progress,
					  &rp->poll_work,
					  !READ_ONCE(rp->path.idle_ticks));
	}
	rcu_read_unlock();
}

/* A QP that fails flushes its receives, and that is how we learn of it. */
static void fidfd_qp_async_event(struct ib_event *event, void *context)
{
}

/**
 * fidfd_qp_create() - create a path's CQ and QP, and post its first buffers
 * @rp: the path
 *
 * After a failure, fidfd_qp_destroy() frees whatever was created.
 *
 * Context: Needs the progress lock.
 * Return: 0, -EADDRNOTAVAIL if the cm id is on another device than the context,
 *	-ENOMEM, or -ECONNRESET if a post fails.
 */
int fidfd_qp_create(struct fidfd_rdma_path *rp)
{
	struct ib_device *ibdev = fidfd_rdma_dev(rp);
	struct ib_cq_init_attr cq_attr = {
		.cqe = FIDFD_SQ_DEPTH + FIDFD_MAX_BUFFERS,
		.comp_vector = fidfd_pd_vector(&fidfd_rdma_of(rp)->pd),
	};
	struct ib_qp_init_attr qp_attr = {
		.event_handler = fidfd_qp_async_event,
		.cap.max_send_wr = FIDFD_SQ_DEPTH,
		.cap.max_recv_wr = FIDFD_MAX_BUFFERS,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq *cq;

	if (rp->cm.id->device != ibdev)
		return -EADDRNOTAVAIL;
	rp->iwarp = rdma_protocol_iwarp(ibdev, rp->cm.id->port_num);
	rp->path.local_acks = rp->iwarp;
	/* A bare frame needs an immediate, which iWARP lacks. */
	rp->path.can_bare = !rp->iwarp;

	cq = ib_create_cq(ibdev, fidfd_qp_cq_event, fidfd_qp_async_event, rp,
			  &cq_attr);
	if (IS_ERR(cq))
		return -ENOMEM;
	rp->cq = cq;
	qp_attr.send_cq = cq;
	qp_attr.recv_cq = cq;
	if (rdma_create_qp(rp->cm.id, fidfd_rdma_of(rp)->pd.ibpd, &qp_attr))
		return -ENOMEM;
	rp->qp = rp->cm.id->qp;
	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	return fidfd_frames_start(rp);
}

/**
 * fidfd_qp_destroy() - destroy a path's QP and CQ, if it has them
 * @rp: the path
 *
 * The QP is not drained: destroying it is what stops the device. If that fails,
 * @rp->remains is blocked, and takes the buffers and MRs into quarantine with
 * the QP.
 *
 * Context: May sleep. Without the progress lock, once the path is down and its
 *	cm id is destroyed.
 */
void fidfd_qp_destroy(struct fidfd_rdma_path *rp)
{
	fidfd_teardown_init(&rp->remains, fidfd_rdma_dev(rp));
	fidfd_teardown_qp(&rp->remains, rp->qp, rp->cq);
}

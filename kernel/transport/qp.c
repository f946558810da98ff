// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A channel's QP and CQ, and the completions that come from them. */
#include "transport/channel.h"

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

static void fidfd_chan_complete(struct fidfd_chan *chan, const struct ib_wc *wc)
{
	int err;

	if (unlikely(wc->status != IB_WC_SUCCESS)) {
		/* A flush is only a consequence; keep looking for the cause. */
		if (!chan->error || chan->error == -ECONNRESET)
			chan->error = fidfd_wc_errno(wc->status);
	} else if (wc->wr_id == FIDFD_RECV_WR_ID) {
		chan->silent_ticks = 0;
		err = fidfd_chan_received(chan, wc);
		if (err)
			fidfd_chan_fail(chan, err);
	} else {
		if (wc->opcode == IB_WC_RDMA_READ ||
		    (!chan->iwarp && wc->opcode != IB_WC_LOCAL_INV))
			chan->silent_ticks = 0;
		fidfd_chan_sent(chan, lower_32_bits(wc->wr_id));
	}
}

/* One batch of completions; true if there may be more. */
static bool fidfd_chan_poll(struct fidfd_chan *chan)
{
	struct ib_wc *wcs = chan->hub->wcs;
	int i, n;

	n = ib_poll_cq(chan->cq, FIDFD_POLL_BATCH, wcs);
	if (n < 0)
		fidfd_chan_fail(chan, -ECONNRESET);
	for (i = 0; i < n && chan->state == FIDFD_CHAN_UP; i++)
		fidfd_chan_complete(chan, &wcs[i]);
	return n == FIDFD_POLL_BATCH && chan->state == FIDFD_CHAN_UP;
}

void fidfd_chan_poll_job(struct fidfd_job *job)
{
	struct fidfd_chan *chan =
		container_of(job, struct fidfd_chan, poll_job);
	bool more;

	/* The first frame has overtaken the last step of the handshake. */
	if (unlikely(chan->state == FIDFD_CHAN_ACCEPTING) && !chan->iwarp)
		rdma_notify(chan->id, IB_EVENT_COMM_EST);
	if (unlikely(chan->state != FIDFD_CHAN_UP))
		return;

	more = fidfd_chan_poll(chan);
	if (!more && chan->state == FIDFD_CHAN_UP) {
		more = ib_req_notify_cq(chan->cq,
					IB_CQ_NEXT_COMP |
						IB_CQ_REPORT_MISSED_EVENTS) > 0;
		if (unlikely(chan->error) && !more)
			fidfd_chan_fail(chan, chan->error);
	}
	/* Behind the engine's other jobs, so that no channel starves another. */
	if (more)
		fidfd_engine_kick(chan->hub->engine, job);
	chan->hub->ops->progress(chan);
}

static void fidfd_chan_cq_event(struct ib_cq *cq, void *context)
{
	struct fidfd_chan *chan;

	rcu_read_lock();
	chan = fidfd_cq_context(cq);
	if (likely(chan))
		__fidfd_engine_kick(chan->hub->engine, &chan->poll_job,
				    !READ_ONCE(chan->idle_ticks));
	rcu_read_unlock();
}

/* A QP that fails flushes its receives, and that is how we learn of it. */
static void fidfd_chan_async_event(struct ib_event *event, void *context)
{
}

int fidfd_chan_create_qp(struct fidfd_chan *chan)
{
	struct ib_device *ibdev = chan->hub->attachment.ibdev;
	struct ib_cq_init_attr cq_attr = {
		.cqe = FIDFD_SQ_DEPTH + FIDFD_MAX_BUFFERS,
		.comp_vector = fidfd_hub_vector(chan->hub),
	};
	struct ib_qp_init_attr qp_attr = {
		.event_handler = fidfd_chan_async_event,
		.cap.max_send_wr = FIDFD_SQ_DEPTH,
		.cap.max_recv_wr = FIDFD_MAX_BUFFERS,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
	struct ib_cq *cq;

	if (chan->id->device != ibdev)
		return -EADDRNOTAVAIL;
	chan->iwarp = rdma_protocol_iwarp(ibdev, chan->id->port_num);

	cq = ib_create_cq(ibdev, fidfd_chan_cq_event, fidfd_chan_async_event,
			  chan, &cq_attr);
	if (IS_ERR(cq))
		return -ENOMEM;
	chan->cq = cq;
	qp_attr.send_cq = cq;
	qp_attr.recv_cq = cq;
	if (rdma_create_qp(chan->id, chan->hub->pd, &qp_attr))
		return -ENOMEM;
	chan->qp = chan->id->qp;
	ib_req_notify_cq(cq, IB_CQ_NEXT_COMP);
	return fidfd_chan_first_buffers(chan);
}

/*
 * Without the engine's lock, once the channel is down and its cm id is gone.
 * Destroying the QP is our drain. If that fails, chan->remains is blocked.
 */
void fidfd_chan_destroy_qp(struct fidfd_chan *chan)
{
	fidfd_teardown_init(&chan->remains, chan->hub->attachment.ibdev);
	fidfd_teardown_qp(&chan->remains, chan->qp, chan->cq);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The life of an operation that has arrived: it passes the gate that keeps
 * order, is matched or held, waits for a slot, runs, and is answered.
 */
#include <linux/slab.h>

#include "proto/recv.h"
#include "proto/rx_op.h"

/* Operations of one peer that move pieces at a time. */
#define FIDFD_SLOTS 8

struct kmem_cache *fidfd_rx_op_cache;

static void fidfd_fence_run(struct fidfd_conn *conn)
{
	struct fidfd_rx_op *rxop;

	while ((rxop = list_first_entry_or_null(&conn->fence_queue,
						struct fidfd_rx_op, node)) &&
	       fidfd_fence_is_open(conn, &rxop->hdr)) {
		list_del_init(&rxop->node);
		fidfd_rx_op_admit(rxop);
		cond_resched();
	}
}

static void fidfd_rx_op_run(struct fidfd_rx_op *rxop)
{
	rxop->state = FIDFD_RX_OP_RUNNING;
	if (fidfd_rx_op_is_message(rxop) && fidfd_rx_op_is_eager(rxop)) {
		/* It may be waiting to answer that it is held. */
		list_del_init(&rxop->xfer.node);
		rxop->xfer.local = true;
	}
	fidfd_xfer_ready(&rxop->xfer);
}

static void fidfd_slots_run(struct fidfd_conn *conn)
{
	struct fidfd_rx_op *rxop;

	while (conn->slots < FIDFD_SLOTS &&
	       (rxop = list_first_entry_or_null(&conn->waiting,
						struct fidfd_rx_op, node))) {
		list_del_init(&rxop->node);
		rxop->has_slot = true;
		conn->slots++;
		fidfd_rx_op_run(rxop);
	}
}

/* A message has found its receive, or none to be discarded; RMA just begins. */
void fidfd_rx_op_start(struct fidfd_rx_op *rxop, struct fidfd_recv *recv)
{
	struct fidfd_conn *conn = rxop->xfer.conn;

	fidfd_ep_assert_locked(rxop->xfer.conn->ep);
	list_del_init(&rxop->pull_node);
	rxop->want = rxop->hdr.size;
	if (fidfd_rx_op_is_message(rxop)) {
		rxop->recv = recv;
		rxop->want = recv ? fidfd_cqe_len(&recv->req.comp.cqe) : 0;
		if (recv)
			rxop->buf = recv->buf;
	}
	/* A fence must not overtake a message that waits for a page. */
	rxop->active = !fidfd_rx_op_is_message(rxop) ||
		       fidfd_rx_op_is_eager(rxop);
	conn->active += rxop->active;

	if (fidfd_rx_op_is_eager(rxop) || rxop->rts.copy || rxop->xfer.err ||
	    !rxop->want) {
		fidfd_rx_op_run(rxop);
		return;
	}
	rxop->state = FIDFD_RX_OP_WAITING;
	list_add_tail(&rxop->node, &conn->waiting);
	fidfd_slots_run(conn);
}

void fidfd_rx_op_admit(struct fidfd_rx_op *rxop)
{
	struct fidfd_conn *conn = rxop->xfer.conn;
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_recv *recv = NULL;

	fidfd_ep_assert_locked(rxop->xfer.conn->ep);
	fidfd_order_rx_check(rxop);
	/* An aborted message is matched too, and fails its receive. */
	if (fidfd_rx_op_is_message(rxop) && !conn->closing && ep->rx) {
		recv = fidfd_rx_take(ep, &rxop->hdr, &conn->source);
		if (!recv) {
			if (rxop->owes_answer)
				fidfd_xfer_ready(&rxop->xfer);
			fidfd_pull_queue(rxop);
			fidfd_rx_add_unexp(ep->rx, rxop);
			return;
		}
	}
	fidfd_rx_op_start(rxop, recv);
}

static void fidfd_rx_op_count_rma(struct fidfd_rx_op *rxop)
{
	struct fidfd_ep *ep = rxop->xfer.conn->ep;
	struct fidfd_cntr *cntr;

	ep->stats.rma_served += !rxop->answered_early;
	cntr = ep->cntr[fidfd_rx_op_reads(&rxop->hdr) ? FIDFD_ROLE_REMOTE_READ :
							FIDFD_ROLE_REMOTE_WRITE];
	if (cntr)
		fidfd_cntr_count(cntr, false);
	if (fidfd_rx_op_writes(&rxop->hdr))
		fidfd_ubuf_count_write(&rxop->buf);
}

/* Its bytes are moved: report that here, and let the next ones through. */
static void fidfd_rx_op_finish(struct fidfd_rx_op *rxop)
{
	struct fidfd_conn *conn = rxop->xfer.conn;
	int err = rxop->xfer.err;

	rxop->state = FIDFD_RX_OP_FINISHED;
	fidfd_xfer_cancel_fault(&rxop->xfer);
	fidfd_bounce_free(&rxop->bounce);
	if (fidfd_rx_op_is_message(rxop)) {
		/* A bad buffer is not the sender's concern; a dead owner is. */
		if (err && !fidfd_is_owner(conn->ep->obj.domain))
			rxop->peer_err = rxop->peer_err ?: -ECONNRESET;
		if (rxop->recv)
			fidfd_recv_finish(rxop->recv, err);
	} else {
		if (unlikely(err))
			fidfd_order_rx_failed(rxop);
		rxop->peer_err = rxop->peer_err ?: err;
		if (rxop->recv && err)
			fidfd_req_drop(&rxop->recv->req);
		else if (rxop->recv)
			fidfd_recv_finish(rxop->recv, 0);
		if (!err)
			fidfd_rx_op_count_rma(rxop);
		fidfd_ubuf_put_regions(&rxop->buf);
	}
	fidfd_ep_unawait(conn->ep, &rxop->awaited);

	if (rxop->has_slot) {
		conn->slots--;
		fidfd_slots_run(conn);
	}
	if (rxop->active && !--conn->active)
		fidfd_fence_run(conn);
}

static void fidfd_rx_op_release_id(struct fidfd_rx_op *rxop)
{
	struct fidfd_conn *conn = rxop->xfer.conn;

	if (!rxop->owes_answer)
		return;
	xa_erase(&conn->op_ids, rxop->hdr.id);
	conn->answers--;
	rxop->owes_answer = false;
}

static u8 fidfd_rx_op_status(const struct fidfd_rx_op *rxop)
{
	if (likely(!rxop->peer_err))
		return FIDFD_STATUS_OK;
	if (rxop->denial && fidfd_conn_has_ext(rxop->xfer.conn))
		return FIDFD_STATUS_DENIED + rxop->denial;
	return fidfd_status_encode(rxop->peer_err) |
	       (rxop->torn ? FIDFD_DONE_TORN : 0);
}

static int fidfd_rx_op_answer(struct fidfd_rx_op *rxop)
{
	u32 len = rxop->result && !rxop->peer_err ? rxop->hdr.size : 0;
	struct fidfd_conn *conn = rxop->xfer.conn;
	struct fidfd_rec *rec;

	if (!rxop->owes_answer)
		return 0;
	rec = fidfd_rec_reserve(conn, sizeof(*rec) + len);
	if (!rec)
		return -EAGAIN;
	if (len)
		memcpy(rec + 1, rxop->result, len);
	fidfd_rec_commit(conn, rec, FIDFD_REC_DONE, fidfd_rx_op_status(rxop),
			 rxop->hdr.id, sizeof(*rec) + len);
	if (rxop->has_slot)
		fidfd_path_cork(conn->path, sizeof(*rec));
	fidfd_rx_op_release_id(rxop);
	return 0;
}

/*
 * A read's answer can follow its last WRITE at once: it arrives after the bytes
 * or not at all. But a counter must not miss a read that the peer has seen end.
 */
static int fidfd_rx_op_answer_early(struct fidfd_rx_op *rxop)
{
	struct fidfd_ep *ep = rxop->xfer.conn->ep;

	if (rxop->hdr.type != FIDFD_REC_READ || !rxop->mr ||
	    !rxop->owes_answer ||
	    rxop->done + rxop->mr->chunk.len < rxop->want || rxop->xfer.err ||
	    ep->cntr[FIDFD_ROLE_REMOTE_READ])
		return 0;
	if (fidfd_rx_op_answer(rxop))
		return -EAGAIN;
	rxop->answered_early = true;
	ep->stats.rma_served++;
	return 0;
}

static void fidfd_rx_op_free(struct fidfd_rx_op *rxop)
{
	fidfd_credit_release(rxop->xfer.conn, rxop->bytes);
	list_del(&rxop->all);
	list_del(&rxop->xfer.node);
	kfree(rxop->result);
	kmem_cache_free(fidfd_rx_op_cache, rxop);
	cond_resched();
}

int fidfd_rx_op_step(struct fidfd_xfer *xfer)
{
	struct fidfd_rx_op *rxop = container_of(xfer, struct fidfd_rx_op, xfer);
	int ret;

	fidfd_ep_assert_locked(xfer->conn->ep);
	switch (rxop->state) {
	case FIDFD_RX_OP_UNEXP:
	case FIDFD_RX_OP_CLAIMED:
		/* A message that is buffered whole has been delivered. */
		rxop->peer_err = rxop->peer_err ?: xfer->err;
		if (fidfd_rx_op_is_eager(rxop) || xfer->err)
			return fidfd_rx_op_answer(rxop);
		/* An empty grant lets the sender unpin until a receive matches. */
		return rxop->rts.len ? fidfd_rx_op_send_cts(rxop, 0) : 0;
	case FIDFD_RX_OP_RUNNING:
		ret = fidfd_rx_op_move(rxop);
		if (ret)
			return ret == -EAGAIN ? ret :
						fidfd_rx_op_answer_early(rxop);
		fidfd_rx_op_finish(rxop);
		fallthrough;
	case FIDFD_RX_OP_FINISHED:
		ret = fidfd_rx_op_answer(rxop);
		if (!ret)
			fidfd_rx_op_free(rxop);
		return ret;
	default:
		return 0;
	}
}

/*
 * Ends it with @err, wherever it is. With @keep, a held message stays in its
 * place and fails the receive that takes it, so that no gap goes unnoticed.
 * One that waits at the gate ends in its turn.
 */
void fidfd_rx_op_abort(struct fidfd_rx_op *rxop, int err, bool keep)
{
	struct fidfd_conn *conn = rxop->xfer.conn;

	fidfd_ep_assert_locked(rxop->xfer.conn->ep);
	if (rxop->state == FIDFD_RX_OP_FINISHED)
		return;
	fidfd_xfer_fail(&rxop->xfer, err);
	rxop->peer_err = rxop->peer_err ?: err;
	list_del_init(&rxop->pull_node);

	switch (rxop->state) {
	case FIDFD_RX_OP_UNEXP:
	case FIDFD_RX_OP_CLAIMED:
		if (keep)
			break;
		fidfd_rx_del_unexp(conn->ep->rx, rxop);
		fidfd_rx_op_start(rxop, NULL);
		break;
	case FIDFD_RX_OP_WAITING:
		list_del_init(&rxop->node);
		fidfd_rx_op_run(rxop);
		break;
	default:
		break;
	}
	fidfd_xfer_ready(&rxop->xfer);
}

/*
 * The initiator has given up, or is out of reach. Only a large message of an RDM
 * peer is withdrawn: a small one may be an inject, which its sender thinks sent.
 */
void fidfd_rx_op_orphan(struct fidfd_rx_op *rxop, int err)
{
	fidfd_ep_assert_locked(rxop->xfer.conn->ep);
	fidfd_rx_op_abort(rxop, err,
			  rxop->xfer.conn->ep->type == FIDFD_EP_MSG ||
				  rxop->state == FIDFD_RX_OP_CLAIMED ||
				  rxop->xfer.err ||
				  rxop->hdr.size <= FIDFD_EAGER_MAX);
}

/* Its record and eager payload are here, or as much as ever will be. */
void fidfd_rx_op_arrived(struct fidfd_rx_op *rxop)
{
	struct fidfd_conn *conn = rxop->xfer.conn;

	fidfd_ep_assert_locked(rxop->xfer.conn->ep);
	conn->partial = NULL;
	if (rxop->refused || (list_empty(&conn->fence_queue) &&
			      fidfd_fence_is_open(conn, &rxop->hdr))) {
		fidfd_rx_op_admit(rxop);
	} else {
		rxop->state = FIDFD_RX_OP_FENCED;
		list_add_tail(&rxop->node, &conn->fence_queue);
	}
}

/* The endpoint has halted. Unless it is closed, what has arrived stays. */
void fidfd_rx_op_close(struct fidfd_conn *conn, int err)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_rx_op *rxop;

	fidfd_ep_assert_locked(conn->ep);
	list_for_each_entry(rxop, &conn->ops, all) {
		bool unexp = fidfd_rx_op_is_unexp(rxop);
		bool keep = unexp && !ep->closed;

		cond_resched();
		if (keep && fidfd_rx_op_is_eager(rxop))
			continue;
		fidfd_rx_op_abort(rxop, err, keep);
		if (rxop->state == FIDFD_RX_OP_FINISHED || unexp)
			continue;
		/* A peer may never send the rest, so do not wait to let go. */
		if (rxop->state == FIDFD_RX_OP_ARRIVING) {
			fidfd_ubuf_put_regions(&rxop->buf);
			if (rxop->recv)
				fidfd_req_drop(&rxop->recv->req);
			rxop->recv = NULL;
		} else {
			fidfd_ep_await(ep, &rxop->awaited);
		}
	}
}

/* The channel has gone, and its keys with it. A whole message is still good. */
void fidfd_rx_op_lost(struct fidfd_conn *conn, int err)
{
	struct fidfd_rx_op *rxop;

	fidfd_ep_assert_locked(conn->ep);
	fidfd_order_lost(conn);
	list_for_each_entry(rxop, &conn->ops, all) {
		fidfd_rx_op_release_id(rxop);
		rxop->mr = NULL;
		if (rxop == conn->partial || !fidfd_rx_op_is_message(rxop) ||
		    !fidfd_rx_op_is_eager(rxop))
			fidfd_rx_op_orphan(rxop, err);
		cond_resched();
	}
	if (conn->partial)
		fidfd_rx_op_arrived(conn->partial);
}

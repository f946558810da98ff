// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The life of an operation that has arrived: it passes the gate that keeps
 * order, is matched or held, waits for a slot, runs, and is answered.
 */
#include <linux/slab.h>

#include "endpoints/recv.h"
#include "endpoints/target.h"

/* Operations of one peer that move pieces at a time. */
#define FIDFD_SLOTS 8

struct kmem_cache *fidfd_in_cache;

static void fidfd_gate_run(struct fidfd_conn *conn)
{
	struct fidfd_in *in;

	while ((in = list_first_entry_or_null(&conn->gate, struct fidfd_in,
					      node)) &&
	       fidfd_gate_open(conn, &in->hdr)) {
		list_del_init(&in->node);
		fidfd_in_admit(in);
		cond_resched();
	}
}

static void fidfd_in_run(struct fidfd_in *in)
{
	in->state = FIDFD_IN_RUNNING;
	if (fidfd_in_is_message(in) && fidfd_in_is_eager(in)) {
		/* It may be waiting to answer that it is held. */
		list_del_init(&in->task.node);
		in->task.local = true;
	}
	fidfd_task_ready(&in->task);
}

static void fidfd_slots_run(struct fidfd_conn *conn)
{
	struct fidfd_in *in;

	while (conn->slots < FIDFD_SLOTS &&
	       (in = list_first_entry_or_null(&conn->waiting, struct fidfd_in,
					      node))) {
		list_del_init(&in->node);
		in->has_slot = true;
		conn->slots++;
		fidfd_in_run(in);
	}
}

/* A message has found its receive, or none to be discarded; RMA just begins. */
void fidfd_in_start(struct fidfd_in *in, struct fidfd_recv *recv)
{
	struct fidfd_conn *conn = in->task.conn;

	fidfd_ep_assert_locked(in->task.conn->ep);
	list_del_init(&in->pull_node);
	in->want = in->hdr.size;
	if (fidfd_in_is_message(in)) {
		in->recv = recv;
		in->want = recv ? fidfd_cqe_len(&recv->req.comp.cqe) : 0;
		if (recv)
			in->buf = recv->buf;
	}
	/* A fence must not overtake a message that waits for a page. */
	in->active = !fidfd_in_is_message(in) || fidfd_in_is_eager(in);
	conn->active += in->active;

	if (fidfd_in_is_eager(in) || in->offer.copy || in->task.err ||
	    !in->want) {
		fidfd_in_run(in);
		return;
	}
	in->state = FIDFD_IN_WAITING;
	list_add_tail(&in->node, &conn->waiting);
	fidfd_slots_run(conn);
}

void fidfd_in_admit(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_recv *recv = NULL;

	fidfd_ep_assert_locked(in->task.conn->ep);
	fidfd_order_in_check(in);
	/* An aborted message is matched too, and fails its receive. */
	if (fidfd_in_is_message(in) && !conn->closing && ep->rx) {
		recv = fidfd_rx_take(ep, &in->hdr, &conn->source);
		if (!recv) {
			if (in->owes_answer)
				fidfd_task_ready(&in->task);
			fidfd_pull_queue(in);
			fidfd_rx_hold(ep->rx, in);
			return;
		}
	}
	fidfd_in_start(in, recv);
}

static void fidfd_in_count_rma(struct fidfd_in *in)
{
	struct fidfd_ep *ep = in->task.conn->ep;
	struct fidfd_cntr *cntr;

	ep->stats.rma_served += !in->answered_early;
	cntr = ep->cntr[fidfd_in_reads(&in->hdr) ? FIDFD_ROLE_REMOTE_READ :
						   FIDFD_ROLE_REMOTE_WRITE];
	if (cntr)
		fidfd_cntr_count(cntr, false);
	if (fidfd_in_writes(&in->hdr))
		fidfd_ubuf_count_write(&in->buf);
}

/* Its bytes are moved: report that here, and let the next ones through. */
static void fidfd_in_finish(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;
	int err = in->task.err;

	in->state = FIDFD_IN_FINISHED;
	fidfd_task_unpark(&in->task);
	fidfd_bounce_free(&in->bounce);
	if (fidfd_in_is_message(in)) {
		/* A bad buffer is not the sender's concern; a dead owner is. */
		if (err && !fidfd_is_owner(conn->ep->obj.domain))
			in->verdict = in->verdict ?: -ECONNRESET;
		if (in->recv)
			fidfd_recv_finish(in->recv, err);
	} else {
		if (unlikely(err))
			fidfd_order_in_failed(in);
		in->verdict = in->verdict ?: err;
		if (in->recv && err)
			fidfd_req_drop(&in->recv->req);
		else if (in->recv)
			fidfd_recv_finish(in->recv, 0);
		if (!err)
			fidfd_in_count_rma(in);
		fidfd_ubuf_put_regions(&in->buf);
	}
	fidfd_ep_unawait(conn->ep, &in->awaited);

	if (in->has_slot) {
		conn->slots--;
		fidfd_slots_run(conn);
	}
	if (in->active && !--conn->active)
		fidfd_gate_run(conn);
}

static void fidfd_in_forgive(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;

	if (!in->owes_answer)
		return;
	xa_erase(&conn->in_ids, in->hdr.id);
	conn->answers--;
	in->owes_answer = false;
}

static u8 fidfd_in_status(const struct fidfd_in *in)
{
	if (likely(!in->verdict))
		return FIDFD_STATUS_OK;
	if (in->denial && fidfd_conn_has_ext(in->task.conn))
		return FIDFD_STATUS_DENIED + in->denial;
	return fidfd_status_encode(in->verdict) |
	       (in->torn ? FIDFD_DONE_TORN : 0);
}

static int fidfd_in_answer(struct fidfd_in *in)
{
	u32 len = in->result && !in->verdict ? in->hdr.size : 0;
	struct fidfd_conn *conn = in->task.conn;
	struct fidfd_rec *rec;

	if (!in->owes_answer)
		return 0;
	rec = fidfd_rec_reserve(conn, sizeof(*rec) + len);
	if (!rec)
		return -EAGAIN;
	if (len)
		memcpy(rec + 1, in->result, len);
	fidfd_rec_commit(conn, rec, FIDFD_REC_DONE, fidfd_in_status(in),
			 in->hdr.id, sizeof(*rec) + len);
	if (in->has_slot)
		fidfd_chan_may_wait(conn->chan, sizeof(*rec));
	fidfd_in_forgive(in);
	return 0;
}

/*
 * A read's answer can follow its last WRITE at once: it arrives after the bytes
 * or not at all. But a counter must not miss a read that the peer has seen end.
 */
static int fidfd_in_answer_early(struct fidfd_in *in)
{
	struct fidfd_ep *ep = in->task.conn->ep;

	if (in->hdr.type != FIDFD_REC_READ || !in->key || !in->owes_answer ||
	    in->done + in->key->piece.len < in->want || in->task.err ||
	    ep->cntr[FIDFD_ROLE_REMOTE_READ])
		return 0;
	if (fidfd_in_answer(in))
		return -EAGAIN;
	in->answered_early = true;
	ep->stats.rma_served++;
	return 0;
}

static void fidfd_in_free(struct fidfd_in *in)
{
	fidfd_credit_release(in->task.conn, in->bytes);
	list_del(&in->all);
	list_del(&in->task.node);
	kfree(in->result);
	kmem_cache_free(fidfd_in_cache, in);
	cond_resched();
}

int fidfd_in_step(struct fidfd_task *task)
{
	struct fidfd_in *in = container_of(task, struct fidfd_in, task);
	int ret;

	fidfd_ep_assert_locked(task->conn->ep);
	switch (in->state) {
	case FIDFD_IN_HELD:
	case FIDFD_IN_CLAIMED:
		/* A message that is buffered whole has been delivered. */
		in->verdict = in->verdict ?: task->err;
		if (fidfd_in_is_eager(in) || task->err)
			return fidfd_in_answer(in);
		/* An empty grant lets the sender unpin until a receive matches. */
		return in->offer.len ? fidfd_in_grant(in, 0) : 0;
	case FIDFD_IN_RUNNING:
		ret = fidfd_in_move(in);
		if (ret)
			return ret == -EAGAIN ? ret : fidfd_in_answer_early(in);
		fidfd_in_finish(in);
		fallthrough;
	case FIDFD_IN_FINISHED:
		ret = fidfd_in_answer(in);
		if (!ret)
			fidfd_in_free(in);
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
void fidfd_in_abort(struct fidfd_in *in, int err, bool keep)
{
	struct fidfd_conn *conn = in->task.conn;

	fidfd_ep_assert_locked(in->task.conn->ep);
	if (in->state == FIDFD_IN_FINISHED)
		return;
	fidfd_task_fail(&in->task, err);
	in->verdict = in->verdict ?: err;
	list_del_init(&in->pull_node);

	switch (in->state) {
	case FIDFD_IN_HELD:
	case FIDFD_IN_CLAIMED:
		if (keep)
			break;
		fidfd_rx_unhold(conn->ep->rx, in);
		fidfd_in_start(in, NULL);
		break;
	case FIDFD_IN_WAITING:
		list_del_init(&in->node);
		fidfd_in_run(in);
		break;
	default:
		break;
	}
	fidfd_task_ready(&in->task);
}

/*
 * The initiator has given up, or is out of reach. Only a large message of an RDM
 * peer is withdrawn: a small one may be an inject, which its sender thinks sent.
 */
void fidfd_in_orphan(struct fidfd_in *in, int err)
{
	fidfd_ep_assert_locked(in->task.conn->ep);
	fidfd_in_abort(in, err,
		       in->task.conn->ep->type == FIDFD_EP_MSG ||
			       in->state == FIDFD_IN_CLAIMED || in->task.err ||
			       in->hdr.size <= FIDFD_EAGER_MAX);
}

/* Its record and eager payload are here, or as much as ever will be. */
void fidfd_in_arrived(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;

	fidfd_ep_assert_locked(in->task.conn->ep);
	conn->partial = NULL;
	if (in->refused ||
	    (list_empty(&conn->gate) && fidfd_gate_open(conn, &in->hdr))) {
		fidfd_in_admit(in);
	} else {
		in->state = FIDFD_IN_GATED;
		list_add_tail(&in->node, &conn->gate);
	}
}

/* The endpoint has halted. Unless it is closed, what has arrived stays. */
void fidfd_in_close(struct fidfd_conn *conn, int err)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_in *in;

	fidfd_ep_assert_locked(conn->ep);
	list_for_each_entry(in, &conn->ins, all) {
		bool held = fidfd_in_is_held(in);
		bool keep = held && !ep->closed;

		cond_resched();
		if (keep && fidfd_in_is_eager(in))
			continue;
		fidfd_in_abort(in, err, keep);
		if (in->state == FIDFD_IN_FINISHED || held)
			continue;
		/* A peer may never send the rest, so do not wait to let go. */
		if (in->state == FIDFD_IN_ARRIVING) {
			fidfd_ubuf_put_regions(&in->buf);
			if (in->recv)
				fidfd_req_drop(&in->recv->req);
			in->recv = NULL;
		} else {
			fidfd_ep_await(ep, &in->awaited);
		}
	}
}

/* The channel has gone, and its keys with it. A whole message is still good. */
void fidfd_in_lost(struct fidfd_conn *conn, int err)
{
	struct fidfd_in *in;

	fidfd_ep_assert_locked(conn->ep);
	fidfd_order_lost(conn);
	list_for_each_entry(in, &conn->ins, all) {
		fidfd_in_forgive(in);
		in->key = NULL;
		if (in == conn->partial || !fidfd_in_is_message(in) ||
		    !fidfd_in_is_eager(in))
			fidfd_in_orphan(in, err);
		cond_resched();
	}
	if (conn->partial)
		fidfd_in_arrived(conn->partial);
}

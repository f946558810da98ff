// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The life of an incoming operation: it arrives, passes the gate that keeps
 * order, is matched or held, waits for a slot, runs, and is answered.
 */
#include <linux/slab.h>

#include "endpoints/recv.h"

/* Operations of one peer that move pieces at a time. */
#define FIDFD_SLOTS 8

struct kmem_cache *fidfd_in_cache;

static void fidfd_in_admit(struct fidfd_in *in);

static bool fidfd_in_is_message(const struct fidfd_in *in)
{
	return in->hdr.type == FIDFD_REC_SEND;
}

static bool fidfd_in_is_eager(const struct fidfd_in *in)
{
	return in->hdr.flags & FIDFD_REC_F_EAGER;
}

static bool fidfd_in_writes(const struct fidfd_header *hdr)
{
	return hdr->type != FIDFD_REC_READ &&
	       (hdr->type != FIDFD_REC_FETCH ||
		hdr->atomic_op != FIDFD_ATOMIC_READ);
}

static bool fidfd_in_reads(const struct fidfd_header *hdr)
{
	return hdr->type == FIDFD_REC_READ || hdr->type == FIDFD_REC_FETCH;
}

static bool fidfd_gate_open(const struct fidfd_conn *conn,
			    const struct fidfd_header *hdr)
{
	return !conn->active || !(hdr->flags & FIDFD_REC_F_ORDERED);
}

static void fidfd_gate_run(struct fidfd_conn *conn)
{
	struct fidfd_in *in;

	while ((in = list_first_entry_or_null(&conn->gate, struct fidfd_in,
					      node)) &&
	       fidfd_gate_open(conn, &in->hdr)) {
		list_del_init(&in->node);
		fidfd_in_admit(in);
	}
}

static void fidfd_in_run(struct fidfd_in *in)
{
	in->state = FIDFD_IN_RUNNING;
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

	in->want = in->hdr.size;
	if (fidfd_in_is_message(in)) {
		in->recv = recv;
		in->want = recv ? recv->req.comp.cqe.len : 0;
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

static void fidfd_in_admit(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_recv *recv = NULL;

	if (fidfd_in_is_message(in) && !in->task.err) {
		recv = fidfd_rx_take(ep, &in->hdr, &conn->source);
		if (!recv) {
			if (in->owes_answer)
				fidfd_task_ready(&in->task);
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
		if (in->recv)
			fidfd_recv_finish(in->recv, err);
	} else {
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
	if (in->owes_answer)
		xa_erase(&in->task.conn->in_ids, in->hdr.id);
	in->owes_answer = false;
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
	fidfd_rec_commit(conn, rec, FIDFD_REC_DONE,
			 fidfd_status_encode(in->verdict), in->hdr.id,
			 sizeof(*rec) + len);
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
	struct fidfd_conn *conn = in->task.conn;

	conn->held--;
	conn->held_bytes -= in->bytes;
	conn->ep->held--;
	conn->ep->pool -= in->bytes;
	list_del(&in->all);
	list_del(&in->task.node);
	kfree(in->result);
	kmem_cache_free(fidfd_in_cache, in);
}

static int fidfd_in_step(struct fidfd_task *task)
{
	struct fidfd_in *in = container_of(task, struct fidfd_in, task);
	int ret;

	switch (in->state) {
	case FIDFD_IN_HELD:
	case FIDFD_IN_CLAIMED:
		/* Being held is delivery, but a pin must not wait for a match. */
		if (fidfd_in_is_eager(in) || task->err)
			return fidfd_in_answer(in);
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
 */
static void fidfd_in_abort(struct fidfd_in *in, int err, bool keep)
{
	struct fidfd_conn *conn = in->task.conn;

	if (in->state == FIDFD_IN_FINISHED)
		return;
	fidfd_task_fail(&in->task, err);
	in->verdict = in->verdict ?: err;

	switch (in->state) {
	case FIDFD_IN_HELD:
	case FIDFD_IN_CLAIMED:
		if (keep)
			break;
		fidfd_rx_unhold(conn->ep->rx, in);
		fidfd_in_start(in, NULL);
		break;
	case FIDFD_IN_GATED:
		list_del_init(&in->node);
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

/* The initiator has given up, or is out of reach. */
static void fidfd_in_orphan(struct fidfd_in *in, int err)
{
	fidfd_in_abort(in, err,
		       in->task.conn->ep->type == FIDFD_EP_MSG ||
			       in->state == FIDFD_IN_CLAIMED);
}

static int fidfd_in_check_rma(struct fidfd_in *in,
			      const struct fidfd_arrival *op)
{
	struct fidfd_conn *conn = in->task.conn;
	struct fidfd_ep *ep = conn->ep;
	u32 access = 0, rights = 0;

	if (fidfd_in_reads(&in->hdr)) {
		access |= FIDFD_MR_REMOTE_READ;
		rights |= FIDFD_EP_REMOTE_READ;
	}
	if (fidfd_in_writes(&in->hdr)) {
		access |= FIDFD_MR_REMOTE_WRITE;
		rights |= FIDFD_EP_REMOTE_WRITE;
	}
	if (!conn->trusted || (rights & ~ep->flags))
		return -EACCES;

	if (in->hdr.flags & FIDFD_REC_F_DATA) {
		in->recv = fidfd_recv_unpaid(ep, GFP_KERNEL);
		if (!in->recv)
			return -ENOMEM;
		fidfd_recv_describe(in->recv, ep, &in->hdr, &conn->source);
	}
	return fidfd_ubuf_get_regions(fidfd_ep_mem(ep), &in->buf, op->remote,
				      in->hdr.remote_count, access);
}

static struct fidfd_in *fidfd_in_create(struct fidfd_conn *conn,
					const struct fidfd_arrival *op,
					u32 bytes)
{
	struct fidfd_in *in = kmem_cache_zalloc(fidfd_in_cache, GFP_KERNEL);
	int err = 0;

	if (!in)
		return ERR_PTR(-ENOMEM);
	if (bytes)
		err = fidfd_bounce_alloc(&in->bounce, bytes) ?:
			      fidfd_bounce_fill(&in->bounce, op->payload,
						op->payload_len);
	in->owes_answer = op->hdr.flags & FIDFD_REC_F_ANSWER;
	if (!err && in->owes_answer)
		err = xa_insert(&conn->in_ids, op->hdr.id, in,
				GFP_KERNEL_ACCOUNT);
	if (err) {
		fidfd_bounce_free(&in->bounce);
		kmem_cache_free(fidfd_in_cache, in);
		return ERR_PTR(err == -ENOMEM ? err : -EPROTO);
	}

	in->task.conn = conn;
	in->task.step = fidfd_in_step;
	INIT_LIST_HEAD(&in->task.node);
	INIT_LIST_HEAD(&in->node);
	list_add_tail(&in->all, &conn->ins);
	in->hdr = op->hdr;
	in->offer = op->offer;
	in->bytes = bytes;
	conn->held++;
	conn->held_bytes += bytes;
	conn->ep->held++;
	conn->ep->pool += bytes;
	return in;
}

/* Its record and eager payload are here, or as much as ever will be. */
static void fidfd_in_arrived(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;

	conn->partial = NULL;
	if (in->task.err ||
	    (list_empty(&conn->gate) && fidfd_gate_open(conn, &in->hdr))) {
		fidfd_in_admit(in);
	} else {
		in->state = FIDFD_IN_GATED;
		list_add_tail(&in->node, &conn->gate);
	}
}

/* The common case needs no state: true if the message has been delivered. */
static bool fidfd_in_deliver(struct fidfd_ep *ep, struct fidfd_recv *recv,
			     const void *payload)
{
	int err = fidfd_ubuf_write(fidfd_ep_mem(ep), &recv->buf, 0, payload,
				   recv->req.comp.cqe.len);

	if (err != -EAGAIN)
		fidfd_recv_finish(recv, err);
	return err != -EAGAIN;
}

int fidfd_in_arrive(struct fidfd_conn *conn, const struct fidfd_rec *rec,
		    u32 len)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_recv *recv = NULL;
	struct fidfd_arrival op;
	struct fidfd_in *in;
	bool refuse;
	u32 bytes;

	if (conn->partial || fidfd_header_decode(&op, rec, len))
		return -EPROTO;
	bytes = op.hdr.flags & FIDFD_REC_F_EAGER ?
			fidfd_header_payload(&op.hdr) :
			0;
	if (!fidfd_credit_spend(conn, bytes))
		return -EPROTO;
	refuse = conn->closing || !ep->rx;

	if (likely(!(op.hdr.flags & FIDFD_REC_F_ANSWER) && !refuse &&
		   op.payload_len == bytes && list_empty(&conn->gate) &&
		   fidfd_gate_open(conn, &op.hdr))) {
		recv = fidfd_rx_take(ep, &op.hdr, &conn->source);
		if (recv && fidfd_in_deliver(ep, recv, op.payload))
			return 0;
	}

	in = fidfd_in_create(conn, &op, bytes);
	if (IS_ERR(in)) {
		if (recv)
			fidfd_recv_finish(recv, PTR_ERR(in));
		return PTR_ERR(in);
	}
	if (refuse)
		fidfd_in_abort(in, -ECONNRESET, false);
	else if (!fidfd_in_is_message(in))
		in->task.err = fidfd_in_check_rma(in, &op);

	if (recv)
		fidfd_in_start(in, recv);
	else if (op.payload_len < bytes)
		conn->partial = in;
	else
		fidfd_in_arrived(in);
	return 0;
}

/* Only a datagram that cannot be placed at once needs a connection. */
int fidfd_in_datagram(struct fidfd_ep *ep, const struct fidfd_addr *from,
		      const struct fidfd_arrival *op)
{
	struct fidfd_source source;
	struct fidfd_recv *recv;
	struct fidfd_conn *conn;
	struct fidfd_in *in;

	fidfd_source_init(&source, from);
	recv = fidfd_rx_take(ep, &op->hdr, &source);
	if (recv && fidfd_in_deliver(ep, recv, op->payload))
		return 0;

	conn = fidfd_peers_get(ep, from, 0);
	in = conn ? fidfd_in_create(conn, op, op->payload_len) : NULL;
	if (IS_ERR_OR_NULL(in)) {
		if (recv)
			fidfd_recv_finish(recv, -ENOMEM);
		return -ENOMEM;
	}
	if (recv)
		fidfd_in_start(in, recv);
	else
		fidfd_in_admit(in);
	fidfd_conn_kick(conn);
	return 0;
}

/* A later record from an operation's initiator. */
int fidfd_in_follow_up(struct fidfd_conn *conn, const struct fidfd_rec *rec,
		       u32 len)
{
	struct fidfd_in *in = conn->partial;
	int err;

	if (rec->type == FIDFD_REC_MORE) {
		if (!in ||
		    fidfd_bounce_fill(&in->bounce, rec + 1, len - sizeof(*rec)))
			return -EPROTO;
		if (in->bounce.filled == in->bounce.len)
			fidfd_in_arrived(in);
		return 0;
	}

	/* It may have crossed our answer, or come after we have given up. */
	in = xa_load(&conn->in_ids, le32_to_cpu(rec->id));
	if (!in || in->task.err || in->state == FIDFD_IN_FINISHED)
		return 0;

	if (rec->type == FIDFD_REC_FAIL) {
		err = fidfd_status_decode(rec->flags);
		if (!fidfd_in_is_eager(in))
			fidfd_in_orphan(in, err ?: -EREMOTEIO);
		fidfd_gate_run(conn);
		return 0;
	}
	if (fidfd_in_is_eager(in))
		return -EPROTO;
	fidfd_task_ready(&in->task);
	if (rec->type == FIDFD_REC_OFFER)
		return fidfd_in_offered(in, rec, len);
	return fidfd_bounce_fill(&in->bounce, rec + 1, len - sizeof(*rec));
}

/* The endpoint has halted. Unless it is closed, what has arrived stays. */
void fidfd_in_close(struct fidfd_conn *conn, int err)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_in *in;

	list_for_each_entry(in, &conn->ins, all) {
		bool held = in->state == FIDFD_IN_HELD ||
			    in->state == FIDFD_IN_CLAIMED;
		bool keep = held && !ep->closed;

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

	list_for_each_entry(in, &conn->ins, all) {
		fidfd_in_forgive(in);
		in->key = NULL;
		if (in == conn->partial) {
			fidfd_task_fail(&in->task, err);
			fidfd_in_arrived(in);
		} else if (!fidfd_in_is_message(in) || !fidfd_in_is_eager(in)) {
			fidfd_in_orphan(in, err);
		}
	}
	fidfd_gate_run(conn);
}

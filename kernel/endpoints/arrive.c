// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An initiator's records: checking them, and making operations of them. */
#include <linux/slab.h>

#include "endpoints/recv.h"
#include "endpoints/target.h"

static int fidfd_in_check_rma(struct fidfd_in *in,
			      const struct fidfd_arrival *op)
{
	struct fidfd_conn *conn = in->task.conn;
	int err = fidfd_access_check(in, op->remote);

	if (err || !(in->hdr.flags & FIDFD_REC_F_DATA))
		return err;
	in->recv = fidfd_recv_unpaid(conn->ep, GFP_KERNEL);
	if (!in->recv)
		return -ENOMEM;
	fidfd_recv_describe(in->recv, conn->ep, &in->hdr, &conn->source);
	return 0;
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
	INIT_LIST_HEAD(&in->pull_node);
	list_add_tail(&in->all, &conn->ins);
	in->hdr = op->hdr;
	in->offer = op->offer;
	in->bytes = bytes;
	in->seq = conn->rx_seq++;
	conn->answers += in->owes_answer;
	fidfd_credit_hold(conn, 1, bytes);
	return in;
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

/* True if the record uses nothing that the two sides have not agreed on. */
static bool fidfd_in_negotiated(const struct fidfd_conn *conn,
				const struct fidfd_header *hdr)
{
	return hdr->size <= fidfd_conn_max_size(conn) &&
	       (fidfd_conn_has_ext(conn) || (!(hdr->flags & FIDFD_REC_F_EXT) &&
					     hdr->id < FIDFD_MAX_IDS / 2));
}

/* True for a whole message that owes no answer and waits for nothing. */
static bool fidfd_in_is_plain(const struct fidfd_conn *conn,
			      const struct fidfd_arrival *op)
{
	const u8 kind = FIDFD_REC_F_EAGER | FIDFD_REC_F_ANSWER |
			FIDFD_REC_F_EXT;

	return (op->hdr.flags & kind) == FIDFD_REC_F_EAGER &&
	       op->payload_len == op->hdr.size && list_empty(&conn->gate) &&
	       fidfd_gate_open(conn, &op->hdr) && !conn->aborts;
}

int fidfd_in_arrive(struct fidfd_conn *conn, struct fidfd_arrival *op)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_recv *recv = NULL;
	struct fidfd_in *in;
	bool refuse;
	u32 bytes;

	fidfd_ep_assert_locked(conn->ep);
	if (conn->partial)
		return -EPROTO;
	bytes = op->hdr.flags & FIDFD_REC_F_EAGER ?
			fidfd_header_payload(&op->hdr) :
			0;
	if (!fidfd_credit_spend(conn, bytes))
		return -EPROTO;
	refuse = conn->closing || !ep->rx;
	op->hdr.uid = conn->uid;

	if (likely(!refuse && fidfd_in_is_plain(conn, op))) {
		if (fidfd_rx_place(ep, op, &conn->source))
			return 0;
		recv = fidfd_rx_take(ep, &op->hdr, &conn->source);
		if (recv && fidfd_in_deliver(ep, recv, op->payload))
			return 0;
	} else if (!fidfd_in_negotiated(conn, &op->hdr)) {
		return -EPROTO;
	}

	in = fidfd_in_create(conn, op, bytes);
	if (IS_ERR(in)) {
		if (recv)
			fidfd_recv_finish(recv, PTR_ERR(in));
		return PTR_ERR(in);
	}
	if (refuse)
		fidfd_in_abort(in, -ECONNRESET, false);
	else if (!fidfd_in_is_message(in))
		in->task.err = fidfd_in_check_rma(in, op);
	in->refused = in->task.err;
	if (unlikely(op->hdr.ext == FIDFD_EXT_ABORTED))
		fidfd_task_fail(&in->task, -ECONNABORTED);

	if (recv)
		fidfd_in_start(in, recv);
	else if (op->payload_len < bytes)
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

	fidfd_ep_assert_locked(ep);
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

	fidfd_ep_assert_locked(conn->ep);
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
		return 0;
	}
	if (fidfd_in_is_eager(in))
		return -EPROTO;
	fidfd_task_ready(&in->task);
	if (rec->type == FIDFD_REC_OFFER)
		return fidfd_in_offered(in, rec, len);
	err = fidfd_bounce_fill(&in->bounce, rec + 1, len - sizeof(*rec));
	/* With all of its payload pulled, it no longer needs its sender. */
	if (in->bytes && in->bounce.filled == in->bytes)
		in->hdr.flags |= FIDFD_REC_F_EAGER;
	return err;
}

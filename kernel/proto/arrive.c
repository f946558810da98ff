// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The records that an initiator sends, as the target takes them. They are
 * checked against credit and the negotiated features. A small message that
 * finds a receive is delivered at once; anything else becomes a struct
 * fidfd_rx_op, which rx_op.c takes over.
 */
#include <linux/slab.h>

#include "proto/access.h"
#include "proto/arrive.h"
#include "proto/credit.h"
#include "proto/import.h"
#include "proto/recv.h"
#include "proto/rndv_rx.h"
#include "proto/rx.h"
#include "proto/rx_op.h"

/* A longer run of one-way messages to a sleeper is left to share frames. */
#define FIDFD_OFFERS_TO_SLEEPER 4

/* Gets the regions, and prepares a completion if there is remote CQ data. */
static int fidfd_rx_op_check_rma(struct fidfd_rx_op *rxop,
				 const struct fidfd_arrival *op)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	int err = fidfd_access_check(rxop, op->remote);

	if (err || !(rxop->hdr.flags & FIDFD_REC_F_DATA))
		return err;
	rxop->recv = fidfd_recv_unpaid(peer->proto, GFP_KERNEL);
	if (!rxop->recv)
		return -ENOMEM;
	fidfd_recv_describe(rxop->recv, peer->proto, &rxop->hdr, &peer->source);
	return 0;
}

static struct fidfd_rx_op *fidfd_rx_op_create(struct fidfd_peer *peer,
					      const struct fidfd_arrival *op,
					      u32 bytes)
{
	struct fidfd_rx_op *rxop =
		kmem_cache_zalloc(fidfd_rx_op_cache, GFP_KERNEL);
	int err = 0;

	if (!rxop)
		return ERR_PTR(-ENOMEM);
	if (bytes > sizeof(rxop->small))
		err = fidfd_bounce_alloc(&rxop->bounce, bytes);
	else if (bytes)
		fidfd_bounce_borrow(&rxop->bounce, rxop->small, bytes);
	if (bytes && !err) {
		err = fidfd_bounce_fill(&rxop->bounce, op->payload,
					op->payload_len);
		fidfd_count_copy(peer->proto, op->payload_len);
	}
	rxop->owes_answer = op->hdr.flags & FIDFD_REC_F_ANSWER;
	if (!err && rxop->owes_answer)
		err = xa_insert(&peer->rx.ids, op->hdr.id, rxop,
				GFP_KERNEL_ACCOUNT);
	if (err) {
		fidfd_bounce_free(&rxop->bounce);
		kmem_cache_free(fidfd_rx_op_cache, rxop);
		return ERR_PTR(err == -ENOMEM ? err : -EPROTO);
	}

	rxop->xfer.peer = peer;
	rxop->xfer.step = fidfd_rx_op_step;
	INIT_LIST_HEAD(&rxop->xfer.node);
	INIT_LIST_HEAD(&rxop->xfer.mrs);
	INIT_LIST_HEAD(&rxop->node);
	INIT_LIST_HEAD(&rxop->unexp_node);
	list_add_tail(&rxop->all, &peer->rx.ops);
	rxop->hdr = op->hdr;
	if (op->rts.len)
		fidfd_import_begin(rxop, &op->rts);
	rxop->bytes = bytes + rxop->due;
	rxop->seq = peer->rx.seq++;
	peer->conn.answers += rxop->owes_answer;
	fidfd_credit_hold(peer, 1, rxop->bytes);
	return rxop;
}

/*
 * Copies a whole message into its receive and completes that. Returns false if
 * a page fault is needed, for which the caller must make an rx op.
 */
static bool fidfd_rx_op_deliver(struct fidfd_proto *proto,
				struct fidfd_recv *recv, const void *payload)
{
	int err = fidfd_ubuf_write(proto->mem, &recv->buf, 0, payload,
				   recv->req.comp.cqe.len);

	if (!err)
		fidfd_count_copy(proto, recv->req.comp.cqe.len);
	if (err != -EAGAIN)
		fidfd_recv_finish(recv, err);
	return err != -EAGAIN;
}

/* True if the record uses nothing that the two sides have not agreed on. */
static bool fidfd_rx_op_negotiated(const struct fidfd_peer *peer,
				   const struct fidfd_header *hdr)
{
	return hdr->size <= fidfd_peer_max_size(peer) &&
	       (!fidfd_header_is_pushed(hdr) ||
		fidfd_conn_has_bulk(&peer->conn)) &&
	       (fidfd_conn_has_ext(&peer->conn) ||
		(!(hdr->flags & FIDFD_REC_F_EXT) &&
		 hdr->id < FIDFD_MAX_IDS / 2));
}

/* True if an earlier eager message has its receive, and is yet to complete. */
static bool fidfd_rx_op_would_overtake(const struct fidfd_peer *peer)
{
	return !list_empty(&peer->local) || !list_empty(&peer->rx.order);
}

/* True if no earlier operation of the peer holds a message up. */
static bool fidfd_rx_op_is_next(const struct fidfd_peer *peer,
				const struct fidfd_header *hdr)
{
	if (unlikely(peer->rx.active) && ((hdr->flags & FIDFD_REC_F_ORDERED) ||
					  fidfd_rx_op_would_overtake(peer)))
		return false;
	return list_empty(&peer->rx.fence_queue) && !peer->rx.aborts;
}

/* True for a whole message that owes no answer and waits for nothing. */
static bool fidfd_rx_op_is_plain(const struct fidfd_peer *peer,
				 const struct fidfd_arrival *op)
{
	const u8 kind = FIDFD_REC_F_EAGER | FIDFD_REC_F_ANSWER |
			FIDFD_REC_F_EXT;

	return (op->hdr.flags & kind) == FIDFD_REC_F_EAGER &&
	       op->payload_len == op->hdr.size &&
	       fidfd_rx_op_is_next(peer, &op->hdr);
}

/**
 * fidfd_rx_op_arrive() - take an operation's first record
 * @peer: its initiator
 * @op: the decoded record; its uid is filled in here
 *
 * Context: The progress lock.
 * Return: 0, -EPROTO if the peer has broken a rule, or -ENOMEM.
 */
int fidfd_rx_op_arrive(struct fidfd_peer *peer, struct fidfd_arrival *op)
{
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_recv *recv = NULL;
	struct fidfd_rx_op *rxop;
	u32 bytes = 0, cost = 0;
	bool refuse;

	fidfd_proto_assert_locked(proto);
	if (peer->rx.partial)
		return -EPROTO;
	if (op->hdr.flags & FIDFD_REC_F_EAGER) {
		bytes = fidfd_header_payload(&op->hdr);
		cost = bytes;
	} else if (fidfd_header_is_pushed(&op->hdr)) {
		cost = op->hdr.size;
	}
	if (!fidfd_credit_spend(peer, cost))
		return -EPROTO;
	refuse = peer->conn.closing || !proto->rx;
	op->hdr.uid = peer->conn.uid;

	if (likely(!refuse && fidfd_rx_op_is_plain(peer, op))) {
		if (fidfd_rx_place(peer, op))
			return 0;
		/* That reads the ring, which may start earlier messages. */
		recv = fidfd_rx_take(proto, &op->hdr, &peer->source);
		if (recv && !fidfd_rx_op_would_overtake(peer) &&
		    fidfd_rx_op_deliver(proto, recv, op->payload))
			return 0;
	} else if (!fidfd_rx_op_negotiated(peer, &op->hdr)) {
		return -EPROTO;
	}

	rxop = fidfd_rx_op_create(peer, op, bytes);
	if (IS_ERR(rxop)) {
		if (recv)
			fidfd_recv_finish(recv, PTR_ERR(rxop));
		return PTR_ERR(rxop);
	}
	if (refuse)
		fidfd_rx_op_abort(rxop, -ECONNRESET, false);
	else if (!fidfd_rx_op_is_message(rxop))
		rxop->xfer.err = fidfd_rx_op_check_rma(rxop, op);
	rxop->refused = rxop->xfer.err;
	if (unlikely(op->hdr.ext == FIDFD_EXT_ABORTED))
		fidfd_xfer_fail(&rxop->xfer, -ECONNABORTED);

	if (recv)
		fidfd_rx_op_start(rxop, recv);
	else if (op->payload_len < bytes)
		peer->rx.partial = rxop;
	else
		fidfd_rx_op_arrived(rxop);
	return 0;
}

/* True if each message of a stream would otherwise wake the reader by itself. */
static bool fidfd_rx_op_prefers_frames(struct fidfd_peer *peer)
{
	struct fidfd_proto *proto = peer->proto;

	if (!fidfd_cq_has_sleepers(proto->rx_cq))
		return false;
	if (peer->rx.offers_since != (u32)proto->stats.sent) {
		peer->rx.offers_since = proto->stats.sent;
		peer->rx.offers = 0;
	}
	if (peer->rx.offers == FIDFD_OFFERS_TO_SLEEPER)
		return true;
	peer->rx.offers++;
	return false;
}

/**
 * fidfd_rx_op_offered() - take a message from its sender's memory
 * @conn: the connection with its sender
 * @offer: the message
 *
 * It needs a receive that is next in the ring. We never hold it, so it takes no
 * credit.
 *
 * Context: The progress lock, in the sender's thread. Does not sleep.
 * Return: True if the receive has completed. Otherwise it has not arrived.
 */
bool fidfd_rx_op_offered(struct fidfd_conn *conn,
			 const struct fidfd_offer *offer)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_proto *proto = peer->proto;

	fidfd_proto_assert_locked(proto);
	if (!proto->rx || !proto->rx_cq || fidfd_rx_op_prefers_frames(peer) ||
	    peer->rx.partial || !fidfd_rx_op_is_next(peer, &offer->hdr) ||
	    !fidfd_rx_take_offer(peer, offer))
		return false;
	fidfd_cq_flush(proto->rx_cq);
	return true;
}

/**
 * fidfd_rx_op_datagram() - take a datagram
 * @proto: the endpoint
 * @from: the sender's name
 * @op: its header and payload
 *
 * Only one that cannot be delivered at once needs a struct fidfd_peer.
 *
 * Context: The progress lock.
 * Return: 0, or -ENOMEM if it was dropped.
 */
int fidfd_rx_op_datagram(struct fidfd_proto *proto,
			 const struct fidfd_addr *from,
			 const struct fidfd_arrival *op)
{
	struct fidfd_source source;
	struct fidfd_recv *recv;
	struct fidfd_peer *peer;
	struct fidfd_rx_op *rxop;

	fidfd_proto_assert_locked(proto);
	fidfd_source_init(&source, from);
	recv = fidfd_rx_take(proto, &op->hdr, &source);
	if (recv && fidfd_rx_op_deliver(proto, recv, op->payload))
		return 0;

	peer = fidfd_peer_get(proto, from, 0);
	rxop = peer ? fidfd_rx_op_create(peer, op, op->payload_len) : NULL;
	if (IS_ERR_OR_NULL(rxop)) {
		if (recv)
			fidfd_recv_finish(recv, -ENOMEM);
		return -ENOMEM;
	}
	if (recv)
		fidfd_rx_op_start(rxop, recv);
	else
		fidfd_rx_op_admit(rxop);
	fidfd_conn_schedule(&peer->conn);
	return 0;
}

/**
 * fidfd_rx_op_follow_up() - take a MORE, RTS, CHUNK, DATA or FAIL record
 * @peer: the operation's initiator
 * @rec: the record
 * @len: its length
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if the peer has broken a rule.
 */
int fidfd_rx_op_follow_up(struct fidfd_peer *peer, const struct fidfd_rec *rec,
			  u32 len)
{
	struct fidfd_rx_op *rxop = peer->rx.partial;
	int err;

	fidfd_proto_assert_locked(peer->proto);
	if (rec->type == FIDFD_REC_MORE) {
		if (!rxop || fidfd_bounce_fill(&rxop->bounce, rec + 1,
					       len - sizeof(*rec)))
			return -EPROTO;
		fidfd_count_copy(peer->proto, len - sizeof(*rec));
		if (rxop->bounce.filled == rxop->bounce.len)
			fidfd_rx_op_arrived(rxop);
		return 0;
	}

	/* The record may have crossed our DONE, or follow an abort. */
	rxop = xa_load(&peer->rx.ids, le32_to_cpu(rec->id));
	if (!rxop || rxop->xfer.err || rxop->state == FIDFD_RX_OP_FINISHED)
		return 0;

	if (rec->type == FIDFD_REC_FAIL) {
		err = fidfd_status_decode(rec->flags);
		if (!fidfd_rx_op_is_eager(rxop))
			fidfd_rx_op_orphan(rxop, err ?: -EREMOTEIO);
		return 0;
	}
	if (fidfd_rx_op_is_eager(rxop))
		return -EPROTO;
	if (rec->type == FIDFD_REC_CHUNK)
		return fidfd_import_recv_chunk(rxop, rec, len);
	if (rec->type == FIDFD_REC_DATA)
		return fidfd_rx_op_recv_data(rxop, rec + 1, len - sizeof(*rec));
	fidfd_xfer_ready(&rxop->xfer);
	return fidfd_rx_op_recv_rts(rxop, rec, len);
}

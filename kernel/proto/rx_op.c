// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An operation of which we are the target, from arrival (arrive.c) to its
 * answer. It waits in the fence queue if it must keep an order; a message is
 * then matched, or kept as unexpected. A rendezvous waits for one of the peer's
 * slots. Then the operation moves its bytes (rndv_rx.c), completes, and is
 * answered with DONE.
 *
 * This file, recv.c and rx.c call each other because matching starts from
 * either side: a new message looks for a receive, which reads the receive ring,
 * and a new receive starts the unexpected message that it matches.
 */
#include <linux/slab.h>

#include "conn/replay.h"
#include "proto/credit.h"
#include "proto/import.h"
#include "proto/order_rx.h"
#include "proto/pull.h"
#include "proto/recv.h"
#include "proto/rndv_rx.h"
#include "proto/rx_op.h"

struct kmem_cache *fidfd_rx_op_cache;

/* Admits operations from the fence queue, until one still has to wait. */
static void fidfd_fence_run(struct fidfd_peer *peer)
{
	struct fidfd_rx_op *rxop;

	while ((rxop = list_first_entry_or_null(&peer->rx.fence_queue,
						struct fidfd_rx_op, node)) &&
	       fidfd_fence_is_open(peer, &rxop->hdr)) {
		list_del_init(&rxop->node);
		fidfd_rx_op_admit(rxop);
		cond_resched();
	}
}

static void fidfd_rx_op_run(struct fidfd_rx_op *rxop)
{
	rxop->state = FIDFD_RX_OP_RUNNING;
	if (fidfd_rx_op_is_message(rxop) && fidfd_rx_op_is_eager(rxop)) {
		/* It may be queued to acknowledge that it is buffered. */
		list_del_init(&rxop->xfer.node);
		rxop->xfer.local = true;
	}
	fidfd_xfer_ready(&rxop->xfer);
}

/* Gives free slots to the operations that wait for one. */
static void fidfd_slots_run(struct fidfd_peer *peer)
{
	struct fidfd_rx_op *rxop;

	while (peer->rx.slots < FIDFD_PATH_TRANSFERS &&
	       (rxop = list_first_entry_or_null(&peer->rx.waiting,
						struct fidfd_rx_op, node))) {
		list_del_init(&rxop->node);
		rxop->has_slot = true;
		peer->rx.slots++;
		fidfd_rx_op_run(rxop);
	}
}

/**
 * fidfd_rx_op_start() - begin to move the bytes of an operation
 * @rxop: the operation
 * @recv: for a message, its receive, or NULL to discard it; otherwise ignored
 *
 * A rendezvous that is not copied through frames first waits for a slot.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_start(struct fidfd_rx_op *rxop, struct fidfd_recv *recv)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	list_del_init(&rxop->unexp_node);
	rxop->want = rxop->hdr.size;
	if (fidfd_rx_op_is_message(rxop)) {
		rxop->recv = recv;
		rxop->want = recv ? fidfd_cqe_len(&recv->req.comp.cqe) : 0;
		if (recv)
			rxop->buf = recv->buf;
	}
	/*
	 * An eager message counts too: it may wait for a page fault, and an
	 * ordered operation must not overtake it then.
	 */
	rxop->active = !fidfd_rx_op_is_message(rxop) ||
		       fidfd_rx_op_is_eager(rxop);
	peer->rx.active += rxop->active;

	if (fidfd_rx_op_is_eager(rxop) || rxop->rts.copy || rxop->due ||
	    rxop->xfer.err || !rxop->want) {
		fidfd_rx_op_run(rxop);
		return;
	}
	rxop->state = FIDFD_RX_OP_WAITING;
	list_add_tail(&rxop->node, &peer->rx.waiting);
	fidfd_slots_run(peer);
}

/**
 * fidfd_rx_op_admit() - match or start an operation that no fence holds back
 * @rxop: the operation
 *
 * A message that matches no receive becomes unexpected.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_admit(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_recv *recv = NULL;

	fidfd_proto_assert_locked(proto);
	fidfd_order_rx_check(rxop);
	/* An aborted message is matched too, and fails its receive. */
	if (fidfd_rx_op_is_message(rxop) && !peer->conn.closing && proto->rx) {
		recv = fidfd_rx_take(proto, &rxop->hdr, &peer->source);
		if (!recv) {
			if (rxop->rts.len && !rxop->xfer.err)
				fidfd_rx_op_keep_rts(rxop);
			else if (rxop->owes_answer)
				fidfd_xfer_ready(&rxop->xfer);
			fidfd_pull_queue(rxop);
			fidfd_rx_add_unexp(proto->rx, rxop);
			return;
		}
	}
	fidfd_rx_op_start(rxop, recv);
}

static void fidfd_rx_op_count_rma(struct fidfd_rx_op *rxop)
{
	struct fidfd_proto *proto = rxop->xfer.peer->proto;
	enum fidfd_role role = fidfd_rx_op_reads(&rxop->hdr) ?
				       FIDFD_ROLE_REMOTE_READ :
				       FIDFD_ROLE_REMOTE_WRITE;
	struct fidfd_cntr *cntr = proto->cntr[role];

	proto->stats.rma_served += !rxop->answered_early;
	if (cntr)
		fidfd_cntr_count(cntr, false);
	if (fidfd_rx_op_writes(&rxop->hdr))
		fidfd_ubuf_count_write(&rxop->buf);
}

/* Eager messages take their first steps in order, and so complete in order. */
static void fidfd_rx_op_line_up(struct fidfd_rx_op *rxop)
{
	if (rxop->xfer.local && rxop->recv && !rxop->recv->req.order)
		fidfd_req_line_up(&rxop->recv->req, &rxop->xfer.peer->rx.order);
}

/* Reports the result locally, and starts the operations that waited for it. */
static void fidfd_rx_op_finish(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	int err = rxop->xfer.err;

	rxop->state = FIDFD_RX_OP_FINISHED;
	fidfd_xfer_cancel_fault(&rxop->xfer);
	fidfd_bounce_free(&rxop->bounce);
	if (fidfd_rx_op_is_message(rxop)) {
		/* A bad receive buffer does not fail the send. */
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
	fidfd_proto_unawait(peer->proto, &rxop->awaited);

	if (rxop->has_slot) {
		peer->rx.slots--;
		fidfd_slots_run(peer);
	}
	if (rxop->active && !--peer->rx.active)
		fidfd_fence_run(peer);
}

static void fidfd_rx_op_release_id(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	if (!rxop->owes_answer)
		return;
	xa_erase(&peer->rx.ids, rxop->hdr.id);
	peer->conn.answers--;
	rxop->owes_answer = false;
}

static u8 fidfd_rx_op_status(const struct fidfd_rx_op *rxop)
{
	if (likely(!rxop->peer_err))
		return FIDFD_STATUS_OK;
	if (rxop->denial && fidfd_conn_has_ext(&rxop->xfer.peer->conn))
		return FIDFD_STATUS_DENIED + rxop->denial;
	return fidfd_status_encode(rxop->peer_err) |
	       (rxop->torn ? FIDFD_DONE_TORN : 0);
}

/* Sends DONE if it is owed. Returns -EAGAIN if no frame has room. */
static int fidfd_rx_op_answer(struct fidfd_rx_op *rxop)
{
	u32 len = rxop->result && !rxop->peer_err ? rxop->hdr.size : 0;
	struct fidfd_peer *peer = rxop->xfer.peer;
	struct fidfd_rec *rec;

	if (!rxop->owes_answer)
		return 0;
	rec = fidfd_rec_reserve(&peer->conn, sizeof(*rec) + len);
	if (!rec)
		return -EAGAIN;
	if (len)
		memcpy(rec + 1, rxop->result, len);
	fidfd_count_copy(peer->proto, len);
	fidfd_rec_commit(&peer->conn, rec, FIDFD_REC_DONE,
			 fidfd_rx_op_status(rxop), rxop->hdr.id,
			 sizeof(*rec) + len);
	if (rxop->chunks.spent_rkey)
		fidfd_import_invalidate(rxop);
	if (rxop->has_slot)
		fidfd_path_cork(peer->conn.path, sizeof(*rec));
	fidfd_rx_op_release_id(rxop);
	return 0;
}

/*
 * A read's DONE can follow its last WRITE at once: it arrives after the bytes
 * or not at all. With a counter bound it waits, so that the peer cannot see the
 * read complete before it has been counted.
 */
static int fidfd_rx_op_answer_early(struct fidfd_rx_op *rxop)
{
	struct fidfd_proto *proto = rxop->xfer.peer->proto;
	struct fidfd_conn *conn = &rxop->xfer.peer->conn;

	if (rxop->hdr.type != FIDFD_REC_READ || !rxop->owes_answer ||
	    rxop->xfer.err || proto->cntr[FIDFD_ROLE_REMOTE_READ] ||
	    !fidfd_import_ends_in_order(rxop))
		return 0;
	if (fidfd_rx_op_answer(rxop))
		return -EAGAIN;
	rxop->answered_early = true;
	if (conn->replay)
		rxop->answer_frame = fidfd_replay_frame(conn);
	proto->stats.rma_served++;
	return 0;
}

static void fidfd_rx_op_free(struct fidfd_rx_op *rxop)
{
	fidfd_credit_release(rxop->xfer.peer, rxop->bytes);
	list_del(&rxop->all);
	list_del(&rxop->xfer.node);
	if (unlikely(rxop->chunks.queue || rxop->result)) {
		kfree(rxop->chunks.queue);
		kfree(rxop->result);
	}
	kmem_cache_free(fidfd_rx_op_cache, rxop);
	cond_resched();
}

/*
 * If the owner has exited, its endpoint is about to be closed, and that ends the
 * operation. An earlier answer would blame the peer's key or our buffer, and we
 * might then accept its next send.
 */
static bool fidfd_rx_op_ends_with_owner(const struct fidfd_rx_op *rxop)
{
	const struct fidfd_peer *peer = rxop->xfer.peer;

	return unlikely(rxop->xfer.err) && !peer->conn.closing &&
	       fidfd_mem_owner_exited(peer->proto->mem);
}

/**
 * fidfd_rx_op_step() - advance an operation as far as it can go
 * @xfer: the operation's transfer
 *
 * This is the ->step() of its transfer. It frees an operation that has finished
 * and been answered.
 *
 * Context: The progress lock.
 * Return: as struct fidfd_xfer describes.
 */
int fidfd_rx_op_step(struct fidfd_xfer *xfer)
{
	struct fidfd_rx_op *rxop = container_of(xfer, struct fidfd_rx_op, xfer);
	int ret;

	fidfd_proto_assert_locked(xfer->peer->proto);
	switch (rxop->state) {
	case FIDFD_RX_OP_UNEXP:
	case FIDFD_RX_OP_CLAIMED:
		/*
		 * An unexpected eager message is fully buffered: acknowledge
		 * it.
		 */
		rxop->peer_err = rxop->peer_err ?: xfer->err;
		if (fidfd_rx_op_is_eager(rxop) || xfer->err)
			return fidfd_rx_op_answer(rxop);
		/* An empty CTS lets the sender unpin until a receive matches. */
		ret = rxop->rts.len ? fidfd_rx_op_send_cts(rxop, 0) : 0;
		fidfd_pull_queue(rxop);
		return ret;
	case FIDFD_RX_OP_RUNNING:
		ret = fidfd_rx_op_move(rxop);
		if (ret || unlikely(!list_empty(&xfer->peer->rx.order)))
			fidfd_rx_op_line_up(rxop);
		if (ret)
			return ret == -EINPROGRESS ?
				       fidfd_rx_op_answer_early(rxop) :
				       ret;
		if (fidfd_rx_op_ends_with_owner(rxop))
			return 0;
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

/**
 * fidfd_rx_op_abort() - fail an operation, in whatever state it is
 * @rxop: the operation
 * @err: a negative errno
 * @keep: leave an unexpected message in the matcher, to fail the receive that
 *	takes it, so that the program notices the gap
 *
 * It finishes in a later step; one in the fence queue does so in its turn.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_abort(struct fidfd_rx_op *rxop, int err, bool keep)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	if (rxop->state == FIDFD_RX_OP_FINISHED)
		return;
	fidfd_xfer_fail(&rxop->xfer, err);
	rxop->peer_err = rxop->peer_err ?: err;
	list_del_init(&rxop->unexp_node);

	switch (rxop->state) {
	case FIDFD_RX_OP_UNEXP:
	case FIDFD_RX_OP_CLAIMED:
		if (keep)
			break;
		fidfd_rx_del_unexp(peer->proto->rx, rxop);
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

/**
 * fidfd_rx_op_orphan() - abort an operation whose initiator failed or is lost
 * @rxop: the operation
 * @err: a negative errno
 *
 * An unexpected message is withdrawn only if it is large, unclaimed, not yet
 * failed and from an RDM peer. A small one stays to fail its receive: it may be
 * an inject, which its sender believes sent.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_orphan(struct fidfd_rx_op *rxop, int err)
{
	struct fidfd_proto *proto = rxop->xfer.peer->proto;

	fidfd_proto_assert_locked(proto);
	fidfd_rx_op_abort(
		rxop, err,
		proto->connected || rxop->state == FIDFD_RX_OP_CLAIMED ||
			rxop->xfer.err || rxop->hdr.size <= FIDFD_EAGER_MAX);
}

/**
 * fidfd_rx_op_arrived() - admit an operation, or put it in the fence queue
 * @rxop: an operation whose eager payload is complete, or never will be
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_arrived(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	peer->rx.partial = NULL;
	if (rxop->refused || (list_empty(&peer->rx.fence_queue) &&
			      fidfd_fence_is_open(peer, &rxop->hdr))) {
		fidfd_rx_op_admit(rxop);
	} else {
		rxop->state = FIDFD_RX_OP_FENCED;
		list_add_tail(&rxop->node, &peer->rx.fence_queue);
	}
}

/**
 * fidfd_rx_op_close() - abort a peer's operations when the endpoint is quiesced
 * @peer: the peer
 * @err: a negative errno
 *
 * Unless the endpoint is closed, unexpected messages stay: eager ones can still
 * be received, and the others fail their receives.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_close(struct fidfd_peer *peer, int err)
{
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_rx_op *rxop;

	fidfd_proto_assert_locked(proto);
	list_for_each_entry(rxop, &peer->rx.ops, all) {
		bool unexp = fidfd_rx_op_is_unexp(rxop);
		bool keep = unexp && !fidfd_proto_is_closed(proto);

		cond_resched();
		if (keep && fidfd_rx_op_is_eager(rxop))
			continue;
		fidfd_rx_op_abort(rxop, err, keep);
		if (rxop->state == FIDFD_RX_OP_FINISHED || unexp)
			continue;
		/*
		 * The rest of the payload may never come, so release the
		 * regions and the completion now.
		 */
		if (rxop->state == FIDFD_RX_OP_ARRIVING) {
			fidfd_ubuf_put_regions(&rxop->buf);
			if (rxop->recv)
				fidfd_req_drop(&rxop->recv->req);
			rxop->recv = NULL;
		} else {
			fidfd_proto_await(proto, &rxop->awaited);
		}
	}
}

/**
 * fidfd_rx_op_lost() - abort the operations that needed a path that has gone
 * @peer: the peer
 * @err: a negative errno
 *
 * The path's MRs have gone with it, and no answer is owed any more. An eager
 * message that has arrived in full is still delivered.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_lost(struct fidfd_peer *peer, int err)
{
	struct fidfd_rx_op *rxop;

	fidfd_proto_assert_locked(peer->proto);
	fidfd_order_lost(peer);
	list_for_each_entry(rxop, &peer->rx.ops, all) {
		fidfd_rx_op_release_id(rxop);
		fidfd_import_forget(rxop);
		if (rxop == peer->rx.partial || !fidfd_rx_op_is_message(rxop) ||
		    !fidfd_rx_op_is_eager(rxop))
			fidfd_rx_op_orphan(rxop, err);
		cond_resched();
	}
	if (peer->rx.partial)
		fidfd_rx_op_arrived(peer->rx.partial);
}

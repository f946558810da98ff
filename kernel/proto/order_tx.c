// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An operation that is ordered or fenced behind an aborted one is aborted too.
 * Otherwise a "done" message could announce a buffer that is only half written.
 *
 * The target aborts the operations that are already on the wire, until the
 * initiator's RESUME. The initiator aborts those that are still in its queue,
 * and sends RESUME just before it reports the failure. So whatever the program
 * posts after it could have seen the failure is carried out.
 */
#include "proto/order_tx.h"
#include "proto/tx.h"

/* The queued transmit that comes next after @tx, or NULL. */
static struct fidfd_tx *fidfd_order_next(struct fidfd_tx *tx)
{
	struct list_head *queue = &tx->xfer.peer->tx.queue;
	struct list_head *next = fidfd_tx_in_queue(tx) ? tx->node.next :
							 queue->next;

	return next == queue ? NULL : list_entry(next, struct fidfd_tx, node);
}

/**
 * fidfd_order_pass_marks() - pass the abort marks on to the next queued transmit
 * @tx: the transmit
 *
 * The queue is not searched for the transmits that a failure aborts. Instead
 * a few sequence numbers, below which transmits are aborted, move down the queue
 * as each transmit leaves it.
 *
 * Context: The progress lock.
 */
void fidfd_order_pass_marks(struct fidfd_tx *tx)
{
	struct fidfd_tx *next = fidfd_order_next(tx);

	fidfd_proto_assert_locked(tx->req.proto);
	if (next) {
		next->abort.fenced = max(next->abort.fenced, tx->abort.fenced);
		next->abort.ordered =
			max(next->abort.ordered, tx->abort.ordered);
		next->abort.behind_fence =
			max(next->abort.behind_fence, tx->abort.behind_fence);
	}
	memset(&tx->abort, 0, sizeof(tx->abort));
}

/*
 * A fence holds back all later transmits too. If its own never starts, the next
 * one takes it over, and is aborted by a failure from before the fence.
 */
static void fidfd_order_pass_fence(struct fidfd_tx *tx)
{
	struct fidfd_tx *next = fidfd_order_next(tx);

	if (tx->req.flags & FIDFD_OP_FENCE)
		tx->abort.behind_fence = tx->abort.fenced;
	if (next)
		next->behind_fence = true;
}

/**
 * fidfd_order_tx_end() - mark the transmits that the end of this one aborts
 * @tx: a transmit that has a peer and is about to finish
 * @err: its result
 *
 * A failure aborts the fenced transmits that have been posted so far. That of
 * an RMA or atomic aborts the ordered ones too.
 *
 * Context: The progress lock.
 */
void fidfd_order_tx_end(struct fidfd_tx *tx, int err)
{
	u64 mark = 0;

	fidfd_proto_assert_locked(tx->req.proto);
	/*
	 * An aborted transmit passes on the mark of the first failure, so that
	 * what was posted after that failure is still carried out.
	 */
	if (!fidfd_tx_is_aborted(tx))
		mark = err && !tx->refused ? tx->xfer.peer->tx.seq : 0;
	else if (fidfd_tx_has_fence(tx))
		mark = tx->abort.fenced;
	else
		mark = tx->abort.ordered;

	if (!tx->started && fidfd_tx_has_fence(tx))
		fidfd_order_pass_fence(tx);
	else
		tx->abort.behind_fence = max(tx->abort.behind_fence, mark);
	tx->abort.fenced = max(tx->abort.fenced, mark);
	if (tx->hdr.type != FIDFD_REC_SEND)
		tx->abort.ordered = max(tx->abort.ordered, mark);
	fidfd_order_pass_marks(tx);
}

/**
 * fidfd_order_tx_abort() - tell the target of an aborted message
 * @tx: an aborted transmit at the head of the queue
 *
 * The header is sent all the same, so that the receive which it matches fails
 * and does not wait. Nothing is sent for RMA or atomics, or to a peer that
 * cannot take the header.
 *
 * Context: The progress lock.
 * Return: 0 if @tx may finish, or -EAGAIN if it must wait for the connection,
 * credit or room in a frame.
 */
int fidfd_order_tx_abort(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;
	struct fidfd_header hdr = tx->hdr;
	struct fidfd_rec *rec;

	fidfd_proto_assert_locked(tx->req.proto);
	if (hdr.type != FIDFD_REC_SEND)
		return 0;
	if (!fidfd_conn_is_open(&peer->conn) || !peer->tx.credit)
		return -EAGAIN;
	if (!fidfd_conn_has_ext(&peer->conn) || fidfd_tx_check_peer(tx))
		return 0;

	hdr.flags |= FIDFD_REC_F_EXT;
	hdr.ext = FIDFD_EXT_ABORTED;
	rec = fidfd_rec_reserve(&peer->conn, fidfd_header_len(&hdr));
	if (!rec)
		return -EAGAIN;
	fidfd_header_encode(rec, &hdr, NULL, NULL);
	fidfd_rec_commit(&peer->conn, rec, hdr.type, hdr.flags, 0,
			 fidfd_header_len(&hdr));
	peer->tx.credit--;
	return 0;
}

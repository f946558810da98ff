// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * After a peer's RMA or atomic has failed part-way, the target aborts that peer's
 * ordered operations until it receives a RESUME. order_tx.c has the whole rule.
 */
#include "proto/order_rx.h"
#include "proto/rx_op.h"

/**
 * fidfd_order_rx_failed() - abort what is ordered behind a failed RMA or atomic
 * @rxop: the failed operation, which is about to finish
 *
 * If the initiator can send RESUME, the DONE gets the TORN bit, and ordered
 * operations are aborted until the RESUME comes.
 *
 * Context: The progress lock.
 */
void fidfd_order_rx_failed(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	/* A small operation that the target cannot carry out fails alone. */
	if (rxop->refused || rxop->answered_early ||
	    (!rxop->peer_err && rxop->hdr.size <= FIDFD_EAGER_MAX))
		return;
	peer->rx.abort_before = peer->rx.seq;
	if (!rxop->owes_answer)
		return;
	rxop->torn = fidfd_conn_has_ext(&peer->conn);
	/* A peer that sends no RESUME is stopped for good if it is closing. */
	peer->rx.aborts += rxop->torn || peer->conn.close_received;
}

/**
 * fidfd_order_rx_check() - fail an operation that is ordered behind a failure
 * @rxop: an operation that is being admitted
 *
 * Context: The progress lock.
 */
void fidfd_order_rx_check(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	if (rxop->xfer.err || !(rxop->hdr.flags & FIDFD_REC_F_ORDERED))
		return;
	/* A void one is behind a direct write, of which only the initiator knows. */
	if (!peer->rx.aborts && rxop->seq >= peer->rx.abort_before &&
	    !(rxop->hdr.is_void && (peer->conn.features & FIDFD_WIRE_DIRECT)))
		return;
	rxop->refused = true;
	rxop->xfer.err = -ECONNABORTED;
	rxop->peer_err = -ECONNABORTED;
}

/**
 * fidfd_order_resumed() - take a RESUME record
 * @peer: the peer
 *
 * Ordered operations that arrived before it are still aborted.
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if none was due.
 */
int fidfd_order_resumed(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	if (!peer->rx.aborts)
		return -EPROTO;
	peer->rx.aborts--;
	peer->rx.abort_before = peer->rx.seq;
	return 0;
}

/**
 * fidfd_order_lost() - stop waiting for RESUMEs from a path that has gone
 * @peer: the peer
 *
 * Context: The progress lock.
 */
void fidfd_order_lost(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	if (peer->rx.aborts)
		peer->rx.abort_before = peer->rx.seq;
	peer->rx.aborts = 0;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * After a peer's RMA or atomic has failed part-way, the target aborts that peer's
 * ordered operations until it receives a RESUME. order_tx.c has the whole rule.
 */
#include "proto/order_rx.h"
#include "proto/rx_op.h"

/* @rxop is a peer's RMA or atomic that has failed, and is about to finish. */
void fidfd_order_rx_failed(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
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

/* @rxop has passed the gate. */
void fidfd_order_rx_check(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
	if (rxop->xfer.err || !(rxop->hdr.flags & FIDFD_REC_F_ORDERED) ||
	    (!peer->rx.aborts && rxop->seq >= peer->rx.abort_before))
		return;
	rxop->refused = true;
	rxop->xfer.err = -ECONNABORTED;
	rxop->peer_err = -ECONNABORTED;
}

int fidfd_order_resumed(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	if (!peer->rx.aborts)
		return -EPROTO;
	peer->rx.aborts--;
	peer->rx.abort_before = peer->rx.seq;
	return 0;
}

/* No RESUME will come for a channel that has gone. */
void fidfd_order_lost(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	if (peer->rx.aborts)
		peer->rx.abort_before = peer->rx.seq;
	peer->rx.aborts = 0;
}

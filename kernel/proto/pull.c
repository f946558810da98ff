// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A sender that is out of byte credit sends only a small message's header. If
 * that finds no receive, we fetch the payload as soon as there is room for it.
 * The send then completes, and the message survives its sender's close. A medium
 * message asks for the same, once its chunk has waited for a receive in vain.
 */
#include <linux/sched.h>

#include "proto/credit.h"
#include "proto/pull.h"
#include "proto/rndv_rx.h"
#include "proto/rx_op.h"

/**
 * fidfd_pull_queue() - queue an unexpected message to have its payload fetched
 * @rxop: the message
 *
 * It does nothing unless the message came without its payload, holds no chunk, and
 * is flagged PULL or is a small one from a closing peer.
 *
 * Context: The progress lock.
 */
void fidfd_pull_queue(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	/* A closing peer has only injects left, whether flagged PULL or not. */
	if ((rxop->hdr.ext == FIDFD_EXT_PULL ||
	     (peer->conn.close_received && rxop->hdr.size <= FIDFD_EAGER_MAX)) &&
	    !rxop->xfer.err && !fidfd_rx_op_is_eager(rxop) && rxop->hdr.size &&
	    !rxop->rts.len && !rxop->bytes && list_empty(&rxop->unexp_node))
		list_add_tail(&rxop->unexp_node, &peer->rx.pulls);
}

/**
 * fidfd_pull_all() - queue the pulls of all of a peer's unexpected messages
 * @peer: a peer that has begun to close
 *
 * Context: The progress lock.
 */
void fidfd_pull_all(struct fidfd_peer *peer)
{
	struct fidfd_rx_op *rxop;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry(rxop, &peer->rx.ops, all) {
		if (fidfd_rx_op_is_unexp(rxop))
			fidfd_pull_queue(rxop);
		cond_resched();
	}
}

/**
 * fidfd_pull_run() - send a CTS for each queued pull that there is room for
 * @peer: the peer
 *
 * It stops when the byte pool or the frames are full.
 *
 * Context: The progress lock.
 */
void fidfd_pull_run(struct fidfd_peer *peer)
{
	struct fidfd_rx_op *rxop, *next;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry_safe(rxop, next, &peer->rx.pulls, unexp_node) {
		if (!fidfd_credit_may_pull(peer, rxop->hdr.size) ||
		    fidfd_rx_op_send_cts(rxop, rxop->hdr.size))
			break;
		list_del_init(&rxop->unexp_node);
		rxop->bytes = rxop->hdr.size;
		fidfd_credit_hold(peer, 0, rxop->bytes);
	}
}

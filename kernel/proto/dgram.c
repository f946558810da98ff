// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The data path of a datagram endpoint. Its transmits are posted and queued
 * like any other, but each leaves as one datagram on its peer's route, with no
 * record, credit or answer. A datagram that arrives is treated as an eager
 * SEND.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "conn/route.h"
#include "proto/access.h"
#include "proto/arrive.h"
#include "proto/dgram.h"
#include "proto/tx.h"

static int fidfd_dgram_check_header(struct fidfd_proto *proto,
				    const struct fidfd_header *hdr)
{
	const struct fidfd_routes *routes = proto->conns.routes;

	if (hdr->type != FIDFD_REC_SEND ||
	    ((hdr->flags & FIDFD_REC_F_TAGGED) && !routes->tagged))
		return -EOPNOTSUPP;
	return hdr->size > routes->max_payload ? -EMSGSIZE : 0;
}

/* Why a transmit cannot be posted to a datagram endpoint, if it cannot. */
static int fidfd_dgram_check(const struct fidfd_tx *tx)
{
	const u32 reliable = FIDFD_OP_FENCE | FIDFD_OP_DELIVERY_COMPLETE |
			     FIDFD_OP_MATCH_COMPLETE;

	if (tx->req.flags & reliable)
		return -EOPNOTSUPP;
	return fidfd_dgram_check_header(tx->req.proto, &tx->hdr);
}

/*
 * Sends the payload that is in the buffer from fidfd_route_reserve(). After
 * -EINPROGRESS, @tx is finished when the device has completed the datagram, unless
 * it is NULL.
 */
static int fidfd_dgram_send(struct fidfd_peer *peer,
			    const struct fidfd_header *hdr, struct fidfd_tx *tx)
{
	const struct fidfd_datagram dg = {
		.len = hdr->size,
		.has_data = hdr->flags & FIDFD_REC_F_DATA,
		.tagged = hdr->flags & FIDFD_REC_F_TAGGED,
		.data = lower_32_bits(hdr->data),
		.tag = hdr->tag,
	};

	return fidfd_route_send(peer->conn.route, &dg, tx);
}

/* Like fidfd_tx_inject(). */
static bool fidfd_dgram_inject(struct fidfd_peer *peer,
			       struct fidfd_header *hdr,
			       const void __user *data)
{
	struct fidfd_proto *proto = peer->proto;
	unsigned long missed;
	void *room;
	int err;

	fidfd_proto_assert_locked(proto);
	if (peer->conn.queued || !fidfd_conn_has_dest(&peer->conn) ||
	    fidfd_dgram_check_header(proto, hdr))
		return false;
	room = fidfd_route_reserve(peer->conn.route);
	if (IS_ERR(room))
		return false;
	pagefault_disable();
	missed = copy_from_user(room, data, hdr->size);
	pagefault_enable();
	if (missed)
		return false;
	fidfd_count_copy(proto, hdr->size);
	err = fidfd_dgram_send(peer, hdr, NULL);
	return !err || err == -EINPROGRESS;
}

/* False if @tx stays in the queue: it has no room, or waits for a page. */
static bool fidfd_dgram_start(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	bool end_now = fidfd_tx_ends_when_copied(tx);
	void *room = fidfd_route_reserve(peer->conn.route);
	int err = PTR_ERR_OR_ZERO(room);

	if (err == -EAGAIN) {
		fidfd_route_block(peer->conn.route);
		return false;
	}
	if (!err && fidfd_tx_gather(tx, room, tx->hdr.size)) {
		err = tx->xfer.err;
		if (!err)
			return false;
	}
	err = err ?: fidfd_dgram_send(peer, &tx->hdr, end_now ? NULL : tx);
	if (err != -EINPROGRESS || end_now) {
		fidfd_tx_finish(tx, err == -EINPROGRESS ? 0 : err);
		return true;
	}

	/* Like an eager message, it no longer needs its owner's memory. */
	tx->hdr.flags |= FIDFD_REC_F_EAGER;
	tx->started = true;
	peer->conn.queued--;
	list_del_init(&tx->node);
	return true;
}

/* Like fidfd_tx_xmit(). */
static void fidfd_dgram_xmit(struct fidfd_peer *peer)
{
	struct fidfd_tx *tx;

	fidfd_proto_assert_locked(peer->proto);
	while ((tx = list_first_entry_or_null(&peer->tx.queue, struct fidfd_tx,
					      node))) {
		if (tx->xfer.err)
			fidfd_tx_finish(tx, tx->xfer.err);
		else if (tx->xfer.fault_wait ||
			 !fidfd_conn_has_dest(&peer->conn) ||
			 !fidfd_dgram_start(peer, tx))
			return;
	}
}

static void fidfd_dgram_sent(void *owner, int err)
{
	struct fidfd_tx *tx = owner;
	struct fidfd_peer *peer = tx->xfer.peer;

	fidfd_tx_finish(tx, err);
	if (!peer->conn.route)
		fidfd_conn_schedule(&peer->conn);
}

static void fidfd_dgram_received(struct fidfd_xprt *xprt,
				 const struct fidfd_datagram *dg)
{
	struct fidfd_proto *proto = to_proto(xprt->owner);
	const struct fidfd_arrival op = {
		.hdr.type = FIDFD_REC_SEND,
		.hdr.flags = FIDFD_REC_F_EAGER |
			     (dg->has_data ? FIDFD_REC_F_DATA : 0) |
			     (dg->tagged ? FIDFD_REC_F_TAGGED : 0),
		.hdr.uid = FIDFD_UID_NONE,
		.hdr.tag = dg->tag,
		.hdr.size = dg->len,
		.hdr.data = dg->data,
		.payload = dg->payload,
		.payload_len = dg->len,
	};
	struct fidfd_addr from = dg->from;

	fidfd_access_known_as(proto, &from);
	/* No credit holds senders back, so drop what exceeds the limits. */
	if (proto->state != FIDFD_EP_READY ||
	    proto->ops_pool.held >= FIDFD_MAX_HELD_DATAGRAMS ||
	    atomic_read(&proto->unpaid) >= FIDFD_MAX_UNPAID ||
	    fidfd_rx_op_datagram(proto, &from, &op))
		proto->stats.dropped++;
}

static void fidfd_dgram_writable(struct fidfd_xprt *xprt)
{
	fidfd_routes_writable(xprt);
	fidfd_proto_flush(to_proto(xprt->owner));
}

static void fidfd_dgram_looked_up(struct fidfd_xprt *xprt)
{
	fidfd_conns_schedule(xprt->owner);
}

const struct fidfd_datagram_upcalls fidfd_dgram_upcalls = {
	.received = fidfd_dgram_received,
	.sent = fidfd_dgram_sent,
	.failed = fidfd_routes_failed,
	.writable = fidfd_dgram_writable,
	.looked_up = fidfd_dgram_looked_up,
};

const struct fidfd_proto_ops fidfd_dgram_proto_ops = {
	.check = fidfd_dgram_check,
	.inject = fidfd_dgram_inject,
	.xmit = fidfd_dgram_xmit,
};

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Access control at the target: which peers may use an endpoint's regions, and
 * which user a peer's name stands for. Documentation/security.rst has the
 * rules.
 */
#include "conn/table.h"
#include "proto/access.h"
#include "proto/av_table.h"
#include "proto/rx.h"
#include "proto/rx_op.h"

/* The rule that denies this peer all RMA and atomics, or 0. */
static enum fidfd_denial fidfd_access_peer(const struct fidfd_peer *peer)
{
	const struct fidfd_proto *proto = peer->proto;
	struct fidfd_av_view *av = fidfd_proto_av(proto);

	/* A MSG endpoint's program has chosen its peer itself. */
	if (proto->connected || proto->conns.self.keyed ||
	    peer->conn.uid == from_kuid(&init_user_ns, proto->obj->domain->uid))
		return 0;
	if (proto->flags & FIDFD_EP_STRICT_RMA)
		return FIDFD_DENIED_STRICT;
	if (av && fidfd_av_table_find(av->table, &peer->conn.addr,
				      peer->conn.uid) != FIDFD_PEER_NONE)
		return 0;
	if (av && fidfd_av_table_find(av->table, &peer->conn.addr,
				      FIDFD_UID_NONE) != FIDFD_PEER_NONE)
		return FIDFD_DENIED_USER;
	return FIDFD_DENIED_STRANGER;
}

/**
 * fidfd_access_check() - check a peer's RMA or atomic, and get its regions
 * @rxop: the operation
 * @remote: the ranges that it names
 *
 * Context: The progress lock.
 * Return: 0 with the regions in @rxop->buf, -EACCES with the rule in
 * @rxop->denial, or another negative errno.
 */
int fidfd_access_check(struct fidfd_rx_op *rxop,
		       const struct fidfd_rma_iov *remote)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	struct fidfd_proto *proto = peer->proto;
	u32 access = 0, rights = 0;
	int err;

	fidfd_proto_assert_locked(proto);
	if (fidfd_rx_op_reads(&rxop->hdr)) {
		access |= FIDFD_MR_REMOTE_READ;
		rights |= FIDFD_EP_REMOTE_READ;
	}
	if (fidfd_rx_op_writes(&rxop->hdr)) {
		access |= FIDFD_MR_REMOTE_WRITE;
		rights |= FIDFD_EP_REMOTE_WRITE;
	}
	rxop->denial = fidfd_access_peer(peer);
	if (!rxop->denial && (rights & ~proto->flags))
		rxop->denial = FIDFD_DENIED_ENDPOINT;
	if (rxop->denial)
		return -EACCES;

	err = fidfd_ubuf_get_regions(proto->mem, &rxop->buf, remote,
				     rxop->hdr.remote_count, access);
	if (err == -EACCES)
		rxop->denial = FIDFD_DENIED_REGION;
	return err;
}

/**
 * fidfd_access_claim() - tie a peer's name to its user
 * @peer: the peer
 *
 * This applies to its entries in the address vector and to the receives
 * directed at it, unless they have a user. It is called when a path comes up,
 * and again when the peer leaves, for what the program has added meanwhile.
 *
 * Context: The progress lock.
 */
void fidfd_access_claim(struct fidfd_peer *peer)
{
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_av_view *av;

	fidfd_proto_assert_locked(proto);
	/* A peer that has been replaced, or was already closed, has no name. */
	if (!fidfd_conn_in_table(&peer->conn) ||
	    peer->conn.state == FIDFD_CONN_UNCONFIRMED ||
	    peer->conn.uid == FIDFD_UID_NONE || fidfd_proto_is_closed(proto))
		return;
	av = fidfd_proto_av(proto);
	if (av)
		fidfd_av_table_claim(av->table, &peer->conn.addr,
				     peer->conn.uid);
	if (proto->rx && (proto->rx->owner->flags & FIDFD_EP_DIRECTED))
		fidfd_match_tie(&proto->rx->matcher, &peer->source,
				peer->conn.uid);
}

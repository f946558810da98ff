// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Access control at the target: which peers may use an endpoint's regions, and
 * which user a peer's name stands for. Documentation/security.rst has the
 * rules.
 */
#include "conn/table.h"
#include "core/addr.h"
#include "proto/access.h"
#include "proto/av_table.h"
#include "proto/rx.h"
#include "proto/rx_op.h"
#include "xprt/name.h"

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
	/* As on an adapter, a read or write of no bytes needs no region. */
	if (!rxop->hdr.size && !fidfd_header_is_atomic(&rxop->hdr))
		return 0;
	if (err == -EACCES)
		rxop->denial = FIDFD_DENIED_REGION;
	return err;
}

/**
 * fidfd_access_grants() - decide what peers' devices may do to pinned regions
 * @proto: an endpoint that is being enabled
 *
 * A device moves no counter, and cannot tell one user from another.
 *
 * Context: The endpoint's setup lock.
 * Return: some of FIDFD_WIRE_GRANTS.
 */
u16 fidfd_access_grants(const struct fidfd_proto *proto)
{
	u16 grants = 0;

	if (!proto->obj->domain->pins_regions ||
	    ((proto->flags & FIDFD_EP_STRICT_RMA) && !proto->connected &&
	     !proto->conns.self.keyed))
		return 0;
	if ((proto->flags & FIDFD_EP_REMOTE_READ) &&
	    !proto->cntr[FIDFD_ROLE_REMOTE_READ])
		grants |= FIDFD_WIRE_GRANTS_READ;
	if ((proto->flags & FIDFD_EP_REMOTE_WRITE) &&
	    !proto->cntr[FIDFD_ROLE_REMOTE_WRITE])
		grants |= FIDFD_WIRE_GRANTS_WRITE;
	return grants;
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

/**
 * fidfd_access_known_as() - find the name by which the program knows a peer
 * @proto: the endpoint
 * @name: the peer's own; replaced if the address vector has only a loopback
 *	address that stands for it
 *
 * Such an entry stays if it was inserted before the peer had its name.
 *
 * Context: The progress lock.
 */
void fidfd_access_known_as(struct fidfd_proto *proto, struct fidfd_addr *name)
{
	struct fidfd_av_view *av = fidfd_proto_av(proto);
	struct fidfd_addr alias = { .port = name->port }, found;
	struct in6_addr *ip = (struct in6_addr *)alias.ip;

	if (!av || !proto->obj->domain->local || fidfd_addr_is_loopback(name))
		return;
	if (fidfd_addr_is_v4(name))
		ipv6_addr_set_v4mapped(READ_ONCE(av->table->loopback), ip);
	else if (READ_ONCE(av->table->loopback6))
		*ip = in6addr_loopback;
	if (!fidfd_addr_is_loopback(&alias) ||
	    fidfd_av_table_find(av->table, name, FIDFD_UID_NONE) !=
		    FIDFD_PEER_NONE ||
	    fidfd_av_table_find(av->table, &alias, FIDFD_UID_NONE) ==
		    FIDFD_PEER_NONE)
		return;

	found = alias;
	fidfd_name_resolve(proto->obj->fabric->net, &found);
	if (!memcmp(found.ip, name->ip, sizeof(found.ip)))
		*name = alias;
}

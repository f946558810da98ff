// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Which peers may use an endpoint's regions, and which user a name stands for. */
#include "proto/recv.h"
#include "proto/rx_op.h"

static enum fidfd_denial fidfd_access_peer(const struct fidfd_conn *conn)
{
	const struct fidfd_ep *ep = conn->ep;
	struct fidfd_av *av = fidfd_ep_av(ep);

	/* A MSG endpoint's program has chosen its peer itself. */
	if (ep->type == FIDFD_EP_MSG || ep->self.keyed ||
	    conn->uid == from_kuid(&init_user_ns, ep->obj.domain->uid))
		return 0;
	if (ep->flags & FIDFD_EP_STRICT_RMA)
		return FIDFD_DENIED_STRICT;
	if (av && fidfd_av_index(av, &conn->addr, conn->uid) != FIDFD_PEER_NONE)
		return 0;
	if (av &&
	    fidfd_av_index(av, &conn->addr, FIDFD_UID_NONE) != FIDFD_PEER_NONE)
		return FIDFD_DENIED_USER;
	return FIDFD_DENIED_STRANGER;
}

/* Gets the regions for a peer's RMA or atomic; -EACCES comes with @rxop->denial. */
int fidfd_access_check(struct fidfd_rx_op *rxop,
		       const struct fidfd_rma_iov *remote)
{
	struct fidfd_ep *ep = rxop->xfer.conn->ep;
	u32 access = 0, rights = 0;
	int err;

	fidfd_ep_assert_locked(rxop->xfer.conn->ep);
	if (fidfd_rx_op_reads(&rxop->hdr)) {
		access |= FIDFD_MR_REMOTE_READ;
		rights |= FIDFD_EP_REMOTE_READ;
	}
	if (fidfd_rx_op_writes(&rxop->hdr)) {
		access |= FIDFD_MR_REMOTE_WRITE;
		rights |= FIDFD_EP_REMOTE_WRITE;
	}
	rxop->denial = fidfd_access_peer(rxop->xfer.conn);
	if (!rxop->denial && (rights & ~ep->flags))
		rxop->denial = FIDFD_DENIED_ENDPOINT;
	if (rxop->denial)
		return -EACCES;

	err = fidfd_ubuf_get_regions(fidfd_ep_mem(ep), &rxop->buf, remote,
				     rxop->hdr.remote_count, access);
	if (err == -EACCES)
		rxop->denial = FIDFD_DENIED_REGION;
	return err;
}

/*
 * Ties the peer's entries in the address vector, and the receives directed at
 * it, to its user, unless they have one. Called when a channel comes up, and again
 * when the peer leaves, for what the program has added meanwhile.
 */
void fidfd_access_claim(struct fidfd_conn *conn)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_av *av;

	fidfd_ep_assert_locked(conn->ep);
	/* A peer that has been replaced, or was already closed, has no name. */
	if (RB_EMPTY_NODE(&conn->tree_node) || conn->unconfirmed ||
	    conn->uid == FIDFD_UID_NONE || ep->closed)
		return;
	av = fidfd_ep_av(ep);
	if (av)
		fidfd_av_claim(av, &conn->addr, conn->uid);
	if (ep->rx && (ep->rx->owner->flags & FIDFD_EP_DIRECTED))
		fidfd_match_tie(&ep->rx->matcher, &conn->source, conn->uid);
}

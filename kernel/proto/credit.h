/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Message credit, which bounds what an endpoint holds for its peers. */
#ifndef FIDFD_PROTO_CREDIT_H
#define FIDFD_PROTO_CREDIT_H

#include "proto/peer.h"

void fidfd_credit_init(struct fidfd_proto *proto);
void fidfd_credit_resume(struct fidfd_proto *proto);
void fidfd_credit_open(struct fidfd_peer *peer);
void fidfd_credit_open_fixed(struct fidfd_peer *peer);
void fidfd_credit_close(struct fidfd_peer *peer);
void fidfd_credit_return(struct fidfd_peer *peer);
int fidfd_credit_received(struct fidfd_peer *peer, u32 count, u32 bytes);
bool fidfd_credit_may_pull(struct fidfd_peer *peer, u32 bytes);
void fidfd_credit_release(struct fidfd_peer *peer, u32 bytes);
bool fidfd_credit_overdrawn(const struct fidfd_proto *proto);

/* An operation has arrived; false if the peer had no credit for it. */
static inline bool fidfd_credit_spend(struct fidfd_peer *peer, u32 bytes)
{
	if (!peer->rx.op_share.granted || bytes > peer->rx.byte_share.granted)
		return false;
	peer->rx.op_share.granted--;
	peer->rx.byte_share.granted -= bytes;
	peer->proto->ops_pool.granted--;
	peer->proto->bytes_pool.granted -= bytes;
	return true;
}

/* Counts what we hold for the peer, until fidfd_credit_release(). */
static inline void fidfd_credit_hold(struct fidfd_peer *peer, u32 ops,
				     u32 bytes)
{
	peer->rx.op_share.held += ops;
	peer->rx.byte_share.held += bytes;
	peer->proto->ops_pool.held += ops;
	peer->proto->bytes_pool.held += bytes;
}

/* True if the peer has spent half of either window. */
static inline bool fidfd_credit_low(const struct fidfd_peer *peer)
{
	return peer->rx.op_share.granted <= peer->rx.op_share.window / 2 ||
	       peer->rx.byte_share.granted <= peer->rx.byte_share.window / 2;
}

#endif

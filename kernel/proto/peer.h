/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An endpoint's operations with one peer, in both directions, and their credit.
 * Everything here needs the progress lock.
 */
#ifndef FIDFD_PROTO_PEER_H
#define FIDFD_PROTO_PEER_H

#include "proto/match.h"
#include "proto/proto.h"

struct fidfd_gap;
struct fidfd_rx_op;

/**
 * struct fidfd_peer_tx - our operations to one peer
 * @ops: those that have not finished, in posting order; conn.pending of them
 * @queue: of those, the ones whose record is not yet written in full
 * @sent: those that wait for the device to complete their frame
 * @resent: those whose frame was on a path that has failed, until it is sent again
 * @undelivered: injects that have started without their payload, and the
 *	FIDFD_OP_DELIVERY_COMPLETE operations behind them
 * @ids: those that wait for an answer
 * @seq: numbers @ops
 * @hurry: those with a lower number are ahead of a small one, and wait for no credit
 * @pushes: those whose payload is pushed, and that have not finished
 * @injected: bytes of injected data in @ops
 * @transfers: RMA in @ops that has started and can still be aborted part-way
 * @rma: RMA and atomics in @ops that have their record
 * @unposted: direct RMA in @ops that has started, and has bytes left to post
 * @reads: direct reads in @ops that have started
 * @credit: operations that the peer lets us start
 * @credit_bytes: and eager payload
 * @gap: a loss on an earlier connection, of which the next is to tell; or NULL
 * @refused: enum fidfd_refusal of the last post, until that would succeed
 */
struct fidfd_peer_tx {
	struct list_head ops;
	struct list_head queue;
	struct list_head sent;
	struct list_head resent;
	struct list_head undelivered;
	struct xarray ids;
	u64 seq;
	u64 hurry;
	u64 injected;
	u32 pushes;
	u32 transfers;
	u32 rma;
	u32 unposted;
	u32 reads;
	u32 credit;
	u32 credit_bytes;
	struct fidfd_gap *gap;
	u8 refused;
};

/**
 * struct fidfd_peer_rx - one peer's operations that we hold
 * @ops: all of them, in order of arrival
 * @ids: those that are owed an answer; conn.answers of them
 * @partial: the one whose eager payload is still arriving
 * @fence_queue: those that wait for earlier ones, to keep an order
 * @active: how many an ordered one has to wait for
 * @order: the receives of eager messages that wait for a page fault, or behind one
 * @waiting: those that wait for a slot
 * @slots: how many are moving chunks
 * @pulls: unexpected messages whose payload waits for room in the pool
 * @kept: unexpected messages whose first chunk the peer still has pinned
 * @release: deferred work that lets the peer unpin those
 * @seq: numbers @ops
 * @abort_before: ordered operations with a lower number are aborted
 * @aborts: all ordered operations are, until the peer has sent this many RESUMEs
 * @offers: messages taken from the peer's memory since we last sent any
 * @offers_since: the endpoint's count of sends at that time
 * @op_share: the peer's share of the endpoint's pool of operations
 * @byte_share: and of its pool of payload
 */
struct fidfd_peer_rx {
	struct list_head ops;
	struct xarray ids;
	struct fidfd_rx_op *partial;
	struct list_head fence_queue;
	u32 active;
	struct list_head order;
	struct list_head waiting;
	u32 slots;
	struct list_head pulls;
	struct list_head kept;
	struct fidfd_work release;
	u64 seq;
	u64 abort_before;
	u32 aborts;
	u32 offers;
	u32 offers_since;
	struct fidfd_share op_share;
	struct fidfd_share byte_share;
};

/**
 * struct fidfd_peer - a connection, with the operations that it carries
 * @conn: the connection, which decides when this is freed
 * @proto: its endpoint
 * @source: the peer's name, as receives match it
 * @runnable: transfers, of either direction, that can take a step
 * @local: those whose step needs no room in a frame; they come first
 * @bulk: those that wait until the path takes more bulk data; they come last
 * @bulk_turn: the first of those is taking its step
 * @tx: our operations
 * @rx: the peer's
 */
struct fidfd_peer {
	struct fidfd_conn conn;
	struct fidfd_proto *proto;
	struct fidfd_source source;
	struct list_head runnable;
	struct list_head local;
	struct list_head bulk;
	bool bulk_turn;
	struct fidfd_peer_tx tx;
	struct fidfd_peer_rx rx;
};

/* NULL stays NULL, since @conn comes first. */
static inline struct fidfd_peer *to_peer(struct fidfd_conn *conn)
{
	static_assert(offsetof(struct fidfd_peer, conn) == 0);
	return container_of(conn, struct fidfd_peer, conn);
}

/* The peer for new operations with this name; NULL for want of memory. */
static inline struct fidfd_peer *fidfd_peer_get(struct fidfd_proto *proto,
						const struct fidfd_addr *addr,
						u16 ctx)
{
	return to_peer(fidfd_conn_get(&proto->conns, addr, ctx));
}

/* The peer of a connected endpoint that is ready. */
static inline struct fidfd_peer *
fidfd_proto_only_peer(struct fidfd_proto *proto)
{
	return to_peer(fidfd_conns_last(&proto->conns));
}

/* The longest operation that both sides can carry. */
static inline u64 fidfd_peer_max_size(const struct fidfd_peer *peer)
{
	return peer->conn.features & FIDFD_WIRE_LARGE ? FIDFD_MAX_MSG_SIZE :
							FIDFD_BASE_MSG_SIZE;
}

extern struct kmem_cache *fidfd_peer_cache;
extern const struct fidfd_conn_ops fidfd_peer_conn_ops;
extern const struct fidfd_proto_ops fidfd_frame_proto_ops;

void fidfd_peer_xmit(struct fidfd_peer *peer, bool more);

#endif

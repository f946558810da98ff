// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Message credit, which bounds what peers can make an endpoint keep in memory.
 * Each peer has a window of operations (its count) and one of bytes, which are
 * topped up for as long as the endpoint's two pools have room. pool.h has the
 * arithmetic, and Documentation/protocol.rst the rules.
 */
#include "proto/credit.h"
#include "proto/records.h"

/* This much count is always worth a CREDIT record. */
#define FIDFD_COUNT_BATCH 1024
/* The window of operations when credit is scarce. */
#define FIDFD_LEAST_COUNT 128

/**
 * fidfd_credit_init() - give an endpoint's pools their default sizes
 * @proto: the endpoint
 *
 * Context: Before the endpoint is in use.
 */
void fidfd_credit_init(struct fidfd_proto *proto)
{
	proto->ops_pool = (struct fidfd_pool){
		.max = FIDFD_DEF_HELD,
		.least = FIDFD_LEAST_COUNT,
		.most = FIDFD_CREDIT_COUNT,
	};
	proto->bytes_pool = (struct fidfd_pool){
		.max = FIDFD_DEF_HELD_BYTES,
		.least = FIDFD_EAGER_MAX,
		.most = FIDFD_CREDIT_BYTES,
	};
}

/*
 * True if no count may be given, because too many completions that took no
 * posted receive wait in a CQ's backlog.
 */
static bool fidfd_credit_withheld(struct fidfd_proto *proto)
{
	if (atomic_read(&proto->unpaid) < FIDFD_MAX_UNPAID)
		return false;
	WRITE_ONCE(proto->withheld, true);
	/* Pairs with atomic_dec_return() in fidfd_unpaid_release(). */
	smp_mb();
	return atomic_read(&proto->unpaid) >= FIDFD_MAX_UNPAID;
}

/* The credit that would fill the share's window, but at most @room. */
static u32 fidfd_credit_due(struct fidfd_proto *proto,
			    const struct fidfd_share *share, u64 room)
{
	u32 wanted = fidfd_left(share->window, share->granted);

	if (likely(wanted <= room))
		return wanted;
	WRITE_ONCE(proto->withheld, true);
	return room;
}

static u64 fidfd_credit_count_room(const struct fidfd_peer *peer)
{
	const struct fidfd_pool *pool = &peer->proto->ops_pool;

	/*
	 * A closing peer may overdraw by one full queue. A message whose header
	 * never arrived would leave its receive waiting.
	 */
	if (unlikely(peer->conn.close_received) &&
	    peer->conn.state != FIDFD_CONN_IDLE)
		return fidfd_left(pool->max + FIDFD_CREDIT_COUNT,
				  pool->granted + pool->held);
	/* However full the pool is, a peer can have one operation at a time. */
	return max_t(u64, fidfd_pool_room(pool, &peer->rx.op_share),
		     !peer->rx.op_share.granted && !peer->rx.op_share.held);
}

/**
 * fidfd_credit_overdrawn() - tell whether new peers must be rejected as busy
 * @proto: the endpoint
 *
 * Each new peer may add one operation to a full pool, which would otherwise
 * have no bound.
 *
 * Context: The progress lock.
 * Return: True if the pool of operations is exceeded by two full windows.
 */
bool fidfd_credit_overdrawn(const struct fidfd_proto *proto)
{
	fidfd_proto_assert_locked(proto);
	return proto->ops_pool.held >=
	       proto->ops_pool.max + 2 * FIDFD_CREDIT_COUNT;
}

static u32 fidfd_credit_count_due(struct fidfd_peer *peer)
{
	struct fidfd_share *share = &peer->rx.op_share;
	struct fidfd_proto *proto = peer->proto;
	u32 due;

	share->window = fidfd_pool_window(&proto->ops_pool, share) ?: 1;
	if (fidfd_credit_withheld(proto))
		return 0;
	due = fidfd_credit_due(proto, share, fidfd_credit_count_room(peer));
	if (fidfd_conn_has_ext(&peer->conn))
		return due;
	/* A peer without EXT relies on credit not to run out of ids. */
	return min_t(u64, due,
		     fidfd_left(FIDFD_CREDIT_COUNT,
				peer->conn.answers + share->granted));
}

static u32 fidfd_credit_bytes_due(struct fidfd_peer *peer)
{
	struct fidfd_pool *pool = &peer->proto->bytes_pool;
	struct fidfd_share *share = &peer->rx.byte_share;

	share->window = fidfd_pool_window(pool, share);
	/* Payloads that wait to be pulled are older, and get the room first. */
	if (!list_empty(&peer->rx.pulls))
		return 0;
	return fidfd_credit_due(peer->proto, share,
				fidfd_pool_room(pool, share));
}

static void fidfd_credit_give(struct fidfd_peer *peer, u32 count, u32 bytes)
{
	fidfd_pool_grant(&peer->proto->ops_pool, &peer->rx.op_share, count);
	fidfd_pool_grant(&peer->proto->bytes_pool, &peer->rx.byte_share, bytes);
}

/**
 * fidfd_credit_open() - set aside the first credit of an RDM path
 * @peer: the peer
 *
 * The caller sends it in the private data. What we still hold from earlier
 * paths counts against it.
 *
 * Context: The progress lock.
 */
void fidfd_credit_open(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	fidfd_credit_give(peer, fidfd_credit_count_due(peer),
			  fidfd_credit_bytes_due(peer));
}

/**
 * fidfd_credit_open_fixed() - give both sides of a MSG path their first credit
 * @peer: the peer
 *
 * A MSG path's private data has no room for credit, so both sides start with
 * the same: the most, unless either has pools too small for that.
 *
 * Context: The progress lock.
 */
void fidfd_credit_open_fixed(struct fidfd_peer *peer)
{
	bool full = !fidfd_conn_has_ext(&peer->conn) ||
		    (peer->conn.features & FIDFD_WIRE_FULL_CREDIT);
	u32 count = full ? FIDFD_CREDIT_COUNT : FIDFD_LEAST_COUNT;
	u32 bytes = full ? FIDFD_CREDIT_BYTES : 0;

	fidfd_proto_assert_locked(peer->proto);
	peer->rx.op_share.window = count;
	peer->rx.byte_share.window = bytes;
	fidfd_credit_give(peer, count, bytes);
	fidfd_credit_received(peer, count, bytes);
}

/**
 * fidfd_credit_close() - cancel the unspent credit of both sides as a path ends
 * @peer: the peer
 *
 * What we hold for the peer stays counted until it is released.
 *
 * Context: The progress lock.
 */
void fidfd_credit_close(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	fidfd_pool_revoke(&peer->proto->ops_pool, &peer->rx.op_share);
	fidfd_pool_revoke(&peer->proto->bytes_pool, &peer->rx.byte_share);
	peer->tx.credit = 0;
	peer->tx.credit_bytes = 0;
}

/**
 * fidfd_credit_return() - top up a peer's windows with a CREDIT record
 * @peer: a peer whose path is up
 *
 * Nothing is sent if too little is due, or if the frame has no room.
 *
 * Context: The progress lock.
 */
void fidfd_credit_return(struct fidfd_peer *peer)
{
	struct fidfd_rec_credit *credit;
	u32 count, bytes;

	fidfd_proto_assert_locked(peer->proto);
	count = fidfd_credit_count_due(peer);
	bytes = fidfd_credit_bytes_due(peer);
	/* A peer that has run out may need just one more to get unstuck. */
	if (count < clamp_t(u32, peer->rx.op_share.granted, 1,
			    FIDFD_COUNT_BATCH) &&
	    bytes <= peer->rx.byte_share.window / 4)
		return;

	credit = (void *)fidfd_rec_reserve(&peer->conn, sizeof(*credit));
	if (!credit)
		return;
	credit->count = cpu_to_le32(count);
	credit->bytes = cpu_to_le32(bytes);
	fidfd_rec_commit(&peer->conn, &credit->rec, FIDFD_REC_CREDIT, 0, 0,
			 sizeof(*credit));
	fidfd_credit_give(peer, count, bytes);
}

/**
 * fidfd_credit_received() - add credit that a peer has given us
 * @peer: the peer
 * @count: operations
 * @bytes: bytes of eager payload
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if we would have more than the protocol allows.
 */
int fidfd_credit_received(struct fidfd_peer *peer, u32 count, u32 bytes)
{
	fidfd_proto_assert_locked(peer->proto);
	if (count > FIDFD_CREDIT_COUNT - peer->tx.credit ||
	    bytes > FIDFD_CREDIT_BYTES - peer->tx.credit_bytes)
		return -EPROTO;
	peer->tx.credit += count;
	peer->tx.credit_bytes += bytes;
	return 0;
}

/**
 * fidfd_credit_may_pull() - check for room for a payload that had no credit
 * @peer: the peer
 * @bytes: the payload's size
 *
 * Context: The progress lock.
 * Return: True if there is room. If not, fidfd_credit_resume() schedules the
 * peer later.
 */
bool fidfd_credit_may_pull(struct fidfd_peer *peer, u32 bytes)
{
	const struct fidfd_pool *pool = &peer->proto->bytes_pool;
	u64 room = fidfd_pool_room(pool, &peer->rx.byte_share);

	fidfd_proto_assert_locked(peer->proto);
	/* What a closing peer cannot hand over is lost, so it may fill the pool. */
	if (peer->conn.close_received)
		room = fidfd_left(pool->max, pool->granted + pool->held);
	/* A small pool's last eighth is less than one message. */
	if (bytes <= room ||
	    (!peer->rx.byte_share.held && pool->held < pool->max))
		return true;
	WRITE_ONCE(peer->proto->withheld, true);
	return false;
}

/**
 * fidfd_credit_release() - stop counting an operation that we held for a peer
 * @peer: the peer
 * @bytes: the payload that was held with it
 *
 * Context: The progress lock.
 */
void fidfd_credit_release(struct fidfd_peer *peer, u32 bytes)
{
	struct fidfd_proto *proto = peer->proto;

	fidfd_proto_assert_locked(proto);
	peer->rx.op_share.held--;
	peer->rx.byte_share.held -= bytes;
	proto->ops_pool.held--;
	proto->bytes_pool.held -= bytes;
	/* The work item visits every peer: run it once for many releases. */
	if (unlikely(proto->withheld))
		fidfd_progress_defer(proto->conns.progress, &proto->conns.work);
}

/**
 * fidfd_credit_resume() - schedule the peers from which credit was withheld
 * @proto: the endpoint
 *
 * Does nothing while too many completions wait in a CQ's backlog.
 *
 * Context: The progress lock.
 */
void fidfd_credit_resume(struct fidfd_proto *proto)
{
	struct fidfd_peer *peer;

	fidfd_proto_assert_locked(proto);
	if (!proto->withheld || atomic_read(&proto->unpaid) >= FIDFD_MAX_UNPAID)
		return;
	WRITE_ONCE(proto->withheld, false);
	list_for_each_entry(peer, &proto->conns.lru, conn.lru_node)
		if (fidfd_credit_low(peer) || !list_empty(&peer->rx.pulls))
			fidfd_conn_schedule(&peer->conn);
}

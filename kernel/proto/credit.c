// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Message credit, which pays for all that a target has to hold. Each peer has a
 * window of operations and one of bytes, which are topped up for as long as the
 * endpoint's two pools have room.
 */
#include "proto/credit.h"
#include "proto/records.h"

#define FIDFD_COUNT_BATCH 1024
#define FIDFD_LEAST_COUNT 128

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

/* A completion in a CQ's backlog goes on holding the credit that paid for it. */
static bool fidfd_credit_withheld(struct fidfd_proto *proto)
{
	if (atomic_read(&proto->unpaid) < FIDFD_MAX_UNPAID)
		return false;
	WRITE_ONCE(proto->withheld, true);
	/* Pairs with atomic_dec_return() in fidfd_unpaid_release(). */
	smp_mb();
	return atomic_read(&proto->unpaid) >= FIDFD_MAX_UNPAID;
}

/* What fills the share's window, as far as @room goes. */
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
	if (unlikely(peer->conn.close_received) && peer->conn.path)
		return fidfd_left(pool->max + FIDFD_CREDIT_COUNT,
				  pool->granted + pool->held);
	/* However full the pool is, a peer can have one operation at a time. */
	return max_t(u64, fidfd_pool_room(pool, &peer->rx.op_share),
		     !peer->rx.op_share.granted && !peer->rx.op_share.held);
}

/* Each new peer can add one operation to a full pool, so there is an end. */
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
	/* Such a peer relies on its credit to keep it from running out of ids. */
	return min_t(u64, due,
		     fidfd_left(FIDFD_CREDIT_COUNT,
				peer->conn.answers + share->granted));
}

static u32 fidfd_credit_bytes_due(struct fidfd_peer *peer)
{
	struct fidfd_pool *pool = &peer->proto->bytes_pool;
	struct fidfd_share *share = &peer->rx.byte_share;

	share->window = fidfd_pool_window(pool, share);
	/* What room there is goes to the older messages. */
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

/* An RDM channel's first credit; what is held from earlier ones still counts. */
void fidfd_credit_open(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	fidfd_credit_give(peer, fidfd_credit_count_due(peer),
			  fidfd_credit_bytes_due(peer));
}

/*
 * A MSG channel's hello has no room for credit, so both sides start with the
 * same: the most, unless either has pools too small for that.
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

void fidfd_credit_close(struct fidfd_peer *peer)
{
	fidfd_proto_assert_locked(peer->proto);
	fidfd_pool_revoke(&peer->proto->ops_pool, &peer->rx.op_share);
	fidfd_pool_revoke(&peer->proto->bytes_pool, &peer->rx.byte_share);
	peer->tx.credit = 0;
	peer->tx.credit_bytes = 0;
}

void fidfd_credit_return(struct fidfd_peer *peer)
{
	u32 count = fidfd_credit_count_due(peer);
	u32 bytes = fidfd_credit_bytes_due(peer);
	struct fidfd_rec_credit *credit;

	fidfd_proto_assert_locked(peer->proto);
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

/* True if there is room for a payload that the peer had no credit for. */
bool fidfd_credit_may_pull(struct fidfd_peer *peer, u32 bytes)
{
	const struct fidfd_pool *pool = &peer->proto->bytes_pool;

	fidfd_proto_assert_locked(peer->proto);
	/* A small pool's last eighth is less than one message. */
	if (bytes <= fidfd_pool_room(pool, &peer->rx.byte_share) ||
	    (!peer->rx.byte_share.held && pool->held < pool->max))
		return true;
	WRITE_ONCE(peer->proto->withheld, true);
	return false;
}

/* One operation is no longer held, nor are its @bytes. */
void fidfd_credit_release(struct fidfd_peer *peer, u32 bytes)
{
	struct fidfd_proto *proto = peer->proto;

	fidfd_proto_assert_locked(peer->proto);
	peer->rx.op_share.held--;
	peer->rx.byte_share.held -= bytes;
	proto->ops_pool.held--;
	proto->bytes_pool.held -= bytes;
	/* The job visits every peer, so it runs once for many releases. */
	if (unlikely(proto->withheld))
		fidfd_progress_defer(proto->conns.progress, &proto->conns.work);
}

/* Offers credit again to the peers from which it was withheld, if there is room. */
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

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Message credit, which pays for all that a target has to hold. Each peer has a
 * window of operations and one of bytes, which are topped up for as long as the
 * endpoint's two pools have room.
 */
#include "conn/conn.h"

#define FIDFD_COUNT_BATCH 1024
#define FIDFD_LEAST_COUNT 128

void fidfd_credit_init(struct fidfd_ep *ep)
{
	ep->ops_pool = (struct fidfd_pool){
		.max = FIDFD_DEF_HELD,
		.least = FIDFD_LEAST_COUNT,
		.most = FIDFD_CREDIT_COUNT,
	};
	ep->bytes_pool = (struct fidfd_pool){
		.max = FIDFD_DEF_HELD_BYTES,
		.least = FIDFD_EAGER_MAX,
		.most = FIDFD_CREDIT_BYTES,
	};
}

/* A completion in a CQ's backlog goes on holding the credit that paid for it. */
static bool fidfd_credit_withheld(struct fidfd_ep *ep)
{
	if (atomic_read(&ep->unpaid) < FIDFD_MAX_UNPAID)
		return false;
	WRITE_ONCE(ep->withheld, true);
	/* Pairs with atomic_dec_return() in fidfd_unpaid_release(). */
	smp_mb();
	return atomic_read(&ep->unpaid) >= FIDFD_MAX_UNPAID;
}

/* What fills the share's window, as far as @room goes. */
static u32 fidfd_credit_due(struct fidfd_ep *ep,
			    const struct fidfd_share *share, u64 room)
{
	u32 wanted = fidfd_left(share->window, share->granted);

	if (likely(wanted <= room))
		return wanted;
	WRITE_ONCE(ep->withheld, true);
	return room;
}

static u64 fidfd_credit_count_room(const struct fidfd_conn *conn)
{
	const struct fidfd_pool *pool = &conn->ep->ops_pool;

	/*
	 * A closing peer may overdraw by one full queue. A message whose header
	 * never arrived would leave its receive waiting.
	 */
	if (unlikely(conn->close_received) && conn->path)
		return fidfd_left(pool->max + FIDFD_CREDIT_COUNT,
				  pool->granted + pool->held);
	/* However full the pool is, a peer can have one operation at a time. */
	return max_t(u64, fidfd_pool_room(pool, &conn->rx_ops),
		     !conn->rx_ops.granted && !conn->rx_ops.held);
}

/* Each new peer can add one operation to a full pool, so there is an end. */
bool fidfd_credit_overdrawn(const struct fidfd_ep *ep)
{
	fidfd_ep_assert_locked(ep);
	return ep->ops_pool.held >= ep->ops_pool.max + 2 * FIDFD_CREDIT_COUNT;
}

static u32 fidfd_credit_count_due(struct fidfd_conn *conn)
{
	struct fidfd_share *share = &conn->rx_ops;
	struct fidfd_ep *ep = conn->ep;
	u32 due;

	share->window = fidfd_pool_window(&ep->ops_pool, share) ?: 1;
	if (fidfd_credit_withheld(ep))
		return 0;
	due = fidfd_credit_due(ep, share, fidfd_credit_count_room(conn));
	if (fidfd_conn_has_ext(conn))
		return due;
	/* Such a peer relies on its credit to keep it from running out of ids. */
	return min_t(u64, due,
		     fidfd_left(FIDFD_CREDIT_COUNT,
				conn->answers + share->granted));
}

static u32 fidfd_credit_bytes_due(struct fidfd_conn *conn)
{
	struct fidfd_pool *pool = &conn->ep->bytes_pool;
	struct fidfd_share *share = &conn->rx_bytes;

	share->window = fidfd_pool_window(pool, share);
	/* What room there is goes to the older messages. */
	if (!list_empty(&conn->pulls))
		return 0;
	return fidfd_credit_due(conn->ep, share, fidfd_pool_room(pool, share));
}

static void fidfd_credit_give(struct fidfd_conn *conn, u32 count, u32 bytes)
{
	fidfd_pool_grant(&conn->ep->ops_pool, &conn->rx_ops, count);
	fidfd_pool_grant(&conn->ep->bytes_pool, &conn->rx_bytes, bytes);
}

/* An RDM channel's first credit; what is held from earlier ones still counts. */
void fidfd_credit_open(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	fidfd_credit_give(conn, fidfd_credit_count_due(conn),
			  fidfd_credit_bytes_due(conn));
}

/*
 * A MSG channel's hello has no room for credit, so both sides start with the
 * same: the most, unless either has pools too small for that.
 */
void fidfd_credit_open_fixed(struct fidfd_conn *conn)
{
	bool full = !fidfd_conn_has_ext(conn) ||
		    (conn->features & FIDFD_WIRE_FULL_CREDIT);
	u32 count = full ? FIDFD_CREDIT_COUNT : FIDFD_LEAST_COUNT;
	u32 bytes = full ? FIDFD_CREDIT_BYTES : 0;

	fidfd_ep_assert_locked(conn->ep);
	conn->rx_ops.window = count;
	conn->rx_bytes.window = bytes;
	fidfd_credit_give(conn, count, bytes);
	fidfd_credit_received(conn, count, bytes);
}

void fidfd_credit_close(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	fidfd_pool_revoke(&conn->ep->ops_pool, &conn->rx_ops);
	fidfd_pool_revoke(&conn->ep->bytes_pool, &conn->rx_bytes);
	conn->tx_count = 0;
	conn->tx_bytes = 0;
}

void fidfd_credit_return(struct fidfd_conn *conn)
{
	u32 count = fidfd_credit_count_due(conn);
	u32 bytes = fidfd_credit_bytes_due(conn);
	struct fidfd_rec_credit *credit;

	fidfd_ep_assert_locked(conn->ep);
	/* A peer that has run out may need just one more to get unstuck. */
	if (count < clamp_t(u32, conn->rx_ops.granted, 1, FIDFD_COUNT_BATCH) &&
	    bytes <= conn->rx_bytes.window / 4)
		return;

	credit = (void *)fidfd_rec_reserve(conn, sizeof(*credit));
	if (!credit)
		return;
	credit->count = cpu_to_le32(count);
	credit->bytes = cpu_to_le32(bytes);
	fidfd_rec_commit(conn, &credit->rec, FIDFD_REC_CREDIT, 0, 0,
			 sizeof(*credit));
	fidfd_credit_give(conn, count, bytes);
}

int fidfd_credit_received(struct fidfd_conn *conn, u32 count, u32 bytes)
{
	fidfd_ep_assert_locked(conn->ep);
	if (count > FIDFD_CREDIT_COUNT - conn->tx_count ||
	    bytes > FIDFD_CREDIT_BYTES - conn->tx_bytes)
		return -EPROTO;
	conn->tx_count += count;
	conn->tx_bytes += bytes;
	return 0;
}

/* True if there is room for a payload that the peer had no credit for. */
bool fidfd_credit_may_pull(struct fidfd_conn *conn, u32 bytes)
{
	const struct fidfd_pool *pool = &conn->ep->bytes_pool;

	fidfd_ep_assert_locked(conn->ep);
	/* A small pool's last eighth is less than one message. */
	if (bytes <= fidfd_pool_room(pool, &conn->rx_bytes) ||
	    (!conn->rx_bytes.held && pool->held < pool->max))
		return true;
	WRITE_ONCE(conn->ep->withheld, true);
	return false;
}

/* One operation is no longer held, nor are its @bytes. */
void fidfd_credit_release(struct fidfd_conn *conn, u32 bytes)
{
	struct fidfd_ep *ep = conn->ep;

	fidfd_ep_assert_locked(conn->ep);
	conn->rx_ops.held--;
	conn->rx_bytes.held -= bytes;
	ep->ops_pool.held--;
	ep->bytes_pool.held -= bytes;
	/* The job visits every peer, so it runs once for many releases. */
	if (unlikely(ep->withheld))
		fidfd_progress_defer(ep->xprt.progress, &ep->work);
}

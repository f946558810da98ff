/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How an endpoint divides one resource, operations or bytes, among the peers
 * that make it hold things. Pure arithmetic; credit.c applies it.
 */
#ifndef FIDFD_PROTO_POOL_H
#define FIDFD_PROTO_POOL_H

#include <linux/minmax.h>
#include <linux/types.h>

/* No peer's window is more than this fraction of the credit that is left. */
#define FIDFD_POOL_FRACTION 16

/**
 * struct fidfd_pool - one resource of an endpoint
 * @max: bounds the sum of @granted and @held
 * @granted: credit that peers have and have not spent
 * @held: what we hold for them
 * @least: a window with which a peer still moves well
 * @most: the largest window that the wire allows
 */
struct fidfd_pool {
	u64 max;
	u64 granted;
	u64 held;
	u32 least;
	u32 most;
};

/**
 * struct fidfd_share - one peer's part of a pool
 * @held: what we hold for it
 * @granted: its unspent credit
 * @window: what @granted is topped up to
 */
struct fidfd_share {
	u64 held;
	u32 granted;
	u32 window;
};

/* @limit less @used, or 0 if that would be negative. */
static inline u64 fidfd_left(u64 limit, u64 used)
{
	return limit - min(limit, used);
}

/*
 * The window that a peer should have now. Credit cannot be taken back from an
 * idle peer, so at most half of the pool is out as credit, and half of that is
 * in small windows.
 */
static inline u32 fidfd_pool_window(const struct fidfd_pool *pool,
				    const struct fidfd_share *share)
{
	u64 free = fidfd_left(pool->max / 2, pool->granted - share->granted);
	u64 plenty = fidfd_left(free, pool->max / 4);
	u64 least = min_t(u64, free / FIDFD_POOL_FRACTION, pool->least);

	return clamp_t(u64, plenty / FIDFD_POOL_FRACTION, least, pool->most);
}

/* What is left of the seven eighths that any peer may take. */
static inline u64 fidfd_pool_common(const struct fidfd_pool *pool)
{
	return fidfd_left(pool->max - pool->max / 8,
			  pool->granted + pool->held);
}

/* How much more a peer may have. The last eighth is for those who have little. */
static inline u64 fidfd_pool_room(const struct fidfd_pool *pool,
				  const struct fidfd_share *share)
{
	u64 free = fidfd_left(pool->max, pool->granted + pool->held);
	u64 own = fidfd_left(2 * pool->least, share->granted + share->held);

	return max(fidfd_pool_common(pool), min(free, own));
}

static inline void fidfd_pool_grant(struct fidfd_pool *pool,
				    struct fidfd_share *share, u32 amount)
{
	share->granted += amount;
	pool->granted += amount;
}

/* Returns a peer's unspent credit to the pool. */
static inline void fidfd_pool_revoke(struct fidfd_pool *pool,
				     struct fidfd_share *share)
{
	pool->granted -= share->granted;
	share->granted = 0;
}

#endif

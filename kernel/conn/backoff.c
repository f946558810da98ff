// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Trying again when a connection's first path, or a datagram route, could not be
 * made. A peer that we have never reached may be late, and gets all of
 * peer_timeout. One that we have reached before, and that now refuses, has gone.
 */
#include <linux/jhash.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "conn/backoff.h"

/* For how long a peer that has gone, or one that is busy, is tried again. */
#define FIDFD_GONE_TICKS 2
#define FIDFD_BUSY_TICKS (6 * FIDFD_TIMEOUT_TICKS)
#define FIDFD_MAX_PAUSE_SHIFT 8 /* in milliseconds */

/*
 * rdma_cm repeats a lost request only after more than 4 s, so the first attempt is
 * short. The second outlasts a full peer's wait for room, so as to hear "busy", and
 * may end before any repeat. So there is always a third, in the last tick.
 */
#define FIDFD_FIRST_ATTEMPT_TICKS 3
#define FIDFD_ATTEMPT_TICKS 6
#define FIDFD_LEAST_ATTEMPTS 3

static u32 fidfd_backoff_name(const struct fidfd_conn *conn)
{
	return jhash(&conn->addr, offsetofend(struct fidfd_addr, port), 0);
}

/**
 * fidfd_backoff_note_peer() - remember that a name has had an endpoint
 * @conn: a connection to it that has just ended
 *
 * Context: The progress lock.
 */
void fidfd_backoff_note_peer(struct fidfd_conn *conn)
{
	struct fidfd_path_cache *cache = &conn->conns->cache;

	if (!cache->past && !conn->conns->quiesced)
		cache->past = kcalloc(FIDFD_MAX_PAST_PEERS,
				      sizeof(*cache->past), GFP_KERNEL_ACCOUNT);
	if (cache->past)
		cache->past[cache->past_count++ % FIDFD_MAX_PAST_PEERS] =
			fidfd_backoff_name(conn);
}

static bool fidfd_backoff_knows_peer(const struct fidfd_conn *conn)
{
	const struct fidfd_path_cache *cache = &conn->conns->cache;
	u32 i = min_t(u64, cache->past_count, FIDFD_MAX_PAST_PEERS);
	u32 name = fidfd_backoff_name(conn);

	while (i--)
		if (cache->past[i] == name)
			return true;
	return false;
}

/**
 * fidfd_backoff_pause() - choose how long to wait before the next attempt
 * @attempts: that have failed in a row
 *
 * Context: Any context.
 * Return: a random number of jiffies, which grows to 0.4 s.
 */
unsigned long fidfd_backoff_pause(u32 attempts)
{
	u32 ms = 2U << clamp_t(u32, attempts, 1, FIDFD_MAX_PAUSE_SHIFT);

	return msecs_to_jiffies(ms / 4 + get_random_u32() % (ms / 2));
}

/**
 * fidfd_backoff_begin() - note that an attempt to reach the peer begins
 * @conn: the connection
 *
 * Context: The progress lock.
 */
void fidfd_backoff_begin(struct fidfd_conn *conn)
{
	struct fidfd_backoff *backoff = &conn->backoff;

	if (backoff->attempts)
		return;
	backoff->since = jiffies;
	backoff->last_busy = jiffies;
	backoff->timed_out = false;
}

/* Whole ticks since the attempts began or, if later, since the peer was busy. */
static u32 fidfd_backoff_elapsed(const struct fidfd_conn *conn)
{
	return (jiffies - conn->backoff.last_busy) /
	       fidfd_tick(fidfd_conns_domain(conn->conns));
}

/**
 * fidfd_backoff_ticks() - for how long an attempt over a link may go unanswered
 * @conn: the connection
 *
 * Context: The progress lock.
 * Return: its path's connect_ticks.
 */
u32 fidfd_backoff_ticks(const struct fidfd_conn *conn)
{
	int left = FIDFD_TIMEOUT_TICKS - 1 - (int)fidfd_backoff_elapsed(conn);

	if (!conn->backoff.attempts)
		return FIDFD_FIRST_ATTEMPT_TICKS;
	return conn->backoff.timed_out ? clamp(left, 1, FIDFD_ATTEMPT_TICKS) :
					 FIDFD_ATTEMPT_TICKS;
}

/* For how many ticks attempts that fail with @err go on. */
static u32 fidfd_backoff_patience(const struct fidfd_conn *conn, int err)
{
	bool datagrams = conn->conns->routes;

	switch (err) {
	case -ECONNREFUSED:
		if (fidfd_backoff_knows_peer(conn))
			return FIDFD_GONE_TICKS;
		fallthrough;
	case -ECONNRESET:
	case -EHOSTUNREACH:
	case -ENETDOWN:
	case -ENOMEM:
	case -ENOSPC:
		return datagrams ? FIDFD_GONE_TICKS : FIDFD_TIMEOUT_TICKS;
	case -ETIMEDOUT:
		if (datagrams)
			return 0;
		if (conn->backoff.attempts < FIDFD_LEAST_ATTEMPTS)
			return FIDFD_BUSY_TICKS;
		/* Another attempt takes a tick, and would end too late. */
		return FIDFD_TIMEOUT_TICKS - 1;
	case -EBUSY:
		return 1;
	default:
		return 0;
	}
}

/**
 * fidfd_conn_retry() - an attempt to reach the peer has failed
 * @conn: the connection
 * @err: why
 *
 * Tries again after a random pause, or gives up and fails what is queued.
 *
 * Context: The progress lock.
 */
void fidfd_conn_retry(struct fidfd_conn *conn, int err)
{
	unsigned long tick = fidfd_tick(fidfd_conns_domain(conn->conns));
	struct fidfd_backoff *backoff = &conn->backoff;

	fidfd_conns_assert_locked(conn->conns);
	backoff->attempts++;
	backoff->timed_out = err == -ETIMEDOUT;
	if (err == -EBUSY)
		backoff->last_busy = jiffies;
	if (time_before(jiffies, backoff->since + FIDFD_BUSY_TICKS * tick) &&
	    fidfd_backoff_elapsed(conn) < fidfd_backoff_patience(conn, err)) {
		mod_timer(&backoff->timer,
			  jiffies + fidfd_backoff_pause(backoff->attempts));
		return;
	}
	backoff->attempts = 0;
	conn->conns->ops->fail_queued(conn, err == -EBUSY ? -ETIMEDOUT : err);
	fidfd_conn_schedule(conn);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An owner that posts small operations to one peer, back to back and without
 * looking at any result, is streaming. Those may share frames as if they had
 * FI_MORE, until it looks at a CQ or a short time has passed.
 */
#include <linux/moduleparam.h>
#include <linux/sched/clock.h>

#include "endpoints/conn.h"

/* The first posts of a run never wait, so a short one is as quick as can be. */
#define FIDFD_BURST_FREE 4
/* After a run this long, the next is likely to be too: only its first is free. */
#define FIDFD_BURST_LONG 16
/* Larger operations would not fit several to a frame. */
#define FIDFD_BURST_MAX_SIZE (FIDFD_FRAME_SIZE / 4)
/* Posts come back to back if this many more would be in time for the frame. */
#define FIDFD_BURST_GAPS 3

static unsigned int burst_us = 50;
module_param(burst_us, uint, 0644);
MODULE_PARM_DESC(burst_us,
		 "microseconds that a burst's sends may wait for each other");

/* Changes when the owner has seen something that it may have waited for. */
static u32 fidfd_burst_mark(const struct fidfd_ep *ep)
{
	return fidfd_cq_consumed(ep->tx_cq) + fidfd_cq_consumed(ep->rx_cq) +
	       ep->stats.rma_served;
}

/* A thread that was only preempted has not paused of its own accord. */
static bool fidfd_burst_paused(const struct fidfd_burst *burst, u64 limit)
{
	if (current->nvcsw != burst->sleeps)
		return true;
	return current->nivcsw == burst->preemptions &&
	       local_clock() - burst->last >= div_u64(limit, FIDFD_BURST_GAPS);
}

/* We cannot tell when the owner turns to waiting for a counter. */
static bool fidfd_burst_counted(const struct fidfd_ep *ep)
{
	return ep->burst.posts == ep->burst.free &&
	       memchr_inv(ep->cntr, 0, sizeof(ep->cntr));
}

/* Counts a post, and returns how long it may wait, in ns. */
static u64 fidfd_burst_post(struct fidfd_conn *conn, u64 size)
{
	u64 limit = (u64)READ_ONCE(burst_us) * NSEC_PER_USEC;
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_burst *burst = &ep->burst;
	u32 mark = fidfd_burst_mark(ep);

	if (burst->conn == conn && burst->mark == mark) {
		if (burst->posts < burst->free) {
			burst->posts++;
			return 0;
		}
		if (size <= FIDFD_BURST_MAX_SIZE &&
		    !fidfd_burst_paused(burst, limit) &&
		    !fidfd_burst_counted(ep)) {
			burst->posts += burst->posts < FIDFD_BURST_LONG;
			return limit;
		}
	}
	burst->free = FIDFD_BURST_FREE;
	if (burst->conn == conn && burst->posts == FIDFD_BURST_LONG)
		burst->free = 1;
	burst->conn = conn;
	burst->mark = mark;
	burst->posts = 1;
	return 0;
}

void fidfd_burst_pump(struct fidfd_conn *conn, u64 size)
{
	u64 patience = fidfd_burst_post(conn, size);
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_burst *burst = &ep->burst;

	fidfd_ep_assert_locked(conn->ep);
	fidfd_conn_pump(conn, patience);
	if (burst->posts >= burst->free) {
		burst->last = local_clock();
		burst->sleeps = current->nvcsw;
		burst->preemptions = current->nivcsw;
	}
	if (patience) {
		ep->stats.batched++;
		fidfd_engine_hasten(ep->hub.engine, patience, burst->last);
	} else {
		fidfd_engine_hurry(ep->hub.engine);
	}
}

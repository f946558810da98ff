// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An owner that posts small operations to one peer, back to back and without
 * looking at any result, is streaming. Those may share frames as if they had
 * FI_MORE, until it looks at a CQ or a short time has passed.
 */
#include <linux/moduleparam.h>
#include <linux/sched/clock.h>

#include "proto/autocork.h"
#include "proto/peer.h"
#include "proto/records.h"

/* The first posts of a run never wait, so a short one is as quick as can be. */
#define FIDFD_AUTOCORK_FREE 4
/* After this many corked posts, the next run has only its first one free. */
#define FIDFD_AUTOCORK_LONG 12
/* Larger payloads would not fit several to a frame. */
#define FIDFD_AUTOCORK_MAX_SIZE (FIDFD_FRAME_SIZE / 4)
/* So many larger writes stay queued, and then fill their frames and go together. */
#define FIDFD_AUTOCORK_WRITES 16
/* Posts come back to back if this many more would be in time for the frame. */
#define FIDFD_AUTOCORK_GAPS 3
/*
 * A stream has gaps too: sending a frame can cost its thread the CPU. A run goes
 * on across a gap of up to this many times burst_us, if enough posts came back to
 * back since the last one.
 */
#define FIDFD_AUTOCORK_MAX_GAP 32
#define FIDFD_AUTOCORK_QUICK 8
/* If corking across a gap gains nothing, later runs have ever more free posts. */
#define FIDFD_AUTOCORK_MAX_PENALTY 4096

static unsigned int burst_us = 50;
module_param(burst_us, uint, 0644);
MODULE_PARM_DESC(burst_us,
		 "microseconds that a burst's sends may wait for each other");

/* Changes when the owner has seen something that it may have waited for. */
static u32 fidfd_autocork_mark(const struct fidfd_proto *proto)
{
	return fidfd_cq_consumed(proto->tx_cq) +
	       fidfd_cq_consumed(proto->rx_cq) + proto->stats.rma_served;
}

/* True if the gap since the last post ends the run. */
static bool fidfd_autocork_paused(struct fidfd_autocork *autocork, u64 limit)
{
	u64 gap = local_clock() - autocork->last;

	if (gap < div_u64(limit, FIDFD_AUTOCORK_GAPS)) {
		if (autocork->quick < FIDFD_AUTOCORK_QUICK &&
		    ++autocork->quick == FIDFD_AUTOCORK_QUICK)
			autocork->penalty = 0;
		return false;
	}
	if (autocork->quick < FIDFD_AUTOCORK_QUICK) {
		autocork->penalty = clamp(4 * autocork->penalty,
					  (u32)FIDFD_AUTOCORK_LONG,
					  (u32)FIDFD_AUTOCORK_MAX_PENALTY);
		return true;
	}
	autocork->quick = 0;
	return gap >= FIDFD_AUTOCORK_MAX_GAP * limit;
}

/*
 * An endpoint with a counter is not corked, since we cannot tell when its owner
 * begins to wait for that. This is checked once a run, after the free posts.
 */
static bool fidfd_autocork_has_cntr(const struct fidfd_proto *proto)
{
	return proto->tx.autocork.posts == proto->tx.autocork.free &&
	       memchr_inv(proto->cntr, 0, sizeof(proto->cntr));
}

/* True if its payload takes much of a frame. */
static bool fidfd_autocork_fills(u8 opcode, u64 size)
{
	return size > FIDFD_AUTOCORK_MAX_SIZE && size <= FIDFD_EAGER_MAX &&
	       opcode != FIDFD_OP_READ;
}

/* Such a message is best sent bare, and within a node a frame costs little. */
static bool fidfd_autocork_suits(const struct fidfd_peer *peer, u8 opcode,
				 u64 size)
{
	return size <= FIDFD_AUTOCORK_MAX_SIZE ||
	       (!peer->conn.path->lossless &&
		(opcode == FIDFD_OP_WRITE ||
		 !fidfd_autocork_fills(opcode, size)));
}

/* Counts a post, and returns how long it may wait, in ns. */
static u64 fidfd_autocork_post(struct fidfd_peer *peer, u8 opcode, u64 size)
{
	u64 limit = (u64)READ_ONCE(burst_us) * NSEC_PER_USEC;
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_autocork *autocork = &proto->tx.autocork;
	u32 mark = fidfd_autocork_mark(proto);

	if (autocork->peer == peer && autocork->mark == mark) {
		if (autocork->posts < autocork->free) {
			autocork->posts++;
			return 0;
		}
		if (fidfd_autocork_suits(peer, opcode, size) &&
		    !fidfd_autocork_paused(autocork, limit) &&
		    !fidfd_autocork_has_cntr(proto)) {
			autocork->posts += autocork->posts <
					   autocork->free + FIDFD_AUTOCORK_LONG;
			return limit;
		}
	}
	if (autocork->peer == peer && !autocork->penalty &&
	    autocork->posts == autocork->free + FIDFD_AUTOCORK_LONG)
		autocork->free = 1;
	else
		autocork->free = FIDFD_AUTOCORK_FREE + autocork->penalty;
	autocork->quick = FIDFD_AUTOCORK_QUICK;
	autocork->peer = peer;
	autocork->mark = mark;
	autocork->posts = 1;
	return 0;
}

/**
 * fidfd_autocork_xmit() - send after a post, corking the frame if more is
 * likely
 * @peer: the peer that was posted to; it has a path
 * @opcode: the operation's
 * @size: and its size
 *
 * A corked frame stays open, and the flush timer bounds how long. A post that
 * is not corked also flushes what earlier posts held back.
 *
 * Context: The progress lock.
 */
void fidfd_autocork_xmit(struct fidfd_peer *peer, u8 opcode, u64 size)
{
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_autocork *autocork = &proto->tx.autocork;
	u64 cork_ns;

	fidfd_proto_assert_locked(proto);
	cork_ns = fidfd_autocork_post(peer, opcode, size);
	if (cork_ns && fidfd_autocork_fills(opcode, size) &&
	    peer->conn.queued < FIDFD_AUTOCORK_WRITES)
		fidfd_progress_defer(proto->conns.progress, &peer->conn.work);
	else
		fidfd_peer_xmit(peer, cork_ns);
	if (autocork->posts >= autocork->free)
		autocork->last = local_clock();
	if (cork_ns) {
		proto->stats.batched++;
		fidfd_progress_arm_flush(proto->conns.progress, cork_ns,
					 autocork->last);
	} else {
		fidfd_progress_flush_now(proto->conns.progress);
	}
}

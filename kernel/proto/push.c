// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A rendezvous costs a round trip more than sending the payload in frames, and
 * frames cost two copies. So a medium message or write is pushed, in DATA records
 * that nobody has asked for, if that takes less time than the path's round trip.
 * This file measures both, and chooses.
 */
#include <linux/moduleparam.h>
#include <linux/slab.h>

#include "proto/push.h"
#include "proto/tx.h"

/*
 * What a frame costs, in copies of its bytes: two, and as much again for its work
 * requests and completions. A software device spends far more on those.
 */
#define FIDFD_FRAME_COPIES 4
#define FIDFD_SOFTWARE_FRAME_COPIES 16

#define FIDFD_RTT_LIFETIME (60 * HZ)

static unsigned int eager_limit;

static int fidfd_set_eager_limit(const char *val, const struct kernel_param *kp)
{
	unsigned int limit;

	if (kstrtouint(val, 0, &limit) || !fidfd_eager_limit_is_valid(limit))
		return -EINVAL;
	WRITE_ONCE(eager_limit, limit);
	return 0;
}

static const struct kernel_param_ops fidfd_eager_limit_ops = {
	.set = fidfd_set_eager_limit,
	.get = param_get_uint,
};
module_param_cb(eager_limit, &fidfd_eager_limit_ops, &eager_limit, 0644);
MODULE_PARM_DESC(
	eager_limit,
	"The default of FI_FIDFD_EAGER_LIMIT (16384-262144, or 0 to measure)");

static u32 fidfd_frame_copy_ns __ro_after_init;

/**
 * fidfd_push_init() - measure how long this node takes to copy a frame
 *
 * Context: Module load.
 * Return: 0 or -ENOMEM.
 */
int fidfd_push_init(void)
{
	void *buf = kvzalloc(2 * FIDFD_PUSH_MAX, GFP_KERNEL);
	u64 start, least = U32_MAX;
	unsigned int i;

	if (!buf)
		return -ENOMEM;
	for (i = 0; i < 4; i++) {
		start = ktime_get_ns();
		memcpy(buf, buf + FIDFD_PUSH_MAX, FIDFD_PUSH_MAX);
		barrier_data(buf);
		least = min(least, ktime_get_ns() - start);
	}
	kvfree(buf);
	fidfd_frame_copy_ns =
		(u32)least / (FIDFD_PUSH_MAX / FIDFD_FRAME_SIZE) + 1;
	return 0;
}

/* Delays only add, so the least sample is the best. It is 0 until all are taken. */
static u32 fidfd_rtt_ns(const struct fidfd_rtt *rtt)
{
	return min3(rtt->ns[0], rtt->ns[1], rtt->ns[2]);
}

/* True if the round trip takes longer than so many frames. */
static bool fidfd_rtt_exceeds(const struct fidfd_path *path, u32 frames)
{
	u32 copies = path->software ? FIDFD_SOFTWARE_FRAME_COPIES :
				      FIDFD_FRAME_COPIES;

	return fidfd_rtt_ns(&path->rtt) >=
	       (u64)frames * copies * fidfd_frame_copy_ns;
}

/* A sample far above the others is followed by more, in case the route has changed. */
static void fidfd_rtt_add(struct fidfd_rtt *rtt)
{
	u32 ns = clamp_t(u64, ktime_get_ns() - rtt->since, 1, U32_MAX);

	memmove(rtt->ns + 1, rtt->ns, sizeof(rtt->ns) - sizeof(*rtt->ns));
	rtt->ns[0] = ns;
	rtt->since = 0;
	if (fidfd_rtt_ns(rtt) >= ns / 2 + 1)
		rtt->valid_until = (jiffies + FIDFD_RTT_LIFETIME) | 1;
}

/* Sends a ping, to be timed. Not behind bulk data, which would be in the sample. */
static bool fidfd_rtt_ping(struct fidfd_peer *peer, bool widen)
{
	struct fidfd_path *path = peer->conn.path;

	if (path->mrs || peer->tx.pushes ||
	    fidfd_rec_send(&peer->conn, FIDFD_REC_PAD, 0, 0))
		return false;
	fidfd_path_ask(path);
	if (widen)
		fidfd_path_widen(path);
	path->rtt.frame = path->numbers.sent;
	path->rtt.since = ktime_get_ns();
	path->ops->get_frame(path);
	return true;
}

/* Takes a sample, if one is due. True until that is done. */
static bool fidfd_rtt_measure(struct fidfd_peer *peer)
{
	struct fidfd_path *path = peer->conn.path;
	struct fidfd_rtt *rtt = &path->rtt;

	if (rtt->since) {
		if (!fidfd_seq_before(rtt->frame, path->numbers.confirmed))
			return true;
		fidfd_rtt_add(rtt);
		path->distant =
			fidfd_rtt_exceeds(path, SZ_64K / FIDFD_FRAME_SIZE);
	}
	return (!rtt->valid_until || time_after(jiffies, rtt->valid_until)) &&
	       fidfd_rtt_ping(peer, false);
}

static enum fidfd_push_choice fidfd_push_by_cost(struct fidfd_peer *peer,
						 u32 size)
{
	u32 frames = DIV_ROUND_UP(size, FIDFD_FRAME_SIZE);
	struct fidfd_path *path = peer->conn.path;

	if (fidfd_rtt_measure(peer))
		return FIDFD_PUSH_WAIT;
	if (!fidfd_rtt_exceeds(path, frames))
		return FIDFD_PUSH_NO;
	/* The headers take one more frame, and the last credit is reserved. */
	if (frames + 2 <= path->window)
		return FIDFD_PUSH_YES;
	/* A stream gains by waiting for buffers, for as long as the peer adds some. */
	if (peer->conn.queued == 1 || path->window <= path->rtt.window ||
	    !fidfd_rtt_ping(peer, true))
		return FIDFD_PUSH_LATER;
	path->rtt.window = path->window;
	return FIDFD_PUSH_WAIT;
}

/**
 * fidfd_push_choose() - choose how an operation's payload goes
 * @tx: a transmit above FIDFD_EAGER_MAX, at the head of the queue of a
 *	connection with FIDFD_WIRE_BULK
 *
 * Context: The progress lock.
 * Return: the choice.
 */
enum fidfd_push_choice fidfd_push_choose(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;
	struct fidfd_domain *domain = fidfd_conns_domain(peer->conn.conns);
	u32 limit = domain->eager_limit ?: READ_ONCE(eager_limit);
	enum fidfd_push_choice choice;

	fidfd_proto_assert_locked(peer->proto);
	if (tx->hdr.size > FIDFD_PUSH_MAX ||
	    (tx->req.flags & FIDFD_OP_MATCH_COMPLETE))
		return FIDFD_PUSH_NO;
	/* A read is never pushed, but a software device wants to know the distance. */
	if (tx->hdr.type == FIDFD_REC_READ)
		return !limit && peer->conn.path->software &&
				       fidfd_rtt_measure(peer) ?
			       FIDFD_PUSH_WAIT :
			       FIDFD_PUSH_NO;
	if (limit)
		choice = tx->hdr.size <= limit ? FIDFD_PUSH_YES : FIDFD_PUSH_NO;
	else
		choice = fidfd_push_by_cost(peer, tx->hdr.size);

	/* Some credit is left for small messages. */
	if (choice != FIDFD_PUSH_YES ||
	    tx->hdr.size + FIDFD_EAGER_MAX <= peer->tx.credit_bytes)
		return choice;
	/* Earlier pushes keep the link busy, and their credit may come back. */
	if (peer->tx.pushes && tx->seq >= peer->tx.hurry)
		return FIDFD_PUSH_WAIT;
	return FIDFD_PUSH_NO;
}

/**
 * fidfd_push_begin() - make a transmit a pushed one
 * @tx: its record is about to be written
 * @rts: gets the RTS for that record
 *
 * Context: The progress lock.
 */
void fidfd_push_begin(struct fidfd_tx *tx, struct fidfd_rts *rts)
{
	rts->copy = true;
	rts->len = tx->hdr.size;
	tx->end = tx->hdr.size;
	tx->xfer.peer->tx.pushes++;
}

/**
 * fidfd_push_end() - note that a pushed transmit has ended
 * @peer: its peer
 *
 * Context: The progress lock.
 */
void fidfd_push_end(struct fidfd_peer *peer)
{
	/* The next may have waited for credit that will not come now. */
	if (!--peer->tx.pushes && peer->conn.queued)
		fidfd_conn_schedule(&peer->conn);
}

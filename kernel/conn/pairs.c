// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The order in which pairs of addresses are tried. Rails are usually subnets of
 * their own, so each of our addresses goes best with the peer's that shares the
 * longest prefix with it. Other pairs come last, for networks that route them.
 */
#include <linux/slab.h>
#include <linux/topology.h>

#include "conn/pairs.h"
#include "core/addr.h"
#include "xprt/rails.h"

/* The parts of a pair's cost, from the least to the weightiest */
#define FIDFD_COST_NOT_FIRST 1
#define FIDFD_COST_DISTANCE 2
#define FIDFD_COST_FAILED BIT(16) /* for each address of the failed path */
#define FIDFD_COST_CROSSED BIT(18)

/**
 * fidfd_path_describe() - say where a path leads
 * @path: a path that has been connected or accepted
 *
 * Context: The progress lock.
 * Return: its device and its two addresses.
 */
struct fidfd_path_report fidfd_path_describe(const struct fidfd_path *path)
{
	struct fidfd_path_report report = { path->xprt->device, path->local,
					    path->peer };

	report.local.port = 0;
	report.peer.port = 0;
	return report;
}

/* Our address number @i, or NULL if that is no further way to this peer. */
static const struct fidfd_addr *
fidfd_pairs_local(const struct fidfd_pairs *pairs,
		  const struct fidfd_rails *rails, u32 i)
{
	const struct fidfd_addr *first = &pairs->first.local, *addr;

	if (!i)
		return first;
	if (!rails || i > rails->count)
		return NULL;
	addr = &rails->at[i - 1].addr;
	if (fidfd_addr_is_v4(addr) != fidfd_addr_is_v4(first) ||
	    fidfd_addr_same_ip(addr, first))
		return NULL;
	return addr;
}

static struct fidfd_addr fidfd_pairs_peer(const struct fidfd_pairs *pairs,
					  u32 i)
{
	struct fidfd_addr addr = {};

	if (!i)
		return pairs->first.peer;
	memcpy(addr.ip, &pairs->peer_rails[i - 1], sizeof(addr.ip));
	return addr;
}

/**
 * fidfd_pairs_write_rails() - write the body of our RAILS record
 * @pairs: the connection's
 * @domain: its domain
 * @to: room for FIDFD_MAX_RAILS addresses
 *
 * Context: The progress lock.
 * Return: its length, which is 0 if there is nothing to tell.
 */
u32 fidfd_pairs_write_rails(const struct fidfd_pairs *pairs,
			    const struct fidfd_domain *domain, void *to)
{
	u32 i, len = 0;

	for (i = 1; i < FIDFD_SIDE_ADDRS; i++) {
		const struct fidfd_addr *addr =
			fidfd_pairs_local(pairs, domain->rails, i);

		if (!addr)
			continue;
		memcpy(to + len, addr->ip, sizeof(addr->ip));
		len += sizeof(addr->ip);
	}
	return len;
}

/**
 * fidfd_pairs_read_rails() - take the body of the peer's RAILS record
 * @pairs: the connection's
 * @from: the body, unchecked
 * @len: its length
 *
 * Context: The progress lock.
 * Return: 0, -ENOMEM, or -EPROTO if it is malformed or not the first.
 */
int fidfd_pairs_read_rails(struct fidfd_pairs *pairs, const void *from, u32 len)
{
	u32 i, count = len / sizeof(*pairs->peer_rails);

	if (pairs->peer_rails || !count || count > FIDFD_MAX_RAILS ||
	    len % sizeof(*pairs->peer_rails))
		return -EPROTO;
	pairs->peer_rails = kmemdup(from, len, GFP_KERNEL_ACCOUNT);
	if (!pairs->peer_rails)
		return -ENOMEM;
	for (i = 1; i <= count; i++) {
		struct fidfd_addr addr = fidfd_pairs_peer(pairs, i);

		if (fidfd_addr_is_any_or_loopback(&addr) ||
		    fidfd_addr_is_v4(&addr) !=
			    fidfd_addr_is_v4(&pairs->first.peer))
			return -EPROTO;
	}
	pairs->peer_count = count;
	return 0;
}

/* The peer's address that shares the longest prefix with @local. */
static u32 fidfd_pairs_match(const struct fidfd_pairs *pairs,
			     const struct fidfd_addr *local)
{
	int longest = -1;
	u32 i, best = 0;

	for (i = 0; i <= pairs->peer_count; i++) {
		struct fidfd_addr peer = fidfd_pairs_peer(pairs, i);
		int shared = ipv6_addr_diff(fidfd_addr_ip(local),
					    fidfd_addr_ip(&peer));

		if (shared > longest) {
			longest = shared;
			best = i;
		}
	}
	return best;
}

static u32 fidfd_pair_cost(const struct fidfd_pairs *pairs,
			   const struct fidfd_rails *rails, u32 index,
			   bool failed)
{
	u32 ours = index / FIDFD_SIDE_ADDRS, theirs = index % FIDFD_SIDE_ADDRS;
	const struct fidfd_addr *local = fidfd_pairs_local(pairs, rails, ours);
	const struct fidfd_rail *rail;
	struct fidfd_addr peer;
	u32 cost;

	if (!local || theirs > pairs->peer_count)
		return U32_MAX;
	peer = fidfd_pairs_peer(pairs, theirs);
	rail = fidfd_rails_find(rails, local);
	cost = FIDFD_COST_DISTANCE * (rail ? rail->distance : LOCAL_DISTANCE);
	if (index)
		cost += FIDFD_COST_NOT_FIRST;
	if (index && theirs != fidfd_pairs_match(pairs, local))
		cost += FIDFD_COST_CROSSED;
	if (failed)
		cost += FIDFD_COST_FAILED *
			(fidfd_addr_same_ip(local, &pairs->last.local) +
			 fidfd_addr_same_ip(&peer, &pairs->last.peer));
	return cost;
}

/* Takes the cheapest untried pair, and fills in its addresses. */
static bool fidfd_pairs_pick(struct fidfd_pairs *pairs,
			     const struct fidfd_rails *rails, bool failed,
			     struct fidfd_pair *pair)
{
	u32 index, best = 0, least = U32_MAX;

	for_each_clear_bit(index, pairs->tried, FIDFD_PAIRS) {
		u32 cost = fidfd_pair_cost(pairs, rails, index, failed);

		if (cost < least) {
			least = cost;
			best = index;
		}
	}
	if (least == U32_MAX)
		return false;
	__set_bit(best, pairs->tried);
	pair->local = *fidfd_pairs_local(pairs, rails, best / FIDFD_SIDE_ADDRS);
	pair->peer = fidfd_pairs_peer(pairs, best % FIDFD_SIDE_ADDRS);
	return true;
}

/**
 * fidfd_pairs_new_round() - let every pair be tried again
 * @pairs: the connection's
 *
 * Context: The progress lock.
 */
void fidfd_pairs_new_round(struct fidfd_pairs *pairs)
{
	memset(pairs->tried, 0, sizeof(pairs->tried));
	pairs->refused = 0;
}

/**
 * fidfd_pairs_next() - choose the pair to try next, in place of a failed path
 * @pairs: the connection's
 * @xprts: its endpoint's contexts
 * @pair: gets the choice, whose port at our end is up
 *
 * Context: The progress lock.
 * Return: false if this round has none left.
 */
bool fidfd_pairs_next(struct fidfd_pairs *pairs, struct fidfd_xprt *xprts,
		      struct fidfd_pair *pair)
{
	const struct fidfd_rails *rails = xprts->progress->domain->rails;

	while (fidfd_pairs_pick(pairs, rails, true, pair)) {
		pair->xprt = fidfd_xprts_at(xprts, &pair->local);
		if (!IS_ERR(pair->xprt))
			return true;
	}
	return false;
}

/**
 * fidfd_pairs_better() - look for a pair that is better than that of a working path
 * @pairs: the connection's
 * @xprts: its endpoint's contexts
 * @pair: gets the best one whose port at our end is up
 *
 * Context: The progress lock.
 * Return: true if there is one.
 */
bool fidfd_pairs_better(struct fidfd_pairs *pairs, struct fidfd_xprt *xprts,
			struct fidfd_pair *pair)
{
	const struct fidfd_rails *rails = xprts->progress->domain->rails;

	if (!rails && !pairs->peer_count)
		return false;
	fidfd_pairs_new_round(pairs);
	while (fidfd_pairs_pick(pairs, rails, false, pair)) {
		if (fidfd_addr_same_ip(&pair->local, &pairs->last.local) &&
		    fidfd_addr_same_ip(&pair->peer, &pairs->last.peer))
			break;
		pair->xprt = fidfd_xprts_at(xprts, &pair->local);
		if (!IS_ERR(pair->xprt))
			return true;
	}
	return false;
}

/**
 * fidfd_pairs_rail() - get one of our addresses, and the peer's that goes with it
 * @pairs: the connection's
 * @rails: its domain's
 * @i: which, below FIDFD_SIDE_ADDRS
 * @pair: gets the two addresses
 *
 * Context: The progress lock.
 * Return: false if there is no such address.
 */
bool fidfd_pairs_rail(const struct fidfd_pairs *pairs,
		      const struct fidfd_rails *rails, u32 i,
		      struct fidfd_pair *pair)
{
	const struct fidfd_addr *local = fidfd_pairs_local(pairs, rails, i);

	if (!local)
		return false;
	pair->local = *local;
	pair->peer = fidfd_pairs_peer(pairs,
				      i ? fidfd_pairs_match(pairs, local) : 0);
	return true;
}

/**
 * fidfd_pairs_refused() - note that nobody takes requests at an address of the peer
 * @pairs: the connection's
 * @peer: the address
 *
 * One address may refuse just because its device is coming or going.
 *
 * Context: The progress lock.
 * Return: true if all have refused in this round, so that the peer has gone.
 */
bool fidfd_pairs_refused(struct fidfd_pairs *pairs,
			 const struct fidfd_addr *peer)
{
	u32 i;

	for (i = 0; i <= pairs->peer_count; i++) {
		struct fidfd_addr addr = fidfd_pairs_peer(pairs, i);

		if (fidfd_addr_same_ip(&addr, peer))
			pairs->refused |= BIT(i);
	}
	return pairs->refused == GENMASK(pairs->peer_count, 0);
}

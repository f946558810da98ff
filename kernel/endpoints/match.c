// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/hash.h>
#include <linux/jhash.h>
#include <linux/jiffies.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "endpoints/match.h"

#define FIDFD_MATCH_MAX_BITS 18
#define FIDFD_MATCH_MAX_LOOSE 4

void fidfd_source_init(struct fidfd_source *source,
		       const struct fidfd_addr *addr)
{
	memcpy(source->ip, addr->ip, sizeof(source->ip));
	source->port = addr->port;
	source->zero = 0;
	source->hash =
		jhash(addr->ip, sizeof(addr->ip), (__force u16)addr->port) ?: 1;
}

static struct fidfd_bucket *fidfd_bucket(const struct fidfd_matcher *m,
					 bool tagged, u64 tag, u32 source)
{
	u64 hash = ((tag & ~m->loose) ^ m->seed) * GOLDEN_RATIO_64;

	hash = (hash ^ (hash >> 32)) + 2ULL * source + tagged;
	return &m->buckets[hash_64(hash, m->bits)];
}

static bool fidfd_matches(const struct fidfd_posted *posted,
			  const struct fidfd_label *label)
{
	return posted->tagged == label->tagged &&
	       !((posted->tag ^ label->tag) & ~posted->ignore) &&
	       (!posted->source.hash || !memcmp(&posted->source, label->source,
						sizeof(posted->source)));
}

static bool fidfd_is_wild(const struct fidfd_matcher *m,
			  const struct fidfd_posted *posted)
{
	return posted->ignore & ~m->loose;
}

static struct fidfd_bucket *fidfd_bucket_of(const struct fidfd_matcher *m,
					    const struct fidfd_posted *posted)
{
	return fidfd_bucket(m, posted->tagged, posted->tag,
			    posted->source.hash);
}

static void fidfd_chain_posted(struct fidfd_matcher *m,
			       struct fidfd_posted *posted)
{
	if (fidfd_is_wild(m, posted))
		list_add_tail(&posted->chain, &m->wild);
	else
		list_add_tail(&posted->chain,
			      &fidfd_bucket_of(m, posted)->posted);
}

static void fidfd_chain_held(struct fidfd_matcher *m, struct fidfd_held *held)
{
	const struct fidfd_label *label = &held->label;
	struct fidfd_bucket *bucket;

	bucket = fidfd_bucket(m, label->tagged, label->tag, 0);
	list_add_tail(&held->by_tag, &bucket->by_tag);
	bucket =
		fidfd_bucket(m, label->tagged, label->tag, label->source->hash);
	list_add_tail(&held->by_source, &bucket->by_source);
}

/* Going through the full lists leaves every chain oldest first. */
static void fidfd_rehash(struct fidfd_matcher *m)
{
	struct fidfd_posted *posted;
	struct fidfd_held *held;
	u32 i;

	INIT_LIST_HEAD(&m->wild);
	for (i = 0; i < BIT(m->bits); i++) {
		INIT_LIST_HEAD(&m->buckets[i].posted);
		INIT_LIST_HEAD(&m->buckets[i].by_tag);
		INIT_LIST_HEAD(&m->buckets[i].by_source);
	}
	list_for_each_entry(posted, &m->posted, all)
		fidfd_chain_posted(m, posted);
	list_for_each_entry(held, &m->held, all)
		fidfd_chain_held(m, held);
}

/* Without memory the chains only get longer. */
static void fidfd_grow(struct fidfd_matcher *m, u32 count)
{
	struct fidfd_bucket *buckets;

	if (likely(count < BIT(m->bits)) || m->bits + 2 > FIDFD_MATCH_MAX_BITS)
		return;
	buckets = kvmalloc_array(BIT(m->bits + 2), sizeof(*buckets),
				 GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!buckets)
		return;
	fidfd_matcher_destroy(m);
	m->buckets = buckets;
	m->bits += 2;
	fidfd_rehash(m);
}

static void fidfd_loosen(struct fidfd_matcher *m,
			 const struct fidfd_posted *posted)
{
	u64 loose = m->loose | posted->ignore;

	if (likely(loose == m->loose) ||
	    hweight64(loose) > FIDFD_MATCH_MAX_LOOSE)
		return;
	m->loose = loose;
	fidfd_rehash(m);
}

void fidfd_matcher_init(struct fidfd_matcher *m)
{
	memset(m, 0, sizeof(*m));
	INIT_LIST_HEAD(&m->posted);
	INIT_LIST_HEAD(&m->held);
	m->seed = get_random_u64();
	m->buckets = m->first;
	m->bits = ilog2(ARRAY_SIZE(m->first));
	fidfd_rehash(m);
}

void fidfd_matcher_destroy(struct fidfd_matcher *m)
{
	if (m->buckets != m->first)
		kvfree(m->buckets);
}

void fidfd_match_post(struct fidfd_matcher *m, struct fidfd_posted *posted)
{
	fidfd_grow(m, m->posted_count++);
	fidfd_loosen(m, posted);
	m->directed += !!posted->source.hash;
	posted->seq = m->seq++;
	posted->since = jiffies;
	list_add_tail(&posted->all, &m->posted);
	fidfd_chain_posted(m, posted);
}

void fidfd_match_unpost(struct fidfd_matcher *m, struct fidfd_posted *posted)
{
	m->posted_count--;
	m->directed -= !!posted->source.hash;
	list_del(&posted->all);
	list_del(&posted->chain);
}

void fidfd_match_hold(struct fidfd_matcher *m, struct fidfd_held *held)
{
	fidfd_grow(m, m->held_count++);
	held->since = jiffies;
	list_add_tail(&held->all, &m->held);
	fidfd_chain_held(m, held);
}

void fidfd_match_unhold(struct fidfd_matcher *m, struct fidfd_held *held)
{
	m->held_count--;
	list_del(&held->all);
	list_del(&held->by_tag);
	list_del(&held->by_source);
}

/* The first match in @chain if it is older than @best, else @best. */
static struct fidfd_posted *fidfd_older(struct list_head *chain,
					const struct fidfd_label *label,
					struct fidfd_posted *best)
{
	struct fidfd_posted *posted;

	list_for_each_entry(posted, chain, chain) {
		if (best && posted->seq >= best->seq)
			break;
		if (fidfd_matches(posted, label))
			return posted;
	}
	return best;
}

struct fidfd_posted *fidfd_match_posted(struct fidfd_matcher *m,
					const struct fidfd_label *label)
{
	struct fidfd_bucket *bucket;
	struct fidfd_posted *best;

	best = list_first_entry_or_null(&m->posted, struct fidfd_posted, all);
	if (!best || fidfd_matches(best, label))
		return best;

	bucket = fidfd_bucket(m, label->tagged, label->tag, 0);
	best = fidfd_older(&bucket->posted, label, NULL);
	if (m->directed) {
		bucket = fidfd_bucket(m, label->tagged, label->tag,
				      label->source->hash);
		best = fidfd_older(&bucket->posted, label, best);
	}
	return fidfd_older(&m->wild, label, best);
}

struct fidfd_held *fidfd_match_held(struct fidfd_matcher *m,
				    const struct fidfd_posted *posted)
{
	struct fidfd_bucket *bucket;
	struct fidfd_held *held;

	if (!m->held_count)
		return NULL;
	fidfd_loosen(m, posted);
	bucket = fidfd_bucket_of(m, posted);

	if (fidfd_is_wild(m, posted)) {
		list_for_each_entry(held, &m->held, all)
			if (fidfd_matches(posted, &held->label))
				return held;
	} else if (posted->source.hash) {
		list_for_each_entry(held, &bucket->by_source, by_source)
			if (fidfd_matches(posted, &held->label))
				return held;
	} else {
		list_for_each_entry(held, &bucket->by_tag, by_tag)
			if (fidfd_matches(posted, &held->label))
				return held;
	}
	return NULL;
}

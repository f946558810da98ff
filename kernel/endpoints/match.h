/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Which receive takes which message. Pure logic; the caller has the lock. */
#ifndef FIDFD_MATCH_H
#define FIDFD_MATCH_H

#include <linux/fidfd.h>
#include <linux/list.h>

/* An endpoint's name. @hash is never zero, except that it is for "anyone". */
struct fidfd_source {
	u32 hash;
	u8 ip[16];
	__be16 port;
	u16 zero;
};

void fidfd_source_init(struct fidfd_source *source,
		       const struct fidfd_addr *addr);

/* What a message shows to the receives. An untagged one has tag zero. */
struct fidfd_label {
	const struct fidfd_source *source;
	u64 tag;
	bool tagged;
};

/* A receive, or what a peek looks for. */
struct fidfd_posted {
	struct list_head all;
	struct list_head chain;
	u64 seq;
	u64 tag;
	u64 ignore;
	unsigned long since;
	struct fidfd_source source;
	bool tagged;
};

/* A message that no receive has taken. */
struct fidfd_held {
	struct list_head all;
	struct list_head by_tag;
	struct list_head by_source;
	struct fidfd_label label;
	unsigned long since;
};

struct fidfd_bucket {
	struct list_head posted;
	struct list_head by_tag;
	struct list_head by_source;
};

/**
 * struct fidfd_matcher - posted receives and held messages, oldest first
 * @posted: all receives
 * @wild: those that ignore more than @loose; the others are in @buckets
 * @held: all messages; each is also in two chains of @buckets
 * @posted_count: length of @posted
 * @held_count: length of @held
 * @directed: receives that name a source
 * @seq: numbers the receives
 * @loose: tag bits left out of the hash. MPI ignores a few protocol bits in
 *	every receive, and would otherwise have nothing but wildcards.
 * @seed: keeps a peer from aiming at one bucket
 * @bits: log2 of the number of @buckets
 * @buckets: @first, until there is reason for more
 * @first: the smallest table
 */
struct fidfd_matcher {
	struct list_head posted;
	struct list_head wild;
	struct list_head held;
	u32 posted_count;
	u32 held_count;
	u32 directed;
	u64 seq;
	u64 loose;
	u64 seed;
	u32 bits;
	struct fidfd_bucket *buckets;
	struct fidfd_bucket first[2];
};

void fidfd_matcher_init(struct fidfd_matcher *m);
void fidfd_matcher_destroy(struct fidfd_matcher *m);

void fidfd_match_post(struct fidfd_matcher *m, struct fidfd_posted *posted);
void fidfd_match_unpost(struct fidfd_matcher *m, struct fidfd_posted *posted);
void fidfd_match_hold(struct fidfd_matcher *m, struct fidfd_held *held);
void fidfd_match_unhold(struct fidfd_matcher *m, struct fidfd_held *held);

/* The oldest that matches, or NULL; it stays where it is. */
struct fidfd_posted *fidfd_match_posted(struct fidfd_matcher *m,
					const struct fidfd_label *label);
struct fidfd_held *fidfd_match_held(struct fidfd_matcher *m,
				    const struct fidfd_posted *posted);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A hash table that keeps, for each 64-bit key, a queue of nodes, oldest first.
 * A long queue does not slow the search for another key. The caller locks, and
 * must be able to sleep. An empty table holds no memory and needs no destructor.
 */
#ifndef FIDFD_CORE_MULTIMAP_H
#define FIDFD_CORE_MULTIMAP_H

#include <linux/hash.h>
#include <linux/list.h>

/**
 * struct fidfd_multimap_node - an entry
 * @chain: in a bucket if it is the oldest with its key; else unhashed
 * @queue: circular list of the nodes with its key
 * @key: what it was added under
 */
struct fidfd_multimap_node {
	struct hlist_node chain;
	struct list_head queue;
	u64 key;
};

/**
 * struct fidfd_multimap - the table
 * @buckets: @few, until there is reason for more
 * @seed: keeps a peer or a program from aiming at one bucket
 * @keys: how many distinct keys it has
 * @bits: log2 of the number of @buckets
 * @few: the smallest table
 */
struct fidfd_multimap {
	struct hlist_head *buckets;
	u64 seed;
	u32 keys;
	u32 bits;
	struct hlist_head few[2];
};

/* Mixes @value into @hash. */
static inline u64 fidfd_hash_mix(u64 hash, u64 value)
{
	hash = (hash ^ value) * GOLDEN_RATIO_64;
	return hash ^ (hash >> 32);
}

void fidfd_multimap_init(struct fidfd_multimap *map);
void fidfd_multimap_add(struct fidfd_multimap *map,
			struct fidfd_multimap_node *node, u64 key);
void fidfd_multimap_del(struct fidfd_multimap *map,
			struct fidfd_multimap_node *node);
struct fidfd_multimap_node *
fidfd_multimap_first(const struct fidfd_multimap *map, u64 key);

/* The next younger node with the same key, or NULL. */
static inline struct fidfd_multimap_node *
fidfd_multimap_next(struct fidfd_multimap_node *node)
{
	node = list_next_entry(node, queue);
	return hlist_unhashed(&node->chain) ? node : NULL;
}

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A hash table of queues, which grows with the number of keys. See
 * core/multimap.h.
 */
#include <linux/random.h>
#include <linux/sched.h>
#include <linux/mm.h>
#include <linux/slab.h>

#include "core/multimap.h"

/* Keys that the smallest table takes; a larger one takes two for each bucket. */
#define FIDFD_MULTIMAP_FEW_KEYS 8

static struct hlist_head *
fidfd_multimap_bucket(const struct fidfd_multimap *map, u64 key)
{
	return &map->buckets[hash_64(fidfd_hash_mix(map->seed, key), map->bits)];
}

static void fidfd_multimap_reset(struct fidfd_multimap *map)
{
	map->buckets = map->few;
	map->bits = ilog2(ARRAY_SIZE(map->few));
}

/**
 * fidfd_multimap_init() - set up an empty table
 * @map: the table
 *
 * Context: Any context.
 */
void fidfd_multimap_init(struct fidfd_multimap *map)
{
	memset(map, 0, sizeof(*map));
	map->seed = get_random_u64();
	fidfd_multimap_reset(map);
}

/* If the allocation fails, the table still works, with longer chains. */
static void fidfd_multimap_grow(struct fidfd_multimap *map)
{
	struct hlist_head *old = map->buckets, *buckets;
	u32 i, old_count = BIT(map->bits);
	u32 bits = ilog2(map->keys) + 1;
	struct fidfd_multimap_node *node;
	struct hlist_node *next;

	buckets = kvcalloc(BIT(bits), sizeof(*buckets),
			   GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!buckets)
		return;
	map->buckets = buckets;
	map->bits = bits;

	for (i = 0; i < old_count; i++) {
		hlist_for_each_entry_safe(node, next, &old[i], chain) {
			hlist_del(&node->chain);
			hlist_add_head(&node->chain,
				       fidfd_multimap_bucket(map, node->key));
		}
		cond_resched();
	}
	if (old != map->few)
		kvfree(old);
}

/**
 * fidfd_multimap_first() - look up a key
 * @map: the table
 * @key: the key
 *
 * Context: Under the caller's lock.
 * Return: the oldest node with @key, or NULL.
 */
struct fidfd_multimap_node *
fidfd_multimap_first(const struct fidfd_multimap *map, u64 key)
{
	struct fidfd_multimap_node *node;

	hlist_for_each_entry(node, fidfd_multimap_bucket(map, key), chain)
		if (node->key == key)
			return node;
	return NULL;
}

/**
 * fidfd_multimap_add() - add a node behind all others with its key
 * @map: the table
 * @node: a node that is in no table
 * @key: its key
 *
 * Context: Under the caller's lock. May sleep to grow the table, but cannot
 * fail.
 */
void fidfd_multimap_add(struct fidfd_multimap *map,
			struct fidfd_multimap_node *node, u64 key)
{
	struct fidfd_multimap_node *first = fidfd_multimap_first(map, key);

	node->key = key;
	if (first) {
		INIT_HLIST_NODE(&node->chain);
		list_add_tail(&node->queue, &first->queue);
		return;
	}
	INIT_LIST_HEAD(&node->queue);
	hlist_add_head(&node->chain, fidfd_multimap_bucket(map, key));
	if (++map->keys > max_t(u32, FIDFD_MULTIMAP_FEW_KEYS, 2U << map->bits))
		fidfd_multimap_grow(map);
}

/**
 * fidfd_multimap_del() - remove a node
 * @map: the table
 * @node: a node in @map
 *
 * Removing the last node frees the buckets.
 *
 * Context: Under the caller's lock. May sleep.
 */
void fidfd_multimap_del(struct fidfd_multimap *map,
			struct fidfd_multimap_node *node)
{
	struct fidfd_multimap_node *next = list_next_entry(node, queue);

	if (next != node) {
		list_del(&node->queue);
		if (hlist_unhashed(&node->chain))
			return;
		hlist_add_behind(&next->chain, &node->chain);
		hlist_del(&node->chain);
		return;
	}
	hlist_del(&node->chain);
	if (!--map->keys && map->buckets != map->few) {
		kvfree(map->buckets);
		fidfd_multimap_reset(map);
	}
}

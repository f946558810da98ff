/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The pin cache (cache.c). Private to mm/. */
#ifndef FIDFD_MM_CACHE_H
#define FIDFD_MM_CACHE_H

#include <linux/rbtree.h>
#include <linux/workqueue.h>

#include "mm/memory.h"

struct fidfd_space;

/**
 * struct fidfd_cache - a domain's pins
 * @lock: guards all of this, and the state of each pin. The MMU notifier takes
 *	it during reclaim, so nothing may allocate under it.
 * @tree: the pins that a search may find, by address
 * @lru: those of them that no chunk uses, oldest first
 * @stale: pins that have left @tree and hold no pages
 * @reap_work: frees those
 * @expire_work: drops the pins that have been idle for too long
 * @max_entries: limit on @entries
 * @max_pages: limit on @pages
 * @entries: pins in @tree
 * @pages: their pages
 * @searches: for the statistics, like the next two
 * @hits: searches that found a pin
 * @deletions: pins that left @tree
 */
struct fidfd_cache {
	spinlock_t lock; /* see above */
	struct rb_root_cached tree;
	struct list_head lru;
	struct list_head stale;
	struct work_struct reap_work;
	struct delayed_work expire_work;
	u32 max_entries;
	u64 max_pages;
	u32 entries;
	u64 pages;
	u64 searches;
	u64 hits;
	u64 deletions;
};

void fidfd_cache_init(struct fidfd_cache *cache, u32 max_entries,
		      u64 max_bytes);
void fidfd_cache_empty(struct fidfd_cache *cache);
struct fidfd_pin *fidfd_cache_get(struct fidfd_mem *mem, unsigned long addr,
				  u32 len, unsigned int flags);
void fidfd_cache_put(struct fidfd_pin *pin, unsigned int flags);
void fidfd_cache_watch(struct fidfd_pin *pin, u32 count);
void fidfd_cache_add(struct fidfd_pin *pin);
void fidfd_cache_unwatch(struct fidfd_pin *pin);
bool fidfd_cache_abandon(struct fidfd_pin *pin);
bool fidfd_cache_evict(struct fidfd_space *space);
bool fidfd_cache_shrink(struct fidfd_pin *pin);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Pins (pin.c). Private to mm/: the layers above see only chunks. */
#ifndef FIDFD_MM_PIN_H
#define FIDFD_MM_PIN_H

#include <linux/interval_tree.h>
#include <linux/mmu_notifier.h>

#include "mm/dma.h"
#include "mm/memory.h"

/**
 * struct fidfd_pin - a run of pinned pages, charged to the owner's budget
 * @mem: the domain that made it
 * @serial: unique among all the pins that @mem has made
 * @addr: user address of the first page
 * @dma: the pages
 * @map_tried: a chunk has tried to make the mapping in @dma
 * @map_users: of that mapping: the chunks that share it, plus one for @map_node
 * @map_node: among the mapped pins of @mem, under their lock; or empty
 * @notifier: watches the range, if its ops are set
 * @reclaim_node: in the shrinker's list, under its lock
 * @range: in the cache's tree while @cached. The cache lock guards this and
 *	all the fields below.
 * @node: in the cache's LRU or stale list while it has no @users
 * @users: chunks that lie on it
 * @exposed: those of them that stay pinned until a peer acts
 * @cached: a search may find it
 * @stale: the range has changed since @notifier began to watch
 * @referenced: it has been found since the shrinker last looked
 * @abandoned: it holds a reference to @mem, and is not counted in its pins
 * @idle_since: when its last user left, in jiffies
 */
struct fidfd_pin {
	struct fidfd_mem *mem;
	u64 serial;
	unsigned long addr;
	struct fidfd_dma_pages dma;
	atomic_t map_tried;
	atomic_t map_users;
	struct list_head map_node;
	struct mmu_interval_notifier notifier;
	struct list_head reclaim_node;
	struct interval_tree_node range;
	struct list_head node;
	u32 users;
	u32 exposed;
	bool cached;
	bool stale;
	bool referenced;
	bool abandoned;
	unsigned long idle_since;
};

static inline unsigned long fidfd_pin_end(const struct fidfd_pin *pin)
{
	return pin->addr + ((unsigned long)pin->dma.count << PAGE_SHIFT);
}

static inline bool fidfd_pin_writable(const struct fidfd_pin *pin)
{
	return pin->dma.dir == DMA_BIDIRECTIONAL;
}

/* True if fidfd_cache_watch() has registered its notifier. */
static inline bool fidfd_pin_watched(const struct fidfd_pin *pin)
{
	return pin->notifier.ops;
}

long fidfd_pin_present(unsigned long addr, u32 count, unsigned int gup_flags,
		       struct page **pages);
void fidfd_pin_drop_pages(struct fidfd_pin *pin);
void fidfd_pin_free(struct fidfd_pin *pin);
void fidfd_pins_detach(struct fidfd_mem *mem);
u32 fidfd_exposed_charge(struct fidfd_mem *mem, u32 least, u32 most);
void fidfd_exposed_uncharge(struct fidfd_mem *mem, u32 pages);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The state of a domain's memory (mem.c), which the files of mm/ share.
 *
 * Lock order: a space's lock and the lock of the shrinker's list are taken
 * before a cache lock, and that before the map lock. Every other spinlock of mm/
 * is taken with no other lock of mm/ held.
 */
#ifndef FIDFD_MM_MEM_H
#define FIDFD_MM_MEM_H

#include <linux/mmu_notifier.h>
#include <linux/xarray.h>

#include "mm/cache.h"
#include "mm/memory.h"

struct fidfd_fault_pool;

/**
 * struct fidfd_space - what the domains of one address space share
 * @notifier: reports the end of the address space, and counts references to this
 * @lock: guards @mems
 * @mems: the domains' struct fidfd_mem, until each is detached
 * @exposed: pages that stay pinned until a peer acts
 * @borrowers: workers that use the mm; together they hold one mm_users count
 */
struct fidfd_space {
	struct mmu_notifier notifier;
	spinlock_t lock; /* see above */
	struct list_head mems;
	atomic64_t exposed;
	atomic_t borrowers;
};

/**
 * struct fidfd_mem - a domain's access to its owner's memory
 * @refs: the domain, each fault worker that is serving it, each abandoned pin
 * @mm: the owner, held by mmgrab()
 * @memcg: the owner's memory cgroup at first; NULL without memory cgroups
 * @budget: the owner's locked-memory limit, in pages
 * @dma_ops: as in struct fidfd_mem_attr
 * @dma_dev: as in struct fidfd_mem_attr
 * @lent: chunks that the device has, plus one until it is lost
 * @map_lock: guards @mapped
 * @mapped: the pins that keep a mapping for the device
 * @detached: fidfd_mem_detach() has run, so only abandoned pins use @dma_dev
 * @space: the owner's address space
 * @space_node: in @space, under its lock
 * @orphaned: as in struct fidfd_mem_attr
 * @arg: for @orphaned
 * @count_write: as in struct fidfd_mem_attr
 * @cache: its pins
 * @pins: pins that detaching waits for, plus one until it begins
 * @pinned: pages pinned now
 * @pinned_total: pages ever pinned
 * @misses: for each page number at which pinning fell short, the value of
 *	@faults_done at the time; see fidfd_worth_a_fault()
 * @miss_count: entries in @misses, roughly
 * @fault_pool: its fault workers, and their queue
 * @faults: faults started
 * @faults_done: faults carried out
 * @region_lock: guards the next three
 * @regions: by key
 * @region_count: regions in @regions, or being closed
 * @regions_closed: the domain's fd is gone
 * @pins_regions: as in struct fidfd_mem_attr
 */
struct fidfd_mem {
	refcount_t refs;
	struct mm_struct *mm;
	struct mem_cgroup *memcg;
	s64 budget;
	const struct fidfd_dma_ops *dma_ops;
	void *dma_dev;
	atomic_t lent;
	spinlock_t map_lock; /* see above */
	struct list_head mapped;
	bool detached;
	struct fidfd_space *space;
	struct list_head space_node;
	void (*orphaned)(void *arg);
	void *arg;
	void (*count_write)(struct fidfd_obj *cntr);

	struct fidfd_cache cache;
	atomic_t pins;
	atomic64_t pinned;
	atomic64_t pinned_total;
	struct xarray misses;
	atomic_t miss_count;

	struct fidfd_fault_pool *fault_pool;
	atomic64_t faults;
	atomic_t faults_done;

	spinlock_t region_lock; /* see above */
	struct rb_root regions;
	u32 region_count;
	bool regions_closed;
	bool pins_regions;
};

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the files of this folder share. A space's lock and the shrinker's list
 * lock come before a domain's cache lock; every other spinlock here is taken
 * with none of ours held.
 */
#ifndef FIDFD_MM_INTERNAL_H
#define FIDFD_MM_INTERNAL_H

#include <linux/interval_tree.h>
#include <linux/mmu_notifier.h>

#include "mm/memory.h"

struct fidfd_fault_pool;

/**
 * struct fidfd_space - what the domains of one address space share
 * @notifier: tells of its end, and counts the references
 * @lock: guards @mems
 * @mems: those not yet detached
 * @offered: pinned pages that wait on a peer
 * @borrowers: workers that use it; between them they are one user of the mm
 */
struct fidfd_space {
	struct mmu_notifier notifier;
	spinlock_t lock; /* see above */
	struct list_head mems;
	atomic64_t offered;
	atomic_t borrowers;
};

/**
 * struct fidfd_cache - a domain's pins
 * @lock: guards all of this, and the state of each pin. The monitor takes it
 *	during reclaim, so nothing allocates under it.
 * @tree: the pins that a search may find, by address
 * @lru: those of them that no piece uses, oldest first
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

/**
 * struct fidfd_mem - a domain's access to its owner's memory
 * @refs: the domain, each fault worker that is serving it, each abandoned pin
 * @mm: the owner, held by mmgrab()
 * @memcg: the owner's memory cgroup, if there are any
 * @budget: the owner's lock limit, in pages
 * @ibdev: the device
 * @detached: from then on, only abandoned pins may use @ibdev
 * @space: the owner's address space
 * @space_node: in @space, under its lock
 * @orphaned: as in struct fidfd_mem_attr
 * @arg: for @orphaned
 * @cache: its pins
 * @pins: pins that detaching waits for, plus one until it begins
 * @pinned: pages pinned now
 * @pinned_total: pages ever pinned
 * @misses: by page number, where a pin was sent to the fault worker: the value
 *	of @faults_done at the time
 * @miss_count: entries in @misses, roughly
 * @fault_pool: the owner's fault workers
 * @faults: faults started
 * @faults_done: faults carried out
 * @worker_ns: CPU time that workers have spent for the owner
 * @region_lock: guards the next three
 * @regions: by key
 * @region_count: regions in @regions
 * @regions_closed: the domain's fd is gone
 */
struct fidfd_mem {
	refcount_t refs;
	struct mm_struct *mm;
	struct mem_cgroup *memcg;
	s64 budget;
	struct ib_device *ibdev;
	bool detached;
	struct fidfd_space *space;
	struct list_head space_node;
	void (*orphaned)(void *arg);
	void *arg;

	struct fidfd_cache cache;
	atomic_t pins;
	atomic64_t pinned;
	atomic64_t pinned_total;
	struct xarray misses;
	atomic_t miss_count;

	struct fidfd_fault_pool *fault_pool;
	atomic64_t faults;
	atomic_t faults_done;
	atomic64_t worker_ns;

	spinlock_t region_lock; /* see above */
	struct rb_root regions;
	u32 region_count;
	bool regions_closed;
};

void fidfd_mem_put(struct fidfd_mem *mem);

/* Keeps the owner's mappings in place for a worker; false if they are gone. */
bool fidfd_mm_borrow(struct fidfd_mem *mem);
void fidfd_mm_return(struct fidfd_mem *mem);

/* While it is borrowed: ends the domains if only workers still use it. */
void fidfd_mm_check_owner(struct fidfd_mem *mem);

/**
 * struct fidfd_dma_pages - pinned pages as a device sees them
 * @pages: the pages
 * @count: how many
 * @dir: DMA_TO_DEVICE or DMA_BIDIRECTIONAL
 * @sg: a mapping of them all, which pieces share; if NULL each makes its own
 * @nents: mapped entries in @sg; 0 once it is unmapped
 * @unmap_nents: entries that were given to the device
 * @lent: pieces that the device owns; kept only in a debug build
 */
struct fidfd_dma_pages {
	struct page **pages;
	u32 count;
	enum dma_data_direction dir;
	struct scatterlist *sg;
	u32 nents;
	u32 unmap_nents;
	atomic_t lent;
};

/* Maps the pages for many transfers, where the platform makes that safe. */
void fidfd_dma_keep_pages(struct ib_device *ibdev, struct fidfd_dma_pages *dma);

/* Unmapping does not sleep, and may be repeated. Freeing the list may sleep. */
void fidfd_dma_unmap_pages(struct ib_device *ibdev,
			   struct fidfd_dma_pages *dma);
void fidfd_dma_free_list(struct fidfd_dma_pages *dma);

/* Gives the device @chunk->len bytes at @offset, and takes them back. */
int fidfd_dma_lend(struct ib_device *ibdev, struct fidfd_dma_pages *dma,
		   u32 offset, struct fidfd_chunk *chunk);
void fidfd_dma_recall(struct ib_device *ibdev, struct fidfd_dma_pages *dma,
		      struct fidfd_chunk *chunk);
void fidfd_dma_exit(void);

/**
 * struct fidfd_pin - a run of pinned pages, charged to the lock limit
 * @mem: whose it is
 * @serial: no other pin of @mem has ever had it
 * @addr: user address of the first page
 * @dma: the pages
 * @monitor: watches the range, if its ops are set
 * @reclaim_node: in the shrinker's list, under its lock
 * @range: in the cache's tree while @cached; from here on, under its lock
 * @node: in the cache's LRU or stale list while it has no @users
 * @users: pieces that lie on it
 * @offers: those of them that wait on a peer
 * @cached: a search may find it
 * @stale: the range has changed since the monitor began to watch
 * @referenced: it has been found since the shrinker last looked
 * @abandoned: it holds a reference to @mem, and is not counted in its pins
 * @idle_since: in jiffies
 */
struct fidfd_pin {
	struct fidfd_mem *mem;
	u64 serial;
	unsigned long addr;
	struct fidfd_dma_pages dma;
	struct mmu_interval_notifier monitor;
	struct list_head reclaim_node;
	struct interval_tree_node range;
	struct list_head node;
	u32 users;
	u32 offers;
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

/* Unmaps and unpins the pages of a pin that has no user. Does not sleep. */
void fidfd_pin_drop_pages(struct fidfd_pin *pin);
void fidfd_pin_free(struct fidfd_pin *pin);
void fidfd_pins_detach(struct fidfd_mem *mem);

/* Take from @least to @most pages of the half budget, or 0; and return them. */
u32 fidfd_offer_charge(struct fidfd_mem *mem, u32 least, u32 most);
void fidfd_offer_uncharge(struct fidfd_mem *mem, u32 pages);

/*
 * Pins without a fault or a wait. Returns how many pages, which may be 0,
 * -EBUSY if the mmap lock is taken, -EOPNOTSUPP if this kind of memory cannot
 * be pinned so, or -EFAULT if @addr is not mapped with the right.
 */
long fidfd_pin_present(unsigned long addr, u32 count, unsigned int gup_flags,
		       struct page **pages);

void fidfd_cache_init(struct fidfd_cache *cache, u32 max_entries,
		      u64 max_bytes);
void fidfd_cache_empty(struct fidfd_cache *cache);

/* Finds a pin that holds the start of the range, and becomes its user. */
struct fidfd_pin *fidfd_cache_get(struct fidfd_mem *mem, unsigned long addr,
				  u32 len, unsigned int flags);
void fidfd_cache_put(struct fidfd_pin *pin, unsigned int flags);

/* To cache a new pin, watch it before pinning its pages, then add it. */
void fidfd_cache_watch(struct fidfd_pin *pin, u32 count);
bool fidfd_cache_watching(const struct fidfd_pin *pin);
void fidfd_cache_add(struct fidfd_pin *pin);
void fidfd_cache_unwatch(struct fidfd_pin *pin);

/* Takes a pin in use out of the cache; false if it was abandoned before. */
bool fidfd_cache_abandon(struct fidfd_pin *pin);

/* Frees the pin that has been idle longest in any domain; false if none is. */
bool fidfd_cache_evict(struct fidfd_space *space);

/* For the shrinker; does not sleep. Returns true if @pin is cached no more. */
bool fidfd_cache_shrink(struct fidfd_pin *pin);

/* A zeroed pin, which the shrinker sees from adding until deleting. */
struct fidfd_pin *fidfd_reclaim_alloc(struct mm_struct *mm, gfp_t gfp);
void fidfd_reclaim_free(struct fidfd_pin *pin);
void fidfd_reclaim_add(struct fidfd_pin *pin);
void fidfd_reclaim_del(struct fidfd_pin *pin);
int fidfd_reclaim_init(void);
void fidfd_reclaim_exit(void);

/**
 * struct fidfd_run - contiguous user memory
 * @addr: its first byte
 * @len: its length
 * @region: the region that it lies in, if any
 */
struct fidfd_run {
	unsigned long addr;
	u32 len;
	struct fidfd_region *region;
};

/* The longest run at @offset, within @ubuf, of 1 to @len bytes. */
struct fidfd_run fidfd_ubuf_run(const struct fidfd_ubuf *ubuf, u64 offset,
				u32 len);

/* Checks a run, and keeps its region from closing until fidfd_region_leave(). */
int fidfd_run_enter(struct fidfd_mem *mem, const struct fidfd_run *run);

/* Turns @run->addr from an offset in @run->region into an address. */
void fidfd_region_resolve(struct fidfd_run *run);
bool fidfd_region_enter(struct fidfd_region *region);
void fidfd_region_leave(struct fidfd_region *region);

int fidfd_fault_init(void);
void fidfd_fault_exit(void);
struct fidfd_fault_pool *fidfd_fault_pool_get(kuid_t uid);
void fidfd_fault_pool_put(struct fidfd_fault_pool *pool);

void fidfd_atomic_init(void);

#endif

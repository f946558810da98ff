// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The pin cache keeps pins after their transfers end, so that the next transfer
 * from the same buffer need not pin again. A pin is in use, idle in the LRU
 * list, or stale. An MMU interval notifier takes it out of the tree before the
 * page tables of its range change, so a search never finds pages that the
 * process no longer sees. Chunks in flight finish on the old pages.
 *
 * An idle pin is unpinned as soon as it leaves the tree, because whoever
 * invalidated it is about to check the pages: fork() copies a pinned page, and
 * migration, KSM and reclaim skip one.
 */
#include <linux/highmem.h>
#include <linux/moduleparam.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "mm/cache.h"
#include "mm/mem.h"
#include "mm/pin.h"
#include "mm/reclaim.h"

/*
 * A pin that covers only the start of a range is a hit if it covers this much.
 */
#define FIDFD_LEAST_HIT SZ_256K

static unsigned int pin_timeout = 5;

static int fidfd_set_pin_timeout(const char *val, const struct kernel_param *kp)
{
	return param_set_uint_minmax(val, kp, 1, 3600);
}

static const struct kernel_param_ops fidfd_pin_timeout_ops = {
	.set = fidfd_set_pin_timeout,
	.get = param_get_uint,
};
module_param_cb(pin_timeout, &fidfd_pin_timeout_ops, &pin_timeout, 0644);
MODULE_PARM_DESC(pin_timeout,
		 "Seconds for which an idle pin is cached (1-3600, default 5)");

static struct fidfd_pin *to_pin(struct interval_tree_node *range)
{
	return container_of(range, struct fidfd_pin, range);
}

static struct fidfd_pin *fidfd_cache_first(struct fidfd_cache *cache,
					   unsigned long start,
					   unsigned long last)
{
	struct interval_tree_node *range;

	lockdep_assert_held(&cache->lock);
	range = interval_tree_iter_first(&cache->tree, start, last);
	return range ? to_pin(range) : NULL;
}

static struct fidfd_pin *
fidfd_cache_next(struct fidfd_pin *pin, unsigned long start, unsigned long last)
{
	struct interval_tree_node *range;

	range = interval_tree_iter_next(&pin->range, start, last);
	return range ? to_pin(range) : NULL;
}

/* Hides a pin from searches. An idle one is unpinned, and goes to @dead. */
static void fidfd_cache_remove(struct fidfd_cache *cache, struct fidfd_pin *pin,
			       struct list_head *dead)
{
	lockdep_assert_held(&cache->lock);
	interval_tree_remove(&pin->range, &cache->tree);
	pin->cached = false;
	cache->entries--;
	cache->pages -= pin->dma.count;
	cache->deletions++;
	if (!pin->users) {
		fidfd_pin_drop_pages(pin);
		list_move_tail(&pin->node, dead);
	}
}

/*
 * For the notifier and the shrinker. Freeing a pin waits for invalidations to
 * end, which they must not do, so a worker frees it.
 */
static void fidfd_cache_remove_async(struct fidfd_cache *cache,
				     struct fidfd_pin *pin)
{
	fidfd_cache_remove(cache, pin, &cache->stale);
	if (!pin->users)
		queue_work(fidfd_wq, &cache->reap_work);
}

static struct fidfd_pin *fidfd_cache_oldest(struct fidfd_cache *cache)
{
	lockdep_assert_held(&cache->lock);
	return list_first_entry_or_null(&cache->lru, struct fidfd_pin, node);
}

static void fidfd_pins_free(struct list_head *dead)
{
	struct fidfd_pin *pin, *next;

	list_for_each_entry_safe(pin, next, dead, node) {
		fidfd_pin_free(pin);
		cond_resched();
	}
}

static void fidfd_cache_reap(struct work_struct *work)
{
	struct fidfd_cache *cache =
		container_of(work, typeof(*cache), reap_work);
	LIST_HEAD(dead);

	spin_lock(&cache->lock);
	list_splice_init(&cache->stale, &dead);
	spin_unlock(&cache->lock);
	fidfd_pins_free(&dead);
}

/*
 * Drops pins that have been idle for pin_timeout. Runs at most once a second,
 * and only while the tree has a pin.
 */
static void fidfd_cache_expire(struct work_struct *work)
{
	struct fidfd_cache *cache =
		container_of(work, typeof(*cache), expire_work.work);
	long timeout = READ_ONCE(pin_timeout) * HZ, left = 0;
	struct fidfd_pin *pin;
	LIST_HEAD(dead);

	spin_lock(&cache->lock);
	while (left <= 0) {
		pin = fidfd_cache_oldest(cache);
		left = timeout - (pin ? jiffies - pin->idle_since : 0);
		if (left <= 0)
			fidfd_cache_remove(cache, pin, &dead);
		cond_resched_lock(&cache->lock);
	}
	if (cache->entries)
		queue_delayed_work(fidfd_wq, &cache->expire_work,
				   max_t(long, left, HZ));
	spin_unlock(&cache->lock);
	fidfd_pins_free(&dead);
}

/**
 * fidfd_cache_shrink() - drop a pin for the shrinker, unless it is wanted
 * @pin: the pin
 *
 * A pin stays if it is in use, or has been hit since the last call.
 *
 * Context: Under the lock of the shrinker's list. Takes the cache lock.
 * Return: true if @pin is no longer cached.
 */
bool fidfd_cache_shrink(struct fidfd_pin *pin)
{
	struct fidfd_cache *cache = &pin->mem->cache;
	bool gone;

	spin_lock(&cache->lock);
	if (pin->cached && !pin->users && !pin->referenced)
		fidfd_cache_remove_async(cache, pin);
	pin->referenced = false;
	gone = !pin->cached;
	spin_unlock(&cache->lock);
	return gone;
}

static bool fidfd_cache_invalidate(struct mmu_interval_notifier *notifier,
				   const struct mmu_notifier_range *range,
				   unsigned long seq)
{
	struct fidfd_pin *pin = container_of(notifier, typeof(*pin), notifier);
	struct fidfd_cache *cache = &pin->mem->cache;

	spin_lock(&cache->lock);
	mmu_interval_set_seq(notifier, seq);
	pin->stale = true;
	if (pin->cached)
		fidfd_cache_remove_async(cache, pin);
	spin_unlock(&cache->lock);
	return true;
}

static const struct mmu_interval_notifier_ops fidfd_cache_notifier_ops = {
	.invalidate = fidfd_cache_invalidate,
};

/**
 * fidfd_cache_watch() - start to watch a new pin for changes of its mapping
 * @pin: the pin
 * @count: pages to watch
 *
 * Call it before pinning the pages, so that no change is missed. If the cache
 * is off or too small, or on failure, the pin stays unwatched and will not be
 * cached.
 *
 * Context: Process context. May sleep.
 */
void fidfd_cache_watch(struct fidfd_pin *pin, u32 count)
{
	struct fidfd_cache *cache = &pin->mem->cache;

	if (!READ_ONCE(cache->max_entries) || count > cache->max_pages)
		return;
	if (mmu_interval_notifier_insert(&pin->notifier, pin->mem->mm,
					 pin->addr, count * PAGE_SIZE,
					 &fidfd_cache_notifier_ops)) {
		pin->notifier.ops = NULL;
		return;
	}
	/*
	 * Wait for an invalidation that began before the insert. Any later one
	 * sets pin->stale.
	 */
	mmu_interval_read_begin(&pin->notifier);
}

/**
 * fidfd_cache_unwatch() - hide a pin from the notifier and the shrinker
 * @pin: a pin, watched or not
 *
 * Context: Process context. Sleeps until invalidations of its range have ended.
 */
void fidfd_cache_unwatch(struct fidfd_pin *pin)
{
	if (!fidfd_pin_watched(pin))
		return;
	fidfd_reclaim_del(pin);
	mmu_interval_notifier_remove(&pin->notifier);
}

/* Drops the pins that @pin makes redundant. */
static void fidfd_cache_supersede(struct fidfd_cache *cache,
				  const struct fidfd_pin *pin,
				  struct list_head *dead)
{
	unsigned long start = pin->range.start, last = pin->range.last;
	struct fidfd_pin *old, *next;

	for (old = fidfd_cache_first(cache, start, last); old; old = next) {
		next = fidfd_cache_next(old, start, last);
		if (old->range.start >= start && old->range.last <= last &&
		    fidfd_pin_writable(old) <= fidfd_pin_writable(pin))
			fidfd_cache_remove(cache, old, dead);
	}
}

static bool fidfd_cache_make_room(struct fidfd_cache *cache, u32 pages,
				  struct list_head *dead)
{
	while (cache->entries >= cache->max_entries ||
	       cache->pages + pages > cache->max_pages) {
		struct fidfd_pin *oldest = fidfd_cache_oldest(cache);

		if (!oldest)
			return false;
		fidfd_cache_remove(cache, oldest, dead);
	}
	return true;
}

/**
 * fidfd_cache_add() - put a new pin in the cache
 * @pin: a watched pin that holds its pages, with the caller as its user
 *
 * Drops the pins that it makes redundant, and idle ones to make room. If it
 * finds no room, or is stale already, it serves only its first chunk.
 *
 * Context: Process context. Takes the cache lock, and may sleep.
 */
void fidfd_cache_add(struct fidfd_pin *pin)
{
	struct fidfd_cache *cache = &pin->mem->cache;
	LIST_HEAD(dead);

	pin->range.start = pin->addr;
	pin->range.last = fidfd_pin_end(pin) - 1;

	spin_lock(&cache->lock);
	if (!pin->stale) {
		fidfd_cache_supersede(cache, pin, &dead);
		pin->cached =
			fidfd_cache_make_room(cache, pin->dma.count, &dead);
	}
	if (pin->cached) {
		interval_tree_insert(&pin->range, &cache->tree);
		cache->entries++;
		cache->pages += pin->dma.count;
		queue_delayed_work(fidfd_wq, &cache->expire_work,
				   READ_ONCE(pin_timeout) * HZ);
	}
	spin_unlock(&cache->lock);
	fidfd_reclaim_add(pin);
	fidfd_pins_free(&dead);
}

static __always_inline struct fidfd_pin *
fidfd_cache_search(struct fidfd_cache *cache, unsigned long addr, u32 len,
		   bool write)
{
	unsigned long reach = addr + min_t(u32, len, FIDFD_LEAST_HIT);
	struct fidfd_pin *pin, *best = NULL;

	for (pin = fidfd_cache_first(cache, addr, addr); pin;
	     pin = fidfd_cache_next(pin, addr, addr)) {
		if (fidfd_pin_end(pin) < reach ||
		    (write && !fidfd_pin_writable(pin)))
			continue;
		best = pin;
		reach = fidfd_pin_end(pin);
		if (reach - addr >= len)
			break;
	}
	return best;
}

/*
 * Adds a user. The whole pin is charged as exposed while any of its chunks is;
 * returns false if that charge does not fit.
 */
static bool fidfd_cache_use(struct fidfd_pin *pin, bool exposed)
{
	if (exposed && !pin->exposed &&
	    !fidfd_exposed_charge(pin->mem, pin->dma.count, pin->dma.count))
		return false;
	pin->exposed += exposed;
	pin->referenced = true;
	if (!pin->users++)
		list_del(&pin->node);
	return true;
}

/**
 * fidfd_cache_get() - find a pin for the start of a range, and become its user
 * @mem: the domain's memory
 * @addr: user address of the range
 * @len: its length
 * @flags: FIDFD_PIN_* flags
 *
 * Context: Process context. Does not sleep. Takes the cache lock.
 * Return: the pin, or NULL.
 */
struct fidfd_pin *fidfd_cache_get(struct fidfd_mem *mem, unsigned long addr,
				  u32 len, unsigned int flags)
{
	struct fidfd_cache *cache = &mem->cache;
	struct fidfd_pin *pin;

	spin_lock(&cache->lock);
	cache->searches++;
	pin = fidfd_cache_search(cache, addr, len, flags & FIDFD_PIN_WRITE);
	if (pin && fidfd_cache_use(pin, flags & FIDFD_PIN_EXPOSED))
		cache->hits++;
	else
		pin = NULL;
	spin_unlock(&cache->lock);
	return pin;
}

static int fidfd_pin_fill(struct fidfd_pin *pin, unsigned long addr,
			  const void __user *src, u32 len)
{
	unsigned long missed = 0;
	u32 part;

	pagefault_disable();
	for (; len && !missed; addr += part, src += part, len -= part) {
		struct page *page = pin->dma.pages[PFN_DOWN(addr - pin->addr)];
		void *to = kmap_local_page(page) + offset_in_page(addr);

		/* As in copy_page_from_iter(), a page needs no object's check. */
		part = min_t(u32, len, PAGE_SIZE - offset_in_page(addr));
		missed = fidfd_copy_from_user(to, src, part);
		kunmap_local(to);
		flush_dcache_page(page);
	}
	pagefault_enable();
	return missed ? -EAGAIN : 0;
}

/**
 * fidfd_pinned_write() - copy from the caller's memory to another owner's
 * @mem: that owner's memory
 * @addr: where to, in its address space
 * @src: from where, in the caller's
 * @len: a few pages at most, since the cache's lock is held throughout
 *
 * Context: Process context. Does not sleep. Takes the cache lock.
 * Return: 0; -ENOENT if no cached, writable pin covers the range; or -EAGAIN if
 *	a page of @src is missing, and then the range holds anything.
 */
int fidfd_pinned_write(struct fidfd_mem *mem, u64 addr, const void __user *src,
		       u32 len)
{
	struct fidfd_cache *cache = &mem->cache;
	struct fidfd_pin *pin;
	int err = -ENOENT;

	if (!len)
		return 0;
	if (addr > ULONG_MAX - len)
		return -ENOENT;
	spin_lock(&cache->lock);
	pin = fidfd_cache_search(cache, addr, len, true);
	if (pin) {
		pin->referenced = true;
		err = fidfd_pin_fill(pin, addr, src, len);
	}
	spin_unlock(&cache->lock);
	return err;
}

/**
 * fidfd_cache_put() - stop using a pin
 * @pin: the pin
 * @flags: those with which the caller became its user
 *
 * After its last user a cached pin becomes idle, and any other is freed.
 *
 * Context: Process context. Takes the cache lock, and may sleep.
 */
void fidfd_cache_put(struct fidfd_pin *pin, unsigned int flags)
{
	struct fidfd_cache *cache = &pin->mem->cache;
	bool dead;

	spin_lock(&cache->lock);
	if ((flags & FIDFD_PIN_EXPOSED) && !--pin->exposed)
		fidfd_exposed_uncharge(pin->mem, pin->dma.count);
	pin->users--;
	dead = !pin->users && !pin->cached;
	if (!pin->users && pin->cached) {
		pin->idle_since = jiffies;
		list_add_tail(&pin->node, &cache->lru);
	}
	spin_unlock(&cache->lock);
	if (dead)
		fidfd_pin_free(pin);
}

/**
 * fidfd_cache_abandon() - mark a pin as abandoned, and take it out of the cache
 * @pin: a pin in use
 *
 * Context: Process context. Does not sleep. Takes the cache lock.
 * Return: false if it was abandoned before.
 */
bool fidfd_cache_abandon(struct fidfd_pin *pin)
{
	struct fidfd_cache *cache = &pin->mem->cache;
	bool first;

	spin_lock(&cache->lock);
	first = !pin->abandoned;
	pin->abandoned = true;
	if (pin->cached)
		fidfd_cache_remove(cache, pin, &cache->stale);
	spin_unlock(&cache->lock);
	return first;
}

/*
 * Finds the cache whose oldest pin has been idle longest. The domains of a
 * process share one budget, so eviction looks at all of them.
 */
static struct fidfd_cache *fidfd_cache_coldest(struct fidfd_space *space)
{
	struct fidfd_cache *coldest = NULL;
	unsigned long longest = 0;
	struct fidfd_mem *mem;

	lockdep_assert_held(&space->lock);
	list_for_each_entry(mem, &space->mems, space_node) {
		unsigned long idle = 0;
		struct fidfd_pin *pin;

		spin_lock(&mem->cache.lock);
		pin = fidfd_cache_oldest(&mem->cache);
		if (pin)
			idle = jiffies - pin->idle_since;
		spin_unlock(&mem->cache.lock);
		if (pin && idle >= longest) {
			coldest = &mem->cache;
			longest = idle;
		}
	}
	return coldest;
}

/**
 * fidfd_cache_evict() - free the longest-idle pin of a process
 * @space: the process's address space
 *
 * Context: Process context. Takes the space's lock and cache locks; may sleep.
 * Return: false if no domain had an idle pin.
 */
bool fidfd_cache_evict(struct fidfd_space *space)
{
	struct fidfd_cache *cache;
	struct fidfd_pin *pin;
	LIST_HEAD(dead);

	spin_lock(&space->lock);
	cache = fidfd_cache_coldest(space);
	if (cache) {
		spin_lock(&cache->lock);
		pin = fidfd_cache_oldest(cache);
		if (pin)
			fidfd_cache_remove(cache, pin, &dead);
		spin_unlock(&cache->lock);
	}
	spin_unlock(&space->lock);

	/*
	 * The pin's domain still exists: fidfd_mem_detach() waits for the pin.
	 */
	fidfd_pins_free(&dead);
	return cache;
}

/**
 * fidfd_cache_init() - set up an empty cache
 * @cache: the cache
 * @max_entries: most pins to keep; 0 turns the cache off
 * @max_bytes: most bytes to keep; 0 for no limit
 *
 * Context: Any context.
 */
void fidfd_cache_init(struct fidfd_cache *cache, u32 max_entries, u64 max_bytes)
{
	spin_lock_init(&cache->lock);
	cache->tree = RB_ROOT_CACHED;
	INIT_LIST_HEAD(&cache->lru);
	INIT_LIST_HEAD(&cache->stale);
	INIT_WORK(&cache->reap_work, fidfd_cache_reap);
	INIT_DELAYED_WORK(&cache->expire_work, fidfd_cache_expire);
	cache->max_entries = min_t(u32, max_entries, FIDFD_MAX_CACHE_ENTRIES);
	cache->max_pages = (max_bytes ?: U64_MAX) >> PAGE_SHIFT;
}

/**
 * fidfd_cache_empty() - drop every pin from the cache, and turn it off
 * @cache: the cache
 *
 * Pins in use are freed by their last user. The tree stays empty, so nothing
 * queues the work items again.
 *
 * Context: Process context. Takes the cache lock, and may sleep.
 */
void fidfd_cache_empty(struct fidfd_cache *cache)
{
	struct fidfd_pin *pin;

	spin_lock(&cache->lock);
	WRITE_ONCE(cache->max_entries, 0);
	while ((pin = fidfd_cache_first(cache, 0, ULONG_MAX))) {
		fidfd_cache_remove(cache, pin, &cache->stale);
		cond_resched_lock(&cache->lock);
	}
	spin_unlock(&cache->lock);

	cancel_delayed_work_sync(&cache->expire_work);
	cancel_work_sync(&cache->reap_work);
	fidfd_cache_reap(&cache->reap_work);
}

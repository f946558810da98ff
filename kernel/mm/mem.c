// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Creating and ending a domain's hold on its owner, the process that created it:
 * the address space, the locked-memory limit and the memory cgroup. The domain is
 * told when the address space ends.
 */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "mm/atomic.h"
#include "mm/fault.h"
#include "mm/mem.h"
#include "mm/owner.h"
#include "mm/pin.h"
#include "mm/reclaim.h"

static struct fidfd_space *to_space(struct mmu_notifier *notifier)
{
	return container_of(notifier, struct fidfd_space, notifier);
}

static struct mmu_notifier *fidfd_space_alloc(struct mm_struct *mm)
{
	struct fidfd_space *space = kzalloc(sizeof(*space), GFP_KERNEL_ACCOUNT);

	if (!space)
		return ERR_PTR(-ENOMEM);
	spin_lock_init(&space->lock);
	INIT_LIST_HEAD(&space->mems);
	return &space->notifier;
}

static void fidfd_space_free(struct mmu_notifier *notifier)
{
	kfree(to_space(notifier));
}

static void fidfd_space_release(struct mmu_notifier *notifier,
				struct mm_struct *mm)
{
	fidfd_space_end(to_space(notifier));
}

static const struct mmu_notifier_ops fidfd_space_ops = {
	.alloc_notifier = fidfd_space_alloc,
	.free_notifier = fidfd_space_free,
	.release = fidfd_space_release,
};

static struct fidfd_space *fidfd_space_get(struct mm_struct *mm)
{
	struct mmu_notifier *notifier;
	int err;

	if (mmap_write_lock_killable(mm))
		return ERR_PTR(-EINTR);
	/*
	 * Inserting an address space's first interval notifier takes the mmap
	 * lock to set up notifier state, and progress must not wait for that
	 * lock. Registering a NULL notifier sets the state up now.
	 */
	err = __mmu_notifier_register(NULL, mm);
	notifier = err ? ERR_PTR(err) :
			 mmu_notifier_get_locked(&fidfd_space_ops, mm);
	mmap_write_unlock(mm);
	/* Any pending signal fails registration: restart the system call. */
	if (notifier == ERR_PTR(-EINTR))
		return ERR_PTR(-ERESTARTNOINTR);
	return IS_ERR(notifier) ? ERR_CAST(notifier) : to_space(notifier);
}

/* The caller's RLIMIT_MEMLOCK in pages, which CAP_IPC_LOCK lifts. */
static s64 fidfd_lock_limit(void)
{
	unsigned long limit = rlimit(RLIMIT_MEMLOCK);

	if (limit != RLIM_INFINITY && capable(CAP_IPC_LOCK))
		limit = RLIM_INFINITY;
	return limit >> PAGE_SHIFT;
}

/**
 * fidfd_mem_create() - make the caller the owner of a new domain's memory
 * @attr: the workers, device, cache limits and callbacks
 *
 * Records the caller's mm, locked-memory limit, CAP_IPC_LOCK and memory
 * cgroup.
 *
 * Context: Process context. May sleep. Takes the mmap lock.
 * Return: the new object, or an ERR_PTR().
 */
struct fidfd_mem *fidfd_mem_create(const struct fidfd_mem_attr *attr)
{
	struct fidfd_mem *mem = kzalloc(sizeof(*mem), GFP_KERNEL_ACCOUNT);
	int err;

	if (!mem)
		return ERR_PTR(-ENOMEM);
	err = fidfd_fault_pool_create(mem, attr->workers);
	if (err)
		goto free;
	mem->space = fidfd_space_get(current->mm);
	if (IS_ERR(mem->space)) {
		err = PTR_ERR(mem->space);
		goto free_pool;
	}

	refcount_set(&mem->refs, 1);
	mem->mm = current->mm;
	mmgrab(mem->mm);
	mem->memcg = get_mem_cgroup_from_mm(mem->mm);
	mem->budget = fidfd_lock_limit();
	mem->dma_ops = attr->dma_ops;
	mem->dma_dev = attr->dma_dev;
	atomic_set(&mem->lent, !!attr->dma_ops);
	spin_lock_init(&mem->map_lock);
	INIT_LIST_HEAD(&mem->mapped);
	mem->orphaned = attr->orphaned;
	mem->arg = attr->arg;
	mem->count_write = attr->count_write;
	mem->pins_regions = attr->pins_regions;
	fidfd_cache_init(&mem->cache, attr->cache_entries, attr->cache_bytes);
	atomic_set(&mem->pins, 1);
	xa_init_flags(&mem->misses, XA_FLAGS_ACCOUNT);
	spin_lock_init(&mem->region_lock);

	spin_lock(&mem->space->lock);
	list_add(&mem->space_node, &mem->space->mems);
	spin_unlock(&mem->space->lock);
	return mem;

free_pool:
	kfree(mem->fault_pool);
free:
	kfree(mem);
	return ERR_PTR(err);
}

/**
 * fidfd_mem_detach() - stop pinning, and so using the device
 * @mem: the domain's memory
 *
 * Empties the pin cache and waits until every chunk is released or abandoned.
 * Does not wait for fault workers. Pinning fails with -ENOBUFS from then on.
 * May be repeated.
 *
 * Context: Process context. May sleep. The caller serializes calls.
 */
void fidfd_mem_detach(struct fidfd_mem *mem)
{
	struct fidfd_space *space = mem->space;

	if (mem->detached)
		return;
	spin_lock(&space->lock);
	list_del(&mem->space_node);
	spin_unlock(&space->lock);

	fidfd_pins_detach(mem);
	mem->detached = true;
}

/**
 * fidfd_mem_destroy() - drop the domain's reference
 * @mem: detached, and with no region left
 *
 * Context: Process context. Never sleeps for long, so any mutex may be held.
 */
void fidfd_mem_destroy(struct fidfd_mem *mem)
{
	WARN_ON_ONCE(!mem->detached || mem->region_count);
	fidfd_mem_put(mem);
}

/**
 * fidfd_mem_stats() - report the cache, pin and fault counts
 * @mem: the domain's memory
 * @stats: gets the counts
 *
 * Context: Process context. Does not sleep. Takes the cache lock.
 */
void fidfd_mem_stats(struct fidfd_mem *mem, struct fidfd_domain_stats *stats)
{
	struct fidfd_cache *cache = &mem->cache;

	spin_lock(&cache->lock);
	stats->out_cache_searches = cache->searches;
	stats->out_cache_hits = cache->hits;
	stats->out_cache_deletions = cache->deletions;
	stats->out_cache_entries = cache->entries;
	spin_unlock(&cache->lock);
	stats->out_pinned_bytes = atomic64_read(&mem->pinned) << PAGE_SHIFT;
	stats->out_pinned_total = atomic64_read(&mem->pinned_total);
	stats->out_faults = atomic64_read(&mem->faults);
}

/**
 * fidfd_memory_init() - set up mm/
 *
 * Context: Module load.
 * Return: 0 or a negative errno.
 */
int fidfd_memory_init(void)
{
	fidfd_atomic_init();
	return fidfd_reclaim_init();
}

/**
 * fidfd_memory_exit() - undo fidfd_memory_init()
 *
 * Context: Module unload or a failed load, with no domain or pin left. Sleeps.
 */
void fidfd_memory_exit(void)
{
	fidfd_reclaim_exit();
	mmu_notifier_synchronize();
}

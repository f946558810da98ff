// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Gives up idle pins of the cache (cache.c) under memory pressure. Reclaim
 * skips a pinned page without calling the MMU notifiers, so a shrinker is
 * needed. A list_lru sorts the cached pins by memory cgroup, so that a cgroup's
 * reclaim finds its own.
 */
#include <linux/memcontrol.h>
#include <linux/list_lru.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "mm/cache.h"
#include "mm/pin.h"
#include "mm/reclaim.h"

static struct kmem_cache *fidfd_pin_slab;
static struct shrinker *fidfd_shrinker;
static struct list_lru fidfd_cached_pins;
/* The list needs the shrinker's id, which Linux 6.1 gives only on registering. */
static bool fidfd_list_ready;

/**
 * fidfd_reclaim_alloc() - allocate a pin that the shrinker can list
 * @mm: the owner's address space
 * @gfp: allocation flags
 *
 * It is charged to the cgroup of @mm, because a list_lru shows an object to the
 * reclaim of the cgroup that pays for it.
 *
 * Context: Process context. Sleeps if @gfp allows.
 * Return: a zeroed pin, or NULL.
 */
struct fidfd_pin *fidfd_reclaim_alloc(struct mm_struct *mm, gfp_t gfp)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(mm);
	struct mem_cgroup *old = set_active_memcg(memcg);
	struct fidfd_pin *pin;

	pin = kmem_cache_alloc_lru(fidfd_pin_slab, &fidfd_cached_pins,
				   gfp | __GFP_ZERO);
	set_active_memcg(old);
	mem_cgroup_put(memcg);
	if (pin)
		INIT_LIST_HEAD(&pin->reclaim_node);
	return pin;
}

/**
 * fidfd_reclaim_free() - undo fidfd_reclaim_alloc()
 * @pin: a pin that is not in the shrinker's list
 *
 * Context: Any context.
 */
void fidfd_reclaim_free(struct fidfd_pin *pin)
{
	kmem_cache_free(fidfd_pin_slab, pin);
}

/**
 * fidfd_reclaim_add() - put a pin in the shrinker's list
 * @pin: the pin
 *
 * Context: Process context. Does not sleep. Takes the list's lock, so no cache
 *	lock may be held.
 */
void fidfd_reclaim_add(struct fidfd_pin *pin)
{
	list_lru_add_obj(&fidfd_cached_pins, &pin->reclaim_node);
}

/**
 * fidfd_reclaim_del() - take a pin out of the shrinker's list, if it is there
 * @pin: the pin
 *
 * Context: Process context. Does not sleep. Takes the list's lock, so no cache
 *	lock may be held.
 */
void fidfd_reclaim_del(struct fidfd_pin *pin)
{
	list_lru_del_obj(&fidfd_cached_pins, &pin->reclaim_node);
}

static enum lru_status fidfd_reclaim_isolate(struct list_head *node,
					     struct list_lru_one *list,
					     FIDFD_LRU_WALK_ARGS)
{
	struct fidfd_pin *pin = list_entry(node, typeof(*pin), reclaim_node);

	if (!fidfd_cache_shrink(pin))
		return LRU_ROTATE;
	list_lru_isolate(list, node);
	return LRU_REMOVED;
}

static unsigned long fidfd_reclaim_count(struct shrinker *shrinker,
					 struct shrink_control *sc)
{
	unsigned long pins;

	/* Pairs with the release in fidfd_reclaim_init(). */
	if (!smp_load_acquire(&fidfd_list_ready))
		return 0;
	pins = list_lru_shrink_count(&fidfd_cached_pins, sc);
	/* Each pass scans half of the count, which must not round to zero. */
	return pins ? pins + 1 : SHRINK_EMPTY;
}

static unsigned long fidfd_reclaim_scan(struct shrinker *shrinker,
					struct shrink_control *sc)
{
	return list_lru_shrink_walk(&fidfd_cached_pins, sc,
				    fidfd_reclaim_isolate, NULL);
}

static const struct shrinker fidfd_shrinker_template = {
	.count_objects = fidfd_reclaim_count,
	.scan_objects = fidfd_reclaim_scan,
	.flags = SHRINKER_MEMCG_AWARE | SHRINKER_NUMA_AWARE,
	/* Pinning again takes no I/O, and one pin may hold 2 MiB. */
	.seeks = 0,
	.batch = 1,
};

/**
 * fidfd_reclaim_init() - create the slab of pins and register the shrinker
 *
 * Context: Module load.
 * Return: 0 or a negative errno.
 */
int fidfd_reclaim_init(void)
{
	int err = -ENOMEM;

	fidfd_pin_slab = KMEM_CACHE(fidfd_pin, SLAB_ACCOUNT);
	if (!fidfd_pin_slab)
		return err;
	fidfd_shrinker = fidfd_shrinker_register(&fidfd_shrinker_template);
	if (!fidfd_shrinker)
		goto err_slab;
	err = list_lru_init_memcg(&fidfd_cached_pins, fidfd_shrinker);
	if (err)
		goto err_shrinker;
	/* Pairs with the acquire in fidfd_reclaim_count(). */
	smp_store_release(&fidfd_list_ready, true);
	return 0;

err_shrinker:
	shrinker_free(fidfd_shrinker);
err_slab:
	kmem_cache_destroy(fidfd_pin_slab);
	return err;
}

/**
 * fidfd_reclaim_exit() - undo fidfd_reclaim_init()
 *
 * Context: Process context. May sleep. No pin is left.
 */
void fidfd_reclaim_exit(void)
{
	shrinker_free(fidfd_shrinker);
	list_lru_destroy(&fidfd_cached_pins);
	kmem_cache_destroy(fidfd_pin_slab);
}

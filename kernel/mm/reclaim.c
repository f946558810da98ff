// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Gives up idle pins under memory pressure. Reclaim passes over a pinned page
 * without telling the MMU notifiers, so this takes a shrinker. A list_lru sorts
 * the cached pins by memory cgroup, which is how a cgroup's reclaim finds them.
 */
#include <linux/list_lru.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "mm/internal.h"

static struct kmem_cache *fidfd_pin_slab;
static struct shrinker *fidfd_shrinker;
static struct list_lru fidfd_cached_pins;
/* The list needs the shrinker's id, which Linux 6.1 gives only on registering. */
static bool fidfd_list_ready;

/* The cgroup that pays for a pin is the one whose reclaim sees it. */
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

void fidfd_reclaim_free(struct fidfd_pin *pin)
{
	kmem_cache_free(fidfd_pin_slab, pin);
}

void fidfd_reclaim_add(struct fidfd_pin *pin)
{
	list_lru_add_obj(&fidfd_cached_pins, &pin->reclaim_node);
}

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

void fidfd_reclaim_exit(void)
{
	shrinker_free(fidfd_shrinker);
	list_lru_destroy(&fidfd_cached_pins);
	kmem_cache_destroy(fidfd_pin_slab);
}

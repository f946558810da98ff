/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A cache of freed objects in front of a slab. Charging each new request to a
 * memory cgroup would cost a sixth of a small message. Process context only.
 */
#ifndef FIDFD_CORE_ALLOC_CACHE_H
#define FIDFD_CORE_ALLOC_CACHE_H

#include <linux/slab.h>
#include <linux/spinlock.h>

#define FIDFD_ALLOC_CACHE_MAX 128

struct fidfd_alloc_cache {
	spinlock_t lock; /* guards the rest */
	u32 count;
	void *first; /* each begins with a pointer to the next */
};

static inline void fidfd_alloc_cache_init(struct fidfd_alloc_cache *cache)
{
	spin_lock_init(&cache->lock);
}

/* Returns a cached object, or NULL. */
static inline void *fidfd_alloc_cache_take(struct fidfd_alloc_cache *cache)
{
	void **object;

	spin_lock(&cache->lock);
	object = cache->first;
	if (object) {
		cache->first = *object;
		cache->count--;
	}
	spin_unlock(&cache->lock);
	return object;
}

static inline void *fidfd_alloc_cache_get(struct fidfd_alloc_cache *cache,
					  struct kmem_cache *slab, gfp_t gfp)
{
	return fidfd_alloc_cache_take(cache) ?: kmem_cache_alloc(slab, gfp);
}

static inline void fidfd_alloc_cache_put(struct fidfd_alloc_cache *cache,
					 struct kmem_cache *slab, void *object)
{
	spin_lock(&cache->lock);
	if (cache->count < FIDFD_ALLOC_CACHE_MAX) {
		*(void **)object = cache->first;
		cache->first = object;
		cache->count++;
		object = NULL;
	}
	spin_unlock(&cache->lock);
	if (object)
		kmem_cache_free(slab, object);
}

/*
 * Returns the cached objects to @slab. Bounded, as others may be adding more.
 */
static inline void fidfd_alloc_cache_trim(struct fidfd_alloc_cache *cache,
					  struct kmem_cache *slab)
{
	unsigned int left = FIDFD_ALLOC_CACHE_MAX;
	void *object;

	while (left-- && (object = fidfd_alloc_cache_take(cache)))
		kmem_cache_free(slab, object);
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Freed requests, kept for the next posts: charging each to a cgroup anew costs
 * a sixth of a small message. Process context only.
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

static inline void fidfd_alloc_cache_init(struct fidfd_alloc_cache *alloc_cache)
{
	spin_lock_init(&alloc_cache->lock);
}

static inline void *
fidfd_alloc_cache_take(struct fidfd_alloc_cache *alloc_cache)
{
	void **object;

	spin_lock(&alloc_cache->lock);
	object = alloc_cache->first;
	if (object) {
		alloc_cache->first = *object;
		alloc_cache->count--;
	}
	spin_unlock(&alloc_cache->lock);
	return object;
}

static inline void *fidfd_alloc_cache_get(struct fidfd_alloc_cache *alloc_cache,
					  struct kmem_cache *cache)
{
	return fidfd_alloc_cache_take(alloc_cache) ?:
		       kmem_cache_alloc(cache, GFP_KERNEL);
}

static inline void fidfd_alloc_cache_put(struct fidfd_alloc_cache *alloc_cache,
					 struct kmem_cache *cache, void *object)
{
	spin_lock(&alloc_cache->lock);
	if (alloc_cache->count < FIDFD_ALLOC_CACHE_MAX) {
		*(void **)object = alloc_cache->first;
		alloc_cache->first = object;
		alloc_cache->count++;
		object = NULL;
	}
	spin_unlock(&alloc_cache->lock);
	if (object)
		kmem_cache_free(cache, object);
}

static inline void fidfd_alloc_cache_trim(struct fidfd_alloc_cache *alloc_cache,
					  struct kmem_cache *cache)
{
	unsigned int left = FIDFD_ALLOC_CACHE_MAX;
	void *object;

	while (left-- && (object = fidfd_alloc_cache_take(alloc_cache)))
		kmem_cache_free(cache, object);
}

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An object is allocated for the list_lru that will hold it. */
#include <linux/slab.h>

static void __maybe_unused probe(struct kmem_cache *cache)
{
	kmem_cache_free(cache, kmem_cache_alloc_lru(cache, NULL, 0));
}

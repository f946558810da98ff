// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The callback of a list_lru walk is given the list's lock. */
#include <linux/mm.h>
#include <linux/list_lru.h>

static void __maybe_unused probe(list_lru_walk_cb isolate, spinlock_t *lock)
{
	isolate(NULL, NULL, lock, NULL);
}

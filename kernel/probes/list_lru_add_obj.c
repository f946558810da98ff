// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The list_lru calls that look up an object's cgroup have names of their own. */
#include <linux/list_lru.h>

static void __maybe_unused probe(struct list_lru *lru, struct list_head *item)
{
	list_lru_add_obj(lru, item);
}

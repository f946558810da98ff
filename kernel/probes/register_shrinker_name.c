// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A shrinker is registered under a name. */
#include <linux/mm.h>
#include <linux/shrinker.h>

static void __maybe_unused probe(struct shrinker *shrinker)
{
	register_shrinker(shrinker, "probe");
}

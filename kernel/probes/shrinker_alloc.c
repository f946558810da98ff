// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The kernel allocates shrinkers. */
#include <linux/mm.h>
#include <linux/shrinker.h>

static void __maybe_unused probe(void)
{
	shrinker_free(shrinker_alloc(0, "probe"));
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The kinds of housekeeping are numbered, not flags. */
#include <linux/sched/isolation.h>

static void __maybe_unused probe(void)
{
	housekeeping_cpumask(HK_TYPE_DOMAIN);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* __vmalloc() takes a page protection. */
#include <linux/mm.h>
#include <linux/vmalloc.h>

static void __maybe_unused probe(void)
{
	vfree(__vmalloc(0, 0, PAGE_KERNEL));
}

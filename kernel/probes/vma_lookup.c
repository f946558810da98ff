// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A helper finds the mapping that holds an address. */
#include <linux/mm.h>

static void __maybe_unused probe(struct mm_struct *mm)
{
	vma_lookup(mm, 0);
}

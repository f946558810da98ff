// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Taking a fault for an address space names a task too. */
#include <linux/mm.h>

static void __maybe_unused probe(struct mm_struct *mm)
{
	fixup_user_fault(NULL, mm, 0, 0, NULL);
}

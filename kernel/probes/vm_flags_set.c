// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A mapping's flags are changed through helpers, and vm_flags is const. */
#include <linux/mm.h>

static void __maybe_unused probe(struct vm_area_struct *vma)
{
	vm_flags_set(vma, VM_DONTEXPAND);
	vm_flags_clear(vma, VM_MAYWRITE);
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Memory that is shared with user space (core/area.c). */
#ifndef FIDFD_CORE_AREA_H
#define FIDFD_CORE_AREA_H

#include <linux/mm.h>

void *fidfd_area_alloc(size_t size);
void fidfd_area_free(void *area, size_t size);
int fidfd_area_map(struct vm_area_struct *vma, void *area, size_t size,
		   bool writable);

static inline u64 fidfd_mmap_offset(const struct vm_area_struct *vma)
{
	return (u64)vma->vm_pgoff << PAGE_SHIFT;
}

#endif

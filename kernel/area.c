// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Memory shared with user space, charged to the cgroup of whoever asks. */
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "object.h"

#define FIDFD_AREA_GFP (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN)

void *fidfd_area_alloc(size_t size)
{
	if (size <= PAGE_SIZE)
		return (void *)__get_free_page(FIDFD_AREA_GFP);
	return __vmalloc(PAGE_ALIGN(size), FIDFD_AREA_GFP);
}

void fidfd_area_free(void *area, size_t size)
{
	if (size <= PAGE_SIZE)
		free_page((unsigned long)area);
	else
		vfree(area);
}

int fidfd_area_map(struct vm_area_struct *vma, void *area, size_t size,
		   bool writable)
{
	unsigned long len = vma->vm_end - vma->vm_start;
	unsigned long offset;
	int err = 0;

	if (len > PAGE_ALIGN(size) || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	if (!writable) {
		if (vma->vm_flags & VM_WRITE)
			return -EPERM;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	vm_flags_set(vma, VM_DONTEXPAND);

	for (offset = 0; offset < len && !err; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     size <= PAGE_SIZE ?
					     virt_to_page(area) :
					     vmalloc_to_page(area + offset));
	return err;
}

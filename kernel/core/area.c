// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Memory that is shared with user space: the rings and status pages. It is
 * charged to the memory cgroup of the caller.
 *
 * fork() gives a child our mappings but none of their pages. The child's first
 * access decides whether it gets the real page or a private blank one. The
 * range must stay mapped in the child, because the library there reads a ring
 * before it stops using it, and unmaps the range when it closes the object.
 */
#include <linux/cred.h>
#include <linux/fdtable.h>
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "compat.h"
#include "core/area.h"
#include "core/object.h"

#define FIDFD_AREA_GFP (FIDFD_GFP_MAPPABLE | __GFP_ZERO | __GFP_NOWARN)

/**
 * fidfd_area_alloc() - allocate zeroed pages that can be mapped
 * @size: in bytes
 *
 * Context: Process context. May sleep.
 * Return: the area, or NULL.
 */
void *fidfd_area_alloc(size_t size)
{
	if (size <= PAGE_SIZE)
		return (void *)__get_free_page(FIDFD_AREA_GFP);
	return __vmalloc(PAGE_ALIGN(size), FIDFD_AREA_GFP);
}

/**
 * fidfd_area_free() - free an area
 * @area: from fidfd_area_alloc(), or NULL
 * @size: as it was allocated
 *
 * Context: Process context.
 */
void fidfd_area_free(void *area, size_t size)
{
	if (size <= PAGE_SIZE)
		free_page((unsigned long)area);
	else
		vfree(area);
}

static struct page *fidfd_area_page(void *addr)
{
	return is_vmalloc_addr(addr) ? vmalloc_to_page(addr) :
				       virt_to_page(addr);
}

/* The offset into the area, however the mapping has been split or moved. */
static unsigned long fidfd_area_offset(const struct vm_fault *vmf)
{
	return (vmf->pgoff % PFN_DOWN(FIDFD_MMAP_USER)) << PAGE_SHIFT;
}

static int fidfd_is_file(const void *wanted, struct file *file, unsigned int fd)
{
	return file == wanted;
}

/*
 * A process may map the real pages if it is the user who opened the file, or
 * still has an fd for it.
 */
static bool fidfd_may_share(const struct file *file)
{
	return uid_eq(current_euid(), file->f_cred->euid) ||
	       iterate_fd(current->files, 0, fidfd_is_file, file);
}

static vm_fault_t fidfd_area_fault(struct vm_fault *vmf)
{
	void *area = vmf->vma->vm_private_data;

	vmf->page = fidfd_area_page(area + fidfd_area_offset(vmf));
	get_page(vmf->page);
	return 0;
}

static vm_fault_t fidfd_area_fault_inherited(struct vm_fault *vmf)
{
	struct file *file = vmf->vma->vm_file;
	struct fidfd_obj *obj = file->private_data;
	bool rx_ring = obj->class->kind == FIDFD_KIND_EP;
	struct fidfd_rx_ring *ring;

	/*
	 * The check below uses the caller's credentials and fds, so a debugger
	 * or a worker must not fault for the process.
	 */
	if (current->mm != vmf->vma->vm_mm || (current->flags & PF_KTHREAD))
		return VM_FAULT_SIGBUS;
	/*
	 * A receive ring holds user addresses, so it serves one address space.
	 */
	if (!rx_ring && fidfd_may_share(file))
		return fidfd_area_fault(vmf);

	vmf->page = alloc_page(FIDFD_AREA_GFP);
	if (!vmf->page)
		return VM_FAULT_OOM;
	if (rx_ring && !fidfd_area_offset(vmf)) {
		/*
		 * With need-enter set, a post makes the system call, and fails.
		 */
		ring = page_address(vmf->page);
		ring->flags = FIDFD_RING_ENTER;
	}
	return 0;
}

static const struct vm_operations_struct fidfd_inherited_ops = {
	.fault = fidfd_area_fault_inherited,
};

/* Also called when a mapping is split or moved within its address space. */
static void fidfd_area_open(struct vm_area_struct *vma)
{
	if (vma->vm_mm != current->mm)
		vma->vm_ops = &fidfd_inherited_ops;
}

static const struct vm_operations_struct fidfd_area_ops = {
	.open = fidfd_area_open,
	.fault = fidfd_area_fault,
};

/**
 * fidfd_area_map() - map an area, or the start of it, into user space
 * @vma: the mapping, which must be shared
 * @area: from fidfd_area_alloc(); must last as long as the file
 * @size: as it was allocated
 * @writable: user space may write it
 *
 * Context: An mmap handler, with the mmap lock held.
 * Return: 0, -EINVAL for a private or too long mapping, -EPERM, or -ENOMEM.
 */
int fidfd_area_map(struct vm_area_struct *vma, void *area, size_t size,
		   bool writable)
{
	unsigned long len = vma->vm_end - vma->vm_start;
	unsigned long offset;
	int err = 0;

	if (len > PAGE_ALIGN(size) || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	/* remap_file_pages() gets here from a mapping, without any fd. */
	if (!fidfd_may_share(vma->vm_file))
		return -EPERM;
	if (!writable) {
		if (vma->vm_flags & VM_WRITE)
			return -EPERM;
		vm_flags_clear(vma, VM_MAYWRITE);
	}
	vm_flags_set(vma, VM_DONTEXPAND | VM_WIPEONFORK);
	vma->vm_ops = &fidfd_area_ops;
	vma->vm_private_data = area;

	for (offset = 0; offset < len && !err; offset += PAGE_SIZE)
		err = vm_insert_page(vma, vma->vm_start + offset,
				     fidfd_area_page(area + offset));
	/*
	 * These are ordinary pages. Without this flag fork() leaves them to our
	 * fault handler even if MADV_KEEPONFORK has cleared VM_WIPEONFORK.
	 */
	vm_flags_clear(vma, VM_MIXEDMAP);
	return err;
}

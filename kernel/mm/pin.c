// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Pins the owner's pages for zero-copy transfers, within the owner's
 * locked-memory limit (the budget). A transfer asks for one chunk at a time. A
 * chunk is a byte range of a pin, which is found in the cache (cache.c) or made
 * here. map.c maps the chunks that a device is to move.
 */
#include <linux/backing-dev.h>
#include <linux/magic.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "compat.h"
#include "mm/cache.h"
#include "mm/map.h"
#include "mm/owner.h"
#include "mm/pin.h"
#include "mm/reclaim.h"
#include "mm/region.h"
#include "mm/ubuf.h"

/*
 * If the budget allows fewer pages than this, copying is cheaper than pinning.
 */
#define FIDFD_LEAST_PAGES 4U

/*
 * Adds as much as fits under @limit to @used, from @least to @most. Returns the
 * amount added, or 0 if not even @least fits.
 */
static u32 fidfd_take(atomic64_t *used, s64 limit, u32 least, u32 most)
{
	s64 old = atomic64_read(used), take;

	do {
		take = min_t(s64, most, limit - old);
		if (take < least)
			return 0;
	} while (!atomic64_try_cmpxchg(used, &old, old + take));
	return take;
}

/**
 * fidfd_exposed_charge() - account for pages that stay pinned until a peer acts
 * @mem: the domain's memory
 * @least: fewest pages that are of use
 * @most: pages wanted
 *
 * Such pages may take only half of the budget, so that a slow peer cannot use
 * up all of it.
 *
 * Context: Any context.
 * Return: the pages charged, or 0 if @least do not fit.
 */
u32 fidfd_exposed_charge(struct fidfd_mem *mem, u32 least, u32 most)
{
	return fidfd_take(&mem->space->exposed, mem->budget / 2, least, most);
}

/**
 * fidfd_exposed_uncharge() - undo fidfd_exposed_charge()
 * @mem: the domain's memory
 * @pages: how many pages
 *
 * Context: Any context.
 */
void fidfd_exposed_uncharge(struct fidfd_mem *mem, u32 pages)
{
	atomic64_sub(pages, &mem->space->exposed);
}

/**
 * fidfd_pin_share() - how much one operation should keep exposed at a time
 * @mem: the domain's memory
 *
 * Context: Any context.
 * Return: half of what all may expose, in bytes.
 */
u64 fidfd_pin_share(const struct fidfd_mem *mem)
{
	return (u64)(mem->budget / 4) << PAGE_SHIFT;
}

/**
 * fidfd_pin_budget() - the owner's locked-memory limit
 * @mem: the domain's memory
 *
 * Context: Any context.
 * Return: the pages.
 */
u64 fidfd_pin_budget(const struct fidfd_mem *mem)
{
	return mem->budget;
}

/**
 * fidfd_pin_count() - add pages that a driver has pinned to a domain's statistics
 * @mem: the domain's memory
 * @pages: how many; negative once they are unpinned
 *
 * Context: Any context.
 */
void fidfd_pin_count(struct fidfd_mem *mem, s64 pages)
{
	atomic64_add(pages, &mem->pinned);
}

/*
 * Charges up to @count pages to the budget, evicting idle pins to make room.
 * Returns how many it charged.
 */
static u32 fidfd_charge(struct fidfd_mem *mem, u32 count, bool exposed)
{
	atomic64_t *used = &mem->mm->pinned_vm;
	u32 least = min(count, FIDFD_LEAST_PAGES);
	u32 got;

	count = exposed ? fidfd_exposed_charge(mem, least, count) :
			  min_t(s64, count, mem->budget);
	if (!count)
		return 0;
	do {
		got = fidfd_take(used, mem->budget, count, count);
	} while (!got && fidfd_cache_evict(mem->space));
	if (!got)
		got = fidfd_take(used, mem->budget, least, count);
	if (exposed)
		fidfd_exposed_uncharge(mem, count - got);
	return got;
}

static void fidfd_uncharge(struct fidfd_mem *mem, u32 count, bool exposed)
{
	atomic64_sub(count, &mem->mm->pinned_vm);
	if (exposed)
		fidfd_exposed_uncharge(mem, count);
}

/*
 * Whether the file system must be notified before a page is written. A device's
 * writes would bypass that.
 */
static bool fidfd_vma_tracks_writes(struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED) || !vma->vm_file)
		return false;
	return (vma->vm_ops && vma->vm_ops->page_mkwrite) ||
	       mapping_can_writeback(vma->vm_file->f_mapping);
}

static int fidfd_vma_check(struct vm_area_struct *vma, unsigned int gup_flags)
{
	bool write = gup_flags & FOLL_WRITE;

	if (!vma || !(vma->vm_flags & (write ? VM_WRITE : VM_ACCESS_FLAGS)))
		return -EFAULT;
	if (vma->vm_flags & (VM_IO | VM_PFNMAP))
		return -EOPNOTSUPP;
	if (vma->vm_file &&
	    file_inode(vma->vm_file)->i_sb->s_magic == SECRETMEM_MAGIC)
		return -EOPNOTSUPP;
	if (write && (gup_flags & FOLL_LONGTERM) &&
	    fidfd_vma_tracks_writes(vma))
		return -EOPNOTSUPP;
	return 0;
}

/*
 * Returns how many pages from @addr lie in VMAs that allow pinning, or an errno
 * if the first does not.
 */
static long fidfd_pinnable(unsigned long addr, u32 count,
			   unsigned int gup_flags)
{
	unsigned long at = addr, end = addr + count * PAGE_SIZE;

	while (at < end) {
		struct vm_area_struct *vma = vma_lookup(current->mm, at);
		int err = fidfd_vma_check(vma, gup_flags);

		if (err)
			return at == addr ? err : (long)PFN_DOWN(at - addr);
		at = vma->vm_end;
	}
	return count;
}

/**
 * fidfd_pin_make_room() - prepare for a driver's pinning a range by itself
 * @mem: the domain's memory
 * @addr: the range's user address
 * @len: its length, not zero
 * @write: the device is to write it
 *
 * Refuses the kinds of memory that we would not pin, and evicts idle pins.
 *
 * Context: A thread of the owner's, with no lock. Takes the mmap lock.
 * Return: 0 or -ENOBUFS.
 */
int fidfd_pin_make_room(struct fidfd_mem *mem, u64 addr, u64 len, bool write)
{
	u64 count = PFN_UP(offset_in_page(addr) + len);
	long pinnable;

	if (count > min_t(u64, mem->budget, INT_MAX) ||
	    !access_ok(u64_to_user_ptr(addr), len) ||
	    mmap_read_lock_killable(mem->mm))
		return -ENOBUFS;
	pinnable = fidfd_pinnable(addr & PAGE_MASK, count,
				  FOLL_LONGTERM | (write ? FOLL_WRITE : 0));
	mmap_read_unlock(mem->mm);
	if (pinnable != count)
		return -ENOBUFS;
	while (atomic64_read(&mem->mm->pinned_vm) + count > mem->budget)
		if (!fidfd_cache_evict(mem->space))
			return -ENOBUFS;
	return 0;
}

/**
 * fidfd_pin_present() - pin those of the current mm's pages that need no fault
 * @addr: address of the first page
 * @count: pages wanted
 * @gup_flags: FOLL_WRITE and FOLL_LONGTERM, as needed
 * @pages: gets the pages
 *
 * Context: Process context. May sleep, but only tries the mmap lock.
 * Return: how many leading pages it pinned, which may be 0; -EBUSY if the mmap
 *	lock is taken, memory is short or the task was killed; -EOPNOTSUPP if
 *	this kind of memory cannot be pinned with @gup_flags; or -EFAULT if
 *	@addr is not mapped with the needed access.
 */
long fidfd_pin_present(unsigned long addr, u32 count, unsigned int gup_flags,
		       struct page **pages)
{
	long ret;

	if (!mmap_read_trylock(current->mm))
		return -EBUSY;
	ret = fidfd_pinnable(addr, count, gup_flags);
	if (ret > 0) {
		ret = fidfd_pin_user_pages_nofault(addr, ret, gup_flags, pages);
		if (ret == -EFAULT)
			ret = 0;
		else if (ret == -EINTR || ret == -ENOMEM)
			ret = -EBUSY;
		else if (ret < 0)
			ret = -EOPNOTSUPP;
	}
	mmap_read_unlock(current->mm);
	return ret;
}

/*
 * Whether a pin that fell short at @addr should wait for a fault worker. Some
 * pages cannot be pinned however often they are faulted in: the zero page, a
 * private file's page, one that fork() keeps sharing. So the first miss at an
 * address is recorded. Once any fault has completed since then, the answer is
 * no, and the caller uses the pages that it got.
 */
static bool fidfd_worth_a_fault(struct fidfd_mem *mem, unsigned long addr)
{
	void *now = xa_mk_value(atomic_read(&mem->faults_done) & INT_MAX);
	void *then = xa_load(&mem->misses, PFN_DOWN(addr));

	if (then)
		return then == now;
	if (atomic_inc_return(&mem->miss_count) > FIDFD_MAX_PIN_MISSES) {
		atomic_set(&mem->miss_count, 0);
		xa_destroy(&mem->misses);
		return false;
	}
	return !xa_is_err(xa_store(&mem->misses, PFN_DOWN(addr), now,
				   GFP_KERNEL_ACCOUNT | __GFP_NOWARN));
}

static void fidfd_forget_miss(struct fidfd_mem *mem, unsigned long addr)
{
	if (!xa_empty(&mem->misses) && xa_erase(&mem->misses, PFN_DOWN(addr)))
		atomic_dec(&mem->miss_count);
}

/* Pins some of @count pages at @pin->addr. */
static int fidfd_pin_pages(struct fidfd_pin *pin, u32 count, bool whole)
{
	unsigned int write = fidfd_pin_writable(pin) ? FOLL_WRITE : 0;
	struct fidfd_mem *mem = pin->mem;
	long got;

	got = fidfd_pin_present(pin->addr, count, FOLL_LONGTERM | write,
				pin->dma.pages);
	if (got == -EBUSY && whole)
		return -EAGAIN;
	if (got < 0)
		return got == -EFAULT ? -EFAULT : -ENOBUFS;

	if (got == count) {
		fidfd_forget_miss(mem, pin->addr);
	} else if (whole || fidfd_worth_a_fault(mem, pin->addr)) {
		unpin_user_pages(pin->dma.pages, got);
		return -EAGAIN;
	} else if (!got) {
		return -ENOBUFS;
	}
	pin->dma.count = got;
	atomic64_add(got, &mem->pinned);
	pin->serial = atomic64_add_return(got, &mem->pinned_total);
	return 0;
}

static void fidfd_pins_put(struct fidfd_mem *mem)
{
	/*
	 * The waiter may free @mem at once, but wake_up_var() does not read it.
	 */
	if (atomic_dec_and_test(&mem->pins))
		wake_up_var(&mem->pins);
}

/*
 * Marks the pages dirty. That takes page locks, which the caller of an MMU
 * notifier may hold, so a cached pin does it when it is made and not when it is
 * invalidated. The pages stay dirty, since cleaning one would invalidate the
 * pin first.
 */
static void fidfd_pin_dirty(struct fidfd_pin *pin)
{
	u32 i;

	if (!fidfd_pin_writable(pin))
		return;
	for (i = 0; i < pin->dma.count; i++)
		if (!PageDirty(pin->dma.pages[i]))
			set_page_dirty_lock(pin->dma.pages[i]);
}

/*
 * Unpins by runs of adjacent pages where the scatterlist has joined most of
 * them, so that a huge page takes one call.
 */
static void fidfd_unpin(const struct fidfd_dma_pages *dma)
{
	u32 i;

	if (!dma->sg || dma->unmap_nents > dma->count / 2) {
		unpin_user_pages(dma->pages, dma->count);
		return;
	}
	for (i = 0; i < dma->unmap_nents; i++)
		unpin_user_page_range_dirty_lock(sg_page(&dma->sg[i]),
						 PFN_DOWN(dma->sg[i].length),
						 false);
}

/**
 * fidfd_pin_drop_pages() - unmap, unpin and uncharge the pages of a pin
 * @pin: a pin with no user, whose pages have been dirtied if it is writable
 *
 * Context: Process context. Does not sleep. The cache lock may be held.
 */
void fidfd_pin_drop_pages(struct fidfd_pin *pin)
{
	struct fidfd_mem *mem = pin->mem;

	fidfd_pin_unmap(pin);
	fidfd_unpin(&pin->dma);
	fidfd_uncharge(mem, pin->dma.count, false);
	atomic64_sub(pin->dma.count, &mem->pinned);
	pin->dma.count = 0;
}

/**
 * fidfd_pin_free() - free a pin, and any pages that it still holds
 * @pin: a pin that has no user and is not cached
 *
 * Context: Process context. May sleep. Not from an MMU notifier or a shrinker.
 */
void fidfd_pin_free(struct fidfd_pin *pin)
{
	struct fidfd_mem *mem = pin->mem;
	bool abandoned = pin->abandoned;

	if (pin->dma.count) {
		fidfd_pin_dirty(pin);
		fidfd_pin_drop_pages(pin);
	}
	fidfd_cache_unwatch(pin);
	if (pin->dma.sg)
		mem->dma_ops->free_list(&pin->dma);
	kfree(pin->dma.pages);
	fidfd_reclaim_free(pin);
	if (abandoned)
		fidfd_mem_put(mem);
	else
		fidfd_pins_put(mem);
}

static struct fidfd_pin *fidfd_pin_alloc(struct fidfd_mem *mem,
					 unsigned long addr, u32 count,
					 unsigned int flags)
{
	gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_pin *pin = fidfd_reclaim_alloc(mem->mm, gfp);

	if (!pin)
		return NULL;
	pin->dma.pages = kmalloc_array(count, sizeof(struct page *), gfp);
	if (!pin->dma.pages) {
		fidfd_reclaim_free(pin);
		return NULL;
	}
	pin->dma.dir = flags & FIDFD_PIN_WRITE ? DMA_BIDIRECTIONAL :
						 DMA_TO_DEVICE;
	pin->mem = mem;
	pin->addr = addr & PAGE_MASK;
	INIT_LIST_HEAD(&pin->map_node);
	pin->users = 1;
	pin->exposed = !!(flags & FIDFD_PIN_EXPOSED);
	atomic_inc(&mem->pins);
	return pin;
}

/* Pins the start of @run, and makes the caller the pin's user. */
static struct fidfd_pin *fidfd_pin_create(struct fidfd_mem *mem,
					  const struct fidfd_run *run,
					  unsigned int flags)
{
	u32 count = PFN_UP(offset_in_page(run->addr) + run->len);
	bool exposed = flags & FIDFD_PIN_EXPOSED;
	struct fidfd_pin *pin;
	int err;

	count = fidfd_charge(mem, count, exposed);
	if (!count)
		return ERR_PTR(-ENOBUFS);
	pin = fidfd_pin_alloc(mem, run->addr, count, flags);
	if (!pin) {
		fidfd_uncharge(mem, count, exposed);
		return ERR_PTR(-ENOBUFS);
	}

	fidfd_cache_watch(pin, count);
	err = fidfd_pin_pages(pin, count, flags & FIDFD_PIN_WHOLE);
	fidfd_uncharge(mem, count - pin->dma.count, exposed);
	if (err) {
		fidfd_pin_free(pin);
		return ERR_PTR(err);
	}
	if (fidfd_pin_watched(pin)) {
		fidfd_pin_dirty(pin);
		fidfd_cache_add(pin);
	}
	return pin;
}

static int fidfd_chunk_fill(struct fidfd_mem *mem, const struct fidfd_run *run,
			    unsigned int flags, struct fidfd_chunk *chunk)
{
	struct fidfd_pin *pin;

	pin = fidfd_cache_get(mem, run->addr, run->len, flags);
	if (!pin)
		pin = fidfd_pin_create(mem, run, flags);
	if (IS_ERR(pin))
		return PTR_ERR(pin);

	*chunk = (struct fidfd_chunk){
		.addr = run->addr,
		.len = min_t(u64, run->len, fidfd_pin_end(pin) - run->addr),
		.flags = flags,
		.pages = pin->dma.pages + PFN_DOWN(run->addr - pin->addr),
		.pin = pin,
		.region = run->region,
	};
	return 0;
}

/**
 * fidfd_chunk_pin() - pin the start of a range
 * @mem: the domain's memory
 * @ubuf: the user buffer
 * @offset: where the range starts in @ubuf
 * @len: length of the range, which lies within @ubuf
 * @max_pages: most pages that the chunk may span
 * @flags: FIDFD_PIN_* flags
 * @chunk: filled in on success
 *
 * The chunk is contiguous in user memory, and may be shorter than @len. If it
 * lies in a region, closing the region waits until the chunk is released.
 *
 * Context: Process context, in the owner's mm. May sleep, but never waits for a
 *	page fault, the mmap lock or budget.
 * Return: 0; -ENOBUFS if there is no budget or this memory cannot be pinned, so
 *	that the caller must copy; or an error as from fidfd_ubuf_read().
 */
int fidfd_chunk_pin(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, u32 len, u32 max_pages, unsigned int flags,
		    struct fidfd_chunk *chunk)
{
	struct fidfd_run run = fidfd_ubuf_run(ubuf, offset, len);
	int err;

	max_pages = min_t(u32, max_pages, PFN_UP(FIDFD_MAX_CHUNK));
	if (!max_pages)
		return -ENOBUFS;
	run.len = min_t(u32, run.len,
			max_pages * PAGE_SIZE - offset_in_page(run.addr));
	err = fidfd_run_enter(mem, &run);
	if (err)
		return err;

	err = -ENOBUFS;
	if (atomic_inc_not_zero(&mem->pins)) {
		err = fidfd_chunk_fill(mem, &run, flags, chunk);
		fidfd_pins_put(mem);
	}
	if (err)
		fidfd_region_leave(run.region);
	return err;
}

/**
 * fidfd_chunk_release() - unpin a chunk that no device or peer uses any more
 * @chunk: a pinned chunk
 *
 * Context: Process context, in any mm. May sleep.
 */
void fidfd_chunk_release(struct fidfd_chunk *chunk)
{
	if (chunk->dev)
		fidfd_chunk_unmap(chunk);
	fidfd_cache_put(chunk->pin, chunk->flags);
	fidfd_region_leave(chunk->region);
	chunk->pin = NULL;
}

/**
 * fidfd_chunk_abandon() - stop waiting for a chunk that the device still owns
 * @chunk: a mapped chunk
 *
 * The chunk stays pinned, mapped and charged until it is released, but closing
 * its region or detaching its domain no longer waits for it.
 *
 * Context: Process context. Does not sleep. Takes the cache lock.
 */
void fidfd_chunk_abandon(struct fidfd_chunk *chunk)
{
	struct fidfd_mem *mem = chunk->pin->mem;

	fidfd_region_leave(chunk->region);
	chunk->region = NULL;
	fidfd_chunk_disown(chunk);
	if (fidfd_cache_abandon(chunk->pin)) {
		refcount_inc(&mem->refs);
		fidfd_pins_put(mem);
	}
}

/**
 * fidfd_pins_detach() - empty the cache, and wait for the remaining pins
 * @mem: the domain's memory
 *
 * Those pins are in use by transfers, or are being evicted by another domain of
 * the process. Abandoned pins are not waited for.
 *
 * Context: Process context. May sleep. Called once.
 */
void fidfd_pins_detach(struct fidfd_mem *mem)
{
	fidfd_cache_empty(&mem->cache);
	fidfd_pins_put(mem);
	wait_var_event(&mem->pins, !atomic_read(&mem->pins));
}

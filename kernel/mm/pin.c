// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Pins the owner's pages for the device, within the owner's lock limit. */
#include <linux/backing-dev.h>
#include <linux/magic.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "compat.h"
#include "mm/internal.h"

/* Below this a shortened piece costs more than copying it. */
#define FIDFD_LEAST_PAGES 4U

/* Adds from @least to @most to @used without passing @limit; else returns 0. */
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

u32 fidfd_offer_charge(struct fidfd_mem *mem, u32 least, u32 most)
{
	return fidfd_take(&mem->space->offered, mem->budget / 2, least, most);
}

void fidfd_offer_uncharge(struct fidfd_mem *mem, u32 pages)
{
	atomic64_sub(pages, &mem->space->offered);
}

/* Returns how many of @count pages may be pinned, evicting to make room. */
static u32 fidfd_charge(struct fidfd_mem *mem, u32 count, bool offered)
{
	atomic64_t *used = &mem->mm->pinned_vm;
	u32 least = min(count, FIDFD_LEAST_PAGES);
	u32 got;

	count = offered ? fidfd_offer_charge(mem, least, count) :
			  min_t(s64, count, mem->budget);
	if (!count)
		return 0;
	do {
		got = fidfd_take(used, mem->budget, count, count);
	} while (!got && fidfd_cache_evict(mem->space));
	if (!got)
		got = fidfd_take(used, mem->budget, least, count);
	if (offered)
		fidfd_offer_uncharge(mem, count - got);
	return got;
}

static void fidfd_uncharge(struct fidfd_mem *mem, u32 count, bool offered)
{
	atomic64_sub(count, &mem->mm->pinned_vm);
	if (offered)
		fidfd_offer_uncharge(mem, count);
}

/* A file system must hear of each store, and a device would tell it of none. */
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

/* How many pages at @addr lie in mappings that may be pinned, or why none. */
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

long fidfd_pin_present(unsigned long addr, u32 count, unsigned int gup_flags,
		       struct page **pages)
{
	long ret;

	if (!mmap_read_trylock(current->mm))
		return -EBUSY;
	ret = fidfd_pinnable(addr, count, gup_flags);
	if (ret > 0) {
		ret = fidfd_pin_user_pages(addr, ret, gup_flags | FOLL_NOFAULT,
					   pages);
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
 * Some pages miss however often they are faulted in: the zero page, a private
 * file's page, one that fork() keeps sharing. So a pin at one address goes to
 * the fault worker once, and after that makes do with what it finds.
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
static int fidfd_pin_pages(struct fidfd_pin *pin, u32 count)
{
	unsigned int write = fidfd_pin_writable(pin) ? FOLL_WRITE : 0;
	struct fidfd_mem *mem = pin->mem;
	long got;

	got = fidfd_pin_present(pin->addr, count, FOLL_LONGTERM | write,
				pin->dma.pages);
	if (got < 0)
		return got == -EFAULT ? -EFAULT : -ENOBUFS;

	if (got == count) {
		fidfd_forget_miss(mem, pin->addr);
	} else if (fidfd_worth_a_fault(mem, pin->addr)) {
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
	/* The waiter may free @mem at once; waking only hashes the address. */
	if (atomic_dec_and_test(&mem->pins))
		wake_up_var(&mem->pins);
}

/*
 * This takes page locks, which the monitor's caller may hold. So a cached pin
 * does it beforehand: nothing cleans the pages of an idle pin, since that would
 * go through the monitor first.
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

/* A huge page takes one step, where the mapping has joined its parts. */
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

void fidfd_pin_drop_pages(struct fidfd_pin *pin)
{
	struct fidfd_mem *mem = pin->mem;

	fidfd_dma_unmap_pages(mem->ibdev, &pin->dma);
	fidfd_unpin(&pin->dma);
	fidfd_uncharge(mem, pin->dma.count, false);
	atomic64_sub(pin->dma.count, &mem->pinned);
	pin->dma.count = 0;
}

void fidfd_pin_free(struct fidfd_pin *pin)
{
	struct fidfd_mem *mem = pin->mem;
	bool abandoned = pin->abandoned;

	if (pin->dma.count) {
		fidfd_pin_dirty(pin);
		fidfd_pin_drop_pages(pin);
	}
	fidfd_cache_unwatch(pin);
	fidfd_dma_free_list(&pin->dma);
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
	pin->users = 1;
	pin->offers = !!(flags & FIDFD_PIN_OFFERED);
	atomic_inc(&mem->pins);
	return pin;
}

/* Pins the start of @run, and makes the caller the pin's user. */
static struct fidfd_pin *fidfd_pin_create(struct fidfd_mem *mem,
					  const struct fidfd_run *run,
					  unsigned int flags)
{
	u32 count = PFN_UP(offset_in_page(run->addr) + run->len);
	bool offered = flags & FIDFD_PIN_OFFERED;
	struct fidfd_pin *pin;
	int err;

	count = fidfd_charge(mem, count, offered);
	if (!count)
		return ERR_PTR(-ENOBUFS);
	pin = fidfd_pin_alloc(mem, run->addr, count, flags);
	if (!pin) {
		fidfd_uncharge(mem, count, offered);
		return ERR_PTR(-ENOBUFS);
	}

	fidfd_cache_watch(pin, count);
	err = fidfd_pin_pages(pin, count);
	fidfd_uncharge(mem, count - pin->dma.count, offered);
	if (err) {
		fidfd_pin_free(pin);
		return ERR_PTR(err);
	}
	if (fidfd_cache_watching(pin)) {
		fidfd_pin_dirty(pin);
		fidfd_dma_keep_pages(mem->ibdev, &pin->dma);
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

	chunk->addr = run->addr;
	chunk->len = min_t(u64, run->len, fidfd_pin_end(pin) - run->addr);
	chunk->flags = flags;
	if (fidfd_dma_lend(mem->ibdev, &pin->dma, run->addr - pin->addr,
			   chunk)) {
		chunk->sg = NULL;
		fidfd_cache_put(pin, flags);
		return -ENOBUFS;
	}
	chunk->mapping = pin->dma.sg ? pin->serial : 0;
	chunk->pin = pin;
	chunk->region = run->region;
	return 0;
}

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

void fidfd_chunk_release(struct fidfd_chunk *chunk)
{
	fidfd_dma_recall(chunk->pin->mem->ibdev, &chunk->pin->dma, chunk);
	fidfd_cache_put(chunk->pin, chunk->flags);
	fidfd_region_leave(chunk->region);
	chunk->pin = NULL;
}

void fidfd_chunk_abandon(struct fidfd_chunk *chunk)
{
	struct fidfd_mem *mem = chunk->pin->mem;

	fidfd_region_leave(chunk->region);
	chunk->region = NULL;
	if (fidfd_cache_abandon(chunk->pin)) {
		refcount_inc(&mem->refs);
		fidfd_pins_put(mem);
	}
}

/* What remains after the cache is in flight, or another domain is evicting. */
void fidfd_pins_detach(struct fidfd_mem *mem)
{
	fidfd_cache_empty(&mem->cache);
	fidfd_pins_put(mem);
	wait_var_event(&mem->pins, !atomic_read(&mem->pins));
}

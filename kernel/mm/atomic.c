// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Carries out peers' atomic operations on the owner's memory; alu.c computes
 * the new values. An element of up to 8 bytes is changed by the CPU's
 * compare-and-swap, so the change is atomic against every peer and every
 * process that maps the page. One of 16 bytes (a wide element) is changed under
 * a lock, so it is atomic only against peers.
 */
#include <linux/highmem.h>
#include <linux/pagemap.h>

#include "compat.h"
#include "mm/alu.h"
#include "mm/atomic.h"
#include "mm/pin.h"
#include "mm/region.h"
#include "mm/ubuf.h"

/* A process that keeps changing the element must not hold up progress. */
#define FIDFD_CMPXCHG_TRIES 256

#define FIDFD_WIDE sizeof(__uint128_t)
#define FIDFD_WIDE_LOCKS 64

/* Each guards the wide elements whose physical address hashes to it. */
static spinlock_t fidfd_wide_locks[FIDFD_WIDE_LOCKS];

/**
 * struct fidfd_cell - where an element is
 * @user: its user address, if the CPU can swap there
 * @mapped: else its address in a pinned page
 * @lock: guards a wide element
 * @size: its size
 */
struct fidfd_cell {
	void __user *user;
	void *mapped;
	spinlock_t *lock; /* see above */
	u32 size;
};

static int fidfd_user_load(void __user *ptr, u32 size, u64 *word)
{
	switch (size) {
	case 1:
		return __get_user(*word, (u8 __user *)ptr);
	case 2:
		return __get_user(*word, (u16 __user *)ptr);
	case 4:
		return __get_user(*word, (u32 __user *)ptr);
	}
	return __get_user(*word, (u64 __user *)ptr);
}

static int fidfd_user_swap(void __user *ptr, u32 size, u64 old, u64 word)
{
	u32 old32 = old;
	u16 old16 = old;
	u8 old8 = old;

	switch (size) {
	case 1:
		return fidfd_cmpxchg_user((u8 __user *)ptr, &old8, word);
	case 2:
		return fidfd_cmpxchg_user((u16 __user *)ptr, &old16, word);
	case 4:
		return fidfd_cmpxchg_user((u32 __user *)ptr, &old32, word);
	}
	return fidfd_cmpxchg_user((u64 __user *)ptr, &old, word);
}

static __uint128_t fidfd_mapped_load(const struct fidfd_cell *cell)
{
	__uint128_t value;

	switch (cell->size) {
	case 1:
		return READ_ONCE(*(u8 *)cell->mapped);
	case 2:
		return READ_ONCE(*(u16 *)cell->mapped);
	case 4:
		return READ_ONCE(*(u32 *)cell->mapped);
	case 8:
		return READ_ONCE(*(u64 *)cell->mapped);
	}
	spin_lock(cell->lock);
	value = *(__uint128_t *)cell->mapped;
	spin_unlock(cell->lock);
	return value;
}

static bool fidfd_mapped_swap(const struct fidfd_cell *cell, __uint128_t old,
			      __uint128_t value)
{
	bool same;

	switch (cell->size) {
	case 1:
		return cmpxchg((u8 *)cell->mapped, old, value) == old;
	case 2:
		return cmpxchg((u16 *)cell->mapped, old, value) == old;
	case 4:
		return cmpxchg((u32 *)cell->mapped, old, value) == old;
	case 8:
		return cmpxchg((u64 *)cell->mapped, old, value) == old;
	}
	spin_lock(cell->lock);
	same = *(__uint128_t *)cell->mapped == old;
	if (same)
		*(__uint128_t *)cell->mapped = value;
	spin_unlock(cell->lock);
	return same;
}

static int fidfd_cell_load(const struct fidfd_cell *cell, __uint128_t *value)
{
	u64 word;
	int err;

	if (cell->mapped) {
		*value = fidfd_mapped_load(cell);
		return 0;
	}
	err = fidfd_user_load(cell->user, cell->size, &word);
	*value = word;
	return err;
}

/* Gives 0 if it stored @value, 1 if @old was out of date, or -EFAULT. */
static int fidfd_cell_swap(const struct fidfd_cell *cell, __uint128_t old,
			   __uint128_t value)
{
	if (cell->mapped)
		return !fidfd_mapped_swap(cell, old, value);
	return fidfd_user_swap(cell->user, cell->size, old, value);
}

static __uint128_t fidfd_value_get(const void *vector, u32 offset, u32 size)
{
	__le64 words[2] = {};

	memcpy(words, vector + offset, size);
	return (__uint128_t)le64_to_cpu(words[1]) << 64 | le64_to_cpu(words[0]);
}

static void fidfd_value_put(void *vector, u32 offset, u32 size,
			    __uint128_t value)
{
	__le64 words[2] = { cpu_to_le64((u64)value),
			    cpu_to_le64((u64)(value >> 64)) };

	memcpy(vector + offset, words, size);
}

/*
 * Stores even an unchanged value, so that the operation always fails on a
 * read-only page. Returns as fidfd_cell_swap() does.
 */
static int fidfd_cell_change(const struct fidfd_cell *cell,
			     const struct fidfd_atomic *atomic,
			     __uint128_t *old)
{
	__uint128_t operand, compare = 0;
	int tries, ret = 1;

	operand = fidfd_value_get(atomic->operand, atomic->done, cell->size);
	if (atomic->op >= FIDFD_ATOMIC_CSWAP)
		compare = fidfd_value_get(atomic->compare, atomic->done,
					  cell->size);

	for (tries = 0; tries < FIDFD_CMPXCHG_TRIES && ret > 0; tries++) {
		ret = fidfd_cell_load(cell, old);
		if (!ret)
			ret = fidfd_cell_swap(cell, *old,
					      fidfd_alu(atomic->type,
							atomic->op, *old,
							operand, compare));
	}
	return ret;
}

static int fidfd_cell_apply(const struct fidfd_cell *cell,
			    struct fidfd_atomic *atomic)
{
	__uint128_t old;

	if (atomic->op == FIDFD_ATOMIC_READ ?
		    fidfd_cell_load(cell, &old) :
		    fidfd_cell_change(cell, atomic, &old))
		return -EAGAIN;
	if (atomic->result)
		fidfd_value_put(atomic->result, atomic->done, cell->size, old);
	atomic->done += cell->size;
	return 0;
}

static int fidfd_apply_direct(const struct fidfd_run *run, u32 size,
			      struct fidfd_atomic *atomic)
{
	struct fidfd_cell cell = { .size = size };
	int err = 0;
	u32 at;

	pagefault_disable();
	for (at = 0; at < run->len && !err; at += size) {
		cell.user = (void __user *)(run->addr + at);
		err = fidfd_cell_apply(&cell, atomic);
	}
	pagefault_enable();
	return err;
}

static int fidfd_apply_page(struct page *page, u32 offset, u32 len, u32 size,
			    struct fidfd_atomic *atomic)
{
	struct fidfd_cell cell = { .size = size };
	void *base = kmap_local_page(page);
	int err = 0;
	u32 at;

	for (at = offset; at < offset + len && !err; at += size) {
		u64 hash = page_to_pfn(page) + at / FIDFD_WIDE;

		cell.mapped = base + at;
		cell.lock = &fidfd_wide_locks[hash % FIDFD_WIDE_LOCKS];
		err = fidfd_cell_apply(&cell, atomic);
	}
	kunmap_local(base);
	flush_dcache_page(page);
	return err;
}

/*
 * Applies @atomic to the part of @run on its first page, through a kernel
 * mapping. The page is pinned so briefly that it is not charged to the budget.
 */
static int fidfd_apply_pinned(const struct fidfd_run *run, u32 size,
			      struct fidfd_atomic *atomic)
{
	bool write = atomic->op != FIDFD_ATOMIC_READ, file;
	u32 offset = offset_in_page(run->addr);
	struct page *page;
	long ret;

	ret = fidfd_pin_present(run->addr & PAGE_MASK, 1,
				write ? FOLL_WRITE : 0, &page);
	if (ret != 1)
		return !ret || ret == -EBUSY ? -EAGAIN : -EFAULT;

	/* Dirtying a file page needs its lock, which may be held for long. */
	file = write && !folio_test_swapbacked(page_folio(page));
	if (file && !trylock_page(page)) {
		unpin_user_page(page);
		return -EAGAIN;
	}
	ret = fidfd_apply_page(page, offset,
			       min_t(u32, run->len, PAGE_SIZE - offset), size,
			       atomic);
	if (file) {
		set_page_dirty(page);
		unlock_page(page);
	}
	unpin_user_pages_dirty_lock(&page, 1, write && !file);
	return ret;
}

static bool fidfd_atomic_aligned(const struct fidfd_ubuf *ubuf, u32 size)
{
	struct fidfd_run run;
	u32 at;

	for (at = 0; at < ubuf->len; at += run.len) {
		run = fidfd_ubuf_run(ubuf, at, ubuf->len - at);
		if (!IS_ALIGNED(run.addr | run.len, size))
			return false;
	}
	return true;
}

/**
 * fidfd_atomic_apply() - apply an operation to each element of a buffer
 * @mem: the domain's memory
 * @ubuf: the target
 * @atomic: the operation, which fidfd_atomic_ops() allows for its type
 *
 * Each element is changed atomically. After -EAGAIN, another call resumes at
 * @atomic->done.
 *
 * Context: Process context, in the owner's mm. May sleep, but takes no page
 *	fault.
 * Return: 0; -EINVAL, with nothing changed, if @ubuf is longer than
 *	FIDFD_MAX_ATOMIC or an element is misaligned or split between ranges; or
 *	an error as from fidfd_ubuf_read(). -EAGAIN may also mean contention.
 */
int fidfd_atomic_apply(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		       struct fidfd_atomic *atomic)
{
	u32 size = fidfd_atomic_size(atomic->type);
	int err = 0;

	if (!size || ubuf->len > FIDFD_MAX_ATOMIC ||
	    !fidfd_atomic_aligned(ubuf, size))
		return -EINVAL;

	while (atomic->done < ubuf->len && !err) {
		struct fidfd_run run;

		run = fidfd_ubuf_run(ubuf, atomic->done,
				     ubuf->len - atomic->done);
		err = fidfd_run_enter(mem, &run);
		if (err)
			break;
		if (FIDFD_CAN_CMPXCHG_USER && size < FIDFD_WIDE)
			err = fidfd_apply_direct(&run, size, atomic);
		else
			err = fidfd_apply_pinned(&run, size, atomic);
		fidfd_region_leave(run.region);
	}
	return err;
}

/**
 * fidfd_atomic_init() - set up the locks of wide elements
 *
 * Context: Module load.
 */
void fidfd_atomic_init(void)
{
	int i;

	for (i = 0; i < FIDFD_WIDE_LOCKS; i++)
		spin_lock_init(&fidfd_wide_locks[i]);
}

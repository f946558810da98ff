// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Walks user buffers (struct fidfd_ubuf), and copies to and from them without
 * taking a page fault. On a missing page the caller starts a fault (fault.c),
 * and copies again when that is done.
 */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "mm/mem.h"
#include "mm/region.h"
#include "mm/ubuf.h"

/**
 * fidfd_ubuf_run() - find the contiguous user memory at an offset
 * @ubuf: the user buffer
 * @offset: where the range starts in @ubuf
 * @len: length of the range, which is not empty and lies within @ubuf
 *
 * Context: Any context.
 * Return: the longest run at @offset, of 1 to @len bytes.
 */
struct fidfd_run fidfd_ubuf_run(const struct fidfd_ubuf *ubuf, u64 offset,
				u32 len)
{
	struct fidfd_run run;
	u32 i;

	for (i = 0; i + 1 < ubuf->count && offset >= ubuf->seg[i].len; i++)
		offset -= ubuf->seg[i].len;

	run.addr = ubuf->seg[i].addr + offset;
	run.len = min_t(u64, len, ubuf->seg[i].len - offset);
	run.region = ubuf->seg[i].region;
	if (run.region)
		fidfd_region_resolve(&run);
	return run;
}

static __always_inline bool fidfd_reachable(const struct fidfd_mem *mem,
					    unsigned long addr, u32 len)
{
	return current->mm == mem->mm && access_ok((void __user *)addr, len);
}

/**
 * fidfd_run_enter() - check a run before it is accessed
 * @mem: the domain's memory
 * @run: from fidfd_ubuf_run()
 *
 * On success, closing the run's region waits for fidfd_region_leave().
 *
 * Context: Process context. Does not sleep.
 * Return: 0, -EFAULT if the run is not user memory or current->mm is not the
 *	owner's, or -EKEYREJECTED if its region has been closed.
 */
int fidfd_run_enter(struct fidfd_mem *mem, const struct fidfd_run *run)
{
	/* Only a caller that strays beyond its buffer gets an empty run. */
	if (WARN_ON_ONCE(!run->len))
		return -EFAULT;
	if (!fidfd_reachable(mem, run->addr, run->len))
		return -EFAULT;
	return fidfd_region_enter(run->region) ? 0 : -EKEYREJECTED;
}

static __always_inline int fidfd_copy_nofault(unsigned long addr, void *buf,
					      u32 len, bool write)
{
	void __user *user = (void __user *)addr;
	unsigned long left;

	/* As in copy_from_user(): do not speculate past access_ok(). */
	barrier_nospec();
	pagefault_disable();
	if (write)
		left = __copy_to_user_inatomic(user, buf, len);
	else
		left = __copy_from_user_inatomic(buf, user, len);
	pagefault_enable();
	return left ? -EAGAIN : 0;
}

static noinline int fidfd_copy_runs(struct fidfd_mem *mem,
				    const struct fidfd_ubuf *ubuf, u64 offset,
				    void *buf, u32 len, bool write)
{
	while (len) {
		struct fidfd_run run = fidfd_ubuf_run(ubuf, offset, len);
		int err = fidfd_run_enter(mem, &run);

		if (err)
			return err;
		err = fidfd_copy_nofault(run.addr, buf, run.len, write);
		fidfd_region_leave(run.region);
		if (err)
			return err;
		offset += run.len;
		buf += run.len;
		len -= run.len;
	}
	return 0;
}

/*
 * The fast path is for one valid range outside any region, which nearly every
 * message is.
 */
static __always_inline int fidfd_copy(struct fidfd_mem *mem,
				      const struct fidfd_ubuf *ubuf, u64 offset,
				      void *buf, u32 len, bool write)
{
	unsigned long addr = ubuf->seg[0].addr + offset;

	if (likely(ubuf->count == 1 && !ubuf->seg[0].region &&
		   fidfd_reachable(mem, addr, len)))
		return fidfd_copy_nofault(addr, buf, len, write);
	return fidfd_copy_runs(mem, ubuf, offset, buf, len, write);
}

/**
 * fidfd_ubuf_read() - copy from a user buffer without a page fault
 * @mem: the domain's memory
 * @ubuf: the user buffer
 * @offset: where the range starts in @ubuf
 * @dst: kernel buffer of @len bytes
 * @len: length of the range, which lies within @ubuf
 *
 * Context: Process context, in the owner's mm. Does not sleep.
 * Return: 0; -EAGAIN if a page is missing, and part may have been copied;
 *	-EFAULT if the range can never be valid or current->mm is not the
 *	owner's; or -EKEYREJECTED if a region has been closed.
 */
int fidfd_ubuf_read(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, void *dst, u32 len)
{
	return fidfd_copy(mem, ubuf, offset, dst, len, false);
}

/**
 * fidfd_ubuf_write() - copy to a user buffer without a page fault
 * @mem: the domain's memory
 * @ubuf: the user buffer
 * @offset: where the range starts in @ubuf
 * @src: kernel buffer of @len bytes
 * @len: length of the range, which lies within @ubuf
 *
 * Context: Process context, in the owner's mm. Does not sleep.
 * Return: as fidfd_ubuf_read().
 */
int fidfd_ubuf_write(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		     u64 offset, const void *src, u32 len)
{
	return fidfd_copy(mem, ubuf, offset, (void *)src, len, true);
}

/**
 * fidfd_user_read() - copy from one range of user addresses without a page fault
 * @mem: the domain's memory
 * @addr: where the range starts
 * @dst: kernel buffer of @len bytes, whose bounds the caller has checked in place
 *	of hardened usercopy
 * @len: length of the range
 *
 * Context: Process context, in the owner's mm. Does not sleep.
 * Return: as fidfd_ubuf_read().
 */
int fidfd_user_read(struct fidfd_mem *mem, u64 addr, void *dst, u32 len)
{
	unsigned long left;

	if (unlikely(!fidfd_reachable(mem, addr, len)))
		return -EFAULT;
	pagefault_disable();
	left = fidfd_copy_from_user(dst, u64_to_user_ptr(addr), len);
	pagefault_enable();
	return left ? -EAGAIN : 0;
}

/**
 * fidfd_user_write() - copy to one range of user addresses without a page fault
 * @mem: the domain's memory
 * @addr: where the range starts
 * @src: kernel buffer of @len bytes, whose bounds the caller has checked in place
 *	of hardened usercopy
 * @len: length of the range
 *
 * Context: Process context, in the owner's mm. Does not sleep.
 * Return: as fidfd_ubuf_read().
 */
int fidfd_user_write(struct fidfd_mem *mem, u64 addr, const void *src, u32 len)
{
	unsigned long left;

	if (unlikely(!fidfd_reachable(mem, addr, len)))
		return -EFAULT;
	pagefault_disable();
	left = fidfd_copy_to_user(u64_to_user_ptr(addr), src, len);
	pagefault_enable();
	return left ? -EAGAIN : 0;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Copies to and from the owner's memory that never take a page fault. */
#include <linux/nospec.h>
#include <linux/uaccess.h>

#include "mm/internal.h"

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

/* Nearly every message has one good range; all else takes the general way. */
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

int fidfd_ubuf_read(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, void *dst, u32 len)
{
	return fidfd_copy(mem, ubuf, offset, dst, len, false);
}

int fidfd_ubuf_write(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		     u64 offset, const void *src, u32 len)
{
	return fidfd_copy(mem, ubuf, offset, (void *)src, len, true);
}

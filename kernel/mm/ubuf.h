/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Walking a user buffer run by run (ubuf.c). Private to mm/. */
#ifndef FIDFD_MM_UBUF_H
#define FIDFD_MM_UBUF_H

#include "mm/memory.h"

/**
 * struct fidfd_run - contiguous user memory
 * @addr: its first byte
 * @len: its length
 * @region: the region that it lies in, if any
 */
struct fidfd_run {
	unsigned long addr;
	u32 len;
	struct fidfd_region *region;
};

struct fidfd_run fidfd_ubuf_run(const struct fidfd_ubuf *ubuf, u64 offset,
				u32 len);
int fidfd_run_enter(struct fidfd_mem *mem, const struct fidfd_run *run);

#endif

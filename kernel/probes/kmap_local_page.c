// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A page can be mapped for one thread. */
#include <linux/highmem.h>

static void __maybe_unused probe(struct page *page)
{
	kunmap_local(kmap_local_page(page));
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* pin_user_pages() can also return each page's mapping. */
#include <linux/mm.h>

static long __maybe_unused probe(struct page **pages)
{
	return pin_user_pages(0, 1, 0, pages, NULL);
}

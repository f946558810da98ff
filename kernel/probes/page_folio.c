// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* There are folios. */
#include <linux/mm.h>

static void __maybe_unused probe(struct page *page)
{
	folio_test_swapbacked(page_folio(page));
}

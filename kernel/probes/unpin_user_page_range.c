// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Adjacent pages can be unpinned in one call. */
#include <linux/mm.h>

static void __maybe_unused probe(struct page *page)
{
	unpin_user_page_range_dirty_lock(page, 1, false);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* del_timer_sync() has its newer name. */
#include <linux/timer.h>

static void __maybe_unused probe(struct timer_list *timer)
{
	timer_delete_sync(timer);
}

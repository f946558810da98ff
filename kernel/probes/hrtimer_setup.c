// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* hrtimer_init() has been replaced by a call that also takes the function. */
#include <linux/hrtimer.h>

static void __maybe_unused probe(struct hrtimer *timer)
{
	hrtimer_setup(timer, NULL, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
}

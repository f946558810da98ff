/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The CPU time that a worker spends on one owner's behalf. */
#ifndef FIDFD_CORE_STOPWATCH_H
#define FIDFD_CORE_STOPWATCH_H

#include <linux/sched.h>
#include <linux/sched/clock.h>

struct fidfd_stopwatch {
	u64 clock;
	u64 runtime;
	unsigned long switches;
};

static inline void fidfd_stopwatch_start(struct fidfd_stopwatch *watch)
{
	watch->switches = current->nvcsw + current->nivcsw;
	watch->runtime = current->se.sum_exec_runtime;
	watch->clock = local_clock();
}

/*
 * The scheduler's own sum moves only at ticks and switches, so it misses short
 * work. The clock is exact unless the worker has been off its CPU.
 */
static inline u64 fidfd_stopwatch_read(const struct fidfd_stopwatch *watch)
{
	s64 elapsed = local_clock() - watch->clock;

	if (current->nvcsw + current->nivcsw == watch->switches)
		return elapsed;
	return clamp_t(s64, elapsed, 0,
		       current->se.sum_exec_runtime - watch->runtime);
}

#endif

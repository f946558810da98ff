// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The scheduler throttles a task only as it returns to user space. */
#include <linux/sched.h>

static void __maybe_unused probe(struct task_struct *task)
{
	task->sched_throttle_work.next = NULL;
}

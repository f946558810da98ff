// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A task's futex state is a struct of its own. */
#include <linux/mutex.h>
#include <linux/sched.h>

static void __maybe_unused probe(struct task_struct *task)
{
	mutex_unlock(&task->futex.exit_mutex);
}

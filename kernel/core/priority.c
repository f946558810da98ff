// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The scheduling priority of a domain's workers. A program may spin on a counter
 * or on its memory, waiting for work that only a worker can do. So workers must be
 * able to preempt it, even if it is a real-time thread.
 *
 * Nothing tells a module that a thread's priority has changed. A real-time thread
 * raises the workers when it calls in, and each worker looks again when it runs.
 * There is no lock: the next look corrects the loser of a race.
 */
#include <linux/pid_namespace.h>
#include <uapi/linux/sched/types.h>

#include "compat.h"
#include "core/priority.h"

/* 0 unless @pid is a real-time thread in the owner's address space. */
static u32 fidfd_priority_of(const struct fidfd_watch *watch, struct pid *pid)
{
	struct task_struct *task = pid_task(pid, PIDTYPE_PID);

	if (!task || READ_ONCE(task->mm) != watch->mm)
		return 0;
	return READ_ONCE(task->rt_priority);
}

static u32 fidfd_owner_priority(const struct fidfd_watch *watch)
{
	pid_t caller = READ_ONCE(watch->rt_caller);
	u32 priority;

	rcu_read_lock();
	priority = fidfd_priority_of(watch, watch->opener);
	if (caller) {
		struct pid *pid = find_pid_ns(caller, &init_pid_ns);

		priority = max(priority, fidfd_priority_of(watch, pid));
	}
	rcu_read_unlock();
	return priority;
}

static int fidfd_worker_nice(const struct fidfd_worker *worker)
{
	return worker->role == FIDFD_WORKER_FAULTS ? 0 : MIN_NICE;
}

/**
 * fidfd_priority_update() - put a worker's thread just above its owner
 * @worker: the worker
 * @task: its thread
 *
 * Context: Process context. May sleep.
 */
void fidfd_priority_update(struct fidfd_worker *worker,
			   struct task_struct *task)
{
	u32 owner = fidfd_owner_priority(worker->watch);
	u32 priority = owner ? fidfd_rt_priority(owner + 1) : 0;

	if (READ_ONCE(task->rt_priority) != priority) {
		const struct sched_attr attr = {
			.sched_policy = priority ? SCHED_FIFO : SCHED_NORMAL,
			.sched_priority = priority,
			.sched_nice = fidfd_worker_nice(worker),
		};

		sched_setattr_nocheck(task, &attr);
	}
}

/**
 * fidfd_priority_init() - give a worker's new thread its first priority
 * @worker: the worker
 * @task: its thread, which has not run yet
 *
 * Context: Process context. May sleep.
 */
void fidfd_priority_init(struct fidfd_worker *worker, struct task_struct *task)
{
	set_user_nice(task, fidfd_worker_nice(worker));
	fidfd_priority_update(worker, task);
}

/**
 * fidfd_priority_note_caller() - have the workers follow the caller's priority
 * @watch: the domain's watch; unchanged if they follow a higher one
 *
 * Context: A real-time thread of the owner's.
 */
void fidfd_priority_note_caller(struct fidfd_watch *watch)
{
	if (current->rt_priority > fidfd_owner_priority(watch))
		WRITE_ONCE(watch->rt_caller, current->pid);
}

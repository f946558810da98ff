// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Moves a kernel thread into a process's cgroups, and out again. A move waits for
 * an RCU grace period, so it must be rare. It also holds cgroup_mutex, so a thread
 * never moves itself: it could be throttled before it unlocks.
 */
#include <linux/cgroup.h>
#include <linux/umh.h>

#include "compat.h"
#include "core/cgroup.h"
#include "core/workqueue.h"

/**
 * fidfd_cgroup_same() - compare the cgroups of two tasks
 * @a: one task
 * @b: the other
 *
 * Context: Any context.
 * Return: true if they are in the same cgroup of every hierarchy.
 */
bool fidfd_cgroup_same(struct task_struct *a, struct task_struct *b)
{
#ifdef CONFIG_CGROUPS
	return rcu_access_pointer(a->cgroups) == rcu_access_pointer(b->cgroups);
#else
	return true;
#endif
}

/**
 * fidfd_cgroup_freezing() - ask whether a task's cgroup is to be frozen
 * @task: the task
 *
 * Context: Any context.
 * Return: true while cgroup.freeze is set there, or in an ancestor.
 */
bool fidfd_cgroup_freezing(struct task_struct *task)
{
	bool freezing = false;

#ifdef CONFIG_CGROUPS
	rcu_read_lock();
	freezing = test_bit(CGRP_FREEZE, &task_dfl_cgroup(task)->flags);
	rcu_read_unlock();
#endif
	return freezing;
}

#ifdef CONFIG_CFS_BANDWIDTH
/* No export gives a quota, but the files of cgroup v1 can be read for v2 too. */
static u64 fidfd_css_earn_ns(struct cgroup_subsys_state *css, u64 cpu_ns)
{
	struct cftype *file;
	u64 period = 0;
	s64 quota = 0;

	for (file = css->ss->legacy_cftypes; file && *file->name; file++) {
		if (!strcmp(file->name, "cfs_quota_us") && file->read_s64)
			quota = file->read_s64(css, file);
		if (!strcmp(file->name, "cfs_period_us") && file->read_u64)
			period = file->read_u64(css, file);
	}
	return quota > 0 ? div64_u64(cpu_ns * period, quota) : 0;
}
#endif

/**
 * fidfd_cgroup_earn_ns() - ask how long the caller's CPU quota takes to cover a run
 * @cpu_ns: the run's CPU time
 *
 * Context: Process context. Does not sleep.
 * Return: the time under the lowest quota of its cgroup and their ancestors, or 0 if
 * none has one.
 */
u64 fidfd_cgroup_earn_ns(u64 cpu_ns)
{
	u64 ns = 0;

#ifdef CONFIG_CFS_BANDWIDTH
	struct cgroup_subsys_state *css;

	rcu_read_lock();
	for (css = task_css(current, cpu_cgrp_id); css->parent;
	     css = css->parent)
		ns = max(ns, fidfd_css_earn_ns(css, cpu_ns));
	rcu_read_unlock();
#endif
	return ns;
}

/**
 * fidfd_cgroup_join() - try to move a kernel thread into a task's cgroups
 * @thread: the thread
 * @owner: the task; nothing happens if it is exiting
 *
 * Context: A workqueue. Takes cgroup_mutex.
 */
void fidfd_cgroup_join(struct task_struct *thread, struct task_struct *owner)
{
	/*
	 * The cgroup of a task that has exited can be removed, and attaching does
	 * not check for that. A task takes this mutex after it sets PF_EXITING and
	 * before it leaves its cgroups.
	 */
	if (!mutex_trylock(fidfd_futex_exit_mutex(owner)))
		return;
	if (!(READ_ONCE(owner->flags) & PF_EXITING))
		cgroup_attach_task_all(owner, thread);
	mutex_unlock(fidfd_futex_exit_mutex(owner));
}

/**
 * struct fidfd_escort - a kernel thread's way out of its cgroups
 * @work: makes the moves
 * @thread: the kernel thread
 * @task: a user task that leaves after it, and sleeps meanwhile
 */
struct fidfd_escort {
	struct work_struct work;
	struct task_struct *thread;
	struct task_struct *task;
};

/* A workqueue's own thread is in the root cgroups. */
static void fidfd_escort_work(struct work_struct *work)
{
	struct fidfd_escort *escort =
		container_of(work, struct fidfd_escort, work);

	cgroup_attach_task_all(escort->thread, escort->task);
	cgroup_attach_task_all(current, escort->thread);
	cgroup_attach_task_all(current, escort->task);
}

/* Runs in the helper's new task. The error ends it before it runs a program. */
static int fidfd_escort_init(struct subprocess_info *info, struct cred *cred)
{
	struct fidfd_escort *escort = info->data;

	escort->task = current;
	queue_work(fidfd_wq, &escort->work);
	flush_work(&escort->work);
	return -ECANCELED;
}

/**
 * fidfd_cgroup_leave() - move a kernel thread back to the root cgroups
 * @thread: the thread, which must not exit meanwhile
 *
 * A cgroup counts as frozen once all its tasks are, which a kernel thread never
 * is. The freezer counts again when a user task leaves, but not when a kernel
 * thread does, so a freeze that began meanwhile would never complete. Therefore a
 * user task goes in, and leaves after the thread. The user-mode helper is the
 * only way for a module to make one.
 *
 * Context: A workqueue other than fidfd_wq. Takes cgroup_mutex.
 */
void fidfd_cgroup_leave(struct task_struct *thread)
{
	struct fidfd_escort escort = { .thread = thread };
	struct subprocess_info *info;
	char *none = NULL;

	INIT_WORK_ONSTACK(&escort.work, fidfd_escort_work);
	info = call_usermodehelper_setup("/", &none, &none, GFP_KERNEL,
					 fidfd_escort_init, NULL, &escort);
	if (info)
		call_usermodehelper_exec(info, UMH_WAIT_EXEC);
	if (!escort.task)
		cgroup_attach_task_all(current, thread);
	destroy_work_on_stack(&escort.work);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Keeps a domain's workers in their owner's cgroups, and on its CPUs.
 *
 * A kernel thread in a cgroup follows no move of the process, outlives
 * cgroup.kill, and keeps the cgroup from being frozen or removed. The kernel
 * reports none of these to a module. So workers are there only while they are
 * busy, and meanwhile the watch looks at the owner periodically. It runs outside
 * the cgroups, so it can also fetch a worker that is throttled.
 */
#include <linux/kthread.h>
#include <linux/sched/isolation.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "compat.h"
#include "core/cgroup.h"
#include "core/watch.h"
#include "core/workqueue.h"

#define FIDFD_WATCH_PERIOD (HZ / 10)
/* Workers stay for this long after they were last busy. */
#define FIDFD_WATCH_STAY (5 * HZ)

/* Workers may use at once what the quota has given them in this time. */
#define FIDFD_QUOTA_BURST_NS (100 * NSEC_PER_MSEC)
#define FIDFD_QUOTA_RECHECK (HZ / 100)

/* Like a watch's waiters, but for the workers of all domains. */
static atomic_t fidfd_node_waiters;

/**
 * fidfd_watch_get_owner() - find the task that the workers act for
 * @watch: the domain's watch
 *
 * Context: Process context. Does not sleep.
 * Return: the thread that opened the domain or, after its end, another task of the
 * address space, with a reference; or NULL.
 */
struct task_struct *fidfd_watch_get_owner(struct fidfd_watch *watch)
{
	struct task_struct *task;

	rcu_read_lock();
	task = pid_task(watch->opener, PIDTYPE_PID);
#ifdef CONFIG_MEMCG
	if (!task || READ_ONCE(task->mm) != watch->mm)
		task = rcu_dereference(watch->mm->owner);
#endif
	if (task && READ_ONCE(task->mm) == watch->mm)
		get_task_struct(task);
	else
		task = NULL;
	rcu_read_unlock();
	return task;
}

/**
 * fidfd_watch_place() - set the affinity of a worker's thread
 * @worker: the worker
 * @task: its thread
 *
 * That is the first of these to have a CPU in the owner's cpuset: the worker's own
 * CPU, the domain's CPUs, and those that are not isolated.
 *
 * Context: The watch, or @task itself before it is published. May sleep.
 */
void fidfd_watch_place(struct fidfd_worker *worker, struct task_struct *task)
{
	const struct cpumask *shared = housekeeping_cpumask(HK_TYPE_DOMAIN);
	const struct cpumask *choices[] = { worker->cpu < 0 ?
						    cpu_none_mask :
						    cpumask_of(worker->cpu),
					    worker->watch->cpus, shared };
	struct cpumask *cpus = to_cpumask(worker->cpus);
	int i;

	for (i = 0; i < ARRAY_SIZE(choices); i++)
		if (cpumask_and(cpus, choices[i], worker->watch->cpuset) &&
		    !set_cpus_allowed_ptr(task, cpus))
			return;
	cpumask_copy(cpus, shared);
	set_cpus_allowed_ptr(task, cpus);
}

/*
 * A module cannot read a cpuset. But a thread that joins one, or is in one that
 * changes, has its affinity replaced with the cpuset's CPUs. That is skipped if the
 * cpuset has every CPU, so add those that the owner is seen to have.
 */
static void fidfd_watch_learn_cpuset(struct fidfd_watch *watch,
				     struct task_struct *owner)
{
	struct fidfd_worker *worker;

	fidfd_for_each_worker(worker, watch) {
		struct task_struct *task = fidfd_worker_task(worker);

		if (task && fidfd_cgroup_same(task, owner) &&
		    !cpumask_equal(&task->cpus_mask, to_cpumask(worker->cpus)))
			cpumask_copy(watch->cpuset, &task->cpus_mask);
	}
	cpumask_copy(watch->owner_cpus, &owner->cpus_mask);
	cpumask_or(watch->cpuset, watch->cpuset, watch->owner_cpus);
}

/* A worker that is throttled uses little time, but has jobs. */
static bool fidfd_watch_is_busy(struct fidfd_watch *watch)
{
	struct fidfd_worker *worker;

	fidfd_for_each_worker(worker, watch)
		if (!READ_ONCE(worker->idle))
			return true;
	return time_before(jiffies, READ_ONCE(watch->busy_until));
}

static bool fidfd_watch_has_waiters(struct fidfd_watch *watch)
{
	return atomic_read(&watch->waiters) || atomic_read(&fidfd_node_waiters);
}

/* A process that is killed needs what is left of its quota in order to exit. */
static bool fidfd_owner_is_leaving(struct task_struct *owner)
{
	return (READ_ONCE(owner->signal->flags) & SIGNAL_GROUP_EXIT) ||
	       fidfd_cgroup_freezing(owner);
}

/* Returns false if @task is still in a cgroup that it was to leave. */
static bool fidfd_watch_move(struct task_struct *task,
			     struct task_struct *owner)
{
	if (owner && fidfd_cgroup_same(task, owner))
		return true;
	if (!fidfd_cgroup_same(task, current))
		fidfd_cgroup_leave(task);
	if (!owner)
		return fidfd_cgroup_same(task, current);
	if (!fidfd_cgroup_same(task, owner))
		fidfd_cgroup_join(task, owner);
	return true;
}

static void fidfd_watch_work(struct work_struct *work)
{
	struct fidfd_watch *watch =
		container_of(work, struct fidfd_watch, work.work);
	struct task_struct *task, *owner = fidfd_watch_get_owner(watch);
	bool waiters = fidfd_watch_has_waiters(watch);
	struct fidfd_worker *worker;
	bool again, inside;

	again = owner && !READ_ONCE(watch->ended) && fidfd_watch_is_busy(watch);
	inside = again && !waiters && !fidfd_owner_is_leaving(owner);
	fidfd_for_each_worker(worker, watch) {
		bool joins = inside && worker->role != FIDFD_WORKER_CLOSER;

		task = fidfd_worker_task(worker);
		if (task && !fidfd_watch_move(task, joins ? owner : NULL))
			again = true;
	}

	if (owner) {
		fidfd_watch_learn_cpuset(watch, owner);
		put_task_struct(owner);
	}
	fidfd_for_each_worker(worker, watch) {
		task = fidfd_worker_task(worker);
		if (task)
			fidfd_watch_place(worker, task);
	}

	/* Work for a waiter is not charged, so keep that time short. */
	if (again)
		queue_delayed_work(fidfd_watch_wq, &watch->work,
				   waiters ? 1 : FIDFD_WATCH_PERIOD);
}

/**
 * fidfd_watch_start() - have the workers join the owner's cgroups, or stay there
 * @watch: the domain's watch
 *
 * Context: Any context.
 */
void fidfd_watch_start(struct fidfd_watch *watch)
{
	WRITE_ONCE(watch->busy_until, jiffies + FIDFD_WATCH_STAY);
	queue_delayed_work(fidfd_watch_wq, &watch->work, 0);
}

/**
 * fidfd_watch_keep_to_quota() - throttle a worker, on a kernel that does not
 * @watch: the domain's watch
 * @cpu_ns: the CPU time that the worker has used since it last called
 *
 * Like the kernel's throttling, the sleep ends if the watch moves the thread out.
 *
 * Context: The worker's thread, between jobs. May sleep.
 */
void fidfd_watch_keep_to_quota(struct fidfd_watch *watch, u64 cpu_ns)
{
	s64 cost = fidfd_cgroup_earn_ns(cpu_ns), old, until;

	if (!cost || current->rt_priority)
		return;
	old = atomic64_read(&watch->paid_until);
	do {
		until = max_t(s64, old, ktime_get_ns() - FIDFD_QUOTA_BURST_NS);
		until += cost;
	} while (!atomic64_try_cmpxchg(&watch->paid_until, &old, until));

	while (ktime_get_ns() < until && !kthread_should_stop()) {
		/* A quota that has been raised or left behind settles the debt. */
		if (fidfd_cgroup_earn_ns(cpu_ns) < cost) {
			atomic64_set(&watch->paid_until, 0);
			break;
		}
		schedule_timeout_idle(FIDFD_QUOTA_RECHECK);
	}
}

/**
 * fidfd_watch_unthrottle() - announce a wait for workers that may be throttled
 * @watch: their domain's watch, or NULL for all domains
 *
 * If the wait lasts until the watch next runs, they leave their cgroups until
 * fidfd_watch_throttle() is called. So a short wait costs nothing.
 *
 * Context: Any context.
 */
void fidfd_watch_unthrottle(struct fidfd_watch *watch)
{
	atomic_inc(watch ? &watch->waiters : &fidfd_node_waiters);
}

/**
 * fidfd_watch_throttle() - undo fidfd_watch_unthrottle()
 * @watch: as it was given there
 *
 * Context: Any context.
 */
void fidfd_watch_throttle(struct fidfd_watch *watch)
{
	atomic_dec(watch ? &watch->waiters : &fidfd_node_waiters);
}

/**
 * fidfd_watch_end() - take the workers out of the owner's cgroups for good
 * @watch: the domain's watch
 *
 * Context: Process context. Waits for cgroup_mutex, but not for a worker.
 */
void fidfd_watch_end(struct fidfd_watch *watch)
{
	WRITE_ONCE(watch->ended, true);
	mod_delayed_work(fidfd_watch_wq, &watch->work, 0);
	flush_delayed_work(&watch->work);
}

/**
 * fidfd_watch_init() - make the caller the owner that a zeroed watch follows
 * @watch: the watch, which needs fidfd_watch_destroy() even after a failure
 * @cpus: the domain's CPUs
 *
 * Context: Process context. May sleep.
 * Return: 0 or -ENOMEM.
 */
int fidfd_watch_init(struct fidfd_watch *watch, const struct cpumask *cpus)
{
	watch->mm = current->mm;
	mmgrab(watch->mm);
	watch->opener = get_task_pid(current, PIDTYPE_PID);
	watch->tgid = current->tgid;
	watch->busy_until = jiffies;
	INIT_DELAYED_WORK(&watch->work, fidfd_watch_work);
	if (!zalloc_cpumask_var(&watch->cpus, GFP_KERNEL_ACCOUNT) ||
	    !zalloc_cpumask_var(&watch->cpuset, GFP_KERNEL_ACCOUNT) ||
	    !zalloc_cpumask_var(&watch->owner_cpus, GFP_KERNEL_ACCOUNT))
		return -ENOMEM;
	cpumask_copy(watch->cpus, cpus);
	cpumask_copy(watch->cpuset, cpu_possible_mask);
	cpumask_copy(watch->owner_cpus, &current->cpus_mask);
	return 0;
}

/**
 * fidfd_watch_destroy() - undo fidfd_watch_init()
 * @watch: a watch that nothing will start again. Its list is left alone.
 *
 * Context: Process context. May sleep.
 */
void fidfd_watch_destroy(struct fidfd_watch *watch)
{
	cancel_delayed_work_sync(&watch->work);
	free_cpumask_var(watch->owner_cpus);
	free_cpumask_var(watch->cpuset);
	free_cpumask_var(watch->cpus);
	put_pid(watch->opener);
	mmdrop(watch->mm);
}

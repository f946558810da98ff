/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A worker, and the watch that keeps it with its owner (core/watch.c). */
#ifndef FIDFD_CORE_WATCH_H
#define FIDFD_CORE_WATCH_H

#include <linux/completion.h>
#include <linux/cpumask.h>
#include <linux/llist.h>
#include <linux/sched.h>
#include <linux/workqueue.h>

/**
 * struct fidfd_watch - keeps a domain's workers with their owner
 * @workers: only ever grows, so it is read without a lock
 * @mm: the owner's address space, held by mmgrab()
 * @opener: the thread that opened the domain
 * @rt_caller: the id of the real-time thread of highest priority that has called
 * @tgid: its process, for the threads' names
 * @cpus: the domain's CPUs
 * @cpuset: the CPUs of the owner's cpuset, as far as is known; @work writes it
 * @owner_cpus: the owner's affinity when @work last ran
 * @busy_until: the jiffy after which idle workers leave the cgroups
 * @paid_until: the time by which the CPU quota covers what the workers have used
 * @waiters: tasks that may be waiting for a lock that a worker holds
 * @ended: the domain is shut down
 * @work: runs periodically while the workers are busy
 */
struct fidfd_watch {
	struct llist_head workers;
	struct mm_struct *mm;
	struct pid *opener;
	pid_t rt_caller;
	pid_t tgid;
	cpumask_var_t cpus;
	cpumask_var_t cpuset;
	cpumask_var_t owner_cpus;
	unsigned long busy_until;
	atomic64_t paid_until;
	atomic_t waiters;
	bool ended;
	struct delayed_work work;
};

enum fidfd_worker_role {
	FIDFD_WORKER_PROGRESS,
	FIDFD_WORKER_FAULTS,
	FIDFD_WORKER_CLOSER, /* never joins the owner's cgroups */
};

/**
 * struct fidfd_worker - a kernel thread and its queue
 * @node: in @watch's list
 * @watch: its domain's
 * @role: what it is for
 * @cpu: the CPU that it keeps to, or -1
 * @lock: guards the next three; taken in interrupts
 * @jobs: what it is to run
 * @idle: it has no job, so the next one must wake or create @task
 * @task: its thread; set once
 * @spawn_work: creates @task
 * @published: @task is set
 * @cpus: the affinity that we last gave @task
 */
struct fidfd_worker {
	struct llist_node node;
	struct fidfd_watch *watch;
	enum fidfd_worker_role role;
	int cpu;
	spinlock_t lock; /* see above */
	struct list_head jobs;
	bool idle;
	struct task_struct *task;
	struct delayed_work spawn_work;
	struct completion published;
	unsigned long cpus[];
};

static inline struct llist_node *
fidfd_watch_first(const struct fidfd_watch *watch)
{
	/* Pairs with the barrier in llist_add(). */
	return smp_load_acquire(&watch->workers.first);
}

#define fidfd_for_each_worker(worker, watch) \
	llist_for_each_entry(worker, fidfd_watch_first(watch), node)

static inline struct task_struct *fidfd_worker_task(struct fidfd_worker *worker)
{
	/* Pairs with the release in fidfd_thread_publish(). */
	return smp_load_acquire(&worker->task);
}

int fidfd_watch_init(struct fidfd_watch *watch, const struct cpumask *cpus);
void fidfd_watch_start(struct fidfd_watch *watch);
void fidfd_watch_end(struct fidfd_watch *watch);
void fidfd_watch_destroy(struct fidfd_watch *watch);
struct task_struct *fidfd_watch_get_owner(struct fidfd_watch *watch);
void fidfd_watch_place(struct fidfd_worker *worker, struct task_struct *task);
void fidfd_watch_keep_to_quota(struct fidfd_watch *watch, u64 cpu_ns);
void fidfd_watch_unthrottle(struct fidfd_watch *watch);
void fidfd_watch_throttle(struct fidfd_watch *watch);

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A domain's workers: kernel threads that run jobs with the rights of its owner,
 * and at its cost. A workqueue cannot, since its threads serve everybody and may
 * not change cgroups. Nor can a thread of the owner's process, which stops with it.
 *
 * A worker gets its thread with its first job, and keeps it until the domain is
 * freed. core/watch.c decides where the threads run.
 */
#include <linux/kthread.h>
#include <linux/oom.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>

#include "compat.h"
#include "core/priority.h"
#include "core/rights.h"
#include "core/worker.h"
#include "core/workqueue.h"
#include "limits.h"

#define FIDFD_SPAWN_RETRY (HZ / 10)

/* A worker is busy if it uses this much CPU time within a second. */
#define FIDFD_BUSY_NS NSEC_PER_MSEC

/* How many struct fidfd_workers exist. */
static atomic_t fidfd_workers_count;

/**
 * struct fidfd_thread - what only a worker's own thread uses
 * @rights: the owner's
 * @looked: the jiffy at which it last looked at the owner
 * @runtime: its CPU time when it began to measure whether it is busy
 * @since: the jiffy at which it did
 * @paid: the part of its CPU time that has been set against the CPU quota
 */
struct fidfd_thread {
	struct fidfd_rights rights;
	unsigned long looked;
	u64 runtime;
	unsigned long since;
	u64 paid;
};

static struct fidfd_workers *fidfd_workers_of(struct fidfd_worker *worker)
{
	return container_of(worker->watch, struct fidfd_workers, watch);
}

static bool fidfd_thread_is_busy(struct fidfd_thread *thread)
{
	u64 runtime = current->se.sum_exec_runtime;
	bool busy = runtime - thread->runtime >= FIDFD_BUSY_NS;

	if (busy || time_after(jiffies, thread->since + HZ)) {
		thread->runtime = runtime;
		thread->since = jiffies;
	}
	return busy;
}

/* With the owner gone, the thread keeps the rights that it has. */
static noinline void fidfd_thread_follow_owner(struct fidfd_thread *thread,
					       struct fidfd_worker *worker)
{
	struct fidfd_watch *watch = worker->watch;
	struct task_struct *owner = fidfd_watch_get_owner(watch);

	thread->looked = jiffies;
	fidfd_priority_update(worker, current);
	if (!owner)
		return;
	fidfd_rights_adopt(&thread->rights, owner);
	if (fidfd_thread_is_busy(thread) ||
	    !cpumask_equal(&owner->cpus_mask, watch->owner_cpus))
		fidfd_watch_start(watch);
	put_task_struct(owner);
}

static void fidfd_thread_keep_to_quota(struct fidfd_thread *thread,
				       struct fidfd_worker *worker)
{
	u64 used = current->se.sum_exec_runtime - thread->paid;

	if (used < FIDFD_BUSY_NS)
		return;
	thread->paid += used;
	fidfd_watch_keep_to_quota(worker->watch, used);
}

/* Without a job, the caller is ready to sleep. */
static struct fidfd_job *fidfd_worker_take_job(struct fidfd_worker *worker)
{
	struct fidfd_job *job;

	spin_lock_irq(&worker->lock);
	job = list_first_entry_or_null(&worker->jobs, struct fidfd_job, node);
	if (job)
		list_del_init(&job->node);
	else
		set_current_state(TASK_IDLE);
	WRITE_ONCE(worker->idle, !job);
	spin_unlock_irq(&worker->lock);
	return job;
}

/* Newer kernels reset a thread's affinity when it first runs, so it places itself. */
static void fidfd_thread_publish(struct fidfd_worker *worker)
{
	fidfd_watch_place(worker, current);
	spin_lock_irq(&worker->lock);
	/* Pairs with the acquire in fidfd_worker_task(). */
	smp_store_release(&worker->task, current);
	spin_unlock_irq(&worker->lock);
	complete(&worker->published);
}

static int fidfd_worker_main(void *arg)
{
	struct fidfd_thread thread = { .looked = jiffies - 1,
				       .since = jiffies };
	struct fidfd_worker *worker = arg;

	/* Or memory.oom.group would make a victim of this thread. */
	current->signal->oom_score_adj = OOM_SCORE_ADJ_MIN;
	fidfd_thread_publish(worker);
	for (;;) {
		struct fidfd_job *job = fidfd_worker_take_job(worker);

		if (!job) {
			if (kthread_should_stop())
				break;
			schedule();
			continue;
		}
		/* A fault must see a policy that was set just before the post. */
		if (time_is_before_jiffies(thread.looked) ||
		    worker->role == FIDFD_WORKER_FAULTS)
			fidfd_thread_follow_owner(&thread, worker);
		job->run(job);
		if (!FIDFD_KERNEL_THROTTLES_KTHREADS)
			fidfd_thread_keep_to_quota(&thread, worker);
		if (!list_empty(&worker->jobs))
			cond_resched();
	}
	__set_current_state(TASK_RUNNING);
	fidfd_rights_drop(&thread.rights);
	return 0;
}

static void fidfd_worker_spawn(struct work_struct *work)
{
	struct fidfd_worker *worker =
		container_of(work, struct fidfd_worker, spawn_work.work);
	bool faults = worker->role == FIDFD_WORKER_FAULTS;
	struct fidfd_watch *watch = worker->watch;
	struct task_struct *task;

	if (worker->task)
		return;
	task = kthread_create_on_node(fidfd_worker_main, worker,
				      cpu_to_node(cpumask_first(watch->cpus)),
				      "fidfd%s/%d", faults ? "_fault" : "",
				      watch->tgid);
	if (IS_ERR(task)) {
		queue_delayed_work(fidfd_wq, &worker->spawn_work,
				   FIDFD_SPAWN_RETRY);
		return;
	}
	fidfd_priority_init(worker, task);
	wake_up_process(task);
	wait_for_completion(&worker->published);
}

/**
 * fidfd_job_queue() - have a job's worker run it
 * @job: the job, which may be running
 *
 * Context: Any context, hard interrupts included. Takes the worker's lock.
 * Return: false if it was queued already.
 */
bool fidfd_job_queue(struct fidfd_job *job)
{
	struct fidfd_worker *worker = job->worker;
	unsigned long flags;
	bool queued;

	spin_lock_irqsave(&worker->lock, flags);
	queued = list_empty(&job->node);
	if (queued)
		list_add_tail(&job->node, &worker->jobs);
	if (worker->idle) {
		WRITE_ONCE(worker->idle, false);
		if (likely(worker->task))
			wake_up_process(worker->task);
		else
			queue_delayed_work(fidfd_wq, &worker->spawn_work, 0);
	}
	spin_unlock_irqrestore(&worker->lock, flags);
	return queued;
}

/**
 * fidfd_workers_go_real_time() - let a domain's workers preempt the caller
 * @workers: the domain's workers
 *
 * Their threads are created now, since the caller may later leave no CPU for that.
 *
 * Context: A real-time thread that holds the domain, and no lock. May sleep.
 */
void fidfd_workers_go_real_time(struct fidfd_workers *workers)
{
	struct fidfd_worker *worker;

	if (current->mm != workers->watch.mm)
		return;
	fidfd_priority_note_caller(&workers->watch);
	fidfd_for_each_worker(worker, &workers->watch) {
		struct task_struct *task = fidfd_worker_task(worker);

		if (worker == workers->closer)
			continue;
		if (!task) {
			queue_delayed_work(fidfd_wq, &worker->spawn_work, 0);
			flush_delayed_work(&worker->spawn_work);
		} else if (READ_ONCE(task->rt_priority) <=
			   current->rt_priority) {
			fidfd_priority_update(worker, task);
		}
	}
}

static void fidfd_job_move(struct fidfd_job *job, struct fidfd_worker *to)
{
	struct fidfd_worker *from = job->worker;
	unsigned long flags;
	bool queued;

	spin_lock_irqsave(&from->lock, flags);
	queued = !list_empty(&job->node);
	list_del_init(&job->node);
	spin_unlock_irqrestore(&from->lock, flags);
	job->worker = to;
	if (queued)
		fidfd_job_queue(job);
}

/**
 * fidfd_job_set_cpu() - choose where a progress job runs, unless it is closed
 * @job: the job. A run that has begun may overlap with the next.
 * @cpu: one of the domain's CPUs, or -1 for any
 *
 * Context: Any context. The caller excludes fidfd_job_queue() on @job.
 */
void fidfd_job_set_cpu(struct fidfd_job *job, int cpu)
{
	struct fidfd_worker *worker = job->worker;

	if (worker->role == FIDFD_WORKER_PROGRESS && worker->cpu != cpu)
		fidfd_job_move(job, fidfd_worker_for_progress(
					    fidfd_workers_of(worker), cpu));
}

/**
 * fidfd_job_close() - give a job to the closer, which no cgroup throttles
 * @job: the job. A run that has begun may overlap with the next.
 *
 * Context: Any context. The caller excludes fidfd_job_queue() on @job.
 */
void fidfd_job_close(struct fidfd_job *job)
{
	fidfd_job_move(job, fidfd_workers_of(job->worker)->closer);
}

/*
 * A domain cannot do without the workers that it is created with. Any others are
 * @optional, and leave half of the user's limit to those.
 */
static struct fidfd_worker *fidfd_worker_add(struct fidfd_workers *workers,
					     enum fidfd_worker_role role,
					     int cpu, bool optional)
{
	gfp_t gfp = optional ? GFP_NOWAIT | __GFP_NOWARN : GFP_KERNEL;
	struct fidfd_user *user = workers->user;
	struct fidfd_worker *worker;

	if (optional && atomic_read(&user->used[FIDFD_RES_WORKERS]) >=
				fidfd_user_limit(FIDFD_RES_WORKERS) / 2)
		return ERR_PTR(-ENOSPC);
	if (fidfd_user_charge(user, FIDFD_RES_WORKERS))
		return ERR_PTR(-ENOSPC);
	worker = kzalloc(sizeof(*worker) + cpumask_size(), gfp | __GFP_ACCOUNT);
	if (!worker) {
		fidfd_user_uncharge(user, FIDFD_RES_WORKERS);
		return ERR_PTR(-ENOMEM);
	}
	worker->watch = &workers->watch;
	worker->role = role;
	worker->cpu = cpu;
	spin_lock_init(&worker->lock);
	INIT_LIST_HEAD(&worker->jobs);
	worker->idle = true;
	INIT_DELAYED_WORK(&worker->spawn_work, fidfd_worker_spawn);
	init_completion(&worker->published);
	llist_add(&worker->node, &workers->watch.workers);
	return worker;
}

/**
 * fidfd_worker_for_faults() - add a worker for page faults
 * @workers: the domain's workers
 * @first: it is the domain's first
 *
 * Context: Any context; but may sleep if @first.
 * Return: the worker, which lasts as long as @workers; or an ERR_PTR().
 */
struct fidfd_worker *fidfd_worker_for_faults(struct fidfd_workers *workers,
					     bool first)
{
	return fidfd_worker_add(workers, FIDFD_WORKER_FAULTS, -1, !first);
}

/**
 * fidfd_worker_for_progress() - find or add a worker for a progress job
 * @workers: the domain's workers
 * @cpu: one of the domain's CPUs, or -1 for any
 *
 * A CPU that is asked for has one worker. Other jobs are dealt in turn to a few
 * that may run on any, so that endpoints make progress side by side.
 *
 * Context: Any context.
 * Return: the worker, which lasts as long as @workers.
 */
struct fidfd_worker *fidfd_worker_for_progress(struct fidfd_workers *workers,
					       int cpu)
{
	struct fidfd_worker *worker;
	unsigned int skip = 0;

	if (cpu < 0)
		skip = (unsigned int)atomic_fetch_inc(&workers->turn) %
		       min_t(unsigned int, cpumask_weight(workers->watch.cpus),
			     FIDFD_MAX_EP_WORKERS);
	fidfd_for_each_worker(worker, &workers->watch)
		if (worker->role == FIDFD_WORKER_PROGRESS &&
		    worker->cpu == cpu && !skip--)
			return worker;
	worker = fidfd_worker_add(workers, FIDFD_WORKER_PROGRESS, cpu, true);
	return IS_ERR(worker) ? workers->first : worker;
}

/**
 * fidfd_workers_ns() - read the CPU time that a domain's workers have used
 * @workers: the domain's workers
 *
 * Context: Any context.
 * Return: the time in nanoseconds.
 */
u64 fidfd_workers_ns(const struct fidfd_workers *workers)
{
	struct fidfd_worker *worker;
	u64 ns = 0;

	fidfd_for_each_worker(worker, &workers->watch) {
		struct task_struct *task = fidfd_worker_task(worker);

		if (task)
			ns += READ_ONCE(task->se.sum_exec_runtime);
	}
	return ns;
}

/* No job is left, so no thread starts the watch again. */
static void fidfd_workers_free(struct fidfd_workers *workers)
{
	struct fidfd_worker *worker, *next;

	/* A job that was cancelled may have left its thread still to be made. */
	fidfd_for_each_worker(worker, &workers->watch)
		cancel_delayed_work_sync(&worker->spawn_work);
	fidfd_watch_destroy(&workers->watch);
	llist_for_each_entry_safe(worker, next, workers->watch.workers.first,
				  node) {
		if (worker->task)
			kthread_stop(worker->task);
		fidfd_user_uncharge(workers->user, FIDFD_RES_WORKERS);
		kfree(worker);
	}
	fidfd_user_put(workers->user);
	kfree(workers);
	if (atomic_dec_and_test(&fidfd_workers_count))
		wake_up_var(&fidfd_workers_count);
}

static void fidfd_workers_free_work(struct work_struct *work)
{
	fidfd_workers_free(container_of(work, struct fidfd_workers, free_work));
}

/**
 * fidfd_workers_put() - drop a reference; the last ends the threads
 * @workers: the domain's workers. Every job must hold a reference, if only through
 *	the domain, from when it is queued until it has no more to wait for.
 *
 * Context: Any context, a job included.
 */
void fidfd_workers_put(struct fidfd_workers *workers)
{
	if (refcount_dec_and_test(&workers->refs))
		queue_work(fidfd_close_wq, &workers->free_work);
}

static int fidfd_workers_start(struct fidfd_workers *workers,
			       const struct cpumask *cpus)
{
	int err = fidfd_watch_init(&workers->watch, cpus);

	if (err)
		return err;
	workers->first =
		fidfd_worker_add(workers, FIDFD_WORKER_PROGRESS, -1, false);
	if (IS_ERR(workers->first))
		return PTR_ERR(workers->first);
	workers->closer =
		fidfd_worker_add(workers, FIDFD_WORKER_CLOSER, -1, false);
	return PTR_ERR_OR_ZERO(workers->closer);
}

/**
 * fidfd_workers_create() - set up workers that act for the caller
 * @uid: the user whose limit they count against
 * @cpus: where they may run
 *
 * Context: Process context. May sleep.
 * Return: the workers, with one reference; or an ERR_PTR().
 */
struct fidfd_workers *fidfd_workers_create(kuid_t uid,
					   const struct cpumask *cpus)
{
	struct fidfd_workers *workers;
	int err;

	workers = kzalloc(sizeof(*workers), GFP_KERNEL_ACCOUNT);
	if (!workers)
		return ERR_PTR(-ENOMEM);
	workers->user = fidfd_user_get(uid);
	if (!workers->user) {
		kfree(workers);
		return ERR_PTR(-ENOMEM);
	}
	atomic_inc(&fidfd_workers_count);
	refcount_set(&workers->refs, 1);
	INIT_WORK(&workers->free_work, fidfd_workers_free_work);
	err = fidfd_workers_start(workers, cpus);
	if (err) {
		fidfd_workers_free(workers);
		return ERR_PTR(err);
	}
	return workers;
}

/**
 * fidfd_workers_await() - wait until every worker's thread has exited
 *
 * Context: Module unload, with no domain left.
 */
void fidfd_workers_await(void)
{
	wait_var_event(&fidfd_workers_count,
		       !atomic_read(&fidfd_workers_count));
}

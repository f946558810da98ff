// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Progress contexts: who runs an endpoint's work items, and when.
 *
 * Whoever holds the progress lock runs the ready items before unlocking. If the
 * lock is free when an item becomes ready, a thread that waits on the
 * endpoint's CQ is woken to run it as task work (queues/task_work.c); failing
 * that, a worker is queued. Task work may never run, so a timer backs it up.
 */
#include <linux/slab.h>

#include "compat.h"
#include "core/fault_inject.h"
#include "core/progress.h"

/* Work items run before one unlock. Each item bounds its own time. */
#define FIDFD_PROGRESS_BUDGET 32
/* The flush timer is postponed for at most this many times its own delay. */
#define FIDFD_FLUSH_TIMER_GRACE 4

static void fidfd_progress_queue_worker(struct fidfd_progress *progress)
{
	lockdep_assert_held(&progress->ready_lock);
	if (progress->worker_queued || !refcount_inc_not_zero(&progress->refs))
		return;
	progress->worker_queued = true;
	if (progress->cpu >= 0 && cpu_online(progress->cpu))
		queue_work_on(progress->cpu, fidfd_wq, &progress->worker);
	else
		fidfd_domain_queue(progress->domain, &progress->worker);
}

static void fidfd_progress_arm_fallback(struct fidfd_progress *progress)
{
	if (!timer_pending(&progress->fallback_timer))
		mod_timer(&progress->fallback_timer, jiffies + 1);
}

/* Returns true if a CQ's reader is expected to run the ready work. */
static bool fidfd_progress_wake_reader(struct fidfd_progress *progress)
{
	if (progress->worker_queued ||
	    !time_before(jiffies, READ_ONCE(progress->active_until)) ||
	    !progress->ops->wake_reader(progress))
		return false;
	fidfd_progress_arm_fallback(progress);
	return true;
}

/**
 * __fidfd_progress_schedule() - make a work item ready, and see that it runs
 * @progress: the progress context
 * @work: the item, which may be ready or deferred already
 * @wake_reader: the item handles what has arrived or completed, so try to wake a CQ's
 *	reader to run it before queueing the worker
 *
 * Context: Any context, hard interrupts included. Takes the ready_lock.
 */
void __fidfd_progress_schedule(struct fidfd_progress *progress,
			       struct fidfd_work *work, bool wake_reader)
{
	unsigned long flags;
	bool covered;

	spin_lock_irqsave(&progress->ready_lock, flags);
	covered = READ_ONCE(progress->owned) || !list_empty(&progress->ready);
	list_move_tail(&work->node, &progress->ready);
	if (!covered && !(wake_reader && fidfd_progress_wake_reader(progress)))
		fidfd_progress_queue_worker(progress);
	spin_unlock_irqrestore(&progress->ready_lock, flags);
}

/**
 * fidfd_progress_defer() - run a work item within about a jiffy
 * @progress: the progress context
 * @work: the item; left alone if it is ready or deferred already
 *
 * Scheduling the item, or a flush, runs it sooner.
 *
 * Context: The progress lock is held.
 */
void fidfd_progress_defer(struct fidfd_progress *progress,
			  struct fidfd_work *work)
{
	/*
	 * Only the lock's holder takes an item off a list, so this is stable.
	 */
	lockdep_assert_held(&progress->lock);
	if (!list_empty(&work->node))
		return;
	spin_lock_irq(&progress->ready_lock);
	if (list_empty(&work->node)) {
		list_add_tail(&work->node, &progress->deferred);
		fidfd_progress_arm_fallback(progress);
	}
	spin_unlock_irq(&progress->ready_lock);
}

/*
 * Restarting a timer is expensive, so wait until half of its delay has passed.
 */
static void fidfd_progress_postpone_flush(struct fidfd_progress *progress,
					  u64 ns, u64 now)
{
	if (now - progress->flush_timer_set < ns / 2 ||
	    now - progress->flush_timer_since > FIDFD_FLUSH_TIMER_GRACE * ns)
		return;
	progress->flush_timer_set = now;
	hrtimer_start(&progress->flush_timer, ns, HRTIMER_MODE_REL);
}

/**
 * fidfd_progress_arm_flush() - set a deadline for the deferred work
 * @progress: the progress context
 * @ns: the delay
 * @now: local_clock()
 *
 * Deferred work runs when the owner reads one of the CQs; or else within @ns of
 * the last call, and five times @ns of the first.
 *
 * Context: The progress lock is held.
 */
void fidfd_progress_arm_flush(struct fidfd_progress *progress, u64 ns, u64 now)
{
	lockdep_assert_held(&progress->lock);
	if (hrtimer_is_queued(&progress->flush_timer)) {
		fidfd_progress_postpone_flush(progress, ns, now);
		if (!READ_ONCE(progress->requeue_task_work))
			return;
	} else {
		progress->flush_timer_since = now;
		progress->flush_timer_set = now;
		hrtimer_start(&progress->flush_timer, ns, HRTIMER_MODE_REL);
	}

	spin_lock_irq(&progress->ready_lock);
	WRITE_ONCE(progress->requeue_task_work, false);
	progress->ops->queue_task_work(progress);
	spin_unlock_irq(&progress->ready_lock);
}

/**
 * fidfd_progress_cancel() - take a work item off the ready or deferred list
 * @progress: the progress context
 * @work: an item that nothing can schedule any more
 *
 * Context: The progress lock is held.
 */
void fidfd_progress_cancel(struct fidfd_progress *progress,
			   struct fidfd_work *work)
{
	lockdep_assert_held(&progress->lock);
	spin_lock_irq(&progress->ready_lock);
	list_del_init(&work->node);
	spin_unlock_irq(&progress->ready_lock);
}

/* Runs up to @budget ready items, and leaves any others to the worker. */
static noinline void fidfd_progress_run_ready(struct fidfd_progress *progress,
					      unsigned int budget)
{
	struct fidfd_work *work;

	lockdep_assert_held(&progress->ready_lock);
	while (!list_empty(&progress->ready)) {
		if (!budget--) {
			fidfd_progress_queue_worker(progress);
			break;
		}
		work = list_first_entry(&progress->ready, struct fidfd_work,
					node);
		list_del_init(&work->node);
		spin_unlock_irq(&progress->ready_lock);
		work->run(work);
		spin_lock_irq(&progress->ready_lock);
	}
}

/* Work items copy to and from the owner's memory, so not just anybody runs them. */
static __always_inline void
fidfd_progress_run_and_unlock(struct fidfd_progress *progress, bool as_owner)
{
	spin_lock_irq(&progress->ready_lock);
	if (!list_empty(&progress->ready))
		fidfd_progress_run_ready(progress,
					 as_owner ? FIDFD_PROGRESS_BUDGET : 0);
	WRITE_ONCE(progress->owned, false);
	spin_unlock_irq(&progress->ready_lock);
	mutex_unlock(&progress->lock);
}

/**
 * fidfd_progress_unlock() - run the ready work, and release the progress lock
 * @progress: the progress context
 *
 * What exceeds the budget is left to the worker. So is everything, if the
 * caller is not in the owner's address space.
 *
 * Context: The progress lock is held, and no spinlock.
 */
void fidfd_progress_unlock(struct fidfd_progress *progress)
{
	fidfd_progress_run_and_unlock(progress,
				      fidfd_is_owner(progress->domain));
}

/**
 * fidfd_progress_run() - take the progress lock, and run the ready work
 * @progress: the progress context
 *
 * The work runs even if the owner's address space has ended.
 *
 * Context: For ->run_worker() only, with no lock held.
 */
void fidfd_progress_run(struct fidfd_progress *progress)
{
	fidfd_progress_lock(progress);
	fidfd_progress_run_and_unlock(progress, true);
}

static void fidfd_progress_worker(struct work_struct *worker)
{
	struct fidfd_progress *progress =
		container_of(worker, struct fidfd_progress, worker);
	bool needed;

	spin_lock_irq(&progress->ready_lock);
	progress->worker_queued = false;
	needed = !READ_ONCE(progress->owned) && !list_empty(&progress->ready);
	spin_unlock_irq(&progress->ready_lock);

	if (needed) {
		unsigned int nth = fidfd_fault_inject_begin();

		WRITE_ONCE(progress->worker_cpu, raw_smp_processor_id());
		progress->ops->run_worker(progress);
		fidfd_fault_inject_end(nth);
	}
	fidfd_progress_put(progress);
}

/*
 * Makes deferred work ready, and queues the worker unless the lock's holder
 * will run it.
 */
static void fidfd_progress_defer_to_worker(struct fidfd_progress *progress)
{
	unsigned long flags;

	spin_lock_irqsave(&progress->ready_lock, flags);
	list_splice_tail_init(&progress->deferred, &progress->ready);
	if (!READ_ONCE(progress->owned) && !list_empty(&progress->ready))
		fidfd_progress_queue_worker(progress);
	spin_unlock_irqrestore(&progress->ready_lock, flags);
}

/**
 * __fidfd_progress_flush_now() - make deferred work ready
 * @progress: a progress context that has some
 *
 * Context: The progress lock is held.
 */
void __fidfd_progress_flush_now(struct fidfd_progress *progress)
{
	hrtimer_try_to_cancel(&progress->flush_timer);
	fidfd_progress_defer_to_worker(progress);
}

static void fidfd_progress_fallback_timer(struct timer_list *timer)
{
	fidfd_progress_defer_to_worker(
		container_of(timer, struct fidfd_progress, fallback_timer));
}

static enum hrtimer_restart fidfd_progress_flush_timer(struct hrtimer *timer)
{
	fidfd_progress_defer_to_worker(
		container_of(timer, struct fidfd_progress, flush_timer));
	return HRTIMER_NORESTART;
}

static void fidfd_progress_task_work(struct fidfd_task_work *task_work)
{
	struct fidfd_progress *progress =
		container_of(task_work, struct fidfd_progress, task_work);

	if (!mutex_trylock(&progress->lock)) {
		fidfd_progress_defer_to_worker(progress);
		return;
	}
	WRITE_ONCE(progress->owned, true);
	fidfd_progress_flush_now(progress);
	fidfd_progress_run_and_unlock(progress, true);
}

/**
 * fidfd_progress_set_cqs() - replace the CQs whose readers may run the work
 * @progress: the progress context
 * @rx: the receive CQ, or NULL
 * @tx: the transmit CQ, or NULL
 *
 * The caller keeps the CQs alive until they are replaced. On return the old
 * ones no longer have, or run, this context's task work.
 *
 * Context: May sleep. The progress lock must not be held.
 */
void fidfd_progress_set_cqs(struct fidfd_progress *progress,
			    struct fidfd_cq *rx, struct fidfd_cq *tx)
{
	const struct fidfd_progress_ops *ops = progress->ops;
	struct fidfd_cq *old[ARRAY_SIZE(progress->cqs)];
	unsigned int i;

	spin_lock_irq(&progress->ready_lock);
	memcpy(old, progress->cqs, sizeof(old));
	progress->cqs[0] = rx;
	progress->cqs[1] = tx == rx ? NULL : tx;
	WRITE_ONCE(progress->cpu, ops->cq_cpu(ops->cq_cpu(rx) < 0 ? tx : rx));
	spin_unlock_irq(&progress->ready_lock);

	for (i = 0; i < ARRAY_SIZE(old); i++)
		if (old[i])
			ops->cancel_task_work(old[i], &progress->task_work);
	fidfd_progress_defer_to_worker(progress);
}

/**
 * fidfd_progress_create() - allocate a progress context
 * @domain: whose CPUs and address space its work uses
 *
 * Context: Process context. May sleep.
 * Return: the context, with one reference; or NULL.
 */
struct fidfd_progress *fidfd_progress_create(struct fidfd_domain *domain)
{
	struct fidfd_progress *progress;

	progress = kzalloc(sizeof(*progress), GFP_KERNEL_ACCOUNT);
	if (!progress)
		return NULL;
	refcount_set(&progress->refs, 1);
	progress->domain = domain;
	progress->ops = domain->progress_ops;
	fidfd_obj_get(&domain->obj);
	mutex_init(&progress->lock);
	spin_lock_init(&progress->ready_lock);
	INIT_LIST_HEAD(&progress->ready);
	INIT_LIST_HEAD(&progress->deferred);
	progress->active_until = jiffies;
	progress->cpu = -1;
	progress->worker_cpu = -1;
	progress->task_work.run = fidfd_progress_task_work;
	INIT_WORK(&progress->worker, fidfd_progress_worker);
	timer_setup(&progress->fallback_timer, fidfd_progress_fallback_timer,
		    0);
	hrtimer_setup(&progress->flush_timer, fidfd_progress_flush_timer,
		      CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	return progress;
}

/**
 * fidfd_progress_put() - drop a reference; the last frees the context
 * @progress: the progress context
 *
 * Context: Process context, without the progress lock.
 */
void fidfd_progress_put(struct fidfd_progress *progress)
{
	if (!refcount_dec_and_test(&progress->refs))
		return;
	timer_delete_sync(&progress->fallback_timer);
	hrtimer_cancel(&progress->flush_timer);
	fidfd_obj_put(&progress->domain->obj);
	kfree(progress);
}

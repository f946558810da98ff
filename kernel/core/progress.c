// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Progress contexts: who runs an endpoint's work items, and when.
 *
 * Whoever holds the progress lock runs the ready items before unlocking. If the
 * lock is free when an item becomes ready, the endpoint's CQs show that, and any
 * thread that reads one runs the item as task work (queues/task_work.c). The
 * worker is queued too: at once, or after a wait if a reader is expected.
 *
 * A reader that spins also takes a lease, and then polls the device in place of
 * its interrupt. The lease ends if it is not renewed, or if somebody may sleep.
 */
#include <linux/sched/clock.h>
#include <linux/slab.h>

#include "compat.h"
#include "core/fault_inject.h"
#include "core/progress.h"

/* Work items run before one unlock. Each item bounds its own time. */
#define FIDFD_PROGRESS_BUDGET 32
/* A worker also ends its turn this long after the turn's first item. */
#define FIDFD_WORKER_TURN_NS (500 * NSEC_PER_USEC)
/* The flush timer is postponed for at most this many times its own delay. */
#define FIDFD_FLUSH_TIMER_GRACE 4

static void fidfd_progress_queue_worker(struct fidfd_progress *progress)
{
	lockdep_assert_held(&progress->ready_lock);
	if (progress->worker_queued || !refcount_inc_not_zero(&progress->refs))
		return;
	progress->worker_queued = true;
	fidfd_job_queue(&progress->worker);
}

static void fidfd_progress_want(struct fidfd_progress *progress,
				enum fidfd_want want)
{
	lockdep_assert_held(&progress->ready_lock);
	if (progress->want == want)
		return;
	progress->want = want;
	progress->ops->show(progress);
}

/*
 * Has the timer expire by the deadline. Starting it is expensive, so one that is
 * due earlier is left alone, and is not stopped when the reader comes.
 */
static void fidfd_progress_time_reader(struct fidfd_progress *progress, u64 now)
{
	lockdep_assert_held(&progress->ready_lock);
	if (progress->timer_due <= progress->deadline)
		return;
	progress->timer_due = progress->deadline;
	hrtimer_start(&progress->reader_timer, progress->deadline - now,
		      HRTIMER_MODE_REL);
}

static void fidfd_progress_await_reader(struct fidfd_progress *progress, u32 ns)
{
	u64 now = local_clock();

	progress->deadline = now + ns;
	fidfd_progress_time_reader(progress, now);
}

/*
 * Sees to ready work that no holder of the lock will run. The CQs show it as
 * well, since a real-time reader may leave the worker no CPU.
 */
static void fidfd_progress_hand_over(struct fidfd_progress *progress)
{
	if (READ_ONCE(progress->owned) || list_empty(&progress->ready))
		return;
	fidfd_progress_want(progress, FIDFD_WANT_ENTER);
	fidfd_progress_queue_worker(progress);
}

static void fidfd_progress_end_lease(struct fidfd_progress *progress)
{
	WRITE_ONCE(progress->leased, false);
	list_splice_tail_init(&progress->polled, &progress->ready);
}

static void fidfd_progress_undefer(struct fidfd_progress *progress)
{
	WRITE_ONCE(progress->corked, false);
	list_splice_tail_init(&progress->deferred, &progress->ready);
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
	u32 wait = 0;

	spin_lock_irqsave(&progress->ready_lock, flags);
	covered = READ_ONCE(progress->owned) || !list_empty(&progress->ready);
	list_move_tail(&work->node, &progress->ready);
	if (!covered) {
		if (wake_reader && !progress->worker_queued) {
			progress->want = FIDFD_WANT_ENTER;
			wait = progress->ops->call_reader(progress);
		}
		if (wait)
			fidfd_progress_await_reader(progress, wait);
		else
			fidfd_progress_hand_over(progress);
	}
	spin_unlock_irqrestore(&progress->ready_lock, flags);
}

/**
 * __fidfd_progress_keep_polling() - leave a work item to a spinning reader
 * @progress: the progress context
 * @work: the item that is running
 *
 * Context: The progress lock is held.
 * Return: as for fidfd_progress_keep_polling().
 */
bool __fidfd_progress_keep_polling(struct fidfd_progress *progress,
				   struct fidfd_work *work)
{
	bool leased;

	lockdep_assert_held(&progress->lock);
	spin_lock_irq(&progress->ready_lock);
	leased = progress->leased;
	if (leased && list_empty(&work->node))
		list_add_tail(&work->node, &progress->polled);
	if (leased && progress->timer_due > progress->deadline)
		fidfd_progress_time_reader(progress, min(local_clock(),
							 progress->deadline));
	spin_unlock_irq(&progress->ready_lock);
	return leased;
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
		if (!timer_pending(&progress->defer_timer))
			mod_timer(&progress->defer_timer, jiffies + 1);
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
	} else {
		progress->flush_timer_since = now;
		progress->flush_timer_set = now;
		hrtimer_start(&progress->flush_timer, ns, HRTIMER_MODE_REL);
	}
	if (READ_ONCE(progress->corked))
		return;

	spin_lock_irq(&progress->ready_lock);
	if (!list_empty(&progress->deferred)) {
		WRITE_ONCE(progress->corked, true);
		progress->want = FIDFD_WANT_ENTER;
		progress->ops->remind_reader(progress);
	}
	spin_unlock_irq(&progress->ready_lock);
}

/* Has the CQs show what is left for a reader, once work has run. */
static void fidfd_progress_settle(struct fidfd_progress *progress)
{
	enum fidfd_want want = FIDFD_WANT_NOTHING;

	if (list_empty(&progress->deferred))
		WRITE_ONCE(progress->corked, false);
	if (progress->corked || !list_empty(&progress->ready))
		want = FIDFD_WANT_ENTER;
	else if (!list_empty(&progress->polled))
		want = FIDFD_WANT_POLL;
	if (list_empty(&progress->polled) && list_empty(&progress->ready))
		WRITE_ONCE(progress->leased, false);
	fidfd_progress_want(progress, want);
}

/**
 * fidfd_progress_cancel() - take a work item off whichever list it is on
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
	if (!list_empty(&work->node)) {
		list_del_init(&work->node);
		fidfd_progress_settle(progress);
	}
	spin_unlock_irq(&progress->ready_lock);
}

/* Most turns have one item, and so never read the clock. */
static bool fidfd_progress_turn_is_over(u64 *deadline)
{
	u64 now;

	if (!(current->flags & PF_KTHREAD))
		return false;
	now = local_clock();
	if (!*deadline)
		*deadline = now + FIDFD_WORKER_TURN_NS;
	return now > *deadline;
}

/* Runs up to @budget ready items, and leaves any others to the worker. */
static noinline void fidfd_progress_run_ready(struct fidfd_progress *progress,
					      unsigned int budget)
{
	struct fidfd_work *work = NULL;
	u64 deadline = 0;

	lockdep_assert_held(&progress->ready_lock);
	while (!list_empty(&progress->ready)) {
		if (!budget-- ||
		    (work && fidfd_progress_turn_is_over(&deadline))) {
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
	fidfd_progress_settle(progress);
}

/**
 * fidfd_progress_catch_up() - run the ready work now, and not at the unlock
 * @progress: the progress context
 *
 * Context: A thread of the owner's that has just taken the progress lock.
 */
void fidfd_progress_catch_up(struct fidfd_progress *progress)
{
	spin_lock_irq(&progress->ready_lock);
	fidfd_progress_run_ready(progress, FIDFD_PROGRESS_BUDGET);
	spin_unlock_irq(&progress->ready_lock);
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

static void fidfd_progress_worker(struct fidfd_job *worker)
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

/* Makes deferred work ready, for the lock's holder or else for the worker. */
static void fidfd_progress_flush(struct fidfd_progress *progress)
{
	unsigned long flags;

	spin_lock_irqsave(&progress->ready_lock, flags);
	fidfd_progress_undefer(progress);
	fidfd_progress_hand_over(progress);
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
	fidfd_progress_flush(progress);
}

static void fidfd_progress_defer_timer(struct timer_list *timer)
{
	fidfd_progress_flush(
		container_of(timer, struct fidfd_progress, defer_timer));
}

static enum hrtimer_restart fidfd_progress_flush_timer(struct hrtimer *timer)
{
	fidfd_progress_flush(
		container_of(timer, struct fidfd_progress, flush_timer));
	return HRTIMER_NORESTART;
}

static enum hrtimer_restart fidfd_progress_reader_timer(struct hrtimer *timer)
{
	struct fidfd_progress *progress =
		container_of(timer, struct fidfd_progress, reader_timer);
	unsigned long flags;
	u64 now;

	spin_lock_irqsave(&progress->ready_lock, flags);
	progress->timer_due = U64_MAX;
	now = local_clock();
	if (now >= progress->deadline) {
		fidfd_progress_end_lease(progress);
		fidfd_progress_hand_over(progress);
	} else if (progress->leased || !list_empty(&progress->ready)) {
		fidfd_progress_time_reader(progress, now);
	}
	spin_unlock_irqrestore(&progress->ready_lock, flags);
	return HRTIMER_NORESTART;
}

/**
 * fidfd_progress_run_as_reader() - run a progress context's task work
 * @progress: the progress context
 * @reader: what the caller does next. It may claim to spin only if nobody can
 *	be asleep on either CQ.
 *
 * Runs the ready, corked and polled work, or leaves it to the lock's holder.
 *
 * Context: In the owner's address space, with no progress lock. May sleep.
 */
void fidfd_progress_run_as_reader(struct fidfd_progress *progress,
				  enum fidfd_reader reader)
{
	bool locked = fidfd_reader_lock(&progress->lock);

	spin_lock_irq(&progress->ready_lock);
	if (reader == FIDFD_READER_SPINS && !READ_ONCE(progress->watched)) {
		WRITE_ONCE(progress->leased, true);
		progress->deadline = local_clock() + FIDFD_LONG_WAIT_NS;
	} else if (reader != FIDFD_READER_LOOKS) {
		WRITE_ONCE(progress->leased, false);
	}
	list_splice_tail_init(&progress->polled, &progress->ready);
	if (unlikely(!list_empty(&progress->deferred)) &&
	    progress->want == FIDFD_WANT_ENTER) {
		hrtimer_try_to_cancel(&progress->flush_timer);
		fidfd_progress_undefer(progress);
	}

	if (unlikely(!locked)) {
		fidfd_progress_hand_over(progress);
		spin_unlock_irq(&progress->ready_lock);
		return;
	}
	WRITE_ONCE(progress->owned, true);
	fidfd_progress_run_ready(progress, FIDFD_PROGRESS_BUDGET);
	WRITE_ONCE(progress->owned, false);
	spin_unlock_irq(&progress->ready_lock);
	mutex_unlock(&progress->lock);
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
	struct fidfd_cq *new[] = { rx ?: tx, rx && tx != rx ? tx : NULL };
	struct fidfd_cq *old[ARRAY_SIZE(new)];
	unsigned int i;

	spin_lock_irq(&progress->ready_lock);
	fidfd_progress_want(progress, FIDFD_WANT_NOTHING);
	for (i = 0; i < ARRAY_SIZE(new); i++) {
		old[i] = progress->cqs[i].cq;
		progress->cqs[i].cq = new[i];
	}
	WRITE_ONCE(progress->cpu, ops->cq_cpu(ops->cq_cpu(rx) < 0 ? tx : rx));
	fidfd_job_set_cpu(&progress->worker, progress->cpu);
	spin_unlock_irq(&progress->ready_lock);

	for (i = 0; i < ARRAY_SIZE(old); i++)
		if (old[i])
			ops->sync_cq(old[i]);

	spin_lock_irq(&progress->ready_lock);
	fidfd_progress_end_lease(progress);
	fidfd_progress_undefer(progress);
	fidfd_progress_hand_over(progress);
	spin_unlock_irq(&progress->ready_lock);
}

/**
 * fidfd_progress_close() - leave the work from now on to the domain's closer
 * @progress: the progress context, whose last endpoint is being closed
 *
 * Context: Process context. Takes the ready_lock.
 */
void fidfd_progress_close(struct fidfd_progress *progress)
{
	spin_lock_irq(&progress->ready_lock);
	fidfd_job_close(&progress->worker);
	spin_unlock_irq(&progress->ready_lock);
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
	INIT_LIST_HEAD(&progress->polled);
	progress->timer_due = U64_MAX;
	progress->active_until = jiffies;
	progress->cpu = -1;
	progress->worker_cpu = -1;
	progress->cqs[0].progress = progress;
	progress->cqs[1].progress = progress;
	fidfd_job_init(&progress->worker,
		       fidfd_worker_for_progress(domain->workers, -1),
		       fidfd_progress_worker);
	timer_setup(&progress->defer_timer, fidfd_progress_defer_timer, 0);
	hrtimer_setup(&progress->reader_timer, fidfd_progress_reader_timer,
		      CLOCK_MONOTONIC, HRTIMER_MODE_REL);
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
	timer_delete_sync(&progress->defer_timer);
	hrtimer_cancel(&progress->reader_timer);
	hrtimer_cancel(&progress->flush_timer);
	fidfd_obj_put(&progress->domain->obj);
	kfree(progress);
}

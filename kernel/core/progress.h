/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A progress context is the lock of one endpoint, or of all that share a
 * receive context, together with the work items that are ready to run under it.
 * core/progress.c explains who runs them.
 */
#ifndef FIDFD_CORE_PROGRESS_H
#define FIDFD_CORE_PROGRESS_H

#include <linux/hrtimer.h>
#include <linux/timer.h>

#include "compat.h"
#include "core/domain.h"

struct fidfd_cq;
struct fidfd_progress;

/* A work item. @run is called with the progress lock, and may free the item. */
struct fidfd_work {
	struct list_head node;
	void (*run)(struct fidfd_work *work);
};

/**
 * struct fidfd_task_work - work that a CQ's reader can do in place of a worker
 * @run: called in a thread or a worker of the domain's owner; may sleep
 */
struct fidfd_task_work {
	void (*run)(struct fidfd_task_work *task_work);
};

/**
 * struct fidfd_progress_ops - what a progress context needs of higher layers
 * @wake_reader: queues the context's task work on one of its CQs, and returns
 *	true, if a reader of that CQ is likely to run it soon. Called under the
 *	ready_lock, in any context.
 * @queue_task_work: queues the task work on the context's CQs, to be run if
 *	the owner reads one. Called under the ready_lock.
 * @cancel_task_work: takes @work off @cq, and waits until it is not running
 * @cq_cpu: the CPU on which @cq wants its work to run; -1 for any, or for NULL
 * @run_worker: calls fidfd_progress_run() in the owner's address space
 *
 * A reader wake-up, an arming of the flush timer and a turn of the worker each
 * cost one indirect call, however many CQs and messages they serve.
 */
struct fidfd_progress_ops {
	bool (*wake_reader)(struct fidfd_progress *progress);
	void (*queue_task_work)(struct fidfd_progress *progress);
	void (*cancel_task_work)(struct fidfd_cq *cq,
				 struct fidfd_task_work *work);
	int (*cq_cpu)(const struct fidfd_cq *cq);
	void (*run_worker)(struct fidfd_progress *progress);
};

/**
 * struct fidfd_progress - a progress context: a lock and its ready work
 * @refs: one for each endpoint, and one for @worker while it is queued
 * @domain: whose memory and CPUs the work items use; holds a reference
 * @ops: from @domain
 * @lock: guards the endpoints' data path, and is held while a work item runs
 * @ready_lock: guards the rest; taken in interrupts
 * @ready: work items to run
 * @deferred: work items that become ready when either timer or @task_work runs
 * @owned: the holder of @lock will look at @ready again
 * @worker_queued: @worker is queued
 * @requeue_task_work: an attempt to wake a reader failed, which took
 *	@task_work off a CQ. fidfd_progress_arm_flush() must queue it again.
 * @active_until: until this jiffy, the owner probably waits on @cqs
 * @cqs: the receive and the transmit CQ, whose readers may run the work
 * @task_work: what such a reader calls to do so
 * @cpu: where @cqs want @worker to run, or -1
 * @worker_cpu: where it last did, or -1
 * @worker: runs the work items when nobody else does
 * @fallback_timer: queues @worker, in case no reader runs @task_work
 * @flush_timer: the same, for deferred work that cannot wait a jiffy
 * @flush_timer_since: when it was started; under @lock
 * @flush_timer_set: when it was last started or postponed; under @lock
 */
struct fidfd_progress {
	refcount_t refs;
	struct fidfd_domain *domain;
	const struct fidfd_progress_ops *ops;
	struct mutex lock; /* see above */
	spinlock_t ready_lock; /* see above */
	struct list_head ready;
	struct list_head deferred;
	bool owned;
	bool worker_queued;
	bool requeue_task_work;
	unsigned long active_until;
	struct fidfd_cq *cqs[2];
	struct fidfd_task_work task_work;
	int cpu;
	int worker_cpu;
	struct work_struct worker;
	struct timer_list fallback_timer;
	struct hrtimer flush_timer;
	u64 flush_timer_since;
	u64 flush_timer_set;
};

struct fidfd_progress *fidfd_progress_create(struct fidfd_domain *domain);
void fidfd_progress_put(struct fidfd_progress *progress);

static inline struct fidfd_progress *
fidfd_progress_get(struct fidfd_progress *progress)
{
	refcount_inc(&progress->refs);
	return progress;
}

static inline void fidfd_progress_lock(struct fidfd_progress *progress)
{
	mutex_lock(&progress->lock);
	/*
	 * A scheduler that misses this store only queues the worker needlessly.
	 */
	WRITE_ONCE(progress->owned, true);
}

/*
 * Takes the lock for a moment, in any address space and perhaps under a spinlock,
 * but only if that overtakes no work. Work that becomes ready meanwhile is run as if
 * the lock were free.
 */
static inline bool fidfd_progress_trylock_idle(struct fidfd_progress *progress)
{
	return list_empty(&progress->ready) && mutex_trylock(&progress->lock);
}

static inline void fidfd_progress_unlock_idle(struct fidfd_progress *progress)
{
	mutex_unlock(&progress->lock);
}

void fidfd_progress_unlock(struct fidfd_progress *progress);
void fidfd_progress_run(struct fidfd_progress *progress);

static inline void fidfd_work_init(struct fidfd_work *work,
				   void (*run)(struct fidfd_work *work))
{
	INIT_LIST_HEAD(&work->node);
	work->run = run;
}

void __fidfd_progress_schedule(struct fidfd_progress *progress,
			       struct fidfd_work *work, bool wake_reader);

/* Makes @work ready, without trying to wake a CQ's reader. Any context. */
static inline void fidfd_progress_schedule(struct fidfd_progress *progress,
					   struct fidfd_work *work)
{
	__fidfd_progress_schedule(progress, work, false);
}

void fidfd_progress_defer(struct fidfd_progress *progress,
			  struct fidfd_work *work);

void fidfd_progress_arm_flush(struct fidfd_progress *progress, u64 ns, u64 now);

void __fidfd_progress_flush_now(struct fidfd_progress *progress);

/* Makes deferred work run before the next unlock. */
static inline void fidfd_progress_flush_now(struct fidfd_progress *progress)
{
	if (unlikely(!list_empty(&progress->deferred)))
		__fidfd_progress_flush_now(progress);
}

void fidfd_progress_cancel(struct fidfd_progress *progress,
			   struct fidfd_work *work);

void fidfd_progress_set_cqs(struct fidfd_progress *progress,
			    struct fidfd_cq *rx, struct fidfd_cq *tx);

/*
 * The owner has posted or received something, and will probably wait for more.
 * For the next 20 ms it is worth trying to wake a CQ's reader.
 */
static inline void fidfd_progress_mark_active(struct fidfd_progress *progress)
{
	WRITE_ONCE(progress->active_until, jiffies + DIV_ROUND_UP(HZ, 50));
}

#endif

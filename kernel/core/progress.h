/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An engine is the lock of one endpoint, or of all that share a receive
 * context, together with the jobs that are ready to run under it. Whoever
 * holds the lock runs them before letting go; if nobody does, a worker comes.
 */
#ifndef FIDFD_CORE_PROGRESS_H
#define FIDFD_CORE_PROGRESS_H

#include <linux/hrtimer.h>
#include <linux/timer.h>

#include "compat.h"
#include "core/fidfd.h"
#include "queues/queues.h"

/* @run has the engine's lock, and may free the job. */
struct fidfd_work {
	struct list_head node;
	void (*run)(struct fidfd_work *work);
};

/**
 * struct fidfd_progress - a lock and its ready jobs
 * @refs: endpoints, and the work while it is queued
 * @domain: whose memory and CPUs the jobs use; holds a reference
 * @lock: guards the endpoints' data path, and is held while a job runs
 * @ready_lock: guards the rest; taken in interrupts
 * @ready: jobs to run
 * @later: jobs that become ready at the next @fallback_timer, @flush_timer or @assist
 * @held: the holder of @lock will look at @ready again
 * @queued: @worker is queued
 * @uninvited: a summons that found nobody has withdrawn an invitation to @cqs
 * @hot_until: until then, a reader of @cqs is expecting what arrives
 * @cqs: whose readers may be summoned
 * @assist: what they run
 * @cpu: where @cqs want @worker to run, or -1
 * @worker_cpu: where it last did, or -1
 * @worker: runs the jobs when nobody else does
 * @fallback_timer: queues @worker, should a summoned reader not come
 * @flush_timer: the same, for what cannot wait a jiffy
 * @flush_timer_since: when it was started; under @lock
 * @flush_timer_set: when it was last put off; likewise
 */
struct fidfd_progress {
	refcount_t refs;
	struct fidfd_domain *domain;
	struct mutex lock; /* see above */
	spinlock_t ready_lock; /* see above */
	struct list_head ready;
	struct list_head later;
	bool held;
	bool queued;
	bool uninvited;
	unsigned long hot_until;
	struct fidfd_cq *cqs[2];
	struct fidfd_assist assist;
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
	/* A kick that misses this only queues the work needlessly. */
	WRITE_ONCE(progress->held, true);
}

void fidfd_progress_unlock(struct fidfd_progress *progress);

static inline void fidfd_work_init(struct fidfd_work *work,
				   void (*run)(struct fidfd_work *work))
{
	INIT_LIST_HEAD(&work->node);
	work->run = run;
}

/* Any context. For a device's completion, @summon allows a reader to do it. */
void __fidfd_progress_schedule(struct fidfd_progress *progress,
			       struct fidfd_work *work, bool summon);

static inline void fidfd_progress_schedule(struct fidfd_progress *progress,
					   struct fidfd_work *work)
{
	__fidfd_progress_schedule(progress, work, false);
}

/* Under the lock: runs @work within a jiffy or so, unless it is kicked before. */
void fidfd_progress_defer(struct fidfd_progress *progress,
			  struct fidfd_work *work);

/*
 * Under the lock: what was deferred runs when a CQ is looked at, or within @ns
 * of the last call and five times that of the first. @now is local_clock().
 */
void fidfd_progress_arm_flush(struct fidfd_progress *progress, u64 ns, u64 now);

/* Under the lock: what was deferred runs before the lock is let go. */
void fidfd_progress_flush_now(struct fidfd_progress *progress);

/* Under the lock, once nothing can kick @work any more. */
void fidfd_progress_cancel(struct fidfd_progress *progress,
			   struct fidfd_work *work);

/* Replaces the CQs whose readers may help. Without the lock. */
void fidfd_progress_set_cqs(struct fidfd_progress *progress,
			    struct fidfd_cq *rx, struct fidfd_cq *tx);

/* The owner has posted or been given something, and will likely wait for more. */
static inline void fidfd_progress_warm(struct fidfd_progress *progress)
{
	WRITE_ONCE(progress->hot_until, jiffies + DIV_ROUND_UP(HZ, 50));
}

#endif

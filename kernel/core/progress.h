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

/* What a progress context wants of the threads that read its CQs. */
enum fidfd_want {
	FIDFD_WANT_NOTHING,
	FIDFD_WANT_POLL, /* a spinner is to poll the device */
	FIDFD_WANT_ENTER, /* any reader is to run work that waits */
	FIDFD_WANTS,
};

/* What a thread that reads a CQ will do if it finds nothing. */
enum fidfd_reader {
	FIDFD_READER_LOOKS, /* we do not know */
	FIDFD_READER_SPINS,
	FIDFD_READER_SLEEPS,
};

/*
 * How long ready work waits for a reader that was expected, before the worker
 * takes it. Each expiry is an interrupt, so the short wait is used only where
 * the work may be urgent. The long one is also the term of a spinner's lease.
 */
#define FIDFD_SHORT_WAIT_NS (60 * NSEC_PER_USEC)
#define FIDFD_LONG_WAIT_NS NSEC_PER_MSEC

/**
 * struct fidfd_task_work - a progress context's entry on one of its CQs
 * @progress: the context
 * @cq: the CQ, or NULL; under the ready_lock
 * @want: written under the ready_lock and the CQ's own lock for task work
 * @node: the CQ's: on its list, unless @want is FIDFD_WANT_NOTHING
 * @pass: the CQ's: the last pass over that list that ran this entry
 */
struct fidfd_task_work {
	struct fidfd_progress *progress;
	struct fidfd_cq *cq;
	enum fidfd_want want;
	struct list_head node;
	u32 pass;
};

/**
 * struct fidfd_progress_ops - what a progress context needs of higher layers
 * @show: shows the context's @want in the rings of its CQs. Called under the
 *	ready_lock, in any context, like the next two.
 * @call_reader: does that, and wakes a reader for the ready work. Returns how
 *	long to wait for it, or 0 if none is likely to come.
 * @remind_reader: does that, and has the caller's next wait on a CQ run the
 *	corked work first
 * @sync_cq: waits until no thread runs task work that was taken off @cq
 * @cq_cpu: the CPU on which @cq wants its work to run; -1 for any, or for NULL
 * @run_worker: calls fidfd_progress_run() in the owner's address space
 */
struct fidfd_progress_ops {
	void (*show)(struct fidfd_progress *progress);
	u32 (*call_reader)(struct fidfd_progress *progress);
	void (*remind_reader)(struct fidfd_progress *progress);
	void (*sync_cq)(struct fidfd_cq *cq);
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
 * @deferred: work items that become ready within a jiffy
 * @polled: work items that become ready whenever a reader enters the kernel
 * @owned: the holder of @lock will look at @ready again
 * @worker_queued: @worker is queued
 * @corked: a reader should not leave @deferred to a timer
 * @leased: a spinning reader has undertaken to run @polled
 * @watched: somebody may wait for its work elsewhere than on @cqs, such as on a
 *	counter. Set once, without the lock.
 * @want: what @cqs show
 * @deadline: when the wait for a reader or its lease ends, by local_clock()
 * @active_until: until this jiffy, the owner probably waits on @cqs
 * @cqs: on the receive and the transmit CQ, whose readers may run the work
 * @cpu: where @cqs want @worker to run, or -1
 * @worker_cpu: where it last did, or -1
 * @worker: runs the work items when nobody else does
 * @reader_timer: queues @worker if the reader does not come, or stops polling
 * @timer_due: when that will expire, likewise; U64_MAX if it is not pending
 * @defer_timer: makes @deferred ready
 * @flush_timer: the same, for corked work, which cannot wait a jiffy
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
	struct list_head polled;
	bool owned;
	bool worker_queued;
	bool corked;
	bool leased;
	bool watched;
	enum fidfd_want want;
	u64 deadline;
	unsigned long active_until;
	struct fidfd_task_work cqs[2];
	int cpu;
	int worker_cpu;
	struct fidfd_job worker;
	struct hrtimer reader_timer;
	u64 timer_due;
	struct timer_list defer_timer;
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

void fidfd_progress_catch_up(struct fidfd_progress *progress);
void fidfd_progress_unlock(struct fidfd_progress *progress);
void fidfd_progress_run(struct fidfd_progress *progress);
void fidfd_progress_run_as_reader(struct fidfd_progress *progress,
				  enum fidfd_reader reader);

/*
 * A real-time thread waits for the lock. If it went back to spinning, a holder
 * that it has preempted would never finish.
 */
static inline bool fidfd_reader_lock(struct mutex *lock)
{
	if (likely(mutex_trylock(lock)))
		return true;
	if (current->prio >= MAX_RT_PRIO)
		return false;
	mutex_lock(lock);
	return true;
}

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

bool __fidfd_progress_keep_polling(struct fidfd_progress *progress,
				   struct fidfd_work *work);

/*
 * For a work item that has polled a device and found it idle. True if a spinning
 * reader will run it again, so that it need not ask for every interrupt. If that
 * reader stops, the item runs once more, and is then told false.
 */
static inline bool fidfd_progress_keep_polling(struct fidfd_progress *progress,
					       struct fidfd_work *work)
{
	return READ_ONCE(progress->leased) &&
	       __fidfd_progress_keep_polling(progress, work);
}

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
void fidfd_progress_close(struct fidfd_progress *progress);

/*
 * The owner has posted or received something, and will probably wait for more.
 * For the next 20 ms it is worth waking a thread that sleeps on a CQ.
 */
static inline void fidfd_progress_mark_active(struct fidfd_progress *progress)
{
	WRITE_ONCE(progress->active_until, jiffies + DIV_ROUND_UP(HZ, 50));
}

#endif

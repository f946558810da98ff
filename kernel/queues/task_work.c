// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Task work: a CQ's reader runs an endpoint's progress in place of a worker.
 *
 * A thread that waits on a CQ is about to be woken for a completion anyway. If
 * it produces that completion itself, a switch to a worker is saved. A sleeping
 * reader is woken; one that spins on the ring sees a flag there, and makes a
 * system call. We cannot see a thread enter epoll_wait() or stop spinning, so a
 * reader is only ever expected, and the progress context keeps a timer.
 */
#include <linux/jiffies.h>

#include "diag/trace.h"
#include "mm/memory.h"
#include "queues/cq.h"
#include "queues/task_work.h"

/* One spinner polls at most this many contexts. The others use interrupts. */
#define FIDFD_POLLED_CONTEXTS 8

/* Ends a loop over a progress context's CQs, of which it has up to two. */
static inline bool fidfd_has_cq(const struct fidfd_progress *progress,
				const struct fidfd_task_work *tw)
{
	return tw < progress->cqs + ARRAY_SIZE(progress->cqs) && tw->cq;
}

static void fidfd_cq_publish_flags(struct fidfd_cq *cq)
{
	u32 flags = cq->ring_flags;

	lockdep_assert_held(&cq->queue.pollers.lock);
	if (cq->wants[FIDFD_WANT_ENTER])
		flags |= FIDFD_RING_ENTER;
	if (cq->wants[FIDFD_WANT_POLL])
		flags |= FIDFD_RING_POLL;
	/* Its endpoints may still be disconnecting, but that yields no entry. */
	if (unlikely(flags & FIDFD_RING_DEAD))
		flags = cq->ring_flags;
	/*
	 * Pairs with a consumer's load of the flags: if it sees no backlog, it
	 * also sees the entries that left the backlog.
	 */
	smp_store_release(&cq->ring->flags, flags);
}

/**
 * fidfd_cq_set_flags() - set the ring's flags, keeping those for task work
 * @cq: the CQ
 * @flags: the FIDFD_RING_* flags that the CQ's state calls for
 *
 * Context: Takes the lock of the CQ's pollers.
 */
void fidfd_cq_set_flags(struct fidfd_cq *cq, u32 flags)
{
	unsigned long irq;

	spin_lock_irqsave(&cq->queue.pollers.lock, irq);
	cq->ring_flags = flags;
	fidfd_cq_publish_flags(cq);
	spin_unlock_irqrestore(&cq->queue.pollers.lock, irq);
}

static __always_inline void fidfd_task_work_update(struct fidfd_task_work *tw)
{
	enum fidfd_want want = tw->progress->want;
	struct fidfd_cq *cq = tw->cq;

	if (tw->want == want)
		return;
	if (tw->want)
		cq->wants[tw->want]--;
	else
		list_add_tail(&tw->node, &cq->task_works);
	if (want)
		cq->wants[want]++;
	else
		list_del(&tw->node);
	tw->want = want;
	fidfd_cq_publish_flags(cq);
}

/**
 * fidfd_task_work_show() - show what a progress context wants, on its CQs
 * @progress: the progress context
 *
 * Context: Any context. The ready_lock is held, with interrupts off.
 */
void fidfd_task_work_show(struct fidfd_progress *progress)
{
	struct fidfd_task_work *tw;

	for (tw = progress->cqs; fidfd_has_cq(progress, tw); tw++) {
		spin_lock(&tw->cq->queue.pollers.lock);
		fidfd_task_work_update(tw);
		spin_unlock(&tw->cq->queue.pollers.lock);
	}
}

/*
 * Returns whether anybody was waiting. The wake-up has no key, so a woken
 * poller checks the fd before it reports anything. An epoll instance that nobody
 * waits on does so in the next epoll_wait().
 */
static __always_inline bool fidfd_cq_wake_pollers(struct fidfd_cq *cq)
{
	if (READ_ONCE(cq->queue.waitsets))
		return false;
	/* Under the waitqueue's own lock, so the answer is exact. */
	if (!waitqueue_active(&cq->queue.pollers))
		return false;
	trace_fidfd_wake(cq->queue.obj.id, 0);
	wake_up_locked(&cq->queue.pollers);
	return true;
}

/*
 * A reader is expected if it has been here since it was last called. So one that
 * has gone away costs a single wait. Sleepers are left alone unless @active, so
 * that an idle process is never woken.
 */
static __always_inline bool fidfd_cq_call_reader(struct fidfd_cq *cq,
						 bool active)
{
	u32 idle_reads = READ_ONCE(cq->user->idle_reads);
	bool spun = idle_reads != cq->idle_reads;

	cq->idle_reads = idle_reads;
	if (active && READ_ONCE(cq->reader) && fidfd_cq_wake_pollers(cq)) {
		WRITE_ONCE(cq->reader, NULL);
		return true;
	}
	/* It may have gone on to sleep, here or on a set. */
	return spun && !fidfd_cq_has_sleepers(cq);
}

/*
 * Whether the ready work may matter to anybody but a reader of the CQs. A peer's
 * RMA needs a region, and under a lease only urgent frames interrupt.
 */
static bool fidfd_task_work_may_be_urgent(const struct fidfd_progress *progress)
{
	return progress->leased || READ_ONCE(progress->watched) ||
	       fidfd_mem_has_regions(progress->domain->mem);
}

/**
 * fidfd_task_work_call_reader() - get a CQ's reader to run the ready work
 * @progress: the progress context
 *
 * Context: Any context. The ready_lock is held, with interrupts off.
 * Return: how long to wait for a reader in ns, or 0 if none is expected.
 */
u32 fidfd_task_work_call_reader(struct fidfd_progress *progress)
{
	bool active = time_before(jiffies, READ_ONCE(progress->active_until));
	bool expected = false, certain = false;
	struct fidfd_task_work *tw;

	for (tw = progress->cqs; fidfd_has_cq(progress, tw); tw++) {
		struct fidfd_cq *cq = tw->cq;

		spin_lock(&cq->queue.pollers.lock);
		fidfd_task_work_update(tw);
		if (!certain && fidfd_cq_call_reader(cq, active)) {
			expected = true;
			/* A thread in one of our own waits will come. */
			certain = !list_empty(&cq->queue.waiters);
		}
		spin_unlock(&cq->queue.pollers.lock);
	}
	if (!expected)
		return 0;
	return !certain && fidfd_task_work_may_be_urgent(progress) ?
		       FIDFD_SHORT_WAIT_NS :
		       FIDFD_LONG_WAIT_NS;
}

/**
 * fidfd_task_work_remind_reader() - have the caller's next wait run the work
 * @progress: the progress context
 *
 * A CQ that another thread reads only shows the work, and that thread sleeps on.
 *
 * Context: The ready_lock is held, with interrupts off.
 */
void fidfd_task_work_remind_reader(struct fidfd_progress *progress)
{
	struct fidfd_task_work *tw;

	for (tw = progress->cqs; fidfd_has_cq(progress, tw); tw++) {
		spin_lock(&tw->cq->queue.pollers.lock);
		fidfd_task_work_update(tw);
		if (READ_ONCE(tw->cq->reader) == current)
			fidfd_cq_wake_pollers(tw->cq);
		spin_unlock(&tw->cq->queue.pollers.lock);
	}
}

/*
 * Returns the oldest context that this pass has not run, and sets @reader to what
 * it may count on. A listed context's CQs cannot change.
 */
static struct fidfd_progress *fidfd_cq_next_task_work(struct fidfd_cq *cq,
						      enum fidfd_reader *reader)
{
	struct fidfd_task_work *tw, *each;

	lockdep_assert_held(&cq->queue.pollers.lock);
	list_for_each_entry(tw, &cq->task_works, node) {
		if (tw->pass == cq->pass)
			continue;
		tw->pass = cq->pass;
		if (!READ_ONCE(tw->progress->leased)) {
			if (*reader != FIDFD_READER_SPINS)
				return tw->progress;
			if (cq->wants[FIDFD_WANT_POLL] >= FIDFD_POLLED_CONTEXTS)
				*reader = FIDFD_READER_LOOKS;
		}
		for (each = tw->progress->cqs; fidfd_has_cq(tw->progress, each);
		     each++)
			if (fidfd_cq_has_sleepers(each->cq))
				*reader = FIDFD_READER_SLEEPS;
		return tw->progress;
	}
	return NULL;
}

/**
 * __fidfd_cq_run_task_work() - run a CQ's task work
 * @cq: the CQ
 * @reader: what the caller does next
 * @until: unless NULL, run only what was listed before this context
 *
 * Each context is run once. What it leaves goes to the worker or to a timer.
 *
 * Context: A thread or a worker of the owner's, with no progress lock. May
 * sleep.
 */
void __fidfd_cq_run_task_work(struct fidfd_cq *cq, enum fidfd_reader reader,
			      const struct fidfd_progress *until)
{
	struct fidfd_progress *progress;
	u32 left = 0;

	/* A thread that may go to sleep must not skip the work that woke it. */
	if (reader != FIDFD_READER_SPINS && !until)
		mutex_lock(&cq->task_work_lock);
	else if (!fidfd_reader_lock(&cq->task_work_lock))
		return;
	cq->pass++;
	do {
		enum fidfd_reader next = reader;

		spin_lock_irq(&cq->queue.pollers.lock);
		if (!left)
			left = cq->wants[FIDFD_WANT_POLL] +
			       cq->wants[FIDFD_WANT_ENTER];
		progress = fidfd_cq_next_task_work(cq, &next);
		spin_unlock_irq(&cq->queue.pollers.lock);
		if (!progress || progress == until)
			break;
		fidfd_progress_run_as_reader(progress, next);
	} while (--left);
	mutex_unlock(&cq->task_work_lock);
}

/**
 * fidfd_task_work_run_earlier() - run other contexts' task work first
 * @progress: the context whose worker is about to run
 *
 * Work that another endpoint has left for the reader of our receive CQ is older
 * than ours. If ours overtook it, a program could see a peer's shutdown before
 * that peer's last message.
 *
 * Context: A worker in the owner's address space, with no lock held.
 */
void fidfd_task_work_run_earlier(struct fidfd_progress *progress)
{
	struct fidfd_task_work *tw = &progress->cqs[0];
	struct fidfd_cq *cq;

	spin_lock_irq(&progress->ready_lock);
	cq = tw->cq;
	if (cq && READ_ONCE(cq->task_works.next) != &tw->node)
		fidfd_obj_get(&cq->queue.obj);
	else
		cq = NULL;
	spin_unlock_irq(&progress->ready_lock);
	if (!cq)
		return;
	__fidfd_cq_run_task_work(cq, FIDFD_READER_LOOKS, progress);
	fidfd_obj_put(&cq->queue.obj);
}

/**
 * fidfd_task_work_sync() - wait for the pass over a CQ's task work, if any
 * @cq: the CQ
 *
 * Context: May sleep. The progress lock must not be held.
 */
void fidfd_task_work_sync(struct fidfd_cq *cq)
{
	mutex_lock(&cq->task_work_lock);
	mutex_unlock(&cq->task_work_lock);
}

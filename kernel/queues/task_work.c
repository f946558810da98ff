// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Task work: a CQ's reader runs an endpoint's progress in place of a worker.
 *
 * A thread that waits on a CQ is about to be woken for a completion anyway. If
 * it produces that completion itself, a switch to a worker is saved. A sleeping
 * reader is woken; one that polls the ring sees FIDFD_RING_ENTER (need-enter)
 * and makes a system call. A CQ has room for one item. None of this is certain
 * to work, so the progress context keeps a timer.
 */
#include <linux/jiffies.h>
#include <linux/sched/task.h>

#include "diag/trace.h"
#include "queues/cq.h"
#include "queues/task_work.h"

/* One caller runs at most this many items, if new ones keep being queued. */
#define FIDFD_TASK_WORK_ROUNDS 4

static void fidfd_cq_publish_flags(struct fidfd_cq *cq)
{
	u32 flags = cq->ring_flags | (cq->need_enter ? FIDFD_RING_ENTER : 0);

	lockdep_assert_held(&cq->queue.pollers.lock);
	/*
	 * Pairs with a consumer's load of the flags: if it sees no backlog, it
	 * also sees the entries that left the backlog.
	 */
	smp_store_release(&cq->ring->flags, flags);
}

/**
 * fidfd_cq_set_flags() - set the ring's flags, keeping need-enter for task work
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

/**
 * fidfd_cq_set_reader() - record the calling thread as the one to wake
 * @cq: the CQ
 *
 * Context: Process context. Takes the lock of the CQ's pollers.
 */
void fidfd_cq_set_reader(struct fidfd_cq *cq)
{
	struct task_struct *old;

	spin_lock_irq(&cq->queue.pollers.lock);
	old = cq->reader;
	WRITE_ONCE(cq->reader, get_task_struct(current));
	spin_unlock_irq(&cq->queue.pollers.lock);
	if (old)
		put_task_struct(old);
}

static struct fidfd_task_work *fidfd_cq_take_task_work(struct fidfd_cq *cq)
{
	struct fidfd_task_work *work = cq->task_work;

	WRITE_ONCE(cq->task_work, NULL);
	if (cq->need_enter) {
		cq->need_enter = false;
		fidfd_cq_publish_flags(cq);
	}
	return work;
}

/**
 * __fidfd_cq_run_task_work() - run a CQ's task work, unless another thread is
 * @cq: the CQ
 *
 * Context: A thread or a worker of the owner's, with no progress lock. May
 * sleep.
 */
void __fidfd_cq_run_task_work(struct fidfd_cq *cq)
{
	int rounds = FIDFD_TASK_WORK_ROUNDS;
	struct fidfd_task_work *work;

	do {
		if (!mutex_trylock(&cq->task_work_lock))
			return;
		spin_lock_irq(&cq->queue.pollers.lock);
		work = fidfd_cq_take_task_work(cq);
		spin_unlock_irq(&cq->queue.pollers.lock);
		if (work)
			work->run(work);
		mutex_unlock(&cq->task_work_lock);
	} while (READ_ONCE(cq->task_work) && --rounds);
}

static bool fidfd_cq_reader_asleep(const struct fidfd_cq *cq)
{
	return cq->reader &&
	       (READ_ONCE(cq->reader->__state) & TASK_INTERRUPTIBLE);
}

/*
 * Returns whether anybody was waiting. The wake-up has no key, so a woken
 * poller checks the fd before it reports anything. A CQ in a wait set is left
 * alone.
 */
static bool fidfd_cq_wake_pollers(struct fidfd_cq *cq)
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
 * Makes the next read of the ring enter the kernel, and the next epoll_wait()
 * poll the fd.
 */
static void fidfd_cq_set_need_enter(struct fidfd_cq *cq)
{
	fidfd_cq_wake_pollers(cq);
	cq->need_enter = true;
	fidfd_cq_publish_flags(cq);
}

/*
 * Wakes a sleeping reader, or sets need-enter for one that has polled the ring
 * since the last call, and returns whether that worked. For a reader that does
 * neither, returns @expected.
 */
static bool fidfd_cq_alert_reader(struct fidfd_cq *cq, bool expected)
{
	u32 idle_reads = READ_ONCE(cq->user->idle_reads);
	bool spun = idle_reads != cq->idle_reads;

	cq->idle_reads = idle_reads;
	/* If it sleeps on something other than this CQ, it stays asleep. */
	if (fidfd_cq_reader_asleep(cq))
		return fidfd_cq_wake_pollers(cq) && !fidfd_cq_reader_asleep(cq);
	if (!spun)
		return expected;
	fidfd_cq_set_need_enter(cq);
	return true;
}

/*
 * A reader that was woken within the last jiffy is probably still on its way.
 */
static bool fidfd_cq_reader_expected(const struct fidfd_cq *cq)
{
	return cq->reader_woken &&
	       time_before_eq(jiffies, cq->reader_woken_at + 1);
}

/*
 * Queues @work if a reader is likely to run it soon; else takes it off the CQ.
 */
static bool fidfd_cq_wake_reader(struct fidfd_cq *cq,
				 struct fidfd_task_work *work)
{
	bool coming = false;
	unsigned long irq;

	spin_lock_irqsave(&cq->queue.pollers.lock, irq);
	if (!cq->task_work) {
		WRITE_ONCE(cq->task_work, work);
		cq->reader_woken = true;
		cq->reader_woken_at = jiffies;
		coming = fidfd_cq_alert_reader(cq, false);
	} else if (cq->task_work == work) {
		coming =
			fidfd_cq_alert_reader(cq, fidfd_cq_reader_expected(cq));
	}
	if (!coming && cq->task_work == work)
		fidfd_cq_take_task_work(cq);
	spin_unlock_irqrestore(&cq->queue.pollers.lock, irq);
	return coming;
}

/**
 * fidfd_task_work_wake_reader() - get a CQ's reader to run the ready work
 * @progress: the progress context
 *
 * Tries the receive CQ, and then the transmit CQ.
 *
 * Context: Any context, hard interrupts included. The ready_lock is held.
 * Return: true if a thread of the owner's has been woken, or polls the ring,
 * and so will probably run the work. The caller must keep a timer all the same.
 */
bool fidfd_task_work_wake_reader(struct fidfd_progress *progress)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(progress->cqs); i++) {
		if (progress->cqs[i] &&
		    fidfd_cq_wake_reader(progress->cqs[i],
					 &progress->task_work))
			return true;
		WRITE_ONCE(progress->requeue_task_work, true);
	}
	return false;
}

static void fidfd_cq_queue_task_work(struct fidfd_cq *cq,
				     struct fidfd_task_work *work)
{
	unsigned long irq;

	spin_lock_irqsave(&cq->queue.pollers.lock, irq);
	if (!cq->task_work && !fidfd_cq_reader_asleep(cq)) {
		WRITE_ONCE(cq->task_work, work);
		cq->reader_woken = false;
		fidfd_cq_set_need_enter(cq);
	}
	spin_unlock_irqrestore(&cq->queue.pollers.lock, irq);
}

/**
 * fidfd_task_work_queue() - have the work run when the owner next reads a CQ
 * @progress: the progress context
 *
 * Passes over a CQ that has task work already, or whose reader is asleep.
 *
 * Context: The ready_lock is held.
 */
void fidfd_task_work_queue(struct fidfd_progress *progress)
{
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(progress->cqs); i++)
		if (progress->cqs[i])
			fidfd_cq_queue_task_work(progress->cqs[i],
						 &progress->task_work);
}

/**
 * fidfd_task_work_run_earlier() - run another context's task work first
 * @progress: the context whose worker is about to run
 *
 * Task work that another endpoint has queued on our receive CQ is older than
 * our work. If ours overtook it, a program could see a peer's shutdown before
 * that peer's last message.
 *
 * Context: A worker in the owner's address space, with no lock held.
 */
void fidfd_task_work_run_earlier(struct fidfd_progress *progress)
{
	const struct fidfd_task_work *work;
	struct fidfd_cq *cq;

	spin_lock_irq(&progress->ready_lock);
	cq = progress->cqs[0];
	if (cq)
		fidfd_obj_get(&cq->queue.obj);
	spin_unlock_irq(&progress->ready_lock);
	if (!cq)
		return;
	work = READ_ONCE(cq->task_work);
	if (work && work != &progress->task_work)
		__fidfd_cq_run_task_work(cq);
	fidfd_obj_put(&cq->queue.obj);
}

/**
 * fidfd_task_work_cancel() - take task work off a CQ, and wait for it to finish
 * @cq: the CQ
 * @work: the item. It does not run again unless it is queued again.
 *
 * Context: May sleep. The progress lock must not be held.
 */
void fidfd_task_work_cancel(struct fidfd_cq *cq, struct fidfd_task_work *work)
{
	mutex_lock(&cq->task_work_lock);
	spin_lock_irq(&cq->queue.pollers.lock);
	if (cq->task_work == work)
		fidfd_cq_take_task_work(cq);
	spin_unlock_irq(&cq->queue.pollers.lock);
	mutex_unlock(&cq->task_work_lock);
}

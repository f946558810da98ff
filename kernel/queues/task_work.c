// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A thread that waits for a CQ is about to be woken for a completion anyway,
 * so it may as well be the one that produces it: that spares a worker's turn.
 * Everything here is a hint. Whoever summons keeps a timer.
 */
#include <linux/jiffies.h>
#include <linux/sched/task.h>

#include "queues/cq.h"
#include "diag/trace.h"

/* How often one caller runs an assist that was left while it ran the last. */
#define FIDFD_ASSIST_ROUNDS 4

static void fidfd_cq_publish_flags(struct fidfd_cq *cq)
{
	u32 flags = cq->ring_flags | (cq->spinning ? FIDFD_RING_ENTER : 0);

	lockdep_assert_held(&cq->queue.pollers.lock);
	/* Pairs with a consumer's load: who sees no backlog sees its entries. */
	smp_store_release(&cq->ring->flags, flags);
}

void fidfd_cq_set_flags(struct fidfd_cq *cq, u32 flags)
{
	unsigned long irq;

	spin_lock_irqsave(&cq->queue.pollers.lock, irq);
	cq->ring_flags = flags;
	fidfd_cq_publish_flags(cq);
	spin_unlock_irqrestore(&cq->queue.pollers.lock, irq);
}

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

static struct fidfd_assist *fidfd_cq_take_assist(struct fidfd_cq *cq)
{
	struct fidfd_assist *assist = cq->assist;

	WRITE_ONCE(cq->assist, NULL);
	if (cq->spinning) {
		cq->spinning = false;
		fidfd_cq_publish_flags(cq);
	}
	return assist;
}

void fidfd_cq_answer(struct fidfd_cq *cq)
{
	int rounds = FIDFD_ASSIST_ROUNDS;
	struct fidfd_assist *assist;

	do {
		if (!mutex_trylock(&cq->assist_lock))
			return;
		spin_lock_irq(&cq->queue.pollers.lock);
		assist = fidfd_cq_take_assist(cq);
		spin_unlock_irq(&cq->queue.pollers.lock);
		if (assist)
			assist->run(assist);
		mutex_unlock(&cq->assist_lock);
	} while (READ_ONCE(cq->assist) && --rounds);
}

void fidfd_cq_stand_in(struct fidfd_cq *cq, const struct fidfd_assist *own)
{
	const struct fidfd_assist *assist = READ_ONCE(cq->assist);

	if (assist && assist != own)
		fidfd_cq_answer(cq);
}

static bool fidfd_cq_reader_asleep(const struct fidfd_cq *cq)
{
	return cq->reader &&
	       (READ_ONCE(cq->reader->__state) & TASK_INTERRUPTIBLE);
}

/* With no key, whoever is woken polls the fd before believing anything. */
static bool fidfd_cq_nudge(struct fidfd_cq *cq)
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

/* The next look at the ring enters the kernel, and the next epoll polls the fd. */
static void fidfd_cq_beckon(struct fidfd_cq *cq)
{
	fidfd_cq_nudge(cq);
	cq->spinning = true;
	fidfd_cq_publish_flags(cq);
}

static bool fidfd_cq_find_helper(struct fidfd_cq *cq, bool again)
{
	u32 idle_reads = READ_ONCE(cq->user->idle_reads);
	bool spun = idle_reads != cq->idle_reads;

	cq->idle_reads = idle_reads;
	/* It may sleep on something else, and then stays asleep. */
	if (fidfd_cq_reader_asleep(cq))
		return fidfd_cq_nudge(cq) && !fidfd_cq_reader_asleep(cq);
	if (!spun)
		return again;
	fidfd_cq_beckon(cq);
	return true;
}

/* Whoever was called a moment ago is still on the way. */
static bool fidfd_cq_expects_help(const struct fidfd_cq *cq)
{
	return cq->summoned && time_before_eq(jiffies, cq->summoned_at + 1);
}

bool fidfd_cq_summon(struct fidfd_cq *cq, struct fidfd_assist *assist)
{
	bool coming = false;
	unsigned long irq;

	spin_lock_irqsave(&cq->queue.pollers.lock, irq);
	if (!cq->assist) {
		WRITE_ONCE(cq->assist, assist);
		cq->summoned = true;
		cq->summoned_at = jiffies;
		coming = fidfd_cq_find_helper(cq, false);
	} else if (cq->assist == assist) {
		coming = fidfd_cq_find_helper(cq, fidfd_cq_expects_help(cq));
	}
	if (!coming && cq->assist == assist)
		fidfd_cq_take_assist(cq);
	spin_unlock_irqrestore(&cq->queue.pollers.lock, irq);
	return coming;
}

void fidfd_cq_invite(struct fidfd_cq *cq, struct fidfd_assist *assist)
{
	unsigned long irq;

	spin_lock_irqsave(&cq->queue.pollers.lock, irq);
	if (!cq->assist && !fidfd_cq_reader_asleep(cq)) {
		WRITE_ONCE(cq->assist, assist);
		cq->summoned = false;
		fidfd_cq_beckon(cq);
	}
	spin_unlock_irqrestore(&cq->queue.pollers.lock, irq);
}

u32 fidfd_cq_consumed(const struct fidfd_cq *cq)
{
	return cq ? READ_ONCE(cq->user->head) : 0;
}

void fidfd_cq_dismiss(struct fidfd_cq *cq, struct fidfd_assist *assist)
{
	mutex_lock(&cq->assist_lock);
	spin_lock_irq(&cq->queue.pollers.lock);
	if (cq->assist == assist)
		fidfd_cq_take_assist(cq);
	spin_unlock_irq(&cq->queue.pollers.lock);
	mutex_unlock(&cq->assist_lock);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/slab.h>

#include "compat.h"
#include "core/fault_inject.h"
#include "mm/memory.h"
#include "core/progress.h"

/* Jobs in one pass; each job bounds its own work. */
#define FIDFD_PROGRESS_BUDGET 32
/* A prompt is put off for no longer than this many times its own delay. */
#define FIDFD_FLUSH_TIMER_GRACE 4

static void fidfd_progress_queue(struct fidfd_progress *progress)
{
	lockdep_assert_held(&progress->ready_lock);
	if (progress->queued || !refcount_inc_not_zero(&progress->refs))
		return;
	progress->queued = true;
	if (progress->cpu >= 0 && cpu_online(progress->cpu))
		queue_work_on(progress->cpu, fidfd_wq, &progress->worker);
	else
		fidfd_domain_queue(progress->domain, &progress->worker);
}

static void fidfd_progress_arm(struct fidfd_progress *progress)
{
	if (!timer_pending(&progress->fallback_timer))
		mod_timer(&progress->fallback_timer, jiffies + 1);
}

static bool fidfd_progress_summon(struct fidfd_progress *progress)
{
	unsigned int i;

	if (progress->queued ||
	    !time_before(jiffies, READ_ONCE(progress->hot_until)))
		return false;
	for (i = 0; i < ARRAY_SIZE(progress->cqs); i++) {
		if (progress->cqs[i] &&
		    fidfd_cq_summon(progress->cqs[i], &progress->assist)) {
			fidfd_progress_arm(progress);
			return true;
		}
		WRITE_ONCE(progress->uninvited, true);
	}
	return false;
}

void __fidfd_progress_schedule(struct fidfd_progress *progress,
			       struct fidfd_work *work, bool summon)
{
	unsigned long flags;
	bool arranged;

	spin_lock_irqsave(&progress->ready_lock, flags);
	arranged = READ_ONCE(progress->held) || !list_empty(&progress->ready);
	list_move_tail(&work->node, &progress->ready);
	if (!arranged && !(summon && fidfd_progress_summon(progress)))
		fidfd_progress_queue(progress);
	spin_unlock_irqrestore(&progress->ready_lock, flags);
}

void fidfd_progress_defer(struct fidfd_progress *progress,
			  struct fidfd_work *work)
{
	/* Only the lock's holder takes a job off a list. */
	lockdep_assert_held(&progress->lock);
	if (!list_empty(&work->node))
		return;
	spin_lock_irq(&progress->ready_lock);
	if (list_empty(&work->node)) {
		list_add_tail(&work->node, &progress->later);
		fidfd_progress_arm(progress);
	}
	spin_unlock_irq(&progress->ready_lock);
}

/* Setting a timer is dear, so only once half of its time has passed. */
static void fidfd_progress_put_off(struct fidfd_progress *progress, u64 ns,
				   u64 now)
{
	if (now - progress->flush_timer_set < ns / 2 ||
	    now - progress->flush_timer_since > FIDFD_FLUSH_TIMER_GRACE * ns)
		return;
	progress->flush_timer_set = now;
	hrtimer_start(&progress->flush_timer, ns, HRTIMER_MODE_REL);
}

void fidfd_progress_arm_flush(struct fidfd_progress *progress, u64 ns, u64 now)
{
	unsigned int i;

	lockdep_assert_held(&progress->lock);
	if (hrtimer_is_queued(&progress->flush_timer)) {
		fidfd_progress_put_off(progress, ns, now);
		if (!READ_ONCE(progress->uninvited))
			return;
	} else {
		progress->flush_timer_since = now;
		progress->flush_timer_set = now;
		hrtimer_start(&progress->flush_timer, ns, HRTIMER_MODE_REL);
	}

	spin_lock_irq(&progress->ready_lock);
	WRITE_ONCE(progress->uninvited, false);
	for (i = 0; i < ARRAY_SIZE(progress->cqs); i++)
		if (progress->cqs[i])
			fidfd_cq_invite(progress->cqs[i], &progress->assist);
	spin_unlock_irq(&progress->ready_lock);
}

void fidfd_progress_cancel(struct fidfd_progress *progress,
			   struct fidfd_work *work)
{
	lockdep_assert_held(&progress->lock);
	spin_lock_irq(&progress->ready_lock);
	list_del_init(&work->node);
	spin_unlock_irq(&progress->ready_lock);
}

static void fidfd_progress_leave(struct fidfd_progress *progress,
				 unsigned int budget)
{
	struct fidfd_work *work;

	spin_lock_irq(&progress->ready_lock);
	while (!list_empty(&progress->ready)) {
		if (!budget--) {
			fidfd_progress_queue(progress);
			break;
		}
		work = list_first_entry(&progress->ready, struct fidfd_work,
					node);
		list_del_init(&work->node);
		spin_unlock_irq(&progress->ready_lock);
		work->run(work);
		spin_lock_irq(&progress->ready_lock);
	}
	WRITE_ONCE(progress->held, false);
	spin_unlock_irq(&progress->ready_lock);
	mutex_unlock(&progress->lock);
}

void fidfd_progress_unlock(struct fidfd_progress *progress)
{
	/* Jobs copy to and from the owner's memory, so a stranger runs none. */
	bool owner = fidfd_is_owner(progress->domain);

	fidfd_progress_leave(progress, owner ? FIDFD_PROGRESS_BUDGET : 0);
}

/*
 * What another endpoint has left for a CQ's reader came before our work. Were it
 * overtaken, a program could see a peer's end ahead of its last message.
 */
static void fidfd_progress_keep_turn(struct fidfd_progress *progress)
{
	struct fidfd_cq *cq;

	spin_lock_irq(&progress->ready_lock);
	cq = progress->cqs[0];
	if (cq)
		fidfd_obj_get(fidfd_queue_obj(cq));
	spin_unlock_irq(&progress->ready_lock);
	if (!cq)
		return;
	fidfd_cq_stand_in(cq, &progress->assist);
	fidfd_obj_put(fidfd_queue_obj(cq));
}

static void fidfd_progress_worker(struct work_struct *worker)
{
	struct fidfd_progress *progress =
		container_of(worker, struct fidfd_progress, worker);
	struct fidfd_mem *mem = progress->domain->mem;
	struct fidfd_mem_scope scope;
	bool needed;

	spin_lock_irq(&progress->ready_lock);
	progress->queued = false;
	needed = !READ_ONCE(progress->held) && !list_empty(&progress->ready);
	spin_unlock_irq(&progress->ready_lock);

	if (needed) {
		unsigned int nth = fidfd_fault_inject_begin();

		WRITE_ONCE(progress->worker_cpu, raw_smp_processor_id());
		fidfd_mem_enter(mem, &scope);
		fidfd_progress_keep_turn(progress);
		fidfd_progress_lock(progress);
		fidfd_progress_leave(progress, FIDFD_PROGRESS_BUDGET);
		fidfd_mem_leave(mem, &scope);
		fidfd_fault_inject_end(nth);
	}
	fidfd_progress_put(progress);
}

/* Queues the work if jobs are ready and nobody is at them. */
static void fidfd_progress_defer_to_worker(struct fidfd_progress *progress)
{
	unsigned long flags;

	spin_lock_irqsave(&progress->ready_lock, flags);
	list_splice_tail_init(&progress->later, &progress->ready);
	if (!READ_ONCE(progress->held) && !list_empty(&progress->ready))
		fidfd_progress_queue(progress);
	spin_unlock_irqrestore(&progress->ready_lock, flags);
}

void fidfd_progress_flush_now(struct fidfd_progress *progress)
{
	if (likely(list_empty(&progress->later)))
		return;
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

static void fidfd_progress_assist(struct fidfd_assist *assist)
{
	struct fidfd_progress *progress =
		container_of(assist, struct fidfd_progress, assist);

	if (!mutex_trylock(&progress->lock)) {
		fidfd_progress_defer_to_worker(progress);
		return;
	}
	WRITE_ONCE(progress->held, true);
	fidfd_progress_flush_now(progress);
	fidfd_progress_leave(progress, FIDFD_PROGRESS_BUDGET);
}

void fidfd_progress_set_cqs(struct fidfd_progress *progress,
			    struct fidfd_cq *rx, struct fidfd_cq *tx)
{
	struct fidfd_cq *old[ARRAY_SIZE(progress->cqs)];
	unsigned int i;

	spin_lock_irq(&progress->ready_lock);
	memcpy(old, progress->cqs, sizeof(old));
	progress->cqs[0] = rx;
	progress->cqs[1] = tx == rx ? NULL : tx;
	WRITE_ONCE(progress->cpu, fidfd_cq_cpu(fidfd_cq_cpu(rx) < 0 ? tx : rx));
	spin_unlock_irq(&progress->ready_lock);

	for (i = 0; i < ARRAY_SIZE(old); i++)
		if (old[i])
			fidfd_cq_dismiss(old[i], &progress->assist);
	fidfd_progress_defer_to_worker(progress);
}

struct fidfd_progress *fidfd_progress_create(struct fidfd_domain *domain)
{
	struct fidfd_progress *progress;

	progress = kzalloc(sizeof(*progress), GFP_KERNEL_ACCOUNT);
	if (!progress)
		return NULL;
	refcount_set(&progress->refs, 1);
	progress->domain = domain;
	fidfd_obj_get(&domain->obj);
	mutex_init(&progress->lock);
	spin_lock_init(&progress->ready_lock);
	INIT_LIST_HEAD(&progress->ready);
	INIT_LIST_HEAD(&progress->later);
	progress->hot_until = jiffies;
	progress->cpu = -1;
	progress->worker_cpu = -1;
	progress->assist.run = fidfd_progress_assist;
	INIT_WORK(&progress->worker, fidfd_progress_worker);
	timer_setup(&progress->fallback_timer, fidfd_progress_fallback_timer,
		    0);
	hrtimer_setup(&progress->flush_timer, fidfd_progress_flush_timer,
		      CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	return progress;
}

void fidfd_progress_put(struct fidfd_progress *progress)
{
	if (!refcount_dec_and_test(&progress->refs))
		return;
	timer_delete_sync(&progress->fallback_timer);
	hrtimer_cancel(&progress->flush_timer);
	fidfd_obj_put(&progress->domain->obj);
	kfree(progress);
}

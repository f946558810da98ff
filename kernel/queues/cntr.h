/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Counters (queues/cntr.c). queues/trigger.c shares the structure. */
#ifndef FIDFD_QUEUES_CNTR_H
#define FIDFD_QUEUES_CNTR_H

#include <linux/rbtree.h>
#include <linux/seqlock.h>

#include "queues/skeleton.h"

/**
 * struct fidfd_cntr - a counter
 * @queue: the common header, whose lock guards all the rest
 * @seq: lets a set read @now, @threshold and @page without that lock
 * @now: its values
 * @threshold: the value at which the fd is readable, or 0 for any change
 * @counted: how many operations it has counted, for poll sets
 * @page: what user space maps
 * @armed: waiting triggers by threshold: those that count only successes, and
 *	those that count errors too
 * @by_context: the deferred work of @armed, for cancelling
 * @due: triggers to be fired, in order
 * @triggers: how many are armed or due
 * @next_seq: for the next trigger
 * @firing: a thread is firing a trigger from @due
 * @released: the fd is gone
 * @job: fires triggers; holds a reference while it is queued
 */
struct fidfd_cntr {
	struct fidfd_queue queue;
	seqcount_spinlock_t seq;
	struct fidfd_cntr_value now;
	u64 threshold;
	unsigned long counted;
	struct fidfd_cntr_page *page;
	struct rb_root_cached armed[2];
	struct rb_root by_context;
	struct list_head due;
	unsigned int triggers;
	u64 next_seq;
	bool firing;
	bool released;
	struct fidfd_job job;
};

static inline unsigned long fidfd_cntr_counted(const struct fidfd_cntr *cntr)
{
	/* Pairs with fidfd_cntr_count(). */
	return smp_load_acquire(&cntr->counted);
}

long fidfd_cntr_create(struct fidfd_obj *domain, void *arg);
static inline struct fidfd_cntr *fidfd_to_cntr(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_cntr, queue.obj);
}

void fidfd_cntr_count(struct fidfd_cntr *cntr, bool error);
bool fidfd_cntr_apply(struct fidfd_cntr *cntr, u32 op, u64 operand);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Counters (cntr.c) and what waits for them (trigger.c). */
#ifndef FIDFD_CNTR_H
#define FIDFD_CNTR_H

#include <linux/seqlock.h>

#include "queues/skeleton.h"

/**
 * struct fidfd_cntr - a counter
 * @queue: its head, whose lock guards all the rest
 * @seq: lets a set see @now, @threshold and @page agree, without that lock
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
 * @firing: somebody is working through @due
 * @released: the fd is gone
 * @work: fires triggers; holds a reference while it is queued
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
	struct work_struct work;
};

static inline unsigned long fidfd_cntr_counted(const struct fidfd_cntr *cntr)
{
	/* Pairs with fidfd_cntr_count(). */
	return smp_load_acquire(&cntr->counted);
}

bool fidfd_cntr_apply(struct fidfd_cntr *cntr, u32 op, u64 operand);

void fidfd_triggers_init(struct fidfd_cntr *cntr);
void fidfd_triggers_show(struct fidfd_cntr *cntr, struct fidfd_report *r);
bool fidfd_triggers_collect(struct fidfd_cntr *cntr);
void fidfd_triggers_schedule(struct fidfd_cntr *cntr);
void fidfd_triggers_drop_all(struct fidfd_cntr *cntr);
void fidfd_updates_abandon(struct fidfd_cntr *cntr);
long fidfd_update_defer(struct fidfd_cntr *target,
			const struct fidfd_cntr_update *cmd);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Triggers: callbacks that wait for a counter's value (queues/trigger.c). */
#ifndef FIDFD_QUEUES_TRIGGER_H
#define FIDFD_QUEUES_TRIGGER_H

#include <linux/rbtree.h>

#include "core/object.h"

struct fidfd_cntr;
struct fidfd_trigger;

/**
 * struct fidfd_trigger_ops - callbacks; one is called, unless it is disarmed
 * @fire: the threshold was reached. Called in order, one at a time for each
 *	counter, in process context and with no lock held that a post, a close
 *	or a counter update needs. Owns the trigger from then on.
 * @drop: FIDFD_WORK_CANCEL took it, or its domain hung up. No spinlock is held,
 *	but the domain's lock may be.
 */
struct fidfd_trigger_ops {
	void (*fire)(struct fidfd_trigger *trigger);
	void (*drop)(struct fidfd_trigger *trigger);
};

/**
 * struct fidfd_trigger - something that waits for a counter
 * @ops: set by the caller
 * @threshold: set by the caller
 * @context: set by the caller; names deferred work
 * @deferred: set by the caller: errors count too, and it can be cancelled
 * @cntr: the counter; the rest is under its lock
 * @seq: breaks ties in posting order
 * @node: in the counter's tree
 * @by_context: in its tree of deferred work, while @node is in the other
 * @due: in the counter's list of triggers to be fired
 */
struct fidfd_trigger {
	const struct fidfd_trigger_ops *ops;
	u64 threshold;
	u64 context;
	bool deferred;
	struct fidfd_cntr *cntr;
	u64 seq;
	struct rb_node node;
	struct rb_node by_context;
	struct list_head due;
};

int fidfd_trigger_arm(struct fidfd_trigger *trigger, struct fidfd_cntr *cntr);
bool fidfd_trigger_disarm(struct fidfd_trigger *trigger);
void fidfd_trigger_run(struct fidfd_cntr *cntr);
long fidfd_work_cancel(struct fidfd_obj *domain, void *arg);

/* For queues/cntr.c */
void fidfd_triggers_init(struct fidfd_cntr *cntr);
void fidfd_triggers_show(struct fidfd_cntr *cntr, struct fidfd_report *r);
bool fidfd_triggers_collect(struct fidfd_cntr *cntr);
void fidfd_triggers_schedule(struct fidfd_cntr *cntr);
void fidfd_triggers_drop_all(struct fidfd_cntr *cntr);
void fidfd_updates_abandon(struct fidfd_cntr *cntr);
long fidfd_update_defer(struct fidfd_cntr *target,
			const struct fidfd_cntr_update *cmd);

#endif

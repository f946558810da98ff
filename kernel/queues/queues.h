/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the queues offer to the rest of the module. They know nothing of RDMA. */
#ifndef FIDFD_QUEUES_H
#define FIDFD_QUEUES_H

#include <linux/rbtree.h>

#include "core/fidfd.h"

struct fidfd_cntr;
struct fidfd_cq;
struct fidfd_eq;

/* Each begins with its struct fidfd_obj. */
#define fidfd_queue_obj(queue) ((struct fidfd_obj *)(queue))

/* Handlers for the fabric's and the domain's ioctls */
long fidfd_eq_create(struct fidfd_obj *fabric, void *arg);
long fidfd_waitset_create(struct fidfd_obj *fabric, void *arg);
long fidfd_cq_create(struct fidfd_obj *domain, void *arg);
long fidfd_cntr_create(struct fidfd_obj *domain, void *arg);
long fidfd_pollset_create(struct fidfd_obj *domain, void *arg);
long fidfd_work_cancel(struct fidfd_obj *domain, void *arg);

struct fidfd_eq *fidfd_to_eq(struct fidfd_obj *obj);
struct fidfd_cq *fidfd_to_cq(struct fidfd_obj *obj);
struct fidfd_cntr *fidfd_to_cntr(struct fidfd_obj *obj);

/**
 * struct fidfd_eq_entry - an event, allocated early so that posting cannot fail
 * @node: in the EQ
 * @owner: whose it is, for fidfd_eq_purge()
 * @refs: one for the EQ, and one for each reader who is copying it
 * @event: what the reader gets; its data follows
 */
struct fidfd_eq_entry {
	struct list_head node;
	const void *owner;
	refcount_t refs;
	struct fidfd_event event;
};

/* Zeroed, with room for @len bytes of data; kfree() frees one not posted. */
struct fidfd_eq_entry *fidfd_eq_entry_alloc(size_t len);

/*
 * Both take only spinlocks, so they may be called under any of our mutexes and
 * never wait behind a reader's page fault.
 */
void fidfd_eq_post(struct fidfd_eq *eq, struct fidfd_eq_entry *entry,
		   const void *owner);
void fidfd_eq_purge(struct fidfd_eq *eq, const void *owner);

/**
 * struct fidfd_completion - a completion that can wait for room in the ring
 * @cqe: the entry
 * @node: in the CQ's backlog
 * @owner: whose it is, for fidfd_cq_purge()
 * @release: called when it leaves the backlog, under the CQ's spinlock
 */
struct fidfd_completion {
	struct fidfd_cqe cqe;
	struct list_head node;
	const void *owner;
	void (*release)(struct fidfd_completion *comp);
};

/*
 * Process context; takes only spinlocks. True if the entry is in the ring and
 * @comp is the caller's again; false if the CQ keeps it until ->release().
 * Sleepers are woken by the fidfd_cq_flush() that must follow a batch, which
 * costs next to nothing if nothing was posted.
 */
bool fidfd_cq_post(struct fidfd_cq *cq, struct fidfd_completion *comp);
void fidfd_cq_flush(struct fidfd_cq *cq);

/* Likewise, but false if the ring has no room, and then nothing is kept. */
bool fidfd_cq_try_post(struct fidfd_cq *cq, const struct fidfd_cqe *cqe);
void fidfd_cq_purge(struct fidfd_cq *cq, const void *owner);

/**
 * struct fidfd_assist - work that a CQ's reader can do in place of a worker
 * @run: does it, in a thread or a worker of the domain's owner, with no spinlock
 */
struct fidfd_assist {
	void (*run)(struct fidfd_assist *assist);
};

/*
 * Any context, hard interrupts included. True if one of the owner's threads is
 * about to call ->run(): it slept on the CQ and has now been woken without a
 * key, or it spins on the ring. That is likely, not certain, so the caller
 * keeps a timer. If false, nobody was disturbed who could be spared.
 */
bool fidfd_cq_summon(struct fidfd_cq *cq, struct fidfd_assist *assist);

/* Any context. Has ->run() called if the owner looks at the CQ, and no sooner. */
void fidfd_cq_invite(struct fidfd_cq *cq, struct fidfd_assist *assist);

/* For a worker of the owner's that holds no lock: runs any assist but @own. */
void fidfd_cq_stand_in(struct fidfd_cq *cq, const struct fidfd_assist *own);

/* Changes as entries are read; 0 for NULL. Only a hint: user space writes it. */
u32 fidfd_cq_consumed(const struct fidfd_cq *cq);

/* The CPU that was asked for, one of the domain's; or -1, also for NULL. */
int fidfd_cq_cpu(const struct fidfd_cq *cq);

/* After this, with no summons since, ->run() is not running and will not be. */
void fidfd_cq_dismiss(struct fidfd_cq *cq, struct fidfd_assist *assist);

/*
 * Counts one operation. Process context; takes only spinlocks, and leaves any
 * triggers that are now due to a worker.
 */
void fidfd_cntr_count(struct fidfd_cntr *cntr, bool error);

struct fidfd_trigger;

/**
 * struct fidfd_trigger_ops - exactly one is called for a trigger not disarmed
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

/*
 * Arm and disarm take only spinlocks and never call back. The caller holds a
 * use of the counter from before arming until the trigger has fired, been
 * dropped or been disarmed. Arming gives ENOSPC at the limit and ENODEV after
 * a hang-up; disarming is false if it is too late, and a callback has come or
 * is coming.
 */
int fidfd_trigger_arm(struct fidfd_trigger *trigger, struct fidfd_cntr *cntr);
bool fidfd_trigger_disarm(struct fidfd_trigger *trigger);

/* Fires what is due now, rather than wait for the worker. Hold no lock. */
void fidfd_trigger_run(struct fidfd_cntr *cntr);

#endif

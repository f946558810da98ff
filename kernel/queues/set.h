/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Wait sets and poll sets (queues/set.c). queues/ready.c shares the structures.
 */
#ifndef FIDFD_QUEUES_SET_H
#define FIDFD_QUEUES_SET_H

#include <linux/slab.h>

#include "queues/skeleton.h"

/**
 * struct fidfd_set - a wait set or a poll set
 * @queue: the common header. Its lock guards the rest, and nests inside the
 *	lock of a member's queue.
 * @members: every struct fidfd_member of the set
 * @count: their number
 * @ready: all members that are ready, and of some that were
 * @reads: numbers the reads
 * @page: what user space maps
 */
struct fidfd_set {
	struct fidfd_queue queue;
	struct list_head members;
	unsigned int count;
	struct list_head ready;
	u64 reads;
	struct fidfd_set_page *page;
};

/**
 * struct fidfd_member - one queue's membership of one set
 * @set: the set, with a use
 * @queue: the EQ, CQ or counter, with a use if @set is a poll set
 * @context: what is reported for it
 * @group: its bit in the page
 * @counts: @queue is a counter and the set a poll set
 * @queue_node: in @queue's memberships, under @queue's lock
 * @set_node: in the set's members; from here on, under the set's lock
 * @ready_node: in the set's ready list, or empty
 * @read: the newest read that has reported it
 * @counted: if @counts, the counter's count when it was last reported
 * @refs: one while it is in the set, and one for each read that is reporting it
 */
struct fidfd_member {
	struct fidfd_set *set;
	struct fidfd_queue *queue;
	u64 context;
	u32 group;
	bool counts;
	struct list_head queue_node;
	struct list_head set_node;
	struct list_head ready_node;
	u64 read;
	unsigned long counted;
	refcount_t refs;
};

static inline struct fidfd_set *to_set(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_set, queue.obj);
}

static inline bool fidfd_is_pollset(const struct fidfd_set *set)
{
	return set->queue.obj.class->kind == FIDFD_KIND_POLLSET;
}

static inline void fidfd_member_put(struct fidfd_member *member)
{
	if (refcount_dec_and_test(&member->refs))
		kfree(member);
}

long fidfd_waitset_create(struct fidfd_obj *fabric, void *arg);
long fidfd_pollset_create(struct fidfd_obj *domain, void *arg);
void fidfd_sets_leave(struct fidfd_queue *queue);

#endif

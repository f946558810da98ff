/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sets: their members (set.c), and which of those are ready (ready.c). */
#ifndef FIDFD_SET_H
#define FIDFD_SET_H

#include <linux/slab.h>

#include "queues/skeleton.h"

/**
 * struct fidfd_set - a wait set or a poll set
 * @queue: its head, whose lock guards the rest and nests inside a member's
 * @members: all links
 * @count: their number
 * @ready: the links of all members that are ready, and of some that were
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
 * struct fidfd_link - one member's place in one set
 * @set: the set, with a use
 * @member: the member, with a use if @set is a poll set
 * @context: what is reported for it
 * @group: its bit in the page
 * @counts: the member is a counter and the set a poll set
 * @member_node: in the member's links, under the member's lock
 * @set_node: in the set's members; from here on, under the set's lock
 * @ready_node: in the set's ready list, or empty
 * @read: the newest read that has reported it
 * @counted: if @counts, the counter's count when it was last reported
 * @refs: one while it is linked, and one for each read that is reporting it
 */
struct fidfd_link {
	struct fidfd_set *set;
	struct fidfd_queue *member;
	u64 context;
	u32 group;
	bool counts;
	struct list_head member_node;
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

static inline void fidfd_link_put(struct fidfd_link *link)
{
	if (refcount_dec_and_test(&link->refs))
		kfree(link);
}

void fidfd_set_mark_itself(struct fidfd_queue *queue);
void fidfd_set_take_signal(struct fidfd_set *set);
void fidfd_link_offer(struct fidfd_link *link);
__poll_t fidfd_set_pending(struct fidfd_queue *queue);
ssize_t fidfd_set_take(struct fidfd_queue *queue, struct iov_iter *to);
long fidfd_set_read(struct fidfd_obj *obj, void *arg);

#endif

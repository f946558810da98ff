/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion queues: the ring (cq.c) and its reader's help (summon.c). */
#ifndef FIDFD_CQ_H
#define FIDFD_CQ_H

#include "queues/skeleton.h"

/**
 * struct fidfd_cq - a completion queue
 * @queue: its head, whose lock guards the fields down to @backlogged
 * @ring: mapped read-only
 * @user: mapped writable, and never trusted
 * @entries: length of the ring
 * @cpu: where work for it should run, or -1
 * @tail: index of the next entry to be filled
 * @head: the last valid head seen
 * @error_end: the index after that of the newest error entry
 * @unflushed: something was posted that no fidfd_cq_flush() has announced
 * @backlog: completions that wait for room, oldest first
 * @backlog_len: their number
 * @backlogged: @backlog is not empty, and the ring's flags say so
 * @ring_flags: what the queue's state asks of the ring's flags. From here on,
 *	the lock of the queue's pollers guards the fields, and the ring's flags.
 * @spinning: @assist was left for a spinner, so FIDFD_RING_ENTER is set
 * @idle_reads: the user's count at the last summons
 * @assist: what the next of the owner's threads to come by will run
 * @summoned: somebody was called for it, and not just invited
 * @summoned_at: when, in jiffies
 * @reader: the thread that looked at the queue last, with a reference
 * @assist_lock: held while an assist runs
 */
struct fidfd_cq {
	struct fidfd_queue queue;
	struct fidfd_cq_ring *ring;
	struct fidfd_cq_head *user;
	u32 entries;
	int cpu;
	u32 tail;
	u32 head;
	u32 error_end;
	u32 unflushed;
	struct list_head backlog;
	unsigned long backlog_len;
	bool backlogged;

	u32 ring_flags;
	bool spinning;
	u32 idle_reads;
	struct fidfd_assist *assist;
	bool summoned;
	unsigned long summoned_at;
	struct task_struct *reader;
	struct mutex assist_lock; /* see above */
};

void fidfd_cq_set_flags(struct fidfd_cq *cq, u32 flags);
void fidfd_cq_set_reader(struct fidfd_cq *cq);
void fidfd_cq_answer(struct fidfd_cq *cq);

/* Called by whoever looks at the queue, before looking. */
static inline void fidfd_cq_assist(struct fidfd_cq *cq)
{
	if (!fidfd_is_owner(cq->queue.obj.domain))
		return;
	if (unlikely(READ_ONCE(cq->reader) != current))
		fidfd_cq_set_reader(cq);
	if (READ_ONCE(cq->assist))
		fidfd_cq_answer(cq);
}

#endif

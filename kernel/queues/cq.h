/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Completion queues (queues/cq.c). queues/task_work.c shares the structure. */
#ifndef FIDFD_QUEUES_CQ_H
#define FIDFD_QUEUES_CQ_H

#include "core/progress.h"
#include "queues/skeleton.h"

/**
 * struct fidfd_completion - a completion that can wait for room in the ring
 * @cqe: the entry
 * @node: in the CQ's backlog
 * @owner: the poster, for fidfd_cq_purge()
 * @release: called when it leaves the backlog, under the CQ's spinlock
 */
struct fidfd_completion {
	struct fidfd_cqe cqe;
	struct list_head node;
	const void *owner;
	void (*release)(struct fidfd_completion *comp);
};

/**
 * struct fidfd_cq - a completion queue
 * @queue: the common header, whose lock guards the fields down to @backlogged
 * @ring: mapped read-only
 * @user: mapped writable, and never trusted
 * @entries: length of the ring
 * @cpu: where work for it should run, or -1
 * @tail: index of the next entry to be filled
 * @head: the last valid head seen
 * @error_end: the index after that of the newest error entry
 * @unflushed: something was posted since the last fidfd_cq_flush()
 * @backlog: completions that wait for room, oldest first
 * @backlog_len: their number
 * @backlogged: @backlog is not empty, and the ring's flags say so
 * @ring_flags: the ring's flags, apart from those for task work.
 *	queue.pollers.lock guards the fields from here to @idle_reads, and the
 *	flags in the ring.
 * @task_works: the progress contexts that want something of a reader, oldest first
 * @wants: how many of them have each enum fidfd_want, other than NOTHING
 * @idle_reads: user->idle_reads when a reader was last called
 * @reader: the owner's thread that last read or polled the queue in the kernel,
 *	unless a reader has been called since. An unlocked hint, only compared.
 * @polls: user->polls at the last FIDFD_CQ_ENTER; likewise unlocked
 * @task_work_lock: held for a pass over @task_works, and so keeps them alive
 * @pass: numbers those passes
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
	struct list_head task_works;
	u32 wants[FIDFD_WANTS];
	u32 idle_reads;
	const struct task_struct *reader;
	u32 polls;
	struct mutex task_work_lock; /* see above */
	u32 pass;
};

long fidfd_cq_create(struct fidfd_obj *domain, void *arg);
struct fidfd_cq *fidfd_to_cq(struct fidfd_obj *obj);
int fidfd_cq_cpu(const struct fidfd_cq *cq);

/* Changes as entries are read; 0 for NULL. Only a hint: user space writes it. */
static inline u32 fidfd_cq_consumed(const struct fidfd_cq *cq)
{
	return cq ? READ_ONCE(cq->user->head) : 0;
}

/* True if a post may have to wake somebody. Only a hint: it takes no lock. */
static inline bool fidfd_cq_has_sleepers(struct fidfd_cq *cq)
{
	/* No barrier, since no wake-up depends on this. */
	return waitqueue_active(&cq->queue.pollers) ||
	       fidfd_queue_watched(&cq->queue);
}

bool fidfd_cq_post(struct fidfd_cq *cq, struct fidfd_completion *comp);
bool fidfd_cq_try_post(struct fidfd_cq *cq, const struct fidfd_cqe *cqe);
void __fidfd_cq_flush(struct fidfd_cq *cq);
void fidfd_cq_purge(struct fidfd_cq *cq, const void *owner);

/* Must follow a batch of posts. Costs one load if there was none. */
static inline void fidfd_cq_flush(struct fidfd_cq *cq)
{
	if (READ_ONCE(cq->unflushed))
		__fidfd_cq_flush(cq);
}

#endif

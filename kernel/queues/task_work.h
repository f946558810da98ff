/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Work that a CQ's reader runs in place of a worker (queues/task_work.c). */
#ifndef FIDFD_QUEUES_TASK_WORK_H
#define FIDFD_QUEUES_TASK_WORK_H

#include "core/progress.h"
#include "queues/cq.h"

void fidfd_cq_set_flags(struct fidfd_cq *cq, u32 flags);
void fidfd_cq_set_reader(struct fidfd_cq *cq);
void __fidfd_cq_run_task_work(struct fidfd_cq *cq);

/*
 * Call before reading or polling the CQ. In the owner's address space, records
 * the caller as the reader and runs pending task work.
 */
static inline void fidfd_cq_run_task_work(struct fidfd_cq *cq)
{
	if (!fidfd_is_owner(cq->queue.obj.domain))
		return;
	if (unlikely(READ_ONCE(cq->reader) != current))
		fidfd_cq_set_reader(cq);
	if (READ_ONCE(cq->task_work))
		__fidfd_cq_run_task_work(cq);
}

bool fidfd_task_work_wake_reader(struct fidfd_progress *progress);
void fidfd_task_work_queue(struct fidfd_progress *progress);
void fidfd_task_work_run_earlier(struct fidfd_progress *progress);
void fidfd_task_work_cancel(struct fidfd_cq *cq, struct fidfd_task_work *work);

#endif

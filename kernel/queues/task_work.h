/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Work that a CQ's reader runs in place of a worker (queues/task_work.c). */
#ifndef FIDFD_QUEUES_TASK_WORK_H
#define FIDFD_QUEUES_TASK_WORK_H

#include "core/progress.h"
#include "queues/cq.h"

void fidfd_cq_set_flags(struct fidfd_cq *cq, u32 flags);
void __fidfd_cq_run_task_work(struct fidfd_cq *cq, enum fidfd_reader reader,
			      const struct fidfd_progress *until);

/*
 * Call before reading or polling the CQ. In the owner's address space, records
 * the caller as the reader and runs pending task work.
 */
static inline void fidfd_cq_run_task_work(struct fidfd_cq *cq,
					  enum fidfd_reader reader)
{
	if (!fidfd_is_owner(cq->queue.obj.domain))
		return;
	WRITE_ONCE(cq->reader, current);
	if (!list_empty(&cq->task_works))
		__fidfd_cq_run_task_work(cq, reader, NULL);
}

void fidfd_task_work_show(struct fidfd_progress *progress);
u32 fidfd_task_work_call_reader(struct fidfd_progress *progress);
void fidfd_task_work_remind_reader(struct fidfd_progress *progress);
void fidfd_task_work_run_earlier(struct fidfd_progress *progress);
void fidfd_task_work_sync(struct fidfd_cq *cq);

#endif

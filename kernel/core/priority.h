/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The scheduling priority of a domain's workers (core/priority.c). */
#ifndef FIDFD_CORE_PRIORITY_H
#define FIDFD_CORE_PRIORITY_H

#include "core/watch.h"

void fidfd_priority_init(struct fidfd_worker *worker, struct task_struct *task);
void fidfd_priority_update(struct fidfd_worker *worker,
			   struct task_struct *task);
void fidfd_priority_note_caller(struct fidfd_watch *watch);

#endif

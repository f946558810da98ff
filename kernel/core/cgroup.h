/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Moving a kernel thread into a process's cgroups, and out (core/cgroup.c). */
#ifndef FIDFD_CORE_CGROUP_H
#define FIDFD_CORE_CGROUP_H

#include <linux/sched.h>

bool fidfd_cgroup_same(struct task_struct *a, struct task_struct *b);
bool fidfd_cgroup_freezing(struct task_struct *task);
u64 fidfd_cgroup_earn_ns(u64 cpu_ns);
void fidfd_cgroup_join(struct task_struct *thread, struct task_struct *owner);
void fidfd_cgroup_leave(struct task_struct *thread);

#endif

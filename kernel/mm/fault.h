/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The pools of fault workers (fault.c). Private to mm/. */
#ifndef FIDFD_MM_FAULT_H
#define FIDFD_MM_FAULT_H

#include <linux/uidgid.h>

struct fidfd_fault_pool;

int fidfd_fault_init(void);
void fidfd_fault_exit(void);
struct fidfd_fault_pool *fidfd_fault_pool_get(kuid_t uid);
void fidfd_fault_pool_put(struct fidfd_fault_pool *pool);

#endif

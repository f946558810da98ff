/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A domain's pool of fault workers (fault.c). Private to mm/. */
#ifndef FIDFD_MM_FAULT_H
#define FIDFD_MM_FAULT_H

struct fidfd_mem;
struct fidfd_workers;

int fidfd_fault_pool_create(struct fidfd_mem *mem,
			    struct fidfd_workers *workers);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Set-up of atomic operations (atomic.c). Private to mm/. */
#ifndef FIDFD_MM_ATOMIC_H
#define FIDFD_MM_ATOMIC_H

void fidfd_atomic_init(void);

#endif

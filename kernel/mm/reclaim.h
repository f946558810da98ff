/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The shrinker of cached pins (reclaim.c). Private to mm/. */
#ifndef FIDFD_MM_RECLAIM_H
#define FIDFD_MM_RECLAIM_H

#include <linux/types.h>

struct fidfd_pin;
struct mm_struct;

struct fidfd_pin *fidfd_reclaim_alloc(struct mm_struct *mm, gfp_t gfp);
void fidfd_reclaim_free(struct fidfd_pin *pin);
void fidfd_reclaim_add(struct fidfd_pin *pin);
void fidfd_reclaim_del(struct fidfd_pin *pin);
int fidfd_reclaim_init(void);
void fidfd_reclaim_exit(void);

#endif

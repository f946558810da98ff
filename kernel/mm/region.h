/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Access to the memory of a region (region.c). Private to mm/. */
#ifndef FIDFD_MM_REGION_H
#define FIDFD_MM_REGION_H

#include <linux/types.h>

struct fidfd_region;
struct fidfd_run;

void fidfd_region_resolve(struct fidfd_run *run);
bool fidfd_region_enter(struct fidfd_region *region);
void fidfd_region_leave(struct fidfd_region *region);

#endif

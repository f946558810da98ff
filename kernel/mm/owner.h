/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the other files of mm/ use of owner.c. */
#ifndef FIDFD_MM_OWNER_H
#define FIDFD_MM_OWNER_H

#include "mm/mem.h"

void fidfd_space_end(struct fidfd_space *space);
void fidfd_mem_put(struct fidfd_mem *mem);
bool fidfd_mm_borrow(struct fidfd_mem *mem);
void fidfd_mm_return(struct fidfd_mem *mem);
void fidfd_mm_check_owner(struct fidfd_mem *mem);

#endif

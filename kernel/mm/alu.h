/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What alu.c gives the rest of mm/: the result of an atomic operation. */
#ifndef FIDFD_MM_ALU_H
#define FIDFD_MM_ALU_H

#include <linux/types.h>

__uint128_t fidfd_alu(u8 type, u8 op, __uint128_t old, __uint128_t operand,
		      __uint128_t compare);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What each atomic operation makes of one element. */
#ifndef FIDFD_MM_ALU_H
#define FIDFD_MM_ALU_H

#include <linux/types.h>

/*
 * The new value, for a valid pair. An element lies in the low bits, a real part
 * lowest. The bits above it are zero in the arguments, but not in the result.
 */
__uint128_t fidfd_alu(u8 type, u8 op, __uint128_t old, __uint128_t operand,
		      __uint128_t compare);

#endif

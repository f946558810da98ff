/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What each atomic operation makes of one element. */
#ifndef FIDFD_ALU_H
#define FIDFD_ALU_H

#include <linux/types.h>

/* An element is held in the low bits, with a real part lowest; the rest is 0. */
typedef unsigned __int128 fidfd_value;

/* The new value for a valid pair. Bits above the element's may be set in it. */
fidfd_value fidfd_alu(u8 type, u8 op, fidfd_value old, fidfd_value operand,
		      fidfd_value compare);

#endif

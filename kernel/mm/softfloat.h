/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * IEEE 754 arithmetic on bit patterns, rounded to nearest even. It uses only
 * integers, so it needs no FPU state and works in any context.
 */
#ifndef FIDFD_MM_SOFTFLOAT_H
#define FIDFD_MM_SOFTFLOAT_H

#include <linux/types.h>

/**
 * struct fidfd_float - a binary format
 * @frac_bits: width of the stored fraction
 * @exp_bits: width of the exponent
 */
struct fidfd_float {
	u8 frac_bits;
	u8 exp_bits;
};

struct fidfd_complex {
	u64 re;
	u64 im;
};

enum fidfd_order {
	FIDFD_LESS = 1,
	FIDFD_EQUAL = 2,
	FIDFD_GREATER = 4,
	FIDFD_UNORDERED = 8,
};

extern const struct fidfd_float fidfd_binary32, fidfd_binary64;

u64 fidfd_float_one(const struct fidfd_float *f);
u64 fidfd_float_add(const struct fidfd_float *f, u64 a, u64 b);
u64 fidfd_float_mul(const struct fidfd_float *f, u64 a, u64 b);
enum fidfd_order fidfd_float_order(const struct fidfd_float *f, u64 a, u64 b);
struct fidfd_complex fidfd_complex_mul(const struct fidfd_float *f,
				       struct fidfd_complex x,
				       struct fidfd_complex y);

#endif

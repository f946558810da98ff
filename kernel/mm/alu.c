// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The arithmetic of atomic operations, for atomic.c: which operations each type
 * has, and what they compute. Each has the meaning that C gives it.
 */
#include <linux/nospec.h>

#include "mm/alu.h"
#include "mm/memory.h"
#include "mm/softfloat.h"

#define OP(name) BIT(FIDFD_ATOMIC_##name)

#define FIDFD_COMPLEX_OPS                                                \
	(OP(SUM) | OP(PROD) | OP(LOR) | OP(LAND) | OP(LXOR) | OP(READ) | \
	 OP(WRITE) | OP(CSWAP) | OP(CSWAP_NE))
#define FIDFD_REAL_OPS                                                         \
	(FIDFD_COMPLEX_OPS | OP(MIN) | OP(MAX) | OP(CSWAP_LE) | OP(CSWAP_LT) | \
	 OP(CSWAP_GE) | OP(CSWAP_GT))
#define FIDFD_INTEGER_OPS \
	(FIDFD_REAL_OPS | OP(BOR) | OP(BAND) | OP(BXOR) | OP(MSWAP))

/**
 * struct fidfd_type - a type of element
 * @size: in bytes
 * @is_signed: for an integer
 * @is_complex: it is two numbers of @format
 * @format: NULL for an integer
 */
struct fidfd_type {
	u8 size;
	bool is_signed;
	bool is_complex;
	const struct fidfd_float *format;
};

static const struct fidfd_type fidfd_types[] = {
	[FIDFD_INT8] = { 1, .is_signed = true },
	[FIDFD_UINT8] = { 1 },
	[FIDFD_INT16] = { 2, .is_signed = true },
	[FIDFD_UINT16] = { 2 },
	[FIDFD_INT32] = { 4, .is_signed = true },
	[FIDFD_UINT32] = { 4 },
	[FIDFD_INT64] = { 8, .is_signed = true },
	[FIDFD_UINT64] = { 8 },
	[FIDFD_FLOAT] = { 4, .format = &fidfd_binary32 },
	[FIDFD_DOUBLE] = { 8, .format = &fidfd_binary64 },
	[FIDFD_FLOAT_COMPLEX] = { 8, .is_complex = true, &fidfd_binary32 },
	[FIDFD_DOUBLE_COMPLEX] = { 16, .is_complex = true, &fidfd_binary64 },
	[FIDFD_INT128] = { 16, .is_signed = true },
	[FIDFD_UINT128] = { 16 },
};

static const struct fidfd_type *fidfd_type(u32 type)
{
	if (type >= ARRAY_SIZE(fidfd_types))
		return NULL;
	return &fidfd_types[array_index_nospec(type, ARRAY_SIZE(fidfd_types))];
}

/**
 * fidfd_atomic_size() - look up the size of an element
 * @type: an enum fidfd_atomic_type; any value is safe
 *
 * Context: Any context.
 * Return: the size in bytes, or 0 for an unknown type.
 */
u32 fidfd_atomic_size(u32 type)
{
	const struct fidfd_type *t = fidfd_type(type);

	return t ? t->size : 0;
}

/**
 * fidfd_atomic_ops() - look up the operations that a type has
 * @type: an enum fidfd_atomic_type; any value is safe
 *
 * Context: Any context.
 * Return: a mask with bit n set for enum fidfd_atomic_op n, or 0 for an unknown
 *	type.
 */
u32 fidfd_atomic_ops(u32 type)
{
	const struct fidfd_type *t = fidfd_type(type);

	if (!t)
		return 0;
	if (t->is_complex)
		return FIDFD_COMPLEX_OPS;
	return t->format ? FIDFD_REAL_OPS : FIDFD_INTEGER_OPS;
}

static struct fidfd_complex split(const struct fidfd_type *t, __uint128_t a)
{
	if (t->size == 16)
		return (struct fidfd_complex){ (u64)a, (u64)(a >> 64) };
	return (struct fidfd_complex){ (u32)a, (u64)a >> 32 };
}

static __uint128_t join(const struct fidfd_type *t, struct fidfd_complex z)
{
	if (t->size == 16)
		return (__uint128_t)z.im << 64 | z.re;
	return z.im << 32 | z.re;
}

static enum fidfd_order complex_order(const struct fidfd_type *t, __uint128_t a,
				      __uint128_t b)
{
	struct fidfd_complex x = split(t, a), y = split(t, b);

	if (fidfd_float_order(t->format, x.re, y.re) == FIDFD_EQUAL &&
	    fidfd_float_order(t->format, x.im, y.im) == FIDFD_EQUAL)
		return FIDFD_EQUAL;
	return FIDFD_UNORDERED;
}

static enum fidfd_order integer_order(const struct fidfd_type *t, __uint128_t a,
				      __uint128_t b)
{
	__uint128_t sign = 0;

	if (t->is_signed)
		sign = t->size == 16 ? (__uint128_t)1 << 127 :
				       BIT_ULL(8 * t->size - 1);
	if (a == b)
		return FIDFD_EQUAL;
	return (a ^ sign) < (b ^ sign) ? FIDFD_LESS : FIDFD_GREATER;
}

static enum fidfd_order order(const struct fidfd_type *t, __uint128_t a,
			      __uint128_t b)
{
	if (t->is_complex)
		return complex_order(t, a, b);
	if (t->format)
		return fidfd_float_order(t->format, a, b);
	return integer_order(t, a, b);
}

static __uint128_t sum(const struct fidfd_type *t, __uint128_t a, __uint128_t b)
{
	struct fidfd_complex x, y;

	if (!t->is_complex)
		return t->format ? fidfd_float_add(t->format, a, b) : a + b;
	x = split(t, a);
	y = split(t, b);
	x.re = fidfd_float_add(t->format, x.re, y.re);
	x.im = fidfd_float_add(t->format, x.im, y.im);
	return join(t, x);
}

static __uint128_t product(const struct fidfd_type *t, __uint128_t a,
			   __uint128_t b)
{
	if (!t->is_complex)
		return t->format ? fidfd_float_mul(t->format, a, b) : a * b;
	return join(t, fidfd_complex_mul(t->format, split(t, a), split(t, b)));
}

static bool truth(const struct fidfd_type *t, __uint128_t a)
{
	return order(t, a, 0) != FIDFD_EQUAL;
}

static __uint128_t from_truth(const struct fidfd_type *t, bool value)
{
	return value && t->format ? fidfd_float_one(t->format) : value;
}

/* The results of order(compare, old) for which @op swaps, as a mask. */
static unsigned int swap_orders(u8 op)
{
	switch (op) {
	case FIDFD_ATOMIC_CSWAP:
		return FIDFD_EQUAL;
	case FIDFD_ATOMIC_CSWAP_NE:
		return FIDFD_LESS | FIDFD_GREATER | FIDFD_UNORDERED;
	case FIDFD_ATOMIC_CSWAP_LE:
		return FIDFD_LESS | FIDFD_EQUAL;
	case FIDFD_ATOMIC_CSWAP_LT:
		return FIDFD_LESS;
	case FIDFD_ATOMIC_CSWAP_GE:
		return FIDFD_GREATER | FIDFD_EQUAL;
	case FIDFD_ATOMIC_CSWAP_GT:
		return FIDFD_GREATER;
	}
	return 0;
}

/**
 * fidfd_alu() - compute the new value of one element
 * @type: a valid enum fidfd_atomic_type
 * @op: an enum fidfd_atomic_op that @type has
 * @old: the present value
 * @operand: the peer's operand
 * @compare: the peer's compare value or mask, if @op takes one
 *
 * An element lies in the low bits, with the real part of a complex number
 * lowest. In the arguments, the bits above it must be zero.
 *
 * Context: Any context.
 * Return: the new value. The bits above the element are undefined.
 */
__uint128_t fidfd_alu(u8 type, u8 op, __uint128_t old, __uint128_t operand,
		      __uint128_t compare)
{
	const struct fidfd_type *t = fidfd_type(type);

	switch (op) {
	case FIDFD_ATOMIC_MIN:
		return order(t, operand, old) == FIDFD_LESS ? operand : old;
	case FIDFD_ATOMIC_MAX:
		return order(t, operand, old) == FIDFD_GREATER ? operand : old;
	case FIDFD_ATOMIC_SUM:
		return sum(t, old, operand);
	case FIDFD_ATOMIC_PROD:
		return product(t, old, operand);
	case FIDFD_ATOMIC_LOR:
		return from_truth(t, truth(t, old) || truth(t, operand));
	case FIDFD_ATOMIC_LAND:
		return from_truth(t, truth(t, old) && truth(t, operand));
	case FIDFD_ATOMIC_LXOR:
		return from_truth(t, truth(t, old) != truth(t, operand));
	case FIDFD_ATOMIC_BOR:
		return old | operand;
	case FIDFD_ATOMIC_BAND:
		return old & operand;
	case FIDFD_ATOMIC_BXOR:
		return old ^ operand;
	case FIDFD_ATOMIC_READ:
		return old;
	case FIDFD_ATOMIC_WRITE:
		return operand;
	case FIDFD_ATOMIC_MSWAP:
		return (operand & compare) | (old & ~compare);
	}
	return order(t, compare, old) & swap_orders(op) ? operand : old;
}

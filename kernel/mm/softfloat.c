// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * IEEE 754 arithmetic in integers, for the floating-point atomics of alu.c.
 *
 * Between unpacking and rounding, a significand has its leading one at bit
 * FIDFD_LEAD, and its lowest bit is sticky: it is set if any bit shifted out
 * was.
 */
#include <linux/bitops.h>

#include "mm/softfloat.h"

#define FIDFD_LEAD 62

const struct fidfd_float fidfd_binary32 = { .frac_bits = 23, .exp_bits = 8 };
const struct fidfd_float fidfd_binary64 = { .frac_bits = 52, .exp_bits = 11 };

static u64 sign_bit(const struct fidfd_float *f)
{
	return 1ULL << (f->frac_bits + f->exp_bits);
}

static u64 quiet_bit(const struct fidfd_float *f)
{
	return 1ULL << (f->frac_bits - 1);
}

static u64 infinity(const struct fidfd_float *f)
{
	return sign_bit(f) - (1ULL << f->frac_bits);
}

static int bias(const struct fidfd_float *f)
{
	return (1 << (f->exp_bits - 1)) - 1;
}

static u64 magnitude(const struct fidfd_float *f, u64 a)
{
	return a & ~sign_bit(f);
}

static bool is_nan(const struct fidfd_float *f, u64 a)
{
	return magnitude(f, a) > infinity(f);
}

static bool is_inf(const struct fidfd_float *f, u64 a)
{
	return magnitude(f, a) == infinity(f);
}

/**
 * fidfd_float_one() - make the number 1.0
 * @f: the format
 *
 * Context: Any context.
 * Return: its bit pattern.
 */
u64 fidfd_float_one(const struct fidfd_float *f)
{
	return (u64)bias(f) << f->frac_bits;
}

/*
 * The NaN that an operation returns: an operand that is a NaN, made quiet, or
 * else the default NaN.
 */
static u64 nan_from(const struct fidfd_float *f, u64 a, u64 b)
{
	if (is_nan(f, a))
		return a | quiet_bit(f);
	return (is_nan(f, b) ? b : infinity(f)) | quiet_bit(f);
}

static u64 shift_sticky(u64 sig, int count)
{
	if (count >= 64)
		return sig != 0;
	return (sig >> count) | ((sig & ((1ULL << count) - 1)) != 0);
}

static u64 normalize(u64 sig, int *exp)
{
	int excess = fls64(sig) - 1 - FIDFD_LEAD;

	*exp += excess;
	return excess > 0 ? shift_sticky(sig, excess) : sig << -excess;
}

/* For a finite number other than zero. The exponent stays biased. */
static u64 unpack(const struct fidfd_float *f, u64 a, int *exp)
{
	u64 hidden = 1ULL << f->frac_bits;
	u64 sig = a & (hidden - 1);

	*exp = magnitude(f, a) >> f->frac_bits;
	if (*exp)
		sig |= hidden;
	else
		*exp = 1;
	return normalize(sig << (FIDFD_LEAD - f->frac_bits), exp);
}

static u64 round_pack(const struct fidfd_float *f, u64 sig, int exp)
{
	int extra = FIDFD_LEAD - f->frac_bits;
	u64 half = 1ULL << (extra - 1);

	sig = normalize(sig, &exp);
	if (exp > 2 * bias(f))
		return infinity(f);
	if (exp < 1) {
		sig = shift_sticky(sig, 1 - exp);
		exp = 1;
	}
	sig = (sig + half - 1 + ((sig >> extra) & 1)) >> extra;
	/* The leading one, and any carry from rounding, add to the exponent. */
	return ((u64)(exp - 1) << f->frac_bits) + sig;
}

/* For |a| >= |b|, neither a NaN. */
static u64 add_ordered(const struct fidfd_float *f, u64 a, u64 b)
{
	bool subtract = (a ^ b) & sign_bit(f);
	int exp_a, exp_b;
	u64 sig_a, sig_b;

	if ((a ^ b) == sign_bit(f))
		return is_inf(f, a) ? nan_from(f, a, b) : 0;
	if (is_inf(f, a) || !magnitude(f, b))
		return a;

	sig_a = unpack(f, a, &exp_a);
	sig_b = unpack(f, b, &exp_b);
	sig_b = shift_sticky(sig_b, exp_a - exp_b);
	return (a & sign_bit(f)) |
	       round_pack(f, subtract ? sig_a - sig_b : sig_a + sig_b, exp_a);
}

/**
 * fidfd_float_add() - add two numbers
 * @f: the format
 * @a: the first operand
 * @b: the second operand
 *
 * Context: Any context.
 * Return: the sum, rounded to nearest even.
 */
u64 fidfd_float_add(const struct fidfd_float *f, u64 a, u64 b)
{
	if (is_nan(f, a) || is_nan(f, b))
		return nan_from(f, a, b);
	if (magnitude(f, a) < magnitude(f, b))
		return add_ordered(f, b, a);
	return add_ordered(f, a, b);
}

/**
 * fidfd_float_mul() - multiply two numbers
 * @f: the format
 * @a: the first operand
 * @b: the second operand
 *
 * Context: Any context.
 * Return: the product, rounded to nearest even.
 */
u64 fidfd_float_mul(const struct fidfd_float *f, u64 a, u64 b)
{
	bool zero = !magnitude(f, a) || !magnitude(f, b);
	bool inf = is_inf(f, a) || is_inf(f, b);
	u64 sign = (a ^ b) & sign_bit(f);
	__uint128_t product;
	int exp_a, exp_b;

	if (is_nan(f, a) || is_nan(f, b) || (zero && inf))
		return nan_from(f, a, b);
	if (zero || inf)
		return sign | (inf ? infinity(f) : 0);

	product = unpack(f, a, &exp_a);
	product *= unpack(f, b, &exp_b);
	return sign | round_pack(f, (u64)(product >> 64) | ((u64)product != 0),
				 exp_a + exp_b - bias(f) + 64 - FIDFD_LEAD);
}

/* Maps every number to an integer in the same order, both zeroes to 0. */
static s64 rank(const struct fidfd_float *f, u64 a)
{
	s64 size = magnitude(f, a);

	return a & sign_bit(f) ? -size : size;
}

/**
 * fidfd_float_order() - compare two numbers
 * @f: the format
 * @a: the first operand
 * @b: the second operand
 *
 * Context: Any context.
 * Return: how @a compares with @b; FIDFD_UNORDERED if either is a NaN.
 */
enum fidfd_order fidfd_float_order(const struct fidfd_float *f, u64 a, u64 b)
{
	if (is_nan(f, a) || is_nan(f, b))
		return FIDFD_UNORDERED;
	if (rank(f, a) == rank(f, b))
		return FIDFD_EQUAL;
	return rank(f, a) < rank(f, b) ? FIDFD_LESS : FIDFD_GREATER;
}

static struct fidfd_complex plain_mul(const struct fidfd_float *f,
				      struct fidfd_complex x,
				      struct fidfd_complex y)
{
	u64 re_re = fidfd_float_mul(f, x.re, y.re);
	u64 im_im = fidfd_float_mul(f, x.im, y.im);
	u64 re_im = fidfd_float_mul(f, x.re, y.im);
	u64 im_re = fidfd_float_mul(f, x.im, y.re);

	return (struct fidfd_complex){
		.re = fidfd_float_add(f, re_re, im_im ^ sign_bit(f)),
		.im = fidfd_float_add(f, re_im, im_re),
	};
}

/* One part of a factor, reduced to what decides the product's direction. */
static u64 direction_part(const struct fidfd_float *f, u64 a, bool infinite)
{
	if (is_inf(f, a))
		return (a & sign_bit(f)) | fidfd_float_one(f);
	return infinite || is_nan(f, a) ? a & sign_bit(f) : a;
}

static struct fidfd_complex direction(const struct fidfd_float *f,
				      struct fidfd_complex x)
{
	bool infinite = is_inf(f, x.re) || is_inf(f, x.im);

	return (struct fidfd_complex){
		.re = direction_part(f, x.re, infinite),
		.im = direction_part(f, x.im, infinite),
	};
}

static bool meets_infinity(const struct fidfd_float *f, u64 a,
			   struct fidfd_complex y)
{
	return is_inf(f, a) || is_inf(f, y.re) || is_inf(f, y.im) ||
	       is_inf(f, fidfd_float_mul(f, a, y.re)) ||
	       is_inf(f, fidfd_float_mul(f, a, y.im));
}

/**
 * fidfd_complex_mul() - multiply two complex numbers
 * @f: the format of each part
 * @x: the first factor
 * @y: the second factor
 *
 * Context: Any context.
 * Return: the product. As in C, an infinite factor gives an infinite product,
 *	not two NaNs.
 */
struct fidfd_complex fidfd_complex_mul(const struct fidfd_float *f,
				       struct fidfd_complex x,
				       struct fidfd_complex y)
{
	struct fidfd_complex z = plain_mul(f, x, y);

	if (!is_nan(f, z.re) || !is_nan(f, z.im))
		return z;
	if (!meets_infinity(f, x.re, y) && !meets_infinity(f, x.im, y))
		return z;
	z = plain_mul(f, direction(f, x), direction(f, y));
	z.re = fidfd_float_mul(f, infinity(f), z.re);
	z.im = fidfd_float_mul(f, infinity(f), z.im);
	return z;
}

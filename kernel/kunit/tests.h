/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
#ifndef FIDFD_KUNIT_TESTS_H
#define FIDFD_KUNIT_TESTS_H

#include <kunit/test.h>
#include <linux/prandom.h>

static inline void *test_alloc(struct kunit *test, size_t size)
{
	void *mem = kunit_kzalloc(test, size, GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, mem);
	return mem;
}

/* A suite's init: every test draws the same numbers in every run. */
static inline int test_seed(struct kunit *test)
{
	test->priv = test_alloc(test, sizeof(struct rnd_state));
	prandom_seed_state(test->priv, 1);
	return 0;
}

static inline u32 test_below(struct kunit *test, u32 bound)
{
	return prandom_u32_state(test->priv) % bound;
}

#endif

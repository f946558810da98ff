/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What every suite includes, once: the kernel's harness and our helpers. */
#ifndef FIDFD_TEST_HARNESS_H
#define FIDFD_TEST_HARNESS_H

#include "kselftest_harness.h"

#include "common.h"

/*
 * The harness's limits suit real machines. Without a priority, this runs after
 * the constructors that register the tests. A clock that counts instructions races
 * ahead while the guest waits for a file from a busy host.
 */
static void __attribute__((constructor)) stretch_timeouts(void)
{
	struct __fixture_metadata *fixture;
	struct __test_metadata *test;

	for (fixture = __fixture_list; fixture; fixture = fixture->next)
		for (test = fixture->tests; test; test = test->next)
			test->timeout *= counts_instructions() ? 100 :
								 3 + slowdown();
}

/* Removes a test from the plan, or all those of its fixture if @name is NULL. */
static inline void leave_out(struct __fixture_metadata *fixture,
			     const char *name)
{
	struct __test_metadata **link = &fixture->tests;

	while (*link) {
		if (!name || !strcmp(name, (*link)->name))
			*link = (*link)->next;
		else
			link = &(*link)->next;
	}
}

/* clang-format off */

#define LEAVE_OUT_UNLESS(cond, id, fixture, name)			\
	static void __attribute__((constructor)) consider_##id(void)	\
	{								\
		if (!(cond))						\
			leave_out(&(fixture), name);			\
	}

/*
 * For tests that are about one transport. In a run on the other they have no
 * meaning, so they are not in its plan. SKIP() is for a test that has a meaning
 * but cannot run on this machine.
 */
#define TEST_IF(cond, name)						\
	LEAVE_OUT_UNLESS(cond, name, _fixture_global, #name)		\
	TEST(name)

#define TEST_F_IF(cond, fixture, name)					\
	LEAVE_OUT_UNLESS(cond, fixture##_##name,			\
			 _##fixture##_fixture_object, #name)		\
	TEST_F(fixture, name)

#define FIXTURE_SETUP_IF(cond, fixture)					\
	LEAVE_OUT_UNLESS(cond, fixture, _##fixture##_fixture_object, NULL) \
	FIXTURE_SETUP(fixture)

/* clang-format on */

#endif

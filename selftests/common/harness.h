/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What every suite includes, once: the kernel's harness and our helpers. */
#ifndef FIDFD_TEST_HARNESS_H
#define FIDFD_TEST_HARNESS_H

#include "kselftest_harness.h"

#include "common.h"

/*
 * The harness's limits suit real machines. Without a priority, this runs after
 * the constructors that register the tests.
 */
static void __attribute__((constructor)) stretch_timeouts(void)
{
	struct __fixture_metadata *fixture;
	struct __test_metadata *test;

	for (fixture = __fixture_list; fixture; fixture = fixture->next)
		for (test = fixture->tests; test; test = test->next)
			test->timeout *= 3 + slowdown();
}

#endif

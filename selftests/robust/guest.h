/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The fixture for tests that only a guest may run. However one ends, the knobs
 * are put back, and the module must lose every reference that the test took.
 */
#ifndef FIDFD_TEST_GUEST_H
#define FIDFD_TEST_GUEST_H

#include "harness.h"

#include "flow.h"
#include "system.h"

FIXTURE(guest)
{
	struct parameters saved;
	long long uses;
};

FIXTURE_SETUP(guest)
{
	if (!in_guest())
		SKIP(return, "only a guest may be treated so");
	setlinebuf(stdout);
	parameters_save(&self->saved);
	self->uses = module_uses();
}

FIXTURE_TEARDOWN_PARENT(guest)
{
	parameters_restore(&self->saved);
	cgroup_remove();
	scratch_link_delete();
	WAIT_UNTIL(module_uses() <= self->uses);
}

/* A test whose size can be set has no time limit but its suite's. */
#define TEST_SIZED(name) TEST_F_TIMEOUT(guest, name, 0)
#define TEST_SIZED_IF(cond, name)                                  \
	LEAVE_OUT_UNLESS(cond, name, _guest_fixture_object, #name) \
	TEST_SIZED(name)

#endif

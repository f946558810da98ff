// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Fault injection for the workers, and for the destruction of RDMA objects. */
#include <linux/moduleparam.h>
#include <linux/sched.h>

#include "core/fault_inject.h"

#ifdef FIDFD_DEBUG
static unsigned int destroy_fails;
module_param(destroy_fails, uint, 0600);
MODULE_PARM_DESC(destroy_fails,
		 "Fail to destroy QPs (1), CQs (2), MRs (4) and PDs (8)");

int fidfd_fault_inject_destroy(enum fidfd_fault_inject_kind kind)
{
	return READ_ONCE(destroy_fails) & kind ? -EIO : 0;
}
#endif

#ifdef FIDFD_INJECT
/*
 * /proc/PID/fail-nth counts down in one task. Our workers pass one countdown
 * between them instead, so it reaches the RDMA stack's allocations as well.
 */
static unsigned int worker_fail_nth;
module_param(worker_fail_nth, uint, 0600);
MODULE_PARM_DESC(worker_fail_nth,
		 "Fail the nth allocation or user copy of the workers");

static atomic_t fidfd_countdown_lent;

unsigned int fidfd_fault_inject_begin(void)
{
	unsigned int nth;

	if (!READ_ONCE(worker_fail_nth) ||
	    atomic_xchg(&fidfd_countdown_lent, 1))
		return 0;
	nth = READ_ONCE(worker_fail_nth);
	if (nth)
		WRITE_ONCE(current->fail_nth, nth);
	else
		atomic_set(&fidfd_countdown_lent, 0);
	return nth;
}

void fidfd_fault_inject_end(unsigned int nth)
{
	if (!nth)
		return;
	/* A value that was written meanwhile stands. */
	cmpxchg(&worker_fail_nth, nth, xchg(&current->fail_nth, 0));
	atomic_set_release(&fidfd_countdown_lent, 0);
}
#endif

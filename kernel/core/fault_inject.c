// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fault injection where the kernel's own does not reach: in our workers, and in
 * the destruction of RDMA objects.
 */
#include <linux/moduleparam.h>
#include <linux/prandom.h>
#include <linux/sched.h>

#include "core/fault_inject.h"

#ifdef FIDFD_DEBUG
static unsigned int destroy_fails;
module_param(destroy_fails, uint, 0600);
MODULE_PARM_DESC(destroy_fails,
		 "Fail to destroy QPs (1), CQs (2), MRs (4) and PDs (8)");

/**
 * fidfd_fault_inject_destroy() - ask whether destroying an object is to fail
 * @kind: the kind of object
 *
 * Context: Any context.
 * Return: -EIO if the parameter destroy_fails has the bit @kind, else 0.
 */
int fidfd_fault_inject_destroy(enum fidfd_fault_inject_kind kind)
{
	return READ_ONCE(destroy_fails) & kind ? -EIO : 0;
}

static unsigned int cut_odds[FIDFD_CUT_POINTS];
module_param_array(cut_odds, uint, NULL, 0600);
MODULE_PARM_DESC(cut_odds,
		 "Cut a path at one in so many of each kind of point");

static unsigned int cuts[FIDFD_CUT_POINTS];
module_param_array(cuts, uint, NULL, 0600);
MODULE_PARM_DESC(cuts, "How many cuts there have been at each kind of point");

static unsigned int cut_seed;
module_param(cut_seed, uint, 0600);
MODULE_PARM_DESC(cut_seed, "The state of the dice that choose those points");

/**
 * fidfd_fault_inject_cut() - decide whether the caller is to cut its path here
 * @point: the kind of place
 *
 * Context: Any context.
 * Return: true if it is.
 */
bool fidfd_fault_inject_cut(enum fidfd_cut_point point)
{
	static DEFINE_SPINLOCK(lock); /* guards cut_seed and cuts */
	unsigned int odds = READ_ONCE(cut_odds[point]);
	bool cut;

	if (!odds)
		return false;
	spin_lock(&lock);
	cut_seed = next_pseudo_random32(cut_seed);
	cut = !reciprocal_scale(cut_seed, odds);
	cuts[point] += cut;
	spin_unlock(&lock);
	return cut;
}
#endif

#ifdef FIDFD_FAULT_INJECT
/*
 * /proc/PID/fail-nth counts down in one task. Our workers pass one countdown
 * between them instead, so it reaches the RDMA stack's allocations as well.
 */
static unsigned int worker_fail_nth;
module_param(worker_fail_nth, uint, 0600);
MODULE_PARM_DESC(worker_fail_nth,
		 "Fail the nth allocation or user copy of the workers");

static atomic_t fidfd_countdown_lent;

/**
 * fidfd_fault_inject_begin() - give this worker the countdown worker_fail_nth
 *
 * One worker has it at a time, until it calls fidfd_fault_inject_end().
 *
 * Context: A worker.
 * Return: the countdown, or 0 if it is off or another worker has it.
 */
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

/**
 * fidfd_fault_inject_end() - put back what is left of the countdown
 * @nth: what fidfd_fault_inject_begin() returned
 *
 * Context: The same worker.
 */
void fidfd_fault_inject_end(unsigned int nth)
{
	if (!nth)
		return;
	/* If the parameter was written meanwhile, keep the new value. */
	cmpxchg(&worker_fail_nth, nth, xchg(&current->fail_nth, 0));
	atomic_set_release(&fidfd_countdown_lent, 0);
}
#endif

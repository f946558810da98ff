// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Gives a kernel thread a task's credentials, memory policy and memory nodes. A
 * page that it then faults in comes from the node and the disk quota that the
 * task's own would.
 */
#include <linux/cpuset.h>
#include <linux/sched/task.h>

#include "core/rights.h"

/* A NULL @owner stands for the default policy. */
static void fidfd_rights_set_policy(struct fidfd_rights *rights,
				    struct task_struct *owner)
{
#ifdef CONFIG_NUMA
	struct mempolicy policy;
	bool has_policy = false;

	if (owner) {
		task_lock(owner);
		has_policy = owner->mempolicy;
		if (has_policy)
			policy = *owner->mempolicy;
		task_unlock(owner);
	}

	/* A change of cpuset rebinds our copy, under this lock. */
	task_lock(current);
	if (has_policy) {
		rights->policy = policy;
		atomic_set(&rights->policy.refcnt, 1);
	}
	current->mempolicy = has_policy ? &rights->policy : NULL;
	task_unlock(current);
#endif
}

/* Joining the cpuset would do this too, but too late for the first page. */
static void fidfd_rights_set_nodes(struct task_struct *owner)
{
#ifdef CONFIG_CPUSETS
	nodemask_t nodes;

	task_lock(owner);
	nodes = owner->mems_allowed;
	task_unlock(owner);
	if (!nodes_equal(nodes, current->mems_allowed))
		set_mems_allowed(nodes);
#endif
}

static void fidfd_rights_drop_cred(struct fidfd_rights *rights)
{
	if (!rights->cred)
		return;
	revert_creds(rights->own_cred);
	put_cred(rights->cred);
}

/**
 * fidfd_rights_adopt() - take on a task's present rights, in place of earlier ones
 * @rights: the calling thread's
 * @owner: the task
 *
 * Context: A kernel thread of ours. Takes task locks, and does not sleep.
 */
void fidfd_rights_adopt(struct fidfd_rights *rights, struct task_struct *owner)
{
	if (rights->cred != rcu_access_pointer(owner->real_cred)) {
		fidfd_rights_drop_cred(rights);
		rights->cred = get_task_cred(owner);
		rights->own_cred = override_creds(rights->cred);
	}
	fidfd_rights_set_nodes(owner);
	fidfd_rights_set_policy(rights, owner);
}

/**
 * fidfd_rights_drop() - give up what was adopted, as a thread must before it exits
 * @rights: the calling thread's
 *
 * Context: That thread. Takes its task lock.
 */
void fidfd_rights_drop(struct fidfd_rights *rights)
{
	fidfd_rights_set_policy(rights, NULL);
	fidfd_rights_drop_cred(rights);
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The credentials and memory policy that a worker takes on (core/rights.c). */
#ifndef FIDFD_CORE_RIGHTS_H
#define FIDFD_CORE_RIGHTS_H

#include <linux/cred.h>
#include <linux/mempolicy.h>

/**
 * struct fidfd_rights - what one kernel thread has adopted; starts zeroed
 * @cred: the credentials that it acts with, with a reference; or NULL
 * @own_cred: those that @cred overrides
 * @policy: a copy, since a module cannot drop a reference to a policy
 */
struct fidfd_rights {
	const struct cred *cred;
	const struct cred *own_cred;
	struct mempolicy policy;
};

void fidfd_rights_adopt(struct fidfd_rights *rights, struct task_struct *owner);
void fidfd_rights_drop(struct fidfd_rights *rights);

#endif

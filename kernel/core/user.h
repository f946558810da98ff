/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Limits for each user (core/user.c). */
#ifndef FIDFD_CORE_USER_H
#define FIDFD_CORE_USER_H

#include <linux/refcount.h>
#include <linux/types.h>
#include <linux/uidgid.h>
#include <linux/wait.h>

enum fidfd_resource {
	FIDFD_RES_OBJECTS,
	FIDFD_RES_PATHS,
	FIDFD_RES_LINGERING,
	FIDFD_RES_WORKERS,
	FIDFD_RES_COUNT,
};

/**
 * struct fidfd_user - what one uid holds, across its processes
 * @node: in the table of users, under that table's lock
 * @refs: one for each fabric, and for the workers of each domain
 * @uid: the user
 * @used: for each enum fidfd_resource
 * @operations: what its past endpoints have carried
 * @lock: guards @reclaimers
 * @reclaimers: its endpoints that can give up idle paths
 * @freed: woken when a path is uncharged
 */
struct fidfd_user {
	struct hlist_node node;
	refcount_t refs;
	kuid_t uid;
	atomic_t used[FIDFD_RES_COUNT];
	atomic64_t operations;
	spinlock_t lock; /* see above */
	struct list_head reclaimers;
	wait_queue_head_t freed;
};

/**
 * struct fidfd_reclaimer - a holder of paths that can be made again on demand
 * @node: in its user's list, or empty
 * @ask: asks it to give up an idle path soon; false if it has no path. Called under
 *	a spinlock.
 */
struct fidfd_reclaimer {
	struct list_head node;
	bool (*ask)(struct fidfd_reclaimer *reclaimer);
};

struct fidfd_user *fidfd_user_get(kuid_t uid);
void fidfd_user_put(struct fidfd_user *user);
u32 fidfd_user_limit(enum fidfd_resource res);
int fidfd_user_charge(struct fidfd_user *user, enum fidfd_resource res);
void fidfd_user_uncharge(struct fidfd_user *user, enum fidfd_resource res);
void fidfd_user_add_reclaimer(struct fidfd_user *user,
			      struct fidfd_reclaimer *reclaimer);
void fidfd_user_del_reclaimer(struct fidfd_user *user,
			      struct fidfd_reclaimer *reclaimer);
bool fidfd_user_reclaim(struct fidfd_user *user);
int fidfd_user_charge_path(struct fidfd_user *user);

#endif

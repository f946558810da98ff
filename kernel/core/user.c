// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Limits that hold for a user, however many processes share them. Each fabric
 * refers to the record of the user who opened it.
 */
#include <linux/hashtable.h>
#include <linux/moduleparam.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "core/user.h"
#include "limits.h"

/* Giving up an idle path takes a round trip, and the destruction of a QP. */
#define FIDFD_RECLAIM_WAIT (HZ / 2)

static unsigned int fidfd_user_limits[FIDFD_RES_COUNT] = {
	[FIDFD_RES_OBJECTS] = FIDFD_MAX_OBJECTS,
	[FIDFD_RES_PATHS] = FIDFD_MAX_CHANNELS,
	[FIDFD_RES_LINGERING] = FIDFD_MAX_LINGERING,
	[FIDFD_RES_WORKERS] = FIDFD_MAX_WORKERS,
};

module_param_named(user_objects, fidfd_user_limits[FIDFD_RES_OBJECTS], uint,
		   0644);
MODULE_PARM_DESC(user_objects, "Fds and address vectors that a user may have");
module_param_named(user_channels, fidfd_user_limits[FIDFD_RES_PATHS], uint,
		   0644);
MODULE_PARM_DESC(user_channels, "Channels (QPs) that a user may have");
module_param_named(user_lingering, fidfd_user_limits[FIDFD_RES_LINGERING], uint,
		   0644);
MODULE_PARM_DESC(user_lingering, "A user's closed endpoints that may linger");
module_param_named(user_workers, fidfd_user_limits[FIDFD_RES_WORKERS], uint,
		   0644);
MODULE_PARM_DESC(user_workers, "Kernel threads that may work for a user");

static DEFINE_SPINLOCK(fidfd_users_lock); /* guards fidfd_users */
static DEFINE_HASHTABLE(fidfd_users, 6);

/**
 * fidfd_user_get() - find or create the record of a user
 * @uid: the user
 *
 * Context: Process context. May sleep.
 * Return: the record, with a reference; or NULL if out of memory.
 */
struct fidfd_user *fidfd_user_get(kuid_t uid)
{
	struct fidfd_user *user, *new;

	new = kzalloc(sizeof(*new), GFP_KERNEL_ACCOUNT);
	if (!new)
		return NULL;
	new->uid = uid;
	refcount_set(&new->refs, 1);
	spin_lock_init(&new->lock);
	INIT_LIST_HEAD(&new->reclaimers);
	init_waitqueue_head(&new->freed);

	spin_lock(&fidfd_users_lock);
	hash_for_each_possible(fidfd_users, user, node, __kuid_val(uid)) {
		if (uid_eq(user->uid, uid)) {
			refcount_inc(&user->refs);
			spin_unlock(&fidfd_users_lock);
			kfree(new);
			return user;
		}
	}
	hash_add(fidfd_users, &new->node, __kuid_val(uid));
	spin_unlock(&fidfd_users_lock);
	return new;
}

/**
 * fidfd_user_put() - drop a reference, and free the record with the last
 * @user: the user's record
 *
 * Context: Process context.
 */
void fidfd_user_put(struct fidfd_user *user)
{
	spin_lock(&fidfd_users_lock);
	if (refcount_dec_and_test(&user->refs)) {
		hash_del(&user->node);
		kfree(user);
	}
	spin_unlock(&fidfd_users_lock);
}

/**
 * fidfd_user_limit() - read the limit on a resource
 * @res: the resource
 *
 * Context: Any context.
 * Return: the module parameter's present value, at most INT_MAX.
 */
u32 fidfd_user_limit(enum fidfd_resource res)
{
	return min_t(u32, READ_ONCE(fidfd_user_limits[res]), INT_MAX);
}

/**
 * fidfd_user_charge() - count one more of a resource against a user
 * @user: the user's record
 * @res: the resource
 *
 * Context: Any context.
 * Return: 0, or -ENOSPC at the limit.
 */
int fidfd_user_charge(struct fidfd_user *user, enum fidfd_resource res)
{
	int used = atomic_read(&user->used[res]);

	do {
		if (used >= fidfd_user_limit(res))
			return -ENOSPC;
	} while (!atomic_try_cmpxchg(&user->used[res], &used, used + 1));
	return 0;
}

/**
 * fidfd_user_uncharge() - undo fidfd_user_charge()
 * @user: the user's record
 * @res: the resource
 *
 * Context: Any context.
 */
void fidfd_user_uncharge(struct fidfd_user *user, enum fidfd_resource res)
{
	atomic_dec(&user->used[res]);
	if (res == FIDFD_RES_PATHS)
		wake_up(&user->freed);
}

/**
 * fidfd_user_add_reclaimer() - let a user's other endpoints ask for idle paths
 * @user: the user's record
 * @reclaimer: on no list
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_user_add_reclaimer(struct fidfd_user *user,
			      struct fidfd_reclaimer *reclaimer)
{
	spin_lock(&user->lock);
	list_add_tail(&reclaimer->node, &user->reclaimers);
	spin_unlock(&user->lock);
}

/**
 * fidfd_user_del_reclaimer() - undo fidfd_user_add_reclaimer(), if it was called
 * @user: the user's record
 * @reclaimer: its ->ask() is not running once this returns
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_user_del_reclaimer(struct fidfd_user *user,
			      struct fidfd_reclaimer *reclaimer)
{
	spin_lock(&user->lock);
	list_del_init(&reclaimer->node);
	spin_unlock(&user->lock);
}

/**
 * fidfd_user_reclaim() - ask each of a user's endpoints for one idle path
 * @user: the user's record
 *
 * Only an endpoint's own work can tell whether it has one.
 *
 * Context: Process context. Does not sleep.
 * Return: true if some path may go.
 */
bool fidfd_user_reclaim(struct fidfd_user *user)
{
	struct fidfd_reclaimer *reclaimer;
	bool any = false;

	spin_lock(&user->lock);
	list_for_each_entry(reclaimer, &user->reclaimers, node)
		any |= reclaimer->ask(reclaimer);
	spin_unlock(&user->lock);
	return any;
}

/**
 * fidfd_user_charge_path() - charge a path, in place of an idle one if need be
 * @user: the user's record
 *
 * Context: May wait for any of the user's endpoints, so no progress lock.
 * Return: 0, or -ENOSPC at the limit.
 */
int fidfd_user_charge_path(struct fidfd_user *user)
{
	int err = fidfd_user_charge(user, FIDFD_RES_PATHS);

	if (err && fidfd_user_reclaim(user) &&
	    wait_event_timeout(user->freed,
			       !fidfd_user_charge(user, FIDFD_RES_PATHS),
			       FIDFD_RECLAIM_WAIT))
		return 0;
	return err;
}

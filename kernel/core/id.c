// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Object ids. An id names an object in fdinfo, netlink and tracepoints, and
 * lets a netlink dump find it from outside its process.
 */
#include <linux/sched.h>
#include <linux/xarray.h>

#include "core/id.h"

/*
 * An entry holds no reference. An object is erased before it is freed, so it
 * may be read under the xarray's lock.
 */
static DEFINE_XARRAY_FLAGS(fidfd_ids, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
static u32 fidfd_next_id; /* under the lock of fidfd_ids */

/**
 * fidfd_id_reserve() - set obj->id, without making the object visible
 * @obj: the object
 *
 * Context: Process context. May sleep.
 * Return: 0 or a negative errno.
 */
int fidfd_id_reserve(struct fidfd_obj *obj)
{
	int err = xa_alloc_cyclic(&fidfd_ids, &obj->id, NULL, xa_limit_31b,
				  &fidfd_next_id, GFP_KERNEL_ACCOUNT);

	return min(err, 0);
}

/**
 * fidfd_id_publish() - make an object visible to fidfd_id_next()
 * @obj: a fully built object with a reserved id
 *
 * Context: Process context. Cannot fail.
 */
void fidfd_id_publish(struct fidfd_obj *obj)
{
	/* The slot is reserved, so this needs no memory. */
	xa_store(&fidfd_ids, obj->id, obj, GFP_NOWAIT);
}

/**
 * fidfd_id_release() - free an object's id, published or not
 * @obj: the object
 *
 * Context: Process context.
 */
void fidfd_id_release(struct fidfd_obj *obj)
{
	xa_erase(&fidfd_ids, obj->id);
}

/**
 * fidfd_id_next() - find the next published object that matches
 * @id: the lowest id to consider; gets the id of the object found
 * @match: the filter; called under a spinlock
 * @arg: for @match
 *
 * Context: Process context. May sleep.
 * Return: the object, with a reference; or NULL.
 */
struct fidfd_obj *fidfd_id_next(unsigned long *id,
				bool (*match)(const struct fidfd_obj *obj,
					      const void *arg),
				const void *arg)
{
	struct fidfd_obj *obj;
	bool found;

	for (;; ++*id) {
		xa_lock(&fidfd_ids);
		obj = xa_find(&fidfd_ids, id, ULONG_MAX, XA_PRESENT);
		found = obj && match(obj, arg) &&
			refcount_inc_not_zero(&obj->refs);
		xa_unlock(&fidfd_ids);
		if (found || !obj)
			return obj;
		cond_resched();
	}
}

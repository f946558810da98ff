/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Fabrics and domains, as every layer sees them. Their fds are in ep/fabric.c
 * and ep/domain.c. Documentation/locking.rst gives the order of all locks.
 */
#ifndef FIDFD_CORE_DOMAIN_H
#define FIDFD_CORE_DOMAIN_H

#include <linux/cpumask.h>
#include <linux/sched.h>
#include <linux/xarray.h>

#include "core/object.h"
#include "core/user.h"
#include "core/worker.h"
#include "core/workqueue.h"

struct fidfd_attachment;
struct fidfd_mem;
struct fidfd_progress_ops;
struct fidfd_rails;
struct fidfd_registrar;
struct fidfd_tickets;

/**
 * struct fidfd_fabric - an open /dev/fidfd
 * @obj: the common header
 * @net: the opener's network namespace
 * @user: the opener
 * @pid: the opener's process
 */
struct fidfd_fabric {
	struct fidfd_obj obj;
	struct net *net;
	struct fidfd_user *user;
	struct pid *pid;
};

#define FIDFD_TRAFFIC_COUNTS 20

/**
 * struct fidfd_totals - a domain's traffic counts, closed endpoints included
 * @lock: guards the rest; no other lock is taken under it
 * @endpoints: those that have not been freed
 * @past: the sums over those that have
 */
struct fidfd_totals {
	struct mutex lock; /* see above */
	struct list_head endpoints;
	u64 past[FIDFD_TRAFFIC_COUNTS];
};

/**
 * struct fidfd_domain_ops - accounting for the objects of a domain
 * @charge: charges an endpoint to the caller's RDMA cgroup
 * @uncharge: undoes that; does nothing for an object that is not charged
 *
 * Both are called with the domain's lock held.
 */
struct fidfd_domain_ops {
	int (*charge)(struct fidfd_obj *obj);
	void (*uncharge)(struct fidfd_obj *obj);
};

/**
 * struct fidfd_domain - one address space's use of the fabric
 * @obj: the common header
 * @ops: accounting for its objects
 * @progress_ops: given to each of its progress contexts
 * @mm: the owner, held by mmgrab()
 * @uid: the owner's effective uid
 * @pid: the owner's process
 * @mem: its pins, regions and page faults
 * @workers: the threads that work for it
 * @cpus: where its work may run
 * @lock: guards @objects, @past_calls and the change of @dead
 * @objects: its endpoints, CQs, counters and poll sets
 * @past_calls: system calls on those that have left the list
 * @dead: it has lost its address space, or its only way to reach peers
 * @attachment: its hold on the device, given up with the device or once @dead
 * @avs: its address vectors, by handle
 * @device: index of its device, or FIDFD_DEVICE_NONE; changes under @lock
 * @had_device: it was made on a device
 * @local: it has the local transport
 * @pins_regions: it has FIDFD_DOMAIN_PINS_REGIONS
 * @peer_timeout: in seconds, or 0 for the module parameter
 * @eager_limit: in bytes, or 0 likewise
 * @rails: the addresses to which its connections may move, or NULL
 * @tickets: its connections that peers can resume
 * @registrar: what it registers with its device; NULL if it never had one
 * @totals: of its endpoints
 */
struct fidfd_domain {
	struct fidfd_obj obj;
	const struct fidfd_domain_ops *ops;
	const struct fidfd_progress_ops *progress_ops;
	struct mm_struct *mm;
	kuid_t uid;
	struct pid *pid;
	struct fidfd_mem *mem;
	struct fidfd_workers *workers;
	cpumask_var_t cpus;
	struct mutex lock; /* see above */
	struct list_head objects;
	u64 past_calls;
	bool dead;
	struct fidfd_attachment *attachment;
	struct xarray avs;
	u32 device;
	bool had_device;
	bool local;
	bool pins_regions;
	u32 peer_timeout;
	u32 eager_limit;
	struct fidfd_rails *rails;
	struct fidfd_tickets *tickets;
	struct fidfd_registrar *registrar;
	struct fidfd_totals totals;
};

static inline struct fidfd_domain *to_domain(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_domain, obj);
}

static inline u32 fidfd_domain_device(const struct fidfd_domain *domain)
{
	return READ_ONCE(domain->device);
}

/* True in the owner's threads, and in a worker that has borrowed its mm. */
static inline bool fidfd_is_owner(const struct fidfd_domain *domain)
{
	return current->mm == domain->mm;
}

/*
 * A region or an address vector is a handle, not an fd. It takes a use of its
 * domain like any dependent, and is closed at the latest with the domain's fd.
 */
static inline bool __must_check fidfd_handle_use(struct fidfd_domain *domain)
{
	return fidfd_obj_use(&domain->obj);
}

static inline void fidfd_handle_unuse(struct fidfd_domain *domain)
{
	fidfd_obj_unuse(&domain->obj);
}

int fidfd_domain_cpu(const struct fidfd_domain *domain);

/*
 * An object belongs to the owner of its domain, or else to its fabric's opener.
 */
static inline struct pid *fidfd_owner_pid(const struct fidfd_obj *obj)
{
	return obj->domain ? obj->domain->pid : obj->fabric->pid;
}

static inline kuid_t fidfd_owner_uid(const struct fidfd_obj *obj)
{
	return obj->domain ? obj->domain->uid : obj->fabric->user->uid;
}

int fidfd_domain_choose_cpus(struct fidfd_domain *domain);
int fidfd_domain_add_obj(struct fidfd_obj *obj);
void fidfd_domain_del_obj(struct fidfd_obj *obj);
u64 fidfd_domain_calls(struct fidfd_domain *domain);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Fabrics, domains and users: what every part of the module may rely on.
 * Documentation/locking.rst draws the order of all locks.
 */
#ifndef FIDFD_CORE_FIDFD_H
#define FIDFD_CORE_FIDFD_H

#include <linux/cpumask.h>
#include <linux/sched.h>
#include <linux/workqueue.h>
#include <linux/xarray.h>

#include "core/object.h"
#include "xprt/rdma/device.h"

struct fidfd_mem;

/* For short work that may sleep but never waits for user space or a peer. */
extern struct workqueue_struct *fidfd_wq;

/* For destroying cm ids and QPs, which waits for the RDMA stack alone. */
extern struct workqueue_struct *fidfd_cm_wq;

/* For sending connection requests, which may block until a teardown ends them. */
extern struct workqueue_struct *fidfd_connect_wq;

/* For retiring objects, which waits for work on the others. */
extern struct workqueue_struct *fidfd_close_wq;

enum fidfd_resource {
	FIDFD_RES_OBJECTS,
	FIDFD_RES_CHANNELS,
	FIDFD_RES_LINGERING,
	FIDFD_RES_COUNT,
};

/**
 * struct fidfd_user - what one uid holds, across its processes
 * @node: in the table of users, under that table's lock
 * @refs: one for each fabric
 * @uid: the user
 * @used: for each enum fidfd_resource
 */
struct fidfd_user {
	struct hlist_node node;
	refcount_t refs;
	kuid_t uid;
	atomic_t used[FIDFD_RES_COUNT];
};

struct fidfd_user *fidfd_user_get(kuid_t uid);
void fidfd_user_put(struct fidfd_user *user);
u32 fidfd_user_limit(enum fidfd_resource res);
int fidfd_user_charge(struct fidfd_user *user, enum fidfd_resource res);
void fidfd_user_uncharge(struct fidfd_user *user, enum fidfd_resource res);

/**
 * struct fidfd_fabric - an open /dev/fidfd
 * @obj: its head
 * @net: the opener's network namespace
 * @user: the opener
 * @pid: its process
 */
struct fidfd_fabric {
	struct fidfd_obj obj;
	struct net *net;
	struct fidfd_user *user;
	struct pid *pid;
};

#define FIDFD_TRAFFIC_COUNTS 11

/**
 * struct fidfd_totals - a domain's traffic, which closing an endpoint keeps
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
 * struct fidfd_domain - one address space's use of one device
 * @obj: its head
 * @mm: the owner, held by mmgrab()
 * @uid: the owner's effective uid
 * @pid: the owner's process
 * @mem: its pins, regions and fault worker
 * @cpus: where its work may run
 * @lock: guards @objects and the change of @dead
 * @objects: its endpoints, CQs, counters and poll sets
 * @dead: it has lost its device or its address space
 * @attachment: its hold on the device, given up once @dead
 * @shutdown_work: shuts it down when the device or the address space goes
 * @avs: its address vectors, by handle
 * @device: index of its device
 * @totals: of its endpoints
 */
struct fidfd_domain {
	struct fidfd_obj obj;
	struct mm_struct *mm;
	kuid_t uid;
	struct pid *pid;
	struct fidfd_mem *mem;
	cpumask_var_t cpus;
	struct mutex lock; /* see above */
	struct list_head objects;
	bool dead;
	struct fidfd_attachment attachment;
	struct work_struct shutdown_work;
	struct xarray avs;
	u32 device;
	struct fidfd_totals totals;
};

static inline struct fidfd_domain *to_domain(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_domain, obj);
}

/* True in the owner's threads, and in a worker that has borrowed its mm. */
static inline bool fidfd_is_owner(const struct fidfd_domain *domain)
{
	return current->mm == domain->mm;
}

/*
 * A region or an address vector keeps its domain busy, like any dependent, and
 * is closed at the latest when the domain's fd goes.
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

/* Queues @work on one of the owner's CPUs. Any context. */
static inline bool fidfd_domain_queue(const struct fidfd_domain *domain,
				      struct work_struct *work)
{
	return queue_work_on(fidfd_domain_cpu(domain), fidfd_wq, work);
}

/* An object's place in its domain's list, and in the RDMA cgroup. */
int fidfd_domain_enlist(struct fidfd_obj *obj);
void fidfd_domain_delist(struct fidfd_obj *obj);

long fidfd_domain_create(struct fidfd_obj *fabric, void *arg);
int fidfd_fabric_open(struct inode *inode, struct file *file);
/* Returns once no object is left, and so no work that could queue more. */
void fidfd_fabrics_await(void);

#endif

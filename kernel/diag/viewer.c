// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Finding objects from outside their process, and who may see which. */
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <net/sock.h>

#include "diag/internal.h"

/* An entry holds no reference: its object is not freed while the lock is held. */
static DEFINE_XARRAY_FLAGS(fidfd_ids, XA_FLAGS_ALLOC1 | XA_FLAGS_ACCOUNT);
static u32 fidfd_next_id; /* under the lock of fidfd_ids */

int fidfd_id_reserve(struct fidfd_obj *obj)
{
	int err = xa_alloc_cyclic(&fidfd_ids, &obj->id, NULL, xa_limit_31b,
				  &fidfd_next_id, GFP_KERNEL_ACCOUNT);

	return min(err, 0);
}

void fidfd_id_list(struct fidfd_obj *obj)
{
	/* The slot is reserved, so this needs no memory. */
	xa_store(&fidfd_ids, obj->id, obj, GFP_NOWAIT);
}

void fidfd_id_release(struct fidfd_obj *obj)
{
	xa_erase(&fidfd_ids, obj->id);
}

/* The first visible object from *@id on, with a reference; or NULL. */
struct fidfd_obj *fidfd_id_next(const struct fidfd_viewer *viewer,
				unsigned long *id)
{
	struct fidfd_obj *obj;
	bool found;

	for (;; ++*id) {
		xa_lock(&fidfd_ids);
		obj = xa_find(&fidfd_ids, id, ULONG_MAX, XA_PRESENT);
		found = obj && fidfd_viewer_sees(viewer, obj) &&
			refcount_inc_not_zero(&obj->refs);
		xa_unlock(&fidfd_ids);
		if (found || !obj)
			return obj;
		cond_resched();
	}
}

int fidfd_viewer_init(struct fidfd_viewer *viewer, struct sk_buff *request,
		      struct nlattr **attrs)
{
	const struct nlattr *device = attrs[FIDFD_A_DEVICE];
	const struct nlattr *pid = attrs[FIDFD_A_PID];
	struct sock *sk = NETLINK_CB(request).sk;
	struct file *file = sk->sk_socket->file;

	if ((pid && nla_get_u64(pid) - 1 >= INT_MAX) ||
	    (device && nla_get_u64(device) > U32_MAX))
		return -ERANGE;
	viewer->net = sock_net(sk);
	/* Not the caller's: a set-uid program may have been handed the socket. */
	viewer->cred = file ? file->f_cred : current_cred();
	viewer->pid_ns = task_active_pid_ns(current);
	viewer->admin = netlink_net_capable(request, CAP_NET_ADMIN);
	viewer->pid = pid ? nla_get_u64(pid) : 0;
	viewer->device = device ? nla_get_u64(device) : -1;
	return 0;
}

static struct pid *fidfd_owner_pid(const struct fidfd_obj *obj)
{
	return obj->domain ? obj->domain->pid : obj->fabric->pid;
}

static kuid_t fidfd_owner_uid(const struct fidfd_obj *obj)
{
	return obj->domain ? obj->domain->uid : obj->fabric->user->uid;
}

bool fidfd_viewer_sees(const struct fidfd_viewer *viewer,
		       const struct fidfd_obj *obj)
{
	if (!net_eq(obj->fabric->net, viewer->net))
		return false;
	if (!viewer->admin && !uid_eq(fidfd_owner_uid(obj), viewer->cred->euid))
		return false;
	if (viewer->pid &&
	    pid_nr_ns(fidfd_owner_pid(obj), viewer->pid_ns) != viewer->pid)
		return false;
	return viewer->device < 0 ||
	       (obj->domain && obj->domain->device == viewer->device);
}

void fidfd_show_identity(struct fidfd_report *r, const struct fidfd_obj *obj)
{
	const struct fidfd_viewer *viewer = r->viewer;
	struct pid *pid = fidfd_owner_pid(obj);
	char comm[TASK_COMM_LEN] = "";
	struct task_struct *task;

	rcu_read_lock();
	task = pid_task(pid, PIDTYPE_TGID);
	if (task)
		get_task_comm(comm, task);
	rcu_read_unlock();

	fidfd_show(r, ID, obj->id);
	fidfd_show(r, PID, pid_nr_ns(pid, viewer->pid_ns));
	fidfd_show(r, UID,
		   from_kuid_munged(viewer->cred->user_ns,
				    fidfd_owner_uid(obj)));
	fidfd_show_name(r, FIDFD_A_COMMAND, comm);
	if (obj->domain)
		fidfd_show(r, DEVICE, obj->domain->device);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The fabric's fd, which is an open /dev/fidfd. Its ioctls describe the module
 * and the devices, and create the objects that belong to no domain.
 */
#include <linux/cred.h>
#include <linux/nsproxy.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <net/net_namespace.h>

#include "core/id.h"
#include "ep/domain.h"
#include "ep/fabric.h"
#include "ep/pep.h"
#include "mm/memory.h"
#include "queues/queues.h"
#include "queues/set.h"
#include "xprt/device.h"
#include "xprt/wire.h"

/*
 * Fabrics not yet freed. An object may outlive its fd, and holds a reference to
 * its fabric, so at zero no object is left.
 */
static atomic_t fidfd_fabrics;

/**
 * fidfd_fabrics_await() - wait until every object has been freed
 *
 * No work item can queue another after that, so the module can be unloaded.
 *
 * Context: Process context. May sleep.
 */
void fidfd_fabrics_await(void)
{
	wait_var_event(&fidfd_fabrics, !atomic_read(&fidfd_fabrics));
}

static long fidfd_query(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_query *cmd = arg;
	u32 type;

	cmd->out_abi_version = FIDFD_ABI_VERSION;
	cmd->out_features =
		FIDFD_FEAT_MSG | FIDFD_FEAT_RDM | FIDFD_FEAT_DGRAM |
		FIDFD_FEAT_RMA | FIDFD_FEAT_ATOMIC | FIDFD_FEAT_LARGE |
		FIDFD_FEAT_LOCAL | FIDFD_FEAT_RAILS | FIDFD_FEAT_EAGER_LIMIT |
		FIDFD_FEAT_PINNED | FIDFD_FEAT_VERBS | FIDFD_FEAT_LONG_CM_DATA |
		FIDFD_FEAT_AFTER_SEND | FIDFD_FEAT_AV_IDS | FIDFD_FEAT_BUFFERED;
	cmd->out_wire_version = FIDFD_WIRE_VERSION;
	cmd->out_max_msg_size = FIDFD_BASE_MSG_SIZE;
	cmd->out_max_inject = FIDFD_MAX_INJECT;
	cmd->out_max_atomic = FIDFD_MAX_ATOMIC;
	cmd->out_max_depth = FIDFD_MAX_DEPTH;
	cmd->out_max_cq_size = FIDFD_MAX_CQ_SIZE;
	cmd->out_max_eq_size = FIDFD_MAX_EQ_SIZE;
	cmd->out_max_av_size = FIDFD_MAX_AV_SIZE;
	cmd->out_max_contexts = FIDFD_MAX_CONTEXTS;
	cmd->out_max_objects = fidfd_user_limit(FIDFD_RES_OBJECTS);
	cmd->out_max_regions = FIDFD_MAX_REGIONS;
	for (type = 0; type < ARRAY_SIZE(cmd->out_atomic_ops); type++)
		cmd->out_atomic_ops[type] = fidfd_atomic_ops(type);
	return 0;
}

static long fidfd_fabric_find(struct fidfd_obj *obj, void *arg)
{
	return fidfd_device_find(obj->fabric->net, arg);
}

static const struct fidfd_ioctl fidfd_fabric_ioctls[] = {
	FIDFD_IOCTL(FIDFD_QUERY, fidfd_query, FIDFD_IOCTL_OUT, fidfd_query),
	FIDFD_IOCTL_GROWN(FIDFD_DEVICE_FIND, fidfd_device_find,
			  offsetofend(struct fidfd_device_find, out_name),
			  FIDFD_IOCTL_OUT, fidfd_fabric_find),
	FIDFD_IOCTL_GROWN(FIDFD_DOMAIN_CREATE, fidfd_domain_create,
			  offsetofend(struct fidfd_domain_create, cache_bytes),
			  0, fidfd_domain_create),
	FIDFD_IOCTL(FIDFD_EQ_CREATE, fidfd_eq_create, 0, fidfd_eq_create),
	FIDFD_IOCTL_NOARG(FIDFD_WAITSET_CREATE, 0, fidfd_waitset_create),
	FIDFD_IOCTL(FIDFD_PEP_CREATE, fidfd_pep_create, 0, fidfd_pep_create),
	{}
};

static void fidfd_fabric_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	const atomic_t *used = obj->fabric->user->used;

	fidfd_show(r, USER_OBJECTS, atomic_read(&used[FIDFD_RES_OBJECTS]));
	fidfd_show(r, USER_CHANNELS, atomic_read(&used[FIDFD_RES_PATHS]));
	fidfd_show(r, USER_OPERATIONS,
		   atomic64_read(&obj->fabric->user->operations));
}

static void fidfd_fabric_free(struct fidfd_obj *obj)
{
	struct fidfd_fabric *fabric = obj->fabric;

	put_pid(fabric->pid);
	put_net(fabric->net);
	fidfd_user_put(fabric->user);
	kfree(fabric);
	if (atomic_dec_and_test(&fidfd_fabrics))
		wake_up_var(&fidfd_fabrics);
}

static const struct fidfd_class fidfd_fabric_class = {
	.kind = FIDFD_KIND_FABRIC,
	.ioctls = fidfd_fabric_ioctls,
	.show = fidfd_fabric_show,
	.free = fidfd_fabric_free,
};

/**
 * fidfd_fabric_open() - create a fabric for an open of /dev/fidfd
 * @inode: the device node
 * @file: the new file, which is switched to fidfd_fops
 *
 * Context: Process context. May sleep.
 * Return: 0, -ENOSPC at the user's limit of objects, or -ENOMEM.
 */
int fidfd_fabric_open(struct inode *inode, struct file *file)
{
	struct fidfd_fabric *fabric;
	int err = -ENOMEM;

	fabric = kzalloc(sizeof(*fabric), GFP_KERNEL_ACCOUNT);
	if (!fabric)
		return -ENOMEM;
	fabric->user = fidfd_user_get(current_euid());
	if (!fabric->user)
		goto err_free;
	fabric->obj.fabric = fabric;
	err = fidfd_obj_init(&fabric->obj, &fidfd_fabric_class, NULL);
	if (err)
		goto err_put_user;

	atomic_inc(&fidfd_fabrics);
	fabric->net = get_net(current->nsproxy->net_ns);
	fabric->pid = get_task_pid(current, PIDTYPE_TGID);
	fidfd_id_publish(&fabric->obj);
	/* Both tables have one owner, so the module reference carries over. */
	file->f_op = &fidfd_fops;
	file->private_data = &fabric->obj;
	return stream_open(inode, file);

err_put_user:
	fidfd_user_put(fabric->user);
err_free:
	kfree(fabric);
	return err;
}

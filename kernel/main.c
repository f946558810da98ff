// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Loading and unloading: starts the layers from the bottom up, and registers
 * /dev/fidfd last.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "core/worker.h"
#include "diag/netlink.h"
#include "ep/fabric.h"
#include "proto/proto.h"
#include "proto/push.h"
#include "xprt/device.h"

static const struct file_operations fidfd_misc_fops = {
	.owner = THIS_MODULE,
	.open = fidfd_fabric_open,
};

static struct miscdevice fidfd_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &fidfd_misc_fops,
	.mode = 0666,
};

static int __init fidfd_init(void)
{
	int err;

	err = fidfd_push_init() ?: fidfd_workqueues_init();
	if (err)
		return err;
	err = fidfd_memory_init();
	if (err)
		goto err_workqueues;
	err = fidfd_xprt_init();
	if (err)
		goto err_memory;
	err = fidfd_proto_caches_init();
	if (err)
		goto err_xprt;
	err = fidfd_device_init();
	if (err)
		goto err_proto;
	err = fidfd_netlink_init();
	if (err)
		goto err_device;
	err = misc_register(&fidfd_misc);
	if (err)
		goto err_netlink;
	return 0;

err_netlink:
	fidfd_netlink_exit();
err_device:
	fidfd_device_exit();
err_proto:
	fidfd_proto_caches_exit();
err_xprt:
	fidfd_xprt_exit();
err_memory:
	fidfd_memory_exit();
err_workqueues:
	fidfd_workqueues_exit();
	return err;
}

static void __exit fidfd_exit(void)
{
	misc_deregister(&fidfd_misc);
	fidfd_netlink_exit();
	/*
	 * No fd is open, so this has only lingering endpoints to evict. Their near
	 * peers are all closed too, so their local paths end by themselves.
	 */
	fidfd_device_exit();
	fidfd_fabrics_await();
	fidfd_workers_await();
	fidfd_proto_caches_exit();
	fidfd_xprt_exit();
	fidfd_memory_exit();
	fidfd_workqueues_exit();
	rcu_barrier();
}

module_init(fidfd_init);
module_exit(fidfd_exit);
MODULE_DESCRIPTION("libfabric queues and endpoints as file descriptors");
MODULE_VERSION(FIDFD_VERSION);
MODULE_LICENSE("Dual BSD/GPL");

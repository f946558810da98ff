// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "ep/endpoints.h"
#include "core/fidfd.h"
#include "mm/memory.h"

struct workqueue_struct *fidfd_wq;
struct workqueue_struct *fidfd_cm_wq;
struct workqueue_struct *fidfd_connect_wq;
struct workqueue_struct *fidfd_close_wq;

static struct miscdevice fidfd_misc = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &fidfd_fops,
	.mode = 0666,
};

static void fidfd_workqueues_exit(void)
{
	if (fidfd_close_wq)
		destroy_workqueue(fidfd_close_wq);
	if (fidfd_cm_wq)
		destroy_workqueue(fidfd_cm_wq);
	if (fidfd_connect_wq)
		destroy_workqueue(fidfd_connect_wq);
	if (fidfd_wq)
		destroy_workqueue(fidfd_wq);
}

static int fidfd_workqueues_init(void)
{
	/* High priority, or a program that spins would hold up its own work. */
	fidfd_wq = alloc_workqueue("fidfd", WQ_HIGHPRI, 0);
	fidfd_cm_wq = alloc_workqueue("fidfd_cm", WQ_UNBOUND, 0);
	fidfd_connect_wq = alloc_workqueue("fidfd_call", WQ_UNBOUND, 0);
	fidfd_close_wq = alloc_workqueue("fidfd_close", WQ_UNBOUND, 0);
	if (fidfd_wq && fidfd_cm_wq && fidfd_connect_wq && fidfd_close_wq)
		return 0;
	fidfd_workqueues_exit();
	return -ENOMEM;
}

static int __init fidfd_init(void)
{
	int err;

	err = fidfd_workqueues_init();
	if (err)
		return err;
	err = fidfd_memory_init();
	if (err)
		goto err_workqueues;
	err = fidfd_endpoints_init();
	if (err)
		goto err_memory;
	err = fidfd_device_init();
	if (err)
		goto err_endpoints;
	err = fidfd_monitor_init();
	if (err)
		goto err_device;
	err = misc_register(&fidfd_misc);
	if (err)
		goto err_monitor;
	return 0;

err_monitor:
	fidfd_monitor_exit();
err_device:
	fidfd_device_exit();
err_endpoints:
	fidfd_endpoints_exit();
err_memory:
	fidfd_memory_exit();
err_workqueues:
	fidfd_workqueues_exit();
	return err;
}

static void __exit fidfd_exit(void)
{
	misc_deregister(&fidfd_misc);
	fidfd_monitor_exit();
	/* No fd is open, so this has only lingering endpoints to abort. */
	fidfd_device_exit();
	fidfd_fabrics_await();
	fidfd_endpoints_exit();
	fidfd_memory_exit();
	fidfd_workqueues_exit();
	rcu_barrier();
}

module_init(fidfd_init);
module_exit(fidfd_exit);
MODULE_DESCRIPTION("libfabric queues and endpoints as file descriptors");
MODULE_VERSION(FIDFD_VERSION);
MODULE_LICENSE("Dual BSD/GPL");

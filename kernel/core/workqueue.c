// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Creates and destroys the workqueues. core/workqueue.h says what each is for.
 */
#include "core/workqueue.h"

struct workqueue_struct *fidfd_wq;
struct workqueue_struct *fidfd_cm_wq;
struct workqueue_struct *fidfd_connect_wq;
struct workqueue_struct *fidfd_close_wq;

/**
 * fidfd_workqueues_exit() - drain and destroy the workqueues that exist
 *
 * Context: Module unload, or a failed load.
 */
void fidfd_workqueues_exit(void)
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

/**
 * fidfd_workqueues_init() - create the workqueues
 *
 * Context: Module load.
 * Return: 0 or -ENOMEM.
 */
int fidfd_workqueues_init(void)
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

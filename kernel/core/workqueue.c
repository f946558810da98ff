// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Creates and destroys the workqueues. core/workqueue.h says what each is for.
 */
#include "core/workqueue.h"

/* Moves are serialized anyway, and each takes a place on fidfd_wq as well. */
#define FIDFD_MAX_WATCHES 64

struct workqueue_struct *fidfd_wq;
struct workqueue_struct *fidfd_watch_wq;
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
	if (fidfd_watch_wq)
		destroy_workqueue(fidfd_watch_wq);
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
	/* High priority, since they look after workers that have it. */
	fidfd_wq = alloc_workqueue("fidfd", WQ_UNBOUND | WQ_HIGHPRI, 0);
	fidfd_watch_wq = alloc_workqueue("fidfd_watch", WQ_UNBOUND | WQ_HIGHPRI,
					 FIDFD_MAX_WATCHES);
	fidfd_cm_wq = alloc_workqueue("fidfd_cm", WQ_UNBOUND, 0);
	fidfd_connect_wq = alloc_workqueue("fidfd_call", WQ_UNBOUND, 0);
	fidfd_close_wq = alloc_workqueue("fidfd_close", WQ_UNBOUND, 0);
	if (fidfd_wq && fidfd_watch_wq && fidfd_cm_wq && fidfd_connect_wq &&
	    fidfd_close_wq)
		return 0;
	fidfd_workqueues_exit();
	return -ENOMEM;
}

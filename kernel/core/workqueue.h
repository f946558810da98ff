/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The module's workqueues. Work on one may wait for work on another, which is
 * why there are several.
 */
#ifndef FIDFD_CORE_WORKQUEUE_H
#define FIDFD_CORE_WORKQUEUE_H

#include <linux/workqueue.h>

/* For short work that may sleep but never waits for user space or a peer. */
extern struct workqueue_struct *fidfd_wq;

/* For moving workers between cgroups, which waits for work on fidfd_wq. */
extern struct workqueue_struct *fidfd_watch_wq;

/* For MRs and for destroying QPs, which wait only for the RDMA stack. */
extern struct workqueue_struct *fidfd_cm_wq;

/* For making QPs and connecting, which may block until a teardown ends it. */
extern struct workqueue_struct *fidfd_connect_wq;

/* For retiring objects, which waits for work on the others. */
extern struct workqueue_struct *fidfd_close_wq;

int fidfd_workqueues_init(void);
void fidfd_workqueues_exit(void);

#endif

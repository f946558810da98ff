/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Differences between RDMA stacks, found as for the compat.h of the kernel. */
#ifndef FIDFD_XPRT_RDMA_COMPAT_H
#define FIDFD_XPRT_RDMA_COMPAT_H

#include <rdma/rdma_cm.h>

/* irdma replaced i40iw, and took over its number. */
#define FIDFD_DRIVER_IRDMA RDMA_DRIVER_I40IW

#ifndef FIDFD_HAVE_IB_GET_VECTOR_AFFINITY
#define ib_get_vector_affinity(...) NULL
#endif

#ifndef FIDFD_HAVE_IB_PORT_IMMUTABLE_READ
#define ib_port_immutable_read(ibdev, port) \
	(&(ibdev)->port_data[port].immutable)
#endif

/* A sender that finds no receive then waits for the default, 655 ms. */
#ifndef FIDFD_HAVE_RDMA_SET_MIN_RNR_TIMER
#define rdma_set_min_rnr_timer(...) ((void)0)
#endif

#endif

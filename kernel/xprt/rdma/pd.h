/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The part of a transport context that RC and UD have in common. */
#ifndef FIDFD_XPRT_RDMA_PD_H
#define FIDFD_XPRT_RDMA_PD_H

#include <rdma/ib_verbs.h>

#include "xprt/device.h"
#include "xprt/xprt.h"

/**
 * struct fidfd_pd - a transport context's protection domain and device
 * @xprt: the context that embeds it
 * @ibdev: the device, while it is open
 * @ibpd: an rkey is valid across a PD, so no other endpoint shares this one
 * @registrar: unless this is set: then @ibpd is the domain's
 * @attachment: the hold on @ibdev
 */
struct fidfd_pd {
	struct fidfd_xprt *xprt;
	struct ib_device *ibdev;
	struct ib_pd *ibpd;
	struct fidfd_registrar *registrar;
	struct fidfd_attachment attachment;
};

int fidfd_pd_open(struct fidfd_pd *pd, struct fidfd_xprt *xprt);
bool fidfd_pd_share(struct fidfd_pd *pd);
int fidfd_pd_alloc(struct fidfd_pd *pd);
void fidfd_pd_close(struct fidfd_pd *pd);
u32 fidfd_pd_vector(const struct fidfd_pd *pd);

#endif

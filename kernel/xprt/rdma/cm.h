/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Connecting, accepting and rejecting RC paths. */
#ifndef FIDFD_XPRT_RDMA_CM_H
#define FIDFD_XPRT_RDMA_CM_H

#include "xprt/rdma/path.h"

bool fidfd_rdma_answered(struct fidfd_path *path);
struct fidfd_path *fidfd_rdma_connect(struct fidfd_xprt *xprt,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to,
				      const struct fidfd_private_data *pdata);
void *fidfd_rdma_bind(struct fidfd_listener *listener, struct fidfd_addr *addr,
		      const struct fidfd_domain *domain);
void fidfd_rdma_reject(struct fidfd_path *path, enum fidfd_reject_reason reason,
		       const void *data, u8 len);
void fidfd_rdma_accept(struct fidfd_path *path, struct fidfd_xprt *xprt,
		       const struct fidfd_private_data *answer);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The kernel buffers through which a path reads and writes pinned regions. */
#ifndef FIDFD_XPRT_RDMA_BOUNCE_H
#define FIDFD_XPRT_RDMA_BOUNCE_H

#include "xprt/rdma/mr_pool.h"

struct fidfd_rdma_mr *fidfd_bounce_get(struct fidfd_rdma_path *rp, bool read);
void fidfd_bounce_post(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr,
		       u64 remote_addr, u32 rkey);
void fidfd_bounce_complete(struct fidfd_rdma_path *rp,
			   struct fidfd_rdma_mr *rmr);
void fidfd_bounce_put(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr);
void fidfd_bounces_discard(struct fidfd_rdma_path *rp);
void fidfd_bounces_trim(struct fidfd_rdma *rdma);

#endif

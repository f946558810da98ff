/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Fast registration of a mapped chunk. */
#ifndef FIDFD_XPRT_RDMA_REGISTER_H
#define FIDFD_XPRT_RDMA_REGISTER_H

#include "xprt/rdma/mr_pool.h"

u32 fidfd_mr_page_size(const struct ib_device *ibdev,
		       const struct fidfd_chunk *chunk, u32 least);
struct fidfd_rdma_mr *fidfd_mr_for(struct fidfd_rdma_path *rp,
				   const struct fidfd_chunk *chunk);
void fidfd_mr_register(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr,
		       int access, struct ib_send_wr *then);

#endif

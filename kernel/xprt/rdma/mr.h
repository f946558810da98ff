/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An RC path's memory registrations. */
#ifndef FIDFD_XPRT_RDMA_MR_H
#define FIDFD_XPRT_RDMA_MR_H

#include "xprt/rdma/path.h"

struct fidfd_mr *fidfd_rdma_mr_export(struct fidfd_path *path,
				      const struct fidfd_span *span);
struct fidfd_mr *fidfd_rdma_mr_transfer(struct fidfd_path *path,
					struct fidfd_span *span,
					u64 remote_addr, u32 rkey);
struct fidfd_mr *fidfd_rdma_mr_bounce(struct fidfd_path *path, bool incoming);
void fidfd_rdma_mr_post(struct fidfd_path *path, struct fidfd_mr *mr,
			u64 remote_addr, u32 rkey);
bool fidfd_rdma_mr_put(struct fidfd_path *path, struct fidfd_mr *mr);
int fidfd_mr_invalidated(struct fidfd_rdma_path *rp, u32 rkey);
void fidfd_mrs_confirm(struct fidfd_rdma_path *rp);
void fidfd_mrs_complete(struct fidfd_rdma_path *rp, u32 wr);
bool fidfd_mrs_is_write(struct fidfd_rdma_path *rp, u32 wr);
void fidfd_mrs_destroy(struct fidfd_rdma_path *rp);

#endif

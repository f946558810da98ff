/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The frame buffers of RC paths, and their endpoint's budget. */
#ifndef FIDFD_XPRT_RDMA_BUFFERS_H
#define FIDFD_XPRT_RDMA_BUFFERS_H

#include "xprt/rdma/path.h"

extern unsigned int fidfd_frame_budget;

/* True if a path that has @count buffers for one direction may have one more. */
static inline bool fidfd_buffers_allowed(const struct fidfd_rdma_path *rp,
					 u32 count)
{
	return count < FIDFD_MIN_BUFFERS ||
	       rp->path.xprt->counts->extra_buffers <
		       READ_ONCE(fidfd_frame_budget);
}

struct fidfd_frame *fidfd_buffer_alloc(struct fidfd_rdma_path *rp,
				       enum dma_data_direction dir);
void fidfd_buffer_free(struct fidfd_rdma_path *rp, struct fidfd_frame *frame);
void fidfd_buffers_free_unused(struct fidfd_rdma_path *rp);
void fidfd_buffers_destroy(struct fidfd_rdma_path *rp);
void fidfd_rdma_unconfirmed(struct fidfd_path *path);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Allocating and freeing the MRs of an RC transport context. */
#ifndef FIDFD_XPRT_RDMA_MR_POOL_H
#define FIDFD_XPRT_RDMA_MR_POOL_H

#include "xprt/rdma/path.h"

/**
 * struct fidfd_rdma_mr - a fast registration, and the chunk that it covers
 * @mr: the public part. In the cache, @mr.chunk is no longer pinned, and only
 *	records what @ibmr was mapped for.
 * @node: in the context's cache, or in a list of the path
 * @ibmr: the registration; NULL if the chunk needs none, and this is not pooled
 * @valid: @ibmr must be invalidated before it is registered again
 * @reused: it was already valid for this very chunk
 * @exposed: it has remote rights, so it must be invalidated before unpinning
 * @posted: it waits for the completion of @wr
 * @unconfirmed: it waits until the peer has confirmed @frame
 * @frame: the first frame with records that follows its WRITE
 * @transferring: that work request is a READ or a WRITE of its chunk
 * @reads: that work request is a READ
 * @dma: the mapping of a bounce buffer
 * @wr: the number of a work request on the send queue
 * @mark: while it is @transferring, for the path's window
 */
struct fidfd_rdma_mr {
	struct fidfd_mr mr;
	struct list_head node;
	struct ib_mr *ibmr;
	bool valid;
	bool reused;
	bool exposed;
	bool posted;
	bool unconfirmed;
	u32 frame;
	bool transferring;
	bool reads;
	struct fidfd_dma dma;
	u32 wr;
	struct fidfd_window_mark mark;
};

void fidfd_mr_pool_open(struct fidfd_rdma *rdma);
void fidfd_mr_pool_close(struct fidfd_rdma *rdma);
void fidfd_mr_pool_grow(struct fidfd_rdma *rdma);
int fidfd_mr_pool_wait(struct fidfd_rdma_path *rp);
void fidfd_mr_pool_discard(struct fidfd_rdma *rdma, struct list_head *mrs,
			   struct fidfd_teardown *qp);
void fidfd_mr_pool_trim(struct fidfd_rdma *rdma);

#endif

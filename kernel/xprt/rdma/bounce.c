// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A small READ or WRITE of a peer's pinned region goes through a kernel buffer, which
 * is cheaper than pinning the owner's. So does one whose buffer cannot be pinned. To
 * the rest of the transport such a buffer is an MR that has no chunk.
 */
#include <linux/slab.h>

#include "xprt/rdma/bounce.h"

/* That one path may have in use. */
#define FIDFD_PATH_BOUNCES 64

static enum dma_data_direction fidfd_bounce_dir(const struct fidfd_rdma_mr *rmr)
{
	return rmr->reads ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
}

static noinline struct fidfd_rdma_mr *
fidfd_bounce_create(struct fidfd_rdma *rdma, bool read)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_rdma_mr *rmr = kzalloc(sizeof(*rmr), gfp);

	if (!rmr)
		return NULL;
	rmr->reads = read;
	rmr->mr.data = kzalloc_node(FIDFD_BOUNCE_SIZE, gfp,
				    ibdev_to_node(rdma->pd.ibdev));
	if (!rmr->mr.data ||
	    fidfd_dma_map(rdma->pd.ibdev, &rmr->dma, rmr->mr.data,
			  FIDFD_BOUNCE_SIZE, fidfd_bounce_dir(rmr))) {
		kfree(rmr->mr.data);
		kfree(rmr);
		return NULL;
	}
	INIT_LIST_HEAD(&rmr->node);
	rdma->bounces.count++;
	return rmr;
}

static int fidfd_bounce_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_rdma_mr *rmr = object;

	fidfd_dma_unmap(ibdev, &rmr->dma);
	kfree(rmr->mr.data);
	kfree(rmr);
	return 0;
}

/**
 * fidfd_bounce_get() - take a buffer for a path
 * @rp: the path, which may always have one
 * @read: it is for a READ
 *
 * Context: Needs the progress lock.
 * Return: the buffer; ERR_PTR(-EINPROGRESS) if the path is to wait for one of those
 *	that it has; or ERR_PTR(-ENOMEM).
 */
struct fidfd_rdma_mr *fidfd_bounce_get(struct fidfd_rdma_path *rp, bool read)
{
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	struct fidfd_rdma_mr *rmr;

	if (rp->bounces == FIDFD_PATH_BOUNCES)
		return ERR_PTR(-EINPROGRESS);
	rmr = list_first_entry_or_null(&rdma->bounces.free[read], typeof(*rmr),
				       node);
	if (!rmr && (!rp->bounces || rdma->bounces.count < FIDFD_MAX_BOUNCES))
		rmr = fidfd_bounce_create(rdma, read);
	if (!rmr)
		return ERR_PTR(rp->bounces ? -EINPROGRESS : -ENOMEM);
	list_move(&rmr->node, &rp->idle_mrs);
	rp->bounces++;
	return rmr;
}

/**
 * fidfd_bounce_post() - post a buffer's READ or WRITE
 * @rp: the path
 * @rmr: the buffer, with the length in its chunk
 * @remote_addr: where in the peer's region
 * @rkey: and which
 *
 * Context: Needs the progress lock.
 */
void fidfd_bounce_post(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr,
		       u64 remote_addr, u32 rkey)
{
	struct fidfd_pd *pd = &fidfd_rdma_of(rp)->pd;
	struct ib_sge sge = { rmr->dma.addr, rmr->mr.chunk.len,
			      pd->ibpd->local_dma_lkey };
	struct ib_rdma_wr wr = {
		.wr.opcode = rmr->reads ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &sge,
		.wr.num_sge = 1,
		.remote_addr = remote_addr,
		.rkey = rkey,
	};

	if (!rmr->reads && sge.length <= rp->tx.max_inline) {
		wr.wr.send_flags |= IB_SEND_INLINE;
		sge.addr = (uintptr_t)rmr->mr.data;
	}
	rp->transfers += rmr->reads;
	fidfd_dma_to_device(pd->ibdev, &rmr->dma, sge.length,
			    fidfd_bounce_dir(rmr));
	fidfd_rdma_post(rp, &wr.wr);
}

/**
 * fidfd_bounce_complete() - take a buffer back from the device
 * @rp: the path
 * @rmr: a buffer whose work request has ended
 *
 * Context: Needs the progress lock.
 */
void fidfd_bounce_complete(struct fidfd_rdma_path *rp,
			   struct fidfd_rdma_mr *rmr)
{
	rp->transfers -= rmr->reads;
	fidfd_dma_to_cpu(fidfd_rdma_dev(rp), &rmr->dma,
			 rmr->reads ? rmr->mr.chunk.len : 0,
			 fidfd_bounce_dir(rmr));
}

/**
 * fidfd_bounce_put() - return a buffer to its context
 * @rp: the path
 * @rmr: a buffer that the device does not have
 *
 * Context: Needs the progress lock.
 */
void fidfd_bounce_put(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr)
{
	struct fidfd_bounces *bounces = &fidfd_rdma_of(rp)->bounces;

	list_move(&rmr->node, &bounces->free[rmr->reads]);
	bounces->used = true;
	rp->bounces--;
}

/**
 * fidfd_bounces_discard() - free the buffers among a failed path's idle MRs
 * @rp: the path
 *
 * If its QP could not be destroyed, they join that in @rp->remains.
 *
 * Context: Needs the progress lock. After fidfd_qp_destroy().
 */
void fidfd_bounces_discard(struct fidfd_rdma_path *rp)
{
	struct fidfd_rdma_mr *rmr, *next;

	list_for_each_entry_safe(rmr, next, &rp->idle_mrs, node) {
		if (!rmr->mr.data)
			continue;
		if (rmr->posted)
			fidfd_bounce_complete(rp, rmr);
		list_del(&rmr->node);
		fidfd_rdma_of(rp)->bounces.count--;
		fidfd_teardown_add(&rp->remains, fidfd_bounce_destroy, rmr);
	}
}

/**
 * fidfd_bounces_trim() - free a context's idle buffers, if none was used lately
 * @rdma: an open context
 *
 * Context: Needs the progress lock.
 */
void fidfd_bounces_trim(struct fidfd_rdma *rdma)
{
	struct fidfd_bounces *bounces = &rdma->bounces;
	struct fidfd_rdma_mr *rmr, *next;

	if (bounces->used) {
		bounces->used = false;
		return;
	}
	list_splice_init(&bounces->free[1], &bounces->free[0]);
	list_for_each_entry_safe(rmr, next, &bounces->free[0], node) {
		bounces->count--;
		fidfd_bounce_destroy(rdma->pd.ibdev, rmr);
	}
	INIT_LIST_HEAD(&bounces->free[0]);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fast registration: finding a cached MR for a chunk, mapping it, and posting the
 * work requests that make it valid. mr_pool.c allocates the MRs.
 */
#include "xprt/rdma/compat.h"
#include "xprt/rdma/register.h"

/* The cache grows to this many MRs if valid ones have to be mapped anew. */
#define FIDFD_KEPT_MRS 16

/* Returns the least useful MR of a cache that has one. It stays in the cache. */
static struct fidfd_rdma_mr *fidfd_mr_victim(struct fidfd_rdma *rdma)
{
	struct fidfd_rdma_mr *rmr =
		list_last_entry(&rdma->mrs.cache, struct fidfd_rdma_mr, node);

	if (rmr->valid && rmr->mr.chunk.mapping &&
	    rdma->mrs.count < FIDFD_KEPT_MRS)
		fidfd_mr_pool_grow(rdma);
	return rmr;
}

/*
 * An MR without remote rights stays valid, and is reused if the same chunk
 * comes back. Any other MR must be mapped anew, because cxgb4 overwrites its
 * page list when it posts a registration.
 */
static struct fidfd_rdma_mr *fidfd_mr_lookup(struct fidfd_rdma *rdma,
					     const struct fidfd_chunk *chunk)
{
	unsigned int left = FIDFD_KEPT_MRS;
	struct fidfd_rdma_mr *rmr;

	if (!chunk->mapping || (chunk->flags & FIDFD_PIN_EXPOSED))
		return NULL;
	list_for_each_entry(rmr, &rdma->mrs.cache, node) {
		const struct fidfd_chunk *old = &rmr->mr.chunk;

		if (!rmr->valid || !left--)
			break;
		if (old->mapping == chunk->mapping &&
		    old->addr == chunk->addr && old->len == chunk->len &&
		    old->flags == chunk->flags)
			return rmr;
	}
	return NULL;
}

/**
 * fidfd_mr_page_size() - choose the page size with which to register a chunk
 * @ibdev: the device
 * @chunk: a mapped chunk
 * @least: the size that suits any chunk
 *
 * With huge pages the device fetches and caches one or two translations, not 512.
 * Only these two drivers are known to pass that size on in a fast registration.
 * The peer learns the offset in a page, which must then be the user address's.
 *
 * Context: Any context.
 * Return: @least or SZ_2M.
 */
u32 fidfd_mr_page_size(const struct ib_device *ibdev,
		       const struct fidfd_chunk *chunk, u32 least)
{
	u64 addr = chunk->addr;
	u32 i;

	if ((ibdev->ops.driver_id != RDMA_DRIVER_MLX5 &&
	     ibdev->ops.driver_id != FIDFD_DRIVER_IRDMA) ||
	    !(ibdev->attrs.page_size_cap & SZ_2M))
		return least;
	for (i = 0; i < chunk->nents; addr += sg_dma_len(&chunk->sg[i++]))
		if (!IS_ALIGNED(sg_dma_address(&chunk->sg[i]) ^ addr, SZ_2M) ||
		    (i && !IS_ALIGNED(addr, SZ_2M)))
			return least;
	return SZ_2M;
}

static bool fidfd_mr_map(struct fidfd_rdma *rdma, struct fidfd_rdma_mr *rmr,
			 const struct fidfd_chunk *chunk)
{
	u32 page_size =
		fidfd_mr_page_size(rdma->pd.ibdev, chunk, rdma->mrs.page_size);

	rmr->mr.chunk.mapping = 0;
	if (ib_map_mr_sg(rmr->ibmr, chunk->sg, chunk->nents, NULL, page_size) !=
		    chunk->nents ||
	    rmr->ibmr->length != chunk->len)
		return false;
	fidfd_dma_hide_iova(rmr->ibmr, chunk);
	return true;
}

/**
 * fidfd_mr_for() - find a cached MR that covers a chunk, or make one cover it
 * @rp: the path that is to use it
 * @chunk: a mapped chunk
 *
 * Context: Needs the progress lock.
 * Return: the MR, which is still in the cache; or an ERR_PTR as from ->mr_export().
 */
struct fidfd_rdma_mr *fidfd_mr_for(struct fidfd_rdma_path *rp,
				   const struct fidfd_chunk *chunk)
{
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	struct fidfd_rdma_mr *kept, *rmr;

	if (list_empty(&rdma->mrs.cache))
		return ERR_PTR(fidfd_mr_pool_wait(rp));
	kept = fidfd_mr_lookup(rdma, chunk);
	rmr = kept ?: fidfd_mr_victim(rdma);
	if (!kept && !fidfd_mr_map(rdma, rmr, chunk))
		return ERR_PTR(-ENOBUFS);
	rmr->reused = kept;
	return rmr;
}

/*
 * On rxe, invalidate even an MR that is not valid. After a lost packet rxe
 * repeats every later work request, and a repeated registration fails the QP.
 * But its invalidation waits for all earlier requests, so a registration that
 * follows one is never repeated.
 */
static bool fidfd_mr_needs_invalidating(const struct fidfd_rdma_mr *rmr)
{
	return rmr->valid ||
	       rmr->ibmr->device->ops.driver_id == RDMA_DRIVER_RXE;
}

/*
 * So on rxe, exports that each had a frame of their own would take a round trip each.
 * On a long link, one among others keeps its frame open until it has run, for more to
 * join it.
 */
static bool fidfd_mr_gathers(const struct fidfd_rdma_path *rp)
{
	return rp->path.distant && rp->path.mrs > 1 && !rp->tx.fenced &&
	       fidfd_rdma_dev(rp)->ops.driver_id == RDMA_DRIVER_RXE;
}

/**
 * fidfd_mr_register() - register an MR under a new rkey
 * @rp: the path
 * @rmr: from fidfd_mr_for()
 * @access: its IB_ACCESS_* flags
 * @then: a work request to post behind it, which gets its lkey; or NULL
 *
 * The frame with a stripe's rkey goes by another send queue, so there an export
 * is signalled.
 *
 * Context: Needs the progress lock.
 */
void fidfd_mr_register(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr,
		       int access, struct ib_send_wr *then)
{
	bool gathers = !then && fidfd_mr_gathers(rp);
	bool signalled = gathers || (!then && rp->path.stripe);
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
		.wr.send_flags = signalled ? IB_SEND_SIGNALED : 0,
		.wr.next = then,
		.mr = rmr->ibmr,
		.access = access,
	};
	struct ib_send_wr inv = {
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = rmr->ibmr->rkey,
		.next = &reg.wr,
	};

	ib_update_fast_reg_key(rmr->ibmr, ib_inc_rkey(rmr->ibmr->rkey));
	reg.key = rmr->ibmr->rkey;
	if (then)
		then->sg_list->lkey = rmr->ibmr->lkey;
	fidfd_rdma_post(rp, fidfd_mr_needs_invalidating(rmr) ? &inv : &reg.wr);
	if (gathers) {
		rp->tx.fenced = true;
		rp->tx.fence_wr = rp->tx.wrs_posted - 1;
	}
	rp->path.xprt->counts->registrations++;
	rmr->valid = true;
	rmr->exposed = access & ~IB_ACCESS_LOCAL_WRITE;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fast registrations. Every chunk gets an MR, at both ends, so that a transfer
 * is one work request with one SGE on any device. mr_pool.c allocates the MRs.
 */
#include "xprt/rdma/mr.h"
#include "xprt/rdma/mr_pool.h"

/* The cache grows to this many MRs if valid ones have to be mapped anew. */
#define FIDFD_KEPT_MRS 16

static struct fidfd_rdma_mr *to_rdma_mr(struct fidfd_mr *mr)
{
	return container_of(mr, struct fidfd_rdma_mr, mr);
}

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

static bool fidfd_mr_map(struct fidfd_rdma *rdma, struct fidfd_rdma_mr *rmr,
			 const struct fidfd_chunk *chunk)
{
	rmr->mr.chunk.mapping = 0;
	if (ib_map_mr_sg(rmr->ibmr, chunk->sg, chunk->nents, NULL,
			 rdma->mrs.page_size) != chunk->nents ||
	    rmr->ibmr->length != chunk->len)
		return false;
	fidfd_dma_hide_iova(rmr->ibmr, chunk);
	return true;
}

/* Returns a cached MR that covers a mapped chunk, or NULL. */
static struct fidfd_rdma_mr *fidfd_mr_for(struct fidfd_rdma *rdma,
					  const struct fidfd_chunk *chunk)
{
	struct fidfd_rdma_mr *kept = fidfd_mr_lookup(rdma, chunk);
	struct fidfd_rdma_mr *rmr = kept ?: fidfd_mr_victim(rdma);

	if (!kept && !fidfd_mr_map(rdma, rmr, chunk))
		return NULL;
	rmr->reused = kept;
	return rmr;
}

/* Pins the start of @span, with FIDFD_PIN_* @flags, and maps an MR for it. */
static struct fidfd_rdma_mr *fidfd_mr_get(struct fidfd_rdma_path *rp,
					  const struct fidfd_span *span,
					  unsigned int flags)
{
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	struct fidfd_mem *mem = rdma->xprt.progress->domain->mem;
	struct fidfd_rdma_mr *rmr;
	struct fidfd_chunk chunk;
	int err;

	lockdep_assert_held(&rdma->xprt.progress->lock);
	if (rp->path.mrs >= FIDFD_PATH_MRS)
		return ERR_PTR(-ENOBUFS);
	if (list_empty(&rdma->mrs.cache))
		return ERR_PTR(fidfd_mr_pool_wait(rp));
	err = fidfd_chunk_pin(mem, span->ubuf, span->offset, span->len,
			      PFN_DOWN(rdma->mrs.size),
			      flags | (span->incoming ? FIDFD_PIN_WRITE : 0),
			      &chunk);
	if (err)
		return ERR_PTR(err);
	rmr = fidfd_chunk_map(&chunk, rdma->pd.ibdev) ?
		      NULL :
		      fidfd_mr_for(rdma, &chunk);
	if (!rmr) {
		fidfd_chunk_release(&chunk);
		return ERR_PTR(-ENOBUFS);
	}

	rmr->mr.chunk = chunk;
	list_move(&rmr->node, &rp->idle_mrs);
	rp->path.mrs++;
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

/* Registers the MR under a new rkey, and posts @then, if any, behind it. */
static void fidfd_mr_register(struct fidfd_rdma_path *rp,
			      struct fidfd_rdma_mr *rmr, int access,
			      struct ib_send_wr *then)
{
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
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
	rp->path.xprt->counts->registrations++;
	rmr->valid = true;
	rmr->exposed = access & ~IB_ACCESS_LOCAL_WRITE;
}

/* Makes the MR busy until the work request that was posted last completes. */
static void fidfd_mr_wait(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr)
{
	rmr->busy = true;
	rmr->posted = true;
	rmr->wr = rp->tx.wrs_posted - 1;
	list_move_tail(&rmr->node, &rp->busy_mrs);
}

/**
 * fidfd_rdma_mr_export() - pin a chunk, and give the peer access to it
 * @path: the path
 * @span: the chunk is its start
 *
 * The registration precedes any later frame on the send queue, so the MR's
 * address and rkey can be sent to the peer at once.
 *
 * Context: Needs the progress lock.
 * Return: the MR, or an ERR_PTR as struct fidfd_xprt_ops describes.
 */
struct fidfd_mr *fidfd_rdma_mr_export(struct fidfd_path *path,
				      const struct fidfd_span *span)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct fidfd_rdma_mr *rmr = fidfd_mr_get(rp, span, FIDFD_PIN_EXPOSED);
	int access = span->incoming ?
			     IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE :
			     IB_ACCESS_REMOTE_READ;

	if (IS_ERR(rmr))
		return ERR_CAST(rmr);
	fidfd_mr_register(rp, rmr, access, NULL);
	rmr->mr.addr = rmr->ibmr->iova;
	rmr->mr.rkey = rmr->ibmr->rkey;
	return &rmr->mr;
}

static void fidfd_mr_post(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr,
			  bool read, u64 remote_addr, u32 rkey)
{
	struct ib_sge sge = {
		.addr = rmr->ibmr->iova,
		.length = rmr->mr.chunk.len,
		.lkey = rmr->ibmr->lkey,
	};
	struct ib_rdma_wr wr = {
		.wr.opcode = read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &sge,
		.wr.num_sge = 1,
		.remote_addr = remote_addr,
		.rkey = rkey,
	};
	int access = read ? IB_ACCESS_LOCAL_WRITE : 0;

	/* On iWARP a READ's response needs the right to write remotely. */
	if (read && rp->iwarp)
		access |= IB_ACCESS_REMOTE_WRITE;
	if (rmr->reused)
		fidfd_rdma_post(rp, &wr.wr);
	else
		fidfd_mr_register(rp, rmr, access, &wr.wr);
}

/**
 * fidfd_rdma_mr_transfer() - pin a chunk, and post its RDMA READ or WRITE
 * @path: the path
 * @span: the chunk is its start; its length is cut to the chunk's
 * @remote_addr: the address that the peer exported
 * @rkey: and its rkey
 *
 * Context: Needs the progress lock.
 * Return: the MR, or an ERR_PTR as struct fidfd_xprt_ops describes.
 */
struct fidfd_mr *fidfd_rdma_mr_transfer(struct fidfd_path *path,
					struct fidfd_span *span,
					u64 remote_addr, u32 rkey)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct fidfd_rdma_mr *rmr = fidfd_mr_get(rp, span, 0);

	if (IS_ERR(rmr))
		return ERR_CAST(rmr);
	fidfd_mr_post(rp, rmr, span->incoming, remote_addr, rkey);
	fidfd_mr_wait(rp, rmr);
	rmr->unconfirmed = fidfd_path_confirms_writes(path) && !span->incoming;
	rmr->frame = path->numbers.sent;
	rmr->transferring = true;
	rp->transfers++;
	span->len = rmr->mr.chunk.len;
	path->xprt->counts->device_bytes += span->len;
	return &rmr->mr;
}

/**
 * fidfd_rdma_mr_put() - unpin a chunk, and return its MR to the cache
 * @path: the path
 * @mr: an MR that the path has exported or transferred
 *
 * An MR with remote rights is invalidated first, which takes a completion.
 *
 * Context: Needs the progress lock.
 * Return: true if the MR is released. If false, try again after @mr->done(); a
 *	failed path instead frees its MRs before ->down().
 */
bool fidfd_rdma_mr_put(struct fidfd_path *path, struct fidfd_mr *mr)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct fidfd_rdma_mr *rmr = to_rdma_mr(mr);
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);

	lockdep_assert_held(&path->xprt->progress->lock);
	/* A failed path's MRs are freed after its QP is destroyed. */
	if (rmr->busy || path->state != FIDFD_PATH_UP || path->error)
		return false;

	if (rmr->exposed) {
		struct ib_send_wr inv = {
			.opcode = IB_WR_LOCAL_INV,
			.send_flags = IB_SEND_SIGNALED,
			.ex.invalidate_rkey = rmr->ibmr->rkey,
		};

		rmr->exposed = false;
		rmr->valid = false;
		fidfd_rdma_post(rp, &inv);
		fidfd_mr_wait(rp, rmr);
		return false;
	}

	/* It has no remote rights, so it may stay valid while unpinned. */
	fidfd_chunk_release(&mr->chunk);
	if (rmr->valid)
		list_move(&rmr->node, &rdma->mrs.cache);
	else
		list_move_tail(&rmr->node, &rdma->mrs.cache);
	path->mrs--;
	return true;
}

static void fidfd_mr_done(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr)
{
	rmr->busy = false;
	list_move(&rmr->node, &rp->idle_mrs);
	rmr->mr.done(&rmr->mr);
}

/**
 * fidfd_mrs_confirm() - end the waits of WRITEs whose next frame is confirmed
 * @rp: a path for which fidfd_path_confirms_writes() holds
 *
 * Context: Needs the progress lock.
 */
void fidfd_mrs_confirm(struct fidfd_rdma_path *rp)
{
	struct fidfd_rdma_mr *rmr, *next;

	list_for_each_entry_safe(rmr, next, &rp->busy_mrs, node) {
		if (!rmr->unconfirmed ||
		    !fidfd_seq_before(rmr->frame, rp->path.numbers.confirmed))
			continue;
		rmr->unconfirmed = false;
		if (!rmr->posted)
			fidfd_mr_done(rp, rmr);
	}
}

/**
 * fidfd_mrs_complete() - call ->done() of the MR that waits for a completion
 * @rp: the path
 * @wr: the number of the work request that has completed
 *
 * Context: Needs the progress lock.
 */
void fidfd_mrs_complete(struct fidfd_rdma_path *rp, u32 wr)
{
	struct fidfd_rdma_mr *rmr;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	list_for_each_entry(rmr, &rp->busy_mrs, node) {
		if (fidfd_seq_before(wr, rmr->wr))
			return;
		if (rmr->wr == wr) {
			rp->transfers -= rmr->transferring;
			rmr->transferring = false;
			rmr->posted = false;
			if (!rmr->unconfirmed)
				fidfd_mr_done(rp, rmr);
			return;
		}
	}
}

/**
 * fidfd_mrs_destroy() - free the MRs that a failed path still has
 * @rp: the path
 *
 * They cannot be cached, since it is unknown whether they are registered. If
 * the QP could not be destroyed, it may yet register them, so they join it in
 * @rp->remains.
 *
 * Context: Needs the progress lock. After fidfd_qp_destroy().
 */
void fidfd_mrs_destroy(struct fidfd_rdma_path *rp)
{
	lockdep_assert_held(&rp->path.xprt->progress->lock);
	list_splice_init(&rp->busy_mrs, &rp->idle_mrs);
	fidfd_mr_pool_discard(fidfd_rdma_of(rp), &rp->idle_mrs, &rp->remains);
	rp->path.mrs = 0;
}

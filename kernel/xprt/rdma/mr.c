// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The chunks that an RC path exports or transfers. One that has few contiguous parts
 * moves as it is. Any other gets an MR (register.c), and takes one work request.
 */
#include <linux/sched/clock.h>
#include <linux/slab.h>

#include "xprt/rdma/bounce.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/register.h"

/* The most that a chunk posts at once. */
#define FIDFD_CHUNK_WRS 8
/* With one SGE each, several are worth it only if they average this length. */
#define FIDFD_DIRECT_PART (FIDFD_MAX_CHUNK / FIDFD_CHUNK_WRS)

static struct fidfd_rdma_mr *to_rdma_mr(struct fidfd_mr *mr)
{
	return container_of(mr, struct fidfd_rdma_mr, mr);
}

/* Each MR in use keeps a place for its last invalidation. */
static bool fidfd_mr_has_room(const struct fidfd_rdma_path *rp)
{
	u32 frames = rp->path.frames_sent - rp->path.frames_done;
	u32 used = rp->tx.wrs_posted - rp->tx.wrs_done - frames;

	return used + rp->path.mrs + FIDFD_CHUNK_WRS < FIDFD_PATH_MR_WRS;
}

/*
 * A registration may have to wait for the transfers before it, so behind any it is
 * better to post a few work requests. On iWARP the peer names the buffer of a READ.
 */
static bool fidfd_chunk_needs_key(const struct fidfd_rdma_path *rp,
				  const struct fidfd_chunk *chunk)
{
	u32 wrs = rp->tx.max_sge > 1 ? FIDFD_CHUNK_WRS :
				       chunk->len / FIDFD_DIRECT_PART;

	if (rp->iwarp || (chunk->flags & FIDFD_PIN_EXPOSED))
		return true;
	return chunk->nents > rp->tx.max_sge * (rp->transfers && wrs ? wrs : 1);
}

static struct fidfd_rdma_mr *fidfd_mr_without_key(void)
{
	struct fidfd_rdma_mr *rmr =
		kzalloc(sizeof(*rmr), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);

	if (!rmr)
		return ERR_PTR(-ENOBUFS);
	INIT_LIST_HEAD(&rmr->node);
	return rmr;
}

/* Pins the start of @span, with FIDFD_PIN_* @flags, and maps it. */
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
	if (unlikely(!fidfd_mr_has_room(rp))) {
		fidfd_rdma_probe(&rp->path);
		return ERR_PTR(-EINPROGRESS);
	}
	if ((flags & FIDFD_PIN_EXPOSED) && list_empty(&rdma->mrs.cache))
		return ERR_PTR(fidfd_mr_pool_wait(rp));
	err = fidfd_chunk_pin(mem, span->ubuf, span->offset, span->len,
			      PFN_DOWN(rdma->mrs.size),
			      flags | (span->incoming ? FIDFD_PIN_WRITE : 0),
			      &chunk);
	if (err)
		return ERR_PTR(err);
	if (fidfd_chunk_map(&chunk, rdma->pd.ibdev))
		rmr = ERR_PTR(-ENOBUFS);
	else if (fidfd_chunk_needs_key(rp, &chunk))
		rmr = fidfd_mr_for(rp, &chunk);
	else
		rmr = fidfd_mr_without_key();
	if (IS_ERR(rmr)) {
		fidfd_chunk_release(&chunk);
		return rmr;
	}

	rmr->mr.chunk = chunk;
	list_move(&rmr->node, &rp->idle_mrs);
	rp->path.mrs++;
	return rmr;
}

/* Makes the MR busy until the work request that was posted last completes. */
static void fidfd_mr_wait(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr)
{
	rmr->mr.busy = true;
	rmr->posted = true;
	rmr->wr = rp->tx.wrs_posted - 1;
	list_move_tail(&rmr->node, &rp->busy_mrs);
	if (rp->path.state == FIDFD_PATH_UP)
		fidfd_rdma_await(rp, true);
}

/**
 * fidfd_rdma_mr_export() - pin a chunk, and give the peer access to it
 * @path: the path
 * @span: the chunk is its start
 *
 * The registration precedes any later frame on the send queue, so the MR's
 * address and rkey can be sent on this path at once.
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
	if (path->stripe)
		fidfd_mr_wait(rp, rmr);
	return &rmr->mr;
}

static noinline_for_stack void
fidfd_mr_post_parts(struct fidfd_rdma_path *rp, const struct fidfd_chunk *chunk,
		    bool read, u64 remote_addr, u32 rkey)
{
	u32 lkey = fidfd_rdma_of(rp)->pd.ibpd->local_dma_lkey;
	struct ib_sge sges[FIDFD_MAX_SGE];
	struct ib_rdma_wr wr = {
		.wr.opcode = read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
		.wr.sg_list = sges,
		.remote_addr = remote_addr,
		.rkey = rkey,
	};
	u32 i;

	for (i = 0; i < chunk->nents; i++) {
		struct scatterlist *sg = &chunk->sg[i];

		sges[wr.wr.num_sge++] = (struct ib_sge){ sg_dma_address(sg),
							 sg_dma_len(sg), lkey };
		remote_addr += sg_dma_len(sg);
		if (i + 1 == chunk->nents)
			wr.wr.send_flags = IB_SEND_SIGNALED;
		else if (wr.wr.num_sge < rp->tx.max_sge)
			continue;
		fidfd_rdma_post(rp, &wr.wr);
		wr.wr.num_sge = 0;
		wr.remote_addr = remote_addr;
	}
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
	struct fidfd_rdma_mr *rmr;

	if (rp->transfers >= FIDFD_PATH_TRANSFERS ||
	    !fidfd_window_is_open(&rp->window))
		return ERR_PTR(-EINPROGRESS);
	rmr = fidfd_mr_get(rp, span, 0);
	if (IS_ERR(rmr))
		return ERR_CAST(rmr);
	rmr->mark = fidfd_window_post(&rp->window, rmr->mr.chunk.len,
				      local_clock());
	if (rmr->ibmr)
		fidfd_mr_post(rp, rmr, span->incoming, remote_addr, rkey);
	else
		fidfd_mr_post_parts(rp, &rmr->mr.chunk, span->incoming,
				    remote_addr, rkey);
	fidfd_mr_wait(rp, rmr);
	rmr->unconfirmed = fidfd_path_confirms_writes(path) && !span->incoming;
	rmr->frame = path->numbers.sent;
	rmr->transferring = true;
	rmr->reads = span->incoming;
	rp->transfers++;
	span->len = rmr->mr.chunk.len;
	path->xprt->counts->device_bytes += span->len;
	return &rmr->mr;
}

/**
 * fidfd_rdma_mr_bounce() - take a kernel buffer for one READ or WRITE
 * @path: the path
 * @incoming: it is for a READ
 *
 * Context: Needs the progress lock.
 * Return: the MR, or an ERR_PTR as struct fidfd_xprt_ops describes.
 */
struct fidfd_mr *fidfd_rdma_mr_bounce(struct fidfd_path *path, bool incoming)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct fidfd_rdma_mr *rmr;

	lockdep_assert_held(&path->xprt->progress->lock);
	if (unlikely(rp->iwarp))
		return ERR_PTR(-ENOBUFS);
	if (incoming && rp->transfers >= FIDFD_PATH_TRANSFERS)
		return ERR_PTR(-EINPROGRESS);
	if (unlikely(!fidfd_mr_has_room(rp))) {
		fidfd_rdma_probe(path);
		return ERR_PTR(-EINPROGRESS);
	}
	rmr = fidfd_bounce_get(rp, incoming);
	return IS_ERR(rmr) ? ERR_CAST(rmr) : &rmr->mr;
}

/**
 * fidfd_rdma_mr_post() - post the READ or WRITE of a kernel buffer
 * @path: the path
 * @mr: fresh from fidfd_rdma_mr_bounce(), with the length in its chunk
 * @remote_addr: where in the peer's region
 * @rkey: and which
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_mr_post(struct fidfd_path *path, struct fidfd_mr *mr,
			u64 remote_addr, u32 rkey)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);

	fidfd_bounce_post(rp, to_rdma_mr(mr), remote_addr, rkey);
	fidfd_mr_wait(rp, to_rdma_mr(mr));
	path->xprt->counts->device_bytes += mr->chunk.len;
}

/**
 * fidfd_rdma_mr_put() - unpin a chunk, and return its MR to the cache
 * @path: the path
 * @mr: an MR that the path has exported or transferred
 *
 * An MR that still has remote rights is invalidated first, which takes a completion.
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
	if (mr->data && !mr->busy) {
		fidfd_bounce_put(rp, rmr);
		return true;
	}
	/* A failed path's MRs are freed after its QP is destroyed. */
	if (rmr->mr.busy || path->state != FIDFD_PATH_UP || path->error)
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
	list_del(&rmr->node);
	if (!rmr->ibmr)
		kfree(rmr);
	else if (rmr->valid)
		list_add(&rmr->node, &rdma->mrs.cache);
	else
		list_add_tail(&rmr->node, &rdma->mrs.cache);
	path->mrs--;
	return true;
}

/**
 * fidfd_mr_invalidated() - note that a frame of the peer has invalidated an rkey
 * @rp: the path
 * @rkey: as the device reports it
 *
 * Context: Needs the progress lock.
 * Return: 0, or -EPROTO if that was not the peer's to invalidate.
 */
int fidfd_mr_invalidated(struct fidfd_rdma_path *rp, u32 rkey)
{
	struct fidfd_rdma_mr *rmr;

	/* Its registration may be yet to run, and would make it valid again. */
	if (rp->iwarp)
		return -EPROTO;
	list_for_each_entry_reverse(rmr, &rp->idle_mrs, node) {
		if (rmr->exposed && rmr->ibmr->rkey == rkey) {
			rmr->exposed = false;
			rmr->valid = false;
			return 0;
		}
	}
	return -EPROTO;
}

static void fidfd_mr_done(struct fidfd_rdma_path *rp, struct fidfd_rdma_mr *rmr)
{
	rmr->mr.busy = false;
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
			if (rmr->mr.data)
				fidfd_bounce_complete(rp, rmr);
			else if (rmr->transferring)
				fidfd_window_complete(&rp->window,
						      rmr->mr.chunk.len,
						      rmr->mark, local_clock());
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
 * fidfd_mrs_is_write() - check whether a READ or WRITE that has failed is a WRITE
 * @rp: the path
 * @wr: the number of its work request
 *
 * Context: Needs the progress lock.
 * Return: true if so.
 */
bool fidfd_mrs_is_write(struct fidfd_rdma_path *rp, u32 wr)
{
	struct fidfd_rdma_mr *rmr;

	list_for_each_entry(rmr, &rp->busy_mrs, node)
		if (!fidfd_seq_before(rmr->wr, wr))
			return !rmr->reads;
	return false;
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
	fidfd_bounces_discard(rp);
	fidfd_mr_pool_discard(fidfd_rdma_of(rp), &rp->idle_mrs, &rp->remains);
}

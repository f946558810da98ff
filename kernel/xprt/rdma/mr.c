// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Fast registrations. Every piece gets one, at both ends, so that a transfer is
 * one work request with one SGE on any device.
 */
#include <linux/slab.h>

#include "xprt/rdma/path.h"

/* Valid registrations that are worth keeping for a buffer's next use. */
#define FIDFD_KEPT_MRS 16

int fidfd_xprt_open(struct fidfd_xprt *xprt)
{
	struct fidfd_domain *domain = xprt->progress->domain;
	struct ib_device *ibdev;
	struct ib_pd *pd;
	int err;

	err = fidfd_attach_beside(&xprt->attachment, &domain->attachment);
	if (err)
		return err;
	ibdev = xprt->attachment.ibdev;
	pd = ib_alloc_pd(ibdev, 0);
	if (IS_ERR(pd)) {
		fidfd_detach(&xprt->attachment);
		return -ENOMEM;
	}
	xprt->pd = pd;
	INIT_LIST_HEAD(&xprt->spare_mrs);
	xprt->mr_page_size = fidfd_device_page_size(ibdev);
	xprt->mr_size = fidfd_device_mr_size(ibdev);
	return 0;
}

/* The registration goes first: until then the PD's other QPs can use it. */
static int fidfd_mr_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_mr *mr = object;
	int err = fidfd_destroy_mr(mr->ibmr);

	if (err)
		return err;
	if (mr->chunk.pin)
		fidfd_chunk_release(&mr->chunk);
	kfree(mr);
	return 0;
}

static void fidfd_mr_teardown(struct fidfd_xprt *xprt, struct fidfd_mr *mr,
			      struct fidfd_teardown *td)
{
	list_del(&mr->node);
	xprt->mrs--;
	if (!fidfd_teardown_add(td, fidfd_mr_destroy, mr) && mr->chunk.pin)
		fidfd_chunk_abandon(&mr->chunk);
}

/* For a key that no QP has a request for. */
static void fidfd_mr_free(struct fidfd_xprt *xprt, struct fidfd_mr *mr)
{
	struct fidfd_teardown td;

	fidfd_teardown_init(&td, xprt->attachment.ibdev);
	fidfd_mr_teardown(xprt, mr, &td);
	fidfd_teardown_finish(&td);
}

void fidfd_xprt_trim(struct fidfd_xprt *xprt)
{
	struct fidfd_mr *mr, *next;

	lockdep_assert_held(&xprt->progress->lock);
	list_for_each_entry_safe(mr, next, &xprt->spare_mrs, node)
		fidfd_mr_free(xprt, mr);
}

void fidfd_xprt_close(struct fidfd_xprt *xprt)
{
	fidfd_xprt_trim(xprt);
	fidfd_teardown_pd(xprt->pd);
	xprt->pd = NULL;
	fidfd_detach(&xprt->attachment);
}

static struct fidfd_mr *fidfd_mr_alloc(struct fidfd_xprt *xprt)
{
	struct fidfd_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL_ACCOUNT);

	if (!mr)
		return NULL;
	mr->ibmr = ib_alloc_mr(xprt->pd, IB_MR_TYPE_MEM_REG,
			       xprt->mr_size / xprt->mr_page_size);
	if (IS_ERR(mr->ibmr)) {
		kfree(mr);
		return NULL;
	}
	list_add_tail(&mr->node, &xprt->spare_mrs);
	xprt->mrs++;
	return mr;
}

/* The spare key that would be missed least, or a new one; left in the list. */
static struct fidfd_mr *fidfd_mr_spare(struct fidfd_xprt *xprt)
{
	struct fidfd_mr *mr;

	if (list_empty(&xprt->spare_mrs))
		return xprt->mrs < FIDFD_MAX_KEYS ? fidfd_mr_alloc(xprt) : NULL;
	mr = list_last_entry(&xprt->spare_mrs, struct fidfd_mr, node);
	if (mr->valid && mr->chunk.mapping && xprt->mrs < FIDFD_KEPT_MRS)
		return fidfd_mr_alloc(xprt) ?: mr;
	return mr;
}

/*
 * A key without remote rights stays valid, and serves again if the same piece
 * comes back. Other keys must be mapped anew: cxgb4 spoils the list of pages
 * when it posts a registration.
 */
static struct fidfd_mr *fidfd_mr_kept(struct fidfd_xprt *xprt,
				      const struct fidfd_chunk *chunk)
{
	unsigned int left = FIDFD_KEPT_MRS;
	struct fidfd_mr *mr;

	if (!chunk->mapping || (chunk->flags & FIDFD_PIN_OFFERED))
		return NULL;
	list_for_each_entry(mr, &xprt->spare_mrs, node) {
		const struct fidfd_chunk *old = &mr->chunk;

		if (!mr->valid || !left--)
			break;
		if (old->mapping == chunk->mapping &&
		    old->addr == chunk->addr && old->len == chunk->len &&
		    old->flags == chunk->flags)
			return mr;
	}
	return NULL;
}

static bool fidfd_mr_map(struct fidfd_xprt *xprt, struct fidfd_mr *mr,
			 const struct fidfd_chunk *chunk)
{
	mr->chunk.mapping = 0;
	if (ib_map_mr_sg(mr->ibmr, chunk->sg, chunk->nents, NULL,
			 xprt->mr_page_size) != chunk->nents ||
	    mr->ibmr->length != chunk->len)
		return false;
	/* The peer is to learn no address of ours, only the offset in a page. */
	mr->ibmr->iova &= xprt->mr_page_size - 1;
	return true;
}

struct fidfd_mr *fidfd_mr_get(struct fidfd_path *path,
			      const struct fidfd_ubuf *ubuf, u64 offset,
			      u32 len, unsigned int flags, u32 max_mrs)
{
	struct fidfd_xprt *xprt = path->xprt;
	struct fidfd_mem *mem = xprt->progress->domain->mem;
	struct fidfd_mr *mr, *kept;
	struct fidfd_chunk chunk;
	int err;

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->mrs >= max_mrs)
		return ERR_PTR(-ENOBUFS);
	err = fidfd_chunk_pin(mem, ubuf, offset, len, PFN_DOWN(xprt->mr_size),
			      flags, &chunk);
	if (err)
		return ERR_PTR(err);
	kept = fidfd_mr_kept(xprt, &chunk);
	mr = kept ?: fidfd_mr_spare(xprt);
	if (!mr || (!kept && !fidfd_mr_map(xprt, mr, &chunk))) {
		fidfd_chunk_release(&chunk);
		return ERR_PTR(-ENOBUFS);
	}

	mr->chunk = chunk;
	mr->reused = kept;
	list_move(&mr->node, &path->idle_mrs);
	path->mrs++;
	return mr;
}

/*
 * After a lost packet rxe runs every request behind it again, and a repeated
 * registration fails the QP. An invalidation waits there for all before it, so
 * a registration that follows one is never behind anything.
 */
static bool fidfd_mr_needs_invalidating(const struct fidfd_mr *mr)
{
	return mr->valid || mr->ibmr->device->ops.driver_id == RDMA_DRIVER_RXE;
}

/* Registers the key, and posts @then behind it. */
static void fidfd_mr_register(struct fidfd_path *path, struct fidfd_mr *mr,
			      int access, struct ib_send_wr *then)
{
	struct ib_reg_wr reg = {
		.wr.opcode = IB_WR_REG_MR,
		.wr.next = then,
		.mr = mr->ibmr,
		.access = access,
	};
	struct ib_send_wr inv = {
		.opcode = IB_WR_LOCAL_INV,
		.ex.invalidate_rkey = mr->ibmr->rkey,
		.next = &reg.wr,
	};

	ib_update_fast_reg_key(mr->ibmr, ib_inc_rkey(mr->ibmr->rkey));
	reg.key = mr->ibmr->rkey;
	if (then)
		then->sg_list->lkey = mr->ibmr->lkey;
	fidfd_path_post(path, fidfd_mr_needs_invalidating(mr) ? &inv : &reg.wr);
	mr->valid = true;
	mr->exposed = access & ~IB_ACCESS_LOCAL_WRITE;
}

/* Waits for the request that was posted last. */
static void fidfd_mr_wait(struct fidfd_path *path, struct fidfd_mr *mr)
{
	mr->busy = true;
	mr->wr = path->wrs_posted - 1;
	list_move_tail(&mr->node, &path->busy_mrs);
}

void fidfd_mr_offer(struct fidfd_path *path, struct fidfd_mr *mr, bool writable)
{
	int access = writable ? IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE :
				IB_ACCESS_REMOTE_READ;

	lockdep_assert_held(&path->xprt->progress->lock);
	fidfd_mr_register(path, mr, access, NULL);
}

void fidfd_mr_move(struct fidfd_path *path, struct fidfd_mr *mr, bool write,
		   u64 remote_addr, u32 rkey)
{
	struct ib_sge sge = {
		.addr = mr->ibmr->iova,
		.length = mr->chunk.len,
		.lkey = mr->ibmr->lkey,
	};
	struct ib_rdma_wr wr = {
		.wr.opcode = write ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &sge,
		.wr.num_sge = 1,
		.remote_addr = remote_addr,
		.rkey = rkey,
	};
	int access = write ? 0 : IB_ACCESS_LOCAL_WRITE;

	lockdep_assert_held(&path->xprt->progress->lock);
	/* On iWARP the answer to a READ is a write by the peer. */
	if (!write && path->iwarp)
		access |= IB_ACCESS_REMOTE_WRITE;
	if (mr->reused)
		fidfd_path_post(path, &wr.wr);
	else
		fidfd_mr_register(path, mr, access, &wr.wr);
	fidfd_mr_wait(path, mr);
	mr->moving = true;
	path->moves++;
}

bool fidfd_mr_put(struct fidfd_path *path, struct fidfd_mr *mr)
{
	struct fidfd_xprt *xprt = path->xprt;

	lockdep_assert_held(&path->xprt->progress->lock);
	/* The keys of a failed channel go when its QP has. */
	if (mr->busy || path->state != FIDFD_PATH_UP || path->error)
		return false;

	if (mr->exposed) {
		struct ib_send_wr inv = {
			.opcode = IB_WR_LOCAL_INV,
			.send_flags = IB_SEND_SIGNALED,
			.ex.invalidate_rkey = mr->ibmr->rkey,
		};

		mr->exposed = false;
		mr->valid = false;
		fidfd_path_post(path, &inv);
		fidfd_mr_wait(path, mr);
		return false;
	}

	/* Without remote rights, only our own requests could use the key. */
	fidfd_chunk_release(&mr->chunk);
	if (mr->valid)
		list_move(&mr->node, &xprt->spare_mrs);
	else
		list_move_tail(&mr->node, &xprt->spare_mrs);
	path->mrs--;
	return true;
}

/* The request at @wr has completed. */
void fidfd_mrs_complete(struct fidfd_path *path, u32 wr)
{
	struct fidfd_mr *mr;

	lockdep_assert_held(&path->xprt->progress->lock);
	list_for_each_entry(mr, &path->busy_mrs, node) {
		if (fidfd_seq_before(wr, mr->wr))
			return;
		if (mr->wr == wr) {
			path->moves -= mr->moving;
			mr->moving = false;
			mr->busy = false;
			list_move(&mr->node, &path->idle_mrs);
			mr->done(mr);
			return;
		}
	}
}

/*
 * After fidfd_path_destroy_qp(). Nobody knows whether these are registered, so
 * they cannot serve again. A QP that is still there may yet register them.
 */
void fidfd_mrs_destroy(struct fidfd_path *path)
{
	struct fidfd_mr *mr, *next;

	lockdep_assert_held(&path->xprt->progress->lock);
	list_splice_init(&path->busy_mrs, &path->idle_mrs);
	list_for_each_entry_safe(mr, next, &path->idle_mrs, node) {
		if (fidfd_teardown_blocked(&path->remains))
			fidfd_mr_teardown(path->xprt, mr, &path->remains);
		else
			fidfd_mr_free(path->xprt, mr);
	}
	path->mrs = 0;
}

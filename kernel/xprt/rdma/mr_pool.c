// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Allocating and freeing the MRs of an RC transport context. Each takes a
 * firmware command of perhaps milliseconds, so a worker does it, and only the
 * transfers that lack an MR wait.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "xprt/rdma/device.h"
#include "xprt/rdma/mr_pool.h"

/* The pool doubles, but by no more than this at once. */
#define FIDFD_MR_BATCH 8

static struct fidfd_rdma_mr *fidfd_mr_alloc(struct fidfd_rdma *rdma)
{
	struct fidfd_rdma_mr *rmr = kzalloc(sizeof(*rmr), GFP_KERNEL_ACCOUNT);

	if (!rmr)
		return NULL;
	rmr->ibmr = ib_alloc_mr(rdma->pd.ibpd, IB_MR_TYPE_MEM_REG,
				rdma->mrs.size / rdma->mrs.page_size);
	if (IS_ERR(rmr->ibmr)) {
		kfree(rmr);
		return NULL;
	}
	return rmr;
}

/*
 * Deregister before unpinning: until then, the PD's other QPs can use the MR.
 */
static int fidfd_mr_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_rdma_mr *rmr = object;
	int err = rmr->ibmr ? fidfd_destroy_mr(rmr->ibmr) : 0;

	if (err)
		return err;
	if (rmr->mr.chunk.pin)
		fidfd_chunk_release(&rmr->mr.chunk);
	kfree(rmr);
	return 0;
}

/*
 * Frees a list of MRs. Unless @qp is NULL, they follow that QP into quarantine;
 * otherwise no work request on any QP refers to them.
 */
static void fidfd_mrs_free(struct fidfd_rdma *rdma, struct list_head *mrs,
			   struct fidfd_teardown *qp)
{
	struct fidfd_rdma_mr *rmr, *next;
	struct fidfd_teardown alone;

	fidfd_teardown_init(&alone, rdma->pd.ibdev);
	list_for_each_entry_safe(rmr, next, mrs, node) {
		if (!fidfd_teardown_add(qp ?: &alone, fidfd_mr_destroy, rmr) &&
		    rmr->mr.chunk.pin)
			fidfd_chunk_abandon(&rmr->mr.chunk);
		fidfd_teardown_finish(&alone);
	}
	INIT_LIST_HEAD(mrs);
}

static void fidfd_mr_pool_refill(struct work_struct *work)
{
	struct fidfd_rdma *rdma =
		container_of(work, struct fidfd_rdma, mrs.refill);
	struct fidfd_progress *progress = rdma->xprt.progress;
	struct fidfd_mr_pool *pool = &rdma->mrs;
	struct fidfd_rdma_mr *rmr;
	struct mem_cgroup *memcg;
	LIST_HEAD(mrs);
	u32 wanted;

	spin_lock(&pool->lock);
	list_splice_init(&pool->surplus, &mrs);
	wanted = pool->wanted;
	pool->wanted = 0;
	spin_unlock(&pool->lock);

	fidfd_mrs_free(rdma, &mrs, NULL);
	if (!wanted)
		return;
	memcg = fidfd_mem_charge_to(progress->domain->mem);
	while (wanted-- && (rmr = fidfd_mr_alloc(rdma)))
		list_add(&rmr->node, &mrs);
	set_active_memcg(memcg);

	spin_lock(&pool->lock);
	list_splice(&mrs, &pool->fresh);
	spin_unlock(&pool->lock);
	fidfd_progress_schedule(progress, &pool->refilled);
}

static u32 fidfd_mrs_count(const struct list_head *mrs)
{
	const struct fidfd_rdma_mr *rmr;
	u32 count = 0;

	list_for_each_entry(rmr, mrs, node)
		count += !!rmr->ibmr;
	return count;
}

static void fidfd_mr_pool_refilled(struct fidfd_work *work)
{
	struct fidfd_mr_pool *pool =
		container_of(work, struct fidfd_mr_pool, refilled);
	struct fidfd_rdma_path *rp;
	LIST_HEAD(waiters);

	spin_lock(&pool->lock);
	pool->exhausted = list_empty(&pool->fresh);
	pool->count += fidfd_mrs_count(&pool->fresh);
	list_splice_tail_init(&pool->fresh, &pool->cache);
	spin_unlock(&pool->lock);
	pool->refilling = false;

	list_splice_init(&pool->waiters, &waiters);
	while ((rp = list_first_entry_or_null(&waiters, typeof(*rp),
					      mr_node))) {
		list_del_init(&rp->mr_node);
		rp->path.xprt->upcalls->writable(&rp->path);
	}
	pool->exhausted = false;
}

/**
 * fidfd_mr_pool_grow() - have more MRs put in the cache, in the background
 * @rdma: a context with fewer than FIDFD_MAX_KEYS
 *
 * Context: Needs the progress lock.
 */
void fidfd_mr_pool_grow(struct fidfd_rdma *rdma)
{
	struct fidfd_mr_pool *pool = &rdma->mrs;

	lockdep_assert_held(&rdma->xprt.progress->lock);
	if (pool->refilling)
		return;
	pool->refilling = true;
	spin_lock(&pool->lock);
	pool->wanted = min(clamp_t(u32, pool->count, 1, FIDFD_MR_BATCH),
			   FIDFD_MAX_KEYS - pool->count);
	spin_unlock(&pool->lock);
	queue_work(fidfd_cm_wq, &pool->refill);
}

/**
 * fidfd_mr_pool_wait() - have a path wait until the cache is refilled
 * @rp: a path that has found the cache empty
 *
 * Context: Needs the progress lock.
 * Return: -EINPROGRESS, and ->writable() follows; or -ENOBUFS.
 */
int fidfd_mr_pool_wait(struct fidfd_rdma_path *rp)
{
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	struct fidfd_mr_pool *pool = &rdma->mrs;

	if (pool->exhausted || pool->count >= FIDFD_MAX_KEYS ||
	    rp->path.state != FIDFD_PATH_UP)
		return -ENOBUFS;
	fidfd_mr_pool_grow(rdma);
	/* A real-time program may leave the workqueue no CPU, so it copies. */
	if (current->rt_priority)
		return -ENOBUFS;
	if (list_empty(&rp->mr_node))
		list_add_tail(&rp->mr_node, &pool->waiters);
	return -EINPROGRESS;
}

/**
 * fidfd_mr_pool_discard() - free the MRs of a failed path, and unpin their chunks
 * @rdma: the transport context
 * @mrs: the MRs
 * @qp: the teardown of the path's QP; if that is blocked, they join it
 *
 * Context: Needs the progress lock.
 */
void fidfd_mr_pool_discard(struct fidfd_rdma *rdma, struct list_head *mrs,
			   struct fidfd_teardown *qp)
{
	rdma->mrs.count -= fidfd_mrs_count(mrs);
	fidfd_mrs_free(rdma, mrs, fidfd_teardown_blocked(qp) ? qp : NULL);
}

/**
 * fidfd_mr_pool_trim() - have a transport context's cached MRs freed
 * @rdma: an open context
 *
 * Context: Needs the progress lock.
 */
void fidfd_mr_pool_trim(struct fidfd_rdma *rdma)
{
	struct fidfd_mr_pool *pool = &rdma->mrs;

	lockdep_assert_held(&rdma->xprt.progress->lock);
	if (list_empty(&pool->cache))
		return;
	pool->count -= fidfd_mrs_count(&pool->cache);
	spin_lock(&pool->lock);
	list_splice_init(&pool->cache, &pool->surplus);
	spin_unlock(&pool->lock);
	queue_work(fidfd_cm_wq, &pool->refill);
}

/**
 * fidfd_mr_pool_open() - set up an empty pool
 * @rdma: a context that has just got its device
 *
 * Context: Needs the progress lock.
 */
void fidfd_mr_pool_open(struct fidfd_rdma *rdma)
{
	struct fidfd_mr_pool *pool = &rdma->mrs;

	*pool = (struct fidfd_mr_pool){
		.size = fidfd_device_mr_size(rdma->pd.ibdev),
		.page_size = fidfd_device_page_size(rdma->pd.ibdev),
	};
	INIT_LIST_HEAD(&pool->cache);
	INIT_LIST_HEAD(&pool->waiters);
	INIT_LIST_HEAD(&pool->fresh);
	INIT_LIST_HEAD(&pool->surplus);
	spin_lock_init(&pool->lock);
	INIT_WORK(&pool->refill, fidfd_mr_pool_refill);
	fidfd_work_init(&pool->refilled, fidfd_mr_pool_refilled);
}

/**
 * fidfd_mr_pool_close() - free all of a pool's MRs
 * @rdma: a context with no path
 *
 * Context: Needs the progress lock.
 */
void fidfd_mr_pool_close(struct fidfd_rdma *rdma)
{
	struct fidfd_mr_pool *pool = &rdma->mrs;

	cancel_work_sync(&pool->refill);
	fidfd_progress_cancel(rdma->xprt.progress, &pool->refilled);
	list_splice_init(&pool->fresh, &pool->cache);
	list_splice_init(&pool->surplus, &pool->cache);
	fidfd_mrs_free(rdma, &pool->cache, NULL);
}

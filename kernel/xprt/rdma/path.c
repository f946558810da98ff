// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What every part of the RC transport does to a path: fail it, and post to it.
 */
#include "xprt/rdma/path.h"

/**
 * fidfd_rdma_fail() - take a path down
 * @rp: the path
 * @err: the negative errno for path->error
 *
 * Closes the open frame unsent, and queues the teardown. ->down() follows, never from
 * within this call. Does nothing to a path that is already down.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_fail(struct fidfd_rdma_path *rp, int err)
{
	lockdep_assert_held(&rp->path.xprt->progress->lock);
	if (rp->path.state == FIDFD_PATH_DOWN)
		return;
	rp->path.state = FIDFD_PATH_DOWN;
	rp->path.error = err;
	if (rp->path.open.buf) {
		rp->tx.unsent = rp->tx.open;
		rp->tx.unsent->payload =
			rp->path.open.len - sizeof(struct fidfd_frame_hdr);
		list_add(&rp->tx.open->node, &rp->tx.free);
		rp->path.open.buf = NULL;
	}
	fidfd_rdma_await(rp, false);
	list_del_init(&rp->drain_node);
	list_del_init(&rp->mr_node);
	list_del_init(&rp->rx.confirm_node);
	queue_work(fidfd_cm_wq, &rp->cm.teardown);
}

/**
 * fidfd_rdma_drain() - have the CQ handle all of a path's completions so far
 * @rp: a path that is up and has an error, or whose QP is destroyed
 *
 * The first is then failed. The second gives up its slot, and its cm work runs.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_drain(struct fidfd_rdma_path *rp)
{
	if (!list_empty(&rp->drain_node))
		return;
	rp->drain_from = rp->cq->polls;
	list_add_tail(&rp->drain_node, &rp->cq->draining);
	fidfd_rdma_cq_schedule(rp->cq);
}

/**
 * fidfd_rdma_fail_later() - fail a path, once what has arrived is delivered
 * @rp: the path; one that is not up yet fails when it comes up
 * @err: the negative errno for path->error, unless it has one
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_fail_later(struct fidfd_rdma_path *rp, int err)
{
	rp->path.error = rp->path.error ?: err;
	if (rp->path.state == FIDFD_PATH_UP)
		fidfd_rdma_drain(rp);
}

/**
 * fidfd_rdma_post() - number a chain of work requests and post it
 * @rp: the path
 * @wr: the first of the chain
 *
 * If the post fails, so does the path, after the completions that came before.
 *
 * Context: Needs the progress lock.
 * Return: 0, -ECONNRESET if the path is not up, or the driver's error.
 */
int fidfd_rdma_post(struct fidfd_rdma_path *rp, struct ib_send_wr *wr)
{
	struct ib_send_wr *each;
	int err;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	if (rp->path.state != FIDFD_PATH_UP)
		return -ECONNRESET;
	for (each = wr; each; each = each->next) {
		each->wr_id = rp->wr_id | FIDFD_SEND_WR_ID |
			      rp->tx.wrs_posted++;
		rp->path.xprt->counts->work_requests++;
	}

	/* The caller may be filling a frame, so the path stays up for now. */
	if (!rp->path.error && fidfd_fault_inject_cut(FIDFD_CUT_SENDING)) {
		struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

		ib_modify_qp(rp->qp, &attr, IB_QP_STATE);
		fidfd_rdma_fail_later(rp, -ECONNRESET);
	}

	/* If the driver raises a softirq, it runs here and not in ksoftirqd. */
	local_bh_disable();
	err = ib_post_send(rp->qp, wr, NULL);
	local_bh_enable();
	if (unlikely(err))
		fidfd_rdma_fail_later(rp, -ECONNRESET);
	return err;
}

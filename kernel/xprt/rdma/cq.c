// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The device CQs that an endpoint's RC paths share. A CQ is polled until it is
 * idle and then armed, and its completions go to frames.c and mr.c, or to verbs.c.
 *
 * A QP that fails flushes every work request, so each path reserves room for all
 * that it can post. Not every device can resize a CQ: when the slots run out, a
 * larger CQ is added.
 */
#include <linux/slab.h>

#include "xprt/rdma/cq.h"
#include "xprt/rdma/device.h"
#include "xprt/rdma/errors.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/idle.h"
#include "xprt/rdma/mr.h"
#include "xprt/rdma/verbs.h"

#define FIDFD_SLOT_CQES (FIDFD_SQ_DEPTH + FIDFD_MAX_BUFFERS)
/* Drivers add one entry and round up to a power of two. */
#define FIDFD_FIRST_CQ_SLOTS (4095 / FIDFD_SLOT_CQES)
#define FIDFD_MAX_CQ_SLOTS (65535 / FIDFD_SLOT_CQES)
/* A CQ that has been idle for 20 ms is not worth a spinner's system calls. */
#define FIDFD_CQ_BUSY_JIFFIES DIV_ROUND_UP(HZ, 50)

/* The slot of a QP in quarantine, which may yet complete something. */
#define FIDFD_SLOT_LOST ((struct fidfd_rdma_path *)ERR_PTR(-EBUSY))

static void fidfd_rdma_wc_failed(struct fidfd_rdma_path *rp,
				 const struct ib_wc *wc)
{
	/*
	 * The peer's device stops at a WRITE that it refuses. It may refuse a READ
	 * that is being repeated, when it has long carried out what came after.
	 */
	if (!(wc->wr_id & FIDFD_RECV_WR_ID) && !rp->tx.failed) {
		rp->tx.failed = true;
		rp->path.write_refused =
			wc->status == IB_WC_REM_ACCESS_ERR &&
			fidfd_mrs_is_write(rp, lower_32_bits(wc->wr_id));
	}
	fidfd_path_wc_failed(&rp->path, wc);
	fidfd_rdma_fail_later(rp, rp->path.error);
}

static void fidfd_rdma_deliver(struct fidfd_rdma_path *rp,
			       const struct fidfd_received *got)
{
	int err = got->has_rkey ? fidfd_mr_invalidated(rp, got->rkey) : 0;

	err = err ?: fidfd_frame_received(rp, got);
	rp->path.silent_ticks = 0;
	if (err) {
		fidfd_rdma_fail(rp, err);
		return;
	}
	if (unlikely(list_empty(&rp->rx.confirm_node)) && rp->path.replay)
		fidfd_confirms_add(rp);
	if (unlikely(rp->iwarp))
		fidfd_mrs_confirm(rp);
}

static void fidfd_rdma_wc_received(struct fidfd_rdma_path *rp,
				   const struct ib_wc *wc)
{
	const struct fidfd_received got = {
		.len = wc->byte_len,
		.imm = wc->ex.imm_data,
		.has_imm = wc->wc_flags & IB_WC_WITH_IMM,
		.has_rkey = wc->wc_flags & IB_WC_WITH_INVALIDATE,
		.is_send = wc->opcode == IB_WC_RECV,
	};

	if (likely(rp->path.state == FIDFD_PATH_UP)) {
		fidfd_rdma_deliver(rp, &got);
		return;
	}
	/* It has overtaken the handshake. No more buffers than this are posted. */
	if (WARN_ON_ONCE(rp->rx.early_count == ARRAY_SIZE(rp->rx.early)))
		return;
	rp->rx.early[rp->rx.early_count++] = got;
	if (rp->cm.accepts && !rp->iwarp)
		rdma_notify(rp->cm.id, IB_EVENT_COMM_EST);
}

static void fidfd_rdma_wc_sent(struct fidfd_rdma_path *rp,
			       const struct ib_wc *wc)
{
	if (wc->opcode == IB_WC_RDMA_READ ||
	    (!rp->iwarp && wc->opcode != IB_WC_LOCAL_INV &&
	     wc->opcode != IB_WC_REG_MR))
		rp->path.silent_ticks = 0;
	fidfd_frames_sent(rp, lower_32_bits(wc->wr_id));
	if (!list_empty(&rp->busy_mrs))
		fidfd_mrs_complete(rp, lower_32_bits(wc->wr_id));
}

static void fidfd_rdma_writable(struct fidfd_rdma_path *rp)
{
	if (rp)
		rp->path.xprt->upcalls->writable(&rp->path);
}

/* Calls ->writable() after each run of one path's completions. */
static void fidfd_rdma_cq_handle(struct fidfd_rdma_cq *cq,
				 const struct ib_wc *wc, int count)
{
	struct fidfd_rdma_path *rp, *last = NULL;
	u64 slot;

	for (; count--; wc++) {
		slot = wc->wr_id >> FIDFD_WR_ID_SLOT_SHIFT;
		rp = slot < cq->slots ? READ_ONCE(cq->paths[slot]) : NULL;
		if (IS_ERR_OR_NULL(rp) || rp->path.state == FIDFD_PATH_DOWN)
			continue;
		if (fidfd_rdma_inject_cut(rp, FIDFD_CUT_COMPLETING))
			continue;
		if (rp != last && rp->path.state == FIDFD_PATH_UP) {
			fidfd_rdma_writable(last);
			last = rp;
		}
		if (unlikely(wc->status != IB_WC_SUCCESS))
			fidfd_rdma_wc_failed(rp, wc);
		else if (wc->wr_id & FIDFD_RECV_WR_ID)
			fidfd_rdma_wc_received(rp, wc);
		else
			fidfd_rdma_wc_sent(rp, wc);
	}
	fidfd_rdma_writable(last);
}

static void fidfd_rdma_cq_leave(struct fidfd_rdma_path *rp)
{
	WRITE_ONCE(rp->cq->paths[rp->wr_id >> FIDFD_WR_ID_SLOT_SHIFT],
		   fidfd_teardown_blocked(&rp->remains) ? FIDFD_SLOT_LOST :
							  NULL);
	rp->cq = NULL;
	fidfd_progress_schedule(rp->path.xprt->progress, &rp->cm.work);
}

/*
 * A path is drained by a later poll that leaves the CQ empty or, if other paths
 * keep it busy, once a whole CQ's worth has been polled.
 */
static noinline void fidfd_rdma_cq_end_drains(struct fidfd_rdma_cq *cq,
					      bool empty)
{
	u32 needed = empty ? 1 : cq->ibcq->cqe / FIDFD_POLL_BATCH + 1;
	struct fidfd_rdma_path *rp, *next;

	list_for_each_entry_safe(rp, next, &cq->draining, drain_node) {
		if (cq->polls - rp->drain_from < needed)
			break;
		list_del_init(&rp->drain_node);
		if (rp->path.state == FIDFD_PATH_UP)
			fidfd_rdma_fail(rp, rp->path.error);
		else
			fidfd_rdma_cq_leave(rp);
	}
}

/*
 * While a spinner polls the CQ, only urgent frames need an interrupt. Returns
 * true if a completion may have come before the CQ was armed.
 */
static bool fidfd_rdma_cq_arm(struct fidfd_rdma_cq *cq)
{
	int armed = READ_ONCE(cq->armed), event = IB_CQ_NEXT_COMP;

	if (time_before(jiffies, cq->busy_until) &&
	    fidfd_progress_keep_polling(cq->rdma->xprt.progress, &cq->work) &&
	    !cq->awaiting)
		event = IB_CQ_SOLICITED;
	if (armed == event || armed == IB_CQ_NEXT_COMP)
		return false;
	/* First, so that the handler's store comes later. */
	WRITE_ONCE(cq->armed, event);
	return ib_req_notify_cq(cq->ibcq, event | IB_CQ_REPORT_MISSED_EVENTS) >
	       0;
}

static __always_inline void fidfd_rdma_cq_poll(struct fidfd_work *work,
					       bool verbs)
{
	struct fidfd_rdma_cq *cq =
		container_of(work, struct fidfd_rdma_cq, work);
	int n = ib_poll_cq(cq->ibcq, FIDFD_POLL_BATCH, cq->rdma->wcs);
	bool more = n == FIDFD_POLL_BATCH;

	cq->polls++;
	if (n > 0) {
		cq->busy_until = jiffies + FIDFD_CQ_BUSY_JIFFIES;
		if (!verbs)
			fidfd_rdma_cq_handle(cq, cq->rdma->wcs, n);
		else if (!IS_ERR_OR_NULL(cq->paths[0]))
			fidfd_verbs_handle(cq->paths[0], cq->rdma->wcs, n);
	}
	if (unlikely(!list_empty(&cq->draining)))
		fidfd_rdma_cq_end_drains(cq, !more);
	/* Go behind the other work items, so as not to starve them. */
	if (more || fidfd_rdma_cq_arm(cq))
		fidfd_rdma_cq_schedule(cq);
}

static void fidfd_rdma_cq_work(struct fidfd_work *work)
{
	fidfd_rdma_cq_poll(work, false);
}

/* Such a context has one path. */
static void fidfd_verbs_cq_work(struct fidfd_work *work)
{
	fidfd_rdma_cq_poll(work, true);
}

static void fidfd_rdma_cq_event(struct ib_cq *ibcq, void *context)
{
	struct fidfd_rdma_cq *cq;

	rcu_read_lock();
	cq = fidfd_cq_handler_context(ibcq);
	if (likely(cq)) {
		atomic64_inc(&cq->rdma->xprt.counts->interrupts);
		WRITE_ONCE(cq->armed, 0);
		__fidfd_progress_schedule(cq->rdma->xprt.progress, &cq->work,
					  true);
	}
	rcu_read_unlock();
}

/* No flush will tell the paths of a broken CQ that they have failed. */
static void fidfd_rdma_cq_error_work(struct fidfd_work *work)
{
	static const struct ib_event event = { .event = IB_EVENT_CQ_ERR };
	struct fidfd_rdma_cq *cq =
		container_of(work, struct fidfd_rdma_cq, error_work);
	u32 slot;

	for (slot = 0; slot < cq->slots; slot++) {
		struct fidfd_rdma_path *rp = READ_ONCE(cq->paths[slot]);

		if (IS_ERR_OR_NULL(rp))
			continue;
		fidfd_hw_note_async(&rp->path.hw, &event);
		fidfd_rdma_fail(rp, -EIO);
	}
}

/* IB_EVENT_CQ_ERR is the only event that a CQ has. */
static void fidfd_rdma_cq_async_event(struct ib_event *event, void *context)
{
	struct fidfd_rdma_cq *cq;

	rcu_read_lock();
	cq = fidfd_cq_context(event->element.cq);
	if (cq) {
		WRITE_ONCE(cq->broken, true);
		fidfd_progress_schedule(cq->rdma->xprt.progress,
					&cq->error_work);
	}
	rcu_read_unlock();
}

static struct fidfd_rdma_cq *fidfd_rdma_cq_create(struct fidfd_rdma *rdma,
						  u32 slots)
{
	bool verbs = fidfd_rdma_is_verbs(rdma);
	const struct ib_cq_init_attr attr = {
		.cqe = verbs ? FIDFD_SQ_DEPTH + fidfd_device_verbs_depth(
							rdma->pd.ibdev) :
			       slots * FIDFD_SLOT_CQES,
		.comp_vector = fidfd_pd_vector(&rdma->pd),
	};
	struct fidfd_rdma_cq *cq;

	cq = kzalloc(struct_size(cq, paths, slots), GFP_KERNEL_ACCOUNT);
	if (!cq)
		return NULL;
	cq->rdma = rdma;
	cq->slots = slots;
	cq->busy_until = jiffies;
	cq->armed = IB_CQ_NEXT_COMP;
	fidfd_work_init(&cq->work,
			verbs ? fidfd_verbs_cq_work : fidfd_rdma_cq_work);
	fidfd_work_init(&cq->error_work, fidfd_rdma_cq_error_work);
	INIT_LIST_HEAD(&cq->draining);
	cq->ibcq = ib_create_cq(rdma->pd.ibdev, fidfd_rdma_cq_event,
				fidfd_rdma_cq_async_event, cq, &attr);
	if (IS_ERR(cq->ibcq)) {
		kfree(cq);
		return NULL;
	}
	ib_req_notify_cq(cq->ibcq, IB_CQ_NEXT_COMP);
	list_add_tail(&cq->node, &rdma->cqs);
	return cq;
}

/* Each is four times the last, or smaller if the device cannot have that. */
static struct fidfd_rdma_cq *fidfd_rdma_cq_add(struct fidfd_rdma *rdma)
{
	u32 slots = rdma->xprt.one_path ? 1 : FIDFD_FIRST_CQ_SLOTS;
	struct fidfd_rdma_cq *cq = NULL;

	if (!list_empty(&rdma->cqs))
		slots = 4 *
			list_last_entry(&rdma->cqs, typeof(*cq), node)->slots;
	slots = min_t(u32, slots, FIDFD_MAX_CQ_SLOTS);
	slots = min_t(u32, slots,
		      rdma->pd.ibdev->attrs.max_cqe / FIDFD_SLOT_CQES);
	for (; slots && !cq; slots /= 4)
		cq = fidfd_rdma_cq_create(rdma, slots);
	return cq;
}

static bool fidfd_rdma_cq_take_slot(struct fidfd_rdma_cq *cq,
				    struct fidfd_rdma_path *rp)
{
	u64 slot;

	if (READ_ONCE(cq->broken))
		return false;
	for (slot = 0; slot < cq->slots; slot++) {
		if (READ_ONCE(cq->paths[slot]))
			continue;
		rp->cq = cq;
		rp->wr_id = slot << FIDFD_WR_ID_SLOT_SHIFT;
		/* Read only for a completion, and the QP is yet to be made. */
		WRITE_ONCE(cq->paths[slot], rp);
		return true;
	}
	return false;
}

/**
 * fidfd_rdma_cq_join() - give a path a slot in a CQ of its context
 * @rp: the path, which gives the slot up by fidfd_rdma_drain()
 *
 * Context: The context's setup lock, and not the progress lock.
 * Return: 0 or -ENOMEM.
 */
int fidfd_rdma_cq_join(struct fidfd_rdma_path *rp)
{
	struct fidfd_rdma *rdma = fidfd_rdma_of(rp);
	struct fidfd_rdma_cq *cq;

	lockdep_assert_held(&rdma->setup);
	list_for_each_entry(cq, &rdma->cqs, node)
		if (fidfd_rdma_cq_take_slot(cq, rp))
			return 0;
	cq = fidfd_rdma_cq_add(rdma);
	return cq && fidfd_rdma_cq_take_slot(cq, rp) ? 0 : -ENOMEM;
}

/**
 * fidfd_rdma_cq_start() - handle what completed before a path came up
 * @rp: a path whose ->up() has just succeeded
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_cq_start(struct fidfd_rdma_path *rp)
{
	u32 i;

	if (fidfd_path_is_verbs(&rp->path))
		/* Its peer solicits no event. */
		fidfd_rdma_await(rp, true);
	else
		/* The setup work posted these, and had no lock to count them under. */
		rp->path.xprt->counts->work_requests += rp->rx.buffers;
	for (i = 0; i < rp->rx.early_count; i++)
		if (rp->path.state == FIDFD_PATH_UP)
			fidfd_rdma_deliver(rp, &rp->rx.early[i]);
	if (rp->path.error)
		fidfd_rdma_fail_later(rp, rp->path.error);
	fidfd_rdma_writable(rp);
}

/**
 * fidfd_rdma_cqs_destroy() - destroy a context's CQs
 * @rdma: a context with no path
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_cqs_destroy(struct fidfd_rdma *rdma)
{
	struct fidfd_rdma_cq *cq, *next;
	struct fidfd_teardown td;

	fidfd_teardown_init(&td, rdma->pd.ibdev);
	list_for_each_entry_safe(cq, next, &rdma->cqs, node) {
		fidfd_teardown_qp(&td, NULL, cq->ibcq);
		fidfd_progress_cancel(rdma->xprt.progress, &cq->work);
		fidfd_progress_cancel(rdma->xprt.progress, &cq->error_work);
		kfree(cq);
	}
	INIT_LIST_HEAD(&rdma->cqs);
}

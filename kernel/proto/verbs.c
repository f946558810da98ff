// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The two queues of an endpoint that speaks the verbs protocol. An operation is one
 * work request. The device uses the program's own pages if they could be pinned, and
 * otherwise a copy, which is then the only thing that can need a page fault.
 */
#include <linux/slab.h>

#include "proto/admit.h"
#include "proto/verbs.h"

static struct fidfd_verbs_op *fidfd_verbs_first(struct list_head *list)
{
	return list_first_entry_or_null(list, struct fidfd_verbs_op, node);
}

static bool fidfd_verbs_op_is_inject(const struct fidfd_verbs_op *op)
{
	return op->req.flags & FIDFD_OP_INJECT;
}

/* The bound that its copy counts against. */
static u64 *fidfd_verbs_op_held(const struct fidfd_verbs_op *op)
{
	struct fidfd_proto *proto = op->req.proto;

	return op->wr.opcode == FIDFD_OP_RECV ? &proto->bytes_pool.held :
						&proto->tx.injected;
}

static void fidfd_verbs_op_release(struct fidfd_completion *comp)
{
	struct fidfd_verbs_op *op =
		container_of(comp, struct fidfd_verbs_op, req.comp);
	struct fidfd_verbs_queue *queue = op->queue;

	kfree(op);
	if (atomic_dec_return(queue->used) == queue->depth - 1)
		wake_up_poll(&queue->verbs->proto->wait,
			     EPOLLOUT | EPOLLWRNORM);
}

/**
 * fidfd_verbs_op_alloc() - allocate an operation that has no buffer yet
 * @verbs: its endpoint
 * @opcode: a send, receive, write or read
 *
 * Context: Needs no lock. May sleep.
 * Return: the operation, or NULL.
 */
struct fidfd_verbs_op *fidfd_verbs_op_alloc(struct fidfd_verbs *verbs,
					    u8 opcode)
{
	struct fidfd_verbs_op *op = kzalloc(sizeof(*op), GFP_KERNEL_ACCOUNT);

	if (!op)
		return NULL;
	op->req.proto = verbs->proto;
	op->req.comp.cqe.source = FIDFD_PEER_NONE;
	op->req.comp.release = fidfd_verbs_op_release;
	op->queue = opcode == FIDFD_OP_RECV ? &verbs->rx : &verbs->tx;
	op->wr.opcode = opcode;
	return op;
}

/**
 * fidfd_verbs_op_free() - free an operation that is in no queue
 * @op: the operation
 *
 * Context: Needs no lock. May sleep.
 */
void fidfd_verbs_op_free(struct fidfd_verbs_op *op)
{
	fidfd_wr_unmap(fidfd_verbs_registrar(op->queue->verbs), NULL, &op->wr);
	kvfree(op->wr.copy);
	kfree(op);
}

/**
 * fidfd_verbs_enqueue() - map an operation's buffer, and add it to its queue
 * @op: one with its buffer pinned or copied, of an endpoint whose context is open
 *
 * Context: The progress lock.
 * Return: 0, or as fidfd_wr_map(); the buffer is then no longer pinned.
 */
int fidfd_verbs_enqueue(struct fidfd_verbs_op *op)
{
	struct fidfd_verbs *verbs = op->queue->verbs;
	int err;

	fidfd_proto_assert_locked(verbs->proto);
	err = fidfd_wr_map(verbs->proto->conns.xprts, verbs->path, &op->wr);
	if (err) {
		fidfd_wr_unmap(fidfd_verbs_registrar(verbs), NULL, &op->wr);
		return err;
	}
	if (op->wr.copy && !op->end)
		*fidfd_verbs_op_held(op) += op->wr.len;
	verbs->injects += fidfd_verbs_op_is_inject(op);
	list_add_tail(&op->node, &op->queue->waiting);
	return 0;
}

/**
 * fidfd_verbs_give() - post the operations that wait, as far as the device has room
 * @queue: the queue
 *
 * Context: The progress lock, in any address space.
 */
void fidfd_verbs_give(struct fidfd_verbs_queue *queue)
{
	struct fidfd_path *path = queue->verbs->path;
	struct fidfd_verbs_op *op;

	while (path && (op = fidfd_verbs_first(&queue->waiting)) &&
	       fidfd_wr_post(path, &op->wr))
		list_move_tail(&op->node, &queue->posted);
}

/* Takes the buffer back from the device. @down is as for fidfd_wr_unmap(). */
static void fidfd_verbs_op_end(struct fidfd_verbs_op *op,
			       struct fidfd_path *down)
{
	struct fidfd_verbs *verbs = op->queue->verbs;
	struct fidfd_proto *proto = verbs->proto;

	if (op->wr.copy && !op->end)
		*fidfd_verbs_op_held(op) -= op->wr.len;
	if (unlikely(proto->tx.starved) &&
	    proto->tx.injected <= proto->tx.max_injected / 2)
		fidfd_admit_wake(proto);
	if (!fidfd_wr_unmap(fidfd_verbs_registrar(verbs), down, &op->wr))
		op->wc.err = op->wc.err ?: -EIO;
	verbs->injects -= fidfd_verbs_op_is_inject(op);
	list_move_tail(&op->node, &op->queue->ended);
}

/**
 * fidfd_verbs_completed() - take the result of the oldest posted transmit or receive
 * @verbs: the endpoint
 * @wc: the result
 *
 * One that has failed keeps its buffer until the QP is destroyed.
 *
 * Context: The progress lock.
 */
void fidfd_verbs_completed(struct fidfd_verbs *verbs, const struct fidfd_wc *wc)
{
	struct fidfd_verbs_queue *queue = wc->received ? &verbs->rx :
							 &verbs->tx;
	struct fidfd_verbs_op *op = fidfd_verbs_first(&queue->posted);

	fidfd_proto_assert_locked(verbs->proto);
	if (WARN_ON_ONCE(!op) || op->wc.err)
		return;
	op->wc = *wc;
	if (!wc->received)
		op->wc.len = op->wr.len;
	else if (!wc->written)
		op->wc.len = min(wc->len, op->wr.len);
	if (!wc->err)
		fidfd_verbs_op_end(op, NULL);
}

static void fidfd_verbs_fault_done(struct fidfd_fault *fault, int err)
{
	struct fidfd_verbs_queue *queue =
		container_of(fault, struct fidfd_verbs_queue, fault);

	queue->fault_err = err;
	fidfd_progress_schedule(queue->verbs->proto->conns.progress,
				&queue->faulted);
}

static void fidfd_verbs_end_fault(struct fidfd_verbs_queue *queue)
{
	struct fidfd_proto *proto = queue->verbs->proto;

	if (!queue->faulting)
		return;
	fidfd_fault_cancel(proto->mem, &queue->fault);
	fidfd_progress_cancel(proto->conns.progress, &queue->faulted);
	queue->faulting = false;
}

static void fidfd_verbs_faulted(struct fidfd_work *work)
{
	struct fidfd_verbs_queue *queue =
		container_of(work, struct fidfd_verbs_queue, faulted);

	fidfd_verbs_first(&queue->ended)->wc.err = queue->fault_err;
	fidfd_verbs_end_fault(queue);
	fidfd_verbs_run(queue->verbs);
}

/* Returns false if that waits for a page fault. */
static bool fidfd_verbs_copy_out(struct fidfd_verbs_op *op)
{
	struct fidfd_verbs_queue *queue = op->queue;
	struct fidfd_proto *proto = op->req.proto;
	int err;

	if (!op->wr.copy || !fidfd_wr_is_incoming(&op->wr) || op->wc.err ||
	    op->wc.written || !op->wc.len)
		return true;
	err = fidfd_ubuf_write(proto->mem, &op->buf, 0, op->wr.copy,
			       op->wc.len);
	if (err != -EAGAIN || queue->verbs->stopped) {
		op->wc.err = err == -EAGAIN ? queue->verbs->stopped : err;
		return true;
	}
	queue->faulting = true;
	fidfd_fault_start(proto->mem, &queue->fault, &op->buf, 0, op->wc.len,
			  true);
	return false;
}

/* Fills in the completion of one that has succeeded, and counts it. */
static void fidfd_verbs_describe(struct fidfd_verbs_op *op)
{
	struct fidfd_ep_stats *stats = &op->req.proto->stats;
	struct fidfd_cqe *cqe = &op->req.comp.cqe;
	const struct fidfd_wc *wc = &op->wc;

	if (wc->received) {
		cqe->len = wc->len;
		cqe->data = wc->data;
	}
	if (wc->written) {
		cqe->flags = FIDFD_CQE_RMA | FIDFD_CQE_REMOTE_WRITE |
			     FIDFD_CQE_DATA;
		op->req.flags = FIDFD_OP_COMPLETION;
		op->req.role = FIDFD_ROLE_NONE;
		return;
	}
	if (wc->received) {
		cqe->flags |= wc->has_data ? FIDFD_CQE_DATA : 0;
		cqe->buf = op->buf.count ? op->buf.seg[0].addr : 0;
		stats->received++;
		stats->received_bytes += wc->len;
	} else if (op->wr.opcode == FIDFD_OP_SEND) {
		stats->sent++;
		stats->sent_bytes += wc->len;
	} else {
		stats->rma++;
		stats->rma_direct++;
		stats->rma_bytes += wc->len;
	}
	if (op->wr.copy)
		fidfd_count_copy(op->req.proto, wc->len);
	else
		stats->zero_copy_bytes += wc->len;
}

static void fidfd_verbs_report(struct fidfd_verbs_queue *queue)
{
	struct fidfd_verbs_op *op;

	while (!queue->faulting && (op = fidfd_verbs_first(&queue->ended))) {
		if (unlikely(op->end)) {
			list_del(&op->node);
			op->end(op);
		} else if (fidfd_verbs_copy_out(op)) {
			list_del(&op->node);
			if (!op->wc.err)
				fidfd_verbs_describe(op);
			kvfree(op->wr.copy);
			fidfd_req_finish(&op->req, op->wc.err);
		}
	}
}

/**
 * fidfd_verbs_run() - report what has ended, and post what waits
 * @verbs: the endpoint
 *
 * Context: The progress lock.
 */
void fidfd_verbs_run(struct fidfd_verbs *verbs)
{
	struct fidfd_proto *proto = verbs->proto;

	fidfd_proto_assert_locked(proto);
	/* The program could not yet answer a message that beats the handshake. */
	if (proto->state != FIDFD_EP_CONNECTING) {
		fidfd_verbs_report(&verbs->tx);
		fidfd_verbs_report(&verbs->rx);
	}
	fidfd_verbs_give(&verbs->tx);
	fidfd_verbs_give(&verbs->rx);
	fidfd_proto_flush(proto);
	if (likely(!verbs->stopped))
		return;
	if (!verbs->path)
		fidfd_proto_unawait(proto, &verbs->awaited);
	else if (!verbs->injects)
		verbs->path->ops->disconnect(verbs->path, verbs->stopped);
}

static void fidfd_verbs_fail(struct list_head *list, struct fidfd_path *down,
			     int err)
{
	struct fidfd_verbs_op *op;

	while ((op = fidfd_verbs_first(list))) {
		op->wc.err = op->wc.err ?: err;
		fidfd_verbs_op_end(op, down);
		cond_resched();
	}
}

/**
 * fidfd_verbs_flush() - forget the path, and fail what has not ended
 * @verbs: an endpoint that is shut down, and whose path is in ->down() if it has one
 * @tx_err: for transmits
 * @rx_err: for receives
 *
 * Context: The progress lock.
 */
void fidfd_verbs_flush(struct fidfd_verbs *verbs, int tx_err, int rx_err)
{
	fidfd_verbs_fail(&verbs->tx.posted, verbs->path, tx_err);
	fidfd_verbs_fail(&verbs->tx.waiting, NULL, tx_err);
	fidfd_verbs_fail(&verbs->rx.posted, verbs->path, rx_err);
	fidfd_verbs_fail(&verbs->rx.waiting, NULL, rx_err);
	verbs->path = NULL;
	fidfd_verbs_run(verbs);
}

/**
 * fidfd_verbs_quiesce() - begin to end every operation, and the connection
 * @verbs: an endpoint that has just been shut down, lost or closed
 * @err: what they fail with
 *
 * The device has the owner's pages until its QP is destroyed, so quiescing waits for
 * that. Injects are sent first.
 *
 * Context: The progress lock.
 */
void fidfd_verbs_quiesce(struct fidfd_verbs *verbs, int err)
{
	verbs->stopped = err;
	fidfd_verbs_end_fault(&verbs->tx);
	fidfd_verbs_end_fault(&verbs->rx);
	if (!verbs->path) {
		fidfd_verbs_flush(verbs, err, err);
		return;
	}
	fidfd_proto_await(verbs->proto, &verbs->awaited);
	fidfd_verbs_run(verbs);
}

static void fidfd_verbs_queue_init(struct fidfd_verbs_queue *queue,
				   struct fidfd_verbs *verbs, atomic_t *used,
				   u32 depth)
{
	queue->verbs = verbs;
	INIT_LIST_HEAD(&queue->waiting);
	INIT_LIST_HEAD(&queue->posted);
	INIT_LIST_HEAD(&queue->ended);
	queue->used = used;
	queue->depth = depth;
	queue->fault.done = fidfd_verbs_fault_done;
	fidfd_work_init(&queue->faulted, fidfd_verbs_faulted);
}

/**
 * fidfd_verbs_init() - set up the queues of a new endpoint
 * @verbs: zeroed
 * @proto: the rest of its data path, with its transmit depth
 * @peer: where its peer's name will be
 * @rx_depth: bounds its receives
 *
 * Context: No lock.
 */
void fidfd_verbs_init(struct fidfd_verbs *verbs, struct fidfd_proto *proto,
		      const struct fidfd_addr *peer, u32 rx_depth)
{
	verbs->proto = proto;
	verbs->peer = peer;
	INIT_LIST_HEAD(&verbs->spare);
	fidfd_verbs_queue_init(&verbs->tx, verbs, &proto->tx.used,
			       proto->tx.depth);
	fidfd_verbs_queue_init(&verbs->rx, verbs, &verbs->rx_used, rx_depth);
}

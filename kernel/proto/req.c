// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* How an operation's end reaches its CQ and its counters, exactly once. */
#include "diag/events.h"
#include "diag/trace.h"
#include "proto/req.h"

static bool fidfd_req_is_rx(const struct fidfd_req *req)
{
	return req->comp.cqe.flags &
	       (FIDFD_CQE_RECV | FIDFD_CQE_REMOTE_WRITE |
		FIDFD_CQE_REMOTE_READ | FIDFD_CQE_MULTI_RECV);
}

static bool fidfd_req_wants_cqe(const struct fidfd_req *req, bool rx)
{
	const struct fidfd_cqe *cqe = &req->comp.cqe;

	/* The program must learn that a buffer is its own again. */
	if (cqe->error || (cqe->flags & FIDFD_CQE_MULTI_RECV))
		return true;
	if (req->flags & FIDFD_OP_SILENT)
		return false;
	if (req->flags & FIDFD_OP_COMPLETION)
		return true;
	return !(req->flags & FIDFD_OP_DEFERRED) &&
	       !(req->proto->selective &
		 (rx ? FIDFD_BIND_RECV : FIDFD_BIND_SEND));
}

/**
 * fidfd_req_drop() - free a request without reporting it
 * @req: a request that is in no list
 *
 * Context: The progress lock.
 */
void fidfd_req_drop(struct fidfd_req *req)
{
	if (req->cntr)
		fidfd_obj_unuse_async(fidfd_queue_obj(req->cntr));
	req->comp.release(&req->comp);
}

/* A connected endpoint that loses its connection cancels its receives. */
static void fidfd_req_blame(struct fidfd_req *req)
{
	const struct fidfd_blame *blame = &req->proto->conns.blame;
	struct fidfd_cqe *cqe = &req->comp.cqe;

	if (!blame->hw.source ||
	    (cqe->error != -blame->err &&
	     !(cqe->error == ECANCELED && req->proto->connected)))
		return;
	cqe->hw_code = blame->hw.source << 8 | blame->hw.code;
	cqe->hw_detail = blame->hw.detail;
}

static noinline void fidfd_req_note_error(struct fidfd_req *req)
{
	const struct fidfd_cqe *cqe = &req->comp.cqe;

	fidfd_req_blame(req);
	/* These two are answers that the program has asked for. */
	if (cqe->error == ECANCELED || cqe->error == ENOMSG)
		return;
	req->proto->stats.failed++;
	fidfd_error_event(req->proto->obj, cqe);
}

static void fidfd_req_deliver(struct fidfd_req *req)
{
	struct fidfd_proto *proto = req->proto;
	struct fidfd_cntr *cntr = proto->cntr[req->role];
	struct fidfd_cntr *own_cntr = req->cntr;
	bool error = req->comp.cqe.error;
	bool rx = fidfd_req_is_rx(req);
	struct fidfd_cq *cq = rx ? proto->rx_cq : proto->tx_cq;

	trace_fidfd_complete(proto->obj->id, &req->comp.cqe);
	if (unlikely(error))
		fidfd_req_note_error(req);

	/* A shared context's buffer outlives the endpoint that took it. */
	if (unlikely(fidfd_proto_is_closed(proto)) &&
	    !(rx && fidfd_proto_shares_rx(proto))) {
		fidfd_req_drop(req);
		return;
	}
	if ((req->flags & (FIDFD_OP_DEFERRED | FIDFD_OP_COMPLETION)) ==
	    FIDFD_OP_DEFERRED)
		cntr = NULL;
	/*
	 * A program that sees the operation end may close this counter at once,
	 * so swap our use of it for a plain reference.
	 */
	if (unlikely(own_cntr)) {
		fidfd_obj_get(fidfd_queue_obj(own_cntr));
		fidfd_obj_unuse_async(fidfd_queue_obj(own_cntr));
	}

	/* Post the CQE first: a program that sees the count may look for it. */
	req->comp.owner = proto;
	if (!cq || !fidfd_req_wants_cqe(req, rx)) {
		req->comp.release(&req->comp);
	} else {
		fidfd_progress_mark_active(proto->conns.progress);
		if (fidfd_cq_post(cq, &req->comp))
			req->comp.release(&req->comp);
	}
	if (cntr)
		fidfd_cntr_count(cntr, error);
	if (unlikely(own_cntr)) {
		if (own_cntr != cntr)
			fidfd_cntr_count(own_cntr, error);
		fidfd_obj_put(fidfd_queue_obj(own_cntr));
	}
}

/* A multi-receive buffer is given back with the last report of its parts. */
static void fidfd_req_report(struct fidfd_req *req)
{
	struct fidfd_req *whole = req->whole;

	if (likely(!whole) || --whole->parts || !whole->finished) {
		fidfd_req_deliver(req);
	} else if (whole->comp.cqe.error) {
		whole->proto = req->proto;
		fidfd_req_deliver(req);
		fidfd_req_deliver(whole);
	} else {
		req->comp.cqe.flags |= FIDFD_CQE_MULTI_RECV;
		fidfd_req_drop(whole);
		fidfd_req_deliver(req);
	}
}

/**
 * fidfd_req_finish() - report the end of a request to its CQ and counters
 * @req: the request
 * @err: 0 or a negative errno
 *
 * The report is put off while earlier requests in its order list, or parts of a
 * multi-receive buffer, are unreported. @req may be freed at once. The caller
 * wakes the readers, with fidfd_proto_flush().
 *
 * Context: The progress lock.
 */
void fidfd_req_finish(struct fidfd_req *req, int err)
{
	struct list_head *order = req->order;

	fidfd_proto_assert_locked(req->proto);
	req->comp.cqe.error = -err;
	req->finished = true;
	if (unlikely(req->parts))
		return;
	if (!order) {
		fidfd_req_report(req);
		return;
	}

	while ((req = list_first_entry_or_null(order, struct fidfd_req,
					       order_node)) &&
	       req->finished) {
		list_del(&req->order_node);
		fidfd_req_report(req);
	}
}

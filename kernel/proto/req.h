/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What transmits and receives have in common: how they report their end. */
#ifndef FIDFD_PROTO_REQ_H
#define FIDFD_PROTO_REQ_H

#include "proto/proto.h"

/**
 * struct fidfd_req - what transmits and receives have in common
 * @comp: its completion; ->release() frees the request and its place in the
 *	depth
 * @proto: where it reports; a shared context's receive learns that when it ends
 * @flags: enum fidfd_op_flags
 * @role: enum fidfd_role, which picks the counter that it moves
 * @finished: only the report is left
 * @cntr: for deferred work, the counter that it moves besides; holds a use
 * @order: the list in which it completes in turn, or NULL
 * @order_node: in that list
 * @whole: the multi-receive buffer that it is a part of
 * @parts: of such a buffer, those not yet reported
 */
struct fidfd_req {
	struct fidfd_completion comp;
	struct fidfd_proto *proto;
	u32 flags;
	u8 role;
	bool finished;
	struct fidfd_cntr *cntr;
	struct list_head *order;
	struct list_head order_node;
	struct fidfd_req *whole;
	u32 parts;
};

void fidfd_req_finish(struct fidfd_req *req, int err);
void fidfd_req_drop(struct fidfd_req *req);

/* It is reported only after the requests that are in @order now. */
static inline void fidfd_req_line_up(struct fidfd_req *req,
				     struct list_head *order)
{
	req->order = order;
	list_add_tail(&req->order_node, order);
}

/* A connected endpoint's untagged messages complete in order, like a socket's. */
static inline void fidfd_req_keep_order(struct fidfd_req *req,
					struct list_head *order)
{
	if (req->proto->connected && (req->comp.cqe.flags & FIDFD_CQE_MSG))
		fidfd_req_line_up(req, order);
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A receive. Everything here needs the progress lock. */
#ifndef FIDFD_PROTO_RECV_H
#define FIDFD_PROTO_RECV_H

#include "proto/match.h"
#include "proto/records.h"
#include "proto/req.h"

struct fidfd_rx;
struct fidfd_rx_op;

/**
 * struct fidfd_recv - a receive, or the completion of a peer's write
 * @req: its request and completion
 * @rx: the context whose depth it counts against, or NULL
 * @posted: what it matches
 * @min_free: a multi-receive buffer with less left is released
 * @default_min: the program has not chosen @min_free
 * @used: a message has taken a part of that buffer
 * @truncated: its message is longer than @buf
 * @buf: its buffer; of a multi-receive buffer, what is left
 */
struct fidfd_recv {
	struct fidfd_req req;
	struct fidfd_rx *rx;
	struct fidfd_posted posted;
	u32 min_free;
	bool default_min;
	bool used;
	bool truncated;
	struct fidfd_ubuf buf;
};

#define FIDFD_RECV_FLAGS                                           \
	(FIDFD_OP_TAGGED | FIDFD_OP_COMPLETION | FIDFD_OP_SILENT | \
	 FIDFD_OP_MORE | FIDFD_OP_MULTI_RECV)
#define FIDFD_PEEK_FLAGS (FIDFD_OP_PEEK | FIDFD_OP_CLAIM | FIDFD_OP_DISCARD)

static inline u32 fidfd_recv_cqe_flags(const struct fidfd_op *op)
{
	return FIDFD_CQE_RECV |
	       (op->flags & FIDFD_OP_TAGGED ? FIDFD_CQE_TAGGED : FIDFD_CQE_MSG);
}

extern struct kmem_cache *fidfd_recv_cache;

struct fidfd_recv *__fidfd_recv_alloc(struct fidfd_rx *rx,
				      const struct fidfd_op *op, gfp_t gfp);

static inline struct fidfd_recv *fidfd_recv_alloc(struct fidfd_rx *rx,
						  const struct fidfd_op *op)
{
	return __fidfd_recv_alloc(rx, op, GFP_KERNEL);
}

int fidfd_recv_prepare(struct fidfd_recv *recv, const struct fidfd_op *op);
void fidfd_recv_post(struct fidfd_recv *recv);
void fidfd_recv_fail(struct fidfd_recv *recv, int err);
struct fidfd_recv *fidfd_recv_unpaid(struct fidfd_proto *proto, gfp_t gfp);
void fidfd_recv_describe(struct fidfd_recv *recv, struct fidfd_proto *proto,
			 const struct fidfd_header *hdr,
			 const struct fidfd_source *source);
void fidfd_recv_finish(struct fidfd_recv *recv, int err);
struct fidfd_recv *fidfd_rx_take(struct fidfd_proto *proto,
				 const struct fidfd_header *hdr,
				 const struct fidfd_source *source);
void fidfd_rx_add_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop);
void fidfd_rx_del_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A receive context. Everything here needs its engine locked. */
#ifndef FIDFD_PROTO_RECV_H
#define FIDFD_PROTO_RECV_H

#include "conn/conn.h"

/**
 * struct fidfd_recv - a receive, or the completion of a peer's write
 * @req: its head
 * @rx: the context in which it has a place; NULL if it has none
 * @posted: what it matches
 * @min_free: a multi-receive buffer with less left is released
 * @truncated: its message is longer than @buf
 * @buf: its buffer; of a multi-receive buffer, what is left
 */
struct fidfd_recv {
	struct fidfd_req req;
	struct fidfd_rx *rx;
	struct fidfd_posted posted;
	u32 min_free;
	bool truncated;
	struct fidfd_ubuf buf;
};

/**
 * struct fidfd_rx - a receive context
 * @owner: the endpoint or shared context that it is part of
 * @eps: the endpoints that receive through it
 * @matcher: its receives and unexpected messages
 * @ring: shared with user space
 * @ring_head: the next entry to read
 * @ring_freed: the head that user space sees; behind @ring_head by one entry
 *	for each receive beyond @depth
 * @work: gives those entries back when receives have ended
 * @used: receives accepted and not yet in a CQ's ring; lowered without the lock
 * @depth: bounds @used, but for what the ring has accepted
 * @stalled: the ring has entries for which there was no memory
 * @alloc_cache: freed receives
 * @min_multi_recv: for buffers posted from now on
 * @error: no message will come any more, and unmatched receives end with this
 */
struct fidfd_rx {
	struct fidfd_ep *owner;
	struct list_head eps;
	struct fidfd_matcher matcher;
	struct fidfd_rx_ring *ring;
	u32 ring_head;
	u32 ring_freed;
	struct fidfd_work work;
	atomic_t used;
	u32 depth;
	bool stalled;
	struct fidfd_alloc_cache alloc_cache;
	u32 min_multi_recv;
	int error;
};

#define FIDFD_RECV_FLAGS                                           \
	(FIDFD_OP_TAGGED | FIDFD_OP_COMPLETION | FIDFD_OP_SILENT | \
	 FIDFD_OP_MORE | FIDFD_OP_MULTI_RECV)
#define FIDFD_PEEK_FLAGS (FIDFD_OP_PEEK | FIDFD_OP_CLAIM | FIDFD_OP_DISCARD)

/* Where a receive reports that ends with no message. */
static inline struct fidfd_ep *fidfd_rx_home(struct fidfd_rx *rx)
{
	return list_first_entry_or_null(&rx->eps, struct fidfd_ep, rx_node) ?:
		       rx->owner;
}

static inline u32 fidfd_recv_cqe_flags(const struct fidfd_op *op)
{
	return FIDFD_CQE_RECV |
	       (op->flags & FIDFD_OP_TAGGED ? FIDFD_CQE_TAGGED : FIDFD_CQE_MSG);
}

/* recv.c */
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
struct fidfd_recv *fidfd_recv_unpaid(struct fidfd_ep *ep, gfp_t gfp);
void fidfd_recv_describe(struct fidfd_recv *recv, struct fidfd_ep *ep,
			 const struct fidfd_header *hdr,
			 const struct fidfd_source *source);
void fidfd_recv_finish(struct fidfd_recv *recv, int err);
struct fidfd_recv *fidfd_rx_take(struct fidfd_ep *ep,
				 const struct fidfd_header *hdr,
				 const struct fidfd_source *source);
void fidfd_rx_add_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop);
void fidfd_rx_del_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop);

/* rx.c; the first two need no lock */
struct fidfd_rx *fidfd_rx_create(struct fidfd_ep *owner);
void fidfd_rx_destroy(struct fidfd_rx *rx);
void fidfd_rx_read_ring(struct fidfd_rx *rx);
bool fidfd_rx_place(struct fidfd_ep *ep, const struct fidfd_arrival *msg,
		    const struct fidfd_source *source);
void fidfd_rx_update_ring(struct fidfd_rx *rx);
bool fidfd_rx_cancel(struct fidfd_rx *rx, u64 context);
void fidfd_rx_fail_source(struct fidfd_rx *rx,
			  const struct fidfd_source *source, int err);
void fidfd_rx_flush(struct fidfd_rx *rx, int err);

static inline void fidfd_ubuf_set(struct fidfd_ubuf *ubuf, u64 addr, u64 len)
{
	ubuf->len = len;
	ubuf->count = 1;
	ubuf->seg[0].addr = addr;
	ubuf->seg[0].len = len;
	ubuf->seg[0].region = NULL;
}

#endif

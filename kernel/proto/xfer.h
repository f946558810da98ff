/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What transmits and incoming operations have in common while they move data. */
#ifndef FIDFD_PROTO_XFER_H
#define FIDFD_PROTO_XFER_H

#include <linux/slab.h>

#include "proto/peer.h"
#include "proto/records.h"

struct fidfd_fault_wait;

/**
 * struct fidfd_xfer - a transfer: the part of an operation that its peer runs
 * @peer: the peer; NULL until a transmit is queued
 * @node: in the peer's runnable, local or bulk list, or empty
 * @local: its step needs no room in a frame, so it joins the local list
 * @in_bulk: it is in the bulk list
 * @step: does what can be done now. Returns -EAGAIN if it needs room in a frame,
 *	and stays first in line; -EBUSY if it has bulk data that the path cannot take
 *	yet, and lets others pass; else 0, and it may have freed the transfer.
 * @mrs: those of its chunks, in order. They are freed with any of its connection's
 *	paths, so they may be touched only while fidfd_conn_is_up().
 * @fault_wait: the page fault that it waits for, or NULL
 * @err: the operation's first error, a negative errno
 */
struct fidfd_xfer {
	struct fidfd_peer *peer;
	struct list_head node;
	bool local;
	bool in_bulk;
	int (*step)(struct fidfd_xfer *xfer);
	struct list_head mrs;
	struct fidfd_fault_wait *fault_wait;
	int err;
};

/* Makes it runnable, for a caller after which fidfd_peer_xmit() runs anyway. */
static inline void fidfd_xfer_ready(struct fidfd_xfer *xfer)
{
	struct fidfd_peer *peer = xfer->peer;

	if (unlikely(xfer->in_bulk)) {
		xfer->in_bulk = false;
		list_del_init(&xfer->node);
	}
	if (list_empty(&xfer->node))
		list_add_tail(&xfer->node,
			      xfer->local ? &peer->local : &peer->runnable);
}

/* Has it take its next step after all other work, and after earlier bulk data. */
static inline void fidfd_xfer_queue_bulk(struct fidfd_xfer *xfer)
{
	xfer->in_bulk = true;
	list_move_tail(&xfer->node, &xfer->peer->bulk);
}

/* The longest chunk that may be copied through frames. */
static inline u32 fidfd_xfer_copy_max(const struct fidfd_xfer *xfer,
				      const struct fidfd_header *hdr)
{
	if (hdr->ext == FIDFD_EXT_PULL ||
	    fidfd_conn_has_bulk(&xfer->peer->conn))
		return FIDFD_PUSH_MAX;
	return FIDFD_COPY_MAX;
}

/* Forgets the MRs of paths that have gone. True if it had any. */
static inline bool fidfd_xfer_forget_mrs(struct fidfd_xfer *xfer)
{
	bool had = !list_empty(&xfer->mrs);

	INIT_LIST_HEAD(&xfer->mrs);
	return had;
}

/* Makes it runnable, and schedules its connection. */
static inline void fidfd_xfer_wake(struct fidfd_xfer *xfer)
{
	fidfd_xfer_ready(xfer);
	fidfd_conn_schedule(&xfer->peer->conn);
}

/* Records @err, unless there is an earlier error. */
static inline void fidfd_xfer_fail(struct fidfd_xfer *xfer, int err)
{
	xfer->err = xfer->err ?: err;
}

bool fidfd_xfer_accessed(struct fidfd_xfer *xfer, int err,
			 const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
			 bool write);
void __fidfd_xfer_cancel_fault(struct fidfd_xfer *xfer);
void fidfd_xfer_add_mr(struct fidfd_xfer *xfer, struct fidfd_mr *mr,
		       struct fidfd_path *path, u64 offset);
bool fidfd_xfer_put_mr(struct fidfd_mr *mr);
int fidfd_xfer_stream(struct fidfd_xfer *xfer, u8 type, u32 id,
		      const struct fidfd_ubuf *ubuf, const void *copy, u64 *pos,
		      u64 end);

/* Stops waiting for a page fault, if it is. */
static inline void fidfd_xfer_cancel_fault(struct fidfd_xfer *xfer)
{
	if (unlikely(xfer->fault_wait))
		__fidfd_xfer_cancel_fault(xfer);
}

/* A kernel buffer for a chunk, or a whole payload, that arrives in frames. */
struct fidfd_bounce {
	void *data;
	u32 len;
	u32 filled;
	bool borrowed; /* @data was not allocated for it */
};

int fidfd_bounce_alloc(struct fidfd_bounce *bounce, u32 len);
int fidfd_bounce_fill(struct fidfd_bounce *bounce, const void *data, u32 len);

/* Like fidfd_bounce_alloc(), with @len bytes of the caller's. */
static inline void fidfd_bounce_borrow(struct fidfd_bounce *bounce, void *data,
				       u32 len)
{
	*bounce = (struct fidfd_bounce){ .data = data,
					 .len = len,
					 .borrowed = true };
}

/* Frees it, if it is allocated. May sleep. */
static inline void fidfd_bounce_free(struct fidfd_bounce *bounce)
{
	if (!bounce->data)
		return;
	if (!bounce->borrowed)
		kvfree(bounce->data);
	*bounce = (struct fidfd_bounce){};
}

#endif

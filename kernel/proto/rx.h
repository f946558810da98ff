/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A receive context. Everything here needs the progress lock. */
#ifndef FIDFD_PROTO_RX_H
#define FIDFD_PROTO_RX_H

#include "proto/match.h"
#include "proto/proto.h"
#include "proto/records.h"

#define FIDFD_DEF_MIN_MULTI_RECV 64

/**
 * struct fidfd_min_multi_recv - the option FIDFD_OPT_MIN_MULTI_RECV
 * @bytes: a multi-receive buffer with less left is released
 * @is_default: the program has not set it
 */
struct fidfd_min_multi_recv {
	u32 bytes;
	bool is_default;
};

/**
 * struct fidfd_rx - a receive context
 * @owner: the endpoint or shared context that it is part of
 * @protos: the endpoints that receive through it
 * @matcher: its receives and unexpected messages
 * @ring: shared with user space
 * @ring_head: the next entry to read
 * @ring_freed: the head that user space sees; behind @ring_head by one entry
 *	for each receive beyond @depth
 * @work: gives those entries back when receives have ended
 * @used: receives accepted and not yet in a CQ's ring; lowered without the lock
 * @depth: bounds @used, but for what the ring has accepted
 * @stalled: the ring has entries for which there was no memory
 * @pin_in: unless 0, a near sender has missed a pin; counts down to the next
 * @alloc_cache: freed receives
 * @min_multi_recv: for buffers posted from now on
 * @error: no message will come any more, and unmatched receives end with this
 * @longest: the most bytes that any of its receives has had room for
 * @waiters: those of @protos that are scheduled when a receive is posted
 */
struct fidfd_rx {
	struct fidfd_proto *owner;
	struct list_head protos;
	struct fidfd_matcher matcher;
	struct fidfd_rx_ring *ring;
	u32 ring_head;
	u32 ring_freed;
	struct fidfd_work work;
	atomic_t used;
	u32 depth;
	bool stalled;
	u32 pin_in;
	struct fidfd_alloc_cache alloc_cache;
	struct fidfd_min_multi_recv min_multi_recv;
	int error;
	u64 longest;
	struct list_head waiters;
};

/* The endpoint that reports a receive which completes with no message. */
static inline struct fidfd_proto *fidfd_rx_home(struct fidfd_rx *rx)
{
	return list_first_entry_or_null(&rx->protos, struct fidfd_proto, rx_node) ?:
		       rx->owner;
}

struct fidfd_rx *fidfd_rx_create(struct fidfd_proto *owner, u32 depth,
				 struct fidfd_min_multi_recv min_multi_recv);
void fidfd_rx_destroy(struct fidfd_rx *rx);
void fidfd_rx_read_ring(struct fidfd_rx *rx);
bool fidfd_rx_place(struct fidfd_peer *peer, const struct fidfd_arrival *msg);
bool fidfd_rx_take_offer(struct fidfd_peer *peer,
			 const struct fidfd_offer *offer);
void fidfd_rx_update_ring(struct fidfd_rx *rx);
void fidfd_rx_await(struct fidfd_proto *proto);
void fidfd_rx_wake(struct fidfd_rx *rx);
bool fidfd_rx_cancel(struct fidfd_rx *rx, u64 context);
bool fidfd_rx_expects(struct fidfd_rx *rx, const struct fidfd_source *source);
void fidfd_rx_fail_source(struct fidfd_rx *rx,
			  const struct fidfd_source *source, int err);
void fidfd_rx_flush(struct fidfd_rx *rx, int err);

#endif

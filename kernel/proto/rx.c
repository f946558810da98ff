// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A receive context: the posted receives and unexpected messages of one
 * endpoint, or of all that share it. User space posts receives through a shared
 * ring, which is read only when something needs them. The ring is untrusted, so
 * each entry is copied before it is checked.
 */
#include <linux/slab.h>

#include "core/area.h"
#include "diag/trace.h"
#include "proto/av_table.h"
#include "proto/peer.h"
#include "proto/recv.h"
#include "proto/rx.h"

/*
 * While near senders miss a pin, one receive buffer in this many gets one. So those
 * in constant use soon have one, at little cost to other programs. The number is
 * prime, so that it does not fall in step with a ring of buffers.
 */
#define FIDFD_PIN_ONE_IN 127

static int fidfd_ring_op_check(const struct fidfd_op *op)
{
	if (op->opcode != FIDFD_OP_RECV || op->reserved ||
	    (op->flags & ~FIDFD_RECV_FLAGS))
		return -EOPNOTSUPP;
	return op->iov_count ? -EINVAL : 0;
}

/* Returns false for want of memory; the entry then stays in the ring. */
static bool fidfd_rx_post_from_ring(struct fidfd_rx *rx,
				    const struct fidfd_op *shared, gfp_t gfp)
{
	struct fidfd_recv *recv;
	struct fidfd_op op = *shared;
	int err;

	/* From here on, only the copy is read. */
	barrier();
	recv = __fidfd_recv_alloc(rx, &op, gfp);
	if (!recv)
		return false;
	trace_fidfd_post(rx->owner->obj->id, &op);
	fidfd_ubuf_set(&recv->buf, op.buf.addr, op.buf.len);
	err = fidfd_ring_op_check(&op) ?: fidfd_recv_prepare(recv, &op);
	if (likely(!err)) {
		fidfd_recv_post(recv);
	} else {
		recv->req.flags = 0;
		fidfd_recv_fail(recv, err == -EOPNOTSUPP ? err : -EINVAL);
	}
	return true;
}

/* How many entries are new. An impossible tail counts as none. */
static u32 fidfd_ring_unread(const struct fidfd_rx *rx)
{
	/* Pairs with user space's release of tail. */
	u32 count = smp_load_acquire(&rx->ring->tail) - rx->ring_head;
	u32 room = FIDFD_RX_RING_OPS - (rx->ring_head - rx->ring_freed);

	return count > room || fidfd_proto_is_closed(rx->owner) ? 0 : count;
}

static const struct fidfd_op *fidfd_ring_next(const struct fidfd_rx *rx)
{
	return &rx->ring->ops[rx->ring_head % FIDFD_RX_RING_OPS];
}

static void fidfd_ring_free(struct fidfd_rx *rx, u32 count)
{
	rx->ring_freed += count;
	/* Pairs with user space's acquire of head, before it reuses an entry. */
	smp_store_release(&rx->ring->head, rx->ring_freed);
}

/*
 * User space counts an entry as accepted once it is in the ring, so all are
 * read, even beyond the depth. For each of those one entry stays occupied, which
 * bounds them by the length of the ring.
 */
static void fidfd_rx_read(struct fidfd_rx *rx, gfp_t gfp)
{
	u32 left = fidfd_ring_unread(rx);
	int occupied, beyond;

	for (; left && fidfd_rx_post_from_ring(rx, fidfd_ring_next(rx), gfp);
	     left--)
		rx->ring_head++;
	rx->stalled = left;

	occupied = rx->ring_head - rx->ring_freed;
	if (!occupied)
		return;
	beyond = atomic_read(&rx->used) - (int)rx->depth;
	fidfd_ring_free(rx, occupied - clamp(beyond, 0, occupied));
}

/**
 * fidfd_rx_read_ring() - post the receives that are in the ring
 * @rx: the receive context
 *
 * Everything that looks at the posted receives calls this first.
 *
 * Context: The progress lock.
 */
void fidfd_rx_read_ring(struct fidfd_rx *rx)
{
	fidfd_proto_assert_locked(rx->owner);
	if (READ_ONCE(rx->ring->tail) != rx->ring_freed || rx->stalled)
		fidfd_rx_read(rx, GFP_KERNEL);
}

/* Reads the whole ring, so that cancelling or flushing misses no receive. */
static void fidfd_rx_drain_ring(struct fidfd_rx *rx)
{
	fidfd_rx_read(rx, GFP_KERNEL | __GFP_NOFAIL);
}

/* True if nothing comes before the ring's next receive, or the next message. */
static bool fidfd_rx_is_clear(const struct fidfd_proto *proto)
{
	const struct fidfd_rx *rx = proto->rx;

	return !(rx->matcher.posted_count | rx->matcher.unexp_count |
		 rx->error | rx->stalled) &&
	       list_empty(&proto->rx_order);
}

/* True if a receive that is directed at @index takes a message from @peer. */
static noinline bool fidfd_ring_directed_at(const struct fidfd_peer *peer,
					    u64 index)
{
	const struct fidfd_proto *proto = peer->proto;
	struct fidfd_av_view *av = fidfd_proto_av(proto);
	struct fidfd_av_peer entry;

	return av && !fidfd_proto_shares_rx(proto) &&
	       !fidfd_av_resolve(av, index, &entry) &&
	       entry.addr.port == peer->source.port &&
	       !memcmp(entry.addr.ip, peer->source.ip, sizeof(entry.addr.ip)) &&
	       (entry.uid == peer->conn.uid || entry.uid == FIDFD_UID_NONE);
}

/* What the fast paths keep of a receive in the ring. Each field is read once. */
struct fidfd_ring_recv {
	u64 context;
	u64 addr;
};

/* True if the ring's next receive takes all of a message, with a plain CQ entry. */
static __always_inline bool fidfd_ring_fits(const struct fidfd_peer *peer,
					    const struct fidfd_header *hdr,
					    struct fidfd_ring_recv *recv)
{
	const struct fidfd_proto *proto = peer->proto;
	u32 kind = hdr->flags & FIDFD_REC_F_TAGGED ? FIDFD_OP_TAGGED : 0;
	const struct fidfd_op *op = fidfd_ring_next(proto->rx);
	u64 index;
	u32 flags;

	if (!fidfd_ring_unread(proto->rx) || !fidfd_rx_is_clear(proto) ||
	    !proto->rx_cq || (proto->flags & FIDFD_EP_SOURCE))
		return false;
	flags = READ_ONCE(op->flags);
	if ((flags & ~(FIDFD_OP_COMPLETION | FIDFD_OP_MORE)) != kind ||
	    READ_ONCE(op->opcode) != FIDFD_OP_RECV || READ_ONCE(op->reserved) ||
	    READ_ONCE(op->iov_count) || READ_ONCE(op->buf.len) < hdr->size)
		return false;
	if (kind && ((READ_ONCE(op->tag) ^ hdr->tag) & ~READ_ONCE(op->ignore)))
		return false;
	index = READ_ONCE(op->peer);
	if (index != FIDFD_PEER_NONE &&
	    (proto->rx->owner->flags & FIDFD_EP_DIRECTED) &&
	    !fidfd_ring_directed_at(peer, index))
		return false;
	recv->context = READ_ONCE(op->context);
	recv->addr = READ_ONCE(op->buf.addr);
	return (flags & FIDFD_OP_COMPLETION) ||
	       !(proto->selective & FIDFD_BIND_RECV);
}

/* The payload is in place. False, with nothing changed, if the CQ is full. */
static __always_inline bool
fidfd_ring_complete(struct fidfd_proto *proto, const struct fidfd_header *hdr,
		    const struct fidfd_ring_recv *recv,
		    const struct fidfd_source *source)
{
	struct fidfd_rx *rx = proto->rx;
	const struct fidfd_cqe cqe = {
		.context = recv->context,
		.flags = FIDFD_CQE_RECV |
			 (hdr->flags & FIDFD_REC_F_TAGGED ? FIDFD_CQE_TAGGED :
							    FIDFD_CQE_MSG) |
			 (hdr->flags & FIDFD_REC_F_DATA ? FIDFD_CQE_DATA : 0),
		.len = hdr->size,
		.buf = recv->addr,
		.data = hdr->data,
		.tag = hdr->tag,
		.source = FIDFD_PEER_NONE,
	};

	if (!fidfd_cq_try_post(proto->rx_cq, &cqe))
		return false;
	trace_fidfd_post(rx->owner->obj->id, fidfd_ring_next(rx));
	trace_fidfd_match(proto->obj->id, recv->context, hdr->tag, hdr->size,
			  source->ip, source->port);
	trace_fidfd_complete(proto->obj->id, &cqe);
	rx->ring_head++;
	fidfd_ring_free(rx, 1);
	fidfd_progress_mark_active(proto->conns.progress);
	proto->stats.received++;
	proto->stats.received_bytes += hdr->size;
	fidfd_count_copy(proto, hdr->size);
	if (proto->cntr[FIDFD_ROLE_RECV])
		fidfd_cntr_count(proto->cntr[FIDFD_ROLE_RECV], false);
	return true;
}

/* Leaves a pin in the cache, through which senders can write this range. */
static noinline void fidfd_rx_pin(struct fidfd_rx *rx, u64 addr, u32 len)
{
	struct fidfd_chunk chunk;
	struct fidfd_ubuf buf;

	fidfd_ubuf_set(&buf, addr, len);
	if (len && !fidfd_chunk_pin(rx->owner->mem, &buf, 0, len, U32_MAX,
				    FIDFD_PIN_WRITE, &chunk))
		fidfd_chunk_release(&chunk);
}

/**
 * fidfd_rx_place() - deliver a message straight to the ring's next receive
 * @peer: its sender
 * @msg: an eager message with all of its payload
 *
 * This fast path allocates no request. If it gives up, it has changed nothing
 * but perhaps bytes in the buffer, and the ordinary path then pairs the same
 * two.
 *
 * Context: The progress lock.
 * Return: True if the receive has completed.
 */
bool fidfd_rx_place(struct fidfd_peer *peer, const struct fidfd_arrival *msg)
{
	const struct fidfd_header *hdr = &msg->hdr;
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_ring_recv recv;

	fidfd_proto_assert_locked(proto);
	if (!fidfd_ring_fits(peer, hdr, &recv) ||
	    !fidfd_frame_holds(msg->payload, hdr->size) ||
	    fidfd_user_write(proto->mem, recv.addr, msg->payload, hdr->size))
		return false;
	if (unlikely(proto->rx->pin_in) && !--proto->rx->pin_in)
		fidfd_rx_pin(proto->rx, recv.addr, hdr->size);
	return fidfd_ring_complete(proto, hdr, &recv, &peer->source);
}

/**
 * fidfd_rx_take_offer() - likewise, from a near sender's memory
 * @peer: the sender
 * @offer: the message
 *
 * This is the sender's thread, so the receive's buffer must be pinned already.
 *
 * Context: The progress lock. Does not sleep.
 * Return: True if the receive has completed.
 */
bool fidfd_rx_take_offer(struct fidfd_peer *peer,
			 const struct fidfd_offer *offer)
{
	const struct fidfd_header *hdr = &offer->hdr;
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_ring_recv recv;
	int err;

	fidfd_proto_assert_locked(proto);
	if (!fidfd_ring_fits(peer, hdr, &recv))
		return false;
	err = fidfd_pinned_write(proto->mem, recv.addr, offer->data, hdr->size);
	if (likely(!err))
		return fidfd_ring_complete(proto, hdr, &recv, &peer->source);
	if (err == -ENOENT && !proto->rx->pin_in)
		proto->rx->pin_in = FIDFD_PIN_ONE_IN;
	return false;
}

/**
 * fidfd_rx_update_ring() - tell user space whether to enter after posting
 * @rx: the receive context
 *
 * A new receive can wait in the ring unless it might complete at once, with an
 * unexpected message or with @rx->error, or an endpoint waits for it.
 *
 * Context: The progress lock.
 */
void fidfd_rx_update_ring(struct fidfd_rx *rx)
{
	bool enter = rx->matcher.unexp_count || rx->error ||
		     !list_empty(&rx->waiters);

	fidfd_proto_assert_locked(rx->owner);
	WRITE_ONCE(rx->ring->flags, enter ? FIDFD_RING_ENTER : 0);
	if (!enter)
		return;
	/* Pairs with user space's barrier: it sees the flag, or we its tail. */
	smp_mb();
}

/**
 * fidfd_rx_await() - have an endpoint scheduled when the next receive is posted
 * @proto: one whose context has none
 *
 * Context: The progress lock.
 */
void fidfd_rx_await(struct fidfd_proto *proto)
{
	list_move_tail(&proto->rx_waiter, &proto->rx->waiters);
	fidfd_rx_update_ring(proto->rx);
	fidfd_rx_read_ring(proto->rx);
}

/**
 * fidfd_rx_wake() - schedule the endpoints that have waited for a receive
 * @rx: the receive context
 *
 * Context: The progress lock.
 */
void fidfd_rx_wake(struct fidfd_rx *rx)
{
	struct fidfd_proto *proto, *next;

	list_for_each_entry_safe(proto, next, &rx->waiters, rx_waiter) {
		list_del_init(&proto->rx_waiter);
		fidfd_conns_schedule(&proto->conns);
	}
	fidfd_rx_update_ring(rx);
}

static void fidfd_rx_work(struct fidfd_work *work)
{
	fidfd_rx_read_ring(container_of(work, struct fidfd_rx, work));
}

static void fidfd_rx_fail(struct fidfd_rx *rx, struct fidfd_posted *posted,
			  int err)
{
	fidfd_match_unpost(&rx->matcher, posted);
	fidfd_recv_fail(container_of(posted, struct fidfd_recv, posted), err);
	cond_resched();
}

/**
 * fidfd_rx_cancel() - cancel the oldest posted receive with a context
 * @rx: the receive context
 * @context: as the program posted it
 *
 * Context: The progress lock.
 * Return: True if there was one.
 */
bool fidfd_rx_cancel(struct fidfd_rx *rx, u64 context)
{
	struct fidfd_posted *posted;

	fidfd_proto_assert_locked(rx->owner);
	fidfd_rx_drain_ring(rx);
	posted = fidfd_match_context(&rx->matcher, context);
	if (!posted)
		return false;
	fidfd_rx_fail(rx, posted, -ECANCELED);
	return true;
}

/**
 * fidfd_rx_expects() - check for a receive that is directed at one peer
 * @rx: the receive context
 * @source: the peer's name
 *
 * One that is still in the ring is seen only after the next tick has read that.
 *
 * Context: The progress lock.
 * Return: True if there is one.
 */
bool fidfd_rx_expects(struct fidfd_rx *rx, const struct fidfd_source *source)
{
	fidfd_proto_assert_locked(rx->owner);
	return (rx->owner->flags & FIDFD_EP_DIRECTED) &&
	       fidfd_match_directed(&rx->matcher, source);
}

/**
 * fidfd_rx_fail_source() - fail the receives that are directed at one peer
 * @rx: the receive context
 * @source: the peer's name
 * @err: a negative errno
 *
 * Context: The progress lock.
 */
void fidfd_rx_fail_source(struct fidfd_rx *rx,
			  const struct fidfd_source *source, int err)
{
	struct fidfd_posted *posted;

	fidfd_proto_assert_locked(rx->owner);
	fidfd_rx_drain_ring(rx);
	while ((posted = fidfd_match_directed(&rx->matcher, source)))
		fidfd_rx_fail(rx, posted, err);
}

/**
 * fidfd_rx_flush() - fail all posted receives, as no message will come
 * @rx: the receive context
 * @err: a negative errno
 *
 * Later receives fail too, unless they match an unexpected message.
 *
 * Context: The progress lock.
 */
void fidfd_rx_flush(struct fidfd_rx *rx, int err)
{
	struct fidfd_posted *posted, *next;

	fidfd_proto_assert_locked(rx->owner);
	rx->error = err;
	fidfd_rx_update_ring(rx);
	list_for_each_entry_safe(posted, next, &rx->matcher.posted, all)
		fidfd_rx_fail(rx, posted, err);
	fidfd_rx_drain_ring(rx);
}

/**
 * fidfd_rx_create() - allocate a receive context and its ring
 * @owner: the endpoint or shared context that it is part of
 * @depth: how many receives it accepts
 * @min_multi_recv: the endpoint's option
 *
 * Context: May sleep.
 * Return: The context, or NULL for want of memory.
 */
struct fidfd_rx *fidfd_rx_create(struct fidfd_proto *owner, u32 depth,
				 struct fidfd_min_multi_recv min_multi_recv)
{
	struct fidfd_rx *rx = kzalloc(sizeof(*rx), GFP_KERNEL_ACCOUNT);

	if (!rx)
		return NULL;
	rx->ring = fidfd_area_alloc(sizeof(*rx->ring));
	if (!rx->ring) {
		kfree(rx);
		return NULL;
	}
	rx->owner = owner;
	rx->depth = depth;
	rx->min_multi_recv = min_multi_recv;
	fidfd_alloc_cache_init(&rx->alloc_cache);
	INIT_LIST_HEAD(&rx->protos);
	INIT_LIST_HEAD(&rx->waiters);
	fidfd_matcher_init(&rx->matcher);
	fidfd_work_init(&rx->work, fidfd_rx_work);
	return rx;
}

/**
 * fidfd_rx_destroy() - free a receive context
 * @rx: a context with no receives, messages or users left
 *
 * Context: May sleep.
 */
void fidfd_rx_destroy(struct fidfd_rx *rx)
{
	fidfd_alloc_cache_trim(&rx->alloc_cache, fidfd_recv_cache);
	WARN_ON_ONCE(rx->matcher.posted_count || rx->matcher.unexp_count);
	fidfd_area_free(rx->ring, sizeof(*rx->ring));
	kfree(rx);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A receive: allocating and posting it, pairing it with a message, and filling
 * in its completion. Peeks, claims and multi-receive buffers are handled here
 * too. match.c chooses the pairs, and rx.c has the context that holds the
 * receives.
 */
#include <linux/slab.h>

#include "diag/trace.h"
#include "proto/av_table.h"
#include "proto/recv.h"
#include "proto/rx.h"
#include "proto/rx_op.h"

struct kmem_cache *fidfd_recv_cache;

static struct fidfd_recv *to_recv(struct fidfd_completion *comp)
{
	return container_of(comp, struct fidfd_recv, req.comp);
}

static void fidfd_recv_release(struct fidfd_completion *comp)
{
	struct fidfd_recv *recv = to_recv(comp);
	struct fidfd_rx *rx = recv->rx;

	fidfd_alloc_cache_put(&rx->alloc_cache, fidfd_recv_cache, recv);
	/* One beyond the depth had kept an entry of the ring, which is now free. */
	if (atomic_dec_return(&rx->used) >= rx->depth)
		fidfd_progress_schedule(rx->owner->conns.progress, &rx->work);
}

/**
 * __fidfd_recv_alloc() - allocate a receive
 * @rx: the receive context
 * @op: what the program posted
 * @gfp: allocation flags
 *
 * It counts against the context's depth, which the caller has checked.
 *
 * Context: The progress lock.
 * Return: The receive, or NULL for want of memory.
 */
struct fidfd_recv *__fidfd_recv_alloc(struct fidfd_rx *rx,
				      const struct fidfd_op *op, gfp_t gfp)
{
	struct fidfd_recv *recv;

	fidfd_proto_assert_locked(rx->owner);
	recv = fidfd_alloc_cache_get(&rx->alloc_cache, fidfd_recv_cache, gfp);
	if (!recv)
		return NULL;
	atomic_inc(&rx->used);

	memset(&recv->req, 0, sizeof(recv->req));
	recv->req.comp.cqe.context = op->context;
	recv->req.comp.cqe.flags = fidfd_recv_cqe_flags(op);
	recv->req.comp.cqe.source = FIDFD_PEER_NONE;
	recv->req.comp.release = fidfd_recv_release;
	recv->req.flags = op->flags;
	recv->req.role = FIDFD_ROLE_RECV;
	recv->rx = rx;
	return recv;
}

/**
 * fidfd_recv_prepare() - set the tag and the source that a receive matches
 * @recv: the receive
 * @op: what the program posted
 *
 * Context: The progress lock.
 * Return: 0; or, for a directed receive, -EDESTADDRREQ if no address vector is
 * bound and -ENOENT if the index is not in it.
 */
int fidfd_recv_prepare(struct fidfd_recv *recv, const struct fidfd_op *op)
{
	struct fidfd_posted *posted = &recv->posted;
	struct fidfd_rx *rx = recv->rx;
	struct fidfd_av_peer entry;
	struct fidfd_av_view *av;

	fidfd_proto_assert_locked(rx->owner);
	posted->tagged = op->flags & FIDFD_OP_TAGGED;
	posted->tag = posted->tagged ? op->tag : 0;
	posted->ignore = posted->tagged ? op->ignore : 0;
	posted->context = op->context;
	posted->source.hash = 0;
	if (unlikely(op->flags & FIDFD_OP_MULTI_RECV)) {
		recv->min_free = max(rx->min_multi_recv.bytes, 1U);
		recv->default_min = rx->min_multi_recv.is_default;
		recv->used = false;
	}
	recv->req.comp.cqe.tag = posted->tag;

	if (!(rx->owner->flags & FIDFD_EP_DIRECTED) ||
	    op->peer == FIDFD_PEER_NONE ||
	    (op->flags & (FIDFD_OP_PEEK | FIDFD_OP_CLAIM)) == FIDFD_OP_CLAIM)
		return 0;
	av = fidfd_proto_av(fidfd_rx_home(rx));
	if (!av)
		return fidfd_rx_home(rx)->connected ? 0 : -EDESTADDRREQ;
	if (fidfd_av_resolve(av, op->peer, &entry))
		return -ENOENT;
	fidfd_source_init(&posted->source, &entry.addr);
	posted->uid = entry.uid;
	return 0;
}

/**
 * fidfd_recv_fail() - complete a receive with an error and no message
 * @recv: a receive that is not in the matcher
 * @err: a negative errno
 *
 * Context: The progress lock.
 */
void fidfd_recv_fail(struct fidfd_recv *recv, int err)
{
	struct fidfd_proto *proto = fidfd_rx_home(recv->rx);

	fidfd_proto_assert_locked(recv->rx->owner);
	recv->req.proto = proto;
	if (recv->req.flags & FIDFD_OP_MULTI_RECV)
		recv->req.comp.cqe.flags |= FIDFD_CQE_MULTI_RECV;
	/* At shutdown it must not overtake a message that is being placed. */
	if (recv->rx->error && !recv->req.parts)
		fidfd_req_keep_order(&recv->req, &proto->rx_order);
	fidfd_req_finish(&recv->req, err);
	fidfd_proto_flush(proto);
}

static void fidfd_unpaid_release(struct fidfd_completion *comp)
{
	struct fidfd_recv *recv = to_recv(comp);
	struct fidfd_proto *proto = recv->req.proto;

	kmem_cache_free(fidfd_recv_cache, recv);
	/* Pairs with the barrier in fidfd_credit_withheld(). */
	if (atomic_dec_return(&proto->unpaid) < FIDFD_MAX_UNPAID &&
	    READ_ONCE(proto->withheld))
		fidfd_conns_schedule(&proto->conns);
}

/**
 * fidfd_recv_unpaid() - allocate a completion that consumes no posted receive
 * @proto: the endpoint
 * @gfp: allocation flags
 *
 * It reports remote CQ data, or one message in a multi-receive buffer. No posted
 * receive has paid for it with a place in the context's depth. So peers' credit is
 * withheld instead, while too many such completions wait for room in a CQ.
 *
 * Context: The progress lock.
 * Return: The completion, or NULL for want of memory.
 */
struct fidfd_recv *fidfd_recv_unpaid(struct fidfd_proto *proto, gfp_t gfp)
{
	struct fidfd_recv *recv;

	fidfd_proto_assert_locked(proto);
	recv = kmem_cache_zalloc(fidfd_recv_cache, gfp);
	if (!recv)
		return NULL;
	atomic_inc(&proto->unpaid);
	recv->req.proto = proto;
	recv->req.flags = FIDFD_OP_COMPLETION;
	recv->req.role = FIDFD_ROLE_NONE;
	recv->req.comp.release = fidfd_unpaid_release;
	return recv;
}

/* Reports the sender's index or, with FIDFD_EP_SOURCE_ERR, its unknown name. */
static void fidfd_recv_name_source(struct fidfd_recv *recv,
				   const struct fidfd_source *source, u32 uid)
{
	struct fidfd_cqe *cqe = &recv->req.comp.cqe;
	struct fidfd_addr addr = { .port = source->port };
	struct fidfd_proto *proto = recv->req.proto;
	struct fidfd_av_view *av = fidfd_proto_av(proto);

	if (!av)
		return;
	memcpy(addr.ip, source->ip, sizeof(addr.ip));
	cqe->source = fidfd_av_table_find(av->table, &addr, uid);
	if (cqe->source == FIDFD_PEER_NONE &&
	    (proto->flags & FIDFD_EP_SOURCE_ERR) && !recv->truncated) {
		memcpy(cqe->source_ip, source->ip, sizeof(cqe->source_ip));
		cqe->source_port = source->port;
	} else if (unlikely(!xa_empty(&av->table->ids))) {
		cqe->source = fidfd_av_table_id(av->table, cqe->source);
	}
}

/*
 * Programs go through multi-receive buffers front to back, so there a
 * completion must not overtake an eager message that waits for a page fault. A
 * rendezvous, which waits for its sender, delays no other completion.
 */
static void fidfd_recv_keep_order(struct fidfd_req *req,
				  const struct fidfd_header *hdr)
{
	struct list_head *order = &req->proto->rx_order;

	if (unlikely(req->whole) && (hdr->flags & FIDFD_REC_F_EAGER))
		fidfd_req_line_up(req, order);
	else
		fidfd_req_keep_order(req, order);
}

static void fidfd_cqe_set_len(struct fidfd_cqe *cqe, u64 len)
{
	cqe->len = lower_32_bits(len);
	cqe->flags = (cqe->flags & (BIT(FIDFD_CQE_LEN_SHIFT) - 1)) |
		     upper_32_bits(len) << FIDFD_CQE_LEN_SHIFT;
}

/**
 * fidfd_recv_describe() - fill in the completion for an incoming operation
 * @recv: the receive
 * @proto: the endpoint on which it came in
 * @hdr: its header
 * @source: the sender's name
 *
 * Context: The progress lock.
 */
void fidfd_recv_describe(struct fidfd_recv *recv, struct fidfd_proto *proto,
			 const struct fidfd_header *hdr,
			 const struct fidfd_source *source)
{
	struct fidfd_cqe *cqe = &recv->req.comp.cqe;
	u64 len = hdr->size;

	fidfd_proto_assert_locked(proto);
	recv->req.proto = proto;
	recv->truncated = false;
	cqe->tag = hdr->tag;
	cqe->data = hdr->data;
	cqe->source = FIDFD_PEER_NONE;
	if (hdr->type != FIDFD_REC_SEND) {
		cqe->flags = FIDFD_CQE_REMOTE_WRITE |
			     (fidfd_header_is_atomic(hdr) ? FIDFD_CQE_ATOMIC :
							    FIDFD_CQE_RMA);
	} else if (recv->req.flags & (FIDFD_OP_PEEK | FIDFD_OP_DISCARD)) {
		recv->req.role = FIDFD_ROLE_NONE;
	} else {
		trace_fidfd_match(proto->obj->id, cqe->context, hdr->tag,
				  hdr->size, source->ip, source->port);
		if (unlikely(len > recv->buf.len)) {
			len = recv->buf.len;
			recv->truncated = true;
			cqe->overflow = lower_32_bits(hdr->size - len);
			cqe->overflow_high = upper_32_bits(hdr->size - len);
		}
		cqe->buf = recv->buf.count ? recv->buf.seg[0].addr : 0;
		fidfd_recv_keep_order(&recv->req, hdr);
	}
	fidfd_cqe_set_len(cqe, len);
	if (hdr->flags & FIDFD_REC_F_DATA)
		cqe->flags |= FIDFD_CQE_DATA;
	if (proto->flags & FIDFD_EP_SOURCE)
		fidfd_recv_name_source(recv, source, hdr->uid);
}

/**
 * fidfd_recv_finish() - complete a receive that fidfd_recv_describe() filled in
 * @recv: the receive
 * @err: 0, or a negative errno
 *
 * Success becomes -EMSGSIZE if the message was truncated, or -EADDRNOTAVAIL if
 * an unknown sender is to be reported.
 *
 * Context: The progress lock.
 */
void fidfd_recv_finish(struct fidfd_recv *recv, int err)
{
	struct fidfd_cqe *cqe = &recv->req.comp.cqe;
	struct fidfd_proto *proto = recv->req.proto;

	fidfd_proto_assert_locked(proto);
	if (unlikely(err)) {
		fidfd_cqe_set_len(cqe, 0);
		cqe->overflow = 0;
		cqe->overflow_high = 0;
		if (cqe->source_port) {
			memset(cqe->source_ip, 0, sizeof(cqe->source_ip));
			cqe->source = FIDFD_PEER_NONE;
			cqe->source_port = 0;
		}
	} else if (unlikely(recv->truncated)) {
		err = -EMSGSIZE;
	} else if (unlikely(cqe->source_port)) {
		err = -EADDRNOTAVAIL;
	}
	if (recv->req.role == FIDFD_ROLE_RECV && (!err || fidfd_cqe_len(cqe))) {
		proto->stats.received++;
		proto->stats.received_bytes += fidfd_cqe_len(cqe);
	}
	fidfd_req_finish(&recv->req, err);
}

/* Cuts room for one message off a multi-receive buffer. */
static struct fidfd_recv *fidfd_recv_cut(struct fidfd_recv *whole,
					 struct fidfd_proto *proto, u64 size)
{
	/* The message has been accepted, and so this must not fail. */
	struct fidfd_recv *part =
		fidfd_recv_unpaid(proto, GFP_KERNEL | __GFP_NOFAIL);
	u64 addr = whole->buf.seg[0].addr;
	u64 len = min(size, whole->buf.len);

	part->req.comp.cqe = whole->req.comp.cqe;
	part->req.flags = whole->req.flags;
	part->req.role = FIDFD_ROLE_RECV;
	part->req.whole = &whole->req;
	whole->req.parts++;
	whole->used = true;
	fidfd_ubuf_set(&part->buf, addr, len);
	fidfd_ubuf_set(&whole->buf, addr + len, whole->buf.len - len);
	whole->req.finished = whole->buf.len < whole->min_free;
	return part;
}

/*
 * True if a multi-receive buffer is to be released so that the next one can take
 * the message whole. Other providers have a larger default minimum, and programs
 * rely on that not to be truncated.
 */
static bool fidfd_recv_too_full(const struct fidfd_recv *recv, u64 size)
{
	return unlikely(recv->req.flags & FIDFD_OP_MULTI_RECV) &&
	       recv->default_min && recv->used && size > recv->buf.len;
}

/* Gives back a multi-receive buffer that is not posted, with no message. */
static void fidfd_recv_give_back(struct fidfd_recv *recv)
{
	recv->req.role = FIDFD_ROLE_NONE;
	recv->req.comp.cqe.flags = 0;
	fidfd_recv_fail(recv, 0);
}

/* Returns the receive for one message; @recv is used up if *@spent. */
static struct fidfd_recv *fidfd_recv_use(struct fidfd_recv *recv,
					 struct fidfd_proto *proto,
					 const struct fidfd_header *hdr,
					 const struct fidfd_source *source,
					 bool *spent)
{
	*spent = true;
	if (unlikely(recv->req.flags & FIDFD_OP_MULTI_RECV)) {
		struct fidfd_recv *whole = recv;

		recv = fidfd_recv_cut(whole, proto, hdr->size);
		*spent = whole->req.finished;
	}
	fidfd_recv_describe(recv, proto, hdr, source);
	return recv;
}

/**
 * fidfd_rx_take() - find and consume the receive for a message
 * @proto: the endpoint on which it came in
 * @hdr: the message's header
 * @source: the sender's name
 *
 * Context: The progress lock.
 * Return: The receive, or a part of a multi-receive buffer, with its completion
 * filled in; NULL if none matches.
 */
struct fidfd_recv *fidfd_rx_take(struct fidfd_proto *proto,
				 const struct fidfd_header *hdr,
				 const struct fidfd_source *source)
{
	const struct fidfd_label label = {
		.source = source,
		.tag = hdr->tag,
		.uid = hdr->uid,
		.tagged = hdr->flags & FIDFD_REC_F_TAGGED,
	};
	struct fidfd_rx *rx = proto->rx;
	struct fidfd_posted *posted;
	struct fidfd_recv *recv;
	bool spent;

	fidfd_proto_assert_locked(proto);
	fidfd_rx_read_ring(rx);
	for (;;) {
		posted = fidfd_match_posted(&rx->matcher, &label);
		if (!posted)
			return NULL;
		recv = container_of(posted, struct fidfd_recv, posted);
		if (!fidfd_recv_too_full(recv, hdr->size))
			break;
		fidfd_match_unpost(&rx->matcher, posted);
		fidfd_recv_give_back(recv);
	}
	recv = fidfd_recv_use(recv, proto, hdr, source, &spent);
	if (spent)
		fidfd_match_unpost(&rx->matcher, posted);
	return recv;
}

static void fidfd_rx_note_unexpected(struct fidfd_peer *peer,
				     const struct fidfd_header *hdr)
{
	peer->proto->stats.unexpected++;
	trace_fidfd_unexpected(peer->proto->obj->id, 0, hdr->tag, hdr->size,
			       peer->source.ip, peer->source.port);
}

/**
 * fidfd_rx_add_unexp() - keep a message that matched no receive
 * @rx: the receive context
 * @rxop: the message
 *
 * The first one makes user space enter the kernel for each new receive. The
 * ring is then read again, so the message may be matched before this returns.
 *
 * Context: The progress lock.
 */
void fidfd_rx_add_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(rx->owner);
	rxop->state = FIDFD_RX_OP_UNEXP;
	rxop->unexp.label.source = &peer->source;
	rxop->unexp.label.tag = rxop->hdr.tag;
	rxop->unexp.label.uid = rxop->hdr.uid;
	rxop->unexp.label.tagged = rxop->hdr.flags & FIDFD_REC_F_TAGGED;
	fidfd_match_add_unexp(&rx->matcher, &rxop->unexp);
	fidfd_rx_note_unexpected(peer, &rxop->hdr);
	if (rx->matcher.unexp_count == 1) {
		fidfd_rx_update_ring(rx);
		fidfd_rx_read_ring(rx);
	}
}

/**
 * fidfd_rx_del_unexp() - remove an unexpected or claimed message
 * @rx: the receive context
 * @rxop: the message
 *
 * Context: The progress lock.
 */
void fidfd_rx_del_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop)
{
	fidfd_proto_assert_locked(rx->owner);
	if (rxop->state == FIDFD_RX_OP_CLAIMED) {
		fidfd_match_unclaim(&rx->matcher, &rxop->unexp);
		return;
	}
	fidfd_match_del_unexp(&rx->matcher, &rxop->unexp);
	if (!rx->matcher.unexp_count)
		fidfd_rx_update_ring(rx);
}

static struct fidfd_rx_op *fidfd_rx_find(struct fidfd_recv *recv)
{
	struct fidfd_unexp *unexp =
		fidfd_match_unexp(&recv->rx->matcher, &recv->posted);

	return unexp ? container_of(unexp, struct fidfd_rx_op, unexp) : NULL;
}

static struct fidfd_rx_op *fidfd_rx_find_claimed(struct fidfd_recv *recv)
{
	struct fidfd_unexp *unexp =
		fidfd_match_claimed(&recv->rx->matcher, recv->posted.context);

	return unexp ? container_of(unexp, struct fidfd_rx_op, unexp) : NULL;
}

/* Starts an unexpected message into @recv, or with NULL discards it. */
static void fidfd_rx_start_unexp(struct fidfd_rx *rx, struct fidfd_rx_op *rxop,
				 struct fidfd_recv *recv)
{
	fidfd_rx_del_unexp(rx, rxop);
	fidfd_rx_op_start(rxop, recv);
	fidfd_conn_schedule(&rxop->xfer.peer->conn);
}

/* Handles a receive that has any of FIDFD_PEEK_FLAGS. */
static void fidfd_recv_peek(struct fidfd_recv *recv)
{
	u32 flags = recv->req.flags;
	struct fidfd_rx *rx = recv->rx;
	struct fidfd_peer *peer;
	struct fidfd_rx_op *rxop;

	rxop = flags & FIDFD_OP_PEEK ? fidfd_rx_find(recv) :
				       fidfd_rx_find_claimed(recv);
	if (!rxop) {
		recv->req.role = FIDFD_ROLE_NONE;
		fidfd_recv_fail(recv, -ENOMSG);
		return;
	}
	peer = rxop->xfer.peer;
	fidfd_recv_describe(recv, peer->proto, &rxop->hdr, &peer->source);
	if (!(flags & (FIDFD_OP_PEEK | FIDFD_OP_DISCARD))) {
		fidfd_rx_start_unexp(rx, rxop, recv);
		return;
	}

	if (flags & FIDFD_OP_DISCARD) {
		fidfd_rx_start_unexp(rx, rxop, NULL);
	} else if (flags & FIDFD_OP_CLAIM) {
		fidfd_rx_del_unexp(rx, rxop);
		rxop->state = FIDFD_RX_OP_CLAIMED;
		fidfd_match_claim(&rx->matcher, &rxop->unexp,
				  recv->posted.context);
	}
	if (flags & FIDFD_OP_PEEK)
		recv->req.flags |= FIDFD_OP_COMPLETION;
	fidfd_recv_finish(recv, 0);
	fidfd_proto_flush(peer->proto);
}

/**
 * fidfd_recv_post() - match a receive with unexpected messages, or queue it
 * @recv: a receive that has been prepared
 *
 * Context: The progress lock. It touches no user memory, so any thread may call
 * it.
 */
void fidfd_recv_post(struct fidfd_recv *recv)
{
	struct fidfd_rx *rx = recv->rx;
	struct fidfd_rx_op *rxop;
	bool spent;

	fidfd_proto_assert_locked(rx->owner);
	if (unlikely(recv->req.flags & FIDFD_PEEK_FLAGS)) {
		fidfd_recv_peek(recv);
		return;
	}
	rx->longest = max(rx->longest, recv->buf.len);
	if (unlikely(!list_empty(&rx->waiters)))
		fidfd_rx_wake(rx);
	while (rx->matcher.unexp_count && (rxop = fidfd_rx_find(recv))) {
		struct fidfd_peer *peer = rxop->xfer.peer;

		if (fidfd_recv_too_full(recv, rxop->hdr.size)) {
			fidfd_recv_give_back(recv);
			return;
		}
		fidfd_rx_start_unexp(rx, rxop,
				     fidfd_recv_use(recv, peer->proto,
						    &rxop->hdr, &peer->source,
						    &spent));
		if (spent)
			return;
		cond_resched();
	}
	if (unlikely(rx->error))
		fidfd_recv_fail(recv, rx->error);
	else
		fidfd_match_post(&rx->matcher, &recv->posted);
}

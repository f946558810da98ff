// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Posting and cancelling. An operation from user space is checked and becomes a
 * receive or a transmit, which starts at once or waits for a counter (defer.c).
 * A plain inject goes straight into a frame if it can, with no request. So does
 * a small send on a lossless path, which completes there and then.
 */
#include <linux/indirect_call_wrapper.h>
#include <linux/nospec.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "conn/table.h"
#include "diag/trace.h"
#include "proto/admit.h"
#include "proto/autocork.h"
#include "proto/av_table.h"
#include "proto/defer.h"
#include "proto/post.h"
#include "proto/recv.h"
#include "proto/rx.h"
#include "proto/tx.h"

#define FIDFD_WAIT_FLAGS (FIDFD_OP_TRIGGER | FIDFD_OP_DEFERRED)
#define FIDFD_LEVEL_FLAGS                                        \
	(FIDFD_OP_INJECT_COMPLETE | FIDFD_OP_TRANSMIT_COMPLETE | \
	 FIDFD_OP_DELIVERY_COMPLETE | FIDFD_OP_MATCH_COMPLETE)
#define FIDFD_TX_FLAGS                                           \
	(FIDFD_OP_COMPLETION | FIDFD_OP_SILENT | FIDFD_OP_MORE | \
	 FIDFD_OP_FENCE | FIDFD_LEVEL_FLAGS | FIDFD_WAIT_FLAGS)
#define FIDFD_PUT_FLAGS (FIDFD_TX_FLAGS | FIDFD_OP_INJECT | FIDFD_OP_DATA)

/* For each opcode: the flags it allows, and its CQE flags, record and counter. */
static const struct fidfd_opcode_info {
	u32 flags;
	u16 cqe_flags;
	u8 record;
	u8 role;
} fidfd_opcodes[] = {
	[FIDFD_OP_SEND] = { FIDFD_PUT_FLAGS | FIDFD_OP_TAGGED, FIDFD_CQE_SEND,
			    FIDFD_REC_SEND, FIDFD_ROLE_SEND },
	[FIDFD_OP_RECV] = { FIDFD_RECV_FLAGS | FIDFD_PEEK_FLAGS |
			    FIDFD_WAIT_FLAGS },
	[FIDFD_OP_WRITE] = { FIDFD_PUT_FLAGS, FIDFD_CQE_RMA | FIDFD_CQE_WRITE,
			     FIDFD_REC_WRITE, FIDFD_ROLE_WRITE },
	[FIDFD_OP_READ] = { FIDFD_TX_FLAGS, FIDFD_CQE_RMA | FIDFD_CQE_READ,
			    FIDFD_REC_READ, FIDFD_ROLE_READ },
	[FIDFD_OP_ATOMIC] = { FIDFD_PUT_FLAGS,
			      FIDFD_CQE_ATOMIC | FIDFD_CQE_WRITE,
			      FIDFD_REC_ATOMIC, FIDFD_ROLE_WRITE },
	[FIDFD_OP_FETCH_ATOMIC] = { FIDFD_PUT_FLAGS,
				    FIDFD_CQE_ATOMIC | FIDFD_CQE_READ,
				    FIDFD_REC_FETCH, FIDFD_ROLE_READ },
};

/* The lengths are cut so that their sum does not wrap. */
static int fidfd_ubuf_from_iov(struct fidfd_ubuf *ubuf,
			       const struct fidfd_iov *iov, u32 count)
{
	u32 i;

	if (count > FIDFD_MAX_IOV)
		return -EINVAL;
	ubuf->len = 0;
	ubuf->count = count;
	for (i = 0; i < count; i++) {
		ubuf->seg[i].addr = iov[i].addr;
		ubuf->seg[i].len = min_t(u64, iov[i].len, U64_MAX - ubuf->len);
		ubuf->seg[i].region = NULL;
		ubuf->len += ubuf->seg[i].len;
	}
	return 0;
}

static noinline_for_stack int
fidfd_ubuf_from_user_iov(struct fidfd_ubuf *ubuf, const struct fidfd_op *op)
{
	struct fidfd_iov iov[FIDFD_MAX_IOV];

	if (op->iov_count > FIDFD_MAX_IOV || op->buf.len)
		return -EINVAL;
	if (copy_from_user(iov, u64_to_user_ptr(op->buf.addr),
			   op->iov_count * sizeof(*iov)))
		return -EFAULT;
	return fidfd_ubuf_from_iov(ubuf, iov, op->iov_count);
}

/**
 * fidfd_ubuf_from_op() - describe an operation's local buffer
 * @ubuf: filled in
 * @op: from user space
 *
 * Context: The owner's thread, with no lock.
 * Return: 0, -EINVAL or -EFAULT.
 */
int fidfd_ubuf_from_op(struct fidfd_ubuf *ubuf, const struct fidfd_op *op)
{
	if (unlikely(op->iov_count))
		return fidfd_ubuf_from_user_iov(ubuf, op);
	fidfd_ubuf_set(ubuf, op->buf.addr, op->buf.len);
	return 0;
}

/**
 * fidfd_ubuf_copy_in() - copy all of a buffer that is being posted
 * @to: where
 * @ubuf: the buffer
 *
 * Context: The owner's thread, with no lock. May take page faults.
 * Return: 0 or -EFAULT.
 */
int fidfd_ubuf_copy_in(void *to, const struct fidfd_ubuf *ubuf)
{
	u32 i;

	for (i = 0; i < ubuf->count; to += ubuf->seg[i++].len)
		if (ubuf->seg[i].len &&
		    copy_from_user(to, u64_to_user_ptr(ubuf->seg[i].addr),
				   ubuf->seg[i].len))
			return -EFAULT;
	return 0;
}

static noinline_for_stack int fidfd_post_recv(struct fidfd_proto *proto,
					      const struct fidfd_op *op,
					      struct fidfd_deferral *d)
{
	struct fidfd_progress *progress = proto->conns.progress;
	struct fidfd_rx *rx = proto->own_rx;
	u32 peek = op->flags & FIDFD_PEEK_FLAGS;
	struct fidfd_recv *recv = NULL;
	struct fidfd_ubuf buf;
	int err;

	if (!rx)
		return -EBADFD;
	if (peek == FIDFD_OP_DISCARD ||
	    ((op->flags & FIDFD_OP_MULTI_RECV) &&
	     (peek || op->iov_count > 1 || (op->flags & FIDFD_OP_DEFERRED))))
		return -EINVAL;
	err = fidfd_ubuf_from_op(&buf, op);
	if (err)
		return err;

	fidfd_progress_lock(progress);
	fidfd_rx_read_ring(rx);
	if (fidfd_proto_is_closed(proto) || rx->error == -ENODEV)
		err = fidfd_proto_is_closed(proto) ? -EBADFD : -ENODEV;
	else if (rx->stalled || atomic_read(&rx->used) >= rx->depth)
		err = -EAGAIN;
	else
		recv = fidfd_recv_alloc(rx, op);
	if (!recv) {
		err = err ?: -ENOMEM;
	} else {
		recv->buf = buf;
		err = fidfd_recv_prepare(recv, op);
		if (!err && d)
			err = fidfd_deferral_arm(d, &recv->req, NULL, 0);
		else if (!err)
			fidfd_recv_post(recv);
		if (err)
			fidfd_req_drop(&recv->req);
	}
	fidfd_progress_unlock(progress);
	return err;
}

static __always_inline void fidfd_header_from_op(struct fidfd_header *hdr,
						 struct fidfd_proto *proto,
						 const struct fidfd_op *op,
						 u64 size)
{
	u32 order = op->opcode == FIDFD_OP_SEND ? FIDFD_EP_ORDER_SEND :
						  FIDFD_EP_ORDER_RMA;

	*hdr = (struct fidfd_header){
		.type = fidfd_opcodes[op->opcode].record,
		.size = size,
	};
	/* A field that is not in use may hold anything, and a near peer sees it. */
	if (op->flags & FIDFD_OP_TAGGED) {
		hdr->flags |= FIDFD_REC_F_TAGGED;
		hdr->tag = op->tag;
	}
	if (op->flags & FIDFD_OP_DATA) {
		hdr->flags |= FIDFD_REC_F_DATA;
		hdr->data = op->data;
	}
	if ((proto->flags & order) || (op->flags & FIDFD_OP_FENCE))
		hdr->flags |= FIDFD_REC_F_ORDERED;
}

static noinline int fidfd_tx_set_atomic(struct fidfd_tx *tx,
					const struct fidfd_op_extra *extra)
{
	struct fidfd_tx_atomic *atomic =
		kmalloc(sizeof(*atomic), GFP_KERNEL_ACCOUNT);
	struct fidfd_header *hdr = &tx->hdr;
	int err;

	if (!atomic)
		return -ENOMEM;
	tx->atomic = atomic;
	hdr->atomic_type = extra->atomic_type;
	hdr->atomic_op = extra->atomic_op;
	if (fidfd_ubuf_from_iov(&atomic->result, extra->result,
				extra->result_count) ||
	    fidfd_ubuf_from_iov(&atomic->compare, extra->compare,
				extra->compare_count))
		return -EINVAL;
	if (hdr->type == FIDFD_REC_FETCH && hdr->atomic_op == FIDFD_ATOMIC_READ)
		hdr->size = atomic->result.len;
	err = fidfd_header_check(hdr, tx->remote);
	if (err)
		return err;
	if ((hdr->type == FIDFD_REC_FETCH && atomic->result.len != hdr->size) ||
	    (hdr->atomic_op >= FIDFD_ATOMIC_CSWAP &&
	     atomic->compare.len != hdr->size))
		return -EINVAL;
	return 0;
}

static int fidfd_tx_set_remote(struct fidfd_tx *tx,
			       const struct fidfd_op_extra *extra)
{
	if (extra->remote_count > FIDFD_MAX_IOV)
		return -EINVAL;
	memcpy(tx->remote, extra->remote, sizeof(tx->remote));
	tx->hdr.remote_count = extra->remote_count;
	if (fidfd_header_is_atomic(&tx->hdr))
		return fidfd_tx_set_atomic(tx, extra);
	return fidfd_header_check(&tx->hdr, tx->remote);
}

/*
 * Copies an inject's payload, so that the buffer is free when the post returns.
 */
static int fidfd_tx_copy_in(struct fidfd_tx *tx)
{
	u64 payload = fidfd_header_payload(&tx->hdr);
	int err;

	if (tx->hdr.size > FIDFD_MAX_INJECT)
		return -EMSGSIZE;
	if (!payload)
		return 0;
	tx->copy = kmalloc(payload, GFP_KERNEL_ACCOUNT);
	if (!tx->copy)
		return -ENOMEM;
	tx->injected = payload;
	err = fidfd_ubuf_copy_in(tx->copy, &tx->buf);
	if (!err && payload > tx->hdr.size)
		err = fidfd_ubuf_copy_in(tx->copy + tx->hdr.size,
					 &tx->atomic->compare);
	return err;
}

static int fidfd_tx_build(struct fidfd_tx *tx, const struct fidfd_op *op,
			  const struct fidfd_op_extra *extra)
{
	const struct fidfd_opcode_info *info = &fidfd_opcodes[op->opcode];
	struct fidfd_cqe *cqe = &tx->req.comp.cqe;
	int err;

	err = fidfd_ubuf_from_op(&tx->buf, op);
	if (err)
		return err;
	if (tx->buf.len > FIDFD_BASE_MSG_SIZE &&
	    (tx->buf.len > FIDFD_MAX_MSG_SIZE ||
	     !(tx->req.proto->flags & FIDFD_EP_LARGE)))
		return -EMSGSIZE;
	fidfd_header_from_op(&tx->hdr, tx->req.proto, op, tx->buf.len);
	tx->req.flags = op->flags;
	tx->req.role = info->role;
	cqe->context = op->context;
	cqe->flags = info->cqe_flags;
	if (op->opcode == FIDFD_OP_SEND)
		cqe->flags |= op->flags & FIDFD_OP_TAGGED ? FIDFD_CQE_TAGGED :
							    FIDFD_CQE_MSG;
	else
		err = fidfd_tx_set_remote(tx, extra);

	if (err || !(op->flags & FIDFD_OP_INJECT))
		return err;
	/* With no completion to report, it need not wait for the device. */
	if (op->flags & FIDFD_OP_SILENT)
		tx->req.flags |= FIDFD_OP_INJECT_COMPLETE;
	return fidfd_tx_copy_in(tx);
}

static noinline struct fidfd_peer *fidfd_post_look_up(struct fidfd_proto *proto,
						      struct fidfd_av_view *av,
						      u64 index, u32 *uid)
{
	unsigned int seq = raw_seqcount_begin(&av->table->seq);
	struct fidfd_av_peer found;
	struct fidfd_peer *peer;

	if (fidfd_av_resolve(av, index, &found))
		return ERR_PTR(-ENOENT);
	peer = fidfd_peer_get(proto, &found.addr, found.context);
	if (!peer)
		return ERR_PTR(-ENOMEM);
	/* A datagram peer's user is not known, so it is not checked. */
	if (proto->conns.routes)
		return peer;

	/* The address was inserted after the peer had connected. */
	if (unlikely(found.uid == FIDFD_UID_NONE) &&
	    fidfd_conn_is_open(&peer->conn)) {
		fidfd_av_table_claim(av->table, &peer->conn.addr,
				     peer->conn.uid);
		found.uid = peer->conn.uid;
	}
	*uid = found.uid;
	if (found.uid != FIDFD_UID_NONE)
		proto->tx.last =
			(struct fidfd_last_peer){ peer, index, seq, found.uid };
	return peer;
}

/*
 * The peer that a transmit to @index goes to, or an ERR_PTR(). *@uid is the
 * user that the entry in the address vector is tied to, or FIDFD_UID_NONE.
 */
static __always_inline struct fidfd_peer *
fidfd_post_resolve(struct fidfd_proto *proto, u64 index, u32 *uid)
{
	const struct fidfd_last_peer *last = &proto->tx.last;
	struct fidfd_av_view *av;

	*uid = FIDFD_UID_NONE;
	if (unlikely(proto->state != FIDFD_EP_READY))
		return ERR_PTR(fidfd_ep_state_errno(proto->state));
	if (proto->connected)
		return fidfd_proto_only_peer(proto);
	if (!proto->tx.enabled)
		return ERR_PTR(-EBADFD);

	av = fidfd_proto_av(proto);
	if (!av)
		return ERR_PTR(-EDESTADDRREQ);
	if (!last->peer || last->index != index ||
	    read_seqcount_retry(&av->table->seq, last->seq) ||
	    !fidfd_conn_in_table(&last->peer->conn) ||
	    last->peer->conn.close_received)
		return fidfd_post_look_up(proto, av, index, uid);
	*uid = last->uid;
	return last->peer;
}

/* Starts what has been queued, and what earlier posts held back for more. */
static __always_inline void fidfd_post_xmit(struct fidfd_peer *peer, u32 flags,
					    u8 opcode, u64 size)
{
	struct fidfd_progress *progress = peer->proto->conns.progress;

	fidfd_progress_mark_active(progress);
	if (unlikely(!peer->conn.path)) {
		fidfd_conn_schedule(&peer->conn);
		if (!(flags & FIDFD_OP_MORE))
			fidfd_progress_flush_now(progress);
	} else if (flags & FIDFD_OP_MORE) {
		fidfd_peer_xmit(peer, true);
	} else {
		fidfd_autocork_xmit(peer, opcode, size);
	}
}

/* True for a plain inject, and for a small send that a lossless path could end. */
static bool fidfd_op_may_be_fast(const struct fidfd_proto *proto,
				 const struct fidfd_op *op)
{
	u32 flags = op->flags &
		    ~(FIDFD_OP_TAGGED | FIDFD_OP_DATA | FIDFD_OP_MORE |
		      FIDFD_OP_COMPLETION | FIDFD_OP_INJECT_COMPLETE);

	if (op->opcode != FIDFD_OP_SEND || op->iov_count ||
	    op->buf.len > FIDFD_MAX_INJECT)
		return false;
	return flags == (FIDFD_OP_INJECT | FIDFD_OP_SILENT) ||
	       (READ_ONCE(proto->tx.lossless) &&
		!(flags & ~(FIDFD_OP_INJECT | FIDFD_OP_TRANSMIT_COMPLETE)));
}

/* Remembers whether the next send is worth trying without a request. */
static bool fidfd_post_note_path(struct fidfd_peer *peer)
{
	bool lossless = peer->conn.path && READ_ONCE(peer->conn.path->lossless);

	WRITE_ONCE(peer->proto->tx.lossless, lossless);
	return lossless;
}

/* True if a send can complete at once: no earlier transmit is to complete first. */
static bool fidfd_post_may_complete(struct fidfd_peer *peer)
{
	struct fidfd_tx_ctx *tx = &peer->proto->tx;

	if (!fidfd_post_note_path(peer) || atomic_read(&tx->used))
		return false;
	if (unlikely(!tx->spare))
		tx->spare = fidfd_tx_alloc(peer->proto, GFP_KERNEL);
	return tx->spare;
}

/* Reports a send that has gone with no request. */
static void fidfd_post_complete(struct fidfd_proto *proto,
				const struct fidfd_op *op)
{
	const struct fidfd_cqe cqe = {
		.context = op->context,
		.flags = FIDFD_CQE_SEND |
			 (op->flags & FIDFD_OP_TAGGED ? FIDFD_CQE_TAGGED :
							FIDFD_CQE_MSG),
		.source = FIDFD_PEER_NONE,
	};
	bool wanted = (op->flags & FIDFD_OP_COMPLETION) ||
		      !(proto->selective & FIDFD_BIND_SEND);
	struct fidfd_tx *tx = proto->tx.spare;

	if (!wanted || !proto->tx_cq ||
	    likely(fidfd_cq_try_post(proto->tx_cq, &cqe))) {
		trace_fidfd_complete(proto->obj->id, &cqe);
		return;
	}
	proto->tx.spare = NULL;
	tx->req.comp.cqe = cqe;
	tx->req.flags = op->flags;
	tx->req.role = FIDFD_ROLE_NONE;
	fidfd_tx_admit(tx);
	fidfd_req_finish(&tx->req, 0);
}

/* Gives a small message to the peer itself, or else to a frame, if it can. */
static bool fidfd_post_small(struct fidfd_peer *peer, const struct fidfd_op *op)
{
	struct fidfd_path *path = peer->conn.path;
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_offer offer __uninitialized;
	bool taken;

	fidfd_header_from_op(&offer.hdr, proto, op, op->buf.len);
	offer.data = u64_to_user_ptr(op->buf.addr);
	taken = path && path->ops->offer &&
		fidfd_tx_is_next(peer, &offer.hdr) &&
		path->ops->offer(path, &offer, op->buf.len);
	if (!taken && !INDIRECT_CALL_1(proto->ops->inject, fidfd_tx_inject,
				       peer, &offer.hdr, offer.data)) {
		fidfd_post_xmit(peer, FIDFD_OP_MORE, FIDFD_OP_SEND,
				op->buf.len);
		return false;
	}

	if (!(op->flags & FIDFD_OP_SILENT))
		fidfd_post_complete(proto, op);
	proto->stats.sent++;
	proto->stats.sent_bytes += op->buf.len;
	if (proto->cntr[FIDFD_ROLE_SEND])
		fidfd_cntr_count(proto->cntr[FIDFD_ROLE_SEND], false);
	if (!taken) {
		fidfd_post_xmit(peer, op->flags, FIDFD_OP_SEND, op->buf.len);
		return true;
	}
	fidfd_conn_touch(&peer->conn);
	fidfd_progress_mark_active(proto->conns.progress);
	if (proto->tx_cq)
		fidfd_cq_flush(proto->tx_cq);
	if (!(op->flags & FIDFD_OP_MORE))
		fidfd_progress_flush_now(proto->conns.progress);
	return true;
}

/*
 * The fast path. If it returns false, the caller posts an ordinary transmit,
 * which also finds the error if there is one.
 */
static bool fidfd_post_fast(struct fidfd_proto *proto,
			    const struct fidfd_op *op)
{
	struct fidfd_progress *progress = proto->conns.progress;
	struct fidfd_peer *peer;
	bool sent = false;
	u32 uid;

	fidfd_autocork_lock(proto);
	peer = fidfd_post_resolve(proto, op->peer, &uid);
	if (!IS_ERR(peer) && uid == peer->conn.uid &&
	    ((op->flags & FIDFD_OP_SILENT) || fidfd_post_may_complete(peer)))
		sent = fidfd_post_small(peer, op);
	fidfd_progress_unlock(progress);
	return sent;
}

/* Direct RMA gains nothing by waiting. True if it has left nothing else to send. */
static bool fidfd_post_direct(struct fidfd_peer *peer, u32 flags)
{
	struct fidfd_progress *progress = peer->proto->conns.progress;
	struct fidfd_conn *conn = &peer->conn;
	u32 pending = conn->pending;

	if (!conn->path || !conn->path->grants || conn->close_pending ||
	    (flags & FIDFD_OP_MORE))
		return false;
	fidfd_tx_xmit(peer);
	if (conn->queued || conn->pending != pending || conn->path->open.buf ||
	    peer->tx.unposted)
		return false;
	fidfd_progress_mark_active(progress);
	fidfd_progress_flush_now(progress);
	return true;
}

static int fidfd_tx_submit(struct fidfd_tx *tx, const struct fidfd_op *op,
			   struct fidfd_deferral *d)
{
	struct fidfd_proto *proto = tx->req.proto;
	struct fidfd_peer *peer;
	int err;

	peer = fidfd_post_resolve(proto, op->peer, &tx->uid);
	if (IS_ERR(peer))
		return PTR_ERR(peer);
	err = proto->ops->check ? proto->ops->check(tx) : 0;
	err = err ?: fidfd_admit_check(peer, tx, d);
	if (!err && d)
		err = fidfd_deferral_arm(d, &tx->req, &peer->conn.addr,
					 peer->conn.ctx);
	if (err)
		return err;
	fidfd_tx_admit(tx);
	if (!d) {
		u64 size = tx->hdr.size;

		fidfd_post_note_path(peer);
		fidfd_tx_enqueue(peer, tx);
		if (op->opcode == FIDFD_OP_SEND ||
		    !fidfd_post_direct(peer, op->flags))
			fidfd_post_xmit(peer, op->flags, op->opcode, size);
	}
	return 0;
}

static int fidfd_post_tx(struct fidfd_proto *proto, const struct fidfd_op *op,
			 const struct fidfd_op_extra *extra,
			 struct fidfd_deferral *d)
{
	struct fidfd_progress *progress = proto->conns.progress;
	struct fidfd_tx *tx = fidfd_tx_alloc(proto, GFP_KERNEL);
	int err;

	if (!tx)
		return -ENOMEM;
	err = fidfd_tx_build(tx, op, extra);
	if (!err) {
		fidfd_autocork_lock(proto);
		err = fidfd_tx_submit(tx, op, d);
		/* Flush what earlier posts held back for this one. */
		if (err)
			fidfd_progress_flush_now(progress);
		fidfd_progress_unlock(progress);
	}
	if (err)
		fidfd_tx_free(tx);
	return err;
}

static int fidfd_post_request(struct fidfd_proto *proto,
			      const struct fidfd_op *op,
			      const struct fidfd_op_extra *extra,
			      struct fidfd_deferral *d)
{
	if (op->opcode == FIDFD_OP_RECV)
		return fidfd_post_recv(proto, op, d);
	return fidfd_post_tx(proto, op, extra, d);
}

/*
 * For RMA, atomics and triggered operations, which have a struct
 * fidfd_op_extra.
 */
static noinline_for_stack int fidfd_post_extra(struct fidfd_proto *proto,
					       const struct fidfd_op *op)
{
	struct fidfd_op_extra extra __uninitialized;
	struct fidfd_deferral *d;
	struct fidfd_cntr *cntr;
	int err;

	if (copy_from_user(&extra, u64_to_user_ptr(op->extra), sizeof(extra)))
		return -EFAULT;
	if (extra.reserved[0] | extra.reserved[1] | extra.reserved[2])
		return -EOPNOTSUPP;
	if (!(op->flags & FIDFD_WAIT_FLAGS))
		return fidfd_post_request(proto, op, &extra, NULL);
	if ((op->flags & FIDFD_WAIT_FLAGS) == FIDFD_WAIT_FLAGS)
		return -EINVAL;

	d = fidfd_deferral_create(proto, op, &extra);
	if (IS_ERR(d))
		return PTR_ERR(d);
	cntr = fidfd_deferral_hold(d);
	err = fidfd_post_request(proto, op, &extra, d);
	if (err)
		fidfd_deferral_destroy(d);
	else
		fidfd_trigger_run(cntr);
	fidfd_obj_put(fidfd_queue_obj(cntr));
	return err;
}

static int fidfd_post_op(struct fidfd_proto *proto, struct fidfd_op *op)
{
	u8 opcode = op->opcode;

	if (opcode >= ARRAY_SIZE(fidfd_opcodes) || op->reserved)
		return -EOPNOTSUPP;
	opcode = array_index_nospec(opcode, ARRAY_SIZE(fidfd_opcodes));
	op->opcode = opcode;
	if (op->flags & ~fidfd_opcodes[opcode].flags)
		return -EOPNOTSUPP;

	if (fidfd_op_may_be_fast(proto, op) && fidfd_post_fast(proto, op))
		return 0;
	if (opcode > FIDFD_OP_RECV || (op->flags & FIDFD_WAIT_FLAGS))
		return fidfd_post_extra(proto, op);
	return fidfd_post_request(proto, op, NULL, NULL);
}

static void fidfd_post_flush(struct fidfd_proto *proto)
{
	struct fidfd_progress *progress = proto->conns.progress;

	fidfd_progress_lock(progress);
	if (proto->own_rx)
		fidfd_rx_read_ring(proto->own_rx);
	fidfd_progress_flush_now(progress);
	fidfd_progress_unlock(progress);
}

/**
 * fidfd_post_batch() - post operations from user space, in order
 * @proto: the endpoint
 * @cmd: where the operations are, and how many
 *
 * At most FIDFD_MAX_BATCH are taken, and all but the last as if they had
 * FIDFD_OP_MORE. An empty batch only reads the receive ring and flushes corked
 * frames.
 *
 * Context: Process context. Takes the progress lock.
 * Return: How many were posted, or a negative errno if the first one failed.
 */
long fidfd_post_batch(struct fidfd_proto *proto, const struct fidfd_post *cmd)
{
	const struct fidfd_op __user *ops = u64_to_user_ptr(cmd->ops);
	u32 count = min_t(u32, cmd->count, FIDFD_MAX_BATCH);
	struct fidfd_op op __uninitialized;
	int err = 0;
	u32 done;

	for (done = 0; done < count; done++) {
		err = -EFAULT;
		if (copy_from_user(&op, &ops[done], sizeof(op)))
			break;
		if (done + 1 < count)
			op.flags |= FIDFD_OP_MORE;
		trace_fidfd_post(proto->obj->id, &op);
		err = fidfd_post_op(proto, &op);
		if (err)
			break;
	}
	/* Flush a batch that did not end in a transmit. */
	if (!count ||
	    (done && count > 1 && (err || op.opcode == FIDFD_OP_RECV)))
		fidfd_post_flush(proto);
	return done ? (long)done : err;
}

static bool fidfd_post_cancel_tx(struct fidfd_proto *proto, u64 context)
{
	struct fidfd_peer *peer;

	list_for_each_entry(peer, &proto->conns.all, conn.node)
		if (fidfd_tx_cancel(peer, context))
			return true;
	return false;
}

/**
 * fidfd_post_cancel() - cancel one operation that has not started
 * @proto: the endpoint
 * @context: the context that it was posted with
 *
 * Receives are searched first, then operations that wait for a counter, then
 * queued transmits. The operation completes with ECANCELED.
 *
 * Context: Process context. Takes the progress lock.
 * Return: 0, or -ENOENT if none was found.
 */
int fidfd_post_cancel(struct fidfd_proto *proto, u64 context)
{
	struct fidfd_progress *progress = proto->conns.progress;
	bool found;

	fidfd_progress_lock(progress);
	found = (proto->rx && fidfd_rx_cancel(proto->rx, context)) ||
		fidfd_deferrals_cancel(proto, context) ||
		fidfd_post_cancel_tx(proto, context);
	fidfd_proto_flush(proto);
	fidfd_progress_unlock(progress);
	return found ? 0 : -ENOENT;
}

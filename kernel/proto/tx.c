// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The life of a transmit: a send, RMA or atomic that we initiate. post.c builds
 * it, and it waits in its peer's queue until there is credit and room in a
 * frame for its record. An eager message that asks for no answer then ends
 * here.
 *
 * Any other goes on in rndv_tx.c. The two files call each other because they
 * are halves of one state machine: the record written here carries the first
 * RTS, and every transmit ends in fidfd_tx_finish(). The same holds for direct.c,
 * which takes the reads and writes that need no record.
 */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "compat.h"
#include "proto/admit.h"
#include "proto/direct.h"
#include "proto/order_tx.h"
#include "proto/push.h"
#include "proto/rndv_tx.h"
#include "proto/tx.h"

/* The most that a record has in place of a payload: an extension and an RTS. */
#define FIDFD_TRANSFER_HEAD \
	(sizeof(struct fidfd_wire_ext) + sizeof(struct fidfd_wire_rts))

struct kmem_cache *fidfd_tx_cache;

static struct fidfd_tx *to_tx(struct fidfd_completion *comp)
{
	return container_of(comp, struct fidfd_tx, req.comp);
}

/**
 * fidfd_tx_free() - free a transmit that is not counted against the depth
 * @tx: the transmit
 *
 * Context: Needs no lock. May sleep if @tx still has a copy of its payload.
 */
void fidfd_tx_free(struct fidfd_tx *tx)
{
	if (unlikely(tx->copy || tx->atomic)) {
		kvfree(tx->copy);
		kfree(tx->atomic);
	}
	fidfd_alloc_cache_put(&tx->req.proto->tx.cache, fidfd_tx_cache, tx);
}

/*
 * Its completion is in the ring or dropped, which makes room for another post.
 */
static void fidfd_tx_release(struct fidfd_completion *comp)
{
	struct fidfd_tx *tx = to_tx(comp);
	struct fidfd_proto *proto = tx->req.proto;

	fidfd_tx_free(tx);
	if (atomic_dec_return(&proto->tx.used) == proto->tx.depth - 1)
		wake_up_poll(&proto->wait, EPOLLOUT | EPOLLWRNORM);
}

/**
 * fidfd_tx_alloc() - allocate a transmit
 * @proto: the endpoint
 * @gfp: allocation flags
 *
 * Context: Needs no lock. May sleep.
 * Return: The transmit, with @buf not yet set, or NULL.
 */
struct fidfd_tx *fidfd_tx_alloc(struct fidfd_proto *proto, gfp_t gfp)
{
	struct fidfd_tx *tx =
		fidfd_alloc_cache_get(&proto->tx.cache, fidfd_tx_cache, gfp);

	if (!tx)
		return NULL;
	memset(tx, 0, offsetof(struct fidfd_tx, buf));
	tx->req.proto = proto;
	tx->req.comp.cqe.source = FIDFD_PEER_NONE;
	tx->req.comp.release = fidfd_tx_release;
	tx->xfer.step = fidfd_tx_step;
	tx->uid = FIDFD_UID_NONE;
	INIT_LIST_HEAD(&tx->xfer.node);
	INIT_LIST_HEAD(&tx->xfer.mrs);
	INIT_LIST_HEAD(&tx->undelivered);
	return tx;
}

/**
 * fidfd_tx_admit() - count a transmit against its endpoint's limits
 * @tx: a transmit that fidfd_admit_check() has accepted
 *
 * From here on it must end by fidfd_tx_finish(), or by fidfd_tx_discard() and
 * fidfd_req_drop().
 *
 * Context: The progress lock.
 */
void fidfd_tx_admit(struct fidfd_tx *tx)
{
	struct fidfd_proto *proto = tx->req.proto;

	fidfd_proto_assert_locked(proto);
	atomic_inc(&proto->tx.used);
	proto->tx.injected += tx->injected;
}

/**
 * fidfd_tx_enqueue() - add a transmit to its peer's queue
 * @peer: the peer
 * @tx: an admitted transmit
 *
 * The caller then runs fidfd_peer_xmit(), or schedules the connection.
 *
 * Context: The progress lock.
 */
void fidfd_tx_enqueue(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	struct fidfd_proto *proto = peer->proto;

	fidfd_proto_assert_locked(proto);
	tx->xfer.peer = peer;
	tx->since = jiffies;
	list_add_tail(&tx->all, &peer->tx.ops);
	list_add_tail(&tx->node, &peer->tx.queue);
	tx->seq = peer->tx.seq++;
	if (tx->hdr.size <= FIDFD_EAGER_MAX)
		peer->tx.hurry = tx->seq;
	peer->conn.queued++;
	peer->conn.pending++;
	proto->tx.pending++;
	peer->tx.injected += tx->injected;
	if (!(tx->req.flags & FIDFD_OP_SILENT))
		fidfd_req_keep_order(&tx->req, &proto->tx.order);
}

/* Takes @tx off the undelivered list. The next may have waited only for that. */
static void fidfd_tx_delivered(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	list_del(&tx->undelivered);
	tx = list_first_entry_or_null(&peer->tx.undelivered, struct fidfd_tx,
				      undelivered);
	if (tx && tx->answered)
		fidfd_xfer_wake(&tx->xfer);
}

/**
 * fidfd_tx_discard() - unlink a transmit and free its buffers
 * @tx: an admitted transmit, with no MR exported
 *
 * The request itself remains, for the caller to finish or drop.
 *
 * Context: The progress lock.
 */
void fidfd_tx_discard(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;

	fidfd_proto_assert_locked(tx->req.proto);
	if (peer) {
		if (unlikely(!list_empty(&tx->undelivered)))
			fidfd_tx_delivered(peer, tx);
		if (tx->hdr.type != FIDFD_REC_SEND && tx->started)
			fidfd_direct_end(tx);
		peer->tx.transfers -= tx->transfer;
		if (unlikely(fidfd_header_is_pushed(&tx->hdr)))
			fidfd_push_end(peer);
		peer->conn.queued -= fidfd_tx_in_queue(tx);
		if (!list_empty(&tx->node))
			list_del(&tx->node);
		list_del(&tx->all);
		if (!list_empty(&tx->xfer.node))
			list_del(&tx->xfer.node);
		fidfd_xfer_cancel_fault(&tx->xfer);
		if (tx->has_id)
			xa_erase(&peer->tx.ids, tx->hdr.id);
	}
	fidfd_bounce_free(&tx->bounce);
	/* kvfree() may sleep, and ->release() may run under a CQ's spinlock. */
	if (tx->copy)
		kvfree(tx->copy);
	tx->copy = NULL;
	fidfd_admit_release(tx);
}

/**
 * fidfd_tx_finish() - end a transmit and report its result
 * @tx: an admitted transmit, with no MR exported
 * @err: 0 or a negative errno
 *
 * @tx may be freed at once. The caller wakes the readers of the CQs, with
 * fidfd_proto_flush().
 *
 * Context: The progress lock.
 */
void fidfd_tx_finish(struct fidfd_tx *tx, int err)
{
	struct fidfd_proto *proto = tx->req.proto;
	bool awaited = tx->awaited;

	fidfd_proto_assert_locked(proto);
	if (!err && tx->hdr.type == FIDFD_REC_SEND) {
		proto->stats.sent++;
		proto->stats.sent_bytes += tx->hdr.size;
	} else if (!err) {
		proto->stats.rma++;
		proto->stats.rma_bytes += tx->hdr.size;
	}
	if (unlikely(err || tx->abort.fenced) && tx->xfer.peer)
		fidfd_order_tx_end(tx, err);
	fidfd_tx_discard(tx);
	fidfd_req_finish(&tx->req, err);
	fidfd_proto_unawait(proto, &awaited);
}

static int fidfd_tx_read_ubuf(struct fidfd_tx *tx,
			      const struct fidfd_ubuf *ubuf, void *to)
{
	int err = fidfd_ubuf_read(tx->req.proto->mem, ubuf, 0, to, ubuf->len);

	if (unlikely(err))
		fidfd_xfer_accessed(&tx->xfer, err, ubuf, 0, ubuf->len, false);
	return err;
}

/**
 * fidfd_tx_gather() - copy a transmit's whole payload
 * @tx: the transmit
 * @to: where to put it
 * @payload: its length, from fidfd_header_payload()
 *
 * Context: The progress lock.
 * Return: 0, or non-zero if @tx waits for a page fault or has failed; its
 * xfer.err tells which.
 */
int fidfd_tx_gather(struct fidfd_tx *tx, void *to, u32 payload)
{
	int err;

	fidfd_proto_assert_locked(tx->req.proto);
	if (!payload)
		return 0;
	if (tx->copy) {
		/* This counts its copying in too, which had no lock. */
		fidfd_count_copy(tx->req.proto, 2 * payload);
		memcpy(to, tx->copy, payload);
		return 0;
	}
	err = fidfd_tx_read_ubuf(tx, &tx->buf, to);
	if (!err && payload > tx->hdr.size)
		err = fidfd_tx_read_ubuf(tx, &tx->atomic->compare,
					 to + tx->hdr.size);
	if (!err)
		fidfd_count_copy(tx->req.proto, payload);
	return err;
}

/*
 * Copies the payload into the kernel. Once a record is written its payload must
 * follow, so any page fault has to be taken before that.
 */
static int fidfd_tx_keep_copy(struct fidfd_tx *tx, u32 payload)
{
	void *copy;

	if (tx->copy)
		return 0;
	copy = kvmalloc(payload, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!copy) {
		fidfd_xfer_fail(&tx->xfer, -ENOMEM);
		return -ENOMEM;
	}
	if (fidfd_tx_gather(tx, copy, payload)) {
		kvfree(copy);
		return -EFAULT;
	}
	tx->copy = copy;
	return 0;
}

static bool fidfd_tx_needs_answer(const struct fidfd_tx *tx, bool eager)
{
	const struct fidfd_peer *peer = tx->xfer.peer;
	u32 levels = FIDFD_OP_DELIVERY_COMPLETE;

	/*
	 * On iWARP the device's completion only means that TCP has the bytes.
	 */
	if (peer->conn.path->local_acks)
		levels |= FIDFD_OP_TRANSMIT_COMPLETE;
	return !eager || tx->hdr.type != FIDFD_REC_SEND ||
	       (tx->req.flags & levels) ||
	       fidfd_tx_may_be_aborted(peer, &tx->hdr);
}

static int fidfd_tx_alloc_id(struct fidfd_tx *tx)
{
	int err;

	if (tx->has_id)
		return 0;
	err = xa_alloc(&tx->xfer.peer->tx.ids, &tx->hdr.id, tx,
		       XA_LIMIT(0, FIDFD_MAX_IDS - 1), GFP_KERNEL_ACCOUNT);
	if (err)
		fidfd_xfer_fail(&tx->xfer, -ENOMEM);
	tx->has_id = !err;
	return err;
}

/* Commits an operation's record, and spends one count and @bytes of credit. */
static __always_inline void fidfd_tx_commit(struct fidfd_peer *peer,
					    struct fidfd_rec *rec,
					    const struct fidfd_header *hdr,
					    u32 len, u32 bytes)
{
	fidfd_rec_commit(&peer->conn, rec, hdr->type, hdr->flags, hdr->id, len);
	if (hdr->type == FIDFD_REC_SEND &&
	    len >= hdr->size + fidfd_header_len(hdr) &&
	    (hdr->flags & ~FIDFD_BARE_FLAGS) == FIDFD_REC_F_EAGER)
		fidfd_path_may_bare(peer->conn.path, rec, len,
				    sizeof(struct fidfd_rec_op), hdr->flags);
	if (hdr->flags & FIDFD_REC_F_ANSWER)
		fidfd_path_urge(peer->conn.path);
	peer->tx.credit--;
	peer->tx.credit_bytes -= bytes;
	fidfd_conn_touch(&peer->conn);
}

/* True for a medium message that is to complete even if no receive is posted. */
static bool fidfd_tx_frees_buffer_unmatched(const struct fidfd_tx *tx)
{
	u32 most = tx->req.proto->flags & FIDFD_EP_BUFFERED ? FIDFD_PULL_MAX :
							      0;

	if (fidfd_tx_ends_when_copied(tx))
		most = FIDFD_PUSH_MAX;
	return tx->hdr.size <= most &&
	       !(tx->req.flags & FIDFD_OP_MATCH_COMPLETE) &&
	       !fidfd_header_is_pushed(&tx->hdr) &&
	       fidfd_conn_has_ext(&tx->xfer.peer->conn);
}

/* Adds what only an operation without an eager payload has. */
static void fidfd_tx_describe_transfer(struct fidfd_peer *peer,
				       struct fidfd_tx *tx,
				       const struct fidfd_rts *rts)
{
	struct fidfd_header *hdr = &tx->hdr;
	bool small = hdr->size <= FIDFD_EAGER_MAX;

	if (rts->len)
		hdr->flags |= FIDFD_REC_F_RTS |
			      (rts->copy ? FIDFD_REC_F_COPY : 0);
	if (hdr->type != FIDFD_REC_SEND) {
		tx->transfer = !small || hdr->type != FIDFD_REC_READ;
		peer->tx.transfers += tx->transfer;
	} else if (small && !(tx->req.flags & FIDFD_OP_MATCH_COMPLETE)) {
		if (fidfd_conn_has_ext(&peer->conn))
			hdr->ext = FIDFD_EXT_PULL;
		if (tx->req.flags & FIDFD_OP_INJECT)
			list_add_tail(&tx->undelivered, &peer->tx.undelivered);
	} else if (fidfd_tx_frees_buffer_unmatched(tx)) {
		hdr->ext = FIDFD_EXT_PULL;
	}
	if (hdr->ext || upper_32_bits(hdr->size))
		hdr->flags |= FIDFD_REC_F_EXT;
}

/* True if the rest of a payload is to go in the next frame, to fill this one up. */
static bool fidfd_tx_splits(const struct fidfd_tx *tx, u32 len)
{
	const struct fidfd_path *path = tx->xfer.peer->conn.path;

	/* A message would lose the receiver's fast path. */
	return tx->hdr.type == FIDFD_REC_WRITE && path->open.buf &&
	       len > fidfd_path_room(path) &&
	       fidfd_path_room(path) >= FIDFD_FRAME_SIZE / 8;
}

/*
 * Writes the record and sets @tx->started. It stays clear if the frame has no
 * room, if @tx waits for a page fault or to be pushed, or if it has failed.
 */
static void fidfd_tx_write_record(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	struct fidfd_header *hdr = &tx->hdr;
	u64 payload = fidfd_header_payload(hdr);
	u32 head = fidfd_header_len(hdr);
	bool eager =
		hdr->type != FIDFD_REC_READ &&
		payload <= min_t(u32, peer->tx.credit_bytes, FIDFD_EAGER_MAX) &&
		!(hdr->type == FIDFD_REC_SEND &&
		  (tx->req.flags & FIDFD_OP_MATCH_COMPLETE));
	bool in_one_frame = eager && head + payload <= FIDFD_FRAME_PAYLOAD &&
			    !fidfd_tx_splits(tx, head + payload);
	enum fidfd_push_choice push = FIDFD_PUSH_NO;
	struct fidfd_rts rts = {};
	struct fidfd_rec *rec;

	if (!eager && hdr->size > FIDFD_EAGER_MAX &&
	    fidfd_conn_has_bulk(&peer->conn)) {
		push = fidfd_push_choose(tx);
		if (push == FIDFD_PUSH_WAIT)
			return;
	}
	if (((eager && !in_one_frame) ||
	     (!eager && fidfd_header_is_atomic(hdr))) &&
	    fidfd_tx_keep_copy(tx, payload))
		return;
	rec = fidfd_rec_reserve(&peer->conn,
				head + (in_one_frame ? payload :
						       FIDFD_TRANSFER_HEAD));
	if (!rec || (fidfd_tx_needs_answer(tx, eager) && fidfd_tx_alloc_id(tx)))
		return;
	if (in_one_frame && fidfd_tx_gather(tx, (void *)rec + head, payload))
		return;
	if (unlikely(push == FIDFD_PUSH_YES))
		fidfd_push_begin(tx, &rts);
	else if ((!eager || hdr->type == FIDFD_REC_FETCH) &&
		 fidfd_tx_first_rts(tx, eager ? NULL : &rts))
		return;
	if (unlikely(push == FIDFD_PUSH_LATER))
		fidfd_path_widen(peer->conn.path);

	if (tx->has_id)
		hdr->flags |= FIDFD_REC_F_ANSWER;
	else if (!fidfd_tx_ends_when_copied(tx))
		hdr->id = FIDFD_ID_COMPLETES;
	if (eager) {
		hdr->flags |= FIDFD_REC_F_EAGER;
	} else {
		fidfd_tx_describe_transfer(peer, tx, &rts);
		head = fidfd_header_len(hdr);
	}
	if (unlikely(!list_empty(&peer->tx.undelivered)) &&
	    (tx->req.flags & FIDFD_OP_DELIVERY_COMPLETE))
		list_move_tail(&tx->undelivered, &peer->tx.undelivered);
	fidfd_header_encode(rec, hdr, tx->remote, &rts);
	fidfd_tx_commit(peer, rec, hdr, head + (in_one_frame ? payload : 0),
			eager || push == FIDFD_PUSH_YES ? payload : 0);
	tx->started = true;
	peer->tx.rma += hdr->type != FIDFD_REC_SEND;
	if (eager && !in_one_frame)
		tx->end = payload;
}

static void fidfd_tx_start(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	tx->xfer.err = fidfd_tx_check_peer(tx);
	if (unlikely(tx->xfer.err == -EACCES))
		tx->req.comp.cqe.denial = FIDFD_DENIED_USER;
	if (likely(!tx->xfer.err) &&
	    !(peer->conn.path->grants && fidfd_direct_start(tx)))
		fidfd_tx_write_record(peer, tx);
}

/*
 * The record and any eager payload are in frames, so @tx leaves the queue. It
 * ends now, or waits for the target's answer or for the device.
 */
static void fidfd_tx_written(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	peer->conn.queued--;
	list_del_init(&tx->node);
	if (unlikely(tx->abort.fenced))
		fidfd_order_pass_marks(tx);
	if (tx->hdr.flags & FIDFD_REC_F_ANSWER) {
		if (tx->answered || tx->xfer.err)
			fidfd_xfer_wake(&tx->xfer);
		else if (tx->pos < tx->end || tx->chunks.ahead)
			fidfd_xfer_queue_bulk(&tx->xfer);
	} else if (fidfd_tx_ends_when_copied(tx)) {
		fidfd_tx_finish(tx, 0);
	} else {
		tx->frame = fidfd_path_signal(peer->conn.path);
		list_add_tail(&tx->node, &peer->tx.sent);
	}
}

static bool fidfd_tx_may_start(struct fidfd_peer *peer, struct fidfd_tx *tx)
{
	return fidfd_conn_is_open(&peer->conn) && peer->tx.credit &&
	       !tx->xfer.fault_wait &&
	       (!fidfd_tx_has_fence(tx) ||
		list_is_first(&tx->all, &peer->tx.ops));
}

/**
 * fidfd_tx_xmit() - start a peer's queued transmits, in order
 * @peer: the peer
 *
 * Stops at the first that must wait: for the connection, credit, a fence, a
 * page fault or room in a frame.
 *
 * Context: The progress lock.
 */
void fidfd_tx_xmit(struct fidfd_peer *peer)
{
	struct fidfd_tx *tx;

	fidfd_proto_assert_locked(peer->proto);
	while ((tx = list_first_entry_or_null(&peer->tx.queue, struct fidfd_tx,
					      node))) {
		if (unlikely(fidfd_tx_is_aborted(tx))) {
			if (fidfd_order_tx_abort(tx))
				return;
			fidfd_tx_finish(tx, -ECANCELED);
			continue;
		}
		if (!tx->started && !tx->xfer.err &&
		    fidfd_tx_may_start(peer, tx))
			fidfd_tx_start(peer, tx);
		if (!tx->started) {
			if (!tx->xfer.err)
				return;
			fidfd_tx_finish(tx, tx->xfer.err);
			continue;
		}
		if (fidfd_tx_in_queue(tx) &&
		    fidfd_xfer_stream(&tx->xfer, FIDFD_REC_MORE, 0, NULL,
				      tx->copy, &tx->pos, tx->end))
			return;
		fidfd_tx_written(peer, tx);
	}
}

/**
 * fidfd_tx_inject() - copy a small message straight into the open frame
 * @peer: the peer
 * @hdr: the operation's header
 * @data: the payload; a page that is not present is not faulted in
 *
 * Such a message has ended once it is copied, so it needs no request.
 *
 * Context: The progress lock.
 * Return: True if it is in the frame. Otherwise nothing was sent, and the
 * caller posts it as an ordinary transmit.
 */
bool fidfd_tx_inject(struct fidfd_peer *peer, struct fidfd_header *hdr,
		     const void __user *data)
{
	u32 head = fidfd_header_len(hdr);
	struct fidfd_rec *rec;
	unsigned long missed;

	fidfd_proto_assert_locked(peer->proto);
	if (!fidfd_tx_is_next(peer, hdr) || !peer->tx.credit ||
	    hdr->size > peer->tx.credit_bytes)
		return false;
	rec = fidfd_rec_reserve(&peer->conn, head + hdr->size);
	if (!rec || !fidfd_frame_holds((void *)rec + head, hdr->size))
		return false;
	pagefault_disable();
	missed = fidfd_copy_from_user((void *)rec + head, data, hdr->size);
	pagefault_enable();
	if (missed)
		return false;

	fidfd_count_copy(peer->proto, hdr->size);
	hdr->flags |= FIDFD_REC_F_EAGER;
	fidfd_header_encode(rec, hdr, NULL, NULL);
	fidfd_tx_commit(peer, rec, hdr, head + hdr->size, hdr->size);
	return true;
}

/**
 * fidfd_tx_reap() - finish the sends whose frames the device has completed
 * @peer: the peer
 *
 * Context: The progress lock.
 */
void fidfd_tx_reap(struct fidfd_peer *peer)
{
	struct fidfd_tx *tx, *next;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry_safe(tx, next, &peer->tx.sent, node) {
		if (!fidfd_path_frame_done(peer->conn.path, tx->frame))
			break;
		fidfd_tx_finish(tx, 0);
	}
}

/**
 * fidfd_tx_cancel() - cancel the oldest queued transmit with a context
 * @peer: the peer
 * @context: the context that it was posted with
 *
 * One that has started, or that is FIDFD_OP_SILENT, cannot be cancelled.
 *
 * Context: The progress lock.
 * Return: True if one was cancelled.
 */
bool fidfd_tx_cancel(struct fidfd_peer *peer, u64 context)
{
	struct fidfd_tx *tx;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry(tx, &peer->tx.queue, node) {
		if (!tx->started && tx->req.comp.cqe.context == context &&
		    !(tx->req.flags & FIDFD_OP_SILENT)) {
			fidfd_tx_finish(tx, -ECANCELED);
			fidfd_conn_schedule(&peer->conn);
			return true;
		}
	}
	return false;
}

/**
 * fidfd_tx_fail_queue() - fail the transmits that have not started
 * @peer: the peer
 * @err: a negative errno
 *
 * Context: The progress lock.
 */
void fidfd_tx_fail_queue(struct fidfd_peer *peer, int err)
{
	struct fidfd_tx *tx, *next;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry_safe(tx, next, &peer->tx.queue, node)
		if (!tx->started)
			fidfd_tx_finish(tx, err);
}

/*
 * True if @tx may go on after its endpoint is quiesced. Injected data is in the
 * kernel and needs no owner, but a completion that is due cannot be put off.
 */
static bool fidfd_tx_may_linger(const struct fidfd_tx *tx)
{
	return (tx->req.flags & FIDFD_OP_INJECT) && !fidfd_tx_reads(tx) &&
	       (fidfd_proto_is_closed(tx->req.proto) ||
		(tx->req.flags & FIDFD_OP_SILENT));
}

/**
 * fidfd_tx_close() - wind up a peer's transmits when the endpoint is quiesced
 * @peer: the peer
 * @err: what they fail with
 *
 * Injects that owe no completion go on. Other transmits fail if they have not
 * started. Quiescing waits for those that have started and still use the
 * owner's memory or owe a completion; a rendezvous among them is told to stop.
 *
 * Context: The progress lock.
 */
void fidfd_tx_close(struct fidfd_peer *peer, int err)
{
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_tx *tx, *next;

	fidfd_proto_assert_locked(proto);
	list_for_each_entry_safe(tx, next, &peer->tx.ops, all) {
		bool eager = tx->hdr.flags & FIDFD_REC_F_EAGER;

		if (fidfd_tx_may_linger(tx))
			continue;
		if (!tx->started) {
			fidfd_tx_finish(tx, err);
			continue;
		}
		/* All of it is in the kernel, and nobody wants its report. */
		if (eager && !fidfd_tx_reads(tx) &&
		    fidfd_proto_is_closed(proto))
			continue;

		fidfd_proto_await(proto, &tx->awaited);
		if (tx->due || tx->bounce.data || (!eager && !tx->answered))
			fidfd_xfer_fail(&tx->xfer, err);
		if (tx->xfer.err || tx->answered)
			fidfd_xfer_ready(&tx->xfer);
	}
}

/**
 * fidfd_tx_lost() - end the transmits that had started on a lost path
 * @peer: the peer
 * @err: what they fail with
 *
 * The path's MRs have gone with it. A transmit that already has its answer is
 * left to complete with that, and one that has not started stays queued.
 *
 * Context: The progress lock.
 */
void fidfd_tx_lost(struct fidfd_peer *peer, int err)
{
	struct fidfd_tx *tx, *next;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry_safe(tx, next, &peer->tx.ops, all) {
		if (!tx->started)
			continue;
		fidfd_xfer_forget_mrs(&tx->xfer);
		tx->torn = false;
		if (tx->answered && !fidfd_tx_in_queue(tx))
			fidfd_xfer_ready(&tx->xfer);
		else
			fidfd_tx_finish(tx, tx->xfer.err ?: err);
	}
}

/**
 * fidfd_tx_peer_closed() - end the aborted transmits to a peer that has
 * closed
 * @peer: the peer
 *
 * Their headers must not reach a later endpoint with the same name, where they
 * would fail its receives.
 *
 * Context: The progress lock.
 */
void fidfd_tx_peer_closed(struct fidfd_peer *peer)
{
	struct fidfd_tx *tx, *next;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry_safe(tx, next, &peer->tx.queue, node) {
		if (fidfd_tx_is_aborted(tx))
			fidfd_tx_finish(tx, -ECANCELED);
		else
			fidfd_order_pass_marks(tx);
	}
}

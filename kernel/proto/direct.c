// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Direct RMA: a read or a write of a pinned region, which we post to the device
 * ourselves. It has no record, and the target's module never sees it. So the orders
 * that a target would keep are kept here, before a transmit starts.
 *
 * The peer's device keeps a QP's work requests in order, except that anything but
 * another READ may overtake a READ.
 */
#include "conn/replay.h"
#include "proto/direct.h"
#include "proto/rndv_tx.h"
#include "proto/tx.h"

/* The least MTU. A device takes or refuses each packet whole. */
#define FIDFD_ONE_PACKET 256

static struct fidfd_tx *to_direct(struct fidfd_xfer *xfer)
{
	return container_of(xfer, struct fidfd_tx, xfer);
}

/*
 * A WRITE is acknowledged before its bytes must have left the peer's adapter. To
 * know that they are in memory, its last byte is read back.
 */
static bool fidfd_direct_reads_back(const struct fidfd_tx *tx)
{
	return tx->hdr.type == FIDFD_REC_WRITE &&
	       (tx->req.flags & FIDFD_OP_DELIVERY_COMPLETE);
}

/* True if the key and the path allow all that @tx needs. */
static bool fidfd_direct_is_granted(const struct fidfd_tx *tx)
{
	u16 grants = tx->xfer.peer->conn.path->grants;
	u64 key;

	if (fidfd_header_is_atomic(&tx->hdr) ||
	    (tx->hdr.flags & FIDFD_REC_F_DATA) || tx->hdr.remote_count != 1 ||
	    !tx->hdr.size || tx->direct.barred)
		return false;
	key = tx->remote->key;
	if (key >= FIDFD_KEY_UNPINNED)
		return false;
	if (tx->hdr.type == FIDFD_REC_WRITE) {
		if ((key & FIDFD_KEY_NO_WRITE) ||
		    !(grants & FIDFD_WIRE_GRANTS_WRITE))
			return false;
		if (!fidfd_direct_reads_back(tx))
			return true;
	}
	return !(key & FIDFD_KEY_NO_READ) && (grants & FIDFD_WIRE_GRANTS_READ);
}

/* True if it must follow something that the peer's module may not have done yet. */
static bool fidfd_direct_would_overtake(const struct fidfd_tx *tx)
{
	const struct fidfd_peer *peer = tx->xfer.peer;
	const struct fidfd_conn *conn = &peer->conn;

	if (conn->path->held ||
	    (peer->tx.rma && (tx->hdr.flags & FIDFD_REC_F_ORDERED)))
		return true;
	if (!fidfd_tx_has_fence(tx) &&
	    !(peer->proto->flags & FIDFD_EP_ORDER_AFTER_SEND) &&
	    !(tx->req.flags & FIDFD_OP_DELIVERY_COMPLETE))
		return false;
	return conn->path->open.buf || fidfd_conn_is_unconfirmed(conn) ||
	       !list_empty(&peer->tx.undelivered);
}

static void fidfd_direct_finish(struct fidfd_tx *tx)
{
	/* A cancellation that comes too late cancels nothing. */
	int err = tx->answered ? 0 : tx->xfer.err;

	tx->req.proto->stats.rma_direct += !err;
	fidfd_tx_finish(tx, err);
}

static void fidfd_direct_mr_done(struct fidfd_mr *mr)
{
	struct fidfd_tx *tx = to_direct(mr->owner);

	tx->direct.acked += mr->chunk.len;
	if (tx->hdr.type == FIDFD_REC_WRITE && tx->direct.acked == tx->end)
		tx->answered = true;
	/* Most writes have only this one, and need no further step. */
	if (tx->answered && list_is_singular(&tx->xfer.mrs) &&
	    fidfd_xfer_put_mr(mr))
		fidfd_direct_finish(tx);
	else
		fidfd_xfer_ready(&tx->xfer);
}

static void fidfd_direct_add_mr(struct fidfd_tx *tx, struct fidfd_mr *mr)
{
	fidfd_xfer_add_mr(&tx->xfer, mr, tx->xfer.peer->conn.path, tx->pos);
	mr->done = fidfd_direct_mr_done;
	tx->pos += mr->chunk.len;
}

/*
 * The next three post the bytes from @tx->pos on, or some of them. They return 0;
 * -EINPROGRESS if the path is full; -ENOBUFS if they cannot do it; or -EAGAIN if @tx
 * now waits for a page fault, or has failed.
 */
static int fidfd_direct_post_copy(struct fidfd_tx *tx)
{
	const struct fidfd_rma_iov *remote = tx->remote;
	struct fidfd_path *path = tx->xfer.peer->conn.path;
	struct fidfd_mem *mem = tx->req.proto->mem;
	u64 offset = min(tx->pos, tx->hdr.size - 1);
	u32 len = min_t(u64, tx->hdr.size - offset, FIDFD_BOUNCE_SIZE);
	bool read = tx->hdr.type == FIDFD_REC_READ || tx->pos == tx->hdr.size;
	struct fidfd_mr *mr = path->ops->mr_bounce(path, read);
	int err = 0;

	if (IS_ERR(mr))
		return mr == ERR_PTR(-EINPROGRESS) ? -EINPROGRESS : -ENOBUFS;
	if (!read && tx->copy)
		memcpy(mr->data, tx->copy + offset, len);
	else if (!read && tx->buf.count == 1)
		err = fidfd_user_read(mem, tx->buf.seg[0].addr + offset,
				      mr->data, len);
	else if (!read)
		err = fidfd_ubuf_read(mem, &tx->buf, offset, mr->data, len);
	if (unlikely(err)) {
		path->ops->mr_put(path, mr);
		fidfd_xfer_accessed(&tx->xfer, err, &tx->buf, offset, len,
				    false);
		return -EAGAIN;
	}
	if (!read)
		fidfd_count_copy(tx->req.proto, len);
	mr->chunk.len = len;
	fidfd_direct_add_mr(tx, mr);
	path->ops->mr_post(path, mr, remote->addr + offset, remote->key);
	return 0;
}

static noinline_for_stack int fidfd_direct_post_chunk(struct fidfd_tx *tx)
{
	const struct fidfd_rma_iov *remote = tx->remote;
	struct fidfd_path *path = tx->xfer.peer->conn.path;
	struct fidfd_span span = {
		.ubuf = &tx->buf,
		.offset = tx->pos,
		.len = min_t(u64, tx->hdr.size - tx->pos, FIDFD_MAX_CHUNK),
		.incoming = tx->hdr.type == FIDFD_REC_READ,
	};
	struct fidfd_mr *mr;
	int err;

	mr = path->ops->mr_transfer(path, &span, remote->addr + tx->pos,
				    remote->key);
	if (!IS_ERR(mr)) {
		tx->req.proto->stats.zero_copy_bytes += span.len;
		fidfd_direct_add_mr(tx, mr);
		return 0;
	}
	err = PTR_ERR(mr);
	if (err == -EINPROGRESS || err == -ENOBUFS)
		return err;
	fidfd_xfer_accessed(&tx->xfer, err, &tx->buf, span.offset, span.len,
			    span.incoming);
	return -EAGAIN;
}

static int fidfd_direct_post(struct fidfd_tx *tx)
{
	int err;

	if (tx->hdr.size <= FIDFD_BOUNCE_SIZE || tx->pos == tx->hdr.size ||
	    tx->direct.copies) {
		err = fidfd_direct_post_copy(tx);
		if (err != -ENOBUFS || tx->copy || tx->pos == tx->hdr.size)
			return err;
		return fidfd_direct_post_chunk(tx);
	}
	err = fidfd_direct_post_chunk(tx);
	if (err != -ENOBUFS)
		return err;
	/* Its own transfers will soon give their pins back. */
	if (!list_empty(&tx->xfer.mrs))
		return -EINPROGRESS;
	tx->direct.copies = true;
	return fidfd_direct_post_copy(tx);
}

/* Puts it back in the queue, for the peer's module to carry out from the start. */
static void fidfd_direct_requeue(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;
	struct fidfd_tx *next;

	fidfd_direct_end(tx);
	peer->tx.transfers--;
	tx->transfer = false;
	fidfd_xfer_cancel_fault(&tx->xfer);
	list_del_init(&tx->xfer.node);
	tx->xfer.in_bulk = false;
	tx->xfer.step = fidfd_tx_step;
	tx->direct = (typeof(tx->direct)){ .barred = true };
	tx->started = false;
	tx->pos = 0;
	tx->end = 0;
	tx->hdr.flags &= ~FIDFD_REC_F_ANSWER;
	/* It has passed its fence, and later transmits may have started. */
	tx->req.flags &= ~FIDFD_OP_FENCE;
	tx->behind_fence = false;
	if (!(peer->proto->flags & FIDFD_EP_ORDER_RMA))
		tx->hdr.flags &= ~FIDFD_REC_F_ORDERED;

	list_for_each_entry(next, &peer->tx.queue, node)
		if (!next->started && next->seq > tx->seq)
			break;
	list_add_tail(&tx->node, &next->node);
	peer->conn.queued++;
	fidfd_conn_schedule(&peer->conn);
}

/* Releases the MRs that are done, in order, and copies out what they have read. */
static void fidfd_direct_retire(struct fidfd_tx *tx)
{
	struct fidfd_proto *proto = tx->req.proto;
	struct fidfd_xfer *xfer = &tx->xfer;
	struct fidfd_mr *mr;
	int err;

	while ((mr = list_first_entry_or_null(&xfer->mrs, typeof(*mr), node)) &&
	       !mr->busy) {
		u32 len = mr->chunk.len;

		if (mr->data && tx->hdr.type == FIDFD_REC_READ && !xfer->err) {
			err = fidfd_ubuf_write(proto->mem, &tx->buf, mr->offset,
					       mr->data, len);
			if (fidfd_xfer_accessed(xfer, err, &tx->buf, mr->offset,
						len, true))
				fidfd_count_copy(proto, len);
			else if (!xfer->err)
				return;
		}
		if (!fidfd_xfer_put_mr(mr))
			return;
	}
}

/* Posts what is left. Returns -EBUSY if that has to wait in the bulk list. */
static int fidfd_direct_post_rest(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;
	int err = 0;

	if (!list_empty(&peer->bulk) && !peer->bulk_turn)
		return -EBUSY;
	while (!err && tx->pos < tx->end)
		err = fidfd_direct_post(tx);
	if (!err && !--peer->tx.unposted && peer->conn.queued)
		fidfd_conn_schedule(&peer->conn);
	if (err == -ENOBUFS && list_empty(&tx->xfer.mrs))
		fidfd_xfer_fail(&tx->xfer, -ENOBUFS);
	return err == -EINPROGRESS ? -EBUSY : 0;
}

static int fidfd_direct_step(struct fidfd_xfer *xfer)
{
	struct fidfd_tx *tx = to_direct(xfer);

	if (fidfd_conn_is_up(&xfer->peer->conn)) {
		fidfd_direct_retire(tx);
		if (tx->pos < tx->end && !xfer->err && !xfer->fault_wait &&
		    fidfd_direct_post_rest(tx))
			return -EBUSY;
	}
	if (!list_empty(&xfer->mrs) || (tx->pos < tx->end && !xfer->err))
		return 0;

	if (unlikely(xfer->err == -ENOBUFS)) {
		xfer->err = tx->hdr.type == FIDFD_REC_READ ? 0 : -ENOMEM;
		if (!xfer->err) {
			fidfd_direct_requeue(tx);
			return 0;
		}
	}
	/* The queue has had its turn, and may be waiting for this one. */
	if (xfer->peer->bulk_turn)
		fidfd_conn_schedule(&xfer->peer->conn);
	fidfd_direct_finish(tx);
	return 0;
}

/**
 * fidfd_direct_start() - start a transmit as direct RMA, or hold it behind some
 * @tx: the head of its queue, about to start on a path with grants
 *
 * Context: The progress lock.
 * Return: false if it is to have a record now. Otherwise it has started, or waits,
 *	or has failed.
 */
bool fidfd_direct_start(struct fidfd_tx *tx)
{
	bool direct = fidfd_direct_is_granted(tx) &&
		      !fidfd_direct_would_overtake(tx);
	bool read = tx->hdr.type == FIDFD_REC_READ;
	struct fidfd_peer *peer = tx->xfer.peer;
	int err = 0;

	fidfd_proto_assert_locked(peer->proto);
	if ((tx->hdr.flags & FIDFD_REC_F_ORDERED) &&
	    (peer->tx.unposted || (peer->tx.reads && !(direct && read))))
		return true;
	if (!direct)
		return false;

	if (tx->hdr.size <= FIDFD_BOUNCE_SIZE || list_empty(&peer->bulk))
		err = fidfd_direct_post(tx);
	if (unlikely(err == -ENOBUFS)) {
		tx->direct.barred = true;
		return fidfd_direct_start(tx);
	}
	if (err == -EAGAIN || (err && tx->hdr.size <= FIDFD_BOUNCE_SIZE))
		return true;

	/* To the rest of proto/, it is a transfer that waits for its answer. */
	tx->hdr.flags |= FIDFD_REC_F_ANSWER;
	tx->xfer.step = fidfd_direct_step;
	tx->direct.started = true;
	tx->started = true;
	tx->transfer = true;
	tx->end = tx->hdr.size + fidfd_direct_reads_back(tx);
	peer->tx.transfers++;
	peer->tx.unposted += tx->pos < tx->end;
	peer->tx.reads += read;
	return true;
}

/**
 * fidfd_direct_end() - take an RMA or atomic off the counts that hold others back
 * @tx: one that has started, in either way
 *
 * Context: The progress lock.
 */
void fidfd_direct_end(struct fidfd_tx *tx)
{
	struct fidfd_peer_tx *counts = &tx->xfer.peer->tx;

	if (!tx->direct.started) {
		counts->rma--;
		return;
	}
	counts->unposted -= tx->pos < tx->end;
	counts->reads -= tx->hdr.type == FIDFD_REC_READ;
}

/*
 * Makes the target abort the ordered operations that were sent after transmit @seq,
 * unless it has them already. All such ask for an answer.
 */
static void fidfd_direct_void_behind(struct fidfd_peer *peer, u64 seq)
{
	const u8 flags = FIDFD_REC_F_ORDERED | FIDFD_REC_F_ANSWER;
	struct fidfd_kept *kept;
	struct fidfd_rec *rec;
	struct fidfd_tx *tx;

	list_for_each_entry(kept, &peer->conn.kept, node) {
		for (rec = (void *)kept->records; fidfd_kept_has(kept, rec);
		     rec = fidfd_rec_next(rec)) {
			if (rec->type < FIDFD_REC_SEND ||
			    rec->type > FIDFD_REC_FETCH ||
			    (rec->flags & flags) != flags)
				continue;
			tx = xa_load(&peer->tx.ids, le32_to_cpu(rec->id));
			if (tx && tx->seq > seq)
				((struct fidfd_rec_op *)rec)->is_void = true;
		}
	}
}

/*
 * Settles one whose path has gone. A write that has been posted fails with @err,
 * unless it has no acknowledged byte and @may_repeat.
 */
static void fidfd_direct_settle(struct fidfd_tx *tx, bool may_repeat, int err)
{
	bool read = tx->hdr.type == FIDFD_REC_READ;
	bool cut = !read && tx->pos > FIDFD_ONE_PACKET;

	/* Ordered ones would follow its record, and no refusal of that stops them. */
	if (cut && (tx->req.proto->flags & FIDFD_EP_ORDER_RMA))
		may_repeat = false;
	fidfd_xfer_forget_mrs(&tx->xfer);
	if (!read && tx->direct.acked >= tx->hdr.size) {
		tx->xfer.peer->tx.unposted -= tx->pos < tx->end;
		tx->pos = tx->end;
		tx->answered = true;
	} else if (!read && tx->pos && (!may_repeat || tx->direct.acked)) {
		fidfd_xfer_fail(&tx->xfer, err);
	} else if (!tx->xfer.err) {
		fidfd_direct_requeue(tx);
		tx->direct.cut = cut;
		return;
	}
	fidfd_xfer_ready(&tx->xfer);
}

/**
 * fidfd_direct_suspend() - settle the direct RMA of a path that has gone
 * @peer: a peer whose connection has just been suspended
 *
 * A write that the peer's device may have carried out is never repeated, since it
 * could overwrite newer data. If that device has refused one, it has stopped there.
 *
 * Context: The progress lock.
 */
void fidfd_direct_suspend(struct fidfd_peer *peer)
{
	bool refused = peer->conn.replay->outage.write_refused;
	struct fidfd_tx *tx, *first_failed = NULL;
	bool may_repeat = refused;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry_reverse(tx, &peer->tx.ops, all) {
		if (!tx->direct.started) {
			/* A repeated write would come after this record. */
			if (tx->started &&
			    (tx->hdr.flags & FIDFD_REC_F_ORDERED))
				may_repeat = false;
			continue;
		}
		fidfd_direct_settle(tx, may_repeat,
				    refused ? -ECANCELED : -EIO);
		if (tx->started && tx->xfer.err && !tx->answered)
			first_failed = tx;
	}
	if (!first_failed)
		return;
	if (refused && first_failed->xfer.err == -ECANCELED)
		first_failed->xfer.err = -EACCES;
	fidfd_direct_void_behind(peer, first_failed->seq);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The initiator's side of an operation whose record tx.c has written. The
 * target sets the pace: each CTS asks for one chunk, and we reply with an RTS
 * that has the chunk's rkey, or that says it is copied through frames. DONE
 * ends the operation.
 */
#include "proto/rndv_tx.h"
#include "proto/tx.h"

/*
 * A first RTS, which no CTS has asked for, may not take a path's last MRs.
 * Those are kept for the chunks that are moving, in either direction.
 */
#define FIDFD_EARLY_MRS (FIDFD_PATH_MRS - 12)

/* The buffer that data from the target goes to. */
static const struct fidfd_ubuf *fidfd_tx_sink(const struct fidfd_tx *tx)
{
	return tx->hdr.type == FIDFD_REC_FETCH ? &tx->remote->result : &tx->buf;
}

/*
 * Pins and registers a chunk, and describes it in @rts. Returns 0, or -ENOBUFS
 * if it must be copied instead, or -EINPROGRESS to wait for an MR. After any
 * other error, @tx waits for a page fault or has failed.
 */
static int fidfd_tx_export_chunk(struct fidfd_tx *tx, u64 offset, u64 want,
				 u32 max_mrs, struct fidfd_rts *rts)
{
	struct fidfd_path *path = tx->xfer.peer->conn.path;
	const struct fidfd_span span = {
		.ubuf = &tx->buf,
		.offset = offset,
		.len = min_t(u64, want, FIDFD_MAX_CHUNK),
		.incoming = tx->hdr.type == FIDFD_REC_READ,
	};
	struct fidfd_mr *mr;

	if (tx->copy || path->mrs >= max_mrs)
		return -ENOBUFS;
	mr = path->ops->mr_export(path, &span);
	if (IS_ERR(mr)) {
		if (PTR_ERR(mr) != -ENOBUFS && PTR_ERR(mr) != -EINPROGRESS)
			fidfd_xfer_accessed(&tx->xfer, PTR_ERR(mr), &tx->buf,
					    offset, span.len, span.incoming);
		return PTR_ERR(mr);
	}

	fidfd_xfer_own_mr(&tx->xfer, mr);
	tx->mr = mr;
	tx->mr_offset = offset;
	rts->addr = mr->addr;
	rts->rkey = mr->rkey;
	rts->len = mr->chunk.len;
	return 0;
}

/* Makes room for @len bytes that the target will send in frames. */
static int fidfd_tx_alloc_bounce(struct fidfd_tx *tx, u64 offset, u32 len)
{
	int err = fidfd_bounce_alloc(&tx->bounce, len);

	tx->bounce_offset = offset;
	fidfd_xfer_fail(&tx->xfer, err);
	return err;
}

/**
 * fidfd_tx_first_rts() - prepare the first chunk, before the record is written
 * @tx: the transmit
 * @rts: zeroed, and filled in if there is a first RTS; NULL if @tx is eager
 *
 * An RTS in the operation's own record saves a round trip. A fetch or a small
 * read gets the bounce buffer for its result here.
 *
 * Context: The progress lock.
 * Return: 0, or non-zero if @tx waits for an MR or a page fault, or has failed.
 */
int fidfd_tx_first_rts(struct fidfd_tx *tx, struct fidfd_rts *rts)
{
	u64 size = tx->hdr.size;
	int err;

	fidfd_proto_assert_locked(tx->req.proto);
	if (tx->hdr.type == FIDFD_REC_FETCH)
		return size ? fidfd_tx_alloc_bounce(tx, 0, size) : 0;
	if (!rts || !size || tx->hdr.type == FIDFD_REC_ATOMIC)
		return 0;

	if (size > FIDFD_EAGER_MAX) {
		err = fidfd_tx_export_chunk(tx, 0, size, FIDFD_EARLY_MRS, rts);
		return err == -ENOBUFS ? 0 : err;
	}
	if (tx->hdr.type != FIDFD_REC_READ)
		return 0;
	rts->copy = true;
	rts->len = size;
	return fidfd_tx_alloc_bounce(tx, 0, size);
}

/*
 * Answers a CTS. Returns -EAGAIN if the frame has no room or no MR is ready.
 * Otherwise 0, even if @tx now waits for a page fault or has failed.
 */
static int fidfd_tx_send_rts(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;
	struct fidfd_rts rts = {};
	struct fidfd_rec_rts *rec;
	int err = -ENOBUFS;

	rec = (void *)fidfd_rec_reserve(&peer->conn, sizeof(*rec));
	if (!rec)
		return -EAGAIN;
	if (!tx->cts.copy)
		err = fidfd_tx_export_chunk(tx, tx->cts.offset, tx->cts.len,
					    FIDFD_PATH_MRS, &rts);
	if (err == -ENOBUFS) {
		rts.copy = true;
		rts.len = min_t(u32, tx->cts.len, FIDFD_COPY_MAX);
		err = 0;
		if (tx->hdr.type == FIDFD_REC_READ) {
			err = fidfd_tx_alloc_bounce(tx, tx->cts.offset,
						    rts.len);
		} else {
			tx->pos = tx->cts.offset;
			tx->end = tx->pos + rts.len;
		}
	}
	if (err)
		return err == -EINPROGRESS ? -EAGAIN : 0;

	fidfd_rts_encode(&rec->rts, &rts);
	fidfd_rec_commit(&peer->conn, &rec->rec, FIDFD_REC_RTS,
			 rts.copy ? FIDFD_REC_F_COPY : 0, tx->hdr.id,
			 sizeof(*rec));
	tx->cts.pending = false;
	return 0;
}

/*
 * The target is done with the last chunk: copies out what it sent, and releases
 * the MR. False if that waits for a page fault or for the MR's invalidation.
 */
static bool fidfd_tx_release_chunk(struct fidfd_tx *tx)
{
	const struct fidfd_ubuf *sink = fidfd_tx_sink(tx);
	struct fidfd_bounce *bounce = &tx->bounce;
	struct fidfd_peer *peer = tx->xfer.peer;
	struct fidfd_path *path;
	int err;

	/* A fetch's result comes with DONE; a CTS only asks for operands. */
	if (bounce->data && (tx->answered || tx->hdr.type == FIDFD_REC_READ)) {
		if (!tx->xfer.err) {
			err = fidfd_ubuf_write(peer->proto->mem, sink,
					       tx->bounce_offset, bounce->data,
					       bounce->filled);
			if (!fidfd_xfer_accessed(&tx->xfer, err, sink,
						 tx->bounce_offset,
						 bounce->filled, true) &&
			    !tx->xfer.err)
				return false;
			fidfd_count_copy(peer->proto, bounce->filled);
		}
		fidfd_bounce_free(bounce);
	}
	path = peer->conn.path;
	if (tx->mr && !path->ops->mr_put(path, tx->mr))
		return false;
	tx->mr = NULL;
	return true;
}

/* The target has answered, and our buffer is ours again. */
static int fidfd_tx_complete(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;

	/*
	 * FIDFD_OP_DELIVERY_COMPLETE also promises that earlier injects have
	 * been delivered, so wait for those.
	 */
	if (unlikely(!list_empty(&tx->undelivered)) && !tx->xfer.err &&
	    (tx->req.flags & FIDFD_OP_DELIVERY_COMPLETE) &&
	    !list_is_first(&tx->undelivered, &peer->tx.undelivered)) {
		if (!peer->conn.closing)
			return 0;
		tx->xfer.err = -ECANCELED;
	}
	if (unlikely(tx->torn) &&
	    fidfd_rec_send(&peer->conn, FIDFD_REC_RESUME, 0, 0))
		return -EAGAIN;
	fidfd_tx_finish(tx, tx->xfer.err);
	return 0;
}

/**
 * fidfd_tx_step() - do what a started transmit can do now
 * @xfer: the transmit's transfer
 *
 * This is its ->step(): it releases the last chunk, then completes, or sends
 * RTS, DATA or FAIL.
 *
 * Context: The progress lock.
 * Return: -EAGAIN if it needs room in a frame or an MR. Otherwise 0, and the
 * transmit may have been freed.
 */
int fidfd_tx_step(struct fidfd_xfer *xfer)
{
	struct fidfd_tx *tx = container_of(xfer, struct fidfd_tx, xfer);
	struct fidfd_peer *peer = xfer->peer;
	int ret = 0;

	fidfd_proto_assert_locked(peer->proto);
	/* While it is queued, fidfd_tx_xmit() drives it. */
	if (!list_empty(&tx->node))
		return 0;
	if ((tx->cts.pending || tx->answered) && !fidfd_tx_release_chunk(tx))
		return 0;
	if (tx->answered)
		return fidfd_tx_complete(tx);

	if (tx->cts.pending && !tx->cts.len)
		tx->cts.pending = false;
	if (tx->cts.pending && !xfer->err)
		ret = fidfd_tx_send_rts(tx);
	if (!ret && !xfer->err)
		ret = fidfd_xfer_stream(xfer, FIDFD_REC_DATA, tx->hdr.id,
					&tx->buf, tx->copy, &tx->pos, tx->end);

	/* Our MR stays valid until the target answers that it has stopped. */
	if (!ret && xfer->err && !tx->failed) {
		u8 status = fidfd_mem_owner_exited(peer->proto->mem) ?
				    FIDFD_STATUS_CLOSED :
				    fidfd_status_encode(xfer->err);

		ret = fidfd_rec_send(&peer->conn, FIDFD_REC_FAIL, status,
				     tx->hdr.id);
		tx->failed = !ret;
	}
	return ret;
}

/* Counts what the target has moved of the exported chunk, up to @offset. */
static void fidfd_tx_count_zero_copy(struct fidfd_tx *tx, u64 offset)
{
	if (tx->mr && !tx->cts.pending && offset > tx->mr_offset)
		tx->req.proto->stats.zero_copy_bytes +=
			min_t(u64, offset - tx->mr_offset, tx->mr->chunk.len);
}

static int fidfd_tx_recv_cts(struct fidfd_tx *tx, const struct fidfd_rec *rec,
			     u32 len)
{
	const struct fidfd_rec_long_cts *wire = (const void *)rec;
	bool read = tx->hdr.type == FIDFD_REC_READ;
	u64 total = read ? tx->hdr.size : fidfd_header_payload(&tx->hdr);
	u64 offset = 0;
	u32 want;

	if (len == sizeof(*wire) && upper_32_bits(total))
		offset = (u64)le32_to_cpu(wire->offset_high) << 32;
	else if (len != sizeof(wire->cts))
		return -EPROTO;
	if (tx->hdr.flags & FIDFD_REC_F_EAGER)
		return -EPROTO;
	offset |= le32_to_cpu(wire->cts.offset);
	want = le32_to_cpu(wire->cts.len);
	if (offset > total || want > total - offset || tx->pos < tx->end ||
	    (tx->cts.pending && tx->cts.len) ||
	    (read && tx->bounce.filled < tx->bounce.len))
		return -EPROTO;

	fidfd_tx_count_zero_copy(tx, offset);
	tx->cts.pending = true;
	tx->cts.copy = rec->flags & FIDFD_REC_F_COPY;
	tx->cts.offset = offset;
	tx->cts.len = want;
	return 0;
}

/* The target has failed an operation that had not failed here. */
static void fidfd_tx_fail_remotely(struct fidfd_tx *tx, u8 code, int err)
{
	tx->refused = !tx->torn && err != -ECONNRESET;
	tx->xfer.err = err == -ECONNABORTED ? -ECANCELED : err;
	if (err == -EACCES && code >= FIDFD_STATUS_DENIED)
		tx->req.comp.cqe.denial = code - FIDFD_STATUS_DENIED;
}

static int fidfd_tx_recv_done(struct fidfd_tx *tx, const struct fidfd_rec *rec,
			      u32 len)
{
	u8 code = rec->flags & ~FIDFD_DONE_TORN;
	int status = fidfd_status_decode(code);

	if (fidfd_bounce_fill(&tx->bounce, rec + 1, len - sizeof(*rec)) ||
	    (!status && (tx->bounce.filled < tx->bounce.len || rec->flags)))
		return -EPROTO;

	if (!status)
		fidfd_tx_count_zero_copy(tx, tx->hdr.size);
	/* A cancellation that comes too late cancels nothing. */
	if (!status && tx->xfer.err == -ECANCELED && !fidfd_tx_reads(tx))
		tx->xfer.err = 0;
	tx->torn = rec->flags & FIDFD_DONE_TORN;
	if (unlikely(status) && !tx->xfer.err)
		fidfd_tx_fail_remotely(tx, code, status);
	xa_erase(&tx->xfer.peer->tx.ids, tx->hdr.id);
	tx->has_id = false;
	tx->answered = true;
	return 0;
}

/**
 * fidfd_tx_answer() - handle a CTS, RESULT or DONE from the target
 * @peer: the peer
 * @rec: the record
 * @len: its length, checked to lie within the frame
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if the record breaks the protocol.
 */
int fidfd_tx_answer(struct fidfd_peer *peer, const struct fidfd_rec *rec,
		    u32 len)
{
	struct fidfd_tx *tx = xa_load(&peer->tx.ids, le32_to_cpu(rec->id));

	fidfd_proto_assert_locked(peer->proto);
	if (!tx || !tx->started)
		return -EPROTO;
	if (rec->type == FIDFD_REC_RESULT) {
		fidfd_count_copy(peer->proto, len - sizeof(*rec));
		return fidfd_bounce_fill(&tx->bounce, rec + 1,
					 len - sizeof(*rec));
	}
	fidfd_xfer_ready(&tx->xfer);
	if (rec->type == FIDFD_REC_CTS)
		return fidfd_tx_recv_cts(tx, rec, len);
	return fidfd_tx_recv_done(tx, rec, len);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The initiator's side of an operation whose record tx.c has written. An RTS, in
 * that record or in answer to a CTS, either begins a run of exported chunks
 * (export.c) or says that bytes are copied through frames. DONE ends the operation.
 */
#include "proto/export.h"
#include "proto/rndv_tx.h"
#include "proto/tx.h"

/* The buffer that data from the target goes to. */
static const struct fidfd_ubuf *fidfd_tx_sink(const struct fidfd_tx *tx)
{
	return tx->hdr.type == FIDFD_REC_FETCH ? &tx->atomic->result : &tx->buf;
}

/* The target will send @len bytes in frames. */
static void fidfd_tx_expect(struct fidfd_tx *tx, u64 offset, u32 len)
{
	tx->bounce_offset = offset;
	tx->due = len;
}

/* Puts some of those in place or, once a page is missing, in the bounce buffer. */
static int fidfd_tx_recv_bytes(struct fidfd_tx *tx, const void *data, u32 len)
{
	struct fidfd_proto *proto = tx->req.proto;
	struct fidfd_bounce *bounce = &tx->bounce;
	u32 due = tx->due;

	if (len > due)
		return -EPROTO;
	tx->due -= len;
	if (!len || tx->xfer.err)
		return 0;
	fidfd_count_copy(proto, len);
	if (!bounce->data && !fidfd_ubuf_write(proto->mem, fidfd_tx_sink(tx),
					       tx->bounce_offset, data, len)) {
		tx->bounce_offset += len;
		return 0;
	}
	if (bounce->data || !fidfd_bounce_alloc(bounce, due))
		return fidfd_bounce_fill(bounce, data, len);
	fidfd_xfer_fail(&tx->xfer, -ENOMEM);
	fidfd_xfer_ready(&tx->xfer);
	return 0;
}

/**
 * fidfd_tx_first_rts() - prepare the first chunk, before the record is written
 * @tx: the transmit
 * @rts: zeroed, and filled in if there is a first RTS; NULL if @tx is eager
 *
 * An RTS in the operation's own record saves a round trip.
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
		fidfd_tx_expect(tx, 0, size);
	if (!rts || !size || fidfd_header_is_atomic(&tx->hdr))
		return 0;

	if (size > FIDFD_EAGER_MAX) {
		err = fidfd_export_begin(tx, 0, size, false, rts);
		return err == -ENOBUFS ? 0 : err;
	}
	if (tx->hdr.type != FIDFD_REC_READ)
		return 0;
	rts->copy = true;
	rts->len = size;
	fidfd_tx_expect(tx, 0, size);
	return 0;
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
		err = fidfd_export_begin(tx, tx->cts.offset, tx->cts.len, true,
					 &rts);
	if (err == -ENOBUFS) {
		tx->chunks.wary = tx->cts.copy;
		rts.copy = true;
		rts.len = min_t(u32, tx->cts.len,
				fidfd_xfer_copy_max(&tx->xfer, &tx->hdr));
		err = 0;
		if (tx->hdr.type == FIDFD_REC_READ) {
			fidfd_tx_expect(tx, tx->cts.offset, rts.len);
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
 * The target is done with all chunks: copies out what it sent, and releases the
 * MRs. False if that waits for a page fault or for an invalidation.
 */
static bool fidfd_tx_release_chunks(struct fidfd_tx *tx)
{
	const struct fidfd_ubuf *sink = fidfd_tx_sink(tx);
	struct fidfd_bounce *bounce = &tx->bounce;
	struct fidfd_peer *peer = tx->xfer.peer;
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
	return fidfd_export_release(tx, true);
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
 * This is its ->step(): it releases the chunks that have moved, then completes,
 * or sends RTS, CHUNK, DATA or FAIL.
 *
 * Context: The progress lock.
 * Return: as struct fidfd_xfer describes.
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
	if ((tx->cts.pending || tx->answered) && !fidfd_tx_release_chunks(tx))
		return 0;
	if (tx->answered)
		return fidfd_tx_complete(tx);

	if (tx->cts.pending && !tx->cts.len)
		tx->cts.pending = false;
	if (tx->cts.pending && !xfer->err)
		ret = fidfd_tx_send_rts(tx);
	else
		fidfd_export_release(tx, false);
	if (!ret && !xfer->err && tx->chunks.ahead)
		ret = fidfd_export_ahead(tx);
	if (!ret && !xfer->err &&
	    fidfd_xfer_stream(xfer, FIDFD_REC_DATA, tx->hdr.id, &tx->buf,
			      tx->copy, &tx->pos, tx->end))
		ret = -EBUSY;

	/* Our MRs stay valid until the target answers that it has stopped. */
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
	if ((tx->hdr.flags & FIDFD_REC_F_EAGER) ||
	    fidfd_header_is_pushed(&tx->hdr))
		return -EPROTO;
	offset |= le32_to_cpu(wire->cts.offset);
	want = le32_to_cpu(wire->cts.len);
	if (offset > total || want > total - offset || tx->pos < tx->end ||
	    (tx->cts.pending && tx->cts.len) || (read && tx->due))
		return -EPROTO;

	fidfd_export_moved(tx, offset);
	tx->chunks.ahead = false;
	tx->cts.pending = true;
	tx->cts.copy = rec->flags & FIDFD_REC_F_COPY;
	tx->cts.offset = offset;
	tx->cts.len = want;
	return 0;
}

static int fidfd_tx_recv_moved(struct fidfd_tx *tx, const struct fidfd_rec *rec,
			       u32 len)
{
	const struct fidfd_rec_moved *wire = (const void *)rec;

	if (len != sizeof(*wire) || le64_to_cpu(wire->offset) > tx->chunks.told)
		return -EPROTO;
	fidfd_export_moved(tx, le64_to_cpu(wire->offset));
	return 0;
}

/* The target has failed an operation that had not failed here. */
static void fidfd_tx_fail_remotely(struct fidfd_tx *tx, u8 code, int err)
{
	/* A key that is bad now may have been good for the first packets. */
	bool cut = tx->direct.cut && err == -EKEYREJECTED;

	tx->refused = !tx->torn && !cut && err != -ECONNRESET;
	tx->xfer.err = err == -ECONNABORTED ? -ECANCELED : err;
	if (err == -EACCES && code >= FIDFD_STATUS_DENIED)
		tx->req.comp.cqe.denial = code - FIDFD_STATUS_DENIED;
}

static int fidfd_tx_recv_done(struct fidfd_tx *tx, const struct fidfd_rec *rec,
			      u32 len)
{
	u8 code = rec->flags & ~FIDFD_DONE_TORN;
	int status = fidfd_status_decode(code);

	if (fidfd_tx_recv_bytes(tx, rec + 1, len - sizeof(*rec)) ||
	    (!status && (tx->due || rec->flags)))
		return -EPROTO;

	if (!status)
		fidfd_export_moved(tx, tx->hdr.size);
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
 * fidfd_tx_answer() - handle a CTS, MOVED, RESULT or DONE from the target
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
	if (rec->type == FIDFD_REC_RESULT)
		return fidfd_tx_recv_bytes(tx, rec + 1, len - sizeof(*rec));
	fidfd_xfer_ready(&tx->xfer);
	if (rec->type == FIDFD_REC_CTS)
		return fidfd_tx_recv_cts(tx, rec, len);
	if (rec->type == FIDFD_REC_MOVED)
		return fidfd_tx_recv_moved(tx, rec, len);
	return fidfd_tx_recv_done(tx, rec, len);
}

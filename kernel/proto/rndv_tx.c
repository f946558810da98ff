// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The initiator's side of an operation that has started. The target sets the
 * pace: it grants one piece at a time, and we offer it by key or by copy.
 */
#include "proto/rndv_tx.h"
#include "proto/tx.h"

/* Unasked offers leave keys for the pieces that are granted, each way. */
#define FIDFD_EARLY_MRS (FIDFD_PATH_MRS - 12)

static const struct fidfd_ubuf *fidfd_tx_sink(const struct fidfd_tx *tx)
{
	return tx->hdr.type == FIDFD_REC_FETCH ? &tx->remote->result : &tx->buf;
}

/* Returns 0 with an offer, -ENOBUFS, or else the task is parked or has failed. */
static int fidfd_tx_export_chunk(struct fidfd_tx *tx, u64 offset, u64 want,
				 u32 max_mrs, struct fidfd_rts *rts)
{
	struct fidfd_path *path = tx->xfer.peer->conn.path;
	bool write = tx->hdr.type == FIDFD_REC_READ;
	u32 len = min_t(u64, want, FIDFD_MAX_CHUNK);
	struct fidfd_mr *mr;

	if (tx->copy)
		return -ENOBUFS;
	mr = path->ops->mr_get(
		path, &tx->buf, offset, len,
		FIDFD_PIN_OFFERED | (write ? FIDFD_PIN_WRITE : 0), max_mrs);
	if (IS_ERR(mr)) {
		if (PTR_ERR(mr) != -ENOBUFS)
			fidfd_xfer_accessed(&tx->xfer, PTR_ERR(mr), &tx->buf,
					    offset, len, write);
		return PTR_ERR(mr);
	}

	fidfd_xfer_own_mr(&tx->xfer, mr);
	path->ops->mr_export(path, mr, write);
	tx->mr = mr;
	tx->mr_offset = offset;
	rts->addr = mr->addr;
	rts->rkey = mr->rkey;
	rts->len = mr->chunk.len;
	return 0;
}

static int fidfd_tx_expect(struct fidfd_tx *tx, u64 offset, u32 len)
{
	int err = fidfd_bounce_alloc(&tx->bounce, len);

	tx->bounce_offset = offset;
	fidfd_xfer_fail(&tx->xfer, err);
	return err;
}

/*
 * Prepares for the record. Offering the first piece with it, into @rts unless
 * that is NULL, spares a round trip. Non-zero if parked or failed.
 */
int fidfd_tx_first_rts(struct fidfd_tx *tx, struct fidfd_rts *rts)
{
	u64 size = tx->hdr.size;
	int err;

	fidfd_proto_assert_locked(tx->req.proto);
	if (tx->hdr.type == FIDFD_REC_FETCH)
		return size ? fidfd_tx_expect(tx, 0, size) : 0;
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
	return fidfd_tx_expect(tx, 0, size);
}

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
			err = fidfd_tx_expect(tx, tx->cts.offset, rts.len);
		} else {
			tx->pos = tx->cts.offset;
			tx->end = tx->pos + rts.len;
		}
	}
	if (err)
		return 0;

	fidfd_rts_encode(&rec->rts, &rts);
	fidfd_rec_commit(&peer->conn, &rec->rec, FIDFD_REC_RTS,
			 rts.copy ? FIDFD_REC_F_COPY : 0, tx->hdr.id,
			 sizeof(*rec));
	tx->cts.pending = false;
	return 0;
}

/* The target is done with the last piece. False if we must wait to be so too. */
static bool fidfd_tx_release_chunk(struct fidfd_tx *tx)
{
	const struct fidfd_ubuf *sink = fidfd_tx_sink(tx);
	struct fidfd_bounce *bounce = &tx->bounce;
	struct fidfd_peer *peer = tx->xfer.peer;
	int err;

	/* A fetch's result comes at the end, whatever is granted before. */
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
		}
		fidfd_bounce_free(bounce);
	}
	if (tx->mr && !peer->conn.path->ops->mr_put(peer->conn.path, tx->mr))
		return false;
	tx->mr = NULL;
	return true;
}

/* The target has answered, and our buffer is ours again. */
static int fidfd_tx_complete(struct fidfd_tx *tx)
{
	struct fidfd_peer *peer = tx->xfer.peer;

	/* Delivery vouches for the injects before it, so it waits for them. */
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

int fidfd_tx_step(struct fidfd_xfer *xfer)
{
	struct fidfd_tx *tx = container_of(xfer, struct fidfd_tx, xfer);
	struct fidfd_peer *peer = xfer->peer;
	int ret = 0;

	fidfd_proto_assert_locked(xfer->peer->proto);
	/* While it is in the queue, that is where it gets its turn. */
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

	/* Our key stays valid until the target answers that it has stopped. */
	if (!ret && xfer->err && !tx->failed) {
		ret = fidfd_rec_send(&peer->conn, FIDFD_REC_FAIL,
				     fidfd_status_encode(xfer->err),
				     tx->hdr.id);
		tx->failed = !ret;
	}
	return ret;
}

/* The target has got as far as @offset with the piece that has a key. */
static void fidfd_tx_account(struct fidfd_tx *tx, u64 offset)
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

	fidfd_tx_account(tx, offset);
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

static int fidfd_tx_done(struct fidfd_tx *tx, const struct fidfd_rec *rec,
			 u32 len)
{
	u8 code = rec->flags & ~FIDFD_DONE_TORN;
	int status = fidfd_status_decode(code);

	if (fidfd_bounce_fill(&tx->bounce, rec + 1, len - sizeof(*rec)) ||
	    (!status && (tx->bounce.filled < tx->bounce.len || rec->flags)))
		return -EPROTO;

	if (!status)
		fidfd_tx_account(tx, tx->hdr.size);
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

/* A record from the target of one of our operations. */
int fidfd_tx_answer(struct fidfd_peer *peer, const struct fidfd_rec *rec,
		    u32 len)
{
	struct fidfd_tx *tx = xa_load(&peer->tx.ids, le32_to_cpu(rec->id));

	fidfd_proto_assert_locked(peer->proto);
	if (!tx || !tx->started)
		return -EPROTO;
	if (rec->type == FIDFD_REC_RESULT)
		return fidfd_bounce_fill(&tx->bounce, rec + 1,
					 len - sizeof(*rec));
	fidfd_xfer_ready(&tx->xfer);
	if (rec->type == FIDFD_REC_CTS)
		return fidfd_tx_recv_cts(tx, rec, len);
	return fidfd_tx_done(tx, rec, len);
}

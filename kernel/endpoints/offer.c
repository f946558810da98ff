// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The initiator's side of an operation that has started. The target sets the
 * pace: it grants one piece at a time, and we offer it by key or by copy.
 */
#include "endpoints/tx.h"

/* Unasked offers leave keys for the pieces that are granted, each way. */
#define FIDFD_EARLY_KEYS (FIDFD_CHAN_KEYS - 12)

static const struct fidfd_ubuf *fidfd_tx_sink(const struct fidfd_tx *tx)
{
	return tx->hdr.type == FIDFD_REC_FETCH ? &tx->remote->result : &tx->buf;
}

/* Returns 0 with an offer, -ENOBUFS, or else the task is parked or has failed. */
static int fidfd_tx_offer_key(struct fidfd_tx *tx, u64 offset, u64 want,
			      u32 max_keys, struct fidfd_offer *offer)
{
	struct fidfd_chan *chan = tx->task.conn->chan;
	bool write = tx->hdr.type == FIDFD_REC_READ;
	u32 len = min_t(u64, want, FIDFD_MAX_PIECE);
	struct fidfd_key *key;

	if (tx->copy)
		return -ENOBUFS;
	key = fidfd_key_get(chan, &tx->buf, offset, len,
			    FIDFD_PIN_OFFERED | (write ? FIDFD_PIN_WRITE : 0),
			    max_keys);
	if (IS_ERR(key)) {
		if (PTR_ERR(key) != -ENOBUFS)
			fidfd_task_accessed(&tx->task, PTR_ERR(key), &tx->buf,
					    offset, len, write);
		return PTR_ERR(key);
	}

	fidfd_task_own_key(&tx->task, key);
	fidfd_key_offer(chan, key, write);
	tx->key = key;
	tx->key_offset = offset;
	offer->addr = key->mr->iova;
	offer->rkey = key->mr->rkey;
	offer->len = key->piece.len;
	return 0;
}

static int fidfd_tx_expect(struct fidfd_tx *tx, u64 offset, u32 len)
{
	int err = fidfd_bounce_alloc(&tx->bounce, len);

	tx->bounce_offset = offset;
	fidfd_task_fail(&tx->task, err);
	return err;
}

/*
 * Prepares for the record. Offering the first piece with it, into @offer unless
 * that is NULL, spares a round trip. Non-zero if parked or failed.
 */
int fidfd_tx_first_offer(struct fidfd_tx *tx, struct fidfd_offer *offer)
{
	u64 size = tx->hdr.size;
	int err;

	fidfd_ep_assert_locked(tx->req.ep);
	if (tx->hdr.type == FIDFD_REC_FETCH)
		return size ? fidfd_tx_expect(tx, 0, size) : 0;
	if (!offer || !size || tx->hdr.type == FIDFD_REC_ATOMIC)
		return 0;

	if (size > FIDFD_EAGER_MAX) {
		err = fidfd_tx_offer_key(tx, 0, size, FIDFD_EARLY_KEYS, offer);
		return err == -ENOBUFS ? 0 : err;
	}
	if (tx->hdr.type != FIDFD_REC_READ)
		return 0;
	offer->copy = true;
	offer->len = size;
	return fidfd_tx_expect(tx, 0, size);
}

static int fidfd_tx_serve_grant(struct fidfd_tx *tx)
{
	struct fidfd_conn *conn = tx->task.conn;
	struct fidfd_offer offer = {};
	struct fidfd_rec_offer *rec;
	int err = -ENOBUFS;

	rec = (void *)fidfd_rec_reserve(conn, sizeof(*rec));
	if (!rec)
		return -EAGAIN;
	if (!tx->grant_copy)
		err = fidfd_tx_offer_key(tx, tx->grant_offset, tx->grant_len,
					 FIDFD_CHAN_KEYS, &offer);
	if (err == -ENOBUFS) {
		offer.copy = true;
		offer.len = min_t(u32, tx->grant_len, FIDFD_COPY_MAX);
		err = 0;
		if (tx->hdr.type == FIDFD_REC_READ) {
			err = fidfd_tx_expect(tx, tx->grant_offset, offer.len);
		} else {
			tx->pos = tx->grant_offset;
			tx->end = tx->pos + offer.len;
		}
	}
	if (err)
		return 0;

	fidfd_offer_encode(&rec->offer, &offer);
	fidfd_rec_commit(conn, &rec->rec, FIDFD_REC_OFFER,
			 offer.copy ? FIDFD_REC_F_COPY : 0, tx->hdr.id,
			 sizeof(*rec));
	tx->granted = false;
	return 0;
}

/* The target is done with the last piece. False if we must wait to be so too. */
static bool fidfd_tx_take_back(struct fidfd_tx *tx)
{
	const struct fidfd_ubuf *sink = fidfd_tx_sink(tx);
	struct fidfd_bounce *bounce = &tx->bounce;
	struct fidfd_conn *conn = tx->task.conn;
	int err;

	/* A fetch's result comes at the end, whatever is granted before. */
	if (bounce->data && (tx->answered || tx->hdr.type == FIDFD_REC_READ)) {
		if (!tx->task.err) {
			err = fidfd_ubuf_write(fidfd_ep_mem(conn->ep), sink,
					       tx->bounce_offset, bounce->data,
					       bounce->filled);
			if (!fidfd_task_accessed(&tx->task, err, sink,
						 tx->bounce_offset,
						 bounce->filled, true) &&
			    !tx->task.err)
				return false;
		}
		fidfd_bounce_free(bounce);
	}
	if (tx->key && !fidfd_key_put(conn->chan, tx->key))
		return false;
	tx->key = NULL;
	return true;
}

/* The target has answered, and our buffer is ours again. */
static int fidfd_tx_conclude(struct fidfd_tx *tx)
{
	struct fidfd_conn *conn = tx->task.conn;

	/* Delivery vouches for the injects before it, so it waits for them. */
	if (unlikely(!list_empty(&tx->undelivered)) && !tx->task.err &&
	    (tx->req.flags & FIDFD_OP_DELIVERY_COMPLETE) &&
	    !list_is_first(&tx->undelivered, &conn->undelivered)) {
		if (!conn->closing)
			return 0;
		tx->task.err = -ECANCELED;
	}
	if (unlikely(tx->torn) && fidfd_rec_say(conn, FIDFD_REC_RESUME, 0, 0))
		return -EAGAIN;
	fidfd_tx_finish(tx, tx->task.err);
	return 0;
}

int fidfd_tx_step(struct fidfd_task *task)
{
	struct fidfd_tx *tx = container_of(task, struct fidfd_tx, task);
	struct fidfd_conn *conn = task->conn;
	int ret = 0;

	fidfd_ep_assert_locked(task->conn->ep);
	/* While it is in the queue, that is where it gets its turn. */
	if (!list_empty(&tx->node))
		return 0;
	if ((tx->granted || tx->answered) && !fidfd_tx_take_back(tx))
		return 0;
	if (tx->answered)
		return fidfd_tx_conclude(tx);

	if (tx->granted && !tx->grant_len)
		tx->granted = false;
	if (tx->granted && !task->err)
		ret = fidfd_tx_serve_grant(tx);
	if (!ret && !task->err)
		ret = fidfd_task_stream(task, FIDFD_REC_DATA, tx->hdr.id,
					&tx->buf, tx->copy, &tx->pos, tx->end);

	/* Our key stays valid until the target answers that it has stopped. */
	if (!ret && task->err && !tx->failed) {
		ret = fidfd_rec_say(conn, FIDFD_REC_FAIL,
				    fidfd_status_encode(task->err), tx->hdr.id);
		tx->failed = !ret;
	}
	return ret;
}

/* The target has got as far as @offset with the piece that has a key. */
static void fidfd_tx_account(struct fidfd_tx *tx, u64 offset)
{
	if (tx->key && !tx->granted && offset > tx->key_offset)
		tx->req.ep->stats.zero_copy_bytes +=
			min_t(u64, offset - tx->key_offset, tx->key->piece.len);
}

static int fidfd_tx_grant(struct fidfd_tx *tx, const struct fidfd_rec *rec,
			  u32 len)
{
	const struct fidfd_rec_long_grant *wire = (const void *)rec;
	bool read = tx->hdr.type == FIDFD_REC_READ;
	u64 total = read ? tx->hdr.size : fidfd_header_payload(&tx->hdr);
	u64 offset = 0;
	u32 want;

	if (len == sizeof(*wire) && upper_32_bits(total))
		offset = (u64)le32_to_cpu(wire->offset_high) << 32;
	else if (len != sizeof(wire->grant))
		return -EPROTO;
	if (tx->hdr.flags & FIDFD_REC_F_EAGER)
		return -EPROTO;
	offset |= le32_to_cpu(wire->grant.offset);
	want = le32_to_cpu(wire->grant.len);
	if (offset > total || want > total - offset || tx->pos < tx->end ||
	    (tx->granted && tx->grant_len) ||
	    (read && tx->bounce.filled < tx->bounce.len))
		return -EPROTO;

	fidfd_tx_account(tx, offset);
	tx->granted = true;
	tx->grant_copy = rec->flags & FIDFD_REC_F_COPY;
	tx->grant_offset = offset;
	tx->grant_len = want;
	return 0;
}

/* The target has failed an operation that had not failed here. */
static void fidfd_tx_fail_remotely(struct fidfd_tx *tx, u8 code, int err)
{
	tx->refused = !tx->torn && err != -ECONNRESET;
	tx->task.err = err == -ECONNABORTED ? -ECANCELED : err;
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
	if (!status && tx->task.err == -ECANCELED && !fidfd_tx_pulls_in(tx))
		tx->task.err = 0;
	tx->torn = rec->flags & FIDFD_DONE_TORN;
	if (unlikely(status) && !tx->task.err)
		fidfd_tx_fail_remotely(tx, code, status);
	xa_erase(&tx->task.conn->tx_ids, tx->hdr.id);
	tx->has_id = false;
	tx->answered = true;
	return 0;
}

/* A record from the target of one of our operations. */
int fidfd_tx_answer(struct fidfd_conn *conn, const struct fidfd_rec *rec,
		    u32 len)
{
	struct fidfd_tx *tx = xa_load(&conn->tx_ids, le32_to_cpu(rec->id));

	fidfd_ep_assert_locked(conn->ep);
	if (!tx || !tx->started)
		return -EPROTO;
	if (rec->type == FIDFD_REC_RESULT)
		return fidfd_bounce_fill(&tx->bounce, rec + 1,
					 len - sizeof(*rec));
	fidfd_task_ready(&tx->task);
	if (rec->type == FIDFD_REC_GRANT)
		return fidfd_tx_grant(tx, rec, len);
	return fidfd_tx_done(tx, rec, len);
}

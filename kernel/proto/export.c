// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The chunks that an initiator exports. An RTS begins a run of them. With
 * FIDFD_WIRE_BULK the rest follow unasked, in CHUNK records, a few ahead of what the
 * target has moved and spread over the connection's stripes. Otherwise the run is
 * that one chunk. rndv_tx.c has the rest of the initiator's side.
 */
#include "conn/stripe.h"
#include "proto/export.h"
#include "proto/tx.h"

/*
 * A chunk that nobody waits for may not take a path's last MRs. Those are kept for
 * the operations that are moving, in either direction.
 */
#define FIDFD_EARLY_MRS (FIDFD_PATH_MRS - 2 * FIDFD_PATH_TRANSFERS)

/* Several chunks must fit in the operation's share of the lock limit. */
#define FIDFD_CHUNKS_IN_SHARE 4

static u32 fidfd_export_chunk_len(const struct fidfd_tx *tx)
{
	const struct fidfd_peer *peer = tx->xfer.peer;
	u64 len = FIDFD_MAX_CHUNK, size = tx->hdr.size;

	if (size <= FIDFD_STRIPE_UNIT || !fidfd_conn_has_bulk(&peer->conn))
		return len;
	if (size > len)
		len = fidfd_pin_share(peer->proto->mem) / FIDFD_CHUNKS_IN_SHARE;
	len = min(len,
		  DIV_ROUND_UP_ULL(size, 1 + fidfd_stripes_count(&peer->conn)));
	return clamp_t(u64, len, FIDFD_STRIPE_UNIT, FIDFD_MAX_CHUNK);
}

/* Exports the run's next chunk. Returns an ERR_PTR as for fidfd_export_begin(). */
static struct fidfd_mr *fidfd_export_chunk(struct fidfd_tx *tx,
					   struct fidfd_path *path, u64 want,
					   bool awaited)
{
	const struct fidfd_span span = {
		.ubuf = &tx->buf,
		.offset = tx->chunks.exported,
		.len = min_t(u64, want, fidfd_export_chunk_len(tx)),
		.incoming = tx->hdr.type == FIDFD_REC_READ,
	};
	struct fidfd_mr *mr;

	if (tx->copy ||
	    path->mrs >= (awaited ? FIDFD_PATH_MRS : FIDFD_EARLY_MRS))
		return ERR_PTR(-ENOBUFS);
	mr = path->ops->mr_export(path, &span);
	if (!IS_ERR(mr)) {
		fidfd_xfer_add_mr(&tx->xfer, mr, path, span.offset);
		tx->chunks.exported += mr->chunk.len;
	} else if (PTR_ERR(mr) != -ENOBUFS && PTR_ERR(mr) != -EINPROGRESS) {
		fidfd_xfer_accessed(&tx->xfer, PTR_ERR(mr), &tx->buf,
				    span.offset, span.len, span.incoming);
	}
	return mr;
}

static struct fidfd_rts fidfd_export_describe(const struct fidfd_mr *mr)
{
	return (struct fidfd_rts){ mr->addr, mr->rkey, mr->chunk.len,
				   mr->path->stripe };
}

/**
 * fidfd_export_begin() - export the first chunk of a run
 * @tx: a transmit that has no chunk exported, and room in a frame for the RTS
 * @offset: where it begins
 * @want: its greatest length
 * @asked: a CTS has asked for it
 * @rts: gets the RTS
 *
 * Context: The progress lock.
 * Return: 0; -ENOBUFS if it must be copied instead; or -EINPROGRESS to wait for an
 * MR. After any other error, @tx waits for a page fault or has failed.
 */
int fidfd_export_begin(struct fidfd_tx *tx, u64 offset, u64 want, bool asked,
		       struct fidfd_rts *rts)
{
	struct fidfd_conn *conn = &tx->xfer.peer->conn;
	struct fidfd_mr *mr;

	fidfd_proto_assert_locked(tx->req.proto);
	if (tx->hdr.size > FIDFD_STRIPE_UNIT)
		fidfd_stripes_want(conn);
	tx->chunks.moved = offset;
	tx->chunks.exported = offset;
	mr = fidfd_export_chunk(tx, conn->path, want, asked);
	tx->chunks.told = tx->chunks.exported;
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	*rts = fidfd_export_describe(mr);
	/* With the fewest buffers, each answer would cost a frame of credit too. */
	if (conn->path->window <= FIDFD_MIN_BUFFERS)
		fidfd_path_widen(conn->path);
	tx->chunks.ahead = tx->chunks.told < tx->hdr.size &&
			   fidfd_conn_has_bulk(conn);
	return 0;
}

/* Returns 0, or -EAGAIN if the frame has no room. */
static int fidfd_export_tell(struct fidfd_tx *tx, struct fidfd_rts rts)
{
	struct fidfd_conn *conn = &tx->xfer.peer->conn;
	struct fidfd_rec_chunk *wire;

	wire = (void *)fidfd_rec_reserve(conn, sizeof(*wire));
	if (!wire)
		return -EAGAIN;
	fidfd_rts_encode(&wire->rts, &rts);
	wire->stripe = cpu_to_le32(rts.stripe);
	wire->reserved = 0;
	fidfd_rec_commit(conn, &wire->rec, FIDFD_REC_CHUNK, 0, tx->hdr.id,
			 sizeof(*wire));
	tx->chunks.told += rts.len;
	tx->chunks.ahead = rts.len && tx->chunks.told < tx->hdr.size;
	return 0;
}

static bool fidfd_export_has_room(const struct fidfd_tx *tx)
{
	struct fidfd_mr *mr;
	u32 count = 0;
	u64 bytes = 0;

	list_for_each_entry(mr, &tx->xfer.mrs, node) {
		bytes += mr->chunk.len;
		count++;
	}
	return !count || (count < FIDFD_MAX_CHUNKS && !tx->chunks.wary &&
			  bytes < fidfd_pin_share(tx->req.proto->mem));
}

/**
 * fidfd_export_ahead() - go on with a run of chunks, as far as there is room
 * @tx: a transmit whose chunks.ahead is set
 *
 * If a chunk cannot be pinned, it waits for the release of its earlier ones. With
 * none left it ends the run, and the target's CTS leads to a copy.
 *
 * Context: The progress lock.
 * Return: as the ->step() of a transfer.
 */
int fidfd_export_ahead(struct fidfd_tx *tx)
{
	struct fidfd_conn *conn = &tx->xfer.peer->conn;
	struct list_head *mrs = &tx->xfer.mrs;
	struct fidfd_mr *mr;
	int err = 0;

	fidfd_proto_assert_locked(tx->req.proto);
	if (!fidfd_conn_is_up(conn))
		return 0;
	while (!err && tx->chunks.exported < tx->hdr.size &&
	       !tx->xfer.fault_wait && fidfd_export_has_room(tx))
		err = PTR_ERR_OR_ZERO(fidfd_export_chunk(
			tx, fidfd_stripes_pick(conn),
			tx->hdr.size - tx->chunks.exported, list_empty(mrs)));
	if (err == -ENOBUFS && list_empty(mrs))
		return fidfd_export_tell(tx, (struct fidfd_rts){});

	list_for_each_entry(mr, mrs, node) {
		if (mr->offset < tx->chunks.told)
			continue;
		if (mr->busy)
			break;
		if (fidfd_export_tell(tx, fidfd_export_describe(mr)))
			return -EAGAIN;
	}
	return err == -EINPROGRESS ? -EBUSY : 0;
}

/**
 * fidfd_export_moved() - note how far the target has come
 * @tx: the transmit
 * @offset: it is done with the bytes before this
 *
 * Context: The progress lock.
 */
void fidfd_export_moved(struct fidfd_tx *tx, u64 offset)
{
	offset = min(offset, tx->chunks.told);
	if (list_empty(&tx->xfer.mrs) || offset <= tx->chunks.moved)
		return;
	tx->req.proto->stats.zero_copy_bytes += offset - tx->chunks.moved;
	tx->chunks.moved = offset;
	tx->chunks.wary = false;
}

/**
 * fidfd_export_release() - invalidate and unpin chunks
 * @tx: the transmit
 * @all: also those that the target has not moved
 *
 * Context: The progress lock.
 * Return: true if it has none left.
 */
bool fidfd_export_release(struct fidfd_tx *tx, bool all)
{
	struct fidfd_mr *mr, *next;

	fidfd_proto_assert_locked(tx->req.proto);
	if (list_empty(&tx->xfer.mrs) ||
	    !fidfd_conn_is_up(&tx->xfer.peer->conn))
		return list_empty(&tx->xfer.mrs);
	list_for_each_entry_safe(mr, next, &tx->xfer.mrs, node)
		if (all || mr->offset + mr->chunk.len <= tx->chunks.moved)
			fidfd_xfer_put_mr(mr);
	return list_empty(&tx->xfer.mrs);
}

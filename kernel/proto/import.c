// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The target's side of a run of chunks (export.c): it queues their rkeys, posts a
 * READ or WRITE for each as the path's window allows, and tells the initiator which
 * it may release. Transfers may end in any order, but count as moved in order.
 *
 * The steps here return as those of rndv_rx.c, which calls them.
 */
#include <linux/slab.h>

#include "conn/stripe.h"
#include "proto/import.h"

/**
 * fidfd_import_begin() - take an RTS
 * @rxop: an operation that has no run of chunks
 * @rts: a valid one, for the bytes from @rxop->done on
 *
 * Context: The progress lock.
 */
void fidfd_import_begin(struct fidfd_rx_op *rxop, const struct fidfd_rts *rts)
{
	struct fidfd_conn *conn = &rxop->xfer.peer->conn;

	if (rts->copy && rxop->hdr.type != FIDFD_REC_READ) {
		rxop->due = rts->len;
		return;
	}
	rxop->rts = *rts;
	if (rts->copy || !fidfd_conn_has_bulk(conn))
		return;
	rxop->chunks.open = rxop->done + rts->len < rxop->hdr.size;
	if (rxop->hdr.size > FIDFD_STRIPE_UNIT)
		fidfd_stripes_want(conn);
}

/**
 * fidfd_import_recv_chunk() - take a CHUNK record
 * @rxop: its operation
 * @rec: the record
 * @len: its length
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if it is malformed or one too many.
 */
int fidfd_import_recv_chunk(struct fidfd_rx_op *rxop,
			    const struct fidfd_rec *rec, u32 len)
{
	const struct fidfd_rec_chunk *wire = (const void *)rec;
	struct fidfd_rx_chunks *chunks = &rxop->chunks;
	struct fidfd_rts *rts;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
	if (len != sizeof(*wire) || chunks->count == FIDFD_MAX_CHUNKS)
		return -EPROTO;
	/* It has crossed our CTS, or its rkey went with an earlier path. */
	if (!chunks->open)
		return 0;
	if (!chunks->queue)
		chunks->queue = kmalloc_array(FIDFD_MAX_CHUNKS, sizeof(*rts),
					      GFP_KERNEL_ACCOUNT);
	/* Without memory the run ends here too, and a CTS asks for the rest. */
	chunks->open = chunks->queue && wire->rts.len;
	if (chunks->open) {
		rts = &chunks->queue[(chunks->first + chunks->count++) %
				     FIDFD_MAX_CHUNKS];
		fidfd_rts_decode(rts, &wire->rts, 0);
		rts->stripe = le32_to_cpu(wire->stripe);
	}
	if (rxop->state == FIDFD_RX_OP_RUNNING)
		fidfd_xfer_ready(&rxop->xfer);
	return 0;
}

/**
 * fidfd_import_next() - put the next chunk in @rxop->rts, if that is used up
 * @rxop: the operation
 *
 * Context: The progress lock.
 * Return: false if there is none.
 */
bool fidfd_import_next(struct fidfd_rx_op *rxop)
{
	struct fidfd_rx_chunks *chunks = &rxop->chunks;

	if (!rxop->rts.len && chunks->count) {
		rxop->rts = chunks->queue[chunks->first++ % FIDFD_MAX_CHUNKS];
		chunks->count--;
	}
	return rxop->rts.len;
}

static int fidfd_import_failed(struct fidfd_rx_op *rxop, int err,
			       const struct fidfd_span *span)
{
	if (err == -EINPROGRESS)
		return -EBUSY;
	if (err != -ENOBUFS) {
		fidfd_xfer_accessed(&rxop->xfer, err, span->ubuf, span->offset,
				    span->len, span->incoming);
		return rxop->xfer.err ? 0 : -EINPROGRESS;
	}
	/* Its own transfers will soon give their pins back. */
	if (rxop->moving)
		return -EINPROGRESS;
	rxop->copy_only = true;
	fidfd_import_end(rxop);
	return 0;
}

/**
 * fidfd_import_transfer() - have the transport move the next part of @rxop->rts
 * @rxop: a running operation with an exported chunk, and bytes left to post
 *
 * Context: The progress lock.
 * Return: see above.
 */
int fidfd_import_transfer(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	u64 offset = rxop->done + rxop->moving;
	struct fidfd_span span = {
		.ubuf = &rxop->buf,
		.offset = offset,
		.len = min_t(u64, rxop->want - offset,
			     min_t(u32, rxop->rts.len, FIDFD_MAX_CHUNK)),
		.incoming = rxop->hdr.type != FIDFD_REC_READ,
	};
	struct fidfd_path *path = NULL;
	struct fidfd_rec *pad = NULL;
	struct fidfd_mr *mr;

	if (!list_empty(&peer->bulk) && !peer->bulk_turn)
		return -EBUSY;
	if (fidfd_conn_is_up(&peer->conn))
		path = rxop->rts.stripe ? fidfd_stripes_find(&peer->conn,
							     rxop->rts.stripe) :
					  peer->conn.path;
	if (!path)
		return -EINPROGRESS;
	if (unlikely(fidfd_path_confirms_writes(path)) && !span.incoming) {
		pad = fidfd_rec_reserve(&peer->conn, sizeof(*pad));
		if (!pad)
			return -EAGAIN;
	}
	mr = path->ops->mr_transfer(path, &span, rxop->rts.addr,
				    rxop->rts.rkey);
	if (IS_ERR(mr))
		return fidfd_import_failed(rxop, PTR_ERR(mr), &span);

	if (unlikely(pad)) {
		fidfd_rec_commit(&peer->conn, pad, FIDFD_REC_PAD, 0, 0,
				 sizeof(*pad));
		fidfd_path_ask(path);
	}
	peer->proto->stats.zero_copy_bytes += span.len;
	rxop->rts.addr += span.len;
	rxop->rts.len -= span.len;
	if (!mr) {
		rxop->done += span.len;
		return 0;
	}
	fidfd_xfer_add_mr(&rxop->xfer, mr, path, offset);
	mr->last = !rxop->rts.len && fidfd_conn_has_bulk(&peer->conn);
	mr->rkey = rxop->rts.rkey;
	rxop->moving += span.len;
	return 0;
}

/* The initiator's rkey that a frame may invalidate once @mr has moved, or 0. */
static u32 fidfd_import_spent_rkey(const struct fidfd_mr *mr)
{
	return mr->last && !mr->path->stripe ? mr->rkey : 0;
}

/**
 * fidfd_import_invalidate() - have the open frame invalidate a chunk that has moved
 * @rxop: an operation whose MOVED or DONE has just been put in that frame
 *
 * Context: The progress lock.
 */
void fidfd_import_invalidate(struct fidfd_rx_op *rxop)
{
	fidfd_path_invalidate(rxop->xfer.peer->conn.path,
			      rxop->chunks.spent_rkey);
	rxop->chunks.spent_rkey = 0;
}

static int fidfd_import_send_moved(struct fidfd_rx_op *rxop)
{
	struct fidfd_conn *conn = &rxop->xfer.peer->conn;
	struct fidfd_rec_moved *wire;

	wire = (void *)fidfd_rec_reserve(conn, sizeof(*wire));
	if (!wire)
		return -EAGAIN;
	wire->offset = cpu_to_le64(rxop->done);
	fidfd_rec_commit(conn, &wire->rec, FIDFD_REC_MOVED, 0, rxop->hdr.id,
			 sizeof(*wire));
	if (rxop->chunks.spent_rkey)
		fidfd_import_invalidate(rxop);
	rxop->chunks.owes_moved = false;
	return 0;
}

/**
 * fidfd_import_retire() - count the transfers that the device has finished
 * @rxop: a running operation
 *
 * Context: The progress lock.
 * Return: see above.
 */
int fidfd_import_retire(struct fidfd_rx_op *rxop)
{
	struct fidfd_rx_chunks *chunks = &rxop->chunks;
	struct fidfd_mr *mr;

	if (rxop->moving && !fidfd_conn_is_up(&rxop->xfer.peer->conn))
		return -EINPROGRESS;
	while ((mr = list_first_entry_or_null(&rxop->xfer.mrs, typeof(*mr),
					      node))) {
		u32 rkey = fidfd_import_spent_rkey(mr), len = mr->chunk.len;
		bool last = mr->last;

		if (!fidfd_xfer_put_mr(mr))
			break;
		rxop->done += len;
		rxop->moving -= len;
		chunks->owes_moved |= last;
		chunks->spent_rkey = rkey ?: chunks->spent_rkey;
	}
	if (!chunks->owes_moved || !rxop->owes_answer || rxop->xfer.err ||
	    rxop->done == rxop->want)
		return 0;
	return fidfd_import_send_moved(rxop);
}

/**
 * fidfd_import_ends_in_order() - check whether a DONE would arrive after all bytes
 * @rxop: a running read
 *
 * If so, that DONE may invalidate the last chunk.
 *
 * Context: The progress lock.
 * Return: true if its last WRITE is posted, and all that remain are on the main path.
 */
bool fidfd_import_ends_in_order(struct fidfd_rx_op *rxop)
{
	struct fidfd_mr *mr;

	if (!rxop->moving || rxop->done + rxop->moving < rxop->want ||
	    !fidfd_conn_is_up(&rxop->xfer.peer->conn))
		return false;
	list_for_each_entry(mr, &rxop->xfer.mrs, node)
		if (mr->path->stripe)
			return false;
	mr = list_last_entry(&rxop->xfer.mrs, typeof(*mr), node);
	rxop->chunks.spent_rkey = fidfd_import_spent_rkey(mr);
	return true;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The target's side of a rendezvous, and the placing of payload that came in
 * frames. The target posts every READ and WRITE, so it exposes no rkey. It
 * never waits for a pin, so it cannot deadlock at the locked-memory limit: what
 * cannot be pinned is copied through frames.
 *
 * The steps here return 0 to go on, -EINPROGRESS to wait for an event that
 * makes the transfer ready, -EAGAIN to wait for room in a frame, or -EBUSY to wait
 * until the path takes more bulk data.
 */
#include <linux/slab.h>

#include "proto/import.h"
#include "proto/rndv_rx.h"

static struct fidfd_mem *fidfd_rx_op_mem(const struct fidfd_rx_op *rxop)
{
	return rxop->xfer.peer->proto->mem;
}

/*
 * Handles a failed access to the owner's memory. Returns -EINPROGRESS if a page
 * fault was queued. Otherwise returns 0, and the operation finishes with
 * xfer.err.
 */
static int fidfd_rx_op_access_failed(struct fidfd_rx_op *rxop, int err,
				     u64 offset, u32 len, bool write)
{
	fidfd_xfer_accessed(&rxop->xfer, err, &rxop->buf, offset, len, write);
	return rxop->xfer.err ? 0 : -EINPROGRESS;
}

/**
 * fidfd_rx_op_send_cts() - release the initiator's chunks, and ask for more
 * @rxop: the operation
 * @len: bytes wanted from @rxop->done on; 0 only releases the chunks
 *
 * Context: The progress lock.
 * Return: 0, or -EAGAIN if no frame has room.
 */
int fidfd_rx_op_send_cts(struct fidfd_rx_op *rxop, u32 len)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	struct fidfd_rec_long_cts *wire;
	u32 size = upper_32_bits(rxop->done) ? sizeof(*wire) :
					       sizeof(wire->cts);
	bool copy = rxop->copy_only || fidfd_header_is_atomic(&rxop->hdr) ||
		    len <= FIDFD_EAGER_MAX || fidfd_rx_op_is_unexp(rxop);

	fidfd_proto_assert_locked(peer->proto);
	wire = (void *)fidfd_rec_reserve(&peer->conn, sizeof(*wire));
	if (!wire)
		return -EAGAIN;
	wire->cts.offset = cpu_to_le32(lower_32_bits(rxop->done));
	wire->cts.len = cpu_to_le32(len);
	wire->offset_high = cpu_to_le32(upper_32_bits(rxop->done));
	wire->reserved = 0;
	fidfd_rec_commit(&peer->conn, &wire->cts.rec, FIDFD_REC_CTS,
			 copy ? FIDFD_REC_F_COPY : 0, rxop->hdr.id, size);
	fidfd_path_cork(peer->conn.path, size);
	fidfd_import_end(rxop);
	rxop->rts.len = 0;
	rxop->asked = len;
	rxop->asked_copy = copy;
	rxop->copy_only = false;
	return 0;
}

/**
 * fidfd_rx_op_keep_rts() - put off the release of an unexpected message's chunk
 * @rxop: a message that came with an RTS, and has found no receive
 *
 * A reply often arrives a moment before its receive is posted. If that happens
 * within about a jiffy, the chunk can be fetched at once, which saves a round
 * trip and a registration.
 *
 * Context: The progress lock.
 */
void fidfd_rx_op_keep_rts(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;

	fidfd_proto_assert_locked(peer->proto);
	list_add_tail(&rxop->unexp_node, &peer->rx.kept);
	fidfd_progress_defer(peer->proto->conns.progress, &peer->rx.release);
}

/**
 * fidfd_rx_ops_release_rts() - release the kept chunks that found no receive
 * @work: a peer's rx.release
 *
 * Context: The progress lock.
 */
void fidfd_rx_ops_release_rts(struct fidfd_work *work)
{
	struct fidfd_peer_rx *rx =
		container_of(work, struct fidfd_peer_rx, release);
	struct fidfd_rx_op *rxop, *next;

	list_for_each_entry_safe(rxop, next, &rx->kept, unexp_node) {
		list_del_init(&rxop->unexp_node);
		fidfd_xfer_wake(&rxop->xfer);
	}
}

/**
 * fidfd_rx_op_recv_rts() - take the RTS that answers our CTS
 * @rxop: the operation
 * @rec: the record
 * @len: its length
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if it is malformed or not what the CTS asked for.
 */
int fidfd_rx_op_recv_rts(struct fidfd_rx_op *rxop, const struct fidfd_rec *rec,
			 u32 len)
{
	const struct fidfd_rec_rts *wire = (const void *)rec;
	/* An atomic's operands and a pulled payload come in one chunk. */
	bool whole = fidfd_header_is_atomic(&rxop->hdr) || rxop->bytes;
	struct fidfd_rts rts;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
	if (len != sizeof(*wire))
		return -EPROTO;
	fidfd_rts_decode(&rts, &wire->rts, rec->flags);
	/* Its rkey went with an earlier path, so ask again. */
	if (!rts.len && !rts.copy && rxop->asked && !rxop->asked_copy &&
	    rxop->xfer.peer->conn.replay) {
		rxop->asked = 0;
		return 0;
	}
	if (!rts.len || rts.len > rxop->asked ||
	    (rts.copy ? rts.len > fidfd_xfer_copy_max(&rxop->xfer, &rxop->hdr) :
			rxop->asked_copy) ||
	    (whole && rts.len != rxop->asked))
		return -EPROTO;

	rxop->asked = 0;
	fidfd_import_begin(rxop, &rts);
	return 0;
}

/* The bytes that are still to move, up to @most. */
static u32 fidfd_rx_op_left(const struct fidfd_rx_op *rxop, u32 most)
{
	return min_t(u64, rxop->want - rxop->done, most);
}

/* A small operation is placed whole or not at all. */
static bool fidfd_rx_op_place_now(struct fidfd_rx_op *rxop, const void *data,
				  u32 len)
{
	if (rxop->state != FIDFD_RX_OP_RUNNING ||
	    rxop->hdr.size <= FIDFD_EAGER_MAX)
		return false;
	len = fidfd_rx_op_left(rxop, len);
	if (len && fidfd_ubuf_write(fidfd_rx_op_mem(rxop), &rxop->buf,
				    rxop->done, data, len))
		return false;
	rxop->done += len;
	return true;
}

/**
 * fidfd_rx_op_recv_data() - take the bytes of a DATA record
 * @rxop: its operation
 * @data: the bytes
 * @len: how many
 *
 * They go straight to their place. If that is not known yet, or needs a page fault,
 * they and all that are still due go to the bounce buffer.
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if so many were not due.
 */
int fidfd_rx_op_recv_data(struct fidfd_rx_op *rxop, const void *data, u32 len)
{
	struct fidfd_bounce *bounce = &rxop->bounce;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
	if (!len || len > rxop->due)
		return len ? -EPROTO : 0;
	fidfd_count_copy(rxop->xfer.peer->proto, len);
	if (bounce->data || !fidfd_rx_op_place_now(rxop, data, len)) {
		if (!bounce->data && fidfd_bounce_alloc(bounce, rxop->due))
			fidfd_xfer_fail(&rxop->xfer, -ENOMEM);
		else
			fidfd_bounce_fill(bounce, data, len);
	}
	rxop->due -= len;
	if (!rxop->due || rxop->xfer.err)
		fidfd_xfer_ready(&rxop->xfer);
	/* With all of its payload here, it no longer needs its sender. */
	if (rxop->bytes && bounce->filled == rxop->bytes)
		rxop->hdr.flags |= FIDFD_REC_F_EAGER;
	return 0;
}

/* Sends a chunk of a read in RESULT records. */
static int fidfd_rx_op_send_copy(struct fidfd_rx_op *rxop)
{
	u64 pos = rxop->done;
	int ret;

	ret = fidfd_xfer_stream(&rxop->xfer, FIDFD_REC_RESULT, rxop->hdr.id,
				&rxop->buf, NULL, &pos, pos + rxop->rts.len);
	rxop->rts.len -= pos - rxop->done;
	rxop->done = pos;
	if (ret)
		return rxop->hdr.size > FIDFD_EAGER_MAX ? -EBUSY : -EAGAIN;
	return rxop->rts.len && !rxop->xfer.err ? -EINPROGRESS : 0;
}

/* Copies the bounce buffer to the owner's memory. */
static int fidfd_rx_op_place(struct fidfd_rx_op *rxop)
{
	u32 len = fidfd_rx_op_left(rxop, rxop->bounce.len);
	int err;

	err = fidfd_ubuf_write(fidfd_rx_op_mem(rxop), &rxop->buf, rxop->done,
			       rxop->bounce.data, len);
	if (err)
		return fidfd_rx_op_access_failed(rxop, err, rxop->done, len,
						 true);
	fidfd_count_copy(rxop->xfer.peer->proto, len);
	rxop->done += len;
	fidfd_bounce_free(&rxop->bounce);
	return 0;
}

/* Carries out an atomic, or resumes it after a page fault. */
static int fidfd_rx_op_apply(struct fidfd_rx_op *rxop)
{
	u32 size = rxop->hdr.size;
	struct fidfd_atomic atomic = {
		.type = rxop->hdr.atomic_type,
		.op = rxop->hdr.atomic_op,
		.done = rxop->applied,
		.operand = rxop->bounce.data,
	};
	int err;

	if (rxop->bounce.len > size)
		atomic.compare = rxop->bounce.data + size;
	if (rxop->hdr.type == FIDFD_REC_FETCH && !rxop->result) {
		rxop->result = kmalloc(size, GFP_KERNEL_ACCOUNT);
		if (!rxop->result)
			return fidfd_rx_op_access_failed(rxop, -ENOMEM, 0, 0,
							 false);
	}
	atomic.result = rxop->result;

	err = fidfd_atomic_apply(fidfd_rx_op_mem(rxop), &rxop->buf, &atomic);
	rxop->applied = atomic.done;
	if (err)
		return fidfd_rx_op_access_failed(
			rxop, err, atomic.done, size - atomic.done,
			atomic.op != FIDFD_ATOMIC_READ);
	rxop->done = rxop->want;
	return 0;
}

static int fidfd_rx_op_next(struct fidfd_rx_op *rxop)
{
	if (rxop->asked || rxop->due)
		return -EINPROGRESS;

	if (fidfd_header_is_atomic(&rxop->hdr)) {
		u32 payload = fidfd_header_payload(&rxop->hdr);

		if (rxop->bounce.len < payload)
			return fidfd_rx_op_send_cts(rxop, payload);
		return fidfd_rx_op_apply(rxop);
	}
	if (rxop->bounce.len)
		return fidfd_rx_op_place(rxop);
	if (fidfd_import_next(rxop))
		return rxop->rts.copy ? fidfd_rx_op_send_copy(rxop) :
					fidfd_import_transfer(rxop);
	if (rxop->moving || rxop->chunks.open)
		return -EINPROGRESS;
	return fidfd_rx_op_send_cts(
		rxop, fidfd_rx_op_left(rxop, FIDFD_BASE_MSG_SIZE));
}

/**
 * fidfd_rx_op_move() - move as many bytes of a running operation as can be
 * @rxop: the operation
 *
 * Context: The progress lock.
 * Return: 0 once all are moved, or it has failed and the device has finished
 * with its memory; otherwise what it waits for, as above.
 */
int fidfd_rx_op_move(struct fidfd_rx_op *rxop)
{
	int ret = 0;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
	if (rxop->moving || rxop->chunks.owes_moved)
		ret = fidfd_import_retire(rxop);
	while (!ret && !rxop->xfer.err &&
	       rxop->done + rxop->moving < rxop->want)
		ret = fidfd_rx_op_next(rxop);
	return !ret && rxop->moving ? -EINPROGRESS : ret;
}

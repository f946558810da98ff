// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The target's side of a rendezvous, and the placing of payload that came in
 * frames. The target posts every READ and WRITE, so it exposes no rkey. It
 * never waits for a pin, so it cannot deadlock at the locked-memory limit: what
 * cannot be pinned is copied through frames.
 *
 * The steps here return 0 to go on, -EINPROGRESS to wait for an event that
 * makes the transfer ready, or -EAGAIN to wait for room in a frame or an MR.
 */
#include <linux/slab.h>

#include "proto/rndv_rx.h"
#include "proto/rx_op.h"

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
 * fidfd_rx_op_send_cts() - release the initiator's chunk, and ask for more
 * @rxop: the operation
 * @len: bytes wanted from @rxop->done on; 0 only releases the chunk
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
		    len <= FIDFD_EAGER_MAX;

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
	    (rts.copy ? rts.len > FIDFD_COPY_MAX : rxop->asked_copy) ||
	    (whole && rts.len != rxop->asked))
		return -EPROTO;

	rxop->asked = 0;
	if (!rts.copy || rxop->hdr.type == FIDFD_REC_READ)
		rxop->rts = rts;
	else
		fidfd_xfer_fail(&rxop->xfer,
				fidfd_bounce_alloc(&rxop->bounce, rts.len));
	return 0;
}

static void fidfd_rx_op_advance(struct fidfd_rx_op *rxop, u32 len)
{
	rxop->done += len;
	rxop->rts.addr += len;
	rxop->rts.len -= len;
}

/* The bytes that are still to move, up to @most. */
static u32 fidfd_rx_op_left(const struct fidfd_rx_op *rxop, u32 most)
{
	return min_t(u64, rxop->want - rxop->done, most);
}

/* Has the transport move the next part of the initiator's chunk. */
static int fidfd_rx_op_transfer(struct fidfd_rx_op *rxop)
{
	struct fidfd_peer *peer = rxop->xfer.peer;
	struct fidfd_path *path = peer->conn.path;
	struct fidfd_span span = {
		.ubuf = &rxop->buf,
		.offset = rxop->done,
		.len = fidfd_rx_op_left(rxop, min_t(u32, rxop->rts.len,
						    FIDFD_MAX_CHUNK)),
		.incoming = rxop->hdr.type != FIDFD_REC_READ,
	};
	struct fidfd_rec *pad = NULL;
	struct fidfd_mr *mr;

	if (unlikely(fidfd_path_confirms_writes(path)) && !span.incoming) {
		pad = fidfd_rec_reserve(&peer->conn, sizeof(*pad));
		if (!pad)
			return -EAGAIN;
	}
	mr = path->ops->mr_transfer(path, &span, rxop->rts.addr,
				    rxop->rts.rkey);
	if (mr == ERR_PTR(-EINPROGRESS))
		return -EAGAIN;
	if (mr == ERR_PTR(-ENOBUFS)) {
		rxop->copy_only = true;
		rxop->rts.len = 0;
		return 0;
	}
	if (IS_ERR(mr))
		return fidfd_rx_op_access_failed(rxop, PTR_ERR(mr), rxop->done,
						 span.len, span.incoming);

	if (unlikely(pad)) {
		fidfd_rec_commit(&peer->conn, pad, FIDFD_REC_PAD, 0, 0,
				 sizeof(*pad));
		fidfd_path_ask(path);
	}
	peer->proto->stats.zero_copy_bytes += span.len;
	if (!mr) {
		fidfd_rx_op_advance(rxop, span.len);
		return 0;
	}
	fidfd_xfer_own_mr(&rxop->xfer, mr);
	rxop->mr = mr;
	return -EINPROGRESS;
}

/* Counts the chunk as moved, once the device has finished with it. */
static int fidfd_rx_op_put_mr(struct fidfd_rx_op *rxop)
{
	struct fidfd_path *path = rxop->xfer.peer->conn.path;
	u32 len = rxop->mr->chunk.len;

	if (!path->ops->mr_put(path, rxop->mr))
		return -EINPROGRESS;
	rxop->mr = NULL;
	fidfd_rx_op_advance(rxop, len);
	return 0;
}

/* Sends a chunk of a read in RESULT records. */
static int fidfd_rx_op_send_copy(struct fidfd_rx_op *rxop)
{
	u64 pos = rxop->done;
	int ret;

	ret = fidfd_xfer_stream(&rxop->xfer, FIDFD_REC_RESULT, rxop->hdr.id,
				&rxop->buf, NULL, &pos, pos + rxop->rts.len);
	fidfd_rx_op_advance(rxop, pos - rxop->done);
	if (!ret && rxop->rts.len && !rxop->xfer.err)
		return -EINPROGRESS;
	return ret;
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
	if (rxop->asked || rxop->bounce.filled < rxop->bounce.len)
		return -EINPROGRESS;

	if (fidfd_header_is_atomic(&rxop->hdr)) {
		u32 payload = fidfd_header_payload(&rxop->hdr);

		if (rxop->bounce.len < payload)
			return fidfd_rx_op_send_cts(rxop, payload);
		return fidfd_rx_op_apply(rxop);
	}
	if (rxop->bounce.len)
		return fidfd_rx_op_place(rxop);
	if (!rxop->rts.len)
		return fidfd_rx_op_send_cts(
			rxop, fidfd_rx_op_left(rxop, FIDFD_BASE_MSG_SIZE));
	return rxop->rts.copy ? fidfd_rx_op_send_copy(rxop) :
				fidfd_rx_op_transfer(rxop);
}

/**
 * fidfd_rx_op_move() - move as many bytes of a running operation as can be
 * @rxop: the operation
 *
 * Context: The progress lock.
 * Return: 0 once all are moved, or it has failed and the device has finished
 * with its memory; -EINPROGRESS to wait for an event; -EAGAIN to wait for room
 * in a frame or an MR.
 */
int fidfd_rx_op_move(struct fidfd_rx_op *rxop)
{
	int ret;

	fidfd_proto_assert_locked(rxop->xfer.peer->proto);
	ret = rxop->mr ? fidfd_rx_op_put_mr(rxop) : 0;
	while (!ret && !rxop->xfer.err && rxop->done < rxop->want)
		ret = fidfd_rx_op_next(rxop);
	return ret;
}

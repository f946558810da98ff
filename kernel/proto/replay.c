// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Operations across a change of path. Records are sent again as they were, so most
 * operations notice nothing. But MRs go with their path, and every rkey is then
 * void, whether the target has it already or it is in a kept frame. The target asks
 * for the chunk again, so a transfer goes on from its last whole part.
 */
#include <linux/hash.h>

#include "conn/replay.h"
#include "proto/direct.h"
#include "proto/import.h"
#include "proto/replay.h"
#include "proto/tx.h"

static void fidfd_rec_make_pad(struct fidfd_rec *rec, u32 len)
{
	memset(rec, 0, len);
	rec->type = FIDFD_REC_PAD;
	rec->len = cpu_to_le16(len);
}

static void fidfd_rec_void_rkey(struct fidfd_rec *rec)
{
	u32 rest = le16_to_cpu(rec->len) - sizeof(struct fidfd_wire_rts);

	if (rec->flags & FIDFD_REC_F_COPY)
		return;
	if (rec->type == FIDFD_REC_RTS) {
		memset(rec + 1, 0, sizeof(struct fidfd_wire_rts));
	} else if (rec->type <= FIDFD_REC_READ &&
		   (rec->flags & FIDFD_REC_F_RTS)) {
		/* A first RTS is the end of its record. */
		rec->flags &= ~FIDFD_REC_F_RTS;
		rec->len = cpu_to_le16(rest);
		fidfd_rec_make_pad((void *)rec + rest,
				   sizeof(struct fidfd_wire_rts));
	}
}

/*
 * A read's DONE goes ahead of its last WRITE's completion, and so is true only on
 * that WRITE's path. Returns the record, unless the peer is known to have it.
 */
static struct fidfd_rec *fidfd_early_answer(struct fidfd_rx_op *rxop)
{
	struct fidfd_kept *kept =
		fidfd_replay_find(&rxop->xfer.peer->conn, rxop->answer_frame);
	struct fidfd_rec *rec;

	if (!kept)
		return NULL;
	for (rec = (void *)kept->records; fidfd_kept_has(kept, rec);
	     rec = fidfd_rec_next(rec))
		if (rec->type == FIDFD_REC_DONE &&
		    le32_to_cpu(rec->id) == rxop->hdr.id)
			return rec;
	return NULL;
}

static bool fidfd_rx_op_answered_too_early(const struct fidfd_rx_op *rxop)
{
	return rxop->answered_early && rxop->state == FIDFD_RX_OP_RUNNING;
}

static u64 fidfd_rx_op_suspend(struct fidfd_rx_op *rxop)
{
	bool moving = fidfd_import_forget(rxop);
	struct fidfd_rec *done = NULL;

	/* In case the read is aborted before the connection resumes. */
	if (fidfd_rx_op_answered_too_early(rxop))
		done = fidfd_early_answer(rxop);
	if (done)
		done->flags = FIDFD_STATUS_CLOSED;
	if (rxop->state == FIDFD_RX_OP_RUNNING)
		fidfd_xfer_ready(&rxop->xfer);
	return moving ? hash_64(rxop->seq + 1, 64) + rxop->done : 0;
}

static u64 fidfd_tx_suspend(struct fidfd_tx *tx, bool unsure)
{
	tx->chunks.ahead = false;
	if (!fidfd_xfer_forget_mrs(&tx->xfer))
		return 0;
	/* The target takes its WRITE for done, and would not repeat it. */
	if (unsure && tx->hdr.type == FIDFD_REC_READ && !tx->answered)
		fidfd_xfer_fail(&tx->xfer, -EIO);
	fidfd_xfer_ready(&tx->xfer);
	return hash_64(tx->seq + 1, 64) + tx->chunks.moved;
}

/**
 * fidfd_peer_suspended() - forget the MRs and rkeys of a path that has gone
 * @conn: the connection
 * @unsure: the device may have acknowledged bytes that it never wrote
 *
 * Context: The progress lock.
 * Return: as struct fidfd_conn_ops describes.
 */
u64 fidfd_peer_suspended(struct fidfd_conn *conn, bool unsure)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_rx_op *rxop;
	struct fidfd_kept *kept;
	struct fidfd_rec *rec;
	struct fidfd_tx *tx;
	u64 moving = 0;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry(kept, &conn->kept, node)
		for (rec = (void *)kept->records; fidfd_kept_has(kept, rec);
		     rec = fidfd_rec_next(rec))
			fidfd_rec_void_rkey(rec);
	list_for_each_entry(rxop, &peer->rx.ops, all) {
		moving += fidfd_rx_op_suspend(rxop);
		cond_resched();
	}
	fidfd_direct_suspend(peer);
	list_for_each_entry(tx, &peer->tx.ops, all)
		moving += fidfd_tx_suspend(tx, unsure);
	list_splice_tail_init(&peer->tx.sent, &peer->tx.resent);
	return moving;
}

/* Takes the DONE back if the peer lacks it. Otherwise the peer has the bytes too. */
static void fidfd_rx_op_settle_answer(struct fidfd_rx_op *rxop)
{
	struct fidfd_rec *done = fidfd_early_answer(rxop);
	struct fidfd_peer *peer = rxop->xfer.peer;

	if (!done) {
		rxop->done = rxop->want;
		return;
	}
	if (xa_insert(&peer->rx.ids, rxop->hdr.id, rxop, GFP_KERNEL_ACCOUNT)) {
		done->flags = FIDFD_STATUS_NO_MEMORY;
		fidfd_xfer_fail(&rxop->xfer, -ENOMEM);
		return;
	}
	fidfd_rec_make_pad(done, sizeof(*done));
	rxop->answered_early = false;
	rxop->owes_answer = true;
	peer->conn.answers++;
	peer->proto->stats.rma_served--;
}

/**
 * fidfd_peer_resumed() - settle the reads that were answered ahead of their bytes
 * @conn: a connection that keeps only the frames that the peer lacks
 *
 * Context: The progress lock.
 */
void fidfd_peer_resumed(struct fidfd_conn *conn)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_rx_op *rxop;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry(rxop, &peer->rx.ops, all) {
		if (fidfd_rx_op_answered_too_early(rxop))
			fidfd_rx_op_settle_answer(rxop);
		cond_resched();
	}
}

/**
 * fidfd_peer_replayed() - let the sends of an earlier path wait for the new one
 * @conn: a connection whose last frame, if it has sent any, is signalled
 *
 * Context: The progress lock.
 */
void fidfd_peer_replayed(struct fidfd_conn *conn)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_tx *tx;

	fidfd_proto_assert_locked(peer->proto);
	list_for_each_entry(tx, &peer->tx.resent, node)
		tx->frame = conn->path->frames_sent - 1;
	list_splice_init(&peer->tx.resent, &peer->tx.sent);
}

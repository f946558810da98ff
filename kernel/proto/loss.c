// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An inject has ended for its program once it is in a frame. If the connection then
 * ends with that frame unconfirmed, the sender gets an error entry with no context.
 * An RDM peer may live on, and get later messages over a new connection. Ahead of
 * those it gets the aborted header of one lost message, which fails a receive.
 */
#include <linux/slab.h>

#include "conn/replay.h"
#include "conn/table.h"
#include "proto/loss.h"
#include "proto/tx.h"

/* A peer that is not heard of for this long is no longer told. */
#define FIDFD_GAP_TIME (FIDFD_MAX_PEER_TIMEOUT * (unsigned long)HZ)

/* Nothing else would tell of the loss. */
#define FIDFD_GFP_LOSS (GFP_KERNEL_ACCOUNT | __GFP_NOFAIL)

/**
 * struct fidfd_gap - a loss that the peer has yet to be told of
 * @hdr: of one of the messages
 * @incarnation: the peer's; a successor has lost nothing
 * @since: when the connection ended
 */
struct fidfd_gap {
	struct fidfd_header hdr;
	u64 incarnation;
	unsigned long since;
};

static void fidfd_loss_note(struct fidfd_peer *peer,
			    const struct fidfd_header *hdr)
{
	struct fidfd_tx_ctx *ctx = &peer->proto->tx;
	struct fidfd_conn *conn = &peer->conn;

	if (!(conn->features & FIDFD_WIRE_REPLAY) || conn->close_received ||
	    !fidfd_conn_in_table(conn))
		return;
	if (!peer->tx.gap && ctx->gaps < FIDFD_MAX_GAPS) {
		peer->tx.gap = kmalloc(sizeof(*peer->tx.gap), FIDFD_GFP_LOSS);
		ctx->gaps++;
	}
	if (peer->tx.gap)
		*peer->tx.gap =
			(struct fidfd_gap){ *hdr, conn->incarnation, jiffies };
}

static void fidfd_loss_report_one(struct fidfd_proto *proto,
				  const struct fidfd_header *hdr, int err)
{
	struct fidfd_tx *tx = fidfd_tx_alloc(proto, FIDFD_GFP_LOSS);
	bool tagged = hdr->flags & FIDFD_REC_F_TAGGED;

	tx->req.comp.cqe.flags = FIDFD_CQE_SEND |
				 (tagged ? FIDFD_CQE_TAGGED : FIDFD_CQE_MSG);
	tx->req.flags = FIDFD_OP_INJECT | FIDFD_OP_SILENT;
	tx->req.role = FIDFD_ROLE_SEND;
	fidfd_tx_admit(tx);
	fidfd_req_finish(&tx->req, err);
}

/**
 * fidfd_loss_report() - fail the messages in a frame that nothing else reports
 * @conn: a connection that is ending
 * @records: a frame of ours that the peer has not confirmed
 * @len: its length
 * @err: what they fail with
 *
 * Context: The progress lock.
 */
void fidfd_loss_report(struct fidfd_conn *conn, void *records, u32 len, int err)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_arrival op;
	struct fidfd_rec *rec;

	fidfd_proto_assert_locked(peer->proto);
	for (rec = records; (void *)rec < records + len;
	     rec = fidfd_rec_next(rec)) {
		if (rec->type != FIDFD_REC_SEND ||
		    fidfd_header_decode(&op, rec, le16_to_cpu(rec->len)) ||
		    (op.hdr.flags & FIDFD_REC_F_ANSWER) ||
		    op.hdr.id == FIDFD_ID_COMPLETES)
			continue;
		fidfd_loss_note(peer, &op.hdr);
		if (op.hdr.ext != FIDFD_EXT_ABORTED)
			fidfd_loss_report_one(peer->proto, &op.hdr, err);
	}
}

/**
 * fidfd_loss_giving_up() - note the first queued inject, which is lost for sure
 * @conn: a connection whose queue is about to fail
 *
 * Context: The progress lock.
 */
void fidfd_loss_giving_up(struct fidfd_conn *conn)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_tx *tx;

	list_for_each_entry(tx, &peer->tx.queue, node) {
		if (tx->hdr.type == FIDFD_REC_SEND &&
		    (tx->req.flags & FIDFD_OP_SILENT) &&
		    !fidfd_tx_check_peer(tx)) {
			fidfd_loss_note(peer, &tx->hdr);
			return;
		}
	}
}

/**
 * fidfd_loss_forget() - free the note of a loss, if there is one
 * @peer: the peer
 *
 * Context: The progress lock.
 */
void fidfd_loss_forget(struct fidfd_peer *peer)
{
	peer->proto->tx.gaps -= !!peer->tx.gap;
	kfree(peer->tx.gap);
	peer->tx.gap = NULL;
}

/**
 * fidfd_loss_is_untold() - whether a peer must be kept, to be told of a loss
 * @peer: the peer
 *
 * Context: The progress lock.
 * Return: true if so.
 */
bool fidfd_loss_is_untold(struct fidfd_peer *peer)
{
	return peer->tx.gap && !peer->conn.closing &&
	       fidfd_conn_in_table(&peer->conn) &&
	       time_before(jiffies, peer->tx.gap->since + FIDFD_GAP_TIME);
}

/**
 * fidfd_loss_tell_peer() - begin a new connection with the header of a lost message
 * @conn: the connection, which has its first credit and has sent nothing
 *
 * Context: The progress lock.
 * Return: 0, or -ENOMEM if either side has no room for it. Then the connection must
 *	not go on, and the next one tells.
 */
int fidfd_loss_tell_peer(struct fidfd_conn *conn)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_gap *gap = peer->tx.gap;
	struct {
		struct fidfd_rec_op op;
		struct fidfd_wire_ext ext;
		__le64 tag_and_data[2];
	} wire = {};
	u32 len;

	if (likely(!gap))
		return 0;
	gap->hdr.flags &= FIDFD_REC_F_TAGGED | FIDFD_REC_F_DATA;
	gap->hdr.flags |= FIDFD_REC_F_EXT;
	gap->hdr.ext = FIDFD_EXT_ABORTED;
	len = fidfd_header_len(&gap->hdr);
	fidfd_header_encode(&wire.op.rec, &gap->hdr, NULL, NULL);
	wire.op.rec.type = FIDFD_REC_SEND;
	wire.op.rec.flags = gap->hdr.flags;
	wire.op.rec.len = cpu_to_le16(len);
	if (gap->incarnation == conn->incarnation) {
		if (!peer->tx.credit || fidfd_replay_keep(conn, &wire, len))
			return -ENOMEM;
		peer->tx.credit--;
	}
	fidfd_loss_forget(peer);
	return 0;
}

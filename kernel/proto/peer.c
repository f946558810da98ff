// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Where a connection meets the protocol. Each record that arrives is handed to the
 * file that knows its type, and fidfd_peer_xmit() gives every sender of records
 * its turn. The rest is the table through which conn/ calls up.
 */
#include <linux/indirect_call_wrapper.h>
#include <linux/slab.h>

#include "conn/close.h"
#include "conn/replay.h"
#include "proto/access.h"
#include "proto/admit.h"
#include "proto/arrive.h"
#include "proto/credit.h"
#include "proto/loss.h"
#include "proto/order_rx.h"
#include "proto/peer.h"
#include "proto/pull.h"
#include "proto/replay.h"
#include "proto/rndv_rx.h"
#include "proto/rndv_tx.h"
#include "proto/rx.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

/* kmalloc() would round a peer up to nearly twice its size. */
struct kmem_cache *fidfd_peer_cache;

/* Steps that write no record, so a peer that takes no frames cannot stop them. */
static void fidfd_peer_run_local(struct fidfd_peer *peer)
{
	struct fidfd_xfer *xfer;

	while ((xfer = list_first_entry_or_null(&peer->local, struct fidfd_xfer,
						node))) {
		list_del_init(&xfer->node);
		if (xfer->step(xfer)) {
			xfer->local = false;
			list_move_tail(&xfer->node, &peer->runnable);
		}
	}
}

/* Returns -EAGAIN if one has run out of room in a frame. */
static int __fidfd_peer_run_xfers(struct fidfd_peer *peer)
{
	struct fidfd_xfer *xfer;
	int ret;

	for (;;) {
		if (unlikely(!list_empty(&peer->local)))
			fidfd_peer_run_local(peer);
		xfer = list_first_entry_or_null(&peer->runnable,
						struct fidfd_xfer, node);
		if (!xfer)
			return 0;
		list_del_init(&xfer->node);
		ret = xfer->step(xfer);
		if (ret == -EBUSY) {
			fidfd_xfer_queue_bulk(xfer);
		} else if (ret) {
			list_move(&xfer->node, &peer->runnable);
			fidfd_peer_run_local(peer);
			return -EAGAIN;
		}
	}
}

static __always_inline int fidfd_peer_run_xfers(struct fidfd_peer *peer)
{
	if (list_empty(&peer->runnable) && list_empty(&peer->local))
		return 0;
	return __fidfd_peer_run_xfers(peer);
}

/* Bulk data takes what room is left, so a small message never queues behind it. */
static noinline void fidfd_peer_run_bulk(struct fidfd_peer *peer)
{
	struct fidfd_xfer *xfer;
	int ret;

	while ((xfer = list_first_entry_or_null(&peer->bulk, struct fidfd_xfer,
						node))) {
		list_del_init(&xfer->node);
		xfer->in_bulk = false;
		peer->bulk_turn = true;
		ret = xfer->step(xfer);
		peer->bulk_turn = false;
		if (ret) {
			xfer->in_bulk = true;
			list_move(&xfer->node, &peer->bulk);
			break;
		}
	}
	/* One that has ended may have let others start. */
	fidfd_peer_run_xfers(peer);
}

static __always_inline void fidfd_peer_run(struct fidfd_peer *peer)
{
	if (fidfd_peer_run_xfers(peer))
		return;
	if (peer->conn.queued)
		INDIRECT_CALL_1(peer->proto->ops->xmit, fidfd_tx_xmit, peer);
	if (unlikely(!list_empty(&peer->bulk)))
		fidfd_peer_run_bulk(peer);
}

/**
 * fidfd_peer_xmit() - do all that can be done for one peer now
 * @peer: the peer
 * @more: the open frame may wait, for more records are about to follow
 *
 * CLOSE records go first, then the operations that have started, then new
 * transmits, then bulk data, and credit last.
 *
 * Context: The progress lock.
 */
void fidfd_peer_xmit(struct fidfd_peer *peer, bool more)
{
	struct fidfd_proto *proto = peer->proto;
	struct fidfd_conn *conn = &peer->conn;

	fidfd_proto_assert_locked(proto);
	if (!list_empty(&peer->tx.sent))
		fidfd_tx_reap(peer);
	if (likely(!conn->close_pending) || !fidfd_close_send(conn)) {
		/* Two that close at once must not wait for each other. */
		if (unlikely(conn->closing &&
			     (conn->close_received & BIT(FIDFD_CLOSE_SOON))))
			fidfd_tx_fail_queue(peer, -ECONNRESET);
		fidfd_peer_run(peer);
	} else {
		fidfd_peer_run_local(peer);
	}

	if (likely(fidfd_conn_is_up(conn))) {
		if (unlikely(!list_empty(&peer->rx.pulls)))
			fidfd_pull_run(peer);
		if (fidfd_credit_low(peer) &&
		    !(conn->close_sent & FIDFD_CLOSE_FIN))
			fidfd_credit_return(peer);
		if (more)
			fidfd_progress_defer(proto->conns.progress,
					     &conn->work);
		else
			conn->path->ops->flush(conn->path);
		if (unlikely(conn->close_received || conn->closing))
			fidfd_close_finish(conn);
	}
	if (unlikely(peer->tx.refused))
		fidfd_admit_recheck(peer);
	fidfd_proto_flush(proto);
}

/* @op is scratch space. A variable here would be zeroed for every record. */
static int fidfd_peer_record(struct fidfd_peer *peer,
			     const struct fidfd_rec *rec, u32 len,
			     struct fidfd_arrival *op)
{
	const struct fidfd_rec_credit *credit = (const void *)rec;

	switch (rec->type) {
	case FIDFD_REC_SEND ... FIDFD_REC_FETCH:
		return fidfd_header_decode(op, rec, len) ?:
			       fidfd_rx_op_arrive(peer, op);
	case FIDFD_REC_MORE ... FIDFD_REC_FAIL:
		return fidfd_rx_op_follow_up(peer, rec, len);
	case FIDFD_REC_CTS ... FIDFD_REC_DONE:
		return fidfd_tx_answer(peer, rec, len);
	case FIDFD_REC_CREDIT:
		if (len != sizeof(*credit))
			return -EPROTO;
		return fidfd_credit_received(peer, le32_to_cpu(credit->count),
					     le32_to_cpu(credit->bytes));
	case FIDFD_REC_CLOSE:
		return fidfd_close_receive(&peer->conn, rec->flags);
	case FIDFD_REC_RESUME:
		return fidfd_order_resumed(peer);
	case FIDFD_REC_RAILS:
		if (!peer->conn.replay)
			return -EPROTO;
		return fidfd_pairs_read_rails(&peer->conn.replay->pairs,
					      rec + 1, len - sizeof(*rec));
	case FIDFD_REC_PAD:
		return peer->conn.replay ? 0 : -EPROTO;
	case FIDFD_REC_CHUNK:
		if (!fidfd_conn_has_bulk(&peer->conn))
			return -EPROTO;
		return fidfd_rx_op_follow_up(peer, rec, len);
	case FIDFD_REC_MOVED:
		if (!fidfd_conn_has_bulk(&peer->conn))
			return -EPROTO;
		return fidfd_tx_answer(peer, rec, len);
	case FIDFD_REC_ACCEPT:
		if (!peer->conn.conns->cm->accepted)
			return -EPROTO;
		return peer->conn.conns->cm->accepted(&peer->conn, rec + 1,
						      len - sizeof(*rec));
	default:
		return -EPROTO;
	}
}

static int fidfd_peer_frame(struct fidfd_conn *conn, const void *pos, u32 left)
{
	struct fidfd_arrival op;
	int err = 0;

	while (left && !err) {
		const struct fidfd_rec *rec = pos;
		u32 len = le16_to_cpu(rec->len);

		if (len < sizeof(*rec) || len > left)
			return -EPROTO;
		/* After either side's FIN, only the other's FIN counts. */
		if (likely(!fidfd_conn_has_fin(conn)) ||
		    (rec->type == FIDFD_REC_CLOSE &&
		     rec->flags >= FIDFD_CLOSE_BYE))
			err = fidfd_peer_record(to_peer(conn), rec, len, &op);
		len = ALIGN(len, FIDFD_RECORD_ALIGN);
		pos += len;
		left -= len;
	}
	return err;
}

static int fidfd_peer_bare(struct fidfd_conn *conn, u8 flags, const void *body,
			   u32 len)
{
	struct fidfd_arrival op;

	return fidfd_bare_decode(&op, flags, body, len) ?:
		       fidfd_rx_op_arrive(to_peer(conn), &op);
}

static struct fidfd_conn *fidfd_peer_alloc(struct fidfd_conns *conns,
					   const struct fidfd_addr *addr)
{
	struct fidfd_peer *peer =
		kmem_cache_zalloc(fidfd_peer_cache, GFP_KERNEL);

	if (!peer)
		return NULL;
	peer->proto = to_proto(conns);
	fidfd_source_init(&peer->source, addr);
	INIT_LIST_HEAD(&peer->runnable);
	INIT_LIST_HEAD(&peer->local);
	INIT_LIST_HEAD(&peer->bulk);
	INIT_LIST_HEAD(&peer->tx.ops);
	INIT_LIST_HEAD(&peer->tx.queue);
	INIT_LIST_HEAD(&peer->tx.sent);
	INIT_LIST_HEAD(&peer->tx.resent);
	INIT_LIST_HEAD(&peer->tx.undelivered);
	xa_init_flags(&peer->tx.ids, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	INIT_LIST_HEAD(&peer->rx.ops);
	INIT_LIST_HEAD(&peer->rx.pulls);
	INIT_LIST_HEAD(&peer->rx.kept);
	fidfd_work_init(&peer->rx.release, fidfd_rx_ops_release_rts);
	INIT_LIST_HEAD(&peer->rx.fence_queue);
	INIT_LIST_HEAD(&peer->rx.order);
	INIT_LIST_HEAD(&peer->rx.waiting);
	xa_init_flags(&peer->rx.ids, XA_FLAGS_ACCOUNT);
	return &peer->conn;
}

static void fidfd_peer_free(struct fidfd_conn *conn)
{
	struct fidfd_peer *peer = to_peer(conn);

	if (peer->proto->tx.last.peer == peer)
		peer->proto->tx.last.peer = NULL;
	fidfd_progress_cancel(conn->conns->progress, &peer->rx.release);
	fidfd_loss_forget(peer);
	xa_destroy(&peer->tx.ids);
	xa_destroy(&peer->rx.ids);
	kmem_cache_free(fidfd_peer_cache, peer);
}

static bool fidfd_peer_in_use(struct fidfd_conn *conn)
{
	return conn->pending || !list_empty(&to_peer(conn)->rx.ops) ||
	       fidfd_loss_is_untold(to_peer(conn));
}

/* The receives of a shared context do not fail with a peer; see fidfd_peer_lost(). */
static bool fidfd_peer_expects(struct fidfd_conn *conn)
{
	struct fidfd_peer *peer = to_peer(conn);
	struct fidfd_proto *proto = peer->proto;

	return peer->rx.partial ||
	       (proto->own_rx && proto->rx &&
		fidfd_rx_expects(proto->own_rx, &peer->source));
}

static void fidfd_peer_xmit_now(struct fidfd_conn *conn)
{
	fidfd_peer_xmit(to_peer(conn), false);
}

static void fidfd_peer_fail_queued(struct fidfd_conn *conn, int err)
{
	fidfd_tx_fail_queue(to_peer(conn), err);
}

static void fidfd_peer_path_down(struct fidfd_conn *conn, int err)
{
	struct fidfd_peer *peer = to_peer(conn);

	fidfd_tx_lost(peer, err);
	fidfd_rx_op_lost(peer, err);
	fidfd_peer_xmit(peer, false);
}

static void fidfd_peer_known_as(struct fidfd_conns *conns,
				struct fidfd_addr *name)
{
	fidfd_access_known_as(to_proto(conns), name);
}

static void fidfd_peer_identified(struct fidfd_conn *conn)
{
	fidfd_access_claim(to_peer(conn));
}

static void fidfd_peer_closing(struct fidfd_conn *conn)
{
	fidfd_pull_all(to_peer(conn));
}

static void fidfd_peer_closed(struct fidfd_conn *conn)
{
	fidfd_tx_peer_closed(to_peer(conn));
}

/* On a shared receive context, another endpoint may still reach that name. */
static void fidfd_peer_lost(struct fidfd_conn *conn, int err)
{
	struct fidfd_peer *peer = to_peer(conn);

	if (peer->proto->own_rx && peer->proto->rx)
		fidfd_rx_fail_source(peer->proto->own_rx, &peer->source, err);
}

static u16 fidfd_peer_features(struct fidfd_conns *conns)
{
	const struct fidfd_proto *proto = to_proto(conns);
	u16 features = FIDFD_WIRE_EXT | FIDFD_WIRE_SOLICITS;

	if (proto->flags & FIDFD_EP_LARGE)
		features |= FIDFD_WIRE_LARGE;
	if (proto->ops_pool.max >= 2 * FIDFD_CREDIT_COUNT &&
	    proto->bytes_pool.max >= 2 * FIDFD_CREDIT_BYTES)
		features |= FIDFD_WIRE_FULL_CREDIT;
	return features;
}

static bool fidfd_peer_overdrawn(struct fidfd_conns *conns)
{
	return fidfd_credit_overdrawn(to_proto(conns));
}

static void fidfd_peer_open_credit(struct fidfd_conn *conn, u32 *count,
				   u32 *bytes)
{
	struct fidfd_peer *peer = to_peer(conn);

	fidfd_credit_open(peer);
	*count = peer->rx.op_share.granted;
	*bytes = peer->rx.byte_share.granted;
}

static int fidfd_peer_add_credit(struct fidfd_conn *conn, u32 count, u32 bytes)
{
	return fidfd_credit_received(to_peer(conn), count, bytes);
}

static void fidfd_peer_close_credit(struct fidfd_conn *conn)
{
	fidfd_credit_close(to_peer(conn));
}

const struct fidfd_conn_ops fidfd_peer_conn_ops = {
	.alloc = fidfd_peer_alloc,
	.free = fidfd_peer_free,
	.in_use = fidfd_peer_in_use,
	.frame = fidfd_peer_frame,
	.bare = fidfd_peer_bare,
	.offered = fidfd_rx_op_offered,
	.xmit = fidfd_peer_xmit_now,
	.fail_queued = fidfd_peer_fail_queued,
	.expects = fidfd_peer_expects,
	.started = fidfd_loss_tell_peer,
	.suspended = fidfd_peer_suspended,
	.resumed = fidfd_peer_resumed,
	.replayed = fidfd_peer_replayed,
	.lost = fidfd_loss_report,
	.giving_up = fidfd_loss_giving_up,
	.path_down = fidfd_peer_path_down,
	.known_as = fidfd_peer_known_as,
	.identified = fidfd_peer_identified,
	.peer_closing = fidfd_peer_closing,
	.peer_closed = fidfd_peer_closed,
	.peer_lost = fidfd_peer_lost,
	.features = fidfd_peer_features,
	.overdrawn = fidfd_peer_overdrawn,
	.open_credit = fidfd_peer_open_credit,
	.add_credit = fidfd_peer_add_credit,
	.close_credit = fidfd_peer_close_credit,
};

const struct fidfd_proto_ops fidfd_frame_proto_ops = {
	.inject = fidfd_tx_inject,
	.xmit = fidfd_tx_xmit,
};

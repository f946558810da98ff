// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/slab.h>

#include "proto/dgram.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

int fidfd_rec_send(struct fidfd_conn *conn, u8 type, u8 flags, u32 id)
{
	struct fidfd_rec *rec = fidfd_rec_reserve(conn, sizeof(*rec));

	fidfd_ep_assert_locked(conn->ep);
	if (!rec)
		return -EAGAIN;
	fidfd_rec_commit(conn, rec, type, flags, id, sizeof(*rec));
	return 0;
}

static int fidfd_conn_send_close(struct fidfd_conn *conn,
				 enum fidfd_close_step step)
{
	if (fidfd_rec_send(conn, FIDFD_REC_CLOSE, step, 0))
		return -EAGAIN;
	conn->close_pending &= ~BIT(step);
	conn->close_sent |= BIT(step);
	if (BIT(step) & FIDFD_CLOSE_FIN)
		fidfd_path_signal(conn->path);
	return 0;
}

/* True while the peer is owed a record, or one of ours is outstanding. */
static bool fidfd_conn_in_debt(const struct fidfd_conn *conn)
{
	return !list_empty(&conn->txs) || !xa_empty(&conn->op_ids);
}

/* Sent ahead of any answer, so that the peer has stopped when it sees one fail. */
static int fidfd_conn_announce(struct fidfd_conn *conn)
{
	if (!fidfd_conn_in_debt(conn))
		conn->close_pending &= ~BIT(FIDFD_CLOSE_SOON);
	while (conn->close_pending)
		if (fidfd_conn_send_close(conn, __ffs(conn->close_pending)))
			return -EAGAIN;
	return 0;
}

/*
 * Only the side that hears the last word disconnects, so that nothing before
 * it is lost, and only when its own sends have completed.
 */
static void fidfd_conn_part(struct fidfd_conn *conn)
{
	struct fidfd_path *path = conn->path;

	if (conn->close_received & FIDFD_CLOSE_FIN) {
		if (!path->open && !path->signalled)
			fidfd_path_fail(path, -ECONNRESET);
	} else if (conn->closing && !(conn->close_sent & FIDFD_CLOSE_FIN) &&
		   !fidfd_conn_in_debt(conn)) {
		fidfd_conn_send_close(conn, conn->ep->abrupt ?
						    FIDFD_CLOSE_KILLED :
						    FIDFD_CLOSE_BYE);
		fidfd_path_flush(path);
	}
}

/* These go on however long the peer leaves us without room in a frame. */
static void fidfd_conn_run_local(struct fidfd_conn *conn)
{
	struct fidfd_xfer *xfer;

	while ((xfer = list_first_entry_or_null(&conn->local, struct fidfd_xfer,
						node))) {
		list_del_init(&xfer->node);
		if (xfer->step(xfer)) {
			xfer->local = false;
			list_move_tail(&xfer->node, &conn->runnable);
		}
	}
}

static int fidfd_conn_run_xfers(struct fidfd_conn *conn)
{
	struct fidfd_xfer *xfer;

	for (;;) {
		fidfd_conn_run_local(conn);
		xfer = list_first_entry_or_null(&conn->runnable,
						struct fidfd_xfer, node);
		if (!xfer)
			return 0;
		list_del_init(&xfer->node);
		if (xfer->step(xfer)) {
			list_move(&xfer->node, &conn->runnable);
			fidfd_conn_run_local(conn);
			return -EAGAIN;
		}
	}
}

/* Does all that can be done now. With @more, the frame may wait for company. */
void fidfd_conn_xmit(struct fidfd_conn *conn, bool more)
{
	struct fidfd_ep *ep = conn->ep;

	fidfd_ep_assert_locked(conn->ep);
	if (!list_empty(&conn->sent))
		fidfd_tx_reap(conn);
	if (likely(!conn->close_pending) || !fidfd_conn_announce(conn)) {
		/* Two that close at once must not wait for each other. */
		if (unlikely(conn->closing &&
			     (conn->close_received & BIT(FIDFD_CLOSE_SOON))))
			fidfd_tx_fail_queue(conn, -ECONNRESET);
		if (!fidfd_conn_run_xfers(conn) && conn->queued) {
			if (ep->dgram)
				fidfd_dgram_xmit(conn);
			else
				fidfd_tx_xmit(conn);
		}
	} else {
		fidfd_conn_run_local(conn);
	}

	if (likely(fidfd_conn_is_up(conn))) {
		if (unlikely(!list_empty(&conn->pulls)))
			fidfd_pull_run(conn);
		if (fidfd_credit_low(conn) &&
		    !(conn->close_sent & FIDFD_CLOSE_FIN))
			fidfd_credit_return(conn);
		if (more)
			fidfd_progress_defer(ep->xprt.progress, &conn->work);
		else
			fidfd_path_flush(conn->path);
		if (unlikely(conn->close_received || conn->closing))
			fidfd_conn_part(conn);
	}
	if (unlikely(conn->refused))
		fidfd_admit_recheck(conn);
	fidfd_ep_flush(ep);
}

static void fidfd_conn_free(struct fidfd_conn *conn)
{
	struct fidfd_ep *ep = conn->ep;

	timer_delete_sync(&conn->retry);
	fidfd_progress_cancel(ep->xprt.progress, &conn->work);
	fidfd_peers_forget(conn);
	list_del(&conn->lru_node);
	list_del(&conn->node);
	if (ep->conn == conn)
		ep->conn = NULL;
	xa_destroy(&conn->tx_ids);
	xa_destroy(&conn->op_ids);
	kfree(conn);
	if (ep->state == FIDFD_EP_HALTED)
		fidfd_ep_schedule(ep);
}

static void fidfd_conn_work(struct fidfd_work *work)
{
	struct fidfd_conn *conn = container_of(work, struct fidfd_conn, work);

	fidfd_conn_xmit(conn, false);
	if (conn->path || conn->route)
		return;
	if (conn->queued)
		fidfd_peers_want(conn);
	else if (list_empty(&conn->txs) && list_empty(&conn->ops))
		fidfd_conn_free(conn);
	else if (conn->ep->state == FIDFD_EP_HALTED)
		fidfd_ep_schedule(conn->ep);
}

static void fidfd_conn_retry(struct timer_list *timer)
{
	fidfd_conn_schedule(container_of(timer, struct fidfd_conn, retry));
}

/* It frees itself, in its job, whenever it has no channel and no operation. */
struct fidfd_conn *fidfd_conn_create(struct fidfd_ep *ep,
				     const struct fidfd_addr *addr, u16 ctx)
{
	struct fidfd_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL_ACCOUNT);

	fidfd_ep_assert_locked(ep);
	if (!conn)
		return NULL;
	conn->ep = ep;
	fidfd_work_init(&conn->work, fidfd_conn_work);
	INIT_LIST_HEAD(&conn->runnable);
	INIT_LIST_HEAD(&conn->local);
	INIT_LIST_HEAD(&conn->txs);
	INIT_LIST_HEAD(&conn->queue);
	INIT_LIST_HEAD(&conn->sent);
	INIT_LIST_HEAD(&conn->undelivered);
	INIT_LIST_HEAD(&conn->ops);
	INIT_LIST_HEAD(&conn->pulls);
	INIT_LIST_HEAD(&conn->fence_queue);
	INIT_LIST_HEAD(&conn->waiting);
	INIT_LIST_HEAD(&conn->lru_node);
	xa_init_flags(&conn->tx_ids, XA_FLAGS_ALLOC | XA_FLAGS_ACCOUNT);
	xa_init_flags(&conn->op_ids, XA_FLAGS_ACCOUNT);
	RB_CLEAR_NODE(&conn->tree_node);
	timer_setup(&conn->retry, fidfd_conn_retry, 0);
	conn->addr = *addr;
	conn->ctx = ctx;
	conn->uid = FIDFD_UID_NONE;
	conn->stay_until = jiffies;
	fidfd_source_init(&conn->source, addr);
	conn->serial = ep->conns_made++;
	list_add_tail(&conn->node, &ep->conns);
	fidfd_conn_schedule(conn);
	return conn;
}

void fidfd_conn_attach(struct fidfd_conn *conn, struct fidfd_path *path)
{
	struct fidfd_ep *ep = conn->ep;

	fidfd_ep_assert_locked(conn->ep);
	conn->path = path;
	conn->close_sent = 0;
	conn->close_received = 0;
	conn->retiring = false;
	conn->unconfirmed = false;
	conn->close_pending = conn->closing ? BIT(FIDFD_CLOSE_SOON) : 0;
	path->owner = conn;
	list_move_tail(&conn->lru_node, &ep->peers.lru);
	ep->peers.connecting += conn->outbound;
	ep->paths++;
	ep->stats.paths_peak = max(ep->stats.paths_peak, ep->paths);
}

/* The channel is down, or has been failed before it carried anything. */
void fidfd_conn_detach(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	conn->ep->peers.connecting -= conn->outbound &&
				      !conn->path->established;
	conn->path->owner = NULL;
	conn->path = NULL;
	conn->close_pending = 0;
	list_del_init(&conn->lru_node);
	fidfd_credit_close(conn);
	fidfd_conn_schedule(conn);
}

/* The endpoint has halted: end all that needs its owner, and then say so. */
void fidfd_conn_close(struct fidfd_conn *conn, int err)
{
	fidfd_ep_assert_locked(conn->ep);
	if (!conn->closing && conn->path &&
	    !(conn->close_sent & FIDFD_CLOSE_FIN))
		conn->close_pending |= BIT(FIDFD_CLOSE_SOON);
	conn->closing = true;
	fidfd_tx_close(conn, err);
	fidfd_rx_op_close(conn, err);
	if (conn->path && !conn->path->established && list_empty(&conn->txs) &&
	    conn->path->state != FIDFD_PATH_ACCEPTING)
		fidfd_path_fail(conn->path, err);
	fidfd_conn_schedule(conn);
}

/* Gives up on the peer without a word. */
void fidfd_conn_cut(struct fidfd_conn *conn, int err)
{
	fidfd_ep_assert_locked(conn->ep);
	fidfd_tx_fail_queue(conn, err);
	if (conn->path)
		fidfd_path_fail(conn->path, err);
	fidfd_conn_schedule(conn);
}

void fidfd_conn_retire(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	conn->retiring = true;
	conn->close_pending |= BIT(FIDFD_CLOSE_RETIRE);
	fidfd_conn_schedule(conn);
}

static void fidfd_conn_peer_leaves(struct fidfd_conn *conn, u8 step)
{
	bool first = !conn->close_received;

	conn->close_received |= BIT(step);
	if (!first)
		return;
	fidfd_access_claim(conn);
	if (step == FIDFD_CLOSE_SOON)
		fidfd_pull_all(conn);
}

static int fidfd_conn_recv_close(struct fidfd_conn *conn, u8 step)
{
	switch (step) {
	case FIDFD_CLOSE_RETIRE:
		if (conn->ep->type == FIDFD_EP_MSG)
			return -EPROTO;
		/* If we have asked too, what is queued has not started. */
		if (!conn->retiring && !list_empty(&conn->txs)) {
			conn->close_pending |= BIT(FIDFD_CLOSE_STAY);
			return 0;
		}
		conn->retiring = true;
		conn->close_pending = BIT(FIDFD_CLOSE_BYE);
		return 0;
	case FIDFD_CLOSE_STAY:
		if (!(conn->close_sent & BIT(FIDFD_CLOSE_RETIRE)))
			return -EPROTO;
		conn->close_sent &= ~BIT(FIDFD_CLOSE_RETIRE);
		conn->retiring = conn->close_pending & FIDFD_CLOSE_FIN;
		conn->stay_until = jiffies + HZ / 10;
		return 0;
	case FIDFD_CLOSE_OPEN:
		if (!conn->unconfirmed)
			return -EPROTO;
		conn->unconfirmed = false;
		fidfd_access_claim(conn);
		return 0;
	case FIDFD_CLOSE_SOON:
	case FIDFD_CLOSE_BYE:
	case FIDFD_CLOSE_KILLED:
		fidfd_conn_peer_leaves(conn, step);
		return 0;
	default:
		return -EPROTO;
	}
}

static int fidfd_conn_record(struct fidfd_conn *conn,
			     const struct fidfd_rec *rec, u32 len)
{
	const struct fidfd_rec_credit *credit = (const void *)rec;
	struct fidfd_arrival op;

	switch (rec->type) {
	case FIDFD_REC_SEND ... FIDFD_REC_FETCH:
		return fidfd_header_decode(&op, rec, len) ?:
			       fidfd_rx_op_arrive(conn, &op);
	case FIDFD_REC_MORE ... FIDFD_REC_FAIL:
		return fidfd_rx_op_follow_up(conn, rec, len);
	case FIDFD_REC_CTS ... FIDFD_REC_DONE:
		return fidfd_tx_answer(conn, rec, len);
	case FIDFD_REC_CREDIT:
		if (len != sizeof(*credit))
			return -EPROTO;
		return fidfd_credit_received(conn, le32_to_cpu(credit->count),
					     le32_to_cpu(credit->bytes));
	case FIDFD_REC_CLOSE:
		return fidfd_conn_recv_close(conn, rec->flags);
	case FIDFD_REC_RESUME:
		return fidfd_order_resumed(conn);
	default:
		return -EPROTO;
	}
}

static bool fidfd_conn_has_parted(const struct fidfd_conn *conn)
{
	return (conn->close_sent | conn->close_received) & FIDFD_CLOSE_FIN;
}

static int fidfd_conn_frame(struct fidfd_path *path, const void *pos, u32 left)
{
	struct fidfd_conn *conn = path->owner;
	int err = 0;

	if (left % FIDFD_RECORD_ALIGN)
		return -EPROTO;
	fidfd_conn_touch(conn);

	while (left && !err) {
		const struct fidfd_rec *rec = pos;
		u32 len = le16_to_cpu(rec->len);

		if (len < sizeof(*rec) || len > left)
			return -EPROTO;
		/* After either side's last word, only the other's counts. */
		if (likely(!fidfd_conn_has_parted(conn)) ||
		    (rec->type == FIDFD_REC_CLOSE &&
		     rec->flags >= FIDFD_CLOSE_BYE))
			err = fidfd_conn_record(conn, rec, len);
		len = ALIGN(len, FIDFD_RECORD_ALIGN);
		pos += len;
		left -= len;
	}
	return err;
}

static int fidfd_conn_bare(struct fidfd_path *path, u8 flags, const void *body,
			   u32 len)
{
	struct fidfd_conn *conn = path->owner;
	struct fidfd_arrival op;

	fidfd_conn_touch(conn);
	if (unlikely(fidfd_conn_has_parted(conn)))
		return 0;
	return fidfd_bare_decode(&op, flags, body, len) ?:
		       fidfd_rx_op_arrive(conn, &op);
}

static void fidfd_conn_writable(struct fidfd_path *path)
{
	fidfd_conn_xmit(path->owner, false);
}

static int fidfd_conn_up(struct fidfd_path *path)
{
	struct fidfd_conn *conn = path->owner;

	conn->ep->peers.connecting -= conn->outbound;
	fidfd_conn_event(&conn->ep->obj, FIDFD_NL_CONNECTED, &conn->addr, 0);
	conn->features &= le16_to_cpu(path->pdata.features);
	if (conn->ep->type == FIDFD_EP_MSG)
		return fidfd_msg_up(conn);
	return fidfd_peers_up(conn);
}

static void fidfd_conn_down(struct fidfd_path *path)
{
	struct fidfd_ep *ep = container_of(path->xprt, struct fidfd_ep, xprt);
	struct fidfd_conn *conn = path->owner;
	int cause = path->error;

	ep->paths--;
	ep->peers.stuck_ticks = 0;
	fidfd_ep_schedule(ep);
	if (!conn)
		return;

	if ((conn->close_received | conn->close_sent) & BIT(FIDFD_CLOSE_BYE))
		cause = 0;
	if (path->established && !conn->close_received)
		fidfd_access_claim(conn);
	fidfd_conn_report_down(conn, cause);
	fidfd_conn_detach(conn);
	fidfd_tx_lost(conn, path->error);
	fidfd_rx_op_lost(conn, path->error);
	fidfd_conn_xmit(conn, false);
	if (ep->type == FIDFD_EP_MSG)
		fidfd_msg_down(conn, path, cause);
	else
		fidfd_peers_down(conn, path, cause);
}

const struct fidfd_path_ops fidfd_conn_ops = {
	.up = fidfd_conn_up,
	.frame = fidfd_conn_frame,
	.bare = fidfd_conn_bare,
	.writable = fidfd_conn_writable,
	.down = fidfd_conn_down,
};

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Between a datagram endpoint's requests and its QP. */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "proto/dgram.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

static struct fidfd_dgram *to_dgram(struct fidfd_ud *ud)
{
	return container_of(ud, struct fidfd_dgram, ud);
}

static int fidfd_dgram_check_header(const struct fidfd_ud *ud,
				    const struct fidfd_header *hdr)
{
	if (hdr->type != FIDFD_REC_SEND ||
	    ((hdr->flags & FIDFD_REC_F_TAGGED) && !ud->prefixed))
		return -EOPNOTSUPP;
	return hdr->size > ud->max_payload ? -EMSGSIZE : 0;
}

/* Why a transmit cannot be posted to a datagram endpoint, if it cannot. */
int fidfd_dgram_check(const struct fidfd_tx *tx)
{
	const u32 reliable = FIDFD_OP_FENCE | FIDFD_OP_DELIVERY_COMPLETE |
			     FIDFD_OP_MATCH_COMPLETE;

	if (tx->req.flags & reliable)
		return -EOPNOTSUPP;
	return fidfd_dgram_check_header(&tx->req.ep->dgram->ud, &tx->hdr);
}

/* The payload is in the room that was reserved. */
static int fidfd_dgram_send(struct fidfd_conn *conn,
			    const struct fidfd_header *hdr, struct fidfd_tx *tx)
{
	struct fidfd_dgram *dgram = conn->ep->dgram;
	struct fidfd_route *route = conn->route;
	const struct fidfd_datagram dg = {
		.len = hdr->size,
		.has_data = hdr->flags & FIDFD_REC_F_DATA,
		.tagged = hdr->flags & FIDFD_REC_F_TAGGED,
		.data = lower_32_bits(hdr->data),
		.tag = hdr->tag,
	};

	route->used = true;
	list_move_tail(&route->lru_node, &dgram->lru);
	return fidfd_ud_send(&dgram->ud, route->dest, &dg, tx);
}

/* Like fidfd_tx_inject(). */
bool fidfd_dgram_inject(struct fidfd_conn *conn, const struct fidfd_header *hdr,
			const void __user *data)
{
	struct fidfd_ep *ep = conn->ep;
	unsigned long missed;
	void *room;

	fidfd_ep_assert_locked(conn->ep);
	if (conn->queued || !conn->route || !conn->route->dest ||
	    fidfd_dgram_check_header(&ep->dgram->ud, hdr))
		return false;
	room = fidfd_ud_reserve(&ep->dgram->ud);
	if (IS_ERR(room))
		return false;
	pagefault_disable();
	missed = copy_from_user(room, data, hdr->size);
	pagefault_enable();
	if (missed || fidfd_dgram_send(conn, hdr, NULL))
		return false;
	fidfd_ep_count_inject(ep, hdr->size);
	return true;
}

/* False if @tx stays in the queue: it has no room, or waits for a page. */
static bool fidfd_dgram_start(struct fidfd_conn *conn, struct fidfd_tx *tx)
{
	bool early = fidfd_tx_ends_when_copied(tx);
	struct fidfd_dgram *dgram = conn->ep->dgram;
	struct fidfd_route *route = conn->route;
	void *room = fidfd_ud_reserve(&dgram->ud);
	int err = PTR_ERR_OR_ZERO(room);

	if (err == -EAGAIN) {
		if (list_empty(&route->blocked_node))
			list_add_tail(&route->blocked_node, &dgram->blocked);
		return false;
	}
	if (!err && fidfd_tx_gather(tx, room, tx->hdr.size)) {
		err = tx->xfer.err;
		if (!err)
			return false;
	}
	err = err ?: fidfd_dgram_send(conn, &tx->hdr, early ? NULL : tx);
	if (err || early) {
		fidfd_tx_finish(tx, err);
		return true;
	}

	/* Like an eager message, it no longer needs its owner's memory. */
	tx->hdr.flags |= FIDFD_REC_F_EAGER;
	tx->started = true;
	conn->queued--;
	list_del_init(&tx->node);
	return true;
}

/* Like fidfd_tx_xmit(). */
void fidfd_dgram_xmit(struct fidfd_conn *conn)
{
	struct fidfd_tx *tx;

	fidfd_ep_assert_locked(conn->ep);
	while ((tx = list_first_entry_or_null(&conn->queue, struct fidfd_tx,
					      node))) {
		if (tx->xfer.err)
			fidfd_tx_finish(tx, tx->xfer.err);
		else if (tx->xfer.fault_wait || !conn->route ||
			 !conn->route->dest || !fidfd_dgram_start(conn, tx))
			return;
	}
}

static void fidfd_dgram_sent(void *owner, int err)
{
	struct fidfd_tx *tx = owner;
	struct fidfd_conn *conn = tx->xfer.conn;

	fidfd_tx_finish(tx, err);
	if (!conn->route)
		fidfd_conn_schedule(conn);
}

static void fidfd_dgram_received(struct fidfd_ud *ud,
				 const struct fidfd_datagram *dg)
{
	struct fidfd_dgram *dgram = to_dgram(ud);
	struct fidfd_ep *ep = dgram->ep;
	const struct fidfd_arrival op = {
		.hdr.type = FIDFD_REC_SEND,
		.hdr.flags = FIDFD_REC_F_EAGER |
			     (dg->has_data ? FIDFD_REC_F_DATA : 0) |
			     (dg->tagged ? FIDFD_REC_F_TAGGED : 0),
		.hdr.uid = FIDFD_UID_NONE,
		.hdr.tag = dg->tag,
		.hdr.size = dg->len,
		.hdr.data = dg->data,
		.payload = dg->payload,
		.payload_len = dg->len,
	};

	/* No credit holds a sender back, so what would need some is dropped. */
	if (ep->state != FIDFD_EP_READY ||
	    ep->ops_pool.held >= FIDFD_MAX_HELD_DATAGRAMS ||
	    atomic_read(&ep->unpaid) >= FIDFD_MAX_UNPAID ||
	    fidfd_rx_op_datagram(ep, &dg->from, &op))
		dgram->dropped++;
}

static void fidfd_dgram_writable(struct fidfd_ud *ud)
{
	struct fidfd_dgram *dgram = to_dgram(ud);
	struct fidfd_ep *ep = dgram->ep;
	struct fidfd_route *route;

	/* One that fills the send queue goes to the back. */
	while (!list_empty(&dgram->blocked) &&
	       fidfd_ud_reserve(ud) != ERR_PTR(-EAGAIN)) {
		route = list_first_entry(&dgram->blocked, struct fidfd_route,
					 blocked_node);
		list_del_init(&route->blocked_node);
		fidfd_conn_xmit(route->conn, false);
	}
	if (unlikely(ud->failed || ep->state == FIDFD_EP_HALTED))
		fidfd_ep_schedule(ep);
	fidfd_ep_flush(ep);
}

static void fidfd_dgram_news(struct fidfd_ud *ud)
{
	fidfd_ep_schedule(to_dgram(ud)->ep);
}

static const struct fidfd_ud_ops fidfd_dgram_ops = {
	.received = fidfd_dgram_received,
	.sent = fidfd_dgram_sent,
	.writable = fidfd_dgram_writable,
	.news = fidfd_dgram_news,
};

/* Peers learn of a new QP by our lookups, so the routes go with the old one. */
static void fidfd_dgram_close(struct fidfd_dgram *dgram, int err)
{
	fidfd_ud_close(&dgram->ud, err);
	fidfd_routes_drop(dgram);
	fidfd_ep_flush(dgram->ep);
}

void fidfd_dgram_cut(struct fidfd_dgram *dgram, int err)
{
	fidfd_ep_assert_locked(dgram->ep);
	if (!dgram->ep->paths)
		return;
	fidfd_dgram_close(dgram, err);
	dgram->ep->paths = 0;
	fidfd_ep_schedule(dgram->ep);
}

static bool fidfd_dgram_has_sent_all(struct fidfd_dgram *dgram)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &dgram->ep->conns, node)
		if (conn->queued)
			return false;
	return list_empty(&dgram->ud.sending);
}

void fidfd_dgram_run(struct fidfd_dgram *dgram)
{
	struct fidfd_ep *ep = dgram->ep;

	fidfd_ep_assert_locked(dgram->ep);
	/* One bad send fails the QP, and not every driver can revive one. */
	if (dgram->ud.failed)
		fidfd_dgram_close(dgram, -EIO);
	if (ep->state == FIDFD_EP_HALTED && fidfd_dgram_has_sent_all(dgram))
		fidfd_dgram_cut(dgram, 0);
	if (ep->paths && !dgram->ud.qp && !dgram->renewed) {
		dgram->renewed = true;
		fidfd_ud_open(&dgram->ud);
	}
	fidfd_routes_run(dgram);
}

void fidfd_dgram_tick(struct fidfd_dgram *dgram)
{
	fidfd_ep_assert_locked(dgram->ep);
	dgram->renewed = false;
	if (!dgram->ud.qp)
		fidfd_ep_schedule(dgram->ep);
	fidfd_routes_tick(dgram);
}

/* Opens the hub as well. The port listens already. */
int fidfd_dgram_open(struct fidfd_dgram *dgram)
{
	struct fidfd_ep *ep = dgram->ep;
	int err;

	fidfd_ep_assert_locked(dgram->ep);
	err = fidfd_xprt_open(&ep->xprt);
	if (err)
		return err;
	err = fidfd_ud_place(&dgram->ud, &ep->port) ?:
						      fidfd_ud_open(&dgram->ud);
	if (err) {
		fidfd_xprt_close(&ep->xprt);
		return err;
	}
	ep->paths = 1;
	ep->stats.paths_peak = 1;
	return 0;
}

static void fidfd_dgram_lookup(struct fidfd_listener *port,
			       struct rdma_cm_id *id,
			       const struct rdma_conn_param *request)
{
	struct fidfd_ep *ep = container_of(port, struct fidfd_ep, port);

	fidfd_ud_answer(&ep->dgram->ud, id, request);
}

int fidfd_dgram_create(struct fidfd_ep *ep)
{
	struct fidfd_dgram *dgram = kzalloc(sizeof(*dgram), GFP_KERNEL_ACCOUNT);

	if (!dgram)
		return -ENOMEM;
	dgram->ep = ep;
	fidfd_ud_init(&dgram->ud, &ep->xprt, &fidfd_dgram_ops,
		      ep->flags & FIDFD_EP_TAGGED);
	INIT_LIST_HEAD(&dgram->lru);
	INIT_LIST_HEAD(&dgram->by_age);
	INIT_LIST_HEAD(&dgram->blocked);
	ep->port.lookup = fidfd_dgram_lookup;
	ep->dgram = dgram;
	return 0;
}

void fidfd_dgram_destroy(struct fidfd_dgram *dgram)
{
	fidfd_senders_destroy(&dgram->ud.senders);
	kfree(dgram);
}

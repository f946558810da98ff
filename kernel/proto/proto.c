// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What ep/ asks of an endpoint's data path as a whole: setting it up, its
 * periodic work, and ending its operations when the endpoint quiesces.
 */
#include <linux/slab.h>

#include "conn/close.h"
#include "proto/credit.h"
#include "proto/defer.h"
#include "proto/loss.h"
#include "proto/proto.h"
#include "proto/recv.h"
#include "proto/rx.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

/**
 * fidfd_proto_init() - set up the data path of a new endpoint
 * @proto: zeroed, but for its progress context
 * @obj: the endpoint
 *
 * Context: No lock.
 */
void fidfd_proto_init(struct fidfd_proto *proto, struct fidfd_obj *obj)
{
	proto->obj = obj;
	proto->ops = &fidfd_frame_proto_ops;
	proto->mem = obj->domain->mem;
	proto->root = proto;
	fidfd_conns_init(&proto->conns, obj, &fidfd_peer_conn_ops);
	proto->tx.max_injected = FIDFD_DEF_INJECTED;
	INIT_LIST_HEAD(&proto->tx.order);
	fidfd_alloc_cache_init(&proto->tx.cache);
	INIT_LIST_HEAD(&proto->rx_node);
	INIT_LIST_HEAD(&proto->rx_waiter);
	INIT_LIST_HEAD(&proto->rx_order);
	fidfd_credit_init(proto);
	fidfd_deferrals_init(&proto->deferrals);
	init_waitqueue_head(&proto->wait);
}

/**
 * fidfd_proto_destroy() - free what the data path has allocated
 * @proto: that of an endpoint with no reference left
 *
 * Context: Process context; needs no lock.
 */
void fidfd_proto_destroy(struct fidfd_proto *proto)
{
	if (proto->own_rx)
		fidfd_rx_destroy(proto->own_rx);
	if (proto->tx.spare)
		fidfd_tx_free(proto->tx.spare);
	fidfd_alloc_cache_trim(&proto->tx.cache, fidfd_tx_cache);
}

/**
 * fidfd_proto_quiesce() - end every operation that needs the owner
 * @proto: that of an endpoint which has just been shut down, lost or closed
 * @err: what they fail with
 *
 * Those that the device or a peer is still working on are counted in
 * @proto->awaited. Injected data goes on to be delivered. This may be repeated: a
 * close after a shutdown has more to let go of.
 *
 * Context: The progress lock.
 */
void fidfd_proto_quiesce(struct fidfd_proto *proto, int err)
{
	struct fidfd_peer *peer;

	fidfd_deferrals_flush(proto, err);
	list_for_each_entry(peer, &proto->conns.all, conn.node) {
		fidfd_close_begin(&peer->conn);
		fidfd_tx_close(peer, err);
		fidfd_rx_op_close(peer, err);
		fidfd_close_unused(&peer->conn, err);
		fidfd_conn_schedule(&peer->conn);
	}
	if (proto->own_rx)
		fidfd_rx_flush(proto->own_rx, err);
	fidfd_proto_flush(proto);
}

/**
 * fidfd_proto_disconnected() - end what waits for a connection that has gone
 * @proto: that of a connected endpoint; the caller flushes its CQs
 * @err: what its deferred operations and unmatched receives fail with
 *
 * Context: The progress lock.
 */
void fidfd_proto_disconnected(struct fidfd_proto *proto, int err)
{
	fidfd_deferrals_flush(proto, err);
	if (proto->own_rx)
		fidfd_rx_flush(proto->own_rx, err);
}

/**
 * fidfd_proto_cut_awaited() - cut the connections that hold up quiescing
 * @proto: that of an endpoint whose peers have not let go of its memory in time
 *
 * Context: The progress lock.
 */
void fidfd_proto_cut_awaited(struct fidfd_proto *proto)
{
	struct fidfd_peer *peer;

	fidfd_proto_assert_locked(proto);
	list_for_each_entry(peer, &proto->conns.all, conn.node) {
		struct fidfd_conn *conn = &peer->conn;

		if (conn->state != FIDFD_CONN_IDLE &&
		    (conn->pending || (conn->path && conn->path->mrs) ||
		     !list_empty(&peer->runnable)))
			fidfd_conn_cut(conn, -ECANCELED);
	}
}

/**
 * fidfd_proto_tick() - retry withheld credit, and free what has been kept too long
 * @proto: that of an enabled endpoint
 *
 * Context: The progress lock.
 */
void fidfd_proto_tick(struct fidfd_proto *proto)
{
	struct fidfd_peer *peer;

	fidfd_proto_assert_locked(proto);
	if (proto->withheld)
		fidfd_conns_schedule(&proto->conns);
	if (proto->tx.gaps)
		list_for_each_entry(peer, &proto->conns.all, conn.node)
			if (peer->tx.gap && !fidfd_loss_is_untold(peer))
				fidfd_conn_schedule(&peer->conn);
	fidfd_alloc_cache_trim(&proto->tx.cache, fidfd_tx_cache);
	if (!proto->rx)
		return;
	/* A bad entry in the ring gets its error even if no message comes. */
	fidfd_rx_read_ring(proto->rx);
	fidfd_alloc_cache_trim(&proto->rx->alloc_cache, fidfd_recv_cache);
}

/**
 * fidfd_proto_caches_exit() - destroy the slab caches of operations and peers
 *
 * Context: Module exit, or a failed init.
 */
void fidfd_proto_caches_exit(void)
{
	kmem_cache_destroy(fidfd_peer_cache);
	kmem_cache_destroy(fidfd_rx_op_cache);
	kmem_cache_destroy(fidfd_recv_cache);
	kmem_cache_destroy(fidfd_tx_cache);
}

/**
 * fidfd_proto_caches_init() - create the slab caches of operations and peers
 *
 * Context: Module init.
 * Return: 0 or -ENOMEM.
 */
int fidfd_proto_caches_init(void)
{
	fidfd_tx_cache = KMEM_CACHE(fidfd_tx, SLAB_ACCOUNT);
	fidfd_recv_cache = KMEM_CACHE(fidfd_recv, SLAB_ACCOUNT);
	fidfd_rx_op_cache =
		KMEM_CACHE_USERCOPY(fidfd_rx_op, SLAB_ACCOUNT, small);
	fidfd_peer_cache = KMEM_CACHE(fidfd_peer, SLAB_ACCOUNT);
	if (fidfd_tx_cache && fidfd_recv_cache && fidfd_rx_op_cache &&
	    fidfd_peer_cache)
		return 0;
	fidfd_proto_caches_exit();
	return -ENOMEM;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What an endpoint asks of all its connections at once. */
#include <linux/slab.h>

#include "conn/failover.h"

/**
 * fidfd_conns_init() - set up an empty set
 * @conns: zeroed. The caller sets its @cm, @progress, @xprts and @work.
 * @obj: its endpoint
 * @ops: its user
 *
 * Context: No lock.
 */
void fidfd_conns_init(struct fidfd_conns *conns, struct fidfd_obj *obj,
		      const struct fidfd_conn_ops *ops)
{
	conns->ops = ops;
	conns->obj = obj;
	conns->tree = RB_ROOT;
	INIT_LIST_HEAD(&conns->all);
	INIT_LIST_HEAD(&conns->lru);
	INIT_LIST_HEAD(&conns->wanting);
	INIT_LIST_HEAD(&conns->suspended);
	INIT_LIST_HEAD(&conns->cache.reclaimer.node);
	INIT_LIST_HEAD(&conns->requests.arrived);
	INIT_LIST_HEAD(&conns->requests.seen);
	conns->max_paths = FIDFD_DEF_EP_CHANNELS;
}

/**
 * fidfd_conns_destroy() - let go of what a set has beside its connections
 * @conns: that of a quiesced endpoint, with no connection left
 *
 * Context: The progress lock.
 */
void fidfd_conns_destroy(struct fidfd_conns *conns)
{
	fidfd_user_del_reclaimer(conns->obj->fabric->user,
				 &conns->cache.reclaimer);
	kfree(conns->cache.past);
	conns->cache = (struct fidfd_path_cache){};
}

/**
 * fidfd_conns_need_xprt() - whether the transport contexts must stay open
 * @conns: the endpoint's connections
 *
 * Context: The progress lock.
 * Return: True while a path exists, or a connection waits for one.
 */
bool fidfd_conns_need_xprt(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;

	fidfd_conns_assert_locked(conns);
	if (conns->paths || conns->suspended_count)
		return true;
	list_for_each_entry(conn, &conns->all, node)
		if (conn->queued)
			return true;
	return false;
}

/**
 * fidfd_conns_tick() - pass a tick on to every path, and to those who wait for one
 * @conns: the endpoint's connections
 *
 * Context: The progress lock.
 */
void fidfd_conns_tick(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn, *next;

	fidfd_conns_assert_locked(conns);
	list_for_each_entry(conn, &conns->lru, lru_node) {
		struct fidfd_path *path = conn->path;

		path->ops->tick(path, path->ops->probe &&
					      fidfd_conn_is_watched(conn));
		if (conn->replay)
			fidfd_failover_tick(conn);
	}
	list_for_each_entry_safe(conn, next, &conns->suspended, lru_node)
		fidfd_failover_tick(conn);
}

/**
 * fidfd_conns_in_outage() - whether some records may be waiting for a link
 * @conns: the endpoint's connections
 *
 * Context: The progress lock.
 * Return: true if a frame is unconfirmed, or a suspended connection has operations.
 */
bool fidfd_conns_in_outage(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;

	fidfd_conns_assert_locked(conns);
	list_for_each_entry(conn, &conns->all, node)
		if (fidfd_conn_is_unconfirmed(conn) ||
		    (conn->state == FIDFD_CONN_SUSPENDED && conn->pending))
			return true;
	return false;
}

/**
 * fidfd_conns_cut() - cut every connection that has a path or wants one
 * @conns: the endpoint's connections
 * @xprt: unless NULL, only those that need this context, whose device is going
 * @err: what their operations fail with
 *
 * Context: The progress lock.
 */
void fidfd_conns_cut(struct fidfd_conns *conns, struct fidfd_xprt *xprt,
		     int err)
{
	bool rails = fidfd_conns_domain(conns)->rails;
	struct fidfd_conn *conn;

	fidfd_conns_assert_locked(conns);
	list_for_each_entry(conn, &conns->all, node) {
		if (xprt && rails && conn->replay)
			fidfd_failover_leave(conn, xprt);
		else if (conn->path ? !xprt || conn->path->xprt == xprt :
				      conn->replay || (!xprt && conn->queued))
			fidfd_conn_cut(conn, err);
	}
}

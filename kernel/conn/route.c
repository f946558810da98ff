// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A datagram endpoint's routes: looked up on first use, confirmed while they
 * are used, and reclaimed at a cap. Nothing tells us that a peer has gone.
 */
#include <linux/slab.h>

#include "proto/dgram.h"

#define FIDFD_CONFIRM_TICKS 3

/* On InfiniBand each lookup is also a query to the subnet's one manager. */
#define FIDFD_CONFIRMS_PER_TICK 32

static struct fidfd_dgram *fidfd_route_dgram(const struct fidfd_route *route)
{
	return route->conn->ep->dgram;
}

static int fidfd_route_ask(struct fidfd_route *route)
{
	struct fidfd_dgram *dgram = fidfd_route_dgram(route);
	struct fidfd_lookup *lookup;

	lookup = fidfd_lookup_start(&dgram->ud, &route->conn->addr,
				    &route->work);
	if (IS_ERR(lookup))
		return PTR_ERR(lookup);
	route->lookup = lookup;
	route->ticks = 0;
	dgram->lookups++;
	return 0;
}

static void fidfd_route_stop_asking(struct fidfd_route *route)
{
	struct fidfd_ep *ep = route->conn->ep;

	if (!route->lookup)
		return;
	fidfd_lookup_end(route->lookup);
	fidfd_progress_cancel(ep->xprt.progress, &route->work);
	route->lookup = NULL;
	ep->dgram->lookups--;
	fidfd_ep_schedule(ep);
}

/* Its connection asks for another if it has something to send. */
static void fidfd_route_drop(struct fidfd_route *route)
{
	struct fidfd_conn *conn = route->conn;

	fidfd_route_stop_asking(route);
	if (route->dest)
		fidfd_dest_put(route->dest);
	list_del(&route->lru_node);
	list_del(&route->age_node);
	list_del(&route->blocked_node);
	conn->ep->dgram->routes--;
	fidfd_user_uncharge(conn->ep->obj.fabric->user, FIDFD_RES_CHANNELS);
	conn->route = NULL;
	kfree(route);
	fidfd_conn_schedule(conn);
}

void fidfd_routes_drop(struct fidfd_dgram *dgram)
{
	struct fidfd_route *route, *next;

	fidfd_ep_assert_locked(dgram->ep);
	list_for_each_entry_safe(route, next, &dgram->lru, lru_node)
		fidfd_route_drop(route);
}

static void fidfd_route_fail(struct fidfd_route *route, int err)
{
	struct fidfd_conn *conn = route->conn;

	fidfd_route_drop(route);
	if (conn->queued)
		fidfd_peers_retry(conn, err);
}

static void fidfd_route_work(struct fidfd_work *work)
{
	struct fidfd_route *route =
		container_of(work, struct fidfd_route, work);
	struct fidfd_dest *dest = fidfd_lookup_result(route->lookup);

	if (IS_ERR(dest)) {
		fidfd_route_fail(route, PTR_ERR(dest));
		return;
	}
	fidfd_route_stop_asking(route);
	swap(route->dest, dest);
	if (dest)
		fidfd_dest_put(dest);
	route->ticks = 0;
	route->used = false;
	route->conn->attempts = 0;
	list_move_tail(&route->age_node, &fidfd_route_dgram(route)->by_age);
	fidfd_conn_schedule(route->conn);
}

static int fidfd_route_create(struct fidfd_conn *conn)
{
	struct fidfd_dgram *dgram = conn->ep->dgram;
	struct fidfd_route *route;
	int err;

	route = kzalloc(sizeof(*route), GFP_KERNEL_ACCOUNT);
	if (!route)
		return -ENOMEM;
	/* Address handles are the device's, and some have few. */
	err = fidfd_user_charge(conn->ep->obj.fabric->user, FIDFD_RES_CHANNELS);
	if (err) {
		kfree(route);
		return err;
	}
	route->conn = conn;
	fidfd_work_init(&route->work, fidfd_route_work);
	INIT_LIST_HEAD(&route->blocked_node);
	list_add_tail(&route->lru_node, &dgram->lru);
	list_add_tail(&route->age_node, &dgram->by_age);
	dgram->routes++;
	conn->route = route;

	err = fidfd_route_ask(route);
	if (err)
		fidfd_route_drop(route);
	return err;
}

/* False if one more route has to wait until another falls idle. */
static bool fidfd_routes_make_room(struct fidfd_dgram *dgram)
{
	u32 cap = dgram->ep->peers.max_paths;
	struct fidfd_route *route, *next;

	if (dgram->lookups >= FIDFD_MAX_HALF_OPEN)
		return false;
	list_for_each_entry_safe(route, next, &dgram->lru, lru_node) {
		if (dgram->routes < cap)
			break;
		if (!route->conn->queued)
			fidfd_route_drop(route);
	}
	return dgram->routes < cap;
}

/* A peer has named its QP. That is hearsay, and good only for doubting ours. */
static void fidfd_routes_doubt(struct fidfd_dgram *dgram)
{
	struct fidfd_conn *conn;
	struct fidfd_addr name;
	struct fidfd_ud_id id;
	unsigned int budget;

	for (budget = FIDFD_MAX_HALF_OPEN; budget; budget--) {
		if (!fidfd_senders_news(&dgram->ud.senders, &name, &id))
			return;
		conn = fidfd_peers_find(dgram->ep, &name, 0);
		if (conn && conn->route && conn->route->dest &&
		    memcmp(&conn->route->dest->peer, &id, sizeof(id)))
			fidfd_route_drop(conn->route);
	}
	fidfd_ep_schedule(dgram->ep);
}

void fidfd_routes_run(struct fidfd_dgram *dgram)
{
	struct list_head *wanting = &dgram->ep->peers.wanting;
	struct fidfd_conn *conn;
	int err;

	fidfd_ep_assert_locked(dgram->ep);
	fidfd_routes_doubt(dgram);
	while ((conn = list_first_entry_or_null(wanting, struct fidfd_conn,
						lru_node))) {
		if (conn->queued && !fidfd_routes_make_room(dgram)) {
			/* A route that falls idle says nothing; look again. */
			fidfd_progress_defer(dgram->ep->xprt.progress,
					     &dgram->ep->work);
			return;
		}
		list_del_init(&conn->lru_node);
		err = conn->queued ? fidfd_route_create(conn) : 0;
		if (err)
			fidfd_peers_retry(conn, err);
	}
}

void fidfd_routes_tick(struct fidfd_dgram *dgram)
{
	unsigned int budget = FIDFD_CONFIRMS_PER_TICK;
	struct fidfd_route *route, *next;
	int err;

	fidfd_ep_assert_locked(dgram->ep);
	list_for_each_entry_safe(route, next, &dgram->by_age, age_node) {
		route->ticks += route->ticks < FIDFD_TIMEOUT_TICKS;
		err = 0;
		if (route->lookup) {
			if (route->ticks >= FIDFD_TIMEOUT_TICKS - 1)
				err = -ETIMEDOUT;
		} else if (route->used && route->ticks >= FIDFD_CONFIRM_TICKS &&
			   budget) {
			budget--;
			err = fidfd_route_ask(route);
		}
		if (err)
			fidfd_route_fail(route, err);
	}
}

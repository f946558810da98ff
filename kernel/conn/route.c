// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A datagram endpoint's routes, and the queue that they share. A route is looked
 * up on first use and reclaimed at a cap. Nothing tells us that a peer has gone,
 * so a route that is in use is looked up again every few ticks.
 */
#include <linux/slab.h>

#include "conn/route.h"
#include "conn/table.h"

#define FIDFD_CONFIRM_TICKS 3

/* On InfiniBand each lookup is also a query to the subnet's one manager. */
#define FIDFD_CONFIRMS_PER_TICK 32

static struct fidfd_routes *fidfd_routes_of(const struct fidfd_route *route)
{
	return route->conn->conns->routes;
}

static int fidfd_route_start_lookup(struct fidfd_route *route)
{
	struct fidfd_routes *routes = fidfd_routes_of(route);
	struct fidfd_lookup *lookup;

	lookup = routes->ops->lookup_start(routes->conns->xprt,
					   &route->conn->addr, &route->work);
	if (IS_ERR(lookup))
		return PTR_ERR(lookup);
	route->lookup = lookup;
	route->ticks = 0;
	routes->lookups++;
	return 0;
}

static void fidfd_route_end_lookup(struct fidfd_route *route)
{
	struct fidfd_routes *routes = fidfd_routes_of(route);

	if (!route->lookup)
		return;
	routes->ops->lookup_end(route->lookup);
	fidfd_progress_cancel(routes->conns->progress, &route->work);
	route->lookup = NULL;
	routes->lookups--;
	fidfd_conns_schedule(routes->conns);
}

/* Its connection asks for another if it has something to send. */
static void fidfd_route_drop(struct fidfd_route *route)
{
	struct fidfd_routes *routes = fidfd_routes_of(route);
	struct fidfd_conn *conn = route->conn;

	fidfd_route_end_lookup(route);
	if (route->dest)
		routes->ops->dest_put(route->dest);
	list_del(&route->lru_node);
	list_del(&route->age_node);
	list_del(&route->blocked_node);
	routes->count--;
	fidfd_user_uncharge(conn->conns->obj->fabric->user, FIDFD_RES_PATHS);
	conn->route = NULL;
	kfree(route);
	fidfd_conn_schedule(conn);
}

static void fidfd_route_fail(struct fidfd_route *route, int err)
{
	struct fidfd_conn *conn = route->conn;

	fidfd_route_drop(route);
	if (conn->queued)
		fidfd_conn_retry(conn, err);
}

static void fidfd_route_work(struct fidfd_work *work)
{
	struct fidfd_route *route =
		container_of(work, struct fidfd_route, work);
	struct fidfd_routes *routes = fidfd_routes_of(route);
	struct fidfd_dest *dest = routes->ops->lookup_result(route->lookup);

	if (IS_ERR(dest)) {
		fidfd_route_fail(route, PTR_ERR(dest));
		return;
	}
	fidfd_route_end_lookup(route);
	swap(route->dest, dest);
	if (dest)
		routes->ops->dest_put(dest);
	route->ticks = 0;
	route->used = false;
	route->conn->backoff.attempts = 0;
	list_move_tail(&route->age_node, &routes->by_age);
	fidfd_conn_schedule(route->conn);
}

static int fidfd_route_create(struct fidfd_conn *conn)
{
	struct fidfd_routes *routes = conn->conns->routes;
	struct fidfd_route *route;
	int err;

	route = kzalloc(sizeof(*route), GFP_KERNEL_ACCOUNT);
	if (!route)
		return -ENOMEM;
	/* A route takes an address handle, and some devices have few. */
	err = fidfd_user_charge(conn->conns->obj->fabric->user,
				FIDFD_RES_PATHS);
	if (err) {
		kfree(route);
		return err;
	}
	route->conn = conn;
	fidfd_work_init(&route->work, fidfd_route_work);
	INIT_LIST_HEAD(&route->blocked_node);
	list_add_tail(&route->lru_node, &routes->lru);
	list_add_tail(&route->age_node, &routes->by_age);
	routes->count++;
	conn->route = route;

	err = fidfd_route_start_lookup(route);
	if (err)
		fidfd_route_drop(route);
	return err;
}

/**
 * fidfd_route_send() - send the payload that is in the reserved room
 * @route: a route that has a destination
 * @dg: describes the datagram
 * @owner: unless NULL, given to the transport's ->sent() upcall
 *
 * Context: The progress lock.
 * Return: 0, or a negative errno, and then no upcall follows.
 */
int fidfd_route_send(struct fidfd_route *route, const struct fidfd_datagram *dg,
		     void *owner)
{
	struct fidfd_routes *routes = fidfd_routes_of(route);

	fidfd_conns_assert_locked(routes->conns);
	route->used = true;
	list_move_tail(&route->lru_node, &routes->lru);
	return routes->ops->send(routes->conns->xprt, route->dest, dg, owner);
}

/**
 * fidfd_route_block() - have ->xmit() called when the send queue has room
 * @route: the route that found it full
 *
 * Context: The progress lock.
 */
void fidfd_route_block(struct fidfd_route *route)
{
	fidfd_conns_assert_locked(route->conn->conns);
	if (list_empty(&route->blocked_node))
		list_add_tail(&route->blocked_node,
			      &fidfd_routes_of(route)->blocked);
}

static enum fidfd_datagram_state fidfd_routes_state(struct fidfd_routes *routes)
{
	return to_datagram_xprt(routes->conns->xprt)->state;
}

/**
 * fidfd_routes_writable() - let blocked routes send, in turn
 * @routes: the endpoint's routes
 *
 * Context: The progress lock, from the transport's ->writable() upcall.
 */
void fidfd_routes_writable(struct fidfd_routes *routes)
{
	struct fidfd_conns *conns = routes->conns;
	struct fidfd_route *route;

	fidfd_conns_assert_locked(conns);
	/* One that fills the send queue again goes to the back. */
	while (!list_empty(&routes->blocked) &&
	       fidfd_routes_reserve(routes) != ERR_PTR(-EAGAIN)) {
		route = list_first_entry(&routes->blocked, struct fidfd_route,
					 blocked_node);
		list_del_init(&route->blocked_node);
		conns->ops->xmit(route->conn);
	}
	if (unlikely(fidfd_routes_state(routes) == FIDFD_DATAGRAMS_FAILED ||
		     conns->quiesced))
		fidfd_conns_schedule(conns);
}

/* False if one more route has to wait until another falls idle. */
static bool fidfd_routes_make_room(struct fidfd_routes *routes)
{
	u32 cap = routes->conns->max_paths;
	struct fidfd_route *route, *next;

	if (routes->lookups >= FIDFD_MAX_HALF_OPEN)
		return false;
	list_for_each_entry_safe(route, next, &routes->lru, lru_node) {
		if (routes->count < cap)
			break;
		if (!route->conn->queued)
			fidfd_route_drop(route);
	}
	return routes->count < cap;
}

/*
 * A peer that looks us up says which queue it has. If our route leads to another,
 * the peer may have restarted. Anyone can make that claim, so we only drop the
 * route, and the next send looks the peer up afresh.
 */
static void fidfd_routes_drop_stale(struct fidfd_routes *routes)
{
	struct fidfd_conns *conns = routes->conns;
	struct fidfd_conn *conn;
	struct fidfd_addr name;
	unsigned int budget;
	u64 id;

	for (budget = FIDFD_MAX_HALF_OPEN; budget; budget--) {
		if (!routes->ops->next_caller(conns->xprt, &name, &id))
			return;
		conn = fidfd_table_find(conns, &name, 0);
		if (conn && fidfd_conn_has_dest(conn) &&
		    routes->ops->dest_id(conn->route->dest) != id)
			fidfd_route_drop(conn->route);
	}
	fidfd_conns_schedule(conns);
}

static void fidfd_routes_create_wanted(struct fidfd_routes *routes)
{
	struct fidfd_conns *conns = routes->conns;
	struct fidfd_conn *conn;
	int err;

	while ((conn = list_first_entry_or_null(&conns->wanting,
						struct fidfd_conn, lru_node))) {
		if (conn->queued && !fidfd_routes_make_room(routes)) {
			/* Nothing tells us when a route falls idle. */
			fidfd_progress_defer(conns->progress, &conns->work);
			return;
		}
		list_del_init(&conn->lru_node);
		err = conn->queued ? fidfd_route_create(conn) : 0;
		if (err)
			fidfd_conn_retry(conn, err);
	}
}

/* Peers learn of a new queue from our lookups, so the routes go with the old one. */
static void fidfd_routes_stop(struct fidfd_routes *routes, int err)
{
	struct fidfd_route *route, *next;

	routes->ops->stop(routes->conns->xprt, err);
	list_for_each_entry_safe(route, next, &routes->lru, lru_node)
		fidfd_route_drop(route);
}

/**
 * fidfd_routes_cut() - stop the queue for good
 * @routes: the routes of an endpoint that has quiesced
 * @err: what the sends in flight fail with; the caller flushes the CQs
 *
 * Context: The progress lock.
 */
void fidfd_routes_cut(struct fidfd_routes *routes, int err)
{
	struct fidfd_conns *conns = routes->conns;

	fidfd_conns_assert_locked(conns);
	if (!conns->paths)
		return;
	fidfd_routes_stop(routes, err);
	conns->paths = 0;
	fidfd_conns_schedule(conns);
}

static bool fidfd_routes_have_sent_all(struct fidfd_routes *routes)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &routes->conns->all, node)
		if (conn->queued)
			return false;
	return routes->ops->drained(routes->conns->xprt);
}

/**
 * fidfd_routes_run() - replace a failed queue, and look up the peers that wait
 * @routes: the endpoint's routes; the caller flushes the CQs afterwards
 *
 * Context: The progress lock, from the work of the endpoint's connections.
 */
void fidfd_routes_run(struct fidfd_routes *routes)
{
	struct fidfd_conns *conns = routes->conns;

	fidfd_conns_assert_locked(conns);
	/* One bad send fails the queue, and not every driver can revive one. */
	if (fidfd_routes_state(routes) == FIDFD_DATAGRAMS_FAILED)
		fidfd_routes_stop(routes, -EIO);
	if (conns->quiesced && fidfd_routes_have_sent_all(routes))
		fidfd_routes_cut(routes, 0);
	if (conns->paths && !routes->restarted &&
	    fidfd_routes_state(routes) == FIDFD_DATAGRAMS_STOPPED) {
		routes->restarted = true;
		routes->ops->start(conns->xprt);
	}
	fidfd_routes_drop_stale(routes);
	fidfd_routes_create_wanted(routes);
}

/**
 * fidfd_routes_tick() - time lookups out, and confirm the routes that are in use
 * @routes: the endpoint's routes
 *
 * Context: The progress lock.
 */
void fidfd_routes_tick(struct fidfd_routes *routes)
{
	unsigned int budget = FIDFD_CONFIRMS_PER_TICK;
	struct fidfd_route *route, *next;
	int err;

	fidfd_conns_assert_locked(routes->conns);
	routes->restarted = false;
	if (fidfd_routes_state(routes) == FIDFD_DATAGRAMS_STOPPED)
		fidfd_conns_schedule(routes->conns);

	list_for_each_entry_safe(route, next, &routes->by_age, age_node) {
		route->ticks += route->ticks < FIDFD_TIMEOUT_TICKS;
		err = 0;
		if (route->lookup) {
			if (route->ticks >= FIDFD_TIMEOUT_TICKS - 1)
				err = -ETIMEDOUT;
		} else if (route->used && route->ticks >= FIDFD_CONFIRM_TICKS &&
			   budget) {
			budget--;
			err = fidfd_route_start_lookup(route);
		}
		if (err)
			fidfd_route_fail(route, err);
	}
}

/**
 * fidfd_routes_start() - make the first queue
 * @routes: the routes of an endpoint whose transport context is open
 *
 * Context: The progress lock.
 * Return: 0, or a negative errno.
 */
int fidfd_routes_start(struct fidfd_routes *routes)
{
	struct fidfd_conns *conns = routes->conns;
	int err = routes->ops->start(conns->xprt);

	fidfd_conns_assert_locked(conns);
	if (err)
		return err;
	conns->paths = 1;
	conns->paths_peak = 1;
	return 0;
}

/**
 * fidfd_routes_init() - set up an empty table of routes
 * @routes: zeroed
 * @conns: the connections that use it, with a datagram transport context
 *
 * Context: No lock.
 */
void fidfd_routes_init(struct fidfd_routes *routes, struct fidfd_conns *conns)
{
	routes->conns = conns;
	routes->ops = conns->xprt->ops->datagram;
	INIT_LIST_HEAD(&routes->lru);
	INIT_LIST_HEAD(&routes->by_age);
	INIT_LIST_HEAD(&routes->blocked);
	conns->routes = routes;
}

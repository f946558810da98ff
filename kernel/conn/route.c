// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A datagram endpoint's routes, and the queues that they share. A route is looked
 * up on first use and reclaimed at a cap. Nothing tells us that a peer has gone,
 * so a route that is in use is looked up again every few ticks.
 */
#include <linux/slab.h>

#include "conn/backoff.h"
#include "conn/route.h"
#include "conn/table.h"
#include "diag/events.h"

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
	const struct fidfd_addr *to = &route->conn->addr;
	struct fidfd_conns *conns = routes->conns;
	struct fidfd_lookup *lookup;
	struct fidfd_xprt *xprt;

	fidfd_backoff_begin(route->conn);
	xprt = fidfd_xprts_choose(conns->xprts, &conns->self.addr, to);
	if (IS_ERR(xprt))
		return PTR_ERR(xprt);
	lookup = xprt->ops->datagram->lookup_start(xprt, to, &route->work);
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
	route->lookup->xprt->ops->datagram->lookup_end(route->lookup);
	fidfd_progress_cancel(routes->conns->progress, &route->work);
	route->lookup = NULL;
	routes->lookups--;
	fidfd_conns_schedule(routes->conns);
}

static void fidfd_route_set_dest(struct fidfd_route *route,
				 struct fidfd_dest *dest)
{
	if (route->dest)
		route->dest->xprt->ops->datagram->dest_put(route->dest);
	route->dest = dest;
	list_del_init(&route->blocked_node);
}

/* Its connection asks for another if it has something to send. */
static void fidfd_route_drop(struct fidfd_route *route)
{
	struct fidfd_routes *routes = fidfd_routes_of(route);
	struct fidfd_conn *conn = route->conn;

	fidfd_route_end_lookup(route);
	fidfd_route_set_dest(route, NULL);
	list_del(&route->lru_node);
	list_del(&route->age_node);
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

static void fidfd_routes_report(struct fidfd_xprt *xprt,
				const struct fidfd_addr *peer,
				struct fidfd_hw_error hw)
{
	struct fidfd_conns *conns = xprt->owner;

	fidfd_hw_report(xprt, conns->obj, peer, hw);
	fidfd_datagram_hw_event(conns->obj, peer, hw);
}

static void fidfd_route_not_found(struct fidfd_route *route, int err)
{
	struct fidfd_conns *conns = route->conn->conns;
	struct fidfd_blame of_queue = conns->blame;
	struct fidfd_lookup *lookup = route->lookup;

	if (lookup->hw.source)
		fidfd_routes_report(lookup->xprt, &route->conn->addr,
				    lookup->hw);
	conns->blame = (struct fidfd_blame){ err, lookup->hw };
	fidfd_route_fail(route, err);
	conns->blame = of_queue;
}

static void fidfd_route_work(struct fidfd_work *work)
{
	struct fidfd_route *route =
		container_of(work, struct fidfd_route, work);
	struct fidfd_routes *routes = fidfd_routes_of(route);
	struct fidfd_lookup *lookup = route->lookup;
	struct fidfd_dest *dest;

	dest = lookup->xprt->ops->datagram->lookup_result(lookup);
	if (IS_ERR(dest)) {
		fidfd_route_not_found(route, PTR_ERR(dest));
		return;
	}
	fidfd_route_end_lookup(route);
	fidfd_route_set_dest(route, dest);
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

	fidfd_backoff_begin(conn);
	route = kzalloc(sizeof(*route), GFP_KERNEL_ACCOUNT);
	if (!route)
		return -ENOMEM;
	/* A route takes an address handle, and some devices have few. */
	err = fidfd_user_charge(conn->conns->obj->fabric->user,
				FIDFD_RES_PATHS);
	if (err) {
		fidfd_user_reclaim(conn->conns->obj->fabric->user);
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
 * Return: 0 if it is done; -EINPROGRESS if the upcall follows; or another
 *	negative errno.
 */
int fidfd_route_send(struct fidfd_route *route, const struct fidfd_datagram *dg,
		     void *owner)
{
	struct fidfd_routes *routes = fidfd_routes_of(route);
	struct fidfd_xprt *xprt = route->dest->xprt;

	fidfd_conns_assert_locked(routes->conns);
	route->used = true;
	list_move_tail(&route->lru_node, &routes->lru);
	return xprt->ops->datagram->send(xprt, route->dest, dg, owner);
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
			      &to_datagram_xprt(route->dest->xprt)->blocked);
}

/* True if a context's queue is in use, or is to be replaced, and in @state. */
static bool fidfd_queue_is(struct fidfd_xprt *xprt,
			   enum fidfd_datagram_state state)
{
	return xprt->paths && to_datagram_xprt(xprt)->state == state;
}

/**
 * fidfd_routes_failed() - blame a hardware error until its queue is stopped
 * @xprt: the queue's transport context
 * @hw: the error
 *
 * Context: The progress lock; the transport's ->failed() upcall.
 */
void fidfd_routes_failed(struct fidfd_xprt *xprt, struct fidfd_hw_error hw)
{
	struct fidfd_conns *conns = xprt->owner;

	fidfd_conns_assert_locked(conns);
	fidfd_routes_report(xprt, NULL, hw);
	conns->blame = (struct fidfd_blame){ -EIO, hw };
}

/**
 * fidfd_routes_writable() - let a queue's blocked routes send, in turn
 * @xprt: its transport context
 *
 * Context: The progress lock, from the transport's ->writable() upcall.
 */
void fidfd_routes_writable(struct fidfd_xprt *xprt)
{
	struct list_head *blocked = &to_datagram_xprt(xprt)->blocked;
	struct fidfd_conns *conns = xprt->owner;
	struct fidfd_route *route;

	fidfd_conns_assert_locked(conns);
	/* One that fills the send queue again goes to the back. */
	while ((route = list_first_entry_or_null(blocked, struct fidfd_route,
						 blocked_node)) &&
	       fidfd_route_reserve(route) != ERR_PTR(-EAGAIN)) {
		list_del_init(&route->blocked_node);
		conns->ops->xmit(route->conn);
	}
	if (unlikely(fidfd_queue_is(xprt, FIDFD_DATAGRAMS_FAILED) ||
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
static void fidfd_routes_drop_stale(struct fidfd_xprt *xprt)
{
	const struct fidfd_datagram_ops *ops = xprt->ops->datagram;
	struct fidfd_conns *conns = xprt->owner;
	struct fidfd_conn *conn;
	struct fidfd_addr name;
	unsigned int budget;
	u64 id;

	for (budget = FIDFD_MAX_HALF_OPEN; budget; budget--) {
		if (!ops->next_caller || !ops->next_caller(xprt, &name, &id))
			return;
		conn = fidfd_table_find(conns, &name, 0);
		if (conn && fidfd_conn_has_dest(conn) &&
		    conn->route->dest->id != id)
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
static void fidfd_routes_stop(struct fidfd_routes *routes,
			      struct fidfd_xprt *xprt, int err)
{
	struct fidfd_route *route, *next;

	xprt->ops->datagram->stop(xprt, err);
	routes->conns->blame = (struct fidfd_blame){};
	list_for_each_entry_safe(route, next, &routes->lru, lru_node)
		if ((route->dest && route->dest->xprt == xprt) ||
		    (route->lookup && route->lookup->xprt == xprt))
			fidfd_route_drop(route);
}

/**
 * fidfd_routes_cut() - stop the queues for good
 * @routes: the endpoint's routes
 * @only: the one transport context to stop; or NULL, once it has quiesced
 * @err: what the sends in flight fail with; the caller flushes the CQs
 *
 * Context: The progress lock.
 */
void fidfd_routes_cut(struct fidfd_routes *routes, struct fidfd_xprt *only,
		      int err)
{
	struct fidfd_conns *conns = routes->conns;
	struct fidfd_xprt *xprt;

	fidfd_conns_assert_locked(conns);
	for (xprt = conns->xprts; xprt; xprt = xprt->next) {
		if (!xprt->paths || (only && only != xprt))
			continue;
		fidfd_routes_stop(routes, xprt, err);
		xprt->paths = 0;
		conns->paths--;
		fidfd_conns_schedule(conns);
	}
}

static bool fidfd_routes_have_sent_all(struct fidfd_routes *routes)
{
	struct fidfd_conn *conn;
	struct fidfd_xprt *xprt;

	list_for_each_entry(conn, &routes->conns->all, node)
		if (conn->queued)
			return false;
	for (xprt = routes->conns->xprts; xprt; xprt = xprt->next)
		if (xprt->ops->datagram->drained &&
		    !xprt->ops->datagram->drained(xprt))
			return false;
	return true;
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
	struct fidfd_xprt *xprt;

	fidfd_conns_assert_locked(conns);
	/* One bad send fails the queue, and not every driver can revive one. */
	for (xprt = conns->xprts; xprt; xprt = xprt->next)
		if (fidfd_queue_is(xprt, FIDFD_DATAGRAMS_FAILED))
			fidfd_routes_stop(routes, xprt, -EIO);
	if (conns->quiesced && fidfd_routes_have_sent_all(routes))
		fidfd_routes_cut(routes, NULL, 0);
	for (xprt = conns->xprts; xprt; xprt = xprt->next) {
		if (!routes->restarted &&
		    fidfd_queue_is(xprt, FIDFD_DATAGRAMS_STOPPED)) {
			routes->restarted = true;
			xprt->ops->datagram->start(xprt);
		}
		fidfd_routes_drop_stale(xprt);
	}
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
	struct fidfd_xprt *xprt;
	int err;

	fidfd_conns_assert_locked(routes->conns);
	routes->restarted = false;
	for (xprt = routes->conns->xprts; xprt; xprt = xprt->next)
		if (fidfd_queue_is(xprt, FIDFD_DATAGRAMS_STOPPED))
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
 * fidfd_routes_start() - make the first queue of each open transport context
 * @routes: the routes of an endpoint that is being enabled
 *
 * Context: The progress lock.
 * Return: 0; or a negative errno, and then there is no queue.
 */
int fidfd_routes_start(struct fidfd_routes *routes)
{
	struct fidfd_conns *conns = routes->conns;
	struct fidfd_xprt *xprt;
	int err;

	fidfd_conns_assert_locked(conns);
	routes->max_payload = U32_MAX;
	for (xprt = conns->xprts; xprt; xprt = xprt->next) {
		if (!xprt->is_open)
			continue;
		err = xprt->ops->datagram->start(xprt);
		if (err) {
			fidfd_routes_cut(routes, NULL, err);
			return err;
		}
		xprt->paths = 1;
		conns->paths++;
		routes->max_payload = min(routes->max_payload,
					  to_datagram_xprt(xprt)->max_payload);
	}
	conns->paths_peak = conns->paths;
	return 0;
}

/**
 * fidfd_routes_init() - set up an empty table of routes
 * @routes: zeroed
 * @conns: the connections that use it, with datagram transport contexts
 * @tagged: datagrams can have tags
 *
 * Context: No lock.
 */
void fidfd_routes_init(struct fidfd_routes *routes, struct fidfd_conns *conns,
		       bool tagged)
{
	struct fidfd_xprt *xprt;

	routes->conns = conns;
	routes->tagged = tagged;
	INIT_LIST_HEAD(&routes->lru);
	INIT_LIST_HEAD(&routes->by_age);
	for (xprt = conns->xprts; xprt; xprt = xprt->next) {
		to_datagram_xprt(xprt)->tagged = tagged;
		INIT_LIST_HEAD(&to_datagram_xprt(xprt)->blocked);
	}
	conns->routes = routes;
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A datagram endpoint has connections too, which hold its transmits and its
 * unexpected messages. They have routes in place of paths.
 */
#ifndef FIDFD_CONN_ROUTE_H
#define FIDFD_CONN_ROUTE_H

#include "conn/conn.h"
#include "xprt/datagram.h"

/**
 * struct fidfd_route - how a connection's datagrams reach its peer
 * @conn: whose it is
 * @dest: NULL until the first lookup has answered
 * @lookup: the one under way, or NULL
 * @work: takes its answer
 * @ticks: since a lookup began or ended
 * @used: a datagram has gone since then
 * @lru_node: in the endpoint's @lru
 * @age_node: in its @by_age
 * @blocked_node: among the routes that wait for room in @dest's queue, or empty
 */
struct fidfd_route {
	struct fidfd_conn *conn;
	struct fidfd_dest *dest;
	struct fidfd_lookup *lookup;
	struct fidfd_work work;
	u32 ticks;
	bool used;
	struct list_head lru_node;
	struct list_head age_node;
	struct list_head blocked_node;
};

/**
 * struct fidfd_routes - a datagram endpoint's routes; under the progress lock
 * @conns: its connections. Each transport's queue counts as one of their paths.
 * @tagged: datagrams can have tags
 * @max_payload: what all the transports can carry
 * @restarted: a failed queue has been replaced since the last tick
 * @lru: the routes, longest unused first
 * @by_age: the same, longest unconfirmed first
 * @count: how many there are
 * @lookups: that are under way
 */
struct fidfd_routes {
	struct fidfd_conns *conns;
	bool tagged;
	u32 max_payload;
	bool restarted;
	struct list_head lru;
	struct list_head by_age;
	u32 count;
	u32 lookups;
};

/* True if the connection can send a datagram. */
static inline bool fidfd_conn_has_dest(const struct fidfd_conn *conn)
{
	return conn->route && conn->route->dest;
}

/* Room for a datagram's payload; see struct fidfd_datagram_ops. */
static inline void *fidfd_route_reserve(struct fidfd_route *route)
{
	struct fidfd_xprt *xprt = route->dest->xprt;

	return xprt->ops->datagram->reserve(xprt);
}

void fidfd_routes_init(struct fidfd_routes *routes, struct fidfd_conns *conns,
		       bool tagged);
int fidfd_routes_start(struct fidfd_routes *routes);
void fidfd_routes_run(struct fidfd_routes *routes);
void fidfd_routes_tick(struct fidfd_routes *routes);
void fidfd_routes_cut(struct fidfd_routes *routes, struct fidfd_xprt *only,
		      int err);
void fidfd_routes_failed(struct fidfd_xprt *xprt, struct fidfd_hw_error hw);
void fidfd_routes_writable(struct fidfd_xprt *xprt);
void fidfd_route_block(struct fidfd_route *route);
int fidfd_route_send(struct fidfd_route *route, const struct fidfd_datagram *dg,
		     void *owner);

#endif

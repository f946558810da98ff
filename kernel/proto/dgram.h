/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A datagram endpoint. Like an RDM endpoint it has a table of connections, which
 * hold its transmits and its early arrivals; but they have routes in place of
 * channels. Everything here needs the engine locked, unless it says otherwise.
 */
#ifndef FIDFD_PROTO_DGRAM_H
#define FIDFD_PROTO_DGRAM_H

#include "conn/conn.h"
#include "xprt/ud/ud.h"

/**
 * struct fidfd_route - how a connection's datagrams reach its peer
 * @conn: whose it is
 * @dest: NULL until the first lookup has answered
 * @lookup: the one under way, or NULL
 * @work: takes its answer
 * @ticks: since a lookup began or ended
 * @used: since then
 * @lru_node: in the endpoint's @lru
 * @age_node: in its @by_age
 * @blocked_node: in its @blocked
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
 * struct fidfd_dgram - what only a datagram endpoint has
 * @ep: that endpoint; its @paths is one until it has let go of the device
 * @ud: its QP
 * @renewed: a failed QP has been replaced since the last tick
 * @lru: its routes, longest unused first
 * @by_age: the same, longest unconfirmed first
 * @blocked: those that wait for room in the send queue
 * @routes: how many there are
 * @lookups: that are under way
 * @dropped: datagrams that arrived and found no room
 */
struct fidfd_dgram {
	struct fidfd_ep *ep;
	struct fidfd_ud ud;
	bool renewed;
	struct list_head lru;
	struct list_head by_age;
	struct list_head blocked;
	u32 routes;
	u32 lookups;
	u64 dropped;
};

/* dgram.c; the first two need no lock */
int fidfd_dgram_create(struct fidfd_ep *ep);
void fidfd_dgram_destroy(struct fidfd_dgram *dgram);
int fidfd_dgram_open(struct fidfd_dgram *dgram); /* with @setup too */
int fidfd_dgram_check(const struct fidfd_tx *tx);
bool fidfd_dgram_inject(struct fidfd_conn *conn, const struct fidfd_header *hdr,
			const void __user *data);
void fidfd_dgram_xmit(struct fidfd_conn *conn);
void fidfd_dgram_run(struct fidfd_dgram *dgram);
void fidfd_dgram_tick(struct fidfd_dgram *dgram);

/* The endpoint has halted, and is to send no more. */
void fidfd_dgram_cut(struct fidfd_dgram *dgram, int err);

/* route.c */
void fidfd_routes_run(struct fidfd_dgram *dgram);
void fidfd_routes_tick(struct fidfd_dgram *dgram);
void fidfd_routes_drop(struct fidfd_dgram *dgram);

#endif

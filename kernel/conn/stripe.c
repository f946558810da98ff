// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A stripe is a further path of a connection, on another rail. It has READs and
 * WRITEs, and no records, so the connection's order does not depend on it. The side
 * that made the first path asks for stripes, with the ticket (failover.c), once an
 * operation is large enough.
 *
 * Stripes need no recovery of their own. If one fails while it has chunks, the main
 * path is failed too, and that one ends only after all stripes. So resuming voids
 * every rkey, and finds no device still at work.
 */
#include <linux/slab.h>

#include "conn/stripe.h"
#include "core/addr.h"
#include "xprt/rails.h"

/* Between two rounds of attempts. It doubles with each failure under load. */
#define FIDFD_STRIPE_WAIT_TICKS 8
#define FIDFD_STRIPE_MAX_SHIFT 5
#define FIDFD_STRIPE_IDLE_TICKS 30

static struct fidfd_stripes *fidfd_stripes_get(struct fidfd_conn *conn)
{
	struct fidfd_replay *replay = conn->replay;

	if (replay->stripes)
		return replay->stripes;
	replay->stripes = kzalloc(sizeof(*replay->stripes), GFP_KERNEL_ACCOUNT);
	if (replay->stripes)
		INIT_LIST_HEAD(&replay->stripes->paths);
	return replay->stripes;
}

/* iWARP has none, since a completion there does not show that bytes have arrived. */
static bool fidfd_stripes_possible(const struct fidfd_conn *conn)
{
	const struct fidfd_conns *conns = conn->conns;

	return fidfd_conn_has_bulk(conn) && fidfd_conn_is_up(conn) &&
	       conn->replay->pairs.peer_count && conn->replay->ticket.valid &&
	       fidfd_conns_domain(conns)->rails && !conn->path->local_acks &&
	       !conn->closing && !conn->close_received;
}

/**
 * fidfd_stripes_want() - note an operation that stripes would make faster
 * @conn: its connection
 *
 * Context: The progress lock.
 */
void fidfd_stripes_want(struct fidfd_conn *conn)
{
	struct fidfd_stripes *stripes;

	if (!conn->outbound || !fidfd_stripes_possible(conn))
		return;
	stripes = fidfd_stripes_get(conn);
	if (!stripes)
		return;
	stripes->idle_ticks = 0;
	if (stripes->wait)
		return;
	stripes->wait = FIDFD_STRIPE_WAIT_TICKS;
	stripes->left = FIDFD_SIDE_ADDRS;
	fidfd_progress_schedule(conn->conns->progress, &conn->replay->work);
}

static bool fidfd_path_has_either(const struct fidfd_path *path,
				  const struct fidfd_addr *local,
				  const struct fidfd_addr *peer)
{
	return fidfd_addr_same_ip(&path->local, local) ||
	       fidfd_addr_same_ip(&path->peer, peer);
}

/*
 * True if a stripe between these would add to the speed. Chunks are released in
 * order, so a slower port would hold the others back. Stripes leave half of the
 * endpoint's paths for reaching peers at all.
 */
static bool fidfd_stripe_helps(struct fidfd_conn *conn,
			       const struct fidfd_addr *local,
			       const struct fidfd_addr *peer)
{
	struct fidfd_conns *conns = conn->conns;
	struct fidfd_path *path;

	if (conns->paths >= conns->max_paths / 2 ||
	    fidfd_path_has_either(conn->path, local, peer))
		return false;
	list_for_each_entry(path, &conn->replay->stripes->paths, node)
		if (fidfd_path_has_either(path, local, peer))
			return false;
	return fidfd_rails_alike(fidfd_conns_domain(conns), local,
				 &conn->replay->pairs.last.local);
}

/**
 * fidfd_stripes_next() - choose where to ask for a stripe next
 * @conn: a connection that has FIDFD_WIRE_REPLAY, and no attempt
 * @pair: gets the choice
 *
 * Context: The progress lock.
 * Return: false if no more are wanted now.
 */
bool fidfd_stripes_next(struct fidfd_conn *conn, struct fidfd_pair *pair)
{
	const struct fidfd_rails *rails =
		fidfd_conns_domain(conn->conns)->rails;
	struct fidfd_stripes *stripes = conn->replay->stripes;

	while (stripes && stripes->left && fidfd_stripes_possible(conn)) {
		if (!fidfd_pairs_rail(&conn->replay->pairs, rails,
				      --stripes->left, pair) ||
		    !fidfd_stripe_helps(conn, &pair->local, &pair->peer))
			continue;
		pair->xprt = fidfd_xprts_at(conn->conns->xprts, &pair->local);
		if (!IS_ERR(pair->xprt))
			return true;
	}
	return false;
}

/**
 * fidfd_stripes_admit() - decide on the peer's request for a stripe
 * @conn: the connection
 * @request: the request, which has come to an address that we have offered
 *
 * Context: The progress lock.
 * Return: true if it is to be accepted.
 */
bool fidfd_stripes_admit(struct fidfd_conn *conn,
			 const struct fidfd_path *request)
{
	return !conn->outbound && fidfd_stripes_possible(conn) &&
	       fidfd_stripes_get(conn) &&
	       fidfd_stripe_helps(conn, &request->local, &request->peer);
}

/**
 * fidfd_stripe_up() - add an attempt that has come up to a connection's stripes
 * @conn: the connection
 * @path: the attempt
 *
 * Its only frame tells the peer that we know it, so that chunks may name it.
 *
 * Context: The progress lock.
 * Return: 0, or a negative errno with which it is to fail.
 */
int fidfd_stripe_up(struct fidfd_conn *conn, struct fidfd_path *path)
{
	const struct fidfd_rec pad = { .type = FIDFD_REC_PAD,
				       .len = cpu_to_le16(sizeof(pad)) };
	void *to = fidfd_conn_is_up(conn) ? path->ops->get_frame(path) : NULL;

	if (!to)
		return -ECONNRESET;
	memcpy(to, &pad, sizeof(pad));
	fidfd_path_commit(path, sizeof(pad));
	fidfd_path_urge(path);
	path->ops->flush(path);
	list_add_tail(&path->node, &conn->replay->stripes->paths);
	return 0;
}

/**
 * fidfd_stripe_down() - take a stripe away
 * @conn: the connection
 * @path: the stripe, in ->down()
 *
 * Context: The progress lock.
 */
void fidfd_stripe_down(struct fidfd_conn *conn, struct fidfd_path *path)
{
	struct fidfd_stripes *stripes = conn->replay->stripes;

	list_del(&path->node);
	if (path->mrs) {
		stripes->unsure |= fidfd_hw_is_fatal(fidfd_path_explain(path));
		stripes->left = 0;
		stripes->wait = FIDFD_STRIPE_WAIT_TICKS
				<< min(stripes->failures++,
				       (u32)FIDFD_STRIPE_MAX_SHIFT);
	}
	if (path->mrs || conn->path->state == FIDFD_PATH_DOWN)
		conn->path->ops->disconnect(conn->path, -ENETRESET);
}

/**
 * fidfd_stripes_end() - disconnect a connection's stripes
 * @conn: any connection
 * @xprt: unless NULL, only those of this context
 *
 * Context: The progress lock.
 * Return: true if it has none at all.
 */
bool fidfd_stripes_end(struct fidfd_conn *conn, struct fidfd_xprt *xprt)
{
	struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	struct fidfd_path *path;

	if (!stripes)
		return true;
	list_for_each_entry(path, &stripes->paths, node)
		if (!xprt || path->xprt == xprt)
			path->ops->disconnect(path,
					      xprt ? -ENODEV : -ECONNRESET);
	return list_empty(&stripes->paths);
}

/**
 * fidfd_stripes_ports_changed() - leave the ports that are down, and try the others
 * @conn: any connection
 *
 * Context: The progress lock.
 */
void fidfd_stripes_ports_changed(struct fidfd_conn *conn)
{
	struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	struct fidfd_path *path;

	if (!stripes)
		return;
	stripes->wait = 0;
	list_for_each_entry(path, &stripes->paths, node)
		if (fidfd_path_port_is_down(path))
			path->ops->disconnect(path, -ENETDOWN);
}

/**
 * fidfd_stripes_tick() - end the stripes that have long been unused
 * @conn: a connection that has a path
 *
 * Context: The progress lock.
 */
void fidfd_stripes_tick(struct fidfd_conn *conn)
{
	struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	struct fidfd_path *path;

	if (!stripes || !conn->outbound)
		return;
	stripes->wait -= !!stripes->wait;
	list_for_each_entry(path, &stripes->paths, node)
		if (path->mrs)
			stripes->idle_ticks = 0;
	if (++stripes->idle_ticks == FIDFD_STRIPE_IDLE_TICKS) {
		stripes->failures = 0;
		fidfd_stripes_end(conn, NULL);
	}
}

static bool fidfd_stripe_is_ready(const struct fidfd_path *path)
{
	return path->state == FIDFD_PATH_UP && path->numbers.taken;
}

/**
 * fidfd_stripes_count() - count the stripes on which chunks can be exported
 * @conn: any connection
 *
 * Context: The progress lock.
 * Return: their number.
 */
u32 fidfd_stripes_count(const struct fidfd_conn *conn)
{
	struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	struct fidfd_path *path;
	u32 count = 0;

	if (stripes)
		list_for_each_entry(path, &stripes->paths, node)
			count += fidfd_stripe_is_ready(path);
	return count;
}

/**
 * fidfd_stripes_pick() - choose the path on which to export a chunk
 * @conn: a connection that is up
 *
 * Context: The progress lock.
 * Return: the one with the fewest chunks, which may be the main path.
 */
struct fidfd_path *fidfd_stripes_pick(struct fidfd_conn *conn)
{
	struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	struct fidfd_path *path, *best = conn->path;

	if (stripes)
		list_for_each_entry(path, &stripes->paths, node)
			if (fidfd_stripe_is_ready(path) &&
			    path->mrs < best->mrs)
				best = path;
	return best;
}

/**
 * fidfd_stripes_find() - find the stripe on which the peer has exported a chunk
 * @conn: a connection that is up
 * @number: of the stripe
 *
 * If that has gone, so has the rkey, and the main path is failed.
 *
 * Context: The progress lock.
 * Return: the path, or NULL.
 */
struct fidfd_path *fidfd_stripes_find(struct fidfd_conn *conn, u32 number)
{
	struct fidfd_stripes *stripes = fidfd_conn_stripes(conn);
	struct fidfd_path *path;

	if (stripes) {
		stripes->idle_ticks = 0;
		list_for_each_entry(path, &stripes->paths, node)
			if (path->stripe == number &&
			    path->state == FIDFD_PATH_UP)
				return path;
	}
	conn->path->ops->disconnect(conn->path, -ENETRESET);
	return NULL;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Which of an RDM endpoint's connections have a path. One is made on first use or
 * at a peer's request, and an idle one is reclaimed when the endpoint is at its
 * cap, or its user is. This file also settles connects that cross, and peers that have restarted.
 */
#include "conn/backoff.h"
#include "conn/close.h"
#include "conn/failover.h"
#include "conn/handshake.h"
#include "conn/rdm.h"
#include "conn/stripe.h"
#include "conn/table.h"
#include "core/addr.h"

/*
 * Operations on different paths may wait for each other, so that none falls idle.
 * After this many ticks without a change, the cap is raised by FIDFD_OVER_CAP.
 */
#define FIDFD_STUCK_TICKS 3
#define FIDFD_OVER_CAP FIDFD_DEF_EP_CHANNELS

/* A request that finds no room is rejected as busy before its sender times out. */
#define FIDFD_REQUEST_TICKS (FIDFD_STUCK_TICKS + 2)

/* Asks up to @count idle paths, or only QPs, to retire, longest unused first. */
static void fidfd_rdm_retire_idle(struct fidfd_conns *conns, u32 count,
				  bool qps)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &conns->lru, lru_node) {
		if (!fidfd_conn_is_open(conn) || conn->closing ||
		    conn->pending || conn->answers ||
		    (qps && !conn->path->xprt->attachment) ||
		    time_before(jiffies, conn->stay_until))
			continue;
		fidfd_close_retire(conn);
		if (!--count)
			break;
	}
}

static bool fidfd_rdm_asked_for_path(struct fidfd_reclaimer *reclaimer)
{
	struct fidfd_conns *conns =
		container_of(reclaimer, struct fidfd_conns, cache.reclaimer);

	if (!READ_ONCE(conns->paths))
		return false;
	WRITE_ONCE(conns->cache.asked, true);
	fidfd_conns_schedule(conns);
	return true;
}

static int fidfd_rdm_up(struct fidfd_conn *conn)
{
	struct fidfd_conns *conns = conn->conns;
	struct fidfd_reclaimer *reclaimer = &conns->cache.reclaimer;
	int err;

	fidfd_conns_assert_locked(conns);
	if (!reclaimer->ask && conn->path->xprt->attachment) {
		reclaimer->ask = fidfd_rdm_asked_for_path;
		fidfd_user_add_reclaimer(conns->obj->fabric->user, reclaimer);
	}
	conn->backoff.attempts = 0;
	conns->stuck_ticks = 0;
	if (conn->outbound) {
		fidfd_conns_schedule(conns);
		err = fidfd_handshake_read(conn, &conn->path->pdata, true);
		if (err)
			return err;
	}

	/*
	 * A peer may have closed since it asked to connect, and what we have queued
	 * may be meant for the next endpoint of its name. So after accepting we
	 * start nothing until the peer has sent FIDFD_CLOSE_OPEN.
	 */
	if (fidfd_conn_has_ext(conn) && !conn->outbound) {
		fidfd_conn_set_state(conn, FIDFD_CONN_UNCONFIRMED);
		return 0;
	}
	if (fidfd_conn_has_ext(conn) && !conn->closing)
		conn->close_pending |= BIT(FIDFD_CLOSE_OPEN);
	fidfd_conn_set_state(conn, FIDFD_CONN_OPEN);
	conns->ops->identified(conn);
	return 0;
}

/* True if the name of @conn's lost peer is answering again, on another path. */
static bool fidfd_rdm_peer_is_back(struct fidfd_conn *conn)
{
	struct fidfd_conn *now =
		fidfd_table_find(conn->conns, &conn->addr, conn->ctx);

	return now && now->state != FIDFD_CONN_IDLE &&
	       (!now->outbound || now->state != FIDFD_CONN_CONNECTING);
}

static void fidfd_rdm_down(struct fidfd_conn *conn,
			   const struct fidfd_ending *end)
{
	const struct fidfd_conn_ops *ops = conn->conns->ops;
	/* Nothing has started on a path that the peer never confirmed. */
	bool used = end->established && !end->unheard;

	fidfd_conns_assert_locked(conn->conns);
	if (!fidfd_conn_in_table(conn)) {
		ops->fail_queued(conn, end->error);
	} else if (!used) {
		/* The device's QPs may run out below any limit of ours. */
		if (fidfd_is_shortage(end->error))
			fidfd_user_reclaim(conn->conns->obj->fabric->user);
		if (conn->outbound)
			fidfd_conn_retry(conn, end->error);
	} else if (end->cause && !end->idle &&
		   !(conn->close_received & FIDFD_CLOSE_FIN)) {
		/* Otherwise the queue waits for the peer's successor instead. */
		ops->giving_up(conn);
		ops->fail_queued(conn, end->cause);
	} else if (!end->retired) {
		ops->peer_closed(conn);
	}
	if (!used)
		return;
	fidfd_backoff_note_peer(conn);
	if (end->cause && !fidfd_rdm_peer_is_back(conn))
		ops->peer_lost(conn, end->cause);
}

const struct fidfd_cm_ops fidfd_rdm_cm_ops = {
	.up = fidfd_rdm_up,
	.down = fidfd_rdm_down,
	.reclaims = true,
};

static bool fidfd_rdm_stuck(const struct fidfd_conns *conns)
{
	return conns->stuck_ticks >= FIDFD_STUCK_TICKS;
}

static bool fidfd_rdm_has_room(const struct fidfd_conns *conns)
{
	u32 extra = fidfd_rdm_stuck(conns) ? FIDFD_OVER_CAP : 0;

	return conns->paths < conns->max_paths + extra;
}

/* Half the cap is left for accepting, or all might connect and none accept. */
static bool fidfd_rdm_may_connect(const struct fidfd_conns *conns)
{
	u32 most = clamp_t(u32, conns->max_paths / 2, 1, FIDFD_MAX_HALF_OPEN);

	return !list_empty(&conns->wanting) && fidfd_rdm_has_room(conns) &&
	       (conns->connecting < most || fidfd_rdm_stuck(conns));
}

static void fidfd_rdm_connect_next(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn =
		list_first_entry(&conns->wanting, struct fidfd_conn, lru_node);
	struct fidfd_private_data pdata;
	int err;

	list_del_init(&conn->lru_node);
	if (!conn->queued)
		return;
	fidfd_backoff_begin(conn);
	fidfd_handshake_write(conn, &pdata, NULL);
	err = fidfd_conn_connect(conn, &pdata);
	if (err) {
		conns->ops->close_credit(conn);
		fidfd_conn_retry(conn, err);
		return;
	}
	if (conn->path->xprt->attachment)
		conn->path->connect_ticks = fidfd_backoff_ticks(conn);
	conns->requests.our_turn = false;
}

/*
 * A request has come from a peer whose connection is not idle. Returns
 * true if it is to be accepted all the same.
 */
static bool fidfd_rdm_resolve_conflict(struct fidfd_conn *conn, u64 incarnation)
{
	const struct fidfd_conns *conns = conn->conns;
	struct fidfd_path *path = conn->path;
	u64 ours = conns->self.incarnation;

	/*
	 * Two connects have crossed, and the higher incarnation's wins. Nothing is
	 * sent before a path is up, so the other is dropped without loss.
	 */
	if (conn->outbound && path && !path->established) {
		if (path->ops->answered(path) || ours > incarnation ||
		    (ours == incarnation && conns->ctx > conn->ctx))
			return false;
		path->ops->disconnect(path, -EBUSY);
		fidfd_conn_detach(conn);
		return true;
	}

	/* The peer has given up the request that we accepted. */
	if (conn->incarnation == incarnation && fidfd_conn_is_unheard(conn)) {
		fidfd_conn_abort(conn, -ECONNRESET);
		return conn->state == FIDFD_CONN_IDLE;
	}

	/* The peer has given up the connection, or has been restarted. */
	fidfd_failover_doubt(conn);
	if (conn->incarnation == incarnation)
		return false;
	/* What is queued behind a close goes to the successor, once that is over. */
	if (conn->close_received && conn->queued)
		return false;
	fidfd_table_del(conn);
	return true;
}

/*
 * True if a request is to have a connection of its own, beside @conn, the one
 * that our operations to its sender's name go to.
 */
static bool fidfd_rdm_is_extra(const struct fidfd_conn *conn,
			       const struct fidfd_path *request,
			       u64 incarnation)
{
	/* A closed endpoint may still deliver, but the name is its successor's. */
	if (fidfd_incarnation_before(incarnation, conn->incarnation))
		return true;
	/* A peer that knows us by a loopback address too takes us for two. */
	if (conn->state == FIDFD_CONN_IDLE || conn->incarnation != incarnation)
		return false;
	return !fidfd_addr_same_ip(conn->replay && conn->replay->ticket.valid ?
					   &conn->replay->pairs.first.local :
					   &conn->path->local,
				   &request->local);
}

/* Returns 0, -EAGAIN to look at the request again later, or why to reject it. */
static int fidfd_rdm_accept(struct fidfd_conns *conns, struct fidfd_path *path)
{
	const struct fidfd_rdm_private_data *rdm =
		(const void *)path->pdata.data;
	u64 incarnation = le64_to_cpu(rdm->incarnation);
	u16 ctx = le16_to_cpu(rdm->from_ctx);
	/* Every peer knows our incarnation, so that alone proves nothing. */
	bool self = incarnation == conns->self.incarnation &&
		    ctx == conns->ctx &&
		    !memcmp(&path->peer, &conns->self.addr,
			    offsetofend(struct fidfd_addr, port));
	struct fidfd_xprt *xprt = fidfd_xprts_find(conns->xprts, path);
	struct fidfd_addr name = path->peer;
	struct fidfd_private_data pdata;
	struct fidfd_conn *conn;
	bool unindexed;

	if (IS_ERR(xprt))
		return -ECONNREFUSED;
	conns->ops->known_as(conns, &name);
	conn = fidfd_table_find(conns, &name, ctx);
	unindexed = self ||
		    (conn && fidfd_rdm_is_extra(conn, path, incarnation));
	if (!unindexed && conn && conn->state != FIDFD_CONN_IDLE &&
	    !fidfd_rdm_resolve_conflict(conn, incarnation))
		return -EBUSY;
	if (conns->ops->overdrawn(conns))
		return -EBUSY;
	/* The other end of a path to ourselves has its place, and waits for this. */
	if (!self && !fidfd_rdm_has_room(conns))
		return path->silent_ticks < FIDFD_REQUEST_TICKS ? -EAGAIN :
								  -EBUSY;

	conn = unindexed ? fidfd_conn_create(conns, &name, ctx) :
			   fidfd_conn_get(conns, &name, ctx);
	if (!conn)
		return -EBUSY;
	list_del(&path->node);
	conns->requests.our_turn = true;
	fidfd_handshake_read(conn, &path->pdata, false);
	fidfd_handshake_write(conn, &pdata, path);
	fidfd_conn_accept(conn, xprt, path, &pdata);
	return 0;
}

static void fidfd_rdm_answer_requests(struct fidfd_conns *conns)
{
	struct fidfd_requests *requests = &conns->requests;
	struct fidfd_path *path, *next;
	u32 answered = 0;

	spin_lock(&requests->listener->lock);
	list_splice_tail_init(&requests->arrived, &requests->seen);
	spin_unlock(&requests->listener->lock);

	list_for_each_entry_safe(path, next, &requests->seen, node) {
		int err = conns->quiesced ? -ECONNREFUSED :
					    fidfd_rdm_accept(conns, path);

		if (err == -EAGAIN)
			continue;
		answered++;
		if (!err)
			continue;
		list_del(&path->node);
		path->ops->reject(path,
				  err == -EBUSY ? FIDFD_REJECT_BUSY :
						  FIDFD_REJECT_REFUSED,
				  NULL, 0);
	}

	spin_lock(&requests->listener->lock);
	requests->count -= answered;
	spin_unlock(&requests->listener->lock);
}

static bool fidfd_rdm_path_is_going(const struct fidfd_conn *conn)
{
	return conn->state == FIDFD_CONN_RETIRING || conn->close_received ||
	       conn->path->state == FIDFD_PATH_DOWN;
}

/* Asks idle paths to retire, until enough are going for those who wait. */
static void fidfd_rdm_reclaim(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;
	struct list_head *pos;
	u32 needed = 0;

	list_for_each(pos, &conns->requests.seen)
		needed++;
	list_for_each(pos, &conns->wanting)
		if (++needed >= FIDFD_MAX_HALF_OPEN)
			break;
	if (needed + conns->paths <= conns->max_paths)
		return;

	list_for_each_entry(conn, &conns->lru, lru_node)
		if (!fidfd_rdm_path_is_going(conn))
			needed += 1 + fidfd_stripes_count(conn);
	if (needed > conns->max_paths)
		fidfd_rdm_retire_idle(conns, needed - conns->max_paths, false);
}

static bool fidfd_rdm_anyone_waits(const struct fidfd_conns *conns)
{
	return !list_empty(&conns->requests.seen) ||
	       !list_empty(&conns->wanting);
}

/**
 * fidfd_rdm_run() - connect, accept and reclaim, as far as the cap allows
 * @conns: the endpoint's connections
 *
 * Context: The progress lock, from @conns->work.
 */
void fidfd_rdm_run(struct fidfd_conns *conns)
{
	fidfd_conns_assert_locked(conns);
	if (unlikely(READ_ONCE(conns->cache.asked))) {
		WRITE_ONCE(conns->cache.asked, false);
		fidfd_rdm_retire_idle(conns, 1, true);
	}
	if (conns->requests.our_turn && fidfd_rdm_may_connect(conns))
		fidfd_rdm_connect_next(conns);
	fidfd_rdm_answer_requests(conns);
	while (fidfd_rdm_may_connect(conns))
		fidfd_rdm_connect_next(conns);

	if (!fidfd_rdm_anyone_waits(conns)) {
		conns->stuck_ticks = 0;
		return;
	}
	fidfd_rdm_reclaim(conns);
	/* Nothing tells us when a path falls idle, so look again soon. */
	fidfd_progress_defer(conns->progress, &conns->work);
}

/**
 * fidfd_rdm_tick() - age the requests, and return to the cap if it was exceeded
 * @conns: the endpoint's connections
 *
 * Context: The progress lock.
 */
void fidfd_rdm_tick(struct fidfd_conns *conns)
{
	struct fidfd_path *path;

	fidfd_conns_assert_locked(conns);
	list_for_each_entry(path, &conns->requests.seen, node)
		path->silent_ticks++;
	if (fidfd_rdm_anyone_waits(conns))
		conns->stuck_ticks++;
	else if (conns->paths > conns->max_paths)
		fidfd_rdm_reclaim(conns);
}

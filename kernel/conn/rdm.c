// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An RDM endpoint's table of connections: channels are made on first use,
 * tried again after passing failures, and reclaimed at a cap.
 */
#include <linux/random.h>

#include "proto/recv.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

/* Operations may wait for each other across channels, so the cap must yield. */
#define FIDFD_STUCK_TICKS 3
#define FIDFD_OVER_CAP FIDFD_DEF_EP_CHANNELS

/* A caller is told to come back before it would give up waiting. */
#define FIDFD_REQUEST_TICKS (FIDFD_STUCK_TICKS + 2)

/* For how long a peer that is absent, or one that is busy, is tried again. */
#define FIDFD_ABSENT_TICKS 2
#define FIDFD_BUSY_TICKS (6 * FIDFD_TIMEOUT_TICKS)
#define FIDFD_MAX_PAUSE_SHIFT 8 /* in milliseconds */

struct fidfd_peer_key {
	const struct fidfd_addr *addr;
	u16 ctx;
};

void fidfd_peers_init(struct fidfd_peers *peers)
{
	peers->tree = RB_ROOT;
	INIT_LIST_HEAD(&peers->lru);
	INIT_LIST_HEAD(&peers->wanting);
	INIT_LIST_HEAD(&peers->requests);
	INIT_LIST_HEAD(&peers->arrived);
	peers->max_paths = FIDFD_DEF_EP_CHANNELS;
}

static int fidfd_peer_cmp(const void *arg, const struct rb_node *node)
{
	const struct fidfd_conn *conn =
		rb_entry(node, struct fidfd_conn, tree_node);
	const struct fidfd_peer_key *key = arg;
	const u32 *a = (const u32 *)key->addr;
	const u32 *b = (const u32 *)&conn->addr;
	int i;

	if (key->addr->port != conn->addr.port)
		return ntohs(key->addr->port) - ntohs(conn->addr.port);
	/* Addresses differ at their end, if at all. */
	for (i = 3; i >= 0; i--)
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	return key->ctx - conn->ctx;
}

static bool fidfd_peer_less(struct rb_node *a, const struct rb_node *b)
{
	const struct fidfd_conn *conn =
		rb_entry(a, struct fidfd_conn, tree_node);
	const struct fidfd_peer_key key = { &conn->addr, conn->ctx };

	return fidfd_peer_cmp(&key, b) < 0;
}

struct fidfd_conn *fidfd_peers_find(struct fidfd_ep *ep,
				    const struct fidfd_addr *addr, u16 ctx)
{
	const struct fidfd_peer_key key = { addr, ctx };

	fidfd_ep_assert_locked(ep);
	return rb_entry_safe(rb_find(&key, &ep->peers.tree, fidfd_peer_cmp),
			     struct fidfd_conn, tree_node);
}

/* A peer that lingers after its close must not hold up its successor. */
static bool fidfd_peer_has_left(const struct fidfd_conn *conn)
{
	return (conn->close_received & BIT(FIDFD_CLOSE_SOON)) && conn->path &&
	       list_empty(&conn->txs);
}

struct fidfd_conn *fidfd_peers_get(struct fidfd_ep *ep,
				   const struct fidfd_addr *addr, u16 ctx)
{
	struct fidfd_conn *conn = fidfd_peers_find(ep, addr, ctx);

	fidfd_ep_assert_locked(ep);
	if (likely(conn && !fidfd_peer_has_left(conn)))
		return conn;
	if (conn)
		fidfd_peers_forget(conn);
	conn = fidfd_conn_create(ep, addr, ctx);
	if (conn)
		rb_add(&conn->tree_node, &ep->peers.tree, fidfd_peer_less);
	return conn;
}

/* It goes on with what it has, but gets no more transmits and no new channel. */
void fidfd_peers_forget(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	if (RB_EMPTY_NODE(&conn->tree_node))
		return;
	rb_erase(&conn->tree_node, &conn->ep->peers.tree);
	RB_CLEAR_NODE(&conn->tree_node);
}

/* A connection has transmits and no channel. */
void fidfd_peers_want(struct fidfd_conn *conn)
{
	fidfd_ep_assert_locked(conn->ep);
	if (timer_pending(&conn->retry) || !list_empty(&conn->lru_node))
		return;
	list_add_tail(&conn->lru_node, &conn->ep->peers.wanting);
	fidfd_ep_schedule(conn->ep);
}

/* Asks up to @count idle channels to retire, longest unused first. */
static void fidfd_peers_shed(struct fidfd_peers *peers, u32 count)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &peers->lru, lru_node) {
		if (!fidfd_conn_is_open(conn) || conn->closing ||
		    !list_empty(&conn->txs) || !xa_empty(&conn->op_ids) ||
		    time_before(jiffies, conn->stay_until))
			continue;
		fidfd_conn_retire(conn);
		if (!--count)
			break;
	}
}

static bool fidfd_is_shortage(int err)
{
	return err == -ENOMEM || err == -ENOSPC;
}

/* Each cause has its own clock: a peer that was busy has not been absent. */
static bool fidfd_peers_may_retry(struct fidfd_conn *conn, int err)
{
	unsigned long tick = fidfd_tick();

	if (!conn->attempts++) {
		conn->first_failure = jiffies;
		conn->last_busy = jiffies;
	}
	if (!time_before(jiffies,
			 conn->first_failure + FIDFD_BUSY_TICKS * tick))
		return false;
	if (err == -EBUSY) {
		conn->last_busy = jiffies;
		return true;
	}
	return (err == -ECONNREFUSED || err == -ECONNRESET ||
		err == -EHOSTUNREACH || fidfd_is_shortage(err)) &&
	       time_before(jiffies,
			   conn->last_busy + FIDFD_ABSENT_TICKS * tick);
}

void fidfd_peers_retry(struct fidfd_conn *conn, int err)
{
	u32 pause;

	fidfd_ep_assert_locked(conn->ep);
	if (fidfd_peers_may_retry(conn, err)) {
		pause = 2U << min_t(u32, conn->attempts, FIDFD_MAX_PAUSE_SHIFT);
		pause = pause / 4 + get_random_u32() % (pause / 2);
		mod_timer(&conn->retry, jiffies + msecs_to_jiffies(pause));
		return;
	}
	conn->attempts = 0;
	fidfd_tx_fail_queue(conn, err == -EBUSY ? -ETIMEDOUT : err);
	fidfd_conn_schedule(conn);
}

int fidfd_peers_up(struct fidfd_conn *conn)
{
	int err = 0;

	fidfd_ep_assert_locked(conn->ep);
	conn->attempts = 0;
	conn->ep->peers.stuck_ticks = 0;
	if (conn->outbound) {
		fidfd_ep_schedule(conn->ep);
		err = fidfd_rdm_greeted(conn, &conn->path->pdata, true);
	}
	if (err)
		return err;

	/*
	 * A caller may have closed since it called, and what we have queued may be
	 * meant for its successor. So we start nothing until it has told us.
	 */
	if (fidfd_conn_has_ext(conn) && !conn->outbound)
		conn->unconfirmed = true;
	if (fidfd_conn_has_ext(conn) && conn->outbound && !conn->closing)
		conn->close_pending |= BIT(FIDFD_CLOSE_OPEN);
	if (!conn->unconfirmed)
		fidfd_access_claim(conn);
	return 0;
}

/* Fails the receives directed at a peer that is lost, unless it is back. */
static void fidfd_peers_lost(struct fidfd_conn *conn, int cause)
{
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_conn *now = fidfd_peers_find(ep, &conn->addr, conn->ctx);

	if (!ep->own_rx || !ep->rx ||
	    (now && now->path && (!now->outbound || now->path->established)))
		return;
	fidfd_rx_fail_source(ep->own_rx, &conn->source, cause);
}

/* @cause is zero if the two sides parted in order. */
void fidfd_peers_down(struct fidfd_conn *conn, const struct fidfd_path *path,
		      int cause)
{
	struct fidfd_ep *ep = conn->ep;

	fidfd_ep_assert_locked(conn->ep);
	if (RB_EMPTY_NODE(&conn->tree_node)) {
		fidfd_tx_fail_queue(conn, path->error);
	} else if (!path->established) {
		/* The user's or the device's QPs may run out below the cap. */
		if (fidfd_is_shortage(path->error))
			fidfd_peers_shed(&ep->peers, 1);
		if (conn->outbound)
			fidfd_peers_retry(conn, path->error);
	} else if (cause && !(conn->close_received & FIDFD_CLOSE_FIN)) {
		/* Only a peer that has said it is gone may be back already. */
		fidfd_tx_fail_queue(conn, cause);
	} else if (!conn->retiring) {
		fidfd_order_peer_gone(conn);
	}
	if (cause && path->established)
		fidfd_peers_lost(conn, cause);
}

static bool fidfd_peers_stuck(const struct fidfd_peers *peers)
{
	return peers->stuck_ticks >= FIDFD_STUCK_TICKS;
}

static bool fidfd_peers_room(const struct fidfd_ep *ep)
{
	u32 extra = fidfd_peers_stuck(&ep->peers) ? FIDFD_OVER_CAP : 0;

	return ep->paths < ep->peers.max_paths + extra;
}

/* Half the cap is left for answering, or all might call and none accept. */
static bool fidfd_peers_may_call(const struct fidfd_ep *ep)
{
	const struct fidfd_peers *peers = &ep->peers;
	u32 most = clamp_t(u32, peers->max_paths / 2, 1, FIDFD_MAX_HALF_OPEN);

	return !list_empty(&peers->wanting) && fidfd_peers_room(ep) &&
	       (peers->connecting < most || fidfd_peers_stuck(peers));
}

static void fidfd_peers_call_next(struct fidfd_ep *ep)
{
	struct fidfd_conn *conn = list_first_entry(&ep->peers.wanting,
						   struct fidfd_conn, lru_node);
	struct fidfd_private_data pdata;
	struct fidfd_path *path;

	list_del_init(&conn->lru_node);
	if (!conn->queued)
		return;
	fidfd_rdm_private_data(conn, &pdata, false);
	path = fidfd_path_connect(&ep->xprt, &ep->self.addr, &conn->addr,
				  &pdata);
	if (!path) {
		fidfd_credit_close(conn);
		fidfd_peers_retry(conn, -ENOMEM);
		return;
	}
	conn->outbound = true;
	ep->peers.our_turn = false;
	fidfd_conn_attach(conn, path);
}

/*
 * A peer calls whose connection has a channel already; true if the request is
 * to be accepted all the same. Nothing is sent before a channel is up, so of
 * two calls that cross, either can be dropped without loss.
 */
static bool fidfd_peers_make_way(struct fidfd_conn *conn, u64 incarnation)
{
	const struct fidfd_ep *ep = conn->ep;
	struct fidfd_path *path = conn->path;
	u64 ours = ep->self.incarnation;

	if (conn->outbound && !path->established) {
		if (fidfd_path_answered(path) || ours > incarnation ||
		    (ours == incarnation && ep->ctx > conn->ctx))
			return false;
		fidfd_path_fail(path, -EBUSY);
		fidfd_conn_detach(conn);
		return true;
	}

	/* The peer has lost the channel, or has been restarted. */
	fidfd_path_probe(path);
	if (conn->incarnation == incarnation)
		return false;
	/* What is queued behind a close is for the caller, once that is over. */
	if (conn->close_received && conn->queued)
		return false;
	fidfd_peers_forget(conn);
	return true;
}

static int fidfd_peers_accept(struct fidfd_ep *ep, struct fidfd_path *path)
{
	const struct fidfd_rdm_private_data *rdm =
		(const void *)path->pdata.data;
	u64 incarnation = le64_to_cpu(rdm->incarnation);
	u16 ctx = le16_to_cpu(rdm->from_ctx);
	/* Every peer knows our incarnation, so that alone proves nothing. */
	bool self = incarnation == ep->self.incarnation && ctx == ep->ctx &&
		    !memcmp(&path->peer, &ep->self.addr,
			    offsetofend(struct fidfd_addr, port));
	struct fidfd_private_data pdata;
	struct fidfd_conn *conn = fidfd_peers_find(ep, &path->peer, ctx);
	/* A closed endpoint may still deliver, but the name is its successor's. */
	bool aside = self ||
		     (conn &&
		      fidfd_incarnation_before(incarnation, conn->incarnation));

	if (!aside && conn && conn->path &&
	    !fidfd_peers_make_way(conn, incarnation))
		return -EBUSY;
	if (fidfd_credit_overdrawn(ep))
		return -EBUSY;
	/* The calling end of a send to self has its place, and waits for this. */
	if (!self && !fidfd_peers_room(ep))
		return path->silent_ticks < FIDFD_REQUEST_TICKS ? -EAGAIN :
								  -EBUSY;

	conn = aside ? fidfd_conn_create(ep, &path->peer, ctx) :
		       fidfd_peers_get(ep, &path->peer, ctx);
	if (!conn)
		return -EBUSY;
	list_del(&path->node);
	conn->outbound = false;
	ep->peers.our_turn = true;
	fidfd_rdm_greeted(conn, &path->pdata, false);
	fidfd_rdm_private_data(conn, &pdata, true);
	fidfd_conn_attach(conn, path);
	fidfd_path_accept(path, &ep->xprt, &pdata);
	return 0;
}

static void fidfd_peers_answer(struct fidfd_ep *ep)
{
	spinlock_t *lock = &ep->root->ctxs_lock;
	struct fidfd_peers *peers = &ep->peers;
	bool halted = ep->state == FIDFD_EP_HALTED;
	struct fidfd_path *path, *next;
	u32 answered = 0;

	spin_lock(lock);
	list_splice_tail_init(&peers->arrived, &peers->requests);
	spin_unlock(lock);

	list_for_each_entry_safe(path, next, &peers->requests, node) {
		int err = halted ? -ECONNREFUSED : fidfd_peers_accept(ep, path);

		if (err == -EAGAIN)
			continue;
		answered++;
		if (!err)
			continue;
		list_del(&path->node);
		fidfd_path_reject(
			path, halted ? FIDFD_REJECT_REFUSED : FIDFD_REJECT_BUSY,
			NULL, 0);
	}

	spin_lock(lock);
	peers->request_count -= answered;
	spin_unlock(lock);
}

static bool fidfd_conn_is_leaving(const struct fidfd_conn *conn)
{
	return conn->retiring || conn->close_received ||
	       conn->path->state == FIDFD_PATH_DOWN;
}

/* Asks idle channels to retire, until enough are leaving for those who wait. */
static void fidfd_peers_reclaim(struct fidfd_ep *ep)
{
	struct fidfd_peers *peers = &ep->peers;
	struct fidfd_conn *conn;
	struct list_head *pos;
	u32 needed = 0;

	list_for_each(pos, &peers->requests)
		needed++;
	list_for_each(pos, &peers->wanting)
		if (++needed >= FIDFD_MAX_HALF_OPEN)
			break;
	if (needed + ep->paths <= peers->max_paths)
		return;

	list_for_each_entry(conn, &peers->lru, lru_node)
		needed += !fidfd_conn_is_leaving(conn);
	if (needed > peers->max_paths)
		fidfd_peers_shed(peers, needed - peers->max_paths);
}

static bool fidfd_peers_waiting(const struct fidfd_peers *peers)
{
	return !list_empty(&peers->requests) || !list_empty(&peers->wanting);
}

void fidfd_peers_run(struct fidfd_ep *ep)
{
	struct fidfd_peers *peers = &ep->peers;

	fidfd_ep_assert_locked(ep);
	if (peers->our_turn && fidfd_peers_may_call(ep))
		fidfd_peers_call_next(ep);
	fidfd_peers_answer(ep);
	while (fidfd_peers_may_call(ep))
		fidfd_peers_call_next(ep);

	if (!fidfd_peers_waiting(peers)) {
		peers->stuck_ticks = 0;
		return;
	}
	fidfd_peers_reclaim(ep);
	/* A channel that falls idle says nothing, so look again. */
	fidfd_progress_defer(ep->xprt.progress, &ep->work);
}

void fidfd_peers_tick(struct fidfd_ep *ep)
{
	struct fidfd_path *path;

	fidfd_ep_assert_locked(ep);
	list_for_each_entry(path, &ep->peers.requests, node)
		path->silent_ticks++;
	if (fidfd_peers_waiting(&ep->peers))
		ep->peers.stuck_ticks++;
	else if (ep->paths > ep->peers.max_paths)
		fidfd_peers_reclaim(ep);
}

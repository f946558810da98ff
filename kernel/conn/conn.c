// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A connection from its creation to its end: its state, taking and losing a path,
 * and pausing between attempts to connect. This is the user of every path.
 */
#include <linux/random.h>

#include "conn/table.h"
#include "diag/events.h"

/* For how long a peer that is absent, or one that is busy, is tried again. */
#define FIDFD_ABSENT_TICKS 2
#define FIDFD_BUSY_TICKS (6 * FIDFD_TIMEOUT_TICKS)
#define FIDFD_MAX_PAUSE_SHIFT 8 /* in milliseconds */

/**
 * fidfd_rec_send() - add a record that is only a head to the open frame
 * @conn: the connection
 * @type: enum fidfd_record_type
 * @flags: for the head
 * @id: likewise
 *
 * Context: The progress lock.
 * Return: 0, or -EAGAIN if there is no room until a later ->xmit().
 */
int fidfd_rec_send(struct fidfd_conn *conn, u8 type, u8 flags, u32 id)
{
	struct fidfd_rec *rec = fidfd_rec_reserve(conn, sizeof(*rec));

	fidfd_conns_assert_locked(conn->conns);
	if (!rec)
		return -EAGAIN;
	fidfd_rec_commit(conn, rec, type, flags, id, sizeof(*rec));
	return 0;
}

/**
 * fidfd_conn_set_state() - move a connection to another state
 * @conn: the connection
 * @state: IDLE if it has lost its path, and CONNECTING if it has just got one
 *
 * Context: The progress lock.
 */
void fidfd_conn_set_state(struct fidfd_conn *conn, enum fidfd_conn_state state)
{
	fidfd_conns_assert_locked(conn->conns);
	WARN_ON_ONCE((conn->state == FIDFD_CONN_IDLE) !=
		     (state == FIDFD_CONN_CONNECTING));
	conn->state = state;
}

static void fidfd_conn_free(struct fidfd_conn *conn)
{
	struct fidfd_conns *conns = conn->conns;

	timer_delete_sync(&conn->backoff.timer);
	fidfd_progress_cancel(conns->progress, &conn->work);
	fidfd_table_del(conn);
	list_del(&conn->lru_node);
	list_del(&conn->node);
	conns->ops->free(conn);
}

/* Joins the queue for a path, unless it is in it or is pausing. */
static void fidfd_conn_want_path(struct fidfd_conn *conn)
{
	if (timer_pending(&conn->backoff.timer) || !list_empty(&conn->lru_node))
		return;
	list_add_tail(&conn->lru_node, &conn->conns->wanting);
	fidfd_conns_schedule(conn->conns);
}

static void fidfd_conn_work(struct fidfd_work *work)
{
	struct fidfd_conn *conn = container_of(work, struct fidfd_conn, work);
	struct fidfd_conns *conns = conn->conns;

	conns->ops->xmit(conn);
	if (conn->path || conn->route)
		return;
	if (conn->queued) {
		fidfd_conn_want_path(conn);
		return;
	}
	if (!conns->ops->in_use(conn))
		fidfd_conn_free(conn);
	/* The endpoint may have been waiting for this one, to finish closing. */
	if (conns->quiesced)
		fidfd_conns_schedule(conns);
}

static void fidfd_conn_pause_over(struct timer_list *timer)
{
	fidfd_conn_schedule(
		container_of(timer, struct fidfd_conn, backoff.timer));
}

/**
 * fidfd_conn_create() - make a connection that is not in the index
 * @conns: the set that it joins
 * @addr: the peer's name
 * @ctx: and its context
 *
 * It frees itself, in its work, whenever it has no path and no operation.
 *
 * Context: The progress lock.
 * Return: The connection, or NULL for want of memory.
 */
struct fidfd_conn *fidfd_conn_create(struct fidfd_conns *conns,
				     const struct fidfd_addr *addr, u16 ctx)
{
	struct fidfd_conn *conn = conns->ops->alloc(conns, addr);

	fidfd_conns_assert_locked(conns);
	if (!conn)
		return NULL;
	conn->conns = conns;
	fidfd_work_init(&conn->work, fidfd_conn_work);
	INIT_LIST_HEAD(&conn->lru_node);
	RB_CLEAR_NODE(&conn->tree_node);
	timer_setup(&conn->backoff.timer, fidfd_conn_pause_over, 0);
	conn->addr = *addr;
	conn->ctx = ctx;
	conn->uid = FIDFD_UID_NONE;
	conn->stay_until = jiffies;
	conn->serial = conns->made++;
	list_add_tail(&conn->node, &conns->all);
	fidfd_conn_schedule(conn);
	return conn;
}

/* A peer that lingers after its close must not hold up its successor. */
static bool fidfd_conn_peer_has_left(const struct fidfd_conn *conn)
{
	return (conn->close_received & BIT(FIDFD_CLOSE_SOON)) && conn->path &&
	       !conn->pending;
}

/**
 * fidfd_conn_get() - find or make the connection for new operations with a peer
 * @conns: the endpoint's connections
 * @addr: the peer's name
 * @ctx: and its context
 *
 * Context: The progress lock.
 * Return: The connection, or NULL for want of memory.
 */
struct fidfd_conn *fidfd_conn_get(struct fidfd_conns *conns,
				  const struct fidfd_addr *addr, u16 ctx)
{
	struct fidfd_conn *conn = fidfd_table_find(conns, addr, ctx);

	if (likely(conn && !fidfd_conn_peer_has_left(conn)))
		return conn;
	if (conn)
		fidfd_table_del(conn);
	conn = fidfd_conn_create(conns, addr, ctx);
	if (conn)
		fidfd_table_add(conn);
	return conn;
}

static void fidfd_conn_note_failure(struct fidfd_conn *conn, int err)
{
	struct fidfd_conns *conns = conn->conns;

	conns->failure.peer = conn->addr;
	conns->failure.error = err;
	conns->failure.when = jiffies;
}

/* Gives an idle connection a path that is not yet up. */
static void fidfd_conn_attach(struct fidfd_conn *conn, struct fidfd_path *path,
			      bool outbound)
{
	struct fidfd_conns *conns = conn->conns;

	fidfd_conn_set_state(conn, FIDFD_CONN_CONNECTING);
	conn->path = path;
	conn->outbound = outbound;
	conn->close_sent = 0;
	conn->close_received = 0;
	conn->close_pending = conn->closing ? BIT(FIDFD_CLOSE_SOON) : 0;
	path->owner = conn;
	list_move_tail(&conn->lru_node, &conns->lru);
	conns->connecting += conn->outbound;
	path->xprt->paths++;
	conns->paths++;
	conns->paths_peak = max(conns->paths_peak, conns->paths);
}

/**
 * fidfd_conn_connect() - start a path, on the transport that suits the peer
 * @conn: an idle connection
 * @pdata: our private data
 *
 * Context: The progress lock.
 * Return: 0, -ENOMEM, or an error of fidfd_xprts_choose().
 */
int fidfd_conn_connect(struct fidfd_conn *conn,
		       const struct fidfd_private_data *pdata)
{
	const struct fidfd_addr *self = &conn->conns->self.addr;
	struct fidfd_xprt *xprt;
	struct fidfd_path *path;

	xprt = fidfd_xprts_choose(conn->conns->xprts, self, &conn->addr);
	if (IS_ERR(xprt)) {
		fidfd_conn_note_failure(conn, PTR_ERR(xprt));
		return PTR_ERR(xprt);
	}
	path = xprt->ops->connect(xprt, self, &conn->addr, pdata);
	if (!path)
		return -ENOMEM;
	fidfd_conn_attach(conn, path, true);
	return 0;
}

/**
 * fidfd_conn_accept() - make a request the path of a connection
 * @conn: an idle connection
 * @xprt: what fidfd_xprts_find() gave for the request
 * @path: the request
 * @pdata: our private data
 *
 * Context: The progress lock.
 */
void fidfd_conn_accept(struct fidfd_conn *conn, struct fidfd_xprt *xprt,
		       struct fidfd_path *path,
		       const struct fidfd_private_data *pdata)
{
	path->ops->accept(path, xprt, pdata);
	fidfd_conn_attach(conn, path, false);
}

/**
 * fidfd_conn_detach() - take a connection's path away
 * @conn: its path is down, or was disconnected before it carried anything
 *
 * Context: The progress lock.
 */
void fidfd_conn_detach(struct fidfd_conn *conn)
{
	fidfd_conn_set_state(conn, FIDFD_CONN_IDLE);
	conn->conns->connecting -= conn->outbound && !conn->path->established;
	conn->path->owner = NULL;
	conn->path = NULL;
	conn->close_pending = 0;
	list_del_init(&conn->lru_node);
	conn->conns->ops->close_credit(conn);
	fidfd_conn_schedule(conn);
}

/**
 * fidfd_conn_cut() - fail what is queued, and disconnect with no handshake
 * @conn: the connection
 * @err: what its operations fail with
 *
 * Context: The progress lock.
 */
void fidfd_conn_cut(struct fidfd_conn *conn, int err)
{
	fidfd_conns_assert_locked(conn->conns);
	conn->conns->ops->fail_queued(conn, err);
	if (conn->path)
		conn->path->ops->disconnect(conn->path, err);
	fidfd_conn_schedule(conn);
}

/* The time allowed for an absent peer counts from when it last answered "busy". */
static bool fidfd_backoff_may_retry(struct fidfd_backoff *backoff, int err)
{
	unsigned long tick = fidfd_tick();

	if (!backoff->attempts++) {
		backoff->first_failure = jiffies;
		backoff->last_busy = jiffies;
	}
	if (!time_before(jiffies,
			 backoff->first_failure + FIDFD_BUSY_TICKS * tick))
		return false;
	if (err == -EBUSY) {
		backoff->last_busy = jiffies;
		return true;
	}
	return (err == -ECONNREFUSED || err == -ECONNRESET ||
		err == -EHOSTUNREACH || fidfd_is_shortage(err)) &&
	       time_before(jiffies,
			   backoff->last_busy + FIDFD_ABSENT_TICKS * tick);
}

/**
 * fidfd_conn_retry() - an attempt to reach the peer has failed
 * @conn: the connection
 * @err: why
 *
 * Tries again after a random pause, or gives up and fails what is queued.
 *
 * Context: The progress lock.
 */
void fidfd_conn_retry(struct fidfd_conn *conn, int err)
{
	struct fidfd_backoff *backoff = &conn->backoff;
	u32 pause;

	fidfd_conns_assert_locked(conn->conns);
	if (fidfd_backoff_may_retry(backoff, err)) {
		pause = 2U << min_t(u32, backoff->attempts,
				    FIDFD_MAX_PAUSE_SHIFT);
		pause = pause / 4 + get_random_u32() % (pause / 2);
		mod_timer(&backoff->timer, jiffies + msecs_to_jiffies(pause));
		return;
	}
	backoff->attempts = 0;
	conn->conns->ops->fail_queued(conn, err == -EBUSY ? -ETIMEDOUT : err);
	fidfd_conn_schedule(conn);
}

static int fidfd_conn_frame(struct fidfd_path *path, const void *records,
			    u32 len)
{
	struct fidfd_conn *conn = path->owner;

	if (len % FIDFD_RECORD_ALIGN)
		return -EPROTO;
	fidfd_conn_touch(conn);
	return conn->conns->ops->frame(conn, records, len);
}

static int fidfd_conn_bare(struct fidfd_path *path, u8 flags, const void *body,
			   u32 len)
{
	struct fidfd_conn *conn = path->owner;

	fidfd_conn_touch(conn);
	if (unlikely(fidfd_conn_has_fin(conn)))
		return 0;
	return conn->conns->ops->bare(conn, flags, body, len);
}

static bool fidfd_conn_offered(struct fidfd_path *path,
			       const struct fidfd_offer *offer)
{
	struct fidfd_conn *conn = path->owner;

	if (unlikely(!fidfd_conn_is_open(conn) || conn->closing))
		return false;
	fidfd_conn_touch(conn);
	return conn->conns->ops->offered(conn, offer);
}

static void fidfd_conn_writable(struct fidfd_path *path)
{
	struct fidfd_conn *conn = path->owner;

	conn->conns->ops->xmit(conn);
}

static int fidfd_conn_up(struct fidfd_path *path)
{
	struct fidfd_conn *conn = path->owner;
	struct fidfd_conns *conns = conn->conns;

	conns->connecting -= conn->outbound;
	fidfd_conn_event(conns->obj, FIDFD_NL_CONNECTED, &conn->addr,
			 path->ops->transport, 0, (struct fidfd_hw_error){});
	conn->features &= le16_to_cpu(path->pdata.features);
	return conns->cm->up(conn);
}

static void fidfd_conn_report_down(struct fidfd_conn *conn, int cause)
{
	struct fidfd_conns *conns = conn->conns;
	struct fidfd_hw_error hw = conns->blame.hw;

	if (cause)
		fidfd_conn_note_failure(conn, cause);
	if (hw.source)
		fidfd_hw_report(conn->path->xprt, conns->obj, &conn->addr, hw);
	fidfd_conn_event(conns->obj,
			 conn->path->established ? FIDFD_NL_DISCONNECTED :
						   FIDFD_NL_CONNECT_FAILED,
			 &conn->addr, conn->path->ops->transport, cause, hw);
}

static void fidfd_conn_down(struct fidfd_path *path)
{
	struct fidfd_conns *conns = path->xprt->owner;
	struct fidfd_conn *conn = path->owner;
	struct fidfd_hw_error hw = fidfd_path_explain(path);
	int cause = path->error;
	bool retired;

	path->xprt->paths--;
	conns->paths--;
	conns->stuck_ticks = 0;
	fidfd_conns_schedule(conns);
	if (!conn)
		return;

	retired = conn->state == FIDFD_CONN_RETIRING;
	if ((conn->close_received | conn->close_sent) & BIT(FIDFD_CLOSE_BYE))
		cause = 0;
	if (cause)
		conns->blame = (struct fidfd_blame){ cause, hw };
	if (path->established && !conn->close_received)
		conns->ops->identified(conn);
	fidfd_conn_report_down(conn, cause);
	fidfd_conn_detach(conn);
	conns->ops->path_down(conn, path->error);
	conns->cm->down(conn, path, cause, retired);
	if (conns->cm->reclaims)
		conns->blame = (struct fidfd_blame){};
}

const struct fidfd_path_upcalls fidfd_conn_upcalls = {
	.up = fidfd_conn_up,
	.frame = fidfd_conn_frame,
	.bare = fidfd_conn_bare,
	.offered = fidfd_conn_offered,
	.writable = fidfd_conn_writable,
	.down = fidfd_conn_down,
};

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
	INIT_LIST_HEAD(&conns->requests.arrived);
	INIT_LIST_HEAD(&conns->requests.seen);
	conns->max_paths = FIDFD_DEF_EP_CHANNELS;
}

/**
 * fidfd_conns_need_xprt() - whether the transport contexts must stay open
 * @conns: the endpoint's connections
 *
 * Context: The progress lock.
 * Return: True while a path exists, or an operation waits for one.
 */
bool fidfd_conns_need_xprt(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;

	fidfd_conns_assert_locked(conns);
	if (conns->paths)
		return true;
	list_for_each_entry(conn, &conns->all, node)
		if (conn->queued)
			return true;
	return false;
}

/**
 * fidfd_conns_tick() - pass a tick on to every path
 * @conns: the endpoint's connections
 *
 * Context: The progress lock.
 */
void fidfd_conns_tick(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;

	fidfd_conns_assert_locked(conns);
	list_for_each_entry(conn, &conns->lru, lru_node)
		conn->path->ops->tick(conn->path);
}

/**
 * fidfd_conns_cut() - cut every connection that has a path or wants one
 * @conns: the endpoint's connections
 * @xprt: unless NULL, only those whose path is of this transport context
 * @err: what their operations fail with
 *
 * Context: The progress lock.
 */
void fidfd_conns_cut(struct fidfd_conns *conns, struct fidfd_xprt *xprt,
		     int err)
{
	struct fidfd_conn *conn;

	fidfd_conns_assert_locked(conns);
	list_for_each_entry(conn, &conns->all, node)
		if (xprt ? conn->path && conn->path->xprt == xprt :
			   conn->path || conn->queued)
			fidfd_conn_cut(conn, err);
}

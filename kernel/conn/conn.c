// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A connection from its creation to its end: its state, and taking and losing a
 * path. This is the user of every path.
 */
#include "conn/failover.h"
#include "conn/stripe.h"
#include "conn/table.h"
#include "diag/events.h"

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
	WARN_ON_ONCE(conn->state != FIDFD_CONN_SUSPENDED &&
		     (conn->state == FIDFD_CONN_IDLE) !=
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
	if (conn->state == FIDFD_CONN_SUSPENDED) {
		fidfd_failover_wake(conn);
		return;
	}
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
	INIT_LIST_HEAD(&conn->kept);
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
	return (conn->close_received & BIT(FIDFD_CLOSE_SOON)) &&
	       conn->state != FIDFD_CONN_IDLE && !conn->pending;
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

/**
 * fidfd_conn_own() - count a new path, and have its upcalls go to a connection
 * @conn: the connection
 * @path: the path, which is not up yet
 *
 * Context: The progress lock.
 */
void fidfd_conn_own(struct fidfd_conn *conn, struct fidfd_path *path)
{
	struct fidfd_conns *conns = conn->conns;

	path->owner = conn;
	path->xprt->paths++;
	conns->paths++;
	conns->paths_peak = max(conns->paths_peak, conns->paths);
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
	list_move_tail(&conn->lru_node, &conns->lru);
	conns->connecting += conn->outbound;
	fidfd_conn_own(conn, path);
}

/**
 * fidfd_conn_connect() - start a path, on the transport that suits the peer
 * @conn: an idle connection
 * @pdata: our private data, to which this may add
 *
 * Context: The progress lock.
 * Return: 0, -ENOMEM, or an error of fidfd_xprts_choose().
 */
int fidfd_conn_connect(struct fidfd_conn *conn,
		       struct fidfd_private_data *pdata)
{
	const struct fidfd_addr *self = &conn->conns->self.addr;
	struct fidfd_xprt *xprt;
	struct fidfd_path *path;

	xprt = fidfd_xprts_choose(conn->conns->xprts, self, &conn->addr);
	if (IS_ERR(xprt)) {
		fidfd_conns_note_failure(conn->conns, &conn->addr,
					 PTR_ERR(xprt));
		return PTR_ERR(xprt);
	}
	fidfd_failover_offer(conn, xprt, pdata, NULL);
	path = xprt->ops->connect(xprt, self, &conn->addr, pdata);
	if (!path) {
		fidfd_failover_free(conn);
		return -ENOMEM;
	}
	fidfd_conn_attach(conn, path, true);
	return 0;
}

/**
 * fidfd_conn_accept() - make a request the path of a connection
 * @conn: an idle connection
 * @xprt: what fidfd_xprts_find() gave for the request
 * @path: the request
 * @pdata: our private data, to which this may add
 *
 * Context: The progress lock.
 */
void fidfd_conn_accept(struct fidfd_conn *conn, struct fidfd_xprt *xprt,
		       struct fidfd_path *path,
		       struct fidfd_private_data *pdata)
{
	fidfd_failover_offer(conn, xprt, pdata, path);
	conn->features &= le16_to_cpu(path->pdata.features);
	path->ops->accept(path, xprt, pdata);
	fidfd_conn_attach(conn, path, false);
	fidfd_failover_agree(conn);
}

/**
 * fidfd_conn_detach() - take a connection's path away
 * @conn: it has none, or that is down, or was disconnected before it carried anything
 *
 * Context: The progress lock.
 */
void fidfd_conn_detach(struct fidfd_conn *conn)
{
	fidfd_conn_set_state(conn, FIDFD_CONN_IDLE);
	if (conn->path) {
		conn->conns->connecting -= conn->outbound &&
					   !conn->path->established;
		conn->path->owner = NULL;
	}
	conn->path = NULL;
	fidfd_failover_free(conn);
	conn->close_pending = 0;
	list_del_init(&conn->lru_node);
	conn->conns->ops->close_credit(conn);
	fidfd_conn_schedule(conn);
}

/**
 * fidfd_conn_abort() - disconnect for good, with no handshake
 * @conn: the connection
 * @err: what the operations that have started fail with
 *
 * Context: The progress lock.
 */
void fidfd_conn_abort(struct fidfd_conn *conn, int err)
{
	fidfd_conns_assert_locked(conn->conns);
	fidfd_failover_forbid(conn);
	if (conn->path)
		conn->path->ops->disconnect(conn->path, err);
	else if (conn->state == FIDFD_CONN_SUSPENDED)
		fidfd_failover_give_up(conn, err);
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
	fidfd_conn_abort(conn, err);
	fidfd_conn_schedule(conn);
}

/**
 * fidfd_conn_is_watched() - whether we must notice if the peer vanishes
 * @conn: a connection that is not idle
 *
 * Context: The progress lock.
 * Return: false for an RDM connection that nothing waits for.
 */
bool fidfd_conn_is_watched(struct fidfd_conn *conn)
{
	enum fidfd_conn_state state = conn->state == FIDFD_CONN_SUSPENDED ?
					      conn->replay->outage.state :
					      conn->state;

	return !conn->conns->cm->reclaims || state != FIDFD_CONN_OPEN ||
	       conn->pending || conn->answers || conn->closing ||
	       conn->close_received || !list_empty(&conn->kept) ||
	       conn->conns->ops->expects(conn);
}

/* A frame that was taken in part cannot be sent again. */
static noinline int fidfd_conn_broken(struct fidfd_conn *conn, int err)
{
	fidfd_failover_forbid(conn);
	return err;
}

static int fidfd_conn_frame(struct fidfd_path *path, const void *records,
			    u32 len)
{
	struct fidfd_conn *conn = path->owner;
	int err;

	if (len % FIDFD_RECORD_ALIGN)
		return -EPROTO;
	if (unlikely(path->stripe))
		return path->numbers.taken == 1 ? 0 : -EPROTO;
	fidfd_conn_touch(conn);
	err = conn->conns->ops->frame(conn, records, len);
	return unlikely(err) ? fidfd_conn_broken(conn, err) : 0;
}

static int fidfd_conn_bare(struct fidfd_path *path, u8 flags, const void *body,
			   u32 len)
{
	struct fidfd_conn *conn = path->owner;
	int err;

	if (unlikely(path->stripe))
		return -EPROTO;
	fidfd_conn_touch(conn);
	if (unlikely(fidfd_conn_has_fin(conn)))
		return 0;
	err = conn->conns->ops->bare(conn, flags, body, len);
	return unlikely(err) ? fidfd_conn_broken(conn, err) : 0;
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

	if (unlikely(path->held))
		fidfd_replay_run(conn);
	conn->conns->ops->xmit(conn);
	if (unlikely(path->stripe))
		path->ops->flush(path);
}

/**
 * fidfd_conn_start() - open a connection, now that it has had a path come up
 * @conn: the connection
 *
 * Context: The progress lock.
 * Return: 0, or a negative errno with which that path is to fail.
 */
int fidfd_conn_start(struct fidfd_conn *conn)
{
	struct fidfd_conns *conns = conn->conns;
	int err;

	fidfd_conn_event(conns->obj, FIDFD_NL_CONNECTED, &conn->addr,
			 conn->path->ops->transport, 0,
			 (struct fidfd_hw_error){});
	err = conns->cm->up(conn);
	if (!err && conn->replay)
		err = fidfd_failover_tell_rails(conn);
	err = err ?: conns->ops->started(conn);
	if (err)
		return fidfd_conn_broken(conn, err);
	conn->path->held = !list_empty(&conn->kept);
	return 0;
}

static int fidfd_conn_up(struct fidfd_path *path)
{
	struct fidfd_conn *conn = path->owner;

	if (path != conn->path)
		return fidfd_failover_up(conn, path);
	if (!conn->outbound)
		return fidfd_conn_start(conn);
	conn->conns->connecting--;
	conn->features &= le16_to_cpu(path->pdata.features);
	return fidfd_failover_agree(conn) ?: fidfd_conn_start(conn);
}

/* The error for frames that the peer has not confirmed, or 0 if none is lost. */
static int fidfd_conn_loss(const struct fidfd_conn *conn, int err)
{
	/* A peer that has closed wants no more. */
	if (conn->close_received & BIT(FIDFD_CLOSE_BYE))
		return 0;
	/* Whoever has our FIN, and so all before it, disconnects and refuses. */
	if ((conn->close_sent & FIDFD_CLOSE_FIN) && err == -ECONNRESET)
		return 0;
	/* An older peer has confirmed nothing, though it had all until it died. */
	if (!conn->replay && (conn->close_received & FIDFD_CLOSE_FIN))
		return 0;
	return err;
}

/**
 * fidfd_conn_end() - fail what needed a connection's path, and make it idle
 * @conn: its path is in ->down(), or it has just ceased to be suspended
 * @end: how; its @cause, @retired and @unheard are set here
 *
 * Context: The progress lock.
 */
void fidfd_conn_end(struct fidfd_conn *conn, struct fidfd_ending *end)
{
	struct fidfd_conns *conns = conn->conns;

	end->retired = conn->state == FIDFD_CONN_RETIRING;
	end->unheard = fidfd_conn_is_unheard(conn);
	if (!((conn->close_received | conn->close_sent) & BIT(FIDFD_CLOSE_BYE)))
		end->cause = end->error;
	if (end->cause) {
		conns->blame = (struct fidfd_blame){ end->cause, end->hw };
		fidfd_conns_note_failure(conns, &conn->addr, end->cause);
	}
	if (end->established && !conn->close_received)
		conns->ops->identified(conn);
	fidfd_conn_event(conns->obj,
			 end->established ? FIDFD_NL_DISCONNECTED :
					    FIDFD_NL_CONNECT_FAILED,
			 &conn->addr, end->transport, end->cause,
			 conns->blame.hw);
	fidfd_replay_discard(conn, fidfd_conn_loss(conn, end->error));
	fidfd_conn_detach(conn);
	conns->ops->path_down(conn, end->error);
	conns->cm->down(conn, end);
	if (conns->cm->reclaims)
		conns->blame = (struct fidfd_blame){};
}

static void fidfd_conn_unconfirmed(struct fidfd_path *path, void *records,
				   u32 len)
{
	struct fidfd_conn *conn = path->owner;
	int loss = fidfd_conn_loss(conn, path->error);

	if (!fidfd_replay_keep(conn, records, len))
		return;
	fidfd_failover_forbid(conn);
	if (loss)
		conn->conns->ops->lost(conn, records, len, loss);
}

/* No operation may end or resume while a stripe can still reach its memory. */
static bool fidfd_conn_may_end(struct fidfd_path *path)
{
	struct fidfd_conn *conn = path->owner;

	return !conn || path != conn->path || fidfd_stripes_end(conn, NULL);
}

/*
 * Replaces a request that only carried connection data. True if the next is on its
 * way, or if the connection has ended for want of one.
 */
static bool fidfd_conn_ask_again(struct fidfd_conn *conn,
				 struct fidfd_ending *end)
{
	const struct fidfd_cm_ops *cm = conn->conns->cm;
	u32 ticks = conn->path->connect_ticks;
	struct fidfd_private_data next;

	if (end->established || end->error != -ECONNREFUSED ||
	    end->answer->code != FIDFD_REJECT_PART || !cm->ask_again ||
	    !cm->ask_again(conn, &next))
		return false;
	fidfd_conn_detach(conn);
	end->cause = fidfd_conn_connect(conn, &next);
	end->answer = NULL;
	if (end->cause)
		cm->down(conn, end);
	else
		conn->path->connect_ticks = ticks;
	return true;
}

static void fidfd_conn_down(struct fidfd_path *path)
{
	struct fidfd_conns *conns = path->xprt->owner;
	struct fidfd_conn *conn = path->owner;
	/* The peer's FIN is the cause, even if our own QP has then given up. */
	bool left = conn && path == conn->path && path->error == -ETIMEDOUT &&
		    (conn->close_received & FIDFD_CLOSE_FIN);
	struct fidfd_hw_error hw = left ? (struct fidfd_hw_error){} :
					  fidfd_path_explain(path);
	struct fidfd_ending end = {
		.error = left ? -ECONNRESET : path->error,
		.hw = hw,
		.transport = path->ops->transport,
		.established = path->established,
		.answer = &path->pdata,
	};

	path->xprt->paths--;
	conns->paths--;
	conns->stuck_ticks = 0;
	fidfd_conns_schedule(conns);
	if (!conn)
		return;
	if (path != conn->path) {
		if (path == conn->replay->attempt)
			fidfd_failover_down(conn, path);
		else
			fidfd_stripe_down(conn, path);
		return;
	}
	if (fidfd_conn_ask_again(conn, &end))
		return;

	if (hw.source &&
	    !((conn->close_received | conn->close_sent) & BIT(FIDFD_CLOSE_BYE)))
		fidfd_hw_report(path->xprt, conns->obj, &conn->addr, hw);
	fidfd_replay_collect(conn, path);
	if (!fidfd_failover_suspend(conn, hw))
		fidfd_conn_end(conn, &end);
}

const struct fidfd_path_upcalls fidfd_conn_upcalls = {
	.up = fidfd_conn_up,
	.frame = fidfd_conn_frame,
	.bare = fidfd_conn_bare,
	.offered = fidfd_conn_offered,
	.writable = fidfd_conn_writable,
	.may_end = fidfd_conn_may_end,
	.down = fidfd_conn_down,
	.unconfirmed = fidfd_conn_unconfirmed,
};

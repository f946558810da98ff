// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A connection whose path fails is suspended: its operations and its credit stay as
 * they are. Whichever side has something outstanding asks for a new path, on one
 * pair of addresses after another, until the peer accepts, refuses, or has been
 * silent for peer_timeout. With nothing outstanding, it just waits.
 *
 * The side that made the first path also moves the connection back to the best
 * pair, once a probe has shown that this works again. Probes and stripes are asked
 * for in the same way as a new path, one attempt at a time.
 */
#include <linux/slab.h>

#include "conn/backoff.h"
#include "conn/failover.h"
#include "conn/stripe.h"
#include "core/addr.h"
#include "diag/events.h"
#include "xprt/rails.h"

/* An attempt is given up after a tick, within these bounds; every other, after two. */
#define FIDFD_LEAST_ATTEMPT (HZ / 2)
#define FIDFD_MOST_ATTEMPT (2 * HZ)

/* A peer may be waiting for as long as this, whatever our own time-out is. */
#define FIDFD_MAX_SUSPENSION (FIDFD_MAX_PEER_TIMEOUT * (unsigned long)HZ)

/* A way that takes connections but not our traffic is given this many more tries. */
#define FIDFD_MAX_STALLS 2

#define FIDFD_MAX_FAILBACK_TICKS 8

/* The features that need FIDFD_WIRE_REPLAY. */
#define FIDFD_WITH_REPLAY (FIDFD_WIRE_BULK | FIDFD_WIRE_DIRECT)

static unsigned long fidfd_failover_tick_length(const struct fidfd_conn *conn)
{
	return fidfd_tick(fidfd_conns_domain(conn->conns));
}

static void fidfd_failover_wait(struct fidfd_replay *replay, unsigned long time)
{
	replay->due = jiffies + time;
	if (time)
		mod_timer(&replay->timer, replay->due);
	else
		fidfd_failover_wake(replay->conn);
}

/* An attempt has carried nothing, so it can go without a word. */
static void fidfd_attempt_drop(struct fidfd_replay *replay)
{
	struct fidfd_path *path = replay->attempt;

	if (!path)
		return;
	path->ops->disconnect(path, -ETIMEDOUT);
	path->owner = NULL;
	replay->attempt = NULL;
}

static void fidfd_attempt_begin(struct fidfd_replay *replay,
				struct fidfd_path *path, bool accepting)
{
	unsigned long time = clamp_t(unsigned long,
				     fidfd_failover_tick_length(replay->conn),
				     FIDFD_LEAST_ATTEMPT, FIDFD_MOST_ATTEMPT);

	fidfd_conn_own(replay->conn, path);
	replay->attempt = path;
	replay->accepting = accepting;
	fidfd_failover_wait(replay, time << (replay->outage.rounds & 1));
}

/* Returns false for want of memory. */
static bool fidfd_attempt_connect(struct fidfd_replay *replay,
				  struct fidfd_pair *pair, u32 flags)
{
	struct fidfd_private_data pdata = {
		.features = cpu_to_le16(replay->conn->features),
	};
	struct fidfd_path *path;

	fidfd_ticket_sign(&replay->ticket, &pdata, replay->taken, flags, NULL);
	pair->peer.port = replay->ticket.peer_port;
	path = pair->xprt->ops->connect(pair->xprt, &pair->local, &pair->peer,
					&pdata);
	if (!path)
		return false;
	if (flags & FIDFD_RESUME_STRIPE)
		path->stripe = replay->ticket.requests;
	fidfd_attempt_begin(replay, path, false);
	return true;
}

static void fidfd_attempt_accept(struct fidfd_replay *replay,
				 struct fidfd_path *request,
				 struct fidfd_xprt *xprt)
{
	struct fidfd_private_data pdata = {
		.features = cpu_to_le16(replay->conn->features),
	};

	fidfd_attempt_drop(replay);
	fidfd_ticket_sign(&replay->ticket, &pdata, replay->taken, 0, request);
	request->ops->accept(request, xprt, &pdata);
	fidfd_attempt_begin(replay, request, true);
}

/*
 * When two requests cross on one pair, that of the side which made the first path
 * wins. On different pairs, the one that has arrived is the one known to work.
 */
static bool fidfd_attempt_beats(const struct fidfd_replay *replay,
				const struct fidfd_path *request)
{
	struct fidfd_path *ours = replay->attempt;

	if (!ours || ours->state != FIDFD_PATH_CONNECTING)
		return false;
	return ours->ops->answered(ours) ||
	       (replay->conn->outbound &&
		fidfd_addr_same_ip(&ours->local, &request->local) &&
		fidfd_addr_same_ip(&ours->peer, &request->peer));
}

/* The context for a request, if it has come to an address that we have offered. */
static struct fidfd_xprt *fidfd_request_xprt(const struct fidfd_replay *replay,
					     const struct fidfd_path *request)
{
	struct fidfd_conns *conns = replay->conn->conns;

	if (!fidfd_addr_same_ip(&request->local, &replay->pairs.first.local) &&
	    !fidfd_rails_find(fidfd_conns_domain(conns)->rails,
			      &request->local))
		return ERR_PTR(-EADDRNOTAVAIL);
	return fidfd_xprts_on_device(conns->xprts, request->device);
}

/* A probe has worked, so the disconnect that follows is no fault. */
static void fidfd_failback_expect(struct fidfd_conn *conn)
{
	conn->replay->failback.leaving = fidfd_conn_is_up(conn) ? 2 : 0;
}

static void fidfd_failover_answer(struct fidfd_replay *replay,
				  struct fidfd_path *request)
{
	const struct fidfd_resume_private_data *resume =
		fidfd_resume_part(&request->pdata);
	struct fidfd_xprt *xprt = fidfd_request_xprt(replay, request);
	enum fidfd_reject_reason reason = FIDFD_REJECT_NONE;
	u32 number = le32_to_cpu(resume->requests);
	struct fidfd_conn *conn = replay->conn;

	if (conn->close_received & FIDFD_CLOSE_FIN) {
		reason = FIDFD_REJECT_REFUSED;
	} else if (!fidfd_seq_before(replay->ticket.peer_requests, number)) {
		reason = FIDFD_REJECT_BUSY;
	} else if (IS_ERR(xprt)) {
		reason = FIDFD_REJECT_SERVICE;
	} else if (le32_to_cpu(resume->flags) & FIDFD_RESUME_PROBE) {
		reason = FIDFD_REJECT_PROBED;
		fidfd_failback_expect(conn);
	} else if (le32_to_cpu(resume->flags) & FIDFD_RESUME_STRIPE) {
		request->stripe = number;
		if (!number || !fidfd_stripes_admit(conn, request))
			reason = FIDFD_REJECT_BUSY;
	} else if (conn->path) {
		/* No chunk may move again before the old QP is destroyed. */
		conn->path->ops->disconnect(conn->path, -ENETRESET);
		return;
	} else if (fidfd_attempt_beats(replay, request)) {
		reason = FIDFD_REJECT_BUSY;
	}

	if (fidfd_seq_before(replay->ticket.peer_requests, number))
		replay->ticket.peer_requests = number;
	fidfd_ticket_request(&replay->ticket, true);
	if (reason)
		request->ops->reject(request, reason, NULL, 0);
	else
		fidfd_attempt_accept(replay, request, xprt);
}

static void fidfd_failover_new_round(struct fidfd_replay *replay)
{
	fidfd_pairs_new_round(&replay->pairs);
	fidfd_failover_wait(replay,
			    fidfd_backoff_pause(++replay->outage.rounds));
}

static void fidfd_failover_work(struct fidfd_work *work)
{
	struct fidfd_replay *replay =
		container_of(work, struct fidfd_replay, work);
	struct fidfd_path *path = fidfd_ticket_request(&replay->ticket, false);
	struct fidfd_conn *conn = replay->conn;
	struct fidfd_pair pair;

	if (path)
		fidfd_failover_answer(replay, path);
	path = replay->attempt;
	if (time_before(jiffies, replay->due) ||
	    (path && path->ops->answered(path)))
		return;
	fidfd_attempt_drop(replay);

	if (replay->ticket.peer_port && fidfd_stripes_next(conn, &pair))
		fidfd_attempt_connect(replay, &pair, FIDFD_RESUME_STRIPE);
	if (conn->state != FIDFD_CONN_SUSPENDED || !replay->ticket.peer_port ||
	    !(replay->outage.doubted || fidfd_conn_is_watched(conn)))
		return;
	if (fidfd_pairs_next(&replay->pairs, conn->conns->xprts, &pair) &&
	    fidfd_attempt_connect(replay, &pair, 0))
		return;
	replay->outage.doubted = false;
	fidfd_failover_new_round(replay);
}

/**
 * fidfd_failover_wake() - have a connection see whether it needs a new path now
 * @conn: one that has FIDFD_WIRE_REPLAY
 *
 * Context: Any context.
 */
void fidfd_failover_wake(struct fidfd_conn *conn)
{
	fidfd_progress_schedule(conn->conns->progress, &conn->replay->work);
}

static void fidfd_failover_due(struct timer_list *timer)
{
	fidfd_failover_wake(
		container_of(timer, struct fidfd_replay, timer)->conn);
}

/**
 * fidfd_failover_offer() - add FIDFD_WIRE_REPLAY to our private data, if it can be
 * @conn: an idle connection
 * @xprt: the context of its first path
 * @pdata: our private data
 * @request: what we are accepting, or NULL if we are connecting
 *
 * Without memory for this, the connection does as with an older peer.
 *
 * Context: The progress lock.
 */
void fidfd_failover_offer(struct fidfd_conn *conn, struct fidfd_xprt *xprt,
			  struct fidfd_private_data *pdata,
			  struct fidfd_path *request)
{
	struct fidfd_replay *replay;

	if (!xprt->ops->unconfirmed ||
	    (request && !fidfd_has_replay(&request->pdata)))
		return;
	replay = kzalloc(sizeof(*replay), GFP_KERNEL_ACCOUNT);
	if (!replay)
		return;
	replay->conn = conn;
	replay->due = jiffies;
	replay->outage.stalled_since = jiffies;
	timer_setup(&replay->timer, fidfd_failover_due, 0);
	fidfd_work_init(&replay->work, fidfd_failover_work);
	replay->ticket.progress = conn->conns->progress;
	replay->ticket.work = &replay->work;
	conn->replay = replay;
	conn->features |= FIDFD_WIRE_REPLAY | FIDFD_WITH_REPLAY;
	pdata->features |= cpu_to_le16(FIDFD_WIRE_REPLAY | FIDFD_WITH_REPLAY);
	if (request)
		fidfd_ticket_issue(&replay->ticket, request);
	else
		fidfd_ticket_ask(&replay->ticket, &conn->addr, pdata);
}

/**
 * fidfd_failover_agree() - settle whether a connection can resume, and from where
 * @conn: it has just accepted its first path, or has had that accepted
 *
 * Context: The progress lock.
 * Return: 0 or -EPROTO.
 */
int fidfd_failover_agree(struct fidfd_conn *conn)
{
	struct fidfd_replay *replay = conn->replay;

	if (!(conn->features & FIDFD_WIRE_REPLAY)) {
		fidfd_failover_free(conn);
		return 0;
	}
	conn->path->replay = true;
	replay->pairs.first = fidfd_path_describe(conn->path);
	replay->pairs.last = replay->pairs.first;
	return conn->outbound ?
		       fidfd_ticket_take(&replay->ticket, &conn->path->ticket) :
		       0;
}

/**
 * fidfd_failover_tell_rails() - begin a connection with our RAILS, if we have any
 * @conn: one that has FIDFD_WIRE_REPLAY, and has sent nothing
 *
 * Context: The progress lock.
 * Return: 0 or -ENOMEM.
 */
int fidfd_failover_tell_rails(struct fidfd_conn *conn)
{
	struct {
		struct fidfd_rec rec;
		struct in6_addr rails[FIDFD_MAX_RAILS];
	} wire = { .rec.type = FIDFD_REC_RAILS };
	u32 len = fidfd_pairs_write_rails(&conn->replay->pairs,
					  fidfd_conns_domain(conn->conns),
					  wire.rails);

	wire.rec.len = cpu_to_le16(sizeof(wire.rec) + len);
	return len ? fidfd_replay_keep(conn, &wire, sizeof(wire.rec) + len) : 0;
}

/**
 * fidfd_failover_forbid() - make a connection end when its path does
 * @conn: any connection
 *
 * Context: The progress lock.
 */
void fidfd_failover_forbid(struct fidfd_conn *conn)
{
	if (!conn->replay)
		return;
	fidfd_ticket_void(&conn->replay->ticket);
	fidfd_attempt_drop(conn->replay);
}

/**
 * fidfd_failover_free() - undo fidfd_failover_offer()
 * @conn: any connection
 *
 * Context: The progress lock.
 */
void fidfd_failover_free(struct fidfd_conn *conn)
{
	struct fidfd_replay *replay = conn->replay;

	if (!replay)
		return;
	conn->features &= ~FIDFD_WITH_REPLAY;
	fidfd_failover_forbid(conn);
	timer_delete_sync(&replay->timer);
	fidfd_progress_cancel(conn->conns->progress, &replay->work);
	kfree(replay->pairs.peer_rails);
	kfree(replay->stripes);
	kfree_sensitive(replay);
	conn->replay = NULL;
}

static void fidfd_failover_unsuspend(struct fidfd_conn *conn)
{
	list_del_init(&conn->lru_node);
	conn->conns->suspended_count--;
	fidfd_conn_set_state(conn, conn->replay->outage.state);
}

/**
 * fidfd_failover_give_up() - end a suspended connection
 * @conn: the connection
 * @err: what its operations fail with
 *
 * Context: The progress lock.
 */
void fidfd_failover_give_up(struct fidfd_conn *conn, int err)
{
	const struct fidfd_outage *outage = &conn->replay->outage;
	struct fidfd_ending end = {
		.error = err,
		.hw = outage->hw,
		.transport = FIDFD_TRANSPORT_RC,
		.established = outage->state != FIDFD_CONN_CONNECTING,
		.idle = outage->idle && err != -ETIMEDOUT,
	};

	fidfd_failover_unsuspend(conn);
	fidfd_conn_end(conn, &end);
}

/* Peers could otherwise make an endpoint hold connections without end. */
static bool fidfd_failover_make_room(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;

	if (conns->suspended_count < conns->max_paths + FIDFD_DEF_EP_CHANNELS)
		return true;
	list_for_each_entry(conn, &conns->suspended, lru_node) {
		if (!fidfd_conn_is_watched(conn)) {
			fidfd_failover_give_up(conn, -ECONNRESET);
			return true;
		}
	}
	return false;
}

static bool fidfd_failover_may_suspend(struct fidfd_conn *conn)
{
	const struct fidfd_path *path = conn->path;

	if (!conn->replay || !conn->replay->ticket.valid ||
	    !(path->established || path->accepted) ||
	    (conn->close_received & FIDFD_CLOSE_FIN) || path->error == -EPROTO)
		return false;
	/* The peer has our FIN, and has disconnected as it should. */
	if ((conn->close_sent & FIDFD_CLOSE_FIN) && list_empty(&conn->kept))
		return false;
	if (path->error == -ENODEV && !fidfd_conns_domain(conn->conns)->rails)
		return false;
	return fidfd_failover_make_room(conn->conns);
}

/*
 * A way may take connections and still fail our traffic, as when its MTU is too
 * small. Returns true once that has gone on for long enough.
 */
static bool fidfd_outage_is_hopeless(struct fidfd_conn *conn,
				     const struct fidfd_path *path, u64 moving)
{
	struct fidfd_outage *outage = &conn->replay->outage;
	bool stalled = (moving && moving == outage->moving) ||
		       (path->numbers.sent && !path->numbers.confirmed);

	/* A program's bad keys say nothing about the way. */
	if ((path->grants || path->xprt->grants) && !moving &&
	    fidfd_hw_is_bad_key(outage->hw))
		stalled = false;
	outage->moving = moving;
	if (!stalled || (path->error != -ETIMEDOUT && path->error != -EIO)) {
		outage->stalls = 0;
		outage->stalled_since = jiffies;
		return false;
	}
	if (++outage->stalls <= FIDFD_MAX_STALLS)
		return false;
	return path->error == -EIO ||
	       time_after(jiffies,
			  outage->stalled_since +
				  FIDFD_TIMEOUT_TICKS *
					  fidfd_failover_tick_length(conn));
}

/**
 * fidfd_failover_suspend() - let a connection wait for a new path, if it can
 * @conn: its path is in ->down(), and its frames have been collected
 * @hw: the hardware error behind that, or all zero
 *
 * Context: The progress lock.
 * Return: false if the caller is to end the connection.
 */
bool fidfd_failover_suspend(struct fidfd_conn *conn, struct fidfd_hw_error hw)
{
	struct fidfd_replay *replay = conn->replay;
	struct fidfd_conns *conns = conn->conns;
	struct fidfd_path *path = conn->path;
	bool unsure = fidfd_hw_is_fatal(hw);
	struct fidfd_outage *outage;

	if (!fidfd_failover_may_suspend(conn))
		return false;
	if (replay->stripes) {
		unsure |= replay->stripes->unsure;
		replay->stripes->unsure = false;
	}
	outage = &replay->outage;
	outage->state = conn->state;
	outage->cause = path->error;
	if (replay->failback.leaving && path->error == -ECONNRESET)
		outage->cause = 0;
	outage->hw = hw;
	outage->since = jiffies;
	outage->ticks = path->silent_ticks;
	outage->rounds = 0;
	outage->refused = false;
	outage->write_refused = path->write_refused;
	/* A peer that has disconnected may be gone, which is worth knowing now. */
	outage->doubted = path->error == -ECONNRESET;
	replay->failback.leaving = 0;

	fidfd_attempt_drop(replay);
	fidfd_conn_set_state(conn, FIDFD_CONN_SUSPENDED);
	conn->path = NULL;
	list_move_tail(&conn->lru_node, &conns->suspended);
	conns->suspended_count++;
	outage->idle = !fidfd_conn_is_watched(conn);
	fidfd_path_event(conns->obj, FIDFD_NL_PATH_DOWN, &conn->addr,
			 &replay->pairs.last, outage->cause, hw);
	if (fidfd_outage_is_hopeless(conn, path,
				     conns->ops->suspended(conn, unsure))) {
		fidfd_failover_give_up(conn, path->error);
		return true;
	}
	fidfd_pairs_new_round(&replay->pairs);
	fidfd_failover_wait(replay, 0);
	fidfd_conn_schedule(conn);
	return true;
}

/**
 * fidfd_failover_up() - go on over an attempt that has come up
 * @conn: the connection
 * @path: its attempt
 *
 * Context: The progress lock.
 * Return: 0, or a negative errno with which the attempt is to fail.
 */
int fidfd_failover_up(struct fidfd_conn *conn, struct fidfd_path *path)
{
	struct fidfd_replay *replay = conn->replay;
	const struct fidfd_outage *outage = &replay->outage;
	struct fidfd_conns *conns = conn->conns;
	struct fidfd_kept *kept;
	u32 taken = le32_to_cpu(fidfd_resume_part(&path->pdata)->taken);
	int err = conn->path && !path->stripe ? -EPROTO : 0;

	if (!err && !replay->accepting)
		err = fidfd_ticket_check_answer(&replay->ticket, &path->pdata);
	if (!err)
		err = path->stripe ? fidfd_stripe_up(conn, path) :
				     fidfd_replay_trim(conn, taken);
	if (err)
		return err;

	replay->attempt = NULL;
	fidfd_failover_wait(replay, 0);
	if (path->stripe)
		return 0;
	replay->pairs.last = fidfd_path_describe(path);
	/* Moving back from another rail would leave direct writes in doubt. */
	if (!fidfd_addr_same_ip(&path->local, &replay->pairs.first.local) ||
	    !fidfd_addr_same_ip(&path->peer, &replay->pairs.first.peer))
		path->grants = 0;
	path->replay = true;
	path->held = true;
	conn->path = path;
	fidfd_failover_unsuspend(conn);
	list_add_tail(&conn->lru_node, &conns->lru);
	path->xprt->counts->failovers++;
	list_for_each_entry(kept, &conn->kept, node)
		path->xprt->counts->replayed++;
	fidfd_path_event(conns->obj, FIDFD_NL_FAILOVER, &conn->addr,
			 &replay->pairs.last, outage->cause, outage->hw);
	conns->ops->resumed(conn);
	return conn->state == FIDFD_CONN_CONNECTING ? fidfd_conn_start(conn) :
						      0;
}

/*
 * Goes on after a request that nobody at that address has taken. A node whose device
 * is just coming up may have no listener for a moment, so it gets a second round.
 * Returns true if the peer has gone.
 */
static bool fidfd_attempt_found_nobody(struct fidfd_replay *replay,
				       const struct fidfd_path *path)
{
	if (!fidfd_pairs_refused(&replay->pairs, &path->peer)) {
		fidfd_failover_wait(replay, 0);
		return false;
	}
	if (replay->outage.refused)
		return true;
	replay->outage.refused = true;
	fidfd_failover_new_round(replay);
	return false;
}

/* The peer has no such connection. */
static void fidfd_failover_refused(struct fidfd_conn *conn)
{
	int cause = conn->replay->outage.cause;

	fidfd_failover_give_up(conn, cause == -EIO ? -EIO : -ECONNRESET);
}

/**
 * fidfd_failover_down() - go on after an attempt that has failed
 * @conn: the connection
 * @path: its attempt, in ->down()
 *
 * Context: The progress lock.
 */
void fidfd_failover_down(struct fidfd_conn *conn, struct fidfd_path *path)
{
	struct fidfd_replay *replay = conn->replay;

	replay->attempt = NULL;
	if (fidfd_is_shortage(path->error))
		fidfd_user_reclaim(conn->conns->obj->fabric->user);
	if (conn->path) {
		fidfd_failover_wait(replay, 0);
		if (path->stripe || path->pdata.code != FIDFD_REJECT_PROBED)
			return;
		fidfd_failback_expect(conn);
		conn->path->ops->disconnect(conn->path, -ECONNRESET);
	} else if (path->error == -ECONNREFUSED &&
		   path->pdata.magic == cpu_to_le32(FIDFD_WIRE_MAGIC)) {
		fidfd_failover_refused(conn);
	} else if (path->error == -EKEYREJECTED ||
		   (path->error == -ECONNREFUSED && path->no_listener)) {
		if (fidfd_attempt_found_nobody(replay, path))
			fidfd_failover_refused(conn);
	} else if (path->error == -EBUSY || path->error == -ECONNRESET) {
		/* The pair works, so begin with it again, but not in step. */
		fidfd_failover_new_round(replay);
	} else {
		fidfd_failover_wait(replay, 0);
	}
}

/**
 * fidfd_failover_doubt() - find out soon whether the peer still has a connection
 * @conn: one that is not idle, though its peer has asked for another
 *
 * Context: The progress lock.
 */
void fidfd_failover_doubt(struct fidfd_conn *conn)
{
	struct fidfd_path *path = conn->path;

	if (!path) {
		conn->replay->outage.doubted = true;
		fidfd_failover_wake(conn);
	} else if (conn->replay && path->idle_ticks) {
		/* That loses nothing, and is quicker than the device's retries. */
		path->ops->disconnect(path, -ECONNRESET);
	} else if (path->ops->probe) {
		path->ops->probe(path);
	}
}

/* Only a connection that is in use is worth moving. */
static void fidfd_failback_probe(struct fidfd_conn *conn)
{
	struct fidfd_replay *replay = conn->replay;
	struct fidfd_failback *failback = &replay->failback;
	struct fidfd_pair pair;

	if (!conn->outbound || !fidfd_conn_is_open(conn) || conn->closing ||
	    conn->path->idle_ticks > 1 || replay->attempt ||
	    !replay->ticket.valid || !replay->ticket.peer_port)
		return;
	if (!fidfd_pairs_better(&replay->pairs, conn->conns->xprts, &pair)) {
		failback->interval -= !!failback->interval;
		return;
	}
	fidfd_attempt_connect(replay, &pair, FIDFD_RESUME_PROBE);
	failback->wait = failback->interval;
	failback->interval = clamp(2 * failback->interval, 1U,
				   FIDFD_MAX_FAILBACK_TICKS - 1U);
}

/**
 * fidfd_failover_tick() - time an outage out, or look for a better path
 * @conn: one that has FIDFD_WIRE_REPLAY
 *
 * Context: The progress lock.
 */
void fidfd_failover_tick(struct fidfd_conn *conn)
{
	struct fidfd_replay *replay = conn->replay;
	struct fidfd_outage *outage = &replay->outage;

	if (conn->path) {
		fidfd_stripes_tick(conn);
		replay->failback.leaving -= !!replay->failback.leaving;
		if (replay->failback.wait)
			replay->failback.wait--;
		else
			fidfd_failback_probe(conn);
	} else if (!fidfd_conn_is_watched(conn)) {
		outage->idle = true;
		outage->ticks = 0;
		if (time_after(jiffies, outage->since + FIDFD_MAX_SUSPENSION))
			fidfd_failover_give_up(conn, -ECONNRESET);
	} else if (++outage->ticks >= FIDFD_TIMEOUT_TICKS) {
		fidfd_failover_give_up(conn, -ETIMEDOUT);
	} else if (outage->ticks == FIDFD_TIMEOUT_TICKS - 1) {
		/*
		 * The last tick gets a fresh attempt: the request of the one under
		 * way may have been lost just before the link came back.
		 */
		fidfd_pairs_new_round(&replay->pairs);
		fidfd_failover_wait(replay, 0);
	} else {
		fidfd_failover_wake(conn);
	}
}

/**
 * fidfd_failover_leave() - move a connection off a device that is going
 * @conn: one that has FIDFD_WIRE_REPLAY, in a domain with rails
 * @xprt: the device's context
 *
 * Context: The progress lock.
 */
void fidfd_failover_leave(struct fidfd_conn *conn, struct fidfd_xprt *xprt)
{
	struct fidfd_path *attempt = conn->replay->attempt;

	if (attempt && attempt->xprt == xprt)
		attempt->ops->disconnect(attempt, -ENODEV);
	if (conn->path && conn->path->xprt == xprt)
		conn->path->ops->disconnect(conn->path, -ENODEV);
	fidfd_stripes_end(conn, xprt);
}

/**
 * fidfd_failover_ports_changed() - leave the ports that are down, and try the others
 * @conns: the connections of an endpoint, one of whose ports has changed
 *
 * With no other rail a path stays, since its device may ride out a short flap.
 *
 * Context: The progress lock.
 */
void fidfd_failover_ports_changed(struct fidfd_conns *conns)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &conns->suspended, lru_node) {
		struct fidfd_path *attempt = conn->replay->attempt;

		if (attempt && !fidfd_path_port_is_down(attempt))
			continue;
		fidfd_pairs_new_round(&conn->replay->pairs);
		fidfd_failover_wait(conn->replay, 0);
	}
	if (!fidfd_conns_domain(conns)->rails)
		return;
	list_for_each_entry(conn, &conns->lru, lru_node) {
		if (!conn->replay || !fidfd_conn_is_up(conn))
			continue;
		fidfd_stripes_ports_changed(conn);
		if (fidfd_path_port_is_down(conn->path))
			conn->path->ops->disconnect(conn->path, -ENETDOWN);
		else
			fidfd_failback_probe(conn);
	}
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An enabled endpoint's timer, and its end. It halts at shutdown, close or the
 * loss of its domain, and lets go of its owner's memory there and then. Its
 * connections linger to deliver what the kernel has promised to.
 */
#include <linux/moduleparam.h>

#include "proto/dgram.h"
#include "proto/recv.h"
#include "proto/tx.h"

/* For how long halting waits for transfers to stop, before it cuts them off. */
#define FIDFD_QUIESCE_TICKS 2

static unsigned int linger = 5;
module_param(linger, uint, 0644);
MODULE_PARM_DESC(
	linger,
	"Seconds for which a closed endpoint waits for its next transmit to finish (default 5)");

static void fidfd_ep_start_lingering(struct fidfd_ep *ep)
{
	ep->linger_until = jiffies + min(READ_ONCE(linger), 3600U) * HZ;
	ep->last_finished = ep->stats.sent + ep->stats.rma;
}

/* A slow link, or a slow receiver, is no reason to cut what is still moving. */
static bool fidfd_ep_has_lingered(struct fidfd_ep *ep)
{
	if (ep->last_finished != ep->stats.sent + ep->stats.rma)
		fidfd_ep_start_lingering(ep);
	return time_after_eq(jiffies, ep->linger_until);
}

void fidfd_ep_set_state(struct fidfd_ep *ep, enum fidfd_ep_state state,
			int error)
{
	lockdep_assert_held(&ep->xprt.progress->lock);
	if (WARN_ON_ONCE(state < ep->state))
		return;
	if (state == FIDFD_EP_HALTED && ep->state != state)
		fidfd_ep_start_lingering(ep);
	WRITE_ONCE(ep->error, error);
	WRITE_ONCE(ep->state, state);
	if (state == FIDFD_EP_READY)
		wake_up_poll(&ep->wait, EPOLLOUT | EPOLLWRNORM);
	else if (state == FIDFD_EP_HALTED)
		wake_up_all(&ep->wait);
}

/* Halting is not over until the operation that has this flag has ended. */
void fidfd_ep_await(struct fidfd_ep *ep, bool *awaited)
{
	fidfd_ep_assert_locked(ep);
	if (!*awaited)
		WRITE_ONCE(ep->awaited, ep->awaited + 1);
	*awaited = true;
}

void fidfd_ep_unawait(struct fidfd_ep *ep, bool *awaited)
{
	fidfd_ep_assert_locked(ep);
	if (likely(!*awaited))
		return;
	*awaited = false;
	WRITE_ONCE(ep->awaited, ep->awaited - 1);
	if (!ep->awaited)
		wake_up_all(&ep->wait);
}

static void fidfd_ep_cut(struct fidfd_ep *ep, int err)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &ep->conns, node)
		if (conn->path || conn->queued)
			fidfd_conn_cut(conn, err);
	if (ep->dgram)
		fidfd_dgram_cut(ep->dgram, err);
}

/* May be repeated: a close after a shutdown has more to let go of. */
static void fidfd_ep_begin_quiesce(struct fidfd_ep *ep, int err)
{
	struct fidfd_conn *conn;

	fidfd_ep_set_state(ep, FIDFD_EP_HALTED,
			   ep->closed	  ? -EBADFD :
			   err == -ENODEV ? -ENODEV :
					    -ENOTCONN);
	fidfd_deferrals_flush(ep, err);
	list_for_each_entry(conn, &ep->conns, node)
		fidfd_conn_close(conn, err);
	if (ep->own_rx)
		fidfd_rx_flush(ep->own_rx, err);
	fidfd_ep_flush(ep);
}

static void fidfd_ep_cut_awaited(struct fidfd_ep *ep)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &ep->conns, node)
		if (conn->path &&
		    (!list_empty(&conn->txs) || !list_empty(&conn->runnable) ||
		     conn->path->mrs))
			fidfd_conn_cut(conn, -ECANCELED);
	if (ep->dgram)
		fidfd_ep_cut(ep, -ECANCELED);
}

void fidfd_ep_quiesce(struct fidfd_ep *ep, int err)
{
	struct fidfd_progress *progress = ep->xprt.progress;

	lockdep_assert_held(&ep->setup);
	fidfd_progress_lock(progress);
	fidfd_ep_begin_quiesce(ep, err);
	if (ep->running)
		fidfd_ep_schedule(ep);
	fidfd_progress_unlock(progress);

	/* A live peer's kernel answers at once; cutting off needs no peer. */
	while (!wait_event_timeout(ep->wait, !READ_ONCE(ep->awaited),
				   FIDFD_QUIESCE_TICKS *
					   min_t(long, fidfd_tick(), HZ))) {
		fidfd_progress_lock(progress);
		fidfd_ep_cut_awaited(ep);
		fidfd_progress_unlock(progress);
	}

	fidfd_progress_lock(progress);
	fidfd_msg_notify(ep, err == -ENODEV ? err : 0);
	fidfd_progress_unlock(progress);
}

static bool fidfd_ep_needs_device(struct fidfd_ep *ep)
{
	struct fidfd_conn *conn;

	if (ep->paths)
		return true;
	list_for_each_entry(conn, &ep->conns, node)
		if (conn->queued)
			return true;
	return false;
}

static void fidfd_ep_wind_down(struct fidfd_ep *ep)
{
	struct fidfd_progress *progress = ep->xprt.progress;

	if (ep->xprt.pd && !fidfd_ep_needs_device(ep)) {
		timer_delete_sync(&ep->tick);
		fidfd_progress_cancel(progress, &ep->tick_work);
		fidfd_xprt_close(&ep->xprt);
	}
	if (ep->xprt.pd || !ep->retired || !list_empty(&ep->conns))
		return;

	/* Its lane, its device and its completions can kick it no more. */
	fidfd_progress_cancel(progress, &ep->work);
	if (ep->lingering)
		fidfd_user_uncharge(ep->obj.fabric->user, FIDFD_RES_LINGERING);
	ep->running = false;
	fidfd_obj_put(&ep->obj);
}

static void fidfd_ep_work(struct fidfd_work *work)
{
	struct fidfd_ep *ep = container_of(work, struct fidfd_ep, work);
	struct fidfd_conn *conn;

	if (unlikely(READ_ONCE(ep->evicted))) {
		WRITE_ONCE(ep->evicted, false);
		if (!ep->closed)
			fidfd_ep_begin_quiesce(ep, -ENODEV);
		fidfd_ep_cut(ep, -ENODEV);
	}
	if (ep->withheld && atomic_read(&ep->unpaid) < FIDFD_MAX_UNPAID) {
		WRITE_ONCE(ep->withheld, false);
		list_for_each_entry(conn, &ep->peers.lru, lru_node)
			if (fidfd_credit_low(conn) || !list_empty(&conn->pulls))
				fidfd_conn_schedule(conn);
	}
	if (ep->dgram)
		fidfd_dgram_run(ep->dgram);
	else if (ep->type != FIDFD_EP_MSG)
		fidfd_peers_run(ep);
	if (ep->state == FIDFD_EP_HALTED)
		fidfd_ep_wind_down(ep);
}

static void fidfd_ep_tick_work(struct fidfd_work *work)
{
	struct fidfd_ep *ep = container_of(work, struct fidfd_ep, tick_work);
	struct fidfd_conn *conn;

	if (ep->state == FIDFD_EP_HALTED && fidfd_ep_has_lingered(ep))
		fidfd_ep_cut(ep, -ETIMEDOUT);
	list_for_each_entry(conn, &ep->peers.lru, lru_node)
		fidfd_path_tick(conn->path);
	if (ep->dgram)
		fidfd_dgram_tick(ep->dgram);
	else
		fidfd_peers_tick(ep);
	if (ep->withheld)
		fidfd_ep_schedule(ep);

	fidfd_alloc_cache_trim(&ep->tx_cache, fidfd_tx_cache);
	if (ep->rx) {
		/* So that a bad entry gets its error though no message comes. */
		fidfd_rx_read_ring(ep->rx);
		fidfd_alloc_cache_trim(&ep->rx->alloc_cache, fidfd_recv_cache);
	}
	if (ep->last_zero_copy == ep->stats.zero_copy_bytes)
		fidfd_xprt_trim(&ep->xprt);
	ep->last_zero_copy = ep->stats.zero_copy_bytes;
	mod_timer(&ep->tick, jiffies + fidfd_tick());
}

static void fidfd_ep_tick(struct timer_list *timer)
{
	struct fidfd_ep *ep = container_of(timer, struct fidfd_ep, tick);

	fidfd_progress_schedule(ep->xprt.progress, &ep->tick_work);
}

static void fidfd_ep_evict(struct fidfd_attachment *att)
{
	struct fidfd_ep *ep =
		container_of(att, struct fidfd_ep, xprt.attachment);

	WRITE_ONCE(ep->evicted, true);
	fidfd_ep_schedule(ep);
}

void fidfd_ep_init_works(struct fidfd_ep *ep)
{
	fidfd_work_init(&ep->work, fidfd_ep_work);
	fidfd_work_init(&ep->tick_work, fidfd_ep_tick_work);
	timer_setup(&ep->tick, fidfd_ep_tick, 0);
	ep->xprt.attachment.evict = fidfd_ep_evict;
}

/* Its hub is open: from now on it keeps itself until it has wound down. */
void fidfd_ep_start(struct fidfd_ep *ep)
{
	fidfd_ep_assert_locked(ep);
	fidfd_obj_get(&ep->obj);
	ep->running = true;
	mod_timer(&ep->tick, jiffies + fidfd_tick());
}

/* Gives up all that takes no engine: its lane, its name and its request. */
static void fidfd_ep_withdraw(struct fidfd_ep *ep)
{
	ep->dead = true;
	fidfd_rdm_answer_ctx(ep, false);
	fidfd_listener_close(&ep->port);
	if (ep->request)
		fidfd_path_reject(ep->request, FIDFD_REJECT_REFUSED, NULL, 0);
	ep->request = NULL;
}

void fidfd_ep_hangup(struct fidfd_obj *obj)
{
	struct fidfd_ep *ep = to_ep(obj);

	mutex_lock(&ep->setup);
	if (!ep->dead) {
		fidfd_ep_withdraw(ep);
		fidfd_progress_lock(ep->xprt.progress);
		ep->abrupt = ep->state != FIDFD_EP_HALTED;
		fidfd_progress_unlock(ep->xprt.progress);
		fidfd_ep_quiesce(ep, -ENODEV);
	}
	mutex_unlock(&ep->setup);
}

void fidfd_ep_retire(struct fidfd_obj *obj)
{
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_progress *progress;

	mutex_lock(&ep->setup);
	progress = ep->xprt.progress;
	fidfd_ep_withdraw(ep);
	fidfd_progress_lock(progress);
	ep->closed = true;
	if (ep->state != FIDFD_EP_HALTED)
		ep->abrupt = obj->file_use;
	fidfd_progress_unlock(progress);
	fidfd_ep_quiesce(ep, -ECANCELED);
	mutex_unlock(&ep->setup);

	fidfd_ep_unbind(ep);

	fidfd_progress_lock(progress);
	ep->retired = true;
	if (ep->own_rx)
		fidfd_progress_cancel(progress, &ep->own_rx->work);
	if (ep->running) {
		ep->lingering = !fidfd_user_charge(obj->fabric->user,
						   FIDFD_RES_LINGERING);
		if (!ep->lingering)
			fidfd_ep_cut(ep, -ECANCELED);
		fidfd_ep_schedule(ep);
	}
	fidfd_progress_unlock(progress);
}

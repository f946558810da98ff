// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An endpoint's work, its tick, and its end. It quiesces at a shutdown, a close or
 * the loss of its domain, and lets go of its owner's memory there and then. Its
 * connections linger, to deliver what the program has been told is sent.
 */
#include "conn/failover.h"
#include "ep/bind.h"
#include "ep/ep.h"
#include "ep/teardown.h"
#include "proto/credit.h"
#include "proto/rx.h"

/* For how long quiescing waits for transfers to stop, before it cuts them off. */
#define FIDFD_QUIESCE_TICKS 2

/* True while it holds a reference to itself, and its work may be scheduled. */
static bool fidfd_ep_is_running(const struct fidfd_ep *ep)
{
	return ep->enabled && ep->proto.conns.xprts &&
	       ep->proto.state != FIDFD_EP_FINISHED;
}

/* Aborts what uses @xprt or, if that is NULL, everything. */
static void fidfd_ep_cut(struct fidfd_ep *ep, struct fidfd_xprt *xprt, int err)
{
	fidfd_conns_cut(&ep->proto.conns, xprt, err);
	if (ep->ops->cut)
		ep->ops->cut(ep, xprt, err);
}

/* What the operations end with when an endpoint enters @state. */
static int fidfd_ep_quiesce_errno(enum fidfd_ep_state state)
{
	return state == FIDFD_EP_DEAD ? -ENODEV : -ECANCELED;
}

static void fidfd_ep_begin_quiesce(struct fidfd_ep *ep,
				   enum fidfd_ep_state state)
{
	/* A shutdown may have been overtaken by the loss of the device. */
	fidfd_ep_set_state(ep, max(state, ep->proto.state));
	fidfd_proto_quiesce(&ep->proto, fidfd_ep_quiesce_errno(state));
	if (ep->ops->quiesce)
		ep->ops->quiesce(ep, fidfd_ep_quiesce_errno(state));
}

/**
 * fidfd_ep_quiesce() - stop an endpoint, and wait until it lets go of its owner
 * @ep: the endpoint
 * @state: FIDFD_EP_SHUT_DOWN, FIDFD_EP_DEAD or FIDFD_EP_CLOSED
 * @killed: the program did not ask for this, which peers are told
 *
 * Context: The setup lock. Takes the progress lock, and may wait for peers for a
 * few ticks.
 */
void fidfd_ep_quiesce(struct fidfd_ep *ep, enum fidfd_ep_state state,
		      bool killed)
{
	struct fidfd_progress *progress = fidfd_ep_progress(ep);
	struct fidfd_proto *proto = &ep->proto;

	lockdep_assert_held(&ep->setup);
	fidfd_progress_lock(progress);
	if (!proto->conns.quiesced)
		proto->conns.killed = killed;
	fidfd_ep_begin_quiesce(ep, state);
	if (fidfd_ep_is_running(ep))
		fidfd_conns_schedule(&proto->conns);
	fidfd_progress_unlock(progress);

	/* A live peer's kernel answers at once; cutting off needs no peer. */
	while (!wait_event_timeout(
		proto->wait, !READ_ONCE(proto->awaited),
		FIDFD_QUIESCE_TICKS *
			min_t(long, fidfd_tick(ep->obj.domain), HZ))) {
		fidfd_progress_lock(progress);
		fidfd_proto_cut_awaited(proto);
		if (ep->ops->cut)
			fidfd_ep_cut(ep, NULL, -ECANCELED);
		fidfd_progress_unlock(progress);
	}

	fidfd_progress_lock(progress);
	if (ep->ops->quiesced)
		ep->ops->quiesced(ep, state == FIDFD_EP_DEAD ? -ENODEV : 0);
	fidfd_progress_unlock(progress);
}

/* Lets go of the device, and then of itself, as soon as each is possible. */
static void fidfd_ep_wind_down(struct fidfd_ep *ep)
{
	struct fidfd_conns *conns = &ep->proto.conns;

	if (conns->xprts_open && !fidfd_conns_need_xprt(conns)) {
		timer_delete_sync(&ep->tick);
		fidfd_progress_cancel(conns->progress, &ep->tick_work);
		fidfd_xprts_close(conns->xprts);
		conns->xprts_open = false;
	}
	if (conns->xprts_open || ep->proto.state < FIDFD_EP_LINGERING ||
	    !list_empty(&conns->all))
		return;

	fidfd_conns_destroy(conns);
	/* No listener, device or completion is left that could schedule it. */
	fidfd_progress_cancel(conns->progress, &conns->work);
	if (ep->proto.state == FIDFD_EP_LINGERING)
		fidfd_user_uncharge(ep->obj.fabric->user, FIDFD_RES_LINGERING);
	fidfd_ep_set_state(ep, FIDFD_EP_FINISHED);
	fidfd_obj_put(&ep->obj);
}

/* With another transport left, the endpoint loses at most this one's peers. */
static void fidfd_ep_lose_xprt(struct fidfd_ep *ep, struct fidfd_xprt *xprt)
{
	if (ep->proto.conns.xprts->next) {
		fidfd_ep_cut(ep, xprt, -ENODEV);
		return;
	}
	if (!fidfd_proto_is_closed(&ep->proto))
		fidfd_ep_begin_quiesce(ep, FIDFD_EP_DEAD);
	fidfd_ep_cut(ep, NULL, -ENODEV);
}

/* Follows port events. Closes a context whose device is going, once its paths are down. */
static void fidfd_ep_follow_devices(struct fidfd_ep *ep)
{
	struct fidfd_xprt *xprts = ep->proto.conns.xprts, *xprt;

	for (xprt = xprts; xprt; xprt = xprt->next) {
		if (unlikely(READ_ONCE(xprt->port_changed))) {
			/* The barrier orders this before we look at the ports. */
			smp_store_mb(xprt->port_changed, false);
			fidfd_failover_ports_changed(&ep->proto.conns);
		}
		if (likely(!READ_ONCE(xprt->evicted)) || !xprt->is_open)
			continue;
		if (!xprt->cut)
			fidfd_ep_lose_xprt(ep, xprt);
		xprt->cut = true;
		/* An only one is closed when the endpoint winds down. */
		if (!xprt->paths && xprts->next)
			fidfd_xprt_close(xprt);
	}
}

static void fidfd_ep_work(struct fidfd_work *work)
{
	struct fidfd_ep *ep =
		container_of(work, struct fidfd_ep, proto.conns.work);
	struct fidfd_proto *proto = &ep->proto;

	fidfd_ep_follow_devices(ep);
	fidfd_credit_resume(proto);
	if (ep->ops->run)
		ep->ops->run(&proto->conns);
	if (proto->conns.quiesced)
		fidfd_ep_wind_down(ep);
}

static void fidfd_ep_tick_work(struct fidfd_work *work)
{
	struct fidfd_ep *ep = container_of(work, struct fidfd_ep, tick_work);
	struct fidfd_proto *proto = &ep->proto;
	struct fidfd_conns *conns = &proto->conns;
	struct fidfd_xprt *xprt;

	if (conns->quiesced && fidfd_ep_has_lingered(ep))
		fidfd_ep_cut(ep, NULL, -ETIMEDOUT);
	fidfd_conns_tick(conns);
	if (ep->ops->tick)
		ep->ops->tick(conns);
	fidfd_proto_tick(proto);

	for (xprt = conns->xprts; xprt; xprt = xprt->next)
		if (xprt->ops->trim &&
		    ep->last_zero_copy == proto->stats.zero_copy_bytes)
			xprt->ops->trim(xprt);
	ep->last_zero_copy = proto->stats.zero_copy_bytes;
	mod_timer(&ep->tick, jiffies + fidfd_tick(ep->obj.domain));
}

static void fidfd_ep_tick(struct timer_list *timer)
{
	struct fidfd_ep *ep = container_of(timer, struct fidfd_ep, tick);

	fidfd_progress_schedule(fidfd_ep_progress(ep), &ep->tick_work);
}

static void fidfd_ep_notify(struct fidfd_xprt *xprt)
{
	fidfd_conns_schedule(xprt->owner);
}

/**
 * fidfd_ep_init_work() - set up an endpoint's work items and its timer
 * @ep: a new endpoint, with its transport contexts if it has any
 *
 * Context: No lock.
 */
void fidfd_ep_init_work(struct fidfd_ep *ep)
{
	struct fidfd_conns *conns = &ep->proto.conns;
	struct fidfd_xprt *xprt;

	fidfd_work_init(&conns->work, fidfd_ep_work);
	fidfd_work_init(&ep->tick_work, fidfd_ep_tick_work);
	timer_setup(&ep->tick, fidfd_ep_tick, 0);
	for (xprt = conns->xprts; xprt; xprt = xprt->next)
		xprt->notify = fidfd_ep_notify;
}

/* Makes it unreachable. Unbinding waits for handlers, so not under the lock. */
static void fidfd_ep_withdraw(struct fidfd_ep *ep)
{
	if (ep->ops->take_requests)
		ep->ops->take_requests(&ep->proto.conns, false);
	if (ep->listener)
		fidfd_listener_unbind(ep->listener);
	if (ep->ops->withdraw)
		ep->ops->withdraw(ep);
}

/**
 * fidfd_ep_hangup() - the domain has lost its device or its address space
 * @obj: the endpoint
 *
 * Context: The domain's lock. Takes the setup lock and the progress lock.
 */
void fidfd_ep_hangup(struct fidfd_obj *obj)
{
	struct fidfd_ep *ep = to_ep(obj);

	mutex_lock(&ep->setup);
	if (fidfd_ep_state(ep) < FIDFD_EP_CLOSED) {
		fidfd_ep_withdraw(ep);
		fidfd_ep_quiesce(ep, FIDFD_EP_DEAD, true);
	}
	mutex_unlock(&ep->setup);
}

/* Its connections may go on for a while, if its user is within the limit. */
static void fidfd_ep_linger(struct fidfd_ep *ep)
{
	if (fidfd_user_charge(ep->obj.fabric->user, FIDFD_RES_LINGERING)) {
		fidfd_ep_set_state(ep, FIDFD_EP_ABORTING);
		fidfd_ep_cut(ep, NULL, -ECANCELED);
	} else {
		fidfd_ep_set_state(ep, FIDFD_EP_LINGERING);
	}
	fidfd_conns_schedule(&ep->proto.conns);
}

/*
 * Closing and lingering must not wait for a cgroup's quota, so the closer takes
 * over. The worker may have been throttled with the progress lock held.
 */
static void fidfd_ep_leave_worker(struct fidfd_ep *ep)
{
	struct fidfd_watch *watch = &ep->obj.domain->workers->watch;
	struct fidfd_progress *progress = fidfd_ep_progress(ep);

	if (!ep->shared_rx)
		fidfd_progress_close(progress);
	fidfd_watch_unthrottle(watch);
	fidfd_progress_lock(progress);
	fidfd_watch_throttle(watch);
	fidfd_progress_unlock(progress);
}

/**
 * fidfd_ep_retire() - close an endpoint
 * @obj: the endpoint, which has lost its last use
 *
 * Context: No lock. Takes the setup lock and the progress lock.
 */
void fidfd_ep_retire(struct fidfd_obj *obj)
{
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_progress *progress;

	mutex_lock(&ep->setup);
	progress = fidfd_ep_progress(ep);
	fidfd_ep_leave_worker(ep);
	fidfd_ep_withdraw(ep);
	/* The fd still has its use unless the program called FIDFD_CLOSE. */
	fidfd_ep_quiesce(ep, FIDFD_EP_CLOSED, obj->file_use);
	mutex_unlock(&ep->setup);

	fidfd_ep_unbind(ep);

	fidfd_progress_lock(progress);
	if (ep->proto.own_rx)
		fidfd_progress_cancel(progress, &ep->proto.own_rx->work);
	if (fidfd_ep_is_running(ep))
		fidfd_ep_linger(ep);
	else
		fidfd_ep_set_state(ep, FIDFD_EP_FINISHED);
	fidfd_progress_unlock(progress);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An endpoint's state, its name, and enabling it. These are the steps that every
 * kind shares; each calls the kind's own part through struct fidfd_ep_ops.
 */
#include <linux/moduleparam.h>

#include "ep/ep.h"
#include "proto/access.h"
#include "proto/rx.h"

static unsigned int linger = 5;
module_param(linger, uint, 0644);
MODULE_PARM_DESC(
	linger,
	"Seconds for which a closed endpoint waits for its next transmit to finish (default 5)");

static u64 fidfd_ep_finished(const struct fidfd_ep *ep)
{
	return ep->proto.stats.sent + ep->proto.stats.rma;
}

static void fidfd_ep_restart_linger(struct fidfd_ep *ep)
{
	ep->linger_until = jiffies + min(READ_ONCE(linger), 3600U) * HZ;
	ep->last_finished = fidfd_ep_finished(ep);
}

/**
 * fidfd_ep_has_lingered() - whether a quiesced endpoint has waited long enough
 * @ep: the endpoint
 *
 * Each finished transmit starts the wait again: a slow link or a slow receiver is
 * no reason to cut what is still moving. So does an outage, for up to peer_timeout.
 *
 * Context: The progress lock, once for each tick.
 * Return: True if its connections are to be cut.
 */
bool fidfd_ep_has_lingered(struct fidfd_ep *ep)
{
	if (ep->last_finished != fidfd_ep_finished(ep)) {
		ep->outage_ticks = 0;
		fidfd_ep_restart_linger(ep);
	} else if (ep->outage_ticks < FIDFD_TIMEOUT_TICKS &&
		   fidfd_conns_in_outage(&ep->proto.conns)) {
		ep->outage_ticks++;
		fidfd_ep_restart_linger(ep);
	}
	return time_after_eq(jiffies, ep->linger_until);
}

/**
 * fidfd_ep_set_state() - move an endpoint on, and wake its pollers
 * @ep: the endpoint
 * @state: not below the present one
 *
 * Context: The progress lock.
 */
void fidfd_ep_set_state(struct fidfd_ep *ep, enum fidfd_ep_state state)
{
	struct fidfd_proto *proto = &ep->proto;

	fidfd_proto_assert_locked(proto);
	if (WARN_ON_ONCE(state < proto->state))
		return;
	if (state >= FIDFD_EP_SHUT_DOWN && !proto->conns.quiesced) {
		proto->conns.quiesced = true;
		fidfd_ep_restart_linger(ep);
	}
	WRITE_ONCE(proto->state, state);
	if (state == FIDFD_EP_READY)
		wake_up_poll(&proto->wait, EPOLLOUT | EPOLLWRNORM);
	else if (state >= FIDFD_EP_SHUT_DOWN)
		wake_up_all(&proto->wait);
}

/**
 * fidfd_ep_set_listener() - set up what holds the name of a new endpoint
 * @ep: the endpoint
 * @listener: part of it
 * @service: what that may listen for
 *
 * Context: The kind's ->init().
 */
void fidfd_ep_set_listener(struct fidfd_ep *ep, struct fidfd_listener *listener,
			   enum fidfd_service service)
{
	fidfd_listener_init(listener, service, ep->obj.fabric->net,
			    ep->obj.domain->local);
	listener->xprts = ep->proto.conns.xprts;
	listener->persists = ep->obj.domain->rails &&
			     service == FIDFD_SERVICE_RDM;
	ep->listener = listener;
}

/**
 * fidfd_ep_set_name() - reserve an address, in place of any name that it has
 * @ep: the endpoint
 * @addr: one that its domain can have; a port of zero asks for any
 *
 * Context: The setup lock.
 * Return: 0, -EBADFD if it may not take a name now, or the transport's error.
 */
int fidfd_ep_set_name(struct fidfd_ep *ep, const struct fidfd_addr *addr)
{
	struct fidfd_identity *self = &ep->proto.conns.self;
	struct fidfd_listener *listener = ep->listener;
	int err = fidfd_ep_check_alive(ep);

	lockdep_assert_held(&ep->setup);
	if (err)
		return err;
	if (!listener || (ep->ops->may_rename && !ep->ops->may_rename(ep)))
		return -EBADFD;

	err = fidfd_listener_bind(listener, addr, ep->obj.domain);
	fidfd_identity_renew(self);
	fidfd_listener_name(listener, &self->addr);
	return err;
}

/**
 * fidfd_ep_listen() - the ->prepare() of the kinds that peers reach by name
 * @ep: an endpoint with a listener
 *
 * Context: The setup lock.
 * Return: 0, -EDESTADDRREQ if it has no name, or the transport's error.
 */
int fidfd_ep_listen(struct fidfd_ep *ep)
{
	return fidfd_listener_listen(ep->listener, ep->tos);
}

/* Endpoints that share a receive context share its progress context as well. */
static int fidfd_ep_choose_rx(struct fidfd_ep *ep)
{
	struct fidfd_proto *proto = &ep->proto;
	struct fidfd_progress *own = proto->conns.progress;

	if (ep->shared_rx) {
		proto->conns.progress =
			fidfd_progress_get(fidfd_ep_progress(ep->shared_rx));
		fidfd_progress_put(own);
	} else if (!proto->own_rx && (ep->ops->traits & FIDFD_TRAIT_RECEIVES)) {
		proto->own_rx = fidfd_rx_create(proto, ep->rx_depth,
						ep->min_multi_recv);
		if (!proto->own_rx)
			return -ENOMEM;
	}
	return 0;
}

static int fidfd_ep_open_xprts(struct fidfd_ep *ep, struct fidfd_xprt *xprts)
{
	struct fidfd_xprt *xprt;
	int err;

	for (xprt = xprts; xprt; xprt = xprt->next) {
		xprt->progress = fidfd_ep_progress(ep);
		xprt->tos = ep->tos;
		xprt->grants = fidfd_access_grants(&ep->proto);
	}
	err = fidfd_xprts_open(xprts);
	if (err)
		return err;
	err = ep->ops->start ? ep->ops->start(ep) : 0;
	if (err)
		fidfd_xprts_close(xprts);
	ep->proto.conns.xprts_open = !err;
	return err;
}

static int fidfd_ep_start(struct fidfd_ep *ep)
{
	struct fidfd_proto *proto = &ep->proto;
	struct fidfd_xprt *xprts = proto->conns.xprts;
	int err = xprts ? fidfd_ep_open_xprts(ep, xprts) : 0;

	if (err) {
		/* A transport may have scheduled it. */
		fidfd_progress_cancel(proto->conns.progress,
				      &proto->conns.work);
		return err;
	}

	proto->rx = ep->shared_rx ? ep->shared_rx->proto.own_rx : proto->own_rx;
	if (xprts) {
		if (proto->rx)
			list_add_tail(&proto->rx_node, &proto->rx->protos);
		/* Dropped when it reaches FIDFD_EP_FINISHED. */
		fidfd_obj_get(&ep->obj);
		mod_timer(&ep->tick, jiffies + fidfd_tick(ep->obj.domain));
	}
	if (!proto->connected)
		fidfd_ep_set_state(ep, FIDFD_EP_READY);
	/* Pairs with the acquire in fidfd_ep_enabled(). */
	smp_store_release(&ep->enabled, true);
	return 0;
}

/**
 * fidfd_ep_enable() - fix an endpoint's bindings, and let it take operations
 * @ep: the endpoint; nothing happens if it is enabled already
 *
 * Context: The setup lock. Takes the progress lock.
 * Return: 0, or a negative errno, after which it may be tried again.
 */
int fidfd_ep_enable(struct fidfd_ep *ep)
{
	struct fidfd_proto *proto = &ep->proto;
	int err = fidfd_ep_check_alive(ep);

	lockdep_assert_held(&ep->setup);
	if (err || ep->enabled)
		return err;
	err = ep->ops->prepare ? ep->ops->prepare(ep) : 0;
	err = err ?: fidfd_ep_choose_rx(ep);
	if (err)
		return err;

	fidfd_progress_lock(proto->conns.progress);
	err = fidfd_ep_start(ep);
	fidfd_progress_unlock(proto->conns.progress);
	if (err)
		return err;

	if (ep->shared_rx || memchr_inv(proto->cntr, 0, sizeof(proto->cntr)))
		WRITE_ONCE(proto->conns.progress->watched, true);
	if (!ep->shared_rx)
		fidfd_progress_set_cqs(proto->conns.progress, proto->rx_cq,
				       proto->tx_cq);
	if (ep->ops->take_requests)
		ep->ops->take_requests(&proto->conns, true);
	return 0;
}

/**
 * fidfd_ep_read_ring() - post the receives that wait in an endpoint's ring
 * @ep: the endpoint, enabled or not
 *
 * Context: Takes the progress lock.
 */
void fidfd_ep_read_ring(struct fidfd_ep *ep)
{
	if (!fidfd_ep_enabled(ep))
		return;
	fidfd_progress_lock(fidfd_ep_progress(ep));
	if (ep->proto.rx)
		fidfd_rx_read_ring(ep->proto.rx);
	fidfd_progress_unlock(fidfd_ep_progress(ep));
}

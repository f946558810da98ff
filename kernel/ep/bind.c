// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Binding an endpoint to its CQs, counters, EQ, shared contexts and address
 * vector. An object that is bound in several roles has one use for each.
 */
#include "ep/bind.h"
#include "ep/ep.h"

#define FIDFD_BIND_DIRECTIONS (FIDFD_BIND_SEND | FIDFD_BIND_RECV)
#define FIDFD_BIND_ROLES (BIT(FIDFD_ROLES) - 1)

static int fidfd_ep_bind_cq(struct fidfd_ep *ep, struct fidfd_obj *obj,
			    u32 flags)
{
	struct fidfd_proto *proto = &ep->proto;

	if (!(flags & FIDFD_BIND_DIRECTIONS) ||
	    (flags & ~(FIDFD_BIND_DIRECTIONS | FIDFD_BIND_SELECTIVE)))
		return -EINVAL;
	if (((flags & FIDFD_BIND_SEND) && proto->tx_cq) ||
	    ((flags & FIDFD_BIND_RECV) && proto->rx_cq))
		return -EEXIST;

	if (flags & FIDFD_BIND_SEND) {
		fidfd_obj_use_again(obj);
		proto->tx_cq = fidfd_to_cq(obj);
	}
	if (flags & FIDFD_BIND_RECV) {
		fidfd_obj_use_again(obj);
		proto->rx_cq = fidfd_to_cq(obj);
	}
	if (flags & FIDFD_BIND_SELECTIVE)
		proto->selective |= flags & FIDFD_BIND_DIRECTIONS;
	return 0;
}

static int fidfd_ep_bind_cntr(struct fidfd_ep *ep, struct fidfd_obj *obj,
			      unsigned long roles)
{
	struct fidfd_proto *proto = &ep->proto;
	unsigned int role;

	if (!roles || (roles & ~FIDFD_BIND_ROLES))
		return -EINVAL;
	for_each_set_bit(role, &roles, FIDFD_ROLES)
		if (proto->cntr[role])
			return -EEXIST;
	/* Peers may by now access pinned regions in a way that nothing counts. */
	if (ep->enabled && ep->obj.domain->pins_regions &&
	    (roles & (FIDFD_BIND_REMOTE_READ | FIDFD_BIND_REMOTE_WRITE)))
		return -EBADFD;

	fidfd_progress_lock(fidfd_ep_progress(ep));
	for_each_set_bit(role, &roles, FIDFD_ROLES) {
		fidfd_obj_use_again(obj);
		proto->cntr[role] = fidfd_to_cntr(obj);
	}
	fidfd_progress_unlock(fidfd_ep_progress(ep));
	if (ep->enabled)
		WRITE_ONCE(fidfd_ep_progress(ep)->watched, true);
	return 0;
}

static int fidfd_ep_bind_shared(struct fidfd_ep *ep, struct fidfd_ep *shared,
				u32 flags)
{
	struct fidfd_ep **slot;

	if (flags & ~(FIDFD_BIND_REMOTE_READ | FIDFD_BIND_REMOTE_WRITE))
		return -EINVAL;
	if (shared->ops->type == FIDFD_EP_SHARED_TX && !flags)
		slot = &ep->shared_tx;
	else if (shared->ops->type == FIDFD_EP_SHARED_RX)
		slot = &ep->shared_rx;
	else
		return -EINVAL;
	if (!(ep->ops->traits & FIDFD_TRAIT_BINDS_SHARED))
		return -EINVAL;
	if (*slot)
		return -EEXIST;
	fidfd_obj_use_again(&shared->obj);
	*slot = shared;
	if (flags & FIDFD_BIND_REMOTE_READ)
		ep->proto.flags &= ~FIDFD_EP_REMOTE_READ;
	if (flags & FIDFD_BIND_REMOTE_WRITE)
		ep->proto.flags &= ~FIDFD_EP_REMOTE_WRITE;
	if (slot == &ep->shared_tx && shared->tos >= 0)
		ep->tos = shared->tos;
	return 0;
}

/* Receives in the ring may name their source by an index that is about to go. */
static void fidfd_ep_before_av_remove(struct fidfd_av_watch *watch)
{
	struct fidfd_ep *ep = container_of(watch, struct fidfd_ep, av_watch);

	if (ep->ops->read_rings)
		ep->ops->read_rings(ep);
	else
		fidfd_ep_read_ring(ep);
}

static int fidfd_ep_bind_av(struct fidfd_ep *ep, u32 handle)
{
	struct fidfd_av *av;

	if (!(ep->ops->traits & FIDFD_TRAIT_BINDS_AV))
		return -EINVAL;
	if (ep->av)
		return -EEXIST;
	if (ep->enabled && !(ep->ops->traits & FIDFD_TRAIT_BINDS_AV_LATE))
		return -EBADFD;
	ep->av_watch.before_remove = fidfd_ep_before_av_remove;
	av = fidfd_av_bind(ep->obj.domain, handle, &ep->av_watch);
	if (IS_ERR(av))
		return PTR_ERR(av);
	ep->av = av;
	/* Pairs with the acquire in fidfd_proto_av(). */
	smp_store_release(&ep->proto.av, fidfd_av_view(av));
	return 0;
}

/* Takes over the caller's use of *@obj, and leaves there the old EQ or NULL. */
static void fidfd_ep_bind_eq(struct fidfd_ep *ep, struct fidfd_obj **obj)
{
	struct fidfd_eq *eq = fidfd_to_eq(*obj);

	fidfd_progress_lock(fidfd_ep_progress(ep));
	swap(ep->eq, eq);
	fidfd_progress_unlock(fidfd_ep_progress(ep));
	if (eq && eq != ep->eq)
		fidfd_eq_purge(eq, ep);
	*obj = fidfd_queue_obj(eq);
}

static int fidfd_ep_bind_obj(struct fidfd_ep *ep, struct fidfd_obj **obj,
			     u32 flags)
{
	enum fidfd_kind kind = (*obj)->class->kind;

	if (flags && kind == FIDFD_KIND_EQ)
		return -EINVAL;
	if (kind == FIDFD_KIND_EQ) {
		fidfd_ep_bind_eq(ep, obj);
		return 0;
	}
	if (kind == FIDFD_KIND_CNTR)
		return fidfd_ep_bind_cntr(ep, *obj, flags);
	if (ep->enabled)
		return -EBADFD;
	if (kind == FIDFD_KIND_CQ)
		return fidfd_ep_bind_cq(ep, *obj, flags);
	return fidfd_ep_bind_shared(ep, to_ep(*obj), flags);
}

/**
 * fidfd_ep_bind() - handle FIDFD_EP_BIND
 * @obj: the endpoint
 * @arg: a struct fidfd_ep_bind
 *
 * Once the endpoint is enabled, no CQ or shared context can be bound, and
 * an address vector only to some kinds.
 *
 * Context: An ioctl. Takes the endpoint's setup lock.
 * Return: 0, or a negative errno.
 */
long fidfd_ep_bind(struct fidfd_obj *obj, void *arg)
{
	const unsigned int kinds = BIT(FIDFD_KIND_EQ) | BIT(FIDFD_KIND_CQ) |
				   BIT(FIDFD_KIND_CNTR) | BIT(FIDFD_KIND_EP);
	const struct fidfd_ep_bind *cmd = arg;
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_obj *bound = NULL;
	int err;

	if (cmd->flags & ~(FIDFD_BIND_ROLES | FIDFD_BIND_SELECTIVE))
		return -EOPNOTSUPP;
	if (cmd->fd == -1 ? cmd->flags : cmd->av)
		return -EINVAL;
	if (cmd->fd != -1) {
		bound = fidfd_obj_from_fd(cmd->fd, kinds, obj);
		if (IS_ERR(bound))
			return PTR_ERR(bound);
	}

	mutex_lock(&ep->setup);
	err = fidfd_ep_check_alive(ep);
	if (!err && bound)
		err = fidfd_ep_bind_obj(ep, &bound, cmd->flags);
	else if (!err)
		err = fidfd_ep_bind_av(ep, cmd->av);
	mutex_unlock(&ep->setup);

	if (bound)
		fidfd_obj_unuse(bound);
	return err;
}

/**
 * fidfd_ep_unbind() - drop all of an endpoint's bindings
 * @ep: an endpoint that is closed and quiesced, and so reports nothing more
 *
 * Its entries that still wait for room in a CQ, and its events, are purged.
 *
 * Context: Takes the progress lock.
 */
void fidfd_ep_unbind(struct fidfd_ep *ep)
{
	struct fidfd_proto *proto = &ep->proto;
	struct fidfd_progress *progress = fidfd_ep_progress(ep);
	struct fidfd_obj *bound[FIDFD_ROLES + 5];
	unsigned int role, n = 0;
	struct fidfd_av *av;

	if (!ep->shared_rx)
		fidfd_progress_set_cqs(progress, NULL, NULL);

	fidfd_progress_lock(progress);
	if (proto->tx_cq)
		fidfd_cq_purge(proto->tx_cq, proto);
	if (proto->rx_cq)
		fidfd_cq_purge(proto->rx_cq, proto);
	if (ep->eq)
		fidfd_eq_purge(ep->eq, ep);
	list_del_init(&proto->rx_node);
	proto->rx = NULL;

	bound[n++] = fidfd_queue_obj(proto->tx_cq);
	bound[n++] = fidfd_queue_obj(proto->rx_cq);
	bound[n++] = fidfd_queue_obj(ep->eq);
	for (role = 0; role < FIDFD_ROLES; role++)
		bound[n++] = fidfd_queue_obj(proto->cntr[role]);
	bound[n++] = ep->shared_tx ? &ep->shared_tx->obj : NULL;
	bound[n++] = ep->shared_rx ? &ep->shared_rx->obj : NULL;
	av = ep->av;

	proto->tx_cq = NULL;
	proto->rx_cq = NULL;
	ep->eq = NULL;
	memset(proto->cntr, 0, sizeof(proto->cntr));
	ep->shared_tx = NULL;
	ep->shared_rx = NULL;
	ep->av = NULL;
	proto->av = NULL;
	fidfd_progress_unlock(progress);

	if (ep->ops->unbind)
		ep->ops->unbind(ep);
	if (av)
		fidfd_av_unbind(av, &ep->av_watch);
	while (n--)
		if (bound[n])
			fidfd_obj_unuse(bound[n]);
}

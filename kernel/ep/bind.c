// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What an endpoint is bound to. Each role holds a use of its own. */
#include "ep/bind.h"
#include "ep/ep.h"

#define FIDFD_BIND_DIRECTIONS (FIDFD_BIND_SEND | FIDFD_BIND_RECV)
#define FIDFD_BIND_ROLES (BIT(FIDFD_ROLES) - 1)

static int fidfd_ep_bind_cq(struct fidfd_ep *ep, struct fidfd_obj *obj,
			    u32 flags)
{
	if (!(flags & FIDFD_BIND_DIRECTIONS) ||
	    (flags & ~(FIDFD_BIND_DIRECTIONS | FIDFD_BIND_SELECTIVE)))
		return -EINVAL;
	if (((flags & FIDFD_BIND_SEND) && ep->proto.tx_cq) ||
	    ((flags & FIDFD_BIND_RECV) && ep->proto.rx_cq))
		return -EEXIST;

	if (flags & FIDFD_BIND_SEND) {
		fidfd_obj_use_again(obj);
		ep->proto.tx_cq = fidfd_to_cq(obj);
	}
	if (flags & FIDFD_BIND_RECV) {
		fidfd_obj_use_again(obj);
		ep->proto.rx_cq = fidfd_to_cq(obj);
	}
	if (flags & FIDFD_BIND_SELECTIVE)
		ep->proto.selective |= flags & FIDFD_BIND_DIRECTIONS;
	return 0;
}

static int fidfd_ep_bind_cntr(struct fidfd_ep *ep, struct fidfd_obj *obj,
			      unsigned long roles)
{
	unsigned int role;

	if (!roles || (roles & ~FIDFD_BIND_ROLES))
		return -EINVAL;
	for_each_set_bit(role, &roles, FIDFD_ROLES)
		if (ep->proto.cntr[role])
			return -EEXIST;
	for_each_set_bit(role, &roles, FIDFD_ROLES) {
		fidfd_obj_use_again(obj);
		ep->proto.cntr[role] = fidfd_to_cntr(obj);
	}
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

/* A receive in the ring names its source by an index that is about to go. */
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

/* Trades *@obj, and the caller's use of it, for the EQ before. */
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
	if (ep->enabled)
		return -EBADFD;
	if (kind == FIDFD_KIND_CQ)
		return fidfd_ep_bind_cq(ep, *obj, flags);
	if (kind == FIDFD_KIND_CNTR)
		return fidfd_ep_bind_cntr(ep, *obj, flags);
	return fidfd_ep_bind_shared(ep, to_ep(*obj), flags);
}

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

/* The endpoint is closed and has halted, so it reports nothing more. */
void fidfd_ep_unbind(struct fidfd_ep *ep)
{
	struct fidfd_progress *progress = fidfd_ep_progress(ep);
	struct fidfd_obj *bound[FIDFD_ROLES + 5];
	unsigned int role, n = 0;
	struct fidfd_av *av;

	if (!ep->shared_rx)
		fidfd_progress_set_cqs(progress, NULL, NULL);

	fidfd_progress_lock(progress);
	if (ep->proto.tx_cq)
		fidfd_cq_purge(ep->proto.tx_cq, &ep->proto);
	if (ep->proto.rx_cq)
		fidfd_cq_purge(ep->proto.rx_cq, &ep->proto);
	if (ep->eq)
		fidfd_eq_purge(ep->eq, ep);
	list_del_init(&ep->proto.rx_node);
	ep->proto.rx = NULL;

	bound[n++] = fidfd_queue_obj(ep->proto.tx_cq);
	bound[n++] = fidfd_queue_obj(ep->proto.rx_cq);
	bound[n++] = fidfd_queue_obj(ep->eq);
	for (role = 0; role < FIDFD_ROLES; role++)
		bound[n++] = fidfd_queue_obj(ep->proto.cntr[role]);
	bound[n++] = ep->shared_tx ? &ep->shared_tx->obj : NULL;
	bound[n++] = ep->shared_rx ? &ep->shared_rx->obj : NULL;
	av = ep->av;

	ep->proto.tx_cq = NULL;
	ep->proto.rx_cq = NULL;
	ep->eq = NULL;
	memset(ep->proto.cntr, 0, sizeof(ep->proto.cntr));
	ep->shared_tx = NULL;
	ep->shared_rx = NULL;
	ep->av = NULL;
	ep->proto.av = NULL;
	fidfd_progress_unlock(progress);

	if (ep->ops->unbind)
		ep->ops->unbind(ep);
	if (av)
		fidfd_av_unbind(av, &ep->av_watch);
	while (n--)
		if (bound[n])
			fidfd_obj_unuse(bound[n]);
}

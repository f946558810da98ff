// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An endpoint once endpoint_open.c has made it: bindings, enabling, default
 * flags, aliases and options. Its ops tables point to cm.c for connections, and
 * to msg.c, rma.c and atomic.c for transfers.
 */
#include <rdma/fi_collective.h>

#include "info.h"
#include "post.h"

#define CQ_BIND_FLAGS (FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)
#define CNTR_BIND_FLAGS FIDFD_MODIFIERS

static const struct fidfd_class ep_class;

static int ep_bind_call(int ep_fd, int fd, uint32_t av, uint32_t flags)
{
	return fidfd_cmd(ep_fd, FIDFD_EP_BIND, fidfd_ep_bind, .flags = flags,
			 .fd = fd, .av = av);
}

/**
 * fidfd_ep_bind_eq() - bind an EQ to an endpoint or a listener
 * @ep_fd: its fd
 * @eq: the EQ
 * @flags: must be zero
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_ep_bind_eq(int ep_fd, struct fidfd_object *eq, uint64_t flags)
{
	if (eq->fid.fclass != FI_CLASS_EQ)
		return -FI_EINVAL;
	return flags ? -FI_EBADFLAGS : ep_bind_call(ep_fd, eq->fd, 0, 0);
}

static uint32_t bind_flags(uint64_t flags)
{
	return fidfd_flag(flags, FI_SEND, FIDFD_BIND_SEND) |
	       fidfd_flag(flags, FI_RECV, FIDFD_BIND_RECV) |
	       fidfd_flag(flags, FI_READ, FIDFD_BIND_READ) |
	       fidfd_flag(flags, FI_WRITE, FIDFD_BIND_WRITE) |
	       fidfd_flag(flags, FI_REMOTE_READ, FIDFD_BIND_REMOTE_READ) |
	       fidfd_flag(flags, FI_REMOTE_WRITE, FIDFD_BIND_REMOTE_WRITE) |
	       fidfd_flag(flags, FI_SELECTIVE_COMPLETION, FIDFD_BIND_SELECTIVE);
}

/* Binds a CQ or a counter. */
static int ep_bind_cq_or_cntr(struct fidfd_ep *ep, int fd, uint64_t flags,
			      uint64_t allowed)
{
	int ret;

	if (flags & ~allowed)
		return -FI_EBADFLAGS;
	/* Some programs compute the flags, and pass 0 if the object has no use. */
	if (!(flags & CNTR_BIND_FLAGS))
		return 0;

	ret = ep_bind_call(ep->view.fd, fd, 0, bind_flags(flags));
	if (!ret)
		ep->reported |=
			fidfd_flag(flags, FIDFD_TX_MODIFIERS, FI_TRANSMIT) |
			(flags & FI_RECV);
	return ret;
}

/* A direction that already has @cq, bound in the same way, is left as it is. */
static int ep_bind_cq(struct fidfd_ep *ep, struct fidfd_object *cq,
		      uint64_t flags)
{
	uint64_t selective = fidfd_flag(flags, FI_SELECTIVE_COMPLETION,
					FI_TRANSMIT | FI_RECV);
	uint64_t same = (ep->tx_cq == cq ? FI_TRANSMIT : 0) |
			(ep->rx_cq == cq ? FI_RECV : 0);
	int ret;

	flags &= ~(same & ~(selective ^ ep->selective));
	ret = ep_bind_cq_or_cntr(ep, cq->fd, flags, CQ_BIND_FLAGS);
	if (ret)
		return ret;
	if (flags & FI_TRANSMIT)
		ep->tx_cq = cq;
	if (flags & FI_RECV)
		ep->rx_cq = cq;
	ep->selective |= flags & selective;
	return 0;
}

static int ep_bind_av(struct fidfd_ep *ep, struct fidfd_object *av)
{
	int ret;

	/* An address vector's handle is valid only in its own domain. */
	if (av->parent != &ep->domain->obj)
		return -FI_EINVAL;
	/* Code that serves every type of endpoint binds one to all of them. */
	if (fidfd_ep_is_connected(ep))
		return 0;
	ret = ep_bind_call(ep->view.fd, -1, fidfd_av_handle(av), 0);
	ep->has_av |= !ret;
	return ret;
}

/* The endpoint loses the remote rights that the shared context does not have. */
static int ep_bind_shared_rx(struct fidfd_ep *ep, struct fidfd_ep *shared)
{
	uint64_t excess = ep->caps & ~shared->caps & FIDFD_REMOTE_CAPS;
	int ret = ep_bind_call(ep->view.fd, shared->view.fd, 0,
			       bind_flags(excess));

	ep->has_shared_rx |= !ret;
	return ret;
}

static int ep_bind(struct fidfd_object *obj, struct fidfd_object *other,
		   uint64_t flags)
{
	struct fidfd_ep *ep = to_ep(obj);
	int fd = ep->view.fd, ret;

	switch (other->fid.fclass) {
	case FI_CLASS_CQ:
		return ep_bind_cq(ep, other, flags);
	case FI_CLASS_CNTR:
		return ep_bind_cq_or_cntr(ep, other->fd, flags,
					  CNTR_BIND_FLAGS);
	case FI_CLASS_AV:
		return flags ? -FI_EBADFLAGS : ep_bind_av(ep, other);
	case FI_CLASS_STX_CTX:
		if (flags)
			return -FI_EBADFLAGS;
		/* It has nothing to give by then, and so may be closed first. */
		if (ep->enabled && to_ep(other)->domain == ep->domain)
			return 0;
		return ep_bind_call(fd, other->fd, 0, 0);
	case FI_CLASS_SRX_CTX:
		return flags ? -FI_EBADFLAGS :
			       ep_bind_shared_rx(ep, to_ep(other));
	default:
		ret = fidfd_ep_bind_eq(fd, other, flags);
		ep->has_eq |= !ret;
		return ret;
	}
}

/**
 * fidfd_ep_check_bindings() - check that an endpoint has what it needs to be
 *	enabled
 * @ep: the endpoint
 *
 * Context: Takes no lock; the program must not configure @ep from two threads.
 * Return: 0, -FI_ENOAV or -FI_ENOCQ. A program may use only one direction, but with
 * no CQ or counter for either, it has forgotten them.
 */
int fidfd_ep_check_bindings(struct fidfd_ep *ep)
{
	uint64_t needed =
		fidfd_flag(ep->caps, FIDFD_TX_MODIFIERS, FI_TRANSMIT) |
		(ep->caps & FI_RECV);

	/* It is meant to receive, and nothing else would report that. */
	if (ep->has_shared_rx && needed & ~ep->reported & FI_RECV)
		return -FI_ENOCQ;

	switch (ep->type) {
	case FIDFD_EP_RDM:
	case FIDFD_EP_DGRAM:
		if ((!needed || needed & ep->reported) && !ep->has_av)
			return -FI_ENOAV;
		break;
	case FIDFD_EP_MSG:
	case FIDFD_EP_VERBS:
		break;
	case FIDFD_EP_TX_CONTEXT:
		needed &= FI_TRANSMIT;
		break;
	case FIDFD_EP_RX_CONTEXT:
		needed &= FI_RECV;
		break;
	default:
		return 0;
	}
	return !needed || needed & ep->reported ? 0 : -FI_ENOCQ;
}

/**
 * fidfd_ep_map_ring() - map the receive ring, if the endpoint can use one
 * @ep: the endpoint
 *
 * Context: Other threads may post meanwhile, but not configure @ep. Without the
 * ring, receives go by ioctl, so a failure is no error.
 */
void fidfd_ep_map_ring(struct fidfd_ep *ep)
{
	if (ep->ring || ep->has_shared_rx || !(ep->caps & FI_RECV))
		return;
	if (ep->type == FIDFD_EP_SCALABLE || ep->type == FIDFD_EP_TX_CONTEXT ||
	    ep->type == FIDFD_EP_VERBS)
		return;
	/*
	 * FI_FIDFD_STRICT_SIZE needs the ioctl, since the ring accepts receives
	 * beyond rx_attr.size.
	 */
	if (ep->domain->fabric->params.strict_size)
		return;

	/* Pairs with the acquire in fidfd_ring_post(). */
	store_release(&ep->ring,
		      fidfd_object_map(&ep->view.obj, sizeof(*ep->ring),
				       FIDFD_MMAP_USER));
}

static int ep_enable(struct fidfd_ep *ep)
{
	int ret = fidfd_ep_check_bindings(ep);

	if (!ret)
		ret = fidfd_cmd(ep->view.fd, FIDFD_EP_ENABLE, fidfd_plain);
	if (ret)
		return ret;
	ep->enabled = true;
	fidfd_ep_map_ring(ep);
	return 0;
}

/**
 * fidfd_ep_set_flags() - set the flags of the calls that take none
 * @view: an endpoint or an alias
 * @tx_op_flags: for transmits
 * @rx_op_flags: for receives
 *
 * Context: Takes no lock; no thread may be posting on @view.
 */
void fidfd_ep_set_flags(struct fidfd_ep_view *view, uint64_t tx_op_flags,
			uint64_t rx_op_flags)
{
	view->tx_op_flags = tx_op_flags & FIDFD_DEFAULT_FLAGS;
	view->rx_op_flags = rx_op_flags & FIDFD_DEFAULT_FLAGS;
	view->tx_flags = fidfd_tx_flags(view->tx_op_flags);
	view->rx_flags = fidfd_rx_flags(view->rx_op_flags);
}

static bool names_one_direction(const uint64_t *flags)
{
	return flags && !(*flags & FI_TRANSMIT) != !(*flags & FI_RECV);
}

static int ep_get_op_flags(struct fidfd_ep_view *view, uint64_t *flags)
{
	if (!names_one_direction(flags))
		return -FI_EINVAL;
	*flags = *flags & FI_TRANSMIT ? view->tx_op_flags : view->rx_op_flags;
	return 0;
}

static int ep_set_op_flags(struct fidfd_ep_view *view, const uint64_t *flags)
{
	if (!names_one_direction(flags))
		return -FI_EINVAL;
	if (*flags & ~(FIDFD_DEFAULT_FLAGS | FI_TRANSMIT | FI_RECV))
		return -FI_EBADFLAGS;

	if (*flags & FI_TRANSMIT)
		fidfd_ep_set_flags(view, *flags, view->rx_op_flags);
	else
		fidfd_ep_set_flags(view, view->tx_op_flags, *flags);
	return 0;
}

static struct fi_ops_collective no_collectives = {
	.size = sizeof(struct fi_ops_collective),
	.barrier = FIDFD_NOSYS,
	.broadcast = FIDFD_NOSYS,
	.alltoall = FIDFD_NOSYS,
	.allreduce = FIDFD_NOSYS,
	.allgather = FIDFD_NOSYS,
	.reduce_scatter = FIDFD_NOSYS,
	.reduce = FIDFD_NOSYS,
	.scatter = FIDFD_NOSYS,
	.gather = FIDFD_NOSYS,
	.msg = FIDFD_NOSYS,
	.barrier2 = FIDFD_NOSYS,
};

/* One set of tables serves every kind: the module refuses what does not fit. */
static void view_init(struct fidfd_ep_view *view, struct fidfd_ep *base)
{
	struct fid_ep *fid = &view->obj.ep;

	fid->ops = &fidfd_ep_ops;
	fid->cm = &fidfd_cm_ops;
	fid->msg = &fidfd_msg_ops;
	fid->rma = &fidfd_rma_ops;
	fid->tagged = &fidfd_tagged_ops;
	fid->atomic = &fidfd_atomic_ops;
	fid->collective = &no_collectives;
	view->base = base;
	view->fd = base->view.obj.fd;
}

static int ep_alias(struct fidfd_ep_view *from, const struct fi_alias *wanted)
{
	struct fidfd_ep_view *alias;

	alias = fidfd_object_alloc(sizeof(*alias), &ep_class,
				   from->obj.fid.fclass, &from->base->view.obj,
				   from->obj.fid.context);
	if (!alias)
		return -FI_ENOMEM;

	view_init(alias, from->base);
	fidfd_ep_set_flags(alias, from->tx_op_flags, from->rx_op_flags);
	return fidfd_object_finish(&alias->obj,
				   ep_set_op_flags(alias, &wanted->flags),
				   wanted->fid);
}

static int ep_control(struct fidfd_object *obj, int command, void *arg)
{
	switch (command) {
	case FI_ENABLE:
		return ep_enable(to_ep(obj));
	case FI_GETOPSFLAG:
		return ep_get_op_flags(to_view(obj), arg);
	case FI_SETOPSFLAG:
		return ep_set_op_flags(to_view(obj), arg);
	case FI_ALIAS:
		return ep_alias(to_view(obj), arg);
	case FI_FIDFD_GET_FD:
		/*
		 * Only an alias comes here: object.c answers for what has an
		 * fd.
		 */
		return fi_control(&obj->parent->fid, command, arg);
	default:
		return -FI_ENOSYS;
	}
}

/* Of aliases too. */
static const struct fidfd_class ep_class = {
	.bind = ep_bind,
	.control = ep_control,
};

/**
 * fidfd_ep_alloc() - allocate an endpoint or a context, with no fd yet
 * @parent: a domain, or a scalable endpoint
 * @fclass: libfabric's class
 * @type: the module's type
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: the endpoint, or NULL.
 */
struct fidfd_ep *fidfd_ep_alloc(struct fidfd_object *parent, size_t fclass,
				enum fidfd_ep_type type, void *context)
{
	struct fidfd_ep *ep = fidfd_object_alloc(sizeof(*ep), &ep_class, fclass,
						 parent, context);

	if (!ep)
		return NULL;

	view_init(&ep->view, ep);
	ep->type = type;
	ep->domain = parent->fid.fclass == FI_CLASS_DOMAIN ?
			     to_domain(parent) :
			     to_ep(parent)->domain;
	return ep;
}

/*
 * Too late to cancel is no error: the operation completes as usual. Nor is too
 * early, on a MSG endpoint that is not enabled and so has no operations.
 */
static ssize_t ep_cancel(fid_t fid, void *context)
{
	int ret = fidfd_cmd(to_view(fid)->fd, FIDFD_EP_CANCEL, fidfd_cancel,
			    .context = (uintptr_t)context);

	if (ret == -FI_EOPBADSTATE && fidfd_ep_is_connected(to_ep(fid)) &&
	    !to_ep(fid)->enabled)
		return 0;
	return ret == -FI_ENOENT ? 0 : ret;
}

/**
 * fidfd_opt_copy_out() - copy a size_t option to the program
 * @value: the option's value
 * @buf: where to put it
 * @len: room in @buf, then set to the value's size
 *
 * Context: Takes no lock.
 * Return: 0 or -FI_ETOOSMALL.
 */
int fidfd_opt_copy_out(size_t value, void *buf, size_t *len)
{
	size_t room = *len;

	*len = sizeof(value);
	if (room < sizeof(value))
		return -FI_ETOOSMALL;
	memcpy(buf, &value, sizeof(value));
	return 0;
}

/* An option that the module keeps, or -FI_ENOPROTOOPT. */
static int module_option(int name)
{
	switch (name) {
	case FI_OPT_MIN_MULTI_RECV:
		return FIDFD_OPT_MIN_MULTI_RECV;
	case FI_OPT_FIDFD_MAX_CHANNELS:
		return FIDFD_OPT_MAX_CHANNELS;
	default:
		return -FI_ENOPROTOOPT;
	}
}

/* A limit that can only be read, or -FI_ENOPROTOOPT. */
static ssize_t fixed_option(const struct fidfd_ep *ep, int name)
{
	switch (name) {
	case FI_OPT_CM_DATA_SIZE:
		return ep->type == FIDFD_EP_VERBS ?
			       FIDFD_MAX_VERBS_CM_DATA :
			       fidfd_max_cm_data(&ep->domain->fabric->query);
	case COMPAT_OPT_MAX_MSG_SIZE:
	case COMPAT_OPT_MAX_TAGGED_SIZE:
	case COMPAT_OPT_MAX_RMA_SIZE:
		return ep->max_msg_size;
	case COMPAT_OPT_INJECT_MSG_SIZE:
	case COMPAT_OPT_INJECT_TAGGED_SIZE:
	case COMPAT_OPT_INJECT_RMA_SIZE:
		return ep->inject_size;
	case COMPAT_OPT_MAX_ATOMIC_SIZE:
	case COMPAT_OPT_INJECT_ATOMIC_SIZE:
		return ep->domain->fabric->query.out_max_atomic;
	default:
		return -FI_ENOPROTOOPT;
	}
}

static int ep_getopt(fid_t fid, int level, int name, void *buf, size_t *len)
{
	struct fidfd_ep_opt cmd = { .size = sizeof(cmd) };
	ssize_t ret;

	if (level != FI_OPT_ENDPOINT)
		return -FI_ENOPROTOOPT;
	ret = fixed_option(to_ep(fid), name);
	if (ret >= 0)
		return fidfd_opt_copy_out(ret, buf, len);

	ret = module_option(name);
	if (ret < 0)
		return ret;
	cmd.option = ret;
	ret = fidfd_call(to_view(fid)->fd, FIDFD_EP_GETOPT, &cmd);
	return ret ?: fidfd_opt_copy_out(cmd.value, buf, len);
}

static int ep_setopt(fid_t fid, int level, int name, const void *buf,
		     size_t len)
{
	int option = module_option(name);
	size_t value;

	if (level != FI_OPT_ENDPOINT || option < 0)
		return -FI_ENOPROTOOPT;
	if (!buf || len != sizeof(value))
		return -FI_EINVAL;

	memcpy(&value, buf, sizeof(value));
	return fidfd_cmd(to_view(fid)->fd, FIDFD_EP_SETOPT, fidfd_ep_opt,
			 .option = option, .value = value);
}

struct fi_ops_ep fidfd_ep_ops = {
	.size = sizeof(struct fi_ops_ep),
	.cancel = ep_cancel,
	.getopt = ep_getopt,
	.setopt = ep_setopt,
	.tx_ctx = fidfd_tx_context_open,
	.rx_ctx = fidfd_rx_context_open,
	.rx_size_left = FIDFD_NOSYS,
	.tx_size_left = FIDFD_NOSYS,
};

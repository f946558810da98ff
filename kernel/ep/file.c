// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An endpoint's fd: creating one of any kind, the table of its ioctls, and poll and
 * mmap. The handlers here check their arguments and call down.
 */
#include <linux/nospec.h>
#include <linux/slab.h>

#include "core/area.h"
#include "ep/bind.h"
#include "ep/file.h"
#include "ep/kinds.h"
#include "ep/msg.h"
#include "ep/options.h"
#include "ep/show.h"
#include "ep/teardown.h"
#include "ep/verbs.h"
#include "proto/post.h"
#include "proto/rx.h"

#define FIDFD_EP_FLAGS (2 * FIDFD_EP_BUFFERED - 1)

static const struct fidfd_ep_ops *const fidfd_ep_kinds[] = {
	[FIDFD_EP_MSG] = &fidfd_msg_ep_ops,
	[FIDFD_EP_RDM] = &fidfd_rdm_ep_ops,
	[FIDFD_EP_DGRAM] = &fidfd_dgram_ep_ops,
	[FIDFD_EP_SCALABLE] = &fidfd_scalable_ep_ops,
	[FIDFD_EP_TX_CONTEXT] = &fidfd_tx_context_ops,
	[FIDFD_EP_RX_CONTEXT] = &fidfd_rx_context_ops,
	[FIDFD_EP_SHARED_TX] = &fidfd_shared_tx_ops,
	[FIDFD_EP_SHARED_RX] = &fidfd_shared_rx_ops,
	[FIDFD_EP_VERBS] = &fidfd_verbs_ep_ops,
};

static long fidfd_ep_post(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);

	if (!fidfd_ep_enabled(ep))
		return -EBADFD;
	return fidfd_post_batch(&ep->proto, arg);
}

static long fidfd_ep_cancel(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_cancel *cmd = arg;
	struct fidfd_ep *ep = to_ep(obj);

	if (cmd->flags)
		return -EOPNOTSUPP;
	if (!fidfd_ep_enabled(ep))
		return -EBADFD;
	return fidfd_post_cancel(&ep->proto, cmd->context);
}

static long fidfd_ep_enable_ioctl(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);
	int err;

	mutex_lock(&ep->setup);
	err = fidfd_ep_enable(ep);
	mutex_unlock(&ep->setup);
	return err;
}

static long fidfd_ep_setname(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_ep_name *cmd = arg;
	struct fidfd_ep *ep = to_ep(obj);
	int err;

	if (cmd->flags)
		return -EOPNOTSUPP;
	mutex_lock(&ep->setup);
	err = fidfd_ep_set_name(ep, &cmd->addr);
	mutex_unlock(&ep->setup);
	return err;
}

static long fidfd_ep_get_addr(struct fidfd_ep *ep, struct fidfd_ep_name *cmd,
			      const struct fidfd_addr *addr, int missing)
{
	if (cmd->flags)
		return -EOPNOTSUPP;
	fidfd_ep_lock(ep);
	cmd->addr = *addr;
	fidfd_ep_unlock(ep);
	return cmd->addr.port ? 0 : missing;
}

static long fidfd_ep_getname(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *root = fidfd_ep_root(to_ep(obj));

	return fidfd_ep_get_addr(root, arg, &root->proto.conns.self.addr,
				 -EADDRNOTAVAIL);
}

static long fidfd_ep_getpeer(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);

	return fidfd_ep_get_addr(ep, arg, &ep->peer, -ENOTCONN);
}

/* No lock is needed: whoever changes what is read here wakes the queue afterwards. */
static __poll_t fidfd_ep_poll(struct fidfd_obj *obj, struct file *file,
			      poll_table *pt)
{
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_tx_ctx *tx = &ep->proto.tx;

	poll_wait(file, &ep->proto.wait, pt);
	switch (fidfd_ep_state(ep)) {
	case FIDFD_EP_IDLE:
	case FIDFD_EP_CONNECTING:
		return 0;
	case FIDFD_EP_READY:
		if (READ_ONCE(tx->starved) ||
		    atomic_read(&tx->used) >= tx->depth)
			return 0;
		return EPOLLOUT | EPOLLWRNORM;
	case FIDFD_EP_DEAD:
		return EPOLLHUP | EPOLLERR;
	default:
		return EPOLLHUP;
	}
}

/* Takes no lock: the mmap lock nests inside the progress lock. */
static int fidfd_ep_mmap(struct fidfd_obj *obj, struct vm_area_struct *vma)
{
	struct fidfd_ep *ep = to_ep(obj);
	struct fidfd_rx *rx;

	if (!fidfd_is_owner(obj->domain))
		return -EPERM;
	if (fidfd_mmap_offset(vma) != FIDFD_MMAP_USER)
		return -EINVAL;
	rx = fidfd_ep_enabled(ep) ? ep->proto.own_rx : NULL;
	if (!rx)
		return -EBADFD;
	return fidfd_area_map(vma, rx->ring, sizeof(*rx->ring), true);
}

/* Frees what fidfd_ep_alloc() has allocated. */
static void fidfd_ep_dealloc(struct fidfd_ep *ep)
{
	struct fidfd_conns *conns = &ep->proto.conns;

	fidfd_xprts_destroy(conns->xprts);
	if (conns->progress)
		fidfd_progress_put(conns->progress);
	kfree_sensitive(ep);
}

static void fidfd_ep_free(struct fidfd_obj *obj)
{
	struct fidfd_ep *ep = to_ep(obj);

	fidfd_totals_leave(ep);
	fidfd_proto_destroy(&ep->proto);
	if (ep->ops->free)
		ep->ops->free(ep);
	fidfd_ep_dealloc(ep);
}

/* The first entry that fits is used, and only a verbs endpoint's class has the first. */
static const struct fidfd_ioctl fidfd_ep_ioctls[] = {
	FIDFD_IOCTL_OWNED(FIDFD_EP_POST, fidfd_post, fidfd_verbs_ep_post),
	FIDFD_IOCTL_OWNED(FIDFD_EP_POST, fidfd_post, fidfd_ep_post),
	FIDFD_IOCTL_OWNED(FIDFD_EP_CANCEL, fidfd_cancel, fidfd_ep_cancel),
	FIDFD_IOCTL_OWNED(FIDFD_EP_BIND, fidfd_ep_bind, fidfd_ep_bind),
	FIDFD_IOCTL_OWNED(FIDFD_EP_CONNECT, fidfd_cm, fidfd_msg_connect),
	FIDFD_IOCTL_OWNED(FIDFD_EP_ACCEPT, fidfd_cm, fidfd_msg_accept),
	FIDFD_IOCTL_OWNED(FIDFD_EP_SETNAME, fidfd_ep_name, fidfd_ep_setname),
	FIDFD_IOCTL_OWNED(FIDFD_EP_SETOPT, fidfd_ep_opt, fidfd_ep_setopt),
	FIDFD_IOCTL(FIDFD_EP_GETNAME, fidfd_ep_name,
		    FIDFD_IOCTL_OWNER | FIDFD_IOCTL_OUT, fidfd_ep_getname),
	FIDFD_IOCTL(FIDFD_EP_GETPEER, fidfd_ep_name,
		    FIDFD_IOCTL_OWNER | FIDFD_IOCTL_OUT, fidfd_ep_getpeer),
	FIDFD_IOCTL(FIDFD_EP_GETOPT, fidfd_ep_opt,
		    FIDFD_IOCTL_OWNER | FIDFD_IOCTL_OUT, fidfd_ep_getopt),
	FIDFD_IOCTL_NOARG(FIDFD_EP_ENABLE, FIDFD_IOCTL_OWNER,
			  fidfd_ep_enable_ioctl),
	FIDFD_IOCTL_NOARG(FIDFD_EP_SHUTDOWN, FIDFD_IOCTL_OWNER,
			  fidfd_msg_shutdown),
	{}
};

#define FIDFD_EP_CLASS(_ioctls)                                               \
	{                                                                     \
		.kind = FIDFD_KIND_EP, .name = "[fidfd-ep]",                  \
		.ioctls = _ioctls, .poll = fidfd_ep_poll,                     \
		.mmap = fidfd_ep_mmap, .show = fidfd_ep_show,                 \
		.show_parts = fidfd_ep_show_peers, .retire = fidfd_ep_retire, \
		.hangup = fidfd_ep_hangup, .free = fidfd_ep_free,             \
	}

static const struct fidfd_class fidfd_ep_class =
	FIDFD_EP_CLASS(&fidfd_ep_ioctls[1]);
static const struct fidfd_class fidfd_verbs_ep_class =
	FIDFD_EP_CLASS(&fidfd_ep_ioctls[0]);

/* Returns the kind that @cmd asks for, or an ERR_PTR. */
static const struct fidfd_ep_ops *
fidfd_ep_check(const struct fidfd_ep_create *cmd)
{
	const size_t kinds = ARRAY_SIZE(fidfd_ep_kinds);
	const struct fidfd_ep_ops *ops;

	if ((cmd->flags & ~FIDFD_EP_FLAGS) || cmd->type >= kinds ||
	    memchr_inv(cmd->reserved, 0, sizeof(cmd->reserved)))
		return ERR_PTR(-EOPNOTSUPP);
	ops = fidfd_ep_kinds[array_index_nospec(cmd->type, kinds)];
	if (cmd->tx_depth > FIDFD_MAX_DEPTH ||
	    cmd->rx_depth > FIDFD_MAX_DEPTH ||
	    cmd->auth_key_len >
		    (ops->traits & FIDFD_TRAIT_KEYED ? FIDFD_MAX_AUTH_KEY : 0))
		return ERR_PTR(-EINVAL);
	return ops;
}

static struct fidfd_ep *fidfd_ep_alloc(const struct fidfd_ep_ops *ops,
				       struct fidfd_domain *domain)
{
	struct fidfd_ep *ep = kzalloc(ops->size, GFP_KERNEL_ACCOUNT);
	struct fidfd_conns *conns;

	if (!ep)
		return NULL;
	ep->ops = ops;
	conns = &ep->proto.conns;
	conns->progress = fidfd_progress_create(domain);
	if (ops->service)
		conns->xprts = fidfd_xprts_create(domain, ops->service);
	if (!conns->progress || (ops->service && !conns->xprts)) {
		fidfd_ep_dealloc(ep);
		return NULL;
	}
	return ep;
}

static void fidfd_ep_init(struct fidfd_ep *ep,
			  const struct fidfd_ep_create *cmd)
{
	struct fidfd_proto *proto = &ep->proto;
	struct fidfd_xprt *xprt;

	ep->context = cmd->context;
	ep->rx_depth = cmd->rx_depth ?: FIDFD_MAX_DEPTH;
	ep->min_multi_recv.bytes = FIDFD_DEF_MIN_MULTI_RECV;
	ep->min_multi_recv.is_default = true;
	ep->tos = cmd->flags & FIDFD_EP_TOS ? cmd->tos : -1;
	mutex_init(&ep->setup);

	fidfd_proto_init(proto, &ep->obj);
	proto->flags = cmd->flags;
	proto->connected = ep->ops->traits & FIDFD_TRAIT_CONNECTED;
	proto->tx.enabled = ep->ops->traits & FIDFD_TRAIT_TRANSMITS;
	proto->tx.depth = cmd->tx_depth ?: FIDFD_MAX_DEPTH;
	fidfd_identity_init(&proto->conns.self, cmd->auth_key,
			    cmd->auth_key_len);
	for (xprt = proto->conns.xprts; xprt; xprt = xprt->next) {
		xprt->upcalls = &fidfd_conn_upcalls;
		xprt->owner = &proto->conns;
		xprt->counts = &proto->stats.xprt;
		xprt->cpu = fidfd_domain_cpu(ep->obj.domain);
		xprt->one_path = proto->connected;
	}
	fidfd_ep_init_work(ep);
	fidfd_totals_join(ep);
}

/**
 * fidfd_ep_create() - handle FIDFD_EP_CREATE
 * @domain: the domain
 * @arg: a struct fidfd_ep_create
 *
 * Context: The owner's thread, with no lock.
 * Return: The new fd, or a negative errno.
 */
long fidfd_ep_create(struct fidfd_obj *domain, void *arg)
{
	const struct fidfd_ep_create *cmd = arg;
	const struct fidfd_ep_ops *ops = fidfd_ep_check(cmd);
	struct fidfd_ep *ep;
	int err;

	if (IS_ERR(ops))
		return PTR_ERR(ops);
	ep = fidfd_ep_alloc(ops, to_domain(domain));
	if (!ep)
		return -ENOMEM;
	err = fidfd_obj_init(&ep->obj,
			     ops->type == FIDFD_EP_VERBS ?
				     &fidfd_verbs_ep_class :
				     &fidfd_ep_class,
			     domain);
	if (err) {
		fidfd_ep_dealloc(ep);
		return err;
	}

	fidfd_ep_init(ep, cmd);
	err = ops->init(ep, cmd);
	if (err) {
		fidfd_obj_abort(&ep->obj);
		return err;
	}
	return fidfd_obj_publish(&ep->obj);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Making, naming and enabling an endpoint, and its fd. */
#include <linux/slab.h>

#include "proto/dgram.h"
#include "ep/endpoints.h"
#include "proto/recv.h"
#include "proto/rx_op.h"
#include "proto/tx.h"

#define FIDFD_EP_FLAGS (2 * FIDFD_EP_STRICT_RMA - 1)
#define FIDFD_DEF_MIN_MULTI_RECV 64

static bool fidfd_ep_listens(const struct fidfd_ep *ep)
{
	return ep->type == FIDFD_EP_RDM || ep->type == FIDFD_EP_SCALABLE ||
	       ep->dgram;
}

int fidfd_ep_set_name(struct fidfd_ep *ep, const struct fidfd_addr *addr)
{
	int err;

	if (ep->dead)
		return fidfd_ep_dead_errno(ep);
	if (ep->type == FIDFD_EP_MSG ?
		    ep->request || READ_ONCE(ep->state) != FIDFD_EP_IDLE :
		    !fidfd_ep_listens(ep) || ep->named)
		return -EBADFD;

	/* The device is only compared, so it does not matter if it has gone. */
	err = fidfd_listener_open(&ep->port, ep->obj.fabric->net, addr,
				  ep->obj.domain->attachment.ibdev);
	fidfd_identity_renew(&ep->self);
	if (ep->port.id)
		ep->self.addr = ep->port.addr;
	else
		memset(&ep->self.addr, 0, sizeof(ep->self.addr));
	return err;
}

static int fidfd_ep_inherit_name(struct fidfd_ep *ep)
{
	struct fidfd_ep *root = ep->root;

	mutex_lock_nested(&root->setup, SINGLE_DEPTH_NESTING);
	ep->self = root->self;
	root->named |= !!root->self.addr.port;
	mutex_unlock(&root->setup);
	return ep->self.addr.port ? 0 : -EDESTADDRREQ;
}

/* Endpoints that share a receive context share its lock as well. */
static int fidfd_ep_choose_rx(struct fidfd_ep *ep)
{
	struct fidfd_progress *progress = ep->xprt.progress;

	if (ep->shared_rx) {
		ep->xprt.progress =
			fidfd_progress_get(ep->shared_rx->xprt.progress);
		fidfd_progress_put(progress);
	} else if (!ep->own_rx && ep->type != FIDFD_EP_TX_CONTEXT &&
		   ep->type != FIDFD_EP_SHARED_TX &&
		   ep->type != FIDFD_EP_SCALABLE) {
		ep->own_rx = fidfd_rx_create(ep);
		if (!ep->own_rx)
			return -ENOMEM;
	}
	return 0;
}

static int fidfd_ep_bring_up(struct fidfd_ep *ep)
{
	struct fidfd_progress *progress = ep->xprt.progress;
	int err = 0;

	fidfd_progress_lock(progress);
	if (fidfd_ep_has_conns(ep))
		err = ep->dgram ? fidfd_dgram_open(ep->dgram) :
				  fidfd_xprt_open(&ep->xprt);
	if (err) {
		fidfd_progress_cancel(progress, &ep->work);
		goto out;
	}

	ep->rx = ep->shared_rx ? ep->shared_rx->own_rx : ep->own_rx;
	if (fidfd_ep_has_conns(ep)) {
		if (ep->rx)
			list_add_tail(&ep->rx_node, &ep->rx->eps);
		fidfd_ep_start(ep);
	}
	if (ep->type != FIDFD_EP_MSG)
		fidfd_ep_set_state(ep, FIDFD_EP_READY, 0);
	/* Pairs with the acquire in fidfd_ep_enabled(). */
	smp_store_release(&ep->enabled, true);
out:
	fidfd_progress_unlock(progress);
	return err;
}

int fidfd_ep_enable(struct fidfd_ep *ep)
{
	int err = 0;

	lockdep_assert_held(&ep->setup);
	if (ep->dead)
		return fidfd_ep_dead_errno(ep);
	if (ep->enabled)
		return 0;

	/* Until the lane answers, peers are refused and try again. */
	if (ep->root != ep)
		err = fidfd_ep_inherit_name(ep);
	else if (fidfd_ep_listens(ep))
		err = fidfd_listener_listen(&ep->port, ep->xprt.tos);
	err = err ?: fidfd_ep_choose_rx(ep) ?: fidfd_ep_bring_up(ep);
	if (err)
		return err;

	if (!ep->shared_rx)
		fidfd_progress_set_cqs(ep->xprt.progress, ep->rx_cq, ep->tx_cq);
	fidfd_rdm_answer_ctx(ep, true);
	return 0;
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
	struct fidfd_ep *root = to_ep(obj)->root;

	return fidfd_ep_get_addr(root, arg, &root->self.addr, -EADDRNOTAVAIL);
}

static long fidfd_ep_getpeer(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);

	return fidfd_ep_get_addr(ep, arg, &ep->peer, -ENOTCONN);
}

/* Whoever changes what is read here wakes the queue afterwards. */
static __poll_t fidfd_ep_poll(struct fidfd_obj *obj, struct file *file,
			      poll_table *pt)
{
	struct fidfd_ep *ep = to_ep(obj);

	poll_wait(file, &ep->wait, pt);
	switch (READ_ONCE(ep->state)) {
	case FIDFD_EP_READY:
		if (READ_ONCE(ep->starved) ||
		    atomic_read(&ep->tx_used) >= ep->tx_depth)
			return 0;
		return EPOLLOUT | EPOLLWRNORM;
	case FIDFD_EP_HALTED:
		if (READ_ONCE(ep->error) == -ENODEV)
			return EPOLLHUP | EPOLLERR;
		return EPOLLHUP;
	default:
		return 0;
	}
}

/* Takes no lock: the engine nests outside the mmap lock. */
static int fidfd_ep_mmap(struct fidfd_obj *obj, struct vm_area_struct *vma)
{
	struct fidfd_ep *ep = to_ep(obj);

	if (!fidfd_is_owner(obj->domain))
		return -EPERM;
	if (fidfd_mmap_offset(vma) != FIDFD_MMAP_USER)
		return -EINVAL;
	if (!fidfd_ep_enabled(ep) || !ep->own_rx)
		return -EBADFD;
	return fidfd_area_map(vma, ep->own_rx->ring, sizeof(*ep->own_rx->ring),
			      true);
}

static void fidfd_ep_free(struct fidfd_obj *obj)
{
	struct fidfd_ep *ep = to_ep(obj);

	fidfd_totals_leave(ep);
	if (ep->own_rx)
		fidfd_rx_destroy(ep->own_rx);
	if (ep->dgram)
		fidfd_dgram_destroy(ep->dgram);
	fidfd_alloc_cache_trim(&ep->tx_cache, fidfd_tx_cache);
	if (ep->root != ep)
		fidfd_obj_put(&ep->root->obj);
	fidfd_progress_put(ep->xprt.progress);
	kfree(ep->connected);
	kfree(ep->shutdown);
	kfree_sensitive(ep);
}

static const struct fidfd_ioctl fidfd_ep_ioctls[] = {
	FIDFD_IOCTL_OWNED(FIDFD_EP_POST, fidfd_post, fidfd_ep_post),
	FIDFD_IOCTL_OWNED(FIDFD_EP_CANCEL, fidfd_cancel, fidfd_ep_cancel),
	FIDFD_IOCTL_OWNED(FIDFD_EP_BIND, fidfd_ep_bind, fidfd_ep_bind),
	FIDFD_IOCTL_OWNED(FIDFD_EP_CONNECT, fidfd_cm, fidfd_ep_connect),
	FIDFD_IOCTL_OWNED(FIDFD_EP_ACCEPT, fidfd_cm, fidfd_ep_accept),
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
			  fidfd_ep_shutdown),
	{}
};

static const struct fidfd_class fidfd_ep_class = {
	.kind = FIDFD_KIND_EP,
	.name = "[fidfd-ep]",
	.ioctls = fidfd_ep_ioctls,
	.poll = fidfd_ep_poll,
	.mmap = fidfd_ep_mmap,
	.show = fidfd_ep_show,
	.show_parts = fidfd_ep_show_peers,
	.retire = fidfd_ep_retire,
	.hangup = fidfd_ep_hangup,
	.free = fidfd_ep_free,
};

static int fidfd_ep_join_root(struct fidfd_ep *ep,
			      const struct fidfd_ep_create *cmd)
{
	struct fidfd_obj *obj;
	struct fidfd_ep *root;
	u16 ctx = cmd->index;
	int err = 0;

	obj = fidfd_obj_from_fd(cmd->parent_fd, BIT(FIDFD_KIND_EP), &ep->obj);
	if (IS_ERR(obj))
		return PTR_ERR(obj);
	root = to_ep(obj);
	if (ep->type == FIDFD_EP_TX_CONTEXT)
		ctx |= FIDFD_CTX_TX;
	if (root->type != FIDFD_EP_SCALABLE || cmd->index >= FIDFD_MAX_CONTEXTS)
		err = -EINVAL;
	else if (test_and_set_bit(fidfd_ctx_bit(ctx), root->contexts))
		err = -EEXIST;
	if (err) {
		fidfd_obj_unuse(obj);
		return err;
	}

	fidfd_obj_get(obj);
	ep->root = root;
	ep->ctx = ctx;
	ep->peers.max_paths = READ_ONCE(root->peers.max_paths);
	ep->ops_pool.max = READ_ONCE(root->ops_pool.max);
	ep->bytes_pool.max = READ_ONCE(root->bytes_pool.max);
	ep->max_injected = READ_ONCE(root->max_injected);
	if (ep->xprt.tos < 0)
		ep->xprt.tos = root->xprt.tos;
	return 0;
}

static int fidfd_ep_relate(struct fidfd_ep *ep,
			   const struct fidfd_ep_create *cmd)
{
	if (ep->type == FIDFD_EP_TX_CONTEXT || ep->type == FIDFD_EP_RX_CONTEXT)
		return fidfd_ep_join_root(ep, cmd);
	if (ep->type == FIDFD_EP_MSG && cmd->parent_fd != -1)
		return fidfd_pep_take(ep, cmd->parent_fd, cmd->index);
	if (cmd->parent_fd != -1 || cmd->index)
		return -EINVAL;
	if (ep->type == FIDFD_EP_SHARED_TX || ep->type == FIDFD_EP_SHARED_RX)
		return fidfd_ep_enable_ioctl(&ep->obj, NULL);
	return ep->type == FIDFD_EP_DGRAM ? fidfd_dgram_create(ep) : 0;
}

static void fidfd_ep_init(struct fidfd_ep *ep,
			  const struct fidfd_ep_create *cmd)
{
	ep->type = cmd->type;
	ep->flags = cmd->flags;
	ep->context = cmd->context;
	ep->root = ep;
	ep->tx_depth = cmd->tx_depth ?: FIDFD_MAX_DEPTH;
	ep->rx_depth = cmd->rx_depth ?: FIDFD_MAX_DEPTH;
	ep->min_multi_recv = FIDFD_DEF_MIN_MULTI_RECV;
	ep->error = -ENOTCONN;
	ep->port.request = fidfd_rdm_request;
	ep->port.service = FIDFD_SERVICE_RDM;
	ep->xprt.ops = &fidfd_conn_ops;
	ep->xprt.tos = cmd->flags & FIDFD_EP_TOS ? cmd->tos : -1;
	ep->xprt.vector = fidfd_domain_cpu(ep->obj.domain);
	fidfd_identity_init(&ep->self, cmd->auth_key, cmd->auth_key_len);
	mutex_init(&ep->setup);
	spin_lock_init(&ep->ctxs_lock);
	init_waitqueue_head(&ep->wait);
	INIT_LIST_HEAD(&ep->rx_node);
	INIT_LIST_HEAD(&ep->conns);
	fidfd_deferrals_init(&ep->deferrals);
	fidfd_alloc_cache_init(&ep->tx_cache);
	INIT_LIST_HEAD(&ep->tx_order);
	INIT_LIST_HEAD(&ep->rx_order);
	ep->max_injected = FIDFD_DEF_INJECTED;
	fidfd_credit_init(ep);
	fidfd_peers_init(&ep->peers);
	fidfd_ep_init_works(ep);
	fidfd_totals_join(ep);
}

static int fidfd_ep_check(const struct fidfd_ep_create *cmd)
{
	bool keyed = cmd->type == FIDFD_EP_RDM ||
		     cmd->type == FIDFD_EP_SCALABLE;

	if ((cmd->flags & ~FIDFD_EP_FLAGS) || cmd->type > FIDFD_EP_SHARED_RX ||
	    memchr_inv(cmd->reserved, 0, sizeof(cmd->reserved)))
		return -EOPNOTSUPP;
	if (cmd->tx_depth > FIDFD_MAX_DEPTH ||
	    cmd->rx_depth > FIDFD_MAX_DEPTH ||
	    cmd->auth_key_len > (keyed ? FIDFD_MAX_AUTH_KEY : 0))
		return -EINVAL;
	return 0;
}

long fidfd_ep_create(struct fidfd_obj *domain, void *arg)
{
	const struct fidfd_ep_create *cmd = arg;
	struct fidfd_ep *ep;
	int err;

	err = fidfd_ep_check(cmd);
	if (err)
		return err;
	ep = kzalloc(sizeof(*ep), GFP_KERNEL_ACCOUNT);
	if (!ep)
		return -ENOMEM;
	err = -ENOMEM;
	ep->xprt.progress = fidfd_progress_create(to_domain(domain));
	if (!ep->xprt.progress)
		goto err_free;
	err = fidfd_obj_init(&ep->obj, &fidfd_ep_class, domain);
	if (err)
		goto err_put_progress;

	fidfd_ep_init(ep, cmd);
	err = fidfd_ep_relate(ep, cmd);
	if (err) {
		fidfd_obj_abort(&ep->obj);
		return err;
	}
	return fidfd_obj_publish(&ep->obj);

err_put_progress:
	fidfd_progress_put(ep->xprt.progress);
err_free:
	kfree(ep);
	return err;
}

void fidfd_endpoints_exit(void)
{
	fidfd_ud_cache_exit();
	kmem_cache_destroy(fidfd_rx_op_cache);
	kmem_cache_destroy(fidfd_recv_cache);
	kmem_cache_destroy(fidfd_tx_cache);
}

int fidfd_endpoints_init(void)
{
	fidfd_tx_cache = KMEM_CACHE(fidfd_tx, SLAB_ACCOUNT);
	fidfd_recv_cache = KMEM_CACHE(fidfd_recv, SLAB_ACCOUNT);
	fidfd_rx_op_cache = KMEM_CACHE(fidfd_rx_op, SLAB_ACCOUNT);
	if (fidfd_tx_cache && fidfd_recv_cache && fidfd_rx_op_cache &&
	    !fidfd_ud_cache_init())
		return 0;
	fidfd_endpoints_exit();
	return -ENOMEM;
}

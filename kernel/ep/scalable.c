// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Scalable endpoints and their contexts. The endpoint has only the name and the
 * address vector. Each context is like an RDM endpoint, with a lock and connections
 * of its own, and the listener hands it the requests that name its index.
 */
#include "conn/handshake.h"
#include "conn/rdm.h"
#include "ep/kinds.h"
#include "ep/show.h"

/**
 * struct fidfd_scalable_ep - a scalable endpoint
 * @ep: its head
 * @listener: its name
 * @rx_ctxs: for the listener: the receive contexts that take requests
 * @open: the contexts that exist, by fidfd_ctx_bit(); changed atomically
 * @name_in_use: an enabled context relies on its name; under the setup lock
 */
struct fidfd_scalable_ep {
	struct fidfd_ep ep;
	struct fidfd_rdm_listener listener;
	struct fidfd_conns *rx_ctxs[FIDFD_MAX_CONTEXTS];
	DECLARE_BITMAP(open, 2 * FIDFD_MAX_CONTEXTS);
	bool name_in_use;
};

static struct fidfd_scalable_ep *to_scalable(struct fidfd_ep *ep)
{
	return container_of(ep, struct fidfd_scalable_ep, ep);
}

static unsigned int fidfd_ctx_bit(u16 ctx)
{
	return 2 * (ctx & ~FIDFD_CTX_TX) + !!(ctx & FIDFD_CTX_TX);
}

static int fidfd_scalable_init(struct fidfd_ep *ep,
			       const struct fidfd_ep_create *cmd)
{
	struct fidfd_scalable_ep *sep = to_scalable(ep);

	fidfd_rdm_listener_init(&sep->listener, &ep->proto.conns.self,
				sep->rx_ctxs, FIDFD_MAX_CONTEXTS);
	fidfd_ep_set_listener(ep, &sep->listener.listener, FIDFD_SERVICE_RDM);
	return fidfd_ep_check_no_parent(cmd);
}

static bool fidfd_scalable_may_rename(struct fidfd_ep *ep)
{
	return !to_scalable(ep)->name_in_use;
}

static void fidfd_scalable_read_rings(struct fidfd_ep *ep)
{
	struct fidfd_scalable_ep *sep = to_scalable(ep);
	struct fidfd_obj *obj;
	unsigned int i;

	for (i = 0; i < FIDFD_MAX_CONTEXTS; i++) {
		if (!test_bit(fidfd_ctx_bit(i), sep->open))
			continue;
		spin_lock(&sep->listener.lock);
		obj = sep->rx_ctxs[i] ? sep->rx_ctxs[i]->obj : NULL;
		if (obj)
			fidfd_obj_get(obj);
		spin_unlock(&sep->listener.lock);
		if (!obj)
			continue;
		fidfd_ep_read_ring(to_ep(obj));
		fidfd_obj_put(obj);
	}
}

const struct fidfd_ep_ops fidfd_scalable_ep_ops = {
	.type = FIDFD_EP_SCALABLE,
	.traits = FIDFD_TRAIT_KEYED | FIDFD_TRAIT_BINDS_AV |
		  FIDFD_TRAIT_BINDS_AV_LATE,
	.size = sizeof(struct fidfd_scalable_ep),
	.init = fidfd_scalable_init,
	.may_rename = fidfd_scalable_may_rename,
	.prepare = fidfd_ep_listen,
	.read_rings = fidfd_scalable_read_rings,
};

/* The context keeps the caller's use of @root, and takes a reference. */
static void fidfd_ctx_join(struct fidfd_ep *ep, struct fidfd_ep *root, u16 ctx)
{
	struct fidfd_proto *proto = &ep->proto;

	fidfd_obj_get(&root->obj);
	proto->root = &root->proto;
	proto->conns.ctx = ctx;
	proto->conns.cm = &fidfd_rdm_cm_ops;
	proto->conns.requests.listener = &to_scalable(root)->listener;
	proto->conns.max_paths = READ_ONCE(root->proto.conns.max_paths);
	proto->ops_pool.max = READ_ONCE(root->proto.ops_pool.max);
	proto->bytes_pool.max = READ_ONCE(root->proto.bytes_pool.max);
	proto->tx.max_injected = READ_ONCE(root->proto.tx.max_injected);
	if (ep->tos < 0)
		ep->tos = root->tos;
}

static int fidfd_ctx_init(struct fidfd_ep *ep,
			  const struct fidfd_ep_create *cmd)
{
	u16 ctx = cmd->index | (ep->proto.tx.enabled ? FIDFD_CTX_TX : 0);
	struct fidfd_obj *obj;
	struct fidfd_ep *root;
	int err = 0;

	obj = fidfd_obj_from_fd(cmd->parent_fd, BIT(FIDFD_KIND_EP), &ep->obj);
	if (IS_ERR(obj))
		return PTR_ERR(obj);
	root = to_ep(obj);
	if (root->ops != &fidfd_scalable_ep_ops ||
	    cmd->index >= FIDFD_MAX_CONTEXTS)
		err = -EINVAL;
	else if (test_and_set_bit(fidfd_ctx_bit(ctx), to_scalable(root)->open))
		err = -EEXIST;
	if (err)
		fidfd_obj_unuse(obj);
	else
		fidfd_ctx_join(ep, root, ctx);
	return err;
}

static int fidfd_ctx_inherit_name(struct fidfd_ep *ep)
{
	struct fidfd_identity *self = &ep->proto.conns.self;
	struct fidfd_ep *root = fidfd_ep_root(ep);

	mutex_lock_nested(&root->setup, SINGLE_DEPTH_NESTING);
	*self = root->proto.conns.self;
	to_scalable(root)->name_in_use |= !!self->addr.port;
	mutex_unlock(&root->setup);
	return self->addr.port ? 0 : -EDESTADDRREQ;
}

/* Here and in fidfd_ctx_free(), a context that could not join is its own root. */
static void fidfd_ctx_unbind(struct fidfd_ep *ep)
{
	struct fidfd_ep *root = fidfd_ep_root(ep);

	if (root == ep)
		return;
	clear_bit(fidfd_ctx_bit(ep->proto.conns.ctx), to_scalable(root)->open);
	fidfd_obj_unuse(&root->obj);
}

static void fidfd_ctx_free(struct fidfd_ep *ep)
{
	if (fidfd_ep_root(ep) != ep)
		fidfd_obj_put(&fidfd_ep_root(ep)->obj);
}

const struct fidfd_ep_ops fidfd_tx_context_ops = {
	.type = FIDFD_EP_TX_CONTEXT,
	.traits = FIDFD_TRAIT_TRANSMITS,
	.size = sizeof(struct fidfd_ep),
	.service = FIDFD_SERVICE_RDM,
	.init = fidfd_ctx_init,
	.prepare = fidfd_ctx_inherit_name,
	.run = fidfd_rdm_run,
	.tick = fidfd_rdm_tick,
	.show = fidfd_ep_show_bounds,
	.unbind = fidfd_ctx_unbind,
	.free = fidfd_ctx_free,
};

const struct fidfd_ep_ops fidfd_rx_context_ops = {
	.type = FIDFD_EP_RX_CONTEXT,
	.traits = FIDFD_TRAIT_RECEIVES,
	.size = sizeof(struct fidfd_ep),
	.service = FIDFD_SERVICE_RDM,
	.init = fidfd_ctx_init,
	.prepare = fidfd_ctx_inherit_name,
	.take_requests = fidfd_rdm_take_requests,
	.run = fidfd_rdm_run,
	.tick = fidfd_rdm_tick,
	.show = fidfd_ep_show_bounds,
	.unbind = fidfd_ctx_unbind,
	.free = fidfd_ctx_free,
};

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Opens endpoints and contexts: checks an fi_info against info.c, and turns it
 * into FIDFD_EP_CREATE. endpoint.c takes over from there.
 */
#include "endpoint.h"
#include "info.h"

#define DSCP_SHIFT 2

static uint8_t tos_of(uint32_t tclass)
{
	return fi_tc_dscp_get(tclass) << DSCP_SHIFT;
}

/**
 * fidfd_pick_tos() - choose the IP traffic class of an endpoint
 * @fabric: the fabric
 * @tx: its transmit attributes, or NULL
 * @fallback: its domain's tclass
 *
 * Context: Takes no lock.
 * Return: the first DSCP that the two name, else FI_FIDFD_TOS, else -1. A label
 * such as FI_TC_BULK_DATA is ignored: guessing a DSCP for it could move RoCE
 * traffic out of the site's lossless class.
 */
int fidfd_pick_tos(struct fidfd_fabric *fabric, const struct fi_tx_attr *tx,
		   uint32_t fallback)
{
	uint32_t tclass = tx && tx->tclass & FI_TC_DSCP ? tx->tclass : fallback;

	return tclass & FI_TC_DSCP ? tos_of(tclass) : fabric->params.tos;
}

/*
 * libfabric's queue size is a minimum, and an unused queue costs nothing. So
 * ask for the module's largest depth (0), unless the size is strict or too
 * large.
 */
static uint32_t depth(const struct fidfd_ep *ep, size_t size)
{
	const struct fidfd_fabric *fabric = ep->domain->fabric;

	if (size > fabric->query.out_max_depth || fabric->params.strict_size)
		return MIN(size, UINT32_MAX);
	return 0;
}

static uint32_t flags_for_caps(uint64_t caps)
{
	return fidfd_flag(caps, FI_DIRECTED_RECV, FIDFD_EP_DIRECTED) |
	       fidfd_flag(caps, FI_SOURCE | FI_SOURCE_ERR, FIDFD_EP_SOURCE) |
	       fidfd_flag(caps, FI_SOURCE_ERR, FIDFD_EP_SOURCE_ERR) |
	       fidfd_flag(caps, FI_REMOTE_READ, FIDFD_EP_REMOTE_READ) |
	       fidfd_flag(caps, FI_REMOTE_WRITE, FIDFD_EP_REMOTE_WRITE);
}

static uint32_t flags_for_order(const struct fidfd_ep *ep, uint64_t order)
{
	/* An older module has no pinned regions, and keeps these orders as it is. */
	uint64_t after_send = fidfd_flag(ep->domain->fabric->query.out_features,
					 FIDFD_FEAT_AFTER_SEND,
					 FIDFD_AFTER_SEND_ORDER);

	return fidfd_flag(order, FIDFD_RMA_ORDER, FIDFD_EP_ORDER_RMA) |
	       fidfd_flag(order, after_send, FIDFD_EP_ORDER_AFTER_SEND) |
	       fidfd_flag(order, FIDFD_SEND_ORDER, FIDFD_EP_ORDER_SEND);
}

static struct fidfd_ep_create create_arg(const struct fidfd_ep *ep)
{
	return FIDFD_ARG(fidfd_ep_create, .type = ep->type, .flags = ep->flags,
			 .parent_fd = -1, .context = (uintptr_t)ep,
			 .tx_depth = depth(ep, ep->tx_size),
			 .rx_depth = depth(ep, ep->rx_size));
}

static int create(struct fidfd_ep *ep, struct fidfd_ep_create *cmd,
		  struct fid *handle)
{
	struct fidfd_object *obj = &ep->view.obj;
	int fd = ep->domain->obj.fd, ret;

	if (handle)
		ret = fidfd_pep_create_ep(handle, obj, fd, cmd);
	else
		ret = fidfd_object_create(obj, fd, FIDFD_EP_CREATE, cmd);
	ep->view.fd = obj->fd;
	ep->named = handle;
	return ret;
}

/* A transmit context whose @tx names no DSCP takes that of its endpoint. */
static int create_context(struct fidfd_ep *ep, const struct fi_tx_attr *tx,
			  int parent_fd, int index)
{
	struct fidfd_ep_create cmd = create_arg(ep);

	cmd.parent_fd = parent_fd;
	cmd.index = index;
	if (tx && tx->tclass & FI_TC_DSCP) {
		cmd.flags |= FIDFD_EP_TOS;
		cmd.tos = tos_of(tx->tclass);
	}
	return create(ep, &cmd, NULL);
}

static void apply_tx_attr(struct fidfd_ep *ep, const struct fi_tx_attr *attr)
{
	if (!attr)
		return;
	ep->tx_size = attr->size;
	ep->flags |= flags_for_order(ep, attr->msg_order);
	fidfd_ep_set_flags(&ep->view, attr->op_flags, ep->view.rx_op_flags);
}

static void apply_rx_attr(struct fidfd_ep *ep, const struct fi_rx_attr *attr)
{
	if (!attr)
		return;
	ep->rx_size = attr->size;
	fidfd_ep_set_flags(&ep->view, ep->view.tx_op_flags, attr->op_flags);
}

static int apply_addrs(struct fidfd_ep *ep, const struct fi_info *info)
{
	ep->src = ep->domain->addr;
	ep->src.port = 0;
	if (info->src_addr &&
	    fidfd_addr_import(&ep->src, info->src_addr, info->src_addrlen))
		return -FI_EINVAL;
	if (info->dest_addr &&
	    fidfd_addr_import(&ep->dest, info->dest_addr, info->dest_addrlen))
		return -FI_EINVAL;
	return 0;
}

static int apply_info(struct fidfd_ep *ep, const struct fi_info *info)
{
	struct fidfd_domain *domain = ep->domain;
	struct fi_info hints = fidfd_hints_complete(info);
	struct fidfd_info max;

	if (!fidfd_info_init(&max, info->ep_attr->type, &domain->fabric->query,
			     &domain->fabric->params, &domain->device, &hints))
		return -FI_EINVAL;
	/* A verbs peer's request gets what its protocol has, whatever the info. */
	if (!(ep->type == FIDFD_EP_VERBS && info->handle) &&
	    !fidfd_info_meets(&max, &hints))
		return -FI_EINVAL;
	if (ep->type == FIDFD_EP_VERBS)
		max.ep.max_msg_size = domain->device.out_verbs_msg_size;

	ep->info_caps = fidfd_caps_with_modifiers(info->caps ?: FI_MSG);
	ep->caps = fidfd_caps_narrow(ep->info_caps, hints.tx_attr->caps,
				     hints.rx_attr->caps);
	if (fidfd_ep_is_connected(ep))
		ep->caps &= ~FIDFD_PEER_CAPS;
	ep->flags = flags_for_caps(ep->caps);
	if (ep->type == FIDFD_EP_DGRAM && max.caps & FI_TAGGED)
		ep->flags |= FIDFD_EP_TAGGED;
	if (max.ep.max_msg_size > domain->fabric->query.out_max_msg_size)
		ep->flags |= FIDFD_EP_LARGE;
	ep->flags |= fidfd_flag(domain->fabric->query.out_features,
				FIDFD_FEAT_BUFFERED, FIDFD_EP_BUFFERED);
	if (ep->type == FIDFD_EP_MSG &&
	    max.domain.max_err_data > FIDFD_MAX_CM_DATA)
		ep->flags |= FIDFD_EP_LONG_CM_DATA;
	/* Older modules know neither flag, and always behave as if strict. */
	if (ep->flags & FIDFD_EP_LARGE && domain->fabric->params.strict_rma)
		ep->flags |= FIDFD_EP_STRICT_RMA;
	ep->max_msg_size = max.ep.max_msg_size;
	ep->inject_size = max.tx.inject_size;
	ep->tx_contexts = info->ep_attr->tx_ctx_cnt ?: 1;
	ep->rx_contexts = info->ep_attr->rx_ctx_cnt ?: 1;
	apply_tx_attr(ep, info->tx_attr);
	apply_rx_attr(ep, info->rx_attr);
	return apply_addrs(ep, info);
}

static bool is_rdm(const struct fidfd_ep *ep)
{
	return ep->type == FIDFD_EP_RDM || ep->type == FIDFD_EP_SCALABLE;
}

static int set_tos_and_key(struct fidfd_ep *ep, const struct fi_info *info,
			   struct fidfd_ep_create *cmd)
{
	struct fidfd_domain *domain = ep->domain;
	struct fidfd_auth_key key = domain->auth_key;
	int tos = fidfd_pick_tos(domain->fabric, info->tx_attr, domain->tclass);
	int ret;

	if (tos >= 0) {
		cmd->flags |= FIDFD_EP_TOS;
		cmd->tos = tos;
	}

	ret = fidfd_auth_key_set(&key, info->ep_attr->auth_key,
				 info->ep_attr->auth_key_size);
	if (ret)
		return ret;
	/* Only RDM endpoints check keys. Fail rather than ignore one. */
	if (key.len && !is_rdm(ep))
		return -FI_EINVAL;
	if (!key.len && is_rdm(ep))
		key = domain->fabric->params.auth_key;
	cmd->auth_key_len = key.len;
	memcpy(cmd->auth_key, key.bytes, key.len);
	return 0;
}

static int set_bounds(struct fidfd_ep *ep)
{
	const struct fidfd_bound *bound = ep->domain->fabric->params.bounds;

	for (size_t i = 0; i < FIDFD_BOUNDS; i++, bound++) {
		int ret;

		if (!bound->name)
			continue;
		ret = fidfd_cmd(ep->view.fd, FIDFD_EP_SETOPT, fidfd_ep_opt,
				.option = FIDFD_OPT_MAX_UNEXPECTED + i,
				.value = bound->value);
		if (!ret)
			continue;
		fidfd_warn(
			FI_LOG_EP_CTRL,
			"the module refuses %s=%zu: see \"fi_info -e\" for its range\n",
			bound->name, bound->value);
		return ret;
	}
	return 0;
}

static int ep_init(struct fidfd_ep *ep, const struct fi_info *info)
{
	size_t channels = ep->domain->fabric->params.max_channels;
	struct fidfd_ep_create cmd;
	int ret;

	ret = apply_info(ep, info);
	if (ret)
		return ret;
	cmd = create_arg(ep);
	ret = set_tos_and_key(ep, info, &cmd);
	if (ret)
		return ret;

	/* A connected endpoint gets its name from its handle or its route. */
	if (fidfd_ep_is_connected(ep))
		return create(ep, &cmd, info->handle) ?: set_bounds(ep);

	ret = create(ep, &cmd, NULL) ?: set_bounds(ep) ?: fidfd_ep_autobind(ep);
	if (ret || !channels)
		return ret;
	return fi_setopt(&ep->view.obj.fid, FI_OPT_ENDPOINT,
			 FI_OPT_FIDFD_MAX_CHANNELS, &channels,
			 sizeof(channels));
}

static int ep_open(struct fid_domain *domain, const struct fi_info *info,
		   enum fidfd_ep_type type, struct fid_ep **fid, void *context)
{
	size_t fclass = type == FIDFD_EP_SCALABLE ? FI_CLASS_SEP : FI_CLASS_EP;
	struct fidfd_ep *ep =
		fidfd_ep_alloc(to_object(domain), fclass, type, context);

	if (!ep)
		return -FI_ENOMEM;
	return fidfd_object_finish(&ep->view.obj, ep_init(ep, info), fid);
}

/**
 * fidfd_ep_open() - fi_endpoint()
 * @domain: the domain
 * @info: from fi_getinfo()
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes handles_lock of pep.c if @info has a handle.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context)
{
	const struct fidfd_params *params = &to_domain(domain)->fabric->params;
	enum fidfd_ep_type type;

	if (!info || !info->ep_attr)
		return -FI_EINVAL;
	if (info->ep_attr->type == FI_EP_RDM)
		return ep_open(domain, info, FIDFD_EP_RDM, fid, context);
	if (info->ep_attr->type == FI_EP_DGRAM)
		return ep_open(domain, info, FIDFD_EP_DGRAM, fid, context);
	type = fidfd_wants_verbs(params, info->ep_attr) ? FIDFD_EP_VERBS :
							  FIDFD_EP_MSG;
	if (info->handle)
		type = fidfd_pep_handle_type(info->handle, type);
	return ep_open(domain, info, type, fid, context);
}

/**
 * fidfd_scalable_open() - fi_scalable_ep()
 * @domain: the domain
 * @info: from fi_getinfo()
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_scalable_open(struct fid_domain *domain, struct fi_info *info,
			struct fid_ep **fid, void *context)
{
	if (!info || !info->ep_attr || info->ep_attr->type != FI_EP_RDM)
		return -FI_EINVAL;
	return ep_open(domain, info, FIDFD_EP_SCALABLE, fid, context);
}

/* Of what @attr names, only what the scalable endpoint has is granted. */
static uint64_t context_caps(const struct fidfd_ep *parent, bool tx,
			     const void *attr)
{
	const struct fi_tx_attr *tx_attr = attr;
	const struct fi_rx_attr *rx_attr = attr;
	uint64_t wanted = 0, caps = parent->caps;

	if (attr)
		wanted = tx ? tx_attr->caps : rx_attr->caps;
	if (fidfd_caps_name_operations(wanted))
		caps = fidfd_caps_narrow(parent->info_caps, wanted, wanted);
	return caps & ~(tx ? FIDFD_RX_MODIFIERS : FIDFD_TX_MODIFIERS);
}

/* A context inherits from its scalable endpoint whatever @attr does not set. */
static int context_open(struct fidfd_ep *parent, enum fidfd_ep_type type,
			int index, const void *attr, struct fid_ep **fid,
			void *context)
{
	bool tx = type == FIDFD_EP_TX_CONTEXT;
	struct fidfd_ep *ep;

	if (parent->type != FIDFD_EP_SCALABLE)
		return -FI_ENOSYS;
	if ((size_t)index >= (tx ? parent->tx_contexts : parent->rx_contexts))
		return -FI_EINVAL;

	ep = fidfd_ep_alloc(&parent->view.obj,
			    tx ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX, type,
			    context);
	if (!ep)
		return -FI_ENOMEM;

	ep->caps = context_caps(parent, tx, attr);
	ep->flags = (parent->flags & ~flags_for_caps(parent->caps)) |
		    flags_for_caps(ep->caps);
	ep->max_msg_size = parent->max_msg_size;
	ep->inject_size = parent->inject_size;
	ep->tx_size = parent->tx_size;
	ep->rx_size = parent->rx_size;
	fidfd_ep_set_flags(&ep->view, parent->view.tx_op_flags,
			   parent->view.rx_op_flags);
	apply_tx_attr(ep, tx ? attr : NULL);
	apply_rx_attr(ep, tx ? NULL : attr);

	return fidfd_object_finish(&ep->view.obj,
				   create_context(ep, tx ? attr : NULL,
						  parent->view.fd, index),
				   fid);
}

/**
 * fidfd_tx_context_open() - fi_tx_context()
 * @scalable: the scalable endpoint
 * @index: the context index
 * @attr: its attributes, or NULL for those of @scalable; gets what was granted
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_tx_context_open(struct fid_ep *scalable, int index,
			  struct fi_tx_attr *attr, struct fid_ep **fid,
			  void *context)
{
	int ret = context_open(to_ep(scalable), FIDFD_EP_TX_CONTEXT, index,
			       attr, fid, context);
	struct fidfd_ep *ep;

	if (ret || !attr)
		return ret;
	ep = to_ep(*fid);
	attr->caps = attr->caps ?: ep->caps;
	attr->size = attr->size ?: to_ep(scalable)->tx_size;
	attr->inject_size = ep->inject_size;
	attr->iov_limit = FIDFD_MAX_IOV;
	attr->rma_iov_limit = FIDFD_MAX_IOV;
	return 0;
}

/**
 * fidfd_rx_context_open() - fi_rx_context()
 * @scalable: the scalable endpoint
 * @index: the context index
 * @attr: its attributes, or NULL for those of @scalable; gets what was granted
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_rx_context_open(struct fid_ep *scalable, int index,
			  struct fi_rx_attr *attr, struct fid_ep **fid,
			  void *context)
{
	int ret = context_open(to_ep(scalable), FIDFD_EP_RX_CONTEXT, index,
			       attr, fid, context);
	struct fidfd_ep *ep;

	if (ret || !attr)
		return ret;
	ep = to_ep(*fid);
	attr->caps = attr->caps ?: ep->caps;
	attr->size = attr->size ?: to_ep(scalable)->rx_size;
	attr->iov_limit = FIDFD_MAX_IOV;
	return 0;
}

/**
 * fidfd_shared_tx_open() - fi_stx_context()
 * @domain: the domain
 * @attr: its attributes, or NULL
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
			 struct fid_stx **fid, void *context)
{
	struct fidfd_ep *ep;

	ep = fidfd_ep_alloc(to_object(domain), FI_CLASS_STX_CTX,
			    FIDFD_EP_SHARED_TX, context);
	if (!ep)
		return -FI_ENOMEM;

	apply_tx_attr(ep, attr);
	return fidfd_object_finish(&ep->view.obj,
				   create_context(ep, attr, -1, 0), fid);
}

/**
 * fidfd_shared_rx_open() - fi_srx_context()
 * @domain: the domain
 * @attr: its attributes, or NULL
 * @fid: set to the new object
 * @context: the program's context for it
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
			 struct fid_ep **fid, void *context)
{
	struct fidfd_ep *ep;
	int ret;

	/* Another provider would own the receives, which the module cannot ask for. */
	if (attr && attr->op_flags & FI_PEER)
		return -FI_ENOSYS;
	ep = fidfd_ep_alloc(to_object(domain), FI_CLASS_SRX_CTX,
			    FIDFD_EP_SHARED_RX, context);
	if (!ep)
		return -FI_ENOMEM;

	ep->caps = attr ? attr->caps : 0;
	ep->caps |= FI_RECV | fidfd_caps_narrow(FIDFD_REMOTE_CAPS, 0, ep->caps);
	ep->flags = flags_for_caps(ep->caps);
	apply_rx_attr(ep, attr);
	ret = create_context(ep, NULL, -1, 0);
	if (!ret)
		fidfd_ep_map_ring(ep);
	return fidfd_object_finish(&ep->view.obj, ret, fid);
}

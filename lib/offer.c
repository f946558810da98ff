// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Capabilities and limits: stating them, and holding hints against them. */
#include "offer.h"

#define PROTOCOL (COMPAT_PROV_SPECIFIC | 0xfd)
#define DEFAULT_DEPTH 1024
#define LARGEST_MTU 4096
/* Alternating bits: 64 fields of one bit, so any mask works. */
#define ANY_TAG_FORMAT 0xaaaaaaaaaaaaaaaaULL

#define PRIMARY_CAPS (FIDFD_TRANSFER_CAPS | FI_NAMED_RX_CTX | FI_DIRECTED_RECV)
#define DOMAIN_CAPS (FI_LOCAL_COMM | FI_REMOTE_COMM | FI_SHARED_AV)
#define TX_CAPS                                                       \
	(FIDFD_TRANSFER_CAPS | FIDFD_TX_MODIFIERS | FI_NAMED_RX_CTX | \
	 FI_TRIGGER | FI_FENCE)
#define RX_CAPS                                                        \
	(FIDFD_TRANSFER_CAPS | FIDFD_RX_MODIFIERS | FI_DIRECTED_RECV | \
	 FI_MULTI_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_RMA_EVENT |    \
	 FI_TRIGGER)
/* Secondary capabilities that cost nothing, and so are always reported. */
#define FREE_CAPS (DOMAIN_CAPS | FI_MULTI_RECV | FI_TRIGGER | FI_FENCE)

/* A numeric attribute, for which a hint may not exceed the offer. */
struct limit {
	const char *name;
	size_t offset;
};

/* clang-format off */
#define TX_LIMIT(f) { "tx_attr." #f, offsetof(struct fi_tx_attr, f) }
#define RX_LIMIT(f) { "rx_attr." #f, offsetof(struct fi_rx_attr, f) }
#define EP_LIMIT(f) { "ep_attr." #f, offsetof(struct fi_ep_attr, f) }
#define DOMAIN_LIMIT(f) { "domain_attr." #f, offsetof(struct fi_domain_attr, f) }
/* clang-format on */

static const struct limit tx_limits[] = {
	TX_LIMIT(inject_size),
	TX_LIMIT(size),
	TX_LIMIT(iov_limit),
	TX_LIMIT(rma_iov_limit),
	{},
};

static const struct limit rx_limits[] = {
	RX_LIMIT(size),
	RX_LIMIT(iov_limit),
	{},
};

static const struct limit ep_limits[] = {
	EP_LIMIT(max_msg_size),	      EP_LIMIT(max_order_raw_size),
	EP_LIMIT(max_order_war_size), EP_LIMIT(max_order_waw_size),
	EP_LIMIT(auth_key_size),      {},
};

static const struct limit domain_limits[] = {
	DOMAIN_LIMIT(cq_data_size),   DOMAIN_LIMIT(cq_cnt),
	DOMAIN_LIMIT(ep_cnt),	      DOMAIN_LIMIT(tx_ctx_cnt),
	DOMAIN_LIMIT(rx_ctx_cnt),     DOMAIN_LIMIT(max_ep_tx_ctx),
	DOMAIN_LIMIT(max_ep_rx_ctx),  DOMAIN_LIMIT(max_ep_stx_ctx),
	DOMAIN_LIMIT(max_ep_srx_ctx), DOMAIN_LIMIT(cntr_cnt),
	DOMAIN_LIMIT(mr_key_size),    DOMAIN_LIMIT(mr_iov_limit),
	DOMAIN_LIMIT(mr_cnt),	      DOMAIN_LIMIT(auth_key_size),
	DOMAIN_LIMIT(max_err_data),   {},
};

static void offer_common(struct fidfd_offer *offer, enum fi_ep_type type,
			 const struct fidfd_query *query)
{
	*offer = (struct fidfd_offer){
		.caps = FI_MSG | FIDFD_MSG_MODIFIERS | FI_MULTI_RECV |
			FI_TRIGGER | FI_LOCAL_COMM | FI_REMOTE_COMM,
		.tx.inject_size = query->out_max_inject,
		.tx.size = query->out_max_depth,
		.tx.iov_limit = FIDFD_MAX_IOV,
		.rx.size = query->out_max_depth,
		.rx.iov_limit = FIDFD_MAX_IOV,
		.ep.type = type,
		.ep.protocol = PROTOCOL,
		.ep.protocol_version = query->out_wire_version,
		.domain.mr_key_size = sizeof(uint64_t),
		.domain.cq_cnt = query->out_max_objects,
		.domain.ep_cnt = query->out_max_objects,
		.domain.cntr_cnt = query->out_max_objects,
		.domain.tx_ctx_cnt = query->out_max_objects,
		.domain.rx_ctx_cnt = query->out_max_objects,
		.domain.max_ep_tx_ctx = 1,
		.domain.max_ep_rx_ctx = 1,
		.domain.max_ep_stx_ctx = query->out_max_objects,
		.domain.max_ep_srx_ctx = query->out_max_objects,
		.domain.mr_iov_limit = FIDFD_MAX_IOV,
		.domain.mr_cnt = query->out_max_regions,
		.domain.max_err_data = FIDFD_MAX_CM_DATA,
	};
	if (type != FI_EP_MSG)
		offer->caps |= FI_SOURCE | FI_SOURCE_ERR | FI_SHARED_AV;
}

static void offer_reliable(struct fidfd_offer *offer,
			   const struct fidfd_query *query)
{
	offer->caps |=
		FI_TAGGED | FI_FENCE |
		fidfd_flag(query->out_features, FIDFD_FEAT_RMA, FI_RMA) |
		fidfd_flag(query->out_features, FIDFD_FEAT_ATOMIC, FI_ATOMIC);
	offer->tx.msg_order = FI_ORDER_SAS;
	offer->ep.max_msg_size = query->out_features & FIDFD_FEAT_LARGE ?
					 MIN(FIDFD_LARGE_MSG_SIZE, SSIZE_MAX) :
					 query->out_max_msg_size;
	offer->ep.mem_tag_format = ANY_TAG_FORMAT;
	offer->domain.cq_data_size = sizeof(uint64_t);
	if (!(offer->caps & (FI_RMA | FI_ATOMIC)))
		return;

	offer->caps |= FIDFD_RMA_MODIFIERS | FI_RMA_EVENT;
	offer->tx.msg_order |= FIDFD_RMA_ORDER | FIDFD_SEND_ORDER;
	offer->tx.rma_iov_limit = FIDFD_MAX_IOV;
	offer->ep.max_order_raw_size = offer->ep.max_msg_size;
	offer->ep.max_order_war_size = offer->ep.max_msg_size;
	offer->ep.max_order_waw_size = offer->ep.max_msg_size;
}

static void offer_rdm(struct fidfd_offer *offer,
		      const struct fidfd_query *query)
{
	offer->caps |= FI_DIRECTED_RECV | FI_NAMED_RX_CTX;
	offer->ep.auth_key_size = FIDFD_MAX_AUTH_KEY;
	offer->domain.auth_key_size = FIDFD_MAX_AUTH_KEY;
	offer->domain.max_ep_tx_ctx = query->out_max_contexts;
	offer->domain.max_ep_rx_ctx = query->out_max_contexts;
}

/* Whatever is asked for in any of the four places. */
static uint64_t caps_named(const struct fi_info *hints)
{
	return hints->caps | (hints->tx_attr ? hints->tx_attr->caps : 0) |
	       (hints->rx_attr ? hints->rx_attr->caps : 0) |
	       (hints->domain_attr ? hints->domain_attr->caps : 0);
}

/* Tags take room from every datagram, so they are only for those who ask. */
static void offer_dgram(struct fidfd_offer *offer, size_t mtu,
			const struct fi_info *hints)
{
	if (hints && caps_named(hints) & FI_TAGGED) {
		offer->caps |= FI_TAGGED;
		offer->ep.mem_tag_format = ANY_TAG_FORMAT;
		mtu -= MIN(mtu, FIDFD_TAG_PREFIX);
	}
	offer->ep.max_msg_size = mtu;
	offer->tx.inject_size = MIN(offer->tx.inject_size, mtu);
	offer->domain.cq_data_size = sizeof(uint32_t);
}

/* False if there is no such endpoint. A NULL @device stands for the best. */
bool fidfd_offer_init(struct fidfd_offer *offer, enum fi_ep_type type,
		      const struct fidfd_query *query,
		      const struct fidfd_device_find *device,
		      const struct fi_info *hints)
{
	offer_common(offer, type, query);
	switch (type) {
	case FI_EP_MSG:
		offer_reliable(offer, query);
		return query->out_features & FIDFD_FEAT_MSG;
	case FI_EP_RDM:
		offer_reliable(offer, query);
		offer_rdm(offer, query);
		return query->out_features & FIDFD_FEAT_RDM;
	case FI_EP_DGRAM:
		offer_dgram(offer, device ? device->out_mtu : LARGEST_MTU,
			    hints);
		return query->out_features & FIDFD_FEAT_DGRAM &&
		       (!device || device->out_flags & FIDFD_DEVICE_UD);
	default:
		return false;
	}
}

static const char *type_name(const struct fidfd_offer *offer)
{
	switch (offer->ep.type) {
	case FI_EP_MSG:
		return "FI_EP_MSG";
	case FI_EP_RDM:
		return "FI_EP_RDM";
	default:
		return "FI_EP_DGRAM";
	}
}

static bool within(const struct fidfd_offer *offer, const char *name,
		   size_t wanted, size_t most)
{
	if (wanted > most)
		fidfd_info(FI_LOG_CORE, "%s: %s is at most %zu, not %zu\n",
			   type_name(offer), name, most, wanted);
	return wanted <= most;
}

static bool within_limits(const struct fidfd_offer *offer,
			  const struct limit *limit, const void *wanted,
			  const void *most)
{
	for (; limit->name; limit++)
		if (!within(offer, limit->name,
			    *(const size_t *)(wanted + limit->offset),
			    *(const size_t *)(most + limit->offset)))
			return false;
	return true;
}

static bool subset(const struct fidfd_offer *offer, const char *name,
		   uint64_t wanted, uint64_t offered, enum fi_type type)
{
	uint64_t excess = wanted & ~offered;
	char text[256];

	if (excess)
		fidfd_info(FI_LOG_CORE, "%s: %s cannot have %s (%#llx)\n",
			   type_name(offer), name,
			   fi_tostr_r(text, sizeof(text), &excess, type),
			   (unsigned long long)excess);
	return !excess;
}

/*
 * What the @hint for a context adds to the endpoint's @caps. It implies only
 * modifiers of a group that those have left open, and none of the other side's.
 */
static uint64_t caps_added(uint64_t caps, uint64_t hint, uint64_t other_side)
{
	uint64_t implied = fidfd_caps_with_modifiers(caps | hint) & ~caps;

	return hint | (implied & ~other_side);
}

static uint64_t caps_granted(const struct fidfd_offer *offer,
			     const struct fi_info *hints)
{
	uint64_t tx = hints->tx_attr ? hints->tx_attr->caps : 0;
	uint64_t rx = hints->rx_attr ? hints->rx_attr->caps : 0;
	uint64_t caps = hints->caps;

	/* Never FI_SOURCE_ERR unasked: it turns messages into errors. */
	if (!(caps & PRIMARY_CAPS))
		caps = fidfd_caps_with_transfers(caps) | FI_NAMED_RX_CTX |
		       FI_DIRECTED_RECV | FI_SOURCE;
	caps = fidfd_caps_with_modifiers(caps);
	caps = fidfd_caps_narrow(caps, tx, rx) | hints->caps | FREE_CAPS |
	       caps_added(caps, tx, FIDFD_RX_MODIFIERS) |
	       caps_added(caps, rx, FIDFD_TX_MODIFIERS);
	if (caps & FIDFD_REMOTE_CAPS)
		caps |= FI_RMA_EVENT;
	return caps & offer->caps;
}

/* The part of an endpoint's @caps that a context with this @hint has. */
static uint64_t context_caps(uint64_t caps, uint64_t hint)
{
	if (!fidfd_caps_name_operations(hint))
		return caps;
	hint = fidfd_caps_with_modifiers(fidfd_caps_with_transfers(hint));
	if (!(hint & FIDFD_REMOTE_CAPS))
		caps &= hint | ~FI_RMA_EVENT;
	return caps & (hint | ~(PRIMARY_CAPS | FIDFD_MODIFIERS));
}

static bool caps_met(const struct fidfd_offer *offer, uint64_t caps)
{
	if (caps & FI_HMEM)
		fidfd_info(FI_LOG_CORE,
			   "no FI_HMEM: the module reaches only host memory\n");
	if (caps & FI_MULTICAST)
		fidfd_info(FI_LOG_CORE,
			   "no FI_MULTICAST: the module joins no groups\n");
	if (caps & FI_COLLECTIVE)
		fidfd_info(
			FI_LOG_CORE,
			"no FI_COLLECTIVE: the module has only point-to-point transfers\n");

	return subset(offer, "caps", caps, offer->caps, FI_TYPE_CAPS);
}

/* Only untagged messages on one connection complete in posting order. */
static uint64_t comp_order(const struct fidfd_offer *offer,
			   const struct fi_info *hints)
{
	uint64_t transfers = caps_granted(offer, hints) & FIDFD_TRANSFER_CAPS;

	return offer->ep.type == FI_EP_MSG && transfers == FI_MSG ?
		       COMPAT_ORDER_STRICT :
		       0;
}

static bool context_met(const struct fidfd_offer *offer,
			const struct fi_info *hints, uint64_t op_flags,
			uint64_t msg_order, uint64_t wanted_comp_order)
{
	uint64_t flags = FIDFD_DEFAULT_FLAGS;

	if (offer->ep.type == FI_EP_DGRAM)
		flags &= ~(FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_FENCE);
	return subset(offer, "op_flags", op_flags, flags, FI_TYPE_OP_FLAGS) &&
	       subset(offer, "msg_order", msg_order, offer->tx.msg_order,
		      FI_TYPE_MSG_ORDER) &&
	       subset(offer, "comp_order", wanted_comp_order,
		      comp_order(offer, hints), FI_TYPE_MSG_ORDER);
}

static bool tx_met(const struct fidfd_offer *offer, const struct fi_info *hints)
{
	const struct fi_tx_attr *tx = hints->tx_attr;

	return !tx || (within_limits(offer, tx_limits, tx, &offer->tx) &&
		       context_met(offer, hints, tx->op_flags, tx->msg_order,
				   tx->comp_order));
}

static bool rx_met(const struct fidfd_offer *offer, const struct fi_info *hints)
{
	const struct fi_rx_attr *rx = hints->rx_attr;

	return !rx || (within_limits(offer, rx_limits, rx, &offer->rx) &&
		       context_met(offer, hints, rx->op_flags, rx->msg_order,
				   rx->comp_order));
}

static bool contexts_met(const struct fidfd_offer *offer, const char *name,
			 size_t count)
{
	return count == FI_SHARED_CONTEXT ||
	       within(offer, name, count, offer->domain.max_ep_tx_ctx);
}

static bool ep_met(const struct fidfd_offer *offer, const struct fi_ep_attr *ep)
{
	if (!ep)
		return true;
	if (ep->protocol && ep->protocol != PROTOCOL) {
		fidfd_info(FI_LOG_CORE, "fidfd speaks only its own protocol\n");
		return false;
	}
	return within(offer, "ep_attr.protocol_version", ep->protocol_version,
		      offer->ep.protocol_version) &&
	       contexts_met(offer, "ep_attr.tx_ctx_cnt", ep->tx_ctx_cnt) &&
	       contexts_met(offer, "ep_attr.rx_ctx_cnt", ep->rx_ctx_cnt) &&
	       within_limits(offer, ep_limits, ep, &offer->ep);
}

static bool domain_met(const struct fidfd_offer *offer,
		       const struct fi_domain_attr *domain)
{
	if (!domain)
		return true;
	if (domain->mr_mode & (COMPAT_MR_BASIC | COMPAT_MR_SCALABLE) &&
	    domain->mr_mode != COMPAT_MR_BASIC &&
	    domain->mr_mode != COMPAT_MR_SCALABLE) {
		fidfd_info(
			FI_LOG_CORE,
			"FI_MR_BASIC and FI_MR_SCALABLE must stand alone in mr_mode\n");
		return false;
	}
	return within_limits(offer, domain_limits, domain, &offer->domain);
}

/* Logs the first hint that cannot be met. Addresses and names are not read. */
bool fidfd_offer_meets(const struct fidfd_offer *offer,
		       const struct fi_info *hints)
{
	if (!hints)
		return true;
	if (hints->ep_attr && hints->ep_attr->type &&
	    hints->ep_attr->type != offer->ep.type)
		return false;
	return caps_met(offer, caps_named(hints)) && tx_met(offer, hints) &&
	       rx_met(offer, hints) && ep_met(offer, hints->ep_attr) &&
	       domain_met(offer, hints->domain_attr);
}

/*
 * Order beyond send-after-send costs concurrency, so it is given when asked
 * for, or to a caller who asks for nothing in order to see everything.
 */
static uint64_t order_granted(const struct fidfd_offer *offer,
			      const struct fi_info *hints)
{
	uint64_t order = hints->tx_attr->msg_order | hints->rx_attr->msg_order;

	if (!order && !hints->caps)
		return offer->tx.msg_order;
	return order | (offer->tx.msg_order & FI_ORDER_SAS);
}

static void fill_contexts(const struct fidfd_offer *offer,
			  const struct fi_info *hints, struct fi_info *info)
{
	struct fi_tx_attr *tx = info->tx_attr;
	struct fi_rx_attr *rx = info->rx_attr;

	*tx = offer->tx;
	tx->caps = context_caps(info->caps, hints->tx_attr->caps) & TX_CAPS;
	tx->op_flags = hints->tx_attr->op_flags;
	tx->msg_order = order_granted(offer, hints);
	tx->comp_order = hints->tx_attr->comp_order;
	tx->size = hints->tx_attr->size ?: DEFAULT_DEPTH;
	tx->tclass = hints->tx_attr->tclass;

	*rx = offer->rx;
	rx->caps = context_caps(info->caps, hints->rx_attr->caps) & RX_CAPS;
	rx->op_flags = hints->rx_attr->op_flags;
	rx->msg_order = tx->msg_order;
	rx->comp_order = hints->rx_attr->comp_order;
	rx->size = hints->rx_attr->size ?: DEFAULT_DEPTH;
}

static int dup_key(uint8_t **key, const uint8_t *from, size_t size)
{
	if (!from || !size)
		return 0;
	*key = malloc(size);
	if (!*key)
		return -FI_ENOMEM;
	memcpy(*key, from, size);
	return 0;
}

static int fill_ep(const struct fidfd_offer *offer,
		   const struct fi_ep_attr *hints, struct fi_ep_attr *ep)
{
	*ep = offer->ep;
	ep->mem_tag_format = hints->mem_tag_format ?: ep->mem_tag_format;
	ep->tx_ctx_cnt = hints->tx_ctx_cnt ?: 1;
	ep->rx_ctx_cnt = hints->rx_ctx_cnt ?: 1;
	ep->auth_key_size = hints->auth_key_size;
	return dup_key(&ep->auth_key, hints->auth_key, hints->auth_key_size);
}

static int mr_mode_granted(uint32_t version, int wanted)
{
	if (wanted == COMPAT_MR_BASIC || wanted == COMPAT_MR_SCALABLE)
		return wanted;
	return version < FI_VERSION(1, 5) ? COMPAT_MR_SCALABLE : 0;
}

static int fill_domain(const struct fidfd_offer *offer, uint32_t version,
		       const struct fi_domain_attr *hints,
		       struct fi_domain_attr *domain)
{
	*domain = offer->domain;
	domain->domain = hints->domain;
	domain->threading = hints->threading ?: FI_THREAD_SAFE;
	domain->control_progress = hints->control_progress ?: FI_PROGRESS_AUTO;
	domain->data_progress = hints->data_progress ?: FI_PROGRESS_AUTO;
	domain->resource_mgmt = hints->resource_mgmt ?: FI_RM_ENABLED;
	/* Told FI_AV_TABLE unasked, some programs assume that a peer is 0. */
	domain->av_type = hints->av_type ?: FI_AV_MAP;
	domain->mr_mode = mr_mode_granted(version, hints->mr_mode);
	domain->caps = offer->caps & DOMAIN_CAPS;
	domain->tclass = hints->tclass;
	domain->auth_key_size = hints->auth_key_size;
	return dup_key(&domain->auth_key, hints->auth_key,
		       hints->auth_key_size);
}

/* Fills a fresh @info, but for its addresses and names. */
int fidfd_offer_fill(const struct fidfd_offer *offer, uint32_t version,
		     const struct fi_info *given, struct fi_info *info)
{
	struct fi_info hints = given ? *given : (struct fi_info){};
	struct fidfd_offer none = {};

	hints.tx_attr = hints.tx_attr ?: &none.tx;
	hints.rx_attr = hints.rx_attr ?: &none.rx;
	hints.ep_attr = hints.ep_attr ?: &none.ep;
	hints.domain_attr = hints.domain_attr ?: &none.domain;

	info->caps = caps_granted(offer, &hints);
	info->handle = hints.handle;
	fill_contexts(offer, &hints, info);
	return fill_ep(offer, hints.ep_attr, info->ep_attr) ?:
		       fill_domain(offer, version, hints.domain_attr,
				   info->domain_attr);
}

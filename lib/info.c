// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The attributes of an fi_info: states the most that each endpoint type can do,
 * checks hints against that, and fills in the answer. Discovery (getinfo.c) and
 * the calls that open endpoints both use it. Nothing here keeps state.
 */
#include "info.h"

#define DEFAULT_DEPTH 1024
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
#define DGRAM_FLAGS                                                         \
	(FIDFD_DEFAULT_FLAGS & ~(FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | \
				 FI_COMMIT_COMPLETE | FI_FENCE))
#define VERBS_FLAGS (FI_COMPLETION | FI_INJECT | FI_INJECT_COMPLETE)
/* Anything may overtake a read, except for another. */
#define VERBS_ORDER                                                      \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAW |     \
	 FI_ORDER_WAS | FI_ORDER_SAW | FI_ORDER_SAS | FI_ORDER_RMA_RAR | \
	 FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAW)
/* Secondary capabilities that cost nothing, and so are always reported. */
#define FREE_CAPS (DOMAIN_CAPS | FI_MULTI_RECV | FI_TRIGGER | FI_FENCE)

/* Stands for the attributes that hints leave out. */
static struct fidfd_info none;

/* One hint, and the most that it may ask for. */
struct rule {
	enum {
		RULE_LIMIT, /* @wanted may not exceed @most */
		RULE_BITS, /* @wanted may have only the bits of @most */
		RULE_REFUSED, /* @wanted must be zero; @name is the reason */
	} kind;
	const char *name;
	uint64_t wanted;
	uint64_t most;
	enum fi_type format; /* of the bits, for the log */
};

/* clang-format off */
#define AT_MOST(name, wanted, most) { RULE_LIMIT, name, wanted, most, 0 }
#define BITS(name, wanted, most, format) { RULE_BITS, name, wanted, most, format }
#define REFUSE(condition, reason) { RULE_REFUSED, reason, condition, 0, 0 }
#define LIMIT(attr, field) \
	limit(#attr "_attr." #field, hints->attr##_attr, \
	      (void *)max + offsetof(struct fidfd_info, attr), \
	      offsetof(struct fi_##attr##_attr, field))
/* clang-format on */

/* The rule for the size_t at @offset in two attribute structs. */
static struct rule limit(const char *name, void *wanted, void *most,
			 size_t offset)
{
	return (struct rule)AT_MOST(name, *(size_t *)(wanted + offset),
				    *(size_t *)(most + offset));
}

/**
 * fidfd_caps_with_modifiers() - add the modifiers that capabilities imply
 * @caps: capability bits
 *
 * Context: Takes no lock.
 * Return: @caps, plus all modifiers of each transfer kind for which it names
 * none. FI_MSG alone gains FI_SEND and FI_RECV, as fi_getinfo(3) says.
 */
uint64_t fidfd_caps_with_modifiers(uint64_t caps)
{
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & FIDFD_MSG_MODIFIERS))
		caps |= FIDFD_MSG_MODIFIERS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & FIDFD_RMA_MODIFIERS))
		caps |= FIDFD_RMA_MODIFIERS;
	return caps;
}

/* No kind of transfer means those that the modifiers apply to, or else all. */
static uint64_t caps_with_transfers(uint64_t caps)
{
	if (caps & FIDFD_TRANSFER_CAPS)
		return caps;
	if (!(caps & FIDFD_MODIFIERS))
		return caps | FIDFD_TRANSFER_CAPS;
	return caps |
	       fidfd_flag(caps, FIDFD_MSG_MODIFIERS, FI_MSG | FI_TAGGED) |
	       fidfd_flag(caps, FIDFD_RMA_MODIFIERS, FI_RMA | FI_ATOMIC);
}

static uint64_t left_out(uint64_t context_caps, uint64_t modifiers)
{
	if (!fidfd_caps_name_operations(context_caps))
		return 0;
	return modifiers & ~fidfd_caps_with_modifiers(context_caps);
}

/**
 * fidfd_caps_narrow() - limit an endpoint's modifiers to those of its two sides
 * @caps: the endpoint's capabilities
 * @tx_caps: those of its tx_attr
 * @rx_caps: those of its rx_attr
 *
 * Context: Takes no lock.
 * Return: @caps, less the modifiers that a side leaves out. Other bits stay:
 * dropping FI_DIRECTED_RECV, say, would make receives match more messages.
 */
uint64_t fidfd_caps_narrow(uint64_t caps, uint64_t tx_caps, uint64_t rx_caps)
{
	return caps & ~left_out(tx_caps, FIDFD_TX_MODIFIERS) &
	       ~left_out(rx_caps, FIDFD_RX_MODIFIERS);
}

/**
 * fidfd_hints_complete() - give hints every attribute struct
 * @hints: the program's hints or fi_info, or NULL
 *
 * Context: Takes no lock.
 * Return: a shallow copy, in which each missing struct is a shared, zeroed one.
 * Do not write through it.
 */
struct fi_info fidfd_hints_complete(const struct fi_info *hints)
{
	static struct fi_fabric_attr no_fabric;
	struct fi_info all = hints ? *hints : (struct fi_info){};

	all.tx_attr = all.tx_attr ?: &none.tx;
	all.rx_attr = all.rx_attr ?: &none.rx;
	all.ep_attr = all.ep_attr ?: &none.ep;
	all.domain_attr = all.domain_attr ?: &none.domain;
	all.fabric_attr = all.fabric_attr ?: &no_fabric;
	return all;
}

static void init_common(struct fidfd_info *max, enum fi_ep_type type,
			const struct fidfd_query *query)
{
	*max = (struct fidfd_info){
		.caps = FI_MSG | FIDFD_MSG_MODIFIERS | FI_MULTI_RECV |
			FI_TRIGGER | FI_LOCAL_COMM | FI_REMOTE_COMM,
		.op_flags = FIDFD_DEFAULT_FLAGS,
		.tx.inject_size = query->out_max_inject,
		.tx.size = query->out_max_depth,
		.tx.iov_limit = FIDFD_MAX_IOV,
		.rx.size = query->out_max_depth,
		.rx.iov_limit = FIDFD_MAX_IOV,
		.ep.type = type,
		.ep.protocol = FI_PROTO_FIDFD,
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
		.domain.max_err_data = fidfd_max_cm_data(query),
	};
	if (type != FI_EP_MSG)
		max->caps |= FI_SOURCE | FI_SOURCE_ERR | FI_SHARED_AV |
			     fidfd_flag(query->out_features, FIDFD_FEAT_AV_IDS,
					FI_AV_USER_ID);
}

static void init_reliable(struct fidfd_info *max,
			  const struct fidfd_query *query)
{
	max->caps |=
		FI_TAGGED | FI_FENCE |
		fidfd_flag(query->out_features, FIDFD_FEAT_RMA, FI_RMA) |
		fidfd_flag(query->out_features, FIDFD_FEAT_ATOMIC, FI_ATOMIC);
	max->tx.msg_order = FI_ORDER_SAS;
	max->ep.max_msg_size = query->out_features & FIDFD_FEAT_LARGE ?
				       MIN(FIDFD_LARGE_MSG_SIZE, SSIZE_MAX) :
				       query->out_max_msg_size;
	max->ep.mem_tag_format = ANY_TAG_FORMAT;
	max->domain.cq_data_size = sizeof(uint64_t);
	if (!(max->caps & (FI_RMA | FI_ATOMIC)))
		return;

	max->caps |= FIDFD_RMA_MODIFIERS | FI_RMA_EVENT;
	max->tx.msg_order |= FIDFD_RMA_ORDER | FIDFD_SEND_ORDER;
	max->tx.rma_iov_limit = FIDFD_MAX_IOV;
	max->ep.max_order_raw_size = max->ep.max_msg_size;
	max->ep.max_order_war_size = max->ep.max_msg_size;
	max->ep.max_order_waw_size = max->ep.max_msg_size;
}

static void init_rdm(struct fidfd_info *max, const struct fidfd_query *query)
{
	max->caps |= FI_DIRECTED_RECV | FI_NAMED_RX_CTX;
	max->ep.auth_key_size = FIDFD_MAX_AUTH_KEY;
	max->domain.auth_key_size = FIDFD_MAX_AUTH_KEY;
	max->domain.max_ep_tx_ctx = query->out_max_contexts;
	max->domain.max_ep_rx_ctx = query->out_max_contexts;
}

/**
 * fidfd_caps_named() - collect the capabilities of all parts of the hints
 * @hints: from fidfd_hints_complete()
 *
 * Context: Takes no lock.
 * Return: their union.
 */
uint64_t fidfd_caps_named(const struct fi_info *hints)
{
	return hints->caps | hints->tx_attr->caps | hints->rx_attr->caps |
	       hints->domain_attr->caps;
}

/* A tag takes room in every datagram, so FI_TAGGED is given only on request. */
static void init_dgram(struct fidfd_info *max, size_t mtu,
		       const struct fi_info *hints)
{
	if (fidfd_caps_named(hints) & FI_TAGGED) {
		max->caps |= FI_TAGGED;
		max->ep.mem_tag_format = ANY_TAG_FORMAT;
		mtu -= MIN(mtu, FIDFD_TAG_PREFIX);
	}
	max->op_flags = DGRAM_FLAGS;
	max->ep.max_msg_size = mtu;
	max->tx.inject_size = MIN(max->tx.inject_size, mtu);
	max->domain.cq_data_size = sizeof(uint32_t);
}

/* A program that gives no attributes accepts any mode. */
static bool accepts_any_mode(const struct fi_info *hints)
{
	return hints->domain_attr == &none.domain;
}

/* @asked: something other than the mr_mode asks for pinned regions. */
static void init_pinned(struct fidfd_info *max, const struct fi_info *hints,
			bool asked)
{
	int wanted = hints->domain_attr->mr_mode;
	int bit = fidfd_mr_mode_asks_to_pin(wanted) ? FI_FIDFD_MR_HARDWARE : 0;

	if (!asked && !bit)
		return;
	if (accepts_any_mode(hints) || fidfd_mr_mode_can_pin(wanted))
		max->domain.mr_mode = FIDFD_PINNED_MODES | bit;
}

static void init_verbs(struct fidfd_info *max,
		       const struct fidfd_device_find *device,
		       const struct fi_info *hints)
{
	bool iwarp = device ? device->out_flags & FIDFD_DEVICE_IWARP :
			      hints->ep_attr->protocol == FI_PROTO_IWARP;

	max->caps = FI_MSG | FIDFD_MSG_MODIFIERS | FI_RMA | FI_READ | FI_WRITE |
		    FI_LOCAL_COMM | FI_REMOTE_COMM;
	if (max->domain.mr_mode)
		max->caps |= FIDFD_REMOTE_CAPS;
	/* On iWARP, an operation is complete once TCP has its bytes. */
	max->op_flags = VERBS_FLAGS | (iwarp ? 0 : FI_TRANSMIT_COMPLETE);
	max->tx.msg_order = VERBS_ORDER;
	max->tx.comp_order = COMPAT_ORDER_STRICT;
	max->tx.rma_iov_limit = 1;
	/* And nothing waits for a receive that the device does not have yet. */
	if (iwarp && device)
		max->rx.size = device->out_verbs_depth;
	max->ep.protocol = iwarp ? FI_PROTO_IWARP : FI_PROTO_RDMA_CM_IB_RC;
	max->ep.protocol_version = 1;
	max->ep.max_msg_size = device ? device->out_verbs_msg_size : UINT32_MAX;
	max->ep.max_order_raw_size = max->ep.max_msg_size;
	max->ep.max_order_waw_size = max->ep.max_msg_size;
	max->domain.mr_key_size = sizeof(uint32_t);
	max->domain.mr_iov_limit = 1;
	max->domain.cq_data_size = iwarp ? 0 : sizeof(uint32_t);
	max->domain.max_ep_srx_ctx *= !iwarp;
	max->domain.max_err_data = FIDFD_MAX_VERBS_CM_DATA;
}

/**
 * fidfd_info_init() - state the most that an endpoint type can do
 * @max: filled in
 * @type: the endpoint type
 * @query: the module's limits
 * @params: the variables
 * @device: the device, or NULL for the best that there could be
 * @hints: from fidfd_hints_complete()
 *
 * Context: Takes no lock.
 * Return: false if the module or the device has no such endpoints.
 */
bool fidfd_info_init(struct fidfd_info *max, enum fi_ep_type type,
		     const struct fidfd_query *query,
		     const struct fidfd_params *params,
		     const struct fidfd_device_find *device,
		     const struct fi_info *hints)
{
	uint32_t features = query->out_features;
	bool verbs = type == FI_EP_MSG &&
		     fidfd_wants_verbs(params, hints->ep_attr);

	init_common(max, type, query);
	if (features & FIDFD_FEAT_PINNED)
		init_pinned(max, hints, verbs || params->hardware_rma);
	if (verbs) {
		init_verbs(max, device, hints);
		return features & FIDFD_FEAT_VERBS &&
		       (!device || device->out_verbs_msg_size);
	}
	if (type == FI_EP_DGRAM) {
		init_dgram(max, device ? device->out_mtu : FIDFD_LARGEST_MTU,
			   hints);
		return features & FIDFD_FEAT_DGRAM &&
		       (!device || device->out_flags & FIDFD_DEVICE_UD);
	}
	init_reliable(max, query);
	if (type == FI_EP_MSG)
		max->caps |= fidfd_caps_named(hints) & FIDFD_PEER_CAPS;
	if (type != FI_EP_RDM)
		return type == FI_EP_MSG && features & FIDFD_FEAT_MSG;
	init_rdm(max, query);
	return features & FIDFD_FEAT_RDM;
}

/*
 * What the @hint of a tx_attr or rx_attr adds to the endpoint's @caps: its own
 * bits, and the modifiers that they imply, less those of the @other_side.
 */
static uint64_t caps_added(uint64_t caps, uint64_t hint, uint64_t other_side)
{
	uint64_t implied = fidfd_caps_with_modifiers(caps | hint) & ~caps;

	return hint | (implied & ~other_side);
}

static uint64_t caps_granted(const struct fidfd_info *max,
			     const struct fi_info *hints)
{
	uint64_t tx = hints->tx_attr->caps, rx = hints->rx_attr->caps;
	uint64_t caps = hints->caps;

	/* Never FI_SOURCE_ERR unasked: it turns messages into errors. */
	if (!(caps & PRIMARY_CAPS))
		caps = caps_with_transfers(caps) | FI_NAMED_RX_CTX |
		       FI_DIRECTED_RECV | FI_SOURCE;
	caps = fidfd_caps_with_modifiers(caps);
	caps = fidfd_caps_narrow(caps, tx, rx) | hints->caps | FREE_CAPS |
	       (hints->domain_attr->caps & FI_AV_USER_ID) |
	       caps_added(caps, tx, FIDFD_RX_MODIFIERS) |
	       caps_added(caps, rx, FIDFD_TX_MODIFIERS);
	if (caps & FIDFD_REMOTE_CAPS)
		caps |= FI_RMA_EVENT;
	return caps & max->caps;
}

/* The part of an endpoint's @caps that a context with this @hint has. */
static uint64_t context_caps(uint64_t caps, uint64_t hint)
{
	if (!fidfd_caps_name_operations(hint))
		return caps;
	hint = fidfd_caps_with_modifiers(caps_with_transfers(hint));
	if (!(hint & FIDFD_REMOTE_CAPS))
		caps &= hint | ~FI_RMA_EVENT;
	return caps & (hint | ~(PRIMARY_CAPS | FIDFD_MODIFIERS));
}

/* Logs the reason if @rule is broken. */
static bool rule_holds(const struct rule *rule, enum fi_ep_type type)
{
	uint64_t excess = rule->wanted & ~rule->most;
	char name[32], text[256];

	if (rule->kind == RULE_BITS ? !excess : rule->wanted <= rule->most)
		return true;

	fi_tostr_r(name, sizeof(name), &type, FI_TYPE_EP_TYPE);
	if (rule->kind == RULE_LIMIT)
		fidfd_explain("%s: %s is at most %zu, not %zu\n", name,
			      rule->name, (size_t)rule->most,
			      (size_t)rule->wanted);
	else if (rule->kind == RULE_BITS)
		fidfd_explain(
			"%s: %s cannot have %s (%#llx)\n", name, rule->name,
			fi_tostr_r(text, sizeof(text), &excess, rule->format),
			(unsigned long long)excess);
	else
		fidfd_explain("%s\n", rule->name);
	return false;
}

static size_t own_contexts(size_t count)
{
	return count == FI_SHARED_CONTEXT ? 0 : count;
}

/* In the verbs protocol, a peer's write with CQ data uses up a receive. */
static bool needs_rx_cq_data(const struct fidfd_info *max, uint64_t caps)
{
	return fidfd_protocol_is_verbs(max->ep.protocol) &&
	       max->domain.cq_data_size && caps & FI_REMOTE_WRITE;
}

static bool accepts_rx_cq_data(const struct fi_info *hints)
{
	return accepts_any_mode(hints) ||
	       (hints->mode | hints->rx_attr->mode) & FI_RX_CQ_DATA;
}

/**
 * fidfd_info_meets() - check hints, except for their addresses and names
 * @max: from fidfd_info_init()
 * @hints: from fidfd_hints_complete()
 *
 * Context: Takes no lock.
 * Return: true if all can be met. Otherwise the first that cannot is logged,
 * unless the hints are for another endpoint type.
 */
bool fidfd_info_meets(const struct fidfd_info *max, const struct fi_info *hints)
{
	const struct fi_tx_attr *tx = hints->tx_attr;
	const struct fi_rx_attr *rx = hints->rx_attr;
	const struct fi_ep_attr *ep = hints->ep_attr;
	uint64_t caps = fidfd_caps_named(hints), order = max->tx.msg_order;
	uint64_t flags = max->op_flags;
	/* Only untagged messages on one connection complete in posting order. */
	bool ordered = max->ep.type == FI_EP_MSG &&
		       (caps_granted(max, hints) & FIDFD_TRANSFER_CAPS) ==
			       FI_MSG;
	uint64_t comp_order = ordered ? COMPAT_ORDER_STRICT :
					max->tx.comp_order;
	int mr_mode = hints->domain_attr->mr_mode;
	/* clang-format off */
	const struct rule rules[] = {
		BITS("caps", caps, max->caps, FI_TYPE_CAPS),
		REFUSE(fidfd_caps_with_modifiers(caps) & ~max->caps & FIDFD_REMOTE_CAPS ||
		       (fidfd_mr_mode_asks_to_pin(mr_mode) && !max->domain.mr_mode),
		       "pinned regions need FI_MR_ALLOCATED, FI_MR_PROV_KEY and FI_MR_VIRT_ADDR"),
		REFUSE(hints->domain_attr->cq_data_size && !accepts_rx_cq_data(hints) &&
		       needs_rx_cq_data(max, caps_granted(max, hints)),
		       "CQ data with RMA needs the mode FI_RX_CQ_DATA in the verbs protocol"),
		LIMIT(tx, inject_size),
		LIMIT(tx, size),
		LIMIT(tx, iov_limit),
		LIMIT(tx, rma_iov_limit),
		BITS("op_flags", tx->op_flags, flags, FI_TYPE_OP_FLAGS),
		BITS("msg_order", tx->msg_order, order, FI_TYPE_MSG_ORDER),
		BITS("comp_order", tx->comp_order, comp_order, FI_TYPE_MSG_ORDER),
		LIMIT(rx, size),
		LIMIT(rx, iov_limit),
		BITS("op_flags", rx->op_flags, flags, FI_TYPE_OP_FLAGS),
		BITS("msg_order", rx->msg_order, order, FI_TYPE_MSG_ORDER),
		BITS("comp_order", rx->comp_order, comp_order, FI_TYPE_MSG_ORDER),
		REFUSE(ep->protocol && ep->protocol != max->ep.protocol,
		       "fidfd speaks its own protocol or, on MSG endpoints, that of verbs"),
		REFUSE(ep->rx_ctx_cnt == FI_SHARED_CONTEXT && !max->domain.max_ep_srx_ctx,
		       "the verbs protocol has no shared receive context on iWARP"),
		AT_MOST("ep_attr.protocol_version", ep->protocol_version,
			max->ep.protocol_version),
		AT_MOST("ep_attr.tx_ctx_cnt", own_contexts(ep->tx_ctx_cnt),
			max->domain.max_ep_tx_ctx),
		AT_MOST("ep_attr.rx_ctx_cnt", own_contexts(ep->rx_ctx_cnt),
			max->domain.max_ep_rx_ctx),
		LIMIT(ep, max_msg_size),	LIMIT(ep, max_order_raw_size),
		LIMIT(ep, max_order_war_size),	LIMIT(ep, max_order_waw_size),
		LIMIT(ep, auth_key_size),
		REFUSE(mr_mode & (COMPAT_MR_BASIC | COMPAT_MR_SCALABLE) &&
		       __builtin_popcount(mr_mode) > 1,
		       "FI_MR_BASIC and FI_MR_SCALABLE must stand alone in mr_mode"),
		/* No provider checks the domain's other counts; the answer has the truth. */
		LIMIT(domain, cq_data_size),	LIMIT(domain, cntr_cnt),
		LIMIT(domain, mr_iov_limit),	LIMIT(domain, mr_cnt),
		LIMIT(domain, auth_key_size),	LIMIT(domain, max_err_data),
	};
	/* clang-format on */

	if (ep->type && ep->type != max->ep.type)
		return false;
	if (caps & FI_HMEM)
		fidfd_explain(
			"no FI_HMEM: the module reaches only host memory\n");
	if (caps & FI_MULTICAST)
		fidfd_explain("no FI_MULTICAST: the module joins no groups\n");
	if (caps & FI_COLLECTIVE)
		fidfd_explain(
			"no FI_COLLECTIVE: the module has only point-to-point transfers\n");

	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (!rule_holds(&rules[i], max->ep.type))
			return false;
	return true;
}

/*
 * Ordering beyond send-after-send limits concurrency. It is given only on
 * request, or if the hints ask for nothing, as those of fi_info(1) do.
 */
static uint64_t order_granted(const struct fidfd_info *max,
			      const struct fi_info *hints)
{
	uint64_t order = hints->tx_attr->msg_order | hints->rx_attr->msg_order;

	if ((!order && !hints->caps) ||
	    fidfd_protocol_is_verbs(max->ep.protocol))
		return max->tx.msg_order;
	return order | (max->tx.msg_order & FI_ORDER_SAS);
}

static void fill_contexts(const struct fidfd_info *max,
			  const struct fi_info *hints, struct fi_info *info)
{
	struct fi_tx_attr *tx = info->tx_attr;
	struct fi_rx_attr *rx = info->rx_attr;

	*tx = max->tx;
	tx->caps = context_caps(info->caps, hints->tx_attr->caps) & TX_CAPS;
	tx->op_flags = hints->tx_attr->op_flags;
	tx->msg_order = order_granted(max, hints);
	tx->comp_order |= hints->tx_attr->comp_order;
	tx->size = hints->tx_attr->size ?: DEFAULT_DEPTH;
	tx->tclass = hints->tx_attr->tclass;

	*rx = max->rx;
	rx->caps = context_caps(info->caps, hints->rx_attr->caps) & RX_CAPS;
	rx->op_flags = hints->rx_attr->op_flags;
	rx->msg_order = tx->msg_order;
	rx->comp_order = hints->rx_attr->comp_order | max->tx.comp_order;
	rx->size = hints->rx_attr->size ?: MIN(DEFAULT_DEPTH, max->rx.size);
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

static int fill_ep(const struct fidfd_info *max, const struct fi_ep_attr *hints,
		   struct fi_ep_attr *ep)
{
	*ep = max->ep;
	ep->mem_tag_format = hints->mem_tag_format ?: ep->mem_tag_format;
	ep->tx_ctx_cnt = hints->tx_ctx_cnt ?: 1;
	ep->rx_ctx_cnt = hints->rx_ctx_cnt ?: 1;
	ep->auth_key_size = hints->auth_key_size;
	return dup_key(&ep->auth_key, hints->auth_key, hints->auth_key_size);
}

static int mr_mode_granted(uint32_t version, int wanted, int pinned)
{
	if (wanted == COMPAT_MR_BASIC || wanted == COMPAT_MR_SCALABLE)
		return wanted;
	if (version < FI_VERSION(1, 5))
		return pinned ? COMPAT_MR_BASIC : COMPAT_MR_SCALABLE;
	return pinned;
}

static int fill_domain(const struct fidfd_info *max, uint32_t version,
		       const struct fi_domain_attr *hints,
		       struct fi_domain_attr *domain)
{
	*domain = max->domain;
	domain->domain = hints->domain;
	domain->threading = hints->threading ?: FI_THREAD_SAFE;
	domain->control_progress = hints->control_progress ?: FI_PROGRESS_AUTO;
	domain->data_progress = hints->data_progress ?: FI_PROGRESS_AUTO;
	domain->resource_mgmt = hints->resource_mgmt ?: FI_RM_ENABLED;
	/*
	 * Given FI_AV_TABLE by default, some programs assume that their peer is
	 * 0.
	 */
	domain->av_type = hints->av_type ?: FI_AV_MAP;
	domain->mr_mode =
		mr_mode_granted(version, hints->mr_mode, max->domain.mr_mode);
	domain->caps = max->caps & DOMAIN_CAPS;
	domain->tclass = hints->tclass;
	domain->auth_key_size = hints->auth_key_size;
	return dup_key(&domain->auth_key, hints->auth_key,
		       hints->auth_key_size);
}

static void require_rx_cq_data(struct fi_info *info)
{
	info->mode |= FI_RX_CQ_DATA;
	info->rx_attr->mode |= FI_RX_CQ_DATA;
}

/**
 * fidfd_info_fill() - fill an entry, except for its addresses and names
 * @max: from fidfd_info_init()
 * @version: the program's API version
 * @hints: from fidfd_hints_complete()
 * @info: fresh from fi_allocinfo()
 *
 * Context: Takes no lock.
 * Return: 0 or -FI_ENOMEM.
 */
int fidfd_info_fill(const struct fidfd_info *max, uint32_t version,
		    const struct fi_info *hints, struct fi_info *info)
{
	int ret;

	info->caps = caps_granted(max, hints);
	info->handle = hints->handle;
	fill_contexts(max, hints, info);
	ret = fill_ep(max, hints->ep_attr, info->ep_attr) ?:
		      fill_domain(max, version, hints->domain_attr,
				  info->domain_attr);
	info->domain_attr->caps |= info->caps & FI_AV_USER_ID;
	if (!needs_rx_cq_data(max, info->caps))
		return ret;
	if (accepts_rx_cq_data(hints))
		require_rx_cq_data(info);
	else
		info->domain_attr->cq_data_size = 0;
	return ret;
}

/**
 * fidfd_info_narrow() - turn a listener's info into that of a verbs peer's request
 * @max: from fidfd_info_init(), for the verbs protocol
 * @info: a copy of the info
 *
 * Context: Takes no lock.
 */
void fidfd_info_narrow(const struct fidfd_info *max, struct fi_info *info)
{
	struct fi_tx_attr *tx = info->tx_attr;
	struct fi_rx_attr *rx = info->rx_attr;
	struct fi_ep_attr *ep = info->ep_attr;

	info->caps &= max->caps;
	tx->caps &= max->caps;
	rx->caps &= max->caps;
	tx->msg_order = max->tx.msg_order;
	rx->msg_order = max->tx.msg_order;
	tx->rma_iov_limit = max->tx.rma_iov_limit;
	rx->size = MIN(rx->size, max->rx.size);
	ep->protocol = max->ep.protocol;
	ep->protocol_version = max->ep.protocol_version;
	ep->max_msg_size = max->ep.max_msg_size;
	ep->max_order_raw_size = max->ep.max_order_raw_size;
	ep->max_order_war_size = max->ep.max_order_war_size;
	ep->max_order_waw_size = max->ep.max_order_waw_size;
	ep->mem_tag_format = 0;
	info->domain_attr->cq_data_size = max->domain.cq_data_size;
	if (needs_rx_cq_data(max, info->caps))
		require_rx_cq_data(info);
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Capabilities, orders and limits of each endpoint type: see info.c. */
#ifndef FIDFD_INFO_H
#define FIDFD_INFO_H

#include "provider.h"

#define FIDFD_TRANSFER_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define FIDFD_REMOTE_CAPS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define FIDFD_TX_MODIFIERS (FI_SEND | FI_READ | FI_WRITE)
#define FIDFD_RX_MODIFIERS (FI_RECV | FIDFD_REMOTE_CAPS)
#define FIDFD_MODIFIERS (FIDFD_TX_MODIFIERS | FIDFD_RX_MODIFIERS)
#define FIDFD_MSG_MODIFIERS (FI_SEND | FI_RECV)
#define FIDFD_RMA_MODIFIERS (FI_READ | FI_WRITE | FIDFD_REMOTE_CAPS)

uint64_t fidfd_caps_with_modifiers(uint64_t caps);
uint64_t fidfd_caps_narrow(uint64_t caps, uint64_t tx_caps, uint64_t rx_caps);

/* False for capabilities that leave the choice of operations to others. */
static inline bool fidfd_caps_name_operations(uint64_t caps)
{
	return caps & (FIDFD_TRANSFER_CAPS | FIDFD_MODIFIERS);
}

#define FIDFD_AFTER_SEND_ORDER (FI_ORDER_RAS | FI_ORDER_WAS)
#define FIDFD_RMA_ORDER                                                        \
	(FIDFD_AFTER_SEND_ORDER | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | \
	 FI_ORDER_WAW | FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW |                  \
	 FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |           \
	 FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define FIDFD_SEND_ORDER (FI_ORDER_SAR | FI_ORDER_SAW)

/* With one peer and one context, a MSG endpoint has nothing to do for these. */
#define FIDFD_PEER_CAPS \
	(FI_DIRECTED_RECV | FI_NAMED_RX_CTX | FI_SOURCE | FI_SHARED_AV)

/* What a program must accept for its regions to be pinned. */
#define FIDFD_PINNED_MODES (FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)

/* Flags that may stand in op_flags. */
#define FIDFD_DEFAULT_FLAGS                                                \
	(FI_COMPLETION | FI_INJECT | FI_FENCE | FI_INJECT_COMPLETE |       \
	 FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | \
	 FI_COMMIT_COMPLETE | FI_MULTI_RECV | FI_TRIGGER)

/* The most that one type of endpoint can do: an fi_info before any hint. */
struct fidfd_info {
	uint64_t caps;
	uint64_t op_flags;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
};

struct fi_info fidfd_hints_complete(const struct fi_info *hints);
uint64_t fidfd_caps_named(const struct fi_info *hints);
bool fidfd_info_init(struct fidfd_info *max, enum fi_ep_type type,
		     const struct fidfd_query *query,
		     const struct fidfd_params *params,
		     const struct fidfd_device_find *device,
		     const struct fi_info *hints);
bool fidfd_info_meets(const struct fidfd_info *max,
		      const struct fi_info *hints);
int fidfd_info_fill(const struct fidfd_info *max, uint32_t version,
		    const struct fi_info *hints, struct fi_info *info);

void fidfd_info_narrow(const struct fidfd_info *max, struct fi_info *info);

static inline bool fidfd_protocol_is_verbs(uint32_t protocol)
{
	return protocol == FI_PROTO_RDMA_CM_IB_RC || protocol == FI_PROTO_IWARP;
}

/* True if a MSG endpoint with this hint is to speak the verbs protocol. */
static inline bool fidfd_wants_verbs(const struct fidfd_params *params,
				     const struct fi_ep_attr *hint)
{
	return hint->protocol ? fidfd_protocol_is_verbs(hint->protocol) :
				params->protocol == FIDFD_PROTOCOL_VERBS;
}

/* A program that accepts every mode sets every bit, and so asks for nothing. */
static inline bool fidfd_mr_mode_asks_to_pin(int mr_mode)
{
	return mr_mode & FI_FIDFD_MR_HARDWARE &&
	       !(mr_mode & (FI_FIDFD_MR_HARDWARE >> 1));
}

static inline bool fidfd_mr_mode_can_pin(int mr_mode)
{
	return mr_mode == COMPAT_MR_BASIC ||
	       (mr_mode & FIDFD_PINNED_MODES) == FIDFD_PINNED_MODES;
}

/* For an entry that reaches only this node. Its contexts never claim the bit. */
static inline void fidfd_info_drop_remote(struct fi_info *info)
{
	info->caps &= ~FI_REMOTE_COMM;
	info->domain_attr->caps &= ~FI_REMOTE_COMM;
}

#endif

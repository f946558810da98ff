/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the provider can do for one type of endpoint. */
#ifndef FIDFD_OFFER_H
#define FIDFD_OFFER_H

#include "caps.h"

#define FIDFD_RMA_ORDER                                                 \
	(FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW |    \
	 FI_ORDER_RMA_RAR | FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR |       \
	 FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR | FI_ORDER_ATOMIC_RAW | \
	 FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define FIDFD_SEND_ORDER (FI_ORDER_SAR | FI_ORDER_SAW)

/* Flags that may stand in op_flags. */
#define FIDFD_DEFAULT_FLAGS                                                \
	(FI_COMPLETION | FI_INJECT | FI_FENCE | FI_INJECT_COMPLETE |       \
	 FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | \
	 FI_MULTI_RECV | FI_TRIGGER)

struct fidfd_offer {
	uint64_t caps;
	struct fi_tx_attr tx;
	struct fi_rx_attr rx;
	struct fi_ep_attr ep;
	struct fi_domain_attr domain;
};

bool fidfd_offer_init(struct fidfd_offer *offer, enum fi_ep_type type,
		      const struct fidfd_query *query,
		      const struct fidfd_device_find *device,
		      const struct fi_info *hints);
bool fidfd_offer_meets(const struct fidfd_offer *offer,
		       const struct fi_info *hints);
int fidfd_offer_fill(const struct fidfd_offer *offer, uint32_t version,
		     const struct fi_info *hints, struct fi_info *info);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Capability bits, and how those of a context narrow its endpoint's. */
#ifndef FIDFD_CAPS_H
#define FIDFD_CAPS_H

#include "provider.h"

#define FIDFD_TRANSFER_CAPS (FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC)
#define FIDFD_REMOTE_CAPS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define FIDFD_TX_MODIFIERS (FI_SEND | FI_READ | FI_WRITE)
#define FIDFD_RX_MODIFIERS (FI_RECV | FIDFD_REMOTE_CAPS)
#define FIDFD_MODIFIERS (FIDFD_TX_MODIFIERS | FIDFD_RX_MODIFIERS)
#define FIDFD_MSG_MODIFIERS (FI_SEND | FI_RECV)
#define FIDFD_RMA_MODIFIERS (FI_READ | FI_WRITE | FIDFD_REMOTE_CAPS)

uint64_t fidfd_caps_with_modifiers(uint64_t caps);
uint64_t fidfd_caps_with_transfers(uint64_t caps);
uint64_t fidfd_caps_narrow(uint64_t caps, uint64_t tx_caps, uint64_t rx_caps);

/* False for capabilities that leave the choice of operations to others. */
static inline bool fidfd_caps_name_operations(uint64_t caps)
{
	return caps & (FIDFD_TRANSFER_CAPS | FIDFD_MODIFIERS);
}

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a set of capability bits implies, by the rules of fi_getinfo(3). */
#include "caps.h"

/* No modifier of a group means all of them. */
uint64_t fidfd_caps_with_modifiers(uint64_t caps)
{
	if (caps & (FI_MSG | FI_TAGGED) && !(caps & FIDFD_MSG_MODIFIERS))
		caps |= FIDFD_MSG_MODIFIERS;
	if (caps & (FI_RMA | FI_ATOMIC) && !(caps & FIDFD_RMA_MODIFIERS))
		caps |= FIDFD_RMA_MODIFIERS;
	return caps;
}

/* No kind of transfer means those that the modifiers apply to, or else all. */
uint64_t fidfd_caps_with_transfers(uint64_t caps)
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

/*
 * An endpoint's @caps, less the modifiers that its tx_attr or rx_attr leaves
 * out. Other bits stay: without FI_DIRECTED_RECV, a receive would take more.
 */
uint64_t fidfd_caps_narrow(uint64_t caps, uint64_t tx_caps, uint64_t rx_caps)
{
	return caps & ~left_out(tx_caps, FIDFD_TX_MODIFIERS) &
	       ~left_out(rx_caps, FIDFD_RX_MODIFIERS);
}

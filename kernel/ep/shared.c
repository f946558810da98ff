// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Shared contexts, which endpoints bind. A shared receive context lends them its
 * receives and its progress context; a shared transmit context, its traffic class.
 * Neither has a name or a connection, so each is enabled when it is made.
 */
#include "ep/kinds.h"

static int fidfd_shared_init(struct fidfd_ep *ep,
			     const struct fidfd_ep_create *cmd)
{
	int err;

	mutex_lock(&ep->setup);
	err = fidfd_ep_check_no_parent(cmd) ?: fidfd_ep_enable(ep);
	mutex_unlock(&ep->setup);
	return err;
}

const struct fidfd_ep_ops fidfd_shared_tx_ops = {
	.type = FIDFD_EP_SHARED_TX,
	.size = sizeof(struct fidfd_ep),
	.init = fidfd_shared_init,
};

const struct fidfd_ep_ops fidfd_shared_rx_ops = {
	.type = FIDFD_EP_SHARED_RX,
	.traits = FIDFD_TRAIT_RECEIVES,
	.size = sizeof(struct fidfd_ep),
	.init = fidfd_shared_init,
};

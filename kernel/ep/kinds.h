/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The kinds of endpoint, by the file that defines them. */
#ifndef FIDFD_EP_KINDS_H
#define FIDFD_EP_KINDS_H

#include "ep/ep.h"

/* rdm.c */
extern const struct fidfd_ep_ops fidfd_rdm_ep_ops;
/* dgram.c */
extern const struct fidfd_ep_ops fidfd_dgram_ep_ops;
/* scalable.c */
extern const struct fidfd_ep_ops fidfd_scalable_ep_ops;
extern const struct fidfd_ep_ops fidfd_tx_context_ops;
extern const struct fidfd_ep_ops fidfd_rx_context_ops;
/* shared.c */
extern const struct fidfd_ep_ops fidfd_shared_tx_ops;
extern const struct fidfd_ep_ops fidfd_shared_rx_ops;
/* msg.c */
extern const struct fidfd_ep_ops fidfd_msg_ep_ops;
/* verbs.c */
extern const struct fidfd_ep_ops fidfd_verbs_ep_ops;

#endif

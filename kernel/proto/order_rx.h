/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The target's part in aborting what is ordered behind a failure. */
#ifndef FIDFD_PROTO_ORDER_RX_H
#define FIDFD_PROTO_ORDER_RX_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;
struct fidfd_rx_op;

void fidfd_order_rx_failed(struct fidfd_rx_op *rxop);
void fidfd_order_rx_check(struct fidfd_rx_op *rxop);
int fidfd_order_resumed(struct fidfd_peer *peer);
void fidfd_order_lost(struct fidfd_peer *peer);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The initiator's part in aborting what is ordered behind a failure. */
#ifndef FIDFD_PROTO_ORDER_TX_H
#define FIDFD_PROTO_ORDER_TX_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_tx;

void fidfd_order_pass_marks(struct fidfd_tx *tx);
void fidfd_order_tx_end(struct fidfd_tx *tx, int err);
int fidfd_order_tx_abort(struct fidfd_tx *tx);

#endif

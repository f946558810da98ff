/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The initiator's side of a rendezvous, and of the target's answers. */
#ifndef FIDFD_PROTO_RNDV_TX_H
#define FIDFD_PROTO_RNDV_TX_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;
struct fidfd_rec;
struct fidfd_rts;
struct fidfd_tx;
struct fidfd_xfer;

int fidfd_tx_first_rts(struct fidfd_tx *tx, struct fidfd_rts *rts);
int fidfd_tx_step(struct fidfd_xfer *xfer);
int fidfd_tx_answer(struct fidfd_peer *peer, const struct fidfd_rec *rec,
		    u32 len);

#endif

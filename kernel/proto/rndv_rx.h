/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The target's side of a rendezvous. */
#ifndef FIDFD_PROTO_RNDV_RX_H
#define FIDFD_PROTO_RNDV_RX_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_rec;
struct fidfd_rx_op;
struct fidfd_work;

int fidfd_rx_op_move(struct fidfd_rx_op *rxop);
int fidfd_rx_op_send_cts(struct fidfd_rx_op *rxop, u32 len);
void fidfd_rx_op_keep_rts(struct fidfd_rx_op *rxop);
void fidfd_rx_ops_release_rts(struct fidfd_work *work);
int fidfd_rx_op_recv_data(struct fidfd_rx_op *rxop, const void *data, u32 len);
int fidfd_rx_op_recv_rts(struct fidfd_rx_op *rxop, const struct fidfd_rec *rec,
			 u32 len);

#endif

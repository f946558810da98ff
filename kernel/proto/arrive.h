/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An initiator's records, at the target. */
#ifndef FIDFD_PROTO_ARRIVE_H
#define FIDFD_PROTO_ARRIVE_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_arrival;
struct fidfd_conn;
struct fidfd_offer;
struct fidfd_peer;
struct fidfd_proto;
struct fidfd_rec;

int fidfd_rx_op_arrive(struct fidfd_peer *peer, struct fidfd_arrival *op);
bool fidfd_rx_op_offered(struct fidfd_conn *conn,
			 const struct fidfd_offer *offer);
int fidfd_rx_op_datagram(struct fidfd_proto *proto,
			 const struct fidfd_addr *from,
			 const struct fidfd_arrival *op);
int fidfd_rx_op_follow_up(struct fidfd_peer *peer, const struct fidfd_rec *rec,
			  u32 len);

#endif

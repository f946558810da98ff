/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Which peers may use an endpoint's regions. */
#ifndef FIDFD_PROTO_ACCESS_H
#define FIDFD_PROTO_ACCESS_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;
struct fidfd_proto;
struct fidfd_rx_op;

int fidfd_access_check(struct fidfd_rx_op *rxop,
		       const struct fidfd_rma_iov *remote);
void fidfd_access_known_as(struct fidfd_proto *proto, struct fidfd_addr *name);
u16 fidfd_access_grants(const struct fidfd_proto *proto);
void fidfd_access_claim(struct fidfd_peer *peer);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sending and receiving on a datagram endpoint. */
#ifndef FIDFD_PROTO_DGRAM_H
#define FIDFD_PROTO_DGRAM_H

#include "proto/proto.h"
#include "xprt/datagram.h"

extern const struct fidfd_proto_ops fidfd_dgram_proto_ops;
extern const struct fidfd_datagram_upcalls fidfd_dgram_upcalls;

#endif

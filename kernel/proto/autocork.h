/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Letting small posts to one peer share frames. */
#ifndef FIDFD_PROTO_AUTOCORK_H
#define FIDFD_PROTO_AUTOCORK_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;

void fidfd_autocork_xmit(struct fidfd_peer *peer, u64 size);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Whether an endpoint takes one more transmit. */
#ifndef FIDFD_PROTO_ADMIT_H
#define FIDFD_PROTO_ADMIT_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;
struct fidfd_proto;
struct fidfd_tx;

int fidfd_admit_check(struct fidfd_peer *peer, const struct fidfd_tx *tx,
		      bool triggered);
void fidfd_admit_recheck(struct fidfd_peer *peer);
void fidfd_admit_release(const struct fidfd_tx *tx);
void fidfd_admit_wake(struct fidfd_proto *proto);

#endif

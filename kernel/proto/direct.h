/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Reads and writes that we post to a peer's pinned region. Needs the progress lock. */
#ifndef FIDFD_PROTO_DIRECT_H
#define FIDFD_PROTO_DIRECT_H

#include <linux/types.h>

struct fidfd_peer;
struct fidfd_tx;

bool fidfd_direct_start(struct fidfd_tx *tx);
void fidfd_direct_end(struct fidfd_tx *tx);
void fidfd_direct_suspend(struct fidfd_peer *peer);

#endif

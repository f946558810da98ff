/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Fetching the payloads of small messages that came without them. */
#ifndef FIDFD_PROTO_PULL_H
#define FIDFD_PROTO_PULL_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;
struct fidfd_rx_op;

void fidfd_pull_queue(struct fidfd_rx_op *rxop);
void fidfd_pull_all(struct fidfd_peer *peer);
void fidfd_pull_run(struct fidfd_peer *peer);

#endif

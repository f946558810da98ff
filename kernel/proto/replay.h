/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What happens to operations when their connection changes its path, or loses it. */
#ifndef FIDFD_PROTO_REPLAY_H
#define FIDFD_PROTO_REPLAY_H

#include "proto/peer.h"

u64 fidfd_peer_suspended(struct fidfd_conn *conn, bool unsure);
void fidfd_peer_resumed(struct fidfd_conn *conn);
void fidfd_peer_replayed(struct fidfd_conn *conn);

#endif

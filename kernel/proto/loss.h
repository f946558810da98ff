/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Telling both sides of messages that a connection may have lost. */
#ifndef FIDFD_PROTO_LOSS_H
#define FIDFD_PROTO_LOSS_H

#include "proto/peer.h"

void fidfd_loss_report(struct fidfd_conn *conn, void *records, u32 len,
		       int err);
void fidfd_loss_giving_up(struct fidfd_conn *conn);
int fidfd_loss_tell_peer(struct fidfd_conn *conn);
bool fidfd_loss_is_untold(struct fidfd_peer *peer);
void fidfd_loss_forget(struct fidfd_peer *peer);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* For how long, and how often, a peer that does not answer is tried again. */
#ifndef FIDFD_CONN_BACKOFF_H
#define FIDFD_CONN_BACKOFF_H

#include "conn/conn.h"

unsigned long fidfd_backoff_pause(u32 attempts);
void fidfd_backoff_begin(struct fidfd_conn *conn);
u32 fidfd_backoff_ticks(const struct fidfd_conn *conn);
void fidfd_backoff_note_peer(struct fidfd_conn *conn);
void fidfd_conn_retry(struct fidfd_conn *conn, int err);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The handshake by which two sides give up a path in order. */
#ifndef FIDFD_CONN_CLOSE_H
#define FIDFD_CONN_CLOSE_H

#include "conn/conn.h"

void fidfd_close_begin(struct fidfd_conn *conn);
void fidfd_close_unused(struct fidfd_conn *conn, int err);
void fidfd_close_retire(struct fidfd_conn *conn);
int fidfd_close_send(struct fidfd_conn *conn);
int fidfd_close_receive(struct fidfd_conn *conn, u8 step);
void fidfd_close_finish(struct fidfd_conn *conn);

#endif

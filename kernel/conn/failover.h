/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Getting a connection a new path, in place of one that has failed. */
#ifndef FIDFD_CONN_FAILOVER_H
#define FIDFD_CONN_FAILOVER_H

#include "conn/replay.h"

void fidfd_failover_offer(struct fidfd_conn *conn, struct fidfd_xprt *xprt,
			  struct fidfd_private_data *pdata,
			  struct fidfd_path *request);
int fidfd_failover_agree(struct fidfd_conn *conn);
int fidfd_failover_tell_rails(struct fidfd_conn *conn);
void fidfd_failover_forbid(struct fidfd_conn *conn);
void fidfd_failover_free(struct fidfd_conn *conn);

bool fidfd_failover_suspend(struct fidfd_conn *conn, struct fidfd_hw_error hw);
void fidfd_failover_give_up(struct fidfd_conn *conn, int err);
int fidfd_failover_up(struct fidfd_conn *conn, struct fidfd_path *path);
void fidfd_failover_down(struct fidfd_conn *conn, struct fidfd_path *path);

void fidfd_failover_wake(struct fidfd_conn *conn);
void fidfd_failover_doubt(struct fidfd_conn *conn);
void fidfd_failover_tick(struct fidfd_conn *conn);
void fidfd_failover_leave(struct fidfd_conn *conn, struct fidfd_xprt *xprt);
void fidfd_failover_ports_changed(struct fidfd_conns *conns);

/* True if we have accepted the connection, and have had no record on it. */
static inline bool fidfd_conn_is_unheard(const struct fidfd_conn *conn)
{
	return conn->replay && !conn->outbound && !conn->replay->taken &&
	       (!conn->path || !conn->path->numbers.taken);
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The index of an endpoint's connections by peer. */
#ifndef FIDFD_CONN_TABLE_H
#define FIDFD_CONN_TABLE_H

#include "conn/conn.h"

/* False if it was never in the index, or a newer connection has replaced it. */
static inline bool fidfd_conn_in_table(const struct fidfd_conn *conn)
{
	return !RB_EMPTY_NODE(&conn->tree_node);
}

struct fidfd_conn *fidfd_table_find(struct fidfd_conns *conns,
				    const struct fidfd_addr *addr, u16 ctx);
void fidfd_table_add(struct fidfd_conn *conn);
void fidfd_table_del(struct fidfd_conn *conn);

#endif

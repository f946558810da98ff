// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The index by which a connectionless endpoint finds the connection for a peer's
 * name and context. It has at most one for each.
 */
#include "compat.h"
#include "conn/table.h"

struct fidfd_table_key {
	const struct fidfd_addr *addr;
	u16 ctx;
};

static int fidfd_table_cmp(const void *arg, const struct rb_node *node)
{
	const struct fidfd_conn *conn =
		rb_entry(node, struct fidfd_conn, tree_node);
	const struct fidfd_table_key *key = arg;
	const u32 *a = (const u32 *)key->addr;
	const u32 *b = (const u32 *)&conn->addr;
	int i;

	if (key->addr->port != conn->addr.port)
		return ntohs(key->addr->port) - ntohs(conn->addr.port);
	/* Addresses in one cluster differ at their end, if at all. */
	for (i = 3; i >= 0; i--)
		if (a[i] != b[i])
			return a[i] < b[i] ? -1 : 1;
	return key->ctx - conn->ctx;
}

static bool fidfd_table_less(struct rb_node *a, const struct rb_node *b)
{
	const struct fidfd_conn *conn =
		rb_entry(a, struct fidfd_conn, tree_node);
	const struct fidfd_table_key key = { &conn->addr, conn->ctx };

	return fidfd_table_cmp(&key, b) < 0;
}

/**
 * fidfd_table_find() - look up a peer
 * @conns: the endpoint's connections
 * @addr: the peer's name
 * @ctx: and its context
 *
 * Context: The progress lock.
 * Return: Its connection, or NULL.
 */
struct fidfd_conn *fidfd_table_find(struct fidfd_conns *conns,
				    const struct fidfd_addr *addr, u16 ctx)
{
	const struct fidfd_table_key key = { addr, ctx };

	fidfd_conns_assert_locked(conns);
	return rb_entry_safe(rb_find(&key, &conns->tree, fidfd_table_cmp),
			     struct fidfd_conn, tree_node);
}

/**
 * fidfd_table_add() - index a connection whose peer has none
 * @conn: the connection
 *
 * Context: The progress lock.
 */
void fidfd_table_add(struct fidfd_conn *conn)
{
	fidfd_conns_assert_locked(conn->conns);
	rb_add(&conn->tree_node, &conn->conns->tree, fidfd_table_less);
}

/**
 * fidfd_table_del() - take a connection out of the index, if it is there
 * @conn: goes on with what it has, but gets no more operations and no new path
 *
 * Context: The progress lock.
 */
void fidfd_table_del(struct fidfd_conn *conn)
{
	fidfd_conns_assert_locked(conn->conns);
	if (!fidfd_conn_in_table(conn))
		return;
	rb_erase(&conn->tree_node, &conn->conns->tree);
	RB_CLEAR_NODE(&conn->tree_node);
}

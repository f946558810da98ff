/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The node's table of endpoint names (name.c). */
#ifndef FIDFD_XPRT_NAME_H
#define FIDFD_XPRT_NAME_H

#include <linux/atomic.h>
#include <linux/fidfd.h>
#include <linux/rbtree.h>

struct fidfd_listener;
struct net;

enum fidfd_name_flags {
	FIDFD_NAME_DATAGRAM = BIT(0), /* datagrams have ports of their own */
	FIDFD_NAME_LOCAL = BIT(1), /* its endpoint has the local transport */
	FIDFD_NAME_PICKED = BIT(2), /* the program did not choose its port */
	FIDFD_NAME_DUAL = BIT(3), /* it is "::", and stands for 0.0.0.0 too */
	FIDFD_NAME_ORPHAN = BIT(4), /* its endpoint's device has gone */
};

/**
 * struct fidfd_name - a reserved address and port
 * @net: its namespace, which its owner keeps alive
 * @addr: the address
 * @node: in the table, whose lock guards this and the next two
 * @flags: enum fidfd_name_flags
 * @listener: set while peers can connect
 * @holds: calls of fidfd_name_hold() that have not been undone
 */
struct fidfd_name {
	struct net *net;
	struct fidfd_addr addr;
	struct rb_node node;
	unsigned int flags;
	struct fidfd_listener *listener;
	atomic_t holds;
};

bool fidfd_addr_is_ours(struct net *net, const struct fidfd_addr *addr);
struct fidfd_name *fidfd_name_reserve(struct net *net,
				      const struct fidfd_addr *addr,
				      unsigned int flags);
void fidfd_name_release(struct fidfd_name *name);
void fidfd_name_listen(struct fidfd_name *name,
		       struct fidfd_listener *listener);
void fidfd_name_leave_device(struct fidfd_name *name);
bool fidfd_name_is_near(struct net *net, const struct fidfd_addr *addr,
			bool datagram);
struct fidfd_listener *fidfd_name_hold(struct net *net,
				       const struct fidfd_addr *addr,
				       bool datagram, struct fidfd_name **held);
void fidfd_name_unhold(struct fidfd_name *name);
void fidfd_name_resolve(struct net *net, struct fidfd_addr *addr);

#endif

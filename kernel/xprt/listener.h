/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An endpoint's name, and its listening on every transport (listener.c). */
#ifndef FIDFD_XPRT_LISTENER_H
#define FIDFD_XPRT_LISTENER_H

#include "xprt/xprt.h"

struct fidfd_name;

/**
 * struct fidfd_listener - a reserved address, which may listen
 * @request: a peer wants a path, whose @pdata shares a version with us. Returns
 *	FIDFD_REJECT_NONE to keep the request until ->accept() or ->reject().
 *	Has no progress lock, and may take only spinlocks. The user sets this and
 *	the next five before it listens.
 * @lost: optional: the device has gone. So has the name, unless the listener is
 *	@local. Locking as for @request.
 * @xprts: for datagrams, the contexts that peers look up
 * @no_device: a passive endpoint's: it listens on the local transport alone
 * @persists: in place of @lost, it listens again once a device has its address
 * @long_data: a passive endpoint's FIDFD_EP_LONG_CM_DATA
 * @protocols: a passive endpoint's enum fidfd_listen_flags; has no lock
 * @service: what it listens for
 * @net: its network namespace
 * @local: it has the local transport
 * @lost_work: lets go of a device that is going
 * @return_work: looks for the next, if it @persists
 * @lock: guards the rest
 * @name: its entry in the node's table, or NULL while it has no name
 * @binding: the device's reservation of that name, or NULL
 * @listening: peers can connect
 * @tos: their traffic class
 * @memcg: while it listens, pays for their requests
 * @addr: its name, or the last that it had
 */
struct fidfd_listener {
	enum fidfd_reject_reason (*request)(struct fidfd_listener *listener,
					    struct fidfd_path *path);
	void (*lost)(struct fidfd_listener *listener);
	struct fidfd_xprt *xprts;
	bool no_device;
	bool persists;
	bool long_data;
	u32 protocols;
	enum fidfd_service service;
	struct net *net;
	bool local;
	struct work_struct lost_work;
	struct delayed_work return_work;
	struct mutex lock; /* see above */
	struct fidfd_name *name;
	void *binding;
	bool listening;
	int tos;
	struct mem_cgroup *memcg;
	struct fidfd_addr addr;
};

enum fidfd_listener_state {
	FIDFD_LISTENER_UNBOUND,
	FIDFD_LISTENER_BOUND,
	FIDFD_LISTENER_LISTENING,
};

void fidfd_listener_init(struct fidfd_listener *listener,
			 enum fidfd_service service, struct net *net,
			 bool local);
int fidfd_listener_bind(struct fidfd_listener *listener,
			const struct fidfd_addr *addr,
			const struct fidfd_domain *domain);
int fidfd_listener_listen(struct fidfd_listener *listener, int tos);
__be16 fidfd_listener_everywhere(struct fidfd_listener *listener, bool v4);
void fidfd_listener_unbind(struct fidfd_listener *listener);
enum fidfd_listener_state fidfd_listener_name(struct fidfd_listener *listener,
					      struct fidfd_addr *addr);

/* For a transport: true if a request for @service goes to ->request(). */
static inline bool fidfd_listener_serves(const struct fidfd_listener *listener,
					 u8 service)
{
	return service == listener->service ||
	       (service == FIDFD_SERVICE_PART && listener->long_data);
}

/* For a datagram transport: its own context, which the listener must have. */
static inline struct fidfd_xprt *
fidfd_listener_xprt(const struct fidfd_listener *listener,
		    const struct fidfd_xprt_ops *ops)
{
	struct fidfd_xprt *xprt = listener->xprts;

	while (xprt->ops != ops)
		xprt = xprt->next;
	return xprt;
}

/* For a transport: the binding's device is going. Any context. */
static inline void fidfd_listener_evict(struct fidfd_listener *listener)
{
	queue_work(fidfd_cm_wq, &listener->lost_work);
}

#endif

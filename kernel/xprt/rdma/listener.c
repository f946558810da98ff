// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Reserving an address with rdma_cm, and listening on it. The RC and UD
 * transports both use this, each with its own handler for requests.
 */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "core/addr.h"
#include "core/fault_inject.h"
#include "xprt/rdma/listener.h"

/**
 * fidfd_listener_event() - handle an event of a listener's cm id
 * @id: the listener's id, or the new id of a request
 * @event: the event
 * @request: the transport's handler for requests
 *
 * What @request allocates is charged to the listener's memory cgroup.
 *
 * Context: The cm's handler.
 * Return: what the handler must return. Only @request returns non-zero, which
 *	makes the cm destroy @id.
 */
int fidfd_listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event,
			 fidfd_request_fn request)
{
	struct fidfd_listener *listener = id->context;
	struct mem_cgroup *old_memcg;
	unsigned int nth;
	int ret;

	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL && listener->lost)
		listener->lost(listener);
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;

	old_memcg = set_active_memcg(listener->memcg);
	nth = fidfd_fault_inject_begin();
	ret = request(listener, id, &event->param.conn);
	fidfd_fault_inject_end(nth);
	set_active_memcg(old_memcg);
	return ret;
}

static int fidfd_listener_bind_id(struct rdma_cm_id *id,
				  const struct fidfd_addr *addr,
				  const struct fidfd_domain *domain)
{
	struct sockaddr_storage sa;
	int err;

	/* A loopback address is refused, and so is a wildcard with a domain. */
	if (fidfd_addr_is_any_or_loopback(addr) &&
	    (domain || !fidfd_addr_is_any(addr)))
		return -EADDRNOTAVAIL;
	fidfd_addr_to_sockaddr(addr, &sa);
	err = rdma_bind_addr(id, (struct sockaddr *)&sa);
	if (err == -ENODEV ||
	    (!err && domain &&
	     (!id->device || id->device->index != domain->device)))
		return -EADDRNOTAVAIL;
	if (!err && id->qp_type == IB_QPT_UD &&
	    !rdma_cap_ib_cm(id->device, id->port_num))
		return -EOPNOTSUPP;
	return err;
}

static struct rdma_cm_id *
fidfd_listener_reserve(struct fidfd_listener *listener,
		       const struct fidfd_listener_type *type, struct net *net,
		       const struct fidfd_addr *addr,
		       const struct fidfd_domain *domain)
{
	struct fidfd_addr host = *addr;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(net, type->handler, listener, type->ps,
			    type->qp_type);
	if (IS_ERR(id))
		return id;
	err = fidfd_listener_bind_id(id, addr, domain);
	if (!err)
		return id;

	/*
	 * If the port clashes with a wildcard listener, rdma_cm reports a bad
	 * address. Tell the two cases apart by binding without the port.
	 */
	host.port = 0;
	if (err == -EADDRNOTAVAIL && addr->port &&
	    !fidfd_listener_bind_id(id, &host, domain))
		err = -EADDRINUSE;
	rdma_destroy_id(id);
	return ERR_PTR(err);
}

/**
 * fidfd_cm_bind() - reserve an address, in place of the listener's old one
 * @listener: the listener
 * @type: the kind of cm id
 * @net: the caller's network namespace
 * @addr: the address; port 0 picks a free port
 * @domain: if not NULL, @addr must be on its device
 *
 * A failure keeps the old address, unless that had to be released because it
 * had the same port.
 *
 * Context: May sleep; needs no progress lock.
 * Return: 0, -EBADFD if it listens already, -EADDRINUSE, -EADDRNOTAVAIL,
 *	-EOPNOTSUPP for a reserved field or a port without UD, or another errno
 *	of rdma_cm.
 */
int fidfd_cm_bind(struct fidfd_listener *listener,
		  const struct fidfd_listener_type *type, struct net *net,
		  const struct fidfd_addr *addr,
		  const struct fidfd_domain *domain)
{
	struct rdma_cm_id *id;

	if (listener->listening)
		return -EBADFD;
	if (addr->reserved)
		return -EOPNOTSUPP;
	if (listener->bound && !memcmp(addr, &listener->addr, sizeof(*addr)))
		return 0;

	id = fidfd_listener_reserve(listener, type, net, addr, domain);
	/* The old name may have the very port that the new one wants. */
	if (id == ERR_PTR(-EADDRINUSE) && addr->port == listener->addr.port) {
		fidfd_cm_unbind(listener);
		id = fidfd_listener_reserve(listener, type, net, addr, domain);
	}
	if (IS_ERR(id))
		return PTR_ERR(id);

	fidfd_cm_unbind(listener);
	listener->bound = id;
	fidfd_addr_from_sockaddr(&listener->addr, &id->route.addr.src_addr);
	return 0;
}

/**
 * fidfd_cm_listen() - let peers connect
 * @listener: the listener
 * @tos: the IP traffic class, or -1 for the default
 *
 * The caller's memory cgroup pays for their requests. Does nothing if it
 * listens already.
 *
 * Context: May sleep; needs no progress lock.
 * Return: 0, -EDESTADDRREQ if it has no address, or an errno of rdma_listen().
 */
int fidfd_cm_listen(struct fidfd_listener *listener, int tos)
{
	int err;

	if (!listener->bound)
		return -EDESTADDRREQ;
	if (listener->listening)
		return 0;
	if (tos >= 0)
		rdma_set_service_type(listener->bound, tos);
	if (!listener->memcg)
		listener->memcg = get_mem_cgroup_from_mm(current->mm);
	/*
	 * Take the default backlog: iWARP's cm allocates it at once, uncharged.
	 */
	err = rdma_listen(listener->bound, 0);
	listener->listening = !err;
	return err;
}

/**
 * fidfd_cm_unbind() - stop listening, and release the address if there is one
 * @listener: the listener
 *
 * No upcall is running once this returns.
 *
 * Context: May sleep; needs no progress lock.
 */
void fidfd_cm_unbind(struct fidfd_listener *listener)
{
	if (listener->bound)
		rdma_destroy_id(listener->bound);
	mem_cgroup_put(listener->memcg);
	listener->memcg = NULL;
	listener->bound = NULL;
	listener->listening = false;
}

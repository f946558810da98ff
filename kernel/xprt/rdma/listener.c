// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Reserving an address with rdma_cm, and listening on it. The RC and UD
 * transports both use this, each with its own handler for requests.
 */
#include <linux/sched/mm.h>

#include "compat.h"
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

	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		fidfd_listener_evict(listener);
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

	fidfd_addr_to_sockaddr(addr, &sa);
	err = rdma_bind_addr(id, (struct sockaddr *)&sa);
	if (err == -ENODEV ||
	    (!err && domain &&
	     (!id->device || id->device->index != fidfd_domain_device(domain))))
		return -EADDRNOTAVAIL;
	if (!err && id->qp_type == IB_QPT_UD &&
	    !rdma_cap_ib_cm(id->device, id->port_num))
		return -EOPNOTSUPP;
	return err;
}

/**
 * fidfd_cm_bind() - reserve an address with rdma_cm
 * @listener: gets the events
 * @type: the kind of cm id
 * @addr: the address; a port of 0 is replaced by a free one
 * @domain: if not NULL, @addr must be on its device
 *
 * Context: May sleep; needs no progress lock.
 * Return: the cm id; or an ERR_PTR of -EADDRINUSE, -EADDRNOTAVAIL, -EOPNOTSUPP
 *	for a port without UD, or another errno of rdma_cm.
 */
void *fidfd_cm_bind(struct fidfd_listener *listener,
		    const struct fidfd_listener_type *type,
		    struct fidfd_addr *addr, const struct fidfd_domain *domain)
{
	struct fidfd_addr host = *addr;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(listener->net, type->handler, listener, type->ps,
			    type->qp_type);
	if (IS_ERR(id))
		return id;
	err = fidfd_listener_bind_id(id, addr, domain);
	if (!err) {
		fidfd_addr_from_sockaddr(addr, &id->route.addr.src_addr);
		return id;
	}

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
 * fidfd_cm_listen() - let peers connect
 * @binding: from fidfd_cm_bind()
 * @tos: the IP traffic class, or -1 for the default
 *
 * Context: May sleep; needs no progress lock.
 * Return: 0, or an errno of rdma_listen().
 */
int fidfd_cm_listen(void *binding, int tos)
{
	if (tos >= 0)
		rdma_set_service_type(binding, tos);
	/*
	 * Take the default backlog: iWARP's cm allocates it at once, uncharged.
	 */
	return rdma_listen(binding, 0);
}

/**
 * fidfd_cm_unbind() - undo fidfd_cm_bind(), and wait for its handler
 * @binding: what that returned
 *
 * Context: May sleep; needs no progress lock.
 */
void fidfd_cm_unbind(void *binding)
{
	rdma_destroy_id(binding);
}

/**
 * fidfd_cm_reaches() - check whether a device is worth trying for a peer
 * @xprt: the transport context
 * @from: our name, or all zero
 * @to: the peer's; rdma_cm judges it later
 *
 * Context: Any context.
 * Return: false if our name is a loopback address, which no device has.
 */
bool fidfd_cm_reaches(const struct fidfd_xprt *xprt,
		      const struct fidfd_addr *from,
		      const struct fidfd_addr *to)
{
	return !fidfd_addr_is_loopback(from);
}

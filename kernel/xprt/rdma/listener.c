// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Reserving an address, and listening on it. */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#include "core/fault_inject.h"
#include "core/addr.h"
#include "xprt/rdma/path.h"

static int fidfd_listener_request(struct fidfd_listener *port,
				  struct rdma_cm_id *id,
				  const struct rdma_conn_param *param)
{
	enum fidfd_reject_reason reason;
	struct fidfd_path *path;

	if (port->lookup) {
		port->lookup(port, id, param);
		return -EALREADY;
	}
	path = fidfd_path_request(id, param, port->service, &reason);
	if (path)
		reason = port->request(port, path);
	if (reason == FIDFD_REJECT_NONE)
		return 0;
	fidfd_cm_refuse(id, reason, NULL, 0);
	kfree(path);
	return -ECONNREFUSED;
}

/* A non-zero return has the cm destroy @id, and is only for answered requests. */
static int fidfd_listener_event(struct rdma_cm_id *id,
				struct rdma_cm_event *event)
{
	struct fidfd_listener *port = id->context;
	struct mem_cgroup *old_memcg;
	unsigned int nth;
	int ret;

	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL && port->lost)
		port->lost(port);
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST)
		return 0;

	old_memcg = set_active_memcg(port->memcg);
	nth = fidfd_fault_inject_begin();
	ret = fidfd_listener_request(port, id, &event->param.conn);
	fidfd_fault_inject_end(nth);
	set_active_memcg(old_memcg);
	return ret;
}

static int fidfd_listener_bind(struct rdma_cm_id *id,
			       const struct fidfd_addr *addr,
			       struct ib_device *ibdev)
{
	struct sockaddr_storage sa;
	int err;

	/* Only a listener of no particular device can have a wildcard. */
	if (fidfd_addr_is_vague(addr) && (ibdev || !fidfd_addr_is_any(addr)))
		return -EADDRNOTAVAIL;
	fidfd_addr_to_sockaddr(addr, &sa);
	err = rdma_bind_addr(id, (struct sockaddr *)&sa);
	if (err == -ENODEV || (!err && ibdev && id->device != ibdev))
		return -EADDRNOTAVAIL;
	if (!err && id->qp_type == IB_QPT_UD &&
	    !rdma_cap_ib_cm(id->device, id->port_num))
		return -EOPNOTSUPP;
	return err;
}

static struct rdma_cm_id *fidfd_listener_reserve(struct fidfd_listener *port,
						 struct net *net,
						 const struct fidfd_addr *addr,
						 struct ib_device *ibdev)
{
	struct fidfd_addr host = *addr;
	struct rdma_cm_id *id;
	int err;

	id = rdma_create_id(net, fidfd_listener_event, port,
			    port->lookup ? RDMA_PS_UDP : RDMA_PS_TCP,
			    port->lookup ? IB_QPT_UD : IB_QPT_RC);
	if (IS_ERR(id))
		return id;
	err = fidfd_listener_bind(id, addr, ibdev);
	if (!err)
		return id;

	/* rdma_cm blames the address for a port that clashes with a wildcard. */
	host.port = 0;
	if (err == -EADDRNOTAVAIL && addr->port &&
	    !fidfd_listener_bind(id, &host, ibdev))
		err = -EADDRINUSE;
	rdma_destroy_id(id);
	return ERR_PTR(err);
}

/* With @ibdev, the address must be on that device. */
int fidfd_listener_open(struct fidfd_listener *port, struct net *net,
			const struct fidfd_addr *addr, struct ib_device *ibdev)
{
	struct rdma_cm_id *id;

	if (port->listening)
		return -EBADFD;
	if (addr->reserved)
		return -EOPNOTSUPP;
	if (port->id && !memcmp(addr, &port->addr, sizeof(*addr)))
		return 0;

	id = fidfd_listener_reserve(port, net, addr, ibdev);
	/* The old name may have the very port that the new one wants. */
	if (id == ERR_PTR(-EADDRINUSE) && addr->port == port->addr.port) {
		fidfd_listener_close(port);
		id = fidfd_listener_reserve(port, net, addr, ibdev);
	}
	if (IS_ERR(id))
		return PTR_ERR(id);

	fidfd_listener_close(port);
	port->id = id;
	fidfd_addr_from_sockaddr(&port->addr, &id->route.addr.src_addr);
	return 0;
}

int fidfd_listener_listen(struct fidfd_listener *port, int tos)
{
	int err;

	if (!port->id)
		return -EDESTADDRREQ;
	if (port->listening)
		return 0;
	if (tos >= 0)
		rdma_set_service_type(port->id, tos);
	if (!port->memcg)
		port->memcg = get_mem_cgroup_from_mm(current->mm);
	/* iWARP's cm allocates its backlog at once, and charges nobody. */
	err = rdma_listen(port->id, 0);
	port->listening = !err;
	return err;
}

void fidfd_listener_close(struct fidfd_listener *port)
{
	if (port->id)
		rdma_destroy_id(port->id);
	mem_cgroup_put(port->memcg);
	port->memcg = NULL;
	port->id = NULL;
	port->listening = false;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * fi_cm(3) for active endpoints: names, connect, accept and shutdown. The
 * module runs the connection protocol, and reports through an EQ (eq.c).
 * Listeners are in pep.c.
 */
#include "endpoint.h"

/**
 * fidfd_name_set() - bind an endpoint or a listener to an address, and log a
 *	failure
 * @obj: the endpoint or the listener
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_name_set(struct fidfd_object *obj, const struct fidfd_addr *addr)
{
	int ret;

	if (fidfd_addr_is_loopback(addr) &&
	    !fidfd_object_fabric(obj)->params.local) {
		fidfd_warn(FI_LOG_EP_CTRL, FIDFD_NO_LOOPBACK,
			   fidfd_addr_print(addr).text);
		return -FI_EADDRNOTAVAIL;
	}

	ret = fidfd_cmd(obj->fd, FIDFD_EP_SETNAME, fidfd_ep_name,
			.addr = *addr);
	if (ret)
		fidfd_warn(FI_LOG_EP_CTRL, "cannot take the name %s: %s\n",
			   fidfd_addr_print(addr).text, fi_strerror(-ret));
	return ret;
}

/**
 * fidfd_name_get() - copy an endpoint's or its peer's address to the program
 * @fd: the endpoint's fd
 * @request: FIDFD_EP_GETNAME or FIDFD_EP_GETPEER
 * @buf: where to put it
 * @len: room in @buf, then set to the whole length
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_name_get(int fd, unsigned long request, void *buf, size_t *len)
{
	struct fidfd_ep_name cmd = { .size = sizeof(cmd) };
	int ret = fidfd_call(fd, request, &cmd);

	return ret ?: fidfd_addr_copy_out(&cmd.addr, buf, len);
}

static int ep_name(struct fidfd_ep *ep, struct fidfd_addr addr)
{
	int ret = 0;

	if (fidfd_addr_is_any(&addr))
		ret = fidfd_domain_own_addr(ep->domain, &addr);
	if (!ret)
		ret = fidfd_name_set(&ep->view.obj, &addr);
	ep->named |= !ret;
	return ret;
}

/**
 * fidfd_ep_autobind() - bind an endpoint to its info's source, unless it has a
 *	name
 * @ep: the endpoint
 *
 * Context: Takes no lock; the program must not configure @ep from two threads.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_ep_autobind(struct fidfd_ep *ep)
{
	return ep->named ? 0 : ep_name(ep, ep->src);
}

static int cm_setname(fid_t fid, void *buf, size_t len)
{
	struct fidfd_addr addr;

	return fidfd_addr_import(&addr, buf, len) ?: ep_name(to_ep(fid), addr);
}

static int cm_getname(fid_t fid, void *buf, size_t *len)
{
	struct fidfd_ep *ep = to_ep(fid);
	int ret = 0;

	if (ep->type == FIDFD_EP_TX_CONTEXT || ep->type == FIDFD_EP_RX_CONTEXT)
		ep = to_ep(ep->view.obj.parent);
	if (fidfd_ep_is_connected(ep))
		ret = fidfd_ep_autobind(ep);
	return ret ?: fidfd_name_get(ep->view.fd, FIDFD_EP_GETNAME, buf, len);
}

static int cm_getpeer(struct fid_ep *fid, void *buf, size_t *len)
{
	return fidfd_name_get(to_view(fid)->fd, FIDFD_EP_GETPEER, buf, len);
}

/**
 * fidfd_cm_call() - connect, accept or reject, with private data
 * @fd: the endpoint's fd
 * @request: the ioctl
 * @cmd: its struct, less the size and the data
 * @data: for the peer
 * @len: bytes at @data
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno. Data that does not fit gives
 * -FI_EINVAL, since the program would not notice if it were cut.
 */
int fidfd_cm_call(int fd, unsigned long request, struct fidfd_cm *cmd,
		  const void *data, size_t len)
{
	if (len > FIDFD_MAX_LONG_CM_DATA || (len && !data))
		return -FI_EINVAL;

	cmd->size = sizeof(*cmd);
	cmd->len = len;
	if (len > sizeof(cmd->data))
		cmd->long_data = (uintptr_t)data;
	else if (len)
		memcpy(cmd->data, data, len);
	return fidfd_call(fd, request, cmd);
}

/* An endpoint without an EQ reports to its domain's. */
static int cm_prepare(struct fidfd_ep *ep)
{
	int ret;

	if (!fidfd_ep_is_connected(ep))
		return -FI_ENOSYS;
	if (!ep->has_eq) {
		if (!ep->domain->eq)
			return -FI_ENOEQ;
		ret = fi_ep_bind(&ep->view.obj.ep, &ep->domain->eq->fid, 0);
		if (ret)
			return ret;
	}
	return fidfd_ep_check_bindings(ep);
}

static int cm_start(struct fidfd_ep *ep, unsigned long request,
		    struct fidfd_cm *cmd, const void *data, size_t len)
{
	int ret = fidfd_cm_call(ep->view.fd, request, cmd, data, len);

	if (ret)
		return ret;
	ep->named = true;
	ep->enabled = true;
	fidfd_ep_map_ring(ep);
	return 0;
}

/*
 * True if the route to @dest leaves by another device than the domain's, as it
 * may when several devices are in one subnet.
 */
static bool routed_elsewhere(struct fidfd_domain *domain,
			     const struct fidfd_addr *dest)
{
	struct fidfd_device_find device;
	struct fidfd_addr from;

	if (fidfd_route_source(dest, &from) ||
	    fidfd_addr_same_host(&from, &domain->addr))
		return false;
	return fidfd_device_by_addr(domain->fabric->obj.fd, &from, &device) ||
	       device.out_index != domain->device.out_index;
}

/* False if the name that the module would give @ep for @dest is good enough. */
static bool source_matters(struct fidfd_ep *ep, const struct fidfd_addr *dest)
{
	struct fidfd_domain *domain = ep->domain;

	if (ep->src.port)
		return true;
	if (fidfd_addr_family(dest) != fidfd_addr_family(&ep->src))
		return false;
	if (fidfd_addr_is_loopback(&ep->src))
		return true;
	if (fidfd_device_is_none(&domain->device))
		return !fidfd_addr_is_any(&ep->src);

	/*
	 * A listener without the local transport takes a loopback destination at
	 * our own address. A removed device may have taken that with it.
	 */
	return (fidfd_addr_is_loopback(dest) ||
		routed_elsewhere(domain, dest)) &&
	       fidfd_domain_has_device(domain);
}

static int cm_connect(struct fid_ep *fid, const void *addr, const void *data,
		      size_t len)
{
	struct fidfd_ep *ep = to_ep(fid);
	struct fidfd_cm cmd = { .addr = ep->dest };
	int ret = cm_prepare(ep);

	if (ret)
		return ret;
	if (addr ? fidfd_addr_import(&cmd.addr, addr, SIZE_MAX) :
		   !cmd.addr.port)
		return -FI_EINVAL;
	if (ep->type == FIDFD_EP_VERBS && fidfd_addr_is_placeholder(&cmd.addr))
		ret = fidfd_domain_own_addr(ep->domain, &cmd.addr);
	else
		ret = fidfd_domain_this_node(ep->domain, &cmd.addr);
	if (!ret && source_matters(ep, &cmd.addr))
		ret = fidfd_ep_autobind(ep);
	return ret ?: cm_start(ep, FIDFD_EP_CONNECT, &cmd, data, len);
}

static int cm_accept(struct fid_ep *fid, const void *data, size_t len)
{
	struct fidfd_ep *ep = to_ep(fid);
	struct fidfd_cm cmd = {};

	return cm_prepare(ep) ?: cm_start(ep, FIDFD_EP_ACCEPT, &cmd, data, len);
}

static int cm_shutdown(struct fid_ep *fid, uint64_t flags)
{
	int ret;

	if (flags)
		return -FI_EBADFLAGS;
	ret = fidfd_cmd(to_view(fid)->fd, FIDFD_EP_SHUTDOWN, fidfd_plain);
	/* Clean-up code does not know how far a connection has got. */
	return ret == -FI_ENOTCONN ? 0 : ret;
}

struct fi_ops_cm fidfd_cm_ops = {
	.size = sizeof(struct fi_ops_cm),
	.setname = cm_setname,
	.getname = cm_getname,
	.getpeer = cm_getpeer,
	.connect = cm_connect,
	.listen = FIDFD_NOSYS,
	.accept = cm_accept,
	.reject = FIDFD_NOSYS,
	.shutdown = cm_shutdown,
	.join = FIDFD_NOSYS,
};

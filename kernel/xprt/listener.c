// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An endpoint has one name for all its transports. The name is reserved in the
 * node's table (name.c), which is all that the local transport needs, and on the
 * device if there is one.
 */
#include <linux/memcontrol.h>
#include <net/ip.h>

#include "core/addr.h"
#include "xprt/listener.h"
#include "xprt/name.h"

/* The device may pick a port that only the local transport knows to be taken. */
#define FIDFD_PORT_TRIES 64

#define FIDFD_RETURN_PERIOD HZ

static const struct fidfd_xprt_ops *
fidfd_listener_ops(const struct fidfd_listener *listener)
{
	return fidfd_device_xprt(listener->service);
}

static unsigned int fidfd_listener_flags(const struct fidfd_listener *listener)
{
	unsigned int flags = listener->local ? FIDFD_NAME_LOCAL : 0;

	if (listener->service == FIDFD_SERVICE_DGRAM)
		flags |= FIDFD_NAME_DATAGRAM;
	return flags;
}

static void fidfd_listener_leave_device(struct fidfd_listener *listener)
{
	if (listener->binding)
		fidfd_listener_ops(listener)->unbind(listener->binding);
	listener->binding = NULL;
}

static void fidfd_listener_release(struct fidfd_listener *listener)
{
	lockdep_assert_held(&listener->lock);
	fidfd_listener_leave_device(listener);
	fidfd_name_release(listener->name);
	listener->name = NULL;
	mem_cgroup_put(listener->memcg);
	listener->memcg = NULL;
	listener->listening = false;
}

static struct fidfd_name *
fidfd_listener_reserve_local(struct fidfd_listener *listener,
			     const struct fidfd_addr *addr, unsigned int flags)
{
	struct net *net = listener->net;

	if (!listener->local ||
	    !(fidfd_addr_is_any(addr) || fidfd_addr_is_ours(net, addr)))
		return ERR_PTR(-EADDRNOTAVAIL);
	if (addr->port &&
	    inet_port_requires_bind_service(net, ntohs(addr->port)) &&
	    !ns_capable(net->user_ns, CAP_NET_BIND_SERVICE))
		return ERR_PTR(-EACCES);
	return fidfd_name_reserve(net, addr, flags);
}

/* Sets *@binding, to NULL if the name is on no device. */
static struct fidfd_name *
fidfd_listener_reserve(struct fidfd_listener *listener,
		       const struct fidfd_addr *addr,
		       const struct fidfd_domain *domain, void **binding)
{
	const struct fidfd_xprt_ops *ops = fidfd_listener_ops(listener);
	unsigned int flags = fidfd_listener_flags(listener);
	unsigned int tries = addr->port ? 1 : FIDFD_PORT_TRIES;
	struct fidfd_name *name;
	struct fidfd_addr got;

	*binding = NULL;
	if (domain && fidfd_addr_is_any(addr))
		return ERR_PTR(-EADDRNOTAVAIL);
	if (listener->no_device || fidfd_addr_is_loopback(addr))
		return fidfd_listener_reserve_local(listener, addr, flags);
	if (domain && fidfd_domain_device(domain) == FIDFD_DEVICE_NONE) {
		if (domain->had_device)
			flags |= FIDFD_NAME_ORPHAN;
		return fidfd_listener_reserve_local(listener, addr, flags);
	}

	if (!addr->port && listener->local)
		flags |= FIDFD_NAME_PICKED;
	do {
		got = *addr;
		*binding = ops->bind(listener, &got, domain);
		if (IS_ERR(*binding))
			return ERR_CAST(*binding);
		name = fidfd_name_reserve(listener->net, &got, flags);
		if (IS_ERR(name))
			ops->unbind(*binding);
	} while (name == ERR_PTR(-EADDRINUSE) && --tries);
	return name;
}

static int fidfd_listener_rename(struct fidfd_listener *listener,
				 const struct fidfd_addr *addr,
				 const struct fidfd_domain *domain)
{
	struct fidfd_name *name;
	void *binding;

	if (listener->listening)
		return -EBADFD;
	if (addr->reserved)
		return -EOPNOTSUPP;
	if (listener->name && !memcmp(addr, &listener->addr, sizeof(*addr)))
		return 0;

	name = fidfd_listener_reserve(listener, addr, domain, &binding);
	/* The old name may have the very port that the new one wants. */
	if (name == ERR_PTR(-EADDRINUSE) && addr->port == listener->addr.port) {
		fidfd_listener_release(listener);
		name = fidfd_listener_reserve(listener, addr, domain, &binding);
	}
	if (IS_ERR(name))
		return PTR_ERR(name);

	fidfd_listener_release(listener);
	listener->name = name;
	listener->binding = binding;
	listener->addr = name->addr;
	return 0;
}

/**
 * fidfd_listener_bind() - reserve an address, in place of the listener's old one
 * @listener: the listener
 * @addr: the address; port 0 picks a free port
 * @domain: NULL for a passive endpoint, which may have a wildcard or the address
 *	of any device
 *
 * A failure keeps the old address, unless that had to be released because it
 * had the same port.
 *
 * Context: May sleep. Takes the listener's lock.
 * Return: 0, -EBADFD if it listens already, -EADDRINUSE, -EADDRNOTAVAIL,
 *	-EACCES, -EOPNOTSUPP for a reserved field, or the device's error.
 */
int fidfd_listener_bind(struct fidfd_listener *listener,
			const struct fidfd_addr *addr,
			const struct fidfd_domain *domain)
{
	int err;

	mutex_lock(&listener->lock);
	err = fidfd_listener_rename(listener, addr, domain);
	mutex_unlock(&listener->lock);
	return err;
}

static int fidfd_listener_start(struct fidfd_listener *listener, int tos)
{
	int err = 0;

	if (!listener->memcg)
		listener->memcg = get_mem_cgroup_from_mm(current->mm);
	if (listener->binding)
		err = fidfd_listener_ops(listener)->listen(listener->binding,
							   tos);
	if (err)
		return err;
	listener->listening = true;
	listener->tos = tos;
	fidfd_name_listen(listener->name, listener);
	return 0;
}

/**
 * fidfd_listener_listen() - let peers connect, unless they can already
 * @listener: the listener
 * @tos: the IP traffic class, or -1 for the default
 *
 * The caller's memory cgroup pays for their requests.
 *
 * Context: May sleep. Takes the listener's lock.
 * Return: 0, -EDESTADDRREQ if it has no name, or the device's error.
 */
int fidfd_listener_listen(struct fidfd_listener *listener, int tos)
{
	int err = 0;

	mutex_lock(&listener->lock);
	if (!listener->name)
		err = -EDESTADDRREQ;
	else if (!listener->listening)
		err = fidfd_listener_start(listener, tos);
	mutex_unlock(&listener->lock);
	return err;
}

/**
 * fidfd_listener_everywhere() - listen at a free port on all devices, if not yet
 * @listener: one that has no other name
 * @v4: on their IPv4 addresses; else on those of IPv6
 *
 * Devices that come later are included.
 *
 * Context: May sleep. Takes the listener's lock.
 * Return: the port, or 0 if it cannot listen now.
 */
__be16 fidfd_listener_everywhere(struct fidfd_listener *listener, bool v4)
{
	struct fidfd_addr any = {};
	__be16 port;

	if (v4)
		ipv6_addr_set_v4mapped(0, (struct in6_addr *)any.ip);
	mutex_lock(&listener->lock);
	if (!listener->listening &&
	    !fidfd_listener_rename(listener, &any, NULL) &&
	    fidfd_listener_start(listener, -1))
		fidfd_listener_release(listener);
	port = listener->listening ? listener->addr.port : 0;
	mutex_unlock(&listener->lock);
	return port;
}

/**
 * fidfd_listener_unbind() - stop listening, and release the name if there is one
 * @listener: the listener
 *
 * No upcall is running once this returns.
 *
 * Context: May sleep. Takes the listener's lock.
 */
void fidfd_listener_unbind(struct fidfd_listener *listener)
{
	mutex_lock(&listener->lock);
	fidfd_listener_release(listener);
	mutex_unlock(&listener->lock);
	cancel_work_sync(&listener->lost_work);
	cancel_delayed_work_sync(&listener->return_work);
}

/**
 * fidfd_listener_name() - get a listener's name and state
 * @listener: the listener
 * @addr: gets its name, or all zero
 *
 * Context: May sleep. Takes the listener's lock.
 * Return: its state.
 */
enum fidfd_listener_state fidfd_listener_name(struct fidfd_listener *listener,
					      struct fidfd_addr *addr)
{
	enum fidfd_listener_state state = FIDFD_LISTENER_UNBOUND;

	memset(addr, 0, sizeof(*addr));
	mutex_lock(&listener->lock);
	if (listener->name) {
		*addr = listener->addr;
		state = listener->listening ? FIDFD_LISTENER_LISTENING :
					      FIDFD_LISTENER_BOUND;
	}
	mutex_unlock(&listener->lock);
	return state;
}

static int fidfd_listener_return(struct fidfd_listener *listener)
{
	const struct fidfd_xprt_ops *ops = fidfd_listener_ops(listener);
	struct fidfd_addr addr = listener->addr;
	void *binding = ops->bind(listener, &addr, NULL);
	int err;

	if (IS_ERR(binding))
		return PTR_ERR(binding);
	listener->binding = binding;
	err = ops->listen(binding, listener->tos);
	if (err)
		fidfd_listener_leave_device(listener);
	return err;
}

static void fidfd_listener_return_work(struct work_struct *work)
{
	struct fidfd_listener *listener =
		container_of(work, struct fidfd_listener, return_work.work);

	mutex_lock(&listener->lock);
	if (listener->listening && !listener->binding &&
	    fidfd_listener_return(listener))
		queue_delayed_work(fidfd_cm_wq, &listener->return_work,
				   FIDFD_RETURN_PERIOD);
	mutex_unlock(&listener->lock);
}

static void fidfd_listener_give_up(struct fidfd_listener *listener)
{
	if (!listener->local)
		fidfd_listener_release(listener);
	if (listener->lost)
		listener->lost(listener);
}

static void fidfd_listener_lost_work(struct work_struct *work)
{
	struct fidfd_listener *listener =
		container_of(work, struct fidfd_listener, lost_work);

	mutex_lock(&listener->lock);
	if (listener->binding) {
		fidfd_name_leave_device(listener->name);
		fidfd_listener_leave_device(listener);
		if (listener->persists && listener->listening)
			queue_delayed_work(fidfd_cm_wq, &listener->return_work,
					   FIDFD_RETURN_PERIOD);
		else
			fidfd_listener_give_up(listener);
	}
	mutex_unlock(&listener->lock);
}

/**
 * fidfd_listener_init() - set up a listener that has no name yet
 * @listener: zeroed
 * @service: what it listens for
 * @net: its network namespace, which the caller keeps alive
 * @local: it has the local transport
 *
 * Context: Any context.
 */
void fidfd_listener_init(struct fidfd_listener *listener,
			 enum fidfd_service service, struct net *net,
			 bool local)
{
	listener->service = service;
	listener->net = net;
	listener->local = local;
	INIT_WORK(&listener->lost_work, fidfd_listener_lost_work);
	INIT_DELAYED_WORK(&listener->return_work, fidfd_listener_return_work);
	mutex_init(&listener->lock);
}

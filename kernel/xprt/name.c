// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The name of every endpoint on this node, whatever its transports. The table
 * keeps ports from clashing, and the local transport finds its peers here. It
 * also shows which of them only a device can reach.
 */
#include <linux/random.h>
#include <linux/slab.h>
#include <linux/wait_bit.h>
#include <net/addrconf.h>
#include <net/ip.h>
#include <net/route.h>

#include "compat.h"
#include "core/addr.h"
#include "xprt/name.h"

static DEFINE_SPINLOCK(fidfd_names_lock); /* guards fidfd_names and each name */
static struct rb_root fidfd_names = RB_ROOT;

static struct fidfd_name *to_name(const struct rb_node *node)
{
	return rb_entry_safe(node, struct fidfd_name, node);
}

/* A name's port, with its kind and its family, as one number. */
static int fidfd_name_port(const struct fidfd_name *name)
{
	bool datagram = name->flags & FIDFD_NAME_DATAGRAM;

	return ntohs(name->addr.port) << 2 |
	       fidfd_addr_is_v4(&name->addr) << 1 | datagram;
}

/* The names that have one port in one family are neighbours in the table. */
static int fidfd_name_cmp_port(const void *key, const struct rb_node *node)
{
	const struct fidfd_name *a = key, *b = to_name(node);

	if (a->net != b->net)
		return a->net < b->net ? -1 : 1;
	return fidfd_name_port(a) - fidfd_name_port(b);
}

static int fidfd_name_cmp(const void *key, const struct rb_node *node)
{
	const struct fidfd_name *a = key, *b = to_name(node);
	int order = fidfd_name_cmp_port(key, node);

	/* Loopback addresses come last, so that they hide no other. */
	if (!order)
		order = fidfd_addr_is_loopback(&a->addr) -
			fidfd_addr_is_loopback(&b->addr);
	if (!order)
		order = memcmp(a->addr.ip, b->addr.ip, sizeof(a->addr.ip));
	if (!order && a->addr.scope != b->addr.scope)
		order = a->addr.scope < b->addr.scope ? -1 : 1;
	return order;
}

static bool fidfd_name_less(struct rb_node *a, const struct rb_node *b)
{
	return fidfd_name_cmp(to_name(a), b) < 0;
}

static struct fidfd_name *fidfd_name_exact(const struct fidfd_name *key)
{
	lockdep_assert_held(&fidfd_names_lock);
	return to_name(rb_find(key, &fidfd_names, fidfd_name_cmp));
}

/* The lowest name that has @key's port in one family; a wildcard is lowest. */
static struct fidfd_name *fidfd_name_on_port(const struct fidfd_name *key,
					     bool v4)
{
	struct fidfd_name any = {
		.net = key->net,
		.addr.port = key->addr.port,
		.flags = key->flags,
	};

	lockdep_assert_held(&fidfd_names_lock);
	if (v4)
		ipv6_addr_set_v4mapped(0, (struct in6_addr *)any.addr.ip);
	return to_name(rb_find_first(&any, &fidfd_names, fidfd_name_cmp_port));
}

/* The name that is @key, or else a wildcard that covers it. */
static struct fidfd_name *fidfd_name_covering(const struct fidfd_name *key)
{
	struct fidfd_name *name = fidfd_name_exact(key);

	if (name)
		return name;
	name = fidfd_name_on_port(key, fidfd_addr_is_v4(&key->addr));
	if (name && fidfd_addr_is_any(&name->addr))
		return name;
	name = fidfd_name_on_port(key, false);
	return name && (name->flags & FIDFD_NAME_DUAL) ? name : NULL;
}

/*
 * The name that a peer means by @key. Only a passive endpoint can be on all
 * addresses, so a loopback address also finds an endpoint that is on another.
 */
static struct fidfd_name *fidfd_name_lookup(const struct fidfd_name *key)
{
	struct fidfd_name *name = fidfd_name_covering(key);

	if (name || !fidfd_addr_is_loopback(&key->addr))
		return name;
	name = fidfd_name_on_port(key, fidfd_addr_is_v4(&key->addr));
	return name && !fidfd_addr_is_loopback(&name->addr) ? name : NULL;
}

static bool fidfd_name_clashes(const struct fidfd_name *name)
{
	if (fidfd_name_covering(name))
		return true;
	if ((name->flags & FIDFD_NAME_DUAL) && fidfd_name_on_port(name, true))
		return true;
	/* A shared port would make a loopback address ambiguous by chance. */
	return (fidfd_addr_is_any(&name->addr) ||
		(name->flags & FIDFD_NAME_PICKED)) &&
	       fidfd_name_on_port(name, fidfd_addr_is_v4(&name->addr));
}

static int fidfd_name_insert(struct fidfd_name *name)
{
	bool clashes;

	spin_lock(&fidfd_names_lock);
	clashes = fidfd_name_clashes(name);
	if (!clashes)
		rb_add(&name->node, &fidfd_names, fidfd_name_less);
	spin_unlock(&fidfd_names_lock);
	return clashes ? -EADDRINUSE : 0;
}

static int fidfd_name_insert_anywhere(struct fidfd_name *name)
{
	u32 start = get_random_u32() >> 1;
	int low, high, i;

	name->flags |= FIDFD_NAME_PICKED;
	inet_get_local_port_range(name->net, &low, &high);
	for (i = 0; i <= high - low; i++) {
		name->addr.port = htons(low + (start + i) % (high - low + 1));
		if (!fidfd_name_insert(name))
			return 0;
		cond_resched();
	}
	return -EADDRNOTAVAIL;
}

static bool fidfd_addr_is_dual(struct net *net, const struct fidfd_addr *addr)
{
#if IS_ENABLED(CONFIG_IPV6)
	if (net->ipv6.sysctl.bindv6only)
		return false;
#endif
	return ipv6_addr_any(fidfd_addr_ip(addr));
}

/**
 * fidfd_addr_is_ours() - check whether an address belongs to this node
 * @net: the network namespace
 * @addr: the address; a link-local one needs its scope
 *
 * Context: Any context.
 * Return: true for a loopback address, and for that of an interface of @net.
 */
bool fidfd_addr_is_ours(struct net *net, const struct fidfd_addr *addr)
{
	const struct in6_addr *ip = fidfd_addr_ip(addr);
	struct net_device *dev;
	bool ours;

	if (fidfd_addr_is_loopback(addr))
		return true;
	if (fidfd_addr_is_v4(addr))
		return inet_addr_type(net, fidfd_addr_v4(addr)) == RTN_LOCAL;
	if (!IS_ENABLED(CONFIG_IPV6) || !ipv6_mod_enabled())
		return false;
	if (!(ipv6_addr_type(ip) & IPV6_ADDR_LINKLOCAL))
		return ipv6_chk_addr(net, ip, NULL, 0);

	rcu_read_lock();
	dev = dev_get_by_index_rcu(net, addr->scope);
	ours = dev && ipv6_chk_addr(net, ip, dev, 1);
	rcu_read_unlock();
	return ours;
}

/* As in a sockaddr, only a link-local address has a scope. */
static struct fidfd_name fidfd_name_key(struct net *net,
					const struct fidfd_addr *addr,
					unsigned int flags)
{
	struct fidfd_name key = { .net = net, .addr = *addr, .flags = flags };

	if (fidfd_addr_is_v4(addr) ||
	    !(ipv6_addr_type(fidfd_addr_ip(addr)) & IPV6_ADDR_LINKLOCAL))
		key.addr.scope = 0;
	return key;
}

/**
 * fidfd_name_reserve() - add a name to the table
 * @net: its network namespace
 * @addr: the address, which the caller has checked; port 0 picks a free port
 * @flags: enum fidfd_name_flags, but for FIDFD_NAME_DUAL
 *
 * Context: May sleep.
 * Return: the name; or an ERR_PTR of -EADDRINUSE, -EADDRNOTAVAIL if no port is
 *	free, or -ENOMEM.
 */
struct fidfd_name *fidfd_name_reserve(struct net *net,
				      const struct fidfd_addr *addr,
				      unsigned int flags)
{
	struct fidfd_name *name = kmalloc(sizeof(*name), GFP_KERNEL_ACCOUNT);
	int err;

	if (!name)
		return ERR_PTR(-ENOMEM);
	*name = fidfd_name_key(net, addr, flags);
	if (fidfd_addr_is_dual(net, addr))
		name->flags |= FIDFD_NAME_DUAL;
	err = addr->port ? fidfd_name_insert(name) :
			   fidfd_name_insert_anywhere(name);
	if (!err)
		return name;
	kfree(name);
	return ERR_PTR(err);
}

/**
 * fidfd_name_release() - take a name out of the table, and free it
 * @name: the name, or NULL
 *
 * Context: Sleeps until nobody holds it.
 */
void fidfd_name_release(struct fidfd_name *name)
{
	if (!name)
		return;
	spin_lock(&fidfd_names_lock);
	rb_erase(&name->node, &fidfd_names);
	spin_unlock(&fidfd_names_lock);
	wait_var_event(&name->holds, !atomic_read_acquire(&name->holds));
	kfree(name);
}

/**
 * fidfd_name_listen() - let fidfd_name_hold() find a listener
 * @name: its name
 * @listener: the listener, which lasts until @name is released
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_name_listen(struct fidfd_name *name, struct fidfd_listener *listener)
{
	spin_lock(&fidfd_names_lock);
	name->listener = listener;
	spin_unlock(&fidfd_names_lock);
}

/**
 * fidfd_name_leave_device() - note that a name's device has gone
 * @name: the name
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_name_leave_device(struct fidfd_name *name)
{
	spin_lock(&fidfd_names_lock);
	name->flags |= FIDFD_NAME_ORPHAN;
	spin_unlock(&fidfd_names_lock);
}

/**
 * fidfd_name_is_near() - check whether the local transport is the way to a peer
 * @net: our network namespace
 * @addr: the peer's name
 * @datagram: it is a datagram endpoint's
 *
 * Context: Process context. Does not sleep.
 * Return: true for an address of this node, unless the endpoint that has the
 *	name lacks the local transport.
 */
bool fidfd_name_is_near(struct net *net, const struct fidfd_addr *addr,
			bool datagram)
{
	const struct fidfd_name key =
		fidfd_name_key(net, addr, datagram ? FIDFD_NAME_DATAGRAM : 0);
	bool near = fidfd_addr_is_ours(net, addr);
	const struct fidfd_name *name;

	spin_lock(&fidfd_names_lock);
	name = near ? fidfd_name_lookup(&key) : fidfd_name_exact(&key);
	/* A device takes its addresses along, but the names on them stay. */
	if (name && (near || (name->flags & FIDFD_NAME_ORPHAN)))
		near = name->flags & FIDFD_NAME_LOCAL;
	spin_unlock(&fidfd_names_lock);
	return near;
}

/**
 * fidfd_name_hold() - find a near peer's listener, and keep it from unbinding
 * @net: our network namespace
 * @addr: a name that fidfd_name_is_near() has accepted
 * @datagram: it is a datagram endpoint's
 * @held: gets what fidfd_name_unhold() needs
 *
 * Context: Process context. Does not sleep.
 * Return: the listener, or NULL if none listens there on the local transport.
 */
struct fidfd_listener *fidfd_name_hold(struct net *net,
				       const struct fidfd_addr *addr,
				       bool datagram, struct fidfd_name **held)
{
	const struct fidfd_name key =
		fidfd_name_key(net, addr, datagram ? FIDFD_NAME_DATAGRAM : 0);
	struct fidfd_listener *listener = NULL;
	struct fidfd_name *name;

	spin_lock(&fidfd_names_lock);
	name = fidfd_name_lookup(&key);
	if (name && name->listener && (name->flags & FIDFD_NAME_LOCAL)) {
		listener = name->listener;
		atomic_inc(&name->holds);
		*held = name;
	}
	spin_unlock(&fidfd_names_lock);
	return listener;
}

/**
 * fidfd_name_unhold() - undo fidfd_name_hold()
 * @name: what that has held
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_name_unhold(struct fidfd_name *name)
{
	if (atomic_dec_and_test(&name->holds))
		wake_up_var(&name->holds);
}

/**
 * fidfd_name_resolve() - replace a loopback address by the name that it finds
 * @net: our network namespace
 * @addr: a peer's name; it stays unless it stands for another that exists now
 *
 * What a peer sends comes from its own name, so an address vector needs that.
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_name_resolve(struct net *net, struct fidfd_addr *addr)
{
	const struct fidfd_name *stream, *datagram, *name;
	struct fidfd_name key = fidfd_name_key(net, addr, 0);

	if (!fidfd_addr_is_loopback(addr))
		return;
	spin_lock(&fidfd_names_lock);
	stream = fidfd_name_lookup(&key);
	key.flags = FIDFD_NAME_DATAGRAM;
	datagram = fidfd_name_lookup(&key);
	/* We cannot tell which kind is meant, so both must agree. */
	name = stream ?: datagram;
	if (name && !fidfd_addr_is_any(&name->addr) &&
	    (!datagram || !memcmp(&datagram->addr, &name->addr, sizeof(*addr))))
		*addr = name->addr;
	spin_unlock(&fidfd_names_lock);
}

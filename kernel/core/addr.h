/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Conversion between struct fidfd_addr, in which an IPv4 address is v4-mapped,
 * and the socket layer's sockaddr_in and sockaddr_in6.
 */
#ifndef FIDFD_CORE_ADDR_H
#define FIDFD_CORE_ADDR_H

#include <linux/fidfd.h>
#include <linux/in.h>
#include <net/ipv6.h>

static inline const struct in6_addr *fidfd_addr_ip(const struct fidfd_addr *a)
{
	return (const struct in6_addr *)a->ip;
}

static inline bool fidfd_addr_is_v4(const struct fidfd_addr *addr)
{
	return ipv6_addr_v4mapped(fidfd_addr_ip(addr));
}

static inline __be32 fidfd_addr_v4(const struct fidfd_addr *addr)
{
	return fidfd_addr_ip(addr)->s6_addr32[3];
}

/* Whatever their ports. */
static inline bool fidfd_addr_same_ip(const struct fidfd_addr *a,
				      const struct fidfd_addr *b)
{
	return ipv6_addr_equal(fidfd_addr_ip(a), fidfd_addr_ip(b));
}

static inline bool fidfd_addr_is_any(const struct fidfd_addr *addr)
{
	if (fidfd_addr_is_v4(addr))
		return !fidfd_addr_v4(addr);
	return ipv6_addr_any(fidfd_addr_ip(addr));
}

static inline bool fidfd_addr_is_loopback(const struct fidfd_addr *addr)
{
	if (fidfd_addr_is_v4(addr))
		return ipv4_is_loopback(fidfd_addr_v4(addr));
	return ipv6_addr_loopback(fidfd_addr_ip(addr));
}

/* rdma_cm would take such a peer for this node, and then find no route. */
static inline bool fidfd_addr_is_any_or_loopback(const struct fidfd_addr *addr)
{
	return fidfd_addr_is_any(addr) || fidfd_addr_is_loopback(addr);
}

static inline void fidfd_addr_to_sockaddr(const struct fidfd_addr *addr,
					  struct sockaddr_storage *sa)
{
	struct sockaddr_in6 *sin6 = (struct sockaddr_in6 *)sa;
	struct sockaddr_in *sin = (struct sockaddr_in *)sa;

	memset(sa, 0, sizeof(*sa));
	if (fidfd_addr_is_v4(addr)) {
		sin->sin_family = AF_INET;
		sin->sin_port = addr->port;
		sin->sin_addr.s_addr = fidfd_addr_v4(addr);
	} else {
		sin6->sin6_family = AF_INET6;
		sin6->sin6_port = addr->port;
		sin6->sin6_addr = *fidfd_addr_ip(addr);
		sin6->sin6_scope_id = addr->scope;
	}
}

static inline void fidfd_addr_from_sockaddr(struct fidfd_addr *addr,
					    const struct sockaddr_storage *sa)
{
	const struct sockaddr_in6 *sin6 = (const struct sockaddr_in6 *)sa;
	const struct sockaddr_in *sin = (const struct sockaddr_in *)sa;
	struct in6_addr *ip = (struct in6_addr *)addr->ip;

	memset(addr, 0, sizeof(*addr));
	if (sa->ss_family == AF_INET) {
		ipv6_addr_set_v4mapped(sin->sin_addr.s_addr, ip);
		addr->port = sin->sin_port;
	} else if (sa->ss_family == AF_INET6) {
		*ip = sin6->sin6_addr;
		addr->port = sin6->sin6_port;
		if (ipv6_addr_type(ip) & IPV6_ADDR_LINKLOCAL)
			addr->scope = sin6->sin6_scope_id;
	}
}

#endif

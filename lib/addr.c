// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Converts between the module's struct fidfd_addr and libfabric's sockaddrs and
 * strings, and resolves names. Discovery, address vectors and connection
 * management all use it. Nothing here keeps state or takes a lock.
 */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "addr.h"

#define IPV4_OFFSET 12

static const uint8_t ipv4_prefix[IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

/**
 * fidfd_addr_family() - tell IPv4 from IPv6
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: AF_INET or AF_INET6.
 */
int fidfd_addr_family(const struct fidfd_addr *addr)
{
	return memcmp(addr->ip, ipv4_prefix, IPV4_OFFSET) ? AF_INET6 : AF_INET;
}

/**
 * fidfd_addr_any() - make the wildcard address, with port 0
 * @addr: filled in
 * @family: AF_INET6, or anything else for IPv4
 *
 * Context: Takes no lock.
 */
void fidfd_addr_any(struct fidfd_addr *addr, int family)
{
	memset(addr, 0, sizeof(*addr));
	if (family != AF_INET6)
		memcpy(addr->ip, ipv4_prefix, IPV4_OFFSET);
}

/**
 * fidfd_addr_same_host() - compare two addresses, but for their ports
 * @a: one address
 * @b: the other
 *
 * Context: Takes no lock.
 * Return: true if the IPs are equal, and no two scopes differ.
 */
bool fidfd_addr_same_host(const struct fidfd_addr *a,
			  const struct fidfd_addr *b)
{
	return !memcmp(a->ip, b->ip, sizeof(a->ip)) &&
	       (!a->scope || !b->scope || a->scope == b->scope);
}

/**
 * fidfd_addr_is_any() - test for a wildcard
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: true for 0.0.0.0 and ::, with any port.
 */
bool fidfd_addr_is_any(const struct fidfd_addr *addr)
{
	struct fidfd_addr any;

	fidfd_addr_any(&any, fidfd_addr_family(addr));
	return fidfd_addr_same_host(addr, &any);
}

/**
 * fidfd_addr_is_loopback() - test for a loopback address
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: true for 127.0.0.0/8 and ::1.
 */
bool fidfd_addr_is_loopback(const struct fidfd_addr *addr)
{
	if (fidfd_addr_family(addr) == AF_INET)
		return addr->ip[IPV4_OFFSET] == IN_LOOPBACKNET;
	return !memcmp(addr->ip, &in6addr_loopback, sizeof(addr->ip));
}

/**
 * fidfd_addr_is_placeholder() - test for an address that names no device
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: true for a wildcard or loopback address, which only means "this
 * node".
 */
bool fidfd_addr_is_placeholder(const struct fidfd_addr *addr)
{
	return fidfd_addr_is_any(addr) || fidfd_addr_is_loopback(addr);
}

/**
 * fidfd_addr_is_link_local() - test for an address that needs a scope
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: true for fe80::/10.
 */
bool fidfd_addr_is_link_local(const struct fidfd_addr *addr)
{
	return addr->ip[0] == 0xfe && (addr->ip[1] & 0xc0) == 0x80;
}

/**
 * fidfd_addr_set_host() - replace an address's IP and scope, and keep its port
 * @addr: the address
 * @host: where to take them from
 *
 * Context: Takes no lock.
 */
void fidfd_addr_set_host(struct fidfd_addr *addr, const struct fidfd_addr *host)
{
	memcpy(addr->ip, host->ip, sizeof(addr->ip));
	addr->scope = host->scope;
}

/**
 * fidfd_addr_set_loopback() - replace an address's IP by 127.0.0.1 or ::1
 * @addr: the address, which keeps its family and its port
 *
 * Context: Takes no lock.
 */
void fidfd_addr_set_loopback(struct fidfd_addr *addr)
{
	struct fidfd_addr host;

	fidfd_addr_any(&host, fidfd_addr_family(addr));
	if (fidfd_addr_family(addr) == AF_INET)
		host.ip[IPV4_OFFSET] = IN_LOOPBACKNET;
	host.ip[sizeof(host.ip) - 1] = 1;
	fidfd_addr_set_host(addr, &host);
}

/**
 * fidfd_format_family() - find the family of an address format
 * @addr_format: as in struct fi_info
 *
 * Context: Takes no lock.
 * Return: the family; AF_UNSPEC if the format allows both, -1 if neither.
 */
int fidfd_format_family(uint32_t addr_format)
{
	switch (addr_format) {
	case FI_SOCKADDR_IN:
		return AF_INET;
	case FI_SOCKADDR_IN6:
		return AF_INET6;
	case FI_FORMAT_UNSPEC:
	case FI_SOCKADDR:
	case COMPAT_SOCKADDR_IP:
		return AF_UNSPEC;
	default:
		return -1;
	}
}

/**
 * fidfd_addr_format() - find the format of an address
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: FI_SOCKADDR_IN or FI_SOCKADDR_IN6.
 */
uint32_t fidfd_addr_format(const struct fidfd_addr *addr)
{
	return fidfd_addr_family(addr) == AF_INET ? FI_SOCKADDR_IN :
						    FI_SOCKADDR_IN6;
}

/**
 * fidfd_sockaddr_size() - find the length of a sockaddr
 * @family: AF_INET or AF_INET6
 *
 * Context: Takes no lock.
 * Return: the length in bytes.
 */
size_t fidfd_sockaddr_size(int family)
{
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) :
				    sizeof(struct sockaddr_in);
}

/**
 * fidfd_addr_import() - convert from a sockaddr
 * @addr: filled in
 * @sockaddr: need not be aligned
 * @len: its length, or SIZE_MAX if the program gave none
 *
 * Context: Takes no lock.
 * Return: 0, or -FI_EINVAL if it is NULL, short or not IP.
 */
int fidfd_addr_import(struct fidfd_addr *addr, const void *sockaddr, size_t len)
{
	union fidfd_sockaddr from;

	if (!sockaddr || len < sizeof(from.in))
		return -FI_EINVAL;
	memcpy(&from, sockaddr, sizeof(from.in));

	if (from.sa.sa_family == AF_INET) {
		fidfd_addr_any(addr, AF_INET);
		memcpy(addr->ip + IPV4_OFFSET, &from.in.sin_addr,
		       sizeof(from.in.sin_addr));
		addr->port = from.in.sin_port;
		return 0;
	}
	if (from.sa.sa_family != AF_INET6 || len < sizeof(from.in6))
		return -FI_EINVAL;

	memcpy(&from, sockaddr, sizeof(from.in6));
	*addr = (struct fidfd_addr){ .port = from.in6.sin6_port };
	memcpy(addr->ip, &from.in6.sin6_addr, sizeof(addr->ip));
	if (fidfd_addr_is_link_local(addr))
		addr->scope = from.in6.sin6_scope_id;
	return 0;
}

/**
 * fidfd_addr_export() - convert to a sockaddr
 * @addr: the address
 * @to: filled in
 *
 * Context: Takes no lock.
 * Return: the sockaddr's length.
 */
size_t fidfd_addr_export(const struct fidfd_addr *addr,
			 union fidfd_sockaddr *to)
{
	memset(to, 0, sizeof(*to));
	to->sa.sa_family = fidfd_addr_family(addr);
	if (to->sa.sa_family == AF_INET) {
		to->in.sin_port = addr->port;
		memcpy(&to->in.sin_addr, addr->ip + IPV4_OFFSET,
		       sizeof(to->in.sin_addr));
	} else {
		to->in6.sin6_port = addr->port;
		to->in6.sin6_scope_id = addr->scope;
		memcpy(&to->in6.sin6_addr, addr->ip, sizeof(addr->ip));
	}
	return fidfd_sockaddr_size(to->sa.sa_family);
}

/**
 * fidfd_addr_copy_out() - copy as much of a sockaddr as fits to the program
 * @addr: the address
 * @buf: where to put it
 * @len: room in @buf, then set to the whole length
 *
 * Context: Takes no lock.
 * Return: 0 or -FI_ETOOSMALL.
 */
int fidfd_addr_copy_out(const struct fidfd_addr *addr, void *buf, size_t *len)
{
	union fidfd_sockaddr sockaddr;
	size_t room = buf ? *len : 0;

	*len = fidfd_addr_export(addr, &sockaddr);
	if (room)
		memcpy(buf, &sockaddr, MIN(room, *len));
	return room < *len ? -FI_ETOOSMALL : 0;
}

/**
 * fidfd_addr_dup() - replace an address of a struct fi_info
 * @addr: the address
 * @buf: the old sockaddr, which is freed, and then the new
 * @len: set to its length
 *
 * Context: Takes no lock.
 * Return: 0 or -FI_ENOMEM.
 */
int fidfd_addr_dup(const struct fidfd_addr *addr, void **buf, size_t *len)
{
	union fidfd_sockaddr *sockaddr = malloc(sizeof(*sockaddr));

	if (!sockaddr)
		return -FI_ENOMEM;
	free(*buf);
	*buf = sockaddr;
	*len = fidfd_addr_export(addr, sockaddr);
	return 0;
}

/**
 * fidfd_addr_print() - print an address in the form of FI_ADDR_STR
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: the text.
 */
struct fidfd_addr_text fidfd_addr_print(const struct fidfd_addr *addr)
{
	bool v4 = fidfd_addr_family(addr) == AF_INET;
	char host[INET6_ADDRSTRLEN];
	struct fidfd_addr_text out;

	inet_ntop(v4 ? AF_INET : AF_INET6, addr->ip + (v4 ? IPV4_OFFSET : 0),
		  host, sizeof(host));
	snprintf(out.text, sizeof(out.text),
		 v4 ? "fi_sockaddr_in://%s:%u" : "fi_sockaddr_in6://[%s]:%u",
		 host, ntohs(addr->port));
	return out;
}

static int resolve_name(struct fidfd_addr *addr, const char *node,
			const char *service, int family, uint64_t flags)
{
	struct addrinfo hints = {
		.ai_family = family,
		.ai_socktype = SOCK_STREAM,
		.ai_flags = fidfd_flag(flags, FI_SOURCE, AI_PASSIVE) |
			    fidfd_flag(flags, FI_NUMERICHOST, AI_NUMERICHOST),
	};
	struct addrinfo *found;
	int ret;

	fidfd_no_cancel();
	ret = getaddrinfo(node, service, &hints, &found);
	if (ret) {
		fidfd_explain("no IPv%d address for %s:%s: %s\n",
			      family == AF_INET6 ? 6 : 4, node ?: "",
			      service ?: "", gai_strerror(ret));
		return ret == EAI_MEMORY ? -FI_ENOMEM : -FI_EADDRNOTAVAIL;
	}
	ret = fidfd_addr_import(addr, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return ret;
}

static bool scheme_allows(const char *uri, int family)
{
	const char *own = family == AF_INET6 ? "fi_sockaddr_in6://" :
					       "fi_sockaddr_in://";
	const char *any = "fi_sockaddr://";

	return !strncmp(uri, own, strlen(own)) ||
	       !strncmp(uri, any, strlen(any));
}

/* SCHEME://[HOST][:PORT][/...][?...], with an IPv6 host in brackets. */
static int resolve_uri(struct fidfd_addr *addr, const char *uri, int family,
		       uint64_t flags)
{
	char text[NI_MAXHOST], *host = text, *end = text, *port;

	if (!scheme_allows(uri, family))
		return -FI_EADDRNOTAVAIL;
	snprintf(text, sizeof(text), "%s", strstr(uri, "://") + strlen("://"));
	text[strcspn(text, "/?")] = '\0';

	if (*host == '[') {
		end = strchr(++host, ']');
		if (!end)
			return -FI_EINVAL;
		*end++ = '\0';
	}
	port = strchr(end, ':');
	if (port)
		*port++ = '\0';
	return resolve_name(addr, *host ? host : NULL,
			    port && *port ? port : "0", family, flags);
}

/**
 * fidfd_addr_resolve() - look up a node and a service
 * @addr: filled in
 * @node: a host, an FI_ADDR_STR string or NULL
 * @service: a port or NULL
 * @family: AF_INET, AF_INET6 or AF_UNSPEC
 * @flags: only FI_SOURCE and FI_NUMERICHOST count
 *
 * Context: May block in getaddrinfo().
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_addr_resolve(struct fidfd_addr *addr, const char *node,
		       const char *service, int family, uint64_t flags)
{
	if (!node || !strstr(node, "://"))
		return resolve_name(addr, node, service, family, flags);
	return service ? -FI_EINVAL : resolve_uri(addr, node, family, flags);
}

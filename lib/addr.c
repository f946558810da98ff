// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "addr.h"

#define IPV4_OFFSET 12

static const uint8_t ipv4_prefix[IPV4_OFFSET] = { [10] = 0xff, [11] = 0xff };

int fidfd_addr_family(const struct fidfd_addr *addr)
{
	return memcmp(addr->ip, ipv4_prefix, IPV4_OFFSET) ? AF_INET6 : AF_INET;
}

void fidfd_addr_any(struct fidfd_addr *addr, int family)
{
	memset(addr, 0, sizeof(*addr));
	if (family != AF_INET6)
		memcpy(addr->ip, ipv4_prefix, IPV4_OFFSET);
}

bool fidfd_addr_same_host(const struct fidfd_addr *a,
			  const struct fidfd_addr *b)
{
	return !memcmp(a->ip, b->ip, sizeof(a->ip)) &&
	       (!a->scope || !b->scope || a->scope == b->scope);
}

bool fidfd_addr_is_any(const struct fidfd_addr *addr)
{
	struct fidfd_addr any;

	fidfd_addr_any(&any, fidfd_addr_family(addr));
	return fidfd_addr_same_host(addr, &any);
}

bool fidfd_addr_is_loopback(const struct fidfd_addr *addr)
{
	if (fidfd_addr_family(addr) == AF_INET)
		return addr->ip[IPV4_OFFSET] == IN_LOOPBACKNET;
	return !memcmp(addr->ip, &in6addr_loopback, sizeof(addr->ip));
}

/* True if the address means "this node" without naming a device. */
bool fidfd_addr_is_placeholder(const struct fidfd_addr *addr)
{
	return fidfd_addr_is_any(addr) || fidfd_addr_is_loopback(addr);
}

bool fidfd_addr_is_link_local(const struct fidfd_addr *addr)
{
	return addr->ip[0] == 0xfe && (addr->ip[1] & 0xc0) == 0x80;
}

/* Keeps the port. */
void fidfd_addr_set_host(struct fidfd_addr *addr, const struct fidfd_addr *host)
{
	memcpy(addr->ip, host->ip, sizeof(addr->ip));
	addr->scope = host->scope;
}

/* AF_UNSPEC if the format allows both families, -1 if it allows neither. */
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

uint32_t fidfd_addr_format(const struct fidfd_addr *addr)
{
	return fidfd_addr_family(addr) == AF_INET ? FI_SOCKADDR_IN :
						    FI_SOCKADDR_IN6;
}

size_t fidfd_sockaddr_size(int family)
{
	return family == AF_INET6 ? sizeof(struct sockaddr_in6) :
				    sizeof(struct sockaddr_in);
}

/* @sockaddr need not be aligned; @len is SIZE_MAX if the caller gave none. */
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

/* Returns the sockaddr's length. */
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

/* Copies what fits, and sets @len to the whole length. */
int fidfd_addr_copy_out(const struct fidfd_addr *addr, void *buf, size_t *len)
{
	union fidfd_sockaddr sockaddr;
	size_t room = buf ? *len : 0;

	*len = fidfd_addr_export(addr, &sockaddr);
	if (room)
		memcpy(buf, &sockaddr, MIN(room, *len));
	return room < *len ? -FI_ETOOSMALL : 0;
}

/* Replaces an address in a struct fi_info. */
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

const char *fidfd_addr_string(const struct fidfd_addr *addr,
			      char buf[FIDFD_ADDR_STRLEN])
{
	bool v4 = fidfd_addr_family(addr) == AF_INET;
	char host[INET6_ADDRSTRLEN];

	inet_ntop(v4 ? AF_INET : AF_INET6, addr->ip + (v4 ? IPV4_OFFSET : 0),
		  host, sizeof(host));
	snprintf(buf, FIDFD_ADDR_STRLEN,
		 v4 ? "fi_sockaddr_in://%s:%u" : "fi_sockaddr_in6://[%s]:%u",
		 host, ntohs(addr->port));
	return buf;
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

/* Of @flags, FI_SOURCE and FI_NUMERICHOST count. */
int fidfd_addr_resolve(struct fidfd_addr *addr, const char *node,
		       const char *service, int family, uint64_t flags)
{
	if (!node || !strstr(node, "://"))
		return resolve_name(addr, node, service, family, flags);
	return service ? -FI_EINVAL : resolve_uri(addr, node, family, flags);
}

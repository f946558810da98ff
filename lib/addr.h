/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Addresses: the module has one form, libfabric has sockaddrs and strings. See
 * addr.c.
 */
#ifndef FIDFD_ADDR_H
#define FIDFD_ADDR_H

#include <netinet/in.h>

#include "provider.h"

/* Returned by value, so that a call can be the argument of a log message. */
struct fidfd_addr_text {
	char text[96];
};

union fidfd_sockaddr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

int fidfd_addr_family(const struct fidfd_addr *addr);
bool fidfd_addr_is_any(const struct fidfd_addr *addr);
bool fidfd_addr_is_loopback(const struct fidfd_addr *addr);
bool fidfd_addr_is_placeholder(const struct fidfd_addr *addr);
bool fidfd_addr_is_link_local(const struct fidfd_addr *addr);
bool fidfd_addr_same_host(const struct fidfd_addr *a,
			  const struct fidfd_addr *b);
void fidfd_addr_any(struct fidfd_addr *addr, int family);
void fidfd_addr_set_loopback(struct fidfd_addr *addr);
void fidfd_addr_set_host(struct fidfd_addr *addr,
			 const struct fidfd_addr *host);

int fidfd_format_family(uint32_t addr_format);
uint32_t fidfd_addr_format(const struct fidfd_addr *addr);
size_t fidfd_sockaddr_size(int family);

int fidfd_addr_import(struct fidfd_addr *addr, const void *sockaddr,
		      size_t len);
size_t fidfd_addr_export(const struct fidfd_addr *addr,
			 union fidfd_sockaddr *sockaddr);
int fidfd_addr_copy_out(const struct fidfd_addr *addr, void *buf, size_t *len);
int fidfd_addr_dup(const struct fidfd_addr *addr, void **buf, size_t *len);

struct fidfd_addr_text fidfd_addr_print(const struct fidfd_addr *addr);
int fidfd_addr_resolve(struct fidfd_addr *addr, const char *node,
		       const char *service, int family, uint64_t flags);

#endif

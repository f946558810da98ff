// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The doctor's checks of the RDMA devices and this node's addresses. They find
 * out which transports the later checks can use.
 */
#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <string.h>

#include <rdma/fidfd_raw.h>

#include "doctor.h"

#define LO_UP "as root: ip link set lo up"

static bool find_device(const struct host *host, struct fidfd_device_find *find)
{
	find->size = sizeof(*find);
	return !fidfd_ioctl(host->fabric, FIDFD_DEVICE_FIND, find);
}

static bool chosen(const struct fidfd_device_find *find)
{
	return !options.device || !strcmp(find->out_name, options.device);
}

/* With @port "*", any will do. A container may have no sysfs to say. */
static bool port_active(const char *device, const char *port)
{
	char *pattern =
		format("/sys/class/infiniband/%s/ports/%s/state", device, port);
	bool active = false;
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return true;
	for (size_t i = 0; i < found.gl_pathc; i++)
		active |= !!strstr(read_line(found.gl_pathv[i]), "ACTIVE");
	globfree(&found);
	return active;
}

static struct ifaddrs *list_addresses(void)
{
	struct ifaddrs *all;

	if (getifaddrs(&all))
		die(1, "cannot list this node's addresses: %m");
	return all;
}

static bool to_text(const struct sockaddr *sa, char text[NI_MAXHOST])
{
	return sa && !getnameinfo(sa, sizeof(struct sockaddr_in6), text,
				  NI_MAXHOST, NULL, 0, NI_NUMERICHOST);
}

static void find_local_transport(struct host *host)
{
	const unsigned int flags = IFF_LOOPBACK | IFF_UP;
	struct ifaddrs *all = list_addresses();

	if (!(host->query.out_features & FIDFD_FEAT_LOCAL))
		host->no_local = "the loaded module has no local transport";
	else if (variable_is("FI_FIDFD_LOCAL", false))
		host->no_local = "FI_FIDFD_LOCAL turns the local transport off";
	host->one_node = variable_is("FI_FIDFD_ONE_NODE", true);

	for (struct ifaddrs *ifa = all; ifa; ifa = ifa->ifa_next)
		if ((ifa->ifa_flags & flags) == flags &&
		    to_text(ifa->ifa_addr, host->loopback))
			break;
	freeifaddrs(all);
}

/* With the local transport, a node that has no device still works alone. */
static struct diagnosis lacks_device(struct host *host, const char *finding,
				     const char *cure)
{
	if (!host->no_local) {
		host->no_device = WARN(format("for more nodes: %s", cure),
				       "%s, so fidfd reaches no other node",
				       finding);
		return host->no_device;
	}
	if (host->query.out_features & FIDFD_FEAT_LOCAL)
		cure = format(
			"for one node: unset FI_FIDFD_LOCAL; for more: %s",
			cure);
	return FAIL(cure, "%s, and %s", finding, host->no_local);
}

/* Why the module ignores a device, or the chosen one; NULL if it does not. */
static const char *why_ignored(void)
{
	struct records list = ignored_devices();
	const char *finding = NULL;

	for (struct record *rec = list.at; !finding && rec != end_of(list);
	     rec++) {
		const char *name = name_in(*rec, FIDFD_A_NAME);

		if (!options.device || !strcmp(name, options.device))
			finding = format("%s lacks %s", name,
					 name_in(*rec, FIDFD_A_LACKS));
	}
	records_free(&list);
	return finding;
}

#define RENEW_RXE \
	"as root: rdma link delete %s; rdma link add %s type rxe netdev NETDEV"

/* A chosen device whose ports look well, but on which nothing can connect. */
static const char *find_deaf_device(const struct host *host)
{
	struct fidfd_device_find find = {};

	for (; find_device(host, &find); find.index = find.out_index + 1)
		if (chosen(&find) && port_active(find.out_name, "*") &&
		    management_qp_has_failed(find.out_index))
			return format("%s", find.out_name);
	return NULL;
}

struct diagnosis check_link(struct host *host)
{
	const char *down = NULL, *ignored, *deaf = find_deaf_device(host);
	struct fidfd_device_find find = {};
	glob_t all;

	find_local_transport(host);
	if (deaf)
		return FAIL(
			format(RENEW_RXE, deaf, deaf),
			"%s has lost its management QP, so nothing can connect through it",
			deaf);
	for (; find_device(host, &find); find.index = find.out_index + 1) {
		if (!chosen(&find))
			continue;
		if (port_active(find.out_name, "*"))
			return PASS("%s is active", find.out_name);
		down = format("%s", find.out_name);
	}
	if (down)
		return FAIL(
			"check the cable, ip link set NETDEV up, and on InfiniBand the subnet manager",
			"no port of %s is active", down);
	ignored = why_ignored();
	if (ignored && options.device)
		return FAIL("choose one that fidfd show devices lists", "%s",
			    ignored);
	if (ignored)
		return lacks_device(
			host, ignored,
			"use another adapter, or Soft-RoCE: rdma link add rxe0 type rxe netdev NETDEV");
	if (options.device)
		return FAIL("choose one that fidfd show devices lists",
			    "no usable RDMA device is called %s",
			    options.device);
	if (!glob("/sys/class/infiniband/*", 0, NULL, &all))
		return lacks_device(
			host, format("%s is not usable", all.gl_pathv[0]),
			"fidfd needs a device with fast memory registration, in this network namespace");
	return lacks_device(
		host, "there is no RDMA device",
		"load the adapter's driver; without one: rdma link add rxe0 type rxe netdev NETDEV");
}

/* False for what cannot name this node to another one. */
static bool to_fidfd_addr(const struct sockaddr *sa, struct fidfd_addr *addr)
{
	const struct sockaddr_in6 *sin6 = (const void *)sa;
	const struct sockaddr_in *sin = (const void *)sa;

	if (sa && sa->sa_family == AF_INET) {
		memset(&addr->ip[10], 0xff, 2);
		memcpy(&addr->ip[12], &sin->sin_addr, 4);
		return true;
	}
	if (!sa || sa->sa_family != AF_INET6)
		return false;
	memcpy(addr->ip, &sin6->sin6_addr, sizeof(addr->ip));
	return !IN6_IS_ADDR_LINKLOCAL(&sin6->sin6_addr);
}

bool is_device_address(const struct host *host, const struct sockaddr *sa)
{
	struct fidfd_device_find find = {};

	return to_fidfd_addr(sa, &find.addr) && find_device(host, &find);
}

static const char *subnet_of(const struct ifaddrs *ifa)
{
	struct fidfd_addr addr = {}, mask = {};
	char text[INET6_ADDRSTRLEN];
	bool v4 = ifa->ifa_addr->sa_family == AF_INET;
	size_t first = v4 ? 12 : 0;
	int bits = 0;

	to_fidfd_addr(ifa->ifa_addr, &addr);
	to_fidfd_addr(ifa->ifa_netmask, &mask);
	for (size_t i = first; i < sizeof(addr.ip); i++) {
		addr.ip[i] &= mask.ip[i];
		bits += __builtin_popcount(mask.ip[i]);
	}
	return format("%s/%d",
		      inet_ntop(ifa->ifa_addr->sa_family, addr.ip + first, text,
				sizeof(text)),
		      bits);
}

static bool is_listed(const struct rail *rails, size_t count,
		      const struct fidfd_device_find *find)
{
	for (size_t i = 0; i < count; i++)
		if (rails[i].index == find->out_index &&
		    rails[i].port == find->out_port)
			return true;
	return false;
}

/* Returns their number. They are those of the chosen device, if there is one. */
size_t list_rails(const struct host *host, struct rail **rails)
{
	size_t count = 0;

	*rails = NULL;
	for (struct ifaddrs *ifa = list_addresses(); ifa; ifa = ifa->ifa_next) {
		struct fidfd_device_find find = {};
		struct rail rail = { .link = ifa->ifa_name };

		if (!to_fidfd_addr(ifa->ifa_addr, &find.addr) ||
		    !find_device(host, &find) || !chosen(&find) ||
		    is_listed(*rails, count, &find) ||
		    !port_active(find.out_name, format("%u", find.out_port)) ||
		    !to_text(ifa->ifa_addr, rail.address))
			continue;
		memcpy(rail.device, find.out_name, sizeof(rail.device));
		rail.index = find.out_index;
		rail.port = find.out_port;
		rail.subnet = subnet_of(ifa);
		*rails = grow(*rails, count, sizeof(rail));
		(*rails)[count++] = rail;
	}
	return count;
}

#define ADD_ADDRESS "ip address add ADDRESS dev NETDEV"
#define IN_A_CONTAINER \
	"a container needs the host's network, a macvlan link on the adapter's, or a device moved in"

/* Why no active port has an address here. */
static struct diagnosis lacks_address(struct host *host)
{
	struct fidfd_device_find find = {};
	const char *away = NULL, *on_lo = NULL;

	for (; find_device(host, &find); find.index = find.out_index + 1) {
		const char *link = link_of_port(find.out_index, 1);

		if (!chosen(&find) || !port_active(find.out_name, "*"))
			continue;
		if (!*link)
			away = format("%s", find.out_name);
		else if (!strcmp(link, "lo"))
			on_lo = format("%s", find.out_name);
		else
			return FAIL(ADD_ADDRESS,
				    "%s, the link of %s, has no IP address",
				    link, find.out_name);
	}
	if (on_lo && !away)
		return lacks_device(
			host, format("%s is on lo", on_lo),
			format("put it on an Ethernet link, " RENEW_RXE, on_lo,
			       on_lo));
	return FAIL(
		IN_A_CONTAINER
		"; on InfiniBand: modprobe ib_ipoib, and " ADD_ADDRESS,
		"no link of %s with an IP address is in this network namespace",
		away ?: "an active RDMA port");
}

/* Only rxe has that file. */
static bool is_soft_roce_from_outside(const struct rail *rail)
{
	return *read_line(format("/sys/class/infiniband/%s/parent",
				 rail->device)) &&
	       !*link_of_port(rail->index, rail->port);
}

struct diagnosis check_address(struct host *host)
{
	struct rail *rail;
	bool found = list_rails(host, &rail);

	if (found && is_soft_roce_from_outside(rail))
		return FAIL(
			"use the host's network; macvlan serves only a real adapter",
			"%s is Soft-RoCE, which works only in the network namespace of its own link",
			rail->device);
	if (found) {
		memcpy(host->address, rail->address, sizeof(host->address));
		memcpy(host->device, rail->device, sizeof(host->device));
	}
	if (found && !host->no_local && !*host->loopback)
		return WARN(LO_UP, "%s on %s belongs to %s, but lo is down",
			    host->address, rail->link, host->device);
	if (found)
		return PASS("%s on %s belongs to %s", host->address, rail->link,
			    host->device);
	if (!host->no_local && !*host->loopback)
		return FAIL(LO_UP,
			    "lo is down, and no RDMA port has an IP address");
	if (host->no_device.finding)
		return PASS("%s serves this node", host->loopback);
	return lacks_address(host);
}

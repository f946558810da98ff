// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Nothing is cached here, since devices and addresses come and go. */
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include "device.h"

/* The first device whose index is at least @index. */
int fidfd_device_next(int fabric_fd, uint32_t index,
		      struct fidfd_device_find *device)
{
	*device = FIDFD_ARG(fidfd_device_find, .index = index);
	return fidfd_call(fabric_fd, FIDFD_DEVICE_FIND, device);
}

int fidfd_device_by_name(int fabric_fd, const char *name,
			 struct fidfd_device_find *device)
{
	int ret = fidfd_device_next(fabric_fd, 0, device);

	while (!ret && strcmp(name, device->out_name))
		ret = fidfd_device_next(fabric_fd, device->out_index + 1,
					device);
	return ret;
}

int fidfd_device_by_addr(int fabric_fd, const struct fidfd_addr *addr,
			 struct fidfd_device_find *device)
{
	*device = FIDFD_ARG(fidfd_device_find, .addr = *addr);
	return fidfd_call(fabric_fd, FIDFD_DEVICE_FIND, device);
}

static bool local_init(struct fidfd_local *local, int fabric_fd,
		       const struct ifaddrs *ifa)
{
	if (!(ifa->ifa_flags & IFF_UP) || ifa->ifa_flags & IFF_LOOPBACK ||
	    fidfd_addr_import(&local->addr, ifa->ifa_addr, SIZE_MAX))
		return false;

	return !fidfd_device_by_addr(fabric_fd, &local->addr, &local->device);
}

/* Returns how many addresses have a device. The caller frees @locals. */
int fidfd_locals_list(int fabric_fd, struct fidfd_local **locals)
{
	struct ifaddrs *all, *ifa;
	int room = 1, count = 0;

	fidfd_no_cancel();
	*locals = NULL;
	if (getifaddrs(&all))
		return -errno;

	for (ifa = all; ifa; ifa = ifa->ifa_next)
		room++;
	*locals = calloc(room, sizeof(**locals));
	for (ifa = all; ifa && *locals; ifa = ifa->ifa_next)
		count += local_init(*locals + count, fabric_fd, ifa);

	freeifaddrs(all);
	return *locals ? count : -FI_ENOMEM;
}

/* Replaces the host of @addr by the device's first one of that family. */
int fidfd_local_pick(int fabric_fd, uint32_t device, struct fidfd_addr *addr)
{
	struct fidfd_local *locals;
	int count = fidfd_locals_list(fabric_fd, &locals);
	int ret = count < 0 ? count : -FI_EADDRNOTAVAIL;

	for (int i = 0; i < count && ret; i++) {
		const struct fidfd_local *local = &locals[i];

		if (device != FIDFD_ANY_DEVICE &&
		    device != local->device.out_index)
			continue;
		if (fidfd_addr_is_link_local(&local->addr) ||
		    fidfd_addr_family(&local->addr) != fidfd_addr_family(addr))
			continue;
		fidfd_addr_set_host(addr, &local->addr);
		ret = 0;
	}
	free(locals);
	return ret;
}

/* Connecting a datagram socket looks the route up, and sends nothing. */
int fidfd_route_source(const struct fidfd_addr *dest, struct fidfd_addr *src)
{
	union fidfd_sockaddr sockaddr;
	socklen_t len = fidfd_addr_export(dest, &sockaddr);
	int fd, ret;

	fidfd_no_cancel();
	fd = socket(sockaddr.sa.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;

	if (connect(fd, &sockaddr.sa, len) ||
	    getsockname(fd, &sockaddr.sa, &len))
		ret = -errno;
	else
		ret = fidfd_addr_import(src, &sockaddr, len);
	close(fd);
	return ret;
}

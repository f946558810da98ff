// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Finds RDMA devices and their IP addresses, for discovery and for naming
 * endpoints. Nothing is cached, since devices and addresses come and go.
 */
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include "device.h"

/**
 * fidfd_device_next() - find the first device from an index on
 * @fabric_fd: the fabric's fd
 * @index: the lowest device index to consider
 * @device: filled in
 *
 * Context: Takes no lock.
 * Return: 0, or -FI_ENODEV if there is none.
 */
int fidfd_device_next(int fabric_fd, uint32_t index,
		      struct fidfd_device_find *device)
{
	*device = FIDFD_ARG(fidfd_device_find, .index = index);
	return fidfd_call(fabric_fd, FIDFD_DEVICE_FIND, device);
}

/**
 * fidfd_device_by_name() - find a device by its name
 * @fabric_fd: the fabric's fd
 * @name: such as "rxe0"
 * @device: filled in
 *
 * Context: Takes no lock.
 * Return: 0, or -FI_ENODEV if there is none.
 */
int fidfd_device_by_name(int fabric_fd, const char *name,
			 struct fidfd_device_find *device)
{
	int ret = fidfd_device_next(fabric_fd, 0, device);

	while (!ret && strcmp(name, device->out_name))
		ret = fidfd_device_next(fabric_fd, device->out_index + 1,
					device);
	return ret;
}

/**
 * fidfd_device_by_addr() - find the device that has a local address
 * @fabric_fd: the fabric's fd
 * @addr: the address
 * @device: filled in
 *
 * Context: Takes no lock.
 * Return: 0, or -FI_ENODEV if there is none.
 */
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

/**
 * fidfd_locals_list() - list the local IP addresses that are on an RDMA device
 * @fabric_fd: the fabric's fd
 * @locals: set to an array, which the caller frees
 *
 * Context: Takes no lock.
 * Return: its length, or a negative errno.
 */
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

/**
 * fidfd_local_pick() - replace an address's IP by a device's first of that
 *	family
 * @fabric_fd: the fabric's fd
 * @device: a device index, or FIDFD_ANY_DEVICE
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: 0, -FI_EADDRNOTAVAIL, or another negative errno.
 */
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

/**
 * fidfd_route_source() - find the source address of the route to a peer,
 *	sending nothing
 * @dest: the peer
 * @src: filled in
 *
 * Context: Takes no lock.
 * Return: 0, or a negative errno.
 */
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

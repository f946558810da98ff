// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Finds RDMA devices and their IP addresses, for discovery and for naming
 * endpoints. Nothing is cached, since devices and addresses come and go.
 */
#include <ifaddrs.h>
#include <net/if.h>
#include <unistd.h>

#include "device.h"

/* Stands for the device of the domain that has only the local transport. */
const struct fidfd_device_find fidfd_no_device = {
	.out_index = FIDFD_DEVICE_NONE,
	.out_flags = FIDFD_DEVICE_UD,
	.out_mtu = FIDFD_LARGEST_MTU,
	.out_name = "local",
};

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
 * fidfd_device_by_index() - find a device by its index
 * @fabric_fd: the fabric's fd
 * @index: the index
 * @device: filled in
 *
 * Context: Takes no lock.
 * Return: 0, or -FI_ENODEV if there is none.
 */
int fidfd_device_by_index(int fabric_fd, uint32_t index,
			  struct fidfd_device_find *device)
{
	if (fidfd_device_next(fabric_fd, index, device))
		return -FI_ENODEV;
	return device->out_index == index ? 0 : -FI_ENODEV;
}

/**
 * fidfd_device_by_name() - find a device by its name
 * @fabric_fd: the fabric's fd
 * @name: such as "rxe0", or that of fidfd_no_device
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
	if (!ret || strcmp(name, fidfd_no_device.out_name))
		return ret;

	*device = fidfd_no_device;
	return 0;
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

static bool ifaddr_init(struct fidfd_ifaddr *ifaddr, int fabric_fd,
			const struct ifaddrs *ifa)
{
	if (!(ifa->ifa_flags & IFF_UP) ||
	    fidfd_addr_import(&ifaddr->addr, ifa->ifa_addr, SIZE_MAX))
		return false;

	if (ifa->ifa_flags & IFF_LOOPBACK ||
	    fidfd_device_by_addr(fabric_fd, &ifaddr->addr, &ifaddr->device))
		ifaddr->device = fidfd_no_device;
	return true;
}

/**
 * fidfd_ifaddrs_list() - list the IP addresses of the interfaces that are up
 * @fabric_fd: the fabric's fd
 * @ifaddrs: set to an array, which the caller frees
 *
 * Context: Takes no lock.
 * Return: its length, or a negative errno.
 */
int fidfd_ifaddrs_list(int fabric_fd, struct fidfd_ifaddr **ifaddrs)
{
	struct ifaddrs *all, *ifa;
	int room = 1, count = 0;

	fidfd_no_cancel();
	*ifaddrs = NULL;
	if (getifaddrs(&all))
		return -errno;

	for (ifa = all; ifa; ifa = ifa->ifa_next)
		room++;
	*ifaddrs = calloc(room, sizeof(**ifaddrs));
	for (ifa = all; ifa && *ifaddrs; ifa = ifa->ifa_next)
		count += ifaddr_init(*ifaddrs + count, fabric_fd, ifa);

	freeifaddrs(all);
	return *ifaddrs ? count : -FI_ENOMEM;
}

/**
 * fidfd_ifaddr_pick() - replace an address's IP by a device's first of that
 *	family
 * @fabric_fd: the fabric's fd
 * @device: a device index
 * @addr: the address
 *
 * Context: Takes no lock.
 * Return: 0, -FI_EADDRNOTAVAIL, or another negative errno.
 */
int fidfd_ifaddr_pick(int fabric_fd, uint32_t device, struct fidfd_addr *addr)
{
	struct fidfd_ifaddr *ifaddrs;
	int count = fidfd_ifaddrs_list(fabric_fd, &ifaddrs);
	int ret = count < 0 ? count : -FI_EADDRNOTAVAIL;

	for (int i = 0; i < count && ret; i++) {
		const struct fidfd_ifaddr *ifaddr = &ifaddrs[i];

		if (device != ifaddr->device.out_index)
			continue;
		if (fidfd_addr_is_link_local(&ifaddr->addr) ||
		    fidfd_addr_family(&ifaddr->addr) != fidfd_addr_family(addr))
			continue;
		fidfd_addr_set_host(addr, &ifaddr->addr);
		ret = 0;
	}
	free(ifaddrs);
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

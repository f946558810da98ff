/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* RDMA devices and their local IP addresses: see device.c and nic.c. */
#ifndef FIDFD_DEVICE_H
#define FIDFD_DEVICE_H

#include "addr.h"

#define FIDFD_ANY_DEVICE UINT32_MAX

struct fidfd_local {
	struct fidfd_addr addr;
	struct fidfd_device_find device;
};

int fidfd_device_next(int fabric_fd, uint32_t index,
		      struct fidfd_device_find *device);
int fidfd_device_by_name(int fabric_fd, const char *name,
			 struct fidfd_device_find *device);
int fidfd_device_by_addr(int fabric_fd, const struct fidfd_addr *addr,
			 struct fidfd_device_find *device);

int fidfd_locals_list(int fabric_fd, struct fidfd_local **locals);
int fidfd_local_pick(int fabric_fd, uint32_t device, struct fidfd_addr *addr);
int fidfd_route_source(const struct fidfd_addr *dest, struct fidfd_addr *src);

struct fid_nic *fidfd_nic_read(const struct fidfd_device_find *device);

#endif

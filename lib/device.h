/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* RDMA devices and this node's IP addresses: see device.c, rails.c and nic.c. */
#ifndef FIDFD_DEVICE_H
#define FIDFD_DEVICE_H

#include "addr.h"

/* An IP address of this node. */
struct fidfd_ifaddr {
	struct fidfd_addr addr;
	struct fidfd_device_find device; /* fidfd_no_device if none has it */
};

extern const struct fidfd_device_find fidfd_no_device;

static inline bool fidfd_device_is_none(const struct fidfd_device_find *device)
{
	return device->out_index == FIDFD_DEVICE_NONE;
}

int fidfd_device_next(int fabric_fd, uint32_t index,
		      struct fidfd_device_find *device);
int fidfd_device_by_index(int fabric_fd, uint32_t index,
			  struct fidfd_device_find *device);
int fidfd_device_by_name(int fabric_fd, const char *name,
			 struct fidfd_device_find *device);
int fidfd_device_by_addr(int fabric_fd, const struct fidfd_addr *addr,
			 struct fidfd_device_find *device);

int fidfd_ifaddrs_list(int fabric_fd, struct fidfd_ifaddr **ifaddrs);
int fidfd_ifaddr_pick(int fabric_fd, uint32_t device, struct fidfd_addr *addr);
int fidfd_route_source(const struct fidfd_addr *dest, struct fidfd_addr *src);

bool fidfd_rails_wanted(const char *list);
bool fidfd_rails_is_later(const char *list, const struct fidfd_ifaddr *all,
			  const struct fidfd_ifaddr *ifaddr);
int fidfd_rails_find(int fabric_fd, const char *list, int family,
		     struct fidfd_addr rails[FIDFD_MAX_RAILS]);

struct fid_nic *fidfd_nic_read(const struct fidfd_device_find *device);

#endif

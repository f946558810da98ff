/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Devices, as the layers above the transports see them: finding one, holding it
 * against removal, and charging its use. rdma/device.c defines all of this.
 */
#ifndef FIDFD_XPRT_DEVICE_H
#define FIDFD_XPRT_DEVICE_H

#include <linux/fidfd.h>
#include <linux/list.h>
#include <linux/types.h>

struct fidfd_device;
struct fidfd_mem_attr;
struct fidfd_obj;
struct net;

#define FIDFD_DEVICE_NAME sizeof_field(struct fidfd_device_find, out_name)

/**
 * struct fidfd_attachment - a hold on a device, whose removal waits for it
 * @evict: the device is going: arrange for fidfd_detach(), with no help from
 *	user space. Called once, under a spinlock. Set it before attaching.
 * @port_changed: optional: a port has gone down or come up. Likewise called.
 * @device: NULL while detached
 * @node: in the device's list
 */
struct fidfd_attachment {
	void (*evict)(struct fidfd_attachment *att);
	void (*port_changed)(struct fidfd_attachment *att);
	struct fidfd_device *device;
	struct list_head node;
};

/**
 * struct fidfd_port - the port that has an address, at one moment
 * @device: its device's index
 * @node: that device's NUMA node, or NUMA_NO_NODE
 * @speed: equal for ports that were equally fast when last queried
 * @down: it is down, or the device has failed
 */
struct fidfd_port {
	u32 device;
	int node;
	u32 speed;
	bool down;
};

int fidfd_attach(struct fidfd_attachment *att, struct net *net, u32 index);
void fidfd_detach(struct fidfd_attachment *att);

int fidfd_device_find(struct net *net, struct fidfd_device_find *cmd);
int fidfd_port_find(struct net *net, const struct fidfd_addr *addr,
		    struct fidfd_obj *domain, struct fidfd_port *port);
const char *fidfd_device_ignored(struct net *net, u32 *index,
				 char name[FIDFD_DEVICE_NAME]);
int fidfd_device_mtu(const struct fidfd_attachment *att, u32 port);
u32 fidfd_device_verbs_size(const struct fidfd_attachment *att);
bool fidfd_device_is_iwarp(const struct fidfd_attachment *att);
void fidfd_device_mem_attr(const struct fidfd_attachment *att,
			   struct fidfd_mem_attr *attr);

int fidfd_device_charge(struct fidfd_attachment *att, struct fidfd_obj *obj);
void fidfd_device_uncharge(struct fidfd_attachment *att, struct fidfd_obj *obj);

int fidfd_device_init(void);
void fidfd_device_exit(void);

#endif

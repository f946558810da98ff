/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The RDMA devices that we can use, followed as they come and go. */
#ifndef FIDFD_XPRT_RDMA_DEVICE_H
#define FIDFD_XPRT_RDMA_DEVICE_H

#include <linux/fidfd.h>
#include <linux/list.h>
#include <linux/types.h>

struct fidfd_device;
struct ib_cq;
struct ib_device;
struct net;

/**
 * struct fidfd_attachment - a hold on a device, whose removal waits for it
 * @evict: the device is going: arrange for fidfd_detach(), with no help from
 *	user space. Called once, under a spinlock.
 * @device: NULL while detached
 * @ibdev: valid while attached
 * @node: in the device's list
 */
struct fidfd_attachment {
	void (*evict)(struct fidfd_attachment *att);
	struct fidfd_device *device;
	struct ib_device *ibdev;
	struct list_head node;
};

/* Both give -ENODEV if the device is going. Detaching twice is harmless. */
int fidfd_attach(struct fidfd_attachment *att, struct net *net, u32 index);
int fidfd_attach_beside(struct fidfd_attachment *att,
			const struct fidfd_attachment *other);
void fidfd_detach(struct fidfd_attachment *att);

int fidfd_device_find(struct net *net, struct fidfd_device_find *cmd);
/* In bytes, of a port that the device has; or a negative errno. */
int fidfd_device_mtu(const struct fidfd_attachment *att, u32 port);

/* A fast registration's size of page, and the bytes that one may cover. */
u32 fidfd_device_page_size(const struct ib_device *ibdev);
u32 fidfd_device_mr_size(const struct ib_device *ibdev);
/* For a CQ that has no QP any more. After success its handler does not run. */
int fidfd_device_destroy_cq(struct ib_cq *cq);

int fidfd_device_init(void);
void fidfd_device_exit(void);

#endif

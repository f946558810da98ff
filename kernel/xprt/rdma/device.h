/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What device.c offers the transports, beyond xprt/device.h. */
#ifndef FIDFD_XPRT_RDMA_DEVICE_H
#define FIDFD_XPRT_RDMA_DEVICE_H

#include "xprt/device.h"

struct ib_device;

/* The most in a work request of the verbs protocol. */
#define FIDFD_VERBS_SGES 8

struct ib_device *fidfd_attachment_ibdev(const struct fidfd_attachment *att);

struct fidfd_hw_error fidfd_device_outage(const struct fidfd_attachment *att,
					  u32 port);
__printf(2, 3) void fidfd_device_log(const struct fidfd_attachment *att,
				     const char *format, ...);

u32 fidfd_device_page_size(const struct ib_device *ibdev);
u32 fidfd_device_key_size(const struct ib_device *ibdev);
u32 fidfd_device_mr_size(const struct ib_device *ibdev);
u32 fidfd_device_verbs_sges(const struct ib_device *ibdev);
u32 fidfd_device_verbs_keys(const struct ib_device *ibdev);
u32 fidfd_device_verbs_depth(const struct ib_device *ibdev);

#endif

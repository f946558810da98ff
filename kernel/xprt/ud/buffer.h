/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Buffers for datagrams. */
#ifndef FIDFD_XPRT_UD_BUFFER_H
#define FIDFD_XPRT_UD_BUFFER_H

#include <linux/fidfd.h>

#include "limits.h"
#include "xprt/rdma/dma.h"

struct fidfd_dest;

/*
 * Sized for the largest MTU, since a datagram that does not fit fails the QP.
 */
#define FIDFD_UD_BUFFER (sizeof(union rdma_network_hdr) + FIDFD_MAX_DATAGRAM)

/**
 * struct fidfd_ud_buf - a mapped buffer for one datagram
 * @node: in a list of its context
 * @data: FIDFD_UD_BUFFER bytes
 * @dma: their mapping
 * @dest: while it is being sent, where to; holds a reference
 * @owner: likewise, the argument for ->sent(), or NULL
 */
struct fidfd_ud_buf {
	struct list_head node;
	void *data;
	struct fidfd_dma dma;
	struct fidfd_dest *dest;
	void *owner;
};

int fidfd_ud_cache_init(void);
void fidfd_ud_cache_exit(void);
struct fidfd_ud_buf *fidfd_ud_buf_create(struct ib_device *ibdev,
					 enum dma_data_direction dir);
int fidfd_ud_buf_destroy(struct ib_device *ibdev, void *object);

#endif

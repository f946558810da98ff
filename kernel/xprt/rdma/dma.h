/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* DMA mappings for an RDMA device. */
#ifndef FIDFD_XPRT_RDMA_DMA_H
#define FIDFD_XPRT_RDMA_DMA_H

#include <rdma/ib_verbs.h>

#include "mm/dma.h"

/**
 * struct fidfd_dma - a mapped kernel buffer, which starts as the CPU's
 * @addr: its address for the device
 * @len: its length
 * @dir: DMA_TO_DEVICE or DMA_FROM_DEVICE
 * @state: who owns it; kept only in a debug build
 */
struct fidfd_dma {
	u64 addr;
	u32 len;
	u8 dir;
	u8 state;
};

int fidfd_dma_map(struct ib_device *ibdev, struct fidfd_dma *dma, void *buf,
		  u32 len, enum dma_data_direction dir);

void fidfd_dma_unmap(struct ib_device *ibdev, struct fidfd_dma *dma);

void fidfd_dma_to_device(struct ib_device *ibdev, struct fidfd_dma *dma,
			 u32 len, enum dma_data_direction dir);
void fidfd_dma_to_cpu(struct ib_device *ibdev, struct fidfd_dma *dma, u32 len,
		      enum dma_data_direction dir);

void fidfd_dma_hide_iova(struct ib_mr *mr, const struct fidfd_chunk *chunk);

void fidfd_dma_exit(void);

/* Maps pinned pages for mm/. The device is a struct ib_device. */
extern const struct fidfd_dma_ops fidfd_rdma_dma_ops;

#endif

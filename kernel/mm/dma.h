/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How pinned pages reach a device. mm/ knows no kind of device: the domain
 * passes its transport's operations in struct fidfd_mem_attr, and map.c calls
 * them.
 */
#ifndef FIDFD_MM_DMA_H
#define FIDFD_MM_DMA_H

#include <linux/atomic.h>
#include <linux/dma-direction.h>
#include <linux/scatterlist.h>

struct fidfd_chunk;

/**
 * struct fidfd_dma_pages - pinned pages as a device sees them
 * @pages: the pages
 * @count: number of @pages
 * @dir: DMA_TO_DEVICE or DMA_BIDIRECTIONAL
 * @sg: a mapping of all the pages, which their chunks may share; or NULL
 * @nents: mapped entries in @sg; 0 once it is unmapped
 * @unmap_nents: entries in @sg before mapping, each a run of adjacent pages
 * @lent: chunks that share @sg; counted only in a debug build
 *
 * mm/ sets the first three fields and zeroes the rest, which the operations set.
 */
struct fidfd_dma_pages {
	struct page **pages;
	u32 count;
	enum dma_data_direction dir;
	struct scatterlist *sg;
	u32 nents;
	u32 unmap_nents;
	atomic_t lent;
};

/**
 * struct fidfd_dma_ops - maps pinned pages for one kind of device
 * @keep_pages: maps all the pages for many transfers, if the platform makes that
 *	safe. Otherwise, or on failure, it leaves &fidfd_dma_pages.sg NULL.
 * @unmap_pages: undoes that mapping, but keeps the list. No
 *	chunk shares it any more. May be called under a spinlock.
 * @free_list: frees the list, after @unmap_pages
 * @lend: gives the device the chunk's &fidfd_chunk.len bytes, which start at
 *	byte offset of the pages, and sets the chunk's sg, nents and unmap_nents.
 *	It shares the kept mapping if &fidfd_chunk.mapping is set. Returns 0 or a
 *	negative errno.
 * @recall: takes a lent chunk back from the device, and frees its list
 *
 * All are required, and all but @unmap_pages may sleep. The dev argument is
 * &fidfd_mem_attr.dma_dev.
 */
struct fidfd_dma_ops {
	void (*keep_pages)(void *dev, struct fidfd_dma_pages *dma);
	void (*unmap_pages)(void *dev, struct fidfd_dma_pages *dma);
	void (*free_list)(struct fidfd_dma_pages *dma);
	int (*lend)(void *dev, struct fidfd_dma_pages *dma, u32 offset,
		    struct fidfd_chunk *chunk);
	void (*recall)(void *dev, struct fidfd_dma_pages *dma,
		       struct fidfd_chunk *chunk);
};

#endif

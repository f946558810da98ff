// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * DMA mappings of kernel buffers, and of pinned pages for mm/. All DMA mapping
 * goes through here. Software devices forgive every mistake, so a debug build
 * checks pairing, direction and ownership itself.
 */
#include <linux/dma-map-ops.h>
#include <linux/dma-mapping.h>
#include <linux/iommu.h>
#include <linux/moduleparam.h>
#include <linux/pci.h>
#include <linux/slab.h>

#include "compat.h"
#include "mm/dma.h"
#include "mm/memory.h"
#include "xprt/rdma/dma.h"

static bool dma_needs_sync;

#ifdef FIDFD_DEBUG
module_param(dma_needs_sync, bool, 0644);
MODULE_PARM_DESC(dma_needs_sync, "Map chunks as for a device that needs syncs");
#define FIDFD_DMA_CHECKS true
#else
#define FIDFD_DMA_CHECKS false
#endif

#define fidfd_dma_check(cond) WARN_ON_ONCE(FIDFD_DMA_CHECKS && !(cond))

enum fidfd_dma_state {
	FIDFD_DMA_UNMAPPED,
	FIDFD_DMA_CPU,
	FIDFD_DMA_DEVICE,
};

static atomic_t fidfd_dma_mappings;

static void fidfd_dma_count(atomic_t *count, int change)
{
	if (FIDFD_DMA_CHECKS)
		WARN_ON_ONCE(atomic_add_return(change, count) < 0);
}

/**
 * fidfd_dma_exit() - in a debug build, warn if a mapping has leaked
 *
 * Context: Module unload, once no device is attached.
 */
void fidfd_dma_exit(void)
{
	fidfd_dma_check(!atomic_read(&fidfd_dma_mappings));
}

static __always_inline void fidfd_dma_move(struct fidfd_dma *dma,
					   enum fidfd_dma_state from,
					   enum fidfd_dma_state to)
{
	fidfd_dma_check(dma->state == from);
	if (FIDFD_DMA_CHECKS)
		dma->state = to;
}

/**
 * fidfd_dma_map() - map a kernel buffer, which the CPU then owns
 * @ibdev: the device
 * @dma: gets the mapping
 * @buf: the buffer, in the linear map
 * @len: its length
 * @dir: DMA_TO_DEVICE or DMA_FROM_DEVICE
 *
 * Context: Any context.
 * Return: 0 or -ENOMEM.
 */
int fidfd_dma_map(struct ib_device *ibdev, struct fidfd_dma *dma, void *buf,
		  u32 len, enum dma_data_direction dir)
{
	fidfd_dma_check(dir == DMA_TO_DEVICE || dir == DMA_FROM_DEVICE);
	fidfd_dma_check(virt_addr_valid(buf));

	dma->state = FIDFD_DMA_UNMAPPED;
	dma->addr = ib_dma_map_single(ibdev, buf, len, dir);
	if (ib_dma_mapping_error(ibdev, dma->addr))
		return -ENOMEM;
	ib_dma_sync_single_for_cpu(ibdev, dma->addr, len, dir);
	dma->len = len;
	dma->dir = dir;
	fidfd_dma_move(dma, FIDFD_DMA_UNMAPPED, FIDFD_DMA_CPU);
	fidfd_dma_count(&fidfd_dma_mappings, 1);
	return 0;
}

/**
 * fidfd_dma_unmap() - unmap a kernel buffer
 * @ibdev: the device
 * @dma: the mapping
 *
 * The CPU must own it. Once its QP is gone, take a posted buffer back with
 * fidfd_dma_to_cpu() and a length of 0.
 *
 * Context: Any context.
 */
void fidfd_dma_unmap(struct ib_device *ibdev, struct fidfd_dma *dma)
{
	fidfd_dma_move(dma, FIDFD_DMA_CPU, FIDFD_DMA_UNMAPPED);
	fidfd_dma_count(&fidfd_dma_mappings, -1);
	ib_dma_unmap_single(ibdev, dma->addr, dma->len, dma->dir);
}

/**
 * fidfd_dma_to_device() - hand a buffer to the device
 * @ibdev: the device
 * @dma: the mapping
 * @len: the bytes at its start that the device may use
 * @dir: the direction that it was mapped with
 *
 * Context: Any context.
 */
void fidfd_dma_to_device(struct ib_device *ibdev, struct fidfd_dma *dma,
			 u32 len, enum dma_data_direction dir)
{
	fidfd_dma_check(dir == dma->dir && len <= dma->len);
	fidfd_dma_move(dma, FIDFD_DMA_CPU, FIDFD_DMA_DEVICE);
	if (len)
		ib_dma_sync_single_for_device(ibdev, dma->addr, len, dir);
}

/**
 * fidfd_dma_to_cpu() - take a buffer back from the device
 * @ibdev: the device
 * @dma: the mapping
 * @len: the bytes at its start that the CPU will read
 * @dir: the direction that it was mapped with
 *
 * Context: Any context.
 */
void fidfd_dma_to_cpu(struct ib_device *ibdev, struct fidfd_dma *dma, u32 len,
		      enum dma_data_direction dir)
{
	fidfd_dma_check(dir == dma->dir && len <= dma->len);
	fidfd_dma_move(dma, FIDFD_DMA_DEVICE, FIDFD_DMA_CPU);
	if (len)
		ib_dma_sync_single_for_cpu(ibdev, dma->addr, len, dir);
}

static struct scatterlist *fidfd_sg_alloc(u32 count)
{
	struct scatterlist *sg;

	sg = kvmalloc_array(count, sizeof(*sg),
			    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (sg)
		sg_init_table(sg, count);
	return sg;
}

static u32 fidfd_dma_max_segment(struct ib_device *ibdev)
{
	if (ib_uses_virt_dma(ibdev))
		return U32_MAX;
	return min_t(size_t, ib_dma_max_seg_size(ibdev),
		     dma_max_mapping_size(ibdev->dma_device));
}

/*
 * Builds an unchained list, with adjacent pages merged; *@nents is its length.
 */
static struct scatterlist *fidfd_sg_from_pages(struct ib_device *ibdev,
					       struct page **pages, u32 offset,
					       u32 len, u32 *nents)
{
	u32 max_segment = fidfd_dma_max_segment(ibdev);
	struct scatterlist *sg;
	u32 i, n = 0;

	pages += offset >> PAGE_SHIFT;
	offset = offset_in_page(offset);
	sg = fidfd_sg_alloc(PFN_UP(offset + len));
	if (!sg)
		return NULL;

	for (i = 0; len; i++, offset = 0) {
		u32 part = min_t(u32, len, PAGE_SIZE - offset);

		if (i &&
		    page_to_pfn(pages[i]) == page_to_pfn(pages[i - 1]) + 1 &&
		    sg[n - 1].length + part <= max_segment)
			sg[n - 1].length += part;
		else
			sg_set_page(&sg[n++], pages[i], part, offset);
		len -= part;
	}
	sg_mark_end(&sg[n - 1]);
	*nents = n;
	return sg;
}

/* Returns how many entries the device sees. If that is 0, @sg is freed. */
static u32 fidfd_sg_map(struct ib_device *ibdev, struct scatterlist *sg,
			u32 nents, enum dma_data_direction dir,
			unsigned long attrs)
{
	int mapped = ib_dma_map_sg_attrs(ibdev, sg, nents, dir,
					 attrs | DMA_ATTR_NO_WARN);

	if (mapped <= 0) {
		kvfree(sg);
		return 0;
	}
	fidfd_dma_count(&fidfd_dma_mappings, 1);
	return mapped;
}

static void fidfd_sg_unmap(struct ib_device *ibdev, struct scatterlist *sg,
			   u32 nents, enum dma_data_direction dir,
			   unsigned long attrs)
{
	fidfd_dma_count(&fidfd_dma_mappings, -1);
	ib_dma_unmap_sg_attrs(ibdev, sg, nents, dir, attrs);
}

/*
 * A device that is not coherent always needs syncs. One that is untrusted must
 * not see the bytes beside a chunk, nor any bytes between transfers.
 */
static bool fidfd_dma_may_keep(struct ib_device *ibdev)
{
	struct device *dev = ibdev->dma_device;

	if (ib_uses_virt_dma(ibdev))
		return true;
	return dev_is_dma_coherent(dev) &&
	       !(dev_is_pci(dev) && to_pci_dev(dev)->untrusted);
}

/* True if an IOMMU leads the device to the very pages, and to no bounce buffer. */
static bool fidfd_iommu_maps_in_place(struct device *dev,
				      const struct fidfd_dma_pages *dma)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(dev);
	struct sg_dma_page_iter iter;
	u32 i = 0;

	if (!domain || !iommu_is_dma_domain(domain))
		return false;
	for_each_sg_dma_page(dma->sg, &iter, dma->nents, 0) {
		dma_addr_t addr = sg_page_iter_dma_address(&iter);

		if (i == dma->count || iommu_iova_to_phys(domain, addr) !=
					       page_to_phys(dma->pages[i]))
			return false;
		i++;
	}
	return i == dma->count;
}

/*
 * For a coherent device, a sync only copies to or from a bounce buffer. Behind
 * an IOMMU, dma_need_sync() does not look for one: it says true always before
 * Linux 6.10, and since then once any mapping of the device has bounced.
 */
static bool fidfd_dma_is_bounced(struct ib_device *ibdev,
				 const struct fidfd_dma_pages *dma)
{
	struct device *dev = ibdev->dma_device;
	u32 i;

	if (ib_uses_virt_dma(ibdev))
		return READ_ONCE(dma_needs_sync);
	for (i = 0; i < dma->nents; i++)
		if (dma_need_sync(dev, sg_dma_address(&dma->sg[i])))
			return !fidfd_iommu_maps_in_place(dev, dma);
	return false;
}

static void fidfd_dma_unmap_pages(void *ibdev, struct fidfd_dma_pages *dma)
{
	fidfd_dma_check(!atomic_read(&dma->lent));
	fidfd_sg_unmap(ibdev, dma->sg, dma->unmap_nents, dma->dir,
		       DMA_ATTR_SKIP_CPU_SYNC);
	dma->nents = 0;
}

static void fidfd_dma_free_list(struct fidfd_dma_pages *dma)
{
	fidfd_dma_check(!dma->nents);
	kvfree(dma->sg);
	dma->sg = NULL;
}

/*
 * A list can only be synced as a whole, and syncing the bytes beside a chunk
 * would overwrite what the process or another chunk put there. So a mapping is
 * kept only if it needs no sync. Otherwise each chunk maps exactly its own
 * bytes.
 */
static void fidfd_dma_keep_pages(void *ibdev, struct fidfd_dma_pages *dma)
{
	struct scatterlist *sg;

	if (!fidfd_dma_may_keep(ibdev))
		return;
	sg = fidfd_sg_from_pages(ibdev, dma->pages, 0, dma->count << PAGE_SHIFT,
				 &dma->unmap_nents);
	if (!sg)
		return;
	dma->nents = fidfd_sg_map(ibdev, sg, dma->unmap_nents, dma->dir,
				  DMA_ATTR_SKIP_CPU_SYNC);
	if (!dma->nents)
		return;
	dma->sg = sg;
	if (fidfd_dma_is_bounced(ibdev, dma)) {
		fidfd_dma_unmap_pages(ibdev, dma);
		fidfd_dma_free_list(dma);
	}
}

static enum dma_data_direction fidfd_chunk_dir(const struct fidfd_chunk *chunk)
{
	/* A transfer that fails halfway must leave the other bytes alone. */
	return chunk->flags & FIDFD_PIN_WRITE ? DMA_BIDIRECTIONAL :
						DMA_TO_DEVICE;
}

static int fidfd_chunk_map_alone(struct ib_device *ibdev,
				 struct fidfd_dma_pages *dma, u32 offset,
				 struct fidfd_chunk *chunk)
{
	chunk->sg = fidfd_sg_from_pages(ibdev, dma->pages, offset, chunk->len,
					&chunk->unmap_nents);
	if (!chunk->sg)
		return -ENOMEM;
	chunk->nents = fidfd_sg_map(ibdev, chunk->sg, chunk->unmap_nents,
				    fidfd_chunk_dir(chunk), 0);
	return chunk->nents ? 0 : -ENOMEM;
}

/* Cuts a chunk's list out of the kept mapping. */
static int fidfd_chunk_cut(struct fidfd_dma_pages *dma, u32 offset,
			   struct fidfd_chunk *chunk)
{
	u32 most = PFN_UP(offset_in_page(offset) + chunk->len);
	struct scatterlist *from = dma->sg, *to;
	u32 skip = offset, len = chunk->len;

	chunk->sg = fidfd_sg_alloc(min(most, dma->nents));
	if (!chunk->sg)
		return -ENOMEM;
	for (; skip >= sg_dma_len(from); from++)
		skip -= sg_dma_len(from);

	for (to = chunk->sg; len; from++, to++, skip = 0) {
		u32 part = min(len, sg_dma_len(from) - skip);

		sg_set_page(to, dma->pages[offset >> PAGE_SHIFT], part,
			    offset_in_page(offset));
		sg_dma_address(to) = sg_dma_address(from) + skip;
		sg_dma_len(to) = part;
		offset += part;
		len -= part;
	}
	sg_mark_end(to - 1);
	chunk->nents = to - chunk->sg;
	return 0;
}

static int fidfd_dma_lend(void *ibdev, struct fidfd_dma_pages *dma, u32 offset,
			  struct fidfd_chunk *chunk)
{
	int err;

	fidfd_dma_check(offset + chunk->len <= dma->count << PAGE_SHIFT);
	fidfd_dma_check(dma->dir == DMA_BIDIRECTIONAL ||
			fidfd_chunk_dir(chunk) == DMA_TO_DEVICE);

	if (!chunk->mapping)
		return fidfd_chunk_map_alone(ibdev, dma, offset, chunk);
	err = fidfd_chunk_cut(dma, offset, chunk);
	if (!err)
		fidfd_dma_count(&dma->lent, 1);
	return err;
}

static void fidfd_dma_recall(void *ibdev, struct fidfd_dma_pages *dma,
			     struct fidfd_chunk *chunk)
{
	fidfd_dma_check(chunk->sg);
	if (chunk->mapping)
		fidfd_dma_count(&dma->lent, -1);
	else
		fidfd_sg_unmap(ibdev, chunk->sg, chunk->unmap_nents,
			       fidfd_chunk_dir(chunk), 0);
	kvfree(chunk->sg);
	chunk->sg = NULL;
}

/**
 * fidfd_dma_hide_iova() - keep an MR's DMA address from the peer
 * @mr: fresh from ib_map_mr_sg(), which has made that address its iova
 * @chunk: what it covers
 *
 * The peer then learns only the offset in a page. An iova that stays off the wire
 * is left alone, because rdmavt checks local keys against the one that
 * ib_map_mr_sg() set. It checks remote keys against the one at registration, so
 * its addresses, which are the kernel's virtual ones, are hidden too.
 *
 * Context: Any context.
 */
void fidfd_dma_hide_iova(struct ib_mr *mr, const struct fidfd_chunk *chunk)
{
	struct ib_device *ibdev = mr->device;

	/* It finds the first byte by taking the first page from the iova. */
	if (ibdev->ops.driver_id == RDMA_DRIVER_OCRDMA)
		return;
	/* An iWARP READ also names its local buffer to the peer. */
	if ((chunk->flags & FIDFD_PIN_EXPOSED) ||
	    ibdev->node_type == RDMA_NODE_RNIC)
		mr->iova &= mr->page_size - 1;
}

const struct fidfd_dma_ops fidfd_rdma_dma_ops = {
	.keep_pages = fidfd_dma_keep_pages,
	.unmap_pages = fidfd_dma_unmap_pages,
	.free_list = fidfd_dma_free_list,
	.lend = fidfd_dma_lend,
	.recall = fidfd_dma_recall,
};

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The frame buffers of RC paths. Each path may always have FIDFD_MIN_BUFFERS for
 * each direction. Any more come from a budget that its endpoint's paths share.
 */
#include <linux/moduleparam.h>
#include <linux/slab.h>

#include "xprt/rdma/buffers.h"

unsigned int fidfd_frame_budget __read_mostly = FIDFD_DEF_EP_BUFFERS;
module_param_named(frame_buffers, fidfd_frame_budget, uint, 0644);
MODULE_PARM_DESC(
	frame_buffers,
	"Buffers of 8 KiB that an endpoint's busy channels share (default 2048)");

static u32 *fidfd_buffer_count(struct fidfd_rdma_path *rp,
			       enum dma_data_direction dir)
{
	return dir == DMA_TO_DEVICE ? &rp->tx.buffers : &rp->rx.buffers;
}

/**
 * fidfd_buffer_alloc() - allocate and map a buffer, and count it
 * @rp: the path
 * @dir: DMA_TO_DEVICE or DMA_FROM_DEVICE
 *
 * Context: Needs the progress lock, but for a path's first buffers.
 * Return: the buffer, or NULL.
 */
struct fidfd_frame *fidfd_buffer_alloc(struct fidfd_rdma_path *rp,
				       enum dma_data_direction dir)
{
	struct fidfd_xprt_counts *counts = rp->path.xprt->counts;
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_frame *frame;

	frame = kzalloc(sizeof(*frame), gfp);
	if (!frame)
		return NULL;
	frame->hdr = kmalloc_node(FIDFD_FRAME_SIZE, gfp,
				  ibdev_to_node(fidfd_rdma_dev(rp)));
	if (!frame->hdr)
		goto err_free;
	if (fidfd_dma_map(fidfd_rdma_dev(rp), &frame->dma, frame->hdr,
			  FIDFD_FRAME_SIZE, dir))
		goto err_free;
	atomic_inc(&counts->buffers);
	if (++*fidfd_buffer_count(rp, dir) > FIDFD_MIN_BUFFERS)
		counts->extra_buffers++;
	return frame;

err_free:
	kfree(frame->hdr);
	kfree(frame);
	return NULL;
}

static void fidfd_buffer_uncount(struct fidfd_rdma_path *rp,
				 const struct fidfd_frame *frame)
{
	struct fidfd_xprt_counts *counts = rp->path.xprt->counts;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	atomic_dec(&counts->buffers);
	if (--*fidfd_buffer_count(rp, frame->dma.dir) >= FIDFD_MIN_BUFFERS)
		counts->extra_buffers--;
}

static int fidfd_buffer_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_frame *frame = object;

	fidfd_dma_unmap(ibdev, &frame->dma);
	kfree(frame->hdr);
	kfree(frame);
	return 0;
}

/**
 * fidfd_buffer_free() - undo fidfd_buffer_alloc()
 * @rp: the path
 * @frame: a buffer that the device does not have
 *
 * Context: Needs the progress lock.
 */
void fidfd_buffer_free(struct fidfd_rdma_path *rp, struct fidfd_frame *frame)
{
	fidfd_buffer_uncount(rp, frame);
	fidfd_buffer_destroy(fidfd_rdma_dev(rp), frame);
}

/**
 * fidfd_buffers_free_unused() - free the send buffers that hold no frame
 * @rp: the path
 *
 * Context: Needs the progress lock.
 */
void fidfd_buffers_free_unused(struct fidfd_rdma_path *rp)
{
	struct fidfd_frame *frame, *next;

	list_for_each_entry_safe(frame, next, &rp->tx.free, node)
		fidfd_buffer_free(rp, frame);
	INIT_LIST_HEAD(&rp->tx.free);
}

/**
 * fidfd_buffers_destroy() - free all of a path's buffers
 * @rp: the path
 *
 * If the QP could not be destroyed, the buffers that were posted to it join it
 * in @rp->remains.
 *
 * Context: Needs the progress lock. After fidfd_qp_destroy().
 */
void fidfd_buffers_destroy(struct fidfd_rdma_path *rp)
{
	struct fidfd_frame *frame, *next;

	list_splice_init(&rp->tx.sending, &rp->rx.posted);
	list_for_each_entry_safe(frame, next, &rp->rx.posted, node) {
		fidfd_dma_to_cpu(fidfd_rdma_dev(rp), &frame->dma, 0,
				 frame->dma.dir);
		fidfd_buffer_uncount(rp, frame);
		fidfd_teardown_add(&rp->remains, fidfd_buffer_destroy, frame);
	}
	INIT_LIST_HEAD(&rp->rx.posted);
	list_splice_init(&rp->tx.unconfirmed, &rp->tx.free);
	fidfd_buffers_free_unused(rp);
}

static void fidfd_buffer_show(struct fidfd_path *path,
			      const struct fidfd_frame *frame)
{
	if (frame->payload)
		path->xprt->upcalls->unconfirmed(path, frame->hdr + 1,
						 frame->payload);
}

/**
 * fidfd_rdma_unconfirmed() - show the user each frame that the peer may lack
 * @path: a path, in its ->down()
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_unconfirmed(struct fidfd_path *path)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct fidfd_frame *frame;

	list_for_each_entry(frame, &rp->tx.unconfirmed, node)
		fidfd_buffer_show(path, frame);
	list_for_each_entry(frame, &rp->tx.sending, node)
		if (!fidfd_seq_before(frame->number, path->numbers.confirmed))
			fidfd_buffer_show(path, frame);
	if (rp->tx.unsent)
		fidfd_buffer_show(path, rp->tx.unsent);
}

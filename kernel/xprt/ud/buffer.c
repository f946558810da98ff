// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The kernel buffers that datagrams are sent from and received into. */
#include <linux/dma-mapping.h>
#include <linux/slab.h>

#include "xprt/ud/buffer.h"

/* kmalloc() would round a buffer up to twice its size. */
static struct kmem_cache *fidfd_ud_cache;

/**
 * fidfd_ud_cache_init() - create the slab cache for datagram buffers
 *
 * Context: Module load.
 * Return: 0 or -ENOMEM.
 */
int fidfd_ud_cache_init(void)
{
	fidfd_ud_cache = kmem_cache_create_usercopy(
		"fidfd_datagram", FIDFD_UD_BUFFER, dma_get_cache_alignment(),
		SLAB_HWCACHE_ALIGN | SLAB_ACCOUNT, 0, FIDFD_UD_BUFFER, NULL);
	return fidfd_ud_cache ? 0 : -ENOMEM;
}

/**
 * fidfd_ud_cache_exit() - destroy the slab cache, if it was created
 *
 * Context: Module unload, or a failed load.
 */
void fidfd_ud_cache_exit(void)
{
	kmem_cache_destroy(fidfd_ud_cache);
}

/**
 * fidfd_ud_buf_create() - allocate a zeroed buffer near the device, and map it
 * @ibdev: the device
 * @dir: DMA_TO_DEVICE or DMA_FROM_DEVICE
 *
 * Context: Process context; may sleep.
 * Return: the buffer, which the CPU owns, or NULL.
 */
struct fidfd_ud_buf *fidfd_ud_buf_create(struct ib_device *ibdev,
					 enum dma_data_direction dir)
{
	struct fidfd_ud_buf *buf = kzalloc(sizeof(*buf), GFP_KERNEL_ACCOUNT);

	if (!buf)
		return NULL;
	/* Zeroed, since a device may leave part of the network header alone. */
	buf->data = kmem_cache_alloc_node(
		fidfd_ud_cache, GFP_KERNEL | __GFP_ZERO, ibdev_to_node(ibdev));
	if (!buf->data)
		goto err_free;
	if (fidfd_dma_map(ibdev, &buf->dma, buf->data, FIDFD_UD_BUFFER, dir))
		goto err_free_data;
	return buf;

err_free_data:
	kmem_cache_free(fidfd_ud_cache, buf->data);
err_free:
	kfree(buf);
	return NULL;
}

/**
 * fidfd_ud_buf_destroy() - unmap and free a buffer; a fidfd_destroy_fn
 * @ibdev: the device
 * @object: a struct fidfd_ud_buf that the CPU owns
 *
 * Context: Process context.
 * Return: 0.
 */
int fidfd_ud_buf_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_ud_buf *buf = object;

	fidfd_dma_unmap(ibdev, &buf->dma);
	kmem_cache_free(fidfd_ud_cache, buf->data);
	kfree(buf);
	return 0;
}

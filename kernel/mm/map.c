// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Lends pinned chunks to devices. A pin is plain pages until the domain's own
 * device first needs it. A cached pin then keeps one mapping, which its chunks
 * share, until the pin or the device goes. For any other device, each chunk is
 * mapped by itself.
 */
#include <linux/wait_bit.h>

#include "mm/map.h"
#include "mm/mem.h"

static void fidfd_pin_map(struct fidfd_pin *pin)
{
	struct fidfd_mem *mem = pin->mem;

	mem->dma_ops->keep_pages(mem->dma_dev, &pin->dma);
	if (!pin->dma.sg)
		return;
	spin_lock(&mem->map_lock);
	list_add(&pin->map_node, &mem->mapped);
	spin_unlock(&mem->map_lock);
	/* Pairs with the increment in fidfd_chunk_share(). */
	atomic_set_release(&pin->map_users, 1);
}

static void fidfd_mapping_put(struct fidfd_pin *pin)
{
	if (atomic_dec_and_test(&pin->map_users))
		pin->mem->dma_ops->unmap_pages(pin->mem->dma_dev, &pin->dma);
}

static void fidfd_pin_unlist(struct fidfd_pin *pin)
{
	lockdep_assert_held(&pin->mem->map_lock);
	list_del_init(&pin->map_node);
	fidfd_mapping_put(pin);
}

/**
 * fidfd_pin_unmap() - undo a pin's mapping, if it has one
 * @pin: a pin with no user
 *
 * Context: Process context. Does not sleep. The cache lock may be held.
 */
void fidfd_pin_unmap(struct fidfd_pin *pin)
{
	if (!pin->dma.sg)
		return;
	spin_lock(&pin->mem->map_lock);
	if (!list_empty(&pin->map_node))
		fidfd_pin_unlist(pin);
	spin_unlock(&pin->mem->map_lock);
}

static void fidfd_lent_put(struct fidfd_mem *mem)
{
	if (atomic_dec_and_test(&mem->lent))
		wake_up_var(&mem->lent);
}

/**
 * fidfd_chunk_share() - have a chunk hold its pin's mapping, if that can have one
 * @chunk: a pinned chunk that no device has; releasing it lets go
 * @dev: the device, which the caller holds until then
 *
 * Context: Process context. May sleep.
 */
void fidfd_chunk_share(struct fidfd_chunk *chunk, void *dev)
{
	struct fidfd_pin *pin = chunk->pin;
	struct fidfd_mem *mem = pin->mem;

	chunk->dev = dev;
	chunk->lent = dev == mem->dma_dev && atomic_inc_not_zero(&mem->lent);
	if (chunk->lent && !atomic_read(&pin->map_tried) &&
	    (fidfd_pin_watched(pin) || (chunk->flags & FIDFD_PIN_WHOLE)) &&
	    !atomic_xchg(&pin->map_tried, 1))
		fidfd_pin_map(pin);
	if (chunk->lent && atomic_inc_not_zero(&pin->map_users))
		chunk->mapping = pin->serial;
}

/**
 * fidfd_chunk_map() - give a chunk to a device
 * @chunk: a pinned chunk; releasing it takes it back, even after a failure
 * @dev: the device, which the caller holds until then
 *
 * Context: Process context. May sleep.
 * Return: 0, or -ENOBUFS if it cannot be mapped.
 */
int fidfd_chunk_map(struct fidfd_chunk *chunk, void *dev)
{
	struct fidfd_pin *pin = chunk->pin;

	if (!chunk->dev)
		fidfd_chunk_share(chunk, dev);
	if (!pin->mem->dma_ops->lend(dev, &pin->dma, chunk->addr - pin->addr,
				     chunk))
		return 0;
	chunk->sg = NULL;
	return -ENOBUFS;
}

/**
 * fidfd_chunk_unmap() - undo fidfd_chunk_share() and fidfd_chunk_map()
 * @chunk: a chunk that the device has finished with
 *
 * Context: Process context. May sleep.
 */
void fidfd_chunk_unmap(struct fidfd_chunk *chunk)
{
	struct fidfd_pin *pin = chunk->pin;

	if (chunk->sg)
		pin->mem->dma_ops->recall(chunk->dev, &pin->dma, chunk);
	if (chunk->mapping)
		fidfd_mapping_put(pin);
	fidfd_chunk_disown(chunk);
}

/**
 * fidfd_chunk_disown() - keep fidfd_mem_lose_device() from waiting for a chunk
 * @chunk: a chunk that is being unmapped or abandoned
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_chunk_disown(struct fidfd_chunk *chunk)
{
	if (chunk->lent)
		fidfd_lent_put(chunk->pin->mem);
	chunk->lent = false;
}

/**
 * fidfd_mem_lose_device() - undo every mapping, and keep the pins
 * @mem: the memory of a domain that has a device
 *
 * Waits for the chunks that the device has, but not for abandoned ones.
 *
 * Context: Process context. May sleep. Called at most once.
 */
void fidfd_mem_lose_device(struct fidfd_mem *mem)
{
	fidfd_lent_put(mem);
	wait_var_event(&mem->lent, !atomic_read(&mem->lent));

	spin_lock(&mem->map_lock);
	while (!list_empty(&mem->mapped)) {
		fidfd_pin_unlist(list_first_entry(&mem->mapped,
						  struct fidfd_pin, map_node));
		cond_resched_lock(&mem->map_lock);
	}
	spin_unlock(&mem->map_lock);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Pins all of a buffer at once, for a pinned region or a work request of the verbs
 * protocol. Unlike progress, the caller is a thread of the owner's that may wait for
 * page faults. It holds no pin meanwhile, so that nobody else waits with it.
 */
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "mm/map.h"
#include "mm/mem.h"

/* Another thread's fork() or mprotect() can undo the faults that we have taken. */
#define FIDFD_PINSET_TRIES 4
#define FIDFD_PINSET_BATCH 32

static void fidfd_pinset_init(struct fidfd_pinset *set)
{
	*set = (struct fidfd_pinset){ .chunks = &set->first, .room = 1 };
}

/* Room for the next chunk, or NULL. */
static struct fidfd_chunk *fidfd_pinset_next(struct fidfd_pinset *set)
{
	struct fidfd_chunk *chunks;

	if (set->count < set->room)
		return &set->chunks[set->count];
	chunks = kvmalloc_array(4 * set->room, sizeof(*chunks),
				GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!chunks)
		return NULL;
	memcpy(chunks, set->chunks, set->count * sizeof(*chunks));
	if (set->chunks != &set->first)
		kvfree(set->chunks);
	set->chunks = chunks;
	set->room *= 4;
	return &chunks[set->count];
}

static int fidfd_pinset_try(struct fidfd_mem *mem,
			    const struct fidfd_ubuf *ubuf, u32 max_pages,
			    unsigned int flags, struct fidfd_pinset *set)
{
	struct fidfd_chunk *chunk;
	u64 offset;
	int err;

	for (offset = 0; offset < ubuf->len; offset += chunk->len) {
		u32 len = min_t(u64, ubuf->len - offset, FIDFD_MAX_CHUNK);

		chunk = fidfd_pinset_next(set);
		err = chunk ? fidfd_chunk_pin(mem, ubuf, offset, len, max_pages,
					      flags, chunk) :
			      -ENOBUFS;
		if (err) {
			fidfd_pinset_release(set);
			return err;
		}
		set->count++;
		cond_resched();
	}
	return 0;
}

/* A brief pin takes just the faults that a lasting one needs. */
static bool fidfd_pinset_fault_in(u64 addr, u64 len, bool write)
{
	unsigned long left = len ? PFN_UP(offset_in_page(addr) + len) : 0;
	unsigned int flags = FOLL_LONGTERM | (write ? FOLL_WRITE : 0);
	struct page *pages[FIDFD_PINSET_BATCH];
	int got;

	for (addr &= PAGE_MASK; left; left -= got, addr += got * PAGE_SIZE) {
		got = pin_user_pages_fast(addr, min(left, ARRAY_SIZE(pages)),
					  flags, pages);
		if (got <= 0)
			return false;
		unpin_user_pages(pages, got);
		cond_resched();
	}
	return true;
}

/**
 * fidfd_pinset_pin() - pin all of a user buffer
 * @mem: the domain's memory
 * @ubuf: the buffer, which lies in no region
 * @max_pages: most pages that one chunk may span
 * @write: the device is to write it
 * @set: filled in; empty after a failure
 *
 * Context: A thread of the owner's, with no lock. May wait for page faults.
 * Return: 0, or -ENOBUFS if it is not mapped, cannot be pinned or exceeds the budget.
 */
int fidfd_pinset_pin(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		     u32 max_pages, bool write, struct fidfd_pinset *set)
{
	unsigned int flags = FIDFD_PIN_WHOLE | (write ? FIDFD_PIN_WRITE : 0);
	unsigned int tries = FIDFD_PINSET_TRIES;
	int err;
	u32 i;

	fidfd_pinset_init(set);
	if (ubuf->len >> PAGE_SHIFT > mem->budget)
		return -ENOBUFS;
	for (;;) {
		err = fidfd_pinset_try(mem, ubuf, max_pages, flags, set);
		if (err != -EAGAIN || !--tries)
			return err ? -ENOBUFS : 0;
		for (i = 0; i < ubuf->count; i++)
			if (!fidfd_pinset_fault_in(ubuf->seg[i].addr,
						   ubuf->seg[i].len, write))
				return -ENOBUFS;
		/* Pinning only tries this lock, so wait until a writer is done. */
		if (mmap_read_lock_killable(mem->mm))
			return -ENOBUFS;
		mmap_read_unlock(mem->mm);
	}
}

/**
 * fidfd_pinset_wrap() - describe a kernel buffer as if it were pinned
 * @mem: the memory of a domain that has a device
 * @buf: from kmalloc() or vmalloc(); the caller frees it after the release
 * @len: its length, not zero
 * @max_pages: most pages that one chunk may span
 * @write: the device is to write it
 * @set: filled in; empty after a failure
 *
 * Context: Process context. May sleep.
 * Return: 0 or -ENOMEM.
 */
int fidfd_pinset_wrap(struct fidfd_mem *mem, void *buf, u32 len, u32 max_pages,
		      bool write, struct fidfd_pinset *set)
{
	u32 count = PFN_UP(offset_in_page(buf) + len), i;
	void *first = buf - offset_in_page(buf);

	fidfd_pinset_init(set);
	set->dma_ops = mem->dma_ops;
	set->pages = kvmalloc_array(count, sizeof(*set->pages),
				    GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	if (!set->pages)
		return -ENOMEM;
	for (i = 0; i < count; i++)
		set->pages[i] = is_vmalloc_addr(buf) ?
					vmalloc_to_page(first + i * PAGE_SIZE) :
					virt_to_page(first + i * PAGE_SIZE);

	for (i = 0; len; i += max_pages) {
		struct fidfd_chunk *chunk = fidfd_pinset_next(set);

		if (!chunk) {
			fidfd_pinset_release(set);
			return -ENOMEM;
		}
		*chunk = (struct fidfd_chunk){
			.addr = (uintptr_t)buf,
			.len = min_t(u32, len,
				     max_pages * PAGE_SIZE -
					     offset_in_page(buf)),
			.flags = write ? FIDFD_PIN_WRITE : 0,
			.pages = set->pages + i,
		};
		set->count++;
		buf += chunk->len;
		len -= chunk->len;
	}
	return 0;
}

/**
 * fidfd_pinset_share() - give each chunk its &fidfd_chunk.mapping, if it can have one
 * @set: the set
 * @dev: the device, which the caller holds until the release
 *
 * This builds no list, so it is cheap once the pins are cached.
 *
 * Context: Process context. May sleep.
 */
void fidfd_pinset_share(struct fidfd_pinset *set, void *dev)
{
	u32 i;

	for (i = 0; i < set->count && !set->pages; i++)
		fidfd_chunk_share(&set->chunks[i], dev);
}

/**
 * fidfd_pinset_map() - give one chunk to a device
 * @set: the set
 * @index: which chunk
 * @dev: the device, which the caller holds until the release
 *
 * Context: Process context. May sleep.
 * Return: 0 or -ENOBUFS.
 */
int fidfd_pinset_map(struct fidfd_pinset *set, u32 index, void *dev)
{
	struct fidfd_chunk *chunk = &set->chunks[index];
	u32 offset = offset_in_page(chunk->addr);
	struct fidfd_dma_pages dma = {
		.pages = chunk->pages,
		.count = PFN_UP(offset + chunk->len),
		.dir = DMA_BIDIRECTIONAL,
	};

	if (chunk->pin)
		return fidfd_chunk_map(chunk, dev);
	if (set->dma_ops->lend(dev, &dma, offset, chunk))
		return -ENOBUFS;
	chunk->dev = dev;
	return 0;
}

/**
 * fidfd_pinset_release() - unmap and unpin a set, which is then empty
 * @set: one that no device uses any more; it may be empty, or all zero
 *
 * Context: Process context, in any mm. May sleep.
 */
void fidfd_pinset_release(struct fidfd_pinset *set)
{
	while (set->count) {
		struct fidfd_chunk *chunk = &set->chunks[--set->count];

		if (chunk->pin)
			fidfd_chunk_release(chunk);
		else if (chunk->dev)
			set->dma_ops->recall(chunk->dev, NULL, chunk);
	}
	if (set->chunks != &set->first)
		kvfree(set->chunks);
	kvfree(set->pages);
	fidfd_pinset_init(set);
}

/**
 * fidfd_pinset_abandon() - fidfd_chunk_abandon() for each chunk
 * @set: one that the device still owns
 *
 * Context: Process context. Does not sleep.
 */
void fidfd_pinset_abandon(struct fidfd_pinset *set)
{
	u32 i;

	for (i = 0; i < set->count && !set->pages; i++)
		fidfd_chunk_abandon(&set->chunks[i]);
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What the layers above use of mm/: a domain's access to the memory of its
 * owner, the process that created it. The other headers here, but for dma.h,
 * are private.
 *
 * Nothing here that progress calls takes a page fault or waits for the mmap
 * lock. A missing page gives -EAGAIN; the operation then calls
 * fidfd_fault_start(), and tries again when a fault worker has brought the page
 * in.
 */
#ifndef FIDFD_MM_MEMORY_H
#define FIDFD_MM_MEMORY_H

#include "core/domain.h"
#include "mm/dma.h"

struct fidfd_pin;
struct fidfd_region;
struct mem_cgroup;

/* mem.c and owner.c: the owner's address space, limits and cgroup */

/**
 * struct fidfd_mem_attr - how a domain's memory is set up
 * @workers: the domain's, which take its page faults
 * @dma_ops: maps pinned pages for the device; NULL if there is none
 * @dma_dev: the device, as @dma_ops takes it
 * @cache_entries: as in struct fidfd_domain_create
 * @cache_bytes: as in struct fidfd_domain_create
 * @pins_regions: keys below FIDFD_KEY_UNPINNED are rkeys, with flags
 * @orphaned: called under a spinlock when the address space ends; never after
 *	fidfd_mem_detach() has returned
 * @arg: for @orphaned
 * @count_write: adds one success to the counter that is bound to a region.
 *	Called under a spinlock.
 */
struct fidfd_mem_attr {
	struct fidfd_workers *workers;
	const struct fidfd_dma_ops *dma_ops;
	void *dma_dev;
	u32 cache_entries;
	u64 cache_bytes;
	bool pins_regions;
	void (*orphaned)(void *arg);
	void *arg;
	void (*count_write)(struct fidfd_obj *cntr);
};

/**
 * struct fidfd_mem_scope - what fidfd_mem_leave() needs to undo entering
 * @old_memcg: the worker's active cgroup before
 * @memcg: the owner's cgroup, with a reference, if @has_mm
 * @has_mm: the worker has adopted the owner's mm
 */
struct fidfd_mem_scope {
	struct mem_cgroup *old_memcg;
	struct mem_cgroup *memcg;
	bool has_mm;
};

int fidfd_memory_init(void);
void fidfd_memory_exit(void);
struct fidfd_mem *fidfd_mem_create(const struct fidfd_mem_attr *attr);
void fidfd_mem_detach(struct fidfd_mem *mem);
void fidfd_mem_destroy(struct fidfd_mem *mem);
void fidfd_mem_enter(struct fidfd_mem *mem, struct fidfd_mem_scope *scope);
void fidfd_mem_leave(struct fidfd_mem *mem, struct fidfd_mem_scope *scope);
bool fidfd_mem_owner_exited(const struct fidfd_mem *mem);
struct mem_cgroup *fidfd_mem_charge_to(struct fidfd_mem *mem);
void fidfd_mem_stats(struct fidfd_mem *mem, struct fidfd_domain_stats *stats);

/* ubuf.c: copies */

/**
 * struct fidfd_ubuf - the owner's memory that an operation reads or writes
 * @len: bytes in all
 * @count: ranges in @seg
 * @seg: the ranges, end to end; some may be empty
 * @seg.addr: a user address, or an offset into @seg.region
 * @seg.len: length of the range
 * @seg.region: for a peer's access, the region, with a reference
 */
struct fidfd_ubuf {
	u64 len;
	u32 count;
	struct {
		u64 addr;
		u64 len;
		struct fidfd_region *region;
	} seg[FIDFD_MAX_IOV];
};

static inline void fidfd_ubuf_set(struct fidfd_ubuf *ubuf, u64 addr, u64 len)
{
	ubuf->len = len;
	ubuf->count = 1;
	ubuf->seg[0].addr = addr;
	ubuf->seg[0].len = len;
	ubuf->seg[0].region = NULL;
}

int fidfd_ubuf_read(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, void *dst, u32 len);
int fidfd_ubuf_write(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		     u64 offset, const void *src, u32 len);
int fidfd_user_read(struct fidfd_mem *mem, u64 addr, void *dst, u32 len);
int fidfd_user_write(struct fidfd_mem *mem, u64 addr, const void *src, u32 len);

/* pin.c, map.c and cache.c: zero copy */

/* The device or a peer writes the pages. */
#define FIDFD_PIN_WRITE BIT(0)
/*
 * The chunk is exposed: it stays pinned until a peer acts on it. Such chunks
 * may take at most half of the budget.
 */
#define FIDFD_PIN_EXPOSED BIT(1)
/*
 * For pinset.c, which can take page faults: -EAGAIN whenever one might help, and the
 * pin keeps its mapping even if it is not cached.
 */
#define FIDFD_PIN_WHOLE BIT(2)

/**
 * struct fidfd_chunk - a pinned range
 * @addr: its user address
 * @len: its length
 * @flags: those it was pinned with
 * @pages: its pages; the first holds @addr
 * @pin: the pin that holds them; NULL once it is released
 * @region: the region that it lies in, if any; private to mm/
 * @sg: once it is mapped: gapless at page granularity, and exactly as long as
 *	the chunk. Until then this and the rest are zero.
 * @nents: entries in @sg, as the device sees them
 * @unmap_nents: entries in @sg before mapping; private to the DMA operations
 * @mapping: unless 0, it shares its pin's mapping, and chunks with the same
 *	value, @addr and @len have the same addresses on the device
 * @dev: the device that it is mapped for, or whose mapping it shares
 * @lent: that is the domain's own, whose loss waits for the chunk
 */
struct fidfd_chunk {
	u64 addr;
	u32 len;
	unsigned int flags;
	struct page **pages;
	struct fidfd_pin *pin;
	struct fidfd_region *region;
	struct scatterlist *sg;
	u32 nents;
	u32 unmap_nents;
	u64 mapping;
	void *dev;
	bool lent;
};

u64 fidfd_pin_share(const struct fidfd_mem *mem);
int fidfd_chunk_pin(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, u32 len, u32 max_pages, unsigned int flags,
		    struct fidfd_chunk *chunk);
int fidfd_chunk_map(struct fidfd_chunk *chunk, void *dev);
void fidfd_chunk_release(struct fidfd_chunk *chunk);
void fidfd_chunk_abandon(struct fidfd_chunk *chunk);
int fidfd_pinned_write(struct fidfd_mem *mem, u64 addr, const void __user *src,
		       u32 len);
void fidfd_mem_lose_device(struct fidfd_mem *mem);
u64 fidfd_pin_budget(const struct fidfd_mem *mem);
int fidfd_pin_make_room(struct fidfd_mem *mem, u64 addr, u64 len, bool write);
void fidfd_pin_count(struct fidfd_mem *mem, s64 pages);

/* pinset.c: a whole buffer at once */

/**
 * struct fidfd_pinset - all of a buffer, in chunks
 * @chunks: in order. Those of a kernel buffer have no pin.
 * @count: how many
 * @room: how many fit
 * @first: @chunks, until there is a second
 * @pages: those of a kernel buffer
 * @dma_ops: and what maps them
 */
struct fidfd_pinset {
	struct fidfd_chunk *chunks;
	u32 count;
	u32 room;
	struct fidfd_chunk first;
	struct page **pages;
	const struct fidfd_dma_ops *dma_ops;
};

int fidfd_pinset_pin(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		     u32 max_pages, bool write, struct fidfd_pinset *set);
int fidfd_pinset_wrap(struct fidfd_mem *mem, void *buf, u32 len, u32 max_pages,
		      bool write, struct fidfd_pinset *set);
void fidfd_pinset_share(struct fidfd_pinset *set, void *dev);
int fidfd_pinset_map(struct fidfd_pinset *set, u32 index, void *dev);
void fidfd_pinset_release(struct fidfd_pinset *set);
void fidfd_pinset_abandon(struct fidfd_pinset *set);

/* fault.c: waiting for missing pages */

/**
 * struct fidfd_fault - an operation's wait for its pages
 * @done: set by the caller. Called under a spinlock, with 0 to try again or a
 *	negative errno, and never after fidfd_fault_cancel() has returned.
 * @node: in the pool's queue. This and the rest are private to fault.c.
 * @mem: the domain's memory; NULL unless the fault is pending
 * @ubuf: the user buffer
 * @offset: start of what is still to be faulted in
 * @len: its length
 * @write: the pages will be written
 */
struct fidfd_fault {
	void (*done)(struct fidfd_fault *fault, int err);
	struct list_head node;
	struct fidfd_mem *mem;
	const struct fidfd_ubuf *ubuf;
	u64 offset;
	u32 len;
	bool write;
};

void fidfd_fault_start(struct fidfd_mem *mem, struct fidfd_fault *fault,
		       const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
		       bool write);
void fidfd_fault_cancel(struct fidfd_mem *mem, struct fidfd_fault *fault);

/* region.c: memory that peers may access */

long fidfd_region_create(struct fidfd_obj *obj, void *arg);
long fidfd_region_bind(struct fidfd_obj *obj, void *arg);
long fidfd_region_close(struct fidfd_obj *obj, void *arg);
bool fidfd_mem_has_regions(const struct fidfd_mem *mem);
void fidfd_region_close_all(struct fidfd_domain *domain);
int fidfd_ubuf_get_regions(struct fidfd_mem *mem, struct fidfd_ubuf *ubuf,
			   const struct fidfd_rma_iov *iov, u32 count,
			   u32 access);
void fidfd_ubuf_put_regions(struct fidfd_ubuf *ubuf);
void fidfd_ubuf_count_write(const struct fidfd_ubuf *ubuf);

/* atomic.c and alu.c: atomic operations */

/**
 * struct fidfd_atomic - one atomic operation on a vector
 * @type: enum fidfd_atomic_type
 * @op: enum fidfd_atomic_op
 * @done: bytes carried out so far; starts at 0
 * @operand: as long as the target, little-endian and of any alignment, like
 *	the next two; unused by FIDFD_ATOMIC_READ
 * @compare: for the comparing operations
 * @result: gets the old values, unless NULL
 */
struct fidfd_atomic {
	u8 type;
	u8 op;
	u32 done;
	const void *operand;
	const void *compare;
	void *result;
};

u32 fidfd_atomic_size(u32 type);
u32 fidfd_atomic_ops(u32 type);
int fidfd_atomic_apply(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		       struct fidfd_atomic *atomic);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A domain's access to its owner's memory. Nothing here that progress calls
 * takes a page fault or waits for the mmap lock: a miss is -EAGAIN, and the
 * operation then waits for the fault worker and tries again.
 */
#ifndef FIDFD_MM_MEMORY_H
#define FIDFD_MM_MEMORY_H

#include <linux/dma-direction.h>
#include <linux/scatterlist.h>

#include "core/fidfd.h"
#include "core/stopwatch.h"

struct fidfd_region;
struct fidfd_pin;
struct ib_device;
struct mem_cgroup;

int fidfd_memory_init(void);
void fidfd_memory_exit(void);

/**
 * struct fidfd_mem_attr - how a domain's memory is set up
 * @ibdev: the device that pins are mapped for
 * @cache_entries: as in struct fidfd_domain_create
 * @cache_bytes: as in struct fidfd_domain_create
 * @orphaned: called under a spinlock when the address space ends; never after
 *	fidfd_mem_detach() has returned
 * @arg: for @orphaned
 */
struct fidfd_mem_attr {
	struct ib_device *ibdev;
	u32 cache_entries;
	u64 cache_bytes;
	void (*orphaned)(void *arg);
	void *arg;
};

/* Records the caller's mm, uid, lock limit, CAP_IPC_LOCK and memory cgroup. */
struct fidfd_mem *fidfd_mem_create(const struct fidfd_mem_attr *attr);

/*
 * Empties the cache and waits until every piece is released or abandoned. Does
 * not wait for the fault worker. Pinning gives -ENOBUFS from then on.
 */
void fidfd_mem_detach(struct fidfd_mem *mem);

/* After detaching. Never sleeps for long, and may be called under any mutex. */
void fidfd_mem_destroy(struct fidfd_mem *mem);

/* A worker borrows the owner's cgroup and, if it still lives, its mm. */
struct fidfd_mem_scope {
	struct mem_cgroup *old_memcg;
	bool has_mm;
	struct fidfd_stopwatch watch;
};

void fidfd_mem_enter(struct fidfd_mem *mem, struct fidfd_mem_scope *scope);
void fidfd_mem_leave(struct fidfd_mem *mem, struct fidfd_mem_scope *scope);

/* Only the cgroup: returns what to give to set_active_memcg() afterwards. */
struct mem_cgroup *fidfd_mem_charge_to(struct fidfd_mem *mem);

/* Counts a worker's time as the owner's, as leaving a scope does. */
void fidfd_mem_bill(struct fidfd_mem *mem, const struct fidfd_stopwatch *watch);
u64 fidfd_mem_worker_ns(const struct fidfd_mem *mem);

void fidfd_mem_stats(struct fidfd_mem *mem, struct fidfd_domain_stats *stats);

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

/*
 * These give 0, -EAGAIN for a miss (part may have been copied), -EFAULT if the
 * range can never be valid or current->mm is not the owner's, or -EKEYREJECTED
 * if a region has been closed. The range lies within @ubuf.
 */
int fidfd_ubuf_read(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, void *dst, u32 len);
int fidfd_ubuf_write(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		     u64 offset, const void *src, u32 len);

#define FIDFD_PIN_WRITE BIT(0) /* the device writes the pages */
#define FIDFD_PIN_OFFERED BIT(1) /* waits on a peer: half the budget at most */

/**
 * struct fidfd_chunk - a pinned, mapped range that the device owns
 * @addr: its user address
 * @len: its length
 * @nents: entries in @sg, as ib_map_mr_sg() takes them
 * @sg: gapless at page granularity, and exactly as long as the piece
 * @mapping: unless 0, pieces with the same value, @addr and @len have the same
 *	addresses on the device
 * @flags: those it was pinned with
 * @pin: NULL once it is released
 * @region: private
 * @unmap_nents: private
 */
struct fidfd_chunk {
	u64 addr;
	u32 len;
	u32 nents;
	struct scatterlist *sg;
	u64 mapping;
	unsigned int flags;
	struct fidfd_pin *pin;
	struct fidfd_region *region;
	u32 unmap_nents;
};

/*
 * Pins the longest contiguous run at @offset, of at most @len bytes on at most
 * @max_pages pages. Fails like a copy, or with -ENOBUFS if there is no budget
 * or this memory cannot be pinned: the caller then copies. It never waits for
 * budget. Release, in process context with any mm, once the device is done.
 */
int fidfd_chunk_pin(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		    u64 offset, u32 len, u32 max_pages, unsigned int flags,
		    struct fidfd_chunk *chunk);
void fidfd_chunk_release(struct fidfd_chunk *chunk);

/*
 * For a piece that the device will not give up. It stays pinned, mapped and
 * charged until it is released, but its region and domain no longer wait for it.
 */
void fidfd_chunk_abandon(struct fidfd_chunk *chunk);

/**
 * struct fidfd_fault - an operation's wait for its pages
 * @done: set by the caller. Called under a spinlock, with 0 to try again or a
 *	negative errno, and never after fidfd_fault_cancel() has returned.
 * @node: private, like the rest
 * @mem: private
 * @ubuf: private
 * @offset: private
 * @len: private
 * @write: private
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

/*
 * Has the range faulted in, such that a copy or a pin of it will succeed. The
 * worker touches no data, so nobody need wait for it. Neither call sleeps.
 * Cancelling is harmless if @fault is zeroed or done, and must precede freeing.
 */
void fidfd_fault_start(struct fidfd_mem *mem, struct fidfd_fault *fault,
		       const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
		       bool write);
void fidfd_fault_cancel(struct fidfd_mem *mem, struct fidfd_fault *fault);

/* Handlers for the domain's ioctls */
long fidfd_region_create(struct fidfd_obj *domain, void *arg);
long fidfd_region_bind(struct fidfd_obj *domain, void *arg);
long fidfd_region_close(struct fidfd_obj *domain, void *arg);

/*
 * A region keeps its domain busy (see fidfd_handle_use()). This closes those
 * that are left when the domain's fd goes, and refuses new ones.
 */
void fidfd_region_close_all(struct fidfd_domain *domain);

/*
 * Checks a peer's ranges against the regions and @access, and fills @ubuf:
 * -EKEYREJECTED, -ERANGE or -EACCES leave it empty. The lengths add up to at
 * most FIDFD_MAX_MSG_SIZE.
 */
int fidfd_ubuf_get_regions(struct fidfd_mem *mem, struct fidfd_ubuf *ubuf,
			   const struct fidfd_rma_iov *iov, u32 count,
			   u32 access);
void fidfd_ubuf_put_regions(struct fidfd_ubuf *ubuf);

/* Counts a peer's write, once, on the counter of each region in @ubuf. */
void fidfd_ubuf_count_write(const struct fidfd_ubuf *ubuf);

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

/* Both take any value, and give 0 for an unknown type. */
u32 fidfd_atomic_size(u32 type);
u32 fidfd_atomic_ops(u32 type);

/*
 * Carries out a valid pair on all of @ubuf, each element atomically. Fails like
 * a copy, and resumes at @atomic->done after a miss. Gives -EINVAL, before it
 * changes anything, if @ubuf is longer than FIDFD_MAX_ATOMIC, or an element is
 * misaligned or split between ranges.
 */
int fidfd_atomic_apply(struct fidfd_mem *mem, const struct fidfd_ubuf *ubuf,
		       struct fidfd_atomic *atomic);

#endif

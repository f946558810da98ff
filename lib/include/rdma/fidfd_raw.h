/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Speaking to the fidfd module: opening it, making ioctls, and using the memory
 * that it shares. <linux/fidfd.h> defines the ABI, and this file is its user
 * side. It needs only libc, and there is nothing to link.
 *
 * A function that fails returns the kernel's errno, negated. None allocates or
 * takes a lock, and any thread may call any of them unless its comment says
 * otherwise.
 */
#ifndef FIDFD_RAW_H
#define FIDFD_RAW_H

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <linux/fidfd.h>

/* Tells the compiler a result's range, which spares inlined callers a test. */
#define __fidfd_assume(fact) ((fact) ? (void)0 : __builtin_unreachable())

/**
 * fidfd_open() - open the module
 *
 * Return: the close-on-exec fd of a new fabric, or a negative errno.
 */
static inline int fidfd_open(void)
{
	int fd = open(FIDFD_DEVICE_PATH, O_RDWR | O_CLOEXEC);

	return fd >= 0 ? fd : -errno;
}

/**
 * fidfd_ioctl() - make one of the module's ioctls
 * @fd: the object
 * @request: the ioctl
 * @arg: its struct, with the size field set
 *
 * Return: the ioctl's result, or a negative errno.
 */
static __always_inline int fidfd_ioctl(int fd, unsigned long request, void *arg)
{
	int ret = ioctl(fd, request, arg);

	if (__builtin_expect(ret >= 0, 1))
		return ret;
	ret = -errno;
	__fidfd_assume(ret < 0);
	return ret;
}

/* Initializes a struct @type with its size and the given fields. */
#define FIDFD_ARG(type, ...) \
	((struct type){ .size = sizeof(struct type), __VA_ARGS__ })

/* fidfd_ioctl(), for a caller who needs no field of the struct back. */
#define FIDFD_CALL(fd, request, type, ...) \
	fidfd_ioctl(fd, request, &FIDFD_ARG(type, __VA_ARGS__))

/**
 * fidfd_ep_post() - post operations on an endpoint
 * @fd: the endpoint
 * @ops: the operations
 * @count: how many; with 0 the kernel only reads the receive ring
 *
 * Return: how many were accepted or, if none was, a negative errno.
 */
static __always_inline int fidfd_ep_post(int fd, const struct fidfd_op *ops,
					 uint32_t count)
{
	return FIDFD_CALL(fd, FIDFD_EP_POST, fidfd_post, .count = count,
			  .ops = (uintptr_t)ops);
}

/**
 * fidfd_map() - map an object's shared memory
 * @fd: the object
 * @len: bytes to map
 * @offset: FIDFD_MMAP_KERNEL, which is read-only, or FIDFD_MMAP_USER
 *
 * Return: the address, for munmap() to undo; or NULL, with errno set.
 */
static inline void *fidfd_map(int fd, size_t len, uint64_t offset)
{
	int prot = PROT_READ | (offset == FIDFD_MMAP_USER ? PROT_WRITE : 0);
	void *addr = mmap(NULL, len, prot, MAP_SHARED, fd, offset);

	return addr == MAP_FAILED ? NULL : addr;
}

/**
 * struct fidfd_cq_reader - a mapped CQ, which any number of threads may share
 * @ring: the entries, which the kernel writes
 * @user: the head index, which readers write
 * @mask: the number of entries, less one
 * @fd: the CQ
 */
struct fidfd_cq_reader {
	const struct fidfd_cq_ring *ring;
	struct fidfd_cq_head *user;
	uint32_t mask;
	int fd;
};

/* The length of the mapping at @cq->ring. */
static inline size_t fidfd_cq_ring_size(const struct fidfd_cq_reader *cq)
{
	return sizeof(*cq->ring) + (cq->mask + 1UL) * sizeof(*cq->ring->cqes);
}

/**
 * fidfd_cq_map() - map a CQ's ring
 * @cq: filled in; fidfd_cq_unmap() takes it even after a failure
 * @fd: the result of FIDFD_CQ_CREATE
 * @entries: as given to FIDFD_CQ_CREATE
 *
 * Return: 0, -ENOMEM, or -ENODEV if the module's entries have another size.
 */
static inline int fidfd_cq_map(struct fidfd_cq_reader *cq, int fd,
			       uint32_t entries)
{
	cq->fd = fd;
	cq->mask = entries - 1;
	cq->ring = fidfd_map(fd, fidfd_cq_ring_size(cq), FIDFD_MMAP_KERNEL);
	cq->user = fidfd_map(fd, sizeof(*cq->user), FIDFD_MMAP_USER);
	if (!cq->ring || !cq->user)
		return -ENOMEM;
	return cq->ring->entry_size == sizeof(*cq->ring->cqes) ? 0 : -ENODEV;
}

/**
 * fidfd_cq_unmap() - undo fidfd_cq_map(), and leave the fd open
 * @cq: the CQ, which no thread reads any more; may be all zero
 */
static inline void fidfd_cq_unmap(const struct fidfd_cq_reader *cq)
{
	if (cq->user)
		munmap(cq->user, sizeof(*cq->user));
	if (cq->ring)
		munmap((void *)cq->ring, fidfd_cq_ring_size(cq));
}

/* Loads *@head, and returns tail - head. */
static __always_inline uint32_t
__fidfd_cq_fill(const struct fidfd_cq_reader *cq, uint32_t *head)
{
	/* Head first: one that is newer than the tail would look invalid. */
	*head = __atomic_load_n(&cq->user->head, __ATOMIC_ACQUIRE);
	/* Pairs with the kernel's release of tail. */
	return __atomic_load_n(&cq->ring->tail, __ATOMIC_ACQUIRE) - *head;
}

/**
 * fidfd_cq_peek() - find the completions in the ring, with no system call
 * @cq: the CQ
 * @head: set to the index of the first
 *
 * Copy the entries out, and then call fidfd_cq_claim().
 *
 * Return: how many there are, or -EAGAIN for none. 0 if only fidfd_cq_enter()
 * can tell: the ring is empty and flagged, or its head is invalid.
 */
static __always_inline int fidfd_cq_peek(const struct fidfd_cq_reader *cq,
					 uint32_t *head)
{
	uint32_t filled = __fidfd_cq_fill(cq, head);

	if (__builtin_expect(filled - 1 <= cq->mask, 1)) {
		__fidfd_assume((int)filled > 0);
		return filled;
	}
	if (!filled && !(__atomic_load_n(&cq->ring->flags, __ATOMIC_RELAXED) &
			 ~FIDFD_RING_POLL))
		return -EAGAIN;
	return 0;
}

/**
 * fidfd_cq_enter() - have the kernel refill or repair the ring, and peek again
 * @cq: the CQ
 * @head: set to the index of the first completion
 *
 * Return: how many there are, at least 1; -EAGAIN if there is none for now;
 * -ENODEV if none will come; or the error of FIDFD_CQ_ENTER.
 */
static inline int fidfd_cq_enter(const struct fidfd_cq_reader *cq,
				 uint32_t *head)
{
	int ret = FIDFD_CALL(cq->fd, FIDFD_CQ_ENTER, fidfd_plain);
	uint32_t filled = __fidfd_cq_fill(cq, head);

	if (filled - 1 <= cq->mask)
		return filled;
	if (!filled && __atomic_load_n(&cq->ring->flags, __ATOMIC_RELAXED) &
			       FIDFD_RING_DEAD)
		return -ENODEV;
	return ret < 0 ? ret : -EAGAIN;
}

/**
 * fidfd_cq_claim() - consume completions that have been copied out
 * @cq: the CQ
 * @head: from fidfd_cq_peek() or fidfd_cq_enter()
 * @count: how many; with 0 it only checks that @head is still the head
 *
 * Return: false if another reader was first. The copies may then be torn: drop
 * them, and peek again.
 */
static __always_inline bool fidfd_cq_claim(const struct fidfd_cq_reader *cq,
					   uint32_t head, uint32_t count)
{
	/* Pairs with the kernel's acquire of head, before it reuses the slots. */
	return __atomic_compare_exchange_n(&cq->user->head, &head, head + count,
					   false, __ATOMIC_RELEASE,
					   __ATOMIC_RELAXED);
}

/**
 * fidfd_cq_read() - take completions, failed ones included, without blocking
 * @cq: the CQ
 * @cqes: where to put them
 * @max: room in @cqes
 *
 * Return: how many were taken, or an error as from fidfd_cq_enter(). After
 * -EAGAIN, sleep in poll() or FIDFD_WAIT.
 */
static inline int fidfd_cq_read(const struct fidfd_cq_reader *cq,
				struct fidfd_cqe *cqes, uint32_t max)
{
	for (;;) {
		/* Before tail, to notice a backlog that is moving to the ring. */
		uint32_t flags =
			__atomic_load_n(&cq->ring->flags, __ATOMIC_ACQUIRE);
		uint32_t head, n;
		int filled = fidfd_cq_peek(cq, &head) ?:
							fidfd_cq_enter(cq, &head);

		if (filled == -EAGAIN && flags & FIDFD_RING_ENTER)
			continue;
		if (filled < 0)
			return filled;
		for (n = 0; n < max && n < (uint32_t)filled; n++)
			cqes[n] = cq->ring->cqes[(head + n) & cq->mask];
		if (fidfd_cq_claim(cq, head, n))
			return n;
	}
}

/**
 * fidfd_rx_put() - post a receive with no system call
 * @ring: an enabled endpoint's mapping at FIDFD_MMAP_USER
 * @op: a plain receive: no vector, trigger, peek or claim
 *
 * Follow it with fidfd_rx_needs_enter().
 *
 * Context: One thread at a time for each ring.
 * Return: false if the ring is full; use fidfd_ep_post() then.
 */
static __always_inline bool fidfd_rx_put(struct fidfd_rx_ring *ring,
					 const struct fidfd_op *op)
{
	uint32_t tail = ring->tail;
	/* Pairs with the kernel's release of head, once it has the entries. */
	uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);

	if (__builtin_expect(tail - head >= FIDFD_RX_RING_OPS, 0))
		return false;
	ring->ops[tail % FIDFD_RX_RING_OPS] = *op;
	__atomic_store_n(&ring->tail, tail + 1, __ATOMIC_RELEASE);
	return true;
}

/**
 * fidfd_rx_needs_enter() - ask whether a message waits for a new receive
 * @ring: the ring, after fidfd_rx_put()
 *
 * Return: true if the caller must call fidfd_ep_post() with no operations.
 */
static __always_inline bool fidfd_rx_needs_enter(struct fidfd_rx_ring *ring)
{
	/* Pairs with the kernel's barrier between the flag and its read of tail. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return __atomic_load_n(&ring->flags, __ATOMIC_RELAXED) &
	       FIDFD_RING_ENTER;
}

/**
 * fidfd_cntr_read() - read a counter, so that its fd stops being readable
 * @now: the value or the errors in the now field of struct fidfd_cntr_page
 * @seen: the same in its seen field
 *
 * Return: the count. The data of the operations that it counts is visible.
 */
static inline uint64_t fidfd_cntr_read(const __u64 *now, __u64 *seen)
{
	/* Pairs with the kernel's release, after the data has landed. */
	uint64_t value = __atomic_load_n(now, __ATOMIC_ACQUIRE);

	if (value != __atomic_load_n(seen, __ATOMIC_RELAXED))
		__atomic_store_n(seen, value, __ATOMIC_RELAXED);
	return value;
}

#endif /* FIDFD_RAW_H */

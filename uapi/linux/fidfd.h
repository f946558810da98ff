/* SPDX-License-Identifier: (GPL-2.0 WITH Linux-syscall-note) OR BSD-2-Clause */
#ifndef _UAPI_LINUX_FIDFD_H
#define _UAPI_LINUX_FIDFD_H

#include <linux/errno.h>
#include <linux/ioctl.h>
#include <linux/types.h>

/**
 * DOC: Calling convention
 *
 * Opening /dev/fidfd gives a fabric. Every other object is made by an ioctl
 * that returns its close-on-exec fd, or its handle within a domain.
 *
 * Each ioctl takes a struct that begins with its own size. Structs grow only
 * at the end: a longer one is accepted if the excess is zero. Reserved fields
 * and unknown flags must be zero. Fields named out_* are written back. An fd
 * field that is not used holds -1. 32-bit and 64-bit callers share one layout.
 *
 * These errors mean the same in every call:
 *
 * - ENOTTY: no such ioctl on this kind of fd
 * - E2BIG: the struct is longer than the module knows, and the rest is not zero
 * - EINVAL: a short struct, a bad value, or an fd of the wrong kind
 * - EOPNOTSUPP: an unknown flag, opcode or reserved field
 * - EFAULT: a bad pointer
 * - EBADF: an fd field that is not open
 * - EXDEV: the two objects are of different fabrics or domains
 * - EBADFD: the object is in the wrong state, or FIDFD_CLOSE has retired it
 * - EPERM: the caller's address space does not own the domain
 * - EBUSY: other objects depend on this one
 * - EAGAIN: a queue is full or empty for now
 * - ENOSPC: a limit on the number of objects has been reached
 * - ENODEV: the RDMA device is gone
 * - ENETUNREACH: only a device reaches the peer, and our domain has none or our
 *   name is a loopback address
 */

#define FIDFD_DEVICE_PATH "/dev/fidfd"
#define FIDFD_ABI_VERSION 1

#define FIDFD_NAME_LEN 64
#define FIDFD_MAX_IOV 4
#define FIDFD_MAX_CM_DATA 40
#define FIDFD_MAX_VERBS_CM_DATA 55
#define FIDFD_MAX_LONG_CM_DATA 256
#define FIDFD_MAX_AUTH_KEY 64
#define FIDFD_MAX_EVENT_DATA 4096

/* Offsets for mmap(): what the kernel writes, and what user space writes. */
#define FIDFD_MMAP_KERNEL 0ULL
#define FIDFD_MMAP_USER 0x40000000ULL

#define FIDFD_IO(nr) _IO(0xfd, nr)

/**
 * struct fidfd_addr - an IP address and port
 * @ip: IPv6 address; an IPv4 address is mapped (::ffff:a.b.c.d)
 * @port: port, in network order
 * @reserved: zero
 * @scope: interface index for a link-local address, else zero
 */
struct fidfd_addr {
	__u8 ip[16];
	__be16 port;
	__u16 reserved;
	__u32 scope;
};

/**
 * struct fidfd_iov - a range of the caller's memory
 * @addr: first byte
 * @len: length in bytes
 */
struct fidfd_iov {
	__aligned_u64 addr;
	__aligned_u64 len;
};

/**
 * struct fidfd_plain - argument of the ioctls that need none
 * @size: size of this struct
 * @flags: zero
 */
struct fidfd_plain {
	__u32 size;
	__u32 flags;
};

/*
 * FIDFD_CLOSE, on any fd, retires the object: EBUSY while dependents live.
 * An endpoint lets go of all its buffers before the call returns. close()
 * alone is safe too, in any order.
 */
#define FIDFD_CLOSE FIDFD_IO(0x00) /* struct fidfd_plain */

/* Fabric */

enum fidfd_feature {
	FIDFD_FEAT_MSG = 1 << 0,
	FIDFD_FEAT_RDM = 1 << 1,
	FIDFD_FEAT_DGRAM = 1 << 2,
	FIDFD_FEAT_RMA = 1 << 3,
	FIDFD_FEAT_ATOMIC = 1 << 4,
	FIDFD_FEAT_LARGE = 1 << 5, /* FIDFD_EP_LARGE */
	FIDFD_FEAT_LOCAL = 1 << 6, /* the local transport and its flags */
	FIDFD_FEAT_RAILS =
		1 << 7, /* rails, peer_timeout and FIDFD_PEP_PERSISTS */
	FIDFD_FEAT_EAGER_LIMIT = 1 << 8, /* a domain's eager_limit */
	FIDFD_FEAT_PINNED = 1 << 9, /* FIDFD_DOMAIN_PINS_REGIONS */
	FIDFD_FEAT_VERBS = 1 << 10, /* FIDFD_EP_VERBS and FIDFD_LISTEN_VERBS */
	FIDFD_FEAT_LONG_CM_DATA = 1 << 11, /* FIDFD_EP_LONG_CM_DATA */
	FIDFD_FEAT_AFTER_SEND = 1 << 12, /* FIDFD_EP_ORDER_AFTER_SEND */
	FIDFD_FEAT_AV_IDS = 1 << 13, /* FIDFD_AV_INSERT_IDS and _SET_ID */
	FIDFD_FEAT_BUFFERED = 1 << 14, /* FIDFD_EP_BUFFERED */
};

/* Bytes in one message, read or write of an endpoint with FIDFD_EP_LARGE. */
#define FIDFD_LARGE_MSG_SIZE 0x10000000000ULL /* 1 TiB */

/**
 * struct fidfd_query - ioctl(fabric, FIDFD_QUERY): features and limits
 * @size: size of this struct
 * @out_abi_version: FIDFD_ABI_VERSION of the module
 * @out_features: enum fidfd_feature
 * @out_wire_version: newest wire protocol that the module speaks
 * @out_max_msg_size: bytes in one message, read or write, without
 *	FIDFD_EP_LARGE
 * @out_max_inject: bytes in one operation with FIDFD_OP_INJECT
 * @out_max_atomic: bytes of target memory in one atomic operation
 * @out_max_depth: outstanding operations of one context
 * @out_max_cq_size: entries in one CQ
 * @out_max_eq_size: events in one EQ
 * @out_max_av_size: addresses in one address vector
 * @out_max_contexts: contexts of a scalable endpoint, each way
 * @out_max_objects: objects of one user
 * @out_max_regions: regions in one domain
 * @out_atomic_ops: for each enum fidfd_atomic_type, a bit for each
 *	enum fidfd_atomic_op that works on it
 */
struct fidfd_query {
	__u32 size;
	__u32 out_abi_version;
	__u32 out_features;
	__u32 out_wire_version;
	__u32 out_max_msg_size;
	__u32 out_max_inject;
	__u32 out_max_atomic;
	__u32 out_max_depth;
	__u32 out_max_cq_size;
	__u32 out_max_eq_size;
	__u32 out_max_av_size;
	__u32 out_max_contexts;
	__u32 out_max_objects;
	__u32 out_max_regions;
	__u32 out_atomic_ops[16];
};

#define FIDFD_QUERY FIDFD_IO(0x01)

enum fidfd_device_flags {
	FIDFD_DEVICE_IWARP = 1 << 0,
	FIDFD_DEVICE_ROCE = 1 << 1,
	FIDFD_DEVICE_UD = 1 << 2,
};

/**
 * struct fidfd_device_find - ioctl(fabric, FIDFD_DEVICE_FIND)
 * @size: size of this struct
 * @index: lowest device index to consider, when @addr is all zero
 * @addr: a local address, whose device is wanted; the port is ignored
 * @out_index: the device's index, as "rdma dev" shows it
 * @out_flags: enum fidfd_device_flags
 * @out_port: the device's port that has @addr, or its first
 * @out_mtu: that port's active MTU, which bounds a datagram
 * @out_name: the device's name
 * @out_verbs_msg_size: bytes in one operation of a FIDFD_EP_VERBS on that port
 * @out_verbs_depth: receives that such an endpoint gives the device at a time
 *
 * ENODEV if no usable device matches. No device has a loopback address.
 */
struct fidfd_device_find {
	__u32 size;
	__u32 index;
	struct fidfd_addr addr;
	__u32 out_index;
	__u32 out_flags;
	__u32 out_port;
	__u32 out_mtu;
	char out_name[FIDFD_NAME_LEN];
	__u32 out_verbs_msg_size;
	__u32 out_verbs_depth;
};

#define FIDFD_DEVICE_FIND FIDFD_IO(0x02)

/* Domain */

/* In place of a device's index. */
#define FIDFD_DEVICE_NONE 0xffffffffU

#define FIDFD_MAX_RAILS 8
#define FIDFD_MAX_PEER_TIMEOUT 3600
#define FIDFD_MIN_EAGER_LIMIT 16384
#define FIDFD_MAX_EAGER_LIMIT 262144

enum fidfd_domain_flags {
	FIDFD_DOMAIN_LOCAL = 1 << 8,
	FIDFD_DOMAIN_PINS_REGIONS = 1 << 9, /* it takes FIDFD_MR_PIN */
};

/**
 * struct fidfd_domain_create - ioctl(fabric, FIDFD_DOMAIN_CREATE)
 * @size: size of this struct
 * @flags: enum fidfd_domain_flags
 * @device: the device's index; or, with FIDFD_DOMAIN_LOCAL, FIDFD_DEVICE_NONE
 * @cache_entries: most entries in the pin cache; 0 turns the cache off
 * @cache_bytes: most bytes in the pin cache; 0 leaves only the lock limit
 * @peer_timeout: seconds, in place of the module parameter; or 0
 * @rail_count: length of @rails, up to FIDFD_MAX_RAILS
 * @rails: points to the struct fidfd_addr, without ports, to which connections may
 *	move when their path fails. Those that no device has are left out.
 * @eager_limit: the longest message or write that a device carries without a
 *	rendezvous, within the two bounds above; or 0 for the module's choice
 * @reserved: zero
 *
 * The domain belongs to the caller's address space, and ends with it.
 *
 * With FIDFD_DOMAIN_LOCAL it uses the local transport, and not the device, for
 * peers in the same network namespace that do so too. It also outlives its
 * device, whose removal fails only the operations with other peers. A domain
 * with rails outlives every device.
 */
struct fidfd_domain_create {
	__u32 size;
	__u32 flags;
	__u32 device;
	__u32 cache_entries;
	__aligned_u64 cache_bytes;
	__u32 peer_timeout;
	__u32 rail_count;
	__aligned_u64 rails;
	__u32 eager_limit;
	__u32 reserved;
};

#define FIDFD_DOMAIN_CREATE FIDFD_IO(0x03)

/**
 * struct fidfd_domain_stats - ioctl(domain, FIDFD_DOMAIN_STATS)
 * @size: size of this struct
 * @flags: zero
 * @out_cache_searches: look-ups in the pin cache
 * @out_cache_hits: look-ups that pinned nothing
 * @out_cache_deletions: entries evicted or gone stale
 * @out_cache_entries: entries now
 * @out_pinned_bytes: bytes pinned now, cached or in flight
 * @out_pinned_total: pages pinned since the domain was opened
 * @out_faults: operations that waited for the fault worker
 */
struct fidfd_domain_stats {
	__u32 size;
	__u32 flags;
	__aligned_u64 out_cache_searches;
	__aligned_u64 out_cache_hits;
	__aligned_u64 out_cache_deletions;
	__aligned_u64 out_cache_entries;
	__aligned_u64 out_pinned_bytes;
	__aligned_u64 out_pinned_total;
	__aligned_u64 out_faults;
};

#define FIDFD_DOMAIN_STATS FIDFD_IO(0x04)

/* Waiting, on any queue */

/**
 * struct fidfd_wait - ioctl(EQ, CQ, counter or wait set, FIDFD_WAIT)
 * @size: size of this struct
 * @flags: zero
 * @timeout_ns: how long to wait; negative is for ever
 * @threshold: CQ: entries to wait for (0 means 1, and an error entry or a
 *	full ring is always enough). Counter: the value to wait for. Else zero.
 * @errors: counter: the error value that the caller has seen. Else zero.
 *
 * Consumes nothing. Returns 0 when the condition holds, ETIMEDOUT, EINTR,
 * ECANCELED for FIDFD_SIGNAL, or EIO when a counter is short of @threshold and
 * its error value is not @errors. The caller is not woken before then.
 */
struct fidfd_wait {
	__u32 size;
	__u32 flags;
	__s64 timeout_ns;
	__aligned_u64 threshold;
	__aligned_u64 errors;
};

#define FIDFD_WAIT FIDFD_IO(0x10)

/*
 * FIDFD_SIGNAL on a CQ ends every FIDFD_WAIT in progress or, if there is none,
 * the next one that would sleep; the fd does not become readable. On a wait
 * set it makes the set ready until read() or FIDFD_WAIT has reported it.
 */
#define FIDFD_SIGNAL FIDFD_IO(0x11) /* struct fidfd_plain */

/* Event queue */

enum fidfd_eq_flags {
	FIDFD_EQ_WRITABLE = 1 << 0,
};

/**
 * struct fidfd_eq_create - ioctl(fabric, FIDFD_EQ_CREATE)
 * @size: size of this struct
 * @flags: enum fidfd_eq_flags
 * @entries: unread events at which FIDFD_EQ_WRITE gives EAGAIN; 0 is a
 *	default. Connection events always find room.
 * @reserved: zero
 */
struct fidfd_eq_create {
	__u32 size;
	__u32 flags;
	__u32 entries;
	__u32 reserved;
};

#define FIDFD_EQ_CREATE FIDFD_IO(0x12)

enum fidfd_event_type {
	FIDFD_EVENT_USER,
	FIDFD_EVENT_CONNREQ,
	FIDFD_EVENT_CONNECTED,
	FIDFD_EVENT_SHUTDOWN,
	FIDFD_EVENT_AV_COMPLETE,
	FIDFD_EVENT_MR_COMPLETE,
	FIDFD_EVENT_VERBS_CONNREQ, /* like FIDFD_EVENT_CONNREQ, for a FIDFD_EP_VERBS */
};

/*
 * Who has reported a hardware error, and so what its code and detail are. The
 * codes are those of the kernel's RDMA stack, which rdma-core shares.
 */
enum fidfd_hw_source {
	FIDFD_HW_NONE,
	FIDFD_HW_COMPLETION, /* enum ib_wc_status; the driver's vendor_err */
	FIDFD_HW_ASYNC, /* enum ib_event_type; the port, for a port's event */
	FIDFD_HW_CM, /* enum rdma_cm_event_type; its status, a positive errno */
	FIDFD_HW_REJECT, /* enum ib_cm_rej_reason, at most 255; the whole reason */
};

/**
 * struct fidfd_hw_error - what the device or its connection manager has reported
 * @source: enum fidfd_hw_source. With FIDFD_HW_NONE the rest is zero too.
 * @code: see there
 * @reserved: zero
 * @detail: see there
 */
struct fidfd_hw_error {
	__u8 source;
	__u8 code;
	__u16 reserved;
	__u32 detail;
};

/**
 * struct fidfd_event - one event, as read() on an EQ delivers it
 * @type: enum fidfd_event_type
 * @error: 0, or a positive errno. A failed connect is a FIDFD_EVENT_CONNECTED
 *	with ECONNREFUSED (@data is the rejection's), EPROTO (the peer is not
 *	fidfd), EPROTONOSUPPORT (no common version), ETIMEDOUT, EHOSTUNREACH or
 *	ENODEV. A listener that lost its device is a FIDFD_EVENT_CONNREQ with
 *	ENODEV.
 * @source: the context given when the endpoint concerned was made
 * @context: as written
 * @hw: in connection events, in place of @context: the hardware error behind a
 *	failure, or zero
 * @value: FIDFD_EVENT_CONNREQ: the request's id. FIDFD_EVENT_SHUTDOWN: zero if
 *	it was orderly, else the cause, a positive errno. Otherwise as written.
 * @device: FIDFD_EVENT_CONNREQ: index of the device that it arrived on, or
 *	FIDFD_DEVICE_NONE if any domain with FIDFD_DOMAIN_LOCAL can accept it
 * @len: bytes in @data
 * @local: connection events: our address
 * @peer: connection events: the peer's address
 * @data: connection data, or what was written
 *
 * read() gives one whole event, or EMSGSIZE and keeps it.
 */
struct fidfd_event {
	__u32 type;
	__u32 error;
	__aligned_u64 source;
	union {
		__aligned_u64 context;
		struct fidfd_hw_error hw;
	};
	__aligned_u64 value;
	__u32 device;
	__u32 len;
	struct fidfd_addr local;
	struct fidfd_addr peer;
	__u8 data[];
};

/**
 * struct fidfd_eq_page - an EQ's read-only page, at FIDFD_MMAP_KERNEL
 * @pending: events waiting, errors included
 * @flags: FIDFD_RING_DEAD
 */
struct fidfd_eq_page {
	__u32 pending;
	__u32 flags;
};

enum fidfd_eq_read_flags {
	FIDFD_EQ_PEEK = 1 << 0, /* leave the event in the queue */
	FIDFD_EQ_NO_ERROR = 1 << 1, /* ENOMSG if the next is an error */
	FIDFD_EQ_ONLY_ERROR = 1 << 2, /* ENOMSG if the next is no error */
};

/**
 * struct fidfd_eq_io - ioctl(EQ, FIDFD_EQ_READ or FIDFD_EQ_WRITE)
 * @size: size of this struct
 * @flags: for a read, enum fidfd_eq_read_flags
 * @event: points to a struct fidfd_event and its data
 * @len: bytes at @event
 * @reserved: zero
 *
 * Neither blocks; both return the event's length. Writing needs
 * FIDFD_EQ_WRITABLE, else EACCES, except for FIDFD_EVENT_AV_COMPLETE and
 * FIDFD_EVENT_MR_COMPLETE. Connection events cannot be written.
 */
struct fidfd_eq_io {
	__u32 size;
	__u32 flags;
	__aligned_u64 event;
	__u32 len;
	__u32 reserved;
};

#define FIDFD_EQ_READ FIDFD_IO(0x13)
#define FIDFD_EQ_WRITE FIDFD_IO(0x14)

/* Completion queue */

/**
 * DOC: The completion ring
 *
 * A CQ has two mappings: struct fidfd_cq_ring, read-only, at
 * FIDFD_MMAP_KERNEL, and one page with struct fidfd_cq_head at
 * FIDFD_MMAP_USER. Indices run freely, and do not start at zero; entry i is
 * cqes[i & (entries - 1)].
 *
 * The kernel fills an entry and then stores tail with release. A consumer
 * loads head, loads tail with acquire, copies the entries between them, and
 * claims them by a compare-and-swap of head with release; if that fails it
 * drops the copy and starts again. The kernel loads head with acquire before
 * it reuses a slot. Any number of consumers, read() among them, may share a CQ.
 *
 * Completions that find the ring full wait in the kernel, in order. A consumer
 * who finds the ring empty and FIDFD_RING_ENTER set calls FIDFD_CQ_ENTER and
 * looks again. The flags that count are those loaded, with acquire, before tail.
 *
 * A head more than a ring's length behind tail, or ahead of it, is invalid:
 * the kernel then overwrites nothing, poll() gives EPOLLERR and read() gives
 * EUCLEAN until FIDFD_CQ_ENTER puts back the last valid head that it saw.
 */

enum fidfd_ring_flags {
	FIDFD_RING_ENTER = 1 << 0, /* the kernel has work for a caller */
	FIDFD_RING_DEAD = 1 << 1, /* nothing more will come: ENODEV */
	FIDFD_RING_POLL = 1
			  << 2, /* the device is left to a spinning consumer */
};

enum fidfd_cqe_flags {
	FIDFD_CQE_MSG = 1 << 0,
	FIDFD_CQE_TAGGED = 1 << 1,
	FIDFD_CQE_RMA = 1 << 2,
	FIDFD_CQE_ATOMIC = 1 << 3,
	FIDFD_CQE_SEND = 1 << 4,
	FIDFD_CQE_RECV = 1 << 5,
	FIDFD_CQE_READ = 1 << 6,
	FIDFD_CQE_WRITE = 1 << 7,
	FIDFD_CQE_REMOTE_READ = 1 << 8,
	FIDFD_CQE_REMOTE_WRITE = 1 << 9,
	FIDFD_CQE_DATA = 1 << 10, /* data is valid */
	FIDFD_CQE_MULTI_RECV = 1 << 11, /* the buffer is released */
	FIDFD_CQE_CLAIM = 1 << 12,
};

/* Which rule has refused an operation that ends with EACCES. */
enum fidfd_denial {
	FIDFD_DENIED_UNKNOWN, /* the peer does not say */
	FIDFD_DENIED_REGION, /* the region lacks the right */
	FIDFD_DENIED_ENDPOINT, /* the peer's endpoint does */
	FIDFD_DENIED_STRANGER, /* we are another user, not in its address vector */
	FIDFD_DENIED_STRICT, /* we are another user, and it has FIDFD_EP_STRICT_RMA */
	FIDFD_DENIED_USER, /* either side's entry for the other is another user's */
};

/* With FIDFD_EP_LARGE, the flags from this bit up are bits 32 to 47 of len. */
#define FIDFD_CQE_LEN_SHIFT 16

#define FIDFD_PEER_NONE (~0ULL)

/**
 * struct fidfd_cqe - one completion
 * @context: the operation's context; zero for a peer's write
 * @flags: enum fidfd_cqe_flags
 * @error: 0, or a positive errno: EMSGSIZE (truncated), EFBIG (longer than the
 *	peer takes), ECANCELED (also for a transmit that is ordered or fenced
 *	behind an aborted one), ECONNABORTED (the receive of such a message),
 *	EFAULT, ENOMEM, ENOMSG (a peek or claim found nothing), EADDRNOTAVAIL
 *	(received whole, but from an unknown sender), EINVAL (a bad address index
 *	or a misaligned atomic), EKEYREJECTED (no such region, or the wrong
 *	authorization key), ERANGE (outside the region), EACCES (see @denial),
 *	EREMOTEIO (the peer's buffer was bad), ECONNREFUSED, ECONNRESET,
 *	ETIMEDOUT, EHOSTUNREACH, EPROTO, EPROTONOSUPPORT, ENODEV or EIO (the
 *	device has failed, or has refused access to memory; or a path has failed
 *	under a write to a pinned region)
 * @source_port: with EADDRNOTAVAIL, the sender's port
 * @denial: with EACCES, an enum fidfd_denial
 * @hw_code: with the error of a lost peer or queue, the source and the code of a
 *	hardware error behind it, if any; use fidfd_cqe_hw_error()
 * @len: bytes received or written by the peer; for a peek, the message's length
 * @overflow: with EMSGSIZE, the bytes that did not fit
 * @buf: where a received message begins
 * @data: the sender's completion data
 * @tag: the message's tag
 * @source: with FIDFD_EP_SOURCE, the sender's index; else FIDFD_PEER_NONE
 * @overflow_high: with EMSGSIZE, bits 32 and up of @overflow
 * @hw_detail: a hardware error's detail, or zero
 * @reserved: the older name of @hw_detail
 * @source_ip: with EADDRNOTAVAIL, the sender's address, in place of those three
 */
struct fidfd_cqe {
	__aligned_u64 context;
	__u32 flags;
	__u16 error;
	union {
		__be16 source_port;
		__u16 denial;
		__u16 hw_code; /* source << 8 | code */
	};
	__u32 len;
	__u32 overflow;
	__aligned_u64 buf;
	__aligned_u64 data;
	__aligned_u64 tag;
	union {
		struct {
			__aligned_u64 source;
			__u32 overflow_high;
			union {
				__u32 hw_detail;
				__u32 reserved;
			};
		};
		__u8 source_ip[16];
	};
};

static inline __u64 fidfd_cqe_len(const struct fidfd_cqe *cqe)
{
	return (__u64)(cqe->flags >> FIDFD_CQE_LEN_SHIFT) << 32 | cqe->len;
}

/* The hardware error behind a completion's error; all zero if there is none. */
static inline struct fidfd_hw_error
fidfd_cqe_hw_error(const struct fidfd_cqe *cqe)
{
	struct fidfd_hw_error hw = { FIDFD_HW_NONE, 0, 0, 0 };

	if (cqe->error && cqe->error != EADDRNOTAVAIL && cqe->hw_code >> 8) {
		hw.source = cqe->hw_code >> 8;
		hw.code = cqe->hw_code & 0xff;
		hw.detail = cqe->hw_detail;
	}
	return hw;
}

/**
 * struct fidfd_cq_ring - the part of a CQ that the kernel writes
 * @tail: index of the next entry to be filled
 * @flags: enum fidfd_ring_flags
 * @entries: length of @cqes, a power of two
 * @entry_size: sizeof(struct fidfd_cqe)
 * @reserved: zero
 * @cqes: the entries
 */
struct fidfd_cq_ring {
	__u32 tail;
	__u32 flags;
	__u32 entries;
	__u32 entry_size;
	__u32 reserved[12];
	struct fidfd_cqe cqes[];
};

/**
 * struct fidfd_cq_head - the part of a CQ that consumers write
 * @head: index of the next entry to be consumed
 * @idle_reads: a hint: a consumer who spins on an empty ring increments it,
 *	and so offers to answer FIDFD_RING_ENTER in place of a kernel worker
 * @polls: a hint: a consumer who spins increments it before FIDFD_CQ_ENTER, and
 *	so offers to answer FIDFD_RING_POLL likewise, in place of the device's
 *	interrupt. The offer lapses after 1 ms. Other consumers ignore that flag.
 */
struct fidfd_cq_head {
	__u32 head;
	__u32 idle_reads;
	__u32 polls;
};

enum fidfd_cq_flags {
	FIDFD_CQ_AFFINITY = 1 << 0, /* cpu is valid */
};

/**
 * struct fidfd_cq_create - ioctl(domain, FIDFD_CQ_CREATE)
 * @size: size of this struct
 * @flags: enum fidfd_cq_flags
 * @entries: length of the ring, a power of two
 * @cpu: with FIDFD_CQ_AFFINITY, where the interrupts and the kernel's work for
 *	its endpoints should go; ignored unless the domain may use that CPU. An
 *	endpoint's receive CQ has the first say. Without the flag, zero.
 *
 * read() on the fd gives as many whole entries as fit.
 */
struct fidfd_cq_create {
	__u32 size;
	__u32 flags;
	__u32 entries;
	__u32 cpu;
};

#define FIDFD_CQ_CREATE FIDFD_IO(0x15)
#define FIDFD_CQ_ENTER FIDFD_IO(0x16) /* struct fidfd_plain */

/* Counter */

/**
 * struct fidfd_cntr_value - what read() on a counter gives
 * @value: successes
 * @errors: failures
 */
struct fidfd_cntr_value {
	__aligned_u64 value;
	__aligned_u64 errors;
};

/**
 * struct fidfd_cntr_page - a counter's page, at FIDFD_MMAP_USER
 * @now: stored by the kernel with release, and never read back
 * @seen: what was last read; stored by read(), and by whoever reads @now
 * @flags: FIDFD_RING_DEAD
 * @reserved: zero
 *
 * The fd is readable while @now differs from @seen. With a threshold it is
 * readable while the value has reached that or the errors differ from @seen.
 */
struct fidfd_cntr_page {
	struct fidfd_cntr_value now;
	struct fidfd_cntr_value seen;
	__u32 flags;
	__u32 reserved;
};

#define FIDFD_CNTR_CREATE FIDFD_IO(0x17) /* struct fidfd_plain, on a domain */

enum fidfd_cntr_op {
	FIDFD_CNTR_ADD,
	FIDFD_CNTR_SET,
	FIDFD_CNTR_ADD_ERRORS,
	FIDFD_CNTR_SET_ERRORS,
	FIDFD_CNTR_THRESHOLD, /* 0 removes it */
};

/**
 * struct fidfd_cntr_update - ioctl(counter, FIDFD_CNTR_UPDATE)
 * @size: size of this struct
 * @op: enum fidfd_cntr_op
 * @value: its operand
 * @trigger_fd: -1, or a counter: the update is deferred work, and waits until
 *	that counter's successes and errors add up to @threshold
 * @reserved: zero
 * @threshold: with @trigger_fd, else zero
 * @context: names deferred work for FIDFD_WORK_CANCEL
 *
 * Deferred work keeps both counters busy, and is dropped when the last fd of
 * the counter that it waits for is closed. Another address space may only set
 * the threshold.
 */
struct fidfd_cntr_update {
	__u32 size;
	__u32 op;
	__aligned_u64 value;
	__s32 trigger_fd;
	__u32 reserved;
	__aligned_u64 threshold;
	__aligned_u64 context;
};

#define FIDFD_CNTR_UPDATE FIDFD_IO(0x18)

enum fidfd_work_cancel_flags {
	FIDFD_WORK_ALL = 1 << 0,
};

/**
 * struct fidfd_work_cancel - ioctl(domain, FIDFD_WORK_CANCEL)
 * @size: size of this struct
 * @flags: FIDFD_WORK_ALL to cancel whatever the context
 * @trigger_fd: the counter that the work waits on, or -1 for any
 * @reserved: zero
 * @context: the work's context
 *
 * Drops deferred work that has not started, with no completion. ENOENT if one
 * context was named and nothing waits under it.
 */
struct fidfd_work_cancel {
	__u32 size;
	__u32 flags;
	__s32 trigger_fd;
	__u32 reserved;
	__aligned_u64 context;
};

#define FIDFD_WORK_CANCEL FIDFD_IO(0x19)

/* Wait sets and poll sets */

#define FIDFD_WAITSET_CREATE \
	FIDFD_IO(0x1a) /* struct fidfd_plain, on a fabric */
#define FIDFD_POLLSET_CREATE \
	FIDFD_IO(0x1b) /* struct fidfd_plain, on a domain */

#define FIDFD_SET_GROUPS 31
#define FIDFD_SET_ITSELF 0x80000000U /* the bit above the groups */

/**
 * struct fidfd_set_page - a set's read-only page, at FIDFD_MMAP_KERNEL
 * @busy: zero while reading the set is sure to give nothing. FIDFD_SET_ITSELF
 *	is set while the set is signalled or dead. Bit (fd % FIDFD_SET_GROUPS) is
 *	set if the member that was added as fd may be ready: members are emptied
 *	behind the kernel's back, so only a look at them tells.
 */
struct fidfd_set_page {
	__u32 busy;
};

/**
 * struct fidfd_set_member - ioctl(set, FIDFD_SET_ADD or FIDFD_SET_DEL)
 * @size: size of this struct
 * @fd: a CQ or counter; for a wait set also an EQ
 * @context: what read() reports for it; ignored by FIDFD_SET_DEL
 *
 * EEXIST for a member added twice, ENOENT for removing a stranger, EINVAL for
 * any other kind of fd, sets included. Members keep a set busy. A poll set
 * keeps its members busy too, whereas closing a member takes it out of its
 * wait sets.
 */
struct fidfd_set_member {
	__u32 size;
	__s32 fd;
	__aligned_u64 context;
};

#define FIDFD_SET_ADD FIDFD_IO(0x1c)
#define FIDFD_SET_DEL FIDFD_IO(0x1d)

enum fidfd_ready_kind {
	FIDFD_READY_EQ,
	FIDFD_READY_CQ,
	FIDFD_READY_CNTR,
	FIDFD_READY_SIGNAL,
};

/**
 * struct fidfd_ready - one ready member, as read() on a set delivers them
 * @context: as given to FIDFD_SET_ADD
 * @kind: enum fidfd_ready_kind
 * @events: EPOLLIN, or EPOLLERR and EPOLLHUP for a member that is dead
 *
 * A member is reported for as long as its own fd is readable, and members take
 * turns when the buffer is short. In a poll set, though, a counter is ready
 * when it has changed since that set last reported it, other than by
 * FIDFD_CNTR_UPDATE.
 */
struct fidfd_ready {
	__aligned_u64 context;
	__u32 kind;
	__u32 events;
};

/**
 * struct fidfd_set_read - ioctl(set, FIDFD_SET_READ): read() that never blocks
 * @size: size of this struct
 * @count: length of @ready
 * @ready: points to an array of struct fidfd_ready
 *
 * Returns the number of entries, which may be 0.
 */
struct fidfd_set_read {
	__u32 size;
	__u32 count;
	__aligned_u64 ready;
};

#define FIDFD_SET_READ FIDFD_IO(0x1e)

/* Address vectors */

enum fidfd_av_flags {
	FIDFD_AV_READ_ONLY = 1 << 0, /* ENOENT unless the name exists */
};

/**
 * struct fidfd_av_create - ioctl(domain, FIDFD_AV_CREATE): returns a handle
 * @size: size of this struct
 * @flags: enum fidfd_av_flags
 * @context_bits: how many top bits of a peer's index name its receive context;
 *	at most 16
 * @reserved: zero
 * @name: empty, or a terminated name under which one user's processes in one
 *	network namespace share the table
 */
struct fidfd_av_create {
	__u32 size;
	__u32 flags;
	__u32 context_bits;
	__u32 reserved;
	char name[FIDFD_NAME_LEN];
};

#define FIDFD_AV_CREATE FIDFD_IO(0x20)

/**
 * struct fidfd_av_io - ioctl(domain, FIDFD_AV_INSERT, _REMOVE or _LOOKUP)
 * @size: size of this struct
 * @av: the handle
 * @count: length of both arrays
 * @reserved: zero
 * @addrs: points to struct fidfd_addr[]: read by insert, written by look-up
 * @indices: points to __s64[]: read by remove and look-up. Insert writes the
 *	lowest free index for each address, or a negative errno. In a named
 *	table an address that is present keeps its index.
 *
 * Insert returns how many succeeded. Remove and look-up give EINVAL if an index
 * is not in use; remove still removes the others. A read-only table gives
 * EACCES. Nothing touches the network.
 */
struct fidfd_av_io {
	__u32 size;
	__u32 av;
	__u32 count;
	__u32 reserved;
	__aligned_u64 addrs;
	__aligned_u64 indices;
};

#define FIDFD_AV_INSERT FIDFD_IO(0x21)
#define FIDFD_AV_REMOVE FIDFD_IO(0x22)
#define FIDFD_AV_LOOKUP FIDFD_IO(0x23)

/**
 * struct fidfd_av_close - ioctl(domain, FIDFD_AV_CLOSE)
 * @size: size of this struct
 * @av: the handle; EBUSY while an endpoint is bound to it
 */
struct fidfd_av_close {
	__u32 size;
	__u32 av;
};

#define FIDFD_AV_CLOSE FIDFD_IO(0x24)

/*
 * An entry of a table with no name (else EINVAL) can have an id, which completions
 * give as their source in place of its index. FIDFD_AV_INSERT_IDS is FIDFD_AV_INSERT,
 * but first reads each address's id from @indices.
 */
#define FIDFD_AV_INSERT_IDS FIDFD_IO(0x25) /* struct fidfd_av_io */

/**
 * struct fidfd_av_id - ioctl(domain, FIDFD_AV_SET_ID)
 * @size: size of this struct
 * @av: the handle
 * @index: the entry; EINVAL if it is not in use
 * @id: any value
 */
struct fidfd_av_id {
	__u32 size;
	__u32 av;
	__aligned_u64 index;
	__aligned_u64 id;
};

#define FIDFD_AV_SET_ID FIDFD_IO(0x26)

/* Memory regions */

enum fidfd_mr_access {
	FIDFD_MR_REMOTE_READ = 1 << 0,
	FIDFD_MR_REMOTE_WRITE = 1 << 1,
};

/**
 * struct fidfd_mr_create - ioctl(domain, FIDFD_MR_CREATE or FIDFD_MR_PIN)
 * @size: size of this struct
 * @access: enum fidfd_mr_access
 * @key: the region's handle, for peers too; EEXIST if it is in use. With
 *	FIDFD_DOMAIN_PINS_REGIONS, at least FIDFD_KEY_UNPINNED.
 * @base: the address by which peers name the first byte
 * @iov_count: ranges in @iov, which peers see end to end
 * @reserved: zero
 * @iov: the memory; it is not pinned, and need not be mapped yet
 */
struct fidfd_mr_create {
	__u32 size;
	__u32 access;
	__aligned_u64 key;
	__aligned_u64 base;
	__u32 iov_count;
	__u32 reserved;
	struct fidfd_iov iov[FIDFD_MAX_IOV];
};

#define FIDFD_MR_CREATE FIDFD_IO(0x28)

/*
 * FIDFD_MR_PIN makes a region that the device knows, and writes its key back. It
 * needs FIDFD_DOMAIN_PINS_REGIONS, a key of zero, some access, and one range whose
 * address is the base. ENOBUFS if the lock limit, the device or the kind of memory
 * does not allow it; FIDFD_MR_CREATE may then serve.
 *
 * The key's low 32 bits are the device's rkey, and alone name the region. The next
 * two ask a peer to leave its reads or its writes to our module. Binding a counter
 * takes the region from the device, so set both in the key from then on.
 */
#define FIDFD_MR_PIN FIDFD_IO(0x2b)

#define FIDFD_KEY_NO_READ 0x100000000ULL
#define FIDFD_KEY_NO_WRITE 0x200000000ULL
#define FIDFD_KEY_UNPINNED 0x400000000ULL

/**
 * struct fidfd_mr_control - ioctl(domain, FIDFD_MR_BIND or FIDFD_MR_CLOSE)
 * @size: size of this struct
 * @cntr_fd: bind: the counter of peers' writes to the region. Close: -1.
 * @key: the region; ENOENT if there is none
 *
 * Once FIDFD_MR_CLOSE has returned, no peer touches the memory.
 */
struct fidfd_mr_control {
	__u32 size;
	__s32 cntr_fd;
	__aligned_u64 key;
};

#define FIDFD_MR_BIND FIDFD_IO(0x29)
#define FIDFD_MR_CLOSE FIDFD_IO(0x2a)

/* Endpoints */

enum fidfd_ep_type {
	FIDFD_EP_MSG,
	FIDFD_EP_RDM,
	FIDFD_EP_DGRAM,
	FIDFD_EP_SCALABLE, /* the address and AV of a group of RDM contexts */
	FIDFD_EP_TX_CONTEXT, /* of a scalable endpoint */
	FIDFD_EP_RX_CONTEXT, /* of a scalable endpoint */
	FIDFD_EP_SHARED_TX,
	FIDFD_EP_SHARED_RX,
	FIDFD_EP_VERBS, /* connected, to libfabric's verbs provider: see below */
};

/**
 * DOC: The verbs protocol
 *
 * A FIDFD_EP_VERBS is made, bound, connected and shut down like a FIDFD_EP_MSG, but
 * each of its operations is one plain work request on an RC QP. It has no receive
 * ring, and takes sends, receives, writes and reads with one remote range: no tag,
 * atomic, trigger or multi-receive buffer. None can be cancelled. Only the low 32 bits
 * of a key and of completion data are sent, and iWARP has no completion data. A peer's
 * write with data consumes a receive. Any operation that fails at the peer ends the
 * connection.
 */

/* Of the MTU, a datagram endpoint with FIDFD_EP_TAGGED cannot use this much. */
#define FIDFD_TAG_PREFIX 16

enum fidfd_ep_flags {
	FIDFD_EP_DIRECTED = 1 << 0, /* a receive's peer is honoured */
	FIDFD_EP_SOURCE = 1 << 1, /* completions name the sender */
	FIDFD_EP_SOURCE_ERR = 1 << 2, /* an unknown sender is an error */
	FIDFD_EP_REMOTE_READ = 1 << 3, /* peers may read regions through it */
	FIDFD_EP_REMOTE_WRITE = 1 << 4, /* peers may write them */
	FIDFD_EP_ORDER_RMA = 1 << 5, /* RMA and atomics act in posting order */
	FIDFD_EP_ORDER_SEND = 1 << 6, /* a send arrives after earlier RMA */
	FIDFD_EP_TOS = 1 << 7, /* tos is valid */
	FIDFD_EP_TAGGED = 1 << 8, /* datagrams have tags, and a smaller limit */
	FIDFD_EP_LARGE =
		1 << 9, /* up to FIDFD_LARGE_MSG_SIZE, with like peers */
	FIDFD_EP_STRICT_RMA = 1 << 10, /* the address vector admits no RMA */
	/* Up to FIDFD_MAX_LONG_CM_DATA, both ways. Also for a passive endpoint. */
	FIDFD_EP_LONG_CM_DATA = 1 << 11,
	/* With FIDFD_EP_ORDER_RMA: not even a device's RMA overtakes a send. */
	FIDFD_EP_ORDER_AFTER_SEND = 1 << 12,
	/* A send of up to 128 KiB, not only 16, needs no receive to complete. */
	FIDFD_EP_BUFFERED = 1 << 13,
};

/**
 * struct fidfd_ep_create - ioctl(domain, FIDFD_EP_CREATE)
 * @size: size of this struct
 * @type: enum fidfd_ep_type
 * @flags: enum fidfd_ep_flags
 * @parent_fd: for a context, its scalable endpoint. For a connected type, -1 or a
 *	passive endpoint, whose request @index the new endpoint takes over; with
 *	@index 0 it takes over the passive endpoint's address instead.
 * @index: a context's index, or a connection request's id
 * @context: reported as the source of the endpoint's events
 * @tx_depth: outstanding transmits at which posting gives EAGAIN; 0 is the
 *	maximum. An operation is outstanding until its completion is in the ring.
 * @rx_depth: the same for receives
 * @tos: IP traffic class: DSCP in the top six bits. That of a transmit context,
 *	shared or not, overrides its endpoint's.
 * @auth_key_len: bytes in @auth_key, for RDM and scalable endpoints
 * @reserved: zero
 * @auth_key: only endpoints with equal keys can talk to each other
 *
 * poll() on the fd gives EPOLLOUT unless the last refused transmit would still
 * be refused (or a MSG endpoint is not connected), and EPOLLHUP after shutdown.
 */
struct fidfd_ep_create {
	__u32 size;
	__u32 type;
	__u32 flags;
	__s32 parent_fd;
	__aligned_u64 index;
	__aligned_u64 context;
	__u32 tx_depth;
	__u32 rx_depth;
	__u8 tos;
	__u8 auth_key_len;
	__u8 reserved[6];
	__u8 auth_key[FIDFD_MAX_AUTH_KEY];
};

#define FIDFD_EP_CREATE FIDFD_IO(0x30)

enum fidfd_pep_flags {
	FIDFD_PEP_LOCAL = 1 << 16, /* it listens on the local transport too */
	FIDFD_PEP_NO_DEVICE = 1 << 17, /* with that flag: and only there */
	/* If its device goes, it reports nothing, and waits for the address to return. */
	FIDFD_PEP_PERSISTS = 1 << 18,
};

/**
 * struct fidfd_pep_create - ioctl(fabric, FIDFD_PEP_CREATE): passive endpoint
 * @size: size of this struct
 * @flags: FIDFD_EP_TOS and enum fidfd_pep_flags
 * @context: reported as the source of its events
 * @tos: IP traffic class of accepted connections
 * @reserved: zero
 */
struct fidfd_pep_create {
	__u32 size;
	__u32 flags;
	__aligned_u64 context;
	__u8 tos;
	__u8 reserved[7];
};

#define FIDFD_PEP_CREATE FIDFD_IO(0x31)

/*
 * For a CQ: SEND, RECV and SELECTIVE. For a counter: the first six. For a shared
 * receive context: REMOTE_READ and REMOTE_WRITE take that right from the endpoint.
 */
enum fidfd_bind_flags {
	FIDFD_BIND_SEND = 1 << 0,
	FIDFD_BIND_RECV = 1 << 1,
	FIDFD_BIND_READ = 1 << 2,
	FIDFD_BIND_WRITE = 1 << 3,
	FIDFD_BIND_REMOTE_READ = 1 << 4,
	FIDFD_BIND_REMOTE_WRITE = 1 << 5,
	FIDFD_BIND_SELECTIVE = 1 << 6, /* success needs FIDFD_OP_COMPLETION */
};

/**
 * struct fidfd_ep_bind - ioctl(endpoint or passive endpoint, FIDFD_EP_BIND)
 * @size: size of this struct
 * @flags: enum fidfd_bind_flags
 * @fd: an EQ, CQ, counter or shared context; or -1 to bind @av
 * @av: an address vector's handle, else zero
 *
 * A second EQ replaces the first, at any time. All else is bound before
 * FIDFD_EP_ENABLE, once for each role: a second gives EEXIST. The contexts of a
 * scalable endpoint use its address vector, which may be bound after them.
 */
struct fidfd_ep_bind {
	__u32 size;
	__u32 flags;
	__s32 fd;
	__u32 av;
};

#define FIDFD_EP_BIND FIDFD_IO(0x32)

/*
 * FIDFD_EP_ENABLE makes an endpoint ready for posts; repeating it is harmless.
 * An RDM, datagram or scalable endpoint needs a name (else EDESTADDRREQ) and
 * starts to answer peers. Without a CQ in a direction, operations there show
 * only in counters. A shared context is enabled from the start.
 */
#define FIDFD_EP_ENABLE FIDFD_IO(0x33) /* struct fidfd_plain */

/**
 * struct fidfd_ep_name - ioctl(endpoint, FIDFD_EP_SETNAME, _GETNAME, _GETPEER)
 * @size: size of this struct
 * @flags: zero
 * @addr: read by set, written by get
 *
 * Setting a name reserves its port until close, and replaces an earlier name;
 * port 0 picks a free one. It gives EADDRINUSE, EACCES for a privileged port,
 * or EADDRNOTAVAIL for an address that is not on the domain's device. Only a
 * passive endpoint may have a wildcard address. Datagram endpoints have ports
 * of their own, and get EOPNOTSUPP without FIDFD_DEVICE_UD. Get gives
 * EADDRNOTAVAIL if there is no name, or ENOTCONN if there is no peer.
 *
 * With the local transport a name may also be a loopback address, which no other
 * node can reach; and without a device, any address of this node. As a peer's
 * name, a loopback address means this node: if no endpoint has that very name,
 * it stands for the one that has the port on another of the node's addresses.
 */
struct fidfd_ep_name {
	__u32 size;
	__u32 flags;
	struct fidfd_addr addr;
};

#define FIDFD_EP_SETNAME FIDFD_IO(0x34)
#define FIDFD_EP_GETNAME FIDFD_IO(0x35)
#define FIDFD_EP_GETPEER FIDFD_IO(0x36)

enum fidfd_listen_flags {
	FIDFD_LISTEN_VERBS = 1 << 0, /* peers may speak the verbs protocol */
	/* They may speak only that. Not with FIDFD_PEP_LOCAL. */
	FIDFD_LISTEN_NO_NATIVE = 1 << 1,
};

/**
 * struct fidfd_pep_listen - ioctl(passive endpoint, FIDFD_PEP_LISTEN)
 * @size: size of this struct
 * @backlog: unanswered requests beyond which peers are refused; 0 is a default
 * @flags: enum fidfd_listen_flags
 * @reserved: zero
 *
 * Needs a name (else EDESTADDRREQ) and an EQ (else ENOLINK). Calling it again
 * changes the backlog and the flags.
 */
struct fidfd_pep_listen {
	__u32 size;
	__u32 backlog;
	__u32 flags;
	__u32 reserved;
};

#define FIDFD_PEP_LISTEN FIDFD_IO(0x37)

/**
 * struct fidfd_cm - ioctl(FIDFD_EP_CONNECT, FIDFD_EP_ACCEPT, FIDFD_PEP_REJECT)
 * @size: size of this struct
 * @len: bytes in @data
 * @request: reject: the request's id; ENOENT if it is not pending. Else zero.
 * @addr: connect: the listener; EADDRNOTAVAIL for a wildcard, or for a loopback
 *	address without FIDFD_DOMAIN_LOCAL. Else zero.
 * @data: connection data for the peer
 * @long_data: points to it instead, if it is longer. That takes the verbs protocol or
 *	FIDFD_EP_LONG_CM_DATA (else EINVAL). If the peer lacks that flag, a connect ends
 *	in EMSGSIZE, and an accept or reject gives it and leaves the request pending.
 *
 * Connect and accept need an EQ (else ENOLINK), enable the endpoint, never wait
 * for the network, and end in one FIDFD_EVENT_CONNECTED.
 */
struct fidfd_cm {
	__u32 size;
	__u32 len;
	__aligned_u64 request;
	struct fidfd_addr addr;
	union {
		__u8 data[FIDFD_MAX_CM_DATA];
		__aligned_u64 long_data;
	};
};

#define FIDFD_EP_CONNECT FIDFD_IO(0x38)
#define FIDFD_EP_ACCEPT FIDFD_IO(0x39)
#define FIDFD_PEP_REJECT FIDFD_IO(0x3a)

/*
 * FIDFD_EP_SHUTDOWN ends a connection. Outstanding operations are completed,
 * with ECANCELED if need be, before it returns. Each side gets one
 * FIDFD_EVENT_SHUTDOWN, whoever began. Transmits then give ENOTCONN; a receive
 * takes a message that had arrived, or completes with ECANCELED.
 */
#define FIDFD_EP_SHUTDOWN FIDFD_IO(0x3b) /* struct fidfd_plain */

enum fidfd_ep_option {
	FIDFD_OPT_MIN_MULTI_RECV, /* applies to buffers posted afterwards */
	FIDFD_OPT_MAX_CHANNELS, /* QPs or routes at which one is reclaimed */
	FIDFD_OPT_MAX_UNEXPECTED, /* peers' operations held; 1,024 or more */
	FIDFD_OPT_MAX_UNEXPECTED_BYTES, /* their payload; 64 KiB or more */
	FIDFD_OPT_MAX_INJECTED, /* injected bytes that wait; 64 KiB or more */
};

/**
 * struct fidfd_ep_opt - ioctl(endpoint, FIDFD_EP_SETOPT or FIDFD_EP_GETOPT)
 * @size: size of this struct
 * @option: enum fidfd_ep_option
 * @value: read by set, written by get
 */
struct fidfd_ep_opt {
	__u32 size;
	__u32 option;
	__aligned_u64 value;
};

#define FIDFD_EP_SETOPT FIDFD_IO(0x3c)
#define FIDFD_EP_GETOPT FIDFD_IO(0x3d)

/* Operations */

enum fidfd_opcode {
	FIDFD_OP_SEND,
	FIDFD_OP_RECV,
	FIDFD_OP_WRITE,
	FIDFD_OP_READ,
	FIDFD_OP_ATOMIC,
	FIDFD_OP_FETCH_ATOMIC, /* the comparing operations too */
};

/*
 * A send completes when the device has sent it, unless a flag names another
 * level. RMA and atomics complete when the target has carried them out. A write to
 * a pinned region does when the target's device has it, unless it asks for delivery.
 */
enum fidfd_op_flags {
	FIDFD_OP_TAGGED = 1 << 0,
	FIDFD_OP_COMPLETION = 1 << 1, /* report success to a selective CQ */
	FIDFD_OP_SILENT = 1 << 2, /* never report success to a CQ */
	FIDFD_OP_INJECT = 1 << 3, /* copy the data before returning */
	FIDFD_OP_DATA = 1 << 4, /* give data to the peer's CQ */
	FIDFD_OP_MORE = 1 << 5, /* another post follows at once */
	FIDFD_OP_FENCE = 1 << 6, /* wait for earlier transmits to this peer */
	FIDFD_OP_INJECT_COMPLETE = 1 << 7, /* level: buffer reusable */
	FIDFD_OP_TRANSMIT_COMPLETE = 1 << 8, /* level: at the peer's node */
	FIDFD_OP_DELIVERY_COMPLETE = 1 << 9, /* level: placed or held there */
	FIDFD_OP_MATCH_COMPLETE = 1 << 10, /* level: matched by a receive */
	FIDFD_OP_MULTI_RECV = 1 << 11,
	FIDFD_OP_PEEK = 1 << 12,
	FIDFD_OP_CLAIM = 1 << 13,
	FIDFD_OP_DISCARD = 1 << 14,
	FIDFD_OP_TRIGGER = 1 << 15, /* wait for a counter's successes */
	FIDFD_OP_DEFERRED = 1 << 16, /* deferred work: see fidfd_op_extra */
};

enum fidfd_atomic_type {
	FIDFD_INT8,
	FIDFD_UINT8,
	FIDFD_INT16,
	FIDFD_UINT16,
	FIDFD_INT32,
	FIDFD_UINT32,
	FIDFD_INT64,
	FIDFD_UINT64,
	FIDFD_FLOAT,
	FIDFD_DOUBLE,
	FIDFD_FLOAT_COMPLEX,
	FIDFD_DOUBLE_COMPLEX,
	FIDFD_INT128,
	FIDFD_UINT128,
};

enum fidfd_atomic_op {
	FIDFD_ATOMIC_MIN,
	FIDFD_ATOMIC_MAX,
	FIDFD_ATOMIC_SUM,
	FIDFD_ATOMIC_PROD,
	FIDFD_ATOMIC_LOR,
	FIDFD_ATOMIC_LAND,
	FIDFD_ATOMIC_BOR,
	FIDFD_ATOMIC_BAND,
	FIDFD_ATOMIC_LXOR,
	FIDFD_ATOMIC_BXOR,
	FIDFD_ATOMIC_READ, /* fetching only; has no operand */
	FIDFD_ATOMIC_WRITE,
	FIDFD_ATOMIC_CSWAP, /* from here on: fetching only, with compare */
	FIDFD_ATOMIC_CSWAP_NE,
	FIDFD_ATOMIC_CSWAP_LE,
	FIDFD_ATOMIC_CSWAP_LT,
	FIDFD_ATOMIC_CSWAP_GE,
	FIDFD_ATOMIC_CSWAP_GT,
	FIDFD_ATOMIC_MSWAP,
};

/**
 * struct fidfd_rma_iov - a range of a peer's region
 * @addr: first byte, counted like the region's base
 * @len: length in bytes
 * @key: the region
 */
struct fidfd_rma_iov {
	__aligned_u64 addr;
	__aligned_u64 len;
	__aligned_u64 key;
};

/**
 * struct fidfd_op_extra - what RMA, atomics and triggers add to an operation
 * @remote_count: ranges in @remote, together as long as the local buffer
 * @result_count: ranges in @result
 * @compare_count: ranges in @compare
 * @atomic_type: enum fidfd_atomic_type
 * @atomic_op: enum fidfd_atomic_op
 * @reserved: zero
 * @trigger_fd: with FIDFD_OP_TRIGGER or FIDFD_OP_DEFERRED, the counter to wait
 *	for; ignored otherwise. Deferred work counts its errors as well.
 * @cntr_fd: with FIDFD_OP_DEFERRED, -1 or the only counter that the operation
 *	moves; with FIDFD_OP_COMPLETION it also reports as usual. Else ignored.
 * @threshold: the value of @trigger_fd at which the operation starts
 * @remote: the peer's memory
 * @result: where a fetching atomic puts the old values
 * @compare: what a comparing atomic compares them with
 */
struct fidfd_op_extra {
	__u8 remote_count;
	__u8 result_count;
	__u8 compare_count;
	__u8 atomic_type;
	__u8 atomic_op;
	__u8 reserved[3];
	__s32 trigger_fd;
	__s32 cntr_fd;
	__aligned_u64 threshold;
	struct fidfd_rma_iov remote[FIDFD_MAX_IOV];
	struct fidfd_iov result[FIDFD_MAX_IOV];
	struct fidfd_iov compare[FIDFD_MAX_IOV];
};

/**
 * struct fidfd_op - one operation
 * @opcode: enum fidfd_opcode
 * @iov_count: 0 if @buf is the buffer; else @buf.addr points to this many
 *	struct fidfd_iov, and @buf.len is zero
 * @reserved: zero
 * @flags: enum fidfd_op_flags
 * @context: comes back in the completion
 * @buf: the local buffer, which needs no registration
 * @peer: index in the address vector; FIDFD_PEER_NONE receives from anyone.
 *	Ignored on a connected endpoint.
 * @tag: with FIDFD_OP_TAGGED, else ignored
 * @data: for a transmit with FIDFD_OP_DATA
 * @ignore: for a tagged receive, the bits of @tag that need not match
 * @extra: points to a struct fidfd_op_extra, if the operation needs one
 */
struct fidfd_op {
	__u8 opcode;
	__u8 iov_count;
	__u16 reserved;
	__u32 flags;
	__aligned_u64 context;
	struct fidfd_iov buf;
	__aligned_u64 peer;
	__aligned_u64 tag;
	union {
		__aligned_u64 data;
		__aligned_u64 ignore;
	};
	__aligned_u64 extra;
};

/**
 * struct fidfd_post - ioctl(endpoint, FIDFD_EP_POST)
 * @size: size of this struct
 * @count: length of @ops, of which one call takes at most 1024; 0 only makes
 *	the kernel read the receive ring
 * @ops: points to an array of struct fidfd_op
 *
 * Returns how many were accepted, each of which ends exactly once; or, if none
 * was, why the first was not: EAGAIN, EMSGSIZE, ENOTCONN, ENOENT (no such
 * peer), EDESTADDRREQ (no address vector), or a general error.
 */
struct fidfd_post {
	__u32 size;
	__u32 count;
	__aligned_u64 ops;
};

#define FIDFD_EP_POST FIDFD_IO(0x3e)

/**
 * struct fidfd_cancel - ioctl(endpoint, FIDFD_EP_CANCEL)
 * @size: size of this struct
 * @flags: zero
 * @context: the operation's context
 *
 * Completes with ECANCELED the oldest such operation that is an unmatched
 * receive, waits for a trigger or has not begun to be sent; else ENOENT.
 */
struct fidfd_cancel {
	__u32 size;
	__u32 flags;
	__aligned_u64 context;
};

#define FIDFD_EP_CANCEL FIDFD_IO(0x3f)

/**
 * DOC: The receive ring
 *
 * An enabled endpoint with its own receive context, or a shared receive
 * context, maps struct fidfd_rx_ring at FIDFD_MMAP_USER. Through it one thread
 * at a time posts receives with no system call: it fills ops[tail %
 * FIDFD_RX_RING_OPS] if tail - head (loaded with acquire) leaves room, stores
 * tail with release, makes a full barrier, and calls FIDFD_EP_POST with no
 * operations if it then sees FIDFD_RING_ENTER. The kernel sets that flag, makes
 * a full barrier and reads tail again whenever it holds a message that no
 * receive matched.
 *
 * Entries are plain receives: no vector, trigger, peek or claim. They are
 * ordered with those posted by ioctl, and the kernel reads them even beyond the
 * depth: for each receive beyond it, head stays one entry behind. A bad entry
 * completes with EOPNOTSUPP or EINVAL. While tail is more than a ring's length
 * ahead of head, or behind it, the kernel reads no entry.
 */

#define FIDFD_RX_RING_OPS 128

/**
 * struct fidfd_rx_ring - receives on their way to the kernel
 * @tail: written by user space
 * @reserved1: padding
 * @head: written by the kernel, which never reads it back
 * @flags: FIDFD_RING_ENTER; written by the kernel
 * @reserved2: padding
 * @ops: the entries
 */
struct fidfd_rx_ring {
	__u32 tail;
	__u32 reserved1[15];
	__u32 head;
	__u32 flags;
	__u32 reserved2[14];
	struct fidfd_op ops[FIDFD_RX_RING_OPS];
};

#endif /* _UAPI_LINUX_FIDFD_H */

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The last step of every transfer: msg.c, rma.c and atomic.c build a struct
 * fidfd_op, and this file hands it to the module, by ioctl or through the
 * receive ring. It is inline because it is the data path.
 */
#ifndef FIDFD_POST_H
#define FIDFD_POST_H

#include <rdma/fi_trigger.h>

#include "endpoint.h"

/*
 * Flags of any transfer call. Programs pass the same flags to several calls, so
 * one that does not apply is ignored.
 */
#define FIDFD_KNOWN_FLAGS                                                      \
	(FI_COMPLETION | FI_INJECT | FI_REMOTE_CQ_DATA | FI_MORE | FI_FENCE |  \
	 FI_INJECT_COMPLETE | FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE |    \
	 FI_MATCH_COMPLETE | FI_TRIGGER | FI_MULTI_RECV | FI_PEEK | FI_CLAIM | \
	 FI_DISCARD | FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_SEND |      \
	 FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE |     \
	 FI_COMMIT_COMPLETE | COMPAT_PRIORITY)

/* Of fi_inject() and its kin. */
#define FIDFD_INJECT_FLAGS (FIDFD_OP_INJECT | FIDFD_OP_SILENT)

/* Receives with any of these cannot go through the ring. */
#define FIDFD_NOT_PLAIN \
	(FIDFD_OP_TRIGGER | FIDFD_OP_PEEK | FIDFD_OP_CLAIM | FIDFD_OP_DISCARD)

/* trigger.c calls these for deferred work. */
ssize_t fidfd_msg_post(struct fid_ep *ep, enum fidfd_opcode opcode,
		       const struct fi_msg *msg, uint64_t flags,
		       const struct fi_deferred_work *work);
ssize_t fidfd_tagged_post(struct fid_ep *ep, enum fidfd_opcode opcode,
			  const struct fi_msg_tagged *msg, uint64_t flags,
			  const struct fi_deferred_work *work);
ssize_t fidfd_rma_post(struct fid_ep *ep, enum fidfd_opcode opcode,
		       const struct fi_msg_rma *msg, uint64_t flags,
		       const struct fi_deferred_work *work);
ssize_t fidfd_atomic_post(struct fid_ep *ep, const struct fi_msg_atomic *msg,
			  const struct fi_msg_fetch *fetch,
			  const struct fi_msg_compare *compare, uint64_t flags,
			  const struct fi_deferred_work *work);

ssize_t fidfd_post_triggered(struct fid_ep *ep, const struct fidfd_op *op,
			     const struct fi_deferred_work *work);

/* No region is persistent, so a commit is a delivery. */
static inline uint32_t fidfd_tx_flags(uint64_t flags)
{
	return fidfd_flag(flags, FI_COMPLETION, FIDFD_OP_COMPLETION) |
	       fidfd_flag(flags, FI_INJECT, FIDFD_OP_INJECT) |
	       fidfd_flag(flags, FI_REMOTE_CQ_DATA, FIDFD_OP_DATA) |
	       fidfd_flag(flags, FI_MORE, FIDFD_OP_MORE) |
	       fidfd_flag(flags, FI_FENCE, FIDFD_OP_FENCE) |
	       fidfd_flag(flags, FI_INJECT_COMPLETE, FIDFD_OP_INJECT_COMPLETE) |
	       fidfd_flag(flags, FI_TRANSMIT_COMPLETE,
			  FIDFD_OP_TRANSMIT_COMPLETE) |
	       fidfd_flag(flags, FI_DELIVERY_COMPLETE | FI_COMMIT_COMPLETE,
			  FIDFD_OP_DELIVERY_COMPLETE) |
	       fidfd_flag(flags, FI_MATCH_COMPLETE, FIDFD_OP_MATCH_COMPLETE) |
	       fidfd_flag(flags, FI_TRIGGER, FIDFD_OP_TRIGGER);
}

static inline uint32_t fidfd_rx_flags(uint64_t flags)
{
	return fidfd_flag(flags, FI_COMPLETION, FIDFD_OP_COMPLETION) |
	       fidfd_flag(flags, FI_MULTI_RECV, FIDFD_OP_MULTI_RECV) |
	       fidfd_flag(flags, FI_PEEK, FIDFD_OP_PEEK) |
	       fidfd_flag(flags, FI_CLAIM, FIDFD_OP_CLAIM) |
	       fidfd_flag(flags, FI_DISCARD, FIDFD_OP_DISCARD) |
	       fidfd_flag(flags, FI_TRIGGER, FIDFD_OP_TRIGGER);
}

/* Makes the first @count of @iov the operation's buffer. */
static inline void fidfd_op_set_iov(struct fidfd_op *op,
				    const struct fidfd_iov *iov, size_t count)
{
	if (count == 1) {
		op->buf = iov[0];
	} else if (count) {
		op->buf.addr = (uintptr_t)iov;
		op->iov_count = count;
	}
}

static __always_inline ssize_t fidfd_post_now(struct fid_ep *ep,
					      const struct fidfd_op *op)
{
	int ret = fidfd_ep_post(to_view(ep)->fd, op, 1);

	if (likely(ret >= 0))
		return 0;
	/* ENOENT: no such entry in the address vector. */
	return ret == -ENOENT ? -FI_EINVAL : fidfd_errno(ret);
}

static __always_inline ssize_t fidfd_post(struct fid_ep *ep,
					  const struct fidfd_op *op,
					  const struct fi_deferred_work *work)
{
	if (unlikely(work || op->flags & FIDFD_OP_TRIGGER))
		return fidfd_post_triggered(ep, op, work);
	return fidfd_post_now(ep, op);
}

/*
 * Posts a plain receive with no system call, if the ring has room and no other
 * thread is at it. A forked child must keep out: the ring is its parent's.
 */
static __always_inline bool fidfd_ring_post(struct fidfd_ep *ep,
					    const struct fidfd_op *op)
{
	struct fidfd_rx_ring *ring = load_acquire(&ep->ring);
	bool posted;

	/*
	 * A flag in the ring means that a system call is needed anyway. Then
	 * post by ioctl, which can also return an error.
	 */
	if (unlikely(!ring || load_relaxed(&ring->flags) ||
		     fidfd_object_inherited(&ep->view.obj) ||
		     __atomic_test_and_set(&ep->ring_busy, __ATOMIC_ACQUIRE)))
		return false;

	posted = fidfd_rx_put(ring, op);
	__atomic_clear(&ep->ring_busy, __ATOMIC_RELEASE);
	if (likely(posted) && unlikely(fidfd_rx_needs_enter(ring)))
		fidfd_ep_post(ep->view.fd, NULL, 0);
	return posted;
}

#endif

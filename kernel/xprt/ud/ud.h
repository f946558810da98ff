/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The transport context of the UD transport, which ud.c and lookup.c share. */
#ifndef FIDFD_XPRT_UD_UD_H
#define FIDFD_XPRT_UD_UD_H

#include "xprt/datagram.h"
#include "xprt/rdma/pd.h"
#include "xprt/ud/senders.h"

/**
 * struct fidfd_ud - a UD QP and its buffers, under the progress lock
 * @dx: the public part. If @dx.tagged is set, the datagrams that the QP takes
 *	begin with a struct fidfd_ud_prefix.
 * @pd: its device and PD
 * @name: the address that peers look up
 * @port_num: the device's port that has @name
 * @pkey_index: the partition that has @name
 * @qp: NULL while it is stopped
 * @cq: the QP's own, for both directions
 * @poll_work: polls @cq; scheduled by its interrupt
 * @errors: what the device has reported on @qp and @cq
 * @error_work: fails the queue; scheduled by an asynchronous event
 * @reported: the user has been told of one of @errors
 * @receiving: posted receive buffers, oldest first
 * @sending: send buffers that the device has, oldest first
 * @free: unused send buffers
 * @send_buffers: buffers in @sending and @free
 * @buffer_bytes: the size of all buffers
 * @senders: the peers that have looked it up; has its own lock
 */
struct fidfd_ud {
	struct fidfd_datagram_xprt dx;
	struct fidfd_pd pd;
	struct fidfd_addr name;
	u32 port_num;
	u16 pkey_index;
	struct ib_qp *qp;
	struct ib_cq *cq;
	struct fidfd_work poll_work;
	struct fidfd_hw_errors errors;
	struct fidfd_work error_work;
	bool reported;
	struct list_head receiving;
	struct list_head sending;
	struct list_head free;
	u32 send_buffers;
	u32 buffer_bytes;
	struct fidfd_senders senders;
};

static inline struct fidfd_ud *to_ud(const struct fidfd_xprt *xprt)
{
	return container_of(xprt, struct fidfd_ud, dx.xprt);
}

#endif

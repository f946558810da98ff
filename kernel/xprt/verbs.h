/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The data path of the verbs protocol, in which a path carries plain work requests
 * and no frames. Its transport, fidfd_verbs_xprt, connects as xprt.h describes.
 * rdma/verbs.c and rdma/sgl.c define the rest.
 */
#ifndef FIDFD_XPRT_VERBS_H
#define FIDFD_XPRT_VERBS_H

#include "xprt/xprt.h"

struct fidfd_sgl;

/**
 * struct fidfd_wr - one send, receive, write or read
 * @opcode: which, as in enum fidfd_opcode
 * @has_data: it has @data for the peer's CQ
 * @fence: it starts only once earlier reads have ended
 * @len: bytes of its local buffer
 * @data: see @has_data
 * @rkey: of the peer's region
 * @remote_addr: and where in that
 * @copy: the local buffer if that is the kernel's, from kvmalloc()
 * @sgl: the local buffer as the device sees it; NULL if there is none yet or any more
 */
struct fidfd_wr {
	u8 opcode;
	bool has_data;
	bool fence;
	u32 len;
	u32 data;
	u32 rkey;
	u64 remote_addr;
	void *copy;
	struct fidfd_sgl *sgl;
};

/**
 * struct fidfd_wc - the end of a work request, unless it was merely flushed
 * @err: 0, or a negative errno, after which the path fails
 * @received: it is the oldest receive, and the rest is valid; else the oldest transmit
 * @len: bytes that have come
 * @data: with @has_data, the peer's completion data
 * @has_data: see @data
 * @written: the peer wrote a region, and nothing to the receive's buffer
 */
struct fidfd_wc {
	int err;
	bool received;
	u32 len;
	u32 data;
	bool has_data;
	bool written;
};

static inline bool fidfd_wr_is_incoming(const struct fidfd_wr *wr)
{
	return wr->opcode == FIDFD_OP_RECV || wr->opcode == FIDFD_OP_READ;
}

struct fidfd_sgl *fidfd_sgl_pin(struct fidfd_registrar *reg,
				const struct fidfd_ubuf *ubuf, bool incoming);
int fidfd_wr_map(struct fidfd_xprt *xprt, struct fidfd_path *path,
		 struct fidfd_wr *wr);
bool fidfd_wr_unmap(struct fidfd_registrar *reg, struct fidfd_path *down,
		    struct fidfd_wr *wr);
bool fidfd_wr_post(struct fidfd_path *path, struct fidfd_wr *wr);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An RC path's frames, buffer credit and probes. */
#ifndef FIDFD_XPRT_RDMA_FRAMES_H
#define FIDFD_XPRT_RDMA_FRAMES_H

#include "xprt/rdma/path.h"

bool fidfd_frame_open(struct fidfd_rdma_path *rp, u32 reserve);
void fidfd_frame_send(struct fidfd_rdma_path *rp, u16 flags);
void *fidfd_rdma_get_frame(struct fidfd_path *path);
void fidfd_rdma_flush(struct fidfd_path *path);
bool fidfd_rdma_drained(const struct fidfd_path *path);
void fidfd_rdma_probe(struct fidfd_path *path);
int fidfd_frame_parse(struct fidfd_rdma_path *rp,
		      const struct fidfd_frame_hdr *hdr, u32 len);
int fidfd_frame_received(struct fidfd_rdma_path *rp,
			 const struct fidfd_received *got);
void fidfd_frames_sent(struct fidfd_rdma_path *rp, u32 wr);
int fidfd_frames_start(struct fidfd_rdma_path *rp);

#endif

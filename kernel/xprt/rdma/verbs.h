/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What cm.c and cq.c need of a path that speaks the verbs protocol. */
#ifndef FIDFD_XPRT_RDMA_VERBS_H
#define FIDFD_XPRT_RDMA_VERBS_H

#include "xprt/rdma/path.h"

void fidfd_verbs_start(struct fidfd_rdma_path *rp);
void fidfd_verbs_handle(struct fidfd_rdma_path *rp, const struct ib_wc *wc,
			int count);
void fidfd_verbs_tick(struct fidfd_path *path, bool watched);

#endif

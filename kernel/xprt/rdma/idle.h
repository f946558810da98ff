/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an RC path does when its traffic stops. */
#ifndef FIDFD_XPRT_RDMA_IDLE_H
#define FIDFD_XPRT_RDMA_IDLE_H

#include "xprt/rdma/path.h"

void fidfd_confirms_init(struct fidfd_rdma *rdma);
void fidfd_confirms_stop(struct fidfd_rdma *rdma);
void fidfd_confirms_add(struct fidfd_rdma_path *rp);
void fidfd_rdma_tick(struct fidfd_path *path, bool watched);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The device CQs that an endpoint's RC paths share. */
#ifndef FIDFD_XPRT_RDMA_CQ_H
#define FIDFD_XPRT_RDMA_CQ_H

#include "xprt/rdma/path.h"

int fidfd_rdma_cq_join(struct fidfd_rdma_path *rp);
void fidfd_rdma_cq_start(struct fidfd_rdma_path *rp);
void fidfd_rdma_cqs_destroy(struct fidfd_rdma *rdma);

#endif

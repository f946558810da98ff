/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An RC path's QP. */
#ifndef FIDFD_XPRT_RDMA_QP_H
#define FIDFD_XPRT_RDMA_QP_H

#include "xprt/rdma/path.h"

int fidfd_qp_create(struct fidfd_rdma_path *rp);
void fidfd_qp_destroy(struct fidfd_rdma_path *rp);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Accepting a connection with a traffic class of our own. */
#ifndef FIDFD_XPRT_RDMA_TCLASS_H
#define FIDFD_XPRT_RDMA_TCLASS_H

#include <rdma/rdma_cm.h>

int fidfd_accept_in_class(struct rdma_cm_id *id, struct rdma_conn_param *param,
			  int tos);

#endif

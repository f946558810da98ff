/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The private data of rdma_cm requests and answers, for RC and UD alike. */
#ifndef FIDFD_XPRT_RDMA_PRIVATE_DATA_H
#define FIDFD_XPRT_RDMA_PRIVATE_DATA_H

#include <rdma/rdma_cm.h>

#include "xprt/xprt.h"

int fidfd_private_data_parse(struct fidfd_private_data *pdata,
			     const struct rdma_conn_param *param);
int fidfd_private_data_acceptance(struct fidfd_path *path,
				  const struct rdma_conn_param *param);
int fidfd_private_data_rejection(struct fidfd_private_data *pdata,
				 const struct rdma_conn_param *param);
void fidfd_cm_refuse(struct rdma_cm_id *id, enum fidfd_reject_reason reason,
		     const void *data, u8 len);
int fidfd_private_data_verbs(struct fidfd_verbs_private_data *pdata,
			     const struct rdma_conn_param *param);
int fidfd_path_rejection(struct fidfd_path *path,
			 const struct rdma_conn_param *param);
void fidfd_path_refuse(const struct fidfd_path *path, struct rdma_cm_id *id,
		       enum fidfd_reject_reason reason, const void *data,
		       u8 len);

#endif

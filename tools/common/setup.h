/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The libfabric set-up that the benchmark and the doctor share. */
#ifndef FIDFD_SETUP_H
#define FIDFD_SETUP_H

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>

/* The last libfabric call of a set-up function, and what it returned. */
struct setup_result {
	const char *call;
	int ret;
};

struct setup_result setup_listener(struct fid_fabric *fabric,
				   struct fi_info *info, struct fid_eq *eq,
				   struct fid_pep **pep);
struct setup_result setup_endpoint(struct fid_domain *domain,
				   struct fi_info *info, struct fid *eq_or_av,
				   struct fid_cq *cq, struct fid_ep **ep);
int setup_next_event(struct fid_eq *eq, int timeout_ms, uint32_t *event,
		     struct fi_info **info);

#endif

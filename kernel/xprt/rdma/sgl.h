/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A whole buffer as a device sees it. */
#ifndef FIDFD_XPRT_RDMA_SGL_H
#define FIDFD_XPRT_RDMA_SGL_H

#include "xprt/rdma/device.h"
#include "xprt/rdma/keys.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/verbs.h"

/**
 * struct fidfd_sgl - the memory of a pinned region, or of a struct fidfd_wr
 * @set: its pages, unless the driver has pinned them
 * @driver_pages: then, how many
 * @kept: a kernel buffer that is freed with it, once it is in quarantine
 * @key_count: length of @keys
 * @keys: its registrations
 * @count: length of @sges
 * @sges: for a work request
 */
struct fidfd_sgl {
	struct fidfd_pinset set;
	u64 driver_pages;
	void *kept;
	u32 key_count;
	struct fidfd_key *keys[FIDFD_VERBS_SGES];
	u32 count;
	struct ib_sge sges[FIDFD_VERBS_SGES];
};

struct fidfd_sgl *fidfd_sgl_alloc(void);
int fidfd_sgl_map(struct fidfd_registrar *reg, struct fidfd_sgl *sgl,
		  bool exposed);
bool fidfd_sgl_free(struct fidfd_registrar *reg, struct fidfd_sgl *sgl,
		    struct fidfd_teardown *qp, void *copy);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How the transports record hardware errors, for RC and UD alike. */
#ifndef FIDFD_XPRT_RDMA_ERRORS_H
#define FIDFD_XPRT_RDMA_ERRORS_H

#include <rdma/rdma_cm.h>

#include "xprt/errors.h"

void fidfd_hw_note_wc(struct fidfd_hw_errors *errors, const struct ib_wc *wc);
bool fidfd_hw_note_async(struct fidfd_hw_errors *errors,
			 const struct ib_event *event);
void fidfd_hw_note_cm(struct fidfd_hw_errors *errors,
		      const struct rdma_cm_id *id,
		      const struct rdma_cm_event *event);
struct fidfd_hw_error fidfd_hw_explain(const struct fidfd_xprt *xprt,
				       const struct fidfd_hw_errors *errors,
				       int err);

void fidfd_path_wc_failed(struct fidfd_path *path, const struct ib_wc *wc);
void fidfd_path_async_event(struct ib_event *event, void *context);

#endif

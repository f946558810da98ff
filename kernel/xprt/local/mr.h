/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A local path's large transfers. */
#ifndef FIDFD_XPRT_LOCAL_MR_H
#define FIDFD_XPRT_LOCAL_MR_H

#include "xprt/local/path.h"

struct fidfd_mr *fidfd_local_mr_export(struct fidfd_path *path,
				       const struct fidfd_span *span);
struct fidfd_mr *fidfd_local_mr_transfer(struct fidfd_path *path,
					 struct fidfd_span *span,
					 u64 remote_addr, u32 rkey);
bool fidfd_local_mr_put(struct fidfd_path *path, struct fidfd_mr *mr);
void fidfd_local_mrs_end(struct fidfd_local_path *lp);

#endif

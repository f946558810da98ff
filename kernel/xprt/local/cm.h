/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Connecting, accepting and rejecting local paths. */
#ifndef FIDFD_XPRT_LOCAL_CM_H
#define FIDFD_XPRT_LOCAL_CM_H

#include "xprt/local/path.h"

struct fidfd_path *fidfd_local_connect(struct fidfd_xprt *xprt,
				       const struct fidfd_addr *from,
				       const struct fidfd_addr *to,
				       const struct fidfd_private_data *pdata);
void fidfd_local_accept(struct fidfd_path *path, struct fidfd_xprt *xprt,
			const struct fidfd_private_data *answer);
void fidfd_local_reject(struct fidfd_path *path,
			enum fidfd_reject_reason reason, const void *data,
			u8 len);
bool fidfd_local_answered(struct fidfd_path *path);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Putting off a disconnect that would harm its device. */
#ifndef FIDFD_XPRT_RDMA_DISCONNECT_H
#define FIDFD_XPRT_RDMA_DISCONNECT_H

#include <linux/types.h>

struct rdma_cm_id;

bool fidfd_disconnect_later(struct rdma_cm_id *id);
void fidfd_disconnects_exit(void);

#endif

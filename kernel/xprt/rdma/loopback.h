/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A QP that is connected to itself, for work requests that reach no peer. */
#ifndef FIDFD_XPRT_RDMA_LOOPBACK_H
#define FIDFD_XPRT_RDMA_LOOPBACK_H

#include <rdma/ib_verbs.h>

struct fidfd_loopback;
struct net;

struct fidfd_loopback *fidfd_loopback_create(struct ib_pd *pd, struct net *net);
void fidfd_loopback_destroy(struct fidfd_loopback *lb);
int fidfd_loopback_run(struct fidfd_loopback *lb, struct ib_send_wr *wr);

#endif

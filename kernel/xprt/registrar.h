/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What a domain registers with its device for longer than one transfer: its pinned
 * regions, and the buffers of its verbs endpoints. rdma/registrar.c and
 * rdma/region.c define all of this.
 */
#ifndef FIDFD_XPRT_REGISTRAR_H
#define FIDFD_XPRT_REGISTRAR_H

#include <linux/types.h>

struct fidfd_domain;
struct fidfd_registrar;

int fidfd_registrar_create(struct fidfd_domain *domain);
void fidfd_registrar_destroy(struct fidfd_registrar *reg);

int fidfd_registrar_pin(struct fidfd_registrar *reg, u64 addr, u64 len,
			u32 access, u32 *rkey);
void fidfd_registrar_unpin(struct fidfd_registrar *reg, u32 rkey);
void fidfd_registrar_close(struct fidfd_registrar *reg);
u32 fidfd_registrar_regions(const struct fidfd_registrar *reg);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What registrar.c offers the RC transport, beyond xprt/registrar.h. */
#ifndef FIDFD_XPRT_RDMA_REGISTRAR_H
#define FIDFD_XPRT_RDMA_REGISTRAR_H

#include <rdma/ib_verbs.h>

#include "mm/memory.h"
#include "xprt/registrar.h"

struct fidfd_loopback;

/**
 * struct fidfd_registrar - a domain's own PD, and the MRs in it
 * @domain: the domain
 * @ibdev: its device; valid for one of @users
 * @device: and that device's index
 * @page_size: of a fast registration
 * @key_size: the most bytes that one can cover; whole chunks
 * @max_sge: in a work request of the verbs protocol
 * @users: the domain until it is @closed, the transport contexts that share @pd,
 *	and whoever is pinning a region. Each holds the device.
 * @unpinning: held to take regions from the device, so that whoever finds a region
 *	gone knows that the device has let go of it. Taken before @lock.
 * @lock: guards the rest, and is held across firmware commands
 * @closed: it takes no more regions
 * @pd: allocated on demand
 * @loopback: likewise
 * @regions: the struct fidfd_sgl of each pinned region, by rkey
 * @region_count: how many; also read without the lock
 * @keys: MRs in all
 * @spare: invalid ones that have had remote rights; the next to be used first
 * @spare_count: how many
 * @busy: those of local buffers that are in use, newest first
 * @idle: those that are not, and are still valid; likewise
 * @idle_count: how many
 */
struct fidfd_registrar {
	struct fidfd_domain *domain;
	struct ib_device *ibdev;
	u32 device;
	u32 page_size;
	u32 key_size;
	u32 max_sge;
	refcount_t users;
	struct mutex unpinning; /* see above */
	struct mutex lock; /* see above */
	bool closed;
	struct ib_pd *pd;
	struct fidfd_loopback *loopback;
	struct xarray regions;
	u32 region_count;
	u32 keys;
	struct list_head spare;
	u32 spare_count;
	struct list_head busy;
	struct list_head idle;
	u32 idle_count;
};

/* The most pages that a chunk of its buffers may span. */
static inline u32 fidfd_registrar_pages(const struct fidfd_registrar *reg)
{
	return PFN_DOWN(min_t(u32, reg->key_size, FIDFD_MAX_CHUNK));
}

/* The caller holds the device until fidfd_registrar_put(). */
static inline bool fidfd_registrar_get(struct fidfd_registrar *reg)
{
	return refcount_inc_not_zero(&reg->users);
}

void fidfd_registrar_put(struct fidfd_registrar *reg);
struct ib_pd *fidfd_registrar_pd(struct fidfd_registrar *reg);

#endif

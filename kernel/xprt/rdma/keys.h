/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The MRs of a registrar. All of this needs its lock, unless it says otherwise. */
#ifndef FIDFD_XPRT_RDMA_KEYS_H
#define FIDFD_XPRT_RDMA_KEYS_H

#include "xprt/rdma/registrar.h"

/**
 * struct fidfd_key - an MR of a registrar
 * @node: in one of the registrar's lists, or empty while it is @exposed
 * @ibmr: the MR
 * @pages: how many it has room for; 0 if the driver has pinned its memory
 * @turns: registrations since it last rested
 * @valid: it must be invalidated before it is registered again
 * @exposed: it has remote rights
 * @users: of one that has none: the buffers that it serves
 * @count: length of @chunks
 * @chunks: a record of what that covers, if it can serve again; not pinned
 */
struct fidfd_key {
	struct list_head node;
	struct ib_mr *ibmr;
	u32 pages;
	u32 turns;
	bool valid;
	bool exposed;
	u32 users;
	u32 count;
	struct fidfd_chunk *chunks;
};

struct fidfd_key *fidfd_key_alloc(struct fidfd_registrar *reg);
struct fidfd_key *fidfd_key_expose(struct fidfd_registrar *reg,
				   const struct fidfd_chunk *chunks, u32 count,
				   int access, bool region);
struct fidfd_key *fidfd_key_find(struct fidfd_registrar *reg,
				 const struct fidfd_chunk *chunks, u32 count);
struct fidfd_key *fidfd_key_local(struct fidfd_registrar *reg,
				  const struct fidfd_chunk *chunks, u32 count);
bool fidfd_key_put(struct fidfd_registrar *reg, struct fidfd_key *key);
int fidfd_key_destroy(struct ib_device *ibdev, void *object);
void fidfd_keys_exit(struct fidfd_registrar *reg);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The table of peers that have looked a UD QP up. */
#ifndef FIDFD_XPRT_UD_SENDERS_H
#define FIDFD_XPRT_UD_SENDERS_H

#include <linux/rbtree.h>
#include <rdma/rdma_cm.h>

#include "xprt/wire.h"

/* A QP as its peers address it. No QP of ours has the number zero. */
struct fidfd_ud_id {
	u32 qpn;
	u32 qkey;
};

/* A datagram's sender, as its network headers give it. */
struct fidfd_origin {
	union ib_gid port; /* a GID, or else a LID in the last bytes */
	u32 qpn;
};

static inline union ib_gid fidfd_lid_as_gid(u32 lid)
{
	return (union ib_gid){ .global.interface_id = cpu_to_be64(lid) };
}

/**
 * struct fidfd_senders - the names of the peers that have looked a QP up
 * @lock: guards all the rest, against the listener's handler
 * @self: the QP that lookups are answered with; zero while there is none
 * @tree: the senders, by origin
 * @lru: the same, longest silent first
 * @unreported: those that fidfd_senders_next() has not returned yet
 * @count: senders in @tree
 */
struct fidfd_senders {
	spinlock_t lock; /* see above */
	struct fidfd_ud_id self;
	struct rb_root tree;
	struct list_head lru;
	struct list_head unreported;
	u32 count;
};

enum fidfd_reject_reason
fidfd_senders_admit(struct fidfd_senders *senders, struct rdma_cm_id *id,
		    const struct rdma_conn_param *request,
		    struct fidfd_private_data *pdata, struct fidfd_ud_id *self);
void fidfd_senders_name(struct fidfd_senders *senders,
			const struct fidfd_origin *origin,
			struct fidfd_addr *name);
bool fidfd_senders_next(struct fidfd_senders *senders, struct fidfd_addr *name,
			struct fidfd_ud_id *id);
void fidfd_senders_set_self(struct fidfd_senders *senders,
			    struct fidfd_ud_id self);
void fidfd_senders_init(struct fidfd_senders *senders);
void fidfd_senders_destroy(struct fidfd_senders *senders);

#endif

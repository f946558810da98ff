/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Finding a peer's UD QP by its name. */
#ifndef FIDFD_XPRT_UD_LOOKUP_H
#define FIDFD_XPRT_UD_LOOKUP_H

#include "xprt/datagram.h"
#include "xprt/ud/senders.h"

/**
 * struct fidfd_ud_dest - how to send to a peer's QP
 * @dest: the public part
 * @ah: the address handle, on the context's PD
 * @peer: that QP
 * @mtu: the most bytes in a datagram, including any prefix
 * @prefixed: datagrams to it begin with a struct fidfd_ud_prefix
 * @refs: its user's, and one for each send in flight; under the progress lock
 */
struct fidfd_ud_dest {
	struct fidfd_dest dest;
	struct ib_ah *ah;
	struct fidfd_ud_id peer;
	u32 mtu;
	bool prefixed;
	u32 refs;
};

static inline struct fidfd_ud_dest *to_ud_dest(struct fidfd_dest *dest)
{
	return container_of(dest, struct fidfd_ud_dest, dest);
}

static inline u64 fidfd_ud_id_pack(struct fidfd_ud_id id)
{
	return (u64)id.qpn << 32 | id.qkey;
}

void fidfd_lookup_end(struct fidfd_lookup *head);
struct fidfd_lookup *fidfd_lookup_start(struct fidfd_xprt *xprt,
					const struct fidfd_addr *to,
					struct fidfd_work *work);
struct fidfd_dest *fidfd_lookup_result(struct fidfd_lookup *head);
void fidfd_dest_put(struct fidfd_dest *head);

#endif

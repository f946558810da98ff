/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Finding a peer's UD QP by its name. */
#ifndef FIDFD_XPRT_UD_LOOKUP_H
#define FIDFD_XPRT_UD_LOOKUP_H

#include "xprt/datagram.h"
#include "xprt/ud/senders.h"

/**
 * struct fidfd_dest - how to send to a peer's QP
 * @ah: the address handle, on the context's PD
 * @peer: that QP
 * @mtu: the most bytes in a datagram, including any prefix
 * @prefixed: datagrams to it begin with a struct fidfd_ud_prefix
 * @refs: its user's, and one for each send in flight; under the progress lock
 */
struct fidfd_dest {
	struct ib_ah *ah;
	struct fidfd_ud_id peer;
	u32 mtu;
	bool prefixed;
	u32 refs;
};

void fidfd_lookup_end(struct fidfd_lookup *lookup);
struct fidfd_lookup *fidfd_lookup_start(struct fidfd_xprt *xprt,
					const struct fidfd_addr *to,
					struct fidfd_work *work);
struct fidfd_dest *fidfd_lookup_result(struct fidfd_lookup *lookup);
void fidfd_dest_put(struct fidfd_dest *dest);

#endif

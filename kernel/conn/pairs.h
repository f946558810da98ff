/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Between which two addresses a connection tries for its next path. */
#ifndef FIDFD_CONN_PAIRS_H
#define FIDFD_CONN_PAIRS_H

#include "conn/wire.h"
#include "xprt/xprt.h"

/* Each side has the address of the connection's first path, and then its rails. */
#define FIDFD_SIDE_ADDRS (1 + FIDFD_MAX_RAILS)
#define FIDFD_PAIRS (FIDFD_SIDE_ADDRS * FIDFD_SIDE_ADDRS)

/* One of our addresses and one of the peer's, and the context that has ours. */
struct fidfd_pair {
	struct fidfd_xprt *xprt;
	struct fidfd_addr local;
	struct fidfd_addr peer;
};

/**
 * struct fidfd_pairs - the ways between the two sides of a connection
 * @first: its first path
 * @last: the path that it has, or had last
 * @peer_rails: the peer's other addresses, or NULL
 * @peer_count: how many
 * @tried: the pairs that this round has tried
 * @refused: a bit for each address of the peer's that has refused in this round
 */
struct fidfd_pairs {
	struct fidfd_path_report first;
	struct fidfd_path_report last;
	struct in6_addr *peer_rails;
	u32 peer_count;
	DECLARE_BITMAP(tried, FIDFD_PAIRS);
	u32 refused;
};

struct fidfd_path_report fidfd_path_describe(const struct fidfd_path *path);
u32 fidfd_pairs_write_rails(const struct fidfd_pairs *pairs,
			    const struct fidfd_domain *domain, void *to);
int fidfd_pairs_read_rails(struct fidfd_pairs *pairs, const void *from,
			   u32 len);
void fidfd_pairs_new_round(struct fidfd_pairs *pairs);
bool fidfd_pairs_next(struct fidfd_pairs *pairs, struct fidfd_xprt *xprts,
		      struct fidfd_pair *pair);
bool fidfd_pairs_better(struct fidfd_pairs *pairs, struct fidfd_xprt *xprts,
			struct fidfd_pair *pair);
bool fidfd_pairs_rail(const struct fidfd_pairs *pairs,
		      const struct fidfd_rails *rails, u32 i,
		      struct fidfd_pair *pair);
bool fidfd_pairs_refused(struct fidfd_pairs *pairs,
			 const struct fidfd_addr *peer);

#endif

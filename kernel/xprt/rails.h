/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A domain's rails: the addresses to which its connections may move. */
#ifndef FIDFD_XPRT_RAILS_H
#define FIDFD_XPRT_RAILS_H

#include "core/domain.h"

/**
 * struct fidfd_rail - one address of this node, on a port of some device
 * @addr: the address, with no port
 * @distance: from its device to the CPUs of the domain, as in node_distance()
 */
struct fidfd_rail {
	struct fidfd_addr addr;
	int distance;
};

/* Nothing here changes once the domain exists. */
struct fidfd_rails {
	u32 count;
	struct fidfd_rail at[FIDFD_MAX_RAILS];
};

int fidfd_rails_create(struct fidfd_domain *domain,
		       const struct fidfd_domain_create *cmd);
const struct fidfd_rail *fidfd_rails_find(const struct fidfd_rails *set,
					  const struct fidfd_addr *addr);
bool fidfd_rails_alike(const struct fidfd_domain *domain,
		       const struct fidfd_addr *a, const struct fidfd_addr *b);
void fidfd_rails_show(const struct fidfd_domain *domain,
		      struct fidfd_report *r);

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <fcntl.h>

#include "world.h"

enum kind world_parent(enum kind kind)
{
	return kind >= CQ ? DOMAIN : FABRIC;
}

long world_create(const struct world *world, enum kind kind)
{
	int parent = world->fd[world_parent(kind)];

	switch (kind) {
	case DOMAIN:
		return domain_open(parent, &world->node.addr);
	case EQ:
		return CALL(parent, FIDFD_EQ_CREATE, fidfd_eq_create,
			    .flags = FIDFD_EQ_WRITABLE);
	case WAITSET:
		return plain(parent, FIDFD_WAITSET_CREATE);
	case PEP:
		return CALL(parent, FIDFD_PEP_CREATE, fidfd_pep_create,
			    .flags = pep_flags(world->node.local));
	case CQ:
		return CALL(parent, FIDFD_CQ_CREATE, fidfd_cq_create,
			    .entries = 128);
	case CNTR:
		return plain(parent, FIDFD_CNTR_CREATE);
	case POLLSET:
		return plain(parent, FIDFD_POLLSET_CREATE);
	case EP:
		return CALL(parent, FIDFD_EP_CREATE, fidfd_ep_create,
			    .type = FIDFD_EP_MSG, .parent_fd = -1);
	default:
		return fidfd_open();
	}
}

void world_open(struct world *world)
{
	raw_node_open(&world->node);
	world->fd[FABRIC] = world->node.fabric;
	world->fd[DOMAIN] = world->node.domain;
	for (enum kind kind = EQ; kind < KINDS; kind++)
		world->fd[kind] = must(world_create(world, kind));
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* One fd of every kind, none of them bound to another. */
#ifndef FIDFD_TEST_WORLD_H
#define FIDFD_TEST_WORLD_H

#include "raw.h"

/* Each comes after its parent. */
enum kind {
	FABRIC,
	DOMAIN,
	EQ,
	WAITSET,
	PEP,
	CQ,
	CNTR,
	POLLSET,
	EP,
	KINDS
};

struct world {
	struct raw_node node;
	int fd[KINDS];
};

enum kind world_parent(enum kind kind);
long world_create(const struct world *world, enum kind kind); /* one more */
void world_open(struct world *world);

#endif

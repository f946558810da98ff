/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the datagram suites share. */
#ifndef FIDFD_TEST_DGRAM_H
#define FIDFD_TEST_DGRAM_H

#include "pair.h"
#include "tagged.h"

static inline bool device_has_ud(void)
{
	return strcmp(test_env("DRIVER"), "siw");
}

static inline size_t mtu_of(struct node *node)
{
	node_open(node);
	return node->info->ep_attr->max_msg_size;
}

/* clang-format off */

/* Three nodes. If a test leaves a's endpoint open, that must have been used. */
#define DGRAM_FIXTURE(name)						\
	FIXTURE(name) { struct node a, b, c; };				\
	FIXTURE_SETUP(name)						\
	{								\
		if (!device_has_ud())					\
			SKIP(return, "the device has no datagrams");	\
		node_init(A, FI_EP_DGRAM, FI_MSG | FI_SOURCE);		\
		node_init(B, FI_EP_DGRAM, FI_MSG | FI_SOURCE);		\
		node_init(C, FI_EP_DGRAM, FI_MSG | FI_SOURCE);		\
	}								\
	FIXTURE_TEARDOWN(name)						\
	{								\
		if (self->a.ep && !_metadata->exit_code)		\
			expect_traffic(A);				\
		node_close(A);						\
		node_close(B);						\
		node_close(C);						\
	}

#define A (&self->a)
#define B (&self->b)
#define C (&self->c)

/* clang-format on */

#endif

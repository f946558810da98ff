/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Fixtures of two nodes, which the test may configure before it opens them. */
#ifndef FIDFD_TEST_PAIR_H
#define FIDFD_TEST_PAIR_H

#include "harness.h"
#include "node.h"

/* Lengths that are copied through frames, and that go by rendezvous. */
#define SMALL 100
#define LARGE (132 * KiB)

static inline void pair_selectively(struct node *from, struct node *to)
{
	from->tx_bind = FI_SELECTIVE_COMPLETION;
	to->rx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(from, to);
}

/* clang-format off */

/* If a test leaves a's endpoint open, that must have carried traffic. */
#define PAIR_FIXTURE(name)						\
	FIXTURE(name) { struct node a, b; };				\
	FIXTURE_VARIANT(name) { enum fi_ep_type type; uint64_t caps; };	\
	FIXTURE_SETUP(name)						\
	{								\
		node_init(&self->a, variant->type, variant->caps);	\
		node_init(&self->b, variant->type, variant->caps);	\
	}								\
	FIXTURE_TEARDOWN(name)						\
	{								\
		if (self->a.ep && !_metadata->exit_code)		\
			expect_traffic(&self->a);			\
		node_close(&self->a);					\
		node_close(&self->b);					\
	}

#define MSG_FIXTURE(name)						\
	PAIR_FIXTURE(name)						\
	FIXTURE_VARIANT_ADD(name, msg) { FI_EP_MSG, FI_MSG }

#define MSG_AND_RDM_FIXTURE(name)					\
	MSG_FIXTURE(name);						\
	FIXTURE_VARIANT_ADD(name, rdm) { FI_EP_RDM, FI_MSG }

#define TAGGED_FIXTURE(name, more_caps)					\
	PAIR_FIXTURE(name)						\
	FIXTURE_VARIANT_ADD(name, msg)					\
	{ FI_EP_MSG, FI_MSG | FI_TAGGED | (more_caps) };		\
	FIXTURE_VARIANT_ADD(name, rdm)					\
	{ FI_EP_RDM, FI_MSG | FI_TAGGED | (more_caps) }

/* Three RDM nodes; a must have carried traffic, as above. */
#define TRIO_FIXTURE(name, caps)					\
	FIXTURE(name) { struct node a, b, c; };				\
	FIXTURE_SETUP(name)						\
	{								\
		node_init(&self->a, FI_EP_RDM, caps);			\
		node_init(&self->b, FI_EP_RDM, caps);			\
		node_init(&self->c, FI_EP_RDM, caps);			\
	}								\
	FIXTURE_TEARDOWN(name)						\
	{								\
		if (self->a.ep && !_metadata->exit_code)		\
			expect_traffic(&self->a);			\
		node_close(&self->a);					\
		node_close(&self->b);					\
		node_close(&self->c);					\
	}

/* For use with dgram.h. Three nodes; a must have carried traffic, as above. */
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

/* For use with region.h. The origin must have carried traffic, as above. */
#define RMA_FIXTURE(name)						\
	FIXTURE(name) { struct node target, origin; };			\
	FIXTURE_VARIANT(name) { enum fi_ep_type type; };		\
	FIXTURE_SETUP(name)						\
	{								\
		node_init(&self->target, variant->type, RMA_CAPS);	\
		node_init(&self->origin, variant->type, RMA_CAPS);	\
	}								\
	FIXTURE_TEARDOWN(name)						\
	{								\
		if (self->origin.ep && !_metadata->exit_code)		\
			expect_traffic(&self->origin);			\
		regions_close();					\
		node_close(&self->origin);				\
		node_close(&self->target);				\
	}								\
	FIXTURE_VARIANT_ADD(name, rdm) { FI_EP_RDM }

#define RMA_FIXTURE_BOTH(name)						\
	RMA_FIXTURE(name);						\
	FIXTURE_VARIANT_ADD(name, msg) { FI_EP_MSG }

#define TARGET (&self->target)
#define ORIGIN (&self->origin)

/* clang-format on */

#endif

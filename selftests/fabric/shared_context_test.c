// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Shared transmit and receive contexts. */
#include "pair.h"
#include "tagged.h"

#define SHARERS 3

/*
 * Each sharer has CQs of its own on the owner's domain, and one remote node.
 * @receiver stands for the shared receive context.
 */
FIXTURE(shared)
{
	struct node owner, receiver;
	struct node sharers[SHARERS], remotes[SHARERS];
	struct fid_stx *stx;
};

FIXTURE_VARIANT(shared)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(shared, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(shared, rdm) { FI_EP_RDM };
/* clang-format on */

static void open_sharer(struct node *sharer, const struct node *owner)
{
	*sharer = *owner;
	CHECK_EQ(0, fi_cq_open(owner->domain, &sharer->tx_attr, &sharer->tx_cq,
			       NULL));
	CHECK_EQ(0, fi_cq_open(owner->domain, &sharer->rx_attr, &sharer->rx_cq,
			       NULL));
}

static void close_sharer(struct node *sharer)
{
	if (!sharer->rx_cq)
		return;
	node_close_ep(sharer);
	CHECK_EQ(0, fi_close(&sharer->tx_cq->fid));
	CHECK_EQ(0, fi_close(&sharer->rx_cq->fid));
	*sharer = (struct node){};
}

FIXTURE_SETUP(shared)
{
	struct node *owner = &self->owner;

	node_init(owner, variant->type, FI_MSG | FI_TAGGED);
	owner->hints->ep_attr->tx_ctx_cnt = FI_SHARED_CONTEXT;
	owner->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node_open(owner);
	ASSERT_EQ(0, fi_stx_context(owner->domain, owner->info->tx_attr,
				    &self->stx, NULL));
	ASSERT_EQ(0, fi_srx_context(owner->domain, owner->info->rx_attr,
				    &self->receiver.ep, NULL));
	self->receiver.peer = FI_ADDR_UNSPEC;
	node_bind(owner, &self->stx->fid, 0);
	node_bind(owner, &self->receiver.ep->fid, 0);

	for (int i = 0; i < SHARERS; i++) {
		open_sharer(&self->sharers[i], owner);
		node_init(&self->remotes[i], variant->type, FI_MSG | FI_TAGGED);
		node_pair(&self->remotes[i], &self->sharers[i]);
	}
}

FIXTURE_TEARDOWN(shared)
{
	for (int i = 0; i < SHARERS; i++) {
		close_sharer(&self->sharers[i]);
		node_close(&self->remotes[i]);
	}
	node_close_ep(&self->receiver);
	EXPECT_EQ(0, fi_close(&self->stx->fid));
	node_close(&self->owner);
}

/* The shared context takes the receive, and the sharer's CQ reports it. */
static void receive_via(struct node *receiver, struct node *sharer,
			uint64_t tag, size_t len)
{
	receiver->rx_cq = sharer->rx_cq;
	tagged_receive(receiver, tag, 0, len);
	node_expect_traffic(sharer);
}

TEST_F(shared, one_list_of_receives_serves_every_endpoint)
{
	char *in[SHARERS];

	for (int i = 0; i < SHARERS; i++) {
		in[i] = buffer_alloc(LARGE);
		post_recv(&self->receiver, in[i], LARGE, in[i]);
	}
	for (int i = 0; i < SHARERS; i++) {
		int via = SHARERS - 1 - i;
		size_t len = i % 2 ? LARGE : 10;

		post_send(&self->remotes[via], pattern_alloc(len, i), len,
			  CTX(1));
		EXPECT_EQ(len,
			  expect_done(self->sharers[via].rx_cq, in[i]).len);
		EXPECT_TRUE(pattern_matches(in[i], len, i));
		expect_traffic(&self->sharers[via]);
	}
}

TEST_F(shared, held_messages_of_every_endpoint_are_matched)
{
	for (int i = 0; i < SHARERS; i++) {
		tagged_send(&self->remotes[i], 10 + i, LARGE);
		ASSERT_EQ(0, tsend_flags(&self->remotes[i],
					 pattern_alloc(8, 20 + i), 8, 20 + i,
					 CTX(1), FI_DELIVERY_COMPLETE));
		expect_done(self->remotes[i].tx_cq, CTX(1));
	}
	for (int i = SHARERS - 1; i >= 0; i--) {
		struct node *sharer = &self->sharers[i];

		TRACED(receive_via(&self->receiver, sharer, 20 + i, 8));
		TRACED(receive_via(&self->receiver, sharer, 10 + i, LARGE));
		expect_done(self->remotes[i].tx_cq, CTX(10 + i));
	}
}

TEST_F(shared, sends_complete_at_the_endpoint_that_made_them)
{
	for (int i = 0; i < SHARERS; i++)
		tagged_send(&self->sharers[i], 1 + i, LARGE);
	for (int i = SHARERS - 1; i >= 0; i--) {
		expect_next_tagged(&self->remotes[i], 1 + i, LARGE);
		expect_done(self->sharers[i].tx_cq, CTX(1 + i));
		expect_traffic(&self->sharers[i]);
	}
}

TEST_F(shared, the_others_are_served_when_one_closes)
{
	post_trecv(&self->receiver, NULL, 0, 1, CTX(1));
	tagged_send(&self->remotes[0], 2, LARGE);
	tagged_send(&self->sharers[0], 3, LARGE);
	wait_until_held(&self->remotes[0], 1);
	close_sharer(&self->sharers[0]);
	expect_error(self->remotes[0].tx_cq, CTX(2), ANY_ERROR);

	tagged_send(&self->remotes[1], 1, 0);
	expect_done(self->sharers[1].rx_cq, CTX(1));
	tagged_send(&self->remotes[2], 2, 8);
	TRACED(receive_via(&self->receiver, &self->sharers[2], 2, 8));
	tagged_send(&self->sharers[1], 4, LARGE);
	expect_tagged(&self->remotes[1], 4, LARGE);
}

TEST_F(shared, each_endpoint_keeps_the_contexts_busy)
{
	struct node *last = &self->sharers[SHARERS - 1];

	for (int i = 0; i < SHARERS - 1; i++)
		close_sharer(&self->sharers[i]);
	EXPECT_EQ(-FI_EBUSY, fi_close(&self->stx->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&self->receiver.ep->fid));
	tagged_send(&self->remotes[SHARERS - 1], 1, 8);
	TRACED(receive_via(&self->receiver, last, 1, 8));

	/* A receive that is still posted goes with its context. */
	post_trecv(&self->receiver, NULL, 0, 2, CTX(2));
}

TEST(a_shared_context_keeps_its_domain_busy)
{
	struct fid_domain *domain;
	struct fid_stx *stx;
	struct fid_ep *srx;
	struct node node;

	node_init(&node, FI_EP_RDM, FI_MSG);
	node_open(&node);
	ASSERT_EQ(0, fi_domain(node.fabric, node.info, &domain, NULL));
	ASSERT_EQ(0, fi_stx_context(domain, NULL, &stx, NULL));
	EXPECT_EQ(-FI_EBUSY, fi_close(&domain->fid));
	ASSERT_EQ(0, fi_srx_context(domain, NULL, &srx, NULL));

	/* An endpoint of another domain cannot use it. */
	node_make_ep(&node, NULL);
	EXPECT_EQ(-FI_EINVAL, fi_ep_bind(node.ep, &srx->fid, 0));

	EXPECT_EQ(0, fi_close(&stx->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&domain->fid));
	EXPECT_EQ(0, fi_close(&srx->fid));
	EXPECT_EQ(0, fi_close(&domain->fid));
	node_close(&node);
}

TEST(another_providers_receives_are_refused)
{
	struct fi_rx_attr attr = { .op_flags = FI_PEER };
	struct fid_ep *srx;
	struct node node;

	node_init(&node, FI_EP_RDM, FI_MSG);
	node_open(&node);
	EXPECT_EQ(-FI_ENOSYS, fi_srx_context(node.domain, &attr, &srx, NULL));
	node_close(&node);
}

TEST_HARNESS_MAIN

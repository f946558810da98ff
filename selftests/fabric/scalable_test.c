// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Scalable endpoints and their contexts. */
#include "pair.h"
#include "source.h"
#include "tagged.h"

#define CONTEXTS 3
#define CONTEXT_BITS 2

/* The node's endpoint is the parent. Each context has a CQ and a counter. */
struct scalable {
	struct node node;
	struct context {
		struct node node;
		struct fid_cq *cq;
		struct fid_cntr *cntr;
	} tx[CONTEXTS], rx[CONTEXTS];
};

static void open_context(struct context *context, struct node *parent,
			 int index, uint64_t direction)
{
	struct fi_cntr_attr attr = {};
	struct fid_ep *ep;

	if (direction == FI_SEND)
		CHECK_EQ(0, fi_tx_context(parent->ep, index, NULL, &ep, NULL));
	else
		CHECK_EQ(0, fi_rx_context(parent->ep, index, NULL, &ep, NULL));
	CHECK_EQ(0, fi_cq_open(parent->domain, &parent->tx_attr, &context->cq,
			       NULL));
	CHECK_EQ(0, fi_cntr_open(parent->domain, &attr, &context->cntr, NULL));
	CHECK_EQ(0, fi_ep_bind(ep, &context->cq->fid, direction));
	CHECK_EQ(0, fi_ep_bind(ep, &context->cntr->fid, direction));
	context->node = (struct node){ .ep = ep,
				       .tx_cq = context->cq,
				       .rx_cq = context->cq,
				       .peer = FI_ADDR_UNSPEC };
}

static void close_context(struct context *context)
{
	if (!context->node.ep)
		return;
	node_close_ep(&context->node);
	CHECK_EQ(0, fi_close(&context->cq->fid));
	CHECK_EQ(0, fi_close(&context->cntr->fid));
}

/* Programs enable the parent before its contexts, or after them. */
static void open_scalable(struct scalable *sep, bool parent_first)
{
	struct node *node = &sep->node;

	node_init(node, FI_EP_RDM,
		  FI_TAGGED | FI_NAMED_RX_CTX | FI_DIRECTED_RECV);
	node->hints->ep_attr->tx_ctx_cnt = CONTEXTS;
	node->hints->ep_attr->rx_ctx_cnt = CONTEXTS;
	node->av_attr.rx_ctx_bits = CONTEXT_BITS;
	node_open(node);
	CHECK_EQ(0, fi_scalable_ep(node->domain, node->info, &node->ep, NULL));
	for (int i = 0; i < CONTEXTS; i++) {
		open_context(&sep->tx[i], node, i, FI_SEND);
		open_context(&sep->rx[i], node, i, FI_RECV);
	}
	CHECK_EQ(0, fi_scalable_ep_bind(node->ep, &node->av->fid, 0));

	if (parent_first)
		node_enable(node);
	for (int i = 0; i < CONTEXTS; i++) {
		node_enable(&sep->tx[i].node);
		node_enable(&sep->rx[i].node);
	}
	if (!parent_first)
		node_enable(node);
}

static void close_scalable(struct scalable *sep)
{
	for (int i = 0; i < CONTEXTS; i++) {
		close_context(&sep->tx[i]);
		close_context(&sep->rx[i]);
	}
	node_close(&sep->node);
}

/* Transmit context @tx, aimed at the peer's receive context @rx. */
static struct node *route(struct scalable *sep, int tx, int rx)
{
	sep->tx[tx].node.peer = fi_rx_addr(sep->node.peer, rx, CONTEXT_BITS);
	return &sep->tx[tx].node;
}

static void pass_message(struct scalable *from, int tx, struct scalable *to,
			 int rx, size_t len)
{
	uint64_t tag = 1 + tx * CONTEXTS + rx;

	tagged_send(route(from, tx, rx), tag, len);
	tagged_receive(&to->rx[rx].node, tag, ANY_TAG, len);
	cq_expect(from->tx[tx].cq, CTX(tag), 0);
	node_expect_traffic(&to->rx[rx].node);
}

FIXTURE(scalable)
{
	struct scalable a, b;
};

FIXTURE_SETUP(scalable)
{
	open_scalable(&self->a, true);
	open_scalable(&self->b, false);
	node_pair(&self->a.node, &self->b.node);
}

FIXTURE_TEARDOWN(scalable)
{
	close_scalable(&self->a);
	close_scalable(&self->b);
}

TEST_F(scalable, every_context_reaches_every_other)
{
	for (int i = 0; i < CONTEXTS * CONTEXTS; i++) {
		int tx = i / CONTEXTS, rx = i % CONTEXTS;

		TRACED(pass_message(&self->a, tx, &self->b, rx, SMALL));
		TRACED(pass_message(&self->b, tx, &self->a, rx, LARGE));
	}
	for (int i = 0; i < CONTEXTS; i++) {
		WAIT_UNTIL(fi_cntr_read(self->a.tx[i].cntr) == CONTEXTS);
		WAIT_UNTIL(fi_cntr_read(self->a.rx[i].cntr) == CONTEXTS);
	}
}

TEST_F(scalable, receive_contexts_match_apart)
{
	post_trecv(&self->b.rx[0].node, NULL, 0, 1, CTX(1));
	tagged_send(route(&self->a, 0, 1), 1, SMALL);
	wait_until_held(&self->b.rx[1].node, 1);
	expect_no_completion(self->b.rx[0].cq);
	expect_tagged(&self->b.rx[1].node, 1, SMALL);
}

TEST_F(scalable, all_transmit_contexts_have_the_parents_address)
{
	struct node *rx = &self->b.rx[2].node;

	rx->peer = self->b.node.peer;
	for (int tx = 0; tx < CONTEXTS; tx++)
		TRACED(pass_message(&self->a, tx, &self->b, 2, SMALL));
}

TEST_F(scalable, talks_with_a_plain_endpoint)
{
	struct node plain;

	node_init(&plain, FI_EP_RDM, FI_TAGGED | FI_NAMED_RX_CTX);
	plain.av_attr.rx_ctx_bits = CONTEXT_BITS;
	node_pair(&self->a.node, &plain);
	tagged_send(route(&self->a, 1, 0), 1, LARGE);
	expect_tagged(&plain, 1, LARGE);

	plain.peer = fi_rx_addr(plain.peer, 2, CONTEXT_BITS);
	tagged_send(&plain, 2, LARGE);
	expect_tagged(&self->a.rx[2].node, 2, LARGE);
	expect_traffic(&plain);
	node_close(&plain);
}

TEST_F(scalable, a_context_that_does_not_exist_fails_the_send)
{
	tagged_send(route(&self->a, 0, CONTEXTS), 1, SMALL);
	expect_error(self->a.tx[0].cq, CTX(1), ANY_ERROR);
	TRACED(pass_message(&self->a, 0, &self->b, 0, SMALL));
}

TEST_F(scalable, an_index_is_opened_once)
{
	static const int bad[] = { -1, 0, CONTEXTS };
	struct fid_ep *parent = self->a.node.ep, *ep = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_GT(0, fi_tx_context(parent, bad[i], NULL, &ep, NULL));
		EXPECT_GT(0, fi_rx_context(parent, bad[i], NULL, &ep, NULL));
	}
	EXPECT_EQ(NULL, ep);
	TRACED(pass_message(&self->a, 0, &self->b, 0, 0));
}

TEST_F(scalable, closing_a_context_frees_its_queues_and_spares_the_others)
{
	struct scalable *a = &self->a, *b = &self->b;

	TRACED(pass_message(a, 0, b, 0, SMALL));
	tagged_send(route(a, 1, 0), 1, LARGE);
	wait_until_held(&b->rx[0].node, 1);
	EXPECT_EQ(-FI_EBUSY, fi_close(&b->rx[0].cq->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&b->rx[0].cntr->fid));
	close_context(&b->rx[0]);
	close_context(&a->tx[0]);
	expect_error(a->tx[1].cq, CTX(1), ANY_ERROR);

	EXPECT_EQ(-FI_EBUSY, fi_close(&b->node.ep->fid));
	TRACED(pass_message(a, 1, b, 1, LARGE));

	open_context(&b->rx[0], &b->node, 0, FI_RECV);
	node_enable(&b->rx[0].node);
	TRACED(pass_message(a, 1, b, 0, SMALL));
}

struct stream {
	struct scalable *from, *to;
	int index;
};

static int run_stream(void *arg)
{
	struct stream *stream = arg;

	for (unsigned long i = 0; i < scaled(100); i++)
		pass_message(stream->from, stream->index, stream->to,
			     stream->index, i % 20 ? SMALL : LARGE);
	return 0;
}

TEST_F(scalable, threads_use_a_context_each)
{
	struct blocked threads[CONTEXTS];
	struct stream streams[CONTEXTS];

	for (int i = 0; i < CONTEXTS; i++) {
		streams[i] = (struct stream){ &self->a, &self->b, i };
		blocked_start(&threads[i], run_stream, &streams[i], true);
	}
	for (int i = 0; i < CONTEXTS; i++) {
		blocked_result(&threads[i]);
		EXPECT_EQ(scaled(100),
			  node_stat(&self->b.rx[i].node, "received"));
	}
}

TEST(there_are_512_contexts_and_they_report_their_attributes)
{
	struct fi_tx_attr tx_attr = {};
	struct fi_rx_attr rx_attr = {};
	struct fid_ep *tx, *rx;
	struct node node;

	node_init(&node, FI_EP_RDM, FI_TAGGED | FI_NAMED_RX_CTX);
	node.hints->ep_attr->tx_ctx_cnt = 512;
	node.hints->ep_attr->rx_ctx_cnt = 512;
	node_open(&node);
	ASSERT_EQ(0, fi_scalable_ep(node.domain, node.info, &node.ep, NULL));
	ASSERT_EQ(0, fi_tx_context(node.ep, 511, &tx_attr, &tx, NULL));
	ASSERT_EQ(0, fi_rx_context(node.ep, 511, &rx_attr, &rx, NULL));
	EXPECT_EQ(FI_TAGGED | FI_SEND,
		  tx_attr.caps & (FI_TAGGED | FI_SEND | FI_RECV));
	EXPECT_EQ(FI_TAGGED | FI_RECV,
		  rx_attr.caps & (FI_TAGGED | FI_SEND | FI_RECV));
	EXPECT_EQ(node.info->tx_attr->size, tx_attr.size);
	EXPECT_EQ(node.info->tx_attr->inject_size, tx_attr.inject_size);
	EXPECT_EQ(node.info->tx_attr->iov_limit, tx_attr.iov_limit);
	EXPECT_EQ(node.info->rx_attr->size, rx_attr.size);
	EXPECT_EQ(0, fi_close(&tx->fid));
	EXPECT_EQ(0, fi_close(&rx->fid));
	node_close(&node);
}

TEST_HARNESS_MAIN

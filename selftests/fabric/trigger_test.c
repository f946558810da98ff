// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Operations that wait for a counter: FI_TRIGGER. */
#include <rdma/fi_trigger.h>

#include "pair.h"
#include "tagged.h"

#define RELAYED 100

static struct fi_triggered_context *when(struct fid_cntr *cntr,
					 size_t threshold)
{
	struct fi_triggered_context *context = calloc(1, sizeof(*context));

	CHECK(context);
	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold.cntr = cntr;
	context->trigger.threshold.threshold = threshold;
	return context;
}

/* Returns the context. */
static void *send_when(struct node *node, uint64_t tag, size_t len,
		       struct fid_cntr *cntr, size_t threshold)
{
	void *context = when(cntr, threshold);

	CHECK_EQ(0, tsend_flags(node, pattern_alloc(len, tag), len, tag,
				context, FI_TRIGGER | FI_COMPLETION));
	return context;
}

/* Pairs the nodes, and returns a counter of @a's that only the test moves. */
static struct fid_cntr *pair_with_gate(struct node *a, struct node *b)
{
	struct fid_cntr *gate = node_add_cntr(a, FI_READ);

	node_pair(a, b);
	return gate;
}

static void expect_nothing_sent(struct node *from, struct node *to)
{
	cq_expect_empty(from->tx_cq);
	CHECK_EQ(0, node_stat(to, "held"));
}

TAGGED_FIXTURE(trigger, FI_TRIGGER);

TEST_F(trigger, a_send_reads_its_buffer_at_the_threshold)
{
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);

	for (size_t len = SMALL, at = 2; at <= 4; len = LARGE, at += 2) {
		void *context = when(gate, at);
		char *out = buffer_alloc(len);

		ASSERT_EQ(0, tsend_flags(&self->a, out, len, at, context,
					 FI_TRIGGER | FI_COMPLETION));
		ASSERT_EQ(0, fi_cntr_add(gate, 1));
		ASSERT_EQ(0, fi_cntr_adderr(gate, 5));
		TRACED(expect_nothing_sent(&self->a, &self->b));

		pattern_fill(out, len, at);
		ASSERT_EQ(0, fi_cntr_add(gate, 1));
		expect_tagged(&self->b, at, len);
		expect_done(self->a.tx_cq, context);
	}
}

TEST_F(trigger, a_threshold_that_is_met_starts_at_once)
{
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);

	ASSERT_EQ(0, fi_cntr_set(gate, 7));
	send_when(&self->a, 1, SMALL, gate, 7);
	send_when(&self->a, 2, SMALL, gate, 0);
	expect_next_tagged(&self->b, 1, SMALL);
	expect_next_tagged(&self->b, 2, SMALL);
}

TEST_F(trigger, order_is_by_threshold_and_then_by_posting)
{
	static const struct {
		uint64_t rank, threshold;
	} posts[] = { { 6, 30 }, { 3, 20 }, { 2, 10 }, { 4, 20 }, { 5, 20 } };
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);

	for (size_t i = 0; i < ARRAY_SIZE(posts); i++)
		send_when(&self->a, posts[i].rank, i % 2 ? LARGE : SMALL, gate,
			  posts[i].threshold);
	tagged_send(&self->a, 1, SMALL);
	ASSERT_EQ(0, fi_cntr_add(gate, 100));

	for (uint64_t rank = 1; rank <= 6; rank++)
		expect_next_tagged(&self->b, rank,
				   rank == 3 || rank == 4 ? LARGE : SMALL);
}

TEST_F(trigger, a_receive_matches_nothing_before_its_threshold)
{
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);
	void *context = when(gate, 1);
	char in[8] = "";

	ASSERT_EQ(0, recv_flags(&self->a, in, sizeof(in), context,
				FI_TRIGGER | FI_COMPLETION));
	post_send(&self->b, "early", 6, CTX(1));
	wait_until_held(&self->a, 1);
	expect_no_completion(self->a.rx_cq);

	ASSERT_EQ(0, fi_cntr_add(gate, 1));
	expect_done(self->a.rx_cq, context);
	EXPECT_STREQ("early", in);
}

TEST_F(trigger, it_can_be_the_default_of_an_alias)
{
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);
	struct node alias = self->a;
	void *context = when(gate, 1);

	ASSERT_EQ(0,
		  fi_ep_alias(self->a.ep, &alias.ep, FI_TRANSMIT | FI_TRIGGER));
	post_tsend(&alias, pattern_alloc(SMALL, 1), SMALL, 1, context);
	TRACED(expect_nothing_sent(&self->a, &self->b));
	ASSERT_EQ(0, fi_cntr_add(gate, 1));
	expect_tagged(&self->b, 1, SMALL);
	expect_done(self->a.tx_cq, context);
	node_close_ep(&alias);
}

TEST_F(trigger, cancel_ends_only_the_named_one)
{
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);
	void *first = send_when(&self->a, 1, SMALL, gate, 1);
	void *second = send_when(&self->a, 2, SMALL, gate, 1);

	ASSERT_EQ(0, fi_cancel(&self->a.ep->fid, first));
	expect_error(self->a.tx_cq, first, FI_ECANCELED);
	ASSERT_EQ(0, fi_cntr_add(gate, 1));
	expect_next_tagged(&self->b, 2, SMALL);
	expect_done(self->a.tx_cq, second);
}

TEST_F(trigger, closing_the_endpoint_drops_what_waits)
{
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);

	expect_transfer(&self->a, &self->b, SMALL);
	expect_traffic(&self->a);
	send_when(&self->a, 1, SMALL, gate, 1);
	node_close_ep(&self->a);
	ASSERT_EQ(0, fi_cntr_add(gate, 1));
	TRACED(expect_nothing_sent(&self->a, &self->b));
}

TEST_F(trigger, a_bad_trigger_is_refused)
{
	struct fid_cntr *others = node_add_cntr(&self->b, FI_READ);
	struct fid_cntr *gate = pair_with_gate(&self->a, &self->b);
	struct fi_triggered_context *xpu = when(gate, 0);
	void *bad[] = { NULL, when(NULL, 0), when(others, 0),
			when((struct fid_cntr *)self->a.tx_cq, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-FI_EINVAL,
			  send_flags(&self->a, NULL, 0, bad[i], FI_TRIGGER));
	xpu->event_type = FI_TRIGGER_XPU;
	EXPECT_EQ(-FI_ENOSYS, send_flags(&self->a, NULL, 0, xpu, FI_TRIGGER));
	TRACED(expect_nothing_sent(&self->a, &self->b));
	expect_transfer(&self->a, &self->b, SMALL);
}

/* Each send's completion starts the next. */
TEST_F(trigger, sends_form_a_long_chain)
{
	struct fid_cntr *sent = node_add_cntr(&self->a, FI_SEND);
	size_t length = scaled(1000);

	node_pair(&self->a, &self->b);
	for (size_t link = length; link; link--)
		send_when(&self->a, link, 0, sent, link - 1);
	ASSERT_EQ(0, fi_cntr_wait(sent, length, patience_ms()));
	for (size_t link = 1; link <= length; link++)
		expect_next_tagged(&self->b, link, 0);
}

static void build_relay(struct node *relay, struct child *child)
{
	struct fid_cntr *received = node_add_cntr(relay, FI_RECV);
	/* Touched, or later receives could overtake one that needs a page. */
	char *slots = pattern_alloc(RELAYED * SMALL, 0);

	node_join(relay, child);
	for (int i = 1; i <= RELAYED; i++, slots += SMALL) {
		post_trecv(relay, slots, SMALL, i, CTX(i));
		CHECK_EQ(0, tsend_flags(relay, slots, SMALL, i,
					when(received, i), FI_TRIGGER));
	}
	child_barrier(child);
}

TEST_F(trigger, a_stopped_process_relays_in_order)
{
	struct child child;

	if (child_fork(&child)) {
		build_relay(&self->b, &child);
		for (;;)
			pause();
	}
	node_join(&self->a, &child);
	child_barrier(&child);
	child_stop(&child);

	for (int tag = 1; tag <= RELAYED; tag++)
		tagged_send(&self->a, tag, SMALL);
	for (int tag = 1; tag <= RELAYED; tag++)
		expect_next_tagged(&self->a, tag, SMALL);
	EXPECT_EQ('T', process_state(child.pid));
	EXPECT_EQ(RELAYED, fdinfo_sum(child.pid, "fidfd-received"));
	child_kill(&child);
}

TEST_HARNESS_MAIN

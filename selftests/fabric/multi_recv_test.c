// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Multi-receive buffers, on MSG and RDM endpoints. */
#include "pair.h"
#include "tagged.h"

static void set_minimum(struct node *node, size_t minimum)
{
	size_t read_back = 0, len = sizeof(read_back);

	CHECK_EQ(0, fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT,
			      FI_OPT_MIN_MULTI_RECV, &minimum, len));
	CHECK_EQ(0, fi_getopt(&node->ep->fid, FI_OPT_ENDPOINT,
			      FI_OPT_MIN_MULTI_RECV, &read_back, &len));
	CHECK_EQ(minimum, read_back);
}

/* The buffer is its own context. Its first message has to wait for a page. */
static char *post_buffer(struct node *node, size_t len)
{
	char *buf = buffer_alloc(len);

	CHECK_EQ(0, recv_flags(node, buf, len, buf,
			       FI_MULTI_RECV | FI_COMPLETION));
	return buf;
}

/* A message's length seeds its pattern. */
static void send_length(struct node *node, size_t len)
{
	post_send(node, pattern_alloc(len, len), len, CTX(1));
}

/* The release may be on the last message's entry, or on one of its own. */
static void expect_release(struct node *node, char *buf, uint64_t last_flags)
{
	if (!(last_flags & FI_MULTI_RECV))
		CHECK_EQ(FI_MULTI_RECV, cq_expect(node->rx_cq, buf, 0).flags);
}

static void expect_at(struct node *node, char *buf, size_t offset, size_t len,
		      bool last)
{
	struct fi_cq_err_entry entry = cq_expect(node->rx_cq, buf, 0);

	CHECK_EQ(offset, (char *)entry.buf - buf);
	CHECK_EQ(len, entry.len);
	CHECK(pattern_matches(entry.buf, len, len));
	if (last)
		expect_release(node, buf, entry.flags);
	else
		CHECK_EQ(FI_MSG | FI_RECV, entry.flags);
}

TAGGED_FIXTURE(multi, FI_MULTI_RECV);

TEST_F(multi, packs_messages_until_less_than_the_minimum_is_left)
{
	struct node *a = &self->a;
	char *first, *second;

	node_pair(a, &self->b);
	set_minimum(a, 64);
	first = post_buffer(a, 164);
	second = post_buffer(a, 164);
	send_length(&self->b, 33);
	send_length(&self->b, 0);
	send_length(&self->b, 67);
	send_length(&self->b, 1);
	send_length(&self->b, 50);

	TRACED(expect_at(a, first, 0, 33, false));
	TRACED(expect_at(a, first, 33, 0, false));
	TRACED(expect_at(a, first, 33, 67, false));
	TRACED(expect_at(a, first, 100, 1, true));
	TRACED(expect_at(a, second, 0, 50, false));
	EXPECT_TRUE(all_bytes_are(first + 101, 63, 0));
}

TEST_F(multi, takes_held_messages_and_leaves_the_rest)
{
	struct node *a = &self->a;
	char *buf;

	node_pair(a, &self->b);
	set_minimum(a, 50);
	for (int len = 41; len <= 43; len++)
		send_length(&self->b, len);
	wait_until_held(a, 3);

	buf = post_buffer(a, 100);
	TRACED(expect_at(a, buf, 0, 41, false));
	TRACED(expect_at(a, buf, 41, 42, true));
	EXPECT_EQ(1, node_stat(a, "held"));
	buf = post_buffer(a, 100);
	send_length(&self->b, 44);
	TRACED(expect_at(a, buf, 0, 43, false));
	TRACED(expect_at(a, buf, 43, 44, true));
}

/* The small message fills the buffer while the large one is still on its way. */
TEST_F(multi, the_release_comes_after_every_message_in_the_buffer)
{
	struct fi_cq_err_entry entry;
	struct node *a = &self->a;
	size_t total = 0;
	char *buf;

	node_pair(a, &self->b);
	set_minimum(a, 1);
	buf = post_buffer(a, MiB + SMALL);
	send_length(&self->b, MiB);
	send_length(&self->b, SMALL);
	do {
		entry = expect_done(a->rx_cq, buf);
		total += entry.len;
	} while (!(entry.flags & FI_MULTI_RECV));

	EXPECT_EQ(MiB + SMALL, total);
	EXPECT_TRUE(pattern_matches(buf, MiB, MiB));
	EXPECT_TRUE(pattern_matches(buf + MiB, SMALL, SMALL));
}

/* Fills most of a buffer, and sends what does not fit into the rest. */
static void expect_second_message_in_the_next_buffer(struct node *a,
						     struct node *b,
						     bool unexpected)
{
	struct fi_cq_err_entry entry;
	char *first, *second;

	node_pair(a, b);
	if (!unexpected)
		first = post_buffer(a, 1000);
	send_length(b, 800);
	send_length(b, 300);
	wait_until_held(a, 1 + unexpected);
	if (unexpected)
		first = post_buffer(a, 1000);

	entry = cq_expect(a->rx_cq, first, 0);
	CHECK_EQ(800, entry.len);
	expect_release(a, first, entry.flags);
	second = post_buffer(a, 1000);
	expect_at(a, second, 0, 300, false);
	CHECK(all_bytes_are(first + 800, 200, 0));
}

TEST_F(multi, with_no_minimum_a_message_that_does_not_fit_takes_the_next_buffer)
{
	TRACED(expect_second_message_in_the_next_buffer(&self->a, &self->b,
							false));
}

TEST_F(multi, with_no_minimum_a_held_message_waits_for_the_next_buffer)
{
	TRACED(expect_second_message_in_the_next_buffer(&self->a, &self->b,
							true));
}

TEST_F(multi, a_message_longer_than_the_buffer_is_truncated)
{
	struct fi_cq_err_entry entry;
	char *buf;

	node_pair(&self->a, &self->b);
	set_minimum(&self->a, 8);
	buf = post_buffer(&self->a, 60);
	send_length(&self->b, 100);
	entry = expect_error(self->a.rx_cq, buf, FI_ETRUNC);
	EXPECT_EQ(40, entry.olen);
	EXPECT_TRUE(pattern_matches(buf, 60, 100));
	TRACED(expect_release(&self->a, buf, entry.flags));
	expect_done(self->b.tx_cq, CTX(1));
	expect_transfer(&self->b, &self->a, SMALL);
}

TEST_F(multi, cancel_releases_a_buffer_that_is_in_use)
{
	struct node *a = &self->a;
	char *buf;

	node_pair(a, &self->b);
	set_minimum(a, 8);
	buf = post_buffer(a, 1000);
	send_length(&self->b, 10);
	TRACED(expect_at(a, buf, 0, 10, false));

	ASSERT_EQ(0, fi_cancel(&a->ep->fid, buf));
	EXPECT_TRUE(expect_error(a->rx_cq, buf, FI_ECANCELED).flags &
		    FI_MULTI_RECV);
	send_length(&self->b, 20);
	wait_until_held(a, 1);
	EXPECT_TRUE(all_bytes_are(buf + 10, 990, 0));
}

TEST_F(multi, a_tiny_cq_and_a_counter_see_each_message)
{
	size_t count = 20 + scaled(500);
	struct node *a = &self->a;
	struct fid_cntr *cntr;
	char *buf;

	a->rx_attr.size = 4;
	a->hints->rx_attr->op_flags = FI_MULTI_RECV;
	cntr = node_add_cntr(a, FI_RECV);
	node_pair(a, &self->b);
	set_minimum(a, 7);
	buf = buffer_alloc(count * 7);
	post_recv(a, buf, count * 7, buf);
	for (size_t i = 0; i < count; i++)
		send_length(&self->b, 7);
	cq_drain(self->b.tx_cq, count);

	for (size_t i = 0; i < count; i++)
		TRACED(expect_at(a, buf, i * 7, 7, i == count - 1));
	ASSERT_EQ(0, fi_cntr_wait(cntr, count, patience_ms()));
	EXPECT_EQ(count, fi_cntr_read(cntr));
}

TEST_HARNESS_MAIN

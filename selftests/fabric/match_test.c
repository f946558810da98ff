// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tag matching, peek, claim and discard, on MSG and RDM endpoints. */
#include "pair.h"
#include "tagged.h"

static const size_t lengths[] = { SMALL, LARGE };

static struct fi_cq_err_entry peek(struct node *node, uint64_t tag,
				   void *context, uint64_t flags, int err)
{
	CHECK_EQ(0, trecv_flags(node, NULL, 0, tag, 0, context,
				FI_PEEK | FI_COMPLETION | flags));
	return cq_expect(node->rx_cq, context, err);
}

/* Returns once the message waits at @to. */
static void send_early(struct node *from, struct node *to, uint64_t tag,
		       size_t len)
{
	long long held = node_stat(to, "held");

	tagged_send(from, tag, len);
	wait_until_held(to, held + 1);
}

TAGGED_FIXTURE(match, 0);

TEST_F(match, every_bit_of_a_tag_counts)
{
	node_pair(&self->a, &self->b);
	for (int bit = 0; bit < 64; bit++)
		post_trecv(&self->a, NULL, 0, 1ULL << bit, CTX(bit + 1));
	for (int bit = 63; bit >= 0; bit--) {
		struct fi_cq_err_entry entry;

		tagged_send(&self->b, 1ULL << bit, 0);
		entry = expect_done(self->a.rx_cq, CTX(bit + 1));
		EXPECT_EQ(1ULL << bit, entry.tag);
		EXPECT_EQ(FI_TAGGED | FI_RECV, entry.flags);
		EXPECT_EQ(FI_TAGGED | FI_SEND, cq_next(self->b.tx_cq).flags);
	}
}

TEST_F(match, the_oldest_receive_wins_whether_exact_or_masked)
{
	static const struct {
		uint64_t tag, ignore;
	} posts[] = { { 0x12, 0 }, { 0x2f, 0xf },  { 0x1f, 0xf },
		      { 0x12, 0 }, { 0, ANY_TAG }, { 0x12, 0 } };
	static const int winners[] = { 1, 3, 4, 5, 6 };

	node_pair(&self->a, &self->b);
	for (size_t i = 0; i < ARRAY_SIZE(posts); i++)
		ASSERT_EQ(0, trecv_flags(&self->a, NULL, 0, posts[i].tag,
					 posts[i].ignore, CTX(i + 1), 0));
	for (size_t i = 0; i < ARRAY_SIZE(winners); i++) {
		tagged_send(&self->b, 0x12, 0);
		EXPECT_EQ(0x12,
			  expect_done(self->a.rx_cq, CTX(winners[i])).tag);
	}
	send_early(&self->b, &self->a, 0x12, 0);
}

TEST_F(match, tagged_and_untagged_messages_do_not_mix)
{
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	ASSERT_EQ(0, trecv_flags(a, NULL, 0, 0, ANY_TAG, CTX(1), 0));
	post_send(b, NULL, 0, CTX(2));
	wait_until_held(a, 1);
	post_recv(a, NULL, 0, CTX(3));
	expect_done(a->rx_cq, CTX(3));

	post_recv(a, NULL, 0, CTX(4));
	post_tsend(b, NULL, 0, 0, CTX(5));
	expect_done(a->rx_cq, CTX(1));
	post_tsend(b, NULL, 0, 0, CTX(6));
	wait_until_held(a, 1);
	expect_no_completion(a->rx_cq);
}

TEST_F(match, a_small_message_does_not_overtake_a_large_one)
{
	char *in[4];

	node_pair(&self->a, &self->b);
	for (int i = 0; i < 4; i++) {
		in[i] = buffer_alloc(LARGE);
		post_trecv(&self->a, in[i], LARGE, 1, CTX(1));
	}
	for (int i = 0; i < 4; i++)
		post_tsend(&self->b, pattern_alloc(LARGE, i), lengths[!(i % 2)],
			   1, CTX(1));
	cq_drain(self->a.rx_cq, 4);
	for (int i = 0; i < 4; i++)
		EXPECT_TRUE(pattern_matches(in[i], lengths[!(i % 2)], i));
}

TEST_F(match, a_held_message_is_truncated_too)
{
	node_pair(&self->a, &self->b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		char *in = buffer_alloc(lengths[i]);
		size_t room = lengths[i] - 10;
		struct fi_cq_err_entry entry;

		send_early(&self->b, &self->a, 1, lengths[i]);
		post_trecv(&self->a, in, room, 1, CTX(2));
		entry = expect_error(self->a.rx_cq, CTX(2), FI_ETRUNC);
		EXPECT_EQ(room, entry.len);
		EXPECT_EQ(10, entry.olen);
		EXPECT_EQ(1, entry.tag);
		EXPECT_TRUE(pattern_matches(in, room, 1));
		EXPECT_TRUE(all_bytes_are(in + room, 10, 0));
		expect_done(self->b.tx_cq, CTX(1));
	}
}

TEST_F(match, peek_describes_a_message_and_leaves_it)
{
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		TRACED(peek(a, 5, CTX(1), 0, FI_ENOMSG));
		ASSERT_EQ(0, fi_tsenddata(b->ep, pattern_alloc(lengths[i], 5),
					  lengths[i], NULL, 0xda7a, b->peer, 5,
					  CTX(5)));
		wait_until_held(a, 1);
		TRACED(peek(a, 4, CTX(2), 0, FI_ENOMSG));

		for (int again = 0; again < 2; again++) {
			struct fi_cq_err_entry seen = peek(a, 5, CTX(3), 0, 0);

			EXPECT_EQ(lengths[i], seen.len);
			EXPECT_EQ(5, seen.tag);
			EXPECT_EQ(0xda7a, seen.data);
			EXPECT_TRUE(seen.flags & FI_REMOTE_CQ_DATA);
		}
		EXPECT_EQ(0xda7a, expect_tagged(a, 5, lengths[i]).data);
	}
}

TEST_F(match, a_claimed_message_is_only_for_its_context)
{
	struct fi_context claims[ARRAY_SIZE(lengths)];
	struct node *a = &self->a, *b = &self->b;
	char *in = buffer_alloc(LARGE);

	node_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		send_early(b, a, 5, lengths[i]);
		EXPECT_EQ(lengths[i], peek(a, 5, &claims[i], FI_CLAIM, 0).len);
	}
	TRACED(peek(a, 5, CTX(1), 0, FI_ENOMSG));
	tagged_send(b, 5, 3);
	expect_tagged(a, 5, 3);

	for (int i = ARRAY_SIZE(lengths) - 1; i >= 0; i--) {
		memset(in, 0, LARGE);
		ASSERT_EQ(0, trecv_flags(a, in, LARGE, 5, 0, &claims[i],
					 FI_CLAIM));
		EXPECT_EQ(lengths[i], expect_done(a->rx_cq, &claims[i]).len);
		EXPECT_TRUE(pattern_matches(in, lengths[i], 5));
	}
	cq_drain(b->tx_cq, 3);
}

TEST_F(match, a_counter_counts_receives_and_not_peeks)
{
	struct node *a = &self->a, *b = &self->b;
	struct fid_cntr *cntr = node_add_cntr(a, FI_RECV);
	struct fi_context claim;

	node_pair(a, b);
	TRACED(peek(a, 5, CTX(1), 0, FI_ENOMSG));
	send_early(b, a, 5, 0);
	TRACED(peek(a, 5, CTX(1), 0, 0));
	TRACED(peek(a, 5, &claim, FI_CLAIM, 0));
	EXPECT_EQ(0, fi_cntr_read(cntr));

	ASSERT_EQ(0, trecv_flags(a, NULL, 0, 5, 0, &claim, FI_CLAIM));
	EXPECT_EQ(0, fi_cntr_wait(cntr, 1, patience_ms()));
	EXPECT_EQ(1, fi_cntr_read(cntr));
	EXPECT_EQ(0, fi_cntr_readerr(cntr));
}

TEST_F(match, a_claim_of_nothing_fails_alone)
{
	struct fi_context claim;

	node_pair(&self->a, &self->b);
	send_early(&self->b, &self->a, 5, SMALL);
	TRACED(peek(&self->a, 6, &claim, FI_CLAIM, FI_ENOMSG));
	ASSERT_EQ(0, trecv_flags(&self->a, NULL, 0, 5, 0, &claim, FI_CLAIM));
	expect_error(self->a.rx_cq, &claim, FI_ENOMSG);
	expect_tagged(&self->a, 5, SMALL);
}

TEST_F(match, a_discarded_message_is_gone_and_its_send_completes)
{
	struct node *a = &self->a, *b = &self->b;
	struct fi_context claim;

	node_pair(a, b);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		send_early(b, a, 5, lengths[i]);
		TRACED(peek(a, 5, CTX(1), FI_DISCARD, 0));
		expect_done(b->tx_cq, CTX(5));

		send_early(b, a, 6, lengths[i]);
		TRACED(peek(a, 6, &claim, FI_CLAIM, 0));
		ASSERT_EQ(0, trecv_flags(a, NULL, 0, 6, 0, &claim,
					 FI_CLAIM | FI_DISCARD));
		expect_done(a->rx_cq, &claim);
		expect_done(b->tx_cq, CTX(6));
	}
	EXPECT_EQ(0, node_stat(a, "held"));
	EXPECT_EQ(-FI_EINVAL,
		  trecv_flags(a, NULL, 0, 5, 0, CTX(1), FI_DISCARD));
	tagged_send(b, 7, SMALL);
	expect_next_tagged(a, 7, SMALL);
}

TEST_F(match, a_cancelled_receive_keeps_its_flags_and_matches_nothing)
{
	node_pair(&self->a, &self->b);
	post_trecv(&self->a, NULL, 0, 5, CTX(1));
	ASSERT_EQ(0, fi_cancel(&self->a.ep->fid, CTX(1)));
	EXPECT_EQ(FI_TAGGED | FI_RECV,
		  expect_error(self->a.rx_cq, CTX(1), FI_ECANCELED).flags);
	send_early(&self->b, &self->a, 5, SMALL);
	expect_tagged(&self->a, 5, SMALL);
}

TEST_HARNESS_MAIN

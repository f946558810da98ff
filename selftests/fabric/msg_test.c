// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sending and receiving: sizes, vectors, flags and completion levels. */
#include "pair.h"

#define FILLER 0xa5

MSG_AND_RDM_FIXTURE(pair);

static const size_t both_paths[] = { SMALL, LARGE };

typedef void transfer_fn(struct node *from, struct node *to, size_t len);

/* Inject, one frame, the largest copied message, one chunk and two chunks. */
static const size_t boundaries[] = { 1,	       64,	 4 * KiB, 8 * KiB,
				     16 * KiB, 64 * KiB, 2 * MiB };

static void try_sizes(transfer_fn *transfer, struct node *from, struct node *to)
{
	for (int i = 0; i < ARRAY_SIZE(boundaries); i++)
		for (int step = -1; step <= 1; step++)
			transfer(from, to, boundaries[i] + step);
	transfer(from, to, 4 * MiB + 1);
}

TEST_F(pair, sizes_across_every_boundary)
{
	node_pair(&self->a, &self->b);
	try_sizes(node_transfer, &self->a, &self->b);
	ASSERT_EQ(node_stat(&self->a, "sent-bytes"),
		  node_stat(&self->b, "received-bytes"));
}

static void transfer_unexpected(struct node *from, struct node *to, size_t len)
{
	char *out = pattern_alloc(len, len), *in = buffer_alloc(len);

	post_send(from, out, len, out);
	WAIT_UNTIL(node_stat(to, "held") == 1);
	post_recv(to, in, len, in);
	CHECK_EQ(len, expect_done(to->rx_cq, in).len);
	expect_done(from->tx_cq, out);
	CHECK(pattern_matches(in, len, len));
	CHECK_EQ(0, node_stat(to, "held"));
	buffer_free(in, len);
	buffer_free(out, len);
}

TEST_F(pair, sizes_arriving_before_their_receive)
{
	node_pair(&self->a, &self->b);
	try_sizes(transfer_unexpected, &self->b, &self->a);
}

/* Headers take part of a frame, so a payload spills before 8 KiB. */
TEST_F(pair, sizes_that_just_fill_a_frame)
{
	node_pair(&self->a, &self->b);
	for (size_t spare = 0; spare < 128; spare++)
		expect_transfer(&self->a, &self->b, 8 * KiB - spare);
}

TEST_F(pair, only_large_messages_are_zero_copy)
{
	node_pair(&self->a, &self->b);
	expect_transfer(&self->a, &self->b, 16 * KiB);
	ASSERT_EQ(0, node_stat(&self->b, "zero-copy-bytes"));
	expect_transfer(&self->a, &self->b, MiB);
	ASSERT_GE(node_stat(&self->b, "zero-copy-bytes"), MiB - 16 * KiB);
}

TEST_F(pair, empty_message_needs_no_buffer)
{
	node_pair(&self->a, &self->b);
	post_recv(&self->b, NULL, 0, CTX(1));
	post_send(&self->a, NULL, 0, CTX(2));
	ASSERT_EQ(0, expect_done(self->b.rx_cq, CTX(1)).len);
	expect_done(self->a.tx_cq, CTX(2));
}

TEST_F(pair, oversized_message_is_refused)
{
	size_t len;

	node_pair(&self->a, &self->b);
	len = self->a.info->ep_attr->max_msg_size + 1;
	ASSERT_GT(len, GiB);
	ASSERT_EQ(-FI_EMSGSIZE,
		  send_flags(&self->a, buffer_alloc(len), len, CTX(1), 0));
	expect_transfer(&self->a, &self->b, SMALL);
}

TEST_F(pair, vectors_are_split_independently)
{
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	for (int i = 0; i < ARRAY_SIZE(both_paths); i++) {
		size_t len = both_paths[i], half = len / 2;
		char *out = pattern_alloc(len, 1), *in = buffer_alloc(len);
		/* Each side puts the end of its buffer first. */
		struct iovec gather[] = { { out + half, half },
					  { NULL, 0 },
					  { out, 1 },
					  { out + 1, half - 1 } };
		struct iovec scatter[] = { { in + half, 7 },
					   { in + half + 7, half - 7 },
					   { in, half } };

		ASSERT_EQ(0, fi_recvv(b->ep, scatter, NULL, 3, b->peer, in));
		ASSERT_EQ(0, fi_sendv(a->ep, gather, NULL, 4, a->peer, out));
		/* The arrays belong to the caller again. */
		memset(gather, 0, sizeof(gather));
		memset(scatter, 0, sizeof(scatter));
		ASSERT_EQ(len, expect_done(b->rx_cq, in).len);
		expect_done(a->tx_cq, out);
		ASSERT_TRUE(pattern_matches(in, len, 1));
	}
}

TEST_F(pair, vector_lengths_from_none_to_too_many)
{
	struct node *a = &self->a, *b = &self->b;
	struct iovec iov[64] = {};

	node_pair(a, b);
	ASSERT_EQ(-FI_EINVAL,
		  fi_sendv(a->ep, iov, NULL, a->info->tx_attr->iov_limit + 1,
			   a->peer, CTX(1)));
	ASSERT_EQ(-FI_EINVAL,
		  fi_recvv(b->ep, iov, NULL, b->info->rx_attr->iov_limit + 1,
			   b->peer, CTX(2)));
	ASSERT_EQ(0, fi_recvv(b->ep, NULL, NULL, 0, b->peer, CTX(3)));
	ASSERT_EQ(0, fi_sendv(a->ep, NULL, NULL, 0, a->peer, CTX(4)));
	ASSERT_EQ(0, expect_done(b->rx_cq, CTX(3)).len);
	expect_done(a->tx_cq, CTX(4));
}

TEST_F(pair, inject_copies_and_reports_nothing)
{
	struct node *a = &self->a, *b = &self->b;
	char *out, *in;
	size_t len;

	node_pair(a, b);
	len = a->info->tx_attr->inject_size;
	out = pattern_alloc(len + 1, 1);
	in = buffer_alloc(len);
	ASSERT_EQ(-FI_EMSGSIZE, fi_inject(a->ep, out, len + 1, a->peer));
	ASSERT_EQ(0, fi_inject(a->ep, out, len, a->peer));
	memset(out, 0, len);

	post_recv(b, in, len, in);
	ASSERT_EQ(len, expect_done(b->rx_cq, in).len);
	ASSERT_TRUE(pattern_matches(in, len, 1));
	expect_no_completion(a->tx_cq);
}

TEST_F(pair, inject_flag_copies_and_completes)
{
	char *out = pattern_alloc(SMALL, 1), in[SMALL];

	node_pair(&self->a, &self->b);
	ASSERT_EQ(0, send_flags(&self->a, out, SMALL, out, FI_INJECT));
	buffer_free(out, SMALL);
	expect_done(self->a.tx_cq, out);
	post_recv(&self->b, in, SMALL, in);
	expect_done(self->b.rx_cq, in);
	ASSERT_TRUE(pattern_matches(in, SMALL, 1));
}

static void expect_data(struct node *node, void *context, uint64_t data)
{
	struct fi_cq_err_entry entry = expect_done(node->rx_cq, context);

	CHECK_EQ(FI_MSG | FI_RECV | FI_REMOTE_CQ_DATA, entry.flags);
	CHECK_EQ(data, entry.data);
}

TEST_F(pair, remote_cq_data)
{
	char *out = buffer_alloc(LARGE), *in = buffer_alloc(LARGE);
	const uint64_t data = 0xfedcba9876543210;
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	ASSERT_EQ(sizeof(data), a->info->domain_attr->cq_data_size);
	for (int i = 0; i < ARRAY_SIZE(both_paths); i++) {
		post_recv(b, in, LARGE, in);
		ASSERT_EQ(0, fi_senddata(a->ep, out, both_paths[i], NULL,
					 data + i, a->peer, out));
		expect_data(b, in, data + i);
		ASSERT_EQ(FI_MSG | FI_SEND, expect_done(a->tx_cq, out).flags);
	}

	/* Zero is data too, and a held message keeps it. */
	ASSERT_EQ(0, fi_injectdata(a->ep, NULL, 0, 0, a->peer));
	WAIT_UNTIL(node_stat(b, "held"));
	post_recv(b, in, LARGE, in);
	expect_data(b, in, 0);

	post_recv(b, in, LARGE, in);
	ASSERT_EQ(0, fi_inject(a->ep, out, 1, a->peer));
	ASSERT_EQ(FI_MSG | FI_RECV, expect_done(b->rx_cq, in).flags);
}

TEST_F(pair, selective_completion_reports_on_request_or_error)
{
	char *out = pattern_alloc(SMALL, 1), in[SMALL];
	struct node *a = &self->a, *b = &self->b;

	pair_selectively(a, b);
	post_recv(b, in, SMALL, CTX(1));
	post_send(a, out, SMALL, CTX(2));
	expect_transfer(a, b, SMALL);
	ASSERT_TRUE(pattern_matches(in, SMALL, 1));

	post_recv(b, in, 1, CTX(3));
	post_send(a, out, SMALL, CTX(4));
	expect_error(b->rx_cq, CTX(3), FI_ETRUNC);
	expect_no_completion(a->tx_cq);
}

TEST_F(pair, flags_argument_replaces_default_flags)
{
	struct node *a = &self->a, *b = &self->b;

	a->hints->tx_attr->op_flags = FI_COMPLETION;
	b->hints->rx_attr->op_flags = FI_COMPLETION;
	pair_selectively(a, b);
	ASSERT_EQ(0, recv_flags(b, NULL, 0, CTX(1), 0));
	ASSERT_EQ(0, send_flags(a, NULL, 0, CTX(2), 0));
	post_recv(b, NULL, 0, CTX(3));
	post_send(a, NULL, 0, CTX(4));
	expect_done(b->rx_cq, CTX(3));
	expect_done(a->tx_cq, CTX(4));
}

TEST_F(pair, small_send_completes_without_a_receive)
{
	static const uint64_t levels[] = { 0, FI_INJECT_COMPLETE,
					   FI_TRANSMIT_COMPLETE,
					   FI_DELIVERY_COMPLETE };
	char *out = buffer_alloc(SMALL), in[SMALL];

	node_pair(&self->a, &self->b);
	for (int i = 0; i < ARRAY_SIZE(levels); i++) {
		pattern_fill(out, SMALL, i);
		ASSERT_EQ(0, send_flags(&self->a, out, SMALL, out, levels[i]));
		expect_done(self->a.tx_cq, out);
	}
	ASSERT_EQ(ARRAY_SIZE(levels), node_stat(&self->b, "held"));
	for (int i = 0; i < ARRAY_SIZE(levels); i++) {
		post_recv(&self->b, in, SMALL, in);
		expect_done(self->b.rx_cq, in);
		ASSERT_TRUE(pattern_matches(in, SMALL, i));
	}
}

TEST_F(pair, delivery_complete_means_that_the_data_is_there)
{
	char *out = buffer_alloc(LARGE);

	node_pair(&self->a, &self->b);
	for (int round = 0; round < 20; round++) {
		size_t len = both_paths[round % 2];
		/* New pages each time, so that placing has to wait for them. */
		char *in = buffer_alloc(len);

		pattern_fill(out, len, round);
		post_recv(&self->b, in, len, in);
		ASSERT_EQ(0, send_flags(&self->a, out, len, out,
					FI_DELIVERY_COMPLETE));
		expect_done(self->a.tx_cq, out);
		ASSERT_TRUE(pattern_matches(in, len, round));
		expect_done(self->b.rx_cq, in);
	}
}

TEST_F(pair, match_complete_waits_for_the_receive)
{
	char *out = buffer_alloc(LARGE), *in = buffer_alloc(LARGE);

	node_pair(&self->a, &self->b);
	for (int i = 0; i < ARRAY_SIZE(both_paths); i++) {
		ASSERT_EQ(0, send_flags(&self->a, out, both_paths[i], out,
					FI_MATCH_COMPLETE));
		WAIT_UNTIL(node_stat(&self->b, "held"));
		expect_no_completion(self->a.tx_cq);
		post_recv(&self->b, in, LARGE, in);
		expect_done(self->a.tx_cq, out);
		expect_done(self->b.rx_cq, in);
	}
}

static void expect_truncation(struct node *from, struct node *to, size_t len,
			      size_t room, bool unexpected)
{
	char *out = pattern_alloc(len, room), *in = buffer_alloc(len);
	struct fi_cq_err_entry entry;

	memset(in, FILLER, len);
	if (!unexpected)
		post_recv(to, in, room, in);
	post_send(from, out, len, out);
	if (unexpected) {
		WAIT_UNTIL(node_stat(to, "held"));
		post_recv(to, in, room, in);
	}
	entry = expect_error(to->rx_cq, in, FI_ETRUNC);
	CHECK_EQ(FI_MSG | FI_RECV, entry.flags);
	CHECK_EQ(room, entry.len);
	CHECK_EQ(len - room, entry.olen);
	CHECK(pattern_matches(in, room, room));
	CHECK(all_bytes_are(in + room, len - room, FILLER));
	expect_done(from->tx_cq, out);
}

TEST_F(pair, truncation_fails_only_that_receive)
{
	static const size_t cases[][2] = {
		{ SMALL, 0 },	       { SMALL, SMALL - 1 }, { 16 * KiB, 10 },
		{ 16 * KiB, 9 * KiB }, { LARGE, 0 },	     { LARGE, 10 },
		{ LARGE, LARGE - 1 },
	};

	node_pair(&self->a, &self->b);
	for (int unexpected = 0; unexpected < 2; unexpected++)
		for (int i = 0; i < ARRAY_SIZE(cases); i++)
			expect_truncation(&self->a, &self->b, cases[i][0],
					  cases[i][1], unexpected);
	expect_transfer(&self->a, &self->b, LARGE);
}

TEST_F(pair, cancel_removes_only_the_named_receive)
{
	struct node *a = &self->a, *b = &self->b;
	char in[3] = {};

	node_pair(a, b);
	for (int i = 0; i < 3; i++)
		post_recv(b, &in[i], 1, &in[i]);
	ASSERT_EQ(0, fi_cancel(&b->ep->fid, &in[0]));
	ASSERT_EQ(FI_MSG | FI_RECV,
		  expect_error(b->rx_cq, &in[0], FI_ECANCELED).flags);

	ASSERT_EQ(0, fi_inject(a->ep, "x", 1, a->peer));
	expect_done(b->rx_cq, &in[1]);
	ASSERT_EQ(0, memcmp(in, "\0x\0", 3));

	/* Neither of these is outstanding any more. */
	fi_cancel(&b->ep->fid, &in[0]);
	fi_cancel(&b->ep->fid, &in[1]);
	expect_no_completion(b->rx_cq);
	ASSERT_EQ(0, fi_inject(a->ep, "y", 1, a->peer));
	expect_done(b->rx_cq, &in[2]);
}

TEST_F(pair, cancel_racing_a_message_loses_nothing)
{
	struct node *a = &self->a, *b = &self->b;
	struct fi_cq_err_entry entry;
	uint64_t in;

	node_pair(a, b);
	for (uint64_t i = 1; i <= scaled(300); i++) {
		post_recv(b, &in, sizeof(in), CTX(i));
		ASSERT_EQ(0, fi_inject(a->ep, &i, sizeof(i), a->peer));
		fi_cancel(&b->ep->fid, CTX(i));
		entry = cq_next(b->rx_cq);
		ASSERT_EQ(CTX(i), entry.op_context);
		if (entry.err) {
			ASSERT_EQ(FI_ECANCELED, entry.err);
			post_recv(b, &in, sizeof(in), CTX(i));
			expect_done(b->rx_cq, CTX(i));
		}
		ASSERT_EQ(i, in);
	}
	expect_no_completion(b->rx_cq);
}

/* The last send promises another that never comes, and still goes out. */
TEST_F(pair, batch_with_fi_more_arrives_in_order)
{
	enum {
		COUNT = 200
	};
	uint64_t out[COUNT], in[COUNT];

	node_pair(&self->a, &self->b);
	for (int i = 0; i < COUNT; i++)
		ASSERT_EQ(0, recv_flags(&self->b, &in[i], sizeof(*in), &in[i],
					FI_MORE));
	for (int i = 0; i < COUNT; i++) {
		out[i] = i;
		ASSERT_EQ(0, send_flags(&self->a, &out[i], sizeof(*out), out,
					FI_MORE));
	}
	for (int i = 0; i < COUNT; i++) {
		ASSERT_EQ(0, cq_next(self->b.rx_cq).err);
		expect_done(self->a.tx_cq, out);
	}
	ASSERT_EQ(0, memcmp(in, out, sizeof(in)));
}

TEST_F(pair, unknown_flags_are_refused)
{
	node_pair(&self->a, &self->b);
	ASSERT_EQ(-FI_EBADFLAGS,
		  send_flags(&self->a, NULL, 0, CTX(1), FI_MULTICAST));
	ASSERT_EQ(-FI_EBADFLAGS,
		  recv_flags(&self->b, NULL, 0, CTX(2), FI_MULTICAST));
	expect_transfer(&self->a, &self->b, SMALL);
}

TEST_HARNESS_MAIN

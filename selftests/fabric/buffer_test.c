// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Any memory will do for a message, and bad memory fails only its operation. */
#include "pair.h"

#define FILLER 0xa5

MSG_AND_RDM_FIXTURE(buffer);

static const size_t lengths[] = { SMALL, 16 * KiB, LARGE };

static void move(struct node *from, struct node *to, const void *out, void *in,
		 size_t len, size_t room)
{
	post_recv(to, in, room, CTX(1));
	post_send(from, out, len, CTX(2));
	CHECK_EQ(len, expect_done(to->rx_cq, CTX(1)).len);
	expect_done(from->tx_cq, CTX(2));
}

/* @len bytes of which the last is not accessible. */
static char *ending_badly(size_t len)
{
	return (char *)buffer_alloc(MiB) + MiB - len + 1;
}

TEST_F(buffer, unaligned_message_spares_its_neighbours)
{
	const size_t size = LARGE + 8 * KiB, offset = 4 * KiB - 3;
	char *out = buffer_alloc(size), *in = buffer_alloc(size);

	node_pair(&self->a, &self->b);
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];

		memset(in, FILLER, size);
		pattern_fill(out + 1, len, i);
		move(&self->a, &self->b, out + 1, in + offset, len,
		     size - offset);
		ASSERT_TRUE(all_bytes_are(in, offset, FILLER));
		ASSERT_TRUE(pattern_matches(in + offset, len, i));
		ASSERT_TRUE(all_bytes_are(in + offset + len,
					  size - offset - len, FILLER));
	}
}

static size_t resident_bytes(void *buf, size_t len)
{
	size_t pages = len / getpagesize(), count = 0;
	unsigned char *state = buffer_alloc(pages);

	CHECK(!mincore(buf, len, state));
	for (size_t i = 0; i < pages; i++)
		count += state[i] & 1;
	return count * getpagesize();
}

TEST_F(buffer, long_receive_is_touched_only_where_data_lands)
{
	const size_t room = 8 * MiB;
	char *out = pattern_alloc(LARGE, 1), *in = buffer_alloc(room);

	madvise(in, room, MADV_NOHUGEPAGE);
	node_pair(&self->a, &self->b);
	move(&self->a, &self->b, out, in, 1, room);
	ASSERT_EQ(getpagesize(), resident_bytes(in, room));
	ASSERT_EQ(0, pinned_bytes(0));

	move(&self->a, &self->b, out, in, LARGE, room);
	ASSERT_LT(resident_bytes(in, room), LARGE + getpagesize());
	ASSERT_LT(pinned_bytes(0), 2 * (LARGE + getpagesize()));
	ASSERT_TRUE(pattern_matches(in, LARGE, 1));
}

TEST_F(buffer, pages_that_were_never_touched_are_sent_as_zeros)
{
	node_pair(&self->a, &self->b);
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];
		char *in = pattern_alloc(len, 1);

		move(&self->a, &self->b, buffer_alloc(len), in, len, len);
		ASSERT_TRUE(all_bytes_are(in, len, 0));
	}
}

TEST_F(buffer, read_only_file_can_be_sent)
{
	char *expected = pattern_alloc(LARGE, 1);
	int fd = memfd_create("message", MFD_CLOEXEC);

	ASSERT_EQ(LARGE, write(fd, expected, LARGE));
	node_pair(&self->a, &self->b);
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];
		char *out = mmap(NULL, len, PROT_READ, MAP_SHARED, fd, 0);
		char *in = buffer_alloc(len);

		ASSERT_NE(MAP_FAILED, out);
		move(&self->a, &self->b, out, in, len, len);
		ASSERT_TRUE(pattern_matches(in, len, 1));
	}
}

TEST_F(buffer, receive_does_not_reach_a_forked_child)
{
	char *out = pattern_alloc(LARGE, 1), *in = buffer_alloc(LARGE);
	struct child child;

	node_pair(&self->a, &self->b);
	move(&self->a, &self->b, out, in, LARGE, LARGE);
	if (child_fork(&child)) {
		child_barrier(&child);
		CHECK(pattern_matches(in, LARGE, 1));
		child_exit();
	}
	pattern_fill(out, LARGE, 2);
	move(&self->a, &self->b, out, in, LARGE, LARGE);
	ASSERT_TRUE(pattern_matches(in, LARGE, 2));
	child_barrier(&child);
	child_reap(&child);
}

TEST_F(buffer, registering_is_allowed)
{
	char *out = pattern_alloc(LARGE, 1), *in = buffer_alloc(LARGE);
	struct node *a = &self->a, *b = &self->b;
	struct fid_mr *tx, *rx;

	node_pair(a, b);
	ASSERT_EQ(0, fi_mr_reg(a->domain, out, LARGE, FI_SEND, 0, 1, 0, &tx,
			       NULL));
	ASSERT_EQ(0,
		  fi_mr_reg(b->domain, in, LARGE, FI_RECV, 0, 1, 0, &rx, NULL));
	ASSERT_EQ(0, pinned_bytes(0));
	ASSERT_EQ(0, fi_recv(b->ep, in, LARGE, fi_mr_desc(rx), b->peer, in));
	ASSERT_EQ(0, fi_send(a->ep, out, LARGE, fi_mr_desc(tx), a->peer, out));
	expect_done(b->rx_cq, in);
	expect_done(a->tx_cq, out);
	ASSERT_TRUE(pattern_matches(in, LARGE, 1));
	ASSERT_EQ(0, fi_close(&tx->fid));
	ASSERT_EQ(0, fi_close(&rx->fid));
}

TEST_F(buffer, bad_inject_is_refused)
{
	struct node *a = &self->a;

	node_pair(a, &self->b);
	ASSERT_EQ(-FI_EFAULT, fi_inject(a->ep, NULL, 1, a->peer));
	ASSERT_EQ(-FI_EFAULT,
		  fi_inject(a->ep, ending_badly(SMALL), SMALL, a->peer));
	expect_transfer(a, &self->b, SMALL);
}

/*
 * The receive that a bad send was heading for either stays posted or, if part
 * of the message had gone out, fails. It never succeeds with half a message.
 */
TEST_F(buffer, bad_send_fails_alone)
{
	struct node *a = &self->a, *b = &self->b;
	char *in = buffer_alloc(LARGE);
	struct fi_cq_err_entry entry;

	node_pair(a, b);
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		post_recv(b, in, LARGE, CTX(1));
		post_send(a, ending_badly(lengths[i]), lengths[i], CTX(2));
		ASSERT_EQ(FI_MSG | FI_SEND,
			  expect_error(a->tx_cq, CTX(2), FI_EFAULT).flags);

		ASSERT_EQ(0, fi_inject(a->ep, "x", 1, a->peer));
		entry = cq_next(b->rx_cq);
		if (entry.err) {
			ASSERT_EQ(FI_EREMOTEIO, entry.err);
			post_recv(b, in, LARGE, CTX(1));
			entry = expect_done(b->rx_cq, CTX(1));
		}
		ASSERT_EQ(1, entry.len);
		expect_transfer(a, b, lengths[i]);
	}
}

static void expect_bad_receive(struct node *from, struct node *to, void *in,
			       size_t len, bool unexpected)
{
	char *out = pattern_alloc(len, 1);

	if (!unexpected)
		post_recv(to, in, len, CTX(1));
	post_send(from, out, len, CTX(2));
	if (unexpected) {
		WAIT_UNTIL(node_stat(to, "held"));
		post_recv(to, in, len, CTX(1));
	}
	expect_error(to->rx_cq, CTX(1), FI_EFAULT);
	expect_done(from->tx_cq, CTX(2));
	expect_transfer(from, to, len);
}

TEST_F(buffer, bad_receive_fails_alone)
{
	struct node *a = &self->a, *b = &self->b;
	char *read_only = pattern_alloc(LARGE, 2);

	ASSERT_EQ(0, mprotect(read_only, LARGE, PROT_READ));
	node_pair(a, b);
	for (int i = 0; i < 2 * ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i / 2];

		expect_bad_receive(a, b, NULL, len, i % 2);
		expect_bad_receive(a, b, ending_badly(len), len, i % 2);
		expect_bad_receive(a, b, read_only, len, i % 2);
	}
	ASSERT_TRUE(pattern_matches(read_only, LARGE, 2));
}

TEST_F(buffer, receive_is_bad_only_where_a_byte_lands)
{
	char *out = pattern_alloc(LARGE, 1);

	node_pair(&self->a, &self->b);
	move(&self->a, &self->b, NULL, NULL, 0, 256);
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];
		char *in = ending_badly(len + 1);

		move(&self->a, &self->b, out, in, len, len + MiB);
		ASSERT_TRUE(pattern_matches(in, len, 1));
	}
}

TEST_F(buffer, receive_unmapped_after_posting_fails)
{
	char *out = buffer_alloc(LARGE), *in = pattern_alloc(LARGE, 1);

	node_pair(&self->a, &self->b);
	move(&self->a, &self->b, out, in, LARGE, LARGE);
	post_recv(&self->b, in, LARGE, CTX(1));
	buffer_free(in, LARGE);
	post_send(&self->a, out, LARGE, CTX(2));
	expect_error(self->b.rx_cq, CTX(1), FI_EFAULT);
	expect_done(self->a.tx_cq, CTX(2));
}

TEST_HARNESS_MAIN

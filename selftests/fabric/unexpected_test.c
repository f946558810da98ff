// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Messages that come before their receive, and processes that do not run. */
#include <poll.h>

#include "pair.h"
#include "peer.h"

#define HUGE (16 * MiB)
#define MAX_HELD 4096
#define ONE_PEERS_SHARE (MAX_HELD - MAX_HELD / 8)
#define MAX_HELD_BYTES MiB
#define WINDOW 256

TAGGED_FIXTURE(early, 0);

TEST_F(early, messages_of_any_size_wait_for_their_receive)
{
	static const size_t lengths[] = {
		0, 1, 4 * KiB, 8 * KiB, 16 * KiB, 16 * KiB + 1, 2 * MiB + 1, 9,
	};
	const int count = ARRAY_SIZE(lengths);

	node_pair(&self->a, &self->b);
	for (int i = 0; i < count; i++)
		tagged_send(&self->b, i + 1, lengths[i]);
	wait_until_held(&self->a, count);
	EXPECT_LT(node_stat(&self->a, "held-bytes"), 64 * KiB);

	for (int i = count - 1; i >= 0; i--)
		expect_tagged(&self->a, i + 1, lengths[i]);
	cq_drain(self->b.tx_cq, count);
	EXPECT_EQ(0, node_stat(&self->a, "held"));
	EXPECT_EQ(0, node_stat(&self->a, "held-bytes"));
}

/* Injects reuse one buffer, so the sender must keep what it cannot send. */
TEST_F(early, bytes_are_bounded_and_do_not_block_a_later_match)
{
	const int count = 2 * MAX_HELD_BYTES / (4 * KiB);
	struct node *a = &self->a, *b = &self->b;
	char out[4 * KiB];

	set_bound(MAX_UNEXPECTED_BYTES, MAX_HELD_BYTES);
	node_pair(a, b);
	for (int tag = 1; tag <= count; tag++) {
		pattern_fill(out, sizeof(out), tag);
		/* The sender's own bound is met if the receiver is slow to take them. */
		WAIT_UNTIL(!fi_tinject(b->ep, out, sizeof(out), b->peer, tag));
	}
	tagged_send(b, count + 1, SMALL);
	expect_tagged(a, count + 1, SMALL);
	EXPECT_EQ(count, node_stat(a, "held"));
	EXPECT_LE(node_stat(a, "held-bytes"), MAX_HELD_BYTES);

	for (int tag = 1; tag <= count; tag++)
		expect_next_tagged(a, tag, sizeof(out));
}

/* Sends tags from 0 up until it has been refused for a while. */
static uint64_t flood(struct node *node)
{
	int fd = fd_of(&node->ep->fid);
	uint64_t tag = 0;

	for (;;) {
		ssize_t ret = tsend_flags(node, NULL, 0, tag, NULL, FI_MORE);

		if (!ret) {
			CHECK(++tag < 16 * ONE_PEERS_SHARE);
			continue;
		}
		CHECK_EQ(-FI_EAGAIN, ret);
		if (!poll_fd(fd, POLLOUT,
			     tag < ONE_PEERS_SHARE ? patience_ms() :
						     quiet_ms()))
			return tag;
	}
}

static void receive_in_order(struct node *node, uint64_t count)
{
	for (uint64_t first = 0; first < count; first += WINDOW) {
		uint64_t end = first + WINDOW < count ? first + WINDOW : count;

		for (uint64_t i = first; i < end; i++)
			CHECK_EQ(0, fi_trecv(node->ep, NULL, 0, NULL,
					     node->peer, 0, ANY_TAG, CTX(i)));
		for (uint64_t i = first; i < end; i++) {
			struct fi_cq_err_entry entry = cq_next(node->rx_cq);

			CHECK_EQ(0, entry.err);
			CHECK_EQ((uintptr_t)entry.op_context, entry.tag);
		}
	}
}

TEST_F(early, a_sender_is_held_back_and_then_all_arrive_in_order)
{
	uint64_t count;

	set_bound(MAX_UNEXPECTED, MAX_HELD);
	self->b.tx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(&self->a, &self->b);
	count = flood(&self->b);
	EXPECT_GE(count, ONE_PEERS_SHARE);
	EXPECT_LE(node_stat(&self->a, "held"), ONE_PEERS_SHARE);

	receive_in_order(&self->a, count);
	ASSERT_TRUE(poll_fd(fd_of(&self->b.ep->fid), POLLOUT, patience_ms()));
	expect_transfer(&self->b, &self->a, SMALL);
}

TEST_F(early, a_sender_that_is_held_back_learns_of_the_peers_end)
{
	struct node *a = &self->a;
	ssize_t ret;

	set_bound(MAX_UNEXPECTED, MAX_HELD);
	a->tx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(a, &self->b);
	flood(a);
	node_close_ep(&self->b);
	ASSERT_NE(0, poll_fd(fd_of(&a->ep->fid), POLLOUT, patience_ms()));

	WAIT_UNTIL(!node_stat(a, "channels"));
	ret = tsend_flags(a, NULL, 0, 1, CTX(1), FI_COMPLETION);
	if (variant->type == FI_EP_MSG) {
		EXPECT_EQ(-FI_ENOTCONN, ret);
		return;
	}
	ASSERT_EQ(0, ret);
	expect_error(a->tx_cq, CTX(1), FI_ECONNREFUSED);
}

TEST_F(early, closing_with_held_messages_ends_their_sends)
{
	struct fi_context claim;

	node_pair(&self->a, &self->b);
	tagged_send(&self->a, 1, SMALL);
	expect_done(self->a.tx_cq, CTX(1));
	tagged_send(&self->a, 2, MiB);
	tagged_send(&self->a, 3, MiB);
	wait_until_held(&self->b, 3);
	ASSERT_EQ(0, trecv_flags(&self->b, NULL, 0, 3, 0, &claim,
				 FI_PEEK | FI_CLAIM));
	expect_done(self->b.rx_cq, &claim);

	node_close_ep(&self->b);
	for (int i = 0; i < 2; i++)
		EXPECT_NE(0, cq_next(self->a.tx_cq).err);
}

TEST_F(early, large_sends_finish_in_reverse_under_the_lock_limit)
{
	become_nobody();
	node_pair(&self->a, &self->b);
	for (int tag = 1; tag <= 3; tag++)
		tagged_send(&self->b, tag, 4 * MiB);
	for (int tag = 3; tag >= 1; tag--) {
		expect_tagged(&self->a, tag, 4 * MiB);
		expect_done(self->b.tx_cq, CTX(tag));
	}
	EXPECT_GT(node_stat(&self->a, "zero-copy-bytes"), 0);
}

TAGGED_FIXTURE(stopped, 0);

/* On RDM, even the connection is made while the receiver is stopped. */
TEST_F(stopped, receiver_gets_16_mib)
{
	char *buf = buffer_alloc(HUGE);
	struct child child;

	become_nobody();
	if (child_fork(&child)) {
		node_join(&self->b, &child);
		post_trecv(&self->b, buf, HUGE, 1, CTX(1));
		child_barrier(&child);
		child_barrier(&child);
		ASSERT_TRUE(pattern_matches(buf, HUGE, 1));
		ASSERT_EQ(HUGE, expect_done(self->b.rx_cq, CTX(1)).len);
		child_exit();
	}
	node_join(&self->a, &child);
	child_barrier(&child);
	child_stop(&child);

	pattern_fill(buf, HUGE, 1);
	ASSERT_EQ(0, tsend_flags(&self->a, buf, HUGE, 1, CTX(1),
				 FI_DELIVERY_COMPLETE));
	expect_done(self->a.tx_cq, CTX(1));
	WAIT_UNTIL(fdinfo_sum(child.pid, "fidfd-received-bytes") == HUGE);
	child_resume(&child);
	child_barrier(&child);
	child_reap(&child);
}

TEST_F(stopped, sender_delivers_16_mib_without_another_call)
{
	struct child child;

	become_nobody();
	if (child_fork(&child)) {
		node_join(&self->b, &child);
		tagged_send(&self->b, 1, HUGE);
		child_barrier(&child);
		for (;;)
			pause();
	}
	node_join(&self->a, &child);
	child_barrier(&child);
	child_stop(&child);
	expect_tagged(&self->a, 1, HUGE);
	EXPECT_EQ('T', process_state(child.pid));
	child_kill(&child);
}

TEST_HARNESS_MAIN

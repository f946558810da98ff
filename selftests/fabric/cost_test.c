// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The counts of what an adapter charges for, against known traffic. */
#include <poll.h>
#include <sys/ioctl.h>

#include <linux/fidfd.h>

#include "dgram.h"
#include "region.h"

#define ROUNDS 20

struct cost {
	long long interrupts, work_requests, registrations, copied;
};

static struct cost cost_since(struct node *node, struct cost before)
{
	return (struct cost){
		node_stat(node, "interrupts") - before.interrupts,
		node_stat(node, "work-requests") - before.work_requests,
		node_stat(node, "registrations") - before.registrations,
		node_stat(node, "copied-bytes") - before.copied,
	};
}

static struct cost cost_of(struct node *node)
{
	return cost_since(node, (struct cost){});
}

static long long calls_on(struct fid *fid)
{
	return fdinfo_value(0, fd_of(fid), "fidfd-system-calls");
}

/* Nothing of ours runs while the message arrives, so it takes an interrupt. */
static void send_to_a_sleeper(struct node *from, struct node *to)
{
	static char in[SMALL], out[SMALL];

	post_recv(to, in, SMALL, in);
	CHECK(!poll_fd(fd_of(&to->rx_cq->fid), POLLIN, 1));
	post_send(from, out, SMALL, out);
	CHECK(poll_fd(fd_of(&to->rx_cq->fid), POLLIN, patience_ms()));
	expect_done(to->rx_cq, in);
	expect_done(from->tx_cq, out);
}

static void check_small_messages(struct node *a, struct node *b)
{
	struct cost sender, receiver;

	node_pair(a, b);
	send_to_a_sleeper(a, b);
	sender = cost_of(a);
	receiver = cost_of(b);
	for (int i = 0; i < ROUNDS; i++)
		send_to_a_sleeper(a, b);
	sender = cost_since(a, sender);
	receiver = cost_since(b, receiver);

	CHECK_EQ(0, sender.registrations + receiver.registrations);
	CHECK_EQ(ROUNDS * SMALL, receiver.copied);
	if (uses_local()) {
		CHECK(sender.copied <= 2 * ROUNDS * SMALL);
		CHECK_EQ(0, sender.interrupts + receiver.interrupts);
		CHECK_EQ(0, sender.work_requests + receiver.work_requests);
		return;
	}
	CHECK_EQ(ROUNDS * SMALL, sender.copied);
	/* Besides a send and a receive, a few frames return credit. */
	CHECK(sender.work_requests >= ROUNDS);
	CHECK(receiver.work_requests >= ROUNDS / 2);
	CHECK(sender.work_requests + receiver.work_requests <= 6 * ROUNDS);
	CHECK(receiver.interrupts >= ROUNDS / 2);
	CHECK(receiver.interrupts <= 3 * ROUNDS);
}

MSG_AND_RDM_FIXTURE(cost);

TEST_F(cost, small_messages)
{
	check_small_messages(A, B);
}

TEST_F(cost, an_unexpected_message_is_copied_twice)
{
	char in[SMALL], out[SMALL] = {};

	node_pair(A, B);
	post_send(A, out, SMALL, out);
	WAIT_UNTIL(node_stat(B, "held") == 1);
	ASSERT_EQ(SMALL, cost_of(B).copied);
	post_recv(B, in, SMALL, in);
	expect_done(B->rx_cq, in);
	expect_done(A->tx_cq, out);
	ASSERT_EQ(2 * SMALL, cost_of(B).copied);
}

TEST_F(cost, a_large_message_is_registered_or_copied_once)
{
	node_pair(A, B);
	expect_transfer(A, B, LARGE);
	ASSERT_EQ(uses_device(), cost_of(A).registrations);
	/* None, if its pages happen to be adjacent. */
	ASSERT_GE(uses_device(), cost_of(B).registrations);
	ASSERT_EQ(uses_local() ? LARGE : 0,
		  cost_of(A).copied + cost_of(B).copied);
}

TEST_F(cost, each_fd_counts_its_system_calls)
{
	struct fidfd_plain enter = { .size = sizeof(enter) };
	long long on_ep, on_cq;
	char out[SMALL] = {};

	node_pair(A, B);
	expect_transfer(A, B, SMALL);
	on_ep = calls_on(&A->ep->fid);
	on_cq = calls_on(&A->rx_cq->fid);
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, fi_inject(A->ep, out, SMALL, A->peer));
	for (int i = 0; i < 5; i++)
		ASSERT_LE(0,
			  ioctl(fd_of(&A->rx_cq->fid), FIDFD_CQ_ENTER, &enter));
	ASSERT_EQ(on_ep + 3, calls_on(&A->ep->fid));
	ASSERT_EQ(on_cq + 5, calls_on(&A->rx_cq->fid));
}

DGRAM_FIXTURE(datagram_cost);

TEST_F(datagram_cost, small_messages)
{
	check_small_messages(A, B);
}

TEST_HARNESS_MAIN

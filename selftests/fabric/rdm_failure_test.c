// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* RDM peers that are absent, die, and come back. */
#include <arpa/inet.h>

#include "pair.h"
#include "region.h"
#include "tagged.h"

/* The exit races with the workers, so one death would often miss a defect. */
#define DEATHS (slowdown() > 1 ? 2 : 8)

/* Makes @child a peer of @node that does nothing until it is killed. */
static void start_idle_peer(struct node *node, struct node *peer,
			    struct child *child)
{
	if (child_fork(child)) {
		node_join(peer, child);
		for (;;)
			pause();
	}
	node_join(node, child);
}

static void take_over_name(struct node *successor, struct node *observer)
{
	size_t len = sizeof(union name);
	static char service[8];
	union name name;

	CHECK_EQ(0, fi_av_lookup(observer->av, observer->peer, &name, &len));
	sprintf(service, "%d", ntohs(name.in.sin_port));
	successor->service = service;
	node_learn(successor, observer);
}

TRIO_FIXTURE(failure, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)

/* Sends to a's current peer fail, and meanwhile @healthy is served. */
static void expect_lone_failure(struct node *a, struct node *healthy)
{
	unsigned int failed = 0;

	tagged_send(a, 1, SMALL);
	tagged_send(a, 2, LARGE);
	node_pair(a, healthy);
	tagged_send(a, 3, LARGE);
	tagged_receive(healthy, 3, 0, LARGE);

	for (int i = 0; i < 3; i++) {
		struct fi_cq_err_entry entry = cq_next(a->tx_cq);

		failed |= !!entry.err << (uintptr_t)entry.op_context;
	}
	CHECK_EQ(1 << 1 | 1 << 2, failed);
	node_transfer(a, healthy, SMALL);
}

TEST_F(failure, a_closed_port_fails_only_its_own_sends)
{
	node_learn(&self->a, &self->b);
	node_enable(&self->c);
	node_close_ep(&self->b);
	TRACED(expect_lone_failure(&self->a, &self->c));
}

TEST_F(failure, an_absent_node_fails_only_its_own_sends)
{
	union name name;

	if (!in_guest())
		SKIP(return, "needs an address that is known to be unused");
	name = node_name(&self->a);
	inet_pton(AF_INET, NOBODY_THERE, &name.in.sin_addr);
	node_insert(&self->a, &name);
	TRACED(expect_lone_failure(&self->a, &self->c));
}

TEST_F(failure, a_peer_that_is_a_moment_late_is_reached)
{
	node_make_ep(&self->b, NULL);
	node_learn(&self->a, &self->b);
	tagged_send(&self->a, 1, SMALL);
	expect_no_completion(self->a.tx_cq);
	node_enable(&self->b);
	expect_tagged(&self->b, 1, SMALL);
	expect_done(self->a.tx_cq, CTX(1));
}

TEST_F(failure, a_send_that_waits_to_connect_can_be_cancelled)
{
	node_make_ep(&self->b, NULL);
	node_learn(&self->a, &self->b);
	tagged_send(&self->a, 1, SMALL);
	tagged_send(&self->a, 2, SMALL);
	ASSERT_EQ(0, fi_cancel(&self->a.ep->fid, CTX(1)));
	node_enable(&self->b);
	expect_error(self->a.tx_cq, CTX(1), FI_ECANCELED);
	expect_next_tagged(&self->b, 2, SMALL);
	expect_done(self->a.tx_cq, CTX(2));
}

static void expect_both_sends_fail(struct node *node)
{
	cq_expect(node->tx_cq, CTX(1), ANY_ERROR);
	tagged_send(node, 2, SMALL);
	cq_expect(node->tx_cq, CTX(2), ANY_ERROR);
	cq_expect_empty(node->tx_cq);
}

TEST_F(failure, peer_killed_before_it_matches_a_large_send)
{
	struct child child;

	start_idle_peer(&self->a, &self->b, &child);
	tagged_send(&self->a, 3, SMALL);
	expect_done(self->a.tx_cq, CTX(3));
	tagged_send(&self->a, 1, LARGE);
	WAIT_UNTIL(fdinfo_sum(child.pid, "fidfd-held") == 2);
	child_kill(&child);
	TRACED(expect_both_sends_fail(&self->a));
}

/* The message is so long that the kill comes in the middle, however late. */
TEST_F(failure, peer_killed_during_a_large_send)
{
	char *buf = buffer_alloc(GiB);
	struct child child;

	if (child_fork(&child)) {
		node_join(&self->b, &child);
		post_trecv(&self->b, buf, GiB, 1, CTX(1));
		WAIT_UNTIL(pattern_matches(buf, SMALL, 1));
		raise(SIGKILL);
	}
	node_join(&self->a, &child);
	tagged_send(&self->a, 3, SMALL);
	expect_done(self->a.tx_cq, CTX(3));
	pattern_fill(buf, 8 * MiB, 1);
	post_tsend(&self->a, buf, GiB, 1, CTX(1));
	WAIT_UNTIL(process_state(child.pid) == 'Z');
	child_kill(&child);
	TRACED(expect_both_sends_fail(&self->a));
}

TEST_F(failure, a_sender_killed_in_mid_message_is_reported_as_gone)
{
	for (int i = 0; i < DEATHS; i++) {
		char *buf = buffer_alloc(GiB);
		struct child child;

		if (child_fork(&child)) {
			node_join(&self->b, &child);
			pattern_fill(buf, SMALL, 1);
			post_tsend(&self->b, buf, GiB, 1, CTX(1));
			for (;;)
				pause();
		}
		node_join(&self->a, &child);
		post_trecv(&self->a, buf, GiB, 1, CTX(1));
		WAIT_UNTIL(pattern_matches(buf, SMALL, 1));
		child_kill(&child);
		expect_error(self->a.rx_cq, CTX(1), FI_ECONNRESET);
		buffer_free(buf, GiB);
	}
	node_close_ep(&self->a);
}

RMA_FIXTURE(rma);

/* Its regions and its memory go before its endpoint does. */
TEST_F(rma, a_killed_target_is_reported_as_gone)
{
	char *buf = buffer_alloc(GiB);

	pattern_fill(buf, SMALL, 1);
	for (int i = 0; i < DEATHS; i++) {
		struct child child;

		if (child_fork(&child)) {
			void *region = region_alloc(TARGET, GiB);

			node_join(TARGET, &child);
			WAIT_UNTIL(pattern_matches(region, SMALL, 1));
			raise(SIGKILL);
		}
		node_join(ORIGIN, &child);
		rma_post(ORIGIN, WRITE_OP(buf, GiB, 0), CTX(1));
		expect_error(ORIGIN->tx_cq, CTX(1), FI_ECONNRESET);
		child_kill(&child);
	}
	node_close_ep(ORIGIN);
}

TEST_F(failure, only_receives_directed_at_a_killed_peer_fail)
{
	struct node *a = &self->a;
	struct child child;

	start_idle_peer(a, &self->b, &child);
	ASSERT_EQ(0, tsend_flags(a, NULL, 0, 1, CTX(1), FI_DELIVERY_COMPLETE));
	expect_done(a->tx_cq, CTX(1));
	ASSERT_EQ(0,
		  fi_trecv(a->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 2, 0, CTX(2)));
	post_trecv(a, NULL, 0, 3, CTX(3));
	child_kill(&child);
	expect_error(a->rx_cq, CTX(3), ANY_ERROR);

	node_learn(&self->c, a);
	tagged_send(&self->c, 2, 0);
	expect_done(a->rx_cq, CTX(2));
}

/* The child sends a small message with tag 1 and a large one with tag 2. */
static void fork_sender(struct node *to, struct node *from, struct child *child)
{
	if (child_fork(child)) {
		node_join(from, child);
		tagged_send(from, 1, SMALL);
		tagged_send(from, 2, LARGE);
		for (;;)
			pause();
	}
	node_join(to, child);
}

/* Left in place, the large one would fail a receive that is open to anyone. */
TEST_F(failure, a_killed_senders_small_message_stays_and_its_large_one_goes)
{
	struct node *a = &self->a;
	struct child child;

	fork_sender(a, &self->b, &child);
	wait_until_held(a, 2);
	child_kill(&child);
	WAIT_UNTIL(!node_stat(a, "channels"));

	expect_tagged(a, 1, SMALL);
	node_learn(&self->c, a);
	tagged_send(&self->c, 2, SMALL);
	a->peer = FI_ADDR_UNSPEC;
	expect_tagged(a, 2, SMALL);
}

TEST_F(failure, a_killed_senders_claimed_message_fails_its_receive)
{
	struct node *a = &self->a;
	struct fi_context claim;
	struct child child;

	fork_sender(a, &self->b, &child);
	expect_tagged(a, 1, SMALL);
	wait_until_held(a, 1);
	ASSERT_EQ(0, trecv_flags(a, NULL, 0, 2, 0, &claim, FI_PEEK | FI_CLAIM));
	expect_done(a->rx_cq, &claim);
	child_kill(&child);
	WAIT_UNTIL(!node_stat(a, "channels"));

	ASSERT_EQ(0, trecv_flags(a, buffer_alloc(LARGE), LARGE, 2, 0, &claim,
				 FI_CLAIM));
	expect_error(a->rx_cq, &claim, FI_ECONNRESET);
}

TEST_F(failure, a_restarted_peer_is_reached_at_its_old_index)
{
	struct node *a = &self->a;
	struct child child;

	start_idle_peer(a, &self->b, &child);
	tagged_send(a, 1, LARGE);
	WAIT_UNTIL(fdinfo_sum(child.pid, "fidfd-held"));
	child_kill(&child);
	expect_error(a->tx_cq, CTX(1), ANY_ERROR);

	take_over_name(&self->c, a);
	tagged_send(a, 2, LARGE);
	expect_next_tagged(&self->c, 2, LARGE);
	expect_done(a->tx_cq, CTX(2));
	expect_transfer(&self->c, a, SMALL);
}

/* The old connection may not have been seen to end when the new one comes. */
TEST_F(failure, a_peer_that_restarts_at_once_can_speak_first)
{
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	for (int life = 1; life <= 6; life++) {
		tagged_send(b, life, SMALL);
		expect_done(b->tx_cq, CTX(life));
		if (life % 2)
			expect_next_tagged(a, life, SMALL);
		node_close(b);
		node_init(b, FI_EP_RDM, FI_MSG | FI_TAGGED);
		take_over_name(b, a);
		if (life % 2 == 0)
			expect_next_tagged(a, life, SMALL);
	}
	expect_transfer(b, a, LARGE);
	expect_transfer(a, b, LARGE);
}

TEST_F(failure, closing_while_connecting_is_clean)
{
	node_make_ep(&self->b, NULL);
	node_enable(&self->c);
	for (int round = 0; round < 8; round++) {
		node_learn(&self->a, round % 2 ? &self->b : &self->c);
		tagged_send(&self->a, 1, LARGE);
		sleep_ms(round * slowdown());
		node_close_ep(&self->a);
	}
	expect_no_completion(self->a.tx_cq);
	WAIT_UNTIL(!node_stat(&self->c, "channels"));
	node_pair(&self->a, &self->c);
	expect_transfer(&self->a, &self->c, SMALL);
}

TEST_HARNESS_MAIN

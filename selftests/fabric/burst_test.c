// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Sends that come back to back share frames; no other send ever waits. */
#include "pair.h"

#define FREE 4
#define COUNT 100
/* So long that every post is back to back, however slow the machine. */
#define LONG_US 1000000000

/* clang-format off */
FIXTURE(burst) { struct node a, b; unsigned int usual_us; };
FIXTURE_VARIANT(burst) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(burst, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(burst, rdm) { FI_EP_RDM };
/* clang-format on */

FIXTURE_SETUP(burst)
{
	self->usual_us = swap_parameter("burst_us", LONG_US);
	node_init(&self->a, variant->type, FI_MSG);
	node_init(&self->b, variant->type, FI_MSG);
}

FIXTURE_TEARDOWN_PARENT(burst)
{
	swap_parameter("burst_us", self->usual_us);
}

/* Returns how many waited. The sender makes no call after its last post. */
static long long stream(struct node *from, struct node *to, uint64_t count,
			size_t len)
{
	long long before = node_stat(from, "batched");
	uint64_t message[512] = {};

	for (message[0] = 0; message[0] < count; message[0]++)
		CHECK_EQ(0, fi_inject(from->ep, message, len, from->peer));
	for (uint64_t i = 0; i < count; i++) {
		post_recv(to, message, len, message);
		expect_done(to->rx_cq, message);
		CHECK_EQ(i, message[0]);
	}
	return node_stat(from, "batched") - before;
}

static void answer(struct node *a, struct node *b)
{
	CHECK_EQ(0, stream(a, b, 1, 8));
	CHECK_EQ(0, stream(b, a, 1, 8));
}

TEST_F(burst, only_the_later_sends_wait_and_all_arrive_in_order)
{
	node_pair(&self->a, &self->b);
	answer(&self->a, &self->b);
	ASSERT_EQ(0, stream(&self->a, &self->b, FREE, 8));
	ASSERT_EQ(0, stream(&self->b, &self->a, 1, 8));
	/* A poster that has to wait for a worker's lock begins a new run. */
	ASSERT_GT(stream(&self->a, &self->b, COUNT, 8), COUNT / 4);
}

TEST_F(burst, after_a_long_run_only_the_first_of_the_next_is_free)
{
	int tries = 10;

	node_pair(&self->a, &self->b);
	do {
		/* Waiting for a worker's lock can cut the long run short. */
		ASSERT_GT(tries--, 0);
		stream(&self->a, &self->b, COUNT, 8);
		stream(&self->b, &self->a, 1, 8);
	} while (stream(&self->a, &self->b, FREE, 8) != FREE - 1);

	stream(&self->b, &self->a, 1, 8);
	ASSERT_EQ(0, stream(&self->a, &self->b, FREE, 8));
}

TEST_F(burst, sends_that_wait_for_an_answer_are_no_burst)
{
	node_pair(&self->a, &self->b);
	for (int i = 0; i < 3 * FREE; i++)
		answer(&self->a, &self->b);
}

TEST_F(burst, sends_with_pauses_are_no_burst)
{
	swap_parameter("burst_us", self->usual_us);
	node_pair(&self->a, &self->b);
	for (int i = 0; i < 3 * FREE; i++) {
		ASSERT_EQ(0, stream(&self->a, &self->b, 1, 8));
		sleep_ms(2);
	}
}

TEST_F(burst, large_sends_do_not_wait)
{
	node_pair(&self->a, &self->b);
	answer(&self->a, &self->b);
	ASSERT_EQ(0, stream(&self->a, &self->b, 3 * FREE, 4 * KiB));
}

TEST_F(burst, sends_that_are_counted_do_not_wait)
{
	node_add_cntr(&self->a, FI_SEND);
	node_pair(&self->a, &self->b);
	answer(&self->a, &self->b);
	ASSERT_EQ(0, stream(&self->a, &self->b, 3 * FREE, 8));
}

TEST_F(burst, zero_turns_it_off)
{
	swap_parameter("burst_us", 0);
	node_pair(&self->a, &self->b);
	answer(&self->a, &self->b);
	ASSERT_EQ(0, stream(&self->a, &self->b, 3 * FREE, 8));
}

TEST_HARNESS_MAIN

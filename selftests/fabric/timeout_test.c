// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * How long an outage may be, against peer_timeout. Times are exact only when the
 * clock counts instructions, so this needs ICOUNT=1.
 */
#include "pair.h"
#include "peer.h"
#include "robust/wire.h"
#include "tagged.h"

#define A (&self->a)
#define B (&self->b)
#define TIMEOUT_MS 10000

/* clang-format off */
FIXTURE(outage) { struct node a, b; FILE *tc; };
FIXTURE_VARIANT(outage) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(outage, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(outage, rdm) { FI_EP_RDM };
/* clang-format on */

FIXTURE_SETUP(outage)
{
	if (!in_guest() || strcmp(test_env("ICOUNT"), "1"))
		SKIP(return, "needs a guest with ICOUNT=1");
	set_bound("FI_FIDFD_PEER_TIMEOUT", TIMEOUT_MS / 1000);
	wire("add");
	self->tc = wire_open_shaper();
	node_init(A, variant->type, FI_MSG | FI_TAGGED);
	node_init(B, variant->type, FI_MSG | FI_TAGGED);
	A->host = WIRE_ADDR_A;
	B->host = WIRE_ADDR_B;
	node_pair(B, A);
	expect_transfer(A, B, LARGE);
}

FIXTURE_TEARDOWN_PARENT(outage)
{
	if (in_guest())
		wire("delete");
}

/* The lengths differ, so that the link comes back at any point of an attempt. */
TEST_F(outage, may_last_four_fifths_of_the_time_out)
{
	for (int ms = TIMEOUT_MS * 8 / 10; ms > TIMEOUT_MS * 7 / 10; ms -= 50) {
		expect_transfer(A, B, SMALL);
		wire_set_loss(self->tc, 100);
		tagged_send(A, ms, LARGE);
		sleep_ms(ms);
		wire_set_loss(self->tc, 0);
		expect_tagged(B, ms, LARGE);
		expect_done(A->tx_cq, CTX(ms));
	}
}

TEST_F(outage, is_reported_within_a_tenth_of_the_time_out)
{
	int64_t start;

	expect_transfer(A, B, SMALL);
	wire_set_loss(self->tc, 100);
	start = now_ms();
	tagged_send(A, 1, LARGE);
	expect_error(A->tx_cq, CTX(1), FI_ETIMEDOUT);
	EXPECT_LE(TIMEOUT_MS * 9 / 10, now_ms() - start);
	EXPECT_GE(TIMEOUT_MS * 11 / 10, now_ms() - start);
}

TEST_HARNESS_MAIN

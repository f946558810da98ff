// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * How often an operation crosses the wire, and what it finds ahead of it. Times are
 * exact only when the clock counts instructions, so this needs ICOUNT=1.
 */
#include <stdlib.h>

#include "pair.h"
#include "region.h"
#include "robust/wire.h"
#include "tagged.h"

#define A (&self->a)
#define B (&self->b)
#define DELAY_MS 100
#define WARM_UP 8
#define BURST 16
#define EAGER_LIMIT "FI_FIDFD_EAGER_LIMIT"

/* clang-format off */
FIXTURE(wire) { struct node a, b; char *out, *in; };
FIXTURE_VARIANT(wire) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(wire, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(wire, rdm) { FI_EP_RDM };
/* clang-format on */

FIXTURE_SETUP(wire)
{
	if (!in_guest() || strcmp(test_env("ICOUNT"), "1"))
		SKIP(return, "needs a guest with ICOUNT=1");
	swap_parameter("eager_limit", 0);
	wire("add");
	node_init(A, variant->type, FI_MSG | FI_TAGGED | FI_RMA);
	node_init(B, variant->type, FI_MSG | FI_TAGGED | FI_RMA);
	A->host = WIRE_ADDR_A;
	B->host = WIRE_ADDR_B;
	self->out = pattern_alloc(256 * KiB, 1);
	self->in = pattern_alloc(256 * KiB, 2);
}

FIXTURE_TEARDOWN_PARENT(wire)
{
	if (in_guest())
		wire("delete");
}

static int crossings_since(int64_t start)
{
	return (now_ms() - start + DELAY_MS / 2) / DELAY_MS;
}

/* Of a message from @parts buffers, from its post until it has been received. */
static int time_message(struct node *from, struct node *to, char *out, char *in,
			size_t len, int parts)
{
	struct iovec iov[4];
	int64_t start;
	int crossings;

	for (int i = 0; i < parts; i++)
		iov[i] = (struct iovec){ out + i * len / parts, len / parts };
	memset(in, 0, len);
	post_recv(to, in, len, in);
	/* Soft-RoCE registers nothing until its earlier frames are acknowledged. */
	sleep_ms(6 * DELAY_MS);
	start = now_ms();
	CHECK_EQ(0, fi_sendv(from->ep, iov, NULL, parts, from->peer, out));
	expect_done(to->rx_cq, in);
	crossings = crossings_since(start);
	expect_done(from->tx_cq, out);
	CHECK(!memcmp(in, out, len));
	return crossings;
}

/* The most that a message takes, once the connection knows its link. */
static int crossings_of(struct node *from, struct node *to, char *out, char *in,
			size_t len, int parts)
{
	int most = 0;

	for (int i = 0; i < 2 * WARM_UP; i++) {
		int crossings = time_message(from, to, out, in, len, parts);

		if (i >= WARM_UP && crossings > most)
			most = crossings;
	}
	return most;
}

#define CROSSINGS(len, parts) \
	crossings_of(A, B, self->out, self->in, len, parts)

TEST_F(wire, medium_payloads_cross_a_long_wire_once)
{
	int64_t start;

	wire("set delay %dms", DELAY_MS);
	node_pair(B, A);
	EXPECT_EQ(1, CROSSINGS(32 * KiB, 1));
	EXPECT_EQ(1, CROSSINGS(256 * KiB, 1));

	region_open(B, self->in, 256 * KiB, REMOTE_ACCESS, KEY);
	start = now_ms();
	expect_write(A, 0, self->in, 64 * KiB);
	EXPECT_EQ(2, crossings_since(start));
}

TEST_F(wire, a_rendezvous_crosses_three_times_whatever_its_chunks)
{
	setenv(EAGER_LIMIT, "16384", 1);
	wire("set delay %dms", DELAY_MS);
	node_pair(B, A);
	EXPECT_EQ(3, CROSSINGS(32 * KiB, 1));
	EXPECT_EQ(3, CROSSINGS(256 * KiB, 4));
	EXPECT_EQ(0, node_stat(A, "copied-bytes"));
}

/* Three round trips are timed, two get buffers, and then those go on doubling. */
TEST_F(wire, a_first_burst_is_pushed)
{
	int64_t start;

	wire("set delay %dms", DELAY_MS);
	node_pair(B, A);
	expect_transfer(A, B, SMALL);
	start = now_ms();
	for (int i = 0; i < BURST; i++) {
		post_recv(B, self->in, 64 * KiB, self->in);
		post_send(A, self->out, 64 * KiB, self->out);
	}
	cq_drain(B->rx_cq, BURST);
	EXPECT_GE(20, crossings_since(start));
	EXPECT_EQ(0, node_stat(A, "registrations"));
}

/* Neither side may let each one's registration wait for the one before. */
TEST_F(wire, reads_of_scattered_pages_overlap)
{
	const size_t len = 64 * KiB;
	char *region = buffer_alloc(BURST * len);
	int64_t start;

	for (size_t at = 0; at < BURST * len; at += 2 * getpagesize())
		region[at] = 1;
	pattern_fill(region, BURST * len, 3);
	wire("set delay %dms", DELAY_MS);
	node_pair(B, A);
	region_open(B, region, BURST * len, REMOTE_ACCESS, KEY);
	for (int round = 0; round < 4; round++) {
		start = now_ms();
		for (int i = 0; i < BURST; i++) {
			rma_post(A, READ_OP(self->in, len, i * len), NULL);
			sleep_ms(1);
		}
		cq_drain(A->tx_cq, BURST);
	}
	EXPECT_GE(12, crossings_since(start));
	EXPECT_EQ(0, node_stat(B, "registrations"));
}

TEST_F(wire, with_no_delay_256_kib_moves_without_a_copy)
{
	node_pair(B, A);
	CROSSINGS(256 * KiB, 1);
	EXPECT_EQ(2 * WARM_UP * 256 * KiB, node_stat(B, "zero-copy-bytes"));
	EXPECT_EQ(0,
		  node_stat(A, "copied-bytes") + node_stat(B, "copied-bytes"));
}

/*
 * The registration, with the invalidation that Soft-RoCE needs before it, the frame,
 * the answer's buffer and its confirmation. The answer itself invalidates the key.
 */
TEST_F(wire, the_sender_of_a_rendezvous_posts_five_work_requests)
{
	long long before;

	setenv(EAGER_LIMIT, "16384", 1);
	node_pair(B, A);
	CROSSINGS(64 * KiB, 1);
	before = node_stat(A, "work-requests");
	CROSSINGS(64 * KiB, 1);
	EXPECT_EQ(5, (node_stat(A, "work-requests") - before) / (2 * WARM_UP));
}

/* The link takes 420 ms for the 512 KiB that the frames in flight can hold. */
TEST_F(wire, a_small_message_passes_the_pushes_before_it)
{
	const int count = 32;
	int64_t start;

	setenv(EAGER_LIMIT, "262144", 1);
	node_pair(B, A);
	CROSSINGS(64 * KiB, 1);
	wire("set rate 10mbit");
	for (int i = 0; i < count; i++) {
		post_recv(B, self->in, 64 * KiB, self->in);
		post_send(A, self->out, 64 * KiB, self->out);
	}
	start = now_ms();
	tagged_send(A, 1, SMALL);
	post_trecv(B, NULL, 0, 1, CTX(1));
	while (cq_next(B->rx_cq).op_context != CTX(1))
		;
	EXPECT_GT(500, now_ms() - start);
	cq_drain(A->tx_cq, count + 1);
	EXPECT_LT(1600, now_ms() - start);
}

TEST_HARNESS_MAIN

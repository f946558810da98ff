// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A link that goes dark, a peer that is late, and connections with nothing to do.
 * The two nodes are at the ends of the rig's wire.
 */
#include <stdlib.h>

#include "pair.h"
#include "peer.h"
#include "robust/wire.h"

#define CAPS (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)
#define PEER_TIMEOUT "FI_FIDFD_PEER_TIMEOUT"
#define A (&self->a)
#define B (&self->b)
#define TAG 7

/* clang-format off */
FIXTURE(link) { struct node a, b; };
FIXTURE(either) { struct node a, b; };
FIXTURE_VARIANT(either) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(either, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(either, rdm) { FI_EP_RDM };
FIXTURE(limit) { unsigned int channels, buffers; };
/* clang-format on */

static void lay_wire(struct node *a, struct node *b, enum fi_ep_type type)
{
	wire("add");
	node_init(a, type, type == FI_EP_MSG ? FI_MSG | FI_TAGGED : CAPS);
	node_init(b, type, a->hints->caps);
	a->host = WIRE_ADDR_A;
	b->host = WIRE_ADDR_B;
}

FIXTURE_SETUP(link)
{
	if (!in_guest())
		SKIP(return, "only a guest has a wire");
	lay_wire(A, B, FI_EP_RDM);
}

FIXTURE_TEARDOWN_PARENT(link)
{
	wire("delete");
}

FIXTURE_SETUP(either)
{
	if (!in_guest())
		SKIP(return, "only a guest has a wire");
	lay_wire(A, B, variant->type);
}

FIXTURE_TEARDOWN_PARENT(either)
{
	if (!in_guest())
		return;
	file_write(PARAMETERS "rails", "\n");
	wire("-2 delete && wire delete");
}

/* A short time-out, for tests that wait for it; in milliseconds. */
static int set_short_timeout(void)
{
	int seconds = slowdown() > 1 ? 10 : 3;

	set_bound(PEER_TIMEOUT, seconds);
	return 1000 * seconds;
}

static void inject_number(struct node *node, int number)
{
	CHECK_EQ(0, fi_tinject(node->ep, &number, sizeof(number), node->peer,
			       TAG));
}

/* Returns the next message's number, or the negated error of its receive. */
static int next_number(struct node *node)
{
	struct fi_cq_err_entry entry;
	int number;

	CHECK_EQ(0, fi_trecv(node->ep, &number, sizeof(number), NULL,
			     FI_ADDR_UNSPEC, TAG, 0, &number));
	entry = cq_next(node->rx_cq);
	CHECK(entry.op_context == &number);
	return entry.err ? -entry.err : number;
}

/* Afterwards each side has confirmed all that it has had. */
static void warm_up(struct node *a, struct node *b)
{
	node_pair(b, a);
	expect_transfer(a, b, SMALL);
	expect_transfer(b, a, SMALL);
	sleep_ms(500 + quiet_ms());
}

TEST_F(link, injects_cross_seven_dark_seconds)
{
	FILE *shaper = wire_open_shaper();
	int64_t start;

	if (slowdown() > 1)
		set_bound(PEER_TIMEOUT, 14);
	warm_up(A, B);
	inject_number(A, 0);
	inject_number(A, 1);
	/* Until B returns their credit, the next would wait, and need no replay. */
	sleep_ms(500 + quiet_ms());
	start = now_ms();
	wire_set_loss(shaper, 100);
	for (int i = 2; i < 70; i++) {
		inject_number(A, i);
		/* By the clock, or a busy host would lengthen the outage. */
		while (now_ms() < start + 100 * (i + 1))
			sleep_ms(20);
	}
	wire_set_loss(shaper, 0);
	inject_number(A, 70);
	for (int i = 0; i <= 70; i++)
		ASSERT_EQ(i, next_number(B));
	expect_no_completion(A->tx_cq);
	EXPECT_LE(1, node_stat(A, "failovers"));
	EXPECT_LE(1, node_stat(A, "replayed"));
}

TEST_F(link, a_loss_is_told_to_both_sides)
{
	int timeout = set_short_timeout();
	int64_t start;

	warm_up(A, B);
	wire(WIRE_DARK);
	start = now_ms();
	inject_number(A, 1);
	inject_number(A, 2);
	for (int i = 0; i < 2; i++)
		EXPECT_EQ(FI_SEND | FI_TAGGED,
			  expect_error(A->tx_cq, NULL, FI_ETIMEDOUT).flags);
	EXPECT_LE(timeout * 7 / 10, now_ms() - start);
	EXPECT_GE(2 * timeout, now_ms() - start);
	expect_no_completion(A->tx_cq);

	wire("set");
	inject_number(A, 3);
	EXPECT_EQ(-FI_ECONNABORTED, next_number(B));
	EXPECT_EQ(3, next_number(B));
}

/* Each has a completion of its own, so there is no entry without a context. */
TEST_F(link, a_lost_send_is_reported_once)
{
	set_short_timeout();
	warm_up(A, B);
	wire(WIRE_DARK);
	tagged_send(A, 1, SMALL);
	tagged_send(A, 2, LARGE);
	expect_error(A->tx_cq, CTX(1), FI_ETIMEDOUT);
	expect_error(A->tx_cq, CTX(2), FI_ETIMEDOUT);
	expect_no_completion(A->tx_cq);
}

TEST_F(link, a_peer_that_has_left_is_no_time_out)
{
	warm_up(A, B);
	wire("mute");
	tagged_send(A, 1, SMALL);
	node_close_ep(B);
	expect_error(A->tx_cq, CTX(1), FI_ECONNRESET);
}

TEST_F(link, an_idle_connection_outlasts_the_time_out)
{
	int timeout = set_short_timeout();

	warm_up(A, B);
	wire(WIRE_DARK);
	sleep_ms(timeout * 3 / 2);
	wire("set");
	expect_transfer(A, B, SMALL);
	expect_transfer(B, A, LARGE);
}

TEST_F(link, connecting_survives_two_lost_packets)
{
	if (slowdown() > 1)
		set_bound(PEER_TIMEOUT, 30);
	/* So the first attempt gets whole ticks, and the last begins latest. */
	wire(WIRE_DARK);
	node_pair(B, A);
	tagged_send(A, 1, LARGE);
	WAIT_UNTIL(wire_stats().dropped >= 2);
	wire("set");
	expect_tagged(B, 1, LARGE);
	expect_done(A->tx_cq, CTX(1));
}

TEST_F(link, a_send_waits_for_a_late_server)
{
	union name name;

	if (slowdown() > 1)
		set_bound(PEER_TIMEOUT, 30);
	node_learn(A, B);
	name = node_name(B);
	node_close(B);
	tagged_send(A, 1, SMALL);
	sleep_ms(4000);
	node_init(B, FI_EP_RDM, CAPS);
	B->host = WIRE_ADDR_B;
	node_take_port(B, &name);
	node_enable(B);
	expect_tagged(B, 1, SMALL);
	expect_done(A->tx_cq, CTX(1));
}

TEST_F(link, a_peer_that_has_closed_is_not_waited_for)
{
	int64_t start;

	set_bound(PEER_TIMEOUT, 20);
	warm_up(A, B);
	node_close(B);
	wait_until_alone(A);
	start = now_ms();
	tagged_send(A, 1, SMALL);
	expect_error(A->tx_cq, CTX(1), FI_ECONNREFUSED);
	EXPECT_GT(10000, now_ms() - start);
}

static unsigned long packets_in(int ms)
{
	wire("set delay 1us");
	sleep_ms(ms);
	return wire_stats().sent;
}

TEST_F(link, only_a_peer_that_is_waited_for_is_probed)
{
	int timeout = set_short_timeout();
	static char buf[SMALL];

	warm_up(A, B);
	for (int i = 0; i < 500; i++)
		inject_number(A, i);
	for (int i = 0; i < 500; i++)
		ASSERT_EQ(i, next_number(B));
	WAIT_UNTIL(node_stat(A, "buffer-bytes") <= 48 * KiB &&
		   node_stat(B, "buffer-bytes") <= 48 * KiB);
	WAIT_UNTIL(!packets_in(timeout));

	post_trecv(B, buf, sizeof(buf), 1, buf);
	EXPECT_LT(0, packets_in(timeout));
	wire(WIRE_DARK);
	expect_error(B->rx_cq, buf, FI_ETIMEDOUT);
}

/* The receiver sends nothing but the header of one frame. */
TEST_F(link, a_burst_costs_one_more_frame)
{
	long long before;

	set_bound(PEER_TIMEOUT, 600);
	warm_up(A, B);
	for (int round = 0; round < 3; round++) {
		before = node_stat(B, "device-bytes");
		inject_number(A, round);
		ASSERT_EQ(round, next_number(B));
		WAIT_UNTIL(node_stat(B, "device-bytes") > before);
		sleep_ms(500);
		EXPECT_EQ(8, node_stat(B, "device-bytes") - before);
	}
}

TEST_F(either, an_outage_is_only_a_pause)
{
	static char in[LARGE];

	/* Its paths fail within 3 s. */
	set_bound(PEER_TIMEOUT, slowdown() > 1 ? 16 : 8);
	warm_up(A, B);
	post_trecv(A, in, LARGE, 2, in);
	wire(WIRE_DARK);
	tagged_send(A, 1, SMALL);
	tagged_send(B, 2, LARGE);
	WAIT_UNTIL(!shell("fidfd show peers | grep -q resuming"));
	wire("set");
	expect_tagged(B, 1, SMALL);
	expect_done(A->rx_cq, in);
	EXPECT_TRUE(pattern_matches(in, LARGE, 2));
	expect_done(A->tx_cq, CTX(1));
	expect_done(B->tx_cq, CTX(2));
	expect_no_event(A->eq);
	expect_no_event(B->eq);
	EXPECT_LE(1, node_stat(A, "failovers"));
}

/* For longer than a closed endpoint lingers when its link works. */
TEST_F(either, injects_outlast_a_close_in_the_dark)
{
	set_bound(PEER_TIMEOUT, slowdown() > 1 ? 40 : 15);
	warm_up(A, B);
	wire(WIRE_DARK);
	for (int i = 0; i < 10; i++)
		inject_number(A, i);
	node_close_ep(A);
	sleep_ms(1000 * file_number(PARAMETERS "linger", "") + 2000);
	wire("set");
	for (int i = 0; i < 10; i++)
		ASSERT_EQ(i, next_number(B));
	if (variant->type == FI_EP_MSG)
		EXPECT_EQ(0, expect_event(B->eq, FI_SHUTDOWN).len);
}

TEST_F(link, a_lost_link_is_the_cause_of_a_shutdown)
{
	struct fi_fidfd_shutdown cause;
	struct cm_event event;

	set_short_timeout();
	A->hints->ep_attr->type = FI_EP_MSG;
	B->hints->ep_attr->type = FI_EP_MSG;
	A->hints->caps = FI_MSG;
	B->hints->caps = FI_MSG;
	warm_up(A, B);
	wire(WIRE_DARK);
	event = expect_event(B->eq, FI_SHUTDOWN);
	ASSERT_EQ(sizeof(cause), event.len);
	memcpy(&cause, event.data, sizeof(cause));
	EXPECT_EQ(FI_ETIMEDOUT, cause.error);
	expect_event(A->eq, FI_SHUTDOWN);
}

TEST_F(either, a_variable_or_a_parameter_names_the_rails)
{
	wire("-2 add");
	setenv("FI_FIDFD_RAILS", "elsewhere,wire_b, wire_d", 1);
	node_open(B);
	unsetenv("FI_FIDFD_RAILS");
	file_write(PARAMETERS "rails", "wire_c");
	node_open(A);
	EXPECT_EQ(
		0,
		shell("test \"$(fidfd show rails --pid %d | grep -o 'wire_.' | xargs)\" = '%s'",
		      getpid(), "wire_b wire_d wire_c"));
	warm_up(B, A);
	wire("unplug");
	expect_transfer(A, B, LARGE);
	expect_transfer(B, A, LARGE);
	expect_no_event(A->eq);
}

TEST(a_bad_time_out_is_refused)
{
	static const char *const bad[] = { "3601", "0", "-1", "1m", "1.5", "x" };
	struct fid_domain *domain;
	struct fid_fabric *fabric;
	struct node node;

	node_init(&node, FI_EP_RDM, CAPS);
	node_open(&node);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		setenv(PEER_TIMEOUT, bad[i], 1);
		ASSERT_EQ(0, fi_fabric(node.info->fabric_attr, &fabric, NULL));
		EXPECT_EQ(-FI_EINVAL,
			  fi_domain(fabric, node.info, &domain, NULL));
	}
}

FIXTURE_SETUP(limit)
{
	if (!in_guest())
		SKIP(return, "only a guest's parameters may be changed");
	self->channels = file_number(PARAMETERS "user_channels", "");
	self->buffers = file_number(PARAMETERS "frame_buffers", "");
}

FIXTURE_TEARDOWN_PARENT(limit)
{
	swap_parameter("user_channels", self->channels);
	swap_parameter("frame_buffers", self->buffers);
}

TEST_F(limit, any_endpoint_of_a_user_reclaims_an_idle_path)
{
	struct node nodes[6];

	swap_parameter("user_channels", 2);
	become_nobody();
	for (int i = 0; i < 6; i++)
		node_init(&nodes[i], i < 4 ? FI_EP_RDM : FI_EP_MSG, FI_MSG);
	node_pair(&nodes[0], &nodes[1]);
	node_pair(&nodes[2], &nodes[3]);
	for (int round = 0; round < 4; round++) {
		struct node *pair = nodes + round % 2 * 2;

		expect_transfer(&pair[0], &pair[1], SMALL);
		expect_transfer(&pair[1], &pair[0], LARGE);
	}
	node_pair(&nodes[4], &nodes[5]);
	expect_transfer(&nodes[4], &nodes[5], SMALL);
}

#define PEERS 8
#define BUDGET 16

TEST_F(limit, busy_connections_share_a_budget_of_buffers)
{
	/* Each path may have three for each direction, and one to return credit. */
	const long long most = (BUDGET + 7 * PEERS) * 8 * KiB;
	struct node hub, peers[PEERS];
	long long peak = 0;

	swap_parameter("frame_buffers", BUDGET);
	node_init(&hub, FI_EP_RDM, CAPS);
	for (int i = 0; i < PEERS; i++) {
		node_init(&peers[i], FI_EP_RDM, CAPS);
		node_pair(&hub, &peers[i]);
		for (uint64_t tag = 1; tag <= 64; tag++) {
			ASSERT_EQ(0, tagged_inject(&hub, tag));
			ASSERT_EQ(0, tagged_inject(&peers[i], tag));
		}
		for (uint64_t tag = 1; tag <= 64; tag++) {
			expect_tagged(&hub, tag, INJECT_SIZE);
			expect_tagged(&peers[i], tag, INJECT_SIZE);
		}
		if (node_stat(&hub, "buffer-bytes") > peak)
			peak = node_stat(&hub, "buffer-bytes");
	}
	EXPECT_LE(peak, most);
	EXPECT_GT(peak, BUDGET * 8 * KiB);
}

TEST_HARNESS_MAIN

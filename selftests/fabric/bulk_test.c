// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Large transfers over two rails, and in huge pages; the eager limit's variable. */
#include <stdlib.h>
#include <sys/mman.h>

#include "pair.h"
#include "region.h"
#include "robust/wire.h"

#define A (&self->a)
#define B (&self->b)
#define LEN (MiB + 1)
#define PACKET (4 * KiB)
#define HUGE (2 * MiB)

/* clang-format off */
FIXTURE(rails) { struct node a, b; char *region; };
/* clang-format on */

static void open_at(struct node *node, const char *host, const char *rails)
{
	node_init(node, FI_EP_RDM, FI_MSG | FI_RMA);
	node->host = host;
	setenv("FI_FIDFD_RAILS", rails, 1);
	node_open(node);
}

static bool is_striped(void)
{
	return !shell(
		"test $(fidfd show paths --pid %d | grep -c ' ready ') = 4",
		getpid());
}

static void send_until_striped(struct node *from, struct node *to)
{
	for (int64_t start = now_ms(); !is_striped();) {
		CHECK(now_ms() - start < patience_ms());
		expect_transfer(from, to, LEN);
	}
}

FIXTURE_SETUP(rails)
{
	if (!in_guest() || strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "needs a guest's wires, on RoCE");
	wire("add && wire -2 add");
	open_at(A, WIRE_ADDR_A, "wire_a,wire_c");
	open_at(B, WIRE_ADDR_B, "wire_b,wire_d");
	node_pair(B, A);
	self->region = region_alloc(B, LEN);
	send_until_striped(A, B);
}

FIXTURE_TEARDOWN_PARENT(rails)
{
	if (in_guest())
		wire("-2 delete && wire delete");
}

/* True if each of two devices has sent two fifths of LEN since the last call. */
static bool both_have_sent(const char *ends)
{
	static const char *const devices[] = { "wire_a", "wire_b", "wire_c",
					       "wire_d" };
	static long long before[4];
	bool both = true;

	for (int i = 0; i < 4; i++) {
		long long packets = device_packets(devices[i]);

		if (strchr(ends, 'a' + i))
			both &= packets - before[i] > LEN / PACKET * 2 / 5;
		before[i] = packets;
	}
	return both;
}

TEST_F(rails, every_kind_of_transfer_is_spread_over_both)
{
	both_have_sent("");
	expect_transfer(A, B, LEN);
	EXPECT_TRUE(both_have_sent("ac"));
	expect_transfer(B, A, LEN);
	EXPECT_TRUE(both_have_sent("bd"));
	expect_write(A, 0, self->region, LEN);
	EXPECT_TRUE(both_have_sent("ac"));
	expect_read(A, 0, self->region, LEN);
	EXPECT_TRUE(both_have_sent("bd"));
}

TEST_F(rails, a_transfer_outlasts_its_stripe)
{
	long long failovers = node_stat(A, "failovers");

	wire("-2 " WIRE_DARK);
	expect_read(A, 0, self->region, LEN);
	expect_transfer(A, B, LEN);
	EXPECT_LT(failovers, node_stat(A, "failovers"));
	wire("-2 set && wire -2 unplug && wire -2 plug");
	expect_transfer(B, A, LEN);
}

TEST_F(rails, an_idle_stripe_goes_unnoticed)
{
	long long failovers = node_stat(A, "failovers");

	wire("-2 unplug");
	WAIT_UNTIL(node_stat(A, "channels") + node_stat(B, "channels") == 2);
	expect_transfer(A, B, LEN);
	expect_transfer(B, A, LEN);
	EXPECT_EQ(failovers, node_stat(A, "failovers"));
}

MSG_FIXTURE(pages);

TEST_F_IF(uses_device(), pages, a_receive_in_a_huge_page_needs_no_registration)
{
	char *area = buffer_alloc(2 * HUGE);
	char *in = area + -(uintptr_t)area % HUGE;

	if (strcmp(test_env("DRIVER"), "rxe") ||
	    madvise(in, HUGE, MADV_HUGEPAGE))
		SKIP(return, "needs RoCE and huge pages");
	memset(in, 0, HUGE);
	if (!file_number("/proc/self/smaps_rollup", "AnonHugePages:"))
		SKIP(return, "got no huge page");
	node_pair(A, B);
	post_recv(B, in + 1, LEN, in);
	post_send(A, pattern_alloc(LEN, 1), LEN, NULL);
	expect_done(B->rx_cq, in);
	expect_done(A->tx_cq, NULL);
	EXPECT_TRUE(pattern_matches(in + 1, LEN, 1));
	EXPECT_EQ(LEN, node_stat(B, "zero-copy-bytes"));
	EXPECT_EQ(0, node_stat(B, "registrations"));
}

TEST(a_bad_eager_limit_is_refused)
{
	static const char *const bad[] = { "1", "16383", "262145", "64k",
					   "-1" };
	struct fid_domain *domain;
	struct fid_fabric *fabric;
	struct node node;

	setenv("FI_FIDFD_EAGER_LIMIT", "0", 1);
	node_init(&node, FI_EP_RDM, FI_MSG);
	node_open(&node);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		setenv("FI_FIDFD_EAGER_LIMIT", bad[i], 1);
		ASSERT_EQ(0, fi_fabric(node.info->fabric_attr, &fabric, NULL));
		EXPECT_EQ(-FI_EINVAL,
			  fi_domain(fabric, node.info, &domain, NULL));
	}
	if (in_guest())
		EXPECT_NE(0, shell("echo 1 >" PARAMETERS
				   "eager_limit 2>/dev/null"));
}

TEST_HARNESS_MAIN

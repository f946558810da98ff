// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The rig's wire delays, drops and throttles, and checked traffic crosses it. A
 * slow host can pass for a slow wire, so each time is also measured unshaped.
 */
#include "harness.h"

#include "flow.h"
#include "wire.h"

FIXTURE(wire)
{
	struct flow duo[2];
};

FIXTURE_SETUP(wire)
{
	struct flow *duo = self->duo;

	if (!in_guest())
		SKIP(return, "only a guest has a wire");
	wire("add");
	flow_open(&duo[0], WIRE_ADDR_A, true, 1);
	flow_open(&duo[1], WIRE_ADDR_B, true, 2);
	duo_connect(duo);
}

FIXTURE_TEARDOWN_PARENT(wire)
{
	wire("delete");
}

static int64_t time_ms(struct flow duo[2], enum flow_op op, uint32_t len)
{
	int64_t start = now_ms();

	flow_start(&duo[0], op, len);
	flows_settle(duo, 2);
	return now_ms() - start;
}

static void expect_slower(struct flow duo[2], enum flow_op op, uint32_t len,
			  int least_ms, const char *shape)
{
	int64_t plain, shaped;

	WAIT_UNTIL((plain = time_ms(duo, op, len)) < least_ms / 2);
	wire("set %s", shape);
	time_ms(duo, op, len); /* the command may have left the guest busy */
	shaped = time_ms(duo, op, len);
	printf("# %ld ms, and %ld ms with %s\n", plain, shaped, shape);
	CHECK(shaped >= least_ms);
	wire("set");
	WAIT_UNTIL(time_ms(duo, op, len) < least_ms / 2);
}

/* An atomic and its result cross once each. */
TEST_F(wire, delays_each_direction)
{
	TRACED(expect_slower(self->duo, FLOW_ADD, 0, 2 * 150, "delay 150ms"));
	duo_close(self->duo);
}

/* A flow reads back what it has written, so the bytes cross twice. */
TEST_F(wire, limits_the_rate_of_each_direction)
{
	int bits = 2 * 8 * 32 * KiB;

	TRACED(expect_slower(self->duo, FLOW_WRITE, 32 * KiB, bits / 500,
			     "rate 500kbit"));
	duo_close(self->duo);
}

TEST_F(wire, drops_packets_and_no_data_is_lost)
{
	struct wire_stats stats;
	int64_t start = now_ms();

	wire("set delay 1ms rate 1gbit");
	duo_exchange(self->duo, 256 * KiB);
	stats = wire_stats();
	ASSERT_LE(2 * 256 * KiB / 4096, stats.sent);
	ASSERT_EQ(0, stats.dropped);

	wire("set delay 1ms rate 1gbit loss 2%%");
	do {
		ASSERT_GT(patience_ms(), now_ms() - start);
		duo_exchange(self->duo, 256 * KiB);
		stats = wire_stats();
	} while (stats.dropped < 5);
	TH_LOG("%lu packets sent, and %lu dropped", stats.sent, stats.dropped);
	duo_close(self->duo);
}

TEST_HARNESS_MAIN

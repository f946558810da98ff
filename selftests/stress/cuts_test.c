// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The module cuts paths at random points: while they are set up, in the middle of
 * every kind of operation, in closing, and in resuming; stripes too. A flow fails the
 * test for any message that is lost, repeated or out of order, and for a fetch-add
 * that does not return the number of those before it.
 */
#include "harness.h"

#include "robust/flow.h"
#include "robust/system.h"
#include "robust/wire.h"

#include "../../kernel/core/cut_points.h"

#define FAREWELLS 12

static const char *const point_names[FIDFD_CUT_POINTS] = {
	[FIDFD_CUT_CONNECTING] = "connecting", [FIDFD_CUT_SENDING] = "sending",
	[FIDFD_CUT_COMPLETING] = "completing", [FIDFD_CUT_CLOSING] = "closing",
	[FIDFD_CUT_REPLAYING] = "replaying",
};

/* Returns their sum; or 0 while some kind of point has had none. */
static unsigned int count_cuts(unsigned int cuts[FIDFD_CUT_POINTS])
{
	FILE *file = fopen(PARAMETERS "cuts", "re");
	unsigned int sum = 0;
	bool all = true;

	CHECK(file);
	for (int i = 0; i < FIDFD_CUT_POINTS; i++) {
		CHECK_EQ(1, fscanf(file, "%u,", &cuts[i]));
		sum += cuts[i];
		all &= !!cuts[i];
	}
	fclose(file);
	return all ? sum : 0;
}

/* Only a MSG connect that was cut before its answer may fail, as on a socket. */
static bool connect_duo(struct flow duo[2], bool rdm, bool railed,
			uint64_t seed)
{
	static const char *const rails[] = { WIRE_ADDR_C, WIRE_ADDR_D };

	for (int i = 0; i < 2; i++) {
		struct raw_node node;

		raw_node_open_railed(&node, i ? WIRE_ADDR_B : WIRE_ADDR_A,
				     railed ? rails[i] : NULL, 30);
		flow_open_on(&duo[i], &node, rdm, 2 * seed + i);
		duo[i].may_fail = true;
		if (railed)
			duo[i].max_len = FLOW_MAX_LEN;
	}
	duo_connect(duo);
	FLOWS_UNTIL(duo, 2, duo[1].up || duo[1].error);
	if (duo[1].error) {
		duo_close(duo);
		return false;
	}
	CHECK(!duo[0].error);
	duo[0].may_fail = false;
	duo[1].may_fail = false;
	FLOWS_UNTIL(duo, 2, duo[0].up);
	return true;
}

static void check_counters(const struct flow *from, const struct flow *to)
{
	for (int i = 0; i < FLOW_SLOTS; i++)
		CHECK_EQ(from->tx[i].adds, flow_counter(to, i));
}

/* One side injects and closes at once. The other must get it all, and no error. */
static void part(struct flow *leaver, struct flow *stayer)
{
	uint64_t sent;

	for (int i = 0; i < FAREWELLS; i++)
		FLOWS_UNTIL(stayer, 1, flow_inject(leaver, 300 * i));
	sent = leaver->sent;
	stayer->stays = true;
	flow_close(leaver);
	FLOWS_UNTIL(stayer, 1, stayer->received == sent && !stayer->linked);
	flow_close(stayer);
}

static void one_connection(uint64_t seed)
{
	struct flow duo[2];
	uint64_t dice = seed;
	int leaver = random_below(&dice, 2);
	bool railed = !random_below(&dice, 4);

	/* Small registrations make a transfer of several chunks. */
	swap_parameter("key_pages", random_below(&dice, 2) ? 8 : UINT32_MAX);
	swap_parameter("eager_limit", 16 * KiB << 2 * random_below(&dice, 3));
	if (!connect_duo(duo, seed % 2, railed, seed))
		return;
	duo_exchange(duo, random_below(&dice, railed ? 2 * MiB : 768 * KiB));
	check_counters(&duo[0], &duo[1]);
	check_counters(&duo[1], &duo[0]);
	part(&duo[leaver], &duo[!leaver]);
}

FIXTURE(cuts)
{
	unsigned int key_pages;
	long long uses;
};

static bool can_cut(void)
{
	return in_guest() && !access(PARAMETERS "cuts", F_OK);
}

FIXTURE_SETUP(cuts)
{
	if (!can_cut())
		SKIP(return, "needs a module built with FIDFD_DEBUG=1");
	self->key_pages = swap_parameter("key_pages", UINT32_MAX);
	self->uses = module_uses();
	/* Between QPs of one device, rxe delivers from a thread, and meets its races. */
	wire("add && wire -2 add");
}

FIXTURE_TEARDOWN_PARENT(cuts)
{
	if (!can_cut())
		return;
	file_write(PARAMETERS "cut_odds", "0,0,0,0,0");
	swap_parameter("key_pages", self->key_pages);
	WAIT_UNTIL(module_uses() <= self->uses);
	wire("-2 delete && wire delete");
}

TEST_F_TIMEOUT(cuts, lose_nothing, 0)
{
	unsigned int goal = test_size("cuts", 1000), cuts[FIDFD_CUT_POINTS];
	uint64_t connections = 0;

	file_write(PARAMETERS "cuts", "0,0,0,0,0");
	swap_parameter("cut_seed", random_seed());
	file_write(PARAMETERS "cut_odds", "12,50,70,5,12");
	while (count_cuts(cuts) < goal)
		one_connection(random_seed() << 32 | connections++);
	printf("# seed %lu, %lu connections\n", random_seed(), connections);
	for (int i = 0; i < FIDFD_CUT_POINTS; i++)
		printf("# %5u cuts while %s\n", cuts[i], point_names[i]);
}

TEST_HARNESS_MAIN

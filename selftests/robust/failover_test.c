// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Checked traffic goes on while its only rail is dark, and while either of two is
 * dark in one direction or both, down or without its device.
 * The operator's command shows what happens.
 */
#include <string.h>

#include "harness.h"

#include "flow.h"
#include "wire.h"

#define EXCHANGE (256 * KiB)

/* clang-format off */
FIXTURE(rails) { struct flow duos[2][2]; };
FIXTURE(fault) { struct flow duo[2]; };
FIXTURE_VARIANT(fault) { bool rdm; const char *cut, *mend; };
FIXTURE_VARIANT_ADD(fault, msg_dark) { false, "set loss 100%", "set" };
FIXTURE_VARIANT_ADD(fault, rdm_dark) { true, "set loss 100%", "set" };
FIXTURE_VARIANT_ADD(fault, rdm_one_way) { true, "mute", "set" };
FIXTURE_VARIANT_ADD(fault, msg_down) { false, "down", "up && wire revive" };
FIXTURE_VARIANT_ADD(fault, rdm_down) { true, "down", "up && wire revive" };
FIXTURE_VARIANT_ADD(fault, msg_deleted) { false, "unplug", "plug" };
FIXTURE_VARIANT_ADD(fault, rdm_deleted) { true, "unplug", "plug" };
/* clang-format on */

static void open_duo(struct flow duo[2], bool rdm, bool railed,
		     unsigned int peer_timeout)
{
	static const char *const names[] = { WIRE_ADDR_A, WIRE_ADDR_B };
	static const char *const rails[] = { WIRE_ADDR_C, WIRE_ADDR_D };

	for (int i = 0; i < 2; i++) {
		struct raw_node node;

		raw_node_open_railed(&node, names[i], railed ? rails[i] : NULL,
				     peer_timeout);
		flow_open_on(&duo[i], &node, rdm, 2 * random_seed() + i);
	}
	duo_connect(duo);
	duo_exchange(duo, EXCHANGE);
}

static long long paths_replaced(const struct flow *flow)
{
	return fdinfo_value(0, flow->ep, "fidfd-failovers");
}

/* Leaves both sides with operations under way. */
static void get_busy(struct flow duo[2])
{
	duo[0].goal = UINT64_MAX;
	duo[1].goal = UINT64_MAX;
	flows_step(duo, 2, 0);
}

FIXTURE_SETUP(rails)
{
	if (!in_guest())
		SKIP(return, "only a guest has a wire");
	wire("add && wire -2 add");
}

FIXTURE_TEARDOWN_PARENT(rails)
{
	wire("-2 delete && wire delete");
}

FIXTURE_SETUP(fault)
{
	if (!in_guest())
		SKIP(return, "only a guest has a wire");
	wire("add && wire -2 add");
}

FIXTURE_TEARDOWN_PARENT(fault)
{
	wire("-2 delete && wire delete");
}

TEST_F_TIMEOUT(rails, traffic_outlasts_25_dark_seconds, 300)
{
	for (int rdm = 0; rdm < 2; rdm++)
		open_duo(self->duos[rdm], rdm, false, 60);
	for (int rdm = 0; rdm < 2; rdm++)
		get_busy(self->duos[rdm]);
	wire(WIRE_DARK);
	for (int64_t start = now_ms(); now_ms() - start < 25000;)
		flows_step(self->duos[0], 4, 100);
	wire("set");
	for (int rdm = 0; rdm < 2; rdm++) {
		duo_exchange(self->duos[rdm], EXCHANGE);
		if (strcmp(test_env("DRIVER"), "siw"))
			EXPECT_LE(1, paths_replaced(self->duos[rdm]));
		duo_close(self->duos[rdm]);
	}
}

static bool can_connect(void)
{
	return shell(
		"rdma resource show qp link wire_a/1 | grep -q 'GSI state ERR'");
}

/* Our disconnect must not cost rxe the QP by which connections are made. */
TEST_F(rails, traffic_outlasts_a_port_that_is_down)
{
	struct flow *duo = self->duos[0];
	struct raw_node node;
	bool could;

	/* A domain whose only rail is its own device can wait for that to return. */
	for (int i = 0; i < 2; i++) {
		const char *addr = i ? WIRE_ADDR_B : WIRE_ADDR_A;

		raw_node_open_railed(&node, addr, addr, 30);
		flow_open_on(&duo[i], &node, false, i + 1);
	}
	duo_connect(duo);
	duo_exchange(duo, EXCHANGE);
	wire("down");
	get_busy(duo);
	FLOWS_UNTIL(duo, 2,
		    !shell("fidfd show paths | grep -q 'wire_a .* down '"));
	sleep_ms(1000);
	could = can_connect();
	wire("up && wire revive");
	duo_exchange(duo, EXCHANGE);
	EXPECT_LE(1, paths_replaced(duo));
	duo_close(duo);

	wire("down");
	if (can_connect())
		EXPECT_TRUE(could);
}

/* True if the two flows' paths are both up, on the wire between @ends. */
static bool goes_by(const char *ends)
{
	return !shell(
		"test $(fidfd show paths --pid %d | grep -c 'wire_[%s] .* ready ') = 2",
		getpid(), ends);
}

static bool rail_is(const char *address, const char *state)
{
	return !shell("fidfd show rails --pid %d | grep -q '%s  *%s '",
		      getpid(), address, state);
}

static void exchange_until_by(struct flow duo[2], const char *ends)
{
	int64_t start = now_ms();

	do {
		CHECK(now_ms() - start < patience_ms());
		duo_exchange(duo, EXCHANGE);
	} while (!goes_by(ends));
}

TEST_F_TIMEOUT(fault, traffic_leaves_either_rail_and_returns, 600)
{
	struct flow *duo = self->duo;

	open_duo(duo, variant->rdm, true, slowdown() > 1 ? 30 : 10);
	ASSERT_TRUE(goes_by("ab"));

	get_busy(duo);
	wire("%s", variant->cut);
	TRACED(exchange_until_by(duo, "cd"));
	if (strcmp(variant->mend, "set"))
		EXPECT_TRUE(rail_is(WIRE_ADDR_A, "down"));
	wire("%s", variant->mend);
	TRACED(exchange_until_by(duo, "ab"));
	EXPECT_TRUE(rail_is(WIRE_ADDR_A, "ready"));

	/* Now it is the second rail that fails under the traffic. */
	wire(WIRE_DARK);
	TRACED(exchange_until_by(duo, "cd"));
	get_busy(duo);
	wire("set && wire -2 %s", variant->cut);
	TRACED(exchange_until_by(duo, "ab"));
	duo_close(duo);
}

TEST_F(rails, a_name_takes_new_peers_once_its_device_is_back)
{
	struct flow *late = self->duos[0];
	struct raw_node node;

	raw_node_open_railed(&node, WIRE_ADDR_A, WIRE_ADDR_C, 30);
	flow_open_on(&late[0], &node, true, 1);
	wire("unplug && wire plug");
	raw_node_open_railed(&node, WIRE_ADDR_B, NULL, 30);
	flow_open_on(&late[1], &node, true, 2);
	duo_connect(late);
	flow_start(&late[1], FLOW_ADD, 0);
	flows_settle(late, 2);
	duo_exchange(late, EXCHANGE);
	duo_close(late);
}

/* Returns the time, in nanoseconds, of the monitor's next event that has @text. */
static long long await_event(FILE *monitor, const char *text, const char *also)
{
	char line[1024], *time;

	do
		CHECK(fgets(line, sizeof(line), monitor));
	while (!strstr(line, text));
	if (!strstr(line, also))
		FAIL("%s is not in %s", also, line);
	time = strstr(line, "\"time_ns\":");
	CHECK(time);
	return atoll(strchr(time, ':') + 1);
}

static FILE *start_monitor(pid_t *pid)
{
	FILE *monitor = popen("echo $$; exec fidfd monitor --json", "re");

	CHECK(monitor && fscanf(monitor, "%d", pid) == 1);
	WAIT_UNTIL(!shell("grep -q netlink_recvmsg /proc/%d/stack", *pid));
	return monitor;
}

/* From the port's event until both sides have the new path. The host may stall. */
TEST_F(rails, traffic_moves_within_100_ms_of_a_port_event)
{
	long long limit = 100 * slowdown(), took = limit + 1, down;
	struct flow *duo = self->duos[0];
	FILE *monitor;
	pid_t pid;

	open_duo(duo, false, true, slowdown() > 1 ? 30 : 10);
	for (int round = 0; round < 5 && took > limit; round++) {
		TRACED(exchange_until_by(duo, "ab"));
		monitor = start_monitor(&pid);
		wire("down; sleep 1");
		down = await_event(monitor, "hardware-error", "\"device\"");
		await_event(monitor, "\"failover\"", "\"error\":");
		took = await_event(monitor, "\"failover\"", "\"error\":");
		took = (took - down) / 1000000;
		TH_LOG("%lld ms", took);
		kill(pid, SIGTERM);
		pclose(monitor);
		duo_exchange(duo, EXCHANGE);
		ASSERT_TRUE(goes_by("cd"));
		wire("up && wire revive");
	}
	EXPECT_GE(limit, took);
	EXPECT_EQ(
		0,
		shell("fidfd stat --json --pid %d | grep -q '\"failovers\":[1-9].*\"replayed\":'",
		      getpid()));
	duo_close(duo);
}

TEST_F(rails, a_move_back_has_no_cause_at_either_end)
{
	struct flow *duo = self->duos[0];
	char line[1024];
	FILE *monitor;
	pid_t pid;

	open_duo(duo, false, true, slowdown() > 1 ? 30 : 10);
	wire(WIRE_DARK);
	TRACED(exchange_until_by(duo, "cd"));
	monitor = start_monitor(&pid);
	wire("set");
	TRACED(exchange_until_by(duo, "ab"));
	for (int ends = 0; ends < 2;) {
		CHECK(fgets(line, sizeof(line), monitor));
		if (!strstr(line, "\"failover\""))
			continue;
		EXPECT_EQ(NULL, strstr(line, "\"error\":"));
		ends++;
	}
	kill(pid, SIGTERM);
	pclose(monitor);
	duo_close(duo);
}

TEST_F(rails, bad_ones_are_refused)
{
	const struct fidfd_addr good = ipv4_addr(WIRE_ADDR_C);
	struct fidfd_addr rails[FIDFD_MAX_RAILS + 1] = { good, good };
	struct fidfd_device_find find = { .addr = good };
	int fabric = fabric_open();

#define CREATE(...)                                            \
	CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create, \
	     .device = find.out_index, __VA_ARGS__)

	WAIT_UNTIL(!call(fabric, FIDFD_DEVICE_FIND, &find, sizeof(find)));
	must(CREATE(.rail_count = 1, .rails = PTR(rails)));
	EXPECT_EQ(-EINVAL, CREATE(.rail_count = 2, .rails = PTR(rails)));
	EXPECT_EQ(-EINVAL, CREATE(.rail_count = 1, .rails = PTR(rails + 2)));
	EXPECT_EQ(-EINVAL,
		  CREATE(.rail_count = ARRAY_SIZE(rails), .rails = PTR(rails)));
	EXPECT_EQ(-EINVAL, CREATE(.rails = PTR(rails)));
	EXPECT_EQ(-EFAULT, CREATE(.rail_count = 1, .rails = BAD_PTR));
	EXPECT_EQ(-EINVAL, CREATE(.peer_timeout = FIDFD_MAX_PEER_TIMEOUT + 1));
	rails[0].port = 1;
	EXPECT_EQ(-EINVAL, CREATE(.rail_count = 1, .rails = PTR(rails)));
}

TEST_HARNESS_MAIN

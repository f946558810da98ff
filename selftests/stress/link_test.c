// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Two guests, and a link that loses, reorders, goes down or has nobody behind it. */
#include <arpa/inet.h>
#include <fcntl.h>

#include "robust/guest.h"
#include "robust/wire.h"

#define PEER_PORT 4700

/* What node A asks of the copy of this program that it starts on node B. */
struct order {
	bool rdm;
	bool may_fail;
	uint32_t max_len;
	uint64_t bytes;
	struct fidfd_addr name;
};

static uint32_t max_len = FLOW_USUAL_LEN;
static struct flow flow;
static struct child peer;

static void run_until_told(void)
{
	while (!poll_fd(peer.fd, POLLIN, 0))
		flows_step(&flow, 1, 500);
}

/* However slow the link is, something must complete now and then. */
static void run_to_goal(void)
{
	while (flow.bytes < flow.goal || flow_busy(&flow)) {
		uint64_t done = flow.done;

		FLOWS_UNTIL(&flow, 1, flow.done > done);
	}
}

/* Each side goes on receiving until the other has all its completions. */
static void finish_together(void)
{
	uint64_t theirs;

	run_to_goal();
	child_send(&peer, &flow.sent, sizeof(flow.sent));
	run_until_told();
	child_recv(&peer, &theirs, sizeof(theirs));
	FLOWS_UNTIL(&flow, 1, flow.posted == theirs + FLOW_SLOTS);
	child_barrier(&peer);
}

static struct sockaddr_in control_address(void)
{
	struct sockaddr_in sin = { AF_INET, htons(PEER_PORT), {}, {} };

	CHECK_EQ(1, inet_pton(AF_INET, "198.51.100.1", &sin.sin_addr));
	return sin;
}

static int serve(void)
{
	struct sockaddr_in sin = control_address();
	struct order order;

	peer.fd = socket(AF_INET, SOCK_STREAM, 0);
	CHECK(!connect(peer.fd, (void *)&sin, sizeof(sin)));
	child_recv(&peer, &order, sizeof(order));
	flow_open(&flow, test_env("ADDR"), order.rdm, 2);
	flow.may_fail = order.may_fail;
	flow.max_len = order.max_len;
	flow.goal = order.bytes;
	child_send(&peer, &flow.name, sizeof(flow.name));
	flow_connect(&flow, &order.name);
	if (order.may_fail)
		run_until_told();
	else
		finish_together();
	flow_close(&flow);
	return 0;
}

static FILE *start(bool rdm, bool may_fail, uint64_t bytes)
{
	struct order order = { rdm, may_fail, max_len, bytes, {} };
	int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), on = 1;
	struct sockaddr_in sin = control_address();
	struct fidfd_addr name;
	FILE *program;

	CHECK(!setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	CHECK(!bind(listener, (void *)&sin, sizeof(sin)) &&
	      !listen(listener, 1));
	program = popen(
		"on-peer \"$FIDFD_TEST_BUILD/selftests/stress/link_test\" serve",
		"we");
	CHECK(program && poll_fd(listener, POLLIN, patience_ms()));
	peer.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	close(listener);

	flow_open(&flow, test_env("ADDR"), rdm, 1);
	flow.may_fail = may_fail;
	flow.max_len = max_len;
	flow.goal = bytes;
	flow_listen(&flow);
	order.name = flow.name;
	child_send(&peer, &order, sizeof(order));
	child_recv(&peer, &name, sizeof(name));
	flow_connect(&flow, &name);
	FLOWS_UNTIL(&flow, 1, flow.done);
	return program;
}

static void stop(FILE *program)
{
	flow_close(&flow);
	close(peer.fd);
	CHECK_EQ(0, pclose(program));
}

static void set_link(const char *state)
{
	CHECK_EQ(0, shell("ip link set %s %s", test_env("NETDEV"), state));
}

/* rxe never revives the QP that carries the cm, once a send on it has failed. */
static void replace_device_if_dead(void)
{
	if (shell("rdma resource show qp | grep -q 'type GSI state ERR'"))
		return;
	printf("# rxe has lost its management QP, and is replaced\n");
	CHECK_EQ(0, shell("rdma link delete rxe0"));
	CHECK_EQ(0, shell("rdma link add rxe0 type rxe netdev eth0"));
}

static void set_frozen(bool frozen)
{
	char sign[512];

	CHECK_EQ(0, shell("%s \"$FIDFD_TEST_OUT/freeze-peer\"",
			  frozen ? "touch" : "rm"));
	snprintf(sign, sizeof(sign), "%s/peer-frozen", test_env("OUT"));
	WAIT_UNTIL(frozen == !access(sign, F_OK));
}

TEST_SIZED(a_lossy_link_spoils_nothing)
{
	uint64_t bytes = test_size("mebibytes", 256) * MiB;
	struct wire_stats stats;

	wire("set loss 1%% delay 2ms reorder 1%%");
	for (int rdm = 0; rdm < 2; rdm++) {
		FILE *program = start(rdm, false, bytes / 4);

		finish_together();
		printf("# %s: %lu MiB in %lu operations here; the same back\n",
		       rdm ? "RDM" : "MSG", flow.bytes / MiB, flow.done);
		stop(program);
	}
	stats = wire_stats();
	printf("# %lu packets sent, and %lu dropped\n", stats.sent,
	       stats.dropped);
	EXPECT_LT(0, stats.dropped);
	wire("set");
}

static void expect_report(const char *what)
{
	long long limit = 1000 * file_number(PARAMETERS "peer_timeout", "");
	int64_t begun = now_ms(), took;

	FLOWS_UNTIL(&flow, 1, flow.error);
	flows_settle(&flow, 1);
	took = now_ms() - begun;
	printf("# %s, %s: \"%s\" after %ld ms\n", what,
	       flow.rdm ? "RDM" : "MSG", strerror(flow.error), took);
	/* The module counts in tenths of the time-out. */
	CHECK(took >= limit * 7 / 10 && took <= limit * 11 / 10);
}

static void expect_recovery(bool rdm)
{
	FILE *program = start(rdm, false, max_len);

	finish_together();
	stop(program);
}

TEST_SIZED(a_link_that_goes_down_is_reported_and_works_again)
{
	for (int rdm = 0; rdm < 2; rdm++) {
		FILE *program = start(rdm, true, UINT64_MAX);

		set_link("down");
		expect_report("link down");
		set_link("up");
		stop(program);
		replace_device_if_dead();
		expect_recovery(rdm);
	}
}

/*
 * A stopped QEMU does not drop packets: once its socket is full they stay in our
 * transmit queue, where rxe waits for them. So the operations here are small.
 */
TEST_SIZED(a_guest_that_freezes_is_reported_and_can_come_back)
{
	max_len = 256;
	for (int rdm = 0; rdm < 2; rdm++) {
		FILE *program = start(rdm, true, UINT64_MAX);

		set_frozen(true);
		expect_report("peer frozen");
		set_frozen(false);
		stop(program);
		expect_recovery(rdm);
	}
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "serve"))
		return serve();
	return test_harness_run(argc, argv);
}

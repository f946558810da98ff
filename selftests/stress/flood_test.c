// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* One peer floods an endpoint. Its memory stays bounded, and others are served. */
#include "robust/guest.h"
#include "robust/rogue.h"

/* As in the manual. */
#define MAX_HALF_OPEN 128
#define MAX_UNPAID 1024

/* What the victim lowers its bounds to. */
#define MAX_HELD 16384
#define MAX_HELD_BYTES MiB

#define BOUND (24 * MiB)
#define ROOM 32 /* the backlog, or the user's channels */
#define BURST 16

static struct child victim, bystander;
static struct fidfd_addr name;
static long long at_rest, peak;

/* Reports its fdinfo when asked, and shows that its other endpoints work. */
static _Noreturn void victim_main(bool rdm)
{
	struct flow flooded, duo[2];
	long long value;
	char key[32];

	cgroup_enter();
	become_nobody();
	duo_open(duo, test_env("ADDR"), false, 1);
	duo_connect(duo);
	duo_exchange(duo, 1);
	flow_open(&flooded, test_env("ADDR"), rdm, 1);
	if (rdm) {
		must(CALL(flooded.ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
			  .option = FIDFD_OPT_MAX_UNEXPECTED,
			  .value = MAX_HELD));
		must(CALL(flooded.ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
			  .option = FIDFD_OPT_MAX_UNEXPECTED_BYTES,
			  .value = MAX_HELD_BYTES));
	}
	flow_listen(&flooded);
	if (!rdm)
		must(CALL(flooded.pep, FIDFD_PEP_LISTEN, fidfd_pep_listen,
			  .backlog = ROOM));
	child_send(&victim, &flooded.name, sizeof(flooded.name));
	for (;;) {
		child_recv(&victim, key, sizeof(key));
		duo_exchange(duo, 1);
		value = fdinfo_value(0, rdm ? flooded.ep : flooded.pep, key);
		child_send(&victim, &value, sizeof(value));
	}
}

static void begin(bool rdm)
{
	cgroup_create();
	bystander_start(&bystander);
	if (child_fork(&victim))
		victim_main(rdm);
	child_recv(&victim, &name, sizeof(name));
	at_rest = cgroup_kernel_bytes();
}

static long long ask(const char *what)
{
	long long value, grown;
	char key[32] = "";

	snprintf(key, sizeof(key), "fidfd-%s", what);
	child_send(&victim, key, sizeof(key));
	child_recv(&victim, &value, sizeof(value));
	grown = cgroup_kernel_bytes() - at_rest;
	peak = grown > peak ? grown : peak;
	return value;
}

static void end(unsigned long count, const char *what)
{
	printf("# %lu %s cost the victim's cgroup %lld KiB at most\n", count,
	       what, peak / KiB);
	CHECK(peak < BOUND);
	child_kill(&victim);
	bystander_stop(&bystander);
}

/* A request with no QP behind it, whose handshake is never finished. */
static void request(struct rdma_event_channel *answers, bool rdm, uint16_t port)
{
	static struct rdma_event_channel *events;
	static uint32_t qp_num = 0x800000;
	struct fidfd_private_data pdata = rogue_pdata(rdm, 0);
	struct rdma_conn_param param = {
		.private_data = &pdata,
		.private_data_len = sizeof(pdata),
		.responder_resources = 1,
		.initiator_depth = 1,
		.qp_num = ++qp_num,
	};
	struct rdma_cm_id *id;

	events = events ?: rdma_create_event_channel();
	CHECK(events && answers);
	id = rogue_resolve(events, &name, RDMA_PS_TCP);
	pdata.port = port;
	CHECK(!rdma_migrate_id(id, answers) && !rdma_connect(id, &param));
}

/* Takes the answers that have come, and waits for @awaited refusals. */
static long refusals(struct rdma_event_channel *answers, long awaited)
{
	struct rdma_cm_event *event;
	long refused = 0;

	while (poll_fd(answers->fd, POLLIN,
		       refused < awaited ? patience_ms() : 0)) {
		CHECK(!rdma_get_cm_event(answers, &event));
		refused += event->event == RDMA_CM_EVENT_REJECTED;
		rdma_ack_cm_event(event);
	}
	return refused;
}

static long flood_with_requests(bool rdm, long count, const char *gauge)
{
	struct rdma_event_channel *answers = rdma_create_event_channel();
	struct fidfd_addr ours = rogue_reserve_name();
	long refused = 0;

	for (long i = 1; i <= count; i++) {
		request(answers, rdm, ours.port);
		if (!(i % (4 * BURST)))
			CHECK(ask(gauge) <= 256);
		refused += refusals(answers, 0);
	}
	return refused + refusals(answers, count / 2 + 1 - refused);
}

TEST_SIZED_IF(uses_device(), requests_at_a_listener)
{
	long count = test_size("requests", 500);

	if (strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "iWARP sends no request without a QP");
	begin(false);
	EXPECT_GT(flood_with_requests(false, count, "requests"), count / 2);
	EXPECT_EQ(ROOM, ask("requests"));
	end(count, "requests");
}

TEST_SIZED_IF(uses_local(), local_requests_at_a_listener)
{
	long count = test_size("requests", 500);
	struct raw_node node;
	int eq;

	begin(false);
	raw_node_open(&node);
	eq = eq_open(node.fabric);
	for (long i = 0; i < count; i++) {
		int ep = ep_open(node.domain);

		must(ep_bind(ep, eq, 0));
		must(CALL(ep, FIDFD_EP_CONNECT, fidfd_cm, .addr = name));
		if (i < ROOM) {
			WAIT_UNTIL(ask("requests") == i + 1);
			continue;
		}
		eq_expect(eq, FIDFD_EVENT_CONNECTED, ECONNREFUSED);
		close(ep);
	}
	EXPECT_EQ(ROOM, ask("requests"));
	end(count, "requests");
}

TEST_SIZED_IF(uses_device(), half_open_channels_at_an_rdm_endpoint)
{
	long count = test_size("requests", 500);

	if (strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "iWARP sends no request without a QP");
	file_write(PARAMETERS "user_channels", "%d", ROOM);
	begin(true);
	EXPECT_GT(flood_with_requests(true, count, "channels"), count / 2);
	EXPECT_GT(ask("channels-peak"), BURST);
	end(count, "requests");
}

/* The first takes the only channel, and nothing times out to make room. */
TEST_SIZED_IF(uses_device(), requests_that_wait_for_a_channel)
{
	struct rdma_event_channel *answers = rdma_create_event_channel();
	struct flow flooded;

	if (strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "iWARP sends no request without a QP");
	file_write(PARAMETERS "peer_timeout", "3600");
	flow_open(&flooded, test_env("ADDR"), true, 1);
	must(CALL(flooded.ep, FIDFD_EP_SETOPT, fidfd_ep_opt,
		  .option = FIDFD_OPT_MAX_CHANNELS, .value = 1));
	name = flooded.name;
	request(answers, true, 1);
	WAIT_UNTIL(fdinfo_value(0, flooded.ep, "fidfd-channels") == 1);

	for (int i = 0; i < MAX_HALF_OPEN + BURST; i++)
		request(answers, true, 2 + i);
	EXPECT_EQ(BURST, refusals(answers, BURST));
	sleep_ms(quiet_ms());
	EXPECT_EQ(0, refusals(answers, 0));
}

TEST_SIZED(unexpected_messages)
{
	static char message[KiB];
	struct fidfd_op ops[256];
	unsigned long sent = 0;
	struct flow flooder;
	long posted;

	begin(true);
	flow_open(&flooder, test_env("ADDR"), true, 1);
	flow_connect(&flooder, &name);
	flow_start(&flooder, FLOW_SEND, 0);
	flows_settle(&flooder, 1);
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		ops[i] = (struct fidfd_op){
			.flags = FIDFD_OP_SILENT,
			.buf = { PTR(message), sizeof(message) },
		};
	/* A refusal is final once the victim holds all that came before. */
	do {
		WAIT_UNTIL(ask("held") == sent + 1);
		if (sent + 1 >= MAX_HELD - MAX_HELD / 8)
			sleep_ms(quiet_ms());
		else
			poll_fd(flooder.ep, POLLOUT, patience_ms());
		posted = post(flooder.ep, ops, ARRAY_SIZE(ops));
		sent += posted > 0 ? posted : 0;
		ASSERT_LT(sent, MAX_HELD);
	} while (posted > 0 || sent + 1 < MAX_HELD - MAX_HELD / 8);
	EXPECT_EQ(-EAGAIN, posted);
	EXPECT_LE(ask("held-bytes"), MAX_HELD_BYTES);
	EXPECT_EQ(-EAGAIN, post(flooder.ep, ops, 1));
	end(sent, "messages");
}

/* Without a key, no other may write. */
static void open_as_victims_user(struct flow *flow)
{
	CHECK(!seteuid(NOBODY));
	flow_open(flow, test_env("ADDR"), true, 1);
	CHECK(!seteuid(0));
	flow_connect(flow, &name);
}

/* Each makes a completion at the target, though no receive was posted for it. */
TEST_SIZED(writes_with_data_behind_a_full_cq)
{
	struct fidfd_op_extra extra = { .remote_count = 1,
					.remote[0].key = FLOW_KEY };
	unsigned long before, sent = 0;
	struct fidfd_op ops[256];
	struct flow flooder;
	long posted;

	begin(true);
	open_as_victims_user(&flooder);
	flow_start(&flooder, FLOW_WRITE, 8);
	flows_settle(&flooder, 1);
	before = ask("rma-served");
	for (size_t i = 0; i < ARRAY_SIZE(ops); i++)
		ops[i] = (struct fidfd_op){
			.opcode = FIDFD_OP_WRITE,
			.flags = FIDFD_OP_SILENT | FIDFD_OP_DATA,
			.extra = PTR(&extra),
		};
	/* A refusal is final once the target has served all that came before. */
	do {
		WAIT_UNTIL(ask("rma-served") == before + sent);
		sleep_ms(sent < MAX_UNPAID ? 0 : quiet_ms());
		posted = post(flooder.ep, ops, ARRAY_SIZE(ops));
		sent += posted > 0 ? posted : 0;
		ASSERT_LE(sent, FIDFD_CREDIT_COUNT + 2 * MAX_UNPAID);
	} while (posted > 0 || sent < MAX_UNPAID);
	EXPECT_EQ(-EAGAIN, posted);

	/* Nor does a new channel bring new credit. */
	open_as_victims_user(&flooder);
	must(post(flooder.ep, ops, 1));
	WAIT_UNTIL(ask("channels") == 2);
	sleep_ms(quiet_ms());
	EXPECT_EQ(before + sent, ask("rma-served"));
	end(sent, "writes");
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Processes are killed, and devices deleted, at random moments under load. */
#include "robust/dice.h"
#include "robust/guest.h"

/* Steps of the survivor before the blow: mostly few, to hit connecting too. */
static void run_a_while(struct flow *flows, int count)
{
	for (int steps = below(one_in(2) ? 4 : 16); steps; steps--)
		flows_step(flows, count, 10 * slowdown());
	usleep(below(500 * slowdown()));
}

static void meet(struct flow *flow, struct child *child, bool rdm, bool server)
{
	struct fidfd_addr peer;

	flow_open(flow, test_env("ADDR"), rdm, random_next(&dice) + server);
	flow->may_fail = true;
	flow->goal = UINT64_MAX;
	flow->max_len = 48 * KiB;
	if (server)
		flow_listen(flow);
	child_send(child, &flow->name, sizeof(flow->name));
	child_recv(child, &peer, sizeof(peer));
	flow_connect(flow, &peer);
}

static void kill_once(struct flow *flow, bool rdm, bool server)
{
	struct child victim;

	if (child_fork(&victim)) {
		meet(flow, &victim, rdm, !server);
		for (;;)
			flows_step(flow, 1, -1);
	}
	meet(flow, &victim, rdm, server);
	if (!one_in(4))
		FLOWS_UNTIL(flow, 1, flow->done || flow->error);
	run_a_while(flow, 1);
	CHECK_EQ(0, flow->error);
	child_kill(&victim);

	/* It must find out by itself, and a connection must end every receive. */
	if (rdm)
		FLOWS_UNTIL(flow, 1, flow->error);
	else
		FLOWS_UNTIL(flow, 1,
			    !flow->linked && flow->done + flow->failed ==
						     flow->contexts);
	flow_close(flow);
}

static void report(const char *what, unsigned long count, uint64_t done,
		   uint64_t failed)
{
	printf("# %lu %s: %lu operations succeeded and %lu failed, once each\n",
	       count, what, done, failed);
	CHECK(done && failed);
}

TEST_SIZED(either_side_is_killed)
{
	unsigned long kills = test_size("kills", 500);
	uint64_t done = 0, failed = 0;
	struct child bystander;
	struct flow flow;

	dice = random_seed();
	bystander_start(&bystander);
	for (unsigned long i = 0; i < kills; i++) {
		/* An RDM survivor spends two seconds in calling again. */
		kill_once(&flow, i % 5 == 4, i % 2);
		done += flow.done;
		failed += flow.failed;
	}
	bystander_stop(&bystander);
	report("kills", kills, done, failed);
}

static void start_sleepers(struct sleeper sleepers[3], int domain)
{
	int cq = must(
		CALL(domain, FIDFD_CQ_CREATE, fidfd_cq_create, .entries = 1));

	sleeper_start(&sleepers[0], block_in_wait, cntr_open(domain), 1);
	sleeper_start(&sleepers[1], block_in_read, cq, 0);
	sleeper_start(&sleepers[2], block_in_poll, cq, 0);
}

static void join_sleepers(struct sleeper sleepers[3])
{
	CHECK_EQ(-ENODEV, sleeper_join(&sleepers[0]));
	CHECK_EQ(-ENODEV, sleeper_join(&sleepers[1]));
	CHECK_EQ(HUNG_UP, sleeper_join(&sleepers[2]) & HUNG_UP);
	close(sleepers[0].fd);
	close(sleepers[1].fd);
}

static void start_removal(struct child *remover)
{
	if (child_fork(remover)) {
		execlp("rdma", "rdma", "link", "delete", SCRATCH_DEVICE, NULL);
		FAIL("rdma: %m");
	}
}

static void replace_device(void)
{
	CHECK_EQ(0, shell("rdma link add %s type %s netdev %s", SCRATCH_DEVICE,
			  test_env("DRIVER"), SCRATCH_NETDEV));
}

static void remove_once(struct flow duo[2], bool rdm)
{
	struct sleeper sleepers[3];
	struct child remover;

	duo_open(duo, SCRATCH_ADDR, rdm, random_next(&dice));
	start_sleepers(sleepers, duo[0].node.domain);
	duo_connect(duo);
	duo[0].max_len = 48 * KiB;
	duo[1].max_len = 48 * KiB;
	duo_exchange(duo, 1);

	for (int i = 0; i < 2; i++) {
		duo[i].may_fail = true;
		duo[i].goal = UINT64_MAX;
	}
	run_a_while(duo, 2);
	start_removal(&remover);
	FLOWS_UNTIL(duo, 2, duo[0].error && duo[1].error);
	child_reap(&remover);
	join_sleepers(sleepers);
	duo_close(duo);
}

TEST_SIZED_IF(uses_device(), the_device_is_deleted_and_replaced)
{
	unsigned long removals = test_size("removals", 50);
	uint64_t done = 0, failed = 0;
	struct child bystander;
	struct flow duo[2];

	dice = random_seed();
	bystander_start(&bystander);
	scratch_link_add();
	for (unsigned long i = 0; i < removals; i++) {
		remove_once(duo, i % 2);
		done += duo[0].done + duo[1].done;
		failed += duo[0].failed + duo[1].failed;
		replace_device();
	}
	bystander_stop(&bystander);
	report("removals", removals, done, failed);
}

/* If only one of them has the local transport, they meet through the device. */
static void start_duo(struct flow duo[2], bool rdm, bool first_local,
		      bool second_local)
{
	for (int i = 0; i < 2; i++) {
		struct raw_node node;

		raw_node_open_as(&node, SCRATCH_ADDR,
				 i ? second_local : first_local);
		flow_open_on(&duo[i], &node, rdm, random_next(&dice));
		duo[i].transport = first_local && second_local ? BY_LOCAL :
								 BY_DEVICE;
		duo[i].max_len = 48 * KiB;
	}
	duo_connect(duo);
	duo_exchange(duo, 1);
}

static void remove_beside_local_traffic(struct flow flows[4], bool rdm)
{
	struct flow *near = flows, *far = flows + 2;
	bool local_server = one_in(2);
	struct child remover;

	start_duo(near, rdm, true, true);
	start_duo(far, rdm, local_server, !local_server);
	/* A listener is told of the removal, which its flow takes for a failure. */
	close(near->pep);
	near->pep = -1;

	for (int i = 0; i < 4; i++) {
		flows[i].may_fail = flows + i >= far;
		flows[i].goal = UINT64_MAX;
	}
	run_a_while(flows, 4);
	start_removal(&remover);
	FLOWS_UNTIL(flows, 4, far[0].error && far[1].error);
	child_reap(&remover);
	duo_exchange(near, 64 * KiB);
	CHECK(!(readiness(far[!local_server].cq) & HUNG_UP));
	duo_close(near);
	duo_close(far);
}

TEST_SIZED_IF(has_device(), local_traffic_goes_on_while_the_device_is_deleted)
{
	unsigned long removals = test_size("removals", 50);
	uint64_t done = 0, failed = 0;
	struct flow flows[4];

	dice = random_seed();
	scratch_link_add();
	for (unsigned long i = 0; i < removals; i++) {
		remove_beside_local_traffic(flows, i % 2);
		done += flows[0].done + flows[1].done;
		failed += flows[2].failed + flows[3].failed;
		replace_device();
	}
	report("removals", removals, done, failed);
}

TEST_HARNESS_MAIN

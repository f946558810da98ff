// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a user may hold, who pays for it, and where its work runs. */
#include <fcntl.h>
#include <sched.h>

#include "guest.h"
#include "rogue.h"

/* Users of their own, so that nothing of an earlier test still counts. */
enum {
	OBJECTS_UID = 60010,
	CHANNELS_UID,
	LINGERING_UID,
	LINGERED_UID,
	WORKERS_UID
};

static struct flow duo[2];

static long try_cq(int domain, uint32_t entries)
{
	return CALL(domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		    .entries = entries);
}

static long try_ep(int domain)
{
	return CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create, .parent_fd = -1);
}

TEST_F(guest, objects_are_counted_for_each_user_across_fabrics)
{
	struct raw_node first, second, other;
	int cq;

	file_write(PARAMETERS "user_objects", "6");
	CHECK(!seteuid(OBJECTS_UID));
	raw_node_open(&first);
	raw_node_open(&second);
	cq = must(try_cq(first.domain, 1));
	must(CALL(second.domain, FIDFD_AV_CREATE, fidfd_av_create));

	EXPECT_EQ(-ENOSPC, try_cq(second.domain, 1));
	EXPECT_EQ(-ENOSPC, try_ep(first.domain));
	EXPECT_EQ(-ENOSPC,
		  CALL(first.domain, FIDFD_AV_CREATE, fidfd_av_create));
	EXPECT_EQ(-1, open(FIDFD_DEVICE_PATH, O_RDWR));
	EXPECT_EQ(ENOSPC, errno);
	close(cq);
	EXPECT_LE(0, try_cq(second.domain, 1));

	CHECK(!seteuid(0) && !seteuid(OBJECTS_UID + 100));
	raw_node_open(&other);
}

static long try_domain(const struct raw_node *node)
{
	return domain_open(node->fabric, &node->addr);
}

TEST_F(guest, each_domain_takes_three_of_its_users_workers)
{
	struct raw_node node, other;
	long second;

	file_write(PARAMETERS "user_workers", "8");
	CHECK(!seteuid(WORKERS_UID));
	raw_node_open(&node);
	second = must(try_domain(&node));
	EXPECT_EQ(-ENOSPC, try_domain(&node));
	close(second);
	WAIT_UNTIL(try_domain(&node) >= 0);

	CHECK(!seteuid(0) && !seteuid(WORKERS_UID + 100));
	raw_node_open(&other);
}

/* Returns the error with which a new connection ends on the calling side. */
static int connect_error(void)
{
	struct flow pair[2];
	int error;

	duo_open(pair, test_env("ADDR"), false, 1);
	pair[0].may_fail = true;
	pair[1].may_fail = true;
	duo_connect(pair);
	FLOWS_UNTIL(pair, 2, pair[1].up || pair[1].error);
	error = pair[1].error;
	duo_close(pair);
	return error;
}

TEST_F_IF(uses_device(), guest, channels_are_counted_for_each_user)
{
	file_write(PARAMETERS "user_channels", "2");
	CHECK(!seteuid(CHANNELS_UID));
	duo_open(duo, test_env("ADDR"), false, 1);
	duo_connect(duo);
	duo_exchange(duo, 1);

	EXPECT_EQ(ENOSPC, connect_error());
	duo_exchange(duo, 1);
	duo_close(duo);
	WAIT_UNTIL(!connect_error());
}

/* That limit protects the device's QPs. */
TEST_F_IF(uses_local(), guest, local_channels_are_not_counted_for_the_user)
{
	file_write(PARAMETERS "user_channels", "2");
	CHECK(!seteuid(CHANNELS_UID));
	duo_open(duo, test_env("ADDR"), false, 1);
	duo_connect(duo);
	duo_exchange(duo, 1);
	EXPECT_EQ(0, connect_error());
	duo_close(duo);
}

/* The rogue ignores a goodbye, so only the module can end the connection. */
TEST_F_IF(uses_device(), guest,
	  an_endpoint_beyond_the_lingering_limit_is_cut_off)
{
	struct rogue rogues[2] = {};

	file_write(PARAMETERS "user_lingering", "1");
	file_write(PARAMETERS "linger", "3600");
	for (int i = 0; i < 2; i++) {
		CHECK(!seteuid(LINGERING_UID));
		flow_open(&duo[i], test_env("ADDR"), false, 1);
		CHECK(!seteuid(0));
		flow_listen(&duo[i]);
		rogue_connect(&rogues[i], &duo[i]);
		flow_close(&duo[i]);
	}
	while (rogues[1].up)
		ASSERT_TRUE(rogue_poll(&rogues[1], patience_ms()));
	while (rogues[0].up && rogue_poll(&rogues[0], quiet_ms()))
		;
	EXPECT_TRUE(rogues[0].up);
}

TEST_F_IF(uses_device(), guest,
	  an_endpoint_that_has_lingered_gives_its_place_back)
{
	long long uses;

	file_write(PARAMETERS "user_lingering", "1");
	file_write(PARAMETERS "linger", "3600");
	/* A user's counts last only while the user has something open. */
	CHECK(!seteuid(LINGERED_UID));
	fabric_open();
	uses = module_uses();
	for (int round = 0; round < 2; round++) {
		struct rogue rogue = {};

		CHECK(!seteuid(LINGERED_UID));
		flow_open(duo, test_env("ADDR"), false, 1);
		CHECK(!seteuid(0));
		flow_listen(duo);
		rogue_connect(&rogue, duo);
		flow_close(duo);
		while (rogue.up && rogue_poll(&rogue, 4 * quiet_ms()))
			;
		ASSERT_TRUE(rogue.up);
		rogue_disconnect(&rogue);
		WAIT_UNTIL(module_uses() <= uses);
	}
}

static long long endpoints_charged(void)
{
	return file_number(CGROUP "rdma.current",
			   SCRATCH_DEVICE " hca_handle=1 hca_object=");
}

TEST_F_IF(has_device(), guest, rdma_cgroup_counts_domains_and_endpoints)
{
	struct raw_node node;
	int ep;

	scratch_link_add();
	cgroup_create();
	file_write(CGROUP "rdma.max",
		   SCRATCH_DEVICE " hca_handle=1 hca_object=2");
	cgroup_enter();
	raw_node_open_at(&node, SCRATCH_ADDR);
	EXPECT_EQ(-ENOSPC, domain_open(node.fabric, &node.addr));
	ep = must(try_ep(node.domain));
	must(try_ep(node.domain));
	EXPECT_EQ(-ENOSPC, try_ep(node.domain));
	EXPECT_EQ(2, endpoints_charged());

	close(ep);
	EXPECT_EQ(1, endpoints_charged());
	ep = must(try_ep(node.domain));

	/* The cgroup would warn of a charge that outlived its device. */
	scratch_link_delete();
	close(ep);
	close(node.domain);
}

TEST_F(guest, memory_cgroup_pays_for_rings)
{
	struct raw_node node;
	int cq;

	if (kernel_is_before(5, 11))
		SKIP(return, "a page that is charged cannot be mapped");
	cgroup_create();
	cgroup_enter();
	raw_node_open(&node);
	cq = must(try_cq(node.domain, 4 * MiB / sizeof(struct fidfd_cqe)));
	WAIT_UNTIL(cgroup_kernel_bytes() >= 3 * MiB);
	close(cq);
	WAIT_UNTIL(cgroup_kernel_bytes() < 2 * MiB);
}

/* The owner is stopped, so only a worker can have taken the messages in. */
TEST_F(guest, memory_cgroup_pays_for_what_a_peer_sends)
{
	static char message[16 * KiB];
	const int count = 60;
	struct flow *flow = duo;
	struct child owner;
	long long before;

	cgroup_create();
	if (child_fork(&owner)) {
		cgroup_enter();
		flow_open(flow, test_env("ADDR"), true, 1);
		child_send(&owner, &flow->name, sizeof(flow->name));
		child_barrier(&owner);
	}
	child_recv(&owner, &flow[1].name, sizeof(flow[1].name));
	child_stop(&owner);
	before = file_number(CGROUP "memory.current", "");

	flow_open(flow, test_env("ADDR"), true, 1);
	flow_connect(flow, &flow[1].name);
	for (int i = 0; i < count; i++)
		must(post(flow->ep,
			  &(struct fidfd_op){
				  .buf = { PTR(message), sizeof(message) } },
			  1));
	WAIT_UNTIL(file_number(CGROUP "memory.current", "") - before >=
		   count * sizeof(message) / 2);
	child_kill(&owner);
}

static void run_on(unsigned int mask)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	for (int cpu = 0; cpu < 2; cpu++)
		if (mask & 1 << cpu)
			CPU_SET(cpu, &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
}

/* Where a worker takes in messages that are sent from the other CPU. */
static void expect_worker_on(int cpu, unsigned int allowed, int hint)
{
	struct raw_node node;
	struct conn conn;
	int cq;

	run_on(allowed);
	raw_node_open(&node);
	cq = must(CALL(node.domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		       .flags = FIDFD_CQ_AFFINITY, .entries = 16, .cpu = hint));
	run_on(1 << !cpu);
	conn_open(&conn, &node, -1, cq);
	for (int i = 1; i <= 8; i++) {
		conn_deliver(&conn, i);
		WAIT_UNTIL(fdinfo_value(0, cq, "fidfd-pending") == i);
		CHECK_EQ(cpu,
			 fdinfo_value(0, conn.receiver, "fidfd-worker-cpu"));
	}
}

TEST_F(guest, work_keeps_to_the_owners_cpus)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "needs two CPUs");
	TRACED(expect_worker_on(0, 1 << 0, 1));
	TRACED(expect_worker_on(1, 1 << 1, -1));
}

TEST_F(guest, work_goes_to_the_cpu_that_a_cq_names)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "needs two CPUs");
	TRACED(expect_worker_on(0, 3, 0));
	TRACED(expect_worker_on(1, 3, 1));
}

/* ib_core logs each query of a port whose link, like the guest's, has no speed. */
TEST_F_IF(has_device(), guest, finding_a_device_cannot_fill_the_log)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	int64_t start = now_ms(), lines = 0;
	char line[8192];
	struct raw_node node;

	raw_node_open(&node);
	ASSERT_EQ(0, lseek(log, 0, SEEK_END));
	for (int i = 0; i < 200; i++) {
		struct fidfd_device_find find = {};

		must(call(node.fabric, FIDFD_DEVICE_FIND, &find, sizeof(find)));
		ASSERT_GE(find.out_mtu, 256);
	}
	while (read(log, line, sizeof(line)) > 0)
		lines++;
	EXPECT_LE(lines, 10 * (2 + (now_ms() - start) / 5000));
}

TEST(sizes_beyond_the_advertised_are_refused)
{
	struct fidfd_query max = {};
	struct fidfd_op op = { .buf.addr = BAD_PTR };
	struct raw_node node;
	struct conn conn;

	raw_node_open(&node);
	must(call(node.fabric, FIDFD_QUERY, &max, sizeof(max)));
	EXPECT_EQ(-EINVAL,
		  CALL(node.domain, FIDFD_EP_CREATE, fidfd_ep_create,
		       .parent_fd = -1, .tx_depth = max.out_max_depth + 1));
	EXPECT_EQ(-EINVAL,
		  CALL(node.domain, FIDFD_EP_CREATE, fidfd_ep_create,
		       .parent_fd = -1, .rx_depth = max.out_max_depth + 1));

	conn_open(&conn, &node, -1, -1);
	op.buf.len = max.out_max_msg_size + 1;
	EXPECT_EQ(-EMSGSIZE, post(conn.sender, &op, 1));
	op.buf.len = max.out_max_inject + 1;
	op.flags = FIDFD_OP_INJECT;
	EXPECT_EQ(-EMSGSIZE, post(conn.sender, &op, 1));
}

TEST_HARNESS_MAIN

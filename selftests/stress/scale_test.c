// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Many connections and CQs at once cost no more than in proportion. */
#include <sys/epoll.h>
#include <sys/resource.h>

#include "robust/guest.h"

#define CQS_EACH 5 /* two for a connection, and three that have none */
#define AT_ONCE 64
#define MOST_GROWTH 12

static struct raw_node node;
static struct fidfd_addr name;
static struct child server;
static int eq, epoll;
static int *eps, *cqs;
static uint64_t *words;

static int new_cq(uint32_t entries)
{
	return must(CALL(node.domain, FIDFD_CQ_CREATE, fidfd_cq_create,
			 .entries = entries));
}

/* An accepted endpoint echoes one word; its fd is the context. */
static void server_accept(int pep, int cq, uint64_t request)
{
	int ep = must(CALL(node.domain, FIDFD_EP_CREATE, fidfd_ep_create,
			   .parent_fd = pep, .index = request));

	must(ep_bind(ep, eq, 0));
	must(ep_bind(ep, cq, FIDFD_BIND_RECV));
	must(CALL(ep, FIDFD_EP_ACCEPT, fidfd_cm));
	must(post_recv(ep, &words[ep], sizeof(*words), ep));
}

static _Noreturn void server_main(void)
{
	struct fidfd_ep_name own = {};
	struct pollfd fds[2];
	struct fidfd_cqe cqe;
	struct event event;
	int pep, cq;

	CHECK(!close_range(3, server.fd - 1, 0) || server.fd == 3);
	CHECK(!close_range(server.fd + 1, ~0U, 0));
	raw_node_open(&node);
	node.addr.port = name.port;
	eq = eq_open(node.fabric);
	cq = new_cq(AT_ONCE);
	pep = pep_listen(&node, eq, &own.addr);
	must(CALL(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen, .backlog = 4096));
	child_send(&server, &own.addr, sizeof(own.addr));

	fds[0] = (struct pollfd){ eq, POLLIN, 0 };
	fds[1] = (struct pollfd){ cq, POLLIN, 0 };
	while (poll(fds, 2, -1) > 0) {
		if (read_now(eq, &event, sizeof(event)) > 0 &&
		    event.head.type == FIDFD_EVENT_CONNREQ)
			server_accept(pep, cq, event.head.value);
		if (read_now(cq, &cqe, sizeof(cqe)) > 0 && !cqe.error)
			must(post_send(cqe.context, &words[cqe.context],
				       sizeof(*words), 0));
	}
	FAIL("poll: %m");
}

static void server_start(void)
{
	if (child_fork(&server))
		server_main();
	child_recv(&server, &name, sizeof(name));
}

static void connect_all(int count, int at_once)
{
	for (int i = 0; i < count + at_once; i++) {
		if (i >= at_once)
			eq_expect(eq, FIDFD_EVENT_CONNECTED, 0);
		if (i >= count)
			continue;
		eps[i] = ep_open(node.domain);
		must(ep_bind(eps[i], eq, 0));
		must(ep_bind(eps[i], cqs[CQS_EACH * i], FIDFD_BIND_SEND));
		must(ep_bind(eps[i], cqs[CQS_EACH * i + 1], FIDFD_BIND_RECV));
		must(CALL(eps[i], FIDFD_EP_CONNECT, fidfd_cm, .addr = name));
	}
}

/* One epoll instance must report each of @count CQs once, with its own entry. */
static void collect(int count, int error)
{
	struct epoll_event ready;
	struct fidfd_cqe cqe;

	while (count--) {
		CHECK_EQ(1, epoll_wait(epoll, &ready, 1, -1));
		CHECK_EQ(sizeof(cqe),
			 read_now(cqs[ready.data.u32], &cqe, sizeof(cqe)));
		CHECK_EQ(ready.data.u32, cqe.context);
		CHECK_EQ(error, cqe.error);
	}
	CHECK_EQ(0, epoll_wait(epoll, &ready, 1, 0));
}

static void echo_on_all(int count)
{
	for (int i = 0; i < count; i++) {
		words[2 * i] = i;
		words[2 * i + 1] = -1;
		must(post_recv(eps[i], &words[2 * i + 1], sizeof(*words),
			       CQS_EACH * i + 1));
		must(post_send(eps[i], &words[2 * i], sizeof(*words),
			       CQS_EACH * i));
	}
	collect(2 * count, 0);
	for (int i = 0; i < count; i++)
		CHECK_EQ(i, words[2 * i + 1]);
	check_transport(eps[count - 1], run_transport());
}

/* A CQ with no connection gets the completion of a cancelled receive. */
static void use_spare_cqs(int count)
{
	for (int i = 0; i < CQS_EACH * count; i++) {
		int ep;

		if (i % CQS_EACH < 2)
			continue;
		ep = ep_open(node.domain);
		must(ep_bind(ep, cqs[i], FIDFD_BIND_RECV));
		must(plain(ep, FIDFD_EP_ENABLE));
		must(post_recv(ep, NULL, 0, i));
		must(CALL(ep, FIDFD_EP_CANCEL, fidfd_cancel, .context = i));
		close(ep);
	}
	collect((CQS_EACH - 2) * count, ECANCELED);
}

static void open_cqs(int count)
{
	raw_node_open(&node);
	eq = eq_open(node.fabric);
	epoll = epoll_create1(EPOLL_CLOEXEC);
	for (int i = 0; i < count; i++) {
		struct epoll_event wanted = { EPOLLIN, { .u32 = i } };

		cqs[i] = new_cq(16);
		CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, cqs[i], &wanted));
	}
}

/* All connect again at the same moment, as a job's clients would. */
static void restart_server(int count)
{
	child_kill(&server);
	for (int i = 0; i < count; i++)
		eq_expect(eq, FIDFD_EVENT_SHUTDOWN, 0);
	for (int i = 0; i < count; i++)
		close(eps[i]);
	server_start();
	connect_all(count, count);
	echo_on_all(count);
}

struct cost {
	long long ms;
	long long kib;
};

/* Free pages that wait in a CPU's own list do not count as available. */
static long long free_kib(void)
{
	long long kib = file_number("/proc/meminfo", "MemAvailable:"), pages;
	FILE *zones = fopen("/proc/zoneinfo", "re");
	char line[256];

	CHECK(zones);
	while (fgets(line, sizeof(line), zones))
		if (sscanf(line, " count: %lld", &pages) == 1)
			kib += pages * getpagesize() / KiB;
	fclose(zones);
	return kib;
}

/* Of the whole guest, so that the workers and the RDMA stack count too. */
static struct cost cost_so_far(void)
{
	FILE *uptime = fopen("/proc/uptime", "re");
	double elapsed, idle;

	CHECK(uptime && fscanf(uptime, "%lf %lf", &elapsed, &idle) == 2);
	fclose(uptime);
	return (struct cost){
		.ms = 1000 * (elapsed * sysconf(_SC_NPROCESSORS_ONLN) - idle),
		.kib = -free_kib(),
	};
}

static struct cost measure(int count, bool restart)
{
	struct cost before = cost_so_far(), cost;
	struct child client;

	if (child_fork(&client)) {
		server_start();
		open_cqs(CQS_EACH * count);
		connect_all(count, AT_ONCE < count ? AT_ONCE : count);
		echo_on_all(count);
		use_spare_cqs(count);
		cost = cost_so_far();
		child_send(&client, &cost, sizeof(cost));
		if (restart)
			restart_server(count);
		child_kill(&server);
		child_exit();
	}
	child_recv(&client, &cost, sizeof(cost));
	child_reap(&client);
	cost.ms -= before.ms;
	cost.kib -= before.kib;
	printf("# %d connections and %d CQs: %lld ms of CPU, %lld KiB\n", count,
	       CQS_EACH * count, cost.ms, cost.kib);
	return cost;
}

TEST_SIZED(cost_is_in_proportion_and_all_reconnect)
{
	int count = test_size("connections", 2000);
	struct rlimit fds = { 8 * count + 100, 8 * count + 100 };
	struct cost tenth, whole;

	CHECK(!setrlimit(RLIMIT_NOFILE, &fds));
	eps = buffer_alloc(count * sizeof(*eps));
	cqs = buffer_alloc(CQS_EACH * count * sizeof(*cqs));
	words = buffer_alloc(fds.rlim_max * sizeof(*words));

	/* A first run pays for things that are set up once. */
	measure(1, false);
	tenth = measure(count / 10, false);
	/* The RDMA stack frees some of it late. */
	sleep_ms(10000);
	whole = measure(count, true);
	EXPECT_LE(whole.ms, MOST_GROWTH * tenth.ms);
	EXPECT_LE(whole.kib, MOST_GROWTH * tenth.kib);
}

static long try_region(uint64_t key)
{
	return CALL(node.domain, FIDFD_MR_CREATE, fidfd_mr_create,
		    .access = FIDFD_MR_REMOTE_READ, .key = key, .iov_count = 1,
		    .iov[0] = { PTR(&node), sizeof(node) });
}

TEST_SIZED(a_domain_holds_as_many_regions_as_advertised)
{
	struct fidfd_query max = {};

	raw_node_open(&node);
	must(call(node.fabric, FIDFD_QUERY, &max, sizeof(max)));
	for (uint64_t key = 0; key < max.out_max_regions; key++)
		must(try_region(key));
	EXPECT_EQ(-ENOSPC, try_region(max.out_max_regions));
	must(CALL(node.domain, FIDFD_MR_CLOSE, fidfd_mr_control, .cntr_fd = -1,
		  .key = 7));
	EXPECT_EQ(0, try_region(max.out_max_regions));
	close(node.domain);
}

TEST_HARNESS_MAIN

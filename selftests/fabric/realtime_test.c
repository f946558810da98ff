// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Real-time threads that spin, and so leave their CPU to no ordinary task. */
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "near.h"
#include "pair.h"
#include "region.h"
#include "tagged.h"

#define PING_LEN 4
#define MAX_ENDPOINTS 4
#define ECHOES 6
#define WRITES 4
#define PAUSE_MS 40
/* The scheduler lets a starved worker run once in this long. */
#define STARVATION_MS 1000
/* A busy host can spoil a measurement. A defect spoils every one. */
#define ATTEMPTS 3

static void set_policy(int policy)
{
	struct sched_param param = { policy == SCHED_FIFO };

	CHECK(!sched_setscheduler(0, policy, &param));
}

/* Before opening a domain, this also chooses the CPU of its workers. */
static void pin_to(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu % sysconf(_SC_NPROCESSORS_ONLN), &set);
	CHECK(!sched_setaffinity(0, sizeof(set), &set));
}

/* The context of a completion, or NULL if there is none. */
static void *try_read(struct fid_cq *cq)
{
	struct fi_cq_tagged_entry entry;
	ssize_t ret = fi_cq_read(cq, &entry, 1);

	if (ret == -FI_EAGAIN)
		return NULL;
	CHECK_EQ(1, ret);
	return entry.op_context;
}

static void inject(struct node *node)
{
	CHECK_EQ(0, fi_inject(node->ep, "ping", PING_LEN, node->peer));
}

FIXTURE(realtime)
{
	struct node nodes[MAX_ENDPOINTS];
};

FIXTURE_VARIANT(realtime)
{
	enum fi_ep_type type;
	int endpoints;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(realtime, one_rdm) { FI_EP_RDM, 1 };
FIXTURE_VARIANT_ADD(realtime, several_rdm) { FI_EP_RDM, MAX_ENDPOINTS };
FIXTURE_VARIANT_ADD(realtime, several_msg) { FI_EP_MSG, MAX_ENDPOINTS };
/* clang-format on */

FIXTURE_SETUP(realtime)
{
	if (sysconf(_SC_NPROCESSORS_ONLN) < 2)
		SKIP(return, "needs two CPUs");
	node_init(self->nodes, variant->type, FI_MSG);
	self->nodes->one_cq = true;
}

FIXTURE_TEARDOWN(realtime)
{
	for (int i = 1; i < MAX_ENDPOINTS; i++)
		node_close_ep(&self->nodes[i]);
	node_close(self->nodes);
}

/* They share the first one's CQ. */
static void join_all(struct node *nodes, int count, struct child *child)
{
	node_join(nodes, child);
	for (int i = 1; i < count; i++) {
		nodes[i] = nodes[0];
		nodes[i].ep = NULL;
		node_join(&nodes[i], child);
	}
}

/* Polls from one barrier to the next, under the policy that the parent names. */
static void echo_all(struct node *nodes, struct child *child, char *in)
{
	struct node *node;
	int policy;

	child_recv(child, &policy, sizeof(policy));
	set_policy(policy);
	child_barrier(child);
	while (!poll_fd(child->fd, POLLIN, 0)) {
		node = try_read(nodes->rx_cq);
		if (node) {
			post_recv(node, in, PING_LEN, node);
			inject(node);
		}
	}
	set_policy(SCHED_OTHER);
	child_barrier(child);
}

static void start_echoes(struct child *child, int policy)
{
	child_send(child, &policy, sizeof(policy));
	child_barrier(child);
}

static int64_t time_echoes(struct node *nodes, int count)
{
	int64_t start = now_us();
	static char in[PING_LEN];

	for (int i = 0; i < count; i++) {
		post_recv(&nodes[i], in, sizeof(in), in);
		inject(&nodes[i]);
	}
	for (int i = 0; i < count; i++)
		expect_done(nodes->rx_cq, in);
	return now_us() - start;
}

/* The worst counts: once it has starved, a worker is served for a while. */
static bool echoes_are_prompt(struct node *nodes, int count,
			      struct child *child)
{
	int64_t took, worst = 0;

	start_echoes(child, SCHED_FIFO);
	for (int i = 0; i < ECHOES; i++) {
		sleep_ms(PAUSE_MS);
		took = time_echoes(nodes, count);
		worst = took > worst ? took : worst;
	}
	child_barrier(child);
	fprintf(stderr, "# at worst %ld us\n", worst);
	return worst / 1000 < STARVATION_MS / 3;
}

TEST_F(realtime, poller_gets_its_messages_at_once)
{
	int count = variant->endpoints;
	struct node *nodes = self->nodes;
	struct child child;
	char in[PING_LEN];

	pin_to(child_fork(&child));
	join_all(nodes, count, &child);
	if (!child.pid) {
		for (int i = 0; i < count; i++)
			post_recv(&nodes[i], in, PING_LEN, &nodes[i]);
		for (;;)
			echo_all(nodes, &child, in);
	}
	/* Connect first: rdma_cm's own workers need a CPU for that. */
	start_echoes(&child, SCHED_OTHER);
	time_echoes(nodes, count);
	child_barrier(&child);
	for (int attempt = 1; !echoes_are_prompt(nodes, count, &child);
	     attempt++) {
		ASSERT_LT(attempt, ATTEMPTS);
		sleep_ms(2 * STARVATION_MS);
	}
	expect_traffic(nodes);
	child_kill(&child);
}

/* Two endpoints of a domain that has one CPU. Only its worker can serve a write. */
FIXTURE(flag)
{
	struct node target, origin;
	atomic_uint_least64_t *word;
};

static void write_and_spin(FIXTURE_DATA(flag) * self)
{
	uint64_t next = *self->word + 1;
	int64_t start = now_ms();

	CHECK_EQ(0, fi_inject_write(ORIGIN->ep, &next, sizeof(next),
				    ORIGIN->peer, 0, KEY));
	while (*self->word != next)
		CHECK(now_ms() - start < patience_ms());
}

FIXTURE_SETUP(flag)
{
	pin_to(0);
	/* A software device would need an ordinary task's turn itself. */
	near_init(TARGET, FI_EP_RDM, RMA_CAPS, LOOPBACK);
	node_enable(TARGET);
	self->origin = node_sibling(TARGET);
	node_learn(ORIGIN, TARGET);
	self->word = region_alloc(TARGET, sizeof(*self->word));
	*self->word = 1;
	write_and_spin(self);
}

FIXTURE_TEARDOWN(flag)
{
	regions_close();
	node_close_ep(ORIGIN);
	node_close(TARGET);
}

static bool writes_are_prompt(FIXTURE_DATA(flag) * self)
{
	int64_t start = now_ms();

	/* The first write then needs a page fault as well. */
	CHECK(!madvise((void *)self->word, getpagesize(), MADV_DONTNEED));
	set_policy(SCHED_FIFO);
	for (int i = 0; i < WRITES; i++)
		write_and_spin(self);
	set_policy(SCHED_OTHER);
	return now_ms() - start < STARVATION_MS / 3;
}

static void *spin_in_real_time(void *self)
{
	for (int attempt = 1; !writes_are_prompt(self); attempt++) {
		CHECK(attempt < ATTEMPTS);
		sleep_ms(2 * STARVATION_MS);
	}
	return NULL;
}

static int real_time_workers(void)
{
	return shell("exit $(ps -eo cls=,comm= | grep -c 'FF fidfd/%d$')",
		     getpid());
}

TEST_F(flag, workers_preempt_the_opener_while_it_is_real_time)
{
	spin_in_real_time(self);
	WAIT_UNTIL((write_and_spin(self), !real_time_workers()));
}

TEST_F(flag, workers_preempt_another_thread)
{
	pthread_t thread;

	ASSERT_EQ(0, pthread_create(&thread, NULL, spin_in_real_time, self));
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Threads that poll a CQ: what they cost, and that nothing waits for them. The
 * times are too short for an emulator's own clock, so the rig runs this suite with
 * ICOUNT=1.
 */
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "pair.h"
#include "region.h"

#define PING_LEN 4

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

/* A target that has left its CQ */

#define READS 8
#define LINGER_US 500

enum way {
	SREAD,
	SPIN,
	EPOLL_SPIN,
	EPOLL_SLEEP,
};

FIXTURE(departed)
{
	struct node node;
};

FIXTURE_VARIANT(departed)
{
	enum way way;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(departed, polled) { SPIN };
FIXTURE_VARIANT_ADD(departed, polled_by_epoll) { EPOLL_SPIN };
FIXTURE_VARIANT_ADD(departed, left_epoll) { EPOLL_SLEEP };
/* clang-format on */

FIXTURE_SETUP(departed)
{
	if (!counts_instructions())
		SKIP(return, "needs ICOUNT=1");
	node_init(&self->node, FI_EP_RDM, RMA_CAPS);
	self->node.one_cq = true;
}

FIXTURE_TEARDOWN(departed)
{
	node_close(&self->node);
}

/* Looks at the CQ once, sleeping for at most 1 ms. True if it took an entry. */
static bool look(struct fid_cq *cq, enum way way, int epoll)
{
	struct fi_cq_tagged_entry entry;
	struct epoll_event event;

	if (way == SREAD)
		return fi_cq_sread(cq, &entry, 1, NULL, 1) == 1;
	if (way != SPIN && epoll_wait(epoll, &event, 1, way == EPOLL_SLEEP) < 1)
		return false;
	return try_read(cq);
}

/*
 * Waits as in a barrier, and computes until the origin has read. By yielding it
 * keeps nobody from the CPU, as if it had its own.
 */
static void wait_then_compute(struct node *node, struct child *child,
			      enum way way)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = epoll_create1(0);
	char in[PING_LEN];

	if (way == EPOLL_SPIN || way == EPOLL_SLEEP)
		CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd_of(&node->rx_cq->fid),
				 &event));
	post_recv(node, in, sizeof(in), in);
	child_send(child, "", 1);
	while (!look(node->rx_cq, way, epoll))
		sched_yield();
	for (int64_t end = now_us() + LINGER_US; now_us() < end;)
		CHECK(!look(node->rx_cq, way, epoll));
	child_send(child, "", 1);
	while (!poll_fd(child->fd, POLLIN, 0))
		sched_yield();
	child_recv(child, in, 1);
	close(epoll);
}

static int64_t time_read(struct node *node, struct child *child)
{
	uint64_t word = 0;
	int64_t took;
	char token;

	child_recv(child, &token, 1);
	inject(node);
	child_recv(child, &token, 1);
	took = now_us();
	expect_rma(node, READ_OP(&word, sizeof(word), 0));
	took = now_us() - took;
	child_send(child, &token, 1);
	CHECK(pattern_matches(&word, sizeof(word), 1));
	return took;
}

static int compare(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

/* The third quartile: the first read also connects. */
static int64_t usual(int64_t *samples)
{
	qsort(samples, READS, sizeof(*samples), compare);
	return samples[READS * 3 / 4];
}

TEST_F(departed, target_is_read_as_fast_as_one_that_slept)
{
	int64_t slept[READS], left[READS];
	struct node *node = &self->node;
	struct child child;

	if (child_fork(&child)) {
		region_open(node, pattern_alloc(8, 1), 8, REMOTE_ACCESS, KEY);
		node_join(node, &child);
		for (;;) {
			wait_then_compute(node, &child, SREAD);
			wait_then_compute(node, &child, variant->way);
		}
	}
	node_join(node, &child);
	for (int i = 0; i < READS; i++) {
		slept[i] = time_read(node, &child);
		left[i] = time_read(node, &child);
	}
	ASSERT_LE(usual(left), usual(slept) + 100);
	expect_traffic(node);
	child_kill(&child);
}

/* Two spinners */

#define ROUND_TRIPS 100

MSG_AND_RDM_FIXTURE(spinners);

/* A software device needs a CPU too. */
static void spin_for_entry(struct fid_cq *cq)
{
	while (!try_read(cq))
		sched_yield();
}

static void ping_pong(struct node *node, bool first)
{
	static char in[PING_LEN];

	for (int i = 0; i < ROUND_TRIPS; i++) {
		post_recv(node, in, sizeof(in), in);
		if (first)
			inject(node);
		spin_for_entry(node->rx_cq);
		if (!first)
			inject(node);
	}
}

TEST_F_IF(uses_device() && counts_instructions(), spinners, take_few_interrupts)
{
	struct node *node = &self->a;
	int64_t mine, theirs;
	struct child child;

	node->one_cq = true;
	node->tx_attr.wait_obj = FI_WAIT_NONE;
	child_fork(&child);
	node_join(node, &child);
	ping_pong(node, child.pid);
	mine = -node_stat(node, "interrupts");
	ping_pong(node, child.pid);
	mine += node_stat(node, "interrupts");
	child_send(&child, &mine, sizeof(mine));
	child_recv(&child, &theirs, sizeof(theirs));
	if (!child.pid)
		child_exit();
	child_reap(&child);
	ASSERT_LT(mine + theirs, 2 * ROUND_TRIPS / 20);
	expect_traffic(node);
}

/* As in MPI, where a rank posts its receive once its own send has completed. */
TEST_F_IF(uses_device() && counts_instructions(), spinners,
	  late_receive_uses_the_first_registration)
{
	const size_t len = 32 * 1024;
	struct node *from = &self->a, *to = &self->b;
	void *out = pattern_alloc(len, 1), *in = pattern_alloc(len, 2);
	const int rounds = 20;
	long long before;

	node_pair(to, from);
	node_transfer(from, to, len);
	before = node_stat(from, "registrations");
	for (int i = 0; i < rounds; i++) {
		node_send(from, out, len, out);
		while (!node_stat(to, "unexpected"))
			sched_yield();
		node_recv(to, in, len, in);
		cq_expect(to->rx_cq, in, 0);
		cq_expect(from->tx_cq, out, 0);
	}
	ASSERT_TRUE(pattern_matches(in, len, 1));
	ASSERT_LT(node_stat(from, "registrations") - before, rounds * 3 / 2);
}

TEST_HARNESS_MAIN

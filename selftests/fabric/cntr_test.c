// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counters: their values, waiting on them, and what they count. */
#include <poll.h>

#include <rdma/fi_rma.h>

#include "pair.h"
#include "source.h"
#include "tagged.h"

#define THREADS 4
#define KEY 7

static const uint64_t roles[] = { FI_SEND,  FI_RECV,	    FI_READ,
				  FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE };

struct goal {
	struct fid_cntr *cntr;
	uint64_t threshold;
};

static int wait_for_goal(void *arg)
{
	struct goal *goal = arg;

	return fi_cntr_wait(goal->cntr, goal->threshold, -1);
}

static void expect_count(struct fid_cntr *cntr, uint64_t value, uint64_t errors)
{
	WAIT_UNTIL(fi_cntr_read(cntr) >= value &&
		   fi_cntr_readerr(cntr) >= errors);
	CHECK_EQ(value, fi_cntr_read(cntr));
	CHECK_EQ(errors, fi_cntr_readerr(cntr));
}

FIXTURE(cntr)
{
	struct node node;
	struct fid_cntr *cntr;
};

FIXTURE_SETUP(cntr)
{
	node_init(&self->node, FI_EP_RDM, FI_MSG);
	self->cntr = node_add_cntr(&self->node, FI_SEND);
}

FIXTURE_TEARDOWN(cntr)
{
	node_close(&self->node);
}

TEST_F(cntr, open_refuses_bad_attributes)
{
	struct fi_cntr_attr bad[] = {
		{ .events = FI_CNTR_EVENTS_COMP + 77 },
		{ .wait_obj = FI_WAIT_POLLFD + 77 },
		{ .wait_obj = FI_WAIT_SET },
	};
	struct fid_cntr *cntr = CTX(1);
	int fds = count_fds(0);

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-FI_EINVAL, fi_cntr_open(self->node.domain, &bad[i],
						   &cntr, NULL));
	EXPECT_EQ(CTX(1), (void *)cntr);
	EXPECT_EQ(fds, count_fds(0));
}

TEST_F(cntr, values_start_at_zero_and_are_independent)
{
	struct fid_cntr *cntr = self->cntr;

	EXPECT_EQ(FI_CLASS_CNTR, cntr->fid.fclass);
	TRACED(expect_count(cntr, 0, 0));
	ASSERT_EQ(0, fi_cntr_add(cntr, 5));
	ASSERT_EQ(0, fi_cntr_add(cntr, 1ULL << 40));
	TRACED(expect_count(cntr, (1ULL << 40) + 5, 0));
	ASSERT_EQ(0, fi_cntr_adderr(cntr, 3));
	ASSERT_EQ(0, fi_cntr_set(cntr, 2));
	TRACED(expect_count(cntr, 2, 3));
	ASSERT_EQ(0, fi_cntr_seterr(cntr, 1));
	TRACED(expect_count(cntr, 2, 1));
}

TEST_F(cntr, reading_makes_no_system_call)
{
	struct fid_cntr *cntr = self->cntr;
	struct fid *fid = &cntr->fid;
	struct child child;

	ASSERT_EQ(0, fi_cntr_add(cntr, 2));
	if (child_fork(&child)) {
		forbid_system_calls();
		CHECK_EQ(-FI_EAGAIN, fi_trywait(self->node.fabric, &fid, 1));
		CHECK_EQ(0, fi_cntr_wait(cntr, 2, -1));
		CHECK_EQ(2, fi_cntr_read(cntr));
		CHECK_EQ(0, fi_cntr_readerr(cntr));
		CHECK_EQ(0, fi_trywait(self->node.fabric, &fid, 1));
		child_exit();
	}
	child_reap(&child);
}

static int add_many(void *cntr)
{
	for (unsigned long i = 0; i < scaled(2000); i++)
		if (fi_cntr_add(cntr, 1) || fi_cntr_adderr(cntr, 2))
			return -1;
	return 0;
}

TEST_F(cntr, concurrent_updates_are_all_counted)
{
	uint64_t total = THREADS * scaled(2000);
	struct blocked threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		blocked_start(&threads[i], add_many, self->cntr, true);
	for (int i = 0; i < THREADS; i++)
		EXPECT_EQ(0, blocked_result(&threads[i]));
	TRACED(expect_count(self->cntr, total, 2 * total));
}

TEST_F(cntr, wait_one_short_takes_the_whole_timeout)
{
	int64_t start;

	ASSERT_EQ(0, fi_cntr_add(self->cntr, 9));
	ASSERT_EQ(0, fi_cntr_adderr(self->cntr, 1));
	TRACED(expect_count(self->cntr, 9, 1));

	start = now_ms();
	EXPECT_EQ(-FI_ETIMEDOUT, fi_cntr_wait(self->cntr, 10, 300));
	EXPECT_GE(now_ms() - start, 300);
	EXPECT_EQ(-FI_ETIMEDOUT, fi_cntr_wait(self->cntr, 10, 0));
	TRACED(expect_count(self->cntr, 9, 1));
	EXPECT_EQ(0, fi_cntr_wait(self->cntr, 9, 0));
}

TEST_F(cntr, an_error_ends_the_wait)
{
	struct goal goal = { self->cntr, 10 };
	struct blocked waiter;

	blocked_start(&waiter, wait_for_goal, &goal, false);
	ASSERT_EQ(0, fi_cntr_adderr(self->cntr, 1));
	EXPECT_EQ(-FI_EAVAIL, blocked_result(&waiter));
	TRACED(expect_count(self->cntr, 0, 1));
}

TEST_F(cntr, each_waiter_wakes_at_its_own_threshold)
{
	struct goal near = { self->cntr, 2 }, far = { self->cntr, 50 };
	struct blocked first, second;

	blocked_start(&second, wait_for_goal, &far, false);
	blocked_start(&first, wait_for_goal, &near, false);
	ASSERT_EQ(0, fi_cntr_add(self->cntr, 1));
	EXPECT_EQ(0, blocked_wakeups(&first));
	ASSERT_EQ(0, fi_cntr_add(self->cntr, 1));
	EXPECT_EQ(0, blocked_result(&first));
	EXPECT_EQ(0, blocked_wakeups(&second));
	ASSERT_EQ(0, fi_cntr_set(self->cntr, 60));
	EXPECT_EQ(0, blocked_result(&second));
}

TEST_F(cntr, an_idle_waiter_never_wakes)
{
	struct goal goal = { self->cntr, 1 };
	struct blocked waiter;

	node_enable(&self->node);
	blocked_start(&waiter, wait_for_goal, &goal, false);
	sleep_ms(3000);
	EXPECT_EQ(0, blocked_wakeups(&waiter));
	ASSERT_EQ(0, fi_cntr_add(self->cntr, 1));
	EXPECT_EQ(0, blocked_result(&waiter));
}

TEST_F(cntr, a_threshold_keeps_the_fd_quiet)
{
	int fd = fd_of(&self->cntr->fid);

	ASSERT_EQ(0, fi_fidfd_cntr_threshold(self->cntr, 1000));
	ASSERT_EQ(0, fi_cntr_add(self->cntr, 999));
	EXPECT_EQ(0, poll_fd(fd, POLLIN, 0));

	ASSERT_EQ(0, fi_cntr_adderr(self->cntr, 1));
	EXPECT_EQ(POLLIN, poll_fd(fd, POLLIN, 0));
	EXPECT_EQ(1, fi_cntr_readerr(self->cntr));
	EXPECT_EQ(0, poll_fd(fd, POLLIN, 0));

	ASSERT_EQ(0, fi_cntr_add(self->cntr, 1));
	EXPECT_EQ(1000, fi_cntr_read(self->cntr));
	EXPECT_EQ(POLLIN, poll_fd(fd, POLLIN, 0));

	ASSERT_EQ(0, fi_fidfd_cntr_threshold(self->cntr, 0));
	EXPECT_EQ(0, poll_fd(fd, POLLIN, 0));
	ASSERT_EQ(0, fi_cntr_add(self->cntr, 1));
	EXPECT_EQ(POLLIN, poll_fd(fd, POLLIN, 0));
}

TEST_F(cntr, a_role_takes_one_counter)
{
	struct source other;

	source_open(&other, &self->node, FI_FIDFD_READY_CNTR, FI_WAIT_NONE,
		    NULL);
	node_make_ep(&self->node, NULL);
	EXPECT_EQ(-FI_EINVAL,
		  fi_ep_bind(self->node.ep, other.fid, FI_SEND | FI_RECV));
	EXPECT_EQ(-FI_EBADFLAGS,
		  fi_ep_bind(self->node.ep, other.fid, FI_RECV | FI_PEEK));

	/* Neither left a binding behind. */
	source_close(&other);
	EXPECT_EQ(0, fi_ep_bind(self->node.ep, &self->cntr->fid, FI_RECV));
}

TEST_F(cntr, each_binding_keeps_it_busy)
{
	struct node *node = &self->node, second;

	node_bind(node, &self->cntr->fid, FI_RECV | FI_READ);
	node_make_ep(node, NULL);
	second = *node;
	second.ep = NULL;
	node_make_ep(&second, NULL);

	EXPECT_EQ(-FI_EBUSY, fi_close(&self->cntr->fid));
	node_close_ep(node);
	EXPECT_EQ(-FI_EBUSY, fi_close(&self->cntr->fid));
	ASSERT_EQ(0, fi_cntr_add(self->cntr, 1));
	TRACED(expect_count(self->cntr, 1, 0));
	node_close_ep(&second);
}

TAGGED_FIXTURE(counting, FI_RMA | FI_RMA_EVENT);

/* From a to b: 1 message, 2 reads and 3 writes. The other way: 4 messages. */
static void use_every_role(struct node *a, struct node *b)
{
	static char region[64], local[64];
	struct fid_mr *mr;

	CHECK_EQ(0, fi_mr_reg(b->domain, region, sizeof(region),
			      FI_REMOTE_READ | FI_REMOTE_WRITE, 0, KEY, 0, &mr,
			      NULL));
	node_transfer(a, b, SMALL);
	for (int i = 0; i < 2; i++)
		CHECK_EQ(0, fi_read(a->ep, local, 8, NULL, a->peer, 0, KEY,
				    CTX(1)));
	for (int i = 0; i < 3; i++)
		CHECK_EQ(0, fi_write(a->ep, local + 8, 8, NULL, a->peer, 8, KEY,
				     CTX(1)));
	cq_drain(a->tx_cq, 5);
	for (int i = 0; i < 4; i++)
		node_transfer(b, a, i % 2 ? LARGE : 0);
	CHECK_EQ(0, fi_close(&mr->fid));
	node_expect_traffic(a);
}

TEST_F(counting, six_roles_count_apart)
{
	static const uint64_t at_a[] = { 1, 4, 2, 3, 0, 0 };
	static const uint64_t at_b[] = { 4, 1, 0, 0, 2, 3 };
	struct fid_cntr *of_a[ARRAY_SIZE(roles)], *of_b[ARRAY_SIZE(roles)];

	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		of_a[i] = node_add_cntr(&self->a, roles[i]);
		of_b[i] = node_add_cntr(&self->b, roles[i]);
	}
	node_pair(&self->a, &self->b);
	use_every_role(&self->a, &self->b);
	for (size_t i = 0; i < ARRAY_SIZE(roles); i++) {
		TRACED(expect_count(of_a[i], at_a[i], 0));
		TRACED(expect_count(of_b[i], at_b[i], 0));
	}
}

TEST_F(counting, one_counter_fills_all_roles)
{
	struct fid_cntr *of_a, *of_b;
	uint64_t all = 0;

	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		all |= roles[i];
	of_a = node_add_cntr(&self->a, all);
	of_b = node_add_cntr(&self->b, all);
	node_pair(&self->a, &self->b);
	use_every_role(&self->a, &self->b);
	TRACED(expect_count(of_a, 10, 0));
	TRACED(expect_count(of_b, 10, 0));
}

TEST_F(counting, silent_and_tagged_operations_count)
{
	struct fid_cntr *sent = node_add_cntr(&self->a, FI_SEND);
	struct fid_cntr *received = node_add_cntr(&self->b, FI_RECV);
	struct node *a = &self->a, *b = &self->b;
	char in[3][8];

	a->tx_bind = FI_SELECTIVE_COMPLETION;
	b->rx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(a, b);
	post_recv(b, in[0], 8, CTX(1));
	post_trecv(b, in[1], 8, 5, CTX(2));
	post_trecv(b, in[2], 8, 6, CTX(3));
	ASSERT_EQ(0, fi_inject(a->ep, "one", 4, a->peer));
	ASSERT_EQ(0, fi_tinject(a->ep, "two", 4, a->peer, 5));
	post_tsend(a, "three", 6, 6, CTX(4));

	TRACED(expect_count(sent, 3, 0));
	TRACED(expect_count(received, 3, 0));
	EXPECT_STREQ("three", in[2]);
	expect_no_completion(a->tx_cq);
	expect_no_completion(b->rx_cq);
	expect_traffic(b);
}

TEST_F(counting, a_failed_receive_ends_the_wait)
{
	struct goal goal = { node_add_cntr(&self->b, FI_RECV), 1 };
	struct blocked waiter;
	char in[2];

	node_pair(&self->a, &self->b);
	post_recv(&self->b, in, sizeof(in), CTX(1));
	blocked_start(&waiter, wait_for_goal, &goal, false);
	post_send(&self->a, "too long", 8, CTX(2));
	EXPECT_EQ(-FI_EAVAIL, blocked_result(&waiter));
	TRACED(expect_count(goal.cntr, 0, 1));
	expect_error(self->b.rx_cq, CTX(1), FI_ETRUNC);
	expect_traffic(&self->b);
}

static void pass_messages(struct node *from, struct node *to, size_t count)
{
	while (count--) {
		post_recv(to, NULL, 0, CTX(1));
		CHECK_EQ(0, send_flags(from, NULL, 0, CTX(1),
				       count % 50 ? FI_MORE : 0));
	}
}

static int poll_for_input(void *fid)
{
	return poll_fd(fd_of(fid), POLLIN, -1);
}

TEST_F(counting, ten_thousand_completions_are_one_wakeup)
{
	struct goal goal = { node_add_cntr(&self->b, FI_RECV), scaled(10000) };
	struct blocked waiter, poller;

	self->a.tx_bind = FI_SELECTIVE_COMPLETION;
	self->b.rx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(&self->a, &self->b);
	ASSERT_EQ(0, fi_fidfd_cntr_threshold(goal.cntr, goal.threshold));
	blocked_start(&waiter, wait_for_goal, &goal, false);
	blocked_start(&poller, poll_for_input, &goal.cntr->fid, false);

	pass_messages(&self->a, &self->b, goal.threshold - 1);
	TRACED(expect_count(goal.cntr, goal.threshold - 1, 0));
	EXPECT_EQ(0, blocked_wakeups(&waiter));
	EXPECT_EQ(0, blocked_wakeups(&poller));

	pass_messages(&self->a, &self->b, 1);
	EXPECT_EQ(0, blocked_result(&waiter));
	EXPECT_EQ(POLLIN, blocked_result(&poller));
	EXPECT_EQ(goal.threshold, node_stat(&self->b, "received"));
}

TEST_HARNESS_MAIN

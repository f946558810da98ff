// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An fd is readable exactly while there is something to read. */
#include <liburing.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "pair.h"

MSG_AND_RDM_FIXTURE(ready);
MSG_FIXTURE(wakeups);

static int wait_fd(struct fid *queue)
{
	int fd;

	CHECK_EQ(0, fi_control(queue, FI_GETWAIT, &fd));
	return fd;
}

static int epoll_on(int fd, uint32_t events)
{
	struct epoll_event event = { .events = events };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	return epoll;
}

/* Returns the events, or 0 after the time-out. */
static uint32_t epoll_next(int epoll, int timeout_ms)
{
	struct epoll_event event = {};

	CHECK(TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, timeout_ms)) >=
	      0);
	return event.events;
}

static bool selectable(int fd)
{
	struct timeval at_once = {};
	fd_set set;

	FD_ZERO(&set);
	FD_SET(fd, &set);
	return select(fd + 1, &set, NULL, NULL, &at_once) == 1;
}

/* Returns once the completion is in the receiver's CQ. */
static void deliver(struct node *from, struct node *to, void *context)
{
	post_recv(to, NULL, 0, context);
	CHECK_EQ(0, send_flags(from, NULL, 0, context, FI_DELIVERY_COMPLETE));
	expect_done(from->tx_cq, context);
	CHECK(poll_fd(fd_of(&to->rx_cq->fid), POLLIN, patience_ms()));
}

TEST_F(ready, readable_only_while_entries_remain)
{
	struct node *a = &self->a;
	int fd, epoll;

	node_pair(a, &self->b);
	fd = wait_fd(&a->rx_cq->fid);
	epoll = epoll_on(fd, EPOLLIN | EPOLLOUT);
	ASSERT_EQ(0, epoll_next(epoll, 0));
	for (int i = 1; i <= 3; i++)
		deliver(&self->b, a, CTX(i));
	for (int i = 1; i <= 3; i++) {
		ASSERT_EQ(EPOLLIN, epoll_next(epoll, patience_ms()));
		ASSERT_TRUE(selectable(fd));
		expect_done(a->rx_cq, CTX(i));
	}
	ASSERT_FALSE(selectable(fd));
	ASSERT_EQ(0, epoll_next(epoll, quiet_ms()));
}

TEST_F(ready, error_entry_is_readable)
{
	struct node *a = &self->a;
	int fd;

	node_pair(a, &self->b);
	expect_transfer(a, &self->b, SMALL);
	fd = wait_fd(&a->rx_cq->fid);
	post_recv(a, NULL, 0, CTX(1));
	ASSERT_EQ(0, fi_cancel(&a->ep->fid, CTX(1)));
	ASSERT_EQ(POLLIN, poll_fd(fd, POLLIN, patience_ms()));
	expect_error(a->rx_cq, CTX(1), FI_ECANCELED);
	ASSERT_EQ(0, poll_fd(fd, POLLIN, 0));
}

TEST_F(ready, each_new_entry_is_an_edge)
{
	int epoll;

	node_pair(&self->a, &self->b);
	epoll = epoll_on(wait_fd(&self->a.rx_cq->fid), EPOLLIN | EPOLLET);
	for (int i = 1; i <= 3; i++) {
		deliver(&self->b, &self->a, CTX(i));
		ASSERT_EQ(EPOLLIN, epoll_next(epoll, patience_ms()));
		/* The wake-up may trail the entry that deliver() saw. */
		epoll_next(epoll, quiet_ms());
		ASSERT_EQ(0, epoll_next(epoll, 0));
	}
}

TEST_F(ready, loop_with_trywait_sleeps_between_messages)
{
	struct node *a = &self->a;
	struct fid *cq;
	int epoll;

	node_pair(a, &self->b);
	cq = &a->rx_cq->fid;
	epoll = epoll_on(wait_fd(cq), EPOLLIN);
	for (int i = 1; i <= 3; i++) {
		ASSERT_EQ(0, fi_trywait(a->fabric, &cq, 1));
		ASSERT_EQ(0, epoll_next(epoll, quiet_ms()));
		deliver(&self->b, a, CTX(i));
		ASSERT_EQ(EPOLLIN, epoll_next(epoll, 0));
		ASSERT_EQ(-FI_EAGAIN, fi_trywait(a->fabric, &cq, 1));
		expect_done(a->rx_cq, CTX(i));
	}
}

TEST_F(ready, io_uring_polls_the_fd)
{
	struct __kernel_timespec limit = { .tv_sec = patience_ms() / 1000 };
	struct io_uring_cqe *cqe;
	struct io_uring ring;

	node_pair(&self->a, &self->b);
	ASSERT_EQ(0, io_uring_queue_init(4, &ring, 0));
	for (int i = 1; i <= 3; i++) {
		io_uring_prep_poll_add(io_uring_get_sqe(&ring),
				       wait_fd(&self->a.rx_cq->fid), POLLIN);
		ASSERT_EQ(1, io_uring_submit(&ring));
		ASSERT_EQ(-EAGAIN, io_uring_peek_cqe(&ring, &cqe));
		post_recv(&self->a, NULL, 0, CTX(i));
		ASSERT_EQ(0, fi_inject(self->b.ep, NULL, 0, self->b.peer));
		ASSERT_EQ(0, io_uring_wait_cqe_timeout(&ring, &cqe, &limit));
		ASSERT_TRUE(cqe->res & POLLIN);
		io_uring_cqe_seen(&ring, cqe);
		expect_done(self->a.rx_cq, CTX(i));
	}
	io_uring_queue_exit(&ring);
}

TEST_F(ready, idle_process_is_not_woken_and_has_one_thread)
{
	struct child child;
	long long switches;

	if (child_fork(&child)) {
		struct node *b = &self->b;
		int epoll;

		node_join(b, &child);
		epoll = epoll_on(wait_fd(&b->rx_cq->fid), EPOLLIN);
		for (int i = 1; i <= 2; i++) {
			post_recv(b, NULL, 0, CTX(i));
			child_barrier(&child);
			CHECK_EQ(EPOLLIN, epoll_next(epoll, -1));
			expect_done(b->rx_cq, CTX(i));
		}
		child_exit();
	}
	node_join(&self->a, &child);
	child_barrier(&child);
	post_send(&self->a, NULL, 0, CTX(1));
	child_barrier(&child);

	wait_until_asleep(child.pid);
	switches = count_switches(child.pid);
	sleep_ms(3000);
	ASSERT_EQ(switches, count_switches(child.pid));
	ASSERT_EQ(1, count_threads(child.pid));
	post_send(&self->a, NULL, 0, CTX(2));
	child_reap(&child);
}

/* Injects @count numbered messages, and says when it first has to sleep. */
static void inject_all(struct node *node, struct child *child, uint64_t *count)
{
	int epoll = epoll_on(fd_of(&node->ep->fid), EPOLLOUT);
	uint64_t message[512] = {};
	ssize_t ret;

	for (*count = ~0ULL; message[0] < *count;) {
		ret = fi_inject(node->ep, message, sizeof(message), node->peer);
		if (!ret) {
			message[0]++;
			continue;
		}
		CHECK_EQ(-FI_EAGAIN, ret);
		if (*count == ~0ULL && !epoll_next(epoll, 4 * quiet_ms())) {
			*count = message[0] + 100;
			child_send(child, count, sizeof(*count));
		}
		if (*count != ~0ULL)
			CHECK_EQ(EPOLLOUT, epoll_next(epoll, -1));
	}
}

TEST_F(ready, injector_sleeps_until_a_stalled_peer_receives)
{
	uint64_t count, message[512];
	struct child child;

	setenv("FI_FIDFD_MAX_UNEXPECTED_BYTES", "1048576", 1);
	if (child_fork(&child)) {
		setenv("FI_FIDFD_STRICT_SIZE", "1", 1);
		self->b.hints->tx_attr->size = 64;
		node_join(&self->b, &child);
		inject_all(&self->b, &child, &count);
		child_barrier(&child);
		child_exit();
	}
	node_join(&self->a, &child);
	child_recv(&child, &count, sizeof(count));
	wait_until_asleep(child.pid);
	ASSERT_LE(node_stat(&self->a, "held-bytes"), MiB);

	for (uint64_t i = 0; i < count; i++) {
		post_recv(&self->a, message, sizeof(message), message);
		expect_done(self->a.rx_cq, message);
		ASSERT_EQ(i, message[0]);
	}
	child_barrier(&child);
	child_reap(&child);
}

/* Takes the @index-th CPU of those allowed, if there is one. */
static void pin_to_cpu(int index)
{
	cpu_set_t set;

	CHECK(!sched_getaffinity(0, sizeof(set), &set));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &set) || index--)
			continue;
		CPU_ZERO(&set);
		CPU_SET(cpu, &set);
		CHECK(!sched_setaffinity(0, sizeof(set), &set));
		return;
	}
}

/*
 * Each side reads its CQ only once epoll has reported it, and has one receive
 * outstanding, so one read both must succeed and drains the queue.
 */
static void ping_pong(struct node *node, struct child *child, uint32_t mode,
		      uint64_t rounds)
{
	struct fi_cq_tagged_entry entries[2];
	bool first = child->pid;
	uint64_t in;
	int epoll;

	pin_to_cpu(first);
	node_join(node, child);
	epoll = epoll_on(wait_fd(&node->rx_cq->fid), EPOLLIN | mode);
	for (uint64_t i = 0; i < rounds; i++) {
		post_recv(node, &in, sizeof(in), &in);
		if (first)
			CHECK_EQ(0, fi_inject(node->ep, &i, 8, node->peer));
		if (epoll_next(epoll, patience_ms()) != EPOLLIN)
			FAIL("no wake-up in round %lu", (unsigned long)i);
		CHECK_EQ(1, fi_cq_read(node->rx_cq, entries, 2));
		CHECK_EQ(i, in);
		if (!first)
			CHECK_EQ(0, fi_inject(node->ep, &i, 8, node->peer));
	}
	CHECK_EQ(rounds, node_stat(node, "received"));
	child_barrier(child);
}

static void round_trips(struct node *a, struct node *b, uint32_t mode,
			uint64_t rounds)
{
	struct child child;

	if (child_fork(&child)) {
		ping_pong(b, &child, mode, rounds);
		child_exit();
	}
	ping_pong(a, &child, mode, rounds);
	child_reap(&child);
}

TEST_F(ready, round_trips_lose_no_wakeup)
{
	round_trips(&self->a, &self->b, EPOLLET, scaled(200));
}

static unsigned long many_rounds(void)
{
	return test_size("round_trips", scaled(2000));
}

TEST_F_TIMEOUT(wakeups, level_triggered_round_trips, 300)
{
	round_trips(&self->a, &self->b, 0, many_rounds());
}

TEST_F_TIMEOUT(wakeups, edge_triggered_round_trips, 300)
{
	round_trips(&self->a, &self->b, EPOLLET, many_rounds());
}

TEST_HARNESS_MAIN

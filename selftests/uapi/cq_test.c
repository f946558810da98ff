// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The completion ring: order, the backlog, waiting, and a head that lies. */
#include <sched.h>

#include "harness.h"
#include "raw.h"

#define ENTRIES 16
#define CQE ((long)sizeof(struct fidfd_cqe))
#define CONSUMERS 4

FIXTURE(cq)
{
	struct raw_node node;
	struct fidfd_cq_reader cq;
	struct conn conn;
	uint64_t sent;
};

FIXTURE_SETUP(cq)
{
	become_nobody();
	raw_node_open(&self->node);
	cq_open(&self->cq, self->node.domain, ENTRIES);
	conn_open(&self->conn, &self->node, -1, self->cq.fd);
}

FIXTURE_TEARDOWN(cq)
{
}

/* Returns once they have completed; contexts count up from 0. */
static void complete(FIXTURE_DATA(cq) * self, int count)
{
	while (count--)
		conn_deliver(&self->conn, self->sent++);
	WAIT_UNTIL(fdinfo_value(0, self->conn.receiver, "fidfd-received") ==
		   (long long)self->sent);
}

static void expect_range(struct fidfd_cq_reader *cq, uint64_t first,
			 uint64_t end)
{
	for (uint64_t context = first; context < end; context++)
		raw_cq_expect(cq, context, 0);
}

TEST_F(cq, ring_describes_itself_and_its_indices_wrap)
{
	uint32_t start = cq_tail(&self->cq);

	ASSERT_EQ(ENTRIES, self->cq.ring->entries);
	ASSERT_EQ(CQE, self->cq.ring->entry_size);
	ASSERT_EQ(start, self->cq.user->head);
	complete(self, ENTRIES);
	expect_range(&self->cq, 0, ENTRIES);
	ASSERT_EQ((uint32_t)(start + ENTRIES), cq_tail(&self->cq));
	ASSERT_LT(cq_tail(&self->cq), start);
}

TEST_F(cq, backlog_is_readable_and_in_order)
{
	struct fidfd_cq_reader *cq = &self->cq;

	complete(self, 3 * ENTRIES);
	WAIT_UNTIL(cq_waiting(cq) == 3 * ENTRIES);
	expect_range(cq, 0, ENTRIES);

	ASSERT_EQ(cq->user->head, cq_tail(cq));
	ASSERT_EQ(FIDFD_RING_ENTER, cq->ring->flags);
	ASSERT_EQ(POLLIN, readiness(cq->fd));
	/* A newcomer finds room, and must not overtake. */
	complete(self, 1);
	expect_range(cq, ENTRIES, self->sent);
	ASSERT_EQ(0, cq->ring->flags);
	ASSERT_EQ(0, readiness(cq->fd));
}

TEST_F(cq, closing_an_endpoint_purges_its_backlog)
{
	complete(self, 2 * ENTRIES);
	WAIT_UNTIL(cq_waiting(&self->cq) == 2 * ENTRIES);
	ASSERT_EQ(0, plain(self->conn.receiver, FIDFD_CLOSE));
	ASSERT_EQ(0, self->cq.ring->flags);
	expect_range(&self->cq, 0, ENTRIES);
	ASSERT_EQ(0, readiness(self->cq.fd));
}

TEST_F(cq, read_consumes_only_what_it_copied)
{
	char *edge = buffer_alloc(getpagesize()) + getpagesize();
	struct fidfd_cqe cqes[ENTRIES];
	int fd = self->cq.fd;

	complete(self, 12);
	ASSERT_EQ(0, wait_for(fd, 12, patience_ms()));
	ASSERT_EQ(-EINVAL, read_now(fd, cqes, CQE - 1));
	ASSERT_EQ(-EFAULT, read_now(fd, edge - 8, CQE));
	ASSERT_EQ(CQE, read_now(fd, edge - CQE - 8, 3 * CQE));
	ASSERT_EQ(2 * CQE, read_now(fd, cqes, 3 * CQE - 1));
	ASSERT_EQ(1, cqes[0].context);
	/* These straddle the end of the ring. */
	ASSERT_EQ(9 * CQE, read_now(fd, cqes, sizeof(cqes)));
	for (int i = 0; i < 9; i++)
		ASSERT_EQ(3 + i, cqes[i].context);
}

TEST_F(cq, another_process_reads_the_backlog)
{
	struct child child;

	complete(self, 2 * ENTRIES);
	if (child_fork(&child)) {
		expect_range(&self->cq, 0, 2 * ENTRIES + 1);
		child_exit();
	}
	WAIT_UNTIL(fdinfo_value(0, self->cq.fd, "fidfd-waiters") == 1);
	complete(self, 1);
	child_reap(&child);
}

TEST_F(cq, threshold_waiter_is_woken_only_at_it)
{
	struct sleeper waiter;

	sleeper_start(&waiter, block_in_wait, self->cq.fd, 10);
	complete(self, 9);
	ASSERT_TRUE(sleeper_undisturbed(&waiter));
	complete(self, 1);
	ASSERT_EQ(0, sleeper_join(&waiter));
}

TEST_F(cq, full_ring_meets_any_threshold)
{
	struct sleeper waiter;

	sleeper_start(&waiter, block_in_wait, self->cq.fd, UINT64_MAX);
	complete(self, ENTRIES);
	ASSERT_EQ(0, sleeper_join(&waiter));
}

TEST_F(cq, unread_error_meets_any_threshold)
{
	struct sleeper waiter;

	sleeper_start(&waiter, block_in_wait, self->cq.fd, 10);
	ASSERT_EQ(1, post_recv(self->conn.receiver, NULL, 0, 99));
	must(CALL(self->conn.receiver, FIDFD_EP_CANCEL, fidfd_cancel,
		  .context = 99));
	ASSERT_EQ(0, sleeper_join(&waiter));
	complete(self, 1);
	ASSERT_EQ(0, wait_for(self->cq.fd, 10, 0));
	raw_cq_expect(&self->cq, 99, ECANCELED);
	ASSERT_EQ(-ETIMEDOUT, wait_for(self->cq.fd, 10, 0));
}

TEST_F(cq, signal_ends_every_wait_and_nothing_else)
{
	struct sleeper one, many, reader, poller;
	int fd = self->cq.fd;

	sleeper_start(&one, block_in_wait, fd, 1);
	sleeper_start(&many, block_in_wait, fd, 5);
	sleeper_start(&reader, block_in_read, fd, 0);
	sleeper_start(&poller, block_in_poll, fd, 0);
	ASSERT_EQ(0, plain(fd, FIDFD_SIGNAL));
	ASSERT_EQ(-ECANCELED, sleeper_join(&one));
	ASSERT_EQ(-ECANCELED, sleeper_join(&many));
	ASSERT_TRUE(sleeper_undisturbed(&reader));
	ASSERT_TRUE(sleeper_undisturbed(&poller));
	ASSERT_EQ(-ETIMEDOUT, wait_for(fd, 1, 1));

	complete(self, 2);
	ASSERT_EQ(CQE, sleeper_join(&reader));
	ASSERT_EQ(POLLIN, sleeper_join(&poller));
}

TEST_F(cq, unheard_signal_ends_the_next_sleep)
{
	int fd = self->cq.fd;

	ASSERT_EQ(0, plain(fd, FIDFD_SIGNAL));
	ASSERT_EQ(0, readiness(fd));
	complete(self, 1);
	ASSERT_EQ(POLLIN, poll_fd(fd, POLLIN, patience_ms()));
	ASSERT_EQ(0, wait_for(fd, 1, -1));
	ASSERT_EQ(-ECANCELED, wait_for(fd, 2, -1));
	ASSERT_EQ(-ETIMEDOUT, wait_for(fd, 2, 1));
}

/*
 * Delivers a message to a reader that spins. True if the module left it to that
 * reader: it asked for FIDFD_CQ_ENTER while the ring was still empty.
 */
static bool deliver_to_spinner(struct fidfd_cq_reader *cq, struct conn *conn,
			       uint64_t context)
{
	int64_t start = now_ms();
	uint32_t flags;

	/* A request that a worker has overtaken would still show. */
	must(plain(cq->fd, FIDFD_CQ_ENTER));
	cq->user->idle_reads++;
	conn_deliver(conn, context);
	do {
		CHECK(now_ms() - start < patience_ms());
		flags = __atomic_load_n(&cq->ring->flags, __ATOMIC_ACQUIRE);
		if (cq_tail(cq) != cq->user->head)
			return false;
		__atomic_add_fetch(&cq->user->idle_reads, 1, __ATOMIC_RELAXED);
	} while (!(flags & FIDFD_RING_ENTER));
	return true;
}

/* A worker may win any one round, so these tests count those that it did not. */
TEST_F(cq, spinner_that_stops_delays_but_loses_nothing)
{
	struct fidfd_cq_reader *cq = &self->cq;
	int64_t start = now_ms();

	for (uint64_t i = 0, left = 0; left < 3; i++) {
		left += deliver_to_spinner(cq, &self->conn, i);
		WAIT_UNTIL(cq_tail(cq) != cq->user->head);
		raw_cq_expect(cq, i, 0);
		keep_waiting(__FILE__, __LINE__,
			     "messages are left to the spinner", start);
	}
}

/* A connection whose sender has a domain, and so workers, of its own. */
static void conn_open_apart(struct conn *conn, const struct raw_node *node,
			    int cq)
{
	struct fidfd_addr name;
	struct event request;

	conn->eq = eq_open(node->fabric);
	conn->pep = pep_listen(node, conn->eq, &name);
	conn->sender = ep_open(must(domain_open(node->fabric, &node->addr)));
	must(ep_bind(conn->sender, conn->eq, 0));
	must(CALL(conn->sender, FIDFD_EP_CONNECT, fidfd_cm, .addr = name));

	eq_next(conn->eq, &request);
	conn->receiver =
		must(CALL(node->domain, FIDFD_EP_CREATE, fidfd_ep_create,
			  .type = FIDFD_EP_MSG, .parent_fd = conn->pep,
			  .index = request.head.value));
	must(ep_bind(conn->receiver, conn->eq, 0));
	must(ep_bind(conn->receiver, cq, FIDFD_BIND_RECV));
	must(CALL(conn->receiver, FIDFD_EP_ACCEPT, fidfd_cm));
	for (int i = 0; i < 2; i++)
		eq_expect(conn->eq, FIDFD_EVENT_CONNECTED, 0);
}

static long long worker_ns(const struct raw_node *node)
{
	long long ns = fdinfo_value(0, node->domain, "fidfd-worker-ns");

	CHECK(ns >= 0);
	return ns;
}

TEST(spinner_gets_every_completion)
{
	uint64_t own = 0;
	struct conn conn;
	struct raw_node node;
	int64_t start;
	struct fidfd_cq_reader cq;

	become_nobody();
	raw_node_open(&node);
	cq_open(&cq, node.domain, ENTRIES);
	conn_open_apart(&conn, &node, cq.fd);

	for (uint64_t i = 0; i < scaled(500); i++) {
		struct fidfd_cqe cqe;

		deliver_to_spinner(&cq, &conn, i);
		while (!cq_consume(&cq, &cqe, 1))
			sched_yield();
		ASSERT_EQ(i, cqe.context);
	}

	/* It makes them itself, in FIDFD_CQ_ENTER, and no worker runs. */
	start = now_ms();
	for (uint64_t i = 0; own < scaled(20); i++) {
		long long before = worker_ns(&node);
		bool made = deliver_to_spinner(&cq, &conn, i);

		must(plain(cq.fd, FIDFD_CQ_ENTER));
		made &= cq_tail(&cq) != cq.user->head;
		raw_cq_expect(&cq, i, 0);
		/* This also sleeps: a worker's time counts once it is done. */
		keep_waiting(__FILE__, __LINE__,
			     "the spinner does without a worker", start);
		own += made && worker_ns(&node) == before;
	}
}

TEST_F(cq, invalid_head_is_reported_and_repaired)
{
	const uint32_t errors[] = { 3, -ENTRIES, 1U << 31 };
	struct fidfd_cq_reader *cq = &self->cq;
	struct fidfd_cqe cqe;

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		uint64_t first = self->sent;
		uint32_t tail;

		complete(self, 2);
		ASSERT_EQ(0, wait_for(cq->fd, 2, patience_ms()));
		tail = cq_tail(cq);
		cq->user->head += errors[i];
		ASSERT_EQ(POLLERR, readiness(cq->fd));
		ASSERT_EQ(-EUCLEAN, read_now(cq->fd, &cqe, CQE));
		ASSERT_EQ(-EUCLEAN, wait_for(cq->fd, 1, -1));

		complete(self, 2 * ENTRIES);
		ASSERT_EQ(tail, cq_tail(cq));
		ASSERT_EQ(0, plain(cq->fd, FIDFD_CQ_ENTER));
		expect_range(cq, first, self->sent);
	}
}

typedef FIXTURE_DATA(cq) fixture_t;

static void *scribble(void *arg)
{
	fixture_t *self = arg;
	volatile struct fidfd_cq_head *user = self->cq.user;
	uint64_t state = random_seed();

	while (!__atomic_load_n(&self->sent, __ATOMIC_RELAXED)) {
		/* Near the tail, so that it is valid about half the time. */
		user->head = cq_tail(&self->cq) + ENTRIES / 2 -
			     random_below(&state, 2 * ENTRIES);
		user->idle_reads = random_next(&state);
		sched_yield();
	}
	return NULL;
}

TEST_F(cq, head_scribbled_under_traffic_harms_only_its_reader)
{
	const uint64_t last = UINT64_MAX;
	struct fidfd_cqe cqes[4];
	pthread_t scribbler;

	ASSERT_EQ(0, pthread_create(&scribbler, NULL, scribble, self));
	for (uint64_t i = 0; i < scaled(1000); i++) {
		long ret;

		conn_deliver(&self->conn, i);
		readiness(self->cq.fd);
		ret = read_now(self->cq.fd, cqes, sizeof(cqes));
		ASSERT_TRUE(ret > 0 || ret == -EAGAIN || ret == -EUCLEAN);
		ASSERT_EQ(0, plain(self->cq.fd, FIDFD_CQ_ENTER));
	}
	__atomic_store_n(&self->sent, 1, __ATOMIC_RELAXED);
	ASSERT_EQ(0, pthread_join(scribbler, NULL));

	ASSERT_EQ(0, plain(self->cq.fd, FIDFD_CQ_ENTER));
	conn_deliver(&self->conn, last);
	while (raw_cq_next(&self->cq).context != last)
		continue;
	ASSERT_EQ(0, readiness(self->cq.fd));
}

struct race {
	struct fidfd_cq_reader cq;
	uint64_t total;
	uint64_t taken;
	uint64_t next_seed;
	uint8_t *times_seen;
};

static long take_somehow(struct race *race, struct fidfd_cqe *cqes,
			 uint64_t *state)
{
	uint32_t max = 1 + random_below(state, ENTRIES);
	long ret;

	if (random_below(state, 2))
		return cq_consume(&race->cq, cqes, max);
	ret = read_now(race->cq.fd, cqes, max * CQE);
	return ret == -EAGAIN ? 0 : must(ret) / CQE;
}

static void *consume(void *arg)
{
	struct race *race = arg;
	uint64_t state =
		__atomic_add_fetch(&race->next_seed, 1, __ATOMIC_RELAXED);
	struct fidfd_cqe cqes[ENTRIES];
	uint64_t least = 0;

	while (__atomic_load_n(&race->taken, __ATOMIC_RELAXED) < race->total) {
		long count = take_somehow(race, cqes, &state);

		for (long i = 0; i < count; i++) {
			uint64_t context = cqes[i].context;

			/* In order, a batch has no gap, and no entry is torn. */
			CHECK(context >= least && context < race->total);
			CHECK_EQ(cqes[0].context + i, context);
			CHECK_EQ(~context, cqes[i].data);
			CHECK_EQ(0, cqes[i].error);
			least = context + 1;
			__atomic_add_fetch(&race->times_seen[context], 1,
					   __ATOMIC_RELAXED);
		}
		__atomic_add_fetch(&race->taken, count, __ATOMIC_RELAXED);
		if (!count)
			wait_for(race->cq.fd, random_below(&state, 4), 20);
	}
	return NULL;
}

static void post_all(int ep, uint8_t opcode, uint64_t first, uint32_t count)
{
	struct fidfd_op ops[4 * ENTRIES] = {};

	for (uint32_t i = 0; i < count; i++) {
		ops[i].opcode = opcode;
		ops[i].context = first + i;
		if (opcode == FIDFD_OP_SEND) {
			ops[i].flags = FIDFD_OP_DATA;
			ops[i].data = ~(first + i);
		}
	}
	CHECK_EQ(count, post(ep, ops, count));
}

TEST_F(cq, racing_consumers_get_each_entry_once)
{
	uint64_t state = random_seed();
	struct race race = {
		.cq = self->cq,
		.total = scaled(10000),
		.next_seed = state,
	};
	pthread_t threads[CONSUMERS];

	race.times_seen = calloc(race.total, 1);
	for (int i = 0; i < CONSUMERS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, consume, &race));
	for (uint64_t sent = 0, count; sent < race.total; sent += count) {
		count = 1 + random_below(&state, 4 * ENTRIES);
		count = count < race.total - sent ? count : race.total - sent;
		post_all(self->conn.receiver, FIDFD_OP_RECV, sent, count);
		post_all(self->conn.sender, FIDFD_OP_SEND, sent, count);
	}
	for (int i = 0; i < CONSUMERS; i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	ASSERT_TRUE(all_bytes_are(race.times_seen, race.total, 1));
	ASSERT_EQ(0, readiness(self->cq.fd));
}

/* The reader seems to spin, so the first arrival is left to it; but it stays away. */
TEST(a_worker_does_not_pass_what_was_left_for_the_reader)
{
	const struct fidfd_op send = { .flags = FIDFD_OP_TRANSMIT_COMPLETE };
	struct fidfd_cq_reader sent, received;
	struct conn conns[2];
	struct raw_node node;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(one), &one));
	raw_node_open(&node);
	cq_open(&sent, node.domain, 4);
	cq_open(&received, node.domain, 4);
	for (int i = 0; i < 2; i++)
		conn_open(&conns[i], &node, sent.fd, received.fd);

	for (int round = 0; round < scaled(100); round++) {
		for (int i = 0; i < 2; i++)
			ASSERT_EQ(1, post_recv(conns[i].receiver, NULL, 0, i));
		received.user->idle_reads++;
		for (int i = 0; i < 2; i++) {
			ASSERT_EQ(1, post(conns[i].sender, &send, 1));
			raw_cq_expect(&sent, 0, 0);
		}
		while (cq_tail(&received) == received.user->head)
			sched_yield();
		for (int i = 0; i < 2; i++)
			raw_cq_expect(&received, i, 0);
	}
}

TEST_HARNESS_MAIN

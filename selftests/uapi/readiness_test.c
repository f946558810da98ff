// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An fd is readable exactly while there is something to read: one body, for
 * each kind of queue and each way of waiting.
 */
#include <semaphore.h>
#include <signal.h>

#include "harness.h"
#include "watcher.h"
#include "world.h"

#define HERD 4

/**
 * struct source - a queue that is fed numbered items
 * @kind: EQ, CQ or CNTR
 * @queue: the queue
 * @fd: what is watched: the queue, or a set that holds it
 * @conn: feeds a CQ
 * @made: items produced
 * @taken: items consumed
 * @wanted: posted by the consumer, for each item that a thread is to produce
 */
struct source {
	enum kind kind;
	int queue;
	int fd;
	struct conn conn;
	uint64_t made;
	uint64_t taken;
	sem_t wanted;
};

FIXTURE(readiness)
{
	struct source source;
};

FIXTURE_VARIANT(readiness)
{
	enum kind queue;
	enum kind watched;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(readiness, eq) { EQ, EQ };
FIXTURE_VARIANT_ADD(readiness, cq) { CQ, CQ };
FIXTURE_VARIANT_ADD(readiness, cntr) { CNTR, CNTR };
FIXTURE_VARIANT_ADD(readiness, waitset_of_cntr) { CNTR, WAITSET };
FIXTURE_VARIANT_ADD(readiness, waitset_of_cq) { CQ, WAITSET };
FIXTURE_VARIANT_ADD(readiness, pollset_of_cq) { CQ, POLLSET };
/* clang-format on */

FIXTURE_SETUP(readiness)
{
	struct source *source = &self->source;
	struct world world;

	become_nobody();
	world_open(&world);
	source->kind = variant->queue;
	source->queue = world.fd[variant->queue];
	source->fd = world.fd[variant->watched];
	if (source->fd != source->queue)
		must(set_add(source->fd, source->queue, source->queue));
	if (source->kind == CQ)
		conn_open(&source->conn, &world.node, -1, source->queue);
	sem_init(&source->wanted, 0, 0);
}

FIXTURE_TEARDOWN(readiness)
{
}

static void produce(struct source *source)
{
	uint64_t number = ++source->made;

	if (source->kind == EQ)
		must(eq_write(source->queue, number));
	else if (source->kind == CQ)
		conn_deliver(&source->conn, number);
	else
		must(cntr_update(source->queue, FIDFD_CNTR_ADD, 1));
}

/* Only a counter may pass over a number. */
static void account(struct source *source, const void *item)
{
	const struct fidfd_cntr_value *now = item;
	const struct fidfd_event *event = item;
	const struct fidfd_cqe *cqe = item;

	if (source->kind == CNTR) {
		CHECK(now->value > source->taken);
		source->taken = now->value;
	} else {
		CHECK_EQ(++source->taken,
			 source->kind == EQ ? event->context : cqe->context);
	}
}

/* The fd was reported readable, so there must be an item. */
static void consume(struct source *source, struct watcher *watcher)
{
	const struct fidfd_ready *ready = (void *)&watcher->buf;
	void *buf = &watcher->buf;

	if (!watcher->got)
		must(read_now(source->fd, buf, sizeof(watcher->buf)));
	watcher->got = 0;
	if (source->fd != source->queue) {
		CHECK_EQ(source->queue, ready->context);
		must(read_now(source->queue, buf, sizeof(watcher->buf)));
	}
	account(source, buf);
}

static void expect_readable(struct watcher *watcher)
{
	CHECK_EQ(POLLIN, watcher_wait(watcher, patience_ms()));
}

static void expect_empty(struct source *source, struct watcher *watcher)
{
	struct fidfd_event buf;

	CHECK_EQ(0, watcher_wait(watcher, 0));
	CHECK_EQ(-EAGAIN, read_now(source->fd, &buf, sizeof(buf)));
}

/* A reader who does a CQ's progress may be told of one batch twice. */
static void expect_no_more_edges(struct source *source, struct watcher *watcher)
{
	if (source->kind == CQ)
		watcher_wait(watcher, quiet_ms());
	CHECK_EQ(0, watcher_wait(watcher, 0));
}

static void unread_item_stays_readable(struct source *source,
				       struct watcher *watcher)
{
	produce(source);
	expect_readable(watcher);
	if (watcher->kind == WATCH_EDGE) {
		expect_no_more_edges(source, watcher);
		/* Each new item is an edge, though the fd was readable. */
		produce(source);
		expect_readable(watcher);
		if (source->kind != CNTR)
			consume(source, watcher);
	} else if (watcher->kind != WATCH_URING_READ) {
		CHECK_EQ(POLLIN, watcher_wait(watcher, 0));
	}
	consume(source, watcher);
}

static void *produce_on_demand(void *arg)
{
	struct source *source = arg;

	/* The first item finds the consumer asleep; the others race with it. */
	wait_until_asleep(getpid());
	for (unsigned long i = 0; i < scaled(200); i++) {
		CHECK(!sem_wait(&source->wanted));
		produce(source);
	}
	return NULL;
}

static void no_wake_up_is_lost_or_false(struct source *source,
					struct watcher *watcher)
{
	pthread_t producer;

	CHECK_EQ(0, pthread_create(&producer, NULL, produce_on_demand, source));
	for (unsigned long i = 0; i < scaled(200); i++) {
		sem_post(&source->wanted);
		expect_readable(watcher);
		consume(source, watcher);
	}
	CHECK_EQ(0, pthread_join(producer, NULL));
}

static void keeps_the_promise(struct source *source, enum watcher_kind kind)
{
	struct watcher watcher;

	watcher_open(&watcher, kind, source->fd);
	TRACED(expect_empty(source, &watcher));
	TRACED(unread_item_stays_readable(source, &watcher));
	TRACED(expect_empty(source, &watcher));
	TRACED(no_wake_up_is_lost_or_false(source, &watcher));
	TRACED(expect_empty(source, &watcher));
	CHECK_EQ(source->made, source->taken);
	/* io_uring would have started a thread for an fd that can block it. */
	WAIT_UNTIL(count_threads(0) == 1);
}

TEST_F(readiness, poll)
{
	keeps_the_promise(&self->source, WATCH_POLL);
}

TEST_F(readiness, select)
{
	keeps_the_promise(&self->source, WATCH_SELECT);
}

TEST_F(readiness, epoll_level)
{
	keeps_the_promise(&self->source, WATCH_LEVEL);
}

TEST_F(readiness, epoll_edge)
{
	keeps_the_promise(&self->source, WATCH_EDGE);
}

TEST_F(readiness, epoll_oneshot)
{
	keeps_the_promise(&self->source, WATCH_ONESHOT);
}

TEST_F(readiness, epoll_exclusive)
{
	keeps_the_promise(&self->source, WATCH_EXCLUSIVE);
}

TEST_F(readiness, io_uring_poll)
{
	keeps_the_promise(&self->source, WATCH_URING_POLL);
}

TEST_F(readiness, io_uring_read)
{
	keeps_the_promise(&self->source, WATCH_URING_READ);
}

static long block_exclusively(struct sleeper *sleeper)
{
	struct watcher watcher;

	watcher_open(&watcher, WATCH_EXCLUSIVE, sleeper->fd);
	return watcher_wait(&watcher, -1);
}

static int count_done(struct sleeper *herd)
{
	int done = 0;

	for (int i = 0; i < HERD; i++)
		done += __atomic_load_n(&herd[i].done, __ATOMIC_ACQUIRE);
	return done;
}

TEST_F(readiness, exclusive_waiters_do_not_all_wake)
{
	static struct sleeper herd[HERD];

	for (int i = 0; i < HERD; i++)
		sleeper_start(&herd[i], block_exclusively, self->source.fd, 0);
	produce(&self->source);
	WAIT_UNTIL(count_done(herd));
	sleep_ms(quiet_ms());
	/* One may have been woken to do the CQ's progress, and one by that. */
	ASSERT_LE(count_done(herd), variant->watched == CQ ? 2 : 1);
}

static void do_nothing(int signal)
{
}

TEST_F(readiness, read_blocks_until_an_item_or_a_signal)
{
	struct sigaction action = { .sa_handler = do_nothing };
	struct source *source = &self->source;
	struct fidfd_event buf;
	struct sleeper reader;

	sigaction(SIGUSR1, &action, NULL);
	sleeper_start(&reader, block_in_read, source->fd, 0);
	pthread_kill(reader.thread, SIGUSR1);
	ASSERT_EQ(-EINTR, sleeper_join(&reader));

	sleeper_start(&reader, block_in_read, source->fd, 0);
	ASSERT_EQ(0, fcntl(source->fd, F_SETFL, O_NONBLOCK));
	ASSERT_EQ(-1, read(source->fd, &buf, sizeof(buf)));
	ASSERT_EQ(EAGAIN, errno);
	ASSERT_TRUE(sleeper_undisturbed(&reader));
	produce(source);
	ASSERT_LT(0, sleeper_join(&reader));
}

TEST_F(readiness, wait_ends_at_an_item_a_signal_or_its_time)
{
	struct sigaction action = { .sa_handler = do_nothing,
				    .sa_flags = SA_RESTART };
	uint64_t threshold = variant->watched == CNTR;
	int64_t start = now_ms();
	int fd = self->source.fd;
	struct sleeper waiter;

	if (variant->watched == POLLSET) {
		ASSERT_EQ(-ENOTTY, wait_for(fd, 0, 0));
		return;
	}
	ASSERT_EQ(-ETIMEDOUT, wait_for(fd, threshold, 20));
	ASSERT_LE(start + 20, now_ms());

	sigaction(SIGUSR1, &action, NULL);
	sleeper_start(&waiter, block_in_wait, fd, threshold);
	pthread_kill(waiter.thread, SIGUSR1);
	ASSERT_EQ(-EINTR, sleeper_join(&waiter));

	sleeper_start(&waiter, block_in_wait, fd, threshold);
	produce(&self->source);
	ASSERT_EQ(0, sleeper_join(&waiter));
	ASSERT_EQ(0, CALL(fd, FIDFD_WAIT, fidfd_wait, .threshold = threshold,
			  .timeout_ns = INT64_MAX));
	ASSERT_EQ(POLLIN, readiness(fd));
}

TEST_HARNESS_MAIN

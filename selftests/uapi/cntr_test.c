// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Counters, their waiters, and the updates that wait for them. */
#include <sys/epoll.h>

#include "harness.h"
#include "raw.h"

#define MAX_TRIGGERS 65536

FIXTURE(cntr)
{
	struct raw_node node;
	int cntr;
	int other;
	struct fidfd_cntr_page *page;
};

FIXTURE_SETUP(cntr)
{
	become_nobody();
	raw_node_open(&self->node);
	self->cntr = cntr_open(self->node.domain);
	self->other = cntr_open(self->node.domain);
	self->page = map(self->cntr, sizeof(*self->page), FIDFD_MMAP_USER);
}

FIXTURE_TEARDOWN(cntr)
{
}

static void add(int cntr, uint64_t value)
{
	must(cntr_update(cntr, FIDFD_CNTR_ADD, value));
}

static long cancel(int domain, uint32_t flags, int cntr, uint64_t context)
{
	return CALL(domain, FIDFD_WORK_CANCEL, fidfd_work_cancel,
		    .flags = flags, .trigger_fd = cntr, .context = context);
}

TEST_F(cntr, updates_show_in_the_page_and_in_read)
{
	struct fidfd_cntr_value now;

	must(cntr_update(self->cntr, FIDFD_CNTR_SET, 1ULL << 40));
	add(self->cntr, 2);
	must(cntr_update(self->cntr, FIDFD_CNTR_SET_ERRORS, 5));
	must(cntr_update(self->cntr, FIDFD_CNTR_ADD_ERRORS, 1));
	ASSERT_EQ((1ULL << 40) + 2, self->page->now.value);
	ASSERT_EQ(6, self->page->now.errors);

	ASSERT_EQ(-EINVAL, read_now(self->cntr, &now, sizeof(now) - 1));
	ASSERT_EQ(-EFAULT, read_now(self->cntr, (void *)BAD_PTR, sizeof(now)));
	ASSERT_EQ(sizeof(now), read_now(self->cntr, &now, sizeof(now)));
	ASSERT_EQ(0, memcmp(&now, &self->page->now, sizeof(now)));
	ASSERT_EQ(0, memcmp(&now, &self->page->seen, sizeof(now)));
}

TEST_F(cntr, reading_the_page_ends_readiness)
{
	add(self->cntr, 1);
	ASSERT_EQ(POLLIN, readiness(self->cntr));
	self->page->seen = self->page->now;
	ASSERT_EQ(0, readiness(self->cntr));
	must(cntr_update(self->cntr, FIDFD_CNTR_SET, 0));
	ASSERT_EQ(POLLIN, readiness(self->cntr));
}

TEST_F(cntr, scribbled_value_is_not_believed)
{
	self->page->now.value = 100;
	ASSERT_EQ(0, readiness(self->cntr));
	ASSERT_EQ(-ETIMEDOUT, wait_for(self->cntr, 100, 0));
	add(self->cntr, 1);
	ASSERT_EQ(1, self->page->now.value);
}

TEST_F(cntr, each_waiter_is_woken_only_at_its_threshold)
{
	uint64_t count = scaled(10000);
	struct sleeper early, late;

	sleeper_start(&early, block_in_wait, self->cntr, count / 2);
	sleeper_start(&late, block_in_wait, self->cntr, count);
	for (uint64_t i = 1; i < count; i++)
		add(self->cntr, 1);
	ASSERT_EQ(0, sleeper_join(&early));
	ASSERT_TRUE(sleeper_undisturbed(&late));
	add(self->cntr, 1);
	ASSERT_EQ(0, sleeper_join(&late));
}

TEST_F(cntr, passing_value_is_not_missed)
{
	struct sleeper waiter;
	int cntr = self->cntr;

	must(cntr_defer(cntr, FIDFD_CNTR_SET, 0, cntr, 5, 0));
	sleeper_start(&waiter, block_in_wait, cntr, 5);
	add(cntr, 5);
	ASSERT_EQ(0, sleeper_join(&waiter));
	ASSERT_EQ(0, cntr_value(cntr));
}

TEST_F(cntr, unseen_error_ends_a_wait)
{
	struct sleeper waiter;

	sleeper_start(&waiter, block_in_wait, self->cntr, 2);
	must(cntr_update(self->cntr, FIDFD_CNTR_ADD_ERRORS, 1));
	ASSERT_EQ(-EIO, sleeper_join(&waiter));
	ASSERT_EQ(-ETIMEDOUT, CALL(self->cntr, FIDFD_WAIT, fidfd_wait,
				   .threshold = 2, .errors = 1));
	add(self->cntr, 2);
	ASSERT_EQ(0, wait_for(self->cntr, 2, 0));
}

static long block_in_epoll(struct sleeper *sleeper)
{
	struct epoll_event event;

	return epoll_wait(sleeper->fd, &event, 1, -1);
}

TEST_F(cntr, threshold_makes_one_edge)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(0), cntr = self->cntr;
	struct sleeper waiter;

	must(cntr_update(cntr, FIDFD_CNTR_THRESHOLD, 100));
	ASSERT_EQ(0, epoll_ctl(epoll, EPOLL_CTL_ADD, cntr, &event));
	sleeper_start(&waiter, block_in_epoll, epoll, 0);
	for (int i = 1; i < 100; i++)
		add(cntr, 1);
	ASSERT_TRUE(sleeper_undisturbed(&waiter));
	add(cntr, 1);
	ASSERT_EQ(1, sleeper_join(&waiter));

	add(cntr, 1);
	ASSERT_EQ(0, epoll_wait(epoll, &event, 1, 0));
	ASSERT_EQ(POLLIN, readiness(cntr));
	must(cntr_update(cntr, FIDFD_CNTR_THRESHOLD, 200));
	ASSERT_EQ(0, readiness(cntr));
	must(cntr_update(cntr, FIDFD_CNTR_ADD_ERRORS, 1));
	ASSERT_EQ(1, epoll_wait(epoll, &event, 1, 0));
	self->page->seen.errors = 1;
	ASSERT_EQ(0, readiness(cntr));
	must(cntr_update(cntr, FIDFD_CNTR_THRESHOLD, 0));
	ASSERT_EQ(1, epoll_wait(epoll, &event, 1, 0));
}

TEST_F(cntr, another_process_may_wait_but_not_count)
{
	struct child child;

	if (child_fork(&child)) {
		CHECK_EQ(-EPERM, cntr_update(self->cntr, FIDFD_CNTR_ADD, 1));
		CHECK_EQ(-EPERM, cntr_defer(self->cntr, FIDFD_CNTR_THRESHOLD, 1,
					    self->other, 1, 0));
		must(cntr_update(self->cntr, FIDFD_CNTR_THRESHOLD, 3));
		child_barrier(&child);
		CHECK_EQ(POLLIN, poll_fd(self->cntr, POLLIN, patience_ms()));
		CHECK_EQ(3, self->page->now.value);
		child_exit();
	}
	child_barrier(&child);
	for (int i = 0; i < 3; i++)
		add(self->cntr, 1);
	child_reap(&child);
}

TEST_F(cntr, updates_fire_by_threshold_and_then_by_age)
{
	int cntr = self->cntr, other = self->other;

	must(cntr_defer(other, FIDFD_CNTR_ADD, 1, cntr, 3, 0));
	must(cntr_defer(other, FIDFD_CNTR_SET, 100, cntr, 2, 0));
	must(cntr_defer(other, FIDFD_CNTR_SET, 10, cntr, 2, 0));
	must(cntr_defer(other, FIDFD_CNTR_SET, 0, cntr, 4, 0));
	add(cntr, 1);
	ASSERT_EQ(0, cntr_value(other));
	/* Errors count towards deferred work. */
	must(cntr_update(cntr, FIDFD_CNTR_ADD_ERRORS, 2));
	ASSERT_EQ(11, cntr_value(other));
	ASSERT_EQ(1, fdinfo_value(0, cntr, "fidfd-triggers"));
}

TEST_F(cntr, update_past_its_threshold_fires_at_once)
{
	ASSERT_EQ(-EINVAL,
		  cntr_defer(self->other, FIDFD_CNTR_ADD, 1, -1, 5, 0));
	add(self->cntr, UINT64_MAX);
	must(cntr_update(self->cntr, FIDFD_CNTR_ADD_ERRORS, 2));
	must(cntr_defer(self->other, FIDFD_CNTR_ADD, 1, self->cntr, 5, 0));
	ASSERT_EQ(0, wait_for(self->other, 1, patience_ms()));
}

TEST_F(cntr, long_chain_runs_to_its_end)
{
	int ping = self->cntr, pong = self->other;
	uint64_t links = scaled(20000);

	for (uint64_t i = 1; i <= links; i++) {
		must(cntr_defer(pong, FIDFD_CNTR_ADD, 1, ping, i, 0));
		must(cntr_defer(ping, FIDFD_CNTR_ADD, 1, pong, i, 0));
	}
	add(ping, 1);
	ASSERT_EQ(0, wait_for(ping, links + 1, patience_ms()));
	ASSERT_EQ(links, cntr_value(pong));
	ASSERT_EQ(0, plain(ping, FIDFD_CLOSE));
	ASSERT_EQ(0, plain(pong, FIDFD_CLOSE));
}

/* Early on, the chain starts an update of another counter that will stop it. */
TEST_F(cntr, long_chain_lets_another_counter_through)
{
	int chain = self->cntr, links = 2000;

	for (int i = 1; i <= links; i++) {
		must(cntr_defer(chain, FIDFD_CNTR_ADD, 1, chain, i, 0));
		if (i == 500)
			must(cntr_defer(self->other, FIDFD_CNTR_ADD, 1, chain,
					i, 0));
	}
	must(cntr_defer(chain, FIDFD_CNTR_SET, 0, self->other, 1, 0));
	add(chain, 1);
	ASSERT_EQ(0, wait_for(self->other, 1, patience_ms()));
	/* Setting it back has stopped the chain, unless that had already ended. */
	WAIT_UNTIL(cntr_value(chain) < 500);
	ASSERT_LT(0, fdinfo_value(0, chain, "fidfd-triggers"));
}

TEST_F(cntr, cancel_drops_what_it_names)
{
	int domain = self->node.domain, cntr = self->cntr, other = self->other;

	for (uint64_t bit = 1; bit <= 8; bit *= 2)
		must(cntr_defer(other, FIDFD_CNTR_ADD, bit, cntr, 1, bit));
	ASSERT_EQ(-ENOENT, cancel(domain, 0, other, 1));
	ASSERT_EQ(0, cancel(domain, 0, cntr, 1));
	ASSERT_EQ(-ENOENT, cancel(domain, 0, -1, 1));
	ASSERT_EQ(0, cancel(domain, 0, -1, 4));
	ASSERT_EQ(0, cancel(domain, FIDFD_WORK_ALL, other, 0));
	add(cntr, 1);
	ASSERT_EQ(2 + 8, cntr_value(other));
}

TEST_F(cntr, waiting_update_keeps_both_counters_busy)
{
	must(cntr_defer(self->other, FIDFD_CNTR_ADD, 1, self->cntr, 1, 0));
	ASSERT_EQ(-EBUSY, plain(self->cntr, FIDFD_CLOSE));
	ASSERT_EQ(-EBUSY, plain(self->other, FIDFD_CLOSE));
	ASSERT_EQ(0, cancel(self->node.domain, FIDFD_WORK_ALL, -1, 0));
	ASSERT_EQ(0, plain(self->cntr, FIDFD_CLOSE));
	ASSERT_EQ(0, plain(self->other, FIDFD_CLOSE));
}

TEST_F(cntr, cycle_of_updates_ends_with_the_fds)
{
	must(cntr_defer(self->other, FIDFD_CNTR_ADD, 1, self->cntr, 1, 0));
	must(cntr_defer(self->cntr, FIDFD_CNTR_ADD, 1, self->other, 1, 0));
	munmap(self->page, sizeof(*self->page));
	close(self->cntr);
	close(self->other);
	WAIT_UNTIL(!plain(self->node.domain, FIDFD_CLOSE));
}

TEST_F(cntr, triggers_have_a_limit)
{
	int cntr = self->cntr, other = self->other,
	    count = scaled(MAX_TRIGGERS);

	for (int i = 0; i < count; i++)
		must(cntr_defer(other, FIDFD_CNTR_ADD, 1, cntr, 1, 0));
	ASSERT_EQ(count < MAX_TRIGGERS ? 0 : -ENOSPC,
		  cntr_defer(other, FIDFD_CNTR_ADD, 1, cntr, 1, 0));
	add(cntr, 1);
	ASSERT_EQ(0, wait_for(other, count, patience_ms()));
	ASSERT_EQ(0, cntr_defer(other, FIDFD_CNTR_ADD, 1, cntr, 2, 0));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <sched.h>

#include "harness.h"
#include "raw.h"

#define HEAD ((long)sizeof(struct fidfd_event))
#define READERS 3

FIXTURE(eq)
{
	int fabric;
	int eq;
	struct event event;
};

FIXTURE_SETUP(eq)
{
	self->fabric = fabric_open();
	self->eq = eq_open(self->fabric);
	self->event.head = (struct fidfd_event){};
}

FIXTURE_TEARDOWN(eq)
{
}

static long eq_io(int eq, unsigned long cmd, uint32_t flags, void *event,
		  size_t len)
{
	return CALL(eq, cmd, fidfd_eq_io, .flags = flags, .event = PTR(event),
		    .len = len);
}

static long put(int eq, struct event *event)
{
	return eq_io(eq, FIDFD_EQ_WRITE, 0, event, sizeof(*event));
}

static long get(int eq, uint32_t flags, struct event *event)
{
	return eq_io(eq, FIDFD_EQ_READ, flags, event, sizeof(*event));
}

TEST_F(eq, events_come_whole_and_in_order)
{
	const uint32_t lens[] = { 0, 1, 40, FIDFD_MAX_EVENT_DATA };
	const struct fidfd_eq_page *page = map(self->eq, 1, FIDFD_MMAP_KERNEL);
	struct event *event = &self->event;

	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		event->head.context = i;
		event->head.len = lens[i];
		pattern_fill(event->data, lens[i], i);
		ASSERT_EQ(HEAD + lens[i], put(self->eq, event));
	}
	for (size_t i = 0; i < ARRAY_SIZE(lens); i++) {
		ASSERT_EQ(ARRAY_SIZE(lens) - i, page->pending);
		ASSERT_EQ(HEAD + lens[i],
			  read(self->eq, event, sizeof(*event)));
		ASSERT_EQ(i, event->head.context);
		ASSERT_TRUE(pattern_matches(event->data, lens[i], i));
	}
	ASSERT_EQ(0, page->pending);
	ASSERT_EQ(-EAGAIN, get(self->eq, 0, event));
}

TEST_F(eq, short_or_bad_buffer_keeps_the_event)
{
	char *edge = buffer_alloc(getpagesize()) + getpagesize();

	self->event.head.len = 8;
	must(put(self->eq, &self->event));
	ASSERT_EQ(-EMSGSIZE, read_now(self->eq, &self->event, HEAD + 7));
	ASSERT_EQ(-EFAULT, read_now(self->eq, edge - HEAD, HEAD + 8));
	ASSERT_EQ(-EFAULT, eq_io(self->eq, FIDFD_EQ_READ, 0, edge, HEAD + 8));
	ASSERT_EQ(HEAD + 8, read_now(self->eq, &self->event, HEAD + 8));
}

TEST_F(eq, peek_and_filters_look_only_at_the_first)
{
	struct event *event = &self->event;

	event->head.error = EIO;
	must(put(self->eq, event));
	must(eq_write(self->eq, 7));

	ASSERT_EQ(-EINVAL, get(self->eq,
			       FIDFD_EQ_NO_ERROR | FIDFD_EQ_ONLY_ERROR, event));
	ASSERT_EQ(-ENOMSG, get(self->eq, FIDFD_EQ_NO_ERROR, event));
	ASSERT_EQ(HEAD, get(self->eq, FIDFD_EQ_PEEK, event));
	ASSERT_EQ(HEAD, get(self->eq, FIDFD_EQ_ONLY_ERROR, event));
	ASSERT_EQ(EIO, event->head.error);
	ASSERT_EQ(-ENOMSG, get(self->eq, FIDFD_EQ_ONLY_ERROR, event));
	ASSERT_EQ(HEAD, get(self->eq, FIDFD_EQ_NO_ERROR, event));
	ASSERT_EQ(7, event->head.context);
}

TEST_F(eq, bad_writes_queue_nothing)
{
	char *edge = buffer_alloc(getpagesize()) + getpagesize();
	struct fidfd_event *cut = (struct fidfd_event *)(edge - HEAD);
	struct event *event = &self->event;

	cut->len = 1;
	ASSERT_EQ(-EFAULT, eq_io(self->eq, FIDFD_EQ_WRITE, 0, cut, HEAD + 1));
	ASSERT_EQ(-EINVAL, eq_io(self->eq, FIDFD_EQ_WRITE, 0, cut, HEAD));
	ASSERT_EQ(-EINVAL, eq_io(self->eq, FIDFD_EQ_WRITE, 0, event, HEAD - 1));
	event->head.len = FIDFD_MAX_EVENT_DATA + 1;
	ASSERT_EQ(-EINVAL, eq_io(self->eq, FIDFD_EQ_WRITE, 0, event, MiB));
	event->head = (struct fidfd_event){ .type = FIDFD_EVENT_CONNECTED };
	ASSERT_EQ(-EINVAL, put(self->eq, event));
	event->head.type = 99;
	ASSERT_EQ(-EOPNOTSUPP, put(self->eq, event));
	ASSERT_EQ(0, readiness(self->eq));
}

TEST_F(eq, writing_needs_the_flag_and_room)
{
	int eq = must(CALL(self->fabric, FIDFD_EQ_CREATE, fidfd_eq_create,
			   .entries = 2));

	ASSERT_EQ(-EACCES, eq_write(eq, 0));
	self->event.head.type = FIDFD_EVENT_AV_COMPLETE;
	ASSERT_EQ(HEAD, put(eq, &self->event));
	self->event.head.type = FIDFD_EVENT_MR_COMPLETE;
	ASSERT_EQ(HEAD, put(eq, &self->event));
	ASSERT_EQ(-EAGAIN, put(eq, &self->event));
	eq_expect(eq, FIDFD_EVENT_AV_COMPLETE, 0);
	ASSERT_EQ(HEAD, put(eq, &self->event));
}

TEST_F(eq, wait_takes_no_threshold)
{
	ASSERT_EQ(-EINVAL, wait_for(self->eq, 1, 0));
}

/* Reads until context 0, and returns the sum of the contexts. */
static long sum_events(struct sleeper *sleeper)
{
	struct fidfd_event event;
	uint64_t last = 0;
	long sum = 0;

	for (;;) {
		CHECK_EQ(HEAD, read(sleeper->fd, &event, HEAD));
		if (!event.context)
			return sum;
		CHECK(event.context > last);
		last = event.context;
		sum += last;
	}
}

TEST_F(eq, racing_readers_get_each_event_once)
{
	struct sleeper readers[READERS];
	long count = scaled(10000), sum = 0;

	for (int i = 0; i < READERS; i++)
		sleeper_start(&readers[i], sum_events, self->eq, 0);
	for (long i = 1; i <= count + READERS; i++)
		while (eq_write(self->eq, i <= count ? i : 0) == -EAGAIN)
			sched_yield();
	for (int i = 0; i < READERS; i++)
		sum += sleeper_join(&readers[i]);
	ASSERT_EQ(count * (count + 1) / 2, sum);
}

TEST_HARNESS_MAIN

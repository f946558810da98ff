// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Event queues, with events that the application writes. */
#include <poll.h>

#include "harness.h"
#include "node.h"

FIXTURE(eq)
{
	struct node node;
	struct fid_eq *eq;
};

FIXTURE_SETUP(eq)
{
	node_init(&self->node, FI_EP_MSG, FI_MSG);
	self->node.eq_attr.flags = FI_WRITE;
	self->node.eq_attr.size = 8;
	node_open(&self->node);
	self->eq = self->node.eq;
}

FIXTURE_TEARDOWN(eq)
{
	node_close(&self->node);
}

static ssize_t write_number(struct fid_eq *eq, uint64_t number)
{
	struct fi_eq_entry entry = { &eq->fid, CTX(number), number };

	return fi_eq_write(eq, FI_NOTIFY, &entry, sizeof(entry), 0);
}

static void put(struct fid_eq *eq, uint64_t number)
{
	CHECK_EQ(sizeof(struct fi_eq_entry), write_number(eq, number));
}

static void take(struct fid_eq *eq, uint64_t number, uint64_t flags)
{
	struct fi_eq_entry entry;
	uint32_t event;

	CHECK_EQ(sizeof(entry),
		 fi_eq_read(eq, &event, &entry, sizeof(entry), flags));
	CHECK_EQ(FI_NOTIFY, event);
	CHECK(entry.fid == &eq->fid && entry.context == CTX(number));
	CHECK_EQ(number, entry.data);
}

static void expect_empty(struct fid_eq *eq)
{
	struct fi_eq_err_entry error = {};
	struct fi_eq_entry entry;
	uint32_t event;

	CHECK_EQ(-FI_EAGAIN, fi_eq_read(eq, &event, &entry, sizeof(entry), 0));
	CHECK_EQ(-FI_EAGAIN, fi_eq_readerr(eq, &error, 0));
}

TEST_F(eq, works_with_each_wait_object)
{
	static const enum fi_wait_obj kinds[] = { FI_WAIT_NONE, FI_WAIT_UNSPEC,
						  FI_WAIT_FD };

	for (int i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct fi_eq_attr attr = { .flags = FI_WRITE,
					   .wait_obj = kinds[i] };
		struct fid_eq *eq;
		int fd;

		ASSERT_EQ(0, fi_eq_open(self->node.fabric, &attr, &eq, NULL));
		ASSERT_EQ(kinds[i] == FI_WAIT_NONE ? -FI_ENODATA : 0,
			  fi_control(&eq->fid, FI_GETWAIT, &fd));
		expect_empty(eq);
		put(eq, 1);
		take(eq, 1, 0);
		/* Close discards this one. */
		put(eq, 2);
		ASSERT_EQ(0, fi_close(&eq->fid));
	}
}

TEST_F(eq, bad_attributes_are_refused)
{
	struct fi_eq_attr bad[] = {
		{ .wait_obj = 100 },
		{ .wait_obj = FI_WAIT_SET },
		{ .wait_obj = FI_WAIT_SET,
		  .wait_set = (struct fid_wait *)self->eq },
		{ .flags = FI_MULTICAST },
	};
	int fds = count_fds(0);

	for (int i = 0; i < ARRAY_SIZE(bad); i++) {
		struct fid_eq *eq = NULL;

		ASSERT_EQ(-FI_EINVAL,
			  fi_eq_open(self->node.fabric, &bad[i], &eq, NULL))
		TH_LOG("case %d", i);
		ASSERT_NULL(eq);
	}
	ASSERT_EQ(fds, count_fds(0));
}

TEST_F(eq, writing_does_not_need_fi_write)
{
	struct fi_eq_attr attr = {};
	struct fid_eq *eq;

	ASSERT_EQ(0, fi_eq_open(self->node.fabric, &attr, &eq, NULL));
	put(eq, 1);
	take(eq, 1, 0);
	expect_empty(eq);
	ASSERT_EQ(0, fi_close(&eq->fid));
}

TEST_F(eq, peek_leaves_the_event)
{
	put(self->eq, 1);
	put(self->eq, 2);
	take(self->eq, 1, FI_PEEK);
	take(self->eq, 1, FI_PEEK);
	take(self->eq, 1, 0);
	take(self->eq, 2, 0);
	expect_empty(self->eq);
}

TEST_F(eq, event_is_not_lost_to_a_wrong_read)
{
	struct fi_eq_err_entry error = {};
	uint32_t event;
	char byte;

	put(self->eq, 1);
	ASSERT_EQ(-FI_ETOOSMALL, fi_eq_read(self->eq, &event, &byte, 1, 0));
	ASSERT_EQ(-FI_EAGAIN, fi_eq_readerr(self->eq, &error, 0));
	take(self->eq, 1, 0);
}

TEST_F(eq, full_queue_pushes_back)
{
	for (int i = 1; i <= 8; i++)
		put(self->eq, i);
	ASSERT_EQ(-FI_EAGAIN, write_number(self->eq, 9));
	take(self->eq, 1, 0);
	put(self->eq, 9);
	for (int i = 2; i <= 9; i++)
		take(self->eq, i, 0);
}

TEST_F(eq, one_fd_signals_written_and_connection_events)
{
	struct fid *fid = &self->eq->fid;
	union name name = node_listen(&self->node);
	struct node client;
	int fd;

	ASSERT_EQ(0, fi_control(fid, FI_GETWAIT, &fd));
	ASSERT_EQ(0, poll_fd(fd, POLLIN, 0));
	ASSERT_EQ(0, fi_trywait(self->node.fabric, &fid, 1));
	put(self->eq, 1);
	ASSERT_EQ(POLLIN, poll_fd(fd, POLLIN, 0));
	ASSERT_EQ(-FI_EAGAIN, fi_trywait(self->node.fabric, &fid, 1));
	take(self->eq, 1, 0);
	ASSERT_EQ(0, poll_fd(fd, POLLIN, 0));

	node_init(&client, FI_EP_MSG, FI_MSG);
	node_connect(&client, &name);
	ASSERT_EQ(POLLIN, poll_fd(fd, POLLIN, patience_ms()));
	fi_freeinfo(expect_event(self->eq, FI_CONNREQ).info);
	ASSERT_EQ(0, poll_fd(fd, POLLIN, 0));
	node_close(&client);
}

TEST_F(eq, trywait_refuses_other_classes)
{
	struct fid *fid = &self->node.domain->fid;

	ASSERT_EQ(-FI_EINVAL, fi_trywait(self->node.fabric, &fid, 1));
}

TEST_F(eq, sread_waits_for_the_whole_timeout)
{
	struct fi_eq_entry entry;
	uint32_t event;
	int64_t start;

	put(self->eq, 1);
	ASSERT_EQ(sizeof(entry),
		  fi_eq_sread(self->eq, &event, &entry, sizeof(entry), -1, 0));
	start = now_ms();
	ASSERT_EQ(-FI_EAGAIN,
		  fi_eq_sread(self->eq, &event, &entry, sizeof(entry), 500, 0));
	ASSERT_GE(now_ms() - start, 500);
}

TEST_F(eq, sread_is_woken_by_a_write)
{
	struct child child;

	if (child_fork(&child)) {
		struct fi_eq_entry entry;
		uint32_t event;

		CHECK_EQ(sizeof(entry), fi_eq_sread(self->eq, &event, &entry,
						    sizeof(entry), -1, 0));
		CHECK_EQ(7, entry.data);
		child_exit();
	}
	wait_until_asleep(child.pid);
	put(self->eq, 7);
	child_reap(&child);
	expect_empty(self->eq);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A domain ends with its owner, though another process holds its fds. */
#include <sys/pidfd.h>

#include "harness.h"
#include "watcher.h"
#include "world.h"

FIXTURE(hangup)
{
	struct child owner;
	int fd[KINDS];
};

/* A counter and a CQ that have each seen one receive, and sets of them. */
static void own_world(struct child *child)
{
	struct world world;
	const int *fd = world.fd;
	struct conn conn;

	world_open(&world);
	conn_open(&conn, &world.node, fd[CNTR], fd[CQ]);
	must(set_add(fd[WAITSET], fd[CNTR], CNTR));
	must(set_add(fd[POLLSET], fd[CQ], CQ));
	conn_deliver(&conn, 1);
	must(wait_for(fd[CQ], 1, patience_ms()));
	must(wait_for(fd[CNTR], 1, patience_ms()));
	child_send(child, world.fd, sizeof(world.fd));
	for (;;)
		pause();
}

FIXTURE_SETUP(hangup)
{
	int pidfd;

	if (child_fork(&self->owner))
		own_world(&self->owner);
	child_recv(&self->owner, self->fd, sizeof(self->fd));
	pidfd = pidfd_open(self->owner.pid, 0);
	for (enum kind kind = 0; kind < KINDS; kind++) {
		self->fd[kind] = pidfd_getfd(pidfd, self->fd[kind], 0);
		ASSERT_LE(0, self->fd[kind]);
	}
}

FIXTURE_TEARDOWN(hangup)
{
}

static long take(int fd)
{
	struct fidfd_event buf;

	return read_now(fd, &buf, sizeof(buf));
}

static void kill_owner(FIXTURE_DATA(hangup) * self)
{
	child_kill(&self->owner);
	WAIT_UNTIL(fdinfo_value(0, self->fd[POLLSET], "fidfd-dead") == 1);
}

TEST_F(hangup, queues_deliver_what_they_hold_and_then_enodev)
{
	const int *fd = self->fd;
	struct fidfd_ready ready;

	kill_owner(self);
	ASSERT_EQ(1, set_read(fd[POLLSET], &ready, 1));
	EXPECT_EQ(POLLIN, ready.events);
	for (enum kind kind = CQ; kind <= CNTR; kind++) {
		EXPECT_EQ(POLLIN, readiness(fd[kind]));
		EXPECT_LT(0, take(fd[kind]));
		EXPECT_EQ(HUNG_UP, readiness(fd[kind]));
		EXPECT_EQ(-ENODEV, take(fd[kind]));
		EXPECT_EQ(-ENODEV, wait_for(fd[kind], 2, -1));
	}
	EXPECT_EQ(-ENODEV, set_read(fd[POLLSET], &ready, 1));
	EXPECT_EQ(HUNG_UP, poll_fd(fd[EP], POLLOUT, 0));

	/* These belong to the fabric, and go on. */
	EXPECT_LT(0, eq_write(fd[EQ], 1));
	ASSERT_EQ(1, set_read(fd[WAITSET], &ready, 1));
	EXPECT_EQ(HUNG_UP, ready.events);
	ASSERT_EQ(0, set_del(fd[WAITSET], fd[CNTR]));
	EXPECT_EQ(0, readiness(fd[WAITSET]));
}

#define ENTRIES 4

static void own_backlog(struct child *child)
{
	struct conn conn;
	struct raw_node node;
	struct fidfd_cq_reader cq;

	raw_node_open(&node);
	cq_open(&cq, node.domain, ENTRIES);
	conn_open(&conn, &node, -1, cq.fd);
	for (int i = 0; i < 2 * ENTRIES; i++)
		conn_deliver(&conn, i);
	WAIT_UNTIL(cq_waiting(&cq) == 2 * ENTRIES);
	child_send(child, (int[]){ cq.fd, conn.receiver }, 2 * sizeof(int));
	for (;;)
		pause();
}

/* A reader that goes by the ring's flags would otherwise stop short. */
TEST(ring_is_marked_dead_only_once_its_backlog_has_been_read)
{
	const struct fidfd_cq_ring *ring;
	struct fidfd_cqe cqe;
	struct child owner;
	int fd[2];

	if (child_fork(&owner))
		own_backlog(&owner);
	child_recv(&owner, fd, sizeof(fd));
	/* The endpoint too, for closing it would purge the backlog. */
	for (int i = 0; i < 2; i++)
		fd[i] = must(pidfd_getfd(pidfd_open(owner.pid, 0), fd[i], 0));
	ring = map(fd[0], sizeof(*ring), FIDFD_MMAP_KERNEL);
	child_kill(&owner);
	WAIT_UNTIL(fdinfo_value(0, fd[0], "fidfd-dead") == 1);

	ASSERT_EQ(FIDFD_RING_ENTER, ring->flags);
	for (int i = 0; i < 2 * ENTRIES; i++) {
		ASSERT_EQ(sizeof(cqe), read_now(fd[0], &cqe, sizeof(cqe)));
		ASSERT_EQ(i, cqe.context);
	}
	EXPECT_EQ(FIDFD_RING_DEAD, ring->flags);
	EXPECT_EQ(-ENODEV, take(fd[0]));
}

static long block_in_watcher(struct sleeper *sleeper)
{
	struct watcher watcher;

	watcher_open(&watcher, sleeper->threshold, sleeper->fd);
	return watcher_wait(&watcher, patience_ms());
}

#define WAYS (WATCH_URING_READ + 1)

TEST_F(hangup, every_sleeper_wakes)
{
	static struct sleeper watchers[KINDS][WAYS], readers[KINDS], waiter;
	const int *fd = self->fd;

	must(take(fd[CQ]));
	must(take(fd[CNTR]));
	sleeper_start(&waiter, block_in_wait, fd[CNTR], 2);
	for (enum kind kind = CQ; kind <= POLLSET; kind++) {
		sleeper_start(&readers[kind], block_in_read, fd[kind], 0);
		for (int way = 0; way < WAYS; way++)
			sleeper_start(&watchers[kind][way], block_in_watcher,
				      fd[kind], way);
	}

	kill_owner(self);
	EXPECT_EQ(-ENODEV, sleeper_join(&waiter));
	for (enum kind kind = CQ; kind <= POLLSET; kind++) {
		EXPECT_EQ(-ENODEV, sleeper_join(&readers[kind]));
		for (int way = 0; way < WAYS; way++) {
			EXPECT_EQ(way == WATCH_SELECT ? POLLIN : HUNG_UP,
				  sleeper_join(&watchers[kind][way]))
			TH_LOG("kind %d, way %d", kind, way);
		}
	}
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a forked child can do with the mappings that it inherits. */
#include <sys/mman.h>

#include "harness.h"
#include "raw.h"

/* The parent is root, and has a completion waiting in each CQ. */
FIXTURE(inherit)
{
	struct raw_node node;
	struct fidfd_cq_reader sent;
	struct fidfd_cq_reader received;
	struct conn conn;
	struct fidfd_rx_ring *ring;
	int cntr;
	struct fidfd_cntr_page *count;
};

FIXTURE_SETUP(inherit)
{
	raw_node_open(&self->node);
	cq_open(&self->sent, self->node.domain, 64);
	cq_open(&self->received, self->node.domain, 64);
	conn_open(&self->conn, &self->node, self->sent.fd, self->received.fd);
	self->ring =
		map(self->conn.receiver, sizeof(*self->ring), FIDFD_MMAP_USER);
	self->cntr = cntr_open(self->node.domain);
	self->count = map(self->cntr, sizeof(*self->count), FIDFD_MMAP_USER);
	must(cntr_update(self->cntr, FIDFD_CNTR_SET, 7));
	conn_deliver(&self->conn, 1);
	WAIT_UNTIL(cq_waiting(&self->sent) && cq_waiting(&self->received));
}

FIXTURE_TEARDOWN(inherit)
{
}

static void drop_privileges(void)
{
	CHECK(!close_range(3, ~0U, 0));
	become_nobody();
}

static void ring_post(struct fidfd_rx_ring *ring, void *buf, size_t len,
		      uint64_t context)
{
	struct fidfd_op op = {
		.opcode = FIDFD_OP_RECV,
		.buf = { PTR(buf), len },
		.peer = FIDFD_PEER_NONE,
		.context = context,
	};

	CHECK(fidfd_rx_put(ring, &op));
}

static struct fidfd_rx_ring *move_ring(struct fidfd_rx_ring *ring)
{
	void *to = mremap(ring, sizeof(*ring), sizeof(*ring),
			  MREMAP_MAYMOVE | MREMAP_FIXED,
			  buffer_alloc(sizeof(*ring)));

	CHECK(to != MAP_FAILED);
	return to;
}

/* A child posts a receive, and then the parent does. The parent's must match. */
static void check_ring_is_private(FIXTURE_DATA(inherit) * self, bool drop)
{
	static char variable[8] = "intact", in[8];
	struct child child;

	if (child_fork(&child)) {
		struct fidfd_rx_ring *ring = move_ring(self->ring);

		if (drop)
			drop_privileges();
		ring_post(ring, variable, sizeof(variable), 2);
		child_exit();
	}
	child_reap(&child);

	ring_post(self->ring, in, sizeof(in), 3);
	CHECK_EQ(0, post(self->conn.receiver, NULL, 0));
	CHECK_EQ(1, post_send(self->conn.sender, "message", 8, 4));
	raw_cq_expect(&self->received, 1, 0);
	raw_cq_expect(&self->received, 3, 0);
	CHECK(!strcmp(variable, "intact") && !strcmp(in, "message"));
}

TEST_F(inherit, child_of_another_user_cannot_post_a_receive)
{
	TRACED(check_ring_is_private(self, true));
}

TEST_F(inherit, child_with_the_fds_cannot_either)
{
	TRACED(check_ring_is_private(self, false));
}

TEST_F(inherit, advice_does_not_pass_the_ring_on)
{
	self->ring = move_ring(self->ring);
	/* Newer kernels refuse it for a driver's mapping. */
	ASSERT_TRUE(!madvise(self->ring, sizeof(*self->ring), MADV_DOFORK) ||
		    errno == EINVAL);
	ASSERT_EQ(0, madvise(self->ring, sizeof(*self->ring), MADV_KEEPONFORK));
	TRACED(check_ring_is_private(self, true));
}

TEST_F(inherit, ring_survives_in_its_owner)
{
	char *page = (char *)self->ring + getpagesize();

	/* This splits the mapping, and has its pages faulted in again. */
	ASSERT_EQ(0, madvise(page, getpagesize(), MADV_RANDOM));
	ASSERT_EQ(0, madvise(self->ring, sizeof(*self->ring), MADV_DONTNEED));
	raw_cq_expect(&self->received, 1, 0);
	for (int i = 0; i < FIDFD_RX_RING_OPS; i++) {
		ring_post(self->ring, NULL, 0, 10 + i);
		ASSERT_EQ(0, post(self->conn.receiver, NULL, 0));
		ASSERT_EQ(1, post_send(self->conn.sender, NULL, 0, 1));
		raw_cq_expect(&self->received, 10 + i, 0);
		raw_cq_expect(&self->sent, 1, 0);
	}
}

TEST_F(inherit, ring_tells_a_child_to_make_the_call_that_fails)
{
	struct child child;

	if (child_fork(&child)) {
		CHECK_EQ(FIDFD_RING_ENTER, self->ring->flags);
		CHECK_EQ(-EPERM, post(self->conn.receiver, NULL, 0));
		CHECK(mmap(NULL, 1, PROT_READ, MAP_SHARED, self->conn.receiver,
			   FIDFD_MMAP_USER) == MAP_FAILED);
		child_exit();
	}
	child_reap(&child);
}

TEST_F(inherit, queues_are_closed_to_another_user_without_the_fds)
{
	const uint32_t head = self->received.user->head;
	struct child child;

	if (child_fork(&child)) {
		drop_privileges();
		CHECK(all_bytes_are(self->received.ring, getpagesize(), 0));
		self->received.user->head = head + 1;
		self->count->now.value = 1000;
		CHECK_EQ(-1,
			 remap_file_pages(self->count, getpagesize(), 0,
					  FIDFD_MMAP_USER / getpagesize(), 0));
		CHECK_EQ(EPERM, errno);
		child_exit();
	}
	child_reap(&child);
	ASSERT_EQ(head, self->received.user->head);
	ASSERT_EQ(7, self->count->now.value);
	raw_cq_expect(&self->received, 1, 0);
}

static void check_child_consumes(FIXTURE_DATA(inherit) * self, bool keep_fds)
{
	struct fidfd_cqe cqe;
	struct child child;

	if (child_fork(&child)) {
		if (keep_fds)
			become_nobody();
		else
			CHECK(!close_range(3, ~0U, 0));
		CHECK_EQ(1, cq_consume(&self->sent, &cqe, 1));
		CHECK_EQ(1, cqe.context);
		CHECK_EQ(7, self->count->now.value);
		child_exit();
	}
	child_reap(&child);
	CHECK_EQ(0, cq_waiting(&self->sent));
}

TEST_F(inherit, queues_serve_another_user_who_has_the_fds)
{
	TRACED(check_child_consumes(self, true));
}

TEST_F(inherit, queues_serve_the_same_user_without_the_fds)
{
	TRACED(check_child_consumes(self, false));
}

TEST_F(inherit, own_mapping_of_a_queue_outlasts_the_fd)
{
	struct fidfd_cntr_page *count;
	struct child child;

	if (child_fork(&child)) {
		become_nobody();
		count = map(self->cntr, sizeof(*count), FIDFD_MMAP_USER);
		CHECK(!close(self->cntr));
		CHECK(!madvise(count, sizeof(*count), MADV_DONTNEED));
		CHECK_EQ(7, count->now.value);
		child_exit();
	}
	child_reap(&child);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Idle pins yield to fork(), to memory pressure and to age. */
#include <sys/mman.h>
#include <sys/swap.h>

#include "harness.h"
#include "system.h"
#include "uapi/raw.h"

#define SWAP "/dev/ram0"
#define CHUNK (2 * MiB)

static struct raw_node node;
static struct conn conn;
static struct fidfd_cq_reader sent, received;
static char *scratch;

FIXTURE(pressure)
{
	unsigned int pin_timeout;
};

FIXTURE_SETUP(pressure)
{
	if (!in_guest())
		SKIP(return, "only a guest may be treated so");
	self->pin_timeout = swap_parameter("pin_timeout", 3600);
	cgroup_create();
}

FIXTURE_TEARDOWN_PARENT(pressure)
{
	swap_parameter("pin_timeout", self->pin_timeout);
	cgroup_remove();
	if (!swapoff(SWAP))
		CHECK_EQ(0, shell("busybox rmmod brd"));
}

static void add_swap(void)
{
	CHECK_EQ(0, shell("busybox modprobe brd rd_nr=1 rd_size=131072"));
	CHECK_EQ(0, shell("busybox mkswap " SWAP " >/dev/null"));
	CHECK(!swapon(SWAP, 0));
}

static void connect_self(void)
{
	raw_node_open(&node);
	cq_open(&sent, node.domain, 64);
	cq_open(&received, node.domain, 64);
	conn_open(&conn, &node, sent.fd, received.fd);
	scratch = pattern_alloc(CHUNK, 1);
}

static void transfer(void *to, const void *from, size_t len)
{
	CHECK_EQ(1, post_recv(conn.receiver, to, len, 1));
	CHECK_EQ(1, post_send(conn.sender, from, len, 2));
	raw_cq_expect(&received, 1, 0);
	raw_cq_expect(&sent, 2, 0);
}

static char *chunks_alloc(size_t len, int advice)
{
	char *buf = buffer_alloc(len + CHUNK);

	buf += -PTR(buf) % CHUNK;
	CHECK(!madvise(buf, len, advice));
	return buf;
}

static void send_chunks(char *buf, size_t len)
{
	for (size_t at = 0; at < len; at += CHUNK) {
		memset(buf + at, 1 + at / CHUNK, CHUNK);
		transfer(scratch, buf + at, CHUNK);
		CHECK_EQ(1 + at / CHUNK, scratch[CHUNK - 1]);
	}
	check_transport(conn.sender, run_transport());
}

static size_t zero_copy_bytes(void)
{
	long long n = fdinfo_value(0, conn.receiver, "fidfd-zero-copy-bytes");

	CHECK(n >= 0);
	return n;
}

static long long cgroup_bytes(void)
{
	return file_number(CGROUP "memory.current", "");
}

static void check_fork(int advice)
{
	const size_t len = 40 * MiB;
	struct child child;
	long long before;

	file_write(CGROUP "memory.max", "60M");
	cgroup_enter();
	connect_self();
	send_chunks(chunks_alloc(len, advice), len);
	CHECK_EQ(len + target_pins(CHUNK), pinned_bytes(0));

	before = cgroup_bytes();
	if (child_fork(&child))
		pause();
	CHECK_EQ(0, pinned_bytes(0));
	CHECK(cgroup_bytes() < before + 2 * MiB);
	/* Reclaim, which would also unpin them, has had no part in it. */
	CHECK_EQ(0, file_number(CGROUP "memory.events", "max "));
	child_kill(&child);
}

TEST_F(pressure, fork_copies_no_idle_page)
{
	TRACED(check_fork(MADV_NOHUGEPAGE));
}

TEST_F(pressure, fork_copies_no_idle_huge_page)
{
	TRACED(check_fork(MADV_HUGEPAGE));
}

TEST_F(pressure, sent_pages_go_to_swap_at_the_limit)
{
	const size_t len = 36 * MiB;

	add_swap();
	file_write(CGROUP "memory.max", "24M");
	cgroup_enter();
	connect_self();
	send_chunks(chunks_alloc(len, MADV_HUGEPAGE), len);
	ASSERT_GE(file_number(CGROUP "memory.swap.current", ""), 12 * MiB);
	ASSERT_GE(zero_copy_bytes(), len / 2);
}

/* Only the transport writes these pages after they have come back from swap. */
TEST_F(pressure, received_pages_go_to_swap_intact)
{
	const size_t len = 8 * MiB;
	char *buf = chunks_alloc(len, MADV_NOHUGEPAGE);

	add_swap();
	cgroup_enter();
	connect_self();
	for (int round = 1; round <= 2; round++) {
		pattern_fill(scratch, CHUNK, round);
		for (size_t at = 0; at < len; at += CHUNK)
			transfer(buf + at, scratch, CHUNK);
		ASSERT_GE(pinned_bytes(0), target_pins(len));

		file_write(CGROUP "memory.high", "3M");
		ASSERT_GE(file_number(CGROUP "memory.swap.current", ""),
			  len / 2);
		file_write(CGROUP "memory.high", "max");
		for (size_t at = 0; at < len; at += CHUNK)
			ASSERT_TRUE(pattern_matches(buf + at, CHUNK, round));
	}
}

/* Asks for more than there is, so the write itself fails. */
static void reclaim_cgroup(void)
{
	shell("echo 1G 2>/dev/null >" CGROUP "memory.reclaim");
}

TEST_F(pressure, reclaim_takes_only_the_pins_of_its_cgroup)
{
	const size_t len = 4 * MiB;

	if (kernel_is_before(5, 19))
		SKIP(return, "there is no memory.reclaim");
	connect_self();
	send_chunks(chunks_alloc(len, MADV_NOHUGEPAGE), len);
	/* The domain is older than the move, and there is no swap. */
	cgroup_enter();
	send_chunks(chunks_alloc(len, MADV_NOHUGEPAGE), len);
	ASSERT_EQ(2 * len + target_pins(CHUNK), pinned_bytes(0));

	reclaim_cgroup();
	ASSERT_EQ(len + target_pins(CHUNK), pinned_bytes(0));
}

TEST_F(pressure, idle_pins_expire)
{
	char *buf = chunks_alloc(CHUNK, MADV_NOHUGEPAGE);
	const size_t part = 64 * KiB;

	swap_parameter("pin_timeout", 1);
	connect_self();
	send_chunks(buf, CHUNK);
	ASSERT_GT(zero_copy_bytes(), 0);

	/* Traffic on one buffer does not keep another pinned. */
	WAIT_UNTIL((transfer(scratch + part, scratch, part),
		    pinned_bytes(0) <= CHUNK));
	WAIT_UNTIL(!pinned_bytes(0));
	send_chunks(buf, CHUNK);
	WAIT_UNTIL(!pinned_bytes(0));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Buffers in a mapped file, whose pages come late or never. */
#include <sys/mman.h>

#include "fusefile.h"
#include "pair.h"
#include "region.h"

#define FAULT_WORKERS 8

RMA_FIXTURE_BOTH(mapped);

#define START_FILE(file, map)                                 \
	do {                                                  \
		if (!in_guest())                              \
			SKIP(return, "mounts a file system"); \
		file = fusefile_start(&(map));                \
	} while (0)

/* Leaves a receive into @map waiting for its first page. */
static void get_stuck(struct node *target, struct node *origin,
		      struct fusefile *file, char *map, size_t len)
{
	int held = file->held;

	file->hold = true;
	post_recv(target, map, len, map);
	post_send(origin, pattern_alloc(len, 1), len, map);
	WAIT_UNTIL(file->held > held);
}

/* Fresh buffers, so this needs a fault worker as well. */
static void check_bystanders(enum fi_ep_type type)
{
	struct node a, b;

	node_init(&a, type, FI_MSG);
	node_init(&b, type, FI_MSG);
	node_pair(&a, &b);
	expect_transfer(&a, &b, LARGE);
	CHECK(domain_stats(&b).faults);
	node_close(&a);
	node_close(&b);
}

static int module_users(void)
{
	return file_number("/sys/module/fidfd/refcnt", "");
}

TEST_F(mapped, stores_reach_the_file_after_each_writeback)
{
	const __uint128_t one = 1;
	struct fusefile *file;
	char *map, *in;

	START_FILE(file, map);
	node_pair(TARGET, ORIGIN);
	region_open(TARGET, map, FUSEFILE_SIZE, REMOTE_ACCESS, KEY);
	for (int round = 0; round < 2; round++) {
		uint64_t word = 1;

		expect_write(ORIGIN, 1, map + 1, LARGE);
		expect_write(ORIGIN, MiB, map + MiB, SMALL);
		expect_rma(ORIGIN, ADD_OP(&word, 2 * MiB));
		ASSERT_EQ(0, fi_atomic(ORIGIN->ep, &one, 1, NULL, ORIGIN->peer,
				       3 * MiB, KEY, FI_UINT128, FI_SUM, NULL));
		expect_done(ORIGIN->tx_cq, NULL);

		ASSERT_EQ(0, msync(map, FUSEFILE_SIZE, MS_SYNC));
		ASSERT_EQ(0, memcmp(file->data + 1, map + 1, LARGE));
		ASSERT_EQ(0, memcmp(file->data + MiB, map + MiB, SMALL));
		ASSERT_EQ(round + 1, file->data[2 * MiB]);
		ASSERT_EQ(round + 1, file->data[3 * MiB]);
	}
	ASSERT_EQ(0, domain_stats(TARGET).pinned_total);

	/* Only stores need the file system's consent. */
	in = buffer_alloc(LARGE);
	expect_rma(ORIGIN, READ_OP(in, LARGE, 1));
	ASSERT_EQ(0, memcmp(in, file->data + 1, LARGE));
	ASSERT_EQ(uses_device(), domain_stats(TARGET).pinned_total > 0);
}

TEST_F(mapped, unreadable_page_fails_the_operation)
{
	char *map, *local = buffer_alloc(LARGE);
	struct fusefile *file;

	START_FILE(file, map);
	file->fail = true;
	node_pair(TARGET, ORIGIN);
	region_open(TARGET, map, FUSEFILE_SIZE, REMOTE_ACCESS, KEY);
	ASSERT_EQ(FI_EREMOTEIO, rma_run(ORIGIN, READ_OP(local, LARGE, 0)));
	ASSERT_EQ(FI_EREMOTEIO, rma_run(ORIGIN, WRITE_OP(local, SMALL, 0)));
	ASSERT_EQ(EFAULT, rma_run(ORIGIN, WRITE_OP(map, LARGE, MiB)));
	file->fail = false;
	expect_write(ORIGIN, 0, map, LARGE);
}

TEST_F(mapped, late_page_delays_only_its_operation)
{
	struct fusefile *file;
	char *map, *buf;

	START_FILE(file, map);
	node_pair(TARGET, ORIGIN);
	buf = region_alloc(ORIGIN, LARGE);
	for (int i = 0; i < 2; i++, map += MiB) {
		size_t len = i ? LARGE : SMALL;

		get_stuck(TARGET, ORIGIN, file, map, len);
		check_bystanders(variant->type);
		expect_write(TARGET, 0, buf, LARGE);
		expect_no_completion(TARGET->rx_cq);

		file->hold = false;
		expect_done(TARGET->rx_cq, map);
		expect_done(ORIGIN->tx_cq, map);
		ASSERT_TRUE(pattern_matches(map, len, 1));
		WAIT_UNTIL(!file->held);
	}
}

TEST_F(mapped, small_messages_keep_their_order_behind_a_late_page)
{
	struct fusefile *file;
	char *map;

	START_FILE(file, map);
	node_pair(TARGET, ORIGIN);
	get_stuck(TARGET, ORIGIN, file, map, SMALL);
	post_recv(TARGET, NULL, 0, CTX(1));
	ASSERT_EQ(0, fi_inject(ORIGIN->ep, NULL, 0, ORIGIN->peer));
	/* Before any statistic, whose reading takes receives out of the ring. */
	expect_no_completion(TARGET->rx_cq);
	WAIT_UNTIL(node_stat(TARGET, "received") == 1);
	expect_no_completion(TARGET->rx_cq);

	file->hold = false;
	expect_done(TARGET->rx_cq, map);
	expect_done(TARGET->rx_cq, CTX(1));
}

/* The send has ended for its sender, so only the target can hold the fence. */
TEST_F(mapped, fence_waits_for_a_message_behind_a_late_page)
{
	uint64_t one = 1, *flag;
	struct rma_op write = WRITE_OP(&one, sizeof(one), 0);
	struct fusefile *file;
	char *map;

	START_FILE(file, map);
	ORIGIN->hints->caps |= FI_FENCE;
	node_pair(TARGET, ORIGIN);
	flag = region_alloc(TARGET, sizeof(*flag));
	*flag = 0;
	get_stuck(TARGET, ORIGIN, file, map, SMALL);
	write.flags = FI_FENCE;
	rma_post(ORIGIN, write, flag);
	sleep_ms(2 * quiet_ms());
	EXPECT_EQ(0, *flag);

	file->hold = false;
	expect_done(TARGET->rx_cq, map);
	expect_done(ORIGIN->tx_cq, map);
	expect_done(ORIGIN->tx_cq, flag);
	EXPECT_EQ(1, *flag);
}

TEST_F(mapped, region_closes_while_a_write_waits)
{
	struct fusefile *file;
	struct fid_mr *mr;
	char *map;

	START_FILE(file, map);
	file->hold = true;
	node_pair(TARGET, ORIGIN);
	mr = region_open(TARGET, map, FUSEFILE_SIZE, REMOTE_ACCESS, KEY);
	rma_post(ORIGIN, WRITE_OP(pattern_alloc(LARGE, 1), LARGE, 0), NULL);
	WAIT_UNTIL(file->held);
	region_close(mr);
	file->hold = false;
	expect_error(ORIGIN->tx_cq, NULL, FI_EKEYREJECTED);
	ASSERT_TRUE(all_bytes_are(map, LARGE, 0));
	expect_transfer(ORIGIN, TARGET, SMALL);
}

TEST_F(mapped, waiting_on_a_peer_takes_half_the_lock_limit)
{
	const size_t len = 512 * KiB;
	const int writes = 12;
	struct fusefile *file;
	char *map, *out[writes];

	START_FILE(file, map);
	become_nobody();
	/* Beforehand, since nothing is pinned while mmap() has the mmap lock. */
	for (int i = 0; i < writes; i++)
		out[i] = pattern_alloc(len, 1);
	file->hold = true;
	ORIGIN->hints->tx_attr->msg_order = FI_ORDER_WAW;
	node_pair(TARGET, ORIGIN);
	region_open(TARGET, map, FUSEFILE_SIZE, REMOTE_ACCESS, KEY);
	/* The small write waits for its page, and the others wait behind it. */
	rma_post(ORIGIN, WRITE_OP(&file, sizeof(file), 0), NULL);
	for (int i = 0; i < writes; i++)
		rma_post(ORIGIN, WRITE_OP(out[i], len, 0), NULL);
	WAIT_UNTIL(file->held && pinned_bytes(0) >= 4 * MiB);
	sleep_ms(quiet_ms());
	ASSERT_EQ(4 * MiB, pinned_bytes(0));
	check_bystanders(variant->type);

	file->hold = false;
	for (int i = 0; i <= writes; i++)
		expect_done(ORIGIN->tx_cq, NULL);
	ASSERT_TRUE(pattern_matches(map, len, 1));
}

TEST_F(mapped, close_does_not_wait_and_frees_the_worker)
{
	struct fusefile *file;
	int users;
	char *map;

	START_FILE(file, map);
	users = module_users();
	node_pair(TARGET, ORIGIN);
	get_stuck(TARGET, ORIGIN, file, map, LARGE);
	node_close(TARGET);
	expect_error(ORIGIN->tx_cq, map, ANY_ERROR);
	node_close(ORIGIN);
	WAIT_UNTIL(module_users() <= users);
	ASSERT_GT(file->held, 0);

	file->hold = false;
	ASSERT_TRUE(all_bytes_are(map, LARGE, 0));
}

TEST_F(mapped, killed_owner_leaves_nothing_behind)
{
	struct fusefile *file;
	struct child child;
	int users;
	char *map;

	START_FILE(file, map);
	users = module_users();
	if (child_fork(&child)) {
		node_pair(TARGET, ORIGIN);
		get_stuck(TARGET, ORIGIN, file, map, SMALL);
		child_barrier(&child);
		pause();
	}
	child_barrier(&child);
	child_kill(&child);
	WAIT_UNTIL(module_users() <= users);
	ASSERT_GT(file->held, 0);
}

TEST_F(mapped, one_user_cannot_take_anothers_workers)
{
	struct fusefile *file;
	struct child child;
	char *map;

	START_FILE(file, map);
	if (child_fork(&child)) {
		become_nobody();
		for (int i = 0; i < FAULT_WORKERS; i++) {
			node_init(TARGET, variant->type, FI_MSG);
			node_init(ORIGIN, variant->type, FI_MSG);
			node_pair(TARGET, ORIGIN);
			get_stuck(TARGET, ORIGIN, file, map + i * 256 * KiB,
				  SMALL);
		}
		child_barrier(&child);
		pause();
	}
	child_barrier(&child);
	check_bystanders(variant->type);
	child_kill(&child);
}

TEST_F_IF(uses_device(), mapped, device_removal_does_not_wait)
{
	struct fusefile *file;
	char *map;

	START_FILE(file, map);
	scratch_link_add();
	TARGET->host = SCRATCH_ADDR;
	ORIGIN->host = SCRATCH_ADDR;
	node_pair(TARGET, ORIGIN);
	get_stuck(TARGET, ORIGIN, file, map, LARGE);
	scratch_link_delete();
	expect_error(TARGET->rx_cq, map, ANY_ERROR);
	expect_error(ORIGIN->tx_cq, map, ANY_ERROR);
	ASSERT_EQ(0, pinned_bytes(0));
	node_close(ORIGIN);
}

TEST_HARNESS_MAIN

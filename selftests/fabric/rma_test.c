// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Remote reads and writes: data, completions, counters and order. */
#include <sys/mman.h>

#include "pair.h"
#include "region.h"

#define CQ_DATA 0x0123456789abcdefULL

RMA_FIXTURE_BOTH(rma);

TEST_F(rma, every_size_lands_exactly)
{
	static const size_t sizes[] = {
		0,	  1,	    4 * KiB,	  8 * KiB - 1, 8 * KiB + 1,
		16 * KiB, 64 * KiB, 16 * KiB + 1, MiB + 1,     4 * MiB + 5,
	};
	char *buf, *local = buffer_alloc(5 * MiB);

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, 5 * MiB);
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t len = sizes[i], at = 1 + 409 * i, from = 4095 - 7 * i;

		memset(buf, 0, at + len + 1);
		pattern_fill(local + from, len, i);
		expect_rma(ORIGIN, WRITE_OP(local + from, len, at));
		ASSERT_TRUE(pattern_matches(buf + at, len, i));
		ASSERT_TRUE(all_bytes_are(buf, at, 0));
		ASSERT_EQ(0, buf[at + len]);

		memset(local, 0, from + len + 1);
		expect_rma(ORIGIN, READ_OP(local + from, len, at));
		ASSERT_TRUE(pattern_matches(local + from, len, i));
		ASSERT_TRUE(all_bytes_are(local, from, 0));
		ASSERT_EQ(0, local[from + len]);
	}
	ASSERT_EQ(2 * ARRAY_SIZE(sizes), node_stat(ORIGIN, "rma"));
	ASSERT_EQ(2 * ARRAY_SIZE(sizes),
		  node_stat(TARGET, "rma-served") +
			  node_stat(ORIGIN, "rma-direct"));
	ASSERT_EQ(pins_regions(), !!node_stat(ORIGIN, "rma-direct"));
}

TEST_F(rma, only_the_origin_sees_a_completion)
{
	char out[SMALL] = "there", in[SMALL] = {};

	node_pair(TARGET, ORIGIN);
	region_alloc(TARGET, SMALL);
	ASSERT_EQ(0, fi_write(ORIGIN->ep, out, SMALL, NULL, ORIGIN->peer, 0,
			      KEY, CTX(1)));
	ASSERT_EQ(FI_RMA | FI_WRITE, expect_done(ORIGIN->tx_cq, CTX(1)).flags);
	ASSERT_EQ(0, fi_read(ORIGIN->ep, in, SMALL, NULL, ORIGIN->peer, 0, KEY,
			     CTX(2)));
	ASSERT_EQ(FI_RMA | FI_READ, expect_done(ORIGIN->tx_cq, CTX(2)).flags);
	ASSERT_STREQ(out, in);
	expect_no_completion(TARGET->rx_cq);
	expect_no_completion(TARGET->tx_cq);
}

TEST_F(rma, large_transfers_are_not_copied)
{
	char *buf;

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, MiB);
	expect_write(ORIGIN, 0, buf, MiB);
	ASSERT_EQ(MiB, node_stat(ORIGIN, "zero-copy-bytes"));
	expect_read(ORIGIN, 0, buf, MiB);
	ASSERT_EQ((2 - node_stat(ORIGIN, "rma-direct")) * MiB,
		  node_stat(TARGET, "zero-copy-bytes"));
	ASSERT_EQ(2 * MiB, node_stat(ORIGIN, "zero-copy-bytes"));
}

/* Ten units, cut differently at each end, and spread over two regions. */
static void check_vectors(struct node *origin, char *one, char *two,
			  size_t unit)
{
	char *local = pattern_alloc(10 * unit, unit);
	const struct iovec iov[] = {
		{ local, unit },
		{ local + unit, 0 },
		{ local + unit, 6 * unit },
		{ local + 7 * unit, 3 * unit },
	};
	const struct fi_rma_iov remote[] = {
		{ 5 * unit, 2 * unit, KEY },
		{ 1, 5 * unit, KEY + 1 },
		{ 0, 3 * unit, KEY },
	};
	const struct fi_msg_rma msg = {
		.msg_iov = iov,
		.iov_count = 4,
		.addr = origin->peer,
		.rma_iov = remote,
		.rma_iov_count = 3,
		.context = local,
	};

	CHECK_EQ(0, fi_writemsg(origin->ep, &msg, 0));
	expect_done(origin->tx_cq, local);
	CHECK(!memcmp(one + 5 * unit, local, 2 * unit));
	CHECK(!memcmp(two + 1, local + 2 * unit, 5 * unit));
	CHECK(!memcmp(one, local + 7 * unit, 3 * unit));

	memset(local, 0, 10 * unit);
	CHECK_EQ(0, fi_readmsg(origin->ep, &msg, 0));
	expect_done(origin->tx_cq, local);
	CHECK(pattern_matches(local, 10 * unit, unit));

	CHECK_EQ(0, fi_writev(origin->ep, iov, NULL, 4, origin->peer, 0, KEY,
			      local));
	expect_done(origin->tx_cq, local);
	CHECK(pattern_matches(one, 10 * unit, unit));

	memset(local, 0, 10 * unit);
	CHECK_EQ(0, fi_readv(origin->ep, iov, NULL, 4, origin->peer, 0, KEY,
			     local));
	expect_done(origin->tx_cq, local);
	CHECK(pattern_matches(local, 10 * unit, unit));
}

TEST_F(rma, vectors)
{
	char *one, *two = buffer_alloc(MiB);

	node_pair(TARGET, ORIGIN);
	one = region_alloc(TARGET, MiB);
	region_open(TARGET, two, MiB, REMOTE_ACCESS, KEY + 1);
	check_vectors(ORIGIN, one, two, 3);
	check_vectors(ORIGIN, one, two, 1201);
	check_vectors(ORIGIN, one, two, 30011);
}

TEST_F(rma, one_bad_range_spoils_a_vector)
{
	const struct iovec iov = { pattern_alloc(2 * SMALL, 1), 2 * SMALL };
	const struct fi_rma_iov remote[] = {
		{ 0, SMALL, KEY },
		{ 1, SMALL, KEY },
	};
	struct fi_msg_rma msg = {
		.msg_iov = &iov,
		.iov_count = 1,
		.rma_iov = remote,
		.rma_iov_count = 2,
	};
	char *buf;

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, SMALL);
	msg.addr = ORIGIN->peer;
	ASSERT_EQ(0, fi_writemsg(ORIGIN->ep, &msg, 0));
	expect_error(ORIGIN->tx_cq, NULL, FI_EACCES);
	ASSERT_TRUE(all_bytes_are(buf, SMALL, 0));
	expect_write(ORIGIN, 0, buf, SMALL);
}

TEST_F(rma, inject_frees_the_buffer_and_only_counts)
{
	struct fid_cntr *cntr = node_add_cntr(ORIGIN, FI_WRITE);
	size_t len = ORIGIN->info->tx_attr->inject_size;
	char *buf, *out = pattern_alloc(len + 1, 1);

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, len + 1);
	ASSERT_EQ(-FI_EMSGSIZE, fi_inject_write(ORIGIN->ep, out, len + 1,
						ORIGIN->peer, 0, KEY));
	ASSERT_EQ(0,
		  fi_inject_write(ORIGIN->ep, out, len, ORIGIN->peer, 0, KEY));
	memset(out, 0, len);
	cntr_await(cntr, 1);
	ASSERT_TRUE(pattern_matches(buf, len, 1));
	expect_no_completion(ORIGIN->tx_cq);
}

static void expect_cq_data(struct node *target, size_t len, uint64_t data)
{
	struct fi_cq_err_entry entry = cq_expect(target->rx_cq, NULL, 0);

	CHECK_EQ(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.flags);
	CHECK_EQ(len, entry.len);
	CHECK_EQ(data, entry.data);
}

TEST_F(rma, cq_data_follows_the_bytes_and_takes_no_receive)
{
	static const size_t sizes[] = { 0, SMALL, LARGE };
	char *buf, *out = buffer_alloc(LARGE), in[SMALL];

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, LARGE);
	post_recv(TARGET, in, SMALL, CTX(1));
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		pattern_fill(out, sizes[i], i);
		ASSERT_EQ(0,
			  fi_writedata(ORIGIN->ep, out, sizes[i], NULL,
				       CQ_DATA + i, ORIGIN->peer, 0, KEY, out));
		expect_cq_data(TARGET, sizes[i], CQ_DATA + i);
		ASSERT_TRUE(pattern_matches(buf, sizes[i], i));
		expect_done(ORIGIN->tx_cq, out);
	}
	ASSERT_EQ(0, fi_inject_writedata(ORIGIN->ep, "brief", 6, 7,
					 ORIGIN->peer, 0, KEY));
	expect_cq_data(TARGET, 6, 7);
	ASSERT_STREQ("brief", buf);

	/* A write that fails tells the target nothing. */
	ASSERT_EQ(0, fi_writedata(ORIGIN->ep, out, SMALL, NULL, 8, ORIGIN->peer,
				  LARGE, KEY, out));
	expect_error(ORIGIN->tx_cq, out, FI_EACCES);
	post_send(ORIGIN, out, SMALL, out);
	expect_done(TARGET->rx_cq, CTX(1));
}

TEST_F(rma, cq_data_waits_for_room)
{
	const int writes = 200;

	TARGET->rx_attr.size = 8;
	node_pair(TARGET, ORIGIN);
	/* Writes that had to wait for the page could overtake each other. */
	memset(region_alloc(TARGET, SMALL), 0, SMALL);
	for (int i = 0; i < writes; i++)
		ASSERT_EQ(0, fi_inject_writedata(ORIGIN->ep, &i, sizeof(i), i,
						 ORIGIN->peer, 0, KEY));
	WAIT_UNTIL(node_stat(TARGET, "rma-served") > 8);
	for (int i = 0; i < writes; i++)
		expect_cq_data(TARGET, sizeof(i), i);
	WAIT_UNTIL(node_stat(ORIGIN, "rma") == writes);
}

TEST_F(rma, each_counter_has_its_role)
{
	struct fid_cntr *reads, *writes, *sends, *were_read, *were_written;
	char *buf;

	TARGET->hints->caps |= FI_RMA_EVENT;
	reads = node_add_cntr(ORIGIN, FI_READ);
	writes = node_add_cntr(ORIGIN, FI_WRITE);
	sends = node_add_cntr(ORIGIN, FI_SEND);
	were_read = node_add_cntr(TARGET, FI_REMOTE_READ);
	were_written = node_add_cntr(TARGET, FI_REMOTE_WRITE);
	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, 3 * MiB);

	expect_write(ORIGIN, 0, buf, SMALL);
	expect_write(ORIGIN, 0, buf, 3 * MiB);
	expect_write(ORIGIN, 0, buf, 0);
	expect_read(ORIGIN, 0, buf, SMALL);
	expect_read(ORIGIN, 0, buf, LARGE);
	cntr_await(writes, 3);
	cntr_await(were_written, 3);
	cntr_await(reads, 2);
	cntr_await(were_read, 2);
	ASSERT_EQ(0, fi_cntr_read(sends));

	ASSERT_EQ(FI_EACCES, rma_run(ORIGIN, WRITE_OP(buf, 1, 3 * MiB)));
	WAIT_UNTIL(fi_cntr_readerr(writes) == 1);
	ASSERT_EQ(3, fi_cntr_read(writes));
	ASSERT_EQ(3, fi_cntr_read(were_written));
	ASSERT_EQ(0, fi_cntr_readerr(were_written));
}

TEST_F(rma, selective_cq_still_gets_errors)
{
	struct fid_cntr *cntr = node_add_cntr(ORIGIN, FI_READ | FI_WRITE);
	char out[SMALL] = {}, in[SMALL];

	ORIGIN->tx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(TARGET, ORIGIN);
	region_alloc(TARGET, SMALL);
	rma_post(ORIGIN, WRITE_OP(out, SMALL, 0), CTX(1));
	rma_post(ORIGIN, READ_OP(in, SMALL, 0), CTX(2));
	cntr_await(cntr, 2);
	rma_post(ORIGIN, READ_OP(in, SMALL, 1), CTX(3));
	expect_error(ORIGIN->tx_cq, CTX(3), FI_EACCES);
	expect_rma(ORIGIN, READ_OP(in, SMALL, 0));
}

TEST_F(rma, every_completion_level_means_the_bytes_are_there)
{
	static const uint64_t levels[] = {
		FI_INJECT_COMPLETE,
		FI_TRANSMIT_COMPLETE,
		FI_DELIVERY_COMPLETE,
	};
	char *buf, *out = buffer_alloc(LARGE);

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, LARGE);
	for (int i = 0; i < 2 * ARRAY_SIZE(levels); i++) {
		struct rma_op op = WRITE_OP(out, i % 2 ? LARGE : SMALL, 0);

		/* The target must first wait for its pages, unless it has pinned them. */
		if (!pins_regions())
			ASSERT_EQ(0, madvise(buf, LARGE, MADV_DONTNEED));
		pattern_fill(out, op.len, i);
		op.flags = levels[i / 2];
		expect_rma(ORIGIN, op);
		ASSERT_TRUE(pattern_matches(buf, op.len, i));
	}
}

static void drain(struct node *node, int count)
{
	while (count--)
		CHECK_EQ(0, cq_next(node->tx_cq).err);
}

/*
 * Each small operation would overtake the large one before it, which has pages
 * to wait for, unless @flags or the endpoint's order holds it back.
 */
static void check_order(struct node *target, struct node *origin,
			uint64_t flags)
{
	const size_t len = 3 * MiB, last = len - sizeof(uint64_t);
	char *buf = region_alloc(target, len), *in = buffer_alloc(len);
	char *out = memset(buffer_alloc(len), 1, len);
	uint64_t word = 0, twos = 0x0202020202020202, add = 1;
	const struct rma_op ops[] = {
		WRITE_OP(out, len, 0), READ_OP(&word, 8, last),
		READ_OP(in, len, 0),   WRITE_OP(&twos, 8, last - 8),
		WRITE_OP(out, MiB, 0), WRITE_OP(&twos, 8, MiB - 8),
		WRITE_OP(out, 8, 8),   ADD_OP(&add, MiB - 8),
	};

	for (int i = 0; i < ARRAY_SIZE(ops); i++) {
		struct rma_op op = ops[i];

		op.flags = flags;
		rma_post(origin, op, NULL);
	}
	drain(origin, ARRAY_SIZE(ops));
	CHECK(all_bytes_are(&word, 8, 1));
	CHECK(all_bytes_are(in, len, 1));
	CHECK(all_bytes_are(buf + last - 8, 8, 2));
	CHECK_EQ(twos, add);
	CHECK_EQ(twos + 1, *(uint64_t *)(buf + MiB - 8));
}

static void check_send_after_write(struct node *target, struct node *origin,
				   uint64_t flags)
{
	const size_t len = 3 * MiB;
	char *buf = region_alloc(target, len), note = 0;

	post_recv(target, &note, 1, CTX(1));
	rma_post(origin, WRITE_OP(pattern_alloc(len, 1), len, 0), NULL);
	CHECK_EQ(0, send_flags(origin, "!", 1, NULL, flags));
	cq_expect(target->rx_cq, CTX(1), 0);
	CHECK(pins_regions() || node_stat(target, "rma-served") == 1);
	CHECK(pattern_matches(buf, len, 1));
	drain(origin, 2);
}

static void ask_for_order(struct node *node, uint64_t order)
{
	node->hints->tx_attr->msg_order = order;
	node->hints->rx_attr->msg_order = order;
}

TEST_F(rma, advertised_order_holds_for_any_size)
{
	const uint64_t order = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR |
			       FI_ORDER_WAW;

	ask_for_order(TARGET, order);
	ask_for_order(ORIGIN, order);
	node_pair(TARGET, ORIGIN);
	ASSERT_GE(ORIGIN->info->ep_attr->max_order_raw_size, 3 * MiB);
	ASSERT_GE(ORIGIN->info->ep_attr->max_order_war_size, 3 * MiB);
	ASSERT_GE(ORIGIN->info->ep_attr->max_order_waw_size, 3 * MiB);
	check_order(TARGET, ORIGIN, 0);
}

TEST_F(rma, advertised_order_puts_a_send_after_a_write)
{
	ask_for_order(TARGET, FI_ORDER_SAW);
	ask_for_order(ORIGIN, FI_ORDER_SAW);
	node_pair(TARGET, ORIGIN);
	check_send_after_write(TARGET, ORIGIN, 0);
}

TEST_F(rma, fence_orders_rma)
{
	ORIGIN->hints->caps |= FI_FENCE;
	node_pair(TARGET, ORIGIN);
	check_order(TARGET, ORIGIN, FI_FENCE);
}

TEST_F(rma, fence_orders_a_send)
{
	ORIGIN->hints->caps |= FI_FENCE;
	node_pair(TARGET, ORIGIN);
	check_send_after_write(TARGET, ORIGIN, FI_FENCE);
}

TEST_F(rma, fence_holds_later_operations_until_earlier_ones_end)
{
	char *buf, *message = pattern_alloc(LARGE, 1), one = 1;
	struct rma_op fenced = WRITE_OP(&one, 1, 0);

	ORIGIN->hints->caps |= FI_FENCE;
	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, 2);
	fenced.flags = FI_FENCE;
	ASSERT_EQ(0, send_flags(ORIGIN, message, LARGE, CTX(1),
				FI_MATCH_COMPLETE));
	rma_post(ORIGIN, fenced, NULL);
	rma_post(ORIGIN, WRITE_OP(&one, 1, 1), NULL);
	WAIT_UNTIL(node_stat(TARGET, "held") == 1);
	expect_no_completion(ORIGIN->tx_cq);
	ASSERT_TRUE(all_bytes_are(buf, 2, 0));

	post_recv(TARGET, buffer_alloc(LARGE), LARGE, NULL);
	expect_done(ORIGIN->tx_cq, CTX(1));
	drain(ORIGIN, 2);
	ASSERT_TRUE(all_bytes_are(buf, 2, 1));

	/*
	 * A failure ends an operation just as well. A device's refusal of a long write
	 * can be overtaken by the disconnect, which would leave it in doubt.
	 */
	rma_post(ORIGIN, WRITE_OP(message, pins_regions() ? 3 : LARGE, 0),
		 CTX(2));
	rma_post(ORIGIN, fenced, CTX(3));
	expect_error(ORIGIN->tx_cq, CTX(2), FI_EACCES);
	expect_done(ORIGIN->tx_cq, CTX(3));
}

TEST_F(rma, many_in_flight_both_ways)
{
	const size_t slot = 20 * KiB, count = scaled(160), len = count * slot;
	char *remote[2], *local[2];
	struct node *nodes[] = { ORIGIN, TARGET };

	node_pair(TARGET, ORIGIN);
	for (int n = 0; n < 2; n++) {
		remote[n] = region_alloc(nodes[!n], len);
		local[n] = pattern_alloc(len, n);
		pattern_fill(remote[n], len, 2 + n);
	}
	for (size_t i = 0; i < 2 * count; i++) {
		size_t at = i / 2 * slot, part = i % 3 ? slot : SMALL;
		char *buf = local[i % 2] + at;

		rma_post(nodes[i % 2],
			 i / 2 % 2 ? READ_OP(buf, part, at) :
				     WRITE_OP(buf, part, at),
			 NULL);
	}
	drain(ORIGIN, count);
	drain(TARGET, count);
	for (size_t i = 0; i < 2 * count; i++)
		ASSERT_EQ(0, memcmp(local[i % 2] + i / 2 * slot,
				    remote[i % 2] + i / 2 * slot,
				    i % 3 ? slot : SMALL));
}

TEST_F(rma, bad_local_buffer_fails_only_its_operation)
{
	const size_t mapped = (LARGE / getpagesize() + 1) * getpagesize();
	char *buf, *local = buffer_alloc(mapped);

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, 2 * LARGE);
	for (int i = 0; i < 2; i++) {
		size_t len = i ? LARGE : SMALL;
		char *astray = local + mapped - len / 2;

		ASSERT_EQ(EFAULT, rma_run(ORIGIN, WRITE_OP(astray, len, 0)));
		ASSERT_EQ(EFAULT, rma_run(ORIGIN, READ_OP(astray, len, 0)));
	}
	ASSERT_EQ(0, mprotect(local, LARGE, PROT_READ));
	ASSERT_EQ(EFAULT, rma_run(ORIGIN, READ_OP(local, LARGE, 0)));
	expect_rma(ORIGIN, WRITE_OP(local, LARGE, 0));
	expect_write(ORIGIN, 0, buf, LARGE);
}

/* Forks a target with @len untouched bytes, which exits after one barrier. */
static void fork_target(struct child *child, struct node *target,
			struct node *origin, size_t len, uint64_t first_word)
{
	uint64_t *words;

	if (!child_fork(child)) {
		node_join(origin, child);
		return;
	}
	words = region_alloc(target, len);
	node_join(target, child);
	child_barrier(child);
	CHECK_EQ(first_word, words[0]);
	child_exit();
}

TEST_F(rma, stopped_target_still_serves)
{
	char *out = pattern_alloc(3 * MiB, 1), *in = buffer_alloc(3 * MiB);
	uint64_t forty = 40, word = 2;
	struct child child;

	fork_target(&child, TARGET, ORIGIN, 4 * MiB, 42);
	child_stop(&child);
	expect_rma(ORIGIN, WRITE_OP(&forty, sizeof(forty), 0));
	expect_rma(ORIGIN, ADD_OP(&word, 0));
	ASSERT_EQ(40, word);
	expect_rma(ORIGIN, READ_OP(&word, sizeof(word), 0));
	ASSERT_EQ(42, word);
	expect_rma(ORIGIN, WRITE_OP(out, 3 * MiB, MiB));
	expect_rma(ORIGIN, READ_OP(in, 3 * MiB, MiB));
	ASSERT_TRUE(pattern_matches(in, 3 * MiB, 1));

	ASSERT_EQ('T', process_state(child.pid));
	child_resume(&child);
	child_barrier(&child);
	child_reap(&child);
}

TEST_F(rma, killed_target_ends_every_operation)
{
	const size_t len = 4 * MiB;
	char *local = pattern_alloc(len, 1);
	bool ended[16] = {};
	struct child child;
	int failed = 0;

	fork_target(&child, TARGET, ORIGIN, len, 0);
	expect_rma(ORIGIN, WRITE_OP(local, SMALL, 0));
	for (int i = 0; i < ARRAY_SIZE(ended); i++)
		rma_post(ORIGIN,
			 i % 2 ? READ_OP(local, len, 0) :
				 WRITE_OP(local, len, 0),
			 &ended[i]);
	child_kill(&child);
	for (int i = 0; i < ARRAY_SIZE(ended); i++) {
		struct fi_cq_err_entry entry = cq_next(ORIGIN->tx_cq);

		ASSERT_FALSE(*(bool *)entry.op_context);
		*(bool *)entry.op_context = true;
		failed += !!entry.err;
	}
	ASSERT_GT(failed, 0);
	expect_no_completion(ORIGIN->tx_cq);

	/* No chunk is left in use: dropping the pages empties the cache. */
	buffer_free(local, len);
	WAIT_UNTIL(!pinned_bytes(0));
}

TEST_HARNESS_MAIN

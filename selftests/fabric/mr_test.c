// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Regions: keys, ranges, rights, counters, and who may reach them. */
#include <sys/mman.h>

#include "pair.h"
#include "region.h"

#define FILLER 0x5a

RMA_FIXTURE_BOTH(mr);

/* Each way in which an operation can reach a region. */
static const struct rma_op shapes[] = {
	{ .kind = RMA_WRITE, .len = 64 },    { .kind = RMA_READ, .len = 64 },
	{ .kind = RMA_WRITE, .len = LARGE }, { .kind = RMA_READ, .len = LARGE },
	{ .kind = RMA_FETCH_ADD, .len = 8 },
};

#define SHAPES ARRAY_SIZE(shapes)

static int run_shape(struct node *node, int shape, uint64_t addr, uint64_t key)
{
	struct rma_op op = shapes[shape];
	int err;

	op.buf = pattern_alloc(op.len, 1);
	op.addr = addr;
	op.key = key;
	err = rma_run(node, op);
	/* A refusal must not leak the target's bytes either. */
	CHECK(!err || err == FI_EREMOTEIO ||
	      pattern_matches(op.buf, op.len, 1));
	buffer_free(op.buf, op.len);
	return err;
}

static void check_shapes(struct node *node, uint64_t addr, uint64_t key,
			 int err)
{
	for (int i = 0; i < SHAPES; i++)
		CHECK_EQ(err, run_shape(node, i, addr, key));
}

#define expect_shapes(...) TRACED(check_shapes(__VA_ARGS__))

static char *filler_alloc(size_t len)
{
	return memset(buffer_alloc(len), FILLER, len);
}

TEST_F(mr, keys_are_the_programs_own)
{
	static const uint64_t keys[] = { 0, 1, 1ULL << 32, UINT64_MAX - 1 };
	uint64_t words[ARRAY_SIZE(keys)] = {}, value;
	struct rma_op op = WRITE_OP(&value, sizeof(value), 0);

	node_pair(TARGET, ORIGIN);
	for (int i = 0; i < ARRAY_SIZE(keys); i++)
		ASSERT_EQ(keys[i],
			  fi_mr_key(region_open(TARGET, &words[i], op.len,
						REMOTE_ACCESS, keys[i])));
	for (int i = 0; i < ARRAY_SIZE(keys); i++) {
		value = 100 + i;
		op.key = keys[i];
		expect_rma(ORIGIN, op);
	}
	for (int i = 0; i < ARRAY_SIZE(keys); i++)
		ASSERT_EQ(100 + i, words[i]);
}

TEST_F(mr, key_is_taken_until_close)
{
	char first[SMALL] = {}, second[SMALL];
	struct fid_mr *mr, *twin;

	node_pair(TARGET, ORIGIN);
	mr = region_open(TARGET, first, SMALL, REMOTE_ACCESS, KEY);
	ASSERT_EQ(-FI_ENOKEY, fi_mr_reg(TARGET->domain, second, SMALL,
					REMOTE_ACCESS, 0, KEY, 0, &twin, NULL));
	region_close(mr);
	region_open(TARGET, second, SMALL, REMOTE_ACCESS, KEY);
	expect_write(ORIGIN, 0, second, SMALL);
	ASSERT_TRUE(all_bytes_are(first, SMALL, 0));
}

TEST_F(mr, basic_mode_has_addresses_and_provider_keys)
{
	char *buf = buffer_alloc(LARGE), *out = pattern_alloc(LARGE, 1);
	struct rma_op op = WRITE_OP(out, LARGE, (uintptr_t)buf);
	struct fid_mr *other;

	TARGET->hints->domain_attr->mr_mode = FI_MR_BASIC;
	ORIGIN->hints->domain_attr->mr_mode = FI_MR_BASIC;
	node_pair(TARGET, ORIGIN);
	ASSERT_EQ(FI_MR_BASIC, TARGET->info->domain_attr->mr_mode);

	other = region_open(TARGET, out, LARGE, REMOTE_ACCESS, KEY);
	op.key = fi_mr_key(region_open(TARGET, buf, LARGE, REMOTE_ACCESS, KEY));
	ASSERT_NE(fi_mr_key(other), op.key);
	expect_rma(ORIGIN, op);
	ASSERT_TRUE(pattern_matches(buf, LARGE, 1));
	expect_shapes(ORIGIN, 0, op.key, FI_EACCES);
	expect_shapes(ORIGIN, op.addr - 8, op.key, FI_EACCES);
}

TEST_F(mr, provider_keys_vary_in_every_bit)
{
	uint64_t ones = 0, zeros = 0, word = 0;

	TARGET->hints->domain_attr->mr_mode = FI_MR_BASIC;
	node_open(TARGET);
	ASSERT_EQ(sizeof(ones), TARGET->info->domain_attr->mr_key_size);
	for (int i = 0; i < 64; i++) {
		struct fid_mr *mr = region_open(TARGET, &word, sizeof(word),
						REMOTE_ACCESS, KEY);

		ones |= fi_mr_key(mr);
		zeros |= ~fi_mr_key(mr);
		region_close(mr);
	}
	ASSERT_EQ(UINT64_MAX, ones & zeros);
}

TEST_F(mr, vector_is_seen_end_to_end)
{
	const size_t len = 2 * LARGE + 7, gap = 3;
	char *buf = filler_alloc(len + 2 * gap), *out = pattern_alloc(len, 1);
	char *in = buffer_alloc(len);
	const struct iovec iov[] = {
		{ buf + LARGE + 7 + 2 * gap, LARGE },
		{ buf, 0 },
		{ buf + LARGE + gap, 7 },
		{ buf, LARGE },
	};
	struct fid_mr *mr;

	node_pair(TARGET, ORIGIN);
	ASSERT_EQ(0, fi_mr_regv(TARGET->domain, iov, 4, REMOTE_ACCESS, 0, KEY,
				0, &mr, NULL));
	expect_rma(ORIGIN, WRITE_OP(out, len, 0));
	ASSERT_EQ(0, memcmp(iov[0].iov_base, out, LARGE));
	ASSERT_EQ(0, memcmp(iov[2].iov_base, out + LARGE, 7));
	ASSERT_EQ(0, memcmp(iov[3].iov_base, out + LARGE + 7, LARGE));
	ASSERT_TRUE(all_bytes_are(buf + LARGE, gap, FILLER));
	ASSERT_TRUE(all_bytes_are(buf + LARGE + gap + 7, gap, FILLER));

	expect_rma(ORIGIN, READ_OP(in, SMALL, LARGE - 10));
	ASSERT_EQ(0, memcmp(in, out + LARGE - 10, SMALL));
	expect_rma(ORIGIN, READ_OP(in, len, 0));
	ASSERT_TRUE(pattern_matches(in, len, 1));
	ASSERT_EQ(0, fi_close(&mr->fid));
}

/* Any work in proportion to the size would show in the page tables. */
TEST_F(mr, registering_64_gib_touches_nothing)
{
	char *buf = buffer_alloc(64 * GiB);
	long long tables;

	node_pair(TARGET, ORIGIN);
	tables = proc_status(0, "VmPTE");
	region_open(TARGET, buf, 64 * GiB, REMOTE_ACCESS, KEY);
	ASSERT_LE(proc_status(0, "VmPTE"), tables + 16);
	ASSERT_EQ(0, pinned_bytes(0));
	ASSERT_EQ(0, domain_stats(TARGET).pinned_total);
	expect_write(ORIGIN, 64 * GiB - LARGE, buf + 64 * GiB - LARGE, LARGE);
}

TEST_F(mr, whole_address_space_ends_at_the_kernel)
{
	char *heap = buffer_alloc(LARGE), stack[SMALL];

	node_pair(TARGET, ORIGIN);
	region_open(TARGET, NULL, UINT64_MAX, REMOTE_ACCESS, KEY);
	expect_shapes(ORIGIN, 0, KEY, FI_EREMOTEIO);
	expect_shapes(ORIGIN, 1ULL << 62, KEY, FI_EREMOTEIO);
	expect_shapes(ORIGIN, 0xffffffff81000000, KEY, FI_EREMOTEIO);
	expect_write(ORIGIN, (uintptr_t)heap, heap, LARGE);
	expect_read(ORIGIN, (uintptr_t)stack, stack, SMALL);
}

TEST_F(mr, keeps_its_domain_busy)
{
	struct fid_domain *domain;
	struct fid_mr *mr;
	char buf[SMALL];

	node_open(TARGET);
	ASSERT_EQ(0, fi_domain(TARGET->fabric, TARGET->info, &domain, NULL));
	ASSERT_EQ(0, fi_mr_reg(domain, buf, SMALL, REMOTE_ACCESS, 0, KEY, 0,
			       &mr, NULL));
	ASSERT_EQ(-FI_EBUSY, fi_close(&domain->fid));
	ASSERT_EQ(0, fi_close(&mr->fid));
	ASSERT_EQ(0, fi_close(&domain->fid));
}

TEST_F(mr, counter_counts_its_own_writes)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *cntr;
	struct fid_mr *mr;

	TARGET->hints->caps |= FI_RMA_EVENT;
	node_pair(TARGET, ORIGIN);
	mr = region_open(TARGET, buffer_alloc(LARGE), LARGE, REMOTE_ACCESS, 1);
	region_open(TARGET, buffer_alloc(LARGE), LARGE, REMOTE_ACCESS, 2);
	ASSERT_EQ(0, fi_cntr_open(TARGET->domain, &attr, &cntr, NULL));
	ASSERT_EQ(0, fi_mr_bind(mr, &cntr->fid, FI_REMOTE_WRITE));
	ASSERT_EQ(0, fi_mr_enable(mr));

	expect_shapes(ORIGIN, 0, 2, 0);
	expect_shapes(ORIGIN, LARGE, 1, FI_EACCES);
	ASSERT_EQ(0, fi_cntr_read(cntr));
	/* The two writes and the atomic change the region. */
	expect_shapes(ORIGIN, 0, 1, 0);
	cntr_await(cntr, 3);

	ASSERT_EQ(-FI_EBUSY, fi_close(&cntr->fid));
	region_close(mr);
	ASSERT_EQ(0, fi_close(&cntr->fid));
}

TEST_F(mr, wrong_or_closed_key_fails)
{
	char *buf = filler_alloc(LARGE);
	struct fid_mr *mr;

	node_pair(TARGET, ORIGIN);
	mr = region_open(TARGET, buf, LARGE, REMOTE_ACCESS, KEY);
	expect_shapes(ORIGIN, 0, KEY + 1, FI_EKEYREJECTED);
	expect_shapes(ORIGIN, 0, KEY + (1ULL << 32), FI_EKEYREJECTED);
	region_close(mr);
	expect_shapes(ORIGIN, 0, KEY, FI_EKEYREJECTED);

	/* The key of another domain in the same process is no better. */
	region_open(ORIGIN, buf, LARGE, REMOTE_ACCESS, KEY);
	expect_shapes(ORIGIN, 0, KEY, FI_EKEYREJECTED);
	ASSERT_TRUE(all_bytes_are(buf, LARGE, FILLER));
	expect_transfer(ORIGIN, TARGET, SMALL);
}

TEST_F(mr, range_outside_fails)
{
	char *buf = filler_alloc(3 * LARGE);

	node_pair(TARGET, ORIGIN);
	region_open(TARGET, buf + LARGE, LARGE, REMOTE_ACCESS, KEY);
	region_open(TARGET, buf + LARGE, LARGE - 1, REMOTE_ACCESS, KEY + 1);
	for (int i = 0; i < SHAPES; i++) {
		uint64_t last = LARGE - shapes[i].len;

		ASSERT_EQ(FI_EACCES, run_shape(ORIGIN, i, last, KEY + 1));
		ASSERT_EQ(FI_EACCES, run_shape(ORIGIN, i, last + 8, KEY));
		ASSERT_EQ(FI_EACCES, run_shape(ORIGIN, i, -shapes[i].len, KEY));
		ASSERT_EQ(FI_EACCES, run_shape(ORIGIN, i, -8, KEY));
		ASSERT_EQ(FI_EACCES, run_shape(ORIGIN, i, 1ULL << 32, KEY));
	}
	ASSERT_TRUE(all_bytes_are(buf, 3 * LARGE, FILLER));

	for (int i = 0; i < SHAPES; i++)
		ASSERT_EQ(0, run_shape(ORIGIN, i, LARGE - shapes[i].len, KEY));
	ASSERT_TRUE(all_bytes_are(buf, LARGE, FILLER));
	ASSERT_TRUE(all_bytes_are(buf + 2 * LARGE, LARGE, FILLER));
}

/* A fetching atomic needs both rights. */
static void check_only(struct node *node, enum rma_kind allowed, uint64_t key)
{
	for (int i = 0; i < SHAPES; i++)
		CHECK_EQ(shapes[i].kind == allowed ? 0 : FI_EACCES,
			 run_shape(node, i, 0, key));
}

TEST_F(mr, missing_right_fails)
{
	char *buf = filler_alloc(LARGE);

	node_pair(TARGET, ORIGIN);
	region_open(TARGET, buf, LARGE, FI_REMOTE_READ, 1);
	region_open(TARGET, buffer_alloc(LARGE), LARGE, FI_REMOTE_WRITE, 2);
	region_open(TARGET, buf, LARGE, FI_READ | FI_WRITE | FI_RECV, 3);
	check_only(ORIGIN, RMA_READ, 1);
	check_only(ORIGIN, RMA_WRITE, 2);
	for (int i = 0; i < SHAPES; i++)
		ASSERT_NE(0, run_shape(ORIGIN, i, 0, 3));
	ASSERT_TRUE(all_bytes_are(buf, LARGE, FILLER));
}

TEST_F(mr, endpoint_needs_the_right_too)
{
	TARGET->hints->caps |= FI_REMOTE_READ;
	node_pair(TARGET, ORIGIN);
	region_alloc(TARGET, LARGE);
	check_only(ORIGIN, RMA_READ, KEY);
}

/* The first round leaves pins in the cache, which must not hide the change. */
TEST_F(mr, memory_is_judged_at_each_access)
{
	char *buf;

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, LARGE);
	expect_shapes(ORIGIN, 0, KEY, 0);

	memset(buf, FILLER, LARGE);
	ASSERT_EQ(0, mprotect(buf, LARGE, PROT_READ));
	for (int i = 0; i < SHAPES; i++)
		ASSERT_EQ(shapes[i].kind == RMA_READ ? 0 : FI_EREMOTEIO,
			  run_shape(ORIGIN, i, 0, KEY));
	ASSERT_TRUE(all_bytes_are(buf, LARGE, FILLER));

	ASSERT_EQ(0, mprotect(buf, LARGE, PROT_NONE));
	expect_shapes(ORIGIN, 0, KEY, FI_EREMOTEIO);
	ASSERT_EQ(0, mprotect(buf, LARGE, PROT_READ | PROT_WRITE));
	expect_write(ORIGIN, 0, buf, LARGE);
}

TEST_F(mr, unmapped_end_fails_the_whole)
{
	static const size_t lengths[] = { SMALL, LARGE, 3 * MiB };
	const size_t mapped = 3 * MiB;
	char *buf, *local = pattern_alloc(mapped, 1);

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, mapped + 2 * getpagesize());
	ASSERT_EQ(0, munmap(buf + mapped, getpagesize()));
	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i], at = mapped - len + 1;

		ASSERT_EQ(FI_EREMOTEIO,
			  rma_run(ORIGIN, WRITE_OP(local, len, at)));
		ASSERT_EQ(FI_EREMOTEIO,
			  rma_run(ORIGIN, READ_OP(local, len, at)));
	}
	expect_write(ORIGIN, 0, buf, LARGE);
}

/*
 * Closes a region once the first byte of a long write has landed. Returns true
 * if that write then failed, which proves that the close came in its midst.
 */
static bool close_during_write(struct node *target, struct node *origin,
			       char *buf, char *out, size_t len)
{
	struct fid_mr *mr = region_open(target, buf, len, REMOTE_ACCESS, KEY);
	const int64_t start = now_ms();
	const int small_writes = 8;
	bool cut = false;

	rma_post(origin, WRITE_OP(out, len, 0), CTX(1));
	while (!__atomic_load_n(buf, __ATOMIC_RELAXED))
		CHECK(now_ms() - start < patience_ms());
	for (int i = 0; i < small_writes; i++)
		rma_post(origin, WRITE_OP(out, SMALL, len - SMALL), CTX(2));
	region_close(mr);
	memset(buf, 0, len);
	for (int i = 0; i <= small_writes; i++) {
		struct fi_cq_err_entry entry = cq_next(origin->tx_cq);

		CHECK(!entry.err || entry.err == FI_EKEYREJECTED);
		cut |= entry.err && entry.op_context == CTX(1);
	}
	CHECK(all_bytes_are(buf, len, 0));
	return cut;
}

TEST_F(mr, nothing_lands_after_close)
{
	const size_t len = 20 * MiB;
	char *buf = buffer_alloc(len), *out = filler_alloc(len);

	node_pair(TARGET, ORIGIN);
	/* A close waits for the chunks in flight, which may be all of a shorter write. */
	for (int round = 0; round < scaled(3); round++)
		WAIT_UNTIL(
			close_during_write(TARGET, ORIGIN, buf, out, 6 * MiB) ||
			close_during_write(TARGET, ORIGIN, buf, out, len));
	expect_write(ORIGIN, 0, region_alloc(TARGET, LARGE), LARGE);
}

RMA_FIXTURE(users);

static void set_auth_key(struct node *node, const char *key)
{
	node->hints->ep_attr->auth_key = (uint8_t *)(key ? strdup(key) : NULL);
	node->hints->ep_attr->auth_key_size = key ? strlen(key) : 0;
}

/* Whether another user, with @key, reaches a region of @target. */
static void check_stranger(struct node *target, struct node *origin,
			   const char *key, bool served)
{
	char *buf = filler_alloc(LARGE);
	struct child child;

	if (child_fork(&child)) {
		become_nobody();
		set_auth_key(origin, key);
		node_join(origin, &child);
		for (int i = 0; i < SHAPES; i++)
			CHECK_EQ(served, !run_shape(origin, i, 0, KEY));
		child_exit();
	}
	region_open(target, buf, LARGE, REMOTE_ACCESS, KEY);
	node_join(target, &child);
	child_reap(&child);
	CHECK_EQ(served, !all_bytes_are(buf, LARGE, FILLER));
	if (served)
		expect_traffic(target);
}

TEST_F(users, stranger_without_key_is_refused)
{
	char *buf = buffer_alloc(LARGE);
	struct child child;

	/* Joining puts the stranger into the address vector. */
	setenv("FI_FIDFD_STRICT_RMA", "1", 1);
	check_stranger(TARGET, ORIGIN, NULL, false);

	/* Only RMA is refused: the stranger's messages still arrive. */
	if (child_fork(&child)) {
		become_nobody();
		node_join(ORIGIN, &child);
		expect_shapes(ORIGIN, 0, KEY, FI_EACCES);
		post_send(ORIGIN, pattern_alloc(LARGE, 1), LARGE, CTX(1));
		expect_done(ORIGIN->tx_cq, CTX(1));
		child_exit();
	}
	node_join(TARGET, &child);
	post_recv(TARGET, buf, LARGE, CTX(1));
	expect_done(TARGET->rx_cq, CTX(1));
	ASSERT_TRUE(pattern_matches(buf, LARGE, 1));
	child_reap(&child);
}

TEST_F(users, stranger_with_the_key_is_served)
{
	set_auth_key(TARGET, "job 1");
	check_stranger(TARGET, ORIGIN, "job 1", true);
}

TEST_F(users, stranger_with_another_key_is_refused)
{
	set_auth_key(TARGET, "job 1");
	check_stranger(TARGET, ORIGIN, "job 2", false);
}

TEST_F(users, stranger_who_was_accepted_is_served)
{
	TARGET->hints->ep_attr->type = FI_EP_MSG;
	ORIGIN->hints->ep_attr->type = FI_EP_MSG;
	check_stranger(TARGET, ORIGIN, NULL, true);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Pinned regions: who does the work, what takes the module's way instead, and when a
 * peer loses its access. "run-suites --pinned" runs the other RMA suites on them.
 */
#include <sys/mman.h>
#include <sys/resource.h>

#include "pair.h"
#include "pinned.h"
#include "region.h"
#include "robust/wire.h"

#define OUTCOMES 8

RMA_FIXTURE_BOTH(pinned);
RMA_FIXTURE(doubt);

/* A region as its peers name it. */
struct handle {
	char *buf;
	uint64_t key;
	struct fid_mr *mr;
};

static void ask_for_pins(struct node *node)
{
	node->hints->domain_attr->mr_mode = PINNED_MODES | FI_FIDFD_MR_HARDWARE;
}

static struct handle expose(struct node *node, void *buf, size_t len,
			    uint64_t access)
{
	struct fid_mr *mr = region_open(node, buf, len, access, 0);

	return (struct handle){ buf, fi_mr_key(mr), mr };
}

static struct handle pair_and_expose(struct node *target, struct node *origin,
				     size_t len)
{
	ask_for_pins(target);
	node_pair(target, origin);
	return expose(target, buffer_alloc(len), len, REMOTE_ACCESS);
}

static struct rma_op op_on(struct handle h, enum rma_kind kind, void *buf,
			   size_t len)
{
	return (struct rma_op){ kind, buf, len, (uintptr_t)h.buf, h.key, 0 };
}

/* Writes a new pattern, and reads it back. Returns how many of the two were direct. */
static int round_trip(struct node *origin, struct handle h, size_t len)
{
	static uint64_t seed;
	long long before = node_stat(origin, "rma-direct");
	char *out = pattern_alloc(len, ++seed), *in = buffer_alloc(len);

	CHECK_EQ(0, rma_run(origin, op_on(h, RMA_WRITE, out, len)));
	CHECK_EQ(0, rma_run(origin, op_on(h, RMA_READ, in, len)));
	CHECK(pattern_matches(in, len, seed));
	CHECK(pattern_matches(h.buf, len, seed));
	buffer_free(out, len);
	buffer_free(in, len);
	return node_stat(origin, "rma-direct") - before;
}

/* The target's disconnect may overtake its refusal, which leaves a write in doubt. */
static void expect_refused(struct node *node, struct rma_op op, int wanted)
{
	int err = rma_run(node, op);

	if (err != FI_EIO || op.kind != RMA_WRITE || !writes_are_direct())
		CHECK_EQ(wanted, err);
}

#define BOTH_DIRECT (1 + writes_are_direct())

static long long domain_stat(struct node *node, const char *key)
{
	return fdinfo_value(0, fd_of(&node->domain->fid), key);
}

static int mr_mode_for(int wanted)
{
	struct fi_info *info;
	struct node node;
	int ret;

	node_init(&node, FI_EP_RDM, RMA_CAPS);
	node.hints->domain_attr->mr_mode = wanted;
	ret = fi_getinfo(NODE_API, node.host, NULL, FI_SOURCE, node.hints,
			 &info);
	return ret ?: info->domain_attr->mr_mode;
}

TEST(the_modes_are_reported_only_when_asked_for_and_accepted)
{
	const int offered = PINNED_MODES | FI_MR_LOCAL;

	EXPECT_EQ(0, mr_mode_for(offered));
	EXPECT_EQ(0, mr_mode_for(~(FI_MR_BASIC | FI_MR_SCALABLE)));
	EXPECT_EQ(PINNED_MODES | FI_FIDFD_MR_HARDWARE,
		  mr_mode_for(offered | FI_FIDFD_MR_HARDWARE));
	EXPECT_EQ(-FI_ENODATA,
		  mr_mode_for(FI_MR_PROV_KEY | FI_FIDFD_MR_HARDWARE));
	setenv("FI_FIDFD_RMA", "hardware", 1);
	EXPECT_EQ(PINNED_MODES, mr_mode_for(offered));
	EXPECT_EQ(0, mr_mode_for(FI_MR_PROV_KEY));
	setenv("FI_FIDFD_RMA", "hardwear", 1);
	EXPECT_EQ(-FI_ENODATA, mr_mode_for(offered));
}

/* Returns a counter of the target's that @count operations have moved, or NULL. */
static const char *target_moves(struct node *target, struct node *origin,
				struct handle h, int count)
{
	static const char *const keys[] = { "rma-served", "work-requests",
					    "interrupts", "copied-bytes",
					    "device-bytes" };
	long long direct = node_stat(origin, "rma-direct");
	char *local = pattern_alloc(4 * KiB, 1);
	long long before[ARRAY_SIZE(keys)];

	for (int i = 0; i < ARRAY_SIZE(keys); i++)
		before[i] = node_stat(target, keys[i]);
	for (int i = 0; i < count; i += 10) {
		for (int n = 0; n < 10; n++) {
			bool write = n % 2 && writes_are_direct();

			rma_post(origin,
				 op_on(h, write ? RMA_WRITE : RMA_READ, local,
				       n < 8 ? 8 : 4 * KiB),
				 NULL);
		}
		for (int n = 0; n < 10; n++)
			expect_done(origin->tx_cq, NULL);
	}
	CHECK_EQ(count, node_stat(origin, "rma-direct") - direct);
	for (int i = 0; i < ARRAY_SIZE(keys); i++)
		if (before[i] != node_stat(target, keys[i]))
			return keys[i];
	return NULL;
}

TEST_F(pinned, the_targets_module_runs_no_code)
{
	const int count = variant->type == FI_EP_RDM ? scaled(10000) : 100;
	struct handle h = pair_and_expose(TARGET, ORIGIN, 4 * KiB);
	const char *moved;
	int rounds = 3;

	round_trip(ORIGIN, h, SMALL);
	/* The last confirmations of the handshake come within this. */
	sleep_ms(500 + quiet_ms());
	/* A path that carries no frames also gives back its buffers, once. */
	do {
		moved = target_moves(TARGET, ORIGIN, h, count);
	} while (moved && --rounds);
	if (moved)
		FAIL("the target's %s has changed", moved);
}

TEST_F_IF(writes_are_direct(), pinned, a_buffer_that_cannot_be_pinned_is_copied)
{
	struct handle h;

	become_nobody();
	ask_for_pins(TARGET);
	h = expose(TARGET, buffer_alloc(LARGE), LARGE, REMOTE_ACCESS);
	/* A domain keeps the limit that it was opened with. */
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){}));
	node_pair(TARGET, ORIGIN);
	EXPECT_EQ(2, round_trip(ORIGIN, h, LARGE));
	EXPECT_EQ(2 * LARGE, node_stat(ORIGIN, "copied-bytes"));
}

TEST_F(pinned, the_rest_takes_the_modules_way)
{
	struct handle h = pair_and_expose(TARGET, ORIGIN, LARGE), other;
	struct fi_cntr_attr attr = {};
	struct fid_cntr *cntr;
	uint64_t word = 5;

	EXPECT_EQ(BOTH_DIRECT, round_trip(ORIGIN, h, LARGE));
	memset(h.buf, 0, sizeof(word));
	expect_rma(ORIGIN, op_on(h, RMA_FETCH_ADD, &word, sizeof(word)));
	EXPECT_EQ(5, *(uint64_t *)h.buf);

	/* A region with a counter */
	other = expose(TARGET, buffer_alloc(SMALL), SMALL, REMOTE_ACCESS);
	EXPECT_EQ(2, domain_stat(TARGET, "fidfd-pinned-regions"));
	ASSERT_EQ(0, fi_cntr_open(TARGET->domain, &attr, &cntr, NULL));
	ASSERT_EQ(0, fi_mr_bind(other.mr, &cntr->fid, FI_REMOTE_WRITE));
	EXPECT_EQ(1, domain_stat(TARGET, "fidfd-pinned-regions"));
	other.key = fi_mr_key(other.mr);
	EXPECT_EQ(0, round_trip(ORIGIN, other, SMALL));
	cntr_await(cntr, 1);
	region_close(other.mr);
	ASSERT_EQ(0, fi_close(&cntr->fid));

	/* One with a hole, which no device could have */
	other = expose(TARGET, buffer_alloc(getpagesize()), 2 * getpagesize(),
		       REMOTE_ACCESS);
	EXPECT_EQ(0, round_trip(ORIGIN, other, SMALL));

	/* And a right that the region lacks */
	other = expose(TARGET, h.buf, SMALL, FI_REMOTE_READ);
	TRACED(expect_refused(ORIGIN, op_on(other, RMA_WRITE, &word, 8),
			      FI_EACCES));
	EXPECT_EQ(0, node_stat(ORIGIN, "failovers"));
}

TEST_F(pinned, an_endpoint_with_a_counter_sees_its_writes)
{
	struct fid_cntr *cntr;
	struct handle h;

	ask_for_pins(TARGET);
	TARGET->hints->caps |= FI_RMA_EVENT;
	cntr = node_add_cntr(TARGET, FI_REMOTE_WRITE);
	h = pair_and_expose(TARGET, ORIGIN, SMALL);
	EXPECT_EQ(1, round_trip(ORIGIN, h, SMALL));
	cntr_await(cntr, 1);
}

TEST_F(pinned, regions_past_the_lock_limit_are_not_pinned)
{
	struct handle h[3];

	become_nobody();
	ask_for_pins(TARGET);
	node_pair(TARGET, ORIGIN);
	for (int i = 0; i < ARRAY_SIZE(h); i++)
		h[i] = expose(TARGET, buffer_alloc(3 * MiB), 3 * MiB,
			      REMOTE_ACCESS);
	EXPECT_EQ(2, domain_stat(TARGET, "fidfd-pinned-regions"));
	EXPECT_GE(8 * MiB, pinned_bytes(0));
	EXPECT_EQ(BOTH_DIRECT, round_trip(ORIGIN, h[1], LARGE));
	EXPECT_EQ(0, round_trip(ORIGIN, h[2], LARGE));
	regions_close();
	if (has_old_rxe())
		SKIP(return, "this rxe holds the last region that was read");
	EXPECT_GT(MiB, pinned_bytes(0));
}

TEST_F(pinned, an_open_domain_keeps_its_modes)
{
	struct fi_info *hints, *info;

	node_open(TARGET);
	ASSERT_EQ(0, TARGET->info->domain_attr->mr_mode);
	hints = fi_dupinfo(TARGET->info);
	hints->domain_attr->mr_mode = FI_MR_ALLOCATED | FI_MR_PROV_KEY |
				      FI_MR_VIRT_ADDR;
	setenv("FI_FIDFD_RMA", "hardware", 1);
	hints->domain_attr->domain = TARGET->domain;
	EXPECT_EQ(-FI_ENODATA,
		  fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	hints->domain_attr->domain = NULL;
	ASSERT_EQ(0, fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
	EXPECT_TRUE(info->domain_attr->mr_mode & FI_MR_VIRT_ADDR);
	fi_freeinfo(info);
	fi_freeinfo(hints);
}

TEST_F(pinned, a_neighbour_needs_no_device)
{
	struct handle h;

	setenv("FI_FIDFD_LOCAL", "1", 1);
	h = pair_and_expose(TARGET, ORIGIN, LARGE);
	EXPECT_EQ(0, round_trip(ORIGIN, h, LARGE));
	EXPECT_EQ(0, node_stat(ORIGIN, "device-bytes"));
}

TEST_F(pinned, a_bad_key_fails_one_operation_and_the_connection_mends)
{
	struct handle h = pair_and_expose(TARGET, ORIGIN, SMALL), bad = h;
	char local[2 * SMALL] = {}, in[SMALL];

	round_trip(ORIGIN, h, SMALL);
	post_recv(TARGET, in, SMALL, CTX(1));
	bad.key ^= 0x80;
	/* More often than a path that keeps failing would be tried. */
	for (int i = 0; i < 4; i++) {
		enum rma_kind kind = i % 2 ? RMA_READ : RMA_WRITE;

		TRACED(expect_refused(ORIGIN, op_on(bad, kind, local, SMALL),
				      FI_EKEYREJECTED));
		TRACED(expect_refused(ORIGIN, op_on(h, kind, local, SMALL + 1),
				      FI_EACCES));
	}
	EXPECT_LE(4, node_stat(ORIGIN, "failovers"));
	EXPECT_EQ(BOTH_DIRECT, round_trip(ORIGIN, h, SMALL));
	post_send(ORIGIN, local, SMALL, CTX(2));
	expect_done(TARGET->rx_cq, CTX(1));
	expect_done(ORIGIN->tx_cq, CTX(2));
}

TEST_F(pinned, a_closed_regions_key_stays_bad)
{
	struct handle h = pair_and_expose(TARGET, ORIGIN, SMALL), next;
	char local[SMALL] = "late";

	if (has_old_rxe())
		SKIP(return, "this rxe chooses the keys, and repeats them");
	round_trip(ORIGIN, h, SMALL);
	memset(h.buf, 0, SMALL);
	region_close(h.mr);
	for (int i = 0; i < 20; i++) {
		next = expose(TARGET, h.buf, SMALL, REMOTE_ACCESS);
		ASSERT_NE(h.key, next.key);
		region_close(next.mr);
	}
	expose(TARGET, h.buf, SMALL, REMOTE_ACCESS);
	TRACED(expect_refused(ORIGIN, op_on(h, RMA_WRITE, local, SMALL),
			      FI_EKEYREJECTED));
	EXPECT_TRUE(all_bytes_are(h.buf, SMALL, 0));
}

/* Starts writes of ones over all of a region, and returns once some have landed. */
static void start_writes(struct node *origin, struct handle h, char *view,
			 size_t len)
{
	char *ones = memset(buffer_alloc(len), 1, len);

	for (int i = 0; i < 4 * OUTCOMES; i++)
		rma_post(origin, op_on(h, RMA_WRITE, ones, len), NULL);
	WAIT_UNTIL(*(volatile char *)view);
}

/* A fast device may have finished those, so one more follows. */
static void expect_untouched(struct node *origin, struct handle h, char *view,
			     size_t len)
{
	char late[SMALL] = "late";
	int posted = 4 * OUTCOMES, failed;

	memset(view, 0, len);
	posted += !fi_write(origin->ep, late, SMALL, NULL, origin->peer,
			    (uintptr_t)h.buf, h.key, NULL);
	failed = posted == 4 * OUTCOMES;
	for (int i = 0; i < posted; i++)
		failed += !!cq_next(origin->tx_cq).err;
	CHECK(failed);
	CHECK(all_bytes_are(view, len, 0));
}

TEST_F(pinned, no_write_lands_after_the_close)
{
	/* One that we register, and one that the driver does. */
	for (size_t len = MiB; len <= 3 * MiB; len += 2 * MiB) {
		struct handle h = len == MiB ?
					  pair_and_expose(TARGET, ORIGIN, len) :
					  expose(TARGET, buffer_alloc(len), len,
						 REMOTE_ACCESS);

		round_trip(ORIGIN, h, SMALL);
		memset(h.buf, 0, SMALL);
		start_writes(ORIGIN, h, h.buf, len);
		region_close(h.mr);
		TRACED(expect_untouched(ORIGIN, h, h.buf, len));
	}
}

TEST_F(pinned, no_write_lands_after_the_owners_death)
{
	char *view = mmap(NULL, MiB, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct child child;
	struct handle h;

	ASSERT_NE(MAP_FAILED, view);
	if (child_fork(&child)) {
		ask_for_pins(TARGET);
		h = expose(TARGET, view, MiB, REMOTE_ACCESS);
		node_join(TARGET, &child);
		child_send(&child, &h, sizeof(h));
		for (;;)
			pause();
	}
	node_join(ORIGIN, &child);
	child_recv(&child, &h, sizeof(h));
	EXPECT_EQ(BOTH_DIRECT, round_trip(ORIGIN, h, SMALL));
	memset(view, 0, SMALL);
	start_writes(ORIGIN, h, view, MiB);
	child_kill(&child);
	TRACED(expect_untouched(ORIGIN, h, view, MiB));
}

/* The write lands, but its acknowledgment is lost, and so is the path. */
TEST_F_IF(writes_are_direct(), doubt,
	  a_write_is_not_repeated_and_what_follows_is_aborted)
{
	char local[SMALL] = "old", read[SMALL], in[SMALL];
	int errors[OUTCOMES] = {};
	struct handle h;

	if (!in_guest())
		SKIP(return, "only a guest has a wire");
	wire("delete && wire add");
	setenv("FI_FIDFD_PEER_TIMEOUT", slowdown() > 1 ? "14" : "6", 1);
	TARGET->host = WIRE_ADDR_A;
	ORIGIN->host = WIRE_ADDR_B;
	ORIGIN->hints->tx_attr->msg_order = FI_ORDER_SAW;
	h = pair_and_expose(TARGET, ORIGIN, 2 * SMALL);
	round_trip(ORIGIN, h, 2 * SMALL);
	post_recv(TARGET, in, SMALL, CTX(9));

	wire("mute");
	rma_post(ORIGIN, op_on(h, RMA_WRITE, local, SMALL), CTX(1));
	WAIT_UNTIL(!strcmp(h.buf, "old"));
	wire(WIRE_DARK);
	strcpy(h.buf, "new");
	post_send(ORIGIN, local, SMALL, CTX(2));
	rma_post(ORIGIN, op_on(h, RMA_READ, read, SMALL), CTX(3));
	errors[1] = expect_error(ORIGIN->tx_cq, CTX(1), ANY_ERROR).err;
	wire("set");
	for (int i = 0; i < 2; i++) {
		struct fi_cq_err_entry entry = cq_next(ORIGIN->tx_cq);

		errors[(uintptr_t)entry.op_context % OUTCOMES] = entry.err;
	}
	EXPECT_EQ(FI_EIO, errors[1]);
	EXPECT_EQ(FI_ECANCELED, errors[2]);
	EXPECT_EQ(0, errors[3]);
	expect_error(TARGET->rx_cq, CTX(9), FI_ECONNABORTED);
	EXPECT_STREQ("new", read);
	EXPECT_STREQ("new", h.buf);
	EXPECT_EQ(2, round_trip(ORIGIN, h, SMALL));
	regions_close();
	node_close(ORIGIN);
	node_close(TARGET);
	wire("delete");
}

TEST_HARNESS_MAIN

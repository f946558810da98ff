// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The pin cache: what it keeps, what it costs, and the lock limit. */
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "pair.h"
#include "region.h"

#define UNIT (128 * KiB)

RMA_FIXTURE(cache);

static void open_pair(struct node *target, struct node *origin, size_t len)
{
	region_alloc(target, len);
	node_pair(target, origin);
}

/* Whether a write from @buf had to pin pages at the origin. */
static bool write_pins(struct node *origin, void *buf, size_t len)
{
	uint64_t before = domain_stats(origin).pinned_total;

	expect_rma(origin, WRITE_OP(buf, len, 0));
	return domain_stats(origin).pinned_total != before;
}

static void limit_locked(size_t bytes)
{
	const struct rlimit limit = { bytes, bytes };

	become_nobody();
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &limit));
}

TEST_F(cache, second_transfer_pins_nothing)
{
	char *buf = pattern_alloc(MiB, 1);
	struct fi_fidfd_stats first = {}, second;
	uint64_t at_target;

	open_pair(TARGET, ORIGIN, MiB);
	second = domain_stats(ORIGIN);
	ASSERT_EQ(0, memcmp(&first, &second, sizeof(first)));

	ASSERT_TRUE(write_pins(ORIGIN, buf, MiB));
	first = domain_stats(ORIGIN);
	at_target = domain_stats(TARGET).pinned_total;
	ASSERT_EQ(MiB, first.pinned_bytes);
	ASSERT_EQ(MiB / getpagesize(), first.pinned_total);
	ASSERT_EQ(0, first.cache_hits);
	ASSERT_EQ(MiB + target_pins(MiB), pinned_bytes(0));

	ASSERT_FALSE(write_pins(ORIGIN, buf, MiB));
	second = domain_stats(ORIGIN);
	ASSERT_GT(second.cache_hits, 0);
	ASSERT_EQ(second.cache_searches - first.cache_searches,
		  second.cache_hits);
	ASSERT_EQ(0, second.cache_deletions);
	ASSERT_EQ(at_target, domain_stats(TARGET).pinned_total);
	ASSERT_EQ(2 * MiB, node_stat(ORIGIN, "zero-copy-bytes"));
}

/* A private mapping's page cannot be pinned while it is still the file's. */
TEST_F(cache, pin_that_falls_short_is_charged_for_what_it_got)
{
	int fd = memfd_create("cache", MFD_CLOEXEC);
	char *buf;

	ASSERT_EQ(0, ftruncate(fd, 2 * UNIT));
	buf = mmap(NULL, 2 * UNIT, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	ASSERT_NE(MAP_FAILED, buf);
	pattern_fill(buf, UNIT, 1);
	open_pair(TARGET, ORIGIN, 2 * UNIT);
	ASSERT_TRUE(write_pins(ORIGIN, buf, 2 * UNIT));
	EXPECT_EQ(domain_stats(ORIGIN).pinned_bytes +
			  domain_stats(TARGET).pinned_bytes,
		  pinned_bytes(0));
}

TEST_F(cache, messages_and_parts_share_an_entry)
{
	char *buf = pattern_alloc(MiB, 1), *in = buffer_alloc(MiB);
	const size_t skip = 40 * KiB + 3;

	open_pair(TARGET, ORIGIN, MiB);
	ASSERT_TRUE(write_pins(ORIGIN, buf, MiB));
	post_recv(TARGET, in, MiB, CTX(1));
	post_send(ORIGIN, buf + skip, LARGE, CTX(2));
	expect_done(TARGET->rx_cq, CTX(1));
	expect_done(ORIGIN->tx_cq, CTX(2));
	ASSERT_EQ(0, memcmp(in, buf + skip, LARGE));
	ASSERT_EQ(MiB / getpagesize(), domain_stats(ORIGIN).pinned_total);
	ASSERT_EQ(MiB + LARGE, node_stat(ORIGIN, "zero-copy-bytes"));

	/* Of the receive's buffer, only what the message fills is pinned. */
	ASSERT_EQ(target_pins(MiB + roundup(LARGE, getpagesize())),
		  domain_stats(TARGET).pinned_bytes);
}

TEST_F(cache, pin_for_reading_is_replaced_for_writing)
{
	char *buf = pattern_alloc(UNIT, 1);

	open_pair(TARGET, ORIGIN, UNIT);
	ASSERT_TRUE(write_pins(ORIGIN, buf, UNIT));
	expect_rma(ORIGIN, READ_OP(buf, UNIT, 0));
	ASSERT_EQ(2 * UNIT / getpagesize(), domain_stats(ORIGIN).pinned_total);
	ASSERT_EQ(UNIT, domain_stats(ORIGIN).pinned_bytes);
	ASSERT_FALSE(write_pins(ORIGIN, buf, UNIT));
}

/* The cache has room for three units. */
static void check_lru(struct node *target, struct node *origin)
{
	char *bufs[4];

	open_pair(target, origin, UNIT);
	for (int i = 0; i < 4; i++)
		bufs[i] = pattern_alloc(UNIT, i);
	for (int i = 0; i < 3; i++)
		CHECK(write_pins(origin, bufs[i], UNIT));
	CHECK(!write_pins(origin, bufs[0], UNIT));
	CHECK(write_pins(origin, bufs[3], UNIT));

	CHECK_EQ(3, domain_stats(origin).cache_entries);
	CHECK_EQ(1, domain_stats(origin).cache_deletions);
	CHECK_EQ(3 * UNIT, domain_stats(origin).pinned_bytes);
	CHECK(!write_pins(origin, bufs[0], UNIT));
	CHECK(!write_pins(origin, bufs[2], UNIT));
	CHECK(write_pins(origin, bufs[1], UNIT));
}

TEST_F(cache, entry_limit_evicts_the_least_recent)
{
	setenv("FI_FIDFD_CACHE_ENTRIES", "3", 1);
	setenv("FI_FIDFD_CACHE_BYTES", "0", 1);
	check_lru(TARGET, ORIGIN);
}

TEST_F(cache, byte_limit_evicts_the_least_recent)
{
	setenv("FI_FIDFD_CACHE_BYTES", "400000", 1);
	check_lru(TARGET, ORIGIN);
}

TEST_F(cache, without_it_each_transfer_pins_and_unpins)
{
	char *buf;

	setenv("FI_FIDFD_CACHE_ENTRIES", "0", 1);
	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, MiB);
	expect_write(ORIGIN, 5, buf + 5, LARGE);
	expect_read(ORIGIN, 5, buf + 5, LARGE);
	ASSERT_EQ(2 * LARGE, node_stat(TARGET, "zero-copy-bytes"));
	ASSERT_EQ(0, domain_stats(TARGET).cache_hits);
	ASSERT_EQ(0, domain_stats(TARGET).cache_entries);
	WAIT_UNTIL(!pinned_bytes(0));
}

TEST_F(cache, closing_the_domain_unpins_all)
{
	char *kept = pattern_alloc(UNIT, 1), *dropped = pattern_alloc(UNIT, 2);

	open_pair(TARGET, ORIGIN, UNIT);
	ASSERT_TRUE(write_pins(ORIGIN, kept, UNIT));
	ASSERT_TRUE(write_pins(ORIGIN, dropped, UNIT));
	ASSERT_EQ(2 * UNIT + target_pins(UNIT), pinned_bytes(0));
	buffer_free(dropped, UNIT);
	node_close(ORIGIN);
	ASSERT_EQ(target_pins(UNIT), pinned_bytes(0));
	regions_close();
	node_close(TARGET);
	ASSERT_EQ(0, pinned_bytes(0));
}

/* Pages pinned in the whole system. */
static long long system_pins(void)
{
	FILE *file = fopen("/proc/vmstat", "re");
	long long value, pins = 0;
	char key[64];

	CHECK(file);
	while (fscanf(file, "%63s %lld", key, &value) == 2) {
		if (!strcmp(key, "nr_foll_pin_acquired"))
			pins += value;
		if (!strcmp(key, "nr_foll_pin_released"))
			pins -= value;
	}
	fclose(file);
	return pins;
}

static void check_kill(struct node *target, struct node *origin, bool heir)
{
	const size_t len = 4 * MiB;
	char *buf = buffer_alloc(len);
	struct child child, grandchild;
	long long before;

	CHECK_EQ(0, shell("cat /proc/sys/vm/stat_refresh"));
	before = system_pins();
	if (child_fork(&child)) {
		open_pair(target, origin, len);
		memset(buf, 1, len);
		CHECK(write_pins(origin, buf, len));
		/* The heir keeps every fd open until this test ends. */
		if (heir && child_fork(&grandchild)) {
			CHECK(!prctl(PR_SET_PDEATHSIG, 0));
			child_barrier(&child);
			poll_fd(child.fd, POLLRDHUP, -1);
			child_exit();
		}
		for (int i = 0; i < 64; i++)
			rma_post(origin, WRITE_OP(buf, len, 0), NULL);
		if (!heir)
			child_barrier(&child);
		pause();
	}
	child_barrier(&child);
	WAIT_UNTIL(system_pins() >= before + len / getpagesize());
	CHECK(dup(child.fd) >= 0);
	child_kill(&child);
	WAIT_UNTIL(system_pins() <= before);
}

TEST_F(cache, sigkill_unpins_all)
{
	check_kill(TARGET, ORIGIN, false);
}

TEST_F(cache, sigkill_unpins_all_though_the_fds_live_on)
{
	check_kill(TARGET, ORIGIN, true);
}

TEST_F_TIMEOUT(cache, ordinary_user_moves_256_mib_of_4_gib, 90)
{
	const size_t chunk = 16 * MiB, stride = 256 * MiB;
	const int chunks = scaled(16);
	char *local, *buf;

	become_nobody();
	local = buffer_alloc(chunk);
	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, 4 * GiB);
	for (int i = 0; i < chunks; i++) {
		size_t at = 4 * GiB - chunk - i * stride;
		struct rma_op op = WRITE_OP(local, chunk, at);

		op.kind = i % 2 ? RMA_READ : RMA_WRITE;
		pattern_fill(i % 2 ? buf + at : local, chunk, i);
		expect_rma(ORIGIN, op);
		ASSERT_TRUE(
			pattern_matches(i % 2 ? local : buf + at, chunk, i));
		ASSERT_LE(pinned_bytes(0), 8 * MiB);
		if (i)
			ASSERT_EQ(0, madvise(buf + at + stride, chunk,
					     MADV_DONTNEED));
	}
	ASSERT_GE(node_stat(ORIGIN, "zero-copy-bytes"), chunks * chunk / 2);
	regions_close();
	node_close(ORIGIN);
	node_close(TARGET);
	ASSERT_EQ(0, pinned_bytes(0));
}

/* Both ends write, read and send at once, with far more than the limit. */
static void check_crossing(struct node *target, struct node *origin,
			   size_t limit)
{
	struct node *nodes[] = { target, origin };
	const size_t len = 600 * KiB;
	char *remote[2], *local[2];

	limit_locked(limit);
	node_pair(target, origin);
	for (int n = 0; n < 2; n++) {
		remote[n] = region_alloc(nodes[!n], 3 * len);
		local[n] = buffer_alloc(3 * len);
		pattern_fill(local[n], len, 1);
		pattern_fill(remote[n] + len, len, 2);
		pattern_fill(local[n] + 2 * len, len, 3);
	}
	for (int n = 0; n < 2; n++) {
		post_send(nodes[n], local[n] + 2 * len, len, NULL);
		rma_post(nodes[n], WRITE_OP(local[n], len, 0), NULL);
		rma_post(nodes[n], READ_OP(local[n] + len, len, len), NULL);
		post_recv(nodes[!n], remote[n] + 2 * len, len, NULL);
	}
	for (int i = 0; i < 8; i++) {
		cq_expect(i < 6 ? nodes[i % 2]->tx_cq : nodes[i % 2]->rx_cq,
			  NULL, 0);
		CHECK(pinned_bytes(0) <= limit);
	}
	for (int n = 0; n < 2; n++)
		CHECK(!memcmp(local[n], remote[n], 3 * len));
}

TEST_F(cache, small_limit_shortens_chunks)
{
	check_crossing(TARGET, ORIGIN, 256 * KiB);
	ASSERT_GT(node_stat(ORIGIN, "zero-copy-bytes"), 0);
}

TEST_F(cache, limit_of_zero_copies)
{
	check_crossing(TARGET, ORIGIN, 0);
	ASSERT_EQ(0, node_stat(ORIGIN, "zero-copy-bytes"));
}

TEST_F(cache, unmatched_sends_give_their_pins_back)
{
	char *buf;

	/* What is pinned without the cache is in use. */
	setenv("FI_FIDFD_CACHE_ENTRIES", "0", 1);
	limit_locked(MiB);
	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, UNIT);
	for (int i = 0; i < 16; i++)
		post_send(ORIGIN, pattern_alloc(LARGE, i), LARGE, NULL);
	WAIT_UNTIL(node_stat(TARGET, "held") == 16);
	ASSERT_GT(domain_stats(ORIGIN).pinned_total, 0);
	WAIT_UNTIL(!pinned_bytes(0));
	expect_write(ORIGIN, 0, buf, UNIT);
	ASSERT_EQ(UNIT, node_stat(ORIGIN, "zero-copy-bytes"));
}

TEST_F(cache, idle_pins_yield_to_another_domain)
{
	struct node a, b;

	limit_locked(MiB);
	open_pair(TARGET, ORIGIN, UNIT);
	for (int i = 0; i < 8; i++)
		ASSERT_TRUE(write_pins(ORIGIN, pattern_alloc(UNIT, i), UNIT));
	ASSERT_EQ(MiB, pinned_bytes(0));

	node_init(&a, FI_EP_MSG, FI_MSG);
	node_init(&b, FI_EP_MSG, FI_MSG);
	node_pair(&a, &b);
	expect_transfer(&a, &b, 2 * UNIT);
	ASSERT_EQ(2 * UNIT, node_stat(&a, "zero-copy-bytes"));
	node_close(&a);
	node_close(&b);
}

static void *churn_mappings(void *stop)
{
	while (!__atomic_load_n((bool *)stop, __ATOMIC_RELAXED))
		buffer_free(pattern_alloc(64 * KiB, 1), 64 * KiB);
	return NULL;
}

TEST_F(cache, busy_mmap_lock_fails_nothing)
{
	pthread_t thread;
	bool stop = false;
	char *buf;

	node_pair(TARGET, ORIGIN);
	buf = region_alloc(TARGET, LARGE);
	ASSERT_EQ(0, pthread_create(&thread, NULL, churn_mappings, &stop));
	for (int i = 0; i < scaled(30); i++) {
		ASSERT_EQ(0, madvise(buf, LARGE, MADV_DONTNEED));
		expect_write(ORIGIN, 0, buf, LARGE);
		expect_read(ORIGIN, 0, buf, LARGE);
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	ASSERT_EQ(0, pthread_join(thread, NULL));
}

TEST_HARNESS_MAIN

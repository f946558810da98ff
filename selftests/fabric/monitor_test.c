// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whatever a process does to its mappings, no transfer uses a stale pin. */
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include "pair.h"
#include "region.h"

#define LEN (128 * KiB)
#define HUGE_PAGE (2 * MiB)
#define HUGE_POOL "/proc/sys/vm/nr_hugepages"
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)

enum way {
	BY_SEND,
	BY_WRITE,
	BY_READ,
	WAYS
};

RMA_FIXTURE(monitor);

/* With one region for all memory, an address names itself. */
static void open_pair(struct node *target, struct node *origin)
{
	node_pair(target, origin);
	region_open(target, NULL, UINTPTR_MAX, REMOTE_ACCESS, KEY);
}

static void move(struct node *target, struct node *origin, enum way way,
		 char *to, char *from, size_t len)
{
	if (way == BY_WRITE) {
		expect_rma(origin, WRITE_OP(from, len, (uintptr_t)to));
	} else if (way == BY_READ) {
		expect_rma(origin, READ_OP(to, len, (uintptr_t)from));
	} else {
		post_recv(target, to, len, to);
		post_send(origin, from, len, from);
		cq_expect(target->rx_cq, to, 0);
		cq_expect(origin->tx_cq, from, 0);
	}
}

/*
 * New bytes leave @buf and reach it in every way, and the CPU sees the same.
 * This leaves pins of it in both domains, or on one node in the origin's alone.
 */
static void exercise(struct node *target, struct node *origin, char *buf)
{
	static uint64_t seed;
	static char *other;

	if (!other)
		other = buffer_alloc(LEN);
	for (enum way way = 0; way < WAYS; way++) {
		pattern_fill(buf, LEN, ++seed);
		move(target, origin, way, other, buf, LEN);
		CHECK(pattern_matches(other, LEN, seed));
		pattern_fill(other, LEN, ++seed);
		move(target, origin, way, buf, other, LEN);
		CHECK(pattern_matches(buf, LEN, seed));
	}
	CHECK_EQ(uses_device(), domain_stats(target).cache_hits > 0);
	CHECK(domain_stats(origin).cache_hits);
}

#define EXERCISE(buf) TRACED(exercise(TARGET, ORIGIN, buf))

static char *map(char *at, size_t len, int flags, int fd)
{
	char *buf = mmap(at, len, PROT_READ | PROT_WRITE,
			 flags | (at ? MAP_FIXED : 0), fd, 0);

	CHECK(buf != MAP_FAILED);
	return buf;
}

static int memory_file(void)
{
	int fd = memfd_create("monitor", MFD_CLOEXEC);

	CHECK(fd >= 0 && !ftruncate(fd, LEN));
	return fd;
}

TEST_F(monitor, new_memory_at_a_deregistered_address)
{
	char *buf = buffer_alloc(LEN);

	open_pair(TARGET, ORIGIN);
	for (int round = 0; round < 2; round++) {
		struct rma_op read = READ_OP(buffer_alloc(LEN), LEN, 0);
		struct fid_mr *mr;

		mr = region_open(TARGET, buf, LEN, REMOTE_ACCESS, KEY + 1);
		EXERCISE(buf);
		pattern_fill(buf, LEN, round);
		read.key = KEY + 1;
		expect_rma(ORIGIN, read);
		ASSERT_TRUE(pattern_matches(read.buf, LEN, round));
		region_close(mr);
		ASSERT_EQ(0, munmap(buf, LEN));
		map(buf, LEN, ANONYMOUS, -1);
	}
}

TEST_F(monitor, munmap_unpins_without_a_call)
{
	char *from = pattern_alloc(LEN, 1), *to = buffer_alloc(LEN);

	open_pair(TARGET, ORIGIN);
	move(TARGET, ORIGIN, BY_WRITE, to, from, LEN);
	ASSERT_EQ(LEN + target_pins(LEN), pinned_bytes(0));
	ASSERT_EQ(0, munmap(from + LEN - getpagesize(), getpagesize()));
	ASSERT_EQ(0, domain_stats(ORIGIN).cache_entries);
	ASSERT_EQ(1, domain_stats(ORIGIN).cache_deletions);
	WAIT_UNTIL(pinned_bytes(0) == target_pins(LEN));
	ASSERT_EQ(target_pins(1), domain_stats(TARGET).cache_entries);
}

/* The domains of a process share one subscription. */
TEST_F(monitor, outlasts_the_domain_that_began_it)
{
	char *buf = buffer_alloc(LEN);
	struct node first;

	node_init(&first, FI_EP_MSG, FI_MSG);
	node_open(&first);
	open_pair(TARGET, ORIGIN);
	EXERCISE(buf);
	node_close(&first);
	ASSERT_NE(0, domain_stats(ORIGIN).cache_entries);
	map(buf, LEN, ANONYMOUS, -1);
	EXERCISE(buf);
}

TEST_F(monitor, mremap)
{
	char *old = buffer_alloc(LEN), *new = buffer_alloc(LEN);

	open_pair(TARGET, ORIGIN);
	EXERCISE(old);
	EXERCISE(new);
	ASSERT_EQ(new,
		  mremap(old, LEN, LEN, MREMAP_MAYMOVE | MREMAP_FIXED, new));
	map(old, LEN, ANONYMOUS, -1);
	EXERCISE(old);
	EXERCISE(new);
}

TEST_F(monitor, madvise)
{
	static const int advice[] = { MADV_DONTNEED, MADV_FREE, MADV_PAGEOUT };
	char *buf = buffer_alloc(LEN);

	open_pair(TARGET, ORIGIN);
	EXERCISE(buf);
	for (int i = 0; i < ARRAY_SIZE(advice); i++) {
		ASSERT_EQ(0, madvise(buf + LEN / 2, getpagesize(), advice[i]));
		EXERCISE(buf);
	}
}

/* These pages are clean, and a device's stores leave no mark in a page table. */
TEST_F(monitor, bytes_that_land_in_freed_pages_survive_reclaim)
{
	open_pair(TARGET, ORIGIN);
	for (enum way way = 0; way < WAYS; way++) {
		char *buf = pattern_alloc(LEN, 1);

		ASSERT_EQ(0, madvise(buf, LEN, MADV_FREE));
		move(TARGET, ORIGIN, way, buf, pattern_alloc(LEN, 2), LEN);
		/* The first may only take the pins away. */
		for (int i = 0; i < 2; i++)
			ASSERT_EQ(0, madvise(buf, LEN, MADV_PAGEOUT));
		ASSERT_TRUE(pattern_matches(buf, LEN, 2));
	}
	ASSERT_EQ(WAYS * LEN, node_stat(ORIGIN, "zero-copy-bytes"));
}

TEST_F(monitor, brk)
{
	const intptr_t growth = LEN + getpagesize();
	char *top, *buf;

	/* Keep malloc() from moving the break meanwhile. */
	open_pair(TARGET, ORIGIN);
	mallopt(M_TRIM_THRESHOLD, -1);
	mallopt(M_MMAP_THRESHOLD, 0);
	top = sbrk(0);
	buf = top + -(uintptr_t)top % getpagesize();
	for (int round = 0; round < 2; round++) {
		ASSERT_EQ(top, sbrk(growth));
		EXERCISE(buf);
		ASSERT_EQ(top + growth, sbrk(-growth));
	}
}

TEST_F(monitor, fork_leaves_each_process_its_own)
{
	char *used = buffer_alloc(LEN), *unused = pattern_alloc(LEN, 1);
	char *in = buffer_alloc(LEN);
	struct child child;
	long long moved;

	open_pair(TARGET, ORIGIN);
	EXERCISE(used);
	pattern_fill(used, LEN, 2);
	if (child_fork(&child)) {
		child_barrier(&child);
		CHECK(pattern_matches(unused, LEN, 1));
		CHECK(pattern_matches(used, LEN, 2));
		child_exit();
	}

	/* Pages that the child shares can still be sent without a copy. */
	moved = node_stat(ORIGIN, "zero-copy-bytes");
	move(TARGET, ORIGIN, BY_WRITE, in, unused, LEN);
	ASSERT_TRUE(pattern_matches(in, LEN, 1));
	ASSERT_EQ(moved + LEN, node_stat(ORIGIN, "zero-copy-bytes"));

	move(TARGET, ORIGIN, BY_WRITE, used, unused, LEN);
	ASSERT_TRUE(pattern_matches(used, LEN, 1));
	EXERCISE(unused);
	EXERCISE(used);
	child_barrier(&child);
	child_reap(&child);
}

/* Long enough for several chunks, so that most of it is still to come. */
#define LONG_WRITE (6 * MiB)
#define SHORT_WRITES 4
#define RACE_LEN (LONG_WRITE + SHORT_WRITES * LEN)

/* Starts writes from @from to @to, and returns once a first word has landed. */
static void start_writes(struct node *origin, char *to, char *from)
{
	const int64_t start = now_ms();

	rma_post(origin, WRITE_OP(from, LONG_WRITE, (uintptr_t)to), CTX(1));
	for (size_t at = LONG_WRITE; at < RACE_LEN; at += LEN)
		rma_post(origin, WRITE_OP(from + at, LEN, (uintptr_t)to + at),
			 CTX(2));
	while (!__atomic_load_n((uint64_t *)to, __ATOMIC_RELAXED))
		CHECK(now_ms() - start < patience_ms());
}

/* Returns true if the child's copy shows the long write begun but not ended. */
static bool fork_during_writes(struct node *origin, char *to, char *from)
{
	struct child child;
	bool midway;

	memset(to, 0, RACE_LEN);
	start_writes(origin, to, from);
	if (child_fork(&child)) {
		midway = all_bytes_are(to + LONG_WRITE - SMALL, SMALL, 0);
		child_send(&child, &midway, sizeof(midway));
		pause();
	}
	for (int i = 0; i <= SHORT_WRITES; i++)
		CHECK_EQ(0, cq_next(origin->tx_cq).err);
	CHECK(!memcmp(to, from, RACE_LEN));
	child_recv(&child, &midway, sizeof(midway));
	child_kill(&child);
	return midway;
}

TEST_F(monitor, fork_during_transfers_loses_no_byte)
{
	char *from = pattern_alloc(RACE_LEN, 1), *to = buffer_alloc(RACE_LEN);

	open_pair(TARGET, ORIGIN);
	WAIT_UNTIL(fork_during_writes(ORIGIN, to, from));
	ASSERT_TRUE(pattern_matches(to, RACE_LEN, 1));
}

/* Returns true if the long write, which had begun, failed. */
static bool unmap_during_writes(struct node *origin, bool source)
{
	char *from = pattern_alloc(RACE_LEN, 1), *to = buffer_alloc(RACE_LEN);
	bool cut = false;

	start_writes(origin, to, from);
	CHECK(mmap(source ? from : to, RACE_LEN, PROT_NONE,
		   ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	for (int i = 0; i <= SHORT_WRITES; i++) {
		struct fi_cq_err_entry entry = cq_next(origin->tx_cq);

		if (entry.err)
			CHECK_EQ(source ? EFAULT : FI_EREMOTEIO, entry.err);
		cut |= entry.err && entry.op_context == CTX(1);
	}
	buffer_free(from, RACE_LEN);
	buffer_free(to, RACE_LEN);
	WAIT_UNTIL(!pinned_bytes(0));
	return cut;
}

TEST_F(monitor, unmapping_during_transfers_ends_each_once)
{
	open_pair(TARGET, ORIGIN);
	WAIT_UNTIL(unmap_during_writes(ORIGIN, false));
	WAIT_UNTIL(unmap_during_writes(ORIGIN, true));
	expect_no_completion(ORIGIN->tx_cq);
	EXERCISE(buffer_alloc(LEN));
}

/* The target keeps a registration for each, and must never mix them up. */
TEST_F(monitor, parts_of_one_pin_stay_apart)
{
	char *buf = buffer_alloc(LEN), *other = buffer_alloc(LEN);
	const size_t part = LEN / 4;

	open_pair(TARGET, ORIGIN);
	EXERCISE(buf);
	for (int i = 0; i < 8; i++) {
		size_t at = i % 2 * part, len = (1 + i / 2 % 2) * part;

		memset(buf, 0, LEN);
		pattern_fill(other, len, i);
		move(TARGET, ORIGIN, BY_WRITE, buf + at, other, len);
		ASSERT_TRUE(all_bytes_are(buf, at, 0));
		ASSERT_TRUE(pattern_matches(buf + at, len, i));
		ASSERT_TRUE(all_bytes_are(buf + at + len, LEN - at - len, 0));
	}
}

TEST_F(monitor, untouched_memory_reads_as_zero_until_written)
{
	char *buf = buffer_alloc(LEN), *in = buffer_alloc(LEN);

	open_pair(TARGET, ORIGIN);
	for (enum way way = 0; way < WAYS; way++) {
		memset(in, 1, LEN);
		move(TARGET, ORIGIN, way, in, buf, LEN);
		ASSERT_TRUE(all_bytes_are(in, LEN, 0));
	}
	EXERCISE(buf);
}

TEST_F(monitor, transparent_huge_page)
{
	char *buf = buffer_alloc(2 * HUGE_PAGE);

	open_pair(TARGET, ORIGIN);
	buf += -(uintptr_t)buf % HUGE_PAGE;
	ASSERT_EQ(0, madvise(buf, HUGE_PAGE, MADV_HUGEPAGE));
	EXERCISE(buf + 12345);
	ASSERT_EQ(0, madvise(buf, HUGE_PAGE, MADV_DONTNEED));
	EXERCISE(buf + 12345);
	/* This splits the page. */
	ASSERT_EQ(0, madvise(buf + LEN / 2, getpagesize(), MADV_DONTNEED));
	EXERCISE(buf + 12345);
}

TEST_F(monitor, hugetlb_page)
{
	char *buf = NULL;

	if (!in_guest())
		SKIP(return, "would change the machine's pool of huge pages");
	ASSERT_EQ(0, shell("echo 3 >" HUGE_POOL));
	open_pair(TARGET, ORIGIN);
	for (int round = 0; round < 2; round++) {
		buf = map(buf, HUGE_PAGE,
			  MAP_ANONYMOUS | MAP_HUGETLB |
				  (round ? MAP_SHARED : MAP_PRIVATE),
			  -1);
		EXERCISE(buf + 12345);
	}
	ASSERT_EQ(4 * WAYS * LEN, node_stat(ORIGIN, "zero-copy-bytes"));
	ASSERT_EQ(0, shell("echo 0 >" HUGE_POOL));
}

TEST_F(monitor, shared_memory_changed_by_another_process)
{
	int fd = memory_file();
	char *buf = map(NULL, LEN, MAP_SHARED, fd);
	struct child child;

	if (child_fork(&child)) {
		child_barrier(&child);
		CHECK(!fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				 LEN / 2, LEN / 4));
		child_exit();
	}
	open_pair(TARGET, ORIGIN);
	EXERCISE(buf);
	child_barrier(&child);
	child_reap(&child);
	EXERCISE(buf);
	ASSERT_EQ(4 * WAYS * LEN, node_stat(ORIGIN, "zero-copy-bytes"));

	/* Beyond the end of the file there is nothing to write to. */
	ASSERT_EQ(0, ftruncate(fd, LEN / 2));
	ASSERT_EQ(FI_EREMOTEIO, rma_run(ORIGIN, WRITE_OP(pattern_alloc(LEN, 1),
							 LEN, (uintptr_t)buf)));
}

TEST_F(monitor, private_file_mapping_leaves_the_file_alone)
{
	int fd = memory_file();
	char *file = map(NULL, LEN, MAP_SHARED, fd), *in = buffer_alloc(LEN);
	char *buf = map(NULL, LEN, MAP_PRIVATE, fd);

	open_pair(TARGET, ORIGIN);
	pattern_fill(file, LEN, 1);
	move(TARGET, ORIGIN, BY_READ, in, buf, LEN);
	ASSERT_TRUE(pattern_matches(in, LEN, 1));
	move(TARGET, ORIGIN, BY_WRITE, buf, pattern_alloc(LEN, 2), LEN);
	ASSERT_TRUE(pattern_matches(buf, LEN, 2));
	EXERCISE(buf);
	ASSERT_TRUE(pattern_matches(file, LEN, 1));
}

/* Does something to a few pages of @arena, which stays mapped. */
static void disturb(char *arena, size_t size, struct child *child,
		    uint64_t *seed)
{
	size_t page = getpagesize(), len = (1 + random_below(seed, 8)) * page;
	char *at = arena + random_below(seed, (size - len) / page) * page;

	switch (random_below(seed, 6)) {
	case 0:
		CHECK(!munmap(at, len));
		map(at, len, ANONYMOUS, -1);
		break;
	case 1:
		map(at, len, MAP_SHARED | MAP_ANONYMOUS, -1);
		break;
	case 2:
		CHECK(at == mremap(pattern_alloc(len, *seed), len, len,
				   MREMAP_MAYMOVE | MREMAP_FIXED, at));
		break;
	case 3:
		CHECK(!madvise(at, len, MADV_DONTNEED));
		break;
	case 4:
		CHECK(!mprotect(at, len, PROT_READ));
		CHECK(!mprotect(at, len, PROT_READ | PROT_WRITE));
		break;
	default:
		if (child->pid)
			child_kill(child);
		if (child_fork(child))
			pause();
	}
}

TEST_F(monitor, random_changes_never_show_a_stale_byte)
{
	const size_t half = 192 * KiB, step = 24 * KiB;
	char *arena = pattern_alloc(2 * half, 1), *want = buffer_alloc(half);
	uint64_t seed = random_seed();
	struct child child = {};
	const int rounds = 50 + scaled(450);
	struct fi_fidfd_stats stats;

	open_pair(TARGET, ORIGIN);
	for (int round = 0; round < rounds; round++) {
		int side = random_below(&seed, 2);
		size_t len = step + random_below(&seed, 2 * step);
		char *from = arena + side * half, *to = arena + !side * half;

		from += random_below(&seed, 5) * step + random_below(&seed, 99);
		to += random_below(&seed, 5) * step;
		if (!random_below(&seed, 3))
			disturb(arena, 2 * half, &child, &seed);
		/* Otherwise its pages stay as the change left them. */
		if (random_below(&seed, 3))
			pattern_fill(from, len, round);
		memcpy(want, from, len);
		move(TARGET, ORIGIN, random_below(&seed, WAYS), to, from, len);
		if (memcmp(to, want, len))
			FAIL("round %d of seed %lu", round, random_seed());
	}
	if (child.pid)
		child_kill(&child);
	stats = domain_stats(uses_device() ? TARGET : ORIGIN);
	ASSERT_GT(stats.cache_hits, 0);
	ASSERT_GT(stats.cache_deletions, 0);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Atomics, against what the compiler makes of the same operations. */
#include <complex.h>
#include <float.h>
#include <math.h>
#include <sys/mman.h>

#include "pair.h"
#include "region.h"

/* The model rounds after each step, also where the CPU could fuse two. */
#pragma GCC optimize("fp-contract=off", "wrapv")

#define VECTOR 2048
#define OPS (FI_MSWAP + 1)

/* clang-format off */

/* What op makes of the target t, with the operand b and the compare value c. */
#define COMPLEX_CASES							\
	(op == FI_SUM		? t + b :				\
	 op == FI_PROD		? t * b :				\
	 op == FI_LOR		? t || b :				\
	 op == FI_LAND		? t && b :				\
	 op == FI_LXOR		? !t != !b :				\
	 op == FI_ATOMIC_WRITE	? b :					\
	 op == FI_CSWAP		? (c == t ? b : t) :			\
	 op == FI_CSWAP_NE	? (c != t ? b : t) : t)

#define REAL_CASES							\
	(op == FI_MIN		? (b < t ? b : t) :			\
	 op == FI_MAX		? (b > t ? b : t) :			\
	 op == FI_CSWAP_LE	? (c <= t ? b : t) :			\
	 op == FI_CSWAP_LT	? (c < t ? b : t) :			\
	 op == FI_CSWAP_GE	? (c >= t ? b : t) :			\
	 op == FI_CSWAP_GT	? (c > t ? b : t) : COMPLEX_CASES)

#define INTEGER_CASES							\
	(op == FI_BOR		? t | b :				\
	 op == FI_BAND		? t & b :				\
	 op == FI_BXOR		? t ^ b :				\
	 op == FI_MSWAP		? (b & c) | (t & ~c) : REAL_CASES)

#define MODEL(name, ctype, cases)					\
	static void name(int op, void *target, void *operand, void *compare) \
	{								\
		ctype t, b, c;						\
									\
		memcpy(&t, target, sizeof(t));				\
		memcpy(&b, operand, sizeof(b));				\
		memcpy(&c, compare, sizeof(c));				\
		t = cases;						\
		memcpy(target, &t, sizeof(t));				\
	}

MODEL(model_s8, int8_t, INTEGER_CASES)
MODEL(model_u8, uint8_t, INTEGER_CASES)
MODEL(model_s16, int16_t, INTEGER_CASES)
MODEL(model_u16, uint16_t, INTEGER_CASES)
MODEL(model_s32, int32_t, INTEGER_CASES)
MODEL(model_u32, uint32_t, INTEGER_CASES)
MODEL(model_s64, int64_t, INTEGER_CASES)
MODEL(model_u64, uint64_t, INTEGER_CASES)
MODEL(model_s128, __int128_t, INTEGER_CASES)
MODEL(model_u128, __uint128_t, INTEGER_CASES)
MODEL(model_f, float, REAL_CASES)
MODEL(model_d, double, REAL_CASES)
MODEL(model_fc, float complex, COMPLEX_CASES)
MODEL(model_dc, double complex, COMPLEX_CASES)

static const struct type {
	enum fi_datatype id;
	size_t size;
	size_t real; /* the size of its floating-point parts, or 0 */
	void (*model)(int op, void *target, void *operand, void *compare);
} types[] = {
	{ FI_INT8,		1,	0,	model_s8 },
	{ FI_UINT8,		1,	0,	model_u8 },
	{ FI_INT16,		2,	0,	model_s16 },
	{ FI_UINT16,		2,	0,	model_u16 },
	{ FI_INT32,		4,	0,	model_s32 },
	{ FI_UINT32,		4,	0,	model_u32 },
	{ FI_INT64,		8,	0,	model_s64 },
	{ FI_UINT64,		8,	0,	model_u64 },
	{ FI_INT128,		16,	0,	model_s128 },
	{ FI_UINT128,		16,	0,	model_u128 },
	{ FI_FLOAT,		4,	4,	model_f },
	{ FI_DOUBLE,		8,	8,	model_d },
	{ FI_FLOAT_COMPLEX,	8,	4,	model_fc },
	{ FI_DOUBLE_COMPLEX,	16,	8,	model_dc },
};

/* clang-format on */

enum form {
	PLAIN,
	FETCH,
	COMPARE,
	FORMS
};

static bool is_defined(const struct type *type, int op, enum form form)
{
	bool swaps = op >= FI_CSWAP;

	if (swaps ? form != COMPARE : form == COMPARE)
		return false;
	if (op == FI_ATOMIC_READ)
		return form == FETCH;
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return !type->real;
	if (op == FI_MIN || op == FI_MAX || op > FI_CSWAP_NE)
		return type->size != 2 * type->real;
	return true;
}

/* Edges of the format, numbers that round when they meet, and any bits. */
static void random_real(void *value, size_t size, uint64_t *seed)
{
	static const double edges[] = {
		0,	 1,	  INFINITY,	NAN,	      FLT_MAX,
		FLT_MIN, DBL_MAX, DBL_TRUE_MIN, FLT_TRUE_MIN, DBL_MIN,
	};
	uint64_t bits = random_next(seed);
	double number = edges[random_below(seed, ARRAY_SIZE(edges))];

	switch (random_below(seed, 4)) {
	case 0:
		memcpy(value, &bits, size);
		return;
	case 1:
		number *= 1 + bits % 1000 / 512.0;
		break;
	case 2:
		number = ldexp(bits >> (bits % 64), -random_below(seed, 64));
	}
	if (random_below(seed, 2))
		number = -number;
	if (size == sizeof(float))
		*(float *)value = number;
	else
		*(double *)value = number;
}

static void random_integer(uint8_t *value, size_t size, uint64_t *seed)
{
	static const uint8_t tops[] = { 0, 0x7f, 0x80, 0xff };

	pattern_fill(value, size, random_next(seed));
	if (random_below(seed, 2))
		return;
	memset(value, random_below(seed, 2) ? 0xff : 0, size);
	value[size - 1] = tops[random_below(seed, ARRAY_SIZE(tops))];
}

/* A quarter of the elements equal those of @like. */
static void random_vector(const struct type *type, uint8_t *vector,
			  const uint8_t *like, uint64_t *seed)
{
	for (size_t at = 0; at < VECTOR; at += type->real ?: type->size)
		if (type->real)
			random_real(vector + at, type->real, seed);
		else
			random_integer(vector + at, type->size, seed);
	for (size_t at = 0; like && at < VECTOR; at += type->size)
		if (!random_below(seed, 4))
			memcpy(vector + at, like + at, type->size);
}

static bool is_nan(const void *value, size_t size)
{
	if (size == sizeof(float))
		return isnan(*(const float *)value);
	return size && isnan(*(const double *)value);
}

/* IEEE 754 leaves open which NaN an operation gives. */
static void check_vector(const struct type *type, int op, const uint8_t *want,
			 const uint8_t *seen)
{
	size_t step = type->real ?: type->size;

	for (size_t at = 0; at < VECTOR; at += step)
		if (memcmp(want + at, seen + at, step) &&
		    !(is_nan(want + at, type->real) &&
		      is_nan(seen + at, type->real)))
			FAIL("type %d, operation %d: byte %zu differs",
			     type->id, op, at);
}

struct vectors {
	uint8_t before[VECTOR], after[VECTOR];
	uint8_t operand[VECTOR], compare[VECTOR], result[VECTOR];
} __attribute__((aligned(16)));

static ssize_t post_form(struct node *node, enum form form, enum fi_datatype id,
			 int op, size_t count, struct vectors *v)
{
	if (form == PLAIN)
		return fi_atomic(node->ep, v->operand, count, NULL, node->peer,
				 0, KEY, id, op, v);
	if (form == FETCH)
		return fi_fetch_atomic(node->ep,
				       op == FI_ATOMIC_READ ? NULL : v->operand,
				       count, NULL, v->result, NULL, node->peer,
				       0, KEY, id, op, v);
	return fi_compare_atomic(node->ep, v->operand, count, NULL, v->compare,
				 NULL, v->result, NULL, node->peer, 0, KEY, id,
				 op, v);
}

static void check_pair(struct node *node, uint8_t *target,
		       const struct type *type, int op, enum form form,
		       uint64_t *seed)
{
	static struct vectors v;

	random_vector(type, v.before, NULL, seed);
	random_vector(type, v.operand, v.before, seed);
	random_vector(type, v.compare, v.before, seed);
	memcpy(target, v.before, VECTOR);
	memcpy(v.after, v.before, VECTOR);
	for (size_t at = 0; at < VECTOR; at += type->size)
		type->model(op, v.after + at, v.operand + at, v.compare + at);

	CHECK_EQ(0,
		 post_form(node, form, type->id, op, VECTOR / type->size, &v));
	CHECK_EQ(FI_ATOMIC | (form == PLAIN ? FI_WRITE : FI_READ),
		 expect_done(node->tx_cq, &v).flags);
	check_vector(type, op, v.after, target);
	CHECK(form == PLAIN || !memcmp(v.result, v.before, VECTOR));
}

RMA_FIXTURE_BOTH(atomic);

TEST_F(atomic, every_pair_matches_c)
{
	uint64_t seed = random_seed() + variant->type;
	uint8_t *target;
	int pairs = 0;

	node_pair(TARGET, ORIGIN);
	target = region_alloc(TARGET, VECTOR);
	for (int i = 0; i < ARRAY_SIZE(types); i++) {
		for (int n = 0; n < OPS * FORMS; n++) {
			if (!is_defined(&types[i], n / FORMS, n % FORMS))
				continue;
			check_pair(ORIGIN, target, &types[i], n / FORMS,
				   n % FORMS, &seed);
			pairs++;
		}
	}
	ASSERT_EQ(10 * 30 + 2 * 23 + 2 * 15, pairs);
	ASSERT_EQ(pairs, node_stat(TARGET, "rma-served"));
}

static int ask_valid(struct node *node, enum form form, enum fi_datatype id,
		     int op, size_t *count)
{
	if (form == PLAIN)
		return fi_atomicvalid(node->ep, id, op, count);
	if (form == FETCH)
		return fi_fetch_atomicvalid(node->ep, id, op, count);
	return fi_compare_atomicvalid(node->ep, id, op, count);
}

static void check_offer(struct node *node, enum form form, enum fi_datatype id,
			int op, size_t size)
{
	static const uint64_t flags[] = { 0, FI_FETCH_ATOMIC,
					  FI_COMPARE_ATOMIC };
	struct fi_atomic_attr attr;
	static struct vectors v;
	size_t count;
	int asked = ask_valid(node, form, id, op, &count);

	CHECK_EQ(asked,
		 fi_query_atomic(node->domain, id, op, &attr, flags[form]));
	if (!size) {
		CHECK_EQ(-FI_EOPNOTSUPP, asked);
		CHECK_EQ(-FI_EOPNOTSUPP, post_form(node, form, id, op, 1, &v));
		return;
	}
	CHECK_EQ(0, asked);
	CHECK_EQ(VECTOR / size, count);
	CHECK_EQ(count, attr.count);
	CHECK_EQ(size, attr.size);
	CHECK_EQ(-FI_EMSGSIZE, post_form(node, form, id, op, count + 1, &v));
}

TEST_F(atomic, exactly_those_pairs_are_offered)
{
	node_pair(TARGET, ORIGIN);
	for (int n = 0; n < OPS * FORMS; n++) {
		int op = n / FORMS, form = n % FORMS;

		for (int i = 0; i < ARRAY_SIZE(types); i++)
			check_offer(ORIGIN, form, types[i].id, op,
				    types[i].size *
					    is_defined(&types[i], op, form));
		check_offer(ORIGIN, form, FI_LONG_DOUBLE, op, 0);
		check_offer(ORIGIN, form, FI_LONG_DOUBLE_COMPLEX, op, 0);
	}
	expect_transfer(ORIGIN, TARGET, SMALL);
}

TEST_F(atomic, vectors_may_be_cut_anywhere)
{
	uint32_t operand[] = { 11, 12, 13, 14 }, compare[] = { 6, 7, 0, 1 };
	uint32_t words[] = { 0, 1, 2, 3, 4, 5, 6, 7 }, result[4] = {};
	const uint32_t after[] = { 0, 14, 2, 3, 4, 13, 11, 12 };
	const uint32_t before[] = { 6, 7, 5, 1 };
	struct fi_ioc operands[] = { { operand, 1 }, { operand + 1, 3 } };
	struct fi_ioc compares[] = { { compare, 3 }, { compare + 3, 1 } };
	struct fi_ioc results[] = { { result, 2 }, { result + 2, 2 } };
	const struct fi_rma_ioc remote[] = {
		{ 24, 2, KEY },
		{ 20, 1, KEY },
		{ 4, 1, KEY },
	};
	struct fi_msg_atomic msg = {
		.msg_iov = operands,
		.iov_count = 2,
		.rma_iov = remote,
		.rma_iov_count = 3,
		.datatype = FI_UINT32,
		.op = FI_CSWAP_LE,
	};

	node_pair(TARGET, ORIGIN);
	region_open(TARGET, words, sizeof(words), REMOTE_ACCESS, KEY);
	msg.addr = ORIGIN->peer;
	ASSERT_EQ(0, fi_compare_atomicmsg(ORIGIN->ep, &msg, compares, NULL, 2,
					  results, NULL, 2, 0));
	expect_done(ORIGIN->tx_cq, NULL);
	ASSERT_EQ(0, memcmp(after, words, sizeof(after)));
	ASSERT_EQ(0, memcmp(before, result, sizeof(before)));
}

/* The first half is done before the second page misses, and is not redone. */
TEST_F(atomic, resumes_after_a_missing_page)
{
	const size_t page = getpagesize();
	uint64_t *words, *result = buffer_alloc(page);
	uint64_t ones[4] = { 1, 0, 1, 0 };

	node_pair(TARGET, ORIGIN);
	words = region_alloc(TARGET, 2 * page);
	words += page / sizeof(*words) - 2;
	for (int wide = 0; wide < 2; wide++) {
		ASSERT_EQ(0, madvise(words + 2, page, MADV_DONTNEED));
		ASSERT_EQ(0, madvise(result, page, MADV_DONTNEED));
		words[0] = 5;
		ASSERT_EQ(0,
			  fi_fetch_atomic(ORIGIN->ep, ones, 4 >> wide, NULL,
					  result, NULL, ORIGIN->peer, page - 16,
					  KEY, wide ? FI_UINT128 : FI_UINT64,
					  FI_SUM, NULL));
		expect_done(ORIGIN->tx_cq, NULL);
		ASSERT_EQ(6, words[0]);
		ASSERT_EQ(1, words[2]);
		ASSERT_EQ(5, result[0]);
	}
	ASSERT_GE(domain_stats(TARGET).faults, 2);
}

TEST_F(atomic, plain_counts_as_write_and_fetch_as_read)
{
	struct fid_cntr *reads = node_add_cntr(ORIGIN, FI_READ);
	struct fid_cntr *writes = node_add_cntr(ORIGIN, FI_WRITE);
	uint64_t *word, value = 40;

	node_pair(TARGET, ORIGIN);
	word = region_alloc(TARGET, sizeof(*word));
	ASSERT_EQ(0, fi_inject_atomic(ORIGIN->ep, &value, 1, ORIGIN->peer, 0,
				      KEY, FI_UINT64, FI_SUM));
	value = 2;
	cntr_await(writes, 1);
	expect_rma(ORIGIN, ADD_OP(&value, 0));
	cntr_await(reads, 1);
	ASSERT_EQ(1, fi_cntr_read(writes));
	ASSERT_EQ(40, value);
	ASSERT_EQ(42, *word);

	/* The local buffers were used for those operations alone. */
	ASSERT_EQ(0, pinned_bytes(0));
}

static int run_one(struct node *node, enum form form, enum fi_datatype id,
		   int op)
{
	static struct vectors v = { .operand = { 1 } };

	CHECK_EQ(0, post_form(node, form, id, op, 1, &v));
	return cq_next(node->tx_cq).err;
}

TEST_F(atomic, misaligned_element_fails)
{
	char *buf = buffer_alloc(SMALL);

	node_pair(TARGET, ORIGIN);
	for (int i = 0; i < ARRAY_SIZE(types); i++) {
		struct fid_mr *mr;

		if (types[i].size == 1)
			continue;
		mr = region_open(TARGET, buf + types[i].size / 2, 16,
				 REMOTE_ACCESS, KEY);
		ASSERT_EQ(FI_EINVAL,
			  run_one(ORIGIN, PLAIN, types[i].id, FI_ATOMIC_WRITE));
		region_close(mr);
	}
	ASSERT_TRUE(all_bytes_are(buf, SMALL, 0));
	expect_transfer(ORIGIN, TARGET, SMALL);
}

TEST_F(atomic, reading_needs_no_right_to_write)
{
	char *buf = buffer_alloc(SMALL);
	struct fid_mr *mr;

	node_pair(TARGET, ORIGIN);
	ASSERT_EQ(0, mprotect(buf, SMALL, PROT_READ));
	mr = region_open(TARGET, buf, SMALL, FI_REMOTE_READ, KEY);
	ASSERT_EQ(0, run_one(ORIGIN, FETCH, FI_UINT128, FI_ATOMIC_READ));
	ASSERT_EQ(0, run_one(ORIGIN, FETCH, FI_UINT64, FI_ATOMIC_READ));
	ASSERT_EQ(FI_EACCES, run_one(ORIGIN, PLAIN, FI_UINT64, FI_SUM));
	region_close(mr);

	region_open(TARGET, buf, SMALL, REMOTE_ACCESS, KEY);
	ASSERT_EQ(FI_EREMOTEIO, run_one(ORIGIN, PLAIN, FI_UINT128, FI_SUM));
	ASSERT_EQ(FI_EREMOTEIO, run_one(ORIGIN, COMPARE, FI_UINT8, FI_CSWAP));
	ASSERT_TRUE(all_bytes_are(buf, SMALL, 0));
}

RMA_FIXTURE(contention);

/* Adds 1 to each of @count elements, @times over, with a window in flight. */
static void add_ones(struct node *node, enum fi_datatype id, uint64_t addr,
		     const void *one, int count, int times)
{
	const int window = 64;
	const struct fi_ioc local = { (void *)one, count };
	const struct fi_rma_ioc remote = { addr, count, KEY };
	const struct fi_msg_atomic msg = {
		.msg_iov = &local,
		.iov_count = 1,
		.addr = node->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.datatype = id,
		.op = FI_SUM,
	};

	for (int done = 0; done < times; done += window) {
		int batch = times - done < window ? times - done : window;

		for (int i = 1; i <= batch; i++)
			CHECK_EQ(0, fi_atomicmsg(node->ep, &msg,
						 i < batch ? FI_MORE : 0));
		while (batch--)
			cq_expect(node->tx_cq, NULL, 0);
	}
	expect_traffic(node);
}

TEST_F(contention, four_processes_add_to_one_word)
{
	const int times = scaled(10000);
	struct child children[4];
	const uint64_t one = 1;
	uint64_t *word;

	for (int i = 0; i < 4; i++) {
		if (!child_fork(&children[i]))
			continue;
		node_join(ORIGIN, &children[i]);
		child_barrier(&children[i]);
		add_ones(ORIGIN, FI_UINT64, 0, &one, 1, times);
		child_exit();
	}
	word = region_alloc(TARGET, sizeof(*word));
	for (int i = 0; i < 4; i++)
		node_join(TARGET, &children[i]);
	for (int i = 0; i < 4; i++)
		child_barrier(&children[i]);
	for (int i = 0; i < 4; i++)
		child_reap(&children[i]);
	ASSERT_EQ(4 * times, *word);
	ASSERT_EQ(4 * times, node_stat(TARGET, "rma-served"));
}

#define SHARED 64

struct shared {
	uint64_t narrow[SHARED];
	double wide[SHARED][2]; /* complex numbers */
};

/* Two processes serve the same page, while a third adds to it with the CPU. */
TEST_F(contention, shared_page_is_atomic_across_targets)
{
	struct shared *page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	const int times = scaled(300);
	struct child children[2];
	struct shared ones;
	uint64_t own = 0;

	ASSERT_NE(MAP_FAILED, page);
	for (int i = 0; i < SHARED; i++) {
		ones.narrow[i] = 1;
		ones.wide[i][0] = 1;
		ones.wide[i][1] = -1;
	}
	for (int i = 0; i < 2; i++) {
		if (!child_fork(&children[i]))
			continue;
		region_open(TARGET, page, sizeof(*page), REMOTE_ACCESS, KEY);
		node_pair(TARGET, ORIGIN);
		child_barrier(&children[i]);
		add_ones(ORIGIN, FI_DOUBLE_COMPLEX, sizeof(ones.narrow),
			 ones.wide, SHARED, times);
		add_ones(ORIGIN, FI_UINT64, 0, ones.narrow, SHARED, times);
		child_exit();
	}
	for (int i = 0; i < 2; i++)
		child_barrier(&children[i]);
	WAIT_UNTIL(__atomic_load_n(&page->narrow[0], __ATOMIC_RELAXED));
	while (process_state(children[0].pid) != 'Z')
		for (int i = 0; i < 100000; i++, own++)
			__atomic_add_fetch(page->narrow, 1, __ATOMIC_RELAXED);
	for (int i = 0; i < 2; i++)
		child_reap(&children[i]);

	for (int i = 0; i < SHARED; i++) {
		ASSERT_EQ(2 * times + (i ? 0 : own), page->narrow[i]);
		ASSERT_EQ(2 * times, (int)page->wide[i][0]);
		ASSERT_EQ(-2 * times, (int)page->wide[i][1]);
	}
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The completion ring's indices, across their wrap and against a bad head. */
#include "kunit/tests.h"
#include "queues/cq.h"

#define ENTRIES 4
#define FIRST_INDEX (U32_MAX - 5)

static struct fidfd_cq *new_cq(struct kunit *test)
{
	struct fidfd_cq *cq = test_alloc(test, sizeof(*cq));

	spin_lock_init(&cq->queue.lock);
	init_waitqueue_head(&cq->queue.pollers);
	INIT_LIST_HEAD(&cq->backlog);
	cq->ring = test_alloc(test, struct_size(cq->ring, cqes, ENTRIES));
	cq->user = test_alloc(test, sizeof(*cq->user));
	cq->entries = ENTRIES;
	cq->tail = FIRST_INDEX;
	cq->head = FIRST_INDEX;
	cq->ring->tail = FIRST_INDEX;
	cq->user->head = FIRST_INDEX;
	return cq;
}

static void leave_to_kunit(struct fidfd_completion *comp)
{
}

static bool post(struct kunit *test, struct fidfd_cq *cq, u64 context)
{
	struct fidfd_completion *comp = test_alloc(test, sizeof(*comp));

	comp->cqe.context = context;
	comp->release = leave_to_kunit;
	return fidfd_cq_post(cq, comp);
}

static void entries_keep_their_order_through_the_backlog(struct kunit *test)
{
	struct fidfd_cq *cq = new_cq(test);
	u32 posted, taken = 0, waited = 0;
	u32 *head = &cq->user->head;

	for (posted = 0; posted < 300; posted++) {
		waited += !post(test, cq, posted);
		KUNIT_ASSERT_LE(test, cq->ring->tail - *head, ENTRIES);
		KUNIT_ASSERT_EQ(test, !!cq->backlog_len,
				!!(cq->ring->flags & FIDFD_RING_ENTER));
		while (*head != cq->ring->tail && test_below(test, 5) < 3) {
			KUNIT_ASSERT_EQ(
				test, taken,
				cq->ring->cqes[*head % ENTRIES].context);
			++*head;
			taken++;
		}
	}
	KUNIT_EXPECT_GT(test, waited, 0);
	KUNIT_EXPECT_EQ(test, posted,
			taken + (cq->ring->tail - *head) + cq->backlog_len);
}

static void a_bad_head_makes_no_room(struct kunit *test)
{
	static const u32 offsets[] = { 2, S32_MAX, S32_MIN, -ENTRIES };
	struct fidfd_cq *cq = new_cq(test);
	unsigned int i;

	KUNIT_ASSERT_TRUE(test, post(test, cq, 1));
	for (i = 0; i < ARRAY_SIZE(offsets); i++) {
		cq->user->head = FIRST_INDEX + offsets[i];
		KUNIT_EXPECT_FALSE(test, post(test, cq, 2));
		KUNIT_EXPECT_EQ(test, FIRST_INDEX + 1, cq->ring->tail);
		KUNIT_EXPECT_EQ(test, FIRST_INDEX, cq->head);
	}
	cq->user->head = FIRST_INDEX;
	post(test, cq, 3);
	KUNIT_EXPECT_EQ(test, FIRST_INDEX + ENTRIES, cq->ring->tail);
	KUNIT_EXPECT_EQ(test, 1, cq->ring->cqes[FIRST_INDEX % ENTRIES].context);
}

static struct kunit_case ring_cases[] = {
	KUNIT_CASE(entries_keep_their_order_through_the_backlog),
	KUNIT_CASE(a_bad_head_makes_no_room),
	{}
};

static struct kunit_suite ring_suite = {
	.name = "fidfd_ring",
	.init = test_seed,
	.test_cases = ring_cases,
};

kunit_test_suite(ring_suite);

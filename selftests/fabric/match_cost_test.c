// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An operation behind a long queue costs about what it does behind none. Each
 * cost is that of the quickest of many batches, so a busy host cannot raise it.
 * "make bench" has the exact ratios.
 */
#include <rdma/fi_trigger.h>
#include <time.h>

#include "pair.h"
#include "tagged.h"

#define BATCH 16
#define BATCHES 24
#define TRIES 10
/* A search through the backlog costs several times this. */
#define MAX_RATIO 6

/* MPI's layout: communicator, source rank, and the program's tag. */
#define TAG(comm, rank, tag) \
	((uint64_t)(comm) << 48 | (uint64_t)(rank) << 32 | (tag))
#define ANY_RANK TAG(0, 0xffff, 0)
#define ANY_USER_TAG TAG(0, 0, 0xffffffff)

/* a receives; c's traffic is the backlog, and b's is what is timed. */
struct trio {
	struct node a, b, c;
	fi_addr_t from_b, from_c;
	struct fid_cntr *gate;
	size_t backlog;
};

/* A way to match b's TAG(1, 1, 5), and not what @other says of the backlog. */
struct way {
	bool directed;
	uint64_t ignore, other;
};

static const struct way ways[] = {
	{ true, ANY_USER_TAG, TAG(1, 1, 0) },
	{ false, ANY_USER_TAG, TAG(1, 2, 0) },
	{ false, ANY_RANK, TAG(1, 2, 6) },
	{ false, ANY_RANK | ANY_USER_TAG, TAG(2, 1, 0) },
};

FIXTURE(cost)
{
	struct trio t;
};

FIXTURE_SETUP(cost)
{
	const uint64_t caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV |
			      FI_TRIGGER;
	struct trio *t = &self->t;

	t->backlog = scaled(test_size("backlog", 6000));
	node_init(&t->a, FI_EP_RDM, caps);
	node_init(&t->b, FI_EP_RDM, caps);
	node_init(&t->c, FI_EP_RDM, caps);
	t->a.hints->rx_attr->size = t->backlog + 4 * BATCH;
	t->gate = node_add_cntr(&t->a, FI_READ);
	node_pair(&t->a, &t->c);
	t->from_c = t->a.peer;
	node_pair(&t->a, &t->b);
	t->from_b = t->a.peer;
}

FIXTURE_TEARDOWN(cost)
{
	node_close(&self->t.a);
	node_close(&self->t.b);
	node_close(&self->t.c);
}

static int64_t now_ns(void)
{
	struct timespec ts;

	clock_gettime(CLOCK_MONOTONIC, &ts);
	return ts.tv_sec * 1000000000LL + ts.tv_nsec;
}

/* Returns how long the part of it that counts has taken. */
typedef int64_t batch_fn(struct trio *t, const struct way *way);

static int64_t quickest(batch_fn *batch, struct trio *t, const struct way *way)
{
	int64_t best = INT64_MAX;

	for (int i = 0; i < BATCHES; i++) {
		int64_t took = batch(t, way);

		best = took < best ? took : best;
	}
	return best;
}

/* A host can be busy for all of one try, but cannot make a search quick. */
static void expect_level(int64_t alone, batch_fn *batch, struct trio *t,
			 const struct way *way)
{
	for (int tries = 0; tries < TRIES; tries++) {
		int64_t behind = quickest(batch, t, way);

		printf("# %.1f times the cost\n", (double)behind / alone);
		if (behind < MAX_RATIO * alone)
			return;
	}
	FAIL("the cost grows with the queue");
}

static void inject(struct node *from, uint64_t tag)
{
	WAIT_UNTIL(!fi_tinject(from->ep, NULL, 0, from->peer, tag));
}

static void hold(struct trio *t, struct node *from, uint64_t tag, size_t count)
{
	long long held = node_stat(&t->a, "held");

	for (size_t i = 0; i < count; i++)
		inject(from, tag);
	wait_until_held(&t->a, held + (long long)count);
}

static void post_way(struct trio *t, const struct way *way, fi_addr_t from,
		     uint64_t tag, void *context)
{
	CHECK_EQ(0, fi_trecv(t->a.ep, NULL, 0, NULL,
			     way->directed ? from : FI_ADDR_UNSPEC, tag,
			     way->ignore, context));
}

static int64_t take_held(struct trio *t, const struct way *way)
{
	int64_t start;

	hold(t, &t->b, TAG(1, 1, 5), BATCH);
	start = now_ns();
	for (int i = 0; i < BATCH; i++) {
		post_way(t, way, t->from_b, TAG(1, 1, 5), CTX(1));
		CHECK_EQ(TAG(1, 1, 5), cq_expect(t->a.rx_cq, CTX(1), 0).tag);
	}
	return now_ns() - start;
}

TEST_F(cost, a_wildcard_receive_behind_other_messages)
{
	struct trio *t = &self->t;
	int64_t alone[ARRAY_SIZE(ways)];

	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		alone[i] = quickest(take_held, t, &ways[i]);
	hold(t, &t->c, TAG(2, 2, 6), t->backlog);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++)
		TRACED(expect_level(alone[i], take_held, t, &ways[i]));
}

static int64_t take_arriving(struct trio *t, const struct way *way)
{
	int64_t start = now_ns();

	for (int i = 0; i < 4 * BATCH; i++)
		post_way(t, way, t->from_b, TAG(1, 1, 5), CTX(1));
	for (int i = 0; i < 4 * BATCH; i++)
		inject(&t->b, TAG(1, 1, 5));
	for (int i = 0; i < 4 * BATCH; i++)
		cq_expect(t->a.rx_cq, CTX(1), 0);
	return now_ns() - start;
}

TEST_F(cost, a_message_behind_wildcard_receives)
{
	struct trio *t = &self->t;
	int64_t alone = quickest(take_arriving, t, ways);

	for (size_t i = 0; i < t->backlog; i++) {
		const struct way *way = &ways[i % ARRAY_SIZE(ways)];

		post_way(t, way, t->from_c, way->other, CTX(2));
	}
	TRACED(expect_level(alone, take_arriving, t, ways));
}

static int64_t cancel_newest(struct trio *t, void *const *contexts)
{
	int64_t start = now_ns();

	for (int i = BATCH; i--;) {
		CHECK_EQ(0, fi_cancel(&t->a.ep->fid, contexts[i]));
		cq_expect(t->a.rx_cq, contexts[i], FI_ECANCELED);
	}
	return now_ns() - start;
}

static int64_t cancel_posted(struct trio *t, const struct way *way)
{
	void *contexts[BATCH];

	for (int i = 0; i < BATCH; i++) {
		contexts[i] = &contexts[i];
		post_trecv(&t->a, NULL, 0, 1, contexts[i]);
	}
	return cancel_newest(t, contexts);
}

TEST_F(cost, a_cancel_behind_other_receives)
{
	struct trio *t = &self->t;
	int64_t alone = quickest(cancel_posted, t, NULL);

	for (size_t i = 0; i < t->backlog; i++)
		post_trecv(&t->a, NULL, 0, 1, CTX(i + 1));
	TRACED(expect_level(alone, cancel_posted, t, NULL));
}

static void *post_triggered(struct trio *t)
{
	struct fi_triggered_context *context = calloc(1, sizeof(*context));

	CHECK(context);
	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold.cntr = t->gate;
	context->trigger.threshold.threshold = 1;
	CHECK_EQ(0, trecv_flags(&t->a, NULL, 0, 1, 0, context, FI_TRIGGER));
	return context;
}

static int64_t cancel_triggered(struct trio *t, const struct way *way)
{
	void *contexts[BATCH];

	for (int i = 0; i < BATCH; i++)
		contexts[i] = post_triggered(t);
	return cancel_newest(t, contexts);
}

TEST_F(cost, a_cancel_behind_other_triggered_operations)
{
	struct trio *t = &self->t;
	int64_t alone = quickest(cancel_triggered, t, NULL);

	for (size_t i = 0; i < t->backlog; i++)
		post_triggered(t);
	TRACED(expect_level(alone, cancel_triggered, t, NULL));
}

struct addition {
	struct fi_deferred_work work;
	struct fi_op_cntr op;
};

static struct addition *queue_additions(struct trio *t, size_t count)
{
	struct addition *all = calloc(count, sizeof(*all));

	CHECK(all);
	for (struct addition *one = all; one < all + count; one++) {
		one->op = (struct fi_op_cntr){ t->gate, 1 };
		one->work.op_type = FI_OP_CNTR_ADD;
		one->work.triggering_cntr = t->gate;
		one->work.threshold = 1;
		one->work.op.cntr = &one->op;
		CHECK_EQ(0, fi_control(&t->a.domain->fid, FI_QUEUE_WORK,
				       &one->work));
	}
	return all;
}

static int64_t cancel_work(struct trio *t, const struct way *way)
{
	struct addition *all = queue_additions(t, BATCH);
	int64_t start = now_ns();

	for (int i = BATCH; i--;)
		CHECK_EQ(0, fi_control(&t->a.domain->fid, FI_CANCEL_WORK,
				       &all[i].work));
	return now_ns() - start;
}

TEST_F(cost, a_cancel_behind_other_deferred_work)
{
	struct trio *t = &self->t;
	int64_t alone = quickest(cancel_work, t, NULL);

	queue_additions(t, t->backlog);
	TRACED(expect_level(alone, cancel_work, t, NULL));
	ASSERT_EQ(0, fi_control(&t->a.domain->fid, FI_FLUSH_WORK, NULL));
}

static void claim(struct trio *t, void *context, uint64_t flags)
{
	CHECK_EQ(0, trecv_flags(&t->a, NULL, 0, 1, 0, context,
				FI_CLAIM | FI_COMPLETION | flags));
	cq_expect(t->a.rx_cq, context, 0);
}

static int64_t take_claimed(struct trio *t, const struct way *way)
{
	struct fi_context contexts[BATCH];
	int64_t start;

	hold(t, &t->b, 1, BATCH);
	for (int i = 0; i < BATCH; i++)
		claim(t, &contexts[i], FI_PEEK);
	start = now_ns();
	for (int i = BATCH; i--;)
		claim(t, &contexts[i], 0);
	return now_ns() - start;
}

TEST_F(cost, a_claim_behind_other_claims)
{
	struct trio *t = &self->t;
	struct fi_context *contexts = calloc(t->backlog, sizeof(*contexts));
	int64_t alone = quickest(take_claimed, t, NULL);

	ASSERT_NE(NULL, contexts);
	hold(t, &t->b, 1, t->backlog);
	for (size_t i = 0; i < t->backlog; i++)
		claim(t, &contexts[i], FI_PEEK);
	TRACED(expect_level(alone, take_claimed, t, NULL));
}

TEST_HARNESS_MAIN

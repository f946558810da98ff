// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The indexed matcher must choose what a walk through its plain lists does. */
#include "kunit/tests.h"
#include "proto/match.h"

#define SOURCES 3
#define CONTEXTS 64
#define ROUNDS 3000

struct fixture {
	struct kunit *test;
	struct fidfd_matcher m;
	struct fidfd_source sources[SOURCES];
	/* Receives draw from this many ignore masks, from @first_mask on. */
	u32 masks, first_mask;
	u32 matches;
};

static bool matches(const struct fidfd_posted *posted,
		    const struct fidfd_label *label)
{
	return posted->tagged == label->tagged &&
	       (posted->tag | posted->ignore) ==
		       (label->tag | posted->ignore) &&
	       (!posted->source.hash ||
		posted->source.port == label->source->port);
}

static struct fidfd_posted *oldest_posted(struct fidfd_matcher *m,
					  const struct fidfd_label *label)
{
	struct fidfd_posted *posted;

	list_for_each_entry(posted, &m->posted, all)
		if (matches(posted, label))
			return posted;
	return NULL;
}

static struct fidfd_unexp *oldest_unexp(struct fidfd_matcher *m,
					const struct fidfd_posted *posted)
{
	struct fidfd_unexp *unexp;

	list_for_each_entry(unexp, &m->unexp, all)
		if (matches(posted, &unexp->label))
			return unexp;
	return NULL;
}

static struct fixture *new_fixture(struct kunit *test, u32 masks)
{
	struct fixture *fx = test_alloc(test, sizeof(*fx));
	struct fidfd_addr addr = {};
	u32 i;

	for (i = 0; i < SOURCES; i++) {
		addr.port = htons(i + 1);
		fidfd_source_init(&fx->sources[i], &addr);
	}
	fidfd_matcher_init(&fx->m);
	fx->test = test;
	fx->masks = masks;
	return fx;
}

static void expect_no_table(struct kunit *test, struct fidfd_multimap *map)
{
	KUNIT_EXPECT_EQ(test, 0, map->keys);
	KUNIT_EXPECT_PTR_EQ(test, &map->few[0], map->buckets);
}

static void empty_fixture(struct fixture *fx)
{
	struct fidfd_posted *posted, *next_posted;
	struct fidfd_unexp *unexp, *next_unexp;
	struct fidfd_matcher *m = &fx->m;

	list_for_each_entry_safe(posted, next_posted, &m->posted, all)
		fidfd_match_unpost(m, posted);
	list_for_each_entry_safe(unexp, next_unexp, &m->unexp, all)
		fidfd_match_del_unexp(m, unexp);
	expect_no_table(fx->test, &m->by_label);
	expect_no_table(fx->test, &m->by_context);
	expect_no_table(fx->test, &m->by_source);
	expect_no_table(fx->test, &m->unexp_by_label);
	expect_no_table(fx->test, &m->claimed);
	KUNIT_EXPECT_EQ(fx->test, 0, m->posted_in_use | m->unexp_in_use);
}

static struct fidfd_source *any_source(struct fixture *fx)
{
	return &fx->sources[test_below(fx->test, SOURCES)];
}

static void arrive(struct fixture *fx)
{
	struct kunit *test = fx->test;
	struct fidfd_unexp *unexp = test_alloc(test, sizeof(*unexp));
	struct fidfd_matcher *m = &fx->m;
	struct fidfd_posted *posted;

	unexp->label.source = any_source(fx);
	unexp->label.tagged = test_below(test, 8);
	unexp->label.tag = unexp->label.tagged ? test_below(test, 256) : 0;
	posted = fidfd_match_posted(m, &unexp->label);
	KUNIT_EXPECT_PTR_EQ(test, oldest_posted(m, &unexp->label), posted);
	if (posted)
		fidfd_match_unpost(m, posted);
	else
		fidfd_match_add_unexp(m, unexp);
	fx->matches += !!posted;
}

static void receive(struct fixture *fx)
{
	struct kunit *test = fx->test;
	struct fidfd_posted *posted = test_alloc(test, sizeof(*posted));
	struct fidfd_matcher *m = &fx->m;
	struct fidfd_unexp *unexp;

	if (test_below(test, 2))
		posted->source = *any_source(fx);
	posted->context = test_below(test, CONTEXTS);
	posted->tagged = test_below(test, 8);
	if (posted->tagged) {
		posted->tag = test_below(test, 256);
		posted->ignore = fx->first_mask + test_below(test, fx->masks);
	}
	unexp = fidfd_match_unexp(m, posted);
	KUNIT_EXPECT_PTR_EQ(test, oldest_unexp(m, posted), unexp);
	if (unexp)
		fidfd_match_del_unexp(m, unexp);
	else
		fidfd_match_post(m, posted);
	fx->matches += !!unexp;
}

/* Ends the oldest receive that has some context, or names some source. */
static void end_receive(struct fixture *fx, bool by_source)
{
	u64 context = test_below(fx->test, CONTEXTS);
	struct fidfd_source *source = any_source(fx);
	struct fidfd_posted *posted, *oldest = NULL;
	struct fidfd_matcher *m = &fx->m;

	list_for_each_entry_reverse(posted, &m->posted, all)
		if (by_source ? posted->source.port == source->port :
				posted->context == context)
			oldest = posted;
	posted = by_source ? fidfd_match_directed(m, source) :
			     fidfd_match_context(m, context);
	KUNIT_EXPECT_PTR_EQ(fx->test, oldest, posted);
	if (posted)
		fidfd_match_unpost(m, posted);
}

static void mix(struct fixture *fx, u32 rounds)
{
	while (rounds--) {
		u32 draw = test_below(fx->test, 32);

		if (draw < 2)
			end_receive(fx, draw);
		else if (draw % 2)
			arrive(fx);
		else
			receive(fx);
	}
}

static void the_oldest_match_wins_as_the_tables_grow(struct kunit *test)
{
	struct fixture *fx = new_fixture(test, 3);

	mix(fx, ROUNDS);
	KUNIT_EXPECT_GT(test, fx->matches, ROUNDS / 10);
	KUNIT_EXPECT_GT(test, fx->m.by_label.bits, 4);
	KUNIT_EXPECT_GT(test, fx->m.unexp_by_label.bits, 4);
	KUNIT_EXPECT_EQ(test, 0,
			fx->m.posted_classes[FIDFD_MATCH_CLASSES].count);
	empty_fixture(fx);
}

static void the_oldest_match_wins_with_too_many_classes(struct kunit *test)
{
	struct fixture *fx = new_fixture(test, 2 * FIDFD_MATCH_CLASSES);

	mix(fx, ROUNDS);
	KUNIT_EXPECT_GT(test, fx->matches, ROUNDS / 10);
	KUNIT_EXPECT_GT(test, fx->m.posted_classes[FIDFD_MATCH_CLASSES].count,
			0);
	empty_fixture(fx);
}

static void an_idle_class_gives_up_its_index(struct kunit *test)
{
	struct fixture *fx = new_fixture(test, FIDFD_MATCH_CLASSES);
	bool indexed = false;
	u32 i;

	mix(fx, ROUNDS / 2);
	KUNIT_EXPECT_EQ(test, GENMASK(FIDFD_MATCH_CLASSES - 1, 0),
			fx->m.unexp_in_use);
	fx->first_mask = 64;
	fx->masks = 1;
	mix(fx, ROUNDS / 2);
	for (i = 0; i < FIDFD_MATCH_CLASSES; i++)
		indexed |= fx->m.unexp_classes[i].is.ignore == 64;
	KUNIT_EXPECT_TRUE(test, indexed);
	empty_fixture(fx);
}

static void matching_in_order_builds_no_index(struct kunit *test)
{
	struct fixture *fx = new_fixture(test, 1);
	struct fidfd_posted *posted = test_alloc(test, 100 * sizeof(*posted));
	struct fidfd_label label = { .source = fx->sources, .tagged = true };
	u32 i;

	for (i = 0; i < 100; i++) {
		posted[i].tagged = true;
		posted[i].tag = i;
		fidfd_match_post(&fx->m, &posted[i]);
	}
	for (i = 0; i < 100; i++, label.tag++) {
		KUNIT_EXPECT_PTR_EQ(test, &posted[i],
				    fidfd_match_posted(&fx->m, &label));
		KUNIT_EXPECT_EQ(test, 0, fx->m.by_label.keys);
		fidfd_match_unpost(&fx->m, &posted[i]);
	}
}

static void claims_of_one_context_keep_their_order(struct kunit *test)
{
	struct fidfd_unexp *unexp =
		test_alloc(test, 3 * CONTEXTS * sizeof(*unexp));
	struct fixture *fx = new_fixture(test, 1);
	u32 i;

	for (i = 0; i < 3 * CONTEXTS; i++)
		fidfd_match_claim(&fx->m, &unexp[i], i / 3);
	for (i = CONTEXTS; i--;) {
		fidfd_match_unclaim(&fx->m, &unexp[3 * i + 1]);
		KUNIT_EXPECT_PTR_EQ(test, &unexp[3 * i],
				    fidfd_match_claimed(&fx->m, i));
		fidfd_match_unclaim(&fx->m, &unexp[3 * i]);
		KUNIT_EXPECT_PTR_EQ(test, &unexp[3 * i + 2],
				    fidfd_match_claimed(&fx->m, i));
		fidfd_match_unclaim(&fx->m, &unexp[3 * i + 2]);
		KUNIT_EXPECT_NULL(test, fidfd_match_claimed(&fx->m, i));
	}
	empty_fixture(fx);
}

static struct kunit_case match_cases[] = {
	KUNIT_CASE(the_oldest_match_wins_as_the_tables_grow),
	KUNIT_CASE(the_oldest_match_wins_with_too_many_classes),
	KUNIT_CASE(an_idle_class_gives_up_its_index),
	KUNIT_CASE(matching_in_order_builds_no_index),
	KUNIT_CASE(claims_of_one_context_keep_their_order),
	{}
};

static struct kunit_suite match_suite = {
	.name = "fidfd_match",
	.init = test_seed,
	.test_cases = match_cases,
};

kunit_test_suite(match_suite);

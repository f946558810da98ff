// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The indexed matcher must choose what a walk through its plain lists does. */
#include "proto/match.h"
#include "kunit/tests.h"

#define SOURCES 3
#define CONTEXTS 64
#define ROUNDS 3000

struct bed {
	struct kunit *test;
	struct fidfd_matcher m;
	struct fidfd_source sources[SOURCES];
	/* Receives draw from this many ignore masks, from @first_mask on. */
	u32 masks, first_mask;
	u32 matches;
};

static bool agree(const struct fidfd_posted *posted,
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
		if (agree(posted, label))
			return posted;
	return NULL;
}

static struct fidfd_unexp *oldest_unexp(struct fidfd_matcher *m,
					const struct fidfd_posted *posted)
{
	struct fidfd_unexp *unexp;

	list_for_each_entry(unexp, &m->unexp, all)
		if (agree(posted, &unexp->label))
			return unexp;
	return NULL;
}

static struct bed *new_bed(struct kunit *test, u32 masks)
{
	struct bed *bed = test_alloc(test, sizeof(*bed));
	struct fidfd_addr addr = {};
	u32 i;

	for (i = 0; i < SOURCES; i++) {
		addr.port = htons(i + 1);
		fidfd_source_init(&bed->sources[i], &addr);
	}
	fidfd_matcher_init(&bed->m);
	bed->test = test;
	bed->masks = masks;
	return bed;
}

static void expect_no_table(struct kunit *test, struct fidfd_multimap *map)
{
	KUNIT_EXPECT_EQ(test, 0, map->keys);
	KUNIT_EXPECT_PTR_EQ(test, &map->few[0], map->buckets);
}

static void empty_bed(struct bed *bed)
{
	struct fidfd_posted *posted, *next_posted;
	struct fidfd_unexp *unexp, *next_unexp;
	struct fidfd_matcher *m = &bed->m;

	list_for_each_entry_safe(posted, next_posted, &m->posted, all)
		fidfd_match_unpost(m, posted);
	list_for_each_entry_safe(unexp, next_unexp, &m->unexp, all)
		fidfd_match_del_unexp(m, unexp);
	expect_no_table(bed->test, &m->by_label);
	expect_no_table(bed->test, &m->by_context);
	expect_no_table(bed->test, &m->by_source);
	expect_no_table(bed->test, &m->unexp_by_label);
	expect_no_table(bed->test, &m->claimed);
	KUNIT_EXPECT_EQ(bed->test, 0, m->posted_in_use | m->unexp_in_use);
}

static struct fidfd_source *any_source(struct bed *bed)
{
	return &bed->sources[test_below(bed->test, SOURCES)];
}

static void arrive(struct bed *bed)
{
	struct kunit *test = bed->test;
	struct fidfd_unexp *unexp = test_alloc(test, sizeof(*unexp));
	struct fidfd_matcher *m = &bed->m;
	struct fidfd_posted *posted;

	unexp->label.source = any_source(bed);
	unexp->label.tagged = test_below(test, 8);
	unexp->label.tag = unexp->label.tagged ? test_below(test, 256) : 0;
	posted = fidfd_match_posted(m, &unexp->label);
	KUNIT_EXPECT_PTR_EQ(test, oldest_posted(m, &unexp->label), posted);
	if (posted)
		fidfd_match_unpost(m, posted);
	else
		fidfd_match_add_unexp(m, unexp);
	bed->matches += !!posted;
}

static void receive(struct bed *bed)
{
	struct kunit *test = bed->test;
	struct fidfd_posted *posted = test_alloc(test, sizeof(*posted));
	struct fidfd_matcher *m = &bed->m;
	struct fidfd_unexp *unexp;

	if (test_below(test, 2))
		posted->source = *any_source(bed);
	posted->context = test_below(test, CONTEXTS);
	posted->tagged = test_below(test, 8);
	if (posted->tagged) {
		posted->tag = test_below(test, 256);
		posted->ignore = bed->first_mask + test_below(test, bed->masks);
	}
	unexp = fidfd_match_unexp(m, posted);
	KUNIT_EXPECT_PTR_EQ(test, oldest_unexp(m, posted), unexp);
	if (unexp)
		fidfd_match_del_unexp(m, unexp);
	else
		fidfd_match_post(m, posted);
	bed->matches += !!unexp;
}

/* Ends the oldest receive that has some context, or names some source. */
static void end_receive(struct bed *bed, bool by_source)
{
	u64 context = test_below(bed->test, CONTEXTS);
	struct fidfd_source *source = any_source(bed);
	struct fidfd_posted *posted, *oldest = NULL;
	struct fidfd_matcher *m = &bed->m;

	list_for_each_entry_reverse(posted, &m->posted, all)
		if (by_source ? posted->source.port == source->port :
				posted->context == context)
			oldest = posted;
	posted = by_source ? fidfd_match_directed(m, source) :
			     fidfd_match_context(m, context);
	KUNIT_EXPECT_PTR_EQ(bed->test, oldest, posted);
	if (posted)
		fidfd_match_unpost(m, posted);
}

static void mix(struct bed *bed, u32 rounds)
{
	while (rounds--) {
		u32 draw = test_below(bed->test, 32);

		if (draw < 2)
			end_receive(bed, draw);
		else if (draw % 2)
			arrive(bed);
		else
			receive(bed);
	}
}

static void the_oldest_match_wins_as_the_tables_grow(struct kunit *test)
{
	struct bed *bed = new_bed(test, 3);

	mix(bed, ROUNDS);
	KUNIT_EXPECT_GT(test, bed->matches, ROUNDS / 10);
	KUNIT_EXPECT_GT(test, bed->m.by_label.bits, 4);
	KUNIT_EXPECT_GT(test, bed->m.unexp_by_label.bits, 4);
	KUNIT_EXPECT_EQ(test, 0,
			bed->m.posted_classes[FIDFD_MATCH_CLASSES].count);
	empty_bed(bed);
}

static void the_oldest_match_wins_with_too_many_classes(struct kunit *test)
{
	struct bed *bed = new_bed(test, 2 * FIDFD_MATCH_CLASSES);

	mix(bed, ROUNDS);
	KUNIT_EXPECT_GT(test, bed->matches, ROUNDS / 10);
	KUNIT_EXPECT_GT(test, bed->m.posted_classes[FIDFD_MATCH_CLASSES].count,
			0);
	empty_bed(bed);
}

static void an_idle_class_gives_up_its_index(struct kunit *test)
{
	struct bed *bed = new_bed(test, FIDFD_MATCH_CLASSES);
	bool indexed = false;
	u32 i;

	mix(bed, ROUNDS / 2);
	KUNIT_EXPECT_EQ(test, GENMASK(FIDFD_MATCH_CLASSES - 1, 0),
			bed->m.unexp_in_use);
	bed->first_mask = 64;
	bed->masks = 1;
	mix(bed, ROUNDS / 2);
	for (i = 0; i < FIDFD_MATCH_CLASSES; i++)
		indexed |= bed->m.unexp_classes[i].is.ignore == 64;
	KUNIT_EXPECT_TRUE(test, indexed);
	empty_bed(bed);
}

static void matching_in_order_builds_no_index(struct kunit *test)
{
	struct bed *bed = new_bed(test, 1);
	struct fidfd_posted *posted = test_alloc(test, 100 * sizeof(*posted));
	struct fidfd_label label = { .source = bed->sources, .tagged = true };
	u32 i;

	for (i = 0; i < 100; i++) {
		posted[i].tagged = true;
		posted[i].tag = i;
		fidfd_match_post(&bed->m, &posted[i]);
	}
	for (i = 0; i < 100; i++, label.tag++) {
		KUNIT_EXPECT_PTR_EQ(test, &posted[i],
				    fidfd_match_posted(&bed->m, &label));
		KUNIT_EXPECT_EQ(test, 0, bed->m.by_label.keys);
		fidfd_match_unpost(&bed->m, &posted[i]);
	}
}

static void claims_of_one_context_keep_their_order(struct kunit *test)
{
	struct fidfd_unexp *unexp =
		test_alloc(test, 3 * CONTEXTS * sizeof(*unexp));
	struct bed *bed = new_bed(test, 1);
	u32 i;

	for (i = 0; i < 3 * CONTEXTS; i++)
		fidfd_match_claim(&bed->m, &unexp[i], i / 3);
	for (i = CONTEXTS; i--;) {
		fidfd_match_unclaim(&bed->m, &unexp[3 * i + 1]);
		KUNIT_EXPECT_PTR_EQ(test, &unexp[3 * i],
				    fidfd_match_claimed(&bed->m, i));
		fidfd_match_unclaim(&bed->m, &unexp[3 * i]);
		KUNIT_EXPECT_PTR_EQ(test, &unexp[3 * i + 2],
				    fidfd_match_claimed(&bed->m, i));
		fidfd_match_unclaim(&bed->m, &unexp[3 * i + 2]);
		KUNIT_EXPECT_NULL(test, fidfd_match_claimed(&bed->m, i));
	}
	empty_bed(bed);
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

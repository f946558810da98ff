// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The hashed matcher must choose what a walk through its plain lists does. */
#include "endpoints/match.h"
#include "tests.h"

#define SOURCES 3
#define ROUNDS 600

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

static struct fidfd_held *oldest_held(struct fidfd_matcher *m,
				      const struct fidfd_posted *posted)
{
	struct fidfd_held *held;

	list_for_each_entry(held, &m->held, all)
		if (agree(posted, &held->label))
			return held;
	return NULL;
}

static bool arrive(struct kunit *test, struct fidfd_matcher *m,
		   const struct fidfd_source *source)
{
	struct fidfd_held *held = test_alloc(test, sizeof(*held));
	struct fidfd_posted *posted;

	held->label.source = source;
	held->label.tagged = test_below(test, 8);
	held->label.tag = held->label.tagged ? test_below(test, 256) : 0;
	posted = fidfd_match_posted(m, &held->label);
	KUNIT_EXPECT_PTR_EQ(test, oldest_posted(m, &held->label), posted);
	if (posted)
		fidfd_match_unpost(m, posted);
	else
		fidfd_match_hold(m, held);
	return posted;
}

static bool receive(struct kunit *test, struct fidfd_matcher *m,
		    const struct fidfd_source *source)
{
	struct fidfd_posted *posted = test_alloc(test, sizeof(*posted));
	struct fidfd_held *held;

	if (test_below(test, 2))
		posted->source = *source;
	posted->tagged = test_below(test, 8);
	posted->tag = posted->tagged ? test_below(test, 256) : 0;
	/* More bits in all than the hash can leave out. */
	if (posted->tagged && !test_below(test, 3))
		posted->ignore = BIT(test_below(test, 8));
	held = fidfd_match_held(m, posted);
	KUNIT_EXPECT_PTR_EQ(test, oldest_held(m, posted), held);
	if (held)
		fidfd_match_unhold(m, held);
	else
		fidfd_match_post(m, posted);
	return held;
}

static void the_oldest_match_wins_as_the_table_grows(struct kunit *test)
{
	struct fidfd_matcher *m = test_alloc(test, sizeof(*m));
	struct fidfd_source sources[SOURCES], *source;
	struct fidfd_addr addr = {};
	u32 i, matches = 0;

	for (i = 0; i < SOURCES; i++) {
		addr.port = htons(i + 1);
		fidfd_source_init(&sources[i], &addr);
	}
	fidfd_matcher_init(m);
	for (i = 0; i < ROUNDS; i++) {
		source = &sources[test_below(test, SOURCES)];
		matches += test_below(test, 2) ? arrive(test, m, source) :
						 receive(test, m, source);
	}
	KUNIT_EXPECT_GT(test, matches, ROUNDS / 10);
	KUNIT_EXPECT_EQ(test, ROUNDS,
			2 * matches + m->posted_count + m->held_count);
	KUNIT_EXPECT_PTR_NE(test, m->buckets, &m->first[0]);
	fidfd_matcher_destroy(m);
}

static struct kunit_case match_cases[] = {
	KUNIT_CASE(the_oldest_match_wins_as_the_table_grows),
	{}
};

static struct kunit_suite match_suite = {
	.name = "fidfd_match",
	.init = test_seed,
	.test_cases = match_cases,
};

kunit_test_suite(match_suite);

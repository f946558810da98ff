// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Poll sets. */
#include "harness.h"
#include "source.h"
#include "tagged.h"

#define CQS 3
#define MEMBERS (CQS + 1)

FIXTURE(pollset)
{
	struct node node;
	struct fid_poll *set;
	struct source members[MEMBERS]; /* the last is a counter */
};

static struct fid_poll *open_set(struct node *node)
{
	struct fi_poll_attr attr = {};
	struct fid_poll *set;

	node_open(node);
	CHECK_EQ(0, fi_poll_open(node->domain, &attr, &set));
	return set;
}

FIXTURE_SETUP(pollset)
{
	node_init(&self->node, FI_EP_RDM, FI_MSG);
	self->set = open_set(&self->node);
	for (int i = 0; i < MEMBERS; i++) {
		source_open(&self->members[i], &self->node,
			    i < CQS ? FI_FIDFD_READY_CQ : FI_FIDFD_READY_CNTR,
			    FI_WAIT_NONE, NULL);
		ASSERT_EQ(0, fi_poll_add(self->set, self->members[i].fid, 0));
	}
}

FIXTURE_TEARDOWN(pollset)
{
	for (int i = 0; i < MEMBERS; i++) {
		EXPECT_EQ(0, fi_poll_del(self->set, self->members[i].fid, 0));
		source_close(&self->members[i]);
	}
	EXPECT_EQ(0, fi_close(&self->set->fid));
	node_close(&self->node);
}

/* A bit for each of @members that the set reports, in up to @room slots. */
static unsigned int poll_mask(struct fid_poll *set, struct source *members,
			      int room)
{
	void *contexts[2 * MEMBERS];
	int count = fi_poll(set, contexts, room ?: 2 * MEMBERS);
	unsigned int mask = 0;

	CHECK(count >= 0 && count <= (room ?: MEMBERS));
	while (count--) {
		size_t index = (struct source *)contexts[count] - members;

		CHECK(index < MEMBERS && !(mask & 1 << index));
		mask |= 1 << index;
	}
	return mask;
}

#define ready() poll_mask(self->set, self->members, 0)

TEST_F(pollset, names_exactly_the_cqs_that_are_not_empty)
{
	EXPECT_EQ(0, ready());
	source_fill(&self->members[0]);
	source_fill(&self->members[2]);
	EXPECT_EQ(0b101, ready());
	EXPECT_EQ(0b101, ready());
	ASSERT_TRUE(source_take(&self->members[0]));
	EXPECT_EQ(0b100, ready());
	ASSERT_TRUE(source_take(&self->members[2]));
	EXPECT_EQ(0, ready());
}

TEST_F(pollset, polling_an_idle_set_makes_no_system_call)
{
	struct child child;

	source_fill(&self->members[0]);
	ASSERT_TRUE(source_take(&self->members[0]));
	EXPECT_EQ(0, ready());
	if (child_fork(&child)) {
		forbid_system_calls();
		CHECK_EQ(0, ready());
		child_exit();
	}
	child_reap(&child);
}

TEST_F(pollset, a_short_array_starves_nobody)
{
	unsigned int seen = 0;

	for (int i = 0; i < CQS; i++)
		source_fill(&self->members[i]);
	for (int i = 0; i < CQS; i++)
		seen |= poll_mask(self->set, self->members, 1);
	EXPECT_EQ((1 << CQS) - 1, seen);
}

TEST_F(pollset, each_set_reports_a_counter_once_for_a_change)
{
	struct fid_poll *second = open_set(&self->node);
	struct source *cntr = &self->members[CQS];

	ASSERT_EQ(0, fi_poll_add(second, cntr->fid, 0));
	source_fill(cntr);
	ASSERT_TRUE(source_take(cntr));
	EXPECT_EQ(1 << CQS, ready());
	EXPECT_EQ(0, ready());
	EXPECT_EQ(1 << CQS, poll_mask(second, self->members, 0));

	/* The program's own changes are no news to it. */
	ASSERT_EQ(0, fi_cntr_add(cntr->cntr, 1));
	ASSERT_EQ(0, fi_cntr_set(cntr->cntr, 9));
	EXPECT_EQ(0, ready());

	ASSERT_EQ(0, fi_poll_del(second, cntr->fid, 0));
	ASSERT_EQ(0, fi_close(&second->fid));
}

TEST_F(pollset, del_removes_only_the_named_member)
{
	struct fid *first = self->members[0].fid;

	source_fill(&self->members[0]);
	source_fill(&self->members[1]);
	ASSERT_EQ(0, fi_poll_del(self->set, first, 0));
	EXPECT_EQ(0b10, ready());
	EXPECT_EQ(0, fi_poll_del(self->set, first, 0));
	EXPECT_EQ(0b10, ready());

	ASSERT_EQ(0, fi_poll_add(self->set, first, 0));
	EXPECT_EQ(0, fi_poll_add(self->set, first, 0));
	EXPECT_EQ(0b11, ready());
}

TEST_F(pollset, membership_keeps_both_sides_busy)
{
	for (int i = 0; i < MEMBERS; i++)
		EXPECT_EQ(-FI_EBUSY, fi_close(self->members[i].fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&self->set->fid));
	source_fill(&self->members[1]);
	EXPECT_EQ(0b10, ready());
}

TEST_F(pollset, refuses_other_classes_and_domains)
{
	struct fi_poll_attr flagged = { .flags = FI_PEEK };
	struct node *node = &self->node, other;
	struct fid_poll *set;

	EXPECT_EQ(-FI_EINVAL, fi_poll_open(node->domain, &flagged, &set));
	EXPECT_EQ(-FI_EINVAL, fi_poll_add(self->set, &node->eq->fid, 0));
	EXPECT_EQ(-FI_EINVAL, fi_poll_add(self->set, &node->av->fid, 0));
	EXPECT_EQ(-FI_EINVAL, fi_poll_add(self->set, &self->set->fid, 0));

	node_init(&other, FI_EP_RDM, FI_MSG);
	node_open(&other);
	EXPECT_EQ(-FI_EINVAL, fi_poll_add(self->set, &other.tx_cq->fid, 0));
	node_close(&other);
	EXPECT_EQ(0, ready());
}

TEST_F(pollset, watches_both_cqs_of_an_endpoint)
{
	struct node *node = &self->node;
	void *contexts[4];

	ASSERT_EQ(0, fi_poll_add(self->set, &node->tx_cq->fid, 0));
	ASSERT_EQ(0, fi_poll_add(self->set, &node->rx_cq->fid, 0));
	node_learn(node, node);
	post_recv(node, NULL, 0, CTX(1));
	post_send(node, NULL, 0, CTX(2));
	WAIT_UNTIL(fi_poll(self->set, contexts, 4) == 2);

	expect_done(node->rx_cq, CTX(1));
	EXPECT_EQ(1, fi_poll(self->set, contexts, 4));
	expect_done(node->tx_cq, CTX(2));
	EXPECT_EQ(0, fi_poll(self->set, contexts, 4));
	expect_traffic(node);
	ASSERT_EQ(0, fi_poll_del(self->set, &node->tx_cq->fid, 0));
	ASSERT_EQ(0, fi_poll_del(self->set, &node->rx_cq->fid, 0));
}

TEST_HARNESS_MAIN

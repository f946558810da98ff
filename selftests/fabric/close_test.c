// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What a sender was told is sent arrives after its end, or somebody is told. */
#include "pair.h"
#include "peer.h"
#include "region.h"

#define CAPS (RMA_CAPS | FI_TAGGED | FI_FENCE)
#define COUNT 512
#define LAST (COUNT + 1)

enum ending {
	CLOSES,
	EXITS,
	IS_KILLED
};

/* A test may change these parameters, in a guest. */
struct timeouts {
	unsigned int linger, peer_timeout;
};

static void timeouts_save(struct timeouts *saved)
{
	saved->linger = file_number(PARAMETERS "linger", "");
	saved->peer_timeout = file_number(PARAMETERS "peer_timeout", "");
	if (in_guest() && slowdown() > 1)
		swap_parameter("linger", 60);
}

static void timeouts_restore(const struct timeouts *saved)
{
	if (!in_guest())
		return;
	swap_parameter("linger", saved->linger);
	swap_parameter("peer_timeout", saved->peer_timeout);
}

/* For a sender that has nothing to do but wait for receives. */
static void shorten_linger(void)
{
	if (in_guest())
		swap_parameter("linger", slowdown() > 1 ? 8 : 1);
}

/* clang-format off */
FIXTURE(gone) { struct node to, from; struct timeouts saved; };
FIXTURE_VARIANT(gone) { enum fi_ep_type type; enum ending ending; };
FIXTURE_VARIANT_ADD(gone, rdm_closes) { FI_EP_RDM, CLOSES };
FIXTURE_VARIANT_ADD(gone, rdm_exits) { FI_EP_RDM, EXITS };
FIXTURE_VARIANT_ADD(gone, rdm_is_killed) { FI_EP_RDM, IS_KILLED };
FIXTURE_VARIANT_ADD(gone, msg_closes) { FI_EP_MSG, CLOSES };
FIXTURE_VARIANT_ADD(gone, msg_is_killed) { FI_EP_MSG, IS_KILLED };

FIXTURE(live) { struct node to, from; struct timeouts saved; };
FIXTURE_VARIANT(live) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(live, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(live, msg) { FI_EP_MSG };

FIXTURE(rdm) { struct node to, from; struct timeouts saved; };
	/* clang-format on */

#define TO (&self->to)
#define FROM (&self->from)

static void set_up(struct node *to, struct node *from, enum fi_ep_type type,
		   struct timeouts *saved)
{
	timeouts_save(saved);
	node_init(to, type, CAPS);
	node_init(from, type, CAPS);
}

FIXTURE_SETUP(gone)
{
	set_up(TO, FROM, variant->type, &self->saved);
}

FIXTURE_TEARDOWN_PARENT(gone)
{
	timeouts_restore(&self->saved);
}

FIXTURE_SETUP(live)
{
	set_up(TO, FROM, variant->type, &self->saved);
}

FIXTURE_TEARDOWN_PARENT(live)
{
	timeouts_restore(&self->saved);
}

FIXTURE_SETUP(rdm)
{
	set_up(TO, FROM, FI_EP_RDM, &self->saved);
}

FIXTURE_TEARDOWN_PARENT(rdm)
{
	timeouts_restore(&self->saved);
}

static void inject_all(struct node *from)
{
	CHECK_EQ(COUNT, post_until_refused(from, tagged_inject, COUNT, COUNT));
}

static void receive_all(struct node *to)
{
	for (int tag = 1; tag <= COUNT; tag++) {
		if (node_stat(to, "held") < 1)
			FAIL("only %d messages of %d are there", tag - 1,
			     COUNT);
		expect_next_tagged(to, tag, INJECT_SIZE);
	}
}

/* Another process calls @post and ends. Returns once it lingers no more. */
static void post_and_end(struct node *to, struct node *from, enum ending ending,
			 void (*post)(struct node *from))
{
	struct child child;

	if (child_fork(&child)) {
		/* Fixtures are shared with the parent. */
		struct node own = *from;

		node_join(&own, &child);
		CHECK_EQ(0, send_flags(&own, NULL, 0, CTX(1),
				       FI_DELIVERY_COMPLETE));
		expect_done(own.tx_cq, CTX(1));
		child_barrier(&child);
		post(&own);
		if (ending == CLOSES)
			node_close(&own);
		if (ending == IS_KILLED)
			raise(SIGKILL);
		child_exit();
	}
	node_join(to, &child);
	post_recv(to, NULL, 0, CTX(1));
	expect_done(to->rx_cq, CTX(1));
	child_barrier(&child);
	if (ending == IS_KILLED) {
		WAIT_UNTIL(process_state(child.pid) == 'Z');
		child_kill(&child);
	} else {
		child_reap(&child);
	}
	wait_until_alone(to);
}

TEST_F(gone, injects_wait_for_their_receives)
{
	post_and_end(TO, FROM, variant->ending, inject_all);
	receive_all(TO);
}

TEST_F(rdm, injects_are_there_eight_seconds_later)
{
	post_and_end(TO, FROM, CLOSES, inject_all);
	sleep_ms(8000);
	receive_all(TO);
}

#define WRITES 64
#define SUM_AT (WRITES * INJECT_SIZE)

static void inject_messages_and_rma(struct node *from)
{
	char out[INJECT_SIZE];

	inject_all(from);
	for (uint64_t i = 1; i <= WRITES; i++) {
		pattern_fill(out, sizeof(out), i);
		WAIT_UNTIL(!fi_inject_write(from->ep, out, sizeof(out),
					    from->peer, (i - 1) * sizeof(out),
					    KEY));
		WAIT_UNTIL(!fi_inject_atomic(from->ep, &i, 1, from->peer,
					     SUM_AT, KEY, FI_UINT64, FI_SUM));
	}
}

TEST_F(gone, injected_writes_and_atomics_land_behind_unexpected_messages)
{
	char *region = buffer_alloc(SUM_AT + sizeof(uint64_t));

	region_open(TO, region, SUM_AT + sizeof(uint64_t), REMOTE_ACCESS, KEY);
	post_and_end(TO, FROM, variant->ending, inject_messages_and_rma);
	for (int i = 0; i < WRITES; i++)
		CHECK(pattern_matches(region + i * INJECT_SIZE, INJECT_SIZE,
				      i + 1));
	ASSERT_EQ(WRITES * (WRITES + 1) / 2, *(uint64_t *)(region + SUM_AT));
	receive_all(TO);
}

/* Each of @count messages arrives or fails its receive. Returns the failures. */
static int count_cut(struct node *to, int count, size_t len)
{
	char in[INJECT_SIZE];
	int cut = 0;

	for (int tag = 1; tag <= count; tag++) {
		struct fi_cq_err_entry entry;

		post_trecv(to, in, len, tag, CTX(tag));
		expect_promptly(to->rx_cq);
		entry = cq_next(to->rx_cq);
		CHECK(entry.op_context == CTX(tag));
		if (entry.err) {
			CHECK_EQ(FI_ECONNRESET, entry.err);
			cut++;
			continue;
		}
		CHECK_EQ(len, entry.len);
		CHECK(pattern_matches(in, len, tag));
	}
	CHECK_EQ(0, node_stat(to, "held"));
	return cut;
}

static void inject_all_and_settle(struct node *from)
{
	inject_all(from);
	/* Once this is sent, so are the headers of all before it. */
	CHECK_EQ(0, tsend_flags(from, NULL, 0, LAST, CTX(LAST), 0));
	expect_done(from->tx_cq, CTX(LAST));
	shorten_linger();
}

TEST_F(gone, what_the_bound_cuts_fails_its_receive)
{
	const int room = 4 * LEAST_BYTES / INJECT_SIZE;
	int arrived;

	set_bound(MAX_UNEXPECTED_BYTES, 4 * LEAST_BYTES);
	post_and_end(TO, FROM, variant->ending, inject_all_and_settle);
	expect_tagged(TO, LAST, 0);
	arrived = COUNT - count_cut(TO, COUNT, INJECT_SIZE);
	/* More than the seven eighths that a peer gets while it is open. */
	EXPECT_GT(arrived, room - room / 8);
	EXPECT_LE(arrived, room);
}

TEST_F(live, receives_that_come_while_it_lingers_get_everything)
{
	if (in_guest())
		swap_parameter("linger", 100);
	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	node_pair(TO, FROM);
	inject_all(FROM);
	node_close_ep(FROM);
	wait_until_held(TO, COUNT);
	receive_all(TO);
	wait_until_alone(TO);
}

TEST_F(rdm, it_lingers_for_as_long_as_a_slow_receiver_makes_progress)
{
	int64_t start, span;

	if (in_guest())
		swap_parameter("linger", slowdown() > 1 ? 8 : 3);
	/* The linger is checked once in each tenth of peer_timeout. */
	span = 1000 * file_number(PARAMETERS "linger", "") +
	       200 * self->saved.peer_timeout;
	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	node_pair(TO, FROM);
	inject_all(FROM);
	node_close_ep(FROM);

	start = now_ms();
	for (int tag = 1; tag <= COUNT; tag++) {
		while (now_ms() - start < span * tag / COUNT)
			sleep_ms(10);
		expect_next_tagged(TO, tag, INJECT_SIZE);
	}
}

static void post_last(struct node *from)
{
	CHECK_EQ(0, tsend_flags(from, NULL, 0, LAST, CTX(LAST),
				FI_DELIVERY_COMPLETE));
}

TEST_F(live, delivery_of_a_send_means_that_earlier_injects_are_there)
{
	node_pair(TO, FROM);
	inject_all(FROM);
	post_last(FROM);
	expect_done(FROM->tx_cq, CTX(LAST));
	ASSERT_GE(node_stat(TO, "held-bytes"), COUNT * INJECT_SIZE);

	shorten_linger();
	node_close_ep(FROM);
	wait_until_alone(TO);
	receive_all(TO);
	expect_next_tagged(TO, LAST, 0);
}

TEST_F(live, delivery_of_a_send_waits_for_injects_beyond_the_bound)
{
	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	node_pair(TO, FROM);
	inject_all(FROM);
	post_last(FROM);
	WAIT_UNTIL(node_stat(TO, "held") >= COUNT);
	expect_no_completion(FROM->tx_cq);

	receive_all(TO);
	expect_done(FROM->tx_cq, CTX(LAST));
	expect_next_tagged(TO, LAST, 0);
}

/* The caller must enable @to within a fifth of peer_timeout. */
static void aim_at_absent_peer(struct node *to, struct node *from)
{
	node_make_ep(to, NULL);
	node_learn(from, to);
}

TEST_F(rdm, injects_arrive_though_the_close_came_before_the_connection)
{
	if (!in_guest())
		SKIP(return, "only a guest's parameters may be changed");
	swap_parameter("peer_timeout", 100);
	aim_at_absent_peer(TO, FROM);
	inject_all(FROM);
	node_close_ep(FROM);
	node_enable(TO);
	WAIT_UNTIL(node_stat(TO, "held"));
	wait_until_alone(TO);
	receive_all(TO);
}

static ssize_t inject_nothing(struct node *node, uint64_t tag)
{
	return fi_tinject(node->ep, NULL, 0, node->peer, tag);
}

/* Before it has a connection, a sender cannot know the peer's bound. */
TEST_F(rdm, no_inject_is_accepted_that_the_peer_could_not_be_told_of)
{
	const int bound = 1024;
	int count;

	if (!in_guest())
		SKIP(return, "only a guest's parameters may be changed");
	swap_parameter("peer_timeout", 100);
	set_bound(MAX_UNEXPECTED, bound);
	aim_at_absent_peer(TO, FROM);
	count = post_until_refused(FROM, inject_nothing, 1, 2 * bound);
	ASSERT_GT(count, 0);
	node_close_ep(FROM);
	node_enable(TO);
	WAIT_UNTIL(node_stat(TO, "held"));
	wait_until_alone(TO);
	count_cut(TO, count, 0);
}

static void expect_prompt_transfer(struct node *from, struct node *to)
{
	CHECK_EQ(0, send_flags(from, NULL, 0, CTX(1), FI_DELIVERY_COMPLETE));
	expect_promptly(from->tx_cq);
	expect_done(from->tx_cq, CTX(1));
	post_recv(to, NULL, 0, CTX(1));
	expect_done(to->rx_cq, CTX(1));
}

/* Returns whether the successor's connection did come first. */
static bool race_with_predecessor(bool peer_calls)
{
	struct node peer, old, new;
	union name name;
	bool first;

	node_init(&peer, FI_EP_RDM, CAPS);
	node_init(&old, FI_EP_RDM, CAPS);
	node_init(&new, FI_EP_RDM, CAPS);
	aim_at_absent_peer(&peer, &old);
	name = node_name(&old);
	CHECK_EQ(0, tagged_inject(&old, 1));
	CHECK_EQ(0, tagged_inject(&old, 2));
	node_close(&old);

	node_take_port(&new, &name);
	node_learn(&new, &peer);
	node_insert(&peer, &name);
	/* By now the predecessor's calls are far apart. */
	sleep_ms(500);
	node_enable(&peer);
	if (peer_calls)
		expect_prompt_transfer(&peer, &new);
	else
		expect_prompt_transfer(&new, &peer);
	first = !node_stat(&peer, "held");

	expect_next_tagged(&peer, 1, INJECT_SIZE);
	expect_next_tagged(&peer, 2, INJECT_SIZE);
	expect_prompt_transfer(&peer, &new);
	expect_prompt_transfer(&new, &peer);
	node_close(&new);
	node_close(&peer);
	return first;
}

TEST_F(rdm, a_closed_endpoint_that_connects_late_leaves_its_successor_alone)
{
	if (!in_guest())
		SKIP(return, "only a guest's parameters may be changed");
	swap_parameter("peer_timeout", 100);
	swap_parameter("linger", 100);
	for (int peer_calls = 0; peer_calls < 2; peer_calls++)
		for (int tries = 1; !race_with_predecessor(peer_calls); tries++)
			CHECK(tries < 30);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* One RDM endpoint with many peers, which share one domain, AV and CQs. */
#include <rdma/fi_trigger.h>

#include "pair.h"
#include "tagged.h"

#define CAP 8
#define SMALL_CAP 2
#define RANKS 6
#define MAX_WAITING 128 /* callers that an endpoint keeps waiting */
#define ROUNDS 3
#define MAX_LEN (20 * KiB)
#define FEW_HANDLES "each request takes an address handle, and this rxe has 100"

struct crowd {
	struct node *hub;
	struct node *peers;
	fi_addr_t *addrs; /* of the peers, at the hub */
	int count;
};

static struct crowd gather(struct node *hub, struct node *model, int count)
{
	struct crowd crowd = { hub, calloc(count, sizeof(*crowd.peers)),
			       calloc(count, sizeof(*crowd.addrs)), count };

	CHECK(crowd.peers && crowd.addrs);
	node_learn(model, hub);
	for (int i = 0; i < count; i++) {
		crowd.peers[i] = node_sibling(model);
		crowd.addrs[i] = node_learn(hub, &crowd.peers[i]);
	}
	return crowd;
}

static void dismiss(struct crowd *crowd)
{
	for (int i = 0; i < crowd->count; i++)
		node_close_ep(&crowd->peers[i]);
	free(crowd->peers);
	free(crowd->addrs);
}

static uint64_t tag_of(int round, int peer)
{
	return (round + 1) * 1000 + peer;
}

/* One in eight goes by rendezvous. */
static size_t len_of(uint64_t tag)
{
	return (tag + tag / 1000) % 8 ? SMALL : MAX_LEN;
}

/* The hub, aimed at that peer, or the peer itself. */
static struct node *end_of(struct crowd *crowd, int peer, bool hub)
{
	crowd->hub->peer = crowd->addrs[peer];
	return hub ? crowd->hub : &crowd->peers[peer];
}

/* Each receive's context is the tag that it must get. */
static void expect_arrivals(struct fid_cq *cq, int count)
{
	while (count--) {
		struct fi_cq_err_entry entry = cq_next(cq);

		CHECK_EQ(0, entry.err);
		CHECK_EQ((uintptr_t)entry.op_context, entry.tag);
		CHECK_EQ(len_of(entry.tag), entry.len);
		CHECK(pattern_matches(entry.buf, entry.len, entry.tag));
	}
}

/* The receives take any tag, so each gets its own only if order is kept. */
static void exchange(struct crowd *crowd, int rounds, bool outward)
{
	int total = rounds * crowd->count;

	for (int i = 0; i < total; i++) {
		int peer = i % crowd->count;
		uint64_t tag = tag_of(i / crowd->count, peer);

		CHECK_EQ(0, trecv_flags(end_of(crowd, peer, !outward),
					buffer_alloc(MAX_LEN), MAX_LEN, 0,
					ANY_TAG, CTX(tag), 0));
		tagged_send(end_of(crowd, peer, outward), tag, len_of(tag));

		/* Each round must connect again, to most peers at once. */
		if (peer == crowd->count - 1)
			cq_drain(end_of(crowd, 0, outward)->tx_cq,
				 crowd->count);
	}
	expect_arrivals(end_of(crowd, 0, !outward)->rx_cq, total);
}

static void set_channels(struct node *node, size_t cap)
{
	CHECK_EQ(0, fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT,
			      FI_OPT_FIDFD_MAX_CHANNELS, &cap, sizeof(cap)));
}

static void set_cap(struct node *node)
{
	set_channels(node, CAP);
}

static void set_small_cap(struct node *node)
{
	set_channels(node, SMALL_CAP);
}

TRIO_FIXTURE(scale, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)

FIXTURE(capped)
{
	struct node a, b;
	unsigned int timeout;
};

/* A cap yields after a share of peer_timeout, which a slow guest can take. */
FIXTURE_SETUP(capped)
{
	const uint64_t caps = FI_MSG | FI_TAGGED | FI_DIRECTED_RECV;

	if (in_guest())
		self->timeout = swap_parameter("peer_timeout", 100);
	node_init(&self->a, FI_EP_RDM, caps);
	node_init(&self->b, FI_EP_RDM, caps);
}

FIXTURE_TEARDOWN_PARENT(capped)
{
	if (self->timeout)
		swap_parameter("peer_timeout", self->timeout);
}

TEST_F_TIMEOUT(capped, eight_channels_reach_64_peers, 60)
{
	struct crowd crowd;

	self->a.before_enable = set_cap;
	crowd = gather(&self->a, &self->b, 16 + scaled(48));
	TRACED(exchange(&crowd, ROUNDS, true));
	EXPECT_EQ(ROUNDS * crowd.count, node_stat(&self->a, "sent"));
	EXPECT_LE(node_stat(&self->a, "channels-peak"), CAP);
	dismiss(&crowd);
}

TEST_F_TIMEOUT(capped, eight_channels_hear_64_peers, 60)
{
	struct crowd crowd;

	self->a.before_enable = set_cap;
	crowd = gather(&self->a, &self->b, 16 + scaled(48));
	TRACED(exchange(&crowd, ROUNDS, false));
	EXPECT_EQ(ROUNDS * crowd.count, node_stat(&self->a, "received"));
	EXPECT_LE(node_stat(&self->a, "channels-peak"), CAP);
	dismiss(&crowd);
}

/* Whoever fills its cap with calls of its own can accept nobody else's. */
TEST_F_TIMEOUT(capped, all_call_all_at_once_within_the_cap, 60)
{
	struct fi_triggered_context go[RANKS][RANKS];
	struct node *model = &self->b, *ranks;
	struct fid_cntr *start;
	struct crowd crowd;

	model->before_enable = set_small_cap;
	start = node_add_cntr(model, FI_SEND);
	crowd = gather(model, model, RANKS);
	ranks = crowd.peers;
	for (int i = 0; i < RANKS * RANKS; i++) {
		int from = i % RANKS, to = i / RANKS;

		if (from == to)
			continue;
		ranks[to].peer = crowd.addrs[from];
		post_trecv(&ranks[to], buffer_alloc(MAX_LEN), MAX_LEN, i,
			   CTX(i));
		go[from][to] = (struct fi_triggered_context){
			.event_type = FI_TRIGGER_THRESHOLD,
			.trigger.threshold = { start, 1 },
		};
		ranks[from].peer = crowd.addrs[to];
		ASSERT_EQ(0,
			  tsend_flags(&ranks[from], pattern_alloc(len_of(i), i),
				      len_of(i), i, &go[from][to], FI_TRIGGER));
	}
	ASSERT_EQ(0, fi_cntr_add(start, 1));

	TRACED(expect_arrivals(model->rx_cq, RANKS * (RANKS - 1)));
	cq_drain(model->tx_cq, RANKS * (RANKS - 1));
	for (int i = 0; i < RANKS; i++) {
		EXPECT_EQ(RANKS - 1, node_stat(&ranks[i], "received"));
		EXPECT_LE(node_stat(&ranks[i], "channels-peak"), SMALL_CAP);
	}
	dismiss(&crowd);
}

/* More call than may wait, so some are told to come back. */
TEST_F_TIMEOUT(capped, callers_that_are_turned_away_get_through, 60)
{
	struct crowd crowd;

	if (has_old_rxe())
		SKIP(return, FEW_HANDLES);
	self->a.before_enable = set_cap;
	crowd = gather(&self->a, &self->b, MAX_WAITING + 4 * CAP);
	TRACED(exchange(&crowd, 1, false));
	EXPECT_LE(node_stat(&self->a, "channels-peak"), CAP);
	dismiss(&crowd);
}

/* Unmatched sends tie every channel up, and the last must come first. */
TEST_F(scale, the_cap_yields_rather_than_deadlock)
{
	struct crowd crowd;

	self->a.before_enable = set_cap;
	crowd = gather(&self->a, &self->b, CAP + 2);
	for (int i = 0; i < crowd.count; i++)
		tagged_send(end_of(&crowd, i, true), i + 1, LARGE);
	for (int i = crowd.count - 1; i >= 0; i--)
		expect_tagged(&crowd.peers[i], i + 1, LARGE);
	cq_drain(self->a.tx_cq, crowd.count);
	WAIT_UNTIL(node_stat(&self->a, "channels") <= CAP);
	dismiss(&crowd);
}

static void set_one_channel(struct node *node)
{
	set_channels(node, 1);
}

/* The held message keeps the record of b, and the unmatched one the channel. */
TEST_F(scale, inject_to_a_retired_peer_outlives_its_endpoint)
{
	struct node *a = &self->a, *b = &self->b, *c = &self->c;
	fi_addr_t first;

	a->before_enable = set_one_channel;
	node_pair(a, b);
	first = a->peer;
	tagged_send(b, 1, SMALL);
	wait_until_held(a, 1);
	node_pair(a, c);
	tagged_send(a, 2, LARGE);
	wait_until_held(c, 1);

	ASSERT_EQ(0, fi_tinject(a->ep, NULL, 0, first, 3));
	node_close_ep(a);
	expect_tagged(b, 3, 0);
}

TEST_F_TIMEOUT(scale, one_endpoint_talks_with_256, 60)
{
	struct crowd crowd;

	if (has_old_rxe())
		SKIP(return, FEW_HANDLES);
	crowd = gather(&self->a, &self->b, 32 + scaled(224));
	TRACED(exchange(&crowd, 1, false));
	TRACED(exchange(&crowd, 1, true));
	EXPECT_EQ(crowd.count, node_stat(&self->a, "channels"));

	/* However many came before it, a peer need not wait for a receive. */
	tagged_send(end_of(&crowd, crowd.count - 1, false), 1, 15 * KiB);
	wait_until_held(&self->a, 1);
	EXPECT_EQ(15 * KiB, node_stat(&self->a, "held-bytes"));
	expect_tagged(&self->a, 1, 15 * KiB);

	/* The table shrinks when they leave, and takes new ones. */
	dismiss(&crowd);
	WAIT_UNTIL(!node_stat(&self->a, "channels"));
	node_pair(&self->a, &self->c);
	expect_transfer(&self->a, &self->c, SMALL);
}

FIXTURE(shortage)
{
	unsigned int channels;
};

FIXTURE_SETUP_IF(uses_device(), shortage)
{
	if (!in_guest())
		SKIP(return, "changes a parameter of the module");
	self->channels = swap_parameter("user_channels", CAP);
}

FIXTURE_TEARDOWN_PARENT(shortage)
{
	if (self->channels)
		swap_parameter("user_channels", self->channels);
}

/* Both ends of a channel are this user's, so CAP / 2 peers use them up. */
TEST_F(shortage, an_idle_channel_makes_way_at_the_users_limit)
{
	struct node hub, model;
	struct crowd crowd;

	become_nobody();
	node_init(&hub, FI_EP_RDM, FI_TAGGED);
	node_init(&model, FI_EP_RDM, FI_TAGGED);
	crowd = gather(&hub, &model, CAP);
	for (int i = 0; i < crowd.count; i++) {
		tagged_send(end_of(&crowd, i, true), i + 1, SMALL);
		expect_done(hub.tx_cq, CTX(i + 1));
		expect_tagged(&crowd.peers[i], i + 1, SMALL);
	}
	EXPECT_LE(node_stat(&hub, "channels"), CAP / 2);
	dismiss(&crowd);
	node_close(&hub);
	node_close(&model);
}

TEST_HARNESS_MAIN

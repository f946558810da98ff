// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* One RDM endpoint with many peers, which share one domain, AV and CQs. */
#include "pair.h"
#include "tagged.h"

#define CAP 8
#define ROUNDS 3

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

/* One in eight goes by rendezvous, and so ties its channel up. */
static size_t len_of(int round, int peer)
{
	return (round + peer) % 8 ? SMALL : 20 * KiB;
}

static struct node *hub_facing(struct crowd *crowd, int peer)
{
	crowd->hub->peer = crowd->addrs[peer];
	return crowd->hub;
}

/* Everything is sent before anything is received. */
static void exchange(struct crowd *crowd, int rounds, bool outward)
{
	int total = rounds * crowd->count;

	for (int i = 0; i < total; i++) {
		int round = i / crowd->count, peer = i % crowd->count;

		tagged_send(outward ? hub_facing(crowd, peer) :
				      &crowd->peers[peer],
			    tag_of(round, peer), len_of(round, peer));
	}
	for (int i = total - 1; i >= 0; i--) {
		int round = rounds - 1 - i % rounds, peer = i / rounds;

		tagged_receive(
			outward ? &crowd->peers[peer] : hub_facing(crowd, peer),
			tag_of(round, peer), ANY_TAG, len_of(round, peer));
	}
	cq_drain((outward ? crowd->hub : crowd->peers)->tx_cq, total);
}

static void set_cap(struct node *node)
{
	size_t cap = CAP;

	CHECK_EQ(0, fi_setopt(&node->ep->fid, FI_OPT_ENDPOINT,
			      FI_OPT_FIDFD_MAX_CHANNELS, &cap, sizeof(cap)));
}

TRIO_FIXTURE(scale, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV)

TEST_F_TIMEOUT(scale, eight_channels_reach_64_peers, 60)
{
	struct crowd crowd;

	self->a.before_enable = set_cap;
	crowd = gather(&self->a, &self->b, 16 + scaled(48));
	TRACED(exchange(&crowd, ROUNDS, true));
	EXPECT_EQ(ROUNDS * crowd.count, node_stat(&self->a, "sent"));
	EXPECT_LE(node_stat(&self->a, "channels-peak"), CAP);
	dismiss(&crowd);
}

TEST_F_TIMEOUT(scale, eight_channels_hear_64_peers, 60)
{
	struct crowd crowd;

	self->a.before_enable = set_cap;
	crowd = gather(&self->a, &self->b, 16 + scaled(48));
	TRACED(exchange(&crowd, ROUNDS, false));
	EXPECT_EQ(ROUNDS * crowd.count, node_stat(&self->a, "received"));
	EXPECT_LE(node_stat(&self->a, "channels-peak"), CAP);
	dismiss(&crowd);
}

TEST_F_TIMEOUT(scale, one_endpoint_talks_with_256, 60)
{
	struct crowd crowd = gather(&self->a, &self->b, 32 + scaled(224));

	TRACED(exchange(&crowd, 1, false));
	TRACED(exchange(&crowd, 1, true));
	EXPECT_EQ(crowd.count, node_stat(&self->a, "channels"));

	/* The table shrinks when they leave, and takes new ones. */
	dismiss(&crowd);
	WAIT_UNTIL(!node_stat(&self->a, "channels"));
	node_pair(&self->a, &self->c);
	expect_transfer(&self->a, &self->c, SMALL);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Message credit, among peers that hold and release at random. */
#include "kunit/tests.h"
#include "proto/credit.h"

#define PEERS 100

/* A failed assertion ends a case at once, so none holds the lock for long. */
static void call_locked(struct fidfd_peer *peer,
			void (*call)(struct fidfd_peer *peer))
{
	mutex_lock(&peer->proto->conns.progress->lock);
	call(peer);
	mutex_unlock(&peer->proto->conns.progress->lock);
}

static int take_credit(struct fidfd_peer *peer, u32 count, u32 bytes)
{
	int err;

	mutex_lock(&peer->proto->conns.progress->lock);
	err = fidfd_credit_received(peer, count, bytes);
	mutex_unlock(&peer->proto->conns.progress->lock);
	return err;
}

/* Peers whose CREDIT records go into one frame that is never sent. */
static struct fidfd_peer *new_peers(struct kunit *test, int count)
{
	struct fidfd_peer *peers = test_alloc(test, count * sizeof(*peers));
	struct fidfd_path *path = test_alloc(test, sizeof(*path));
	struct fidfd_proto *proto = test_alloc(test, sizeof(*proto));

	path->open.buf = test_alloc(test, FIDFD_FRAME_SIZE);
	proto->conns.progress =
		test_alloc(test, sizeof(*proto->conns.progress));
	mutex_init(&proto->conns.progress->lock);
	fidfd_credit_init(proto);
	while (count--) {
		peers[count].proto = proto;
		peers[count].conn.path = path;
		peers[count].conn.features = FIDFD_WIRE_EXT;
		INIT_LIST_HEAD(&peers[count].rx.pulls);
		call_locked(&peers[count], fidfd_credit_open);
	}
	return peers;
}

static void hold(struct kunit *test, struct fidfd_peer *peer, u32 bytes)
{
	KUNIT_ASSERT_TRUE(test, fidfd_credit_spend(peer, bytes));
	fidfd_credit_hold(peer, 1, bytes);
}

static void release_all(struct fidfd_peer *peer)
{
	peer->proto->bytes_pool.held -= peer->rx.byte_share.held;
	peer->proto->ops_pool.held -= peer->rx.op_share.held;
	peer->rx.op_share.held = 0;
	peer->rx.byte_share.held = 0;
}

static void top_up(struct fidfd_peer *peer)
{
	peer->conn.path->open.len = 0;
	call_locked(peer, fidfd_credit_return);
}

static void peers_never_get_more_than_the_pool(struct kunit *test)
{
	struct fidfd_peer *peers = new_peers(test, PEERS), *peer;
	const struct fidfd_pool *pool = &peers->proto->bytes_pool;
	u64 sum, peak = 0;
	u32 round;

	for (round = 0; round < 12000; round++) {
		peer = &peers[test_below(test, PEERS)];
		hold(test, peer,
		     peer->rx.byte_share.granted -
			     test_below(test,
					peer->rx.byte_share.granted / 2 + 1));
		if (!test_below(test, 200))
			release_all(peer);
		if (!test_below(test, 20)) {
			call_locked(peer, fidfd_credit_close);
			call_locked(peer, fidfd_credit_open);
		}
		top_up(peer);
		KUNIT_ASSERT_LE(test, peer->rx.op_share.granted,
				FIDFD_CREDIT_COUNT);
		KUNIT_ASSERT_LE(test, peer->rx.byte_share.granted,
				FIDFD_CREDIT_BYTES);

		for (sum = 0, peer = peers; peer < peers + PEERS; peer++)
			sum += peer->rx.byte_share.granted +
			       peer->rx.byte_share.held;
		KUNIT_ASSERT_EQ(test, sum, pool->granted + pool->held);
		KUNIT_ASSERT_LE(test, sum, pool->max);
		peak = max(peak, sum);
	}
	KUNIT_EXPECT_GE(test, peak, pool->max - pool->max / 8);
}

/* Spends all the credit that the peer can get, on messages of @size bytes. */
static void flood(struct fidfd_peer *peer, u32 size)
{
	struct fidfd_proto *proto = peer->proto;
	u32 count;

	for (;;) {
		count = peer->rx.op_share.granted;
		if (size)
			count = min(count, peer->rx.byte_share.granted / size);
		if (!count)
			return;
		peer->rx.op_share.granted -= count;
		proto->ops_pool.granted -= count;
		peer->rx.byte_share.granted -= count * size;
		proto->bytes_pool.granted -= count * size;
		fidfd_credit_hold(peer, count, count * size);
		top_up(peer);
	}
}

static void a_peer_that_has_run_out_gets_back_what_is_freed(struct kunit *test)
{
	struct fidfd_peer *peer = new_peers(test, 1);

	flood(peer, SZ_4K);
	KUNIT_EXPECT_FALSE(test, fidfd_credit_spend(peer, 1));
	flood(peer, 0);
	KUNIT_EXPECT_FALSE(test, fidfd_credit_spend(peer, 0));
	KUNIT_EXPECT_TRUE(test, peer->proto->withheld);

	peer->rx.op_share.held--;
	peer->proto->ops_pool.held--;
	top_up(peer);
	KUNIT_EXPECT_EQ(test, 1, peer->rx.op_share.granted);
	release_all(peer);
	top_up(peer);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_COUNT, peer->rx.op_share.granted);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_BYTES, peer->rx.byte_share.granted);
}

static void one_of_a_thousand_peers_gets_most(struct kunit *test)
{
	struct fidfd_peer *peers = new_peers(test, 1000);

	flood(peers, SZ_1K);
	KUNIT_EXPECT_GE(test, peers->rx.byte_share.held, 24 * SZ_1M);
	flood(peers, 0);
	KUNIT_EXPECT_GE(test, peers->rx.op_share.held, 500000);

	/* Another, whose path is new, still gets a window. */
	call_locked(&peers[1], fidfd_credit_close);
	call_locked(&peers[1], fidfd_credit_open);
	KUNIT_EXPECT_EQ(test, 128, peers[1].rx.op_share.granted);
	KUNIT_EXPECT_GE(test, peers[1].rx.byte_share.granted, SZ_8K);
}

static void many_peers_together_cannot_flood_an_endpoint(struct kunit *test)
{
	struct fidfd_peer *peers = new_peers(test, 10 * PEERS), *peer;

	for (peer = peers; peer < peers + 10 * PEERS; peer++) {
		flood(peer, 0);
		KUNIT_EXPECT_GT(test, peer->rx.op_share.held, 0);
	}
	KUNIT_EXPECT_LE(test, peers->proto->ops_pool.held, FIDFD_DEF_HELD);

	/* A peer whose messages have been taken is served, though others wait. */
	peers->proto->ops_pool.max = SZ_1K;
	release_all(--peer);
	top_up(peer);
	KUNIT_EXPECT_EQ(test, 1, peer->rx.op_share.granted);
}

/* Release 0.1.0 has no FIDFD_WIRE_EXT, and half as many ids. */
static void a_peer_without_ext_cannot_run_out_of_ids(struct kunit *test)
{
	struct fidfd_peer *peer = new_peers(test, 1);

	peer->conn.features = 0;
	while (peer->rx.op_share.granted) {
		hold(test, peer, 0);
		peer->conn.answers++;
	}
	top_up(peer);
	KUNIT_EXPECT_EQ(test, 0, peer->rx.op_share.granted);
	peer->conn.answers = 0;
	top_up(peer);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_COUNT, peer->rx.op_share.granted);
}

static void reconnecting_earns_nothing_behind_a_full_cq(struct kunit *test)
{
	struct fidfd_peer *peer = new_peers(test, 1);

	atomic_set(&peer->proto->unpaid, FIDFD_MAX_UNPAID);
	call_locked(peer, fidfd_credit_close);
	call_locked(peer, fidfd_credit_open);
	KUNIT_EXPECT_EQ(test, 0, peer->rx.op_share.granted);
	KUNIT_EXPECT_TRUE(test, peer->proto->withheld);

	atomic_dec(&peer->proto->unpaid);
	top_up(peer);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_COUNT, peer->rx.op_share.granted);
}

static void a_peers_credit_cannot_wrap(struct kunit *test)
{
	struct fidfd_peer *peer = new_peers(test, 1);

	KUNIT_EXPECT_EQ(test, 0, take_credit(peer, 1, 1));
	KUNIT_EXPECT_EQ(test, -EPROTO, take_credit(peer, U32_MAX, 0));
	KUNIT_EXPECT_EQ(test, -EPROTO, take_credit(peer, 0, U32_MAX));
	KUNIT_EXPECT_EQ(test, 0,
			take_credit(peer, FIDFD_CREDIT_COUNT - 1,
				    FIDFD_CREDIT_BYTES - 1));
}

static struct kunit_case credit_cases[] = {
	KUNIT_CASE(peers_never_get_more_than_the_pool),
	KUNIT_CASE(a_peer_that_has_run_out_gets_back_what_is_freed),
	KUNIT_CASE(one_of_a_thousand_peers_gets_most),
	KUNIT_CASE(a_peer_without_ext_cannot_run_out_of_ids),
	KUNIT_CASE(many_peers_together_cannot_flood_an_endpoint),
	KUNIT_CASE(reconnecting_earns_nothing_behind_a_full_cq),
	KUNIT_CASE(a_peers_credit_cannot_wrap),
	{}
};

static struct kunit_suite credit_suite = {
	.name = "fidfd_credit",
	.init = test_seed,
	.test_cases = credit_cases,
};

kunit_test_suite(credit_suite);

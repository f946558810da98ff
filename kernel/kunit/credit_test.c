// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Message credit, among peers that hold and release at random. */
#include "conn/conn.h"
#include "kunit/tests.h"

#define PEERS 100

/* A failed assertion ends a case at once, so none holds the lock for long. */
static void locked(struct fidfd_conn *conn,
		   void (*call)(struct fidfd_conn *conn))
{
	mutex_lock(&conn->ep->xprt.progress->lock);
	call(conn);
	mutex_unlock(&conn->ep->xprt.progress->lock);
}

static int take_credit(struct fidfd_conn *conn, u32 count, u32 bytes)
{
	int err;

	mutex_lock(&conn->ep->xprt.progress->lock);
	err = fidfd_credit_received(conn, count, bytes);
	mutex_unlock(&conn->ep->xprt.progress->lock);
	return err;
}

/* Connections whose credit records go into one frame that is never sent. */
static struct fidfd_conn *new_conns(struct kunit *test, int count)
{
	struct fidfd_conn *conns = test_alloc(test, count * sizeof(*conns));
	struct fidfd_path *path = test_alloc(test, sizeof(*path));
	struct fidfd_ep *ep = test_alloc(test, sizeof(*ep));

	path->open = test_alloc(test, sizeof(*path->open));
	path->open->hdr = test_alloc(test, FIDFD_FRAME_SIZE);
	ep->xprt.progress = test_alloc(test, sizeof(*ep->xprt.progress));
	mutex_init(&ep->xprt.progress->lock);
	fidfd_credit_init(ep);
	while (count--) {
		conns[count].ep = ep;
		conns[count].path = path;
		conns[count].features = FIDFD_WIRE_EXT;
		INIT_LIST_HEAD(&conns[count].pulls);
		locked(&conns[count], fidfd_credit_open);
	}
	return conns;
}

static void hold(struct kunit *test, struct fidfd_conn *conn, u32 bytes)
{
	KUNIT_ASSERT_TRUE(test, fidfd_credit_spend(conn, bytes));
	fidfd_credit_hold(conn, 1, bytes);
}

static void release_all(struct fidfd_conn *conn)
{
	conn->ep->bytes_pool.held -= conn->rx_bytes.held;
	conn->ep->ops_pool.held -= conn->rx_ops.held;
	conn->rx_ops.held = 0;
	conn->rx_bytes.held = 0;
}

static void top_up(struct fidfd_conn *conn)
{
	conn->path->open_len = 0;
	locked(conn, fidfd_credit_return);
}

static void peers_never_get_more_than_the_pool(struct kunit *test)
{
	struct fidfd_conn *conns = new_conns(test, PEERS), *conn;
	const struct fidfd_pool *pool = &conns->ep->bytes_pool;
	u64 sum, peak = 0;
	u32 round;

	for (round = 0; round < 12000; round++) {
		conn = &conns[test_below(test, PEERS)];
		hold(test, conn,
		     conn->rx_bytes.granted -
			     test_below(test, conn->rx_bytes.granted / 2 + 1));
		if (!test_below(test, 200))
			release_all(conn);
		if (!test_below(test, 20)) {
			locked(conn, fidfd_credit_close);
			locked(conn, fidfd_credit_open);
		}
		top_up(conn);
		KUNIT_ASSERT_LE(test, conn->rx_ops.granted, FIDFD_CREDIT_COUNT);
		KUNIT_ASSERT_LE(test, conn->rx_bytes.granted,
				FIDFD_CREDIT_BYTES);

		for (sum = 0, conn = conns; conn < conns + PEERS; conn++)
			sum += conn->rx_bytes.granted + conn->rx_bytes.held;
		KUNIT_ASSERT_EQ(test, sum, pool->granted + pool->held);
		KUNIT_ASSERT_LE(test, sum, pool->max);
		peak = max(peak, sum);
	}
	KUNIT_EXPECT_GE(test, peak, pool->max - pool->max / 8);
}

/* Spends all the credit that the peer can get, on messages of @size bytes. */
static void flood(struct fidfd_conn *conn, u32 size)
{
	struct fidfd_ep *ep = conn->ep;
	u32 count;

	for (;;) {
		count = conn->rx_ops.granted;
		if (size)
			count = min(count, conn->rx_bytes.granted / size);
		if (!count)
			return;
		conn->rx_ops.granted -= count;
		ep->ops_pool.granted -= count;
		conn->rx_bytes.granted -= count * size;
		ep->bytes_pool.granted -= count * size;
		fidfd_credit_hold(conn, count, count * size);
		top_up(conn);
	}
}

static void a_peer_that_has_run_out_gets_back_what_is_freed(struct kunit *test)
{
	struct fidfd_conn *conn = new_conns(test, 1);

	flood(conn, SZ_4K);
	KUNIT_EXPECT_FALSE(test, fidfd_credit_spend(conn, 1));
	flood(conn, 0);
	KUNIT_EXPECT_FALSE(test, fidfd_credit_spend(conn, 0));
	KUNIT_EXPECT_TRUE(test, conn->ep->withheld);

	conn->rx_ops.held--;
	conn->ep->ops_pool.held--;
	top_up(conn);
	KUNIT_EXPECT_EQ(test, 1, conn->rx_ops.granted);
	release_all(conn);
	top_up(conn);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_COUNT, conn->rx_ops.granted);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_BYTES, conn->rx_bytes.granted);
}

static void one_of_a_thousand_peers_gets_most(struct kunit *test)
{
	struct fidfd_conn *conns = new_conns(test, 1000);

	flood(conns, SZ_1K);
	KUNIT_EXPECT_GE(test, conns->rx_bytes.held, 24 * SZ_1M);
	flood(conns, 0);
	KUNIT_EXPECT_GE(test, conns->rx_ops.held, 500000);

	/* Another, whose channel is new, still gets a window. */
	locked(&conns[1], fidfd_credit_close);
	locked(&conns[1], fidfd_credit_open);
	KUNIT_EXPECT_EQ(test, 128, conns[1].rx_ops.granted);
	KUNIT_EXPECT_GE(test, conns[1].rx_bytes.granted, SZ_8K);
}

static void many_peers_together_cannot_flood_an_endpoint(struct kunit *test)
{
	struct fidfd_conn *conns = new_conns(test, 10 * PEERS), *conn;

	for (conn = conns; conn < conns + 10 * PEERS; conn++) {
		flood(conn, 0);
		KUNIT_EXPECT_GT(test, conn->rx_ops.held, 0);
	}
	KUNIT_EXPECT_LE(test, conns->ep->ops_pool.held, FIDFD_DEF_HELD);

	/* A peer whose messages have been taken is served, though others wait. */
	conns->ep->ops_pool.max = SZ_1K;
	release_all(--conn);
	top_up(conn);
	KUNIT_EXPECT_EQ(test, 1, conn->rx_ops.granted);
}

static void a_released_peer_cannot_run_out_of_ids(struct kunit *test)
{
	struct fidfd_conn *conn = new_conns(test, 1);

	conn->features = 0;
	while (conn->rx_ops.granted) {
		hold(test, conn, 0);
		conn->answers++;
	}
	top_up(conn);
	KUNIT_EXPECT_EQ(test, 0, conn->rx_ops.granted);
	conn->answers = 0;
	top_up(conn);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_COUNT, conn->rx_ops.granted);
}

static void reconnecting_earns_nothing_behind_a_full_cq(struct kunit *test)
{
	struct fidfd_conn *conn = new_conns(test, 1);

	atomic_set(&conn->ep->unpaid, FIDFD_MAX_UNPAID);
	locked(conn, fidfd_credit_close);
	locked(conn, fidfd_credit_open);
	KUNIT_EXPECT_EQ(test, 0, conn->rx_ops.granted);
	KUNIT_EXPECT_TRUE(test, conn->ep->withheld);

	atomic_dec(&conn->ep->unpaid);
	top_up(conn);
	KUNIT_EXPECT_EQ(test, FIDFD_CREDIT_COUNT, conn->rx_ops.granted);
}

static void a_peers_credit_cannot_wrap(struct kunit *test)
{
	struct fidfd_conn *conn = new_conns(test, 1);

	KUNIT_EXPECT_EQ(test, 0, take_credit(conn, 1, 1));
	KUNIT_EXPECT_EQ(test, -EPROTO, take_credit(conn, U32_MAX, 0));
	KUNIT_EXPECT_EQ(test, -EPROTO, take_credit(conn, 0, U32_MAX));
	KUNIT_EXPECT_EQ(test, 0,
			take_credit(conn, FIDFD_CREDIT_COUNT - 1,
				    FIDFD_CREDIT_BYTES - 1));
}

static struct kunit_case credit_cases[] = {
	KUNIT_CASE(peers_never_get_more_than_the_pool),
	KUNIT_CASE(a_peer_that_has_run_out_gets_back_what_is_freed),
	KUNIT_CASE(one_of_a_thousand_peers_gets_most),
	KUNIT_CASE(a_released_peer_cannot_run_out_of_ids),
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

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An established pair's round trips wait for no firmware command. Each command is
 * held until a whole round trip has passed it, so no speed is assumed.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "firmware.h"
#include "pair.h"
#include "region.h"
#include "tagged.h"

#define PEERS 100
#define WAVE 10 /* peers that connect at once */
#define TRANSFERS 8
/* A command that no round trip can pass is let go after this long. */
#define HOLD_MS 5000

/*
 * @server is the endpoint of the pair, and @partner its peer. The newcomers are
 * endpoints of @crowd's domain. On MSG endpoints, @accepted are their other ends,
 * which share the receive context @receiver with @server.
 */
struct scene {
	struct node server, partner, receiver, crowd;
	struct node newcomers[PEERS], accepted[PEERS];
	union name name;
	int peers;
	void (*work)(struct scene *scene);
	atomic_bool done;
};

FIXTURE(firmware)
{
	struct scene scene;
};

FIXTURE_VARIANT(firmware)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(firmware, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(firmware, msg_sharing_receives) { FI_EP_MSG };
/* clang-format on */

static void share_receives(struct node *server, struct node *receiver)
{
	server->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node_open(server);
	CHECK_EQ(0, fi_srx_context(server->domain, server->info->rx_attr,
				   &receiver->ep, NULL));
	node_bind(server, &receiver->ep->fid, 0);
}

FIXTURE_SETUP(firmware)
{
	struct scene *scene = &self->scene;
	struct node *server = &scene->server;

	if (!in_guest())
		SKIP(return, "loads a module");
	node_init(server, variant->type, RMA_CAPS | FI_TAGGED);
	node_init(&scene->partner, variant->type, RMA_CAPS | FI_TAGGED);
	node_init(&scene->crowd, variant->type, RMA_CAPS | FI_TAGGED);
	if (variant->type == FI_EP_MSG)
		share_receives(server, &scene->receiver);
	node_pair(server, &scene->partner);
	scene->name = server->pep ? node_listen(server) : node_name(server);
	scene->receiver.ep = scene->receiver.ep ?: server->ep;
	scene->receiver.peer = FI_ADDR_UNSPEC;
	node_open(&scene->crowd);
	if (scene->crowd.av)
		node_insert(&scene->crowd, &scene->name);
}

/* The test's process has ended, and that has closed everything. */
FIXTURE_TEARDOWN_PARENT(firmware)
{
	if (in_guest())
		firmware_fast();
}

static void open_newcomers(struct scene *scene, int peers)
{
	scene->peers = peers;
	for (int i = 0; i < peers; i++) {
		scene->newcomers[i] = scene->crowd;
		node_enable(&scene->newcomers[i]);
	}
}

static void connect_rdm(struct scene *scene, int first, int end)
{
	for (int i = first; i < end; i++)
		CHECK_EQ(0, tsend_flags(&scene->newcomers[i], NULL, 0, i,
					CTX(1), FI_DELIVERY_COMPLETE));
	for (int i = first; i < end; i++)
		expect_done(scene->crowd.tx_cq, CTX(1));
}

static void connect_msg(struct scene *scene, int first, int end)
{
	for (int i = first; i < end; i++)
		node_connect(&scene->newcomers[i], &scene->name);
	for (int i = first; i < end; i++) {
		scene->accepted[i] = scene->server;
		scene->accepted[i].ep = NULL;
		node_make_ep(&scene->accepted[i],
			     expect_event(scene->server.eq, FI_CONNREQ).info);
	}
	for (int i = first; i < end; i++)
		CHECK_EQ(0, fi_accept(scene->accepted[i].ep, NULL, 0));
	for (int i = first; i < end; i++) {
		expect_event(scene->server.eq, FI_CONNECTED);
		expect_event(scene->crowd.eq, FI_CONNECTED);
	}
}

static void connect_all(struct scene *scene)
{
	for (int first = 0, end; first < scene->peers; first = end) {
		end = first + WAVE < scene->peers ? first + WAVE : scene->peers;
		if (scene->server.pep)
			connect_msg(scene, first, end);
		else
			connect_rdm(scene, first, end);
	}
}

/* Several at once, so that each needs an MR of its own. */
static void transfer_all(struct scene *scene)
{
	char *buf = pattern_alloc(TRANSFERS * LARGE, 1);

	for (size_t i = 0, at = 0; i < TRANSFERS; i++, at += LARGE)
		rma_post(&scene->newcomers[0],
			 i % 2 ? READ_OP(buf + at, LARGE, at) :
				 WRITE_OP(buf + at, LARGE, at),
			 CTX(1));
	for (int i = 0; i < TRANSFERS; i++)
		expect_done(scene->crowd.tx_cq, CTX(1));
}

static void round_trip(struct scene *scene)
{
	struct node *server = &scene->server, *partner = &scene->partner;
	static uint64_t number;
	uint64_t there, back;

	number++;
	post_recv(&scene->receiver, &there, sizeof(there), &there);
	post_recv(partner, &back, sizeof(back), &back);
	CHECK_EQ(0, fi_inject(partner->ep, &number, 8, partner->peer));
	expect_done(server->rx_cq, &there);
	CHECK_EQ(0, fi_inject(server->ep, &there, 8, server->peer));
	expect_done(partner->rx_cq, &back);
	CHECK_EQ(number, back);
}

static void *run_work(void *arg)
{
	struct scene *scene = arg;

	scene->work(scene);
	scene->done = true;
	return NULL;
}

static void *run_round_trips(void *arg)
{
	struct scene *scene = arg;

	while (!scene->done) {
		long long held = firmware_started();

		round_trip(scene);
		firmware_release(held);
	}
	return NULL;
}

/* Runs @work beside round trips, and returns how many commands it took. */
static long long overtake(struct scene *scene,
			  void (*work)(struct scene *scene))
{
	long long first, expired;
	pthread_t worker, pair;

	round_trip(scene);
	firmware_slow(HOLD_MS);
	first = firmware_started();
	expired = firmware_expired();
	scene->work = work;
	CHECK_EQ(0, pthread_create(&worker, NULL, run_work, scene));
	CHECK_EQ(0, pthread_create(&pair, NULL, run_round_trips, scene));
	for (bool done = false; !done; sleep_ms(50)) {
		done = scene->done;
		if (firmware_expired() == expired)
			continue;
		firmware_fast();
		FAIL("a round trip waited for one of the first %lld commands",
		     firmware_started() - first);
	}
	firmware_fast();
	CHECK_EQ(0, pthread_join(worker, NULL));
	CHECK_EQ(0, pthread_join(pair, NULL));
	expect_traffic(&scene->server);
	return firmware_started() - first;
}

TEST_F(firmware, round_trips_go_on_while_peers_connect)
{
	struct scene *scene = &self->scene;
	/* The disconnects of so many would use up an old rxe's address handles. */
	int peers = slowdown() > 1 || has_old_rxe() ? WAVE : PEERS;

	open_newcomers(scene, peers);
	/* Each end of a connection makes a QP, and changes its state. */
	ASSERT_GE(overtake(scene, connect_all), 4 * peers);
	if (!scene->server.pep)
		ASSERT_EQ(peers + 1, node_stat(&scene->server, "channels"));
}

TEST_F(firmware, round_trips_go_on_while_mrs_are_allocated)
{
	struct scene *scene = &self->scene;
	struct node *target = scene->server.pep ? &scene->accepted[0] :
						  &scene->server;
	char *region = buffer_alloc(TRANSFERS * LARGE);

	/* Adjacent pages would need no MR. */
	for (size_t at = 0; at < TRANSFERS * LARGE; at += 2 * getpagesize())
		region[at] = 1;
	pattern_fill(region, TRANSFERS * LARGE, 2);
	region_open(&scene->server, region, TRANSFERS * LARGE, REMOTE_ACCESS,
		    KEY);
	open_newcomers(scene, 1);
	connect_all(scene);
	ASSERT_GE(overtake(scene, transfer_all), 2);
	ASSERT_GE(node_stat(target, "registrations"), 1);
}

/* Its program may leave no CPU to the workqueue that allocates MRs. */
TEST_F(firmware, a_real_time_thread_waits_for_no_mr)
{
	const struct sched_param priority = { 1 };
	struct scene *scene = &self->scene;
	long long expired;
	void *region;

	region = region_alloc(&scene->server, LARGE);
	expect_write(&scene->partner, 0, region, SMALL);
	firmware_slow(HOLD_MS * slowdown());
	expired = firmware_expired();
	ASSERT_EQ(0, sched_setscheduler(0, SCHED_FIFO, &priority));
	expect_write(&scene->partner, 0, region, LARGE);
	expect_read(&scene->partner, 0, region, LARGE);
	ASSERT_EQ(expired, firmware_expired());
	firmware_fast();
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Which peers go by the local transport, and endpoints that have both kinds. */
#include <poll.h>
#include <sched.h>

#include <rdma/fi_trigger.h>

#include "near.h"
#include "pair.h"

/* On a device of its own, whose counts no other test can have moved. */
FIXTURE(choice)
{
	struct node a, b;
};

FIXTURE_SETUP(choice)
{
	NEEDS_GUEST_DEVICE(FI_EP_RDM);
	if (strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "only rxe counts its packets");
	scratch_link_add();
}

FIXTURE_TEARDOWN_PARENT(choice)
{
	scratch_link_delete();
}

static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_RDM, FI_EP_DGRAM };

static bool has_rc_qp(void)
{
	return !shell(
		"qps=$(rdma resource show qp link %s/1 type RC) && [ \"$qps\" ]",
		SCRATCH_DEVICE);
}

/* A scalable endpoint; its last context of each direction shares its CQs. */
struct scalable {
	struct node node, tx, rx;
};

static void open_scalable(struct scalable *sep)
{
	struct node *node = &sep->node;

	near_init(node, FI_EP_RDM, FI_MSG | FI_NAMED_RX_CTX, SCRATCH_ADDR);
	node->hints->ep_attr->tx_ctx_cnt = 2;
	node->hints->ep_attr->rx_ctx_cnt = 2;
	node->av_attr.rx_ctx_bits = 1;
	node_open(node);
	CHECK_EQ(0, fi_scalable_ep(node->domain, node->info, &node->ep, NULL));
	CHECK_EQ(0, fi_scalable_ep_bind(node->ep, &node->av->fid, 0));
	sep->tx = *node;
	sep->rx = *node;
	CHECK_EQ(0, fi_tx_context(node->ep, 1, NULL, &sep->tx.ep, NULL));
	CHECK_EQ(0, fi_rx_context(node->ep, 1, NULL, &sep->rx.ep, NULL));
	CHECK_EQ(0, fi_ep_bind(sep->tx.ep, &node->tx_cq->fid, FI_SEND));
	CHECK_EQ(0, fi_ep_bind(sep->rx.ep, &node->rx_cq->fid, FI_RECV));
	node_enable(&sep->tx);
	node_enable(&sep->rx);
}

static void pass_between_contexts(struct scalable *from, struct scalable *to)
{
	from->tx.peer = fi_rx_addr(from->node.peer, 1, 1);
	node_transfer(&from->tx, &to->rx, SMALL);
	node_transfer(&from->tx, &to->rx, LARGE);
	check_transports(&from->tx, true, false);
}

TEST_F(choice, near_peers_of_each_kind_use_no_packet_and_no_qp)
{
	struct node a[ARRAY_SIZE(types)], b[ARRAY_SIZE(types)];
	struct scalable left, right;

	for (int i = 0; i < ARRAY_SIZE(types); i++) {
		near_init(&a[i], types[i], FI_MSG, SCRATCH_ADDR);
		near_init(&b[i], types[i], FI_MSG, SCRATCH_ADDR);
		node_pair(&a[i], &b[i]);
		ASSERT_STREQ(SCRATCH_DEVICE, a[i].info->domain_attr->name);
		expect_exchange(&a[i], &b[i]);
		expect_near(&a[i]);
		expect_near(&b[i]);
	}
	open_scalable(&left);
	open_scalable(&right);
	node_pair(&left.node, &right.node);
	TRACED(pass_between_contexts(&left, &right));
	TRACED(pass_between_contexts(&right, &left));

	EXPECT_EQ(0, device_packets(SCRATCH_DEVICE));
	EXPECT_FALSE(has_rc_qp());
}

TEST_F(choice, either_side_can_make_both_use_the_device)
{
	for (int i = 0; i < 2 * ARRAY_SIZE(types); i++) {
		long long before = device_packets(SCRATCH_DEVICE);

		near_init(&self->a, types[i / 2], FI_MSG, SCRATCH_ADDR);
		near_init(&self->b, types[i / 2], FI_MSG, SCRATCH_ADDR);
		open_far(i % 2 ? &self->a : &self->b);
		node_pair(&self->a, &self->b);
		expect_exchange(&self->a, &self->b);
		expect_far(&self->a);
		expect_far(&self->b);
		TRACED(check_packets_since(SCRATCH_DEVICE, before));
		if (!i)
			EXPECT_TRUE(has_rc_qp());
		node_close(&self->a);
		node_close(&self->b);
	}
}

FIXTURE(kind)
{
	struct node server, client;
};

FIXTURE_VARIANT(kind)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(kind, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(kind, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(kind, dgram) { FI_EP_DGRAM };
/* clang-format on */

FIXTURE_SETUP(kind)
{
	NEEDS_GUEST_DEVICE(variant->type);
	near_init(&self->server, variant->type, FI_MSG, test_env("ADDR"));
	near_init(&self->client, variant->type, FI_MSG, test_env("ADDR"));
}

FIXTURE_TEARDOWN(kind)
{
	node_close(&self->server);
	node_close(&self->client);
}

#define SERVER (&self->server)
#define CLIENT (&self->client)

TEST_F(kind, a_server_that_starts_late_is_reached_without_the_device)
{
	union name name = unused_name(variant->type, SERVER->host);

	node_take_port(SERVER, &name);
	node_open(SERVER);
	contact_start(CLIENT, &name);
	if (variant->type == FI_EP_MSG) {
		/* Here it is the program that tries again. */
		ASSERT_EQ(FI_ECONNREFUSED, contact_error(CLIENT));
		node_close_ep(CLIENT);
		node_serve(SERVER);
		contact_start(CLIENT, &name);
	} else {
		expect_no_completion(CLIENT->tx_cq);
		node_serve(SERVER);
	}
	TRACED(contact_finish(CLIENT, SERVER));
	expect_transfer(CLIENT, SERVER, SMALL);
	expect_near(CLIENT);
}

/* A connected server needs an endpoint for each peer, but only one CQ. */
TEST_F(kind, one_server_has_near_and_far_clients)
{
	struct node far, for_far;

	SERVER->one_cq = true;
	near_init(&far, variant->type, FI_MSG, SERVER->host);
	open_far(&far);
	node_pair(SERVER, CLIENT);
	for_far = *SERVER;
	if (variant->type == FI_EP_MSG)
		for_far.ep = NULL;
	node_pair(&for_far, &far);

	expect_exchange(&for_far, &far);
	expect_exchange(SERVER, CLIENT);
	expect_exchange(&for_far, &far);
	expect_near(CLIENT);
	expect_far(&far);
	if (variant->type == FI_EP_MSG) {
		expect_near(SERVER);
		expect_far(&for_far);
		node_close_ep(&for_far);
	} else {
		expect_near_and_far(SERVER);
	}
	node_close(&far);
}

static void enter_network_with(const char *host)
{
	CHECK(!unshare(CLONE_NEWNET));
	CHECK_EQ(
		0,
		shell("printf '%%s\\n' 'link set lo up' 'address add %s dev lo' | ip -batch -",
		      host));
}

static void reach_own_server(struct node *client, struct node *server,
			     const union name *name)
{
	contact_start(client, name);
	contact_finish(client, server);
	node_transfer(client, server, SMALL);
	check_transports(client, true, false);
}

TEST_F(kind, another_network_namespace_has_its_own_names)
{
	union name name = node_serve(SERVER), same;
	struct node server, client;
	struct child child;

	if (child_fork(&child)) {
		enter_network_with(SERVER->host);
		near_init(&server, variant->type, FI_MSG, SERVER->host);
		near_init(&client, variant->type, FI_MSG, SERVER->host);
		node_take_port(&server, &name);
		same = node_serve(&server);
		CHECK(!memcmp(&name, &same, sizeof(name)));
		child_barrier(&child);
		TRACED(reach_own_server(&client, &server, &name));
		child_barrier(&child);

		/* Now only the other namespace has the name. */
		node_close(&client);
		node_close(&server);
		near_init(&client, variant->type, FI_MSG, SERVER->host);
		contact_start(&client, &name);
		CHECK_EQ(FI_ECONNREFUSED, contact_error(&client));
		child_exit();
	}
	child_barrier(&child);
	TRACED(reach_own_server(CLIENT, SERVER, &name));
	child_barrier(&child);
	child_reap(&child);
	EXPECT_EQ(0, node_stat(SERVER, "held"));
	EXPECT_EQ(0, poll_fd(fd_of(&SERVER->eq->fid), POLLIN, 0));
}

/* An RDM endpoint with one CQ, and a peer of each kind. */

#define MIXED_CAPS \
	(RMA_CAPS | FI_TAGGED | FI_DIRECTED_RECV | FI_RMA_EVENT | FI_TRIGGER)

enum {
	NEAR,
	FAR,
	PEERS
};

FIXTURE(mixed)
{
	struct node hub, peers[PEERS];
	fi_addr_t addrs[PEERS];
};

FIXTURE_SETUP(mixed)
{
	NEEDS_GUEST_DEVICE(FI_EP_RDM);
	near_init(&self->hub, FI_EP_RDM, MIXED_CAPS, test_env("ADDR"));
	self->hub.one_cq = true;
	for (int i = 0; i < PEERS; i++)
		near_init(&self->peers[i], FI_EP_RDM, MIXED_CAPS,
			  test_env("ADDR"));
	open_far(&self->peers[FAR]);
}

FIXTURE_TEARDOWN(mixed)
{
	if (self->hub.ep && !_metadata->exit_code) {
		expect_near_and_far(&self->hub);
		expect_near(&self->peers[NEAR]);
		expect_far(&self->peers[FAR]);
	}
	regions_close();
	node_close(&self->hub);
	for (int i = 0; i < PEERS; i++)
		node_close(&self->peers[i]);
}

#define HUB (&self->hub)
#define PEER(i) (&self->peers[i])

static void meet(FIXTURE_DATA(mixed) * self)
{
	for (int i = 0; i < PEERS; i++) {
		node_pair(HUB, PEER(i));
		self->addrs[i] = HUB->peer;
	}
}

static struct node *hub_to(FIXTURE_DATA(mixed) * self, int peer)
{
	HUB->peer = self->addrs[peer];
	return HUB;
}

#define EACH 12 /* messages from one peer */

static uint64_t tag_of(int peer, int number)
{
	return 1 + number * PEERS + peer;
}

static size_t length_of(uint64_t tag)
{
	return tag % 3 ? SMALL : LARGE;
}

/* The first receives are posted before their messages, and the rest after. */
TEST_F(mixed, wildcard_receives_take_each_peers_messages_in_order)
{
	struct fi_cq_err_entry entries[PEERS * EACH];
	char *in = buffer_alloc(PEERS * EACH * LARGE);
	int next[PEERS] = {};

	meet(self);
	HUB->peer = FI_ADDR_UNSPEC;
	for (int i = 0; i < PEERS * EACH; i++) {
		if (i == EACH) {
			for (uint64_t tag = 1; tag <= PEERS * EACH; tag++)
				tagged_send(PEER((tag - 1) % PEERS), tag,
					    length_of(tag));
			wait_until_held(HUB, EACH);
		}
		ASSERT_EQ(0, trecv_flags(HUB, in + i * LARGE, LARGE, 0, ANY_TAG,
					 &entries[i], FI_COMPLETION));
	}
	for (int i = 0; i < PEERS * EACH; i++) {
		struct fi_cq_err_entry entry = cq_next(HUB->rx_cq);

		ASSERT_EQ(0, entry.err);
		*(struct fi_cq_err_entry *)entry.op_context = entry;
	}

	for (int i = 0; i < PEERS * EACH; i++) {
		uint64_t tag = entries[i].tag;
		int peer = (tag - 1) % PEERS;

		ASSERT_EQ(tag_of(peer, next[peer]++), tag);
		ASSERT_EQ(length_of(tag), entries[i].len);
		ASSERT_TRUE(
			pattern_matches(in + i * LARGE, length_of(tag), tag));
	}
	for (int i = 0; i < PEERS; i++)
		cq_drain(PEER(i)->tx_cq, EACH);
}

TEST_F(mixed, age_and_source_decide_a_match_and_the_transport_does_not)
{
	meet(self);
	for (int first = 0; first < PEERS; first++) {
		for (int i = 0; i < 4; i++) {
			tagged_send(PEER((first + i) % PEERS), 1 + i, LARGE);
			wait_until_held(HUB, 1 + i);
		}
		expect_next_tagged(hub_to(self, !first), 2, LARGE);
		HUB->peer = FI_ADDR_UNSPEC;
		expect_next_tagged(HUB, 1, LARGE);
		expect_next_tagged(HUB, 3, LARGE);
		expect_next_tagged(HUB, 4, LARGE);
	}
}

TEST_F(mixed, both_use_one_region_and_move_its_counter)
{
	struct fid_cntr *written = node_add_cntr(HUB, FI_REMOTE_WRITE);
	char *region = region_alloc(HUB, LARGE);

	meet(self);
	for (int i = 0; i < PEERS; i++) {
		char *theirs = region_alloc(PEER(i), LARGE);

		expect_write(PEER(i), 0, region, LARGE);
		expect_write(PEER(i), 8, region + 8, SMALL);
		expect_read(PEER(i), 0, region, LARGE);
		cntr_await(written, 2 * (i + 1));
		expect_write(hub_to(self, i), 0, theirs, LARGE);
		expect_read(HUB, 0, theirs, LARGE);
	}
}

TEST_F(mixed, a_message_from_one_triggers_a_send_to_the_other)
{
	struct fid_cntr *received = node_add_cntr(HUB, FI_RECV);
	char *relayed = buffer_alloc(LARGE);

	meet(self);
	for (int from = 0; from < PEERS; from++) {
		struct fi_triggered_context context = {
			.event_type = FI_TRIGGER_THRESHOLD,
			.trigger.threshold = { received, from + 1 },
		};
		uint64_t tag = from + 1;

		post_trecv(hub_to(self, from), relayed, LARGE, tag, CTX(tag));
		ASSERT_EQ(0,
			  tsend_flags(hub_to(self, !from), relayed, LARGE, tag,
				      &context, FI_TRIGGER | FI_COMPLETION));
		tagged_send(PEER(from), tag, LARGE);
		expect_tagged(PEER(!from), tag, LARGE);
		expect_done(HUB->rx_cq, CTX(tag));
		expect_done(HUB->tx_cq, &context);
	}
}

/* Goes on until the parent speaks, so that all of the adders overlap. */
static void add_until_told(struct node *node, struct child *child)
{
	struct fetched fetched = {};

	node_join(node, child);
	do
		fetch_add_window(node, &fetched);
	while (!poll_fd(child->fd, POLLIN, 0));
	check_transports(node, true, false);
	child_barrier(child);
	child_send(child, &fetched, sizeof(fetched));
	child_exit();
}

/* A second domain has the word too, so no one lock covers all of the adders. */
TEST_F(mixed, fetch_adds_from_both_lose_nothing)
{
	uint64_t *word = region_alloc(HUB, sizeof(*word));
	struct fetched all = {}, theirs;
	struct child children[2];
	struct node second;

	near_init(&second, FI_EP_RDM, MIXED_CAPS, HUB->host);
	region_open(&second, word, sizeof(*word), REMOTE_ACCESS, KEY);
	for (int i = 0; i < ARRAY_SIZE(children); i++) {
		if (child_fork(&children[i]))
			add_until_told(PEER(NEAR), &children[i]);
		node_join(i ? &second : HUB, &children[i]);
	}
	meet(self);
	for (unsigned long i = 0; i < scaled(40); i++)
		for (int peer = 0; peer < PEERS; peer++)
			fetch_add_window(PEER(peer), &all);

	for (int i = 0; i < ARRAY_SIZE(children); i++) {
		child_barrier(&children[i]);
		child_recv(&children[i], &theirs, sizeof(theirs));
		child_reap(&children[i]);
		all.count += theirs.count;
		all.sum += theirs.sum;
	}
	TRACED(check_fetched(&all, *word));
}

TEST_F(mixed, a_buffer_is_pinned_once_for_both)
{
	meet(self);
	for (int i = 0; i < PEERS; i++)
		expect_transfer(hub_to(self, i), PEER(i), SMALL);
	for (int first = 0; first < PEERS; first++) {
		uint64_t before = domain_stats(HUB).pinned_total;
		char *out = pattern_alloc(LARGE, 1);

		for (int i = 0; i < 3; i++) {
			int to = (first + i) % PEERS;
			char *in = buffer_alloc(LARGE);

			post_trecv(PEER(to), in, LARGE, 1, in);
			post_tsend(hub_to(self, to), out, LARGE, 1, out);
			expect_done(PEER(to)->rx_cq, in);
			expect_done(HUB->tx_cq, out);
			ASSERT_TRUE(pattern_matches(in, LARGE, 1));
		}
		EXPECT_EQ((LARGE + getpagesize() - 1) / getpagesize(),
			  domain_stats(HUB).pinned_total - before);
	}
	EXPECT_EQ(2 * 3 * LARGE, node_stat(HUB, "zero-copy-bytes"));
}

TEST_HARNESS_MAIN

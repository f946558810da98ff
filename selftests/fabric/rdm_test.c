// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An RDM endpoint's table of connections, and how it names its peers. */
#include <arpa/inet.h>

#include "pair.h"
#include "tagged.h"

#define BURST 8

static size_t mixed_len(uint64_t tag)
{
	return tag % 4 ? SMALL : LARGE;
}

static void send_burst(struct node *node)
{
	for (int tag = 1; tag <= BURST; tag++)
		tagged_send(node, tag, mixed_len(tag));
}

static void receive_burst(struct node *node)
{
	for (int tag = 1; tag <= BURST; tag++)
		tagged_receive(node, tag, ANY_TAG, mixed_len(tag));
}

/* The sender that the CQ names for the next message. */
static fi_addr_t next_source(struct node *node)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	CHECK_EQ(0, fi_trecv(node->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0,
			     ANY_TAG, CTX(1)));
	CHECK_EQ(1, fi_cq_sreadfrom(node->rx_cq, &entry, 1, &source, NULL,
				    patience_ms()));
	return source;
}

TRIO_FIXTURE(rdm, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE)

TEST_F(rdm, one_channel_is_made_at_first_use_and_serves_both_ways)
{
	node_pair(&self->a, &self->b);
	EXPECT_EQ(0, node_stat(&self->a, "channels"));
	expect_transfer(&self->a, &self->b, SMALL);
	expect_transfer(&self->b, &self->a, LARGE);
	EXPECT_EQ(1, node_stat(&self->a, "channels-peak"));
	EXPECT_EQ(1, node_stat(&self->b, "channels-peak"));
}

TEST_F(rdm, works_over_ipv6)
{
	self->a.host = test_env("ADDR6");
	self->b.host = test_env("ADDR6");
	node_pair(&self->a, &self->b);
	EXPECT_EQ(AF_INET6, node_name(&self->a).any.sa_family);
	expect_transfer(&self->a, &self->b, LARGE);
	tagged_send(&self->b, 1, 0);
	EXPECT_EQ(self->a.peer, next_source(&self->a));
}

/* Each round has new endpoints, and a different head start for one side. */
static void connect_at_once(struct node *node, struct child *child)
{
	for (unsigned long round = 0; round < 4 + scaled(12); round++) {
		node_join(node, child);
		if (round % 2 == !child->pid)
			sleep_ms(round / 2 * slowdown());
		send_burst(node);
		receive_burst(node);
		cq_drain(node->tx_cq, BURST);
		CHECK_EQ(BURST, node_stat(node, "received"));
		child_barrier(child);
		node_close_ep(node);
	}
}

TEST_F(rdm, simultaneous_connects_lose_and_reorder_nothing)
{
	struct child child;

	if (child_fork(&child)) {
		connect_at_once(&self->b, &child);
		child_exit();
	}
	connect_at_once(&self->a, &child);
	child_reap(&child);
}

TEST_F(rdm, sends_to_itself)
{
	struct node *a = &self->a;

	node_learn(a, a);
	send_burst(a);
	receive_burst(a);
	cq_drain(a->tx_cq, BURST);
	expect_transfer(a, a, 3 * MiB);
	tagged_send(a, 1, 0);
	EXPECT_EQ(a->peer, next_source(a));
}

TEST_F(rdm, a_stranger_has_no_index_until_it_is_inserted)
{
	struct node *a = &self->a, *b = &self->b;
	fi_addr_t first = node_learn(a, &self->c);

	node_learn(b, a);
	tagged_send(b, 1, 0);
	EXPECT_EQ(FI_ADDR_NOTAVAIL, next_source(a));

	/* These arrive from a stranger, and are then asked for by name. */
	tagged_send(b, 2, LARGE);
	tagged_send(b, 3, 0);
	wait_until_held(a, 2);
	EXPECT_EQ(first + 1, node_learn(a, b));
	expect_tagged(a, 2, LARGE);
	EXPECT_EQ(a->peer, next_source(a));
}

TEST_F(rdm, source_err_tells_the_strangers_address)
{
	struct node *a = &self->a, *b = &self->b;
	union name name = node_name(b);
	struct fi_cq_err_entry entry;
	char in[SMALL];

	a->hints->caps |= FI_SOURCE_ERR;
	node_learn(b, a);
	post_trecv(a, in, SMALL, 1, CTX(1));
	tagged_send(b, 1, SMALL);
	entry = expect_error(a->rx_cq, CTX(1), FI_EADDRNOTAVAIL);
	EXPECT_EQ(SMALL, entry.len);
	EXPECT_TRUE(pattern_matches(in, SMALL, 1));
	ASSERT_EQ(sizeof(name.in), entry.err_data_size);
	EXPECT_EQ(0, memcmp(entry.err_data, &name, sizeof(name.in)));

	/* Index 0 shows that nothing was inserted unasked. */
	EXPECT_EQ(0, node_insert(a, entry.err_data));
	tagged_send(b, 2, 0);
	EXPECT_EQ(0, next_source(a));
	tagged_send(a, 3, SMALL);
	expect_tagged(b, 3, SMALL);
}

TEST_F(rdm, a_directed_receive_waits_for_its_sender)
{
	struct node *a = &self->a;
	char in[SMALL];

	node_pair(a, &self->b);
	post_trecv(a, in, SMALL, 1, CTX(7));
	node_pair(a, &self->c);
	tagged_send(&self->c, 1, LARGE);
	wait_until_held(a, 1);
	expect_no_completion(a->rx_cq);

	tagged_send(&self->b, 1, SMALL);
	EXPECT_EQ(SMALL, expect_done(a->rx_cq, CTX(7)).len);
	expect_tagged(a, 1, LARGE);
}

/* Nothing but the message makes the module look at this receive. */
TEST_F(rdm, a_directed_receive_lets_a_small_message_pass)
{
	struct node *a = &self->a;
	char in[SMALL];

	a->hints->caps &= ~FI_SOURCE;
	node_learn(&self->c, a);
	node_pair(a, &self->b);
	post_trecv(a, in, SMALL, 1, CTX(7));
	tagged_send(&self->c, 1, SMALL);
	expect_done(self->c.tx_cq, CTX(1));
	expect_no_completion(a->rx_cq);

	tagged_send(&self->b, 1, SMALL);
	expect_done(a->rx_cq, CTX(7));
	EXPECT_EQ(1, node_stat(a, "held"));
}

TEST_F(rdm, without_the_capability_a_receives_address_is_ignored)
{
	self->a.hints->caps &= ~FI_DIRECTED_RECV;
	node_learn(&self->b, &self->a);
	node_learn(&self->a, &self->c);
	tagged_send(&self->b, 1, SMALL);
	expect_tagged(&self->a, 1, SMALL);
}

TEST_F(rdm, an_index_that_is_reused_names_the_new_peer)
{
	struct node *a = &self->a, *b = &self->b, *c = &self->c;
	fi_addr_t index;

	node_pair(a, b);
	expect_transfer(a, b, SMALL);
	index = a->peer;
	ASSERT_EQ(0, fi_av_remove(a->av, &index, 1, 0));
	ASSERT_EQ(index, node_learn(a, c));
	tagged_send(a, 1, SMALL);
	expect_tagged(c, 1, SMALL);

	tagged_send(b, 1, 0);
	EXPECT_EQ(FI_ADDR_NOTAVAIL, next_source(a));
	node_learn(a, b);
	tagged_send(b, 2, 0);
	EXPECT_EQ(index + 1, next_source(a));
	tagged_send(a, 3, SMALL);
	expect_next_tagged(b, 3, SMALL);
}

TEST_F(rdm, a_peer_with_several_indices_is_named_by_the_oldest)
{
	struct node *a = &self->a, *b = &self->b;
	fi_addr_t indices[3];

	node_learn(b, a);
	for (size_t i = 0; i < ARRAY_SIZE(indices); i++) {
		indices[i] = node_learn(a, b);
		expect_transfer(a, b, SMALL);
	}
	EXPECT_EQ(1, node_stat(a, "channels-peak"));
	for (size_t i = 0; i < ARRAY_SIZE(indices); i++) {
		tagged_send(b, 1, 0);
		EXPECT_EQ(indices[i], next_source(a));
		ASSERT_EQ(0, fi_av_remove(a->av, &indices[i], 1, 0));
	}
}

TEST_F(rdm, an_index_that_is_not_in_use_is_refused)
{
	struct node *a = &self->a;
	fi_addr_t removed = node_learn(a, &self->c);
	const fi_addr_t bad[] = { removed, 99, 1ULL << 32, FI_ADDR_NOTAVAIL };

	node_pair(a, &self->b);
	ASSERT_EQ(0, fi_av_remove(a->av, &removed, 1, 0));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-FI_EINVAL,
			  fi_send(a->ep, NULL, 0, NULL, bad[i], CTX(1)));

	/* A receive may reach the module only after its call has returned. */
	if (!fi_recv(a->ep, NULL, 0, NULL, removed, CTX(2))) {
		expect_transfer(a, &self->b, SMALL);
		post_send(&self->b, NULL, 0, CTX(3));
		expect_error(a->rx_cq, CTX(2), FI_EINVAL);
	}
	expect_transfer(a, &self->b, SMALL);
}

TEST_F(rdm, a_service_is_a_name_until_close)
{
	struct node *a = &self->a, *b = &self->b, *c = &self->c;
	struct fid_ep *ep;
	char service[8];
	int ret;

	sprintf(service, "%d", ntohs(node_name(b).in.sin_port));
	node_enable(a);
	ASSERT_EQ(1,
		  fi_av_insertsvc(a->av, a->host, service, &a->peer, 0, NULL));
	tagged_send(a, 1, SMALL);
	expect_tagged(b, 1, SMALL);
	expect_done(a->tx_cq, CTX(1));

	/* The port is taken at some point between these two calls. */
	c->service = service;
	node_open(c);
	ret = fi_endpoint(c->domain, c->info, &ep, NULL);
	EXPECT_EQ(-FI_EADDRINUSE, ret);

	node_close_ep(b);
	node_enable(c);
	WAIT_UNTIL(!node_stat(a, "channels"));
	tagged_send(a, 2, SMALL);
	expect_tagged(c, 2, SMALL);
}

static void set_key(struct node *node, const char *key)
{
	node->hints->ep_attr->auth_key = (uint8_t *)strdup(key);
	node->hints->ep_attr->auth_key_size = strlen(key);
}

static void expect_rejected(struct node *from, struct node *to)
{
	node_learn(from, to);
	tagged_send(from, 1, SMALL);
	cq_expect(from->tx_cq, CTX(1), FI_EKEYREJECTED);
	CHECK_EQ(0, node_stat(to, "held"));
}

TEST_F(rdm, authorization_keys_keep_jobs_apart)
{
	struct node keyless;

	set_key(&self->a,
		"the key of one job, longer than a connect's data: 1");
	set_key(&self->b,
		"the key of one job, longer than a connect's data: 1");
	set_key(&self->c,
		"the key of one job, longer than a connect's data: 2");
	node_init(&keyless, FI_EP_RDM, FI_TAGGED);

	TRACED(expect_rejected(&self->c, &self->a));
	TRACED(expect_rejected(&keyless, &self->a));
	TRACED(expect_rejected(&self->a, &keyless));
	node_pair(&self->a, &self->b);
	expect_transfer(&self->a, &self->b, LARGE);
	expect_transfer(&self->b, &self->a, SMALL);
	node_close(&keyless);
}

FIXTURE(unanswered)
{
	unsigned int timeout;
};

FIXTURE_SETUP_IF(uses_device(), unanswered)
{
	if (!in_guest())
		SKIP(return, "needs an address that is known to be unused");
	self->timeout = swap_parameter("peer_timeout", 2);
}

FIXTURE_TEARDOWN_PARENT(unanswered)
{
	if (self->timeout)
		swap_parameter("peer_timeout", self->timeout);
}

/* On siw each call blocks a worker, and there are more than a workqueue runs. */
TEST_F_TIMEOUT(unanswered, hundreds_of_calls_all_end_in_time, 60)
{
	const int endpoints = 3, calls = scaled(128);
	struct node node, caller;
	union name name;

	node_init(&node, FI_EP_RDM, FI_TAGGED);
	name = node_name(&node);
	inet_pton(AF_INET, NOBODY_THERE, &name.in.sin_addr);
	for (int i = 0; i < endpoints; i++) {
		caller = node_sibling(&node);
		for (int call = 0; call < calls; call++) {
			name.in.sin_port = htons(2000 + call);
			caller.peer = node_insert(&node, &name);
			tagged_send(&caller, 1, 0);
		}
	}
	for (int i = 0; i < endpoints * calls; i++)
		expect_error(node.tx_cq, CTX(1), ANY_ERROR);
}

TEST_HARNESS_MAIN

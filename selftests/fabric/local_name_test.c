// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Loopback addresses, as names and as destinations, and the local domain. */
#include <poll.h>
#include <sched.h>

#include "near.h"
#include "pair.h"

struct family {
	const char *loopback, *wildcard, *variable;
};

static const struct family ipv4 = { LOOPBACK, "0.0.0.0", "ADDR" };
static const struct family ipv6 = { LOOPBACK6, "::", "ADDR6" };

FIXTURE(name)
{
	struct node server, client;
	const char *loopback, *public;
};

FIXTURE_VARIANT(name)
{
	enum fi_ep_type type;
	const struct family *family;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(name, msg) { FI_EP_MSG, &ipv4 };
FIXTURE_VARIANT_ADD(name, msg6) { FI_EP_MSG, &ipv6 };
FIXTURE_VARIANT_ADD(name, rdm) { FI_EP_RDM, &ipv4 };
FIXTURE_VARIANT_ADD(name, rdm6) { FI_EP_RDM, &ipv6 };
FIXTURE_VARIANT_ADD(name, dgram) { FI_EP_DGRAM, &ipv4 };
/* clang-format on */

#define SERVER (&self->server)
#define CLIENT (&self->client)

FIXTURE_SETUP(name)
{
	uint64_t caps = FI_MSG | (variant->type == FI_EP_MSG ? 0 : FI_SOURCE);

	NEEDS_GUEST_DEVICE(variant->type);
	self->loopback = variant->family->loopback;
	self->public = test_env(variant->family->variable);
	near_init(SERVER, variant->type, caps, self->public);
	near_init(CLIENT, variant->type, caps, self->public);
}

FIXTURE_TEARDOWN(name)
{
	node_close(SERVER);
	node_close(CLIENT);
}

static bool is_on(const union name *name, const char *host)
{
	union name expected = name_on(host, name);

	return name->in.sin_port && !memcmp(name, &expected, sizeof(*name));
}

/* The server's answer comes from the entry that the client inserted. */
static void check_answer(struct node *client, struct node *server)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	node_learn(server, client);
	node_recv(client, NULL, 0, CTX(1));
	node_send(server, NULL, 0, CTX(2));
	cq_expect(server->tx_cq, CTX(2), 0);
	CHECK_EQ(1, fi_cq_sreadfrom(client->rx_cq, &entry, 1, &source, NULL,
				    patience_ms()));
	CHECK_EQ(client->peer, source);
}

static void finish_and_check(struct node *client, struct node *server)
{
	contact_finish(client, server);
	if (client->av)
		check_answer(client, server);
	exchange_both_ways(client, server);
	check_transports(client, true, false);
	check_transports(server, true, false);
}

static void reach_at(struct node *client, struct node *server, const char *host)
{
	union name name = node_serve(server);

	name = name_on(host, &name);
	contact_start(client, &name);
	finish_and_check(client, server);
}

static void reach_loopback_name(struct node *client, struct node *server)
{
	union name name = node_serve(server);

	CHECK(is_on(&name, server->host));
	reach_at(client, server, server->host);
}

TEST_F(name, a_loopback_name_is_kept_and_reached)
{
	SERVER->host = self->loopback;
	TRACED(reach_loopback_name(CLIENT, SERVER));
	EXPECT_STREQ("local", SERVER->info->domain_attr->name);
}

TEST_F(name, a_loopback_name_is_kept_in_a_devices_domain_too)
{
	SERVER->host = self->loopback;
	ask_for_device(SERVER);
	TRACED(reach_loopback_name(CLIENT, SERVER));
}

TEST_F(name, loopback_reaches_an_endpoint_on_the_devices_address)
{
	TRACED(reach_at(CLIENT, SERVER, self->loopback));
}

TEST_F(name, loopback_reaches_an_endpoint_that_has_only_the_device)
{
	union name name;

	open_far(SERVER);
	name = node_serve(SERVER);
	name = name_on(self->loopback, &name);
	contact_start(CLIENT, &name);
	TRACED(contact_finish(CLIENT, SERVER));
	expect_transfer(CLIENT, SERVER, SMALL);
	expect_far(CLIENT);
}

TEST_F(name, loopback_reaches_a_wildcard_that_has_only_the_device)
{
	union name name;

	SERVER->host = variant->family->wildcard;
	open_far(SERVER);
	name = node_serve(SERVER);
	name = name_on(self->loopback, &name);
	contact_start(CLIENT, &name);
	TRACED(contact_finish(CLIENT, SERVER));
	expect_transfer(CLIENT, SERVER, SMALL);
	expect_far(CLIENT);
}

TEST_F(name, loopback_reaches_an_endpoint_on_the_wildcard)
{
	SERVER->host = variant->family->wildcard;
	CLIENT->host = self->loopback;
	TRACED(reach_at(CLIENT, SERVER, self->loopback));
}

TEST_F(name, the_local_domain_and_a_devices_reach_each_other)
{
	open_without_device(CLIENT);
	EXPECT_EQ(FI_LOCAL_COMM,
		  CLIENT->info->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM));
	TRACED(reach_at(CLIENT, SERVER, self->public));
}

/* Returns the error of whichever call takes the name. */
static int try_name(struct node *node, const union name *port_of)
{
	int ret;

	node_take_port(node, port_of);
	node_open(node);
	if (!node->av) {
		ret = fi_passive_ep(node->fabric, node->info, &node->pep, NULL);
		ret = ret ?: fi_pep_bind(node->pep, &node->eq->fid, 0);
		return ret ?: fi_listen(node->pep);
	}
	ret = fi_endpoint(node->domain, node->info, &node->ep, NULL);
	ret = ret ?: fi_ep_bind(node->ep, &node->av->fid, 0);
	ret = ret   ?:
		      fi_ep_bind(node->ep, &node->tx_cq->fid,
				 FI_TRANSMIT | FI_RECV);
	return ret ?: fi_enable(node->ep);
}

static int try_host(enum fi_ep_type type, const char *host,
		    const union name *port_of)
{
	struct node node;
	int ret;

	near_init(&node, type, FI_MSG, host);
	ret = try_name(&node, port_of);
	node_close(&node);
	return ret;
}

/*
 * As for sockets, a wildcard clashes with every address and the others only with
 * themselves. Only a passive endpoint keeps a wildcard as its name.
 */
TEST_F(name, a_name_has_one_owner)
{
	const char *wildcard = variant->family->wildcard;
	const char *const hosts[] = { self->loopback, self->public, wildcard };
	int count = variant->type == FI_EP_MSG ? 3 : 2;

	for (int first = 0; first < count; first++) {
		struct node owner;
		union name name;

		near_init(&owner, variant->type, FI_MSG, hosts[first]);
		name = node_serve(&owner);
		for (int i = 0; i < count; i++) {
			bool clash = i == first || hosts[i] == wildcard ||
				     hosts[first] == wildcard;
			int ret = try_host(variant->type, hosts[i], &name);

			if (ret != (clash ? -FI_EADDRINUSE : 0))
				FAIL("%s after %s gave %d", hosts[i],
				     hosts[first], ret);
		}
		node_close(&owner);
		EXPECT_EQ(0, try_host(variant->type, self->loopback, &name));
	}
}

TEST_F(name, loopback_prefers_the_endpoint_with_that_very_name)
{
	union name name = node_serve(SERVER);
	struct node private;

	near_init(&private, variant->type, FI_MSG, self->loopback);
	node_take_port(&private, &name);
	TRACED(reach_at(CLIENT, &private, self->loopback));
	node_close(&private);
}

TEST_F(name, a_low_port_needs_privilege)
{
	const union name low = { .in.sin_port = htons(1023) };
	struct child child;

	if (child_fork(&child)) {
		become_nobody();
		CHECK_EQ(-FI_EACCES,
			 try_host(variant->type, self->loopback, &low));
		CHECK(!setenv("FI_FIDFD_ONE_NODE", "1", 1));
		CHECK_EQ(-FI_EACCES,
			 try_host(variant->type, self->public, &low));
		child_exit();
	}
	child_reap(&child);
	EXPECT_EQ(0, try_host(variant->type, self->loopback, &low));
}

static void check_unreachable(struct node *node, const union name *name)
{
	node_enable(node);
	if (!node->av) {
		CHECK_EQ(-FI_ENETUNREACH, fi_connect(node->ep, name, NULL, 0));
		return;
	}
	contact_start(node, name);
	CHECK_EQ(FI_ENETUNREACH, contact_error(node));
	CHECK_EQ(0, node_stat(node, "device-bytes"));
}

/* Retries would take 2 s, and end in another error. */
TEST_F(name, another_node_is_unreachable_from_loopback_and_the_local_domain)
{
	const union name port = { .in.sin_port = htons(7501) };
	const union name far = name_on(
		variant->family == &ipv4 ? NOBODY_THERE : "2001:db8::77",
		&port);

	open_without_device(CLIENT);
	TRACED(check_unreachable(CLIENT, &far));
	SERVER->host = self->loopback;
	ask_for_device(SERVER);
	TRACED(check_unreachable(SERVER, &far));
}

/* clang-format off */
FIXTURE(loopback) {};
/* clang-format on */

FIXTURE_SETUP(loopback)
{
	NEEDS_GUEST_DEVICE(FI_EP_DGRAM);
}

FIXTURE_TEARDOWN(loopback)
{
}

/* All at once, since a refusal is retried for two seconds. */
TEST_F(loopback, a_name_is_not_reached_at_the_public_address)
{
	const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_RDM, FI_EP_DGRAM };
	struct {
		struct node server, near, far;
	} cases[2 * ARRAY_SIZE(types)];

	for (int i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct family *family = i % 2 ? &ipv6 : &ipv4;
		const char *public = test_env(family->variable);
		enum fi_ep_type type = types[i / 2];
		union name name;

		near_init(&cases[i].server, type, FI_MSG, family->loopback);
		near_init(&cases[i].near, type, FI_MSG, public);
		near_init(&cases[i].far, type, FI_MSG, public);
		ask_for_device(&cases[i].server);
		open_far(&cases[i].far);
		name = node_serve(&cases[i].server);
		name = name_on(public, &name);
		contact_start(&cases[i].near, &name);
		contact_start(&cases[i].far, &name);
	}
	for (int i = 0; i < ARRAY_SIZE(cases); i++) {
		struct node *server = &cases[i].server;

		EXPECT_EQ(FI_ECONNREFUSED, contact_error(&cases[i].near));
		EXPECT_EQ(FI_ECONNREFUSED, contact_error(&cases[i].far));
		EXPECT_EQ(0, poll_fd(fd_of(&server->eq->fid), POLLIN, 0));
		if (server->ep)
			EXPECT_EQ(0, node_stat(server, "held"));
	}
}

/* The client inserts a loopback address whose endpoint does not exist yet. */
static void reach_late_server(enum fi_ep_type type, bool server_speaks_first)
{
	union name name = unused_name(type, test_env("ADDR"));
	struct node server, client;

	near_init(&server, type, FI_MSG | FI_SOURCE, test_env("ADDR"));
	near_init(&client, type, FI_MSG | FI_SOURCE, test_env("ADDR"));
	node_take_port(&server, &name);
	node_open(&server);
	name = name_on(LOOPBACK, &name);
	if (server_speaks_first) {
		node_insert(&client, &name);
		check_answer(&client, &server);
		exchange_both_ways(&client, &server);
		check_transports(&server, true, false);
	} else {
		contact_start(&client, &name);
		cq_expect_empty(client.tx_cq);
		node_enable(&server);
		finish_and_check(&client, &server);
	}
	node_close(&server);
	node_close(&client);
}

TEST_F(loopback, reaches_an_rdm_endpoint_that_starts_late)
{
	reach_late_server(FI_EP_RDM, false);
}

TEST_F(loopback, is_the_source_of_an_rdm_endpoint_that_starts_late)
{
	reach_late_server(FI_EP_RDM, true);
}

TEST_F(loopback, reaches_a_datagram_endpoint_that_starts_late)
{
	reach_late_server(FI_EP_DGRAM, false);
}

static void open_with_key(struct node *node, const char *key)
{
	near_init(node, FI_EP_RDM, FI_MSG | FI_SOURCE, test_env("ADDR"));
	CHECK(!setenv("FI_FIDFD_AUTH_KEY", key, 1));
	node_open(node);
}

/* The proof of a key covers both names, which the two ends must agree on. */
TEST_F(loopback, works_with_an_authorization_key)
{
	struct node server, client, stranger;
	union name name;

	open_with_key(&stranger, "another job");
	open_with_key(&server, "this job");
	open_with_key(&client, "this job");
	TRACED(reach_at(&client, &server, LOOPBACK));
	TRACED(reach_late_server(FI_EP_RDM, false));

	name = node_name(&server);
	name = name_on(LOOPBACK, &name);
	contact_start(&stranger, &name);
	EXPECT_EQ(FI_EKEYREJECTED, contact_error(&stranger));
}

static union name serve_at(struct node *node, const char *host,
			   const char *port)
{
	near_init(node, FI_EP_RDM, FI_MSG, host);
	node->service = port;
	open_without_device(node);
	return node_serve(node);
}

/* In a namespace that has only two ports to pick from. */
TEST(nothing_takes_a_servers_loopback_clients_by_chance)
{
	struct node server, other, client;
	union name name;

	if (!in_guest())
		SKIP(return, "needs a guest");
	ASSERT_EQ(0, unshare(CLONE_NEWNET));
	ASSERT_EQ(0, shell("ip link set lo up && ip address add %s dev lo",
			   SCRATCH_ADDR));
	file_write("/proc/sys/net/ipv4/ip_local_port_range", "40000 40001");
	name = serve_at(&server, SCRATCH_ADDR, "40000");
	for (int i = 0; i < 16; i++) {
		ASSERT_EQ(40001,
			  ntohs(serve_at(&client, LOOPBACK, NULL).in.sin_port));
		node_close(&client);
	}

	serve_at(&other, "127.0.0.2", "40000");
	serve_at(&client, LOOPBACK, NULL);
	name = name_on(LOOPBACK, &name);
	contact_start(&client, &name);
	TRACED(contact_finish(&client, &server));
	expect_near(&client);
	node_close(&client);
	node_close(&other);
	node_close(&server);
}

TEST_HARNESS_MAIN

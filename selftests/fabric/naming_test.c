// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The names and domains that the provider picks when a peer is on this node:
 * loopback and wildcard addresses, and the fi_info of a local request.
 */
#include <arpa/inet.h>

#include "harness.h"
#include "node.h"

#define LOOPBACK "127.0.0.1"
#define WILDCARD "0.0.0.0"
#define LEN 1000

static union name ipv4(const char *ip, in_port_t port)
{
	union name name = { .in = { .sin_family = AF_INET, .sin_port = port } };

	CHECK(inet_pton(AF_INET, ip, &name.in.sin_addr));
	return name;
}

static bool has_ip(union name name, const char *ip)
{
	return name.in.sin_addr.s_addr == ipv4(ip, 0).in.sin_addr.s_addr;
}

static void init_at(struct node *node, enum fi_ep_type type, const char *host)
{
	node_init(node, type, FI_MSG);
	node->host = host;
}

static void init_local(struct node *node, enum fi_ep_type type,
		       const char *host)
{
	init_at(node, type, host);
	node->hints->domain_attr->name = strdup("local");
}

/* The node's next endpoint or listener gets this source, whatever its domain. */
static void set_source(struct node *node, const char *ip)
{
	node_open(node);
	*(struct sockaddr_in *)node->info->src_addr = ipv4(ip, 0).in;
}

static void check_local_traffic(struct node *from, struct node *to)
{
	node_transfer(from, to, LEN);
	CHECK(node_stat(from, "local-bytes") >= LEN);
	CHECK_EQ(0, node_stat(from, "device-bytes"));
}

static void finish_connecting(struct node *server, struct node *client)
{
	eq_expect(server->eq, FI_CONNECTED);
	eq_expect(client->eq, FI_CONNECTED);
	check_local_traffic(client, server);
	check_local_traffic(server, client);
}

/* Accepts in the server's own domain, and then closes both endpoints. */
static void check_connection(struct node *server, struct node *client,
			     const char *ip)
{
	union name name = ipv4(ip, node_listen(server).in.sin_port);

	node_connect(client, &name);
	node_accept(server);
	finish_connecting(server, client);
	CHECK_EQ(0, fi_shutdown(client->ep, 0));
	eq_expect(server->eq, FI_SHUTDOWN);
	node_close_ep(client);
	node_close_ep(server);
}

/* Accepts in a domain that is opened from the request, and returns its info. */
static struct fi_info *accept_in_new_domain(struct node *server,
					    struct node *client)
{
	struct fi_info *info = eq_expect(server->eq, FI_CONNREQ).info;
	struct node side = *server;

	CHECK_EQ(0, fi_domain(side.fabric, info, &side.domain, NULL));
	CHECK_EQ(0, fi_cq_open(side.domain, &side.tx_attr, &side.tx_cq, NULL));
	CHECK_EQ(0, fi_cq_open(side.domain, &side.rx_attr, &side.rx_cq, NULL));
	node_make_ep(&side, info);
	CHECK_EQ(0, fi_accept(side.ep, NULL, 0));
	finish_connecting(&side, client);
	node_close_ep(&side);
	CHECK_EQ(0, fi_close(&side.tx_cq->fid));
	CHECK_EQ(0, fi_close(&side.rx_cq->fid));
	CHECK_EQ(0, fi_close(&side.domain->fid));
	return info;
}

/* Nodes at the usual address are in the device's domain, if there is one. */
FIXTURE(naming)
{
	struct node server, client;
	const char *addr;
};

FIXTURE_SETUP(naming)
{
	unsetenv("FI_FIDFD_LOCAL");
	self->addr = test_env("ADDR");
}

FIXTURE_TEARDOWN(naming)
{
	node_close(&self->client);
	node_close(&self->server);
}

TEST_F(naming, loopback_name_is_kept_in_any_domain)
{
	static const enum fi_ep_type types[] = { FI_EP_RDM, FI_EP_DGRAM };
	struct node *server = &self->server, *client = &self->client;

	for (size_t i = 0; i < (device_has_ud() ? 2 : 1); i++) {
		init_at(server, types[i], self->addr);
		init_at(client, types[i], LOOPBACK);
		set_source(server, LOOPBACK);
		node_pair(server, client);
		EXPECT_TRUE(has_ip(node_name(server), LOOPBACK));
		EXPECT_TRUE(has_ip(node_name(client), LOOPBACK));
		TRACED(check_local_traffic(client, server));
		TRACED(check_local_traffic(server, client));
		node_close(client);
		node_close(server);
	}

	init_at(server, FI_EP_MSG, self->addr);
	set_source(server, LOOPBACK);
	EXPECT_TRUE(has_ip(node_listen(server), LOOPBACK));
}

TEST_F(naming, wildcard_name_becomes_an_address_of_the_domain)
{
	init_at(&self->server, FI_EP_RDM, self->addr);
	set_source(&self->server, WILDCARD);
	EXPECT_TRUE(has_ip(node_name(&self->server), self->addr));
	init_local(&self->client, FI_EP_MSG, WILDCARD);
	EXPECT_TRUE(has_ip(node_name(&self->client), LOOPBACK));
}

TEST_F(naming, client_reaches_this_node_by_any_of_its_addresses)
{
	struct node *server = &self->server, *client = &self->client;
	const char *const ips[] = { LOOPBACK, WILDCARD, self->addr };

	init_local(server, FI_EP_MSG, WILDCARD);
	EXPECT_TRUE(has_ip(node_listen(server), WILDCARD));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(ips); i++) {
		init_at(client, FI_EP_MSG, i % 2 ? LOOPBACK : self->addr);
		TRACED(check_connection(server, client, ips[i / 2]));
		node_close(client);
	}
}

TEST_F(naming, request_names_the_listeners_domain)
{
	struct node *server = &self->server, *client = &self->client;
	struct fi_info *info;
	union name name;

	init_at(server, FI_EP_MSG, WILDCARD);
	init_at(client, FI_EP_MSG, LOOPBACK);
	TRACED(check_connection(server, client, LOOPBACK));

	name = ipv4(LOOPBACK, node_listen(server).in.sin_port);
	node_connect(client, &name);
	info = TRACED(accept_in_new_domain(server, client));
	EXPECT_STREQ(server->info->domain_attr->name, info->domain_attr->name);
	EXPECT_EQ(server->info->caps, info->caps);
	fi_freeinfo(info);
}

TEST_F(naming, endpoint_may_come_from_the_info_of_another_domain)
{
	struct node *server = &self->server, *client = &self->client;

	init_at(server, FI_EP_RDM, self->addr);
	init_at(client, FI_EP_RDM, LOOPBACK);
	node_open(server);
	node_open(client);
	node_make_ep(server, client->info);
	node_make_ep(client, server->info);
	node_pair(server, client);
	EXPECT_TRUE(has_ip(node_name(server), LOOPBACK));
	EXPECT_TRUE(has_ip(node_name(client), self->addr));
	TRACED(check_local_traffic(client, server));
	TRACED(check_local_traffic(server, client));
}

TEST_F(naming, other_nodes_are_out_of_reach_and_the_error_says_why)
{
	struct node *node = &self->client;
	union name far = ipv4(NOBODY_THERE, htons(7));
	struct fi_cq_err_entry error;

	init_at(node, FI_EP_MSG, self->addr);
	set_source(node, LOOPBACK);
	node_enable(node);
	EXPECT_EQ(-FI_ENETUNREACH, fi_connect(node->ep, &far, NULL, 0));
	node_close(node);

	init_local(node, FI_EP_RDM, self->addr);
	node_enable(node);
	node_insert(node, &far);
	post_send(node, NULL, 0, CTX(1));
	error = expect_error(node->tx_cq, CTX(1), FI_ENETUNREACH);
	EXPECT_NE(NULL, strstr(fi_cq_strerror(node->tx_cq, error.prov_errno,
					      NULL, NULL, 0),
			       "only this node"));
}

FIXTURE(device)
{
	struct node server, client;
};

FIXTURE_SETUP(device)
{
	if (!in_guest() || !has_device())
		SKIP(return, "needs RDMA devices that it may add and delete");
	unsetenv("FI_FIDFD_LOCAL");
}

FIXTURE_TEARDOWN_PARENT(device)
{
	scratch_link_delete();
}

TEST_F(device, local_connections_are_made_after_it_is_gone)
{
	struct node *server = &self->server, *client = &self->client;
	struct fi_info *info;
	union name name;

	scratch_link_add();
	init_at(server, FI_EP_MSG, SCRATCH_ADDR);
	set_source(server, WILDCARD);
	name = ipv4(LOOPBACK, node_listen(server).in.sin_port);
	init_at(client, FI_EP_MSG, SCRATCH_ADDR);
	TRACED(check_connection(server, client, test_env("ADDR")));
	scratch_link_delete();

	TRACED(check_connection(server, client, LOOPBACK));
	TRACED(check_connection(server, client, test_env("ADDR")));
	node_connect(client, &name);
	info = TRACED(accept_in_new_domain(server, client));
	EXPECT_STREQ("local", info->domain_attr->name);
	EXPECT_STREQ("local", info->nic->device_attr->name);
	EXPECT_EQ(0, (info->caps | info->domain_attr->caps) & FI_REMOTE_COMM);
}

TEST_F(device, private_listeners_are_not_on_it)
{
	static const char *const hosts[] = { LOOPBACK, WILDCARD };

	for (size_t i = 0; i < ARRAY_SIZE(hosts); i++) {
		union name name;

		unsetenv("FI_FIDFD_LOCAL");
		init_local(&self->server, FI_EP_MSG, hosts[i]);
		name = ipv4(test_env("ADDR"),
			    node_listen(&self->server).in.sin_port);

		setenv("FI_FIDFD_LOCAL", "0", 1);
		node_init(&self->client, FI_EP_MSG, FI_MSG);
		node_connect(&self->client, &name);
		expect_eq_error(self->client.eq, FI_ECONNREFUSED);
		node_close(&self->client);
		node_close(&self->server);
	}
}

TEST_F(device, alone_it_takes_loopback_only_as_a_destination)
{
	struct node *server = &self->server, *client = &self->client, local;
	struct fid_domain *domain;
	struct fid_pep *pep;
	struct fid_ep *ep;
	union name name;

	init_local(&local, FI_EP_MSG, WILDCARD);
	node_open(&local);
	setenv("FI_FIDFD_LOCAL", "0", 1);
	node_init(server, FI_EP_RDM, FI_MSG);
	node_init(client, FI_EP_RDM, FI_MSG);
	node_enable(client);
	name = ipv4(LOOPBACK, node_name(server).in.sin_port);
	node_insert(client, &name);
	expect_transfer(client, server, LEN);
	EXPECT_LE(LEN, node_stat(client, "device-bytes"));
	EXPECT_EQ(0, node_stat(client, "local-bytes"));

	set_source(client, LOOPBACK);
	EXPECT_EQ(-FI_EADDRNOTAVAIL,
		  fi_endpoint(client->domain, client->info, &ep, NULL));
	EXPECT_EQ(-FI_ENODEV,
		  fi_domain(client->fabric, local.info, &domain, NULL));
	EXPECT_EQ(-FI_ENODEV,
		  fi_passive_ep(client->fabric, local.info, &pep, NULL));
	node_close(server);
	node_init(server, FI_EP_MSG, FI_MSG);
	set_source(server, LOOPBACK);
	EXPECT_EQ(-FI_EADDRNOTAVAIL,
		  fi_passive_ep(server->fabric, server->info, &pep, NULL));
}

TEST_HARNESS_MAIN

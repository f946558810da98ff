// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Nodes with and without the local transport, and proof of which one was used. */
#include <arpa/inet.h>
#include <linux/fidfd.h>
#include <linux/fidfd_netlink.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "near.h"

#define CONTACT CTX(0xc0)

static enum fi_ep_type type_of(const struct node *node)
{
	return node->hints->ep_attr->type;
}

void near_init(struct node *node, enum fi_ep_type type, uint64_t caps,
	       const char *host)
{
	CHECK(!setenv("FI_FIDFD_LOCAL", "1", 1));
	node_init(node, type, caps);
	node->host = host;
	node->transport = BY_EITHER;
}

void open_far(struct node *node)
{
	CHECK(!node->info && !setenv("FI_FIDFD_LOCAL", "0", 1));
	node_open(node);
	CHECK(!setenv("FI_FIDFD_LOCAL", "1", 1));
}

void open_without_device(struct node *node)
{
	CHECK(!node->info && !setenv("FI_FIDFD_ONE_NODE", "1", 1));
	node_open(node);
	CHECK(!unsetenv("FI_FIDFD_ONE_NODE"));
	CHECK(!strcmp(node->info->domain_attr->name, "local"));
}

void ask_for_device(struct node *node)
{
	CHECK(asprintf(&node->hints->domain_attr->name, "%s0",
		       test_env("DRIVER")) > 0);
}

union name node_serve(struct node *node)
{
	return type_of(node) == FI_EP_MSG ? node_listen(node) : node_name(node);
}

union name unused_name(enum fi_ep_type type, const char *host)
{
	struct node node;
	union name name;

	near_init(&node, type, FI_MSG, host);
	name = node_serve(&node);
	node_close(&node);
	return name;
}

union name name_on(const char *host, const union name *port_of)
{
	union name name = {};

	if (strchr(host, ':')) {
		name.in6.sin6_family = AF_INET6;
		CHECK_EQ(1, inet_pton(AF_INET6, host, &name.in6.sin6_addr));
	} else {
		name.in.sin_family = AF_INET;
		CHECK_EQ(1, inet_pton(AF_INET, host, &name.in.sin_addr));
	}
	/* Both families keep the port in the same place. */
	name.in.sin_port = port_of->in.sin_port;
	return name;
}

void contact_start(struct node *client, const union name *name)
{
	if (type_of(client) == FI_EP_MSG) {
		node_connect(client, name);
		return;
	}
	node_name(client);
	node_insert(client, name);
	node_send(client, NULL, 0, CONTACT);
}

void contact_finish(struct node *client, struct node *server)
{
	if (type_of(client) == FI_EP_MSG) {
		node_accept(server);
		eq_expect(server->eq, FI_CONNECTED);
		eq_expect(client->eq, FI_CONNECTED);
		return;
	}
	cq_expect(client->tx_cq, CONTACT, 0);
	CHECK_EQ(0,
		 fi_recv(server->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, CONTACT));
	cq_expect(server->rx_cq, CONTACT, 0);
}

int contact_error(struct node *client)
{
	if (type_of(client) == FI_EP_MSG)
		return eq_expect_error(client->eq, ANY_ERROR).err;
	return cq_expect(client->tx_cq, CONTACT, ANY_ERROR).err;
}

void check_transports(struct node *node, bool local, bool device)
{
	CHECK_EQ(local, node_stat(node, "local-bytes") > 0);
	CHECK_EQ(device, node_stat(node, "device-bytes") > 0);
	if (node_stat(node, "type") == FIDFD_EP_MSG &&
	    node_stat(node, "channels"))
		CHECK_EQ(local ? FIDFD_TRANSPORT_LOCAL : FIDFD_TRANSPORT_RC,
			 node_stat(node, "transport"));
}

void exchange_both_ways(struct node *a, struct node *b)
{
	static const size_t lengths[] = { 1, 4 * KiB, 100 * KiB };

	for (int i = 0; i < (type_of(a) == FI_EP_DGRAM ? 2 : 3); i++) {
		node_transfer(a, b, lengths[i]);
		node_transfer(b, a, lengths[i]);
	}
}

void sibling_link(struct child *server, struct child *client)
{
	int fds[2];

	/* To node_join(), the side with a pid is the server. */
	CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds));
	*server = (struct child){ getpid(), fds[0] };
	*client = (struct child){ 0, fds[1] };
}

void fetch_add_window(struct node *node, struct fetched *fetched)
{
	uint64_t words[FETCH_WINDOW];

	for (int i = 0; i < FETCH_WINDOW; i++) {
		words[i] = 1;
		rma_post(node, ADD_OP(&words[i], 0), words);
	}
	cq_drain(node->tx_cq, FETCH_WINDOW);
	for (int i = 0; i < FETCH_WINDOW; i++)
		fetched->sum += words[i];
	fetched->count += FETCH_WINDOW;
}

void check_fetched(const struct fetched *all, uint64_t word)
{
	CHECK_EQ(all->count, word);
	CHECK_EQ(word * (word - 1) / 2, all->sum);
}

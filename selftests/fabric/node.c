// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening, connecting and closing nodes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "pinned.h"

bool fresh_libfabric __attribute__((weak));

/*
 * libfabric's verbs provider opens and probes every device as it starts. That is
 * slow, and rxe cannot take a device from it, so it is done once for all tests,
 * before any of them adds a device to delete.
 */
static void __attribute__((constructor)) start_libfabric(void)
{
	struct fi_param *params;
	int count;

	if (fresh_libfabric)
		return;
	CHECK_EQ(0, fi_getparams(&params, &count));
	fi_freeparams(params);
}

static bool local_is_off(void)
{
	return !strcmp(getenv("FI_FIDFD_LOCAL") ?: "", "0");
}

static bool local_was_off;

static void __attribute__((constructor)) note_environment(void)
{
	local_was_off = local_is_off();
}

static void note_transport(struct node *node)
{
	if (strcmp(node->info->fabric_attr->prov_name, "fidfd") ||
	    local_is_off() != local_was_off)
		node->transport = BY_EITHER;
	if (node->transport == BY_DEVICE)
		node->packets = device_packets(node->info->domain_attr->name);
}

/* Every libfabric object begins with its fid. */
static void close_if_open(void *object)
{
	if (object)
		CHECK_EQ(0, fi_close(object));
}

#define CLOSE(object) TRACED(close_if_open(object))

static bool is_msg(const struct node *node)
{
	return node->hints->ep_attr->type == FI_EP_MSG;
}

void node_init(struct node *node, enum fi_ep_type type, uint64_t caps)
{
	const struct fi_cq_attr cq_attr = {
		.format = FI_CQ_FORMAT_TAGGED,
		.wait_obj = FI_WAIT_FD,
	};

	*node = (struct node){
		.hints = fi_allocinfo(),
		.host = test_env("ADDR"),
		.eq_attr.wait_obj = FI_WAIT_FD,
		.tx_attr = cq_attr,
		.rx_attr = cq_attr,
		.av_attr.type = FI_AV_TABLE,
		.transport = run_transport(),
		.packets = -1,
		.peer = FI_ADDR_UNSPEC,
	};
	CHECK(node->hints);
	node->hints->caps = caps;
	node->hints->ep_attr->type = type;
	node->hints->fabric_attr->prov_name = strdup("fidfd");
	if (pins_regions())
		node->hints->domain_attr->mr_mode = PINNED_MODES |
						    FI_FIDFD_MR_HARDWARE;
}

void node_open(struct node *node)
{
	struct fid_domain *domain;

	if (node->info)
		return;
	CHECK_EQ(0, fi_getinfo(NODE_API, node->host, node->service, FI_SOURCE,
			       node->hints, &node->info));
	CHECK(!strcmp(node->info->fabric_attr->prov_name,
		      node->hints->fabric_attr->prov_name));
	note_transport(node);
	CHECK_EQ(0, fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	CHECK_EQ(0, fi_eq_open(node->fabric, &node->eq_attr, &node->eq, NULL));
	CHECK_EQ(0, fi_domain(node->fabric, node->info, &domain, NULL));
	node->domain = domain;

	CHECK_EQ(0, fi_cq_open(domain, &node->tx_attr, &node->tx_cq, NULL));
	node->rx_cq = node->tx_cq;
	if (!node->one_cq)
		CHECK_EQ(0, fi_cq_open(domain, &node->rx_attr, &node->rx_cq,
				       NULL));
	if (!is_msg(node))
		CHECK_EQ(0,
			 fi_av_open(domain, &node->av_attr, &node->av, NULL));
}

void node_bind(struct node *node, struct fid *fid, uint64_t flags)
{
	int slot = node->binding_count++;

	CHECK(slot < NODE_MAX_BINDINGS && !node->ep);
	node->bindings[slot].fid = fid;
	node->bindings[slot].flags = flags;
}

struct fid_cntr *node_add_cntr(struct node *node, uint64_t flags)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_FD };
	struct fid_cntr *cntr;

	node_open(node);
	CHECK_EQ(0, fi_cntr_open(node->domain, &attr, &cntr, NULL));
	node_bind(node, &cntr->fid, flags);
	node->bindings[node->binding_count - 1].owned = true;
	return cntr;
}

void node_make_ep(struct node *node, struct fi_info *info)
{
	struct fid_ep *ep;

	node_open(node);
	CHECK(!node->ep);
	CHECK_EQ(0, fi_endpoint(node->domain, info ?: node->info, &ep, NULL));
	node->ep = ep;
	if (pins_regions())
		pinned_wrap_ep(node);

	if (is_msg(node))
		CHECK_EQ(0, fi_ep_bind(ep, &node->eq->fid, 0));
	else
		CHECK_EQ(0, fi_ep_bind(ep, &node->av->fid, 0));
	CHECK_EQ(0, fi_ep_bind(ep, &node->tx_cq->fid,
			       FI_TRANSMIT | node->tx_bind));
	CHECK_EQ(0, fi_ep_bind(ep, &node->rx_cq->fid, FI_RECV | node->rx_bind));
	for (int i = 0; i < node->binding_count; i++)
		CHECK_EQ(0, fi_ep_bind(ep, node->bindings[i].fid,
				       node->bindings[i].flags));
	if (node->before_enable)
		node->before_enable(node);
}

void node_enable(struct node *node)
{
	if (!node->ep)
		node_make_ep(node, NULL);
	CHECK_EQ(0, fi_enable(node->ep));
}

union name name_of(struct fid *fid)
{
	union name name = {};
	size_t len = sizeof(name);

	CHECK_EQ(0, fi_getname(fid, &name, &len));
	return name;
}

union name node_name(struct node *node)
{
	if (!node->ep)
		node_enable(node);
	return name_of(&node->ep->fid);
}

fi_addr_t node_insert(struct node *node, const union name *name)
{
	node_open(node);
	CHECK_EQ(1, fi_av_insert(node->av, name, 1, &node->peer, 0, NULL));
	return node->peer;
}

union name node_listen(struct node *node)
{
	node_open(node);
	if (!node->pep) {
		CHECK_EQ(0, fi_passive_ep(node->fabric, node->info, &node->pep,
					  NULL));
		CHECK_EQ(0, fi_pep_bind(node->pep, &node->eq->fid, 0));
		CHECK_EQ(0, fi_listen(node->pep));
	}
	return name_of(&node->pep->fid);
}

void node_connect(struct node *node, const union name *server)
{
	if (!node->ep)
		node_enable(node);
	CHECK_EQ(0, fi_connect(node->ep, server, NULL, 0));
}

void node_accept(struct node *node)
{
	struct fi_info *info = eq_expect(node->eq, FI_CONNREQ).info;

	node_make_ep(node, info);
	fi_freeinfo(info);
	CHECK_EQ(0, fi_accept(node->ep, NULL, 0));
}

static void await_connection(struct node *node)
{
	CHECK(eq_expect(node->eq, FI_CONNECTED).fid == &node->ep->fid);
}

static union name enabled_name(struct node *node)
{
	node_enable(node);
	return node_name(node);
}

void node_pair(struct node *server, struct node *client)
{
	union name name;

	if (is_msg(server)) {
		name = node_listen(server);
		node_connect(client, &name);
		node_accept(server);
		await_connection(server);
		await_connection(client);
		return;
	}
	name = enabled_name(server);
	node_insert(client, &name);
	name = enabled_name(client);
	node_insert(server, &name);
}

/* The parent is the server. */
void node_join(struct node *node, struct child *child)
{
	union name name;

	if (!is_msg(node)) {
		name = enabled_name(node);
		child_send(child, &name, sizeof(name));
		child_recv(child, &name, sizeof(name));
		node_insert(node, &name);
	} else if (child->pid) {
		name = node_listen(node);
		child_send(child, &name, sizeof(name));
		node_accept(node);
		await_connection(node);
	} else {
		node_open(node);
		child_recv(child, &name, sizeof(name));
		node_connect(node, &name);
		await_connection(node);
	}
	child_barrier(child);
}

void node_close_ep(struct node *node)
{
	if (node->ep && node->transport != BY_EITHER)
		check_transport(fd_of(&node->ep->fid), node->transport);
	CLOSE(node->ep);
	node->ep = NULL;
}

void node_close(struct node *node)
{
	node_close_ep(node);
	CLOSE(node->pep);
	for (int i = 0; i < node->binding_count; i++)
		if (node->bindings[i].owned)
			CHECK_EQ(0, fi_close(node->bindings[i].fid));
	if (!node->one_cq)
		CLOSE(node->rx_cq);
	CLOSE(node->tx_cq);
	CLOSE(node->av);
	CLOSE(node->domain);
	CLOSE(node->eq);
	CLOSE(node->fabric);
	fi_freeinfo(node->info);
	fi_freeinfo(node->hints);
	*node = (struct node){};
}

int fd_of(struct fid *fid)
{
	int fd;

	CHECK_EQ(0, fi_fidfd_get_fd(fid, &fd));
	return fd;
}

long long node_stat(struct node *node, const char *key)
{
	long long value;
	char full[64];

	snprintf(full, sizeof(full), "fidfd-%s", key);
	value = fdinfo_value(0, fd_of(&node->ep->fid), full);
	if (value < 0)
		FAIL("the endpoint's fdinfo has no %s", full);
	return value;
}

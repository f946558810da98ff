// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The flags that ask for the local transport, and what they refuse. */
#include "harness.h"
#include "raw.h"

#define LOCAL_ONLY (FIDFD_PEP_LOCAL | FIDFD_PEP_NO_DEVICE)

/* A domain with the local transport and no device, whatever the node has. */
FIXTURE(bare)
{
	struct raw_node node;
	int eq;
};

static long try_domain(int fabric, uint32_t flags, uint32_t device)
{
	return CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create,
		    .flags = flags, .device = device);
}

static long try_pep(int fabric, uint32_t flags)
{
	return CALL(fabric, FIDFD_PEP_CREATE, fidfd_pep_create, .flags = flags);
}

FIXTURE_SETUP(bare)
{
	struct raw_node *node = &self->node;

	become_nobody();
	node->fabric = fabric_open();
	node->domain = must(try_domain(node->fabric, FIDFD_DOMAIN_LOCAL,
				       FIDFD_DEVICE_NONE));
	node->addr = ipv4_addr(test_env("ADDR"));
	node->local = true;
	self->eq = eq_open(node->fabric);
}

FIXTURE_TEARDOWN(bare)
{
}

static struct fidfd_addr listen_as(const struct raw_node *node, int eq,
				   uint32_t flags, int *pep)
{
	*pep = must(try_pep(node->fabric, flags));
	must(ep_bind(*pep, eq, 0));
	must(ep_set_name(*pep, node->addr));
	must(CALL(*pep, FIDFD_PEP_LISTEN, fidfd_pep_listen));
	return ep_name(*pep);
}

static long try_connect(int ep, int eq, struct fidfd_addr name)
{
	must(ep_bind(ep, eq, 0));
	return CALL(ep, FIDFD_EP_CONNECT, fidfd_cm, .addr = name);
}

static struct fidfd_addr far_name(void)
{
	struct fidfd_addr name = ipv4_addr(NOBODY_THERE);

	name.port = 0x1010;
	return name;
}

TEST_F(bare, the_feature_is_advertised)
{
	struct fidfd_query query = {};

	must(call(self->node.fabric, FIDFD_QUERY, &query, sizeof(query)));
	EXPECT_TRUE(query.out_features & FIDFD_FEAT_LOCAL);
}

TEST_F(bare, flags_that_leave_no_transport_or_are_unknown_are_refused)
{
	int fabric = self->node.fabric;

	EXPECT_EQ(-ENODEV, try_domain(fabric, 0, FIDFD_DEVICE_NONE));
	EXPECT_EQ(-ENODEV, try_domain(fabric, FIDFD_DOMAIN_LOCAL, INT32_MAX));
	EXPECT_EQ(-EINVAL, try_pep(fabric, FIDFD_PEP_NO_DEVICE));
	for (uint32_t flag = 1; flag; flag <<= 1) {
		if (!(flag & (FIDFD_DOMAIN_LOCAL | FIDFD_DOMAIN_PINS_REGIONS)))
			EXPECT_EQ(-EOPNOTSUPP,
				  try_domain(fabric, FIDFD_DOMAIN_LOCAL | flag,
					     FIDFD_DEVICE_NONE));
		if (!(flag & (LOCAL_ONLY | FIDFD_EP_TOS | FIDFD_PEP_PERSISTS |
			      FIDFD_EP_LONG_CM_DATA)))
			EXPECT_EQ(-EOPNOTSUPP,
				  try_pep(fabric, LOCAL_ONLY | flag));
	}
}

TEST_F(bare, a_name_is_any_address_of_the_node_and_no_other)
{
	const struct fidfd_addr own[] = { self->node.addr,
					  ipv4_addr("127.0.0.1"),
					  { .ip[15] = 1 } };
	const int domain = self->node.domain;
	const int eps[] = { must(try_pep(self->node.fabric, LOCAL_ONLY)),
			    ep_open(domain),
			    ep_open_as(domain, FIDFD_EP_RDM, 0),
			    ep_open_as(domain, FIDFD_EP_DGRAM, 0) };

	for (size_t i = 0; i < ARRAY_SIZE(eps); i++) {
		EXPECT_EQ(-EADDRNOTAVAIL, ep_set_name(eps[i], far_name()));
		for (size_t j = 0; j < ARRAY_SIZE(own); j++) {
			struct fidfd_addr name;

			ASSERT_EQ(0, ep_set_name(eps[i], own[j]));
			name = ep_name(eps[i]);
			EXPECT_NE(0, name.port);
			EXPECT_EQ(0,
				  memcmp(name.ip, own[j].ip, sizeof(name.ip)));
		}
	}
}

TEST_F(bare, a_listener_without_the_flag_gets_no_loopback_name)
{
	EXPECT_EQ(-EADDRNOTAVAIL,
		  ep_set_name(must(try_pep(self->node.fabric, 0)),
			      ipv4_addr("127.0.0.1")));
}

static void expect_unreachable_by(const struct raw_node *node,
				  enum fidfd_ep_type type)
{
	int ep = ep_open_as(node->domain, type, 0), av = av_open(node->domain);
	struct fidfd_op send = { .context = 1 };
	struct fidfd_addr far = far_name();
	struct fidfd_cq_reader cq;
	int64_t index;

	cq_open(&cq, node->domain, 4);
	must(ep_bind(ep, cq.fd, FIDFD_BIND_SEND));
	must(ep_bind_av(ep, av));
	must(ep_set_name(ep, node->addr));
	must(plain(ep, FIDFD_EP_ENABLE));
	CHECK_EQ(1, av_io(node->domain, FIDFD_AV_INSERT, av, 1, &far, &index));
	send.peer = index;
	CHECK_EQ(1, post(ep, &send, 1));
	raw_cq_expect(&cq, 1, ENETUNREACH);
}

static void expect_unreachable(const struct raw_node *node, int eq)
{
	int ep = ep_open(node->domain);

	must(ep_set_name(ep, node->addr));
	CHECK_EQ(-ENETUNREACH, try_connect(ep, eq, far_name()));
	expect_unreachable_by(node, FIDFD_EP_RDM);
	expect_unreachable_by(node, FIDFD_EP_DGRAM);
	CHECK_EQ(0, readiness(eq));
}

TEST_F(bare, another_node_is_unreachable)
{
	TRACED(expect_unreachable(&self->node, self->eq));
}

TEST_IF(has_device(), a_loopback_name_reaches_no_other_node_despite_a_device)
{
	struct raw_node node;

	raw_node_open_as(&node, test_env("ADDR"), true);
	node.addr = ipv4_addr("127.0.0.1");
	TRACED(expect_unreachable(&node, eq_open(node.fabric)));
}

TEST_F(bare, a_request_names_no_device_and_its_traffic_is_counted)
{
	const struct raw_node *node = &self->node;
	int pep, client = ep_open(node->domain), server;
	struct event request;

	must(try_connect(client, self->eq,
			 listen_as(node, self->eq, LOCAL_ONLY, &pep)));
	eq_next(self->eq, &request);
	ASSERT_EQ(FIDFD_EVENT_CONNREQ, request.head.type);
	EXPECT_EQ(FIDFD_DEVICE_NONE, request.head.device);
	server = must(CALL(node->domain, FIDFD_EP_CREATE, fidfd_ep_create,
			   .parent_fd = pep, .index = request.head.value));
	must(ep_bind(server, self->eq, 0));
	must(CALL(server, FIDFD_EP_ACCEPT, fidfd_cm));
	eq_expect(self->eq, FIDFD_EVENT_CONNECTED, 0);
	eq_expect(self->eq, FIDFD_EVENT_CONNECTED, 0);

	ASSERT_EQ(1, post_send(client, &request, sizeof(request), 1));
	WAIT_UNTIL(fdinfo_value(0, server, "fidfd-held") == 1);
	EXPECT_GE(fdinfo_value(0, client, "fidfd-local-bytes"),
		  (long long)sizeof(request));
	EXPECT_EQ(0, fdinfo_value(0, client, "fidfd-device-bytes"));
}

TEST_F_IF(has_device(), bare, ends_with_no_transport_in_common_do_not_meet)
{
	struct raw_node *node = &self->node, other;
	struct fidfd_addr name;
	int pep, eq;

	raw_node_open_as(&other, test_env("ADDR"), false);
	eq = eq_open(other.fabric);
	name = listen_as(node, self->eq, LOCAL_ONLY, &pep);
	must(try_connect(ep_open(other.domain), eq, name));
	eq_expect(eq, FIDFD_EVENT_CONNECTED, ECONNREFUSED);

	name = listen_as(&other, eq, 0, &pep);
	EXPECT_EQ(-ENETUNREACH,
		  try_connect(ep_open(node->domain), self->eq, name));
	EXPECT_EQ(0, readiness(eq));
}

/* Returns what an endpoint on the device gets for accepting a local request. */
static long try_accept(const struct raw_node *node, uint32_t domain_flags)
{
	struct fidfd_device_find find = { .addr = node->addr };
	int eq = eq_open(node->fabric), domain, pep, ep;
	struct event request;

	must(call(node->fabric, FIDFD_DEVICE_FIND, &find, sizeof(find)));
	domain = must(try_domain(node->fabric, domain_flags, find.out_index));
	must(try_connect(ep_open(node->domain), eq,
			 listen_as(node, eq, FIDFD_PEP_LOCAL, &pep)));
	eq_next(eq, &request);
	ep = must(CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create,
		       .parent_fd = pep, .index = request.head.value));
	must(ep_bind(ep, eq, 0));
	return CALL(ep, FIDFD_EP_ACCEPT, fidfd_cm);
}

TEST_F_IF(has_device(), bare, only_a_domain_with_the_flag_takes_a_local_request)
{
	EXPECT_EQ(-EADDRNOTAVAIL, try_accept(&self->node, 0));
	EXPECT_EQ(0, try_accept(&self->node, FIDFD_DOMAIN_LOCAL));
}

TEST_HARNESS_MAIN

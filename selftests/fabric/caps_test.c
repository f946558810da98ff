// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Peers get no more access than an endpoint's capabilities and rx_attr grant. */
#include "pair.h"
#include "region.h"

#define RECV_ONLY (FI_MSG | FI_RECV)
#define READ_ONLY (FI_MSG | FI_RMA | FI_RECV | FI_REMOTE_READ)

static void check_access(struct node *origin, void *region, uint64_t access)
{
	int read = access & FI_REMOTE_READ ? 0 : FI_EACCES;
	int write = access & FI_REMOTE_WRITE ? 0 : FI_EACCES;
	void *buf = pattern_alloc(SMALL, 1);
	uint64_t word = 1;

	memset(region, 0, SMALL);
	CHECK_EQ(write, rma_run(origin, WRITE_OP(buf, SMALL, 0)));
	CHECK_EQ(read ?: write, rma_run(origin, ADD_OP(&word, 0)));
	CHECK_EQ(!!write, all_bytes_are(region, SMALL, 0));
	CHECK_EQ(read, rma_run(origin, READ_OP(buf, SMALL, 0)));
}

#define expect_access(...) TRACED(check_access(__VA_ARGS__))

/* With FI_EP_MSG, the target's endpoint is made from the connection request. */
static void check_pair(struct node *target, struct node *origin,
		       uint64_t access)
{
	node_pair(target, origin);
	check_access(origin, region_alloc(target, SMALL), access);
	node_transfer(origin, target, SMALL);
}

#define expect_served(access) TRACED(check_pair(TARGET, ORIGIN, access))

RMA_FIXTURE_BOTH(caps);

TEST_F(caps, receive_hint_without_rma_serves_none)
{
	TARGET->hints->caps |= REMOTE_ACCESS;
	TARGET->hints->rx_attr->caps = RECV_ONLY;
	expect_served(0);
}

TEST_F(caps, receive_hint_narrows_unspecified_capabilities)
{
	TARGET->hints->caps = 0;
	TARGET->hints->rx_attr->caps = READ_ONLY;
	expect_served(FI_REMOTE_READ);
}

TEST_F(caps, transmit_hint_grants_peers_nothing)
{
	TARGET->hints->caps = FI_MSG;
	TARGET->hints->tx_attr->caps = RMA_CAPS;
	expect_served(0);
}

TEST_F(caps, attributes_may_be_narrowed_before_opening)
{
	node_open(TARGET);
	TARGET->info->rx_attr->caps = READ_ONLY;
	expect_served(FI_REMOTE_READ);
}

TEST_F(caps, attributes_do_not_widen_the_endpoint)
{
	node_open(TARGET);
	TARGET->info->caps = FI_MSG;
	expect_served(0);
}

TEST_F(caps, attributes_that_name_no_operation_narrow_nothing)
{
	TARGET->hints->rx_attr->caps = FI_MULTI_RECV;
	node_open(TARGET);
	TARGET->info->rx_attr->caps = 0;
	expect_served(REMOTE_ACCESS);
}

TEST_F(caps, shared_context_narrows_its_endpoints)
{
	struct fi_rx_attr attr = { .caps = READ_ONLY };
	struct fid_ep *shared;

	TARGET->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node_open(TARGET);
	ASSERT_EQ(0, fi_srx_context(TARGET->domain, &attr, &shared, NULL));
	node_bind(TARGET, &shared->fid, 0);
	node_pair(TARGET, ORIGIN);
	expect_access(ORIGIN, region_alloc(TARGET, SMALL), FI_REMOTE_READ);
	node_close_ep(TARGET);
	ASSERT_EQ(0, fi_close(&shared->fid));
}

TEST(each_receive_context_serves_what_it_names)
{
	static const uint64_t cases[][2] = {
		{ 0, FI_REMOTE_READ }, /* as the endpoint's rx_attr */
		{ RECV_ONLY, 0 },
		{ FI_RMA | FI_REMOTE_WRITE, FI_REMOTE_WRITE },
		{ FI_RMA, REMOTE_ACCESS },
	};
	struct fid_ep *contexts[ARRAY_SIZE(cases)];
	struct node target, origin;
	union name name;
	fi_addr_t base;
	void *region;

	node_init(&target, FI_EP_RDM, RMA_CAPS | REMOTE_ACCESS);
	target.hints->rx_attr->caps = READ_ONLY;
	target.hints->ep_attr->rx_ctx_cnt = ARRAY_SIZE(cases);
	region = region_alloc(&target, SMALL);
	ASSERT_EQ(0,
		  fi_scalable_ep(target.domain, target.info, &target.ep, NULL));
	ASSERT_EQ(0, fi_scalable_ep_bind(target.ep, &target.av->fid, 0));
	node_enable(&target);
	name = node_name(&target);

	node_init(&origin, FI_EP_RDM, RMA_CAPS | FI_NAMED_RX_CTX);
	origin.av_attr.rx_ctx_bits = 2;
	node_enable(&origin);
	base = node_insert(&origin, &name);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct fi_rx_attr attr = { .caps = cases[i][0] };

		ASSERT_EQ(0, fi_rx_context(target.ep, i, &attr, &contexts[i],
					   NULL));
		ASSERT_EQ(0,
			  fi_ep_bind(contexts[i], &target.rx_cq->fid, FI_RECV));
		ASSERT_EQ(0, fi_enable(contexts[i]));
		origin.peer = fi_rx_addr(base, i, origin.av_attr.rx_ctx_bits);
		expect_access(&origin, region, cases[i][1]);
	}
}

TEST_HARNESS_MAIN

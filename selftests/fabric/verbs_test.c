// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Our side of the verbs protocol: what it advertises, its listeners, and its buffers.
 * Both ends are fidfd's. verbs_peer_test.c has the tests for a real verbs peer.
 */
#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>

#include <linux/fidfd_netlink.h>
#include <rdma/fi_tagged.h>

#include "pair.h"
#include "pinned.h"
#include "region.h"

#define A (&self->a)
#define B (&self->b)

FIXTURE(verbs)
{
	struct node a, b;
};

static bool is_roce(void)
{
	return strcmp(test_env("DRIVER"), "siw");
}

static uint32_t protocol(void)
{
	return is_roce() ? FI_PROTO_RDMA_CM_IB_RC : FI_PROTO_IWARP;
}

static void init_verbs(struct node *node)
{
	node_init(node, FI_EP_MSG, FI_MSG | FI_RMA);
	node->hints->ep_attr->protocol = protocol();
	node->hints->domain_attr->mr_mode = PINNED_MODES;
}

FIXTURE_SETUP(verbs)
{
	if (has_old_rxe())
		SKIP(return, "an RNR NAK locks this rxe up");
	init_verbs(A);
	init_verbs(B);
}

FIXTURE_TEARDOWN(verbs)
{
	regions_close();
	node_close(A);
	node_close(B);
}

static int getinfo(struct node *node, struct fi_info **info)
{
	return fi_getinfo(NODE_API, node->host, NULL, FI_SOURCE, node->hints,
			  info);
}

TEST_F(verbs, advertises_only_what_the_wire_can_do)
{
	const uint64_t lacked[] = { FI_TAGGED, FI_ATOMIC, FI_MULTI_RECV,
				    FI_TRIGGER, FI_RMA_EVENT };
	struct fi_info *info;

	ASSERT_EQ(0, getinfo(A, &info));
	EXPECT_EQ(protocol(), info->ep_attr->protocol);
	EXPECT_EQ(PINNED_MODES, info->domain_attr->mr_mode);
	EXPECT_EQ(4, info->domain_attr->mr_key_size);
	EXPECT_EQ(0, info->domain_attr->cq_data_size);
	EXPECT_EQ(0, info->tx_attr->msg_order & (FI_ORDER_WAR | FI_ORDER_SAR));
	A->hints->mode = FI_RX_CQ_DATA;
	ASSERT_EQ(0, getinfo(A, &info));
	EXPECT_EQ(is_roce() ? 4 : 0, info->domain_attr->cq_data_size);
	for (int i = 0; i < ARRAY_SIZE(lacked); i++) {
		EXPECT_EQ(0, info->caps & lacked[i]);
		B->hints->caps = FI_MSG | FI_RMA | lacked[i];
		EXPECT_EQ(-FI_ENODATA, getinfo(B, &(struct fi_info *){ NULL }));
	}

	/* Only RMA needs the modes. */
	A->hints->domain_attr->mr_mode = 0;
	EXPECT_EQ(-FI_ENODATA, getinfo(A, &info));
	A->hints->caps = FI_MSG;
	EXPECT_EQ(0, getinfo(A, &info));
	A->hints->ep_attr->protocol =
		FI_PROTO_IWARP + FI_PROTO_RDMA_CM_IB_RC - protocol();
	EXPECT_EQ(-FI_ENODATA, getinfo(A, &info));

	A->hints->ep_attr->protocol = 0;
	setenv("FI_FIDFD_PROTOCOL", "verbs", 1);
	ASSERT_EQ(0, getinfo(A, &info));
	EXPECT_EQ(protocol(), info->ep_attr->protocol);
	A->hints->ep_attr->type = FI_EP_RDM;
	ASSERT_EQ(0, getinfo(A, &info));
	EXPECT_NE(protocol(), info->ep_attr->protocol);
}

TEST_F(verbs, refuses_what_it_lacks_and_goes_on)
{
	char buf[SMALL] = {};

	node_pair(A, B);
	EXPECT_EQ(-FI_EOPNOTSUPP, fi_tsend(B->ep, buf, 1, NULL, 0, 1, NULL));
	EXPECT_EQ(-FI_EOPNOTSUPP,
		  recv_flags(A, buf, SMALL, NULL, FI_MULTI_RECV));
	EXPECT_EQ(-FI_EOPNOTSUPP, fi_atomic(B->ep, buf, 1, NULL, 0, 0, 0,
					    FI_UINT64, FI_SUM, NULL));
	EXPECT_EQ(-FI_EMSGSIZE,
		  send_flags(B, buf, B->info->ep_attr->max_msg_size + 1, NULL,
			     0));
	EXPECT_EQ(-FI_EFAULT,
		  send_flags(B, buffer_alloc(LARGE), 2 * LARGE, NULL, 0));
	expect_transfer(B, A, SMALL);
}

static void connect_is_refused(struct node *client, const union name *name,
			       int err)
{
	node_connect(client, name);
	expect_eq_error(client->eq, err);
	node_close_ep(client);
}

TEST_F(verbs, one_listener_serves_both_kinds_if_it_asks)
{
	struct node server, native;
	union name name;
	size_t on = 1;

	node_init(&server, FI_EP_MSG, FI_MSG | FI_TAGGED);
	node_init(&native, FI_EP_MSG, FI_MSG);
	name = node_listen(&server);
	TRACED(connect_is_refused(A, &name, FI_ECONNREFUSED));
	ASSERT_EQ(0, fi_setopt(&server.pep->fid, FI_OPT_ENDPOINT,
			       FI_OPT_FIDFD_VERBS_PEERS, &on, sizeof(on)));

	node_pair(&server, A);
	expect_transfer(A, &server, LARGE);
	EXPECT_EQ(FIDFD_TRANSPORT_VERBS, node_stat(&server, "transport"));
	node_close_ep(&server);
	node_pair(&server, &native);
	expect_transfer(&native, &server, LARGE);
	EXPECT_EQ(FIDFD_TRANSPORT_RC, node_stat(&server, "transport"));

	/* One of the verbs protocol alone has no answer for our own. */
	node_close_ep(&native);
	name = node_listen(B);
	TRACED(connect_is_refused(&native, &name, EPROTO));
}

TEST_F(verbs, buffers_that_cannot_be_pinned_are_copied)
{
	char *region = buffer_alloc(LARGE), *in = buffer_alloc(LARGE);
	struct fid_mr *mr;

	become_nobody();
	mr = region_open(A, region, LARGE, REMOTE_ACCESS, 0);
	ASSERT_EQ(0, setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){}));
	node_pair(A, B);
	expect_transfer(A, B, LARGE);
	expect_transfer(B, A, LARGE);
	pattern_fill(region, LARGE, 1);
	expect_rma(B, ((struct rma_op){ RMA_READ, in, LARGE, (uintptr_t)region,
					fi_mr_key(mr), 0 }));
	EXPECT_TRUE(pattern_matches(in, LARGE, 1));
	EXPECT_EQ(3 * LARGE, node_stat(B, "copied-bytes"));
	EXPECT_EQ(0, node_stat(B, "zero-copy-bytes"));

	/* A peer could not use a region that is not pinned. */
	EXPECT_EQ(-FI_ENOMEM, fi_mr_reg(B->domain, in, LARGE, REMOTE_ACCESS, 0,
					0, 0, &mr, NULL));
}

TEST_F(verbs, scattered_and_huge_buffers)
{
	const size_t len = 9 * MiB + 1;
	char *out = pattern_alloc(4 * LARGE, 1), *in = buffer_alloc(4 * LARGE);
	const struct iovec from[] = { { out, 1 },
				      { out + 1, 0 },
				      { out + 1, LARGE },
				      { out + LARGE + 1, LARGE - 1 } };
	const struct iovec to[] = { { in + 3 * LARGE, LARGE },
				    { in, 2 * LARGE } };

	node_pair(A, B);
	ASSERT_EQ(0, fi_recvv(A->ep, to, NULL, 2, 0, CTX(1)));
	ASSERT_EQ(0, fi_sendv(B->ep, from, NULL, 4, 0, CTX(2)));
	EXPECT_EQ(2 * LARGE, expect_done(A->rx_cq, CTX(1)).len);
	expect_done(B->tx_cq, CTX(2));
	EXPECT_EQ(0, memcmp(in + 3 * LARGE, out, LARGE));
	EXPECT_EQ(0, memcmp(in, out + LARGE, LARGE));
	expect_transfer(B, A, MIN(scaled(len), B->info->ep_attr->max_msg_size));
}

/* Each part is too scattered for the SGEs that are left, and is registered. */
TEST_F(verbs, two_registered_parts_are_sent_in_one_message)
{
	const size_t part = 256 * KiB;
	char *out = pattern_alloc(3 * part, 1), *in = buffer_alloc(2 * part);
	const struct iovec from[] = { { out, part }, { out + 2 * part, part } };

	node_pair(A, B);
	post_recv(A, in, 2 * part, CTX(1));
	ASSERT_EQ(0, fi_sendv(B->ep, from, NULL, 2, 0, CTX(2)));
	expect_done(A->rx_cq, CTX(1));
	expect_done(B->tx_cq, CTX(2));
	EXPECT_EQ(0, memcmp(in, out, part));
	EXPECT_EQ(0, memcmp(in + part, out + 2 * part, part));
}

TEST_F(verbs, a_stopped_process_receives_and_its_fd_says_so)
{
	char in[SMALL];
	struct child child;

	if (child_fork(&child)) {
		node_join(B, &child);
		post_recv(B, in, SMALL, CTX(1));
		CHECK_EQ(0, poll_fd(fd_of(&B->rx_cq->fid), POLLIN, 0));
		child_barrier(&child);
		child_barrier(&child);
		CHECK_EQ(POLLIN, poll_fd(fd_of(&B->rx_cq->fid), POLLIN, 0));
		expect_done(B->rx_cq, CTX(1));
		CHECK_EQ(0, poll_fd(fd_of(&B->rx_cq->fid), POLLIN, 0));
		child_exit();
	}
	node_join(A, &child);
	child_barrier(&child);
	child_stop(&child);
	post_send(A, "while it sleeps", 16, CTX(2));
	expect_done(A->tx_cq, CTX(2));
	WAIT_UNTIL(fdinfo_sum(child.pid, "fidfd-received") == 1);
	child_resume(&child);
	child_barrier(&child);
	child_reap(&child);
}

/* More than the send queue holds, and on RoCE more than the receive queue. */
TEST_F(verbs, injects_outlast_their_endpoint_in_order)
{
	const int count = is_roce() ? scaled(1500) : 500;
	int *in = buffer_alloc(count * sizeof(*in));

	node_enable(B);
	for (int i = 0; i < count; i++)
		post_recv(B, &in[i], sizeof(*in), CTX(i + 1));
	node_pair(A, B);
	for (int i = 0; i < count; i++)
		ASSERT_EQ(0, fi_inject(A->ep, &i, sizeof(i), 0));
	node_close_ep(A);
	for (int i = 0; i < count; i++) {
		expect_done(B->rx_cq, CTX(i + 1));
		ASSERT_EQ(i, in[i]);
	}
	EXPECT_EQ(0, expect_event(B->eq, FI_SHUTDOWN).len);
	post_recv(B, in, sizeof(*in), CTX(1));
	expect_error(B->rx_cq, CTX(1), FI_ECANCELED);
}

TEST_F(verbs, a_bad_key_ends_the_connection)
{
	char buf[SMALL];

	node_pair(A, B);
	post_recv(B, buf, SMALL, CTX(1));
	EXPECT_NE(0, rma_run(B, READ_OP(buf, SMALL, 0)));
	expect_error(B->rx_cq, CTX(1), ANY_ERROR);
	expect_event(B->eq, FI_SHUTDOWN);
	expect_event(A->eq, FI_SHUTDOWN);
	EXPECT_EQ(-FI_ENOTCONN, send_flags(B, buf, SMALL, NULL, 0));
}

TEST_F(verbs, a_short_receive_ends_the_connection)
{
	char *in = buffer_alloc(2 * SMALL);

	node_pair(A, B);
	post_recv(A, in, SMALL, CTX(1));
	post_send(B, pattern_alloc(2 * SMALL, 1), 2 * SMALL, CTX(2));
	expect_error(A->rx_cq, CTX(1), ANY_ERROR);
	EXPECT_TRUE(all_bytes_are(in + SMALL, SMALL, 0));
	expect_event(A->eq, FI_SHUTDOWN);
	expect_event(B->eq, FI_SHUTDOWN);
}

static struct fid_ep *open_shared(struct node *node)
{
	struct fid_ep *shared;

	node->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node_open(node);
	CHECK_EQ(0, fi_srx_context(node->domain, node->info->rx_attr, &shared,
				   NULL));
	node_bind(node, &shared->fid, 0);
	node->bindings[0].owned = true;
	return shared;
}

static void expect_received(struct node *from, struct node *to, char *in,
			    size_t len)
{
	post_send(from, pattern_alloc(len, len), len, CTX(2));
	expect_done(from->tx_cq, CTX(2));
	CHECK_EQ(len, expect_done(to->rx_cq, CTX(1)).len);
	CHECK(pattern_matches(in, len, len));
}

TEST_F_IF(is_roce(), verbs, a_shared_context_takes_a_payload_after_its_header)
{
	struct fid_ep *shared = open_shared(A);
	char *in = buffer_alloc(3 * MiB);

	node_pair(A, B);
	for (size_t len = MiB; len <= 3 * MiB; len += MiB) {
		ASSERT_EQ(0, fi_recv(shared, in, SMALL, NULL, 0, CTX(1)));
		TRACED(expect_received(B, A, in, SMALL));
		sleep_ms(quiet_ms());
		ASSERT_EQ(0, fi_recv(shared, in, len, NULL, 0, CTX(1)));
		TRACED(expect_received(B, A, in, len));
	}
}

TEST_F_IF(is_roce(), verbs,
	  a_shared_context_takes_what_its_longest_receive_does)
{
	struct fid_ep *shared = open_shared(A);
	char *in = buffer_alloc(2 * MiB);

	for (int i = 0; i < 20; i++)
		ASSERT_EQ(0, fi_recv(shared, in, SMALL, NULL, 0, CTX(1)));
	ASSERT_EQ(0, fi_recv(shared, in, 2 * MiB, NULL, 0, CTX(1)));
	node_pair(A, B);
	for (int i = 0; i < 20; i++)
		TRACED(expect_received(B, A, in, SMALL));
	TRACED(expect_received(B, A, in, 2 * MiB));
}

TEST_F_IF(is_roce(), verbs, a_shared_context_takes_the_messages)
{
	char *in = buffer_alloc(LARGE), *out = pattern_alloc(LARGE, 1);
	struct fid_ep *shared = open_shared(A);

	node_pair(A, B);
	/* As on verbs, they wait at the sender for their receives. */
	for (int i = 0; i < 10; i++)
		post_send(B, out, LARGE - i, CTX(2));
	for (int i = 0; i < 10; i++) {
		memset(in, 0, LARGE);
		ASSERT_EQ(0, fi_recv(shared, in, LARGE, NULL, 0, CTX(1)));
		ASSERT_EQ(LARGE - i, expect_done(A->rx_cq, CTX(1)).len);
		ASSERT_TRUE(pattern_matches(in, LARGE - i, 1));
		expect_done(B->tx_cq, CTX(2));
	}
}

TEST_HARNESS_MAIN

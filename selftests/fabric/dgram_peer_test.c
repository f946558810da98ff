// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Datagram endpoints' names and routes, and how they and their peers end. */
#include <arpa/inet.h>
#include <poll.h>

#include "dgram.h"

#define PORT "7481"
#define SILENT_HOST "203.0.113.99" /* on the scratch link, which has no other */

DGRAM_FIXTURE(names);

static union name name_at(const char *host)
{
	union name name = { .in.sin_family = AF_INET,
			    .in.sin_port = htons(atoi(PORT)) };

	CHECK_EQ(1, inet_pton(AF_INET, host, &name.in.sin_addr));
	return name;
}

/* @client knows nothing of @server but its address and port. */
static void aim(struct node *client, struct node *server)
{
	union name name = name_at(server->host);

	server->service = PORT;
	node_enable(client);
	node_insert(client, &name);
}

static void restart(struct node *node)
{
	node_close_ep(node);
	node_enable(node);
}

TEST_F(names, a_port_is_found_even_if_it_opens_a_moment_late)
{
	aim(A, B);
	node_open(B);
	post_send(A, NULL, 0, CTX(1));
	expect_no_completion(A->tx_cq);
	node_enable(B);
	post_recv(B, NULL, 0, CTX(2));
	expect_done(B->rx_cq, CTX(2));
	expect_done(A->tx_cq, CTX(1));
}

TEST_F(names, a_name_is_held_until_close_and_is_then_free)
{
	struct fid_ep *ep;

	aim(A, B);
	node_enable(B);
	EXPECT_EQ(-FI_EADDRINUSE, fi_endpoint(B->domain, B->info, &ep, NULL));
	node_close_ep(B);

	/* Reliable endpoints have ports of their own, and do not answer. */
	C->hints->ep_attr->type = FI_EP_RDM;
	C->service = PORT;
	node_enable(C);
	post_send(A, NULL, 0, CTX(1));
	ASSERT_EQ(0, fi_inject(A->ep, NULL, 0, A->peer));
	expect_error(A->tx_cq, CTX(1), FI_ECONNREFUSED);
	expect_error(A->tx_cq, NULL, FI_ECONNREFUSED);

	node_enable(B);
	expect_transfer(A, B, SMALL);
}

TEST_F(names, a_restarted_peer_that_speaks_first_is_answered_at_once)
{
	aim(A, B);
	node_learn(B, A);
	expect_transfer(A, B, SMALL);
	restart(B);
	expect_transfer(B, A, SMALL);
	expect_transfer(A, B, SMALL);
}

static bool gets_through(struct node *from, struct node *to)
{
	node_send(from, NULL, 0, CTX(1));
	cq_next(from->tx_cq);
	sleep_ms(quiet_ms());
	return node_stat(to, "held");
}

TEST_F(names, a_restarted_peer_that_keeps_silent_is_found_again)
{
	aim(A, B);
	node_enable(B);
	expect_transfer(A, B, SMALL);
	restart(B);
	WAIT_UNTIL(gets_through(A, B));
}

TEST_F(names, routes_are_reclaimed_at_the_cap)
{
	struct node peers[5];
	fi_addr_t addrs[ARRAY_SIZE(peers)];
	size_t cap = 2;

	node_enable(A);
	ASSERT_EQ(0, fi_setopt(&A->ep->fid, FI_OPT_ENDPOINT,
			       FI_OPT_FIDFD_MAX_CHANNELS, &cap, sizeof(cap)));
	node_open(B);
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
		peers[i] = node_sibling(B);
		addrs[i] = node_learn(A, &peers[i]);
	}
	for (int round = 1; round <= 3; round++) {
		for (size_t i = 0; i < ARRAY_SIZE(peers); i++) {
			A->peer = addrs[i];
			post_send(A, NULL, 0, CTX(1));
		}
		cq_drain(A->tx_cq, ARRAY_SIZE(peers));
		for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
			wait_until_held(&peers[i], round);
		EXPECT_EQ(cap, node_stat(A, "routes"));
	}
	for (size_t i = 0; i < ARRAY_SIZE(peers); i++)
		node_close_ep(&peers[i]);
}

TEST_F(names, injected_data_outlives_its_sender)
{
	struct child child;
	char in[SMALL];

	A->service = PORT;
	node_enable(A);
	/* A close in order, and an exit, both before the lookup has ended. */
	for (int closes = 0; closes < 2; closes++) {
		if (child_fork(&child)) {
			aim(C, A);
			CHECK_EQ(0,
				 fi_inject(C->ep, pattern_alloc(SMALL, closes),
					   SMALL, C->peer));
			if (closes)
				node_close(C);
			child_exit();
		}
		child_reap(&child);
		post_recv(A, in, SMALL, CTX(1));
		expect_done(A->rx_cq, CTX(1));
		EXPECT_TRUE(pattern_matches(in, SMALL, closes));
	}
}

static void chatter(struct node *node, struct child *parent)
{
	static char buf[SMALL];
	struct fi_cq_err_entry entry = {};

	child_barrier(parent);
	for (;;) {
		for (int i = 0; i < 100; i++) {
			recv_flags(node, buf, SMALL, CTX(1), 0);
			send_flags(node, buf, SMALL, CTX(2), 0);
			fi_inject(node->ep, buf, SMALL, node->peer);
		}
		while (fi_cq_read(node->tx_cq, &entry, 1) == 1 ||
		       fi_cq_readerr(node->tx_cq, &entry, 0) == 1)
			;
		sleep_ms(1);
	}
}

/* Sends one byte, and returns the length of the datagram that comes next. */
static size_t next_length(struct node *from, struct node *to)
{
	static char buf[SMALL];

	post_recv(to, buf, SMALL, buf);
	post_send(from, buf, 1, buf);
	expect_done(from->tx_cq, buf);
	return expect_done(to->rx_cq, buf).len;
}

TEST_F(names, a_process_may_be_killed_at_any_point)
{
	uint64_t seed = random_seed();
	struct child child;

	for (unsigned long i = 0; i < 1 + scaled(5); i++) {
		if (child_fork(&child)) {
			B->one_cq = true;
			B->service = PORT;
			node_learn(B, B);
			chatter(B, &child);
		}
		child_barrier(&child);
		sleep_ms(random_below(&seed, 4 << i));
		child_kill(&child);
	}
	aim(A, B);
	node_open(B);
	WAIT_UNTIL(!fi_endpoint(B->domain, B->info, &B->ep, NULL));
	node_close_ep(B);
	node_enable(B);
	/* What the dead had injected may linger, and reach the name's new owner. */
	WAIT_UNTIL(next_length(A, B) == 1);
}

/* Two nodes on a link that the test may change or delete. */
FIXTURE(scratch)
{
	struct node a, b;
};

FIXTURE_SETUP_IF(uses_device(), scratch)
{
	if (!in_guest() || !device_has_ud())
		SKIP(return, "needs a link of its own, with datagrams");
	scratch_link_add();
	node_init(A, FI_EP_DGRAM, FI_MSG);
	node_init(B, FI_EP_DGRAM, FI_MSG);
	A->host = SCRATCH_ADDR;
	B->host = SCRATCH_ADDR;
}

FIXTURE_TEARDOWN_PARENT(scratch)
{
	scratch_link_delete();
}

static void send_to_nobody(struct node *node, void *context)
{
	union name name = name_at(SILENT_HOST);
	fi_addr_t peer = node->peer;

	node_insert(node, &name);
	node_send(node, NULL, 0, context);
	node->peer = peer;
}

TEST_F(scratch, the_whole_mtu_of_an_ordinary_link_is_payload)
{
	char *out = buffer_alloc(2 * KiB);

	node_pair(A, B);
	ASSERT_EQ(0, shell("ip link set " SCRATCH_NETDEV " mtu 1500"));
	post_send(A, out, 2 * KiB, CTX(1));
	expect_error(A->tx_cq, CTX(1), FI_ETRUNC);

	node_close(A);
	node_init(A, FI_EP_DGRAM, FI_MSG);
	A->host = SCRATCH_ADDR;
	ASSERT_EQ(KiB, mtu_of(A));
	node_learn(A, B);
	expect_transfer(A, B, KiB);
	EXPECT_EQ(-FI_EMSGSIZE, send_flags(A, out, KiB + 1, CTX(1), 0));
	EXPECT_EQ(-FI_EMSGSIZE, fi_inject(A->ep, out, KiB + 1, A->peer));
	expect_traffic(A);
}

TEST_F(scratch, a_silent_host_holds_up_nothing_else)
{
	node_pair(A, B);
	send_to_nobody(A, CTX(1));
	send_to_nobody(A, CTX(2));
	send_to_nobody(B, CTX(3));
	expect_transfer(A, B, SMALL);
	expect_traffic(A);
	node_close_ep(B);

	ASSERT_EQ(0, fi_cancel(&A->ep->fid, CTX(2)));
	expect_error(A->tx_cq, CTX(2), FI_ECANCELED);
	expect_error(A->tx_cq, CTX(1), FI_ETIMEDOUT);
	expect_no_completion(B->tx_cq);
}

/* Soft-RoCE fails the QP if it finds no route for a packet. */
TEST_F(scratch, an_endpoint_outlives_a_failure_of_its_qp)
{
	const char *address = "ip address %s " SCRATCH_ADDR "/24 dev %s";

	node_pair(A, B);
	expect_transfer(A, B, SMALL);
	expect_transfer(B, A, SMALL);
	ASSERT_EQ(0, shell(address, "delete", SCRATCH_NETDEV));
	post_send(A, NULL, 0, CTX(1));
	expect_error(A->tx_cq, CTX(1), ANY_ERROR);
	ASSERT_EQ(0, shell(address, "add", SCRATCH_NETDEV));

	expect_transfer(A, B, SMALL);
	expect_transfer(B, A, SMALL);
	expect_traffic(A);
}

TEST_F(scratch, device_removal_ends_everything_with_no_help)
{
	struct fi_cq_tagged_entry entry;
	struct child child;

	if (child_fork(&child)) {
		/* This fixture's memory is shared with the parent. */
		struct node busy;

		node_init(&busy, FI_EP_DGRAM, FI_MSG);
		busy.host = SCRATCH_ADDR;
		busy.one_cq = true;
		node_learn(&busy, &busy);
		send_to_nobody(&busy, CTX(3));
		chatter(&busy, &child);
	}
	node_pair(A, B);
	expect_transfer(A, B, SMALL);
	expect_traffic(A);
	post_recv(A, NULL, 0, CTX(1));
	send_to_nobody(A, CTX(2));
	post_send(A, NULL, 0, CTX(3));
	expect_done(A->tx_cq, CTX(3));

	/* This one is closed, and lingers for its lookup. */
	wait_until_held(B, 1);
	send_to_nobody(B, CTX(4));
	ASSERT_EQ(0, fi_inject(B->ep, NULL, 0, 1));
	node_close(B);

	child_barrier(&child);
	ASSERT_EQ(0, shell("rdma link delete " SCRATCH_DEVICE));
	child_kill(&child);
	expect_error(A->rx_cq, CTX(1), FI_ENODEV);
	expect_error(A->tx_cq, CTX(2), FI_ENODEV);
	EXPECT_EQ(-FI_ENODEV, fi_cq_sread(A->rx_cq, &entry, 1, NULL, -1));
	EXPECT_EQ(-FI_ENODEV, send_flags(A, NULL, 0, CTX(5), 0));
	EXPECT_TRUE(poll_fd(fd_of(&A->ep->fid), POLLOUT, 0) & POLLHUP);
	node_close(A);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Datagrams: sizes, sources, buffers, and what is held, dropped and refused. */
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <linux/fidfd.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_trigger.h>

#include "dgram.h"

#define MAX_HELD 1024
#define BURST 200 /* more than the send queue, less than the receive queue */

DGRAM_FIXTURE(dgram);

TEST(offered_exactly_where_the_device_has_ud)
{
	struct fidfd_ep_create create = {
		.size = sizeof(create),
		.type = FIDFD_EP_DGRAM,
		.parent_fd = -1,
	};
	struct fidfd_ep_name name = { .size = sizeof(name) };
	struct fidfd_plain plain = { .size = sizeof(plain) };
	struct fi_info *info = NULL;
	struct node node;
	int fd;

	node_init(&node, FI_EP_RDM, FI_MSG);
	node_enable(&node);
	node.hints->ep_attr->type = FI_EP_DGRAM;
	EXPECT_EQ(device_has_ud() ? 0 : -FI_ENODATA,
		  fi_getinfo(NODE_API, node.host, NULL, FI_SOURCE, node.hints,
			     &info));
	fi_freeinfo(info);

	/* The module does not rely on the library for that. */
	ASSERT_EQ(0, ioctl(fd_of(&node.ep->fid), FIDFD_EP_GETNAME, &name));
	fd = ioctl(fd_of(&node.domain->fid), FIDFD_EP_CREATE, &create);
	ASSERT_LE(0, fd);
	EXPECT_EQ(device_has_ud() ? 0 : EOPNOTSUPP,
		  ioctl(fd, FIDFD_EP_SETNAME, &name) ? errno : 0);
	EXPECT_EQ(0, ioctl(fd, FIDFD_CLOSE, &plain));
	close(fd);
	node_close(&node);
}

TEST_F(dgram, every_size_up_to_the_mtu_arrives_whole)
{
	const size_t sizes[] = { 0, 1, 3, 64, 255, mtu_of(A) - 1, mtu_of(A) };

	ASSERT_EQ(A->info->nic->link_attr->mtu, mtu_of(A));
	node_pair(A, B);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		expect_transfer(A, B, sizes[i]);
		expect_transfer(B, A, sizes[i]);
	}
	EXPECT_EQ(ARRAY_SIZE(sizes), node_stat(A, "sent"));
	EXPECT_EQ(ARRAY_SIZE(sizes), node_stat(A, "received"));
	node_learn(A, A);
	expect_transfer(A, A, SMALL);
}

TEST_F(dgram, an_oversized_one_is_refused_at_post)
{
	size_t mtu = mtu_of(A);
	char *out = pattern_alloc(mtu + 1, 1);
	struct iovec iov[] = { { out, mtu }, { out, 1 } };

	node_pair(A, B);
	/* Before there is a route, and after. */
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(-FI_EMSGSIZE, send_flags(A, out, mtu + 1, CTX(1), 0));
		EXPECT_EQ(-FI_EMSGSIZE,
			  fi_inject(A->ep, out, mtu + 1, A->peer));
		EXPECT_EQ(-FI_EMSGSIZE,
			  fi_sendv(A->ep, iov, NULL, 2, A->peer, CTX(1)));
		expect_transfer(A, B, mtu);
	}
	expect_no_completion(A->tx_cq);
}

TEST_F(dgram, what_the_endpoint_was_not_given_is_refused)
{
	static const uint64_t flags[] = { FI_DELIVERY_COMPLETE,
					  FI_MATCH_COMPLETE, FI_FENCE };
	char byte = 0;

	node_pair(A, B);
	expect_transfer(A, B, SMALL);
	for (size_t i = 0; i < ARRAY_SIZE(flags); i++)
		EXPECT_EQ(-FI_EOPNOTSUPP,
			  send_flags(A, &byte, 1, CTX(1), flags[i]));
	EXPECT_EQ(-FI_EOPNOTSUPP, tsend_flags(A, &byte, 1, 1, CTX(1), 0));
	EXPECT_EQ(-FI_EOPNOTSUPP, fi_tinject(A->ep, &byte, 1, A->peer, 1));
	EXPECT_EQ(-FI_EOPNOTSUPP,
		  fi_write(A->ep, &byte, 1, NULL, A->peer, 0, 1, CTX(1)));
	expect_no_completion(A->tx_cq);

	C->hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE;
	EXPECT_EQ(-FI_ENODATA,
		  fi_getinfo(NODE_API, NULL, NULL, 0, C->hints, &C->info));
}

TEST_F(dgram, completion_data_goes_beside_a_full_payload)
{
	size_t mtu = mtu_of(A);
	char *out = pattern_alloc(mtu, 1), *in = buffer_alloc(mtu);
	struct fi_cq_err_entry entry;

	node_pair(A, B);
	for (int i = 1; i <= 3; i++)
		post_recv(B, in, mtu, CTX(i));
	ASSERT_EQ(0, fi_senddata(A->ep, out, mtu, NULL, 0xf1020304, A->peer,
				 CTX(1)));
	entry = expect_done(B->rx_cq, CTX(1));
	EXPECT_EQ(FI_RECV | FI_MSG | FI_REMOTE_CQ_DATA, entry.flags);
	EXPECT_EQ(0xf1020304, entry.data);
	EXPECT_TRUE(entry.len == mtu && pattern_matches(in, mtu, 1));

	ASSERT_EQ(0, fi_injectdata(A->ep, NULL, 0, 0, A->peer));
	entry = expect_done(B->rx_cq, CTX(2));
	EXPECT_TRUE(entry.flags & FI_REMOTE_CQ_DATA && !entry.data);
	ASSERT_EQ(0, fi_inject(A->ep, out, 1, A->peer));
	EXPECT_EQ(FI_RECV | FI_MSG, expect_done(B->rx_cq, CTX(3)).flags);
	EXPECT_EQ(FI_SEND | FI_MSG, expect_done(A->tx_cq, CTX(1)).flags);
	expect_no_completion(A->tx_cq);
}

TEST_F(dgram, tags_are_matched_by_endpoints_that_ask_for_them)
{
	size_t mtu = mtu_of(C), most = mtu - 16;
	char *out = buffer_alloc(mtu);

	A->hints->caps |= FI_TAGGED;
	B->hints->caps |= FI_TAGGED;
	ASSERT_EQ(most, mtu_of(A));
	node_pair(A, B);
	tagged_send(A, 1ULL << 63, most);
	tagged_send(A, 2, 0);
	ASSERT_EQ(0, fi_tinject(A->ep, pattern_alloc(8, 3), 8, A->peer, 3));
	cq_drain(A->tx_cq, 2);
	expect_transfer(A, B, most);
	expect_tagged(B, 3, 8);
	expect_tagged(B, 2, 0);
	expect_tagged(B, 1ULL << 63, most);
	EXPECT_EQ(-FI_EMSGSIZE, send_flags(A, out, most + 1, CTX(1), 0));

	/* With a peer of the other kind, what both can do works. */
	node_pair(A, C);
	expect_transfer(A, C, most);
	expect_transfer(C, A, most);
	tagged_send(A, 4, 8);
	expect_error(A->tx_cq, CTX(4), FI_EOPNOTSUPP);
	post_send(C, out, most + 1, CTX(5));
	expect_error(C->tx_cq, CTX(5), FI_ETRUNC);
}

static fi_addr_t source_of_next(struct node *from, struct node *to)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	node_send(from, NULL, 0, CTX(1));
	node_recv(to, NULL, 0, CTX(2));
	CHECK_EQ(1, fi_cq_sreadfrom(to->rx_cq, &entry, 1, &source, NULL,
				    patience_ms()));
	cq_expect(from->tx_cq, CTX(1), 0);
	return source;
}

/* The two senders differ only in their ports. */
static void tell_sources_apart(struct node *a, struct node *b, struct node *c)
{
	fi_addr_t of_b, of_c;

	node_learn(b, a);
	node_learn(c, a);
	of_c = node_learn(a, c);
	CHECK_EQ(FI_ADDR_NOTAVAIL, source_of_next(b, a));
	CHECK_EQ(of_c, source_of_next(c, a));
	of_b = node_learn(a, b);
	CHECK_EQ(of_b, source_of_next(b, a));
	CHECK_EQ(of_c, source_of_next(c, a));
}

TEST_F(dgram, completions_name_the_sender)
{
	TRACED(tell_sources_apart(A, B, C));
}

TEST_F(dgram, completions_name_the_sender_over_ipv6)
{
	A->host = test_env("ADDR6");
	B->host = A->host;
	C->host = A->host;
	TRACED(tell_sources_apart(A, B, C));
}

TEST_F(dgram, a_stranger_can_be_answered_from_its_error_entry)
{
	struct fi_cq_err_entry entry;
	union name name;
	char in[SMALL];

	A->hints->caps |= FI_SOURCE_ERR;
	node_learn(B, A);
	name = node_name(B);
	post_send(B, pattern_alloc(SMALL, 1), SMALL, CTX(1));
	expect_done(B->tx_cq, CTX(1));
	wait_until_held(A, 1);

	post_recv(A, in, SMALL, CTX(2));
	entry = expect_error(A->rx_cq, CTX(2), FI_EADDRNOTAVAIL);
	EXPECT_TRUE(entry.len == SMALL && pattern_matches(in, SMALL, 1));
	ASSERT_EQ(0, memcmp(&name, entry.err_data, sizeof(name.in)));
	node_insert(A, entry.err_data);
	expect_transfer(A, B, SMALL);
}

TEST_F(dgram, vectors_are_gathered_and_scattered)
{
	char *out = pattern_alloc(SMALL, 1), in[SMALL] = {};
	struct iovec from[] = { { out, 7 }, {}, { out + 7, SMALL - 7 } };
	struct iovec to[] = { { in, 50 }, { in + 50, SMALL - 50 } };

	node_pair(A, B);
	ASSERT_EQ(0, fi_recvv(B->ep, to, NULL, 2, FI_ADDR_UNSPEC, CTX(1)));
	ASSERT_EQ(0, fi_sendv(A->ep, from, NULL, 3, A->peer, CTX(2)));
	EXPECT_EQ(SMALL, expect_done(B->rx_cq, CTX(1)).len);
	EXPECT_TRUE(pattern_matches(in, SMALL, 1));
	expect_done(A->tx_cq, CTX(2));
}

TEST_F(dgram, a_short_or_bad_buffer_fails_only_its_operation)
{
	char *out = pattern_alloc(SMALL, 1), in[SMALL] = {};
	char *bad = mmap(NULL, SMALL, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS,
			 -1, 0);

	node_pair(A, B);
	post_recv(B, in, 10, CTX(1));
	post_recv(B, bad, SMALL, CTX(2));
	post_send(A, out, SMALL, CTX(3));
	expect_done(A->tx_cq, CTX(3));
	EXPECT_EQ(SMALL - 10, expect_error(B->rx_cq, CTX(1), FI_ETRUNC).olen);
	EXPECT_TRUE(pattern_matches(in, 10, 1));
	EXPECT_TRUE(all_bytes_are(in + 10, SMALL - 10, 0));

	EXPECT_EQ(-FI_EFAULT, fi_inject(A->ep, bad, SMALL, A->peer));
	post_send(A, bad, SMALL, CTX(4));
	/* Its page has yet to be faulted in. */
	post_send(A, buffer_alloc(SMALL), SMALL, CTX(5));
	expect_error(A->tx_cq, CTX(4), FI_EFAULT);
	expect_done(A->tx_cq, CTX(5));
	expect_error(B->rx_cq, CTX(2), FI_EFAULT);
	expect_transfer(A, B, SMALL);
}

TEST_F(dgram, a_burst_waits_for_the_send_queue_and_for_a_small_cq)
{
	static uint32_t out[BURST], in[BURST];

	A->tx_attr.size = 4;
	B->rx_attr.size = 4;
	node_pair(A, B);
	memset(in, 0xff, sizeof(in));
	for (int i = 0; i < BURST; i++)
		post_recv(B, &in[i], sizeof(in[i]), &in[i]);
	for (int i = 0; i < BURST; i++) {
		out[i] = i;
		post_send(A, &out[i], sizeof(out[i]), &out[i]);
	}
	for (int i = 0; i < BURST; i++) {
		expect_done(A->tx_cq, &out[i]);
		expect_done(B->rx_cq, &in[i]);
		ASSERT_EQ(i, in[i]);
	}
}

/* No faster than the receiver's module takes them, so the device drops none. */
static void flood(struct node *from, struct node *to, uint32_t count)
{
	for (uint32_t sent = 0; sent < count;) {
		CHECK_EQ(0, fi_inject(from->ep, &sent, 4, from->peer));
		if (++sent % BURST && sent < count)
			continue;
		WAIT_UNTIL(node_stat(to, "held") + node_stat(to, "dropped") +
				   node_stat(to, "received") ==
			   sent);
	}
}

TEST_F(dgram, early_ones_are_held_up_to_a_bound_and_the_rest_dropped)
{
	static uint32_t in[MAX_HELD];
	size_t least = sizeof(*in);
	struct fi_cq_err_entry entry;

	node_pair(A, B);
	flood(A, B, MAX_HELD + 10);
	EXPECT_EQ(MAX_HELD, node_stat(B, "held"));
	EXPECT_EQ(10, node_stat(B, "dropped"));

	ASSERT_EQ(0, fi_setopt(&B->ep->fid, FI_OPT_ENDPOINT,
			       FI_OPT_MIN_MULTI_RECV, &least, sizeof(least)));
	memset(in, 0xff, sizeof(in));
	ASSERT_EQ(0, recv_flags(B, in, sizeof(in), CTX(1), FI_MULTI_RECV));
	for (int i = 0; i < MAX_HELD; i++) {
		entry = expect_done(B->rx_cq, CTX(1));
		ASSERT_TRUE(entry.buf == &in[i] && in[i] == i);
	}
	EXPECT_TRUE(entry.flags & FI_MULTI_RECV);
	EXPECT_EQ(0, node_stat(B, "held-bytes"));
	expect_transfer(A, B, SMALL);

	/* These go with the endpoint. */
	ASSERT_EQ(0, fi_inject(A->ep, in, 4, A->peer));
	wait_until_held(B, 1);
}

TEST_F(dgram, an_unread_cq_bounds_what_a_multi_receive_takes)
{
	static char in[16 * KiB];

	B->rx_attr.size = 4;
	node_pair(A, B);
	memset(in, 0xff, sizeof(in));
	ASSERT_EQ(0, recv_flags(B, in, sizeof(in), CTX(1), FI_MULTI_RECV));
	flood(A, B, MAX_HELD + BURST);
	EXPECT_LT(0, node_stat(B, "dropped"));
	EXPECT_LE(MAX_HELD, node_stat(B, "received"));
	cq_drain(B->rx_cq, node_stat(B, "received"));
	ASSERT_EQ(0, fi_inject(A->ep, in, 4, A->peer));
	expect_done(B->rx_cq, CTX(1));
}

TEST_F(dgram, counters_count_and_a_trigger_replies_for_a_stopped_process)
{
	struct fi_triggered_context trigger = {
		.event_type = FI_TRIGGER_THRESHOLD,
		.trigger.threshold.threshold = 2,
	};
	struct fid_cntr *sent;
	struct child child;
	char in[SMALL];

	if (child_fork(&child)) {
		trigger.trigger.threshold.cntr = node_add_cntr(B, FI_RECV);
		node_join(B, &child);
		for (int i = 0; i < 2; i++)
			post_recv(B, buffer_alloc(SMALL), SMALL, CTX(1));
		CHECK_EQ(0, send_flags(B, pattern_alloc(SMALL, 1), SMALL,
				       &trigger, FI_TRIGGER));
		child_barrier(&child);
		expect_done(B->tx_cq, &trigger);
		child_exit();
	}
	sent = node_add_cntr(A, FI_SEND);
	node_join(A, &child);
	child_barrier(&child);
	child_stop(&child);

	post_recv(A, in, SMALL, CTX(1));
	post_send(A, in, 1, CTX(2));
	ASSERT_EQ(0, fi_cntr_wait(sent, 1, patience_ms()));
	expect_no_completion(A->rx_cq);
	ASSERT_EQ(0, fi_inject(A->ep, in, 1, A->peer));
	ASSERT_EQ(POLLIN,
		  poll_fd(fd_of(&A->rx_cq->fid), POLLIN, patience_ms()));
	expect_done(A->rx_cq, CTX(1));
	EXPECT_TRUE(pattern_matches(in, SMALL, 1));
	EXPECT_EQ(2, fi_cntr_read(sent));
	child_resume(&child);
	child_reap(&child);
}

TEST_F(dgram, endpoints_share_a_receive_context)
{
	struct node shared = { .peer = FI_ADDR_UNSPEC }, second;

	B->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node_open(B);
	ASSERT_EQ(0, fi_srx_context(B->domain, B->info->rx_attr, &shared.ep,
				    NULL));
	node_bind(B, &shared.ep->fid, 0);
	second = *B;
	shared.rx_cq = B->rx_cq;

	node_learn(A, &second);
	expect_transfer(A, &shared, SMALL);
	post_send(A, NULL, 0, CTX(1));
	expect_done(A->tx_cq, CTX(1));
	wait_until_held(&shared, 1);
	EXPECT_EQ(1, node_stat(&second, "received"));
	node_close_ep(&second);

	node_learn(A, B);
	expect_transfer(A, &shared, SMALL);
	expect_traffic(B);
	EXPECT_EQ(-FI_EBUSY, fi_close(&shared.ep->fid));
	node_close_ep(B);
	node_close_ep(&shared);
}

TEST_F(dgram, close_frees_the_bindings_and_reports_nothing)
{
	node_pair(A, B);
	expect_transfer(A, B, SMALL);
	post_recv(B, NULL, 0, CTX(1));
	post_recv(B, NULL, 0, CTX(2));
	ASSERT_EQ(0, fi_cancel(&B->ep->fid, CTX(1)));
	expect_error(B->rx_cq, CTX(1), FI_ECANCELED);

	EXPECT_EQ(-FI_EBUSY, fi_close(&B->av->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&B->rx_cq->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&B->domain->fid));
	node_close_ep(B);
	post_send(A, NULL, 0, CTX(3));
	expect_done(A->tx_cq, CTX(3));
	expect_no_completion(B->rx_cq);
}

TEST_HARNESS_MAIN

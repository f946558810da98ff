// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Small messages that a near sender writes straight into the receive's buffer,
 * once that is in constant use; and sends that complete as they are posted.
 */
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/fi_tagged.h>

#include "near.h"
#include "pair.h"

/* Enough messages for a buffer to be pinned. */
#define WARM_UP 140
#define LONGEST (4 * KiB)
#define GUARD 0xa5

FIXTURE(direct)
{
	struct node from, to;
	uint8_t *pages, *in, *out;
	size_t size; /* of pages */
};

FIXTURE_VARIANT(direct)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(direct, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(direct, rdm) { FI_EP_RDM };
/* clang-format on */

#define FROM (&self->from)
#define TO (&self->to)

static void transfer(FIXTURE_DATA(direct) * self, size_t len, uint64_t seed)
{
	pattern_fill(self->out, len, seed);
	post_recv(TO, self->in, LONGEST, CTX(1));
	post_send(FROM, self->out, len, CTX(2));
	CHECK_EQ(len, expect_done(TO->rx_cq, CTX(1)).len);
	CHECK(pattern_matches(self->in, len, seed));
	expect_done(FROM->tx_cq, CTX(2));
}

/* The sender's idle frames are freed, and it would need one for a message. */
static bool goes_without_a_frame(FIXTURE_DATA(direct) * self)
{
	WAIT_UNTIL(!node_stat(FROM, "buffer-bytes"));
	transfer(self, LONGEST, 1);
	return !node_stat(FROM, "buffer-bytes");
}

/* The receiver may be busy just then, or the pin may have expired. */
static void warm_up(FIXTURE_DATA(direct) * self)
{
	for (int tries = 0; tries < 10; tries++) {
		for (int i = 0; i < WARM_UP; i++)
			transfer(self, LONGEST, 0);
		if (goes_without_a_frame(self))
			return;
	}
	FAIL("every message went in a frame");
}

FIXTURE_SETUP(direct)
{
	near_init(FROM, variant->type, FI_MSG | FI_TAGGED, LOOPBACK);
	near_init(TO, variant->type,
		  FI_MSG | FI_TAGGED |
			  (variant->type == FI_EP_RDM ? FI_DIRECTED_RECV : 0),
		  LOOPBACK);
	FROM->tx_attr.size = 8;
	node_pair(TO, FROM);
	self->size = 2 * getpagesize();
	self->pages = buffer_alloc(self->size);
	self->in = self->pages + getpagesize() - SMALL;
	self->out = buffer_alloc(2 * LONGEST);
	warm_up(self);
}

FIXTURE_TEARDOWN(direct)
{
	if (!_metadata->exit_code)
		expect_near(FROM);
	node_close(FROM);
	node_close(TO);
}

TEST_F(direct, writes_the_message_and_nothing_beside_it)
{
	const size_t before = self->in - self->pages;
	const size_t lengths[] = { 0, 1, SMALL, SMALL + 1, LONGEST };
	struct fi_cq_err_entry entry;

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		memset(self->pages, GUARD, self->size);
		transfer(self, lengths[i], i);
		EXPECT_TRUE(all_bytes_are(self->pages, before, GUARD));
		EXPECT_TRUE(all_bytes_are(self->in + lengths[i],
					  self->size - before - lengths[i],
					  GUARD));
	}

	ASSERT_EQ(0, fi_trecv(TO->ep, self->in, SMALL, NULL, FI_ADDR_UNSPEC,
			      0x10, 0xf, CTX(1)));
	ASSERT_EQ(0, fi_tinject(FROM->ep, self->out, 1, FROM->peer, 0x20));
	WAIT_UNTIL(node_stat(TO, "held"));
	expect_no_completion(TO->rx_cq);
	ASSERT_EQ(0, fi_trecv(TO->ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 0x20, 0,
			      CTX(3)));
	expect_error(TO->rx_cq, CTX(3), FI_ETRUNC);
	ASSERT_EQ(0,
		  fi_tinjectdata(FROM->ep, self->out, 1, 77, FROM->peer, 0x12));
	entry = expect_done(TO->rx_cq, CTX(1));
	EXPECT_EQ(0x12, entry.tag);
	EXPECT_EQ(77, entry.data);

	/* Without its flag, the data field is not the receiver's to see. */
	post_recv(TO, self->in, LONGEST, CTX(1));
	ASSERT_EQ(0, fi_sendmsg(FROM->ep,
				&(struct fi_msg){ .addr = FROM->peer,
						  .context = CTX(2),
						  .data = 99 },
				0));
	EXPECT_EQ(0, expect_done(TO->rx_cq, CTX(1)).data);

	memset(self->pages, GUARD, self->size);
	post_recv(TO, self->in, SMALL, CTX(1));
	post_send(FROM, self->out, SMALL + 1, CTX(2));
	expect_error(TO->rx_cq, CTX(1), FI_ETRUNC);
	EXPECT_EQ(GUARD, self->in[SMALL]);
}

TEST_F(direct, follows_the_receivers_mappings)
{
	struct child child;

	ASSERT_EQ(self->pages,
		  mmap(self->pages, self->size, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	transfer(self, LONGEST, 2);

	warm_up(self);
	transfer(self, LONGEST, 3);
	if (child_fork(&child)) {
		child_barrier(&child);
		CHECK(pattern_matches(self->in, LONGEST, 3));
		child_exit();
	}
	transfer(self, LONGEST, 4);
	child_barrier(&child);
	child_reap(&child);

	warm_up(self);
	transfer(self, LONGEST, 5);
	ASSERT_EQ(0, mprotect(self->pages, self->size, PROT_READ));
	pattern_fill(self->out, LONGEST, 6);
	post_recv(TO, self->in, LONGEST, CTX(1));
	post_send(FROM, self->out, LONGEST, CTX(2));
	expect_error(TO->rx_cq, CTX(1), FI_EFAULT);
	EXPECT_TRUE(pattern_matches(self->in, LONGEST, 5));
}

TEST_F(direct, keeps_errors_and_order)
{
	uint8_t *cut = buffer_alloc(getpagesize()) + getpagesize() - 1;
	uint8_t *big = buffer_alloc(2 * LONGEST);

	/* The sender's bad buffer fails its send, and spends no receive. */
	post_recv(TO, self->in, LONGEST, CTX(1));
	post_send(FROM, cut, SMALL, CTX(2));
	expect_error(FROM->tx_cq, CTX(2), FI_EFAULT);
	expect_no_completion(TO->rx_cq);
	post_send(FROM, self->out, 1, CTX(2));
	EXPECT_EQ(1, expect_done(TO->rx_cq, CTX(1)).len);
	expect_done(FROM->tx_cq, CTX(2));

	/* A message does not overtake one that is in a frame, open or sent. */
	for (int i = 0; i < 20; i++) {
		post_recv(TO, self->in, LONGEST, CTX(1));
		post_recv(TO, big, 2 * LONGEST, CTX(3));
		ASSERT_EQ(0, send_flags(FROM, self->out, LONGEST + 1, CTX(2),
					FI_INJECT_COMPLETE |
						(i % 2 ? FI_MORE : 0)));
		ASSERT_EQ(0, fi_inject(FROM->ep, self->out, 1, FROM->peer));
		expect_error(TO->rx_cq, CTX(1), FI_ETRUNC);
		EXPECT_EQ(1, expect_done(TO->rx_cq, CTX(3)).len);
		expect_done(FROM->tx_cq, CTX(2));
	}

	/* Sends complete once and in order, also behind a full CQ. */
	for (int i = 1; i <= 40; i++) {
		post_recv(TO, self->in, LONGEST, CTX(i));
		post_send(FROM, self->out, i, CTX(i));
	}
	for (int i = 1; i <= 40; i++) {
		EXPECT_EQ(i, expect_done(TO->rx_cq, CTX(i)).len);
		expect_done(FROM->tx_cq, CTX(i));
	}
	expect_no_completion(FROM->tx_cq);
}

TEST_F(direct, uses_an_address_only_while_it_is_inserted)
{
	fi_addr_t old = FROM->peer;
	struct node other;
	union name name, receiver;

	if (variant->type == FI_EP_MSG) {
		ASSERT_EQ(0, fi_shutdown(TO->ep, 0));
		expect_event(FROM->eq, FI_SHUTDOWN);
		EXPECT_EQ(-FI_ENOTCONN,
			  send_flags(FROM, self->out, 1, CTX(2), 0));
		return;
	}
	near_init(&other, FI_EP_RDM, FI_MSG, LOOPBACK);
	name = node_serve(&other);
	ASSERT_EQ(0, fi_av_remove(FROM->av, &old, 1, 0));
	EXPECT_EQ(-FI_EINVAL, send_flags(FROM, self->out, 1, CTX(2), 0));
	ASSERT_EQ(old, node_insert(FROM, &name));
	expect_transfer(FROM, &other, SMALL);

	/* Nor does it take a receive that is directed at another sender. */
	receiver = node_name(TO);
	node_insert(FROM, &receiver);
	ASSERT_EQ(0, fi_recv(TO->ep, self->in, LONGEST, NULL,
			     node_insert(TO, &name), CTX(1)));
	ASSERT_EQ(0, fi_inject(FROM->ep, self->out, 1, FROM->peer));
	WAIT_UNTIL(node_stat(TO, "held"));
	expect_no_completion(TO->rx_cq);
	node_close(&other);
}

TEST_HARNESS_MAIN

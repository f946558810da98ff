// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Bad operations, posted by ioctl and through the receive ring. */
#include <sys/mman.h>

#include "harness.h"
#include "raw.h"

#define TRIGGERED(bits, ...) .flags = (bits), EXTRA(__VA_ARGS__)
#define EXTRA(...) .extra = PTR((&(struct fidfd_op_extra){ __VA_ARGS__ }))

/* One-way traffic, with a CQ at each end. */
FIXTURE(post)
{
	struct raw_node node;
	struct fidfd_cq_reader sent;
	struct fidfd_cq_reader received;
	struct conn conn;
	struct fidfd_rx_ring *ring;
};

FIXTURE_SETUP(post)
{
	become_nobody();
	raw_node_open(&self->node);
	cq_open(&self->sent, self->node.domain, 64);
	cq_open(&self->received, self->node.domain, 64);
	conn_open(&self->conn, &self->node, self->sent.fd, self->received.fd);
	self->ring =
		map(self->conn.receiver, sizeof(*self->ring), FIDFD_MMAP_USER);
}

FIXTURE_TEARDOWN(post)
{
}

struct refusal {
	int error;
	struct fidfd_op op;
};

static void expect_refusals(int ep, const struct refusal *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		long ret = post(ep, &cases[i].op, 1);

		if (ret != -cases[i].error)
			FAIL("case %zu gave %ld, not %d", i, ret,
			     -cases[i].error);
	}
}

/* Neither a message, a receive nor a completion is left over. */
static void expect_clean(FIXTURE_DATA(post) * self)
{
	char in[8] = "";

	CHECK_EQ(1, post_recv(self->conn.receiver, in, sizeof(in), 1000));
	CHECK_EQ(1, post_send(self->conn.sender, "intact", 7, 1001));
	raw_cq_expect(&self->received, 1000, 0);
	raw_cq_expect(&self->sent, 1001, 0);
	CHECK(!strcmp(in, "intact"));
}

TEST_F(post, bad_transmit_is_refused)
{
	static char buf[8 * KiB];
	const struct fidfd_iov huge[] = { { 0, 1ULL << 63 },
					  { 0, 1ULL << 63 } };
	const struct refusal cases[] = {
		{ EOPNOTSUPP, { .opcode = FIDFD_OP_FETCH_ATOMIC + 1 } },
		{ EOPNOTSUPP, { .reserved = 1 } },
		{ EOPNOTSUPP, { .flags = 1U << 31 } },
		{ EOPNOTSUPP, { .flags = FIDFD_OP_PEEK } },
		{ EINVAL,
		  { .iov_count = FIDFD_MAX_IOV + 1, .buf = { PTR(buf) } } },
		{ EINVAL, { .iov_count = 1, .buf = { PTR(buf), 1 } } },
		{ EFAULT, { .iov_count = 1, .buf = { BAD_PTR } } },
		{ EMSGSIZE, { .buf = { PTR(buf), GiB + 1 } } },
		{ EMSGSIZE, { .buf = { PTR(buf), (1ULL << 32) + 1 } } },
		{ EMSGSIZE, { .iov_count = 2, .buf = { PTR(huge) } } },
		{ EMSGSIZE,
		  { .flags = FIDFD_OP_INJECT,
		    .buf = { PTR(buf), sizeof(buf) } } },
		{ EFAULT, { .flags = FIDFD_OP_INJECT, .buf = { BAD_PTR, 1 } } },
		{ EFAULT,
		  { .flags = FIDFD_OP_INJECT | FIDFD_OP_SILENT,
		    .buf = { BAD_PTR, 1 } } },
	};

	expect_refusals(self->conn.sender, cases, ARRAY_SIZE(cases));
	expect_clean(self);
}

TEST_F(post, bad_receive_is_refused)
{
	const struct fidfd_iov two[2] = {};
	const struct refusal cases[] = {
		{ EOPNOTSUPP, { FIDFD_OP_RECV, .flags = FIDFD_OP_INJECT } },
		{ EINVAL, { FIDFD_OP_RECV, .flags = FIDFD_OP_DISCARD } },
		{ EINVAL,
		  { FIDFD_OP_RECV,
		    .flags = FIDFD_OP_MULTI_RECV | FIDFD_OP_PEEK } },
		{ EINVAL,
		  { FIDFD_OP_RECV, .iov_count = 2, .flags = FIDFD_OP_MULTI_RECV,
		    .buf = { PTR(two) } } },
		{ EFAULT,
		  { FIDFD_OP_RECV, .iov_count = 1, .buf = { BAD_PTR } } },
	};

	expect_refusals(self->conn.receiver, cases, ARRAY_SIZE(cases));
	EXPECT_EQ(-ENOENT,
		  CALL(self->conn.receiver, FIDFD_EP_CANCEL, fidfd_cancel));
	expect_clean(self);
}

static struct fidfd_op atomic(uint8_t opcode, size_t len,
			      struct fidfd_op_extra *extra)
{
	extra->remote_count = 1;
	extra->remote[0].len = len;
	return (struct fidfd_op){ opcode, .buf.len = len, .extra = PTR(extra) };
}

/* An atomic on @len bytes, at both ends. */
#define ATOMIC(opcode, len, ...) \
	atomic(FIDFD_OP_##opcode, len, &(struct fidfd_op_extra){ __VA_ARGS__ })

TEST_F(post, bad_rma_or_atomic_is_refused)
{
	static char buf[4 * KiB];
	const struct refusal cases[] = {
		{ EFAULT, { FIDFD_OP_WRITE, .extra = BAD_PTR } },
		{ EOPNOTSUPP, { FIDFD_OP_WRITE, EXTRA(.reserved[2] = 1) } },
		{ EOPNOTSUPP,
		  { FIDFD_OP_READ, .flags = FIDFD_OP_DATA, EXTRA() } },
		{ EINVAL,
		  { FIDFD_OP_READ, EXTRA(.remote_count = FIDFD_MAX_IOV + 1) } },
		{ EINVAL, { FIDFD_OP_WRITE, .buf = { PTR(buf), 8 }, EXTRA() } },
		{ EINVAL,
		  { FIDFD_OP_WRITE, .buf = { PTR(buf), 8 },
		    EXTRA(.remote_count = 2, .remote[0].len = -1,
			  .remote[1].len = 9) } },
		{ EOPNOTSUPP, ATOMIC(ATOMIC, 8, .atomic_type = 200) },
		{ EOPNOTSUPP, ATOMIC(ATOMIC, 8, .atomic_op = 200) },
		{ EOPNOTSUPP,
		  ATOMIC(ATOMIC, 8, .atomic_op = FIDFD_ATOMIC_CSWAP) },
		{ EINVAL, ATOMIC(ATOMIC, 6, .atomic_type = FIDFD_INT32) },
		{ EMSGSIZE, ATOMIC(ATOMIC, sizeof(buf)) },
		{ EINVAL, ATOMIC(FETCH_ATOMIC, 8) },
		{ EINVAL, ATOMIC(FETCH_ATOMIC, 8, .result_count = 200) },
		{ EINVAL, ATOMIC(FETCH_ATOMIC, 8, .result_count = 1,
				 .result[0] = { PTR(buf), 8 },
				 .atomic_op = FIDFD_ATOMIC_CSWAP) },
	};

	expect_refusals(self->conn.sender, cases, ARRAY_SIZE(cases));
	expect_clean(self);
}

TEST_F(post, bad_trigger_is_refused_and_holds_no_counter)
{
	const uint32_t trigger = FIDFD_OP_TRIGGER, deferred = FIDFD_OP_DEFERRED;
	int cntr = cntr_open(self->node.domain), cq = self->sent.fd;
	int foreign =
		cntr_open(domain_open(self->node.fabric, &self->node.addr));
	const struct refusal cases[] = {
		{ EFAULT, { .flags = trigger } },
		{ EINVAL,
		  { TRIGGERED(trigger | deferred, .trigger_fd = cntr) } },
		{ EBADF, { TRIGGERED(trigger, .trigger_fd = -1) } },
		{ EINVAL, { TRIGGERED(trigger, .trigger_fd = cq) } },
		{ EXDEV, { TRIGGERED(trigger, .trigger_fd = foreign) } },
		{ EINVAL,
		  { TRIGGERED(deferred, .trigger_fd = cntr, .cntr_fd = cq) } },
		{ EMSGSIZE,
		  { .buf.len = GiB + 1,
		    TRIGGERED(deferred, .trigger_fd = cntr, .cntr_fd = cntr) } },
	};

	expect_refusals(self->conn.sender, cases, ARRAY_SIZE(cases));
	EXPECT_EQ(0, plain(cntr, FIDFD_CLOSE));
	expect_clean(self);
}

TEST_F(post, batch_is_taken_up_to_its_first_fault)
{
	struct fidfd_op *end = buffer_alloc(getpagesize()) + getpagesize();
	struct fidfd_op *ops = end - 3;
	int sender = self->conn.sender;

	ops[1].reserved = 1;
	for (int i = 0; i < 3; i++)
		ops[i].context = i;
	EXPECT_EQ(-EFAULT, post(sender, end, 1));
	for (int i = 0; i < 3; i += 2) {
		ASSERT_EQ(1, post_recv(self->conn.receiver, NULL, 0, i));
		ASSERT_EQ(1, post(sender, ops + i, UINT32_MAX));
		raw_cq_expect(&self->sent, i, 0);
		raw_cq_expect(&self->received, i, 0);
	}
	expect_clean(self);
}

TEST_F(post, endpoint_must_be_ready_for_the_operation)
{
	int domain = self->node.domain, ep = ep_open(domain);

	EXPECT_EQ(-EBADFD, post_recv(ep, NULL, 0, 0));
	EXPECT_EQ(-EBADFD, CALL(ep, FIDFD_EP_CANCEL, fidfd_cancel));
	must(plain(ep, FIDFD_EP_ENABLE));
	EXPECT_EQ(-ENOTCONN, post_send(ep, NULL, 0, 0));
	EXPECT_EQ(1, post_recv(ep, NULL, 0, 0));

	ep = ep_open_as(domain, FIDFD_EP_SHARED_RX, 0);
	EXPECT_EQ(-EBADFD, post_send(ep, NULL, 0, 0));
	ep = ep_open_as(domain, FIDFD_EP_SHARED_TX, 0);
	EXPECT_EQ(-EBADFD, post_recv(ep, NULL, 0, 0));
	EXPECT_EQ(MAP_FAILED,
		  mmap(NULL, 1, PROT_READ, MAP_SHARED, ep, FIDFD_MMAP_USER));

	must(plain(self->conn.sender, FIDFD_EP_SHUTDOWN));
	EXPECT_EQ(-ENOTCONN, post_send(self->conn.sender, NULL, 0, 0));
}

TEST_F(post, peer_must_be_in_the_address_vector)
{
	int domain = self->node.domain, av = av_open(domain);

	for (int bound = 0; bound < 2; bound++) {
		int ep = ep_open_as(domain, FIDFD_EP_RDM, FIDFD_EP_DIRECTED);
		int error = bound ? ENOENT : EDESTADDRREQ;
		const struct refusal cases[] = {
			{ error, { FIDFD_OP_SEND, .peer = 0 } },
			{ error, { FIDFD_OP_SEND, .peer = FIDFD_PEER_NONE } },
			{ error, { FIDFD_OP_RECV, .peer = 1ULL << 40 } },
		};

		must(ep_set_name(ep, self->node.addr));
		must(bound ? ep_bind_av(ep, av) : 0);
		must(plain(ep, FIDFD_EP_ENABLE));
		expect_refusals(ep, cases, ARRAY_SIZE(cases));
		EXPECT_EQ(0, fdinfo_value(0, ep, "fidfd-posted"));
		EXPECT_EQ(0, fdinfo_value(0, ep, "fidfd-channels"));
	}
}

TEST_F(post, depth_pushes_back)
{
	int ep = must(CALL(self->node.domain, FIDFD_EP_CREATE, fidfd_ep_create,
			   .parent_fd = -1, .rx_depth = 2));

	must(plain(ep, FIDFD_EP_ENABLE));
	for (int i = 1; i <= 3; i++)
		EXPECT_EQ(i <= 2 ? 1 : -EAGAIN, post_recv(ep, NULL, 0, i));
	must(CALL(ep, FIDFD_EP_CANCEL, fidfd_cancel, .context = 1));
	EXPECT_EQ(1, post_recv(ep, NULL, 0, 3));
}

/* These belong to no connection yet, so no peer's progress ends the wait. */
TEST_F(post, triggered_injects_push_back_until_they_have_left)
{
	static char message[4 * KiB];
	int sender = self->conn.sender, gate = cntr_open(self->node.domain);
	const struct fidfd_op op = {
		.buf = { PTR(message), sizeof(message) },
		TRIGGERED(FIDFD_OP_TRIGGER | FIDFD_OP_INJECT,
			  .trigger_fd = gate, .threshold = 1),
	};
	const size_t bound = 64 * KiB;
	size_t count = 0;
	long ret;

	must(CALL(sender, FIDFD_EP_SETOPT, fidfd_ep_opt,
		  .option = FIDFD_OPT_MAX_INJECTED, .value = bound));
	while ((ret = post(sender, &op, 1)) == 1)
		ASSERT_LE(count++, bound / sizeof(message));
	ASSERT_EQ(-EAGAIN, ret);
	ASSERT_EQ(0, poll_fd(sender, POLLOUT, 0));

	must(cntr_update(gate, FIDFD_CNTR_ADD, 1));
	while (count--)
		raw_cq_expect(&self->sent, 0, 0);
	ASSERT_EQ(POLLOUT, poll_fd(sender, POLLOUT, 0));
	EXPECT_EQ(1, post(sender, &op, 1));
}

static void ring_put(struct fidfd_rx_ring *ring, struct fidfd_op op)
{
	ring->ops[ring->tail % FIDFD_RX_RING_OPS] = op;
	__atomic_store_n(&ring->tail, ring->tail + 1, __ATOMIC_SEQ_CST);
}

static void ring_recv(struct fidfd_rx_ring *ring, uint64_t context)
{
	ring_put(ring, (struct fidfd_op){ FIDFD_OP_RECV, .context = context });
}

/* Sends an empty message for each context, which must receive it. */
static void expect_receives(FIXTURE_DATA(post) * self, uint64_t first,
			    uint64_t last)
{
	for (uint64_t context = first; context <= last; context++) {
		CHECK_EQ(1, post_send(self->conn.sender, NULL, 0, context));
		raw_cq_expect(&self->sent, context, 0);
		raw_cq_expect(&self->received, context, 0);
	}
}

TEST_F(post, ring_and_ioctl_keep_one_order)
{
	ring_recv(self->ring, 1);
	ASSERT_EQ(1, post_recv(self->conn.receiver, NULL, 0, 2));
	for (int i = 0; i < FIDFD_RX_RING_OPS; i++)
		ring_recv(self->ring, 3 + i);
	expect_receives(self, 1, 2 + FIDFD_RX_RING_OPS);
	EXPECT_EQ(self->ring->tail, self->ring->head);
}

TEST_F(post, ring_and_ioctl_give_the_same_entry)
{
	char in[8];
	const struct fidfd_op recv = {
		FIDFD_OP_RECV, .flags = FIDFD_OP_TAGGED,
		.context = 1,  .buf = { PTR(in), sizeof(in) },
		.tag = 0x10,   .ignore = 0xf
	};
	const struct fidfd_op send = { .flags = FIDFD_OP_TAGGED | FIDFD_OP_DATA,
				       .buf = { PTR("bytes"), 6 },
				       .tag = 0x13,
				       .data = 7 };
	struct fidfd_cqe entries[2];

	for (int by_ring = 0; by_ring < 2; by_ring++) {
		memset(in, 0, sizeof(in));
		if (by_ring)
			ring_put(self->ring, recv);
		else
			ASSERT_EQ(1, post(self->conn.receiver, &recv, 1));
		ASSERT_EQ(1, post(self->conn.sender, &send, 1));
		entries[by_ring] = raw_cq_next(&self->received);
		EXPECT_STREQ("bytes", in);
	}
	EXPECT_EQ(0, memcmp(entries, entries + 1, sizeof(*entries)));
	EXPECT_EQ(2, fdinfo_value(0, self->conn.receiver, "fidfd-received"));
	EXPECT_EQ(12,
		  fdinfo_value(0, self->conn.receiver, "fidfd-received-bytes"));
}

/* No call comes between, so it is the message that finds each entry. */
TEST_F(post, message_meets_a_ring_entry_that_cannot_take_it)
{
	char in[8];
	const struct refusal cases[] = {
		{ EMSGSIZE, { FIDFD_OP_RECV, .buf = { PTR(in), 1 } } },
		{ EFAULT, { FIDFD_OP_RECV, .buf = { BAD_PTR, 2 } } },
		{ EINVAL,
		  { FIDFD_OP_RECV, .iov_count = 1, .buf = { PTR(in), 2 } } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ring_put(self->ring, cases[i].op);
		ASSERT_EQ(1, post_send(self->conn.sender, "x", 2, i));
		raw_cq_expect(&self->received, 0, cases[i].error);
	}
}

TEST_F(post, ring_entries_end_in_order_behind_a_full_cq)
{
	for (int i = 1; i <= FIDFD_RX_RING_OPS; i++) {
		ring_recv(self->ring, i);
		ASSERT_EQ(1, post_send(self->conn.sender, NULL, 0, i));
		raw_cq_expect(&self->sent, i, 0);
	}
	WAIT_UNTIL(cq_waiting(&self->received) == FIDFD_RX_RING_OPS);
	ASSERT_GT(FIDFD_RX_RING_OPS, self->received.ring->entries);
	for (int i = 1; i <= FIDFD_RX_RING_OPS; i++)
		raw_cq_expect(&self->received, i, 0);
}

TEST_F(post, ring_asks_for_a_call_while_a_message_is_held)
{
	EXPECT_EQ(0, self->ring->flags);
	ASSERT_EQ(1, post_send(self->conn.sender, NULL, 0, 1));
	WAIT_UNTIL(__atomic_load_n(&self->ring->flags, __ATOMIC_ACQUIRE));
	ring_recv(self->ring, 1);
	ASSERT_EQ(0, post(self->conn.receiver, NULL, 0));
	raw_cq_expect(&self->received, 1, 0);
	EXPECT_EQ(0, self->ring->flags);
}

TEST_F(post, bad_ring_entry_completes_with_its_error)
{
	const struct refusal cases[] = {
		{ EOPNOTSUPP, { .opcode = FIDFD_OP_SEND } },
		{ EOPNOTSUPP, { FIDFD_OP_RECV, .reserved = 1 } },
		{ EOPNOTSUPP, { FIDFD_OP_RECV, .flags = FIDFD_OP_TRIGGER } },
		{ EOPNOTSUPP, { FIDFD_OP_RECV, .flags = ~0U } },
		{ EINVAL, { FIDFD_OP_RECV, .iov_count = 1 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ring_put(self->ring, cases[i].op);
	ring_recv(self->ring, 1);
	ASSERT_EQ(0, post(self->conn.receiver, NULL, 0));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		raw_cq_expect(&self->received, 0, cases[i].error);
	expect_receives(self, 1, 1);
}

TEST_F(post, invalid_tail_posts_nothing_and_loses_no_message)
{
	static const uint32_t errors[] = { FIDFD_RX_RING_OPS, -2, 1U << 31 };
	struct fidfd_rx_ring *ring = self->ring;
	int receiver = self->conn.receiver;

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		uint32_t tail = ring->tail;

		ring->tail = tail + 1 + errors[i];
		ring->head = ring->tail;
		ASSERT_EQ(1, post_send(self->conn.sender, NULL, 0, i));
		WAIT_UNTIL(fdinfo_value(0, receiver, "fidfd-held") == 1);
		ASSERT_EQ(0, post(receiver, NULL, 0));
		EXPECT_EQ(0, readiness(self->received.fd));

		ring->tail = tail;
		ring_recv(ring, i);
		ASSERT_EQ(0, post(receiver, NULL, 0));
		raw_cq_expect(&self->received, i, 0);
		EXPECT_EQ(tail + 1, ring->head);
	}
}

/* Entries beyond the depth stay occupied, which is all that bounds them. */
TEST_F(post, tail_that_passes_occupied_entries_posts_nothing)
{
	const int depth = 2;
	int ep = must(CALL(self->node.domain, FIDFD_EP_CREATE, fidfd_ep_create,
			   .parent_fd = -1, .rx_depth = depth));
	struct fidfd_rx_ring *ring;

	must(plain(ep, FIDFD_EP_ENABLE));
	ring = map(ep, sizeof(*ring), FIDFD_MMAP_USER);
	for (int i = 0; i < FIDFD_RX_RING_OPS; i++)
		ring_recv(ring, i);
	ASSERT_EQ(0, post(ep, NULL, 0));
	ASSERT_EQ(FIDFD_RX_RING_OPS - depth, ring->tail - ring->head);

	ring->tail += depth + 1;
	ASSERT_EQ(0, post(ep, NULL, 0));
	ASSERT_EQ(FIDFD_RX_RING_OPS, fdinfo_value(0, ep, "fidfd-posted"));
	ring->tail--;
	ASSERT_EQ(0, post(ep, NULL, 0));
	EXPECT_EQ(FIDFD_RX_RING_OPS + depth,
		  fdinfo_value(0, ep, "fidfd-posted"));
}

TEST_HARNESS_MAIN

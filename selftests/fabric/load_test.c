// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Many messages, huge messages, small queues and several threads. */
#include <poll.h>
#include <pthread.h>

#include "pair.h"

#define MAX_IOV 4
#define WINDOW 16
#define MAX_MIXED (160 * KiB)

MSG_AND_RDM_FIXTURE(load);

/* One message of a random mix, as both sides work it out from its number. */
struct mixed {
	size_t len, room;
	uint64_t flags, random;
};

static struct mixed mixed_plan(uint64_t number)
{
	static const size_t bounds[] = { 64,	   64,		 KiB,
					 4 * KiB,  9 * KiB,	 17 * KiB,
					 40 * KiB, MAX_MIXED / 2 };
	static const uint64_t flags[] = { 0,
					  FI_MORE,
					  FI_INJECT,
					  FI_REMOTE_CQ_DATA,
					  FI_DELIVERY_COMPLETE,
					  FI_MATCH_COMPLETE };
	uint64_t state = random_seed() << 32 | number;
	struct mixed plan;

	plan.len = random_below(
		&state, bounds[random_below(&state, ARRAY_SIZE(bounds))]);
	plan.flags = flags[random_below(&state, ARRAY_SIZE(flags))];
	if (plan.len > 4 * KiB)
		plan.flags &= ~FI_INJECT;
	/* One receive in eight may be too short. */
	plan.room = random_below(&state, plan.len + 1);
	if (random_below(&state, 8))
		plan.room += plan.len;
	plan.random = state;
	return plan;
}

static size_t split(uint64_t state, char *buf, size_t len, struct iovec *iov)
{
	size_t count = 1 + random_below(&state, MAX_IOV);

	for (size_t i = 0; i < count; i++) {
		size_t part = i + 1 < count ? random_below(&state, len + 1) :
					      len;

		iov[i] = (struct iovec){ buf, part };
		buf += part;
		len -= part;
	}
	return count;
}

/* One direction of one process: messages go through a window of buffers. */
struct stream {
	struct node *node;
	bool sending;
	uint64_t posted, done;
	uint64_t busy[WINDOW];
	char *buffers;
};

static char *stream_buffer(struct stream *stream, uint64_t number)
{
	return stream->buffers + number % WINDOW * (MAX_MIXED + 1);
}

static void stream_post(struct stream *stream)
{
	uint64_t number = ++stream->posted;
	char *buf = stream_buffer(stream, number);
	struct mixed plan = mixed_plan(number);
	struct iovec iov[MAX_IOV];
	struct fi_msg msg = { .msg_iov = iov,
			      .addr = stream->node->peer,
			      .context = CTX(number),
			      .data = number };

	stream->busy[number % WINDOW] = number;
	if (stream->sending) {
		pattern_fill(buf, plan.len, number);
		msg.iov_count = split(plan.random, buf, plan.len, iov);
		CHECK_EQ(0, fi_sendmsg(stream->node->ep, &msg, plan.flags));
	} else {
		msg.iov_count = split(~plan.random, buf, plan.room, iov);
		CHECK_EQ(0, fi_recvmsg(stream->node->ep, &msg, 0));
	}
}

static void stream_complete(struct stream *stream,
			    const struct fi_cq_err_entry *entry)
{
	uint64_t number = (uintptr_t)entry->op_context;
	struct mixed plan = mixed_plan(number);
	bool cut = !stream->sending && plan.room < plan.len;

	CHECK_EQ(number, stream->busy[number % WINDOW]);
	stream->busy[number % WINDOW] = 0;
	stream->done++;
	if (stream->node->info->ep_attr->type == FI_EP_MSG)
		CHECK_EQ(stream->done, number);
	CHECK_EQ(cut ? FI_ETRUNC : 0, entry->err);
	if (stream->sending)
		return;

	CHECK_EQ(cut ? plan.room : plan.len, entry->len);
	CHECK(pattern_matches(stream_buffer(stream, number), entry->len,
			      number));
	CHECK_EQ(plan.flags & FI_REMOTE_CQ_DATA,
		 entry->flags & FI_REMOTE_CQ_DATA);
	if (plan.flags & FI_REMOTE_CQ_DATA)
		CHECK_EQ(number, entry->data);
}

/* Posts a random amount, so that either side may be the one that is ahead. */
static void stream_refill(struct stream *stream, uint64_t count,
			  uint64_t *state)
{
	while (stream->posted < count &&
	       !stream->busy[(stream->posted + 1) % WINDOW] &&
	       (stream->posted == stream->done || random_below(state, 2)))
		stream_post(stream);
}

static void exchange_mix(struct node *node, struct child *child, uint64_t count)
{
	const size_t size = WINDOW * (MAX_MIXED + 1);
	struct stream tx = { node, true, .buffers = buffer_alloc(size) };
	struct stream rx = { node, false, .buffers = buffer_alloc(size) };
	uint64_t state = random_seed() + !child->pid;

	node->one_cq = true;
	node_join(node, child);
	while (tx.done < count || rx.done < count) {
		struct fi_cq_err_entry entry;

		stream_refill(&tx, count, &state);
		stream_refill(&rx, count, &state);
		entry = cq_next(node->tx_cq);
		stream_complete(entry.flags & FI_SEND ? &tx : &rx, &entry);
	}
	CHECK_EQ(count, node_stat(node, "sent"));
	child_barrier(child);
}

/* FIDFD_TEST_SEED picks another mix. */
TEST_F(load, random_mix_in_both_directions)
{
	uint64_t count = 50 + scaled(600);
	struct child child;

	if (child_fork(&child)) {
		exchange_mix(&self->b, &child, count);
		child_exit();
	}
	exchange_mix(&self->a, &child, count);
	child_reap(&child);
}

TEST_F(load, tiny_cq_loses_and_reorders_nothing)
{
	const uint64_t count = scaled(10000);
	uint64_t *out = buffer_alloc(count * 8), *in = buffer_alloc(count * 8);
	struct node *a = &self->a, *b = &self->b;

	/* On RDM, a receive that waits for its page can be overtaken. */
	memset(in, 0xff, count * 8);
	a->tx_attr.size = 16;
	b->rx_attr.size = 16;
	node_pair(a, b);
	for (uint64_t i = 0; i < count; i++) {
		out[i] = i;
		post_recv(b, &in[i], 8, &in[i]);
		post_send(a, &out[i], 8, &out[i]);
	}
	for (uint64_t i = 0; i < count; i++) {
		/* A backlog behind an emptied ring is readable too. */
		if (i % 16 == 0)
			ASSERT_EQ(POLLIN, poll_fd(fd_of(&b->rx_cq->fid), POLLIN,
						  patience_ms()));
		expect_done(b->rx_cq, &in[i]);
		ASSERT_EQ(i, in[i]);
	}
	for (uint64_t i = 0; i < count; i++)
		expect_done(a->tx_cq, &out[i]);
	expect_no_completion(a->tx_cq);
	expect_no_completion(b->rx_cq);
}

TEST_F(load, unread_cq_pushes_back_on_the_poster)
{
	struct node *a = &self->a;
	uint64_t accepted = 0;
	ssize_t ret;

	setenv("FI_FIDFD_STRICT_SIZE", "1", 1);
	a->hints->tx_attr->size = 32;
	a->tx_attr.size = 16;
	node_pair(a, &self->b);
	do {
		while (!(ret = send_flags(a, NULL, 0, CTX(accepted + 1), 0)))
			ASSERT_LT(++accepted, 1000);
		ASSERT_EQ(-FI_EAGAIN, ret);
	} while (poll_fd(fd_of(&a->ep->fid), POLLOUT, quiet_ms()));
	ASSERT_GE(accepted, 32);

	for (uint64_t i = 1; i <= accepted; i++)
		expect_done(a->tx_cq, CTX(i));
	ASSERT_EQ(POLLOUT, poll_fd(fd_of(&a->ep->fid), POLLOUT, 0));
	post_send(a, NULL, 0, CTX(1));
	expect_done(a->tx_cq, CTX(1));
}

#define THREADS 4

struct worker {
	struct node *node;
	pthread_t thread;
	uint64_t id, count;
};

/* The completions that a thread reads need not be its own. */
static void *worker_run(void *arg)
{
	struct worker *worker = arg;
	uint64_t *values = buffer_alloc(worker->count * 8);

	for (uint64_t i = 0; i < worker->count; i++) {
		values[i] = i * THREADS + worker->id;
		post_send(worker->node, &values[i], 8, &values[i]);
	}
	for (uint64_t i = 0; i < worker->count; i++) {
		struct fi_cq_err_entry entry = cq_next(worker->node->tx_cq);
		uint64_t *value = entry.op_context;

		CHECK_EQ(0, entry.err);
		CHECK(__atomic_exchange_n(value, ~0ULL, __ATOMIC_RELAXED) !=
		      ~0ULL);
	}
	return NULL;
}

TEST_F(load, threads_share_an_endpoint_and_a_cq)
{
	const uint64_t count = scaled(500);
	uint64_t next[THREADS] = {}, value;
	struct worker workers[THREADS];

	self->a.hints->domain_attr->threading = FI_THREAD_SAFE;
	self->a.tx_attr.size = 16;
	node_pair(&self->a, &self->b);
	for (int i = 0; i < THREADS; i++) {
		workers[i] =
			(struct worker){ &self->a, .id = i, .count = count };
		ASSERT_EQ(0, pthread_create(&workers[i].thread, NULL,
					    worker_run, &workers[i]));
	}
	for (uint64_t i = 0; i < THREADS * count; i++) {
		post_recv(&self->b, &value, sizeof(value), &value);
		expect_done(self->b.rx_cq, &value);
		ASSERT_EQ(next[value % THREADS]++, value / THREADS);
	}
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_join(workers[i].thread, NULL));
	expect_no_completion(self->a.tx_cq);
}

static void swap_as_nobody(struct node *node, struct child *child, size_t len)
{
	char *out = pattern_alloc(len, !child->pid), *in = buffer_alloc(len);

	become_nobody();
	node_join(node, child);
	post_send(node, out, len, out);
	child_barrier(child);
	post_recv(node, in, len, in);
	/* This takes far longer than any other completion. */
	while (!poll_fd(fd_of(&node->rx_cq->fid), POLLIN, 100))
		CHECK(pinned_bytes(0) <= 8 * MiB);
	CHECK_EQ(len, expect_done(node->rx_cq, in).len);
	CHECK(pattern_matches(in, len, !!child->pid));
	child_barrier(child);
	expect_done(node->tx_cq, out);
	CHECK(node_stat(node, "zero-copy-bytes"));
	child_barrier(child);
}

TEST_F_TIMEOUT(load, both_send_far_more_than_the_lock_limit, 75)
{
	size_t len = slowdown() > 1 ? 10 * MiB : 64 * MiB;
	struct child child;

	if (child_fork(&child)) {
		swap_as_nobody(&self->b, &child, len);
		child_exit();
	}
	swap_as_nobody(&self->a, &child, len);
	child_reap(&child);
}

/* A gigabyte of addresses, which repeat the same few pages. */
#define TILE (MiB - 64 * KiB)

static char *tiled_gigabyte(void)
{
	int fd = memfd_create("tile", MFD_CLOEXEC);
	char *buf = buffer_alloc(GiB);

	CHECK(!ftruncate(fd, TILE));
	for (size_t at = 0; at + TILE <= GiB; at += TILE)
		CHECK(mmap(buf + at, TILE, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED);
	return buf;
}

/* The end is ordinary memory, and a misplaced chunk would shift the tile. */
static void gigabyte(struct __test_metadata *_metadata,
		     struct __fixture_variant_metadata *variant)
{
	char *out = tiled_gigabyte(), *in = tiled_gigabyte();
	const size_t rest = GiB % TILE;
	struct node a, b;

	node_init(&a, FI_EP_MSG, FI_MSG);
	node_init(&b, FI_EP_MSG, FI_MSG);
	node_pair(&a, &b);
	pattern_fill(out, TILE, 1);
	pattern_fill(out + GiB - rest, rest, 2);
	post_recv(&b, in, GiB, in);
	post_send(&a, out, GiB, out);
	CHECK_EQ(POLLIN, poll_fd(fd_of(&b.rx_cq->fid), POLLIN, -1));
	CHECK_EQ(GiB, expect_done(b.rx_cq, in).len);
	expect_done(a.tx_cq, out);
	CHECK(pattern_matches(in, TILE, 1));
	CHECK(pattern_matches(in + GiB - rest, rest, 2));
	CHECK_EQ(GiB, node_stat(&b, "received-bytes"));
	node_close(&a);
	node_close(&b);
}

int main(int argc, char **argv)
{
	static struct __test_metadata long_test = {
		.name = "gigabyte",
		.fn = gigabyte,
		.fixture = &_fixture_global,
		.termsig = -1,
		.timeout = 3600,
	};
	const char *wanted = getenv("FIDFD_TEST_LONG");

	/* It takes minutes under emulation. */
	if (wanted && atoi(wanted))
		__register_test(&long_test);
	return test_harness_run(argc, argv);
}

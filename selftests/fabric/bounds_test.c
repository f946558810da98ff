// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* How far one peer may run ahead, what that leaves the others, and huge sizes. */
#include <errno.h>
#include <linux/fidfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "pair.h"
#include "peer.h"
#include "region.h"

#define CAPS (RMA_CAPS | FI_TAGGED)
#define BLOCK (8 * KiB)
#define TiB (1024 * GiB)
#define CGROUP "/sys/fs/cgroup/fidfd-bounds/"

/* clang-format off */
FIXTURE(bound) { struct node to, from; };
FIXTURE_VARIANT(bound) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(bound, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(bound, msg) { FI_EP_MSG };

/* @old has talked to the endpoint under test before, and @new has not. */
FIXTURE(others) { struct node to, from, old, new; };
	/* clang-format on */

#define TO (&self->to)
#define FROM (&self->from)

FIXTURE_SETUP(bound)
{
	node_init(TO, variant->type, CAPS);
	node_init(FROM, variant->type, CAPS);
}

FIXTURE_TEARDOWN_PARENT(bound)
{
	WAIT_UNTIL(!rmdir(CGROUP) || errno != EBUSY);
}

FIXTURE_SETUP(others)
{
	node_init(TO, FI_EP_RDM, CAPS);
	node_init(FROM, FI_EP_RDM, CAPS);
	node_init(&self->old, FI_EP_RDM, CAPS);
	node_init(&self->new, FI_EP_RDM, CAPS);
}

FIXTURE_TEARDOWN(others)
{
}

/* A message that holds its tag. */
static ssize_t send_word(struct node *node, uint64_t tag)
{
	uint32_t word = tag;

	return tsend_flags(node, &word, sizeof(word), tag, NULL,
			   FI_INJECT | FI_MORE);
}

static void expect_word(struct node *node, uint64_t tag, uint64_t ignore)
{
	uint32_t word = 0;

	CHECK_EQ(0, trecv_flags(node, &word, sizeof(word), tag, ignore, &word,
				FI_COMPLETION));
	CHECK_EQ(tag, expect_done(node->rx_cq, &word).tag);
	CHECK_EQ(tag, word);
}

/* Call it before the node has an endpoint. Its sends then only count. */
static struct fid_cntr *count_sends(struct node *node)
{
	node->tx_bind = FI_SELECTIVE_COMPLETION;
	return node_add_cntr(node, FI_SEND);
}

static void send_words(struct node *node, struct fid_cntr *sent, uint64_t count)
{
	CHECK_EQ(count, post_until_refused(node, send_word, count, count));
	cntr_await(sent, count);
}

/* Sends, and returns whether that completed within @ms. */
static bool send_block(struct node *node, uint64_t tag, int ms)
{
	static char out[BLOCK];

	pattern_fill(out, BLOCK, tag);
	CHECK_EQ(0,
		 tsend_flags(node, out, BLOCK, tag, CTX(tag), FI_COMPLETION));
	if (!poll_fd(fd_of(&node->tx_cq->fid), POLLIN, ms))
		return false;
	expect_done(node->tx_cq, CTX(tag));
	return true;
}

static void send_blocks(struct node *node, uint64_t count)
{
	for (uint64_t tag = 1; tag <= count; tag++)
		if (!send_block(node, tag, prompt_ms()))
			FAIL("blocking send %lu of %lu is stuck", tag, count);
}

static bool why_names(pid_t pid, const char *variable)
{
	int status = shell(
		"text=$(fidfd why %d) || exit 2; echo \"$text\" | grep -qw %s",
		pid ?: getpid(), variable);

	CHECK(status == 0 || status == 1);
	return !status;
}

/* Another process joins @from, and receives only when have_received() says. */
static void fork_receiver(struct node *to, struct node *from,
			  struct child *child, size_t len)
{
	uint64_t count;

	if (!child_fork(child)) {
		node_join(from, child);
		return;
	}
	/* Fixtures are shared with the parent. */
	to = memcpy(buffer_alloc(sizeof(*to)), to, sizeof(*to));
	if (!access(CGROUP, F_OK))
		file_write(CGROUP "cgroup.procs", "0");
	node_join(to, child);
	child_recv(child, &count, sizeof(count));
	for (uint64_t tag = 1; tag <= count; tag++)
		if (len == sizeof(uint32_t))
			expect_word(to, tag, ANY_TAG);
		else
			expect_next_tagged(to, tag, len);
	child_barrier(child);
	for (;;)
		pause();
}

static void have_received(struct child *child, uint64_t count)
{
	child_send(child, &count, sizeof(count));
	child_barrier(child);
}

static long long held_by(const struct child *child)
{
	return fdinfo_sum(child->pid, "fidfd-held");
}

static long long bytes_held_by(const struct child *child)
{
	return fdinfo_sum(child->pid, "fidfd-held-bytes");
}

TEST_F_TIMEOUT(bound, the_last_of_very_many_is_received_first, 75)
{
	/* The suite stress/huge goes further on both types. */
	uint64_t usual = variant->type == FI_EP_RDM ? 500001 : 40001;
	uint64_t count = test_size("messages", slowdown() > 1 ? 3000 : usual);
	struct fid_cntr *sent = count_sends(FROM);

	node_pair(TO, FROM);
	send_words(FROM, sent, count);
	expect_word(TO, count, 0);
	ASSERT_EQ(count - 1, node_stat(TO, "held"));
	expect_word(TO, count / 2, 0);
	for (uint64_t tag = 1; tag <= 100; tag++)
		expect_word(TO, tag, ANY_TAG);
}

TEST_F(bound, both_sides_make_blocking_sends_before_they_receive)
{
	const int count = slowdown() > 1 ? 150 : 300;

	node_pair(TO, FROM);
	send_blocks(FROM, count);
	send_blocks(TO, count);
	for (int tag = 1; tag <= count; tag++) {
		expect_next_tagged(TO, tag, BLOCK);
		expect_next_tagged(FROM, tag, BLOCK);
	}
}

static void check_payload_is_held(struct node *to, struct node *from,
				  size_t bytes)
{
	uint64_t count = bytes / BLOCK;

	node_pair(to, from);
	send_blocks(from, count);
	WAIT_UNTIL(node_stat(to, "held-bytes") == bytes);
	expect_tagged(to, count, BLOCK);
	expect_next_tagged(to, 1, BLOCK);
}

TEST_F(bound, one_peer_fills_most_of_the_pool)
{
	check_payload_is_held(TO, FROM,
			      test_size("mib", slowdown() > 1 ? 3 : 24) * MiB);
}

TEST_F(others, the_pool_can_be_raised)
{
	if (slowdown() > 1)
		SKIP(return, "moves too much for a slow kernel");
	set_bound(MAX_UNEXPECTED_BYTES, 48 * MiB);
	check_payload_is_held(TO, FROM, 36 * MiB);
}

TEST_F(bound, the_receivers_cgroup_pays)
{
	const long long count = slowdown() > 1 ? 3000 : 20000;
	const long long bytes = slowdown() > 1 ? 2 * MiB : 4 * MiB;
	long long before, growth;
	struct fid_cntr *sent;
	struct child child;

	if (!in_guest())
		SKIP(return, "makes a cgroup");
	file_write("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	sent = count_sends(FROM);
	fork_receiver(TO, FROM, &child, BLOCK);
	child_stop(&child);

	before = file_number(CGROUP "memory.current", "");
	send_words(FROM, sent, count);
	WAIT_UNTIL(held_by(&child) == count);
	growth = file_number(CGROUP "memory.current", "") - before;
	EXPECT_GE(growth, count * 100);
	/* Red zones come on top of about 400 bytes, and frames on top of all. */
	EXPECT_LE(growth, count * KiB + 3 * MiB);

	before += growth;
	send_blocks(FROM, bytes / BLOCK);
	WAIT_UNTIL(bytes_held_by(&child) >= bytes);
	growth = file_number(CGROUP "memory.current", "") - before;
	EXPECT_GE(growth, bytes / 2);
	/* With slub_debug, an object of 8 KiB takes three times that. */
	EXPECT_LE(growth, 4 * bytes);
	child_kill(&child);
}

TEST_F(bound, a_sender_stops_at_the_count_until_receives_come)
{
	const uint64_t most = 2048;
	struct child child;
	uint64_t count;

	set_bound(MAX_UNEXPECTED, most);
	FROM->tx_bind = FI_SELECTIVE_COMPLETION;
	fork_receiver(TO, FROM, &child, sizeof(uint32_t));
	EXPECT_FALSE(why_names(child.pid, MAX_UNEXPECTED));
	count = post_until_refused(FROM, send_word, most / 2, 2 * most);
	ASSERT_GE(count, most / 2);
	ASSERT_LT(count, 2 * most);
	EXPECT_LE(held_by(&child), most);
	EXPECT_TRUE(why_names(child.pid, MAX_UNEXPECTED));
	EXPECT_FALSE(why_names(child.pid, MAX_UNEXPECTED_BYTES));

	have_received(&child, count);
	ASSERT_TRUE(poll_fd(fd_of(&FROM->ep->fid), POLLOUT, prompt_ms()));
	ASSERT_EQ(most / 2,
		  post_until_refused(FROM, send_word, most / 2, most / 2));
	child_kill(&child);
}

TEST_F(bound, sends_stop_completing_at_the_bytes_until_receives_come)
{
	const uint64_t most = 512 * KiB / BLOCK;
	struct child child;
	uint64_t tag;

	set_bound(MAX_UNEXPECTED_BYTES, most * BLOCK);
	fork_receiver(TO, FROM, &child, BLOCK);
	EXPECT_FALSE(why_names(child.pid, MAX_UNEXPECTED_BYTES));
	send_blocks(FROM, most / 2);
	for (tag = most / 2 + 1; send_block(FROM, tag, 5 * quiet_ms()); tag++)
		CHECK(tag <= most);
	WAIT_UNTIL(held_by(&child) == tag);
	EXPECT_TRUE(why_names(child.pid, MAX_UNEXPECTED_BYTES));
	EXPECT_FALSE(why_names(child.pid, MAX_UNEXPECTED));

	have_received(&child, tag);
	expect_done(FROM->tx_cq, CTX(tag));
	send_blocks(FROM, most / 2);
	child_kill(&child);
}

TEST_F(bound, injects_stop_at_their_bytes_until_receives_come)
{
	const uint64_t most = 512 * KiB / INJECT_SIZE;
	struct child child;
	uint64_t count;

	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	set_bound(MAX_INJECTED, most * INJECT_SIZE);
	fork_receiver(TO, FROM, &child, INJECT_SIZE);
	EXPECT_FALSE(why_names(0, MAX_INJECTED));
	count = post_until_refused(FROM, tagged_inject, most / 2, 2 * most);
	ASSERT_GE(count, most / 2);
	ASSERT_LT(count, 2 * most);
	EXPECT_TRUE(why_names(0, MAX_INJECTED));

	have_received(&child, count);
	ASSERT_TRUE(poll_fd(fd_of(&FROM->ep->fid), POLLOUT, prompt_ms()));
	ASSERT_EQ(most / 2,
		  post_until_refused(FROM, tagged_inject, most / 2, most / 2));
	child_kill(&child);
}

TEST_F(bound, the_bytes_of_injects_can_be_raised)
{
	const uint64_t count = 20 * MiB / INJECT_SIZE;

	if (slowdown() > 1)
		SKIP(return, "takes too many messages for a slow kernel");
	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	set_bound(MAX_INJECTED, 32 * MiB);
	node_pair(TO, FROM);
	ASSERT_EQ(count, post_until_refused(FROM, tagged_inject, count, count));
	expect_tagged(TO, count, INJECT_SIZE);
	expect_next_tagged(TO, 1, INJECT_SIZE);
}

/* @other makes blocking sends, and each is there before its receive. */
static void expect_moving(struct node *to, struct node *other)
{
	const uint64_t tag = 1ULL << 40;

	if (!other->ep)
		node_learn(other, to);
	for (int i = 0; i < 20; i++) {
		if (!send_block(other, tag + i, prompt_ms()))
			FAIL("blocking send %d is stuck", i);
		expect_tagged(to, tag + i, BLOCK);
	}
	expect_transfer(other, to, LARGE);
}

static void introduce(struct node *to, struct node *old, struct node *from)
{
	node_pair(to, old);
	expect_transfer(old, to, SMALL);
	node_pair(to, from);
}

TEST_F(others, move_while_one_peer_has_used_up_the_count)
{
	const uint64_t most = 2048;

	set_bound(MAX_UNEXPECTED, most);
	FROM->tx_bind = FI_SELECTIVE_COMPLETION;
	introduce(TO, &self->old, FROM);
	/* Until it is connected, a sender knows of no bound. */
	send_blocks(FROM, 1);
	expect_tagged(TO, 1, BLOCK);
	ASSERT_LT(post_until_refused(FROM, send_word, most / 2, 2 * most),
		  2 * most);
	WAIT_UNTIL(node_stat(TO, "held") >= most / 2);
	TRACED(expect_moving(TO, &self->old));
	TRACED(expect_moving(TO, &self->new));
}

TEST_F(others, move_while_one_peer_has_used_up_the_bytes)
{
	const size_t most = slowdown() > 1 ? 2 * MiB : 4 * MiB;
	const uint64_t count = most / INJECT_SIZE + 32;

	set_bound(MAX_UNEXPECTED_BYTES, most);
	introduce(TO, &self->old, FROM);
	ASSERT_EQ(count, post_until_refused(FROM, tagged_inject, count, count));
	wait_until_held(TO, count);
	ASSERT_GE(node_stat(TO, "held-bytes"), most * 3 / 4);
	ASSERT_LE(node_stat(TO, "held-bytes"), most);
	TRACED(expect_moving(TO, &self->old));
	TRACED(expect_moving(TO, &self->new));
}

/* Lowering the bound is the quick way to an overdraft. */
static void set_count(struct node *node, uint64_t most)
{
	struct fidfd_ep_opt opt = { .size = sizeof(opt),
				    .option = FIDFD_OPT_MAX_UNEXPECTED,
				    .value = most };

	CHECK(!ioctl(fd_of(&node->ep->fid), FIDFD_EP_SETOPT, &opt));
}

static ssize_t inject_nothing(struct node *node, uint64_t tag)
{
	return tsend_flags(node, NULL, 0, tag, NULL, FI_INJECT | FI_MORE);
}

/* Each newcomer may add one message to a full pool, but not without end. */
TEST_F(others, that_are_new_wait_while_the_count_is_far_overdrawn)
{
	const uint64_t most = 1024, count = most + 32768;

	if (slowdown() > 1)
		SKIP(return, "takes too many messages for a slow kernel");
	FROM->tx_bind = FI_SELECTIVE_COMPLETION;
	node_pair(TO, FROM);
	ASSERT_EQ(count,
		  post_until_refused(FROM, inject_nothing, count, count));
	wait_until_held(TO, count);
	set_count(TO, most);

	node_learn(&self->new, TO);
	tagged_send(&self->new, count + 1, SMALL);
	sleep_ms(4 * quiet_ms());
	ASSERT_EQ(1, node_stat(TO, "channels"));
	ASSERT_EQ(count, node_stat(TO, "held"));

	set_count(TO, most + 1);
	expect_done(self->new.tx_cq, CTX(count + 1));
	wait_until_held(TO, count + 1);
}

/* Each is received before the next, so none may be refused. */
static void expect_injects_accepted(struct node *from, struct node *to)
{
	CHECK_EQ(0,
		 fi_tinject(from->ep, pattern_alloc(8, 1), 8, from->peer, 1));
	expect_next_tagged(to, 1, 8);
	for (int tag = 2; tag < 40; tag++) {
		CHECK_EQ(0, tagged_inject(from, tag));
		expect_next_tagged(to, tag, INJECT_SIZE);
	}
}

TEST_F(others, take_injects_however_many_wait_for_a_slow_peer)
{
	const uint64_t most = (slowdown() > 1 ? MiB : 16 * MiB) / INJECT_SIZE;
	fi_addr_t old;

	if (slowdown() > 1)
		set_bound(MAX_INJECTED, most * INJECT_SIZE);
	set_bound(MAX_UNEXPECTED_BYTES, LEAST_BYTES);
	node_pair(FROM, &self->old);
	old = FROM->peer;
	expect_transfer(FROM, &self->old, SMALL);
	node_pair(FROM, TO);
	ASSERT_LT(post_until_refused(FROM, tagged_inject, most / 2, 2 * most),
		  2 * most);

	FROM->peer = old;
	TRACED(expect_injects_accepted(FROM, &self->old));
	node_learn(FROM, &self->new);
	TRACED(expect_injects_accepted(FROM, &self->new));
}

/* Cut to 32 bits, these would be a small message, a large one, and nothing. */
static const size_t huge_sizes[] = { 4 * GiB + SMALL, 5 * GiB + 1, TiB };

TEST_F(bound, a_tebibyte_is_offered_and_more_than_the_offer_is_refused)
{
	size_t most;

	node_pair(TO, FROM);
	most = FROM->info->ep_attr->max_msg_size;
	ASSERT_GE(most, TiB);
	if (most < SIZE_MAX)
		ASSERT_EQ(-FI_EMSGSIZE,
			  fi_send(FROM->ep, buffer_alloc(SMALL), most + 1, NULL,
				  FROM->peer, NULL));
}

static void send_huge(struct node *node, size_t len, uint64_t tag)
{
	char *out = buffer_alloc(len);

	pattern_fill(out, LARGE, tag);
	post_tsend(node, out, len, tag, CTX(tag));
}

TEST_F(bound, a_huge_send_is_truncated_by_a_short_receive)
{
	char *in = buffer_alloc(LARGE);
	struct fi_cq_err_entry entry;

	node_pair(TO, FROM);
	for (int i = 0; i < ARRAY_SIZE(huge_sizes); i++) {
		send_huge(FROM, huge_sizes[i], i + 1);
		post_trecv(TO, in, LARGE, i + 1, in);
		entry = expect_error(TO->rx_cq, in, FI_ETRUNC);
		EXPECT_EQ(LARGE, entry.len);
		EXPECT_EQ(huge_sizes[i] - LARGE, entry.olen);
		EXPECT_TRUE(pattern_matches(in, LARGE, i + 1));
		expect_done(FROM->tx_cq, CTX(i + 1));
	}
}

TEST_F(bound, a_huge_send_is_peeked_at_and_discarded)
{
	struct fi_context claim;

	node_pair(TO, FROM);
	for (int i = 0; i < ARRAY_SIZE(huge_sizes); i++) {
		send_huge(FROM, huge_sizes[i], 1);
		wait_until_held(TO, 1);
		ASSERT_EQ(0, trecv_flags(TO, NULL, 0, 1, 0, CTX(2), FI_PEEK));
		EXPECT_EQ(huge_sizes[i], expect_done(TO->rx_cq, CTX(2)).len);
		ASSERT_EQ(0, trecv_flags(TO, NULL, 0, 1, 0, &claim,
					 FI_PEEK | FI_CLAIM));
		EXPECT_EQ(huge_sizes[i], expect_done(TO->rx_cq, &claim).len);
		ASSERT_EQ(0, trecv_flags(TO, NULL, 0, 1, 0, &claim,
					 FI_CLAIM | FI_DISCARD));
		expect_done(TO->rx_cq, &claim);
		expect_done(FROM->tx_cq, CTX(1));
		wait_until_held(TO, 0);
	}
}

TEST_F(bound, a_huge_receive_takes_a_shorter_message)
{
	node_pair(TO, FROM);
	for (int i = 0; i < ARRAY_SIZE(huge_sizes); i++) {
		char *in = buffer_alloc(huge_sizes[i]);

		post_trecv(TO, in, huge_sizes[i], i + 1, in);
		tagged_send(FROM, i + 1, LARGE);
		EXPECT_EQ(LARGE, expect_done(TO->rx_cq, in).len);
		EXPECT_TRUE(pattern_matches(in, LARGE, i + 1));
	}
}

TEST_F(bound, rma_reaches_across_and_past_4_gib_of_a_region)
{
	static const size_t offsets[] = { 4 * GiB - SMALL / 2, 5 * GiB,
					  TiB - LARGE };
	char *region = region_alloc(TO, TiB);

	node_pair(TO, FROM);
	for (int i = 0; i < ARRAY_SIZE(offsets); i++) {
		char *view = region + offsets[i];

		expect_write(FROM, offsets[i], view, SMALL);
		expect_write(FROM, offsets[i], view, LARGE);
		expect_read(FROM, offsets[i], view, LARGE);
	}
	EXPECT_TRUE(all_bytes_are(region, LARGE, 0));
	EXPECT_TRUE(all_bytes_are(region + GiB, LARGE, 0));
}

TEST_F(bound, huge_rma_is_held_to_the_length_of_its_region)
{
	const size_t len = 4 * GiB + SMALL;
	char *region = region_alloc(TO, LARGE), *local = buffer_alloc(len);
	int out_of_range;

	node_pair(TO, FROM);
	pattern_fill(local, LARGE, 1);
	out_of_range = rma_run(FROM, WRITE_OP(local, LARGE + 1, 0));
	ASSERT_NE(0, out_of_range);
	EXPECT_EQ(out_of_range, rma_run(FROM, WRITE_OP(local, len, 0)));
	EXPECT_EQ(out_of_range, rma_run(FROM, READ_OP(local, len, 0)));
	EXPECT_TRUE(all_bytes_are(region, LARGE, 0));
	EXPECT_TRUE(pattern_matches(local, LARGE, 1));
}

TEST_HARNESS_MAIN

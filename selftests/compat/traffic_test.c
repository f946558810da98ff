// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Checked traffic between today's library and module, and a peer that has a
 * release's. Each exchange runs both ways round, and the initiator is also the
 * side that connects. With the argument "peer" this program is the other end.
 */
#include <assert.h>
#include <sys/mman.h>

#include "harness.h"

#include "fabric/region.h"
#include "fabric/tagged.h"
#include "peer.h"
#include "robust/wire.h"

/* The limits of release 0.1.0 */
#define RELEASED_MAX_MSG GiB
#define RELEASED_MAX_INJECT (4 * KiB)
#define RELEASED_MAX_ATOMIC (2 * KiB)
#define RELEASED_OP_CREDIT 16384
#define RELEASED_BYTE_CREDIT MiB
#define CHUNK (2 * MiB)

#define LONGEST (2 * CHUNK + 4097)

/* Around one packet, one frame and the eager limit; one chunk, and three. */
static const size_t lengths[] = {
	0, 100, 4096, 9000, 16 * KiB, 16 * KiB + 1, 300 * KiB, LONGEST,
};

/* This process's end of the exchange, and its stream to the other one. */
static struct node node;
static struct child control;

static void meet(void)
{
	child_barrier(&control);
}

static void send_one(void)
{
	tagged_send(&node, 1, 100);
	expect_done(node.tx_cq, CTX(1));
}

static void receive_one(void)
{
	expect_tagged(&node, 1, 100);
}

static void send_with_data(size_t len)
{
	void *out = pattern_alloc(len, len);

	meet();
	CHECK_EQ(0,
		 fi_senddata(node.ep, out, len, NULL, len + 1, node.peer, out));
	expect_done(node.tx_cq, out);
}

static void receive_with_data(size_t len)
{
	void *in = buffer_alloc(len);
	struct fi_cq_err_entry entry;

	post_recv(&node, in, len, in);
	meet();
	entry = expect_done(node.rx_cq, in);
	CHECK_EQ(len, entry.len);
	CHECK(entry.flags & FI_REMOTE_CQ_DATA);
	CHECK_EQ(len + 1, entry.data);
	CHECK(pattern_matches(in, len, len));
}

/* Untagged to posted receives, then tagged and unexpected. */
static void send_messages(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		send_with_data(lengths[i]);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		tagged_send(&node, i + 1, lengths[i]);
	cq_drain(node.tx_cq, ARRAY_SIZE(lengths));
}

static void receive_messages(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
		receive_with_data(lengths[i]);
	wait_until_held(&node, ARRAY_SIZE(lengths));
	for (size_t i = ARRAY_SIZE(lengths); i--;)
		expect_tagged(&node, i + 1, lengths[i]);
}

static void write_and_read(void)
{
	char *in = buffer_alloc(LONGEST);

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		size_t len = lengths[i];

		meet();
		expect_rma(&node, READ_OP(in, len, i));
		CHECK(pattern_matches(in, len, i));
		pattern_fill(in, len, ~i);
		expect_rma(&node, WRITE_OP(in, len, i));
		meet();
	}
}

static void serve_rma(void)
{
	char *region = region_alloc(&node, LONGEST + ARRAY_SIZE(lengths));

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		pattern_fill(region + i, lengths[i], i);
		meet();
		meet();
		CHECK(pattern_matches(region + i, lengths[i], ~i));
	}
}

#define WORDS (RELEASED_MAX_ATOMIC / sizeof(uint64_t))

/* Word i of the target starts as i. It gains 1000, and word 0 is then swapped. */
static void do_atomics(void)
{
	uint64_t words[WORDS], compare = 1007, swap = 42, old = 0, seven = 7;

	meet();
	for (size_t i = 0; i < WORDS; i++)
		words[i] = 1000;
	expect_rma(&node, ((struct rma_op){ RMA_FETCH_ADD, words, sizeof(words),
					    0, KEY, 0 }));
	for (size_t i = 0; i < WORDS; i++)
		CHECK_EQ(i, words[i]);
	CHECK_EQ(0, fi_atomic(node.ep, &seven, 1, NULL, node.peer, 0, KEY,
			      FI_UINT64, FI_SUM, CTX(1)));
	expect_done(node.tx_cq, CTX(1));
	CHECK_EQ(0, fi_compare_atomic(node.ep, &swap, 1, NULL, &compare, NULL,
				      &old, NULL, node.peer, 0, KEY, FI_UINT64,
				      FI_CSWAP, CTX(2)));
	expect_done(node.tx_cq, CTX(2));
	CHECK_EQ(compare, old);
	meet();
}

static void serve_atomics(void)
{
	uint64_t *words = region_alloc(&node, RELEASED_MAX_ATOMIC);

	for (size_t i = 0; i < WORDS; i++)
		words[i] = i;
	meet();
	meet();
	for (size_t i = 0; i < WORDS; i++)
		CHECK_EQ(i ? i + 1000 : 42, words[i]);
}

static void send_datagrams(void)
{
	size_t mtu = node.info->ep_attr->max_msg_size;

	send_with_data(0);
	send_with_data(100);
	send_with_data(mtu);
	if (node.hints->caps & FI_TAGGED)
		send_one();
}

static void receive_datagrams(void)
{
	receive_with_data(0);
	receive_with_data(100);
	receive_with_data(node.info->ep_attr->max_msg_size);
	if (node.hints->caps & FI_TAGGED)
		receive_one();
}

/* No fd reports the room for an inject to every version of the library. */
static void inject_numbered(size_t first, size_t count, size_t len)
{
	char out[RELEASED_MAX_INJECT];
	ssize_t ret;

	for (size_t i = first; i < first + count; i++) {
		pattern_fill(out, len, i);
		WAIT_UNTIL((ret = fi_tinject(node.ep, out, len, node.peer,
					     i)) != -FI_EAGAIN);
		CHECK_EQ(0, ret);
	}
}

#define WINDOW 100

static void receive_numbered(size_t first, size_t count, size_t len)
{
	static char in[WINDOW][RELEASED_MAX_INJECT];

	for (size_t base = first; base < first + count; base += WINDOW) {
		for (size_t i = 0; i < WINDOW; i++)
			CHECK_EQ(0,
				 trecv_flags(&node, in[i], len, 0, ANY_TAG,
					     CTX(base + i + 1), FI_COMPLETION));
		for (size_t i = 0; i < WINDOW; i++) {
			struct fi_cq_err_entry entry = cq_next(node.rx_cq);

			CHECK_EQ(0, entry.err);
			CHECK(entry.op_context == CTX(entry.tag + 1));
			CHECK_EQ(len, entry.len);
			CHECK(pattern_matches(in[entry.tag - base], len,
					      entry.tag));
		}
	}
}

/* Each count is a multiple of WINDOW, and more than a release has credit for. */
#define MANY_SMALL 17000
#define MANY_FULL 400

static_assert(MANY_SMALL > RELEASED_OP_CREDIT);
static_assert(RELEASED_BYTE_CREDIT / RELEASED_MAX_INJECT < MANY_FULL);

static void send_many(void)
{
	inject_numbered(0, MANY_SMALL, 8);
	meet();
	inject_numbered(MANY_SMALL, MANY_FULL, RELEASED_MAX_INJECT);
}

static void receive_many(void)
{
	WAIT_UNTIL(node_stat(&node, "held") >= RELEASED_OP_CREDIT);
	sleep_ms(quiet_ms());
	receive_numbered(0, MANY_SMALL, 8);
	meet();
	wait_until_held(&node, MANY_FULL);
	receive_numbered(MANY_SMALL, MANY_FULL, RELEASED_MAX_INJECT);
}

static void inject_and_close(void)
{
	inject_numbered(0, MANY_FULL, RELEASED_MAX_INJECT);
	node_close_ep(&node);
	meet();
}

static void receive_after_close(void)
{
	meet();
	receive_numbered(0, MANY_FULL, RELEASED_MAX_INJECT);
}

/* Every way for an operation to fail puts a status on the wire. */
static void make_mistakes(void)
{
	char *out = pattern_alloc(LONGEST, 2), *torn = buffer_alloc(LONGEST);
	struct rma_op op = WRITE_OP(out, 100, LONGEST);
	int err = 0;

	meet();
	CHECK_EQ(FI_EACCES, rma_run(&node, op));
	op = READ_OP(torn, LONGEST, 0);
	op.key++;
	CHECK_EQ(FI_EKEYREJECTED, rma_run(&node, op));

	post_tsend(&node, out, LONGEST, 2, CTX(2));
	expect_done(node.tx_cq, CTX(2));

	CHECK(!mprotect(torn + CHUNK, CHUNK, PROT_NONE));
	post_tsend(&node, torn, LONGEST, 3, CTX(3));
	expect_error(node.tx_cq, CTX(3), FI_EFAULT);

	/* A release runs what is fenced behind a failed operation. */
	rma_post(&node, WRITE_OP(torn, LONGEST, 0), CTX(4));
	op = WRITE_OP(out, 100, 0);
	op.flags = FI_FENCE | FI_COMPLETION;
	rma_post(&node, op, CTX(5));
	for (int seen = 0; seen != (1 << 4 | 1 << 5);) {
		struct fi_cq_err_entry entry = cq_next(node.tx_cq);

		if (entry.op_context == CTX(4))
			CHECK_EQ(FI_EFAULT, entry.err);
		else
			err = entry.err;
		seen ^= 1 << (uintptr_t)entry.op_context;
	}
	child_send(&control, &err, sizeof(err));
	send_one();
}

static void meet_mistakes(void)
{
	char *region = region_alloc(&node, LONGEST),
	     *in = buffer_alloc(LONGEST);
	int fenced_err;

	/* An RDM send that fails before its receive is posted is withdrawn. */
	post_trecv(&node, buffer_alloc(LONGEST), LONGEST, 3, CTX(3));
	meet();
	post_trecv(&node, in, CHUNK + 1, 2, CTX(2));
	CHECK_EQ(LONGEST - CHUNK - 1,
		 expect_error(node.rx_cq, CTX(2), FI_ETRUNC).olen);
	CHECK(pattern_matches(in, CHUNK + 1, 2));
	expect_error(node.rx_cq, CTX(3), ANY_ERROR);

	child_recv(&control, &fenced_err, sizeof(fenced_err));
	if (fenced_err)
		CHECK(all_bytes_are(region, 100, 0));
	else
		CHECK(pattern_matches(region, 100, 2));
	receive_one();
}

/* The call may refuse it, or its completion, but at once and not by a time-out. */
static void expect_too_long(ssize_t posted, int64_t start)
{
	if (posted)
		CHECK_EQ(-FI_EMSGSIZE, posted);
	else
		expect_error(node.tx_cq, CTX(2), FI_EMSGSIZE);
	CHECK(now_ms() - start <
	      1000 * file_number(PARAMETERS "peer_timeout", ""));
}

/* For RDM, the first of these is posted before the peer's version is known. */
static void send_too_much(void)
{
	size_t len = RELEASED_MAX_MSG + 4 * KiB;
	void *buf = buffer_alloc(len);
	int64_t start;

	meet();
	for (int connected = 0; connected < 2; connected++) {
		start = now_ms();
		expect_too_long(fi_tsend(node.ep, buf, len, NULL, node.peer, 2,
					 CTX(2)),
				start);
		send_one();
	}
	start = now_ms();
	expect_too_long(fi_write(node.ep, buf, len, NULL, node.peer, 0, KEY,
				 CTX(2)),
			start);
	start = now_ms();
	expect_too_long(fi_read(node.ep, buf, len, NULL, node.peer, 0, KEY,
				CTX(2)),
			start);
	tagged_send(&node, 3, LONGEST);
	expect_done(node.tx_cq, CTX(3));
}

static void receive_the_rest(void)
{
	region_alloc(&node, 2 * RELEASED_MAX_MSG);
	meet();
	expect_next_tagged(&node, 1, 100);
	expect_next_tagged(&node, 1, 100);
	expect_next_tagged(&node, 3, LONGEST);
}

static void inject_into_the_dark(void)
{
	send_one();
	wire(WIRE_DARK);
	inject_numbered(2, 1, 100);
	expect_error(node.tx_cq, NULL, FI_ETIMEDOUT);
	expect_no_completion(node.tx_cq);
	CHECK_EQ(0, node_stat(&node, "failovers"));
	wire("set");
}

/* A second listener, beside the connection that the two have. */
static void listen_again(void)
{
	struct fi_info *info;
	struct node other;
	union name name;
	char data[41] = {};

	node_init(&other, FI_EP_MSG, FI_MSG);
	name = node_listen(&other);
	child_send(&control, &name, sizeof(name));
	info = expect_event(other.eq, FI_CONNREQ).info;
	CHECK(fi_reject(other.pep, info->handle, data, sizeof(data)) < 0);
	CHECK_EQ(0, fi_reject(other.pep, info->handle, data, 40));
	receive_one();
}

static void connect_with_long_data(void)
{
	char data[41] = {};
	struct node other;
	union name name;
	int ret;

	child_recv(&control, &name, sizeof(name));
	node_init(&other, FI_EP_MSG, FI_MSG);
	other.transport = BY_EITHER;
	node_enable(&other);
	/* The release refuses the call. Today's module learns it from the listener. */
	ret = fi_connect(other.ep, &name, data, sizeof(data));
	if (ret)
		CHECK_EQ(-FI_EINVAL, ret);
	else
		expect_eq_error(other.eq, FI_EMSGSIZE);
	node_close_ep(&other);
	node_connect(&other, &name);
	CHECK_EQ(40, expect_eq_error(other.eq, FI_ECONNREFUSED).err_data_size);
	send_one();
}

enum exchange {
	MESSAGES,
	RMA,
	ATOMICS,
	DATAGRAMS,
	MANY_UNEXPECTED,
	INJECTS_AND_CLOSE,
	MISTAKES,
	TOO_LONG,
	DARK,
	LONG_DATA,
};

static const struct {
	void (*initiator)(void);
	void (*target)(void);
} exchanges[] = {
	[MESSAGES] = { send_messages, receive_messages },
	[RMA] = { write_and_read, serve_rma },
	[ATOMICS] = { do_atomics, serve_atomics },
	[DATAGRAMS] = { send_datagrams, receive_datagrams },
	[MANY_UNEXPECTED] = { send_many, receive_many },
	[INJECTS_AND_CLOSE] = { inject_and_close, receive_after_close },
	[MISTAKES] = { make_mistakes, meet_mistakes },
	[TOO_LONG] = { send_too_much, receive_the_rest },
	[DARK] = { inject_into_the_dark, receive_one },
	[LONG_DATA] = { connect_with_long_data, listen_again },
};

/* What one end is to do, and what it must find itself running on. */
struct role {
	enum exchange exchange;
	bool initiator;
	enum fi_ep_type type;
	uint64_t caps;
	struct versions versions;
};

static void play(const struct role *role)
{
	node_init(&node, role->type, role->caps);
	node_open(&node);
	expect_versions(&node, role->versions);
	/* One end lacks the local transport. The released module has no count. */
	node.transport = role->versions.released_module ? BY_EITHER : BY_DEVICE;
	if (role->type != FI_EP_DGRAM) {
		CHECK(node.info->ep_attr->max_msg_size >= RELEASED_MAX_MSG);
		CHECK(node.info->tx_attr->inject_size >= RELEASED_MAX_INJECT);
	}

	control.pid = !role->initiator; /* node_join() has the parent listen */
	node_join(&node, &control);
	if (role->initiator)
		exchanges[role->exchange].initiator();
	else
		exchanges[role->exchange].target();
	meet();
	regions_close();
	node_close(&node);
	meet();
	close(control.fd);
}

static void play_for_test(struct child *link)
{
	struct role role;

	control = *link;
	child_recv(&control, &role, sizeof(role));
	play(&role);
}

/* @theirs is the peer's role. */
static void run_exchange(struct role theirs)
{
	struct role ours = theirs;

	ours.initiator = !theirs.initiator;
	ours.versions = (struct versions){};
	peer_connect(&control, theirs.versions);
	child_send(&control, &theirs, sizeof(theirs));
	play(&ours);
}

static void run_both_ways(struct role theirs, enum exchange exchange)
{
	theirs.exchange = exchange;
	run_exchange(theirs);
	theirs.initiator = true;
	run_exchange(theirs);
}

/* clang-format off */

#define RELEASED_LIBRARY	{ .released_library = true }
#define RELEASED_MODULE		{ .released_module = true }
#define RELEASED_NODE		{ .released_library = true, .released_module = true }

#define RELIABLE(kind, which)						\
	{ .type = kind, .caps = RMA_CAPS | FI_TAGGED | FI_FENCE, .versions = which }

FIXTURE(released) {};
FIXTURE_SETUP(released) {}
FIXTURE_TEARDOWN(released) {}
FIXTURE_VARIANT(released) { struct role peer; };
FIXTURE_VARIANT_ADD(released, library_msg) { RELIABLE(FI_EP_MSG, RELEASED_LIBRARY) };
FIXTURE_VARIANT_ADD(released, library_rdm) { RELIABLE(FI_EP_RDM, RELEASED_LIBRARY) };
FIXTURE_VARIANT_ADD(released, node_msg) { RELIABLE(FI_EP_MSG, RELEASED_NODE) };
FIXTURE_VARIANT_ADD(released, node_rdm) { RELIABLE(FI_EP_RDM, RELEASED_NODE) };

/* clang-format on */

TEST_F(released, messages)
{
	run_both_ways(variant->peer, MESSAGES);
}

TEST_F(released, writes_and_reads)
{
	run_both_ways(variant->peer, RMA);
}

TEST_F(released, atomics)
{
	run_both_ways(variant->peer, ATOMICS);
}

TEST_F(released, more_unexpected_messages_than_it_has_credit_for)
{
	run_both_ways(variant->peer, MANY_UNEXPECTED);
}

TEST_F(released, injects_arrive_after_a_close)
{
	run_both_ways(variant->peer, INJECTS_AND_CLOSE);
}

TEST_F(released, a_failed_operation_leaves_the_connection_working)
{
	run_both_ways(variant->peer, MISTAKES);
}

static void run_datagrams(struct versions versions)
{
	struct role peer = { .type = FI_EP_DGRAM, .versions = versions };

	peer.caps = FI_MSG;
	run_both_ways(peer, DATAGRAMS);
	peer.caps |= FI_TAGGED;
	run_both_ways(peer, DATAGRAMS);
}

TEST(datagrams_with_the_released_library)
{
	if (!device_has_ud())
		SKIP(return, "the device has no datagrams");
	run_datagrams((struct versions)RELEASED_LIBRARY);
}

TEST(datagrams_with_a_released_node)
{
	if (!device_has_ud())
		SKIP(return, "the device has no datagrams");
	run_datagrams((struct versions)RELEASED_NODE);
}

TEST(what_is_too_long_for_a_released_node_fails_alone)
{
	struct role peer = RELIABLE(FI_EP_MSG, RELEASED_NODE);

	peer.exchange = TOO_LONG;
	run_exchange(peer);
	peer.type = FI_EP_RDM;
	run_exchange(peer);
}

TEST(long_connection_data_is_refused_with_a_release)
{
	run_both_ways((struct role)RELIABLE(FI_EP_MSG, RELEASED_LIBRARY),
		      LONG_DATA);
	run_both_ways((struct role)RELIABLE(FI_EP_MSG, RELEASED_NODE),
		      LONG_DATA);
}

/* There is no replay, so what a dark link may have lost is reported. */
TEST(a_lost_inject_to_a_released_node_is_reported)
{
	struct role peer = RELIABLE(FI_EP_RDM, RELEASED_NODE);

	peer.exchange = DARK;
	run_exchange(peer);
}

/* As on a node that has been upgraded, but has not yet reloaded its module. */
TEST(todays_library_works_on_the_released_module)
{
	struct role msg = RELIABLE(FI_EP_MSG, RELEASED_MODULE);
	struct role rdm = RELIABLE(FI_EP_RDM, RELEASED_MODULE);

	run_both_ways(msg, ATOMICS);
	run_both_ways(rdm, MESSAGES);
	run_both_ways(rdm, RMA);
}

int main(int argc, char **argv)
{
	/* Today's library runs as it is installed, with the local transport on. */
	unsetenv("FI_FIDFD_LOCAL");
	if (argc == 3 && !strcmp(argv[1], "peer"))
		return peer_main(argv[2], play_for_test);
	peers_start();
	return test_harness_run(argc, argv);
}

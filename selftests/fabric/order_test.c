// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* An operation that is ordered or fenced behind an aborted one is aborted too. */
#include <sys/mman.h>

#include "pair.h"
#include "peer.h"
#include "region.h"

#define CAPS (RMA_CAPS | FI_TAGGED | FI_FENCE)
#define ORDER                                                        \
	(FI_ORDER_SAW | FI_ORDER_SAR | FI_ORDER_WAW | FI_ORDER_WAR | \
	 FI_ORDER_RAW | FI_ORDER_RAR)

#define CHUNK (2 * MiB) /* what a transfer moves at a time */
#define HOLED (3 * CHUNK) /* a buffer whose second chunk faults */
#define ENDLESS (512 * MiB) /* a transfer that no test waits for */
#define BULK_KEY (KEY + 1)

/* Contexts, and the tags of those that are messages */
enum {
	BARRIER = 1,
	LEADER,
	FENCE, /* an empty message between the leader and the followers */
	FLAG_WRITE,
	FLAG_ADD,
	FLAG_READ,
	SMALL_SEND,
	LARGE_SEND,
	DONE, /* injected, and so without a completion */
	OPS
};

#define PENDING (-1)

/**
 * struct scene - a leading transfer, and one follower of each kind
 * @target: has the regions, and receives the messages
 * @origin: posts the transmits
 * @fence: FI_FENCE if that is what orders the followers, or else 0
 * @one_fence: what orders them is one fenced message before them all
 * @flags: two words of the target's, under KEY, for the write and the atomic
 * @sent: the error with which each operation ended at the origin, or PENDING
 * @received: the same for the receives
 */
struct scene {
	struct node target, origin;
	uint64_t fence;
	bool one_fence;
	uint64_t *flags;
	int sent[OPS], received[OPS];
};

static void scene_init(struct scene *s, enum fi_ep_type type, uint64_t order,
		       uint64_t fence)
{
	node_init(&s->target, type, CAPS);
	node_init(&s->origin, type, CAPS);
	s->target.hints->rx_attr->msg_order = order;
	s->origin.hints->tx_attr->msg_order = order;
	s->fence = fence;
	s->one_fence = false;
	for (int op = 0; op < OPS; op++) {
		s->sent[op] = PENDING;
		s->received[op] = PENDING;
	}
}

/* Returns the region under BULK_KEY. */
static struct fid_mr *open_regions(struct scene *s, void *bulk, size_t len)
{
	s->flags = region_alloc(&s->target, 2 * sizeof(*s->flags));
	return region_open(&s->target, bulk, len, REMOTE_ACCESS, BULK_KEY);
}

static void *holed_alloc(void)
{
	char *buf = pattern_alloc(HOLED, 1);

	CHECK(!mprotect(buf + CHUNK, CHUNK, PROT_NONE));
	return buf;
}

static void post_leader(struct scene *s, enum rma_kind kind, void *buf,
			size_t len, uint64_t key)
{
	rma_post(&s->origin,
		 (struct rma_op){ kind, buf, len, 0, key, FI_FENCE },
		 CTX(LEADER));
}

static void post_followers(struct scene *s)
{
	static uint64_t one = 1, addend = 1, seen;
	struct rma_op ops[] = { WRITE_OP(&one, sizeof(one), 0),
				ADD_OP(&addend, sizeof(one)),
				READ_OP(&seen, sizeof(seen), 0) };
	struct node *origin = &s->origin;

	if (s->one_fence)
		CHECK_EQ(0, tsend_flags(origin, NULL, 0, FENCE, CTX(FENCE),
					FI_FENCE));
	if (!s->fence)
		CHECK_EQ(0, tagged_inject(origin, DONE));
	CHECK_EQ(0, tsend_flags(origin, pattern_alloc(SMALL, SMALL_SEND), SMALL,
				SMALL_SEND, CTX(SMALL_SEND), s->fence));
	for (int i = 0; i < ARRAY_SIZE(ops); i++) {
		ops[i].flags = s->fence;
		rma_post(origin, ops[i], CTX(FLAG_WRITE + i));
	}
	CHECK_EQ(0, tsend_flags(origin, pattern_alloc(LARGE, LARGE_SEND), LARGE,
				LARGE_SEND, CTX(LARGE_SEND), s->fence));
}

static void post_receives(struct scene *s)
{
	for (int tag = SMALL_SEND; tag <= DONE; tag++)
		post_trecv(&s->target, buffer_alloc(LARGE), LARGE, tag,
			   CTX(tag));
}

/* Takes completions until that of @op has come. Returns its error. */
static int outcome(struct fid_cq *cq, int *errors, int op)
{
	while (errors[op] == PENDING) {
		struct fi_cq_err_entry entry = cq_next(cq);
		uintptr_t ended = (uintptr_t)entry.op_context;

		CHECK(ended < OPS && errors[ended] == PENDING);
		errors[ended] = entry.err;
	}
	return errors[op];
}

static int sent(struct scene *s, int op)
{
	return outcome(s->origin.tx_cq, s->sent, op);
}

static int received(struct scene *s, int op)
{
	return outcome(s->target.rx_cq, s->received, op);
}

/*
 * The leader is fenced, so it stays queued behind a large send that has no
 * receive. All is therefore posted before anything can fail.
 */
static void close_barrier(struct scene *s)
{
	node_pair(&s->target, &s->origin);
	post_receives(s);
	tagged_send(&s->origin, BARRIER, LARGE);
}

static void open_barrier(struct scene *s)
{
	post_trecv(&s->target, buffer_alloc(LARGE), LARGE, BARRIER,
		   CTX(BARRIER));
	CHECK_EQ(0, received(s, BARRIER));
	CHECK_EQ(0, sent(s, BARRIER));
}

static void expect_failed_at_origin(struct scene *s, int err)
{
	for (int op = FLAG_WRITE; op <= LARGE_SEND; op++)
		if (err == ANY_ERROR ? !sent(s, op) : sent(s, op) != err)
			FAIL("follower %d ended with error %d", op,
			     s->sent[op]);
}

/*
 * An inject must fail its receive, as nobody else can be told. A send that is
 * aborted before it leaves the origin may leave its receive posted instead.
 */
static void expect_failed_at_target(struct scene *s)
{
	if (!s->fence && !received(s, DONE))
		FAIL("\"done\" was delivered");
	sleep_ms(quiet_ms());
	for (int op = SMALL_SEND; op <= DONE; op++) {
		if (s->received[op] == PENDING)
			fi_cancel(&s->target.ep->fid, CTX(op));
		if (!received(s, op))
			FAIL("message %d was delivered", op);
	}
	CHECK_EQ(0, s->flags[0]);
	CHECK_EQ(0, s->flags[1]);
}

static void expect_followers_succeed(struct scene *s)
{
	for (int op = FLAG_WRITE; op <= LARGE_SEND; op++)
		CHECK_EQ(0, sent(s, op));
	for (int op = SMALL_SEND; op <= (s->fence ? LARGE_SEND : DONE); op++)
		CHECK_EQ(0, received(s, op));
	CHECK_EQ(1, s->flags[0]);
	CHECK_EQ(1, s->flags[1]);
}

/* The connection survives, and what is posted after the errors works. */
static void expect_aborted_then_working(struct scene *s)
{
	CHECK(sent(s, LEADER));
	expect_failed_at_target(s);
	expect_failed_at_origin(s, FI_ECANCELED);

	for (int op = 0; op < OPS; op++) {
		s->sent[op] = PENDING;
		s->received[op] = PENDING;
	}
	post_receives(s);
	post_followers(s);
	expect_followers_succeed(s);
}

/* clang-format off */
FIXTURE(behind) { struct scene scene; };
FIXTURE_VARIANT(behind) { enum fi_ep_type type; uint64_t order, fence; bool one_fence; };
FIXTURE_VARIANT_ADD(behind, rdm_ordered) { FI_EP_RDM, ORDER, 0 };
FIXTURE_VARIANT_ADD(behind, rdm_fenced) { FI_EP_RDM, 0, FI_FENCE };
FIXTURE_VARIANT_ADD(behind, msg_ordered) { FI_EP_MSG, ORDER, 0 };
FIXTURE_VARIANT_ADD(behind, msg_fenced) { FI_EP_MSG, 0, FI_FENCE };
FIXTURE_VARIANT_ADD(behind, rdm_one_fence) { FI_EP_RDM, 0, 0, true };
FIXTURE_VARIANT_ADD(behind, msg_one_fence) { FI_EP_MSG, 0, 0, true };
/* clang-format on */

#define S (&self->scene)

FIXTURE_SETUP(behind)
{
	scene_init(S, variant->type, variant->order, variant->fence);
	S->one_fence = variant->one_fence;
}

FIXTURE_TEARDOWN(behind)
{
}

/* Runs a leader that is bound to fail, and its followers. */
static void run_scene(struct scene *s, enum rma_kind kind, void *local,
		      void *remote, size_t len, uint64_t key)
{
	open_regions(s, remote, HOLED);
	close_barrier(s);
	post_leader(s, kind, local, len, key);
	post_followers(s);
	open_barrier(s);
}

TEST_F(behind, a_write_whose_buffer_faults_part_way)
{
	run_scene(S, RMA_WRITE, holed_alloc(), buffer_alloc(HOLED), HOLED,
		  BULK_KEY);
	TRACED(expect_aborted_then_working(S));
}

TEST_F(behind, a_write_whose_region_faults_part_way)
{
	run_scene(S, RMA_WRITE, pattern_alloc(HOLED, 2), holed_alloc(), HOLED,
		  BULK_KEY);
	TRACED(expect_aborted_then_working(S));
}

TEST_F(behind, a_read_whose_buffer_faults_part_way)
{
	run_scene(S, RMA_READ, holed_alloc(), pattern_alloc(HOLED, 2), HOLED,
		  BULK_KEY);
	TRACED(expect_aborted_then_working(S));
}

TEST_F(behind, a_write_that_is_cancelled)
{
	char *bulk = buffer_alloc(LARGE);

	open_regions(S, bulk, LARGE);
	close_barrier(S);
	post_leader(S, RMA_WRITE, pattern_alloc(LARGE, 1), LARGE, BULK_KEY);
	post_followers(S);
	ASSERT_EQ(0, fi_cancel(&S->origin.ep->fid, CTX(LEADER)));
	open_barrier(S);
	ASSERT_EQ(FI_ECANCELED, sent(S, LEADER));
	TRACED(expect_aborted_then_working(S));
	ASSERT_TRUE(all_bytes_are(bulk, LARGE, 0));
}

/* A message can tear no region, so only a fence depends on it. */
TEST_F(behind, a_send_that_is_cancelled_only_the_fenced_are_aborted)
{
	open_regions(S, buffer_alloc(LARGE), LARGE);
	close_barrier(S);
	ASSERT_EQ(0, tsend_flags(&S->origin, NULL, 0, LEADER, CTX(LEADER),
				 FI_FENCE));
	post_followers(S);
	ASSERT_EQ(0, fi_cancel(&S->origin.ep->fid, CTX(LEADER)));
	open_barrier(S);
	ASSERT_EQ(FI_ECANCELED, sent(S, LEADER));
	if (S->fence || S->one_fence)
		TRACED(expect_aborted_then_working(S));
	else
		TRACED(expect_followers_succeed(S));
}

static bool device_writes(void)
{
	return pins_regions() && writes_are_direct();
}

TEST_F_IF(!device_writes(), behind, a_write_with_a_bad_key_nothing_is_aborted)
{
	run_scene(S, RMA_WRITE, pattern_alloc(LARGE, 1), buffer_alloc(HOLED),
		  LARGE, BULK_KEY + 1);
	ASSERT_EQ(FI_EKEYREJECTED, sent(S, LEADER));
	TRACED(expect_followers_succeed(S));
}

/* The target's disconnect may overtake its refusal, which leaves a write in doubt. */
static void expect_leader_refused(struct scene *s, int err)
{
	if (sent(s, LEADER) != FI_EIO)
		CHECK_EQ(err, sent(s, LEADER));
}

/* A device has written the first chunks by then. */
TEST_F_IF(device_writes(), behind, a_direct_write_that_overruns_its_region)
{
	run_scene(S, RMA_WRITE, pattern_alloc(HOLED + 1, 1),
		  buffer_alloc(HOLED), HOLED + 1, BULK_KEY);
	TRACED(expect_leader_refused(S, FI_EACCES));
	TRACED(expect_aborted_then_working(S));
}

/*
 * It can be repeated for its true error, unless a follower is on its way. Even then
 * nothing tells it from one whose region was closed part-way.
 */
TEST_F_IF(device_writes(), behind, a_direct_write_with_a_bad_key)
{
	run_scene(S, RMA_WRITE, pattern_alloc(LARGE, 1), buffer_alloc(HOLED),
		  LARGE, BULK_KEY + 1);
	TRACED(expect_leader_refused(S, variant->order ? FI_EACCES :
							 FI_EKEYREJECTED));
	TRACED(expect_aborted_then_working(S));
}

TEST_F_IF(!device_writes(), behind, a_write_with_a_bad_range_nothing_is_aborted)
{
	char *bulk = buffer_alloc(HOLED);

	run_scene(S, RMA_WRITE, pattern_alloc(HOLED + 1, 1), bulk, HOLED + 1,
		  BULK_KEY);
	ASSERT_NE(0, sent(S, LEADER));
	TRACED(expect_followers_succeed(S));
	ASSERT_TRUE(all_bytes_are(bulk, SMALL, 0));
}

static void post_endless_write(struct scene *s)
{
	char *out = buffer_alloc(ENDLESS);

	pattern_fill(out, SMALL, 1);
	post_leader(s, RMA_WRITE, out, ENDLESS, BULK_KEY);
	post_followers(s);
}

/* Returns the region once the write has begun to land in it. */
static struct fid_mr *start_endless_write(struct scene *s)
{
	char *bulk = buffer_alloc(ENDLESS);
	struct fid_mr *mr = open_regions(s, bulk, ENDLESS);

	node_pair(&s->target, &s->origin);
	post_receives(s);
	post_endless_write(s);
	WAIT_UNTIL(pattern_matches(bulk, SMALL, 1));
	return mr;
}

TEST_F(behind, a_write_whose_region_is_closed_part_way)
{
	region_close(start_endless_write(S));
	TRACED(expect_aborted_then_working(S));
}

TEST_F(behind, a_write_whose_sender_closes)
{
	start_endless_write(S);
	node_close_ep(&S->origin);
	wait_until_alone(&S->target);
	TRACED(expect_failed_at_target(S));
}

static void kill_writer(struct scene *s, bool receives_first)
{
	char *bulk = buffer_alloc(ENDLESS);
	struct child child;

	if (child_fork(&child)) {
		node_join(&s->origin, &child);
		post_endless_write(s);
		child_barrier(&child);
		for (;;)
			pause();
	}
	open_regions(s, bulk, ENDLESS);
	node_join(&s->target, &child);
	if (receives_first)
		post_receives(s);
	child_barrier(&child);
	WAIT_UNTIL(pattern_matches(bulk, SMALL, 1));
	child_kill(&child);
	wait_until_alone(&s->target);
	if (!receives_first)
		post_receives(s);
	expect_failed_at_target(s);
}

TEST_F(behind, a_write_whose_sender_is_killed)
{
	TRACED(kill_writer(S, true));
}

TEST_F(behind, a_write_whose_sender_is_killed_before_the_receives)
{
	TRACED(kill_writer(S, false));
}

/* On RDM, what was still queued must not go to the port's next owner. */
TEST_F(behind, a_write_whose_target_is_replaced)
{
	struct node successor;
	union name name;

	start_endless_write(S);
	name = node_name(&S->target);
	node_close_ep(&S->target);
	if (variant->type == FI_EP_RDM) {
		node_init(&successor, FI_EP_RDM, CAPS);
		node_take_port(&successor, &name);
		region_open(&successor, S->flags, 2 * sizeof(*S->flags),
			    REMOTE_ACCESS, KEY);
		node_learn(&successor, &S->origin);
	}
	ASSERT_NE(0, sent(S, LEADER));
	TRACED(expect_failed_at_origin(S, ANY_ERROR));
	ASSERT_EQ(0, S->flags[0] | S->flags[1]);
	if (variant->type == FI_EP_RDM) {
		expect_transfer(&S->origin, &successor, SMALL);
		ASSERT_EQ(0, node_stat(&successor, "held"));
	}
}

/* clang-format off */
FIXTURE(lost) { struct scene scene; };
FIXTURE_VARIANT(lost) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(lost, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(lost, msg) { FI_EP_MSG };

FIXTURE(unordered) { struct scene scene; };
FIXTURE_VARIANT(unordered) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(unordered, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(unordered, msg) { FI_EP_MSG };
/* clang-format on */

FIXTURE_SETUP_IF(uses_device(), lost)
{
	if (!in_guest())
		SKIP(return, "deletes a device");
	scratch_link_add();
	scene_init(S, variant->type, ORDER, 0);
	S->target.host = SCRATCH_ADDR;
	S->origin.host = SCRATCH_ADDR;
}

FIXTURE_TEARDOWN_PARENT(lost)
{
	scratch_link_delete();
}

TEST_F(lost, followers_fail_with_the_connection)
{
	start_endless_write(S);
	scratch_link_delete();
	ASSERT_NE(0, sent(S, LEADER));
	TRACED(expect_failed_at_target(S));
	TRACED(expect_failed_at_origin(S, ANY_ERROR));
}

FIXTURE_SETUP(unordered)
{
	scene_init(S, variant->type, 0, 0);
}

FIXTURE_TEARDOWN(unordered)
{
}

TEST_F(unordered, operations_pass_a_write_that_faults)
{
	run_scene(S, RMA_WRITE, holed_alloc(), buffer_alloc(HOLED), HOLED,
		  BULK_KEY);
	ASSERT_EQ(FI_EFAULT, sent(S, LEADER));
	TRACED(expect_followers_succeed(S));
}

TEST_F(unordered, operations_pass_a_write_that_is_cancelled)
{
	open_regions(S, buffer_alloc(LARGE), LARGE);
	close_barrier(S);
	post_leader(S, RMA_WRITE, pattern_alloc(LARGE, 1), LARGE, BULK_KEY);
	post_followers(S);
	ASSERT_EQ(0, fi_cancel(&S->origin.ep->fid, CTX(LEADER)));
	/* The leader's fence still holds them behind the barrier. */
	sleep_ms(quiet_ms());
	EXPECT_EQ(0, S->flags[0]);
	open_barrier(S);
	ASSERT_EQ(FI_ECANCELED, sent(S, LEADER));
	TRACED(expect_followers_succeed(S));
}

TEST(order_binds_only_operations_to_the_same_peer)
{
	struct scene s, other;

	scene_init(&s, FI_EP_RDM, ORDER, 0);
	open_regions(&s, buffer_alloc(HOLED), HOLED);
	close_barrier(&s);
	post_leader(&s, RMA_WRITE, holed_alloc(), HOLED, BULK_KEY);

	/* The large send to the other peer is under way until its receive. */
	scene_init(&other, FI_EP_RDM, ORDER, 0);
	node_learn(&s.origin, &other.target);
	tagged_send(&s.origin, LARGE_SEND, LARGE);
	open_barrier(&s);
	ASSERT_EQ(FI_EFAULT, sent(&s, LEADER));
	expect_tagged(&other.target, LARGE_SEND, LARGE);
	ASSERT_EQ(0, sent(&s, LARGE_SEND));
}

TEST_HARNESS_MAIN

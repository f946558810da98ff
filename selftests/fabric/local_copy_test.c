// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Large transfers on the local transport: one copy, whatever keeps the two
 * processes apart, at their cost, and with neither able to hold up the other.
 */
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

#include <rdma/fi_trigger.h>

#include "near.h"
#include "pair.h"

#define CAPS (RMA_CAPS | FI_TAGGED | FI_FENCE | FI_TRIGGER)
#define CHUNK (2 * MiB)
#define CGROUP "/sys/fs/cgroup/fidfd-local/"

enum side {
	INITIATOR,
	THE_TARGET,
	SIDES
};

/* One of two children. The test is their parent, and tells each when to go on. */
struct process {
	struct child control, link;
	struct node node;
};

static void init_pair(struct process *pair, enum fi_ep_type type)
{
	sibling_link(&pair[0].link, &pair[1].link);
	for (int i = 0; i < SIDES; i++)
		near_init(&pair[i].node, type, CAPS, test_env("ADDR"));
}

/* Each child alone keeps its end of the link, so the other sees it fail. */
static bool fork_side(struct process *pair, enum side side)
{
	bool in_child = child_fork(&pair[side].control);
	struct child *unused = &pair[in_child ? !side : side].link;

	if (unused->fd >= 0)
		close(unused->fd);
	unused->fd = -1;
	return in_child;
}

/* In the parent: lets the child take a step. In the child: comes between two. */
static void step(struct process *process)
{
	child_barrier(&process->control);
	child_barrier(&process->control);
}

static void cgroup_add(void)
{
	file_write("/sys/fs/cgroup/cgroup.subtree_control", "+memory");
	CHECK(!mkdir(CGROUP, 0755));
}

static void cgroup_delete(void)
{
	if (access(CGROUP, F_OK))
		return;
	cgroup_kill(CGROUP);
	WAIT_UNTIL(!rmdir(CGROUP));
}

/* A send, a write and a read between processes that differ in some way */

#define LENGTH (CHUNK + LARGE + 3)

enum {
	SENT = 1,
	WRITTEN,
	READ
};

static void forbid_pins(void)
{
	const struct rlimit none = {};

	become_nobody();
	CHECK(!setrlimit(RLIMIT_MEMLOCK, &none));
}

static void become_private_user(void)
{
	/* That is the default only since Linux 5.16. */
	const struct rlimit usual = { 8 * MiB, 8 * MiB };

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &usual));
	CHECK(!setresgid(60021, 60021, 60021));
	CHECK(!setresuid(60021, 60021, 60021));
	CHECK(!prctl(PR_SET_DUMPABLE, 0));
}

/* Returns in the first process of the new namespaces. */
static void enter_container(void)
{
	struct child init;

	CHECK(!unshare(CLONE_NEWPID | CLONE_NEWNS));
	if (!child_fork(&init)) {
		child_reap(&init);
		child_exit();
	}
	CHECK_EQ(1, getpid());
	CHECK(!mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	CHECK(!mount("proc", "/proc", "proc", 0, NULL));
	CHECK(!mount("shm", "/dev/shm", "tmpfs", 0, NULL));
	become_nobody();
	CHECK(!unshare(CLONE_NEWUSER));
	CHECK(!prctl(PR_SET_DUMPABLE, 0));
}

typedef void (*prepare_t)(void);

FIXTURE(copy)
{
	struct process pair[SIDES];
};

FIXTURE_VARIANT(copy)
{
	enum fi_ep_type type;
	prepare_t prepare[SIDES];
	bool stopped[SIDES];
};

/* clang-format off */
FIXTURE_VARIANT_ADD(copy, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(copy, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(copy, target_cannot_pin)
	{ FI_EP_RDM, .prepare[THE_TARGET] = forbid_pins };
FIXTURE_VARIANT_ADD(copy, initiator_cannot_pin)
	{ FI_EP_RDM, .prepare[INITIATOR] = forbid_pins };
FIXTURE_VARIANT_ADD(copy, into_a_container)
	{ FI_EP_RDM, .prepare = { become_private_user, enter_container } };
FIXTURE_VARIANT_ADD(copy, out_of_a_container)
	{ FI_EP_MSG, .prepare = { enter_container, become_private_user } };
FIXTURE_VARIANT_ADD(copy, initiator_stopped)
	{ FI_EP_RDM, .stopped[INITIATOR] = true };
FIXTURE_VARIANT_ADD(copy, target_stopped)
	{ FI_EP_RDM, .stopped[THE_TARGET] = true };
/* clang-format on */

FIXTURE_SETUP(copy)
{
	if (!in_guest())
		SKIP(return, "changes users and namespaces");
	init_pair(self->pair, variant->type);
}

FIXTURE_TEARDOWN(copy)
{
}

/* The fence keeps the write and the read waiting until the send has matched. */
static void be_initiator(struct process *self, long long zero_copy)
{
	char *in = buffer_alloc(LENGTH + 1) + 1;
	struct rma_op write =
		WRITE_OP(pattern_alloc(LENGTH, WRITTEN), LENGTH, 5);
	struct node *node = &self->node;

	node_join(node, &self->link);
	child_barrier(&self->control);
	tagged_send(node, SENT, LENGTH);
	write.flags = FI_FENCE;
	rma_post(node, write, CTX(WRITTEN));
	rma_post(node, READ_OP(in, LENGTH, 5 + LENGTH), CTX(READ));
	step(self);

	cq_drain(node->tx_cq, 3);
	CHECK(pattern_matches(in, LENGTH, READ));
	CHECK_EQ(zero_copy, node_stat(node, "zero-copy-bytes"));
	expect_near(node);
	step(self);
}

/* What is sent and written lands in pages that have never been touched. */
static void be_target(struct process *self, long long zero_copy)
{
	struct node *node = &self->node;
	char *region = region_alloc(node, 5 + 2 * LENGTH);
	char *in = buffer_alloc(LENGTH + 7) + 7;

	pattern_fill(region + 5 + LENGTH, LENGTH, READ);
	node_join(node, &self->link);
	child_barrier(&self->control);
	post_trecv(node, in, LENGTH, SENT, in);
	step(self);

	CHECK_EQ(LENGTH, expect_done(node->rx_cq, in).len);
	WAIT_UNTIL(node_stat(node, "rma-served") == 2);
	CHECK(pattern_matches(in, LENGTH, SENT));
	CHECK(pattern_matches(region + 5, LENGTH, WRITTEN));
	CHECK_EQ(zero_copy, node_stat(node, "zero-copy-bytes"));
	CHECK_EQ(0, domain_stats(node).pinned_total);
	expect_near(node);
	step(self);
}

TEST_F(copy, send_write_and_read)
{
	bool pins = variant->prepare[INITIATOR] != forbid_pins;
	enum side first = variant->stopped[THE_TARGET] ? THE_TARGET : INITIATOR;
	struct process *pair = self->pair;

	for (enum side side = 0; side < SIDES; side++) {
		if (!fork_side(pair, side))
			continue;
		if (variant->prepare[side])
			variant->prepare[side]();
		(side == INITIATOR ? be_initiator : be_target)(
			&pair[side], pins ? 3 * LENGTH : 0);
		child_exit();
	}

	step(&pair[first]);
	if (variant->stopped[first])
		child_stop(&pair[first].control);
	step(&pair[!first]);
	step(&pair[!first]);
	child_resume(&pair[first].control);
	step(&pair[first]);
	for (enum side side = 0; side < SIDES; side++) {
		child_barrier(&pair[side].control);
		child_reap(&pair[side].control);
	}
}

/* One process leaves while the other cannot run. Each is initiator and target. */

#define QUEUED 1000
#define GATE 1

/* clang-format off */
FIXTURE(leave) {};
/* clang-format on */

FIXTURE_VARIANT(leave)
{
	enum fi_ep_type type;
	bool killed, frozen;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(leave, closed_while_stopped) { FI_EP_MSG, false, false };
FIXTURE_VARIANT_ADD(leave, closed_while_frozen) { FI_EP_RDM, false, true };
FIXTURE_VARIANT_ADD(leave, killed_while_stopped) { FI_EP_RDM, true, false };
FIXTURE_VARIANT_ADD(leave, killed_while_frozen) { FI_EP_MSG, true, true };
/* clang-format on */

FIXTURE_SETUP(leave)
{
	if (!in_guest())
		SKIP(return, "makes a cgroup");
	cgroup_add();
}

FIXTURE_TEARDOWN_PARENT(leave)
{
	cgroup_delete();
}

static void set_frozen(bool frozen)
{
	file_write(CGROUP "cgroup.freeze", "%d", frozen);
	WAIT_UNTIL(file_number(CGROUP "cgroup.events", "frozen ") == frozen);
}

/* Queues far more than can move in time, behind a send that must match first. */
static void be_stayer(struct process *self)
{
	char *buf = pattern_alloc(2 * CHUNK, 1);
	struct node *node = &self->node;
	int errors = 0;

	file_write(CGROUP "cgroup.procs", "0");
	region_open(node, buf, 2 * CHUNK, REMOTE_ACCESS, KEY);
	node_join(node, &self->link);
	tagged_send(node, GATE, LARGE);
	for (int i = 0; i < QUEUED; i++) {
		struct rma_op write = WRITE_OP(buf, 2 * CHUNK, 0);

		write.flags = i ? 0 : FI_FENCE;
		rma_post(node, write, buf);
	}
	step(self);

	for (int i = 0; i < 1 + QUEUED; i++)
		errors += !!cq_next(node->tx_cq).err;
	CHECK(errors > 0 && errors < QUEUED);
	CHECK(pattern_matches(buf, 2 * CHUNK, 1));
	expect_near(node);
}

/* The peer's module writes to both halves of the buffer until the close. */
static void be_leaver(struct process *self, bool killed)
{
	struct node *node = &self->node;
	char *buf = region_alloc(node, 4 * CHUNK);
	struct rma_op read = READ_OP(buf + 2 * CHUNK, 2 * CHUNK, 0);

	node_join(node, &self->link);
	child_barrier(&self->control);
	expect_tagged(node, GATE, LARGE);
	for (int i = 0; i < 8; i++)
		rma_post(node, read, buf);
	do {
		expect_done(node->tx_cq, buf);
		rma_post(node, read, buf);
	} while (!node_stat(node, "rma-served"));
	expect_near(node);
	child_barrier(&self->control);
	while (killed) {
		expect_done(node->tx_cq, buf);
		rma_post(node, read, buf);
	}

	node_close_ep(node);
	memset(buf, 0, 4 * CHUNK);
	step(self);
	CHECK(all_bytes_are(buf, 4 * CHUNK, 0));
}

TEST_F(leave, in_mid_transfer)
{
	struct process pair[SIDES], *leaver = &pair[0], *stayer = &pair[1];
	int64_t start;

	init_pair(pair, variant->type);
	if (fork_side(pair, 0)) {
		be_leaver(leaver, variant->killed);
		child_exit();
	}
	if (fork_side(pair, 1)) {
		be_stayer(stayer);
		child_exit();
	}
	child_barrier(&stayer->control);
	if (variant->frozen)
		set_frozen(true);
	else
		child_stop(&stayer->control);

	step(leaver);
	start = now_ms();
	if (variant->killed)
		child_kill(&leaver->control);
	else
		child_barrier(&leaver->control);
	EXPECT_GT(prompt_ms(), now_ms() - start);
	WAIT_UNTIL(fdinfo_sum(stayer->control.pid, "fidfd-failed"));

	set_frozen(false);
	child_resume(&stayer->control);
	child_barrier(&stayer->control);
	child_reap(&stayer->control);
	if (!variant->killed) {
		child_barrier(&leaver->control);
		child_reap(&leaver->control);
	}
}

/* Who pays. Only the target is in CGROUP. */

#define REGION (4 * CHUNK)
#define WRITES 16

/* clang-format off */
FIXTURE(cost) {};
/* clang-format on */

FIXTURE_SETUP(cost)
{
	if (!in_guest())
		SKIP(return, "makes a cgroup");
	cgroup_add();
}

FIXTURE_TEARDOWN_PARENT(cost)
{
	cgroup_delete();
}

static void serve_untouched_region(struct process *self)
{
	file_write(CGROUP "cgroup.procs", "0");
	region_alloc(&self->node, REGION);
	node_join(&self->node, &self->link);
	step(self);
	child_exit();
}

TEST_F(cost, the_target_pays_for_the_pages_that_a_copy_fills)
{
	struct process pair[SIDES], *target = &pair[THE_TARGET];
	struct node *node = &pair[INITIATOR].node;
	long long before;

	init_pair(pair, FI_EP_RDM);
	if (fork_side(pair, THE_TARGET))
		serve_untouched_region(target);
	node_join(node, &pair[INITIATOR].link);
	child_barrier(&target->control);
	child_stop(&target->control);

	before = file_number(CGROUP "memory.current", "");
	expect_rma(node, WRITE_OP(pattern_alloc(REGION, 1), REGION, 0));
	EXPECT_EQ(REGION, node_stat(node, "zero-copy-bytes"));
	expect_near(node);
	/* Each CPU charges a little in advance. */
	EXPECT_LE(REGION - MiB,
		  file_number(CGROUP "memory.current", "") - before);
	child_kill(&target->control);
}

/* A message from the parent starts the writes, and one to it follows them. */
static void write_when_triggered(struct process *self)
{
	struct fi_triggered_context contexts[WRITES + 1];
	struct node *node = &self->node;
	struct fid_cntr *cntr = node_add_cntr(node, FI_RECV | FI_WRITE);
	struct rma_op write = WRITE_OP(pattern_alloc(REGION, 1), REGION, 0);

	node_join(node, &self->link);
	expect_rma(node, write);
	write.flags = FI_TRIGGER;
	for (int i = 0; i <= WRITES; i++)
		contexts[i] = (struct fi_triggered_context){
			.event_type = FI_TRIGGER_THRESHOLD,
			.trigger.threshold = { cntr,
					       i < WRITES ? 2 : 2 + WRITES },
		};
	for (int i = 0; i < WRITES; i++)
		rma_post(node, write, &contexts[i]);

	node_join(node, &self->control);
	post_recv(node, NULL, 0, CTX(1));
	CHECK_EQ(0, send_flags(node, NULL, 0, &contexts[WRITES], FI_TRIGGER));
	step(self);
	child_exit();
}

/* The best of several tries, since a busy machine only makes it longer. */
static long long chunk_copy_ns(void)
{
	char *from = pattern_alloc(CHUNK, 1), *to = pattern_alloc(CHUNK, 2);
	long long best = LLONG_MAX;
	struct timespec start, end;

	for (int i = 0; i < 8; i++) {
		long long ns;

		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
		memcpy(to, from, CHUNK);
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
		ns = (end.tv_sec - start.tv_sec) * 1000000000LL + end.tv_nsec -
		     start.tv_nsec;
		if (ns < best)
			best = ns;
	}
	return best;
}

static long long worker_ns(struct process *process)
{
	return fdinfo_sum(process->control.pid, "fidfd-worker-ns");
}

/* With both owners stopped, only workers can copy. */
TEST_F(cost, the_target_is_charged_the_time_of_the_copy)
{
	struct process pair[SIDES], *initiator = &pair[INITIATOR];
	struct process *target = &pair[THE_TARGET];
	long long copying = WRITES * REGION / CHUNK * chunk_copy_ns();
	long long charged;
	struct node starter;

	init_pair(pair, FI_EP_RDM);
	if (fork_side(pair, THE_TARGET))
		serve_untouched_region(target);
	if (fork_side(pair, INITIATOR))
		write_when_triggered(initiator);
	near_init(&starter, FI_EP_RDM, CAPS, test_env("ADDR"));
	node_join(&starter, &initiator->control);
	for (enum side side = 0; side < SIDES; side++) {
		child_barrier(&pair[side].control);
		child_stop(&pair[side].control);
	}

	charged = -worker_ns(target);
	post_recv(&starter, NULL, 0, CTX(1));
	post_send(&starter, NULL, 0, CTX(2));
	expect_done(starter.rx_cq, CTX(1));
	charged += worker_ns(target);
	TH_LOG("charged %lld us; memcpy() takes %lld", charged / 1000,
	       copying / 1000);
	EXPECT_LT(copying / 4, charged);
	EXPECT_EQ((1 + WRITES) * REGION,
		  fdinfo_sum(target->control.pid, "fidfd-zero-copy-bytes"));
	EXPECT_EQ(0, fdinfo_sum(initiator->control.pid, "fidfd-device-bytes"));
	for (enum side side = 0; side < SIDES; side++)
		child_kill(&pair[side].control);
}

/* Small messages, which are copied through the sender's frames */

#define MOST_FRAME_BYTES (512 * KiB)
#define BLOCK (16 * KiB)
#define BLOCKS 200

/* One counter releases all of the sends, faster than the peer can read them. */
TEST(frames_in_flight_are_bounded_and_idle_ones_are_freed)
{
	struct fi_triggered_context contexts[BLOCKS];
	char *out = pattern_alloc(BLOCK, 1);
	long long most = 0;
	struct fid_cntr *cntr;
	struct node from, to;

	near_init(&from, FI_EP_MSG, CAPS, test_env("ADDR"));
	near_init(&to, FI_EP_MSG, CAPS, test_env("ADDR"));
	cntr = node_add_cntr(&from, FI_RECV);
	node_pair(&to, &from);
	for (int i = 0; i < BLOCKS; i++) {
		contexts[i] = (struct fi_triggered_context){
			.event_type = FI_TRIGGER_THRESHOLD,
			.trigger.threshold = { cntr, 1 },
		};
		ASSERT_EQ(0, tsend_flags(&from, out, BLOCK, 1, &contexts[i],
					 FI_TRIGGER | FI_COMPLETION));
	}
	ASSERT_EQ(0, fi_cntr_add(cntr, 1));
	for (int i = 0; i < BLOCKS; i++) {
		long long bytes = node_stat(&from, "buffer-bytes");

		most = MAX(most, bytes);
		expect_tagged(&to, 1, BLOCK);
	}
	cq_drain(from.tx_cq, BLOCKS);
	expect_near(&from);
	TH_LOG("at most %lld KiB of frames", most / KiB);
	EXPECT_LT(0, most);
	EXPECT_GE(MOST_FRAME_BYTES, most);
	WAIT_UNTIL(!node_stat(&from, "buffer-bytes") &&
		   !node_stat(&to, "buffer-bytes"));
}

TEST_HARNESS_MAIN

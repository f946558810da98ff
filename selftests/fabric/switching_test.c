// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Two processes exchange seeded traffic, while each switches at random among the
 * ways to wait for its CQ, and at times walks away from it.
 */
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/epoll.h>

#include <rdma/fi_tagged.h>

#include "pair.h"
#include "region.h"
#include "tagged.h"

#define MAX_OPS 6 /* of one side in one round */
#define SLOT (48 * KiB)
#define SPIN_US 2000

enum kind {
	SEND,
	SEND_DELIVERED,
	INJECT,
	WRITE,
	READ,
	KINDS
};

/* From LEVEL on they sleep, so they are used only if an entry is sure to come. */
enum way {
	SPIN,
	PEEK,
	EPOLL_SPIN,
	LEVEL,
	EDGE,
	SREAD,
	POLL,
	WAYS
};

/* What one side does in a round. Both sides know both plans. */
struct plan {
	int count;
	struct op {
		enum kind kind;
		size_t len;
		uint64_t seed;
		bool pending; /* it still owes this process a completion */
	} ops[MAX_OPS];
};

/*
 * Operation i uses slot i of @local at its origin, and of @remote at its target.
 * @epolls are level- and edge-triggered, and -1 while they are closed.
 */
struct side {
	struct node *node;
	struct child child;
	uint64_t dice;
	struct plan mine, theirs;
	int posted;
	char *local, *remote;
	int fd, epolls[2];
};

static bool is_message(const struct op *op)
{
	return op->kind <= INJECT;
}

static bool one_in(struct side *side, int odds)
{
	return !random_below(&side->dice, odds);
}

static void draw_plan(struct plan *plan, uint64_t *dice)
{
	static const size_t bounds[] = { 64, 64, 4 * KiB, SLOT };

	plan->count = random_below(dice, MAX_OPS + 1);
	for (struct op *op = plan->ops; op < plan->ops + plan->count; op++) {
		*op = (struct op){ .kind = random_below(dice, KINDS) };
		op->len =
			bounds[random_below(dice, op->kind == INJECT ? 3 : 4)];
		op->len = 1 + random_below(dice, op->len);
		op->seed = random_next(dice);
	}
}

static int pending(const struct plan *plan)
{
	int count = 0;

	for (int i = 0; i < plan->count; i++)
		count += plan->ops[i].pending;
	return count;
}

/* A buffer that is to be written must not match, however short it is. */
static void prepare(char *buf, const struct op *op, bool source)
{
	pattern_fill(buf, op->len, op->seed);
	if (source)
		return;
	buf[op->len - 1] ^= 0xff;
	memset(buf, 0, op->len - 1);
}

static void prepare_target(struct side *side)
{
	for (int i = 0; i < side->theirs.count; i++) {
		struct op *op = &side->theirs.ops[i];
		char *buf = side->remote + i * SLOT;

		prepare(buf, op, op->kind == READ);
		op->pending = is_message(op);
		if (op->pending)
			CHECK_EQ(0, fi_trecv(side->node->ep, buf, op->len, NULL,
					     FI_ADDR_UNSPEC, i, 0, op));
	}
}

static void post_next(struct side *side)
{
	int i = side->posted++;
	struct op *op = &side->mine.ops[i];
	char *buf = side->local + i * SLOT;
	struct rma_op rma = WRITE_OP(buf, op->len, i * SLOT);
	struct node *node = side->node;

	prepare(buf, op, op->kind != READ);
	op->pending = op->kind != INJECT;
	if (op->kind == INJECT) {
		CHECK_EQ(0, fi_tinject(node->ep, buf, op->len, node->peer, i));
	} else if (is_message(op)) {
		CHECK_EQ(0,
			 tsend_flags(node, buf, op->len, i, op,
				     op->kind == SEND ? 0 :
							FI_DELIVERY_COMPLETE));
	} else {
		rma.kind = op->kind == READ ? RMA_READ : RMA_WRITE;
		rma.flags = op->kind == READ ? 0 : FI_DELIVERY_COMPLETE;
		rma_post(node, rma, op);
	}
}

static bool arrived(const char *slots, const struct plan *plan)
{
	for (int i = 0; i < plan->count; i++)
		if (!pattern_matches(slots + i * SLOT, plan->ops[i].len,
				     plan->ops[i].seed))
			return false;
	return true;
}

/* Takes what fi_cq_read() or fi_cq_sread() gave. False if that was nothing. */
static bool account(const struct fi_cq_tagged_entry *entry, ssize_t ret)
{
	struct op *op = entry->op_context;

	if (ret == -FI_EAGAIN)
		return false;
	CHECK_EQ(1, ret);
	CHECK(op->pending);
	if (entry->flags & FI_RECV)
		CHECK_EQ(op->len, entry->len);
	op->pending = false;
	return true;
}

static bool take(struct side *side)
{
	struct fi_cq_tagged_entry entry = {};

	return account(&entry, fi_cq_read(side->node->rx_cq, &entry, 1));
}

static bool epoll_reports(struct side *side, bool edge, int ms)
{
	struct epoll_event event = { .events = EPOLLIN | (edge ? EPOLLET : 0) };
	int *epoll = &side->epolls[edge], ready;

	if (*epoll < 0) {
		*epoll = epoll_create1(0);
		CHECK(!epoll_ctl(*epoll, EPOLL_CTL_ADD, side->fd, &event));
	}
	ready = epoll_wait(*epoll, &event, 1, ms);
	CHECK(ready >= 0);
	return ready;
}

/* Leaves nobody on the CQ's waitqueue. */
static void close_epolls(struct side *side)
{
	for (int i = 0; i < 2; i++) {
		if (side->epolls[i] >= 0)
			close(side->epolls[i]);
		side->epolls[i] = -1;
	}
}

static bool spin_once(struct side *side, enum way way)
{
	struct fi_cq_tagged_entry entry;

	if (way == SPIN)
		return take(side);
	if (way == EPOLL_SPIN && !epoll_reports(side, false, 0))
		return false;
	if (way == PEEK) {
		if (fi_cq_read(side->node->rx_cq, &entry, 0) == -FI_EAGAIN)
			return false;
		CHECK_EQ(POLLIN, poll_fd(side->fd, POLLIN, 0));
	}
	CHECK(take(side));
	return true;
}

static void spin(struct side *side, enum way way)
{
	int64_t end = now_us() + random_below(&side->dice, SPIN_US);

	if (one_in(side, 2))
		close_epolls(side);
	while (!spin_once(side, way) && now_us() < end)
		sched_yield();
}

static void sleep_for_entry(struct side *side, enum way way)
{
	struct fi_cq_tagged_entry entry = {};

	if (way == SREAD) {
		CHECK(account(&entry, fi_cq_sread(side->node->rx_cq, &entry, 1,
						  NULL, patience_ms())));
		return;
	}
	/* An edge is promised only for what comes after an empty read. */
	if (way == EDGE && take(side))
		return;
	if (way == POLL)
		CHECK_EQ(POLLIN, poll_fd(side->fd, POLLIN, patience_ms()));
	else
		CHECK(epoll_reports(side, way == EDGE, patience_ms()));
	CHECK(take(side));
}

/* Without a call of ours, the other side's operations end and its data lands. */
static void stay_away(struct side *side)
{
	char token;

	if (!poll_fd(side->child.fd, POLLIN, patience_ms()))
		FAIL("the other side did not finish while this one was away");
	child_recv(&side->child, &token, 1);
	WAIT_UNTIL(arrived(side->remote, &side->theirs));
}

/* Only one side may walk away with entries to come, or each would await the other. */
static void play_round(struct side *side, bool may_leave)
{
	int64_t deadline = now_ms() + 2 * patience_ms();
	bool left = false;

	side->posted = 0;
	prepare_target(side);
	child_barrier(&side->child);
	for (;;) {
		bool all_posted = side->posted == side->mine.count;
		enum way way = random_below(&side->dice, WAYS);

		if (all_posted && !pending(&side->mine) &&
		    !pending(&side->theirs))
			break;
		CHECK(now_ms() < deadline);
		if (!all_posted && one_in(side, 2)) {
			post_next(side);
		} else if (all_posted && may_leave && !left &&
			   one_in(side, 3)) {
			stay_away(side);
			left = true;
		} else if (way >= LEVEL &&
			   (all_posted || pending(&side->mine))) {
			sleep_for_entry(side, way);
		} else {
			spin(side, way % LEVEL);
		}
	}
	CHECK(arrived(side->local, &side->mine));

	/* The other side's RMA may still be under way, and makes no entry. */
	if (one_in(side, 2))
		spin(side, SPIN);
	if (one_in(side, 2))
		CHECK(!poll_fd(side->fd, POLLIN, 0));
	child_send(&side->child, "", 1);
	if (!left)
		stay_away(side);
}

TAGGED_FIXTURE(switching, FI_RMA);

TEST_F(switching, readers_lose_nothing)
{
	unsigned long rounds = test_size("switches", scaled(100));
	struct side side = { .node = &self->a, .epolls = { -1, -1 } };
	bool second = child_fork(&side.child);
	uint64_t script = random_seed();

	side.dice = ~script + second;
	side.node->one_cq = true;
	side.local = buffer_alloc(MAX_OPS * SLOT);
	side.remote = region_alloc(side.node, MAX_OPS * SLOT);
	node_join(side.node, &side.child);
	side.fd = fd_of(&side.node->rx_cq->fid);

	while (rounds--) {
		draw_plan(second ? &side.theirs : &side.mine, &script);
		draw_plan(second ? &side.mine : &side.theirs, &script);
		play_round(&side, random_below(&script, 2) == second);
	}
	expect_no_completion(side.node->rx_cq);
	child_barrier(&side.child);
	if (second)
		child_exit();
	child_reap(&side.child);
	close_epolls(&side);
	regions_close();
}

TEST_HARNESS_MAIN

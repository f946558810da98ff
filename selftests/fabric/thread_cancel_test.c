// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* pthread_cancel() ends every blocking call, and no other call halfway. */
#include <sys/epoll.h>

#include "harness.h"
#include "source.h"

#define FOR_EVER (-1)

static const enum fi_wait_obj wait_objs[] = {
	FI_WAIT_NONE,	    FI_WAIT_UNSPEC, FI_WAIT_SET,    FI_WAIT_FD,
	FI_WAIT_MUTEX_COND, FI_WAIT_YIELD,  FI_WAIT_POLLFD,
};

struct waiter;
typedef void blocking_call(struct waiter *waiter);

struct waiter {
	struct source source;
	struct fid_wait *set;
	blocking_call *call;
	int timeout;
};

static void call_cq_sread(struct waiter *waiter)
{
	void *context;

	fi_cq_sread(waiter->source.cq, &context, 1, NULL, waiter->timeout);
}

static void call_cq_sreadfrom(struct waiter *waiter)
{
	fi_addr_t from;
	void *context;

	fi_cq_sreadfrom(waiter->source.cq, &context, 1, &from, NULL,
			waiter->timeout);
}

static void call_eq_sread(struct waiter *waiter)
{
	struct fi_eq_entry entry;
	uint32_t type;

	fi_eq_sread(waiter->source.eq, &type, &entry, sizeof(entry),
		    waiter->timeout, 0);
}

static void call_cntr_wait(struct waiter *waiter)
{
	fi_cntr_wait(waiter->source.cntr, waiter->source.taken + 1,
		     waiter->timeout);
}

static void call_wait(struct waiter *waiter)
{
	fi_wait(waiter->set, waiter->timeout);
}

static _Noreturn int call_again_and_again(void *arg)
{
	struct waiter *waiter = arg;

	for (;;)
		waiter->call(waiter);
}

static int call_once_cancelled(void *arg)
{
	struct waiter *waiter = arg;

	pthread_cancel(pthread_self());
	waiter->call(waiter);
	return 0;
}

static void check_cancelled(struct blocked *blocked)
{
	void *result;

	WAIT_UNTIL(!pthread_tryjoin_np(blocked->thread, &result));
	CHECK(result == PTHREAD_CANCELED);
}

static void cancel_loop(struct waiter *waiter, int timeout)
{
	struct blocked blocked;

	waiter->timeout = timeout;
	blocked_start(&blocked, call_again_and_again, waiter,
		      timeout != FOR_EVER);
	sleep_ms(5);
	CHECK_EQ(0, pthread_cancel(blocked.thread));
	check_cancelled(&blocked);
	CHECK_EQ(0,
		 fdinfo_value(0, fd_of(waiter->source.fid), "fidfd-waiters"));
}

FIXTURE(blocking)
{
	struct node node;
	struct waiter waiter;
};

FIXTURE_VARIANT(blocking)
{
	enum fi_fidfd_ready_kind kind;
	blocking_call *call;
	uint64_t set_flags;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(blocking, cq_sread) { FI_FIDFD_READY_CQ, call_cq_sread, 0 };
FIXTURE_VARIANT_ADD(blocking, cq_sreadfrom) { FI_FIDFD_READY_CQ, call_cq_sreadfrom, 0 };
FIXTURE_VARIANT_ADD(blocking, eq_sread) { FI_FIDFD_READY_EQ, call_eq_sread, 0 };
FIXTURE_VARIANT_ADD(blocking, cntr_wait) { FI_FIDFD_READY_CNTR, call_cntr_wait, 0 };
FIXTURE_VARIANT_ADD(blocking, wait) { FI_FIDFD_READY_EQ, call_wait, 0 };
FIXTURE_VARIANT_ADD(blocking, foreign_wait) { FI_FIDFD_READY_EQ, call_wait, FI_FIDFD_WAIT_FOREIGN };
/* clang-format on */

FIXTURE_SETUP(blocking)
{
	node_init(&self->node, FI_EP_RDM, FI_MSG);
	node_open(&self->node);
	self->waiter.call = variant->call;
}

FIXTURE_TEARDOWN(blocking)
{
	node_close(&self->node);
}

/* For fi_wait(), @wait_obj is the set's. False if a set cannot have it. */
static bool waiter_open(struct waiter *waiter, struct node *node,
			enum fi_fidfd_ready_kind kind, uint64_t set_flags,
			enum fi_wait_obj wait_obj)
{
	struct fi_wait_attr attr = { FI_WAIT_FD, set_flags };

	if (waiter->call == call_wait) {
		if (wait_obj == FI_WAIT_NONE || wait_obj == FI_WAIT_SET)
			return false;
		attr.wait_obj = wait_obj;
		wait_obj = FI_WAIT_SET;
	}
	CHECK_EQ(0, fi_wait_open(node->fabric, &attr, &waiter->set));
	source_open(&waiter->source, node, kind, wait_obj, waiter->set);
	return true;
}

static void waiter_close(struct waiter *waiter)
{
	source_close(&waiter->source);
	CHECK_EQ(0, fi_close(&waiter->set->fid));
}

TEST_F(blocking, is_cancelled_asleep_or_looping_and_takes_nothing)
{
	struct waiter *waiter = &self->waiter;
	struct blocked blocked;

	for (size_t i = 0; i < ARRAY_SIZE(wait_objs); i++) {
		if (!waiter_open(waiter, &self->node, variant->kind,
				 variant->set_flags, wait_objs[i]))
			continue;
		TRACED(cancel_loop(waiter, FOR_EVER));
		TRACED(cancel_loop(waiter, 1));
		TRACED(cancel_loop(waiter, 0));

		/* A call that need not sleep is a cancellation point too. */
		source_fill(&waiter->source);
		blocked_start(&blocked, call_once_cancelled, waiter, true);
		TRACED(check_cancelled(&blocked));
		ASSERT_TRUE(source_take(&waiter->source));
		waiter_close(waiter);
	}
}

static _Noreturn int count_events(void *arg)
{
	struct source *source = arg;

	for (;;)
		source->taken += source_await(source, FOR_EVER);
}

TEST(cancelling_as_an_entry_arrives_loses_none)
{
	static const enum fi_fidfd_ready_kind kinds[] = { FI_FIDFD_READY_EQ,
							  FI_FIDFD_READY_CQ };
	struct blocked blocked;
	struct source source;
	struct node node;

	node_init(&node, FI_EP_RDM, FI_MSG);
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		source_open(&source, &node, kinds[i], FI_WAIT_FD, NULL);
		for (uint64_t sent = 1; sent <= scaled(40); sent++) {
			blocked_start(&blocked, count_events, &source, false);
			source_raise(&source);
			ASSERT_EQ(0, pthread_cancel(blocked.thread));
			check_cancelled(&blocked);
			if (source.taken < sent)
				source.taken +=
					source_await(&source, patience_ms());
			ASSERT_EQ(sent, source.taken);
		}
		source_close(&source);
	}
}

static int disabled_wait(void *cntr)
{
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	return fi_cntr_wait(cntr, 1, FOR_EVER);
}

TEST(thread_that_disabled_cancellation_waits_on)
{
	struct blocked blocked;
	struct source source;
	struct node node;

	node_init(&node, FI_EP_RDM, FI_MSG);
	source_open(&source, &node, FI_FIDFD_READY_CNTR, FI_WAIT_FD, NULL);
	blocked_start(&blocked, disabled_wait, source.cntr, false);
	ASSERT_EQ(0, pthread_cancel(blocked.thread));
	ASSERT_EQ(0, fi_cntr_add(source.cntr, 1));
	ASSERT_EQ(0, blocked_result(&blocked));
}

/* Steps that reach cancellation points of libc, and have none of their own. */

struct steps {
	struct node node;
	void (*run)(struct node *node);
	bool finished;
};

static int run_cancelled(void *arg)
{
	struct steps *steps = arg;

	pthread_cancel(pthread_self());
	steps->run(&steps->node);
	steps->finished = true;
	pthread_testcancel();
	return 0;
}

/* The request outlives the steps, and is acted on after them. */
static void check_uninterrupted(void (*run)(struct node *node))
{
	struct steps steps = { .run = run };
	struct blocked blocked;
	int fds = count_fds(0);

	node_init(&steps.node, FI_EP_MSG, FI_MSG);
	/* Reading the counters would be a cancellation point of our own. */
	steps.node.transport = BY_EITHER;
	blocked_start(&blocked, run_cancelled, &steps, true);
	check_cancelled(&blocked);
	CHECK(steps.finished);
	node_close(&steps.node);
	CHECK_EQ(fds, count_fds(0));
}

static void open_and_close(struct node *node)
{
	node->tx_attr.wait_obj = FI_WAIT_MUTEX_COND;
	node_enable(node);
	node_close(node);
}

TEST(opening_and_closing_are_not_interrupted)
{
	check_uninterrupted(open_and_close);
}

static void connect_to_self(struct node *node)
{
	struct fi_eq_cm_entry entry;
	union name name;
	uint32_t type;
	ssize_t ret;

	/* Without a device's name, the request's is read under a lock. */
	node_open(node);
	if (has_device())
		node->info->domain_attr->name[0] = '\0';
	name = node_listen(node);
	node_connect(node, &name);
	do {
		ret = fi_eq_read(node->eq, &type, &entry, sizeof(entry), 0);
	} while (ret == -FI_EAGAIN);
	CHECK_EQ(sizeof(entry), ret);
	CHECK_EQ(0, fi_reject(node->pep, entry.info->handle, NULL, 0));
	fi_freeinfo(entry.info);
}

TEST(connecting_is_not_interrupted)
{
	check_uninterrupted(connect_to_self);
}

static int check_with_cancellation_point(void *context)
{
	pthread_testcancel();
	return 0;
}

static void look_at_foreign_set(struct node *node)
{
	struct fi_wait_attr attr = { FI_WAIT_FD, FI_FIDFD_WAIT_FOREIGN };
	struct fi_fidfd_ready ready;
	struct fid_wait *set;
	struct fid *fid;

	node_open(node);
	CHECK_EQ(0, fi_wait_open(node->fabric, &attr, &set));
	fid = &set->fid;
	CHECK_EQ(0, fi_fidfd_wait_add_fd(set, fd_of(&node->eq->fid), EPOLLIN,
					 check_with_cancellation_point, NULL));
	CHECK_EQ(0, fi_trywait(node->fabric, &fid, 1));
	CHECK_EQ(0, fi_fidfd_wait_ready(set, &ready, 1));
	CHECK_EQ(0, fi_close(fid));
}

TEST(looking_at_a_wait_set_is_not_interrupted)
{
	check_uninterrupted(look_at_foreign_set);
}

TEST_HARNESS_MAIN

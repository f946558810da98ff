// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Deferred work: FI_QUEUE_WORK, FI_CANCEL_WORK and FI_FLUSH_WORK. */
#include <rdma/fi_trigger.h>

#include "pair.h"
#include "source.h"
#include "tagged.h"

#define MAX_TRIGGERS 65536 /* for each counter, as fi_fidfd(7) says */
#define THREADS 3
#define TAG 9

struct job {
	struct fi_deferred_work work;
	struct fi_op_cntr cntr;
	struct fi_op_msg msg;
	struct fi_op_tagged tagged;
	struct iovec iov;
};

static struct job *new_job(enum fi_op_type type, struct fid_cntr *trigger,
			   uint64_t threshold)
{
	struct job *job = calloc(1, sizeof(*job));

	CHECK(job);
	job->work.op_type = type;
	job->work.triggering_cntr = trigger;
	job->work.threshold = threshold;
	return job;
}

static struct job *add_job(struct fid_cntr *trigger, uint64_t threshold,
			   struct fid_cntr *target, uint64_t value)
{
	struct job *job = new_job(FI_OP_CNTR_ADD, trigger, threshold);

	job->cntr = (struct fi_op_cntr){ target, value };
	job->work.op.cntr = &job->cntr;
	return job;
}

static int control(struct node *node, int command, struct job *job)
{
	return fi_control(&node->domain->fid, command, job ? &job->work : NULL);
}

#define queue(node, job) CHECK_EQ(0, control(node, FI_QUEUE_WORK, job))

static void expect_value(struct fid_cntr *cntr, uint64_t value)
{
	CHECK_EQ(0, fi_cntr_wait(cntr, value, patience_ms()));
	CHECK_EQ(-FI_ETIMEDOUT, fi_cntr_wait(cntr, value + 1, quiet_ms()));
}

/* The counters are never bound: the node only owns them. */
FIXTURE(counters)
{
	struct node node;
	struct fid_cntr *gate, *other, *result;
};

FIXTURE_SETUP(counters)
{
	node_init(&self->node, FI_EP_RDM, FI_MSG | FI_TRIGGER);
	self->gate = node_add_cntr(&self->node, 0);
	self->other = node_add_cntr(&self->node, 0);
	self->result = node_add_cntr(&self->node, 0);
}

FIXTURE_TEARDOWN(counters)
{
	node_close(&self->node);
}

TEST_F(counters, updates_run_in_threshold_order_and_errors_count)
{
	struct job *set = add_job(self->gate, 2, self->result, 50);

	set->work.op_type = FI_OP_CNTR_SET;
	queue(&self->node, add_job(self->gate, 3, self->result, 4));
	queue(&self->node, set);
	queue(&self->node, add_job(self->gate, 2, self->result, 100));
	queue(&self->node, add_job(self->gate, 0, self->result, 1));
	ASSERT_EQ(0, fi_cntr_add(self->gate, 1));
	TRACED(expect_value(self->result, 1));
	ASSERT_EQ(0, fi_cntr_adderr(self->gate, 2));
	TRACED(expect_value(self->result, 154));
}

/* A frame of the kernel's stack for each link would overflow it many times. */
TEST_F(counters, a_long_chain_runs_to_its_end)
{
	uint64_t length = scaled(20000);

	for (uint64_t link = 1; link <= length; link++) {
		queue(&self->node, add_job(self->gate, link, self->other, 1));
		queue(&self->node, add_job(self->other, link, self->gate, 1));
	}
	ASSERT_EQ(0, fi_cntr_add(self->gate, 1));
	TRACED(expect_value(self->gate, length + 1));
	TRACED(expect_value(self->other, length));
}

TEST_F(counters, cancel_removes_one_request)
{
	struct job *doomed = add_job(self->gate, 1, self->result, 10);
	struct job *spared = add_job(self->gate, 1, self->result, 1);

	queue(&self->node, doomed);
	queue(&self->node, spared);
	EXPECT_EQ(0, control(&self->node, FI_CANCEL_WORK, doomed));
	EXPECT_EQ(-FI_ENOENT, control(&self->node, FI_CANCEL_WORK, doomed));
	ASSERT_EQ(0, fi_cntr_add(self->gate, 1));
	TRACED(expect_value(self->result, 1));
	EXPECT_EQ(-FI_ENOENT, control(&self->node, FI_CANCEL_WORK, spared));
}

TEST_F(counters, flush_removes_one_counters_requests_or_all)
{
	struct job *first = add_job(self->gate, 1, self->result, 10);

	queue(&self->node, first);
	queue(&self->node, add_job(self->gate, 2, self->result, 20));
	queue(&self->node, add_job(self->other, 1, self->result, 1));
	queue(&self->node, add_job(self->other, 2, self->result, 40));
	ASSERT_EQ(0, control(&self->node, FI_FLUSH_WORK, first));
	ASSERT_EQ(0, fi_cntr_add(self->gate, 2));
	ASSERT_EQ(0, fi_cntr_add(self->other, 1));
	TRACED(expect_value(self->result, 1));

	queue(&self->node, add_job(self->gate, 3, self->result, 80));
	ASSERT_EQ(0, control(&self->node, FI_FLUSH_WORK, NULL));
	ASSERT_EQ(0, fi_cntr_add(self->gate, 1));
	ASSERT_EQ(0, fi_cntr_add(self->other, 1));
	TRACED(expect_value(self->result, 1));
}

TEST_F(counters, waiting_work_keeps_its_counters_busy)
{
	queue(&self->node, add_job(self->gate, 1, self->result, 1));
	EXPECT_EQ(-FI_EBUSY, fi_close(&self->gate->fid));
	EXPECT_EQ(-FI_EBUSY, fi_close(&self->result->fid));
	ASSERT_EQ(0, fi_cntr_add(self->gate, 1));
	TRACED(expect_value(self->result, 1));
}

TEST_F(counters, one_counter_takes_a_limited_number)
{
	struct job *job = add_job(self->gate, 1, self->result, 1);
	int count = scaled(MAX_TRIGGERS);

	for (int i = 0; i < count; i++)
		queue(&self->node, add_job(self->gate, 1, self->result, 1));
	if (count == MAX_TRIGGERS)
		CHECK_EQ(-FI_ENOSPC, control(&self->node, FI_QUEUE_WORK, job));
	ASSERT_EQ(0, fi_cntr_add(self->gate, 1));
	TRACED(expect_value(self->result, count));
	queue(&self->node, job);
	TRACED(expect_value(self->result, count + 1));
}

TEST_F(counters, bad_requests_are_refused)
{
	struct job *job = add_job(self->gate, 0, self->result, 1);
	struct node *node = &self->node;

	job->work.completion_cntr = self->other;
	EXPECT_EQ(-FI_EINVAL, control(node, FI_QUEUE_WORK, job));
	EXPECT_EQ(-FI_EINVAL, control(node, FI_QUEUE_WORK, NULL));
	EXPECT_EQ(-FI_EINVAL, control(node, FI_QUEUE_WORK,
				      add_job(NULL, 0, self->result, 1)));
	EXPECT_EQ(-FI_EINVAL, control(node, FI_QUEUE_WORK,
				      add_job(self->gate, 0, NULL, 1)));
	job = add_job(self->gate, 0, self->result, 1);
	job->work.op_type = FI_OP_CNTR_ADD + 77;
	EXPECT_EQ(-FI_ENOSYS, control(node, FI_QUEUE_WORK, job));
	TRACED(expect_value(self->result, 0));
}

static int count_up(void *gate)
{
	for (unsigned long i = 0; i < scaled(1000); i++)
		CHECK_EQ(0, fi_cntr_add(gate, 1));
	return 0;
}

TEST_F(counters, work_that_races_with_updates_runs_once)
{
	uint64_t total = THREADS * scaled(1000);
	struct blocked threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		blocked_start(&threads[i], count_up, self->gate, true);
	for (uint64_t i = 0; i < total; i++) {
		uint64_t soon = fi_cntr_read(self->gate) + i % 4;

		queue(&self->node,
		      add_job(self->gate, soon < total ? soon : total,
			      self->result, 1));
	}
	for (int i = 0; i < THREADS; i++)
		blocked_result(&threads[i]);
	TRACED(expect_value(self->result, total));
}

/* Its context is the job itself. */
static struct job *transfer_job(struct node *node, enum fi_op_type type,
				struct iovec iov, struct fid_cntr *trigger,
				struct fid_cntr *done, uint64_t flags)
{
	struct job *job = new_job(type, trigger, 1);

	job->iov = iov;
	job->work.completion_cntr = done;
	job->msg = (struct fi_op_msg){
		node->ep, { &job->iov, NULL, 1, node->peer, job, 0 }, flags
	};
	job->tagged = (struct fi_op_tagged){
		node->ep,
		{ &job->iov, NULL, 1, node->peer, TAG, 0, job, 0 },
		flags,
	};
	if (type == FI_OP_SEND || type == FI_OP_RECV)
		job->work.op.msg = &job->msg;
	else
		job->work.op.tagged = &job->tagged;
	return job;
}

struct gated {
	struct fid_cntr *gate, *done, *bound;
};

static struct gated pair_gated(struct node *a, struct node *b)
{
	struct gated gated = {
		.gate = node_add_cntr(a, FI_READ),
		.done = node_add_cntr(a, FI_WRITE),
		.bound = node_add_cntr(a, FI_SEND | FI_RECV),
	};

	node_pair(a, b);
	return gated;
}

TAGGED_FIXTURE(transfers, FI_TRIGGER);

TEST_F(transfers, only_the_completion_counter_moves)
{
	static const enum fi_op_type types[] = { FI_OP_SEND, FI_OP_TSEND,
						 FI_OP_RECV, FI_OP_TRECV };
	struct node *a = &self->a, *b = &self->b;
	struct gated at = pair_gated(a, b);
	char *buf[ARRAY_SIZE(types)], in[LARGE];

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		buf[i] = buffer_alloc(LARGE);
		queue(a,
		      transfer_job(a, types[i], (struct iovec){ buf[i], LARGE },
				   at.gate, at.done, 0));
	}
	pattern_fill(buf[0], LARGE, 1);
	pattern_fill(buf[1], LARGE, TAG);
	post_recv(b, in, LARGE, CTX(1));
	post_send(b, pattern_alloc(SMALL, 2), SMALL, CTX(2));
	tagged_send(b, TAG, LARGE);
	TRACED(expect_value(at.done, 0));

	ASSERT_EQ(0, fi_cntr_add(at.gate, 1));
	expect_done(b->rx_cq, CTX(1));
	expect_tagged(b, TAG, LARGE);
	TRACED(expect_value(at.done, 4));
	EXPECT_TRUE(pattern_matches(in, LARGE, 1));
	EXPECT_TRUE(pattern_matches(buf[2], SMALL, 2));
	EXPECT_TRUE(pattern_matches(buf[3], LARGE, TAG));
	EXPECT_EQ(0, fi_cntr_read(at.bound));
	expect_no_completion(a->tx_cq);
	expect_no_completion(a->rx_cq);
}

TEST_F(transfers, fi_completion_reports_at_the_endpoint_too)
{
	struct iovec out = { pattern_alloc(SMALL, TAG), SMALL };
	struct gated at = pair_gated(&self->a, &self->b);
	struct job *job = transfer_job(&self->a, FI_OP_TSEND, out, at.gate,
				       at.done, FI_COMPLETION);

	queue(&self->a, job);
	ASSERT_EQ(0, fi_cntr_adderr(at.gate, 1));
	expect_tagged(&self->b, TAG, SMALL);
	expect_done(self->a.tx_cq, job);
	TRACED(expect_value(at.done, 1));
	TRACED(expect_value(at.bound, 1));
}

TEST_F(transfers, a_failure_counts_as_an_error)
{
	struct gated at = pair_gated(&self->a, &self->b);
	char in[SMALL - 1];

	ASSERT_EQ(0, fi_cntr_add(at.gate, 1));
	queue(&self->a, transfer_job(&self->a, FI_OP_TRECV,
				     (struct iovec){ in, sizeof(in) }, at.gate,
				     at.done, 0));
	tagged_send(&self->b, TAG, SMALL);
	WAIT_UNTIL(fi_cntr_readerr(at.done) == 1);
	EXPECT_EQ(0, fi_cntr_read(at.done));
}

TEST_F(transfers, cancelled_and_flushed_ones_leave_no_trace)
{
	struct gated at = pair_gated(&self->a, &self->b);
	struct job *jobs[2];

	for (int i = 0; i < 2; i++) {
		jobs[i] = transfer_job(&self->a, FI_OP_TSEND, (struct iovec){},
				       at.gate, at.done, FI_COMPLETION);
		queue(&self->a, jobs[i]);
	}
	EXPECT_EQ(0, control(&self->a, FI_CANCEL_WORK, jobs[1]));
	EXPECT_EQ(0, control(&self->a, FI_FLUSH_WORK, NULL));
	ASSERT_EQ(0, fi_cntr_add(at.gate, 1));
	expect_no_completion(self->a.tx_cq);
	EXPECT_EQ(0, fi_cntr_read(at.done) + fi_cntr_readerr(at.done));

	tagged_send(&self->a, 1, SMALL);
	expect_next_tagged(&self->b, 1, SMALL);
}

TEST_HARNESS_MAIN

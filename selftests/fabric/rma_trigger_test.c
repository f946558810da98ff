// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* RMA and atomics that wait for a counter. */
#include <rdma/fi_trigger.h>

#include "pair.h"
#include "region.h"

RMA_FIXTURE_BOTH(triggered);

static struct fid_cntr *open_cntr(struct node *node)
{
	struct fi_cntr_attr attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fid_cntr *cntr;

	CHECK_EQ(0, fi_cntr_open(node->domain, &attr, &cntr, NULL));
	return cntr;
}

static void post_triggered(struct node *node, struct rma_op op,
			   struct fi_triggered_context *context,
			   struct fid_cntr *cntr, size_t threshold)
{
	context->event_type = FI_TRIGGER_THRESHOLD;
	context->trigger.threshold.cntr = cntr;
	context->trigger.threshold.threshold = threshold;
	op.flags |= FI_TRIGGER;
	rma_post(node, op, context);
}

TEST_F(triggered, each_kind_waits_for_its_threshold)
{
	char *out = buffer_alloc(LARGE), *in = buffer_alloc(LARGE);
	struct fi_triggered_context contexts[3];
	uint64_t *words, add = 1;
	struct fid_cntr *cntr;

	ORIGIN->hints->caps |= FI_TRIGGER;
	node_pair(TARGET, ORIGIN);
	words = region_alloc(TARGET, LARGE);
	cntr = open_cntr(ORIGIN);
	post_triggered(ORIGIN, READ_OP(in, LARGE, 0), &contexts[2], cntr, 3);
	post_triggered(ORIGIN, ADD_OP(&add, 0), &contexts[1], cntr, 2);
	post_triggered(ORIGIN, WRITE_OP(out, LARGE, 0), &contexts[0], cntr, 1);
	expect_no_completion(ORIGIN->tx_cq);

	/* No buffer has been read yet. */
	memset(out, 1, LARGE);
	add = 5;
	for (int i = 0; i < 3; i++) {
		ASSERT_EQ(i, node_stat(TARGET, "rma-served"));
		ASSERT_EQ(0, fi_cntr_add(cntr, 1));
		expect_done(ORIGIN->tx_cq, &contexts[i]);
	}
	ASSERT_TRUE(all_bytes_are(&add, sizeof(add), 1));
	ASSERT_EQ(add + 5, words[0]);
	ASSERT_EQ(0, memcmp(in, words, LARGE));
	ASSERT_TRUE(all_bytes_are(in + 8, LARGE - 8, 1));
	ASSERT_EQ(0, fi_close(&cntr->fid));
}

TEST_F(triggered, stopped_process_writes_back_what_it_was_given)
{
	char *out = pattern_alloc(LARGE, 1), *back;
	struct fi_triggered_context context;
	struct fid_cntr *cntr;
	struct child child;

	TARGET->hints->caps |= FI_TRIGGER | FI_RMA_EVENT;
	ORIGIN->hints->caps |= FI_RMA_EVENT;
	if (child_fork(&child)) {
		cntr = node_add_cntr(TARGET, FI_REMOTE_WRITE);
		back = region_alloc(TARGET, LARGE);
		node_join(TARGET, &child);
		post_triggered(TARGET, WRITE_OP(back, LARGE, 0), &context, cntr,
			       1);
		child_barrier(&child);
		expect_done(TARGET->tx_cq, &context);
		child_exit();
	}
	cntr = node_add_cntr(ORIGIN, FI_REMOTE_WRITE);
	back = region_alloc(ORIGIN, LARGE);
	node_join(ORIGIN, &child);
	child_barrier(&child);
	child_stop(&child);

	expect_rma(ORIGIN, WRITE_OP(out, LARGE, 0));
	cntr_await(cntr, 1);
	ASSERT_TRUE(pattern_matches(back, LARGE, 1));
	child_resume(&child);
	child_reap(&child);
}

/* Work on one word, in which each step waits for those before it. */
struct chain {
	struct node *node;
	struct fid_cntr *cntr;
	int length;
	struct step {
		struct fi_deferred_work work;
		union {
			struct fi_op_rma rma;
			struct fi_op_atomic atomic;
			struct fi_op_fetch_atomic fetch;
			struct fi_op_compare_atomic compare;
		};
		uint64_t value, result, expected;
	} steps[5];
};

static void describe_rma(struct chain *chain, struct step *step,
			 const struct iovec *local,
			 const struct fi_rma_iov *remote)
{
	step->work.op.rma = &step->rma;
	step->rma.ep = chain->node->ep;
	step->rma.msg = (struct fi_msg_rma){
		.msg_iov = local,
		.iov_count = 1,
		.addr = chain->node->peer,
		.rma_iov = remote,
		.rma_iov_count = 1,
		.context = &step->work.context,
	};
}

static struct step *chain_add(struct chain *chain, enum fi_op_type type,
			      uint64_t value, uint64_t expected)
{
	static const struct fi_rma_iov word = { 0, sizeof(uint64_t), KEY };
	static const struct fi_rma_ioc element = { 0, 1, KEY };
	struct step *step = &chain->steps[chain->length++];
	struct iovec local = { &step->value, sizeof(uint64_t) };
	struct fi_ioc operand = { &step->value, 1 };
	struct fi_ioc result = { &step->result, 1 };
	struct fi_ioc compare = { &step->expected, 1 };
	struct fid_ep *ep = chain->node->ep;
	const struct fi_msg_atomic msg = {
		.msg_iov = &operand,
		.iov_count = 1,
		.addr = chain->node->peer,
		.rma_iov = &element,
		.rma_iov_count = 1,
		.datatype = FI_UINT64,
		.op = type == FI_OP_COMPARE_ATOMIC ? FI_CSWAP : FI_PROD,
		.context = &step->work.context,
	};
	const struct fi_msg_fetch fetch = { &result, NULL, 1 };

	step->value = value;
	step->expected = expected;
	step->work.threshold = chain->length;
	step->work.triggering_cntr = chain->cntr;
	step->work.completion_cntr = chain->cntr;
	step->work.op_type = type;
	/* Every pointer in the one union is to the start of the other. */
	step->work.op.atomic = &step->atomic;
	if (type == FI_OP_ATOMIC)
		step->atomic = (struct fi_op_atomic){ ep, msg, 0 };
	else if (type == FI_OP_FETCH_ATOMIC)
		step->fetch = (struct fi_op_fetch_atomic){ ep, msg, fetch, 0 };
	else if (type == FI_OP_COMPARE_ATOMIC)
		step->compare = (struct fi_op_compare_atomic){
			ep, msg, fetch, { &compare, NULL, 1 }, 0
		};
	else
		describe_rma(chain, step, &local, &word);
	CHECK_EQ(0, fi_control(&chain->node->domain->fid, FI_QUEUE_WORK,
			       &step->work));
	return step;
}

TEST_F(triggered, deferred_work_runs_as_a_chain)
{
	struct chain chain = { .node = ORIGIN };
	struct step *fetch, *swap, *read;
	struct fid_cntr *bound;
	uint64_t *word;

	ORIGIN->hints->caps |= FI_TRIGGER;
	bound = node_add_cntr(ORIGIN, FI_READ | FI_WRITE);
	node_pair(TARGET, ORIGIN);
	word = region_alloc(TARGET, sizeof(*word));
	chain.cntr = open_cntr(ORIGIN);

	chain_add(&chain, FI_OP_WRITE, 2, 0);
	chain_add(&chain, FI_OP_ATOMIC, 3, 0);
	fetch = chain_add(&chain, FI_OP_FETCH_ATOMIC, 5, 0);
	swap = chain_add(&chain, FI_OP_COMPARE_ATOMIC, 77, 30);
	read = chain_add(&chain, FI_OP_READ, 0, 0);
	expect_no_completion(ORIGIN->tx_cq);
	ASSERT_EQ(0, *word);

	ASSERT_EQ(0, fi_cntr_add(chain.cntr, 1));
	cntr_await(chain.cntr, 1 + chain.length);
	ASSERT_EQ(6, fetch->result);
	ASSERT_EQ(30, swap->result);
	ASSERT_EQ(77, read->value);
	ASSERT_EQ(0, fi_cntr_read(bound));
	expect_no_completion(ORIGIN->tx_cq);
	ASSERT_EQ(0, fi_close(&chain.cntr->fid));
}

TEST_F(triggered, cancelled_work_never_runs)
{
	struct chain chain = { .node = ORIGIN };
	struct step *doomed;
	uint64_t *word;

	ORIGIN->hints->caps |= FI_TRIGGER;
	node_pair(TARGET, ORIGIN);
	word = region_alloc(TARGET, sizeof(*word));
	chain.cntr = open_cntr(ORIGIN);

	chain_add(&chain, FI_OP_WRITE, 2, 0);
	doomed = chain_add(&chain, FI_OP_ATOMIC, 3, 0);
	ASSERT_EQ(0, fi_control(&ORIGIN->domain->fid, FI_CANCEL_WORK,
				&doomed->work));
	ASSERT_EQ(0, fi_cntr_add(chain.cntr, 1));
	cntr_await(chain.cntr, 2);
	sleep_ms(quiet_ms());
	ASSERT_EQ(2, *word);
	ASSERT_EQ(0, fi_close(&chain.cntr->fid));
}

TEST_HARNESS_MAIN

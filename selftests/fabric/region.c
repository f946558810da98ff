// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include "pinned.h"
#include "region.h"

#define MAX_REGIONS 16

static struct fid_mr *regions[MAX_REGIONS];

static struct fid_mr **region_slot(struct fid_mr *mr)
{
	for (int i = 0; i < MAX_REGIONS; i++)
		if (regions[i] == mr)
			return &regions[i];
	FAIL("no slot holds %p", mr);
}

struct fid_mr *region_open(struct node *node, void *buf, size_t len,
			   uint64_t access, uint64_t key)
{
	struct fid_mr **slot = region_slot(NULL);

	node_open(node);
	CHECK_EQ(0, fi_mr_reg(node->domain, buf, len, access, 0, key, 0, slot,
			      NULL));
	if (pins_regions())
		pinned_note_region(node, key, *slot, buf);
	return *slot;
}

void region_close(struct fid_mr *mr)
{
	*region_slot(mr) = NULL;
	CHECK_EQ(0, fi_close(&mr->fid));
}

void regions_close(void)
{
	for (int i = 0; i < MAX_REGIONS; i++)
		if (regions[i])
			region_close(regions[i]);
}

void *region_alloc(struct node *node, size_t len)
{
	void *buf = buffer_alloc(len);

	region_open(node, buf, len, REMOTE_ACCESS, KEY);
	return buf;
}

static ssize_t post_fetch_add(struct node *node, const struct rma_op *op,
			      void *context)
{
	struct fi_ioc words = { op->buf, op->len / sizeof(uint64_t) };
	struct fi_rma_ioc remote = { op->addr, words.count, op->key };
	const struct fi_msg_atomic msg = {
		.msg_iov = &words,
		.iov_count = 1,
		.addr = node->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.datatype = FI_UINT64,
		.op = FI_SUM,
		.context = context,
	};

	if (pins_regions())
		pinned_translate(node, &remote.addr, &remote.key);
	return fi_fetch_atomicmsg(node->ep, &msg, &words, NULL, 1, op->flags);
}

void rma_post(struct node *node, struct rma_op op, void *context)
{
	const struct fi_rma_iov remote = { op.addr, op.len, op.key };
	const struct iovec local = { op.buf, op.len };
	const struct fi_msg_rma msg = {
		.msg_iov = &local,
		.iov_count = 1,
		.addr = node->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.context = context,
	};

	if (op.kind == RMA_WRITE)
		CHECK_EQ(0, fi_writemsg(node->ep, &msg, op.flags));
	else if (op.kind == RMA_READ)
		CHECK_EQ(0, fi_readmsg(node->ep, &msg, op.flags));
	else
		CHECK_EQ(0, post_fetch_add(node, &op, context));
}

int rma_run(struct node *node, struct rma_op op)
{
	struct fi_cq_err_entry entry;

	op.flags |= FI_COMPLETION;
	rma_post(node, op, &op);
	entry = cq_next(node->tx_cq);
	CHECK(entry.op_context == &op);
	return entry.err;
}

static uint64_t last_seed = 1000;

void rma_check_write(struct node *node, uint64_t addr, void *view, size_t len)
{
	void *buf = pattern_alloc(len, ++last_seed);

	CHECK_EQ(0, rma_run(node, WRITE_OP(buf, len, addr)));
	CHECK(pattern_matches(view, len, last_seed));
	buffer_free(buf, len);
}

void rma_check_read(struct node *node, uint64_t addr, void *view, size_t len)
{
	void *buf = buffer_alloc(len);

	pattern_fill(view, len, ++last_seed);
	CHECK_EQ(0, rma_run(node, READ_OP(buf, len, addr)));
	CHECK(pattern_matches(buf, len, last_seed));
	buffer_free(buf, len);
}

struct fi_fidfd_stats domain_stats(struct node *node)
{
	struct fi_fidfd_stats stats;

	CHECK_EQ(0, fi_fidfd_domain_stats(node->domain, &stats));
	return stats;
}

void cntr_await(struct fid_cntr *cntr, uint64_t value)
{
	CHECK_EQ(0, fi_cntr_wait(cntr, value, patience_ms()));
	CHECK_EQ(value, fi_cntr_read(cntr));
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Regions, and one-sided operations on them from a node to node->peer. */
#ifndef FIDFD_TEST_REGION_H
#define FIDFD_TEST_REGION_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "node.h"

#define RMA_CAPS (FI_MSG | FI_RMA | FI_ATOMIC)
#define REMOTE_ACCESS (FI_REMOTE_READ | FI_REMOTE_WRITE)
#define KEY 0x6b6579

/* regions_close() closes those that region_close() has not. */
struct fid_mr *region_open(struct node *node, void *buf, size_t len,
			   uint64_t access, uint64_t key);
void region_close(struct fid_mr *mr);
void regions_close(void);

/* @len untouched bytes that peers may read and write under KEY. */
void *region_alloc(struct node *node, size_t len);

enum rma_kind {
	RMA_WRITE,
	RMA_READ,
	RMA_FETCH_ADD
};

/* RMA_FETCH_ADD works on 64-bit words, and puts the old ones in @buf. */
struct rma_op {
	enum rma_kind kind;
	void *buf;
	size_t len;
	uint64_t addr;
	uint64_t key;
	uint64_t flags;
};

#define WRITE_OP(buf, len, addr) \
	((struct rma_op){ RMA_WRITE, buf, len, addr, KEY, 0 })
#define READ_OP(buf, len, addr) \
	((struct rma_op){ RMA_READ, buf, len, addr, KEY, 0 })
#define ADD_OP(word, addr) \
	((struct rma_op){ RMA_FETCH_ADD, word, sizeof(uint64_t), addr, KEY, 0 })

void rma_post(struct node *node, struct rma_op op, void *context);
int rma_run(struct node *node, struct rma_op op); /* the completion's error */

#define expect_rma(node, op) CHECK_EQ(0, TRACED(rma_run(node, op)))

/* A new pattern goes to or comes from @addr under KEY, which is at @view. */
void rma_check_write(struct node *node, uint64_t addr, void *view, size_t len);
void rma_check_read(struct node *node, uint64_t addr, void *view, size_t len);

#define expect_write(...) TRACED(rma_check_write(__VA_ARGS__))
#define expect_read(...) TRACED(rma_check_read(__VA_ARGS__))

struct fi_fidfd_stats domain_stats(struct node *node);
void cntr_await(struct fid_cntr *cntr, uint64_t value); /* exactly that */

#endif

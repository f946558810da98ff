/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Tagged operations to and from node->peer, and numbered streams of them. */
#ifndef FIDFD_TEST_TAGGED_H
#define FIDFD_TEST_TAGGED_H

#include <rdma/fi_tagged.h>

#include "node.h"

#define ANY_TAG (~0ULL) /* as an ignore mask */

/* These two must be accepted. */
void post_tsend(struct node *node, const void *buf, size_t len, uint64_t tag,
		void *context);
void post_trecv(struct node *node, void *buf, size_t len, uint64_t tag,
		void *context);

ssize_t tsend_flags(struct node *node, const void *buf, size_t len,
		    uint64_t tag, void *context, uint64_t flags);
ssize_t trecv_flags(struct node *node, void *buf, size_t len, uint64_t tag,
		    uint64_t ignore, void *context, uint64_t flags);

/*
 * A message whose pattern and contexts follow from its tag, which is not 0.
 * Sending does not wait; receiving takes the message's completion.
 */
void tagged_send(struct node *node, uint64_t tag, size_t len);
struct fi_cq_err_entry tagged_receive(struct node *node, uint64_t tag,
				      uint64_t ignore, size_t len);

#define expect_tagged(node, tag, len) TRACED(tagged_receive(node, tag, 0, len))

/* The oldest message, whatever its tag, is this one. */
#define expect_next_tagged(node, tag, len) \
	TRACED(tagged_receive(node, tag, ANY_TAG, len))

/* Takes @count successes, in any order. */
void cq_drain(struct fid_cq *cq, size_t count);

#define wait_until_held(node, count) \
	WAIT_UNTIL(node_stat(node, "held") == (count))

/* Tells @node about @other, but not the reverse; both are enabled. */
fi_addr_t node_learn(struct node *node, struct node *other);

/* Another enabled endpoint on the node's domain, AV and CQs. */
struct node node_sibling(const struct node *node);

#endif

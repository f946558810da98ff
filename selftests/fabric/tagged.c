// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tagged operations on nodes. */
#include "tagged.h"

void post_tsend(struct node *node, const void *buf, size_t len, uint64_t tag,
		void *context)
{
	CHECK_EQ(0,
		 fi_tsend(node->ep, buf, len, NULL, node->peer, tag, context));
}

void post_trecv(struct node *node, void *buf, size_t len, uint64_t tag,
		void *context)
{
	CHECK_EQ(0, fi_trecv(node->ep, buf, len, NULL, node->peer, tag, 0,
			     context));
}

static struct fi_msg_tagged describe(struct node *node, const struct iovec *iov,
				     uint64_t tag, void *context)
{
	return (struct fi_msg_tagged){
		.msg_iov = iov,
		.iov_count = 1,
		.addr = node->peer,
		.tag = tag,
		.context = context,
	};
}

ssize_t tsend_flags(struct node *node, const void *buf, size_t len,
		    uint64_t tag, void *context, uint64_t flags)
{
	const struct iovec iov = { (void *)buf, len };
	const struct fi_msg_tagged msg = describe(node, &iov, tag, context);

	return fi_tsendmsg(node->ep, &msg, flags);
}

ssize_t trecv_flags(struct node *node, void *buf, size_t len, uint64_t tag,
		    uint64_t ignore, void *context, uint64_t flags)
{
	const struct iovec iov = { buf, len };
	struct fi_msg_tagged msg = describe(node, &iov, tag, context);

	msg.ignore = ignore;
	return fi_trecvmsg(node->ep, &msg, flags);
}

void tagged_send(struct node *node, uint64_t tag, size_t len)
{
	post_tsend(node, pattern_alloc(len, tag), len, tag, CTX(tag));
}

struct fi_cq_err_entry tagged_receive(struct node *node, uint64_t tag,
				      uint64_t ignore, size_t len)
{
	struct fi_cq_err_entry entry;
	char *in = buffer_alloc(len);

	CHECK_EQ(0, trecv_flags(node, in, len, tag, ignore, CTX(tag),
				FI_COMPLETION));
	entry = cq_expect(node->rx_cq, CTX(tag), 0);
	CHECK_EQ(tag, entry.tag);
	CHECK_EQ(len, entry.len);
	CHECK(pattern_matches(in, len, tag));
	buffer_free(in, len);
	return entry;
}

void cq_drain(struct fid_cq *cq, size_t count)
{
	while (count--)
		CHECK_EQ(0, cq_next(cq).err);
}

fi_addr_t node_learn(struct node *node, struct node *other)
{
	union name name = node_name(other);

	node_enable(node);
	return node_insert(node, &name);
}

struct node node_sibling(const struct node *node)
{
	struct node sibling = *node;

	sibling.ep = NULL;
	sibling.binding_count = 0;
	node_enable(&sibling);
	return sibling;
}

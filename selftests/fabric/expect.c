// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Posting on nodes, and waiting for what comes of it. */
#include <string.h>

#include "node.h"

void node_send(struct node *node, const void *buf, size_t len, void *context)
{
	CHECK_EQ(0, fi_send(node->ep, buf, len, NULL, node->peer, context));
}

void node_recv(struct node *node, void *buf, size_t len, void *context)
{
	CHECK_EQ(0, fi_recv(node->ep, buf, len, NULL, node->peer, context));
}

static ssize_t post_msg(struct node *node, bool send, struct iovec iov,
			void *context, uint64_t flags)
{
	const struct fi_msg msg = {
		.msg_iov = &iov,
		.iov_count = 1,
		.addr = node->peer,
		.context = context,
	};

	return (send ? fi_sendmsg : fi_recvmsg)(node->ep, &msg, flags);
}

ssize_t send_flags(struct node *node, const void *buf, size_t len,
		   void *context, uint64_t flags)
{
	return post_msg(node, true, (struct iovec){ (void *)buf, len }, context,
			flags);
}

ssize_t recv_flags(struct node *node, void *buf, size_t len, void *context,
		   uint64_t flags)
{
	return post_msg(node, false, (struct iovec){ buf, len }, context,
			flags);
}

/* An error entry begins like every other format, so it can hold any of them. */
static bool cq_take(struct fid_cq *cq, struct fi_cq_err_entry *entry, int ms)
{
	ssize_t ret;

	*entry = (struct fi_cq_err_entry){};
	ret = fi_cq_sread(cq, entry, 1, NULL, ms);
	if (ret == -FI_EAVAIL) {
		ret = fi_cq_readerr(cq, entry, 0);
		CHECK(ret != 1 || entry->err > 0);
	}
	if (ret != -FI_EAGAIN)
		CHECK_EQ(1, ret);
	return ret == 1;
}

struct fi_cq_err_entry cq_next(struct fid_cq *cq)
{
	int64_t deadline = now_ms() + patience_ms();
	struct fi_cq_err_entry entry;

	/* Being stopped and continued may end the wait early. */
	while (!cq_take(cq, &entry, patience_ms()))
		if (now_ms() >= deadline)
			FAIL("no completion came");
	return entry;
}

struct fi_cq_err_entry cq_expect(struct fid_cq *cq, void *context, int err)
{
	struct fi_cq_err_entry entry = cq_next(cq);

	if (entry.op_context != context ||
	    (err == ANY_ERROR ? !entry.err : entry.err != err))
		FAIL("expected context %p with error %d, got %p with %d (%s)",
		     context, err, entry.op_context, entry.err,
		     fi_strerror(entry.err));
	return entry;
}

void cq_expect_empty(struct fid_cq *cq)
{
	struct fi_cq_err_entry entry;

	if (cq_take(cq, &entry, quiet_ms()))
		FAIL("unexpected completion: context %p, error %d",
		     entry.op_context, entry.err);
}

/* Returns -FI_EAGAIN, -FI_EAVAIL with @error filled, or 0 with @event filled. */
static int eq_take(struct fid_eq *eq, struct cm_event *event,
		   struct fi_eq_err_entry *error, int ms)
{
	union {
		struct fi_eq_cm_entry cm;
		char room[sizeof(struct fi_eq_cm_entry) + sizeof(event->data)];
	} buf = {};
	ssize_t ret;

	*event = (struct cm_event){};
	*error = (struct fi_eq_err_entry){};
	ret = fi_eq_sread(eq, &event->type, &buf, sizeof(buf), ms, 0);
	if (ret == -FI_EAVAIL)
		CHECK_EQ(sizeof(*error), fi_eq_readerr(eq, error, 0));
	if (ret == -FI_EAVAIL || ret == -FI_EAGAIN)
		return ret;
	if (ret < (ssize_t)sizeof(buf.cm))
		FAIL("fi_eq_sread gave %zd", ret);

	event->fid = buf.cm.fid;
	event->info = buf.cm.info;
	event->len = ret - sizeof(buf.cm);
	memcpy(event->data, buf.room + sizeof(buf.cm), event->len);
	return 0;
}

struct cm_event eq_expect(struct fid_eq *eq, uint32_t type)
{
	struct fi_eq_err_entry error;
	struct cm_event event;
	int ret = eq_take(eq, &event, &error, patience_ms());

	if (ret)
		FAIL("expected event %u, got: %s", type,
		     ret == -FI_EAGAIN ? "nothing" : fi_strerror(error.err));
	CHECK_EQ(type, event.type);
	return event;
}

struct fi_eq_err_entry eq_expect_error(struct fid_eq *eq, int err)
{
	struct fi_eq_err_entry error;
	struct cm_event event;
	int ret = eq_take(eq, &event, &error, patience_ms());

	if (ret == -FI_EAGAIN)
		FAIL("no error event came");
	if (!ret)
		FAIL("expected an error, got event %u", event.type);
	if (err != ANY_ERROR)
		CHECK_EQ(err, error.err);
	return error;
}

void eq_expect_empty(struct fid_eq *eq)
{
	struct fi_eq_err_entry error;
	struct cm_event event;

	if (eq_take(eq, &event, &error, quiet_ms()) != -FI_EAGAIN)
		FAIL("unexpected event %u, error %d", event.type, error.err);
}

void node_transfer(struct node *from, struct node *to, size_t len)
{
	static __thread uint64_t seed;
	char *out = pattern_alloc(len, ++seed), *in = buffer_alloc(len);

	CHECK_EQ(0, recv_flags(to, in, len, in, FI_COMPLETION));
	CHECK_EQ(0, send_flags(from, out, len, out, FI_COMPLETION));
	CHECK_EQ(len, cq_expect(to->rx_cq, in, 0).len);
	cq_expect(from->tx_cq, out, 0);
	CHECK(pattern_matches(in, len, seed));
	buffer_free(in, len);
	buffer_free(out, len);
}

/* A send counts once it is acknowledged, which may be after its receive. */
void node_expect_traffic(struct node *node)
{
	WAIT_UNTIL(node_stat(node, "sent") || node_stat(node, "received") ||
		   node_stat(node, "rma") || node_stat(node, "rma-served"));
	check_transport(fd_of(&node->ep->fid), node->transport);
	if (node->transport == BY_DEVICE)
		check_packets_since(node->info->domain_attr->name,
				    node->packets);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A shared receive context under the verbs protocol. Its receives belong to no QP, so
 * the endpoint posts a few kernel buffers. What arrives in those is then matched, or
 * kept as unexpected, just as a datagram is.
 */
#include <linux/slab.h>

#include "proto/arrive.h"
#include "proto/recv.h"
#include "proto/rx.h"
#include "proto/verbs.h"

#define FIDFD_SHARED_BUFFERS 2
#define FIDFD_SHARED_LEAST SZ_1M

/*
 * A longer message than a buffer holds ends the connection, and a posted buffer cannot
 * be taken back. So leave room for receives that the program has yet to post.
 */
static u32 fidfd_shared_size(const struct fidfd_verbs *verbs)
{
	return min_t(u64, verbs->max_size,
		     max_t(u64, verbs->proto->rx->longest, FIDFD_SHARED_LEAST));
}

/* As on verbs, a write with data uses up a receive. */
static int fidfd_shared_written(struct fidfd_verbs *verbs,
				struct fidfd_header *hdr)
{
	struct fidfd_proto *proto = verbs->proto;
	struct fidfd_header empty = { .type = FIDFD_REC_SEND, .uid = hdr->uid };
	struct fidfd_source source;
	struct fidfd_recv *recv;

	fidfd_source_init(&source, verbs->peer);
	recv = fidfd_rx_take(proto, &empty, &source) ?:
		       fidfd_recv_unpaid(proto, GFP_KERNEL);
	if (!recv)
		return -ENOMEM;
	hdr->type = FIDFD_REC_WRITE;
	recv->req.role = FIDFD_ROLE_NONE;
	recv->req.flags |= FIDFD_OP_COMPLETION;
	fidfd_recv_describe(recv, proto, hdr, &source);
	fidfd_recv_finish(recv, 0);
	return 0;
}

static int fidfd_shared_deliver(struct fidfd_verbs *verbs,
				const struct fidfd_verbs_op *op)
{
	struct fidfd_arrival arrival = {
		.hdr.type = FIDFD_REC_SEND,
		.hdr.flags = FIDFD_REC_F_EAGER |
			     (op->wc.has_data ? FIDFD_REC_F_DATA : 0),
		.hdr.uid = FIDFD_UID_NONE,
		.hdr.size = op->wc.len,
		.hdr.data = op->wc.data,
		.payload = op->wr.copy,
		.payload_len = op->wc.len,
	};

	if (op->wc.written)
		return fidfd_shared_written(verbs, &arrival.hdr);
	return fidfd_rx_op_datagram(verbs->proto, verbs->peer, &arrival);
}

static bool fidfd_shared_has_room(const struct fidfd_proto *proto)
{
	return proto->ops_pool.held < FIDFD_MAX_HELD_DATAGRAMS &&
	       proto->bytes_pool.held < proto->bytes_pool.max &&
	       atomic_read(&proto->unpaid) < FIDFD_MAX_UNPAID;
}

static void fidfd_shared_end(struct fidfd_verbs_op *op)
{
	struct fidfd_verbs *verbs = op->queue->verbs;
	int err = op->wc.err ?: verbs->stopped;

	verbs->shared--;
	if (!err) {
		err = fidfd_shared_deliver(verbs, op);
		/* The peer takes it for delivered, so the stream must not go on. */
		if (err && verbs->path)
			verbs->path->ops->disconnect(verbs->path, -ENOMEM);
	}
	if (err || verbs->proto->state != FIDFD_EP_READY)
		fidfd_verbs_op_free(op);
	else
		list_add(&op->node, &verbs->spare);
}

static struct fidfd_verbs_op *fidfd_shared_take_spare(struct fidfd_verbs *verbs)
{
	struct fidfd_verbs_op *op =
		list_first_entry_or_null(&verbs->spare, typeof(*op), node);

	if (op)
		list_del(&op->node);
	return op;
}

static int fidfd_shared_add(struct fidfd_verbs *verbs)
{
	struct fidfd_verbs_op *op = fidfd_shared_take_spare(verbs);
	u32 size = fidfd_shared_size(verbs);

	op = op ?: fidfd_verbs_op_alloc(verbs, FIDFD_OP_RECV);
	if (!op)
		return -ENOMEM;
	op->end = fidfd_shared_end;
	op->wc = (struct fidfd_wc){};
	if (op->wr.len != size) {
		kvfree(op->wr.copy);
		op->wr.len = size;
		op->wr.copy = kvmalloc(size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	}
	if (!op->wr.copy || fidfd_verbs_enqueue(op)) {
		fidfd_verbs_op_free(op);
		return -ENOMEM;
	}
	verbs->shared++;
	return 0;
}

/**
 * fidfd_verbs_refill() - post kernel buffers, unless too many messages are held
 * @verbs: an endpoint that has a shared receive context
 *
 * It posts no more than the context has receives, since only those tell how long a
 * message may be. Without one, the peer's device keeps trying. The endpoint's work is
 * scheduled once there is a receive or may be room, or else by the next tick.
 *
 * Context: The progress lock.
 */
void fidfd_verbs_refill(struct fidfd_verbs *verbs)
{
	struct fidfd_proto *proto = verbs->proto;
	struct fidfd_rx *rx = proto->rx;

	fidfd_proto_assert_locked(proto);
	if (proto->state != FIDFD_EP_READY)
		return;
	fidfd_rx_read_ring(rx);
	if (!verbs->shared && !rx->matcher.posted_count)
		fidfd_rx_await(proto);
	while (verbs->shared < FIDFD_SHARED_BUFFERS &&
	       verbs->shared < rx->matcher.posted_count) {
		if (!fidfd_shared_has_room(proto) || fidfd_shared_add(verbs)) {
			WRITE_ONCE(proto->withheld, true);
			break;
		}
	}
	fidfd_verbs_give(&verbs->rx);
}

/**
 * fidfd_verbs_stop_refill() - free the spare buffers, and wait for no receive
 * @verbs: an endpoint that has just been shut down, lost or closed
 *
 * Context: The progress lock.
 */
void fidfd_verbs_stop_refill(struct fidfd_verbs *verbs)
{
	struct fidfd_proto *proto = verbs->proto;
	struct fidfd_verbs_op *op;

	if (!list_empty(&proto->rx_waiter)) {
		list_del_init(&proto->rx_waiter);
		fidfd_rx_update_ring(proto->rx);
	}
	while ((op = fidfd_shared_take_spare(verbs)))
		fidfd_verbs_op_free(op);
}

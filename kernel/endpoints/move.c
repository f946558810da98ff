// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Moving an incoming operation's bytes. The target posts every READ and WRITE,
 * so it exposes no key; and it never waits for a pin, so it cannot deadlock at
 * the lock limit: what cannot be pinned is copied through frames.
 *
 * The steps here return 0 to go on, -EINPROGRESS to wait for an event that
 * makes the task ready, or -EAGAIN to wait for room in a frame.
 */
#include <linux/slab.h>

#include "endpoints/target.h"

static struct fidfd_mem *fidfd_in_mem(const struct fidfd_in *in)
{
	return fidfd_ep_mem(in->task.conn->ep);
}

/* After an access that has not worked: failing is a way of going on. */
static int fidfd_in_missed(struct fidfd_in *in, int err, u64 offset, u32 len,
			   bool write)
{
	fidfd_task_accessed(&in->task, err, &in->buf, offset, len, write);
	return in->task.err ? 0 : -EINPROGRESS;
}

/* Gives back the offer that there is, and asks for @len bytes more. */
int fidfd_in_grant(struct fidfd_in *in, u32 len)
{
	struct fidfd_conn *conn = in->task.conn;
	struct fidfd_rec_long_grant *wire;
	u32 size = upper_32_bits(in->done) ? sizeof(*wire) :
					     sizeof(wire->grant);
	bool copy = in->copy_only || fidfd_header_is_atomic(&in->hdr) ||
		    len <= FIDFD_EAGER_MAX;

	fidfd_ep_assert_locked(in->task.conn->ep);
	wire = (void *)fidfd_rec_reserve(conn, sizeof(*wire));
	if (!wire)
		return -EAGAIN;
	wire->grant.offset = cpu_to_le32(lower_32_bits(in->done));
	wire->grant.len = cpu_to_le32(len);
	wire->offset_high = cpu_to_le32(upper_32_bits(in->done));
	wire->reserved = 0;
	fidfd_rec_commit(conn, &wire->grant.rec, FIDFD_REC_GRANT,
			 copy ? FIDFD_REC_F_COPY : 0, in->hdr.id, size);
	fidfd_chan_may_wait(conn->chan, size);
	in->offer.len = 0;
	in->asked = len;
	in->asked_copy = copy;
	in->copy_only = false;
	return 0;
}

int fidfd_in_offered(struct fidfd_in *in, const struct fidfd_rec *rec, u32 len)
{
	const struct fidfd_rec_offer *wire = (const void *)rec;
	/* An atomic's operands and a pulled payload come in one piece. */
	bool whole = fidfd_header_is_atomic(&in->hdr) || in->bytes;
	struct fidfd_offer offer;

	fidfd_ep_assert_locked(in->task.conn->ep);
	if (len != sizeof(*wire))
		return -EPROTO;
	fidfd_offer_decode(&offer, &wire->offer, rec->flags);
	if (!offer.len || offer.len > in->asked ||
	    (offer.copy ? offer.len > FIDFD_COPY_MAX : in->asked_copy) ||
	    (whole && offer.len != in->asked))
		return -EPROTO;

	in->asked = 0;
	if (!offer.copy || in->hdr.type == FIDFD_REC_READ)
		in->offer = offer;
	else
		fidfd_task_fail(&in->task,
				fidfd_bounce_alloc(&in->bounce, offer.len));
	return 0;
}

static void fidfd_in_advance(struct fidfd_in *in, u32 len)
{
	in->done += len;
	in->offer.addr += len;
	in->offer.len -= len;
}

/* The bytes that are still to move, up to @most. */
static u32 fidfd_in_left(const struct fidfd_in *in, u32 most)
{
	return min_t(u64, in->want - in->done, most);
}

static int fidfd_in_move_by_key(struct fidfd_in *in)
{
	u32 len = fidfd_in_left(in, min_t(u32, in->offer.len, FIDFD_MAX_PIECE));
	struct fidfd_chan *chan = in->task.conn->chan;
	bool inward = in->hdr.type != FIDFD_REC_READ;
	struct fidfd_key *key;

	key = fidfd_key_get(chan, &in->buf, in->done, len,
			    inward ? FIDFD_PIN_WRITE : 0, FIDFD_CHAN_KEYS);
	if (key == ERR_PTR(-ENOBUFS)) {
		in->copy_only = true;
		in->offer.len = 0;
		return 0;
	}
	if (IS_ERR(key))
		return fidfd_in_missed(in, PTR_ERR(key), in->done, len, inward);

	fidfd_task_own_key(&in->task, key);
	fidfd_key_move(chan, key, !inward, in->offer.addr, in->offer.rkey);
	in->task.conn->ep->stats.zero_copy_bytes += key->piece.len;
	in->key = key;
	return -EINPROGRESS;
}

static int fidfd_in_put_key(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;
	u32 len = in->key->piece.len;

	if (!fidfd_key_put(conn->chan, in->key))
		return -EINPROGRESS;
	in->key = NULL;
	fidfd_in_advance(in, len);
	return 0;
}

static int fidfd_in_send_copy(struct fidfd_in *in)
{
	u64 pos = in->done;
	int ret;

	ret = fidfd_task_stream(&in->task, FIDFD_REC_RESULT, in->hdr.id,
				&in->buf, NULL, &pos, pos + in->offer.len);
	fidfd_in_advance(in, pos - in->done);
	if (!ret && in->offer.len && !in->task.err)
		return -EINPROGRESS;
	return ret;
}

static int fidfd_in_place(struct fidfd_in *in)
{
	u32 len = fidfd_in_left(in, in->bounce.len);
	int err;

	err = fidfd_ubuf_write(fidfd_in_mem(in), &in->buf, in->done,
			       in->bounce.data, len);
	if (err)
		return fidfd_in_missed(in, err, in->done, len, true);
	in->done += len;
	fidfd_bounce_free(&in->bounce);
	return 0;
}

static int fidfd_in_apply(struct fidfd_in *in)
{
	u32 size = in->hdr.size;
	struct fidfd_atomic atomic = {
		.type = in->hdr.atomic_type,
		.op = in->hdr.atomic_op,
		.done = in->applied,
		.operand = in->bounce.data,
	};
	int err;

	if (in->bounce.len > size)
		atomic.compare = in->bounce.data + size;
	if (in->hdr.type == FIDFD_REC_FETCH && !in->result) {
		in->result = kmalloc(size, GFP_KERNEL_ACCOUNT);
		if (!in->result)
			return fidfd_in_missed(in, -ENOMEM, 0, 0, false);
	}
	atomic.result = in->result;

	err = fidfd_atomic_apply(fidfd_in_mem(in), &in->buf, &atomic);
	in->applied = atomic.done;
	if (err)
		return fidfd_in_missed(in, err, atomic.done, size - atomic.done,
				       atomic.op != FIDFD_ATOMIC_READ);
	in->done = in->want;
	return 0;
}

static int fidfd_in_next(struct fidfd_in *in)
{
	if (in->asked || in->bounce.filled < in->bounce.len)
		return -EINPROGRESS;

	if (fidfd_header_is_atomic(&in->hdr)) {
		u32 payload = fidfd_header_payload(&in->hdr);

		if (in->bounce.len < payload)
			return fidfd_in_grant(in, payload);
		return fidfd_in_apply(in);
	}
	if (in->bounce.len)
		return fidfd_in_place(in);
	if (!in->offer.len)
		return fidfd_in_grant(in,
				      fidfd_in_left(in, FIDFD_BASE_MSG_SIZE));
	return in->offer.copy ? fidfd_in_send_copy(in) :
				fidfd_in_move_by_key(in);
}

/* Returns 0 once all is moved, or it has failed and the device is done. */
int fidfd_in_move(struct fidfd_in *in)
{
	int ret = in->key ? fidfd_in_put_key(in) : 0;

	fidfd_ep_assert_locked(in->task.conn->ep);
	while (!ret && !in->task.err && in->done < in->want)
		ret = fidfd_in_next(in);
	return ret;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What both ends of an operation need: faults, keys and copied pieces. */
#include <linux/slab.h>

#include "proto/xfer.h"

/* A record's payload is not cut shorter than this to fill a frame up. */
#define FIDFD_MIN_FRAGMENT 512

struct fidfd_fault_wait {
	struct fidfd_fault fault;
	struct fidfd_work work;
	struct fidfd_xfer *xfer;
	int err;
};

static void fidfd_fault_wait_done(struct fidfd_fault *fault, int err)
{
	struct fidfd_fault_wait *fault_wait =
		container_of(fault, struct fidfd_fault_wait, fault);

	fault_wait->err = err;
	fidfd_progress_schedule(fault_wait->xfer->peer->proto->conns.progress,
				&fault_wait->work);
}

static void fidfd_fault_wait_work(struct fidfd_work *work)
{
	struct fidfd_fault_wait *fault_wait =
		container_of(work, struct fidfd_fault_wait, work);
	struct fidfd_xfer *xfer = fault_wait->xfer;

	fidfd_xfer_fail(xfer, fault_wait->err);
	fidfd_xfer_cancel_fault(xfer);
	fidfd_xfer_wake(xfer);
}

void fidfd_xfer_cancel_fault(struct fidfd_xfer *xfer)
{
	struct fidfd_fault_wait *fault_wait = xfer->fault_wait;
	struct fidfd_proto *proto;

	fidfd_proto_assert_locked(xfer->peer->proto);
	if (likely(!fault_wait))
		return;
	proto = xfer->peer->proto;
	fidfd_fault_cancel(proto->mem, &fault_wait->fault);
	fidfd_progress_cancel(proto->conns.progress, &fault_wait->work);
	xfer->fault_wait = NULL;
	kfree(fault_wait);
}

/*
 * Takes the result of an access to the owner's memory, and returns true if it
 * worked. If not, the task has failed, or will be woken to try again.
 */
bool fidfd_xfer_accessed(struct fidfd_xfer *xfer, int err,
			 const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
			 bool write)
{
	struct fidfd_fault_wait *fault_wait;

	fidfd_proto_assert_locked(xfer->peer->proto);
	if (likely(!err))
		return true;
	if (err == -EAGAIN && xfer->fault_wait)
		return false;

	fault_wait = err == -EAGAIN ?
			     kzalloc(sizeof(*fault_wait), GFP_KERNEL_ACCOUNT) :
			     NULL;
	if (!fault_wait) {
		fidfd_xfer_fail(xfer, err == -EAGAIN ? -ENOMEM : err);
		return false;
	}
	fault_wait->fault.done = fidfd_fault_wait_done;
	fidfd_work_init(&fault_wait->work, fidfd_fault_wait_work);
	fault_wait->xfer = xfer;
	xfer->fault_wait = fault_wait;
	fidfd_fault_start(xfer->peer->proto->mem, &fault_wait->fault, ubuf,
			  offset, len, write);
	return false;
}

static void fidfd_xfer_mr_done(struct fidfd_mr *mr)
{
	fidfd_xfer_ready(mr->owner);
}

void fidfd_xfer_own_mr(struct fidfd_xfer *xfer, struct fidfd_mr *mr)
{
	fidfd_proto_assert_locked(xfer->peer->proto);
	mr->owner = xfer;
	mr->done = fidfd_xfer_mr_done;
}

/*
 * Sends the bytes from *@pos to @end of @copy, or else of @ubuf, in records of
 * @type. Stops early with -EAGAIN for want of room, or with 0 as
 * fidfd_xfer_accessed() does.
 */
int fidfd_xfer_stream(struct fidfd_xfer *xfer, u8 type, u32 id,
		      const struct fidfd_ubuf *ubuf, const void *copy, u64 *pos,
		      u64 end)
{
	struct fidfd_peer *peer = xfer->peer;
	struct fidfd_rec *rec;
	int err = 0;
	u32 len;

	fidfd_proto_assert_locked(xfer->peer->proto);
	while (*pos < end) {
		len = min_t(u64, end - *pos, FIDFD_MIN_FRAGMENT);
		rec = fidfd_rec_reserve(&peer->conn, sizeof(*rec) + len);
		if (!rec)
			return -EAGAIN;
		len = min_t(u64, end - *pos,
			    fidfd_path_room(peer->conn.path) - sizeof(*rec));
		if (copy)
			memcpy(rec + 1, copy + *pos, len);
		else
			err = fidfd_ubuf_read(peer->proto->mem, ubuf, *pos,
					      rec + 1, len);
		if (!fidfd_xfer_accessed(xfer, err, ubuf, *pos, end - *pos,
					 false))
			break;
		fidfd_rec_commit(&peer->conn, rec, type, 0, id,
				 sizeof(*rec) + len);
		*pos += len;
	}
	return 0;
}

int fidfd_bounce_alloc(struct fidfd_bounce *bounce, u32 len)
{
	bounce->data = kvmalloc(len, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	bounce->len = bounce->data ? len : 0;
	bounce->filled = 0;
	return bounce->data ? 0 : -ENOMEM;
}

int fidfd_bounce_fill(struct fidfd_bounce *bounce, const void *data, u32 len)
{
	if (len > bounce->len - bounce->filled)
		return -EPROTO;
	if (len)
		memcpy(bounce->data + bounce->filled, data, len);
	bounce->filled += len;
	return 0;
}

void fidfd_bounce_free(struct fidfd_bounce *bounce)
{
	if (bounce->data)
		kvfree(bounce->data);
	*bounce = (struct fidfd_bounce){};
}

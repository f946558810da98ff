// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What the initiator and the target both need to move data: waiting for a page
 * fault or an MR, and copying a chunk through frames. No page fault is taken
 * under the progress lock: the fault worker takes it, and the transfer tries
 * again.
 */
#include <linux/slab.h>

#include "proto/xfer.h"

/* A record's payload is not cut shorter than this to fill a frame up. */
#define FIDFD_MIN_FRAGMENT 512

/* A transfer's page fault. @work brings its result under the progress lock. */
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
	struct fidfd_proto *proto = fault_wait->xfer->peer->proto;

	fault_wait->err = err;
	fidfd_progress_schedule(proto->conns.progress, &fault_wait->work);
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

/**
 * __fidfd_xfer_cancel_fault() - stop waiting for a page fault
 * @xfer: a transfer that waits for one
 *
 * Context: The progress lock.
 */
void __fidfd_xfer_cancel_fault(struct fidfd_xfer *xfer)
{
	struct fidfd_fault_wait *fault_wait = xfer->fault_wait;
	struct fidfd_proto *proto = xfer->peer->proto;

	fidfd_proto_assert_locked(proto);
	fidfd_fault_cancel(proto->mem, &fault_wait->fault);
	fidfd_progress_cancel(proto->conns.progress, &fault_wait->work);
	xfer->fault_wait = NULL;
	kfree(fault_wait);
}

/**
 * fidfd_xfer_accessed() - handle the result of an access to the owner's memory
 * @xfer: the transfer
 * @err: the result
 * @ubuf: the buffer that was accessed
 * @offset: where the range begins in it
 * @len: the range's length
 * @write: the access was a write
 *
 * -EAGAIN queues a page fault for the range, after which the transfer is woken
 * to try again. Any other error fails the transfer.
 *
 * Context: The progress lock.
 * Return: True if the access worked.
 */
bool fidfd_xfer_accessed(struct fidfd_xfer *xfer, int err,
			 const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
			 bool write)
{
	struct fidfd_proto *proto = xfer->peer->proto;
	struct fidfd_fault_wait *fault_wait;

	fidfd_proto_assert_locked(proto);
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
	fidfd_fault_start(proto->mem, &fault_wait->fault, ubuf, offset, len,
			  write);
	return false;
}

static void fidfd_xfer_mr_done(struct fidfd_mr *mr)
{
	fidfd_xfer_ready(mr->owner);
}

/**
 * fidfd_xfer_add_mr() - give a transfer an MR, whose completions make it runnable
 * @xfer: the transfer
 * @mr: the MR of its next chunk
 * @path: which that is on
 * @offset: where the chunk begins in the operation
 *
 * Context: The progress lock.
 */
void fidfd_xfer_add_mr(struct fidfd_xfer *xfer, struct fidfd_mr *mr,
		       struct fidfd_path *path, u64 offset)
{
	fidfd_proto_assert_locked(xfer->peer->proto);
	mr->owner = xfer;
	mr->done = fidfd_xfer_mr_done;
	mr->path = path;
	mr->offset = offset;
	list_add_tail(&mr->node, &xfer->mrs);
}

/**
 * fidfd_xfer_put_mr() - release one of a transfer's MRs
 * @mr: the MR, of a connection that is up
 *
 * Context: The progress lock.
 * Return: false if the transfer keeps it, and is to try again when it next runs.
 */
bool fidfd_xfer_put_mr(struct fidfd_mr *mr)
{
	struct list_head *prev = mr->node.prev;

	list_del(&mr->node);
	if (mr->path->ops->mr_put(mr->path, mr))
		return true;
	list_add(&mr->node, prev);
	return false;
}

/**
 * fidfd_xfer_stream() - copy a range of bytes into frames
 * @xfer: the transfer
 * @type: the type of the records that carry them
 * @id: the id in those records
 * @ubuf: the source in the owner's memory, if @copy is NULL
 * @copy: the source in the kernel, or NULL
 * @pos: the offset of the next byte; advanced by what is sent
 * @end: the offset at which to stop
 *
 * Context: The progress lock.
 * Return: -EAGAIN if it ran out of room in frames. Otherwise 0: all is sent, or
 * else the transfer waits for a page fault or has failed.
 */
int fidfd_xfer_stream(struct fidfd_xfer *xfer, u8 type, u32 id,
		      const struct fidfd_ubuf *ubuf, const void *copy, u64 *pos,
		      u64 end)
{
	struct fidfd_peer *peer = xfer->peer;
	struct fidfd_rec *rec;
	int err = 0;
	u32 len;

	fidfd_proto_assert_locked(peer->proto);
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
		fidfd_count_copy(peer->proto, len);
		*pos += len;
	}
	return 0;
}

/**
 * fidfd_bounce_alloc() - allocate an empty bounce buffer
 * @bounce: the bounce buffer
 * @len: its size
 *
 * Context: May sleep.
 * Return: 0 or -ENOMEM.
 */
int fidfd_bounce_alloc(struct fidfd_bounce *bounce, u32 len)
{
	bounce->data = kvmalloc(len, GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	bounce->len = bounce->data ? len : 0;
	bounce->filled = 0;
	return bounce->data ? 0 : -ENOMEM;
}

/**
 * fidfd_bounce_fill() - append a record's payload to a bounce buffer
 * @bounce: the bounce buffer
 * @data: the payload
 * @len: its length
 *
 * Context: Any.
 * Return: 0, or -EPROTO if the peer has sent more than fits.
 */
int fidfd_bounce_fill(struct fidfd_bounce *bounce, const void *data, u32 len)
{
	if (len > bounce->len - bounce->filled)
		return -EPROTO;
	if (len)
		memcpy(bounce->data + bounce->filled, data, len);
	bounce->filled += len;
	return 0;
}

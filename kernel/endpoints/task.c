// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What both ends of an operation need: faults, keys and copied pieces. */
#include <linux/slab.h>

#include "endpoints/conn.h"

/* A record's payload is not cut shorter than this to fill a frame up. */
#define FIDFD_MIN_FRAGMENT 512

struct fidfd_park {
	struct fidfd_fault fault;
	struct fidfd_job job;
	struct fidfd_task *task;
	int err;
};

static void fidfd_park_done(struct fidfd_fault *fault, int err)
{
	struct fidfd_park *park = container_of(fault, struct fidfd_park, fault);

	park->err = err;
	fidfd_engine_kick(park->task->conn->ep->hub.engine, &park->job);
}

static void fidfd_park_job(struct fidfd_job *job)
{
	struct fidfd_park *park = container_of(job, struct fidfd_park, job);
	struct fidfd_task *task = park->task;

	fidfd_task_fail(task, park->err);
	fidfd_task_unpark(task);
	fidfd_task_wake(task);
}

void fidfd_task_unpark(struct fidfd_task *task)
{
	struct fidfd_park *park = task->park;
	struct fidfd_ep *ep;

	fidfd_ep_assert_locked(task->conn->ep);
	if (likely(!park))
		return;
	ep = task->conn->ep;
	fidfd_fault_cancel(fidfd_ep_mem(ep), &park->fault);
	fidfd_engine_cancel(ep->hub.engine, &park->job);
	task->park = NULL;
	kfree(park);
}

/*
 * Takes the result of an access to the owner's memory, and returns true if it
 * worked. If not, the task has failed, or will be woken to try again.
 */
bool fidfd_task_accessed(struct fidfd_task *task, int err,
			 const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
			 bool write)
{
	struct fidfd_park *park;

	fidfd_ep_assert_locked(task->conn->ep);
	if (likely(!err))
		return true;
	if (err == -EAGAIN && task->park)
		return false;

	park = err == -EAGAIN ? kzalloc(sizeof(*park), GFP_KERNEL_ACCOUNT) :
				NULL;
	if (!park) {
		fidfd_task_fail(task, err == -EAGAIN ? -ENOMEM : err);
		return false;
	}
	park->fault.done = fidfd_park_done;
	fidfd_job_init(&park->job, fidfd_park_job);
	park->task = task;
	task->park = park;
	fidfd_fault_start(fidfd_ep_mem(task->conn->ep), &park->fault, ubuf,
			  offset, len, write);
	return false;
}

static void fidfd_task_key_done(struct fidfd_key *key)
{
	fidfd_task_ready(key->owner);
}

void fidfd_task_own_key(struct fidfd_task *task, struct fidfd_key *key)
{
	fidfd_ep_assert_locked(task->conn->ep);
	key->owner = task;
	key->done = fidfd_task_key_done;
}

/*
 * Sends the bytes from *@pos to @end of @copy, or else of @ubuf, in records of
 * @type. Stops early with -EAGAIN for want of room, or with 0 as
 * fidfd_task_accessed() does.
 */
int fidfd_task_stream(struct fidfd_task *task, u8 type, u32 id,
		      const struct fidfd_ubuf *ubuf, const void *copy, u64 *pos,
		      u64 end)
{
	struct fidfd_conn *conn = task->conn;
	struct fidfd_rec *rec;
	int err = 0;
	u32 len;

	fidfd_ep_assert_locked(task->conn->ep);
	while (*pos < end) {
		len = min_t(u64, end - *pos, FIDFD_MIN_FRAGMENT);
		rec = fidfd_rec_reserve(conn, sizeof(*rec) + len);
		if (!rec)
			return -EAGAIN;
		len = min_t(u64, end - *pos,
			    fidfd_chan_room(conn->chan) - sizeof(*rec));
		if (copy)
			memcpy(rec + 1, copy + *pos, len);
		else
			err = fidfd_ubuf_read(fidfd_ep_mem(conn->ep), ubuf,
					      *pos, rec + 1, len);
		if (!fidfd_task_accessed(task, err, ubuf, *pos, end - *pos,
					 false))
			break;
		fidfd_rec_commit(conn, rec, type, 0, id, sizeof(*rec) + len);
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

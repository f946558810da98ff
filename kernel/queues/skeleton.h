/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The header and the operations that every queue has (queues/skeleton.c). */
#ifndef FIDFD_QUEUES_SKELETON_H
#define FIDFD_QUEUES_SKELETON_H

#include <linux/mm.h>
#include <linux/uio.h>
#include <linux/wait.h>

#include "core/domain.h"

#define FIDFD_READABLE (EPOLLIN | EPOLLRDNORM)
#define FIDFD_HUNG_UP (EPOLLERR | EPOLLHUP)

/*
 * read() gives up after losing this many races with writers of the shared page.
 */
#define FIDFD_READ_TRIES 128

struct fidfd_queue;

/**
 * struct fidfd_queue_ops - what one kind of queue adds to the skeleton
 * @class: the queue's class
 * @pending: FIDFD_READABLE, EPOLLERR or 0. A set is asked under its lock. Any
 *	other queue is also asked with no lock, or with only a set's.
 * @take: read() that never blocks; -EAGAIN if there is nothing
 * @mark_dead: sets the dead flag in the shared page. Called under the lock and
 *	before any wake-up, since a woken thread may read only that page.
 * @run_task_work: optional: runs pending task work in the owner's thread
 */
struct fidfd_queue_ops {
	struct fidfd_class class;
	__poll_t (*pending)(struct fidfd_queue *queue);
	ssize_t (*take)(struct fidfd_queue *queue, struct iov_iter *to);
	void (*mark_dead)(struct fidfd_queue *queue);
	void (*run_task_work)(struct fidfd_queue *queue);
};

/**
 * struct fidfd_queue - the common header of every queue
 * @obj: the object's header
 * @lock: guards what follows @pollers, and the contents of the queue
 * @pollers: poll, select, epoll and io_uring
 * @waiters: threads asleep in read() or FIDFD_WAIT
 * @memberships: a struct fidfd_member for each set that it is in
 * @waitsets: how many of those are wait sets
 * @status: 0, -ENODEV after a hang-up, or -EBADFD once it is retired
 * @signalled: a FIDFD_SIGNAL has yet to be reported
 */
struct fidfd_queue {
	struct fidfd_obj obj;
	spinlock_t lock; /* see above */
	wait_queue_head_t pollers;
	struct list_head waiters;
	struct list_head memberships;
	unsigned int waitsets;
	int status;
	bool signalled;
};

/**
 * struct fidfd_waiter - a thread that sleeps until its own condition holds
 * @check: gives the result, or -EAGAIN to go on waiting. Whoever changes the
 *	queue calls it, under the queue's lock, so a condition that holds only
 *	for a moment is not missed.
 * @threshold: for @check
 * @errors: for @check
 * @cancellable: fidfd_queue_cancel_waits() ends the wait
 * @runs_task_work: the thread is also woken to call ->run_task_work()
 * @woken: it has been woken for that. The caller sets no field from here on.
 * @result: -EAGAIN until the wait is over; written under the queue's lock
 * @task: the thread
 * @node: in the queue's waiters, until the wait is over
 * @wq_entry: among the queue's pollers, if @runs_task_work
 */
struct fidfd_waiter {
	int (*check)(struct fidfd_queue *queue,
		     const struct fidfd_waiter *waiter);
	u64 threshold;
	u64 errors;
	bool cancellable;
	bool runs_task_work;
	bool woken;
	int result;
	struct task_struct *task;
	struct list_head node;
	struct wait_queue_entry wq_entry;
};

static inline struct fidfd_queue *to_queue(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_queue, obj);
}

static inline const struct fidfd_queue_ops *
fidfd_queue_ops(const struct fidfd_queue *queue)
{
	return container_of(queue->obj.class, struct fidfd_queue_ops, class);
}

static inline int fidfd_queue_status(const struct fidfd_queue *queue)
{
	/* Pairs with fidfd_queue_end(): the last entries come before it. */
	return smp_load_acquire(&queue->status);
}

/* The result of poll(). Read @status first, and then call ->pending(). */
static inline __poll_t fidfd_queue_mask(int status, __poll_t pending)
{
	if (likely(!status) || (pending && status == -ENODEV))
		return pending;
	return FIDFD_HUNG_UP;
}

/* Whether a change must go through fidfd_queue_notify() to reach everybody. */
static inline bool fidfd_queue_watched(const struct fidfd_queue *queue)
{
	return !list_empty(&queue->waiters) || !list_empty(&queue->memberships);
}

struct fidfd_queue *fidfd_queue_alloc(size_t size,
				      const struct fidfd_queue_ops *ops,
				      struct fidfd_obj *parent);
int fidfd_queue_publish(struct fidfd_queue *queue, int err);
__poll_t fidfd_queue_events(struct fidfd_queue *queue);
void fidfd_queue_notify(struct fidfd_queue *queue, bool edge);

int fidfd_queue_check(struct fidfd_queue *queue,
		      const struct fidfd_waiter *waiter);
int fidfd_queue_wait(struct fidfd_queue *queue, struct fidfd_waiter *waiter,
		     s64 timeout_ns);
int fidfd_queue_wait_plain(struct fidfd_queue *queue,
			   struct fidfd_waiter *waiter,
			   const struct fidfd_wait *cmd);
void fidfd_queue_cancel_waits(struct fidfd_queue *queue);

/* Methods for the classes */
__poll_t fidfd_queue_poll(struct fidfd_obj *obj, struct file *file,
			  poll_table *pt);
ssize_t fidfd_queue_read(struct fidfd_obj *obj, struct iov_iter *to,
			 bool nonblock);
void fidfd_queue_show(struct fidfd_obj *obj, struct fidfd_report *r);
void fidfd_queue_hangup(struct fidfd_obj *obj);
void fidfd_queue_retire(struct fidfd_obj *obj);

static inline void fidfd_user_iter(struct iov_iter *iter, struct iovec *iov,
				   u64 addr, size_t len)
{
	iov->iov_base = u64_to_user_ptr(addr);
	iov->iov_len = len;
	iov_iter_init(iter, READ, iov, 1, len);
}

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What EQs, CQs, counters and sets have in common: creation, readiness, poll(),
 * blocking reads, FIDFD_WAIT and hang-up. Each kind adds its own part through
 * struct fidfd_queue_ops.
 */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>

#include "diag/trace.h"
#include "queues/ready.h"
#include "queues/set.h"
#include "queues/skeleton.h"

/* A set's lock nests inside its members', so each kind has a lockdep class. */
static struct lock_class_key fidfd_queue_keys[FIDFD_KIND_POLLSET + 1];

/**
 * fidfd_queue_alloc() - allocate a zeroed queue, and set up its header
 * @size: of the whole structure, which begins with a struct fidfd_queue
 * @ops: its kind
 * @parent: its fabric or domain
 *
 * Context: Process context. May sleep.
 * Return: the queue, which must go to fidfd_queue_publish(); or an ERR_PTR().
 */
struct fidfd_queue *fidfd_queue_alloc(size_t size,
				      const struct fidfd_queue_ops *ops,
				      struct fidfd_obj *parent)
{
	struct fidfd_queue *queue = kzalloc(size, GFP_KERNEL_ACCOUNT);
	int err;

	if (!queue)
		return ERR_PTR(-ENOMEM);
	err = fidfd_obj_init(&queue->obj, &ops->class, parent);
	if (err) {
		kfree(queue);
		return ERR_PTR(err);
	}
	spin_lock_init(&queue->lock);
	lockdep_set_class_and_name(&queue->lock,
				   &fidfd_queue_keys[ops->class.kind],
				   ops->class.name);
	init_waitqueue_head(&queue->pollers);
	INIT_LIST_HEAD(&queue->waiters);
	INIT_LIST_HEAD(&queue->memberships);
	return queue;
}

/**
 * fidfd_queue_publish() - give a new queue its fd, or free it
 * @queue: from fidfd_queue_alloc(); the caller must not touch it afterwards
 * @err: 0, or the error with which building it failed
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: the new fd, or a negative errno.
 */
int fidfd_queue_publish(struct fidfd_queue *queue, int err)
{
	if (!err)
		return fidfd_obj_publish(&queue->obj);
	/* Nobody has seen it, so retiring has nothing to mark or wake. */
	queue->status = -EBADFD;
	fidfd_obj_abort(&queue->obj);
	return err;
}

/**
 * fidfd_queue_events() - find out what poll() would report
 * @queue: the queue
 *
 * Context: For a set, its lock is held. Other queues need no lock.
 * Return: FIDFD_READABLE, EPOLLERR, FIDFD_HUNG_UP or 0.
 */
__poll_t fidfd_queue_events(struct fidfd_queue *queue)
{
	int status = fidfd_queue_status(queue);

	return fidfd_queue_mask(status, fidfd_queue_ops(queue)->pending(queue));
}

/*
 * The waiter takes the queue's lock before it returns, so it stays valid here.
 */
static void fidfd_waiter_finish(struct fidfd_waiter *waiter, int result)
{
	list_del_init(&waiter->node);
	WRITE_ONCE(waiter->result, result);
	wake_up_process(waiter->task);
}

/*
 * io_uring reports a wake-up's key without polling, and an exclusive poller
 * stops a wake-up from reaching others. So a key is passed only if the queue is
 * readable now. An error wakes everybody, without a key, to poll for
 * themselves.
 */
static void fidfd_queue_wake(struct fidfd_queue *queue, __poll_t events)
{
	if (events)
		trace_fidfd_wake(queue->obj.id, events);
	if (likely(events == FIDFD_READABLE))
		wake_up_poll(&queue->pollers, FIDFD_READABLE);
	else if (events)
		wake_up_all(&queue->pollers);
}

/**
 * fidfd_queue_notify() - tell waiters, pollers and sets of a change
 * @queue: the queue
 * @edge: the change matters to the fd's pollers. Waiters are checked either
 *	way.
 *
 * Context: The queue's lock is held. Takes the locks of its sets.
 */
void fidfd_queue_notify(struct fidfd_queue *queue, bool edge)
{
	struct fidfd_waiter *waiter, *next;

	lockdep_assert_held(&queue->lock);
	list_for_each_entry_safe(waiter, next, &queue->waiters, node) {
		int result = waiter->check(queue, waiter);

		if (result == -EAGAIN)
			continue;
		trace_fidfd_wake(queue->obj.id, result ? EPOLLERR : EPOLLIN);
		fidfd_waiter_finish(waiter, result);
	}
	/* Pairs with the barrier in fidfd_cq_poll(), which takes no lock. */
	if (edge && wq_has_sleeper(&queue->pollers))
		fidfd_queue_wake(queue, fidfd_queue_events(queue));
	if (!list_empty(&queue->memberships))
		fidfd_sets_notify(queue, edge);
}

static void fidfd_queue_end(struct fidfd_queue *queue, int status)
{
	spin_lock(&queue->lock);
	if (queue->status != -EBADFD) {
		fidfd_queue_ops(queue)->mark_dead(queue);
		/* Pairs with fidfd_queue_status(). */
		smp_store_release(&queue->status, status);
		fidfd_queue_notify(queue, true);
	}
	spin_unlock(&queue->lock);
	/* Wake all exclusive pollers too, as no later wake-up will come. */
	wake_up_all(&queue->pollers);
}

/**
 * fidfd_queue_hangup() - a class's ->hangup(): end all waits with -ENODEV
 * @obj: the queue
 *
 * What the queue holds can still be read.
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_queue_hangup(struct fidfd_obj *obj)
{
	fidfd_queue_end(to_queue(obj), -ENODEV);
}

/**
 * fidfd_queue_retire() - a class's ->retire(): leave all sets, end all waits
 * @obj: the queue
 *
 * Context: May sleep. No lock of ours may be held.
 */
void fidfd_queue_retire(struct fidfd_obj *obj)
{
	fidfd_sets_leave(to_queue(obj));
	fidfd_queue_end(to_queue(obj), -EBADFD);
}

/**
 * fidfd_queue_check() - a waiter's ->check() for "the fd is readable"
 * @queue: the queue
 * @waiter: unused
 *
 * Context: The queue's lock is held.
 * Return: 0 if it is, -EUCLEAN for a corrupt ring, the status of a dead queue,
 * or -EAGAIN.
 */
int fidfd_queue_check(struct fidfd_queue *queue,
		      const struct fidfd_waiter *waiter)
{
	__poll_t events = fidfd_queue_events(queue);

	if (events & EPOLLIN)
		return 0;
	if (events == EPOLLERR)
		return -EUCLEAN;
	return queue->status ?: -EAGAIN;
}

/*
 * A wake-up without a key asks for task work. One with a key is ignored, since
 * fidfd_queue_notify() delivers results through the list of waiters.
 */
static int fidfd_waiter_wake(struct wait_queue_entry *entry, unsigned int mode,
			     int flags, void *key)
{
	struct fidfd_waiter *waiter =
		container_of(entry, struct fidfd_waiter, wq_entry);

	if (key)
		return 0;
	WRITE_ONCE(waiter->woken, true);
	return wake_up_process(waiter->task);
}

/*
 * Returns the result if there is one; else lists the waiter and gives -EAGAIN.
 */
static int fidfd_waiter_enter(struct fidfd_queue *queue,
			      struct fidfd_waiter *waiter, s64 timeout_ns)
{
	int result;

	spin_lock(&queue->lock);
	result = waiter->check(queue, waiter);
	if (result == -EAGAIN && !timeout_ns) {
		result = -ETIMEDOUT;
	} else if (result == -EAGAIN && waiter->cancellable &&
		   queue->signalled) {
		queue->signalled = false;
		result = -ECANCELED;
	} else if (result == -EAGAIN) {
		waiter->task = current;
		waiter->result = -EAGAIN;
		list_add_tail(&waiter->node, &queue->waiters);
	}
	spin_unlock(&queue->lock);
	return result;
}

/* Returns why it stopped sleeping, which matters only if there is no result. */
static int fidfd_waiter_sleep(struct fidfd_queue *queue,
			      struct fidfd_waiter *waiter, ktime_t *deadline)
{
	int err = 0;

	do {
		if (waiter->runs_task_work) {
			WRITE_ONCE(waiter->woken, false);
			fidfd_queue_ops(queue)->run_task_work(queue);
		}
		/*
		 * Both flags are stored before wake_up_process() reads the
		 * state, and are read here after the state is stored.
		 */
		set_current_state(TASK_INTERRUPTIBLE);
		if (READ_ONCE(waiter->result) != -EAGAIN)
			break;
		if (signal_pending(current))
			err = deadline ? -EINTR : -ERESTARTNOHAND;
		else if (READ_ONCE(waiter->woken))
			__set_current_state(TASK_RUNNING);
		else if (!schedule_hrtimeout_range(deadline,
						   current->timer_slack_ns,
						   HRTIMER_MODE_ABS))
			err = -ETIMEDOUT;
	} while (!err);
	__set_current_state(TASK_RUNNING);
	return err;
}

/**
 * fidfd_queue_wait() - sleep until a waiter's condition holds
 * @queue: the queue
 * @waiter: the condition
 * @timeout_ns: 0 not to sleep, negative for no limit
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: the result of ->check(), -ETIMEDOUT or -ECANCELED. On a signal,
 * -EINTR; or with no limit -ERESTARTNOHAND, so that the wait restarts if no
 * handler runs.
 */
int fidfd_queue_wait(struct fidfd_queue *queue, struct fidfd_waiter *waiter,
		     s64 timeout_ns)
{
	int err = fidfd_waiter_enter(queue, waiter, timeout_ns);
	ktime_t deadline;

	if (err != -EAGAIN)
		return err;
	if (timeout_ns > 0) {
		deadline = ktime_get();
		deadline += min(timeout_ns, KTIME_MAX - deadline);
	}

	if (waiter->runs_task_work) {
		init_waitqueue_func_entry(&waiter->wq_entry, fidfd_waiter_wake);
		add_wait_queue(&queue->pollers, &waiter->wq_entry);
	}
	err = fidfd_waiter_sleep(queue, waiter,
				 timeout_ns > 0 ? &deadline : NULL);
	if (waiter->runs_task_work)
		remove_wait_queue(&queue->pollers, &waiter->wq_entry);

	spin_lock(&queue->lock);
	if (waiter->result == -EAGAIN)
		list_del(&waiter->node);
	else
		err = waiter->result;
	spin_unlock(&queue->lock);
	return err;
}

/**
 * fidfd_queue_wait_plain() - handle FIDFD_WAIT for a queue without thresholds
 * @queue: the queue
 * @waiter: the condition
 * @cmd: the ioctl's argument
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: as fidfd_queue_wait(), or -EOPNOTSUPP or -EINVAL for a bad @cmd.
 */
int fidfd_queue_wait_plain(struct fidfd_queue *queue,
			   struct fidfd_waiter *waiter,
			   const struct fidfd_wait *cmd)
{
	if (cmd->flags)
		return -EOPNOTSUPP;
	if (cmd->threshold || cmd->errors)
		return -EINVAL;
	return fidfd_queue_wait(queue, waiter, cmd->timeout_ns);
}

/**
 * fidfd_queue_cancel_waits() - end cancellable waits with -ECANCELED
 * @queue: the queue
 *
 * Ends all that are in progress or, if there is none, the next that would
 * sleep.
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_queue_cancel_waits(struct fidfd_queue *queue)
{
	struct fidfd_waiter *waiter, *next;
	bool cancelled = false;

	spin_lock(&queue->lock);
	list_for_each_entry_safe(waiter, next, &queue->waiters, node) {
		if (waiter->cancellable) {
			fidfd_waiter_finish(waiter, -ECANCELED);
			cancelled = true;
		}
	}
	queue->signalled = !cancelled;
	spin_unlock(&queue->lock);
}

/**
 * fidfd_queue_poll() - a class's ->poll()
 * @obj: the queue
 * @file: its file
 * @pt: the poll table
 *
 * No wake-up is lost. A change is made either before we take the lock, and we
 * see it, or after, and its fidfd_queue_notify() finds us among the pollers.
 *
 * Context: Takes the queue's lock.
 * Return: as fidfd_queue_events().
 */
__poll_t fidfd_queue_poll(struct fidfd_obj *obj, struct file *file,
			  poll_table *pt)
{
	struct fidfd_queue *queue = to_queue(obj);
	__poll_t events;

	poll_wait(file, &queue->pollers, pt);
	spin_lock(&queue->lock);
	events = fidfd_queue_events(queue);
	spin_unlock(&queue->lock);
	return events;
}

static int fidfd_queue_wait_readable(struct fidfd_queue *queue)
{
	struct fidfd_waiter waiter = {
		.check = fidfd_queue_check,
		.runs_task_work = fidfd_queue_ops(queue)->run_task_work &&
				  fidfd_is_owner(queue->obj.domain),
	};

	/* A reader that keeps losing races never sleeps, so check here. */
	cond_resched();
	if (signal_pending(current))
		return -ERESTARTSYS;
	if (fidfd_queue_wait(queue, &waiter, -1) == -ERESTARTNOHAND)
		return -ERESTARTSYS;
	return 0;
}

/**
 * fidfd_queue_read() - a class's ->read(): call ->take(), waiting if need be
 * @obj: the queue
 * @to: the buffer
 * @nonblock: return -EAGAIN instead of waiting
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: the bytes read, or a negative errno: -ENODEV once a hung-up queue is
 * empty, and -EBADFD if it is retired.
 */
ssize_t fidfd_queue_read(struct fidfd_obj *obj, struct iov_iter *to,
			 bool nonblock)
{
	struct fidfd_queue *queue = to_queue(obj);
	ssize_t ret;

	do {
		int status = fidfd_queue_status(queue);

		if (status == -EBADFD)
			return status;
		ret = fidfd_queue_ops(queue)->take(queue, to);
		if (ret != -EAGAIN)
			return ret;
		if (status || nonblock)
			return status ?: -EAGAIN;
		ret = fidfd_queue_wait_readable(queue);
	} while (!ret);
	return ret;
}

/* Whether the waitqueue has an entry other than those of our own waiters. */
static bool fidfd_queue_polled(struct fidfd_queue *queue)
{
	struct wait_queue_entry *entry;
	bool polled = false;

	spin_lock_irq(&queue->pollers.lock);
	list_for_each_entry(entry, &queue->pollers.head, entry) {
		polled = entry->func != fidfd_waiter_wake;
		if (polled)
			break;
	}
	spin_unlock_irq(&queue->pollers.lock);
	return polled;
}

static void fidfd_waiter_show(const struct fidfd_waiter *waiter,
			      struct fidfd_report *r)
{
	struct nlattr *nest = fidfd_nest_begin(r, FIDFD_A_WAITER);

	if (!nest)
		return;
	fidfd_show_thread(r, waiter->task);
	if (waiter->threshold)
		fidfd_show(r, THRESHOLD, waiter->threshold);
	fidfd_nest_end(r, nest);
}

/**
 * fidfd_queue_show() - report the waiters, pollers and status of a queue
 * @obj: the queue
 * @r: the report
 *
 * Context: Takes the queue's lock.
 */
void fidfd_queue_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	struct fidfd_queue *queue = to_queue(obj);
	struct fidfd_waiter *waiter;
	unsigned int waiters = 0;

	spin_lock(&queue->lock);
	list_for_each_entry(waiter, &queue->waiters, node)
		if (waiters++ < FIDFD_NL_LIST_MAX && r->lists)
			fidfd_waiter_show(waiter, r);
	spin_unlock(&queue->lock);
	fidfd_show(r, WAITERS, waiters);
	fidfd_show(r, POLLED, fidfd_queue_polled(queue));
	fidfd_show(r, DEAD, !!fidfd_queue_status(queue));
}

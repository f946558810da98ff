// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Counters: a value and an error count, mirrored in a shared page. Waiters and
 * triggers are checked at every change, so neither misses a value that is held
 * only for a moment.
 */
#include <linux/slab.h>

#include "core/area.h"
#include "queues/cntr.h"
#include "queues/trigger.h"

static bool fidfd_cntr_equal(struct fidfd_cntr_value a,
			     struct fidfd_cntr_value b)
{
	return a.value == b.value && a.errors == b.errors;
}

static struct fidfd_cntr_value fidfd_cntr_seen(const struct fidfd_cntr *cntr)
{
	return (struct fidfd_cntr_value){
		.value = READ_ONCE(cntr->page->seen.value),
		.errors = READ_ONCE(cntr->page->seen.errors),
	};
}

static bool fidfd_cntr_reached(const struct fidfd_cntr *cntr)
{
	return cntr->threshold && cntr->now.value >= cntr->threshold;
}

/*
 * A dead counter ignores its threshold, so that its last values are readable
 * exactly once.
 */
static bool fidfd_cntr_readable(const struct fidfd_cntr *cntr,
				struct fidfd_cntr_value seen)
{
	if (!cntr->threshold || fidfd_queue_status(&cntr->queue))
		return !fidfd_cntr_equal(cntr->now, seen);
	return fidfd_cntr_reached(cntr) || cntr->now.errors != seen.errors;
}

static __poll_t fidfd_cntr_pending(struct fidfd_queue *queue)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(&queue->obj);
	unsigned int seq;
	bool readable;

	do {
		seq = read_seqcount_begin(&cntr->seq);
		readable = fidfd_cntr_readable(cntr, fidfd_cntr_seen(cntr));
	} while (read_seqcount_retry(&cntr->seq, seq));
	return readable ? FIDFD_READABLE : 0;
}

/* Pairs with user space's acquire: what was counted has happened by then. */
static void fidfd_cntr_publish(u64 *shared, u64 value)
{
	/* smp_store_release() has no 64-bit form on 32-bit machines. */
	atomic64_set_release((atomic64_t *)shared, value);
}

/* Returns whether the fd's pollers are to be woken. */
static bool fidfd_cntr_change(struct fidfd_cntr *cntr, u32 op, u64 operand)
{
	struct fidfd_cntr_value old = cntr->now, *now = &cntr->now;
	bool reached = fidfd_cntr_reached(cntr);

	write_seqcount_begin(&cntr->seq);
	switch (op) {
	case FIDFD_CNTR_ADD:
		operand += now->value;
		fallthrough;
	case FIDFD_CNTR_SET:
		now->value = operand;
		fidfd_cntr_publish(&cntr->page->now.value, operand);
		break;
	case FIDFD_CNTR_ADD_ERRORS:
		operand += now->errors;
		fallthrough;
	case FIDFD_CNTR_SET_ERRORS:
		now->errors = operand;
		fidfd_cntr_publish(&cntr->page->now.errors, operand);
		break;
	case FIDFD_CNTR_THRESHOLD:
		cntr->threshold = operand;
		break;
	}
	write_seqcount_end(&cntr->seq);

	if (op == FIDFD_CNTR_THRESHOLD || now->errors != old.errors)
		return true;
	if (cntr->threshold)
		return !reached && fidfd_cntr_reached(cntr);
	return now->value != old.value;
}

/* Returns whether triggers are due and no thread is firing them. */
static bool fidfd_cntr_notify(struct fidfd_cntr *cntr, bool edge)
{
	fidfd_queue_notify(&cntr->queue, edge);
	return cntr->triggers && fidfd_triggers_collect(cntr);
}

/**
 * fidfd_cntr_count() - count one completed operation
 * @cntr: the counter
 * @error: it failed
 *
 * Triggers that become due are left to a worker.
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_cntr_count(struct fidfd_cntr *cntr, bool error)
{
	u32 op = error ? FIDFD_CNTR_ADD_ERRORS : FIDFD_CNTR_ADD;
	bool edge;

	spin_lock(&cntr->queue.lock);
	edge = fidfd_cntr_change(cntr, op, 1);
	/*
	 * Pairs with fidfd_cntr_counted(): the page is updated before a poll
	 * set reports the count.
	 */
	smp_store_release(&cntr->counted, cntr->counted + 1);
	if (fidfd_cntr_notify(cntr, edge))
		fidfd_triggers_schedule(cntr);
	spin_unlock(&cntr->queue.lock);
}

/**
 * fidfd_cntr_apply() - change a counter
 * @cntr: the counter
 * @op: enum fidfd_cntr_op
 * @operand: for @op
 *
 * Context: Process context. Takes only spinlocks.
 * Return: true if triggers are due, and the caller must call
 * fidfd_trigger_run() or fidfd_triggers_schedule().
 */
bool fidfd_cntr_apply(struct fidfd_cntr *cntr, u32 op, u64 operand)
{
	bool due;

	spin_lock(&cntr->queue.lock);
	due = fidfd_cntr_notify(cntr, fidfd_cntr_change(cntr, op, operand));
	spin_unlock(&cntr->queue.lock);
	return due;
}

static long fidfd_cntr_update(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(obj);
	const struct fidfd_cntr_update *cmd = arg;
	bool deferred = cmd->trigger_fd != -1;

	if (cmd->op > FIDFD_CNTR_THRESHOLD || cmd->reserved)
		return -EOPNOTSUPP;
	if (!deferred && cmd->threshold)
		return -EINVAL;
	/*
	 * Anyone who may wait may set a threshold. Changing a value can trigger
	 * the owner's operations, so only the owner may.
	 */
	if ((deferred || cmd->op != FIDFD_CNTR_THRESHOLD) &&
	    !fidfd_is_owner(obj->domain))
		return -EPERM;
	if (fidfd_queue_status(&cntr->queue))
		return fidfd_queue_status(&cntr->queue);

	if (deferred)
		return fidfd_update_defer(cntr, cmd);
	if (fidfd_cntr_apply(cntr, cmd->op, cmd->value))
		fidfd_trigger_run(cntr);
	return 0;
}

/* Marks @now as read. Returns false if another reader has changed @seen. */
static bool fidfd_cntr_claim(struct fidfd_cntr *cntr,
			     struct fidfd_cntr_value seen,
			     struct fidfd_cntr_value now)
{
	bool ours;

	spin_lock(&cntr->queue.lock);
	ours = fidfd_cntr_equal(fidfd_cntr_seen(cntr), seen);
	if (ours) {
		WRITE_ONCE(cntr->page->seen.value, now.value);
		WRITE_ONCE(cntr->page->seen.errors, now.errors);
		/*
		 * The counter has changed since the copy. If it went back to
		 * @seen, it has only now become readable.
		 */
		if (!fidfd_cntr_equal(cntr->now, now))
			fidfd_queue_notify(&cntr->queue,
					   !cntr->threshold ||
						   cntr->now.errors !=
							   now.errors);
	}
	spin_unlock(&cntr->queue.lock);
	return ours;
}

static ssize_t fidfd_cntr_take(struct fidfd_queue *queue, struct iov_iter *to)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(&queue->obj);
	struct fidfd_cntr_value seen, now;
	int tries = FIDFD_READ_TRIES;
	size_t copied;
	bool readable;

	if (iov_iter_count(to) < sizeof(now))
		return -EINVAL;
	while (tries--) {
		spin_lock(&queue->lock);
		now = cntr->now;
		seen = fidfd_cntr_seen(cntr);
		readable = fidfd_cntr_readable(cntr, seen);
		spin_unlock(&queue->lock);
		if (!readable)
			break;

		copied = copy_to_iter(&now, sizeof(now), to);
		if (copied == sizeof(now) && fidfd_cntr_claim(cntr, seen, now))
			return copied;
		iov_iter_revert(to, copied);
		if (copied != sizeof(now))
			return -EFAULT;
	}
	return -EAGAIN;
}

static int fidfd_cntr_check(struct fidfd_queue *queue,
			    const struct fidfd_waiter *waiter)
{
	const struct fidfd_cntr *cntr = fidfd_to_cntr(&queue->obj);

	if (cntr->now.value >= waiter->threshold)
		return 0;
	if (cntr->now.errors != waiter->errors)
		return -EIO;
	return queue->status ?: -EAGAIN;
}

static long fidfd_cntr_wait(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_wait *cmd = arg;
	struct fidfd_waiter waiter = {
		.check = fidfd_cntr_check,
		.threshold = cmd->threshold,
		.errors = cmd->errors,
	};

	if (cmd->flags)
		return -EOPNOTSUPP;
	return fidfd_queue_wait(to_queue(obj), &waiter, cmd->timeout_ns);
}

static int fidfd_cntr_mmap(struct fidfd_obj *obj, struct vm_area_struct *vma)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(obj);

	if (fidfd_mmap_offset(vma) != FIDFD_MMAP_USER)
		return -EINVAL;
	return fidfd_area_map(vma, cntr->page, sizeof(*cntr->page), true);
}

static void fidfd_cntr_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(obj);

	fidfd_queue_show(obj, r);
	spin_lock(&cntr->queue.lock);
	fidfd_show(r, VALUE, cntr->now.value);
	fidfd_show(r, ERRORS, cntr->now.errors);
	fidfd_show(r, THRESHOLD, cntr->threshold);
	fidfd_triggers_show(cntr, r);
	spin_unlock(&cntr->queue.lock);
}

static void fidfd_cntr_mark_dead(struct fidfd_queue *queue)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(&queue->obj);

	/* Pairs with user space's acquire: the last values come before it. */
	smp_store_release(&cntr->page->flags, FIDFD_RING_DEAD);
}

static void fidfd_cntr_hangup(struct fidfd_obj *obj)
{
	fidfd_queue_hangup(obj);
	fidfd_triggers_drop_all(fidfd_to_cntr(obj));
}

static void fidfd_cntr_release(struct fidfd_obj *obj)
{
	fidfd_updates_abandon(fidfd_to_cntr(obj));
}

static void fidfd_cntr_free(struct fidfd_obj *obj)
{
	struct fidfd_cntr *cntr = fidfd_to_cntr(obj);

	fidfd_area_free(cntr->page, sizeof(*cntr->page));
	kfree(cntr);
}

static const struct fidfd_ioctl fidfd_cntr_ioctls[] = {
	FIDFD_IOCTL(FIDFD_WAIT, fidfd_wait, 0, fidfd_cntr_wait),
	FIDFD_IOCTL(FIDFD_CNTR_UPDATE, fidfd_cntr_update, 0, fidfd_cntr_update),
	{}
};

static const struct fidfd_queue_ops fidfd_cntr_ops = {
	.class.kind = FIDFD_KIND_CNTR,
	.class.name = "[fidfd-cntr]",
	.class.ioctls = fidfd_cntr_ioctls,
	.class.poll = fidfd_queue_poll,
	.class.read = fidfd_queue_read,
	.class.mmap = fidfd_cntr_mmap,
	.class.show = fidfd_cntr_show,
	.class.retire = fidfd_queue_retire,
	.class.release = fidfd_cntr_release,
	.class.hangup = fidfd_cntr_hangup,
	.class.free = fidfd_cntr_free,
	.pending = fidfd_cntr_pending,
	.take = fidfd_cntr_take,
	.mark_dead = fidfd_cntr_mark_dead,
};

/**
 * fidfd_cntr_create() - handle FIDFD_CNTR_CREATE
 * @domain: the parent
 * @arg: unused
 *
 * Context: Process context. May sleep.
 * Return: the new fd, or a negative errno.
 */
long fidfd_cntr_create(struct fidfd_obj *domain, void *arg)
{
	struct fidfd_queue *queue;
	struct fidfd_cntr *cntr;

	queue = fidfd_queue_alloc(sizeof(*cntr), &fidfd_cntr_ops, domain);
	if (IS_ERR(queue))
		return PTR_ERR(queue);

	cntr = fidfd_to_cntr(&queue->obj);
	seqcount_spinlock_init(&cntr->seq, &queue->lock);
	fidfd_triggers_init(cntr);
	cntr->page = fidfd_area_alloc(sizeof(*cntr->page));
	return fidfd_queue_publish(queue, cntr->page ? 0 : -ENOMEM);
}

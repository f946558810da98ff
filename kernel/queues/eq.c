// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Event queues: lists of rare events of varying length. A reader copies an
 * event with no lock held and only then removes it, so a bad buffer loses no
 * event, and a poster never waits for a reader's page fault.
 */
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "core/area.h"
#include "core/workqueue.h"
#include "queues/eq.h"
#include "queues/skeleton.h"

/* How long an accept that does not complete may hold back other requests */
#define FIDFD_ACCEPT_GRACE (HZ / 2)

/**
 * struct fidfd_eq - an event queue
 * @queue: the common header, whose lock guards all that changes
 * @entries: unread events, oldest first
 * @count: their number
 * @limit: the number at which writing is refused
 * @writable: user events may be written
 * @page: what user space maps
 * @acceptor: the poster whose accept has yet to be reported, or NULL
 * @held: connection requests that wait for that report
 * @release: ends their wait
 */
struct fidfd_eq {
	struct fidfd_queue queue;
	struct list_head entries;
	u32 count;
	u32 limit;
	bool writable;
	struct fidfd_eq_page *page;
	const void *acceptor;
	struct list_head held;
	struct delayed_work release;
};

/**
 * fidfd_to_eq() - convert an object to its EQ
 * @obj: of FIDFD_KIND_EQ
 *
 * Context: Any context.
 * Return: the EQ.
 */
struct fidfd_eq *fidfd_to_eq(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_eq, queue.obj);
}

/**
 * fidfd_eq_entry_alloc() - allocate a zeroed event
 * @len: bytes of data to leave room for
 *
 * Context: Process context. May sleep.
 * Return: the entry, or NULL. kfree() frees one that was never posted.
 */
struct fidfd_eq_entry *fidfd_eq_entry_alloc(size_t len)
{
	return kzalloc(sizeof(struct fidfd_eq_entry) + len, GFP_KERNEL_ACCOUNT);
}

static void fidfd_eq_entry_put(struct fidfd_eq_entry *entry)
{
	if (refcount_dec_and_test(&entry->refs))
		kfree(entry);
}

static void fidfd_eq_set_count(struct fidfd_eq *eq, u32 count)
{
	WRITE_ONCE(eq->page->pending, count);
	/* Pairs with fidfd_eq_pending(): the page never lags behind the fd. */
	smp_store_release(&eq->count, count);
}

static __poll_t fidfd_eq_pending(struct fidfd_queue *queue)
{
	struct fidfd_eq *eq = fidfd_to_eq(&queue->obj);

	/* Pairs with fidfd_eq_set_count(). */
	return smp_load_acquire(&eq->count) ? FIDFD_READABLE : 0;
}

static void fidfd_eq_append(struct fidfd_eq *eq, struct fidfd_eq_entry *entry)
{
	refcount_set(&entry->refs, 1);
	list_add_tail(&entry->node, &eq->entries);
	fidfd_eq_set_count(eq, eq->count + 1);
	fidfd_queue_notify(&eq->queue, true);
}

static void fidfd_eq_remove(struct fidfd_eq *eq, struct fidfd_eq_entry *entry)
{
	list_del_init(&entry->node);
	fidfd_eq_set_count(eq, eq->count - 1);
	fidfd_eq_entry_put(entry);
}

static void fidfd_eq_release(struct fidfd_eq *eq)
{
	struct fidfd_eq_entry *entry, *next;

	eq->acceptor = NULL;
	list_for_each_entry_safe(entry, next, &eq->held, node)
		fidfd_eq_append(eq, entry);
	INIT_LIST_HEAD(&eq->held);
}

static void fidfd_eq_release_work(struct work_struct *work)
{
	struct fidfd_eq *eq = container_of(work, struct fidfd_eq, release.work);

	spin_lock(&eq->queue.lock);
	fidfd_eq_release(eq);
	spin_unlock(&eq->queue.lock);
}

/**
 * fidfd_eq_expect_accept() - put later connection requests behind an accept's event
 * @eq: the EQ
 * @owner: the endpoint that is about to accept
 *
 * Its peer learns first that they are connected, and may at once connect again.
 * A server that handles one connection at a time must not see that request first.
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_eq_expect_accept(struct fidfd_eq *eq, const void *owner)
{
	spin_lock(&eq->queue.lock);
	/* A server with two accepts under way can take events in any order. */
	fidfd_eq_release(eq);
	eq->acceptor = owner;
	mod_delayed_work(fidfd_wq, &eq->release, FIDFD_ACCEPT_GRACE);
	spin_unlock(&eq->queue.lock);
}

/**
 * fidfd_eq_post() - append an event, and wake the EQ's readers
 * @eq: the EQ
 * @entry: the event, which the EQ owns from now on
 * @owner: the poster, for fidfd_eq_purge()
 *
 * Cannot fail: the EQ's limit applies only to events that user space writes.
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_eq_post(struct fidfd_eq *eq, struct fidfd_eq_entry *entry,
		   const void *owner)
{
	bool request = entry->event.type == FIDFD_EVENT_CONNREQ ||
		       entry->event.type == FIDFD_EVENT_VERBS_CONNREQ;

	entry->owner = owner;
	spin_lock(&eq->queue.lock);
	if (request && eq->acceptor)
		list_add_tail(&entry->node, &eq->held);
	else
		fidfd_eq_append(eq, entry);
	if (owner == eq->acceptor)
		fidfd_eq_release(eq);
	spin_unlock(&eq->queue.lock);
}

/**
 * fidfd_eq_purge() - drop one poster's unread events
 * @eq: the EQ
 * @owner: the poster
 *
 * Context: Process context. Takes only spinlocks.
 */
void fidfd_eq_purge(struct fidfd_eq *eq, const void *owner)
{
	struct fidfd_eq_entry *entry, *next;

	spin_lock(&eq->queue.lock);
	list_for_each_entry_safe(entry, next, &eq->entries, node)
		if (entry->owner == owner)
			fidfd_eq_remove(eq, entry);
	list_for_each_entry_safe(entry, next, &eq->held, node) {
		if (entry->owner == owner) {
			list_del(&entry->node);
			kfree(entry);
		}
	}
	if (owner == eq->acceptor)
		fidfd_eq_release(eq);
	spin_unlock(&eq->queue.lock);
}

static struct fidfd_eq_entry *fidfd_eq_get_first(struct fidfd_eq *eq)
{
	struct fidfd_eq_entry *entry;

	spin_lock(&eq->queue.lock);
	entry = list_first_entry_or_null(&eq->entries, typeof(*entry), node);
	if (entry)
		refcount_inc(&entry->refs);
	spin_unlock(&eq->queue.lock);
	return entry;
}

/* False if another reader, or a purge, came first. */
static bool fidfd_eq_claim(struct fidfd_eq *eq, struct fidfd_eq_entry *entry)
{
	bool queued;

	spin_lock(&eq->queue.lock);
	queued = !list_empty(&entry->node);
	if (queued)
		fidfd_eq_remove(eq, entry);
	spin_unlock(&eq->queue.lock);
	return queued;
}

/* Returns 0 if another reader, or a purge, removed the event meanwhile. */
static ssize_t fidfd_eq_deliver(struct fidfd_eq *eq,
				struct fidfd_eq_entry *entry,
				struct iov_iter *to, u32 flags)
{
	const struct fidfd_event *event = &entry->event;
	size_t len = struct_size(event, data, event->len);
	size_t copied;

	if (flags & (event->error ? FIDFD_EQ_NO_ERROR : FIDFD_EQ_ONLY_ERROR))
		return -ENOMSG;
	if (iov_iter_count(to) < len)
		return -EMSGSIZE;
	copied = copy_to_iter(event, len, to);
	if (copied == len &&
	    ((flags & FIDFD_EQ_PEEK) || fidfd_eq_claim(eq, entry)))
		return len;
	iov_iter_revert(to, copied);
	return copied == len ? 0 : -EFAULT;
}

static ssize_t fidfd_eq_fetch(struct fidfd_eq *eq, struct iov_iter *to,
			      u32 flags)
{
	do {
		struct fidfd_eq_entry *entry = fidfd_eq_get_first(eq);
		ssize_t ret;

		if (!entry)
			return -EAGAIN;
		ret = fidfd_eq_deliver(eq, entry, to, flags);
		fidfd_eq_entry_put(entry);
		if (ret)
			return ret;
		cond_resched();
	} while (!fatal_signal_pending(current));
	return -EINTR;
}

static ssize_t fidfd_eq_take(struct fidfd_queue *queue, struct iov_iter *to)
{
	return fidfd_eq_fetch(fidfd_to_eq(&queue->obj), to, 0);
}

static long fidfd_eq_read(struct fidfd_obj *obj, void *arg)
{
	const u32 filters = FIDFD_EQ_NO_ERROR | FIDFD_EQ_ONLY_ERROR;
	const struct fidfd_eq_io *cmd = arg;
	struct iov_iter to;
	struct iovec iov;

	if ((cmd->flags & ~(FIDFD_EQ_PEEK | filters)) || cmd->reserved)
		return -EOPNOTSUPP;
	if ((cmd->flags & filters) == filters)
		return -EINVAL;
	fidfd_user_iter(&to, &iov, cmd->event, cmd->len);
	return fidfd_eq_fetch(fidfd_to_eq(obj), &to, cmd->flags);
}

static int fidfd_eq_may_write(const struct fidfd_eq *eq, u32 type)
{
	switch (type) {
	case FIDFD_EVENT_USER:
		return eq->writable ? 0 : -EACCES;
	case FIDFD_EVENT_AV_COMPLETE:
	case FIDFD_EVENT_MR_COMPLETE:
		return 0;
	case FIDFD_EVENT_CONNREQ:
	case FIDFD_EVENT_VERBS_CONNREQ:
	case FIDFD_EVENT_CONNECTED:
	case FIDFD_EVENT_SHUTDOWN:
		return -EINVAL;
	default:
		return -EOPNOTSUPP;
	}
}

static struct fidfd_eq_entry *fidfd_eq_import(const struct fidfd_eq *eq,
					      const struct fidfd_eq_io *cmd)
{
	const struct fidfd_event __user *src = u64_to_user_ptr(cmd->event);
	struct fidfd_eq_entry *entry;
	struct fidfd_event event;
	int err;

	if (cmd->len < sizeof(event))
		return ERR_PTR(-EINVAL);
	if (copy_from_user(&event, src, sizeof(event)))
		return ERR_PTR(-EFAULT);
	err = fidfd_eq_may_write(eq, event.type);
	if (err)
		return ERR_PTR(err);
	if (event.len > FIDFD_MAX_EVENT_DATA ||
	    event.len > cmd->len - sizeof(event))
		return ERR_PTR(-EINVAL);

	entry = fidfd_eq_entry_alloc(event.len);
	if (!entry)
		return ERR_PTR(-ENOMEM);
	entry->event = event;
	if (copy_from_user(entry->event.data, src->data, event.len)) {
		kfree(entry);
		return ERR_PTR(-EFAULT);
	}
	return entry;
}

static long fidfd_eq_write(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_eq *eq = fidfd_to_eq(obj);
	const struct fidfd_eq_io *cmd = arg;
	struct fidfd_eq_entry *entry;
	long ret;

	if (cmd->flags || cmd->reserved)
		return -EOPNOTSUPP;
	entry = fidfd_eq_import(eq, cmd);
	if (IS_ERR(entry))
		return PTR_ERR(entry);
	ret = struct_size(&entry->event, data, entry->event.len);

	spin_lock(&eq->queue.lock);
	if (eq->count < eq->limit) {
		fidfd_eq_append(eq, entry);
	} else {
		kfree(entry);
		ret = -EAGAIN;
	}
	spin_unlock(&eq->queue.lock);
	return ret;
}

static long fidfd_eq_wait(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_waiter waiter = { .check = fidfd_queue_check };

	return fidfd_queue_wait_plain(to_queue(obj), &waiter, arg);
}

static int fidfd_eq_mmap(struct fidfd_obj *obj, struct vm_area_struct *vma)
{
	struct fidfd_eq *eq = fidfd_to_eq(obj);

	if (fidfd_mmap_offset(vma) != FIDFD_MMAP_KERNEL)
		return -EINVAL;
	return fidfd_area_map(vma, eq->page, sizeof(*eq->page), false);
}

static void fidfd_eq_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	fidfd_queue_show(obj, r);
	fidfd_show(r, ENTRIES, fidfd_to_eq(obj)->limit);
	fidfd_show(r, PENDING, READ_ONCE(fidfd_to_eq(obj)->count));
}

static void fidfd_eq_mark_dead(struct fidfd_queue *queue)
{
	WRITE_ONCE(fidfd_to_eq(&queue->obj)->page->flags, FIDFD_RING_DEAD);
}

static void fidfd_eq_free(struct fidfd_obj *obj)
{
	struct fidfd_eq *eq = fidfd_to_eq(obj);
	struct fidfd_eq_entry *entry, *next;

	cancel_delayed_work_sync(&eq->release);
	list_splice(&eq->held, &eq->entries);
	list_for_each_entry_safe(entry, next, &eq->entries, node) {
		kfree(entry);
		cond_resched();
	}
	fidfd_area_free(eq->page, sizeof(*eq->page));
	kfree(eq);
}

static const struct fidfd_ioctl fidfd_eq_ioctls[] = {
	FIDFD_IOCTL(FIDFD_EQ_READ, fidfd_eq_io, 0, fidfd_eq_read),
	FIDFD_IOCTL(FIDFD_WAIT, fidfd_wait, 0, fidfd_eq_wait),
	FIDFD_IOCTL(FIDFD_EQ_WRITE, fidfd_eq_io, 0, fidfd_eq_write),
	{}
};

static const struct fidfd_queue_ops fidfd_eq_ops = {
	.class.kind = FIDFD_KIND_EQ,
	.class.name = "[fidfd-eq]",
	.class.ioctls = fidfd_eq_ioctls,
	.class.poll = fidfd_queue_poll,
	.class.read = fidfd_queue_read,
	.class.mmap = fidfd_eq_mmap,
	.class.show = fidfd_eq_show,
	.class.retire = fidfd_queue_retire,
	.class.free = fidfd_eq_free,
	.pending = fidfd_eq_pending,
	.take = fidfd_eq_take,
	.mark_dead = fidfd_eq_mark_dead,
};

/**
 * fidfd_eq_create() - handle FIDFD_EQ_CREATE
 * @fabric: the parent
 * @arg: a struct fidfd_eq_create
 *
 * Context: Process context. May sleep.
 * Return: the new fd, or a negative errno.
 */
long fidfd_eq_create(struct fidfd_obj *fabric, void *arg)
{
	const struct fidfd_eq_create *cmd = arg;
	struct fidfd_queue *queue;
	struct fidfd_eq *eq;

	if ((cmd->flags & ~FIDFD_EQ_WRITABLE) || cmd->reserved)
		return -EOPNOTSUPP;
	if (cmd->entries > FIDFD_MAX_EQ_SIZE)
		return -EINVAL;
	queue = fidfd_queue_alloc(sizeof(*eq), &fidfd_eq_ops, fabric);
	if (IS_ERR(queue))
		return PTR_ERR(queue);

	eq = fidfd_to_eq(&queue->obj);
	INIT_LIST_HEAD(&eq->entries);
	INIT_LIST_HEAD(&eq->held);
	INIT_DELAYED_WORK(&eq->release, fidfd_eq_release_work);
	eq->limit = cmd->entries ?: FIDFD_DEF_EQ_SIZE;
	eq->writable = cmd->flags & FIDFD_EQ_WRITABLE;
	eq->page = fidfd_area_alloc(sizeof(*eq->page));
	return fidfd_queue_publish(queue, eq->page ? 0 : -ENOMEM);
}

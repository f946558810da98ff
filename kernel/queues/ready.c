// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A set's ready list. A member goes on the list when its queue may have become
 * ready. User space empties a queue without telling the kernel, so whoever
 * reads or polls the set checks each listed member again, and drops the idle
 * ones.
 */
#include "queues/cntr.h"
#include "queues/ready.h"
#include "queues/set.h"

/* Members reported for one hold of the lock. */
#define FIDFD_SET_BATCH 16

/**
 * struct fidfd_batch - a read's reports between gathering and copying them
 * @read: the number of the read, or 0 before its first batch
 * @len: reports in this batch
 * @ready: the reports
 * @members: the member of each report, with a reference; NULL for a signal
 * @counted: the members' counts as of the reports
 */
struct fidfd_batch {
	u64 read;
	unsigned int len;
	struct fidfd_ready ready[FIDFD_SET_BATCH];
	struct fidfd_member *members[FIDFD_SET_BATCH];
	unsigned long counted[FIDFD_SET_BATCH];
};

static unsigned long fidfd_member_count(const struct fidfd_member *member)
{
	return fidfd_cntr_counted(fidfd_to_cntr(&member->queue->obj));
}

static __poll_t fidfd_member_events(const struct fidfd_member *member)
{
	__poll_t events;

	if (member->counts)
		return fidfd_member_count(member) != member->counted ? EPOLLIN :
								       0;
	events = fidfd_queue_events(member->queue);
	/*
	 * A poll set hangs up with its members, and reports that once for all.
	 */
	if ((events & EPOLLHUP) && fidfd_is_pollset(member->set))
		return 0;
	return events & ~EPOLLRDNORM;
}

/* Drops idle members from the front of the list until it finds a ready one. */
static struct fidfd_member *fidfd_set_first_ready(struct fidfd_set *set,
						  __poll_t *events)
{
	struct fidfd_member *member, *next;

	lockdep_assert_held(&set->queue.lock);
	list_for_each_entry_safe(member, next, &set->ready, ready_node) {
		*events = fidfd_member_events(member);
		if (*events)
			return member;
		list_del_init(&member->ready_node);
	}
	return NULL;
}

/* Call before waking anybody, since a woken thread may read only the page. */
static void fidfd_set_mark(struct fidfd_set *set, u32 bit)
{
	lockdep_assert_held(&set->queue.lock);
	WRITE_ONCE(set->page->busy, set->page->busy | bit);
}

/**
 * fidfd_set_mark_itself() - show in the page that a set is signalled or dead
 * @queue: the set
 *
 * Context: The set's lock is held.
 */
void fidfd_set_mark_itself(struct fidfd_queue *queue)
{
	fidfd_set_mark(to_set(&queue->obj), FIDFD_SET_ITSELF);
}

/**
 * fidfd_set_take_signal() - consume a set's FIDFD_SIGNAL
 * @set: the set
 *
 * Context: The set's lock is held.
 */
void fidfd_set_take_signal(struct fidfd_set *set)
{
	lockdep_assert_held(&set->queue.lock);
	set->queue.signalled = false;
	if (!set->queue.status)
		WRITE_ONCE(set->page->busy,
			   set->page->busy & ~FIDFD_SET_ITSELF);
}

static void fidfd_set_mark_if_idle(struct fidfd_set *set)
{
	lockdep_assert_held(&set->queue.lock);
	if (list_empty(&set->ready))
		WRITE_ONCE(set->page->busy, set->page->busy & FIDFD_SET_ITSELF);
}

/**
 * fidfd_set_pending() - a set's ->pending()
 * @queue: the set
 *
 * Context: The set's lock is held.
 * Return: FIDFD_READABLE if it is signalled or a member is ready, else 0.
 */
__poll_t fidfd_set_pending(struct fidfd_queue *queue)
{
	struct fidfd_set *set = to_set(&queue->obj);
	__poll_t events;

	if (queue->signalled || fidfd_set_first_ready(set, &events))
		return FIDFD_READABLE;
	fidfd_set_mark_if_idle(set);
	return 0;
}

/**
 * fidfd_member_update() - list a member and notify its set, if it is ready
 * @member: the member
 *
 * A queue changes before it takes the set's lock to come here. So if
 * fidfd_set_first_ready() misses the change and drops the member, this call
 * puts it back.
 *
 * Context: The set's lock is held.
 */
void fidfd_member_update(struct fidfd_member *member)
{
	struct fidfd_set *set = member->set;

	lockdep_assert_held(&set->queue.lock);
	if (!fidfd_member_events(member))
		return;
	if (list_empty(&member->ready_node))
		list_add_tail(&member->ready_node, &set->ready);
	fidfd_set_mark(set, member->group);
	fidfd_queue_notify(&set->queue, true);
}

/**
 * fidfd_sets_notify() - pass a queue's change on to the sets that it is in
 * @queue: the queue
 * @edge: as for fidfd_queue_notify(). A poll set learns of each count of a
 *	counter even without it.
 *
 * Context: The queue's lock is held. Takes each set's.
 */
void fidfd_sets_notify(struct fidfd_queue *queue, bool edge)
{
	struct fidfd_member *member;

	list_for_each_entry(member, &queue->memberships, queue_node) {
		if (!edge && !member->counts)
			continue;
		spin_lock(&member->set->queue.lock);
		fidfd_member_update(member);
		spin_unlock(&member->set->queue.lock);
	}
}

static void fidfd_batch_add(struct fidfd_batch *batch,
			    struct fidfd_member *member, __poll_t events)
{
	static const u8 kinds[] = {
		[FIDFD_KIND_EQ] = FIDFD_READY_EQ,
		[FIDFD_KIND_CQ] = FIDFD_READY_CQ,
		[FIDFD_KIND_CNTR] = FIDFD_READY_CNTR,
	};
	unsigned int i = batch->len++;

	batch->members[i] = member;
	batch->ready[i] = (struct fidfd_ready){
		.context = member ? member->context : 0,
		.kind = member ? kinds[member->queue->obj.class->kind] :
				 FIDFD_READY_SIGNAL,
		.events = (__force u32)events,
	};
	if (!member)
		return;
	refcount_inc(&member->refs);
	member->read = max(member->read, batch->read);
	if (member->counts)
		batch->counted[i] = fidfd_member_count(member);
}

/*
 * Reported members go to the back of the list, so that all get a turn. A later
 * batch stops at the first member that this read may have reported already.
 */
static void fidfd_batch_gather(struct fidfd_batch *batch, struct fidfd_set *set,
			       size_t room)
{
	bool first = !batch->read;
	struct fidfd_member *member;
	LIST_HEAD(reported);
	__poll_t events;

	batch->len = 0;
	spin_lock(&set->queue.lock);
	if (first) {
		batch->read = ++set->reads;
		if (set->queue.signalled)
			fidfd_batch_add(batch, NULL, EPOLLIN);
	}
	while (batch->len < min_t(size_t, room, FIDFD_SET_BATCH)) {
		member = fidfd_set_first_ready(set, &events);
		if (!member || (!first && member->read >= batch->read))
			break;
		fidfd_batch_add(batch, member, events);
		list_move_tail(&member->ready_node, &reported);
	}
	list_splice_tail(&reported, &set->ready);
	fidfd_set_mark_if_idle(set);
	spin_unlock(&set->queue.lock);
}

/* Consumes the first @copied reports, and drops the references of all. */
static void fidfd_batch_commit(struct fidfd_batch *batch, struct fidfd_set *set,
			       unsigned int copied)
{
	unsigned int i;

	spin_lock(&set->queue.lock);
	for (i = 0; i < batch->len; i++) {
		struct fidfd_member *member = batch->members[i];

		if (i < copied && !member)
			fidfd_set_take_signal(set);
		else if (i < copied && member->counts)
			member->counted = batch->counted[i];
		if (member)
			fidfd_member_put(member);
	}
	spin_unlock(&set->queue.lock);
}

/**
 * fidfd_set_take() - a set's ->take(): report the members that are ready
 * @queue: the set
 * @to: gets an array of struct fidfd_ready
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: the bytes copied, -EAGAIN if nothing is ready, -EINVAL if @to is too
 * small for one report, or -EFAULT.
 */
ssize_t fidfd_set_take(struct fidfd_queue *queue, struct iov_iter *to)
{
	const size_t size = sizeof(struct fidfd_ready);
	struct fidfd_set *set = to_set(&queue->obj);
	struct fidfd_batch batch;
	size_t total = 0, done;

	if (iov_iter_count(to) < size)
		return -EINVAL;
	batch.read = 0;
	do {
		fidfd_batch_gather(&batch, set, iov_iter_count(to) / size);
		if (!batch.len)
			return total ? total * size : -EAGAIN;
		done = copy_to_iter(batch.ready, batch.len * size, to);
		iov_iter_revert(to, done % size);
		done /= size;
		fidfd_batch_commit(&batch, set, done);
		total += done;
		cond_resched();
	} while (done == FIDFD_SET_BATCH);
	return total ? total * size : -EFAULT;
}

/**
 * fidfd_set_read() - handle FIDFD_SET_READ, which never blocks
 * @obj: the set
 * @arg: a struct fidfd_set_read
 *
 * Context: May sleep. No lock of ours may be held.
 * Return: the number of reports, which may be 0, or a negative errno.
 */
long fidfd_set_read(struct fidfd_obj *obj, void *arg)
{
	const size_t size = sizeof(struct fidfd_ready);
	const struct fidfd_set_read *cmd = arg;
	struct iov_iter to;
	struct iovec iov;
	ssize_t ret;

	if (!cmd->count)
		return 0;
	/* Room for every member and a signal is all that can be used. */
	fidfd_user_iter(&to, &iov, cmd->ready,
			min(cmd->count, FIDFD_MAX_SET_MEMBERS + 1U) * size);
	ret = fidfd_queue_read(obj, &to, true);
	if (ret < 0)
		return ret == -EAGAIN ? 0 : ret;
	return ret / size;
}

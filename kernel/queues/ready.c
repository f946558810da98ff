// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A set's ready list. A member that may have become ready puts its link there.
 * Consumers empty a member behind our back, so whoever looks at the set checks
 * each link again and drops those that are idle.
 */
#include "queues/cntr.h"
#include "queues/set.h"

/* Members reported for one hold of the lock. */
#define FIDFD_SET_BATCH 16

/**
 * struct fidfd_batch - a read's reports between gathering and copying them
 * @read: the number of the read, or 0 before its first batch
 * @len: reports in this batch
 * @ready: the reports
 * @links: whose they are, with references; NULL for a signal
 * @counted: the links' counts as of the reports
 */
struct fidfd_batch {
	u64 read;
	unsigned int len;
	struct fidfd_ready ready[FIDFD_SET_BATCH];
	struct fidfd_link *links[FIDFD_SET_BATCH];
	unsigned long counted[FIDFD_SET_BATCH];
};

static unsigned long fidfd_link_count(const struct fidfd_link *link)
{
	return fidfd_cntr_counted(fidfd_to_cntr(&link->member->obj));
}

static __poll_t fidfd_link_events(const struct fidfd_link *link)
{
	__poll_t events;

	if (link->counts)
		return fidfd_link_count(link) != link->counted ? EPOLLIN : 0;
	events = fidfd_queue_events(link->member);
	/* A poll set dies with its members, and speaks for them all. */
	if ((events & EPOLLHUP) && fidfd_is_pollset(link->set))
		return 0;
	return events & ~EPOLLRDNORM;
}

/* Drops idle links from the front of the list until it finds a ready one. */
static struct fidfd_link *fidfd_set_first(struct fidfd_set *set,
					  __poll_t *events)
{
	struct fidfd_link *link, *next;

	lockdep_assert_held(&set->queue.lock);
	list_for_each_entry_safe(link, next, &set->ready, ready_node) {
		*events = fidfd_link_events(link);
		if (*events)
			return link;
		list_del_init(&link->ready_node);
	}
	return NULL;
}

/* Before anybody is woken, who might look only at the page. */
static void fidfd_set_mark(struct fidfd_set *set, u32 bit)
{
	lockdep_assert_held(&set->queue.lock);
	WRITE_ONCE(set->page->busy, set->page->busy | bit);
}

void fidfd_set_mark_itself(struct fidfd_queue *queue)
{
	fidfd_set_mark(to_set(&queue->obj), FIDFD_SET_ITSELF);
}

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

__poll_t fidfd_set_pending(struct fidfd_queue *queue)
{
	struct fidfd_set *set = to_set(&queue->obj);
	__poll_t events;

	if (queue->signalled || fidfd_set_first(set, &events))
		return FIDFD_READABLE;
	fidfd_set_mark_if_idle(set);
	return 0;
}

/*
 * A member changes before it takes the set's lock to come here. So a link that
 * fidfd_set_first() drops, having missed the change, is put back.
 */
void fidfd_link_offer(struct fidfd_link *link)
{
	struct fidfd_set *set = link->set;

	lockdep_assert_held(&set->queue.lock);
	if (!fidfd_link_events(link))
		return;
	if (list_empty(&link->ready_node))
		list_add_tail(&link->ready_node, &set->ready);
	fidfd_set_mark(set, link->group);
	fidfd_queue_notify(&set->queue, true);
}

/* A poll set hears of each count, whatever the counter's own fd makes of it. */
void fidfd_sets_notify(struct fidfd_queue *member, bool edge)
{
	struct fidfd_link *link;

	list_for_each_entry(link, &member->links, member_node) {
		if (!edge && !link->counts)
			continue;
		spin_lock(&link->set->queue.lock);
		fidfd_link_offer(link);
		spin_unlock(&link->set->queue.lock);
	}
}

static void fidfd_batch_add(struct fidfd_batch *batch, struct fidfd_link *link,
			    __poll_t events)
{
	static const u8 kinds[] = {
		[FIDFD_KIND_EQ] = FIDFD_READY_EQ,
		[FIDFD_KIND_CQ] = FIDFD_READY_CQ,
		[FIDFD_KIND_CNTR] = FIDFD_READY_CNTR,
	};
	unsigned int i = batch->len++;

	batch->links[i] = link;
	batch->ready[i] = (struct fidfd_ready){
		.context = link ? link->context : 0,
		.kind = link ? kinds[link->member->obj.class->kind] :
			       FIDFD_READY_SIGNAL,
		.events = (__force u32)events,
	};
	if (!link)
		return;
	refcount_inc(&link->refs);
	link->read = max(link->read, batch->read);
	if (link->counts)
		batch->counted[i] = fidfd_link_count(link);
}

/*
 * Those reported go to the back of the list, so that members take turns. A
 * later batch stops at the first that this read may have reported already.
 */
static void fidfd_batch_gather(struct fidfd_batch *batch, struct fidfd_set *set,
			       size_t room)
{
	bool first = !batch->read;
	struct fidfd_link *link;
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
		link = fidfd_set_first(set, &events);
		if (!link || (!first && link->read >= batch->read))
			break;
		fidfd_batch_add(batch, link, events);
		list_move_tail(&link->ready_node, &reported);
	}
	list_splice_tail(&reported, &set->ready);
	fidfd_set_mark_if_idle(set);
	spin_unlock(&set->queue.lock);
}

/* Consumes the first @copied reports, and lets go of all. */
static void fidfd_batch_settle(struct fidfd_batch *batch, struct fidfd_set *set,
			       unsigned int copied)
{
	unsigned int i;

	spin_lock(&set->queue.lock);
	for (i = 0; i < batch->len; i++) {
		struct fidfd_link *link = batch->links[i];

		if (i < copied && !link)
			fidfd_set_take_signal(set);
		else if (i < copied && link->counts)
			link->counted = batch->counted[i];
		if (link)
			fidfd_link_put(link);
	}
	spin_unlock(&set->queue.lock);
}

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
		fidfd_batch_settle(&batch, set, done);
		total += done;
		cond_resched();
	} while (done == FIDFD_SET_BATCH);
	return total ? total * size : -EFAULT;
}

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

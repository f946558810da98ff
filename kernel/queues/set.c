// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Wait sets and poll sets: their fds, and adding and removing members.
 * queues/ready.c tracks which members are ready.
 */
#include "core/area.h"
#include "queues/ready.h"
#include "queues/set.h"

/*
 * Returns NULL if @queue is not in @set; *@others is then its number of sets.
 */
static struct fidfd_member *fidfd_member_find(struct fidfd_queue *queue,
					      const struct fidfd_set *set,
					      unsigned int *others)
{
	struct fidfd_member *member;

	lockdep_assert_held(&queue->lock);
	*others = 0;
	list_for_each_entry(member, &queue->memberships, queue_node) {
		if (member->set == set)
			return member;
		++*others;
	}
	return NULL;
}

static int fidfd_member_insert(struct fidfd_member *member)
{
	struct fidfd_queue *queue = member->queue;
	struct fidfd_set *set = member->set;
	unsigned int others;

	if (fidfd_member_find(queue, set, &others))
		return -EEXIST;
	if (others >= FIDFD_MAX_MEMBER_SETS ||
	    set->count >= FIDFD_MAX_SET_MEMBERS)
		return -ENOSPC;
	if (set->queue.status)
		return set->queue.status;
	if (!fidfd_obj_use(&set->queue.obj))
		return -EBADFD;

	if (fidfd_is_pollset(set))
		fidfd_obj_use_again(&queue->obj);
	else
		WRITE_ONCE(queue->waitsets, queue->waitsets + 1);
	list_add_tail(&member->queue_node, &queue->memberships);
	list_add_tail(&member->set_node, &set->members);
	set->count++;
	fidfd_member_update(member);
	return 0;
}

static int fidfd_set_add_member(struct fidfd_set *set,
				struct fidfd_queue *queue,
				const struct fidfd_set_member *cmd)
{
	struct fidfd_member *member =
		kzalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	int err;

	if (!member)
		return -ENOMEM;
	member->set = set;
	member->queue = queue;
	member->context = cmd->context;
	member->group = BIT(cmd->fd % FIDFD_SET_GROUPS);
	member->counts = fidfd_is_pollset(set) &&
			 queue->obj.class->kind == FIDFD_KIND_CNTR;
	INIT_LIST_HEAD(&member->ready_node);
	refcount_set(&member->refs, 1);

	spin_lock(&queue->lock);
	spin_lock(&set->queue.lock);
	err = fidfd_member_insert(member);
	spin_unlock(&set->queue.lock);
	spin_unlock(&queue->lock);
	if (err)
		kfree(member);
	return err;
}

/* The caller has references to both, and holds no lock. */
static int fidfd_set_del_member(struct fidfd_set *set,
				struct fidfd_queue *queue)
{
	bool pollset = fidfd_is_pollset(set);
	struct fidfd_member *member;
	unsigned int others;

	spin_lock(&queue->lock);
	member = fidfd_member_find(queue, set, &others);
	if (member) {
		list_del(&member->queue_node);
		WRITE_ONCE(queue->waitsets, queue->waitsets - !pollset);
		spin_lock(&set->queue.lock);
		list_del(&member->set_node);
		list_del(&member->ready_node);
		set->count--;
		spin_unlock(&set->queue.lock);
	}
	spin_unlock(&queue->lock);
	if (!member)
		return -ENOENT;

	fidfd_member_put(member);
	if (pollset)
		fidfd_obj_unuse(&queue->obj);
	fidfd_obj_unuse(&set->queue.obj);
	return 0;
}

/* Ends every membership of @end, which is either a set or a queue in sets. */
static void
fidfd_members_del_all(struct fidfd_queue *end,
		      struct fidfd_member *(*first)(struct fidfd_queue *queue))
{
	for (;;) {
		struct fidfd_queue *queue;
		struct fidfd_member *member;
		struct fidfd_set *set;

		spin_lock(&end->lock);
		member = first(end);
		if (!member)
			break;
		/* The other end may be closing too, but is not freed yet. */
		set = member->set;
		queue = member->queue;
		fidfd_obj_get(&set->queue.obj);
		fidfd_obj_get(&queue->obj);
		spin_unlock(&end->lock);

		fidfd_set_del_member(set, queue);
		fidfd_obj_put(&queue->obj);
		fidfd_obj_put(&set->queue.obj);
		cond_resched();
	}
	spin_unlock(&end->lock);
}

static struct fidfd_member *
fidfd_queue_first_membership(struct fidfd_queue *queue)
{
	return list_first_entry_or_null(&queue->memberships,
					struct fidfd_member, queue_node);
}

/**
 * fidfd_sets_leave() - remove a queue from every set that it is in
 * @queue: the queue
 *
 * Context: May sleep. No lock of ours may be held.
 */
void fidfd_sets_leave(struct fidfd_queue *queue)
{
	fidfd_members_del_all(queue, fidfd_queue_first_membership);
}

static struct fidfd_member *fidfd_set_first_member(struct fidfd_queue *set)
{
	return list_first_entry_or_null(&to_set(&set->obj)->members,
					struct fidfd_member, set_node);
}

/*
 * Without the fd nobody can read the set or remove members, so remove them all.
 */
static void fidfd_set_release(struct fidfd_obj *obj)
{
	fidfd_members_del_all(to_queue(obj), fidfd_set_first_member);
}

static struct fidfd_obj *fidfd_set_candidate(struct fidfd_obj *set, int fd)
{
	unsigned int kinds = BIT(FIDFD_KIND_CQ) | BIT(FIDFD_KIND_CNTR);

	if (!fidfd_is_pollset(to_set(set)))
		kinds |= BIT(FIDFD_KIND_EQ);
	return fidfd_obj_from_fd(fd, kinds, set);
}

static long fidfd_set_add(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_set_member *cmd = arg;
	struct fidfd_obj *queue = fidfd_set_candidate(obj, cmd->fd);
	int err;

	if (IS_ERR(queue))
		return PTR_ERR(queue);
	err = fidfd_set_add_member(to_set(obj), to_queue(queue), cmd);
	fidfd_obj_unuse(queue);
	return err;
}

static long fidfd_set_del(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_set_member *cmd = arg;
	struct fidfd_obj *queue = fidfd_set_candidate(obj, cmd->fd);
	int err;

	if (IS_ERR(queue))
		return PTR_ERR(queue);
	err = fidfd_set_del_member(to_set(obj), to_queue(queue));
	fidfd_obj_unuse(queue);
	return err;
}

static int fidfd_waitset_check(struct fidfd_queue *queue,
			       const struct fidfd_waiter *waiter)
{
	return queue->signalled ? -ECANCELED : fidfd_queue_check(queue, waiter);
}

static long fidfd_waitset_wait(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_waiter waiter = { .check = fidfd_waitset_check };
	struct fidfd_queue *queue = to_queue(obj);
	int err = fidfd_queue_wait_plain(queue, &waiter, arg);

	if (err == -ECANCELED) {
		spin_lock(&queue->lock);
		fidfd_set_take_signal(to_set(obj));
		spin_unlock(&queue->lock);
	}
	return err;
}

static long fidfd_waitset_signal(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_queue *queue = to_queue(obj);

	spin_lock(&queue->lock);
	queue->signalled = true;
	fidfd_set_mark_itself(queue);
	fidfd_queue_notify(queue, true);
	spin_unlock(&queue->lock);
	return 0;
}

static int fidfd_set_mmap(struct fidfd_obj *obj, struct vm_area_struct *vma)
{
	struct fidfd_set *set = to_set(obj);

	if (fidfd_mmap_offset(vma) != FIDFD_MMAP_KERNEL)
		return -EINVAL;
	return fidfd_area_map(vma, set->page, sizeof(*set->page), false);
}

static void fidfd_set_show(struct fidfd_obj *obj, struct fidfd_report *r)
{
	fidfd_queue_show(obj, r);
	fidfd_show(r, MEMBERS, READ_ONCE(to_set(obj)->count));
}

static void fidfd_set_free(struct fidfd_obj *obj)
{
	struct fidfd_set *set = to_set(obj);

	fidfd_area_free(set->page, sizeof(*set->page));
	kfree(set);
}

/* clang-format off */
#define FIDFD_SET_OPS(_kind, _name, _ioctls) {		\
	.class.kind = _kind,				\
	.class.name = _name,				\
	.class.ioctls = _ioctls,			\
	.class.poll = fidfd_queue_poll,			\
	.class.read = fidfd_queue_read,			\
	.class.mmap = fidfd_set_mmap,			\
	.class.show = fidfd_set_show,			\
	.class.retire = fidfd_queue_retire,		\
	.class.release = fidfd_set_release,		\
	.class.hangup = fidfd_queue_hangup,		\
	.class.free = fidfd_set_free,			\
	.pending = fidfd_set_pending,			\
	.take = fidfd_set_take,				\
	.mark_dead = fidfd_set_mark_itself,		\
}

/* clang-format on */

static const struct fidfd_ioctl fidfd_waitset_ioctls[] = {
	FIDFD_IOCTL(FIDFD_WAIT, fidfd_wait, 0, fidfd_waitset_wait),
	FIDFD_IOCTL(FIDFD_SET_READ, fidfd_set_read, 0, fidfd_set_read),
	FIDFD_IOCTL_NOARG(FIDFD_SIGNAL, 0, fidfd_waitset_signal),
	FIDFD_IOCTL(FIDFD_SET_ADD, fidfd_set_member, 0, fidfd_set_add),
	FIDFD_IOCTL(FIDFD_SET_DEL, fidfd_set_member, 0, fidfd_set_del),
	{}
};

static const struct fidfd_ioctl fidfd_pollset_ioctls[] = {
	FIDFD_IOCTL(FIDFD_SET_READ, fidfd_set_read, 0, fidfd_set_read),
	FIDFD_IOCTL(FIDFD_SET_ADD, fidfd_set_member, FIDFD_IOCTL_OWNER,
		    fidfd_set_add),
	FIDFD_IOCTL(FIDFD_SET_DEL, fidfd_set_member, FIDFD_IOCTL_OWNER,
		    fidfd_set_del),
	{}
};

static const struct fidfd_queue_ops fidfd_waitset_ops = FIDFD_SET_OPS(
	FIDFD_KIND_WAITSET, "[fidfd-waitset]", fidfd_waitset_ioctls);
static const struct fidfd_queue_ops fidfd_pollset_ops = FIDFD_SET_OPS(
	FIDFD_KIND_POLLSET, "[fidfd-pollset]", fidfd_pollset_ioctls);

static long fidfd_set_create(const struct fidfd_queue_ops *ops,
			     struct fidfd_obj *parent)
{
	struct fidfd_queue *queue;
	struct fidfd_set *set;

	queue = fidfd_queue_alloc(sizeof(*set), ops, parent);
	if (IS_ERR(queue))
		return PTR_ERR(queue);
	set = to_set(&queue->obj);
	INIT_LIST_HEAD(&set->members);
	INIT_LIST_HEAD(&set->ready);
	set->page = fidfd_area_alloc(sizeof(*set->page));
	return fidfd_queue_publish(queue, set->page ? 0 : -ENOMEM);
}

/**
 * fidfd_waitset_create() - handle FIDFD_WAITSET_CREATE
 * @fabric: the parent
 * @arg: unused
 *
 * Context: Process context. May sleep.
 * Return: the new fd, or a negative errno.
 */
long fidfd_waitset_create(struct fidfd_obj *fabric, void *arg)
{
	return fidfd_set_create(&fidfd_waitset_ops, fabric);
}

/**
 * fidfd_pollset_create() - handle FIDFD_POLLSET_CREATE
 * @domain: the parent
 * @arg: unused
 *
 * Context: Process context. May sleep.
 * Return: the new fd, or a negative errno.
 */
long fidfd_pollset_create(struct fidfd_obj *domain, void *arg)
{
	return fidfd_set_create(&fidfd_pollset_ops, domain);
}

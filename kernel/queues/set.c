// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Wait sets and poll sets: their fds, and who belongs to them. */
#include "queues/set.h"

static struct fidfd_link *fidfd_link_find(struct fidfd_queue *member,
					  const struct fidfd_set *set,
					  unsigned int *others)
{
	struct fidfd_link *link;

	lockdep_assert_held(&member->lock);
	*others = 0;
	list_for_each_entry(link, &member->links, member_node) {
		if (link->set == set)
			return link;
		++*others;
	}
	return NULL;
}

static int fidfd_link_insert(struct fidfd_link *link)
{
	struct fidfd_queue *member = link->member;
	struct fidfd_set *set = link->set;
	unsigned int others;

	if (fidfd_link_find(member, set, &others))
		return -EEXIST;
	if (others >= FIDFD_MAX_MEMBER_SETS ||
	    set->count >= FIDFD_MAX_SET_MEMBERS)
		return -ENOSPC;
	if (set->queue.status)
		return set->queue.status;
	if (!fidfd_obj_use(&set->queue.obj))
		return -EBADFD;

	if (fidfd_is_pollset(set))
		fidfd_obj_use_again(&member->obj);
	else
		WRITE_ONCE(member->waitsets, member->waitsets + 1);
	list_add_tail(&link->member_node, &member->links);
	list_add_tail(&link->set_node, &set->members);
	set->count++;
	fidfd_link_offer(link);
	return 0;
}

static int fidfd_set_link(struct fidfd_set *set, struct fidfd_queue *member,
			  const struct fidfd_set_member *cmd)
{
	struct fidfd_link *link = kzalloc(sizeof(*link), GFP_KERNEL_ACCOUNT);
	int err;

	if (!link)
		return -ENOMEM;
	link->set = set;
	link->member = member;
	link->context = cmd->context;
	link->group = BIT(cmd->fd % FIDFD_SET_GROUPS);
	link->counts = fidfd_is_pollset(set) &&
		       member->obj.class->kind == FIDFD_KIND_CNTR;
	INIT_LIST_HEAD(&link->ready_node);
	refcount_set(&link->refs, 1);

	spin_lock(&member->lock);
	spin_lock(&set->queue.lock);
	err = fidfd_link_insert(link);
	spin_unlock(&set->queue.lock);
	spin_unlock(&member->lock);
	if (err)
		kfree(link);
	return err;
}

/* The caller keeps the memory of both, and holds no lock. */
static int fidfd_set_unlink(struct fidfd_set *set, struct fidfd_queue *member)
{
	bool pollset = fidfd_is_pollset(set);
	struct fidfd_link *link;
	unsigned int others;

	spin_lock(&member->lock);
	link = fidfd_link_find(member, set, &others);
	if (link) {
		list_del(&link->member_node);
		WRITE_ONCE(member->waitsets, member->waitsets - !pollset);
		spin_lock(&set->queue.lock);
		list_del(&link->set_node);
		list_del(&link->ready_node);
		set->count--;
		spin_unlock(&set->queue.lock);
	}
	spin_unlock(&member->lock);
	if (!link)
		return -ENOENT;

	fidfd_link_put(link);
	if (pollset)
		fidfd_obj_unuse(&member->obj);
	fidfd_obj_unuse(&set->queue.obj);
	return 0;
}

/* Removes links until @queue, which is a set or a member, has none. */
static void
fidfd_queue_unlink_all(struct fidfd_queue *queue,
		       struct fidfd_link *(*first)(struct fidfd_queue *queue))
{
	for (;;) {
		struct fidfd_queue *member;
		struct fidfd_link *link;
		struct fidfd_set *set;

		spin_lock(&queue->lock);
		link = first(queue);
		if (!link)
			break;
		/* The other end may be leaving too, but is not gone yet. */
		set = link->set;
		member = link->member;
		fidfd_obj_get(&set->queue.obj);
		fidfd_obj_get(&member->obj);
		spin_unlock(&queue->lock);

		fidfd_set_unlink(set, member);
		fidfd_obj_put(&member->obj);
		fidfd_obj_put(&set->queue.obj);
		cond_resched();
	}
	spin_unlock(&queue->lock);
}

static struct fidfd_link *fidfd_member_first_link(struct fidfd_queue *member)
{
	return list_first_entry_or_null(&member->links, struct fidfd_link,
					member_node);
}

void fidfd_sets_leave(struct fidfd_queue *member)
{
	fidfd_queue_unlink_all(member, fidfd_member_first_link);
}

static struct fidfd_link *fidfd_set_first_link(struct fidfd_queue *set)
{
	return list_first_entry_or_null(&to_set(&set->obj)->members,
					struct fidfd_link, set_node);
}

/* Nobody can look at a set without its fd, or take the members out. */
static void fidfd_set_release(struct fidfd_obj *obj)
{
	fidfd_queue_unlink_all(to_queue(obj), fidfd_set_first_link);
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
	struct fidfd_obj *member = fidfd_set_candidate(obj, cmd->fd);
	int err;

	if (IS_ERR(member))
		return PTR_ERR(member);
	err = fidfd_set_link(to_set(obj), to_queue(member), cmd);
	fidfd_obj_unuse(member);
	return err;
}

static long fidfd_set_del(struct fidfd_obj *obj, void *arg)
{
	const struct fidfd_set_member *cmd = arg;
	struct fidfd_obj *member = fidfd_set_candidate(obj, cmd->fd);
	int err;

	if (IS_ERR(member))
		return PTR_ERR(member);
	err = fidfd_set_unlink(to_set(obj), to_queue(member));
	fidfd_obj_unuse(member);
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

long fidfd_waitset_create(struct fidfd_obj *fabric, void *arg)
{
	return fidfd_set_create(&fidfd_waitset_ops, fabric);
}

long fidfd_pollset_create(struct fidfd_obj *domain, void *arg)
{
	return fidfd_set_create(&fidfd_pollset_ops, domain);
}

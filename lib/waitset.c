// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Wait sets. The module's set takes only fidfd objects. A set opened with
 * FI_FIDFD_WAIT_FOREIGN also takes other ("foreign") fds, and is an epoll
 * instance over those and the module's set.
 */
#include <sys/epoll.h>
#include <unistd.h>

#include "queue.h"

#define FOREIGN_AT_ONCE 256

struct foreign {
	LIST_ENTRY(foreign) link;
	struct fi_fidfd_foreign given;
	unsigned long adds;
};

struct fidfd_waitset {
	struct fidfd_queue queue;
	int epoll_fd; /* -1 without FI_FIDFD_WAIT_FOREIGN */
	unsigned int reads; /* atomic; decides which kind is named first */
	pthread_mutex_t lock; /* guards the lists */
	LIST_HEAD(, fidfd_queue) groups[FIDFD_SET_GROUPS];
	LIST_HEAD(, foreign) foreign_fds;
};

static struct fidfd_waitset *to_waitset(void *fid)
{
	return fid;
}

/**
 * fidfd_waitset_join() - add a queue to a wait set, on which it then holds a
 *	reference
 * @fid: the set
 * @member: the queue
 *
 * Context: Takes the wait set's lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_waitset_join(struct fid_wait *fid, struct fidfd_queue *member)
{
	struct fidfd_waitset *set = to_waitset(fid);
	int ret;

	fidfd_object_lock(&set->queue.obj, &set->lock);
	ret = fidfd_set_change(to_object(fid), FIDFD_SET_ADD, &member->obj);
	if (!ret) {
		member->set = to_queue(fidfd_object_get(to_object(fid)));
		LIST_INSERT_HEAD(
			&set->groups[member->obj.fd % FIDFD_SET_GROUPS], member,
			set_entry);
	}
	fidfd_object_unlock(&set->queue.obj, &set->lock);
	return fidfd_errno(ret);
}

/**
 * fidfd_waitset_leave() - undo fidfd_waitset_join() for a queue that is being
 *	freed
 * @member: the queue, which FIDFD_CLOSE has taken out of the module's set
 *
 * Context: Takes the wait set's lock.
 */
void fidfd_waitset_leave(struct fidfd_queue *member)
{
	struct fidfd_waitset *set = to_waitset(member->set);

	fidfd_object_lock(&set->queue.obj, &set->lock);
	LIST_REMOVE(member, set_entry);
	fidfd_object_unlock(&set->queue.obj, &set->lock);
	fidfd_object_put(&member->set->obj);
}

/*
 * Each bit of the shared page stands for a group of members, one of which may
 * be ready. Checks those groups, with no system call.
 */
static bool member_is_ready(struct fidfd_waitset *set)
{
	const struct fidfd_set_page *page = set->queue.obj.map;
	uint32_t busy = load_acquire(&page->busy);
	struct fidfd_queue *member = NULL;

	if (!busy || busy & FIDFD_SET_ITSELF)
		return busy;

	fidfd_object_lock(&set->queue.obj, &set->lock);
	for (; busy && !member; busy &= busy - 1) {
		member = LIST_FIRST(&set->groups[__builtin_ctz(busy)]);
		while (member && !member->obj.class->trywait(&member->obj))
			member = LIST_NEXT(member, set_entry);
	}
	fidfd_object_unlock(&set->queue.obj, &set->lock);
	return member;
}

/* The epoll data of the module's set. No program's context can equal it. */
static void *module_set_tag(struct fidfd_waitset *set)
{
	return &set->epoll_fd;
}

static int watch(struct fidfd_waitset *set, int fd, uint32_t events, void *mark)
{
	struct epoll_event event = { .events = events, .data.ptr = mark };

	if (epoll_ctl(set->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return fidfd_errno(-errno);
	return 0;
}

static struct foreign *foreign_find(struct fidfd_waitset *set, int fd)
{
	struct foreign *foreign = LIST_FIRST(&set->foreign_fds);

	while (foreign && foreign->given.fd != fd)
		foreign = LIST_NEXT(foreign, link);
	return foreign;
}

static int foreign_add(struct fidfd_waitset *set,
		       const struct fi_fidfd_foreign *given)
{
	struct foreign *foreign = foreign_find(set, given->fd);
	int ret;

	if (foreign) {
		foreign->adds++;
		return 0;
	}

	foreign = malloc(sizeof(*foreign));
	if (!foreign)
		return -FI_ENOMEM;
	ret = watch(set, given->fd, given->events, given->context);
	if (ret) {
		free(foreign);
		return ret;
	}
	*foreign = (struct foreign){ .given = *given, .adds = 1 };
	LIST_INSERT_HEAD(&set->foreign_fds, foreign, link);
	return 0;
}

static int foreign_del(struct fidfd_waitset *set, int fd)
{
	struct foreign *foreign = foreign_find(set, fd);

	if (!foreign)
		return -FI_EINVAL;
	if (--foreign->adds)
		return 0;

	/* This fails if the fd was closed first, which has the same effect. */
	epoll_ctl(set->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	LIST_REMOVE(foreign, link);
	free(foreign);
	return 0;
}

static int foreign_change(struct fidfd_waitset *set, int command, void *arg)
{
	int ret;

	if (set->epoll_fd < 0)
		return -FI_EOPNOTSUPP;
	if (!arg)
		return -FI_EINVAL;

	fidfd_object_lock(&set->queue.obj, &set->lock);
	if (command == FI_FIDFD_WAIT_ADD_FD)
		ret = foreign_add(set, arg);
	else
		ret = foreign_del(set, *(int *)arg);
	fidfd_object_unlock(&set->queue.obj, &set->lock);
	return ret;
}

/* Runs the foreign fds' callbacks. Returns the first result that is not 0. */
static int foreign_check(struct fidfd_waitset *set)
{
	struct foreign *foreign;
	int ret = 0;

	fidfd_object_lock(&set->queue.obj, &set->lock);
	foreign = LIST_FIRST(&set->foreign_fds);
	for (; foreign && !ret; foreign = LIST_NEXT(foreign, link)) {
		if (foreign->given.check) {
			fidfd_no_cancel();
			ret = foreign->given.check(foreign->given.context);
		}
	}
	fidfd_object_unlock(&set->queue.obj, &set->lock);
	return ret;
}

/* Fills what is left of @list from @used on, and returns the new count. */
static int foreign_ready(struct fidfd_waitset *set,
			 struct fi_fidfd_ready_list *list, int used)
{
	struct epoll_event events[FOREIGN_AT_ONCE];
	int room = MIN(list->count - used, FOREIGN_AT_ONCE);
	int count;

	if (set->epoll_fd < 0 || !room)
		return used;

	fidfd_no_cancel();
	/*
	 * Ask only for what fits, so that no edge-triggered event is lost.
	 * epoll rotates its ready list, so the module's set cannot crowd out
	 * the others.
	 */
	count = epoll_wait(set->epoll_fd, events, room, 0);
	for (int i = 0; i < count; i++) {
		if (events[i].data.ptr == module_set_tag(set))
			continue;
		list->ready[used++] = (struct fi_fidfd_ready){
			.context = events[i].data.ptr,
			.kind = FI_FIDFD_READY_FOREIGN,
			.events = events[i].events,
		};
	}
	return used;
}

/* Uses poll(), since epoll_wait() would consume edge-triggered events. */
static int poll_set(struct fidfd_waitset *set, int64_t timeout_ns)
{
	struct pollfd pollfd = { .fd = set->queue.wait_fd, .events = POLLIN };
	struct timespec timeout = { timeout_ns / NSEC_PER_SEC,
				    timeout_ns % NSEC_PER_SEC };
	int ret = ppoll(&pollfd, 1, timeout_ns < 0 ? NULL : &timeout, NULL);

	if (ret < 0)
		return -errno;
	return ret ? 0 : -ETIMEDOUT;
}

static int sleep_in_epoll(struct fidfd_waitset *set,
			  struct fidfd_deadline *deadline)
{
	struct fidfd_deadline at_once = {};
	int ret = foreign_check(set);

	if (ret)
		return ret == -FI_EAGAIN ? 0 : ret;

	ret = poll_set(set, fidfd_deadline_left(deadline));
	/*
	 * poll() leaves FIDFD_SIGNAL set; a wait that does not sleep clears it.
	 */
	if (!ret)
		fidfd_queue_sleep(&set->queue, &at_once, 0, 0);
	return ret;
}

static int waitset_wait(struct fid_wait *fid, int timeout)
{
	struct fidfd_deadline deadline = { .timeout_ms = timeout };
	struct fidfd_waitset *set = to_waitset(fid);
	int ret;

	pthread_testcancel();
	do {
		if (set->epoll_fd < 0)
			ret = fidfd_queue_sleep(&set->queue, &deadline, 0, 0);
		else
			ret = sleep_in_epoll(set, &deadline);
	} while (ret == -EINTR);
	return ret == -ECANCELED ? 0 : fidfd_errno(ret);
}

static int waitset_trywait(struct fidfd_object *obj)
{
	struct fidfd_waitset *set = to_waitset(obj);
	int ret = foreign_check(set);

	if (ret)
		return ret;
	if (set->epoll_fd < 0)
		return member_is_ready(set) ? -FI_EAGAIN : 0;

	fidfd_no_cancel();
	return poll_set(set, 0) == -ETIMEDOUT ? 0 : -FI_EAGAIN;
}

static void report_member(void *to, int i, const struct fidfd_ready *ready)
{
	static const enum fi_fidfd_ready_kind kinds[] = {
		[FIDFD_READY_EQ] = FI_FIDFD_READY_EQ,
		[FIDFD_READY_CQ] = FI_FIDFD_READY_CQ,
		[FIDFD_READY_CNTR] = FI_FIDFD_READY_CNTR,
		[FIDFD_READY_SIGNAL] = FI_FIDFD_READY_SIGNAL,
	};
	struct fi_fidfd_ready *members = to;

	members[i] = (struct fi_fidfd_ready){
		.context = fidfd_pointer(ready->context),
		.kind = kinds[ready->kind],
		.events = ready->events,
	};
}

static int waitset_ready(struct fidfd_waitset *set,
			 struct fi_fidfd_ready_list *list)
{
	bool foreign_first =
		__atomic_fetch_add(&set->reads, 1, __ATOMIC_RELAXED) & 1;
	int used, ret;

	if (!list || list->count < 0 || (list->count && !list->ready))
		return -FI_EINVAL;

	/* Members and foreign fds take turns to go first, lest one starve. */
	used = foreign_first ? foreign_ready(set, list, 0) : 0;
	ret = fidfd_set_read(&set->queue.obj, list->count - used, report_member,
			     list->ready + used);
	if (ret < 0)
		return used ?: ret;
	return foreign_first ? used + ret : foreign_ready(set, list, ret);
}

static int waitset_control(struct fidfd_object *obj, int command, void *arg)
{
	switch (command) {
	case FI_FIDFD_WAIT_ADD_FD:
	case FI_FIDFD_WAIT_DEL_FD:
		return foreign_change(to_waitset(obj), command, arg);
	case FI_FIDFD_WAIT_SIGNAL:
		return fidfd_cmd(obj->fd, FIDFD_SIGNAL, fidfd_plain);
	case FI_FIDFD_WAIT_READY:
		return waitset_ready(to_waitset(obj), arg);
	default:
		return fidfd_queue_control(obj, command, arg);
	}
}

static void waitset_release(struct fidfd_object *obj)
{
	struct fidfd_waitset *set = to_waitset(obj);
	struct foreign *foreign, *next;

	fidfd_queue_release(obj);
	for (foreign = LIST_FIRST(&set->foreign_fds); foreign; foreign = next) {
		next = LIST_NEXT(foreign, link);
		free(foreign);
	}
	if (set->epoll_fd >= 0)
		close(set->epoll_fd);
	pthread_mutex_destroy(&set->lock);
}

static const struct fidfd_class waitset_class = {
	.control = waitset_control,
	.release = waitset_release,
	.trywait = waitset_trywait,
};

static struct fi_ops_wait waitset_ops = {
	.size = sizeof(struct fi_ops_wait),
	.wait = waitset_wait,
};

static int waitset_init(struct fidfd_waitset *set,
			const struct fi_wait_attr *attr)
{
	struct fidfd_queue *queue = &set->queue;
	int ret = fidfd_queue_create(queue, FIDFD_WAITSET_CREATE, NULL,
				     FIDFD_MMAP_KERNEL);

	if (!ret && attr->flags & FI_FIDFD_WAIT_FOREIGN) {
		set->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
		if (set->epoll_fd < 0)
			return fidfd_errno(-errno);
		queue->wait_fd = set->epoll_fd;
		ret = watch(set, queue->obj.fd, EPOLLIN, module_set_tag(set));
	}
	return ret ?: fidfd_queue_start(queue, attr->wait_obj, NULL);
}

/**
 * fidfd_waitset_open() - fi_wait_open()
 * @fabric: the fabric
 * @attr: its attributes
 * @fid: set to the new object
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_waitset_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
		       struct fid_wait **fid)
{
	struct fidfd_waitset *set;

	if (!attr || attr->flags & ~FI_FIDFD_WAIT_FOREIGN ||
	    attr->wait_obj == FI_WAIT_NONE ||
	    fidfd_queue_check(attr->wait_obj, NULL))
		return -FI_EINVAL;

	set = fidfd_object_alloc(sizeof(*set), &waitset_class, FI_CLASS_WAIT,
				 to_object(fabric), NULL);
	if (!set)
		return -FI_ENOMEM;

	set->queue.obj.wait.ops = &waitset_ops;
	set->epoll_fd = -1;
	pthread_mutex_init(&set->lock, NULL);
	return fidfd_object_finish(&set->queue.obj, waitset_init(set, attr),
				   fid);
}

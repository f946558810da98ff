// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What EQs, CQs, counters and sets share: their fd and shared page, the wait
 * objects of FI_GETWAIT, and sleeping. Every wait object is built on the
 * queue's fd.
 */
#include <sys/single_threaded.h>
#include <unistd.h>

#include "queue.h"

/**
 * fidfd_queue_check() - check the wait attributes of an open call
 * @wait_obj: the kind of wait object
 * @set: the wait set, with FI_WAIT_SET
 *
 * Context: Takes no lock.
 * Return: 0 or -FI_EINVAL.
 */
int fidfd_queue_check(enum fi_wait_obj wait_obj, struct fid_wait *set)
{
	if ((unsigned int)wait_obj > FI_WAIT_POLLFD)
		return -FI_EINVAL;
	if (wait_obj == FI_WAIT_SET && !fidfd_object_of(set, FI_CLASS_WAIT))
		return -FI_EINVAL;
	return 0;
}

/**
 * fidfd_queue_create() - make the module's queue, and map its one shared page
 * @queue: the queue
 * @request: the ioctl
 * @arg: its struct, or NULL for struct fidfd_plain
 * @offset: FIDFD_MMAP_KERNEL or FIDFD_MMAP_USER
 *
 * Context: Only while opening @queue.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_queue_create(struct fidfd_queue *queue, unsigned long request,
		       void *arg, uint64_t offset)
{
	struct fidfd_object *obj = &queue->obj;
	int ret = fidfd_object_create(obj, obj->parent->fd, request, arg);

	if (ret)
		return ret;
	queue->wait_fd = obj->fd;
	return fidfd_object_map(obj, getpagesize(), offset) ? 0 : -FI_ENOMEM;
}

/**
 * fidfd_queue_start() - set up a queue's wait object
 * @queue: the queue
 * @wait_obj: has passed fidfd_queue_check()
 * @set: the wait set, with FI_WAIT_SET
 *
 * Context: The last step of an open call, since other threads can then reach
 * the queue through its set. Takes the wait set's lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_queue_start(struct fidfd_queue *queue, enum fi_wait_obj wait_obj,
		      struct fid_wait *set)
{
	queue->wait_obj = wait_obj == FI_WAIT_UNSPEC ? FI_WAIT_FD : wait_obj;
	if (wait_obj == FI_WAIT_MUTEX_COND)
		return fidfd_notifier_start(&queue->notifier, queue->wait_fd);
	return wait_obj == FI_WAIT_SET ? fidfd_waitset_join(set, queue) : 0;
}

/**
 * fidfd_queue_release() - undo fidfd_queue_start(), if it was called
 * @obj: the queue
 *
 * Context: Takes the wait set's lock, or waits for the notifier's thread.
 */
void fidfd_queue_release(struct fidfd_object *obj)
{
	struct fidfd_queue *queue = to_queue(obj);

	if (queue->notifier)
		fidfd_notifier_stop(queue->notifier,
				    fidfd_object_inherited(obj));
	if (queue->set)
		fidfd_waitset_leave(queue);
}

static int get_pollfd(struct fidfd_queue *queue, struct fi_wait_pollfd *list)
{
	bool fits = list->nfds && list->fd;

	/*
	 * Never 0, which programs take for "unknown"; the list never changes.
	 */
	list->change_index = 1;
	list->nfds = 1;
	if (!fits)
		return -FI_ETOOSMALL;
	*list->fd = (struct pollfd){ .fd = queue->wait_fd, .events = POLLIN };
	return 0;
}

static int get_wait(struct fidfd_queue *queue, void *arg)
{
	switch (queue->wait_obj) {
	case FI_WAIT_FD:
		*(int *)arg = queue->wait_fd;
		return 0;
	case FI_WAIT_MUTEX_COND:
		fidfd_notifier_get(queue->notifier, arg);
		return 0;
	case FI_WAIT_POLLFD:
		return get_pollfd(queue, arg);
	default:
		return -FI_ENOSYS;
	}
}

/**
 * fidfd_queue_control() - answer FI_GETWAIT and FI_GETWAITOBJ
 * @obj: the queue; a member of a wait set answers for the set
 * @command: fi_control()'s command
 * @arg: its argument
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_queue_control(struct fidfd_object *obj, int command, void *arg)
{
	struct fidfd_queue *queue = to_queue(obj)->set ?: to_queue(obj);

	if (command != FI_GETWAIT && command != FI_GETWAITOBJ)
		return -FI_ENOSYS;
	if (!arg)
		return -FI_EINVAL;
	if (queue->wait_obj == FI_WAIT_NONE)
		return -FI_ENODATA;
	if (command == FI_GETWAIT)
		return get_wait(queue, arg);

	*(enum fi_wait_obj *)arg = queue->wait_obj;
	return 0;
}

/**
 * fidfd_deadline_left() - find the time left; the first call starts the clock
 * @deadline: the call's time-out
 *
 * Context: Takes no lock.
 * Return: nanoseconds, or a negative number for no limit.
 */
int64_t fidfd_deadline_left(struct fidfd_deadline *deadline)
{
	struct timespec now;
	int64_t now_ns;

	if (deadline->timeout_ms <= 0)
		return deadline->timeout_ms;

	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ns = now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
	if (!deadline->end_ns)
		deadline->end_ns =
			now_ns + deadline->timeout_ms * NSEC_PER_MSEC;
	return MAX(deadline->end_ns - now_ns, 0);
}

/**
 * fidfd_queue_sleep() - sleep until a queue is ready
 * @queue: the queue
 * @deadline: the call's time-out
 * @threshold: as in struct fidfd_wait
 * @errors: as in struct fidfd_wait
 *
 * Context: The caller must hold no lock, since this is a cancellation point.
 * ioctl() is not one, so cancellation is made asynchronous around it, which is
 * safe because the wait takes nothing from the queue.
 * Return: the result of FIDFD_WAIT, with the kernel's own errno.
 */
int fidfd_queue_sleep(struct fidfd_queue *queue,
		      struct fidfd_deadline *deadline, uint64_t threshold,
		      uint64_t errors)
{
	struct fidfd_wait cmd = {
		.size = sizeof(cmd),
		.timeout_ns = fidfd_deadline_left(deadline),
		.threshold = threshold,
		.errors = errors,
	};
	int type, ret;

	/* As in libc's own blocking calls: a lone thread has nobody to cancel it. */
	if (__libc_single_threaded)
		return fidfd_ioctl(queue->obj.fd, FIDFD_WAIT, &cmd);

	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	ret = fidfd_ioctl(queue->obj.fd, FIDFD_WAIT, &cmd);
	pthread_setcanceltype(type, NULL);
	return ret;
}

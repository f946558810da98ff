// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * FI_WAIT_MUTEX_COND, for queue.c. The kernel cannot signal a pthread
 * condition, so a thread does it whenever the queue's fd wakes its waiters. The
 * library starts no other thread.
 */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "queue.h"

struct fidfd_notifier {
	/* The program holds it from its look at the queue until it waits. */
	pthread_mutex_t mutex;
	pthread_cond_t cond;
	pthread_t thread;
	int epoll_fd;
	int stop_fd;
};

static void *notifier_run(void *arg)
{
	struct fidfd_notifier *notifier = arg;
	struct epoll_event event;

	for (;;) {
		if (epoll_wait(notifier->epoll_fd, &event, 1, -1) < 0) {
			if (errno == EINTR)
				continue;
			return NULL;
		}
		if (event.data.fd == notifier->stop_fd)
			return NULL;

		pthread_mutex_lock(&notifier->mutex);
		pthread_cond_broadcast(&notifier->cond);
		pthread_mutex_unlock(&notifier->mutex);
	}
}

/* Edge-triggered, so that the thread sleeps while entries lie unread. */
static int notifier_watch(struct fidfd_notifier *notifier, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET,
				     .data.fd = fd };

	return epoll_ctl(notifier->epoll_fd, EPOLL_CTL_ADD, fd, &event);
}

/* The thread must never take one of the program's signals. */
static int notifier_spawn(struct fidfd_notifier *notifier)
{
	sigset_t all, old;
	int ret;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	ret = pthread_create(&notifier->thread, NULL, notifier_run, notifier);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return ret ? -FI_ENOMEM : 0;
}

static void notifier_free(struct fidfd_notifier *notifier)
{
	fidfd_no_cancel();
	if (notifier->stop_fd >= 0)
		close(notifier->stop_fd);
	if (notifier->epoll_fd >= 0)
		close(notifier->epoll_fd);
	free(notifier);
}

/**
 * fidfd_notifier_start() - start the thread that signals a condition for an fd
 * @result: set to the notifier
 * @fd: the fd to watch
 *
 * Context: Takes no lock.
 * Return: 0, or a negative libfabric errno.
 */
int fidfd_notifier_start(struct fidfd_notifier **result, int fd)
{
	struct fidfd_notifier *notifier = malloc(sizeof(*notifier));
	int ret;

	if (!notifier)
		return -FI_ENOMEM;

	*notifier = (struct fidfd_notifier){
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.cond = PTHREAD_COND_INITIALIZER,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
	};
	if (notifier->epoll_fd < 0 || notifier->stop_fd < 0 ||
	    notifier_watch(notifier, notifier->stop_fd) ||
	    notifier_watch(notifier, fd))
		ret = fidfd_errno(-errno);
	else
		ret = notifier_spawn(notifier);

	if (ret)
		notifier_free(notifier);
	else
		*result = notifier;
	return ret;
}

/**
 * fidfd_notifier_stop() - stop the thread, and free the notifier
 * @notifier: the notifier
 * @inherited: true in a forked child, where the thread is the parent's
 *
 * Context: Waits for the thread, so the program must not hold the notifier's
 * mutex.
 */
void fidfd_notifier_stop(struct fidfd_notifier *notifier, bool inherited)
{
	if (!inherited) {
		eventfd_write(notifier->stop_fd, 1);
		pthread_join(notifier->thread, NULL);
		pthread_cond_destroy(&notifier->cond);
		pthread_mutex_destroy(&notifier->mutex);
	}
	notifier_free(notifier);
}

/**
 * fidfd_notifier_get() - answer FI_GETWAIT
 * @notifier: the notifier
 * @pair: set to the mutex and the condition
 *
 * Context: Takes no lock.
 */
void fidfd_notifier_get(struct fidfd_notifier *notifier,
			struct fi_mutex_cond *pair)
{
	pair->mutex = &notifier->mutex;
	pair->cond = &notifier->cond;
}

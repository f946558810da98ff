// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <sys/epoll.h>
#include <sys/select.h>

#include "watcher.h"

static void watcher_control(struct watcher *watcher, int op)
{
	static const uint32_t modes[] = {
		[WATCH_EDGE] = EPOLLET,
		[WATCH_ONESHOT] = EPOLLONESHOT,
		[WATCH_EXCLUSIVE] = EPOLLEXCLUSIVE,
	};
	struct epoll_event event = { EPOLLIN | modes[watcher->kind], {} };

	CHECK(!epoll_ctl(watcher->epoll, op, watcher->fd, &event));
	watcher->armed = true;
}

void watcher_open(struct watcher *watcher, enum watcher_kind kind, int fd)
{
	*watcher = (struct watcher){ .kind = kind, .fd = fd };
	if (kind >= WATCH_LEVEL && kind <= WATCH_EXCLUSIVE) {
		watcher->epoll = epoll_create1(EPOLL_CLOEXEC);
		watcher_control(watcher, EPOLL_CTL_ADD);
	} else if (kind == WATCH_URING_POLL || kind == WATCH_URING_READ) {
		must(io_uring_queue_init(2, &watcher->uring, 0));
	}
}

static int wait_select(struct watcher *watcher, int timeout_ms)
{
	struct timeval timeout = { timeout_ms / 1000,
				   timeout_ms % 1000 * 1000 };
	fd_set fds;

	FD_ZERO(&fds);
	FD_SET(watcher->fd, &fds);
	CHECK(select(watcher->fd + 1, &fds, NULL, NULL, &timeout) >= 0);
	return FD_ISSET(watcher->fd, &fds) ? POLLIN : 0;
}

static int wait_epoll(struct watcher *watcher, int timeout_ms)
{
	struct epoll_event event = {};

	if (!watcher->armed)
		watcher_control(watcher, EPOLL_CTL_MOD);
	CHECK(epoll_wait(watcher->epoll, &event, 1, timeout_ms) >= 0);
	watcher->armed = !event.events || watcher->kind != WATCH_ONESHOT;
	return event.events;
}

static void uring_arm(struct watcher *watcher)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&watcher->uring);

	if (watcher->kind == WATCH_URING_POLL)
		io_uring_prep_poll_add(sqe, watcher->fd, POLLIN);
	else
		io_uring_prep_read(sqe, watcher->fd, &watcher->buf,
				   sizeof(watcher->buf), -1);
	CHECK_EQ(1, io_uring_submit(&watcher->uring));
	watcher->armed = true;
}

static int wait_uring(struct watcher *watcher, int timeout_ms)
{
	struct __kernel_timespec timeout = { timeout_ms / 1000,
					     timeout_ms % 1000 * 1000000L };
	struct io_uring_cqe *cqe;
	int ret;

	if (!watcher->armed)
		uring_arm(watcher);
	ret = io_uring_wait_cqe_timeout(&watcher->uring, &cqe, &timeout);
	if (ret == -ETIME)
		return 0;
	must(ret);
	ret = cqe->res;
	io_uring_cqe_seen(&watcher->uring, cqe);
	watcher->armed = false;

	if (watcher->kind == WATCH_URING_POLL)
		return must(ret) & ~POLLRDNORM;
	if (ret == -ENODEV)
		return HUNG_UP;
	watcher->got = must(ret);
	return POLLIN;
}

int watcher_wait(struct watcher *watcher, int timeout_ms)
{
	switch (watcher->kind) {
	case WATCH_POLL:
		return poll_fd(watcher->fd, POLLIN, timeout_ms);
	case WATCH_SELECT:
		return wait_select(watcher, timeout_ms);
	case WATCH_URING_POLL:
	case WATCH_URING_READ:
		return wait_uring(watcher, timeout_ms);
	default:
		return wait_epoll(watcher, timeout_ms);
	}
}

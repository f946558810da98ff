/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ways in which a program can wait for an fd, behind one interface. */
#ifndef FIDFD_TEST_WATCHER_H
#define FIDFD_TEST_WATCHER_H

#include <liburing.h>

#include "raw.h"

enum watcher_kind {
	WATCH_POLL,
	WATCH_SELECT,
	WATCH_LEVEL,
	WATCH_EDGE,
	WATCH_ONESHOT,
	WATCH_EXCLUSIVE,
	WATCH_URING_POLL,
	WATCH_URING_READ,
};

/**
 * struct watcher - one way of waiting for one fd
 * @kind: the way
 * @fd: the fd
 * @epoll: the epoll instance, if it needs one
 * @uring: the ring, if it needs one
 * @armed: a one-shot request is outstanding
 * @got: with WATCH_URING_READ, the bytes that the last wait put in @buf
 * @buf: room for one item of any queue
 */
struct watcher {
	enum watcher_kind kind;
	int fd;
	int epoll;
	struct io_uring uring;
	bool armed;
	long got;
	struct fidfd_event buf;
};

void watcher_open(struct watcher *watcher, enum watcher_kind kind, int fd);
/* Gives the events that were reported, or 0 after @timeout_ms. */
int watcher_wait(struct watcher *watcher, int timeout_ms);

#endif

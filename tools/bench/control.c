// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The socket over which the two processes swap names and keep in step. */

#include <err.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench.h"

#define CONNECT_TRIES 600
#define CONNECT_PAUSE_US 100000

static struct addrinfo *resolve(const char *address, const char *port)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *ai;
	int ret = getaddrinfo(address, port, &hints, &ai);

	if (ret)
		errx(1, "%s port %s: %s", address, port, gai_strerror(ret));
	return ai;
}

static int tcp_socket(const struct addrinfo *ai)
{
	int fd = socket(ai->ai_family, SOCK_STREAM, 0), on = 1;

	if (fd < 0 || setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)))
		err(1, "socket");
	return fd;
}

int control_listen(const char *address, const char *port)
{
	struct addrinfo *ai = resolve(address, port);
	int listener = tcp_socket(ai), fd;

	if (bind(listener, ai->ai_addr, ai->ai_addrlen) || listen(listener, 1))
		err(1, "listen on %s port %s", address, port);
	fd = accept(listener, NULL, NULL);
	if (fd < 0)
		err(1, "accept");
	close(listener);
	freeaddrinfo(ai);
	return fd;
}

/* The server may start later than the client. */
int control_connect(const char *address, const char *port)
{
	struct addrinfo *ai = resolve(address, port);

	for (int tries = 1;; tries++) {
		int fd = tcp_socket(ai);

		if (!connect(fd, ai->ai_addr, ai->ai_addrlen)) {
			freeaddrinfo(ai);
			return fd;
		}
		if (errno != ECONNREFUSED || tries == CONNECT_TRIES)
			err(1, "connect to %s port %s", address, port);
		close(fd);
		usleep(CONNECT_PAUSE_US);
	}
}

static void watch(struct node *node, uint32_t events)
{
	struct epoll_event event = { events, { .fd = node->control } };

	if (epoll_ctl(node->epoll, EPOLL_CTL_MOD, node->control, &event))
		err(1, "epoll_ctl");
}

/*
 * The CQ is read while waiting, since some providers serve their peer only
 * then. Between exchanges the socket wakes us only if the peer dies.
 */
void control_exchange(struct node *node, const void *mine, void *theirs,
		      size_t size)
{
	if (send(node->control, mine, size, MSG_NOSIGNAL) != (ssize_t)size)
		errx(1, "the other process has gone");

	watch(node, EPOLLIN);
	while (node_reap(node) || !node_idle(node))
		;
	watch(node, EPOLLRDHUP);

	if (recv(node->control, theirs, size, MSG_WAITALL) != (ssize_t)size)
		errx(1, "the other process has gone");
}

void control_barrier(struct node *node)
{
	char token = 0;

	control_exchange(node, &token, &token, sizeof(token));
}

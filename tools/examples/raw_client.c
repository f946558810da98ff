// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A client of epoll_echo that needs no library, only <rdma/fidfd_raw.h>: it
 * connects, sends a text, and takes the completions straight from the ring.
 */
#include <arpa/inet.h>
#include <err.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/fidfd_raw.h>

#define ENTRIES 16

#define CALL(fd, cmd, ...) must(FIDFD_CALL(fd, cmd, __VA_ARGS__), #cmd)

static long must(long ret, const char *what)
{
	if (ret < 0)
		errx(1, "%s: %s", what, strerror(-ret));
	return ret;
}

static struct fidfd_addr parse_address(const char *ip, const char *port)
{
	struct fidfd_addr addr = { .ip[10] = 0xff, .ip[11] = 0xff };

	if (inet_pton(AF_INET, ip, &addr.ip[12]) != 1 &&
	    inet_pton(AF_INET6, ip, addr.ip) != 1)
		errx(2, "%s is not an IP address", ip);
	addr.port = htons(atoi(port));
	return addr;
}

/*
 * On the first device; given an address, FIDFD_DEVICE_FIND finds that one's.
 * With the local transport, a server on this node needs no device at all.
 */
static int open_domain(int fabric)
{
	struct fidfd_device_find device = FIDFD_ARG(fidfd_device_find);
	struct fidfd_query query = FIDFD_ARG(fidfd_query);
	bool local;
	int ret;

	must(fidfd_ioctl(fabric, FIDFD_QUERY, &query), "FIDFD_QUERY");
	local = query.out_features & FIDFD_FEAT_LOCAL;
	ret = fidfd_ioctl(fabric, FIDFD_DEVICE_FIND, &device);
	if (ret == -ENODEV && local)
		device.out_index = FIDFD_DEVICE_NONE;
	else
		must(ret, "FIDFD_DEVICE_FIND");
	return CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create,
		    .flags = local ? FIDFD_DOMAIN_LOCAL : 0,
		    .device = device.out_index);
}

static struct fidfd_cqe await_completion(const struct fidfd_cq_reader *cq)
{
	struct pollfd readable = { .fd = cq->fd, .events = POLLIN };
	struct fidfd_cqe cqe;
	int ret;

	while ((ret = fidfd_cq_read(cq, &cqe, 1)) == -EAGAIN)
		poll(&readable, 1, -1);
	if (ret == -ENODEV)
		errx(1, "the device has gone");
	must(ret, "reading the CQ");
	return cqe;
}

static void connect_to(int ep, int eq, struct fidfd_addr server)
{
	struct {
		struct fidfd_event head;
		char data[FIDFD_MAX_CM_DATA];
	} event;

	CALL(ep, FIDFD_EP_CONNECT, fidfd_cm, .addr = server);
	if (read(eq, &event, sizeof(event)) < 0)
		err(1, "read");
	if (event.head.error)
		errx(1, "connecting: %s", strerror(event.head.error));
}

static void echo(int ep, const struct fidfd_cq_reader *cq, const char *text)
{
	static char reply[65536];
	const struct fidfd_op ops[] = {
		{ .opcode = FIDFD_OP_RECV,
		  .buf = { (uintptr_t)reply, sizeof(reply) } },
		{ .opcode = FIDFD_OP_SEND,
		  .buf = { (uintptr_t)text, strlen(text) } },
	};

	/* A post may accept only the first of its operations. */
	for (uint32_t done = 0; done < 2;)
		done += must(fidfd_ep_post(ep, &ops[done], 2 - done),
			     "FIDFD_EP_POST");
	for (int i = 0; i < 2; i++) {
		struct fidfd_cqe cqe = await_completion(cq);

		if (cqe.error)
			errx(1, "completion: %s", strerror(cqe.error));
		if (cqe.flags & FIDFD_CQE_RECV)
			printf("%.*s\n", (int)cqe.len, reply);
	}
}

int main(int argc, char **argv)
{
	int fabric, domain, eq, cq_fd, ep;
	struct fidfd_addr server;
	struct fidfd_cq_reader cq;

	if (argc < 4)
		errx(2, "usage: ADDRESS PORT TEXT...");
	server = parse_address(argv[1], argv[2]);
	fabric = must(fidfd_open(), FIDFD_DEVICE_PATH);
	domain = open_domain(fabric);
	eq = CALL(fabric, FIDFD_EQ_CREATE, fidfd_eq_create);
	cq_fd = CALL(domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		     .entries = ENTRIES);
	must(fidfd_cq_map(&cq, cq_fd, ENTRIES), "mapping the CQ");

	ep = CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create,
		  .type = FIDFD_EP_MSG, .parent_fd = -1);
	CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = eq);
	CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = cq_fd,
	     .flags = FIDFD_BIND_SEND | FIDFD_BIND_RECV);
	connect_to(ep, eq, server);
	for (int i = 3; i < argc; i++)
		echo(ep, &cq, argv[i]);
	CALL(ep, FIDFD_CLOSE, fidfd_plain);
	return 0;
}

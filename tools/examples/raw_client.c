// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A client of epoll_echo that needs no library, only <linux/fidfd.h>: it
 * connects, sends a text, and takes the completions straight from the ring.
 */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/fidfd.h>

#define ENTRIES 16

/* Every ioctl takes a struct that begins with its own size. */
#define CALL(fd, cmd, type, ...)                                \
	must(ioctl(fd, cmd,                                     \
		   &(struct type){ .size = sizeof(struct type), \
				   __VA_ARGS__ }),              \
	     #cmd)

struct cq {
	int fd;
	const struct fidfd_cq_ring *ring;
	struct fidfd_cq_head *user;
};

static long must(long ret, const char *what)
{
	if (ret < 0)
		err(1, "%s", what);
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

static struct cq cq_open(int domain)
{
	struct cq cq = { .fd = CALL(domain, FIDFD_CQ_CREATE, fidfd_cq_create,
				    .entries = ENTRIES) };

	cq.ring = mmap(NULL,
		       sizeof(*cq.ring) + ENTRIES * sizeof(struct fidfd_cqe),
		       PROT_READ, MAP_SHARED, cq.fd, FIDFD_MMAP_KERNEL);
	cq.user = mmap(NULL, sizeof(*cq.user), PROT_READ | PROT_WRITE,
		       MAP_SHARED, cq.fd, FIDFD_MMAP_USER);
	if (cq.ring == MAP_FAILED || cq.user == MAP_FAILED)
		err(1, "mmap");
	return cq;
}

/* A ring's only consumer may store the head, where others compare and swap. */
static struct fidfd_cqe cq_next(const struct cq *cq)
{
	struct pollfd readable = { .fd = cq->fd, .events = POLLIN };
	uint32_t head = cq->user->head;
	struct fidfd_cqe cqe;

	for (;;) {
		uint32_t flags =
			__atomic_load_n(&cq->ring->flags, __ATOMIC_ACQUIRE);

		if (__atomic_load_n(&cq->ring->tail, __ATOMIC_ACQUIRE) != head)
			break;
		if (flags & FIDFD_RING_ENTER)
			CALL(cq->fd, FIDFD_CQ_ENTER, fidfd_plain);
		else if (flags & FIDFD_RING_DEAD)
			errx(1, "the device has gone");
		else
			poll(&readable, 1, -1);
	}
	cqe = cq->ring->cqes[head % ENTRIES];
	__atomic_store_n(&cq->user->head, head + 1, __ATOMIC_RELEASE);
	return cqe;
}

static void connect_to(int ep, int eq, struct fidfd_addr server)
{
	struct {
		struct fidfd_event head;
		char data[FIDFD_MAX_CM_DATA];
	} event;

	CALL(ep, FIDFD_EP_CONNECT, fidfd_cm, .addr = server);
	must(read(eq, &event, sizeof(event)), "read");
	if (event.head.error)
		errx(1, "connecting: %s", strerror(event.head.error));
}

static void echo(int ep, const struct cq *cq, const char *text)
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
		done += CALL(ep, FIDFD_EP_POST, fidfd_post, .count = 2 - done,
			     .ops = (uintptr_t)&ops[done]);
	for (int i = 0; i < 2; i++) {
		struct fidfd_cqe cqe = cq_next(cq);

		if (cqe.error)
			errx(1, "completion: %s", strerror(cqe.error));
		if (cqe.flags & FIDFD_CQE_RECV)
			printf("%.*s\n", (int)cqe.len, reply);
	}
}

int main(int argc, char **argv)
{
	struct fidfd_device_find device = { .size = sizeof(device) };
	int fabric, domain, eq, ep;
	struct fidfd_addr server;
	struct cq cq;

	if (argc < 4)
		errx(2, "usage: ADDRESS PORT TEXT...");
	server = parse_address(argv[1], argv[2]);
	fabric = must(open(FIDFD_DEVICE_PATH, O_RDWR), FIDFD_DEVICE_PATH);
	/* The first device. Given a local address, this finds that one's. */
	must(ioctl(fabric, FIDFD_DEVICE_FIND, &device), "FIDFD_DEVICE_FIND");
	domain = CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create,
		      .device = device.out_index);
	eq = CALL(fabric, FIDFD_EQ_CREATE, fidfd_eq_create);
	cq = cq_open(domain);

	ep = CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create,
		  .type = FIDFD_EP_MSG, .parent_fd = -1);
	CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = eq);
	CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = cq.fd,
	     .flags = FIDFD_BIND_SEND | FIDFD_BIND_RECV);
	connect_to(ep, eq, server);
	for (int i = 3; i < argc; i++)
		echo(ep, &cq, argv[i]);
	CALL(ep, FIDFD_CLOSE, fidfd_plain);
	return 0;
}

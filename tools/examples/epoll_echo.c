// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * An echo server and its client, each one epoll loop on an EQ's and a CQ's fd.
 * An fd is readable exactly while its queue has entries, so nothing is armed
 * before sleeping, and buffers are plain memory that nobody registers.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_errno.h>

#define MAX_LEN 65536
#define ROUNDS 34
#define MUST(call) must(call, #call)

/* Once connected, it always has one send or one receive outstanding. */
struct conn {
	struct fid_ep *ep;
	int round;
	unsigned char buf[MAX_LEN];
};

static struct fid_domain *domain;
static struct fid_eq *eq;
static struct fid_cq *cq;
static bool serving;
static long remaining = 1; /* connections that must end before we do */

static void must(long ret, const char *what)
{
	if (ret < 0)
		errx(1, "%s: %s", what, fi_strerror(-ret));
}

static struct conn *conn_open(struct fi_info *info)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	MUST(conn ? fi_endpoint(domain, info, &conn->ep, conn) : -FI_ENOMEM);
	MUST(fi_ep_bind(conn->ep, &eq->fid, 0));
	MUST(fi_ep_bind(conn->ep, &cq->fid, FI_TRANSMIT | FI_RECV));
	return conn;
}

/* To a server, an error means only that this client has gone. */
static void conn_end(struct conn *conn, int error)
{
	if (!serving)
		must(error, "connection");
	MUST(fi_close(&conn->ep->fid));
	free(conn);
	remaining--;
}

static void conn_post(struct conn *conn, bool send, size_t len)
{
	int ret = send ? fi_send(conn->ep, conn->buf, len, NULL, 0, conn) :
			 fi_recv(conn->ep, conn->buf, len, NULL, 0, conn);

	if (ret)
		conn_end(conn, ret);
}

/* Checks the echo of the last round, of @len bytes, and begins the next. */
static void client_step(struct conn *conn, size_t len)
{
	static unsigned char sent[MAX_LEN];
	static size_t sent_len;

	if (len != sent_len || memcmp(conn->buf, sent, len))
		errx(1, "round %d: the echo differs", conn->round);
	if (conn->round == ROUNDS) {
		printf("%d messages echoed intact\n", ROUNDS);
		conn_end(conn, 0);
		return;
	}
	sent_len = 1 << conn->round++ / 2;
	arc4random_buf(sent, sent_len);
	memcpy(conn->buf, sent, sent_len);
	conn_post(conn, true, sent_len);
}

/* FI_SHUTDOWN needs no answer: it also ends the outstanding operation. */
static void handle_event(void)
{
	struct fi_eq_err_entry error = {};
	struct fi_eq_cm_entry entry;
	uint32_t event;
	ssize_t ret = fi_eq_read(eq, &event, &entry, sizeof(entry), 0);

	if (ret == -FI_EAVAIL) {
		MUST(fi_eq_readerr(eq, &error, 0));
		if (error.fid->fclass != FI_CLASS_EP)
			must(-error.err, "listener");
		conn_end(error.fid->context, -error.err);
	} else if (ret < 0) {
		must(ret == -FI_EAGAIN ? 0 : ret, "fi_eq_read");
	} else if (event == FI_CONNREQ) {
		struct conn *conn = conn_open(entry.info);

		ret = fi_accept(conn->ep, NULL, 0);
		if (ret)
			conn_end(conn, ret);
		fi_freeinfo(entry.info);
	} else if (event == FI_CONNECTED && serving) {
		conn_post(entry.fid->context, false, MAX_LEN);
	} else if (event == FI_CONNECTED) {
		client_step(entry.fid->context, 0);
	}
}

static void handle_completion(void)
{
	struct fi_cq_err_entry error = {};
	struct fi_cq_msg_entry entry;
	ssize_t ret = fi_cq_read(cq, &entry, 1);

	if (ret == -FI_EAVAIL) {
		MUST(fi_cq_readerr(cq, &error, 0));
		conn_end(error.op_context, -error.err);
	} else if (ret < 0) {
		must(ret, "fi_cq_read");
	} else if (entry.flags & FI_SEND) {
		conn_post(entry.op_context, false, MAX_LEN);
	} else if (serving) {
		conn_post(entry.op_context, true, entry.len);
	} else {
		client_step(entry.op_context, entry.len);
	}
}

static void watch(int epoll, struct fid *queue)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = queue };
	int fd;

	MUST(fi_control(queue, FI_GETWAIT, &fd));
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event))
		err(1, "epoll_ctl");
}

int main(int argc, char **argv)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG,
				      .wait_obj = FI_WAIT_FD };
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_FD };
	struct fi_info *hints = fi_allocinfo(), *info;
	int epoll = epoll_create1(EPOLL_CLOEXEC);
	struct epoll_event ready;
	struct fid_fabric *fabric;
	struct fid_pep *pep;

	serving = argc > 1 && !strcmp(argv[1], "-l");
	if (argc != 3 && !(serving && argc == 5 && !strcmp(argv[3], "-n")))
		errx(2, "usage: -l PORT [-n CLIENTS] | HOST PORT");
	if (serving)
		remaining = argc == 5 ? atol(argv[4]) : -1;

	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	hints->fabric_attr->prov_name = strdup("fidfd");
	MUST(fi_getinfo(FI_VERSION(1, 17), serving ? NULL : argv[1], argv[2],
			serving ? FI_SOURCE : 0, hints, &info));
	MUST(fi_fabric(info->fabric_attr, &fabric, NULL));
	MUST(fi_domain(fabric, info, &domain, NULL));
	MUST(fi_eq_open(fabric, &eq_attr, &eq, NULL));
	MUST(fi_cq_open(domain, &cq_attr, &cq, NULL));
	watch(epoll, &eq->fid);
	watch(epoll, &cq->fid);

	if (serving) {
		MUST(fi_passive_ep(fabric, info, &pep, NULL));
		MUST(fi_pep_bind(pep, &eq->fid, 0));
		MUST(fi_listen(pep));
		warnx("listening on port %s", argv[2]);
	} else {
		MUST(fi_connect(conn_open(info)->ep, info->dest_addr, NULL, 0));
	}

	while (remaining) {
		if (epoll_wait(epoll, &ready, 1, -1) < 1)
			continue; /* a signal */
		if (ready.data.ptr == &eq->fid)
			handle_event();
		else
			handle_completion();
	}
	return 0;
}

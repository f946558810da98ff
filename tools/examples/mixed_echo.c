// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * For a cluster that moves to fidfd node by node. The server answers fidfd
 * clients on PORT and verbs clients on PORT + 1, in one epoll loop. The client
 * tries fidfd, and falls back to verbs if either end lacks it. Code that is
 * written for verbs serves both; what only verbs needs is marked.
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

#define MAX_LEN 4096
#define MUST(call) must(call, #call)

static struct net {
	const char *provider;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
} nets[] = { { .provider = "fidfd" }, { .provider = "verbs" } };

#define NETS (sizeof(nets) / sizeof(nets[0]))

/* Once connected, it always has one send or one receive outstanding. */
struct conn {
	struct fid_ep *ep;
	struct fid_mr *mr;
	char buf[MAX_LEN];
};

static int epoll;

static void must(long ret, const char *what)
{
	if (ret < 0)
		errx(1, "%s: %s", what, fi_strerror(-ret));
}

/* False if this node has no such provider, or it cannot reach @host. */
static bool net_open(struct net *net, const char *host, int port,
		     uint64_t flags)
{
	struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG,
				      .wait_obj = FI_WAIT_FD };
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_FD };
	struct fi_info *hints = fi_allocinfo();
	char service[16];
	int ret;

	MUST(hints ? 0 : -FI_ENOMEM);
	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_MSG;
	hints->fabric_attr->prov_name = strdup(net->provider);
	/* Only for verbs: fidfd answers with none of these bits. */
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED |
				      FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
	snprintf(service, sizeof(service), "%d", port + (int)(net - nets));
	ret = fi_getinfo(FI_VERSION(1, 17), host, service, flags, hints,
			 &net->info);
	fi_freeinfo(hints);
	if (ret)
		return false;
	MUST(fi_fabric(net->info->fabric_attr, &net->fabric, NULL));
	MUST(fi_domain(net->fabric, net->info, &net->domain, NULL));
	MUST(fi_eq_open(net->fabric, &eq_attr, &net->eq, NULL));
	MUST(fi_cq_open(net->domain, &cq_attr, &net->cq, NULL));
	return true;
}

static struct conn *conn_open(struct net *net, struct fi_info *info)
{
	struct conn *conn = calloc(1, sizeof(*conn));

	MUST(conn ? fi_endpoint(net->domain, info, &conn->ep, conn) :
		    -FI_ENOMEM);
	MUST(fi_ep_bind(conn->ep, &net->eq->fid, 0));
	MUST(fi_ep_bind(conn->ep, &net->cq->fid, FI_TRANSMIT | FI_RECV));
	MUST(fi_enable(conn->ep));
	if (net->info->domain_attr->mr_mode & FI_MR_LOCAL) /* only verbs */
		MUST(fi_mr_reg(net->domain, conn->buf, MAX_LEN,
			       FI_SEND | FI_RECV, 0, 0, 0, &conn->mr, NULL));
	return conn;
}

static ssize_t conn_post(struct conn *conn, bool send, size_t len)
{
	void *desc = conn->mr ? fi_mr_desc(conn->mr) : NULL;

	return send ? fi_send(conn->ep, conn->buf, len, desc, 0, conn) :
		      fi_recv(conn->ep, conn->buf, len, desc, 0, conn);
}

/* Errors are ignored, since the end of a connection comes as an event too. */
static void serve_completions(struct net *net)
{
	struct fi_cq_msg_entry entry;
	ssize_t ret;

	while ((ret = fi_cq_read(net->cq, &entry, 1)) != -FI_EAGAIN) {
		if (ret == -FI_EAVAIL) {
			MUST(fi_cq_readerr(net->cq, &(struct fi_cq_err_entry){},
					   0));
			continue;
		}
		must(ret, "fi_cq_read");
		if (entry.flags & FI_RECV)
			conn_post(entry.op_context, true, entry.len);
		else
			conn_post(entry.op_context, false, MAX_LEN);
	}
}

static void conn_close(struct net *net, struct conn *conn)
{
	/* No entry that is left in the CQ may refer to it. */
	fi_shutdown(conn->ep, 0);
	serve_completions(net);
	MUST(fi_close(&conn->ep->fid));
	if (conn->mr)
		MUST(fi_close(&conn->mr->fid));
	free(conn);
}

static void accept_client(struct net *net, struct fi_info *info)
{
	struct conn *conn = conn_open(net, info);

	/* Only verbs needs a receive to be posted before a message can come. */
	if (conn_post(conn, false, MAX_LEN) || fi_accept(conn->ep, NULL, 0))
		conn_close(net, conn);
	fi_freeinfo(info);
}

static void serve_events(struct net *net)
{
	struct fi_eq_cm_entry entry;
	uint32_t event;
	ssize_t ret;

	while ((ret = fi_eq_read(net->eq, &event, &entry, sizeof(entry), 0)) !=
	       -FI_EAGAIN) {
		struct fi_eq_err_entry error = {};

		if (ret == -FI_EAVAIL) {
			MUST(fi_eq_readerr(net->eq, &error, 0));
			if (error.fid->fclass != FI_CLASS_EP)
				must(-error.err, "listener");
			conn_close(net, error.fid->context);
		} else if (ret < 0) {
			must(ret, "fi_eq_read");
		} else if (event == FI_CONNREQ) {
			accept_client(net, entry.info);
		} else if (event == FI_SHUTDOWN) {
			conn_close(net, entry.fid->context);
		}
	}
}

static void watch(struct fid *queue)
{
	struct epoll_event event = { .events = EPOLLIN };
	int fd;

	MUST(fi_control(queue, FI_GETWAIT, &fd));
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event))
		err(1, "epoll_ctl");
}

/* Only verbs needs this, to arm its fds. To fidfd it is two loads. */
static bool may_sleep(struct net *net)
{
	struct fid *queues[] = { &net->eq->fid, &net->cq->fid };

	return !fi_trywait(net->fabric, queues, 2);
}

static _Noreturn void server(const char *host, int port)
{
	epoll = epoll_create1(EPOLL_CLOEXEC);
	for (struct net *net = nets; net != nets + NETS; net++) {
		struct fid_pep *pep;

		if (!net_open(net, host, port, FI_SOURCE))
			continue;
		watch(&net->eq->fid);
		watch(&net->cq->fid);
		MUST(fi_passive_ep(net->fabric, net->info, &pep, NULL));
		MUST(fi_pep_bind(pep, &net->eq->fid, 0));
		MUST(fi_listen(pep));
		warnx("listening with %s", net->provider);
	}
	if (!nets[0].cq && !nets[1].cq)
		errx(1, "no provider can listen at %s", host);

	for (;;) {
		bool idle = true;

		for (struct net *net = nets; net != nets + NETS; net++) {
			if (!net->cq)
				continue;
			serve_completions(net);
			serve_events(net);
			idle &= may_sleep(net);
		}
		if (idle)
			epoll_wait(epoll, &(struct epoll_event){}, 1, -1);
	}
}

/* False if no connection could be made. */
static bool client(struct net *net, const char *text)
{
	struct conn *conn = conn_open(net, net->info);
	size_t len = strnlen(text, MAX_LEN);
	struct fi_cq_msg_entry entry = {};
	struct fi_eq_cm_entry cm;
	uint32_t event;

	if (fi_connect(conn->ep, net->info->dest_addr, NULL, 0) ||
	    fi_eq_sread(net->eq, &event, &cm, sizeof(cm), -1, 0) < 0) {
		conn_close(net, conn);
		return false;
	}
	/* The echo can only come after the send has finished with the buffer. */
	memcpy(conn->buf, text, len);
	MUST(conn_post(conn, false, MAX_LEN));
	MUST(conn_post(conn, true, len));
	while (!(entry.flags & FI_RECV))
		MUST(fi_cq_sread(net->cq, &entry, 1, NULL, -1));
	printf("%s: %.*s\n", net->provider, (int)entry.len, conn->buf);
	MUST(fi_shutdown(conn->ep, 0));
	return true;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: -l HOST PORT | HOST PORT TEXT");
	if (!strcmp(argv[1], "-l"))
		server(argv[2], atoi(argv[3]));
	for (struct net *net = nets; net != nets + NETS; net++)
		if (net_open(net, argv[1], atoi(argv[2]), 0) &&
		    client(net, argv[3]))
			return 0;
	errx(1, "neither fidfd nor verbs reaches %s", argv[1]);
}

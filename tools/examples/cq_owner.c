// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Usage: cq_owner ADDRESS COUNT
 *
 * The C half of cq_asyncio.py. It passes the fd of a receive CQ over the Unix
 * socket on its standard input, sends COUNT tagged messages to itself, and
 * never reads that CQ.
 */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#define MAX_LENGTH 1000

#define must(call) check(call, #call)

struct owner {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *tx_cq;
	struct fid_cq *rx_cq;
	struct fid_ep *ep;
	fi_addr_t self;
};

static void check(ssize_t ret, const char *call)
{
	if (ret < 0)
		errx(1, "%s: %s", call, fi_strerror(-ret));
}

static struct fi_info *find_provider(const char *address)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	int ret;

	if (!hints)
		err(1, "fi_allocinfo");
	hints->caps = FI_TAGGED;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = strdup("fidfd");
	ret = fi_getinfo(FI_VERSION(1, 17), address, NULL, FI_SOURCE, hints,
			 &info);
	fi_freeinfo(hints);
	if (ret)
		errx(1, "fidfd has no device or local domain at %s: %s",
		     address, fi_strerror(-ret));
	return info;
}

static void open_owner(struct owner *owner, struct fi_info *info)
{
	struct fi_cq_attr cq_attr = { .wait_obj = FI_WAIT_FD };
	struct fi_av_attr av_attr = {};
	struct sockaddr_storage name;
	size_t length = sizeof(name);

	must(fi_fabric(info->fabric_attr, &owner->fabric, NULL));
	must(fi_domain(owner->fabric, info, &owner->domain, NULL));
	must(fi_av_open(owner->domain, &av_attr, &owner->av, NULL));
	must(fi_cq_open(owner->domain, &cq_attr, &owner->tx_cq, NULL));
	must(fi_cq_open(owner->domain, &cq_attr, &owner->rx_cq, NULL));
	must(fi_endpoint(owner->domain, info, &owner->ep, NULL));
	must(fi_ep_bind(owner->ep, &owner->av->fid, 0));
	must(fi_ep_bind(owner->ep, &owner->tx_cq->fid, FI_TRANSMIT));
	must(fi_ep_bind(owner->ep, &owner->rx_cq->fid, FI_RECV));
	must(fi_enable(owner->ep));

	must(fi_getname(&owner->ep->fid, &name, &length));
	if (fi_av_insert(owner->av, &name, 1, &owner->self, 0, NULL) != 1)
		errx(1, "cannot insert our own address");
}

static void close_owner(struct owner *owner)
{
	must(fi_close(&owner->ep->fid));
	must(fi_close(&owner->rx_cq->fid));
	must(fi_close(&owner->tx_cq->fid));
	must(fi_close(&owner->av->fid));
	must(fi_close(&owner->domain->fid));
	must(fi_close(&owner->fabric->fid));
}

static void pass_fd(int socket, int fd)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(fd))];
	} control = { .header = { .cmsg_len = CMSG_LEN(sizeof(fd)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS } };
	struct iovec byte = { "", 1 };
	struct msghdr message = { .msg_iov = &byte,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	if (sendmsg(socket, &message, 0) < 0)
		err(1, "cannot pass the CQ over standard input");
}

/* The length follows from the tag, so that a reader can check it. */
static void send_to_self(struct owner *owner, uint64_t tag)
{
	static char out[MAX_LENGTH], in[MAX_LENGTH];
	struct fi_cq_entry sent;
	ssize_t ret;

	/* A reader who falls far behind holds the receives back. */
	while ((ret = fi_trecv(owner->ep, in, sizeof(in), NULL, FI_ADDR_UNSPEC,
			       tag, 0, NULL)) == -FI_EAGAIN)
		usleep(1000);
	check(ret, "fi_trecv");
	must(fi_tsend(owner->ep, out, tag % MAX_LENGTH, NULL, owner->self, tag,
		      NULL));
	must(fi_cq_sread(owner->tx_cq, &sent, 1, NULL, -1));
}

int main(int argc, char **argv)
{
	struct fi_info *info;
	struct owner owner;
	char *end, byte;
	long count;
	int fd;

	if (argc != 3)
		errx(2, "usage: cq_owner ADDRESS COUNT");
	count = strtol(argv[2], &end, 10);
	if (*end || count < 1)
		errx(2, "not a count: %s", argv[2]);

	info = find_provider(argv[1]);
	open_owner(&owner, info);
	fi_freeinfo(info);

	must(fi_control(&owner.rx_cq->fid, FI_GETWAIT, &fd));
	pass_fd(STDIN_FILENO, fd);
	for (long tag = 1; tag <= count; tag++)
		send_to_self(&owner, tag);

	/* The reader closes the socket when it has seen everything. */
	while (read(STDIN_FILENO, &byte, 1) > 0)
		;
	close_owner(&owner);
	return 0;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Opening the provider's objects, and links to the other process. */

#include <err.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "../common/setup.h"
#include "bench.h"

#define API_VERSION FI_VERSION(1, 9)

struct name {
	struct sockaddr_storage addr;
	size_t size;
};

static void get_info(struct node *node, uint64_t caps, uint64_t op_flags)
{
	const struct options *opt = &node->opt;
	struct fi_info *hints = fi_allocinfo();
	int ret;

	if (!hints)
		errx(1, "out of memory");
	hints->caps = caps | (opt->rdm ? FI_TAGGED : FI_MSG);
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = opt->rdm ? FI_EP_RDM : FI_EP_MSG;
	hints->tx_attr->op_flags = op_flags;
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	hints->rx_attr->msg_order = FI_ORDER_SAS;
	hints->domain_attr->threading = FI_THREAD_DOMAIN;
	hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
				      FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	hints->fabric_attr->prov_name = strdup(opt->provider);

	ret = fi_getinfo(API_VERSION, opt->address, "0", FI_SOURCE, hints,
			 &node->info);
	/* A provider whose names are strings has no ports: let it choose one. */
	if (!ret && node->info->addr_format == FI_ADDR_STR) {
		fi_freeinfo(node->info);
		ret = fi_getinfo(API_VERSION, NULL, NULL, 0, hints,
				 &node->info);
	}
	if (ret)
		errx(1, "%s offers no such endpoint on %s: %s", opt->provider,
		     opt->address, fi_strerror(-ret));
	fi_freeinfo(hints);
}

static void epoll_add(struct node *node, int fd, uint32_t events)
{
	struct epoll_event event = { events, { .fd = fd } };

	if (epoll_ctl(node->epoll, EPOLL_CTL_ADD, fd, &event))
		err(1, "epoll_ctl");
}

static void open_cq(struct node *node)
{
	struct fi_cq_attr attr = {
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = node->opt.spin ? FI_WAIT_NONE : FI_WAIT_FD,
	};
	int fd;

	node->epoll = epoll_create1(0);
	if (node->epoll < 0)
		err(1, "epoll_create1");
	epoll_add(node, node->control, EPOLLRDHUP);

	CHECK(fi_cq_open(node->domain, &attr, &node->cq, NULL));
	if (node->opt.spin)
		return;
	CHECK(fi_control(&node->cq->fid, FI_GETWAIT, &fd));
	epoll_add(node, fd, EPOLLIN);
}

static struct name exchange_names(struct node *node, struct fid *fid)
{
	struct name name = { .size = sizeof(name.addr) };

	if (fid)
		CHECK(fi_getname(fid, &name.addr, &name.size));
	control_exchange(node, &name, &name, sizeof(name));
	if (name.size > sizeof(name.addr))
		errx(1, "the other process sent a bad name");
	return name;
}

static void check_setup(struct setup_result result)
{
	check(result.ret, result.call);
}

static void start_listener(struct node *node)
{
	check_setup(setup_listener(node->fabric, node->info, node->eq,
				   &node->listener));
	exchange_names(node, &node->listener->fid);
}

/* Some providers want the destination when the endpoint is opened. */
static void find_listener(struct node *node)
{
	struct name name = exchange_names(node, NULL);

	node->info->dest_addr = memcpy(zalloc(1, name.size), &name, name.size);
	node->info->dest_addrlen = name.size;
}

void node_open(struct node *node, uint64_t caps, uint64_t op_flags)
{
	struct fi_eq_attr eq_attr = { .wait_obj = FI_WAIT_UNSPEC };
	struct fi_av_attr av_attr = { .type = FI_AV_TABLE };

	get_info(node, caps, op_flags);
	/* Page the libraries in, if allowed: no sample should wait for disk. */
	mlockall(MCL_CURRENT);
	munlockall();

	CHECK(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	CHECK(fi_domain(node->fabric, node->info, &node->domain, NULL));
	open_cq(node);
	if (node->opt.rdm) {
		CHECK(fi_av_open(node->domain, &av_attr, &node->av, NULL));
		return;
	}

	CHECK(fi_eq_open(node->fabric, &eq_attr, &node->eq, NULL));
	if (node->client)
		find_listener(node);
	else
		start_listener(node);
}

struct fid_ep *node_endpoint(struct node *node, struct fi_info *info,
			     struct fid_cq *cq)
{
	struct fid *eq_or_av = node->av ? &node->av->fid : &node->eq->fid;
	struct fid_ep *ep;

	check_setup(setup_endpoint(node->domain, info, eq_or_av, cq, &ep));
	CHECK(fi_enable(ep));
	return ep;
}

fi_addr_t node_insert(struct node *node, const void *name)
{
	fi_addr_t addr;

	if (CHECK(fi_av_insert(node->av, name, 1, &addr, 0, NULL)) != 1)
		errx(1, "fi_av_insert refused an address");
	return addr;
}

static struct fi_info *await_event(struct node *node, uint32_t expected)
{
	struct fi_info *info;
	uint32_t event;
	int ret;

	do {
		ret = setup_next_event(node->eq, -1, &event, &info);
	} while (ret == -FI_EAGAIN || ret == -FI_EINTR);

	check(ret, "connecting");
	if (event != expected)
		errx(1, "connecting: unexpected %s",
		     fi_tostr(&event, FI_TYPE_EQ_EVENT));
	return info;
}

/* Give @link buffers of @size bytes, but no endpoint yet. */
void link_init(struct link *link, struct node *node, size_t size)
{
	uint64_t access = FI_SEND | FI_RECV;

	if (node->info->caps & (FI_RMA | FI_ATOMIC))
		access |= FI_READ | FI_WRITE;

	*link = (struct link){ .node = node };
	buffer_alloc(&link->tx, size);
	buffer_alloc(&link->rx, size);
	buffer_fill(&link->tx);
	buffer_register(node, &link->tx, access);
	buffer_register(node, &link->rx, access);
}

/*
 * Connect a new MSG endpoint. It starts with one receive posted, so that the
 * first message cannot be early.
 */
static void link_connect(struct link *link)
{
	struct node *node = link->node;
	struct fi_info *info = node->info;

	if (!node->client)
		info = await_event(node, FI_CONNREQ);
	link->ep = node_endpoint(node, info, node->cq);
	link_receive(link, 1);

	if (node->client) {
		CHECK(fi_connect(link->ep, info->dest_addr, NULL, 0));
	} else {
		CHECK(fi_accept(link->ep, NULL, 0));
		fi_freeinfo(info);
	}
	await_event(node, FI_CONNECTED);
}

/* Tell the two sides' RDM endpoints of each other, and post one receive. */
void link_introduce(struct link *link)
{
	struct name name = exchange_names(link->node, &link->ep->fid);

	link->addr = node_insert(link->node, &name.addr);
	link_receive(link, 1);
}

/* Swap a byte, for which each side has posted. Nothing is left pending. */
void link_greet(struct link *link)
{
	if (!link->node->client)
		link_wait(link);
	link_send(link, 1);
	link_wait(link);
}

/* Open a new endpoint, and greet over it. */
void link_open(struct link *link)
{
	struct node *node = link->node;

	if (node->opt.rdm) {
		link->ep = node_endpoint(node, node->info, node->cq);
		link_introduce(link);
	} else {
		link_connect(link);
	}
	link_greet(link);
}

/* Another conversation over the same endpoints and buffers. */
struct link link_with_tag(const struct link *link, uint64_t tag)
{
	struct link copy = *link;

	copy.tag = tag;
	copy.pending = 0;
	return copy;
}

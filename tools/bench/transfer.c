// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Posting and waiting: the inside of every measured loop. */

#include <err.h>
#include <errno.h>
#include <sched.h>
#include <sys/epoll.h>

#include <rdma/fi_tagged.h>

#include "bench.h"

#define REAP_BATCH 64
#define SPINS_PER_LOOK 1024

/* Read the CQ once, and return whether it held anything. */
bool node_reap(struct node *node)
{
	struct fi_cq_msg_entry entries[REAP_BATCH];
	ssize_t count = fi_cq_read(node->cq, entries, REAP_BATCH);

	if (count == -FI_EAGAIN)
		return false;
	if (count == -FI_EAVAIL) {
		struct fi_cq_err_entry error = {};

		CHECK(fi_cq_readerr(node->cq, &error, 0));
		check(-error.err, "completion");
	}
	check(count, "fi_cq_read");

	for (ssize_t i = 0; i < count; i++) {
		size_t *pending = entries[i].op_context;

		--*pending;
		node->in_flight -= !(entries[i].flags & FI_RECV);
	}
	return true;
}

static bool await_epoll(struct node *node, int timeout)
{
	struct epoll_event event;
	int count = epoll_wait(node->epoll, &event, 1, timeout);

	if (count < 0 && errno != EINTR)
		err(1, "epoll_wait");
	return count > 0 && event.data.fd == node->control;
}

/* Sleep or yield at an empty CQ. Returns whether the control socket stirred. */
bool node_idle(struct node *node)
{
	struct fid *cq = &node->cq->fid;
	static unsigned int spins;
	int ret;

	if (node->opt.spin) {
		sched_yield();
		return ++spins % SPINS_PER_LOOK == 0 && await_epoll(node, 0);
	}

	ret = fi_trywait(node->fabric, &cq, 1);
	if (ret == -FI_EAGAIN)
		return false;
	check(ret, "fi_trywait");
	return await_epoll(node, -1);
}

static void progress(struct node *node)
{
	if (!node_reap(node) && node_idle(node))
		errx(1, "the other process has gone");
}

void link_wait(struct link *link)
{
	while (link->pending)
		progress(link->node);
}

/*
 * Nothing portable signals room to post, so after a refusal it is safe to sleep
 * only if a completion is on its way.
 */
static bool accepted(struct node *node, ssize_t ret)
{
	if (ret != -FI_EAGAIN)
		return !check(ret, "posting");
	if (node->in_flight)
		progress(node);
	else if (!node_reap(node))
		sched_yield();
	return false;
}

static bool transmitted(struct node *node, ssize_t ret, size_t bytes)
{
	if (!accepted(node, ret))
		return false;
	node->operations++;
	node->bytes += bytes;
	return true;
}

/* Take the result of a transmit that will complete. False means try again. */
bool link_posted(struct link *link, ssize_t ret, size_t bytes)
{
	if (!transmitted(link->node, ret, bytes))
		return false;
	link->pending++;
	link->node->in_flight++;
	return true;
}

static ssize_t post_receive(struct link *link)
{
	const struct buffer *rx = &link->rx;

	if (link->node->opt.rdm)
		return fi_trecv(link->ep, rx->data, rx->size, rx->desc,
				FI_ADDR_UNSPEC, link->tag, 0, &link->pending);
	return fi_recv(link->ep, rx->data, rx->size, rx->desc, FI_ADDR_UNSPEC,
		       &link->pending);
}

static ssize_t post_send(struct link *link, size_t size)
{
	const struct buffer *tx = &link->tx;

	if (link->node->opt.rdm)
		return fi_tsend(link->ep, tx->data, size, tx->desc, link->addr,
				link->tag, &link->pending);
	return fi_send(link->ep, tx->data, size, tx->desc, link->addr,
		       &link->pending);
}

static ssize_t post_inject(struct link *link, size_t size)
{
	if (link->node->opt.rdm)
		return fi_tinject(link->ep, link->tx.data, size, link->addr,
				  link->tag);
	return fi_inject(link->ep, link->tx.data, size, link->addr);
}

void link_receive(struct link *link, size_t count)
{
	while (count--) {
		while (!accepted(link->node, post_receive(link)))
			;
		link->pending++;
	}
}

void link_send(struct link *link, size_t size)
{
	while (!link_posted(link, post_send(link, size), size))
		;
}

/* Inject if the size allows it. */
void link_send_best(struct link *link, size_t size)
{
	if (size > link->node->info->tx_attr->inject_size) {
		link_send(link, size);
		return;
	}
	while (!transmitted(link->node, post_inject(link, size), size))
		;
}

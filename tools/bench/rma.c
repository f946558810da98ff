// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Tests of remote memory access and atomics. */

#include <err.h>
#include <inttypes.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>

#include "bench.h"

#define RPC_MESSAGE_SIZE 64
#define BARRIER_NS 500000

struct access {
	struct link *link;
	ssize_t (*post)(struct link *link, const struct remote *remote);
	/* The server's buffer, and how the client names it. */
	struct buffer target;
	struct remote remote;
	uint64_t count;
};

struct rpc {
	struct link *link;
	struct buffer payload;
};

static ssize_t post_write(struct link *link, const struct remote *remote)
{
	return fi_write(link->ep, link->tx.data, link->tx.size, link->tx.desc,
			link->addr, remote->addr, remote->key, &link->pending);
}

static ssize_t read_into(struct link *link, const struct buffer *buffer,
			 const struct remote *remote)
{
	return fi_read(link->ep, buffer->data, buffer->size, buffer->desc,
		       link->addr, remote->addr, remote->key, &link->pending);
}

static ssize_t post_read(struct link *link, const struct remote *remote)
{
	return read_into(link, &link->rx, remote);
}

static ssize_t post_add(struct link *link, const struct remote *remote)
{
	return fi_atomic(link->ep, link->tx.data, 1, link->tx.desc, link->addr,
			 remote->addr, remote->key, FI_UINT64, FI_SUM,
			 &link->pending);
}

static ssize_t post_fetch_add(struct link *link, const struct remote *remote)
{
	return fi_fetch_atomic(link->ep, link->tx.data, 1, link->tx.desc,
			       link->rx.data, link->rx.desc, link->addr,
			       remote->addr, remote->key, FI_UINT64, FI_SUM,
			       &link->pending);
}

static void access_window(void *arg)
{
	struct access *access = arg;
	struct link *link = access->link;
	size_t window = link->node->opt.window;

	for (size_t i = 0; i < window; i++)
		while (!link_posted(link, access->post(link, &access->remote),
				    link->tx.size))
			;
	link_wait(link);
	access->count += window;
}

static void open_access(struct node *node, struct access *access)
{
	access->link = &node->link;
	link_open(access->link);
	buffer_alloc(&access->target, node->opt.size);
	if (access->post == post_read)
		buffer_fill(&access->target);
	buffer_register(node, &access->target,
			FI_REMOTE_READ | FI_REMOTE_WRITE);
	control_exchange(node, &access->target.remote, &access->remote,
			 sizeof(access->remote));
}

/* The server only waits, reading its CQ whenever that wakes it. */
static void measure_access(struct node *node, struct access *access)
{
	struct loop loop = { NULL, access_window, access, node->opt.window };
	uint64_t count;

	open_access(node, access);
	if (node->client)
		measure(node, &loop);
	control_exchange(node, &access->count, &count, sizeof(count));
	access->count += count;
}

void test_write(struct node *node)
{
	struct access access = { .post = post_write };

	measure_access(node, &access);
	if (!node->client)
		buffer_verify(&access.target);
}

void test_read(struct node *node)
{
	struct access access = { .post = post_read };

	measure_access(node, &access);
	if (node->client)
		buffer_verify(&node->link.rx);
}

/* Unlike control_barrier(), these two leave the CQ alone. */
static void give_turn(struct node *node)
{
	if (send(node->control, "", 1, MSG_NOSIGNAL) != 1)
		errx(1, "the other process has gone");
}

static void await_turn(struct node *node)
{
	char token;

	if (recv(node->control, &token, 1, 0) != 1)
		errx(1, "the other process has gone");
}

/* Ends the server's computing, and then its wait for a message. */
static void release_server(void *arg)
{
	struct link *link = ((struct access *)arg)->link;

	give_turn(link->node);
	await_turn(link->node);
	link_send_best(link, 1);
	await_turn(link->node);
}

/* By yielding it keeps nobody from the CPU, as if it had its own. */
static void compute(struct node *node)
{
	struct pollfd control = { .fd = node->control, .events = POLLIN };

	while (!poll(&control, 1, 0))
		sched_yield();
}

static void wait_then_compute(void *arg)
{
	struct link *link = ((struct access *)arg)->link;
	struct node *node = link->node;
	uint64_t end;

	await_turn(node);
	link_receive(link, 1);
	give_turn(node);
	link_wait(link);
	for (end = now() + BARRIER_NS; now() < end;)
		if (node->opt.spin)
			node_reap(node);
		else
			usleep(BARRIER_NS / 1000);
	give_turn(node);
	compute(node);
}

void test_read_busy(struct node *node)
{
	struct access access = { .post = post_read };
	struct loop client = { release_server, access_window, &access,
			       node->opt.window };
	struct loop server = { NULL, wait_then_compute, &access, 1 };

	open_access(node, &access);
	measure_both(node, node->client ? &client : &server);
	if (node->client)
		buffer_verify(&node->link.rx);
}

static void measure_atomic(struct node *node, struct access *access)
{
	uint64_t addend, sum;

	if (node->opt.size != sizeof(sum))
		errx(1, "atomics need a size of %zu", sizeof(sum));
	measure_access(node, access);

	memcpy(&addend, node->link.tx.data, sizeof(addend));
	memcpy(&sum, access->target.data, sizeof(sum));
	if (!node->client && sum != addend * access->count)
		errx(1, "wrong sum after %" PRIu64 " additions", access->count);
}

void test_add(struct node *node)
{
	measure_atomic(node, &(struct access){ .post = post_add });
}

void test_fetch_add(struct node *node)
{
	measure_atomic(node, &(struct access){ .post = post_fetch_add });
}

static void call(void *arg)
{
	struct rpc *rpc = arg;
	struct link *link = rpc->link;

	buffer_register(link->node, &rpc->payload, FI_REMOTE_READ);
	memcpy(link->tx.data, &rpc->payload.remote, sizeof(struct remote));
	link_receive(link, 1);
	link_send_best(link, link->tx.size);
	link_wait(link);
	CHECK(fi_close(&rpc->payload.mr->fid));
}

static void serve(void *arg)
{
	struct rpc *rpc = arg;
	struct link *link = rpc->link;
	struct remote remote;

	link_wait(link);
	memcpy(&remote, link->rx.data, sizeof(remote));
	while (!link_posted(link, read_into(link, &rpc->payload, &remote),
			    rpc->payload.size))
		;
	link_wait(link);
	link_receive(link, 1);
	link_send_best(link, link->tx.size);
}

void test_rpc(struct node *node)
{
	static struct link link;
	struct rpc rpc = { .link = &link };
	struct loop loop = { NULL, node->client ? call : serve, &rpc, 1 };

	link_init(&link, node, RPC_MESSAGE_SIZE);
	link_open(&link);
	if (node->client) {
		buffer_alloc(&rpc.payload, node->opt.size);
		buffer_fill(&rpc.payload);
	} else {
		rpc.payload = node->link.rx;
		link_receive(&link, 1);
	}
	measure_both(node, &loop);
	buffer_verify(&rpc.payload);
}

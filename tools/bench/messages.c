// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Tests of sends and receives. Each side posts its receives before it gives
 * the other a reason to send, except where the opposite is being measured.
 * Links are static or the node's, since completions may outlive a test.
 */

#include <err.h>
#include <unistd.h>

#include "bench.h"

#define BULK_SIZE (256 << 10)
#define BULK_RECEIVES 4
#define CONFIRM_US 300000
#define SETTLE_US 20000

enum {
	TAG_SECOND = 1,
	TAG_BACKLOG
};

static struct link second, backlog;

static void ping(void *arg)
{
	struct link *link = arg;

	link_receive(link, 1);
	link_send_best(link, link->tx.size);
	link_wait(link);
}

static void pong(void *arg)
{
	struct link *link = arg;

	link_wait(link);
	link_receive(link, 1);
	link_send_best(link, link->tx.size);
}

/* The caller has opened the node's link. */
static void measure_pingpong(struct node *node, void (*prepare)(void *),
			     size_t operations)
{
	struct loop loop = { prepare, node->client ? ping : pong, &node->link,
			     operations };

	if (!node->client)
		link_receive(&node->link, 1);
	measure_both(node, &loop);
	buffer_verify(&node->link.rx);
	/* The server's last send is counted only once it has completed. */
	while (!node->client && node->in_flight)
		if (!node_reap(node))
			usleep(SETTLE_US);
}

/* A connection is idle once it has confirmed its last message. */
static void await_idle(const struct node *node)
{
	if (node->opt.load)
		usleep(CONFIRM_US);
}

void test_pingpong(struct node *node)
{
	link_open(&node->link);
	second = node->link;
	for (size_t i = 0; i < node->opt.load; i++)
		link_open(&second);
	await_idle(node);
	measure_pingpong(node, NULL, 2);
}

static void send_window(void *arg)
{
	struct link *link = arg;

	link_receive(link, 1);
	for (size_t i = 0; i < link->node->opt.window; i++)
		link_send(link, link->tx.size);
	link_wait(link);
}

static void receive_window(void *arg)
{
	struct link *link = arg;

	link_wait(link);
	link_receive(link, link->node->opt.window);
	link_send_best(link, 1);
}

static void measure_stream(struct node *node)
{
	struct loop loop = { NULL, node->client ? send_window : receive_window,
			     &node->link, node->opt.window };

	if (!node->client)
		link_receive(&node->link, node->opt.window);
	measure_both(node, &loop);
	if (!node->client)
		buffer_verify(&node->link.rx);
}

void test_stream(struct node *node)
{
	link_open(&node->link);
	measure_stream(node);
}

static void keep_bulk_going(void *arg)
{
	struct link *link = arg;

	if (!link->node->client)
		link_receive(&second, BULK_RECEIVES - second.pending);
	else if (!second.pending)
		link_send(&second, BULK_SIZE);
}

/* Untagged messages stay in order, so there the bulk has its own connection. */
void test_mixed(struct node *node)
{
	link_open(&node->link);
	link_init(&second, node, BULK_SIZE);
	if (node->opt.rdm) {
		second.ep = node->link.ep;
		second.addr = node->link.addr;
		second.tag = TAG_SECOND;
	} else {
		link_open(&second);
	}

	if (!node->client)
		keep_bulk_going(&second);
	measure_pingpong(node, keep_bulk_going, 1);
	if (node->client)
		link_wait(&second);
}

/* Keep what the last connection left to do out of the next sample. */
static void settle(void *arg)
{
	struct link *link = arg;

	control_barrier(link->node);
	if (link->node->client)
		usleep(SETTLE_US);
}

static void open_another(void *arg)
{
	link_open(arg);
}

void test_connect(struct node *node)
{
	struct loop loop = { settle, open_another, &node->link, 1 };

	measure_both(node, &loop);
}

/* On RDM, the client's one endpoint has all the connections. */
static void add_idle_connection(struct link *link)
{
	struct node *node = link->node;

	if (node->opt.rdm && node->client) {
		link_introduce(link);
		link_greet(link);
	} else {
		link_open(link);
	}
}

static void read_nothing(void *arg)
{
	struct link *link = arg;

	for (size_t i = 0; i < link->node->opt.window; i++)
		if (node_reap(link->node))
			errx(1, "the CQ was not empty");
}

void test_empty(struct node *node)
{
	struct link *link = &node->link;
	struct loop client = { ping, read_nothing, link, node->opt.window };
	struct loop server = { NULL, pong, link, 1 };

	link_open(link);
	second = link_with_tag(link, TAG_SECOND);
	for (size_t i = 0; i < node->opt.load; i++)
		add_idle_connection(&second);
	await_idle(node);
	if (!node->client)
		link_receive(link, 1);
	measure_both(node, node->client ? &client : &server);
	buffer_verify(&link->rx);
}

void test_posted(struct node *node)
{
	link_open(&node->link);
	backlog = link_with_tag(&node->link, TAG_BACKLOG);
	for (size_t i = 0; !node->client && i < node->opt.load; i++) {
		link_receive(&backlog, 1);
		backlog.tag++;
	}
	measure_stream(node);
}

static void take_held(void *arg)
{
	struct link *link = arg;

	link_receive(&second, link->node->opt.window);
	link_wait(&second);
}

/* Sends keep their order, so the answer arrives after the whole window. */
static void supply_window(void *arg)
{
	struct link *link = arg;

	link_wait(link);
	link_receive(link, 1);
	for (size_t i = 0; i < link->node->opt.window; i++)
		link_send_best(&second, second.tx.size);
	link_send_best(link, 1);
}

void test_unexpected(struct node *node)
{
	struct link *link = &node->link;
	struct loop client = { ping, take_held, link, node->opt.window };
	struct loop server = { NULL, supply_window, link, node->opt.window };

	link_open(link);
	second = link_with_tag(link, TAG_SECOND);
	backlog = link_with_tag(link, TAG_BACKLOG);
	if (!node->client) {
		for (size_t i = 0; i < node->opt.load; i++, backlog.tag++)
			link_send_best(&backlog, 1);
		link_receive(link, 1);
	}
	measure_both(node, node->client ? &client : &server);
	buffer_verify(&link->rx);
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Wait sets and poll sets of CQs, one of which holds a completion that is
 * never read. Only the call is timed, so no message's cost hides its growth.
 */

#include <err.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rdma/fi_cm.h>

#include "bench.h"

#define MEMBER_SIZE 16
#define POLL_BATCH 8
#define ARRIVAL_TRIES 1000
#define ARRIVAL_PAUSE_US 10000

struct set {
	struct node *node;
	struct fid_wait *wait;
	struct fid_poll *poll;
};

/* Only the ready member has a context: the set itself. */
static struct fid_cq *add_member(struct set *set, void *context)
{
	struct fi_cq_attr attr = {
		.size = MEMBER_SIZE,
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = set->wait ? FI_WAIT_SET : FI_WAIT_NONE,
		.wait_set = set->wait,
	};
	struct fid_cq *cq;

	CHECK(fi_cq_open(set->node->domain, &attr, &cq, context));
	if (set->poll)
		CHECK(fi_poll_add(set->poll, &cq->fid, 0));
	return cq;
}

static void send_to_self(struct node *node, struct fid_cq *cq)
{
	struct link *link = &node->link;
	struct sockaddr_storage name;
	size_t size = sizeof(name);

	link->ep = node_endpoint(node, node->info, cq);
	CHECK(fi_getname(&link->ep->fid, &name, &size));
	link->addr = node_insert(node, &name);
	link_receive(link, 1);
	link_send_best(link, 1);
}

/* The ready member is in the middle, so a scan from either end shows. */
static void fill(struct set *set)
{
	size_t members = set->node->opt.load;
	struct fid_cq *ready;

	if (!members)
		errx(1, "a set needs a load of at least one member");
	for (size_t i = 0; i < members / 2; i++)
		add_member(set, NULL);
	ready = add_member(set, set);
	for (size_t i = members / 2 + 1; i < members; i++)
		add_member(set, NULL);
	send_to_self(set->node, ready);
}

static void wait_window(void *arg)
{
	struct set *set = arg;

	for (size_t i = 0; i < set->node->opt.window; i++)
		CHECK(fi_wait(set->wait, -1));
}

void test_wait(struct node *node)
{
	struct fi_wait_attr attr = { .wait_obj = FI_WAIT_FD };
	struct set set = { .node = node };
	struct loop loop = { NULL, wait_window, &set, node->opt.window };

	if (!node->client)
		return;
	CHECK(fi_wait_open(node->fabric, &attr, &set.wait));
	fill(&set);
	measure(node, &loop);
}

static bool poll_once(struct set *set)
{
	void *contexts[POLL_BATCH];
	int count = CHECK(fi_poll(set->poll, contexts, POLL_BATCH));

	if (count > 1 || (count && contexts[0] != set))
		errx(1, "fi_poll named an idle member");
	return count;
}

static void poll_window(void *arg)
{
	struct set *set = arg;

	for (size_t i = 0; i < set->node->opt.window; i++)
		if (!poll_once(set))
			errx(1, "fi_poll missed the ready member");
}

void test_poll(struct node *node)
{
	struct fi_poll_attr attr = {};
	struct set set = { .node = node };
	struct loop loop = { NULL, poll_window, &set, node->opt.window };

	if (!node->client)
		return;
	CHECK(fi_poll_open(node->domain, &attr, &set.poll));
	fill(&set);
	for (int i = 0; i < ARRIVAL_TRIES && !poll_once(&set); i++)
		usleep(ARRIVAL_PAUSE_US);
	measure(node, &loop);
}

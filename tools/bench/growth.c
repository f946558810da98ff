// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Jobs that a search through a queue would make quadratic. Each is timed as a
 * whole. The client has all three endpoints, and the server only waits.
 */

#include <err.h>
#include <sys/socket.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_tagged.h>
#include <rdma/fi_trigger.h>

#include "bench.h"

#define WARM_UP_LOAD 32

/* A tag as MPI libraries lay it out: communicator, source rank, user's tag. */
#define TAG(comm, rank, tag) \
	((uint64_t)(comm) << 48 | (uint64_t)(rank) << 32 | (tag))
#define ANY_SOURCE TAG(0, 0xffff, 0)
#define ANY_TAG TAG(0, 0, 0xffffffff)
#define SYNC_BIT (1ULL << 63)
#define MARKER TAG(9, 0, 0)

/* The sender whose traffic is timed, and the one whose traffic is in the way. */
enum rank {
	FRONT,
	BACK
};

struct job {
	struct node *node;
	void (*prepare)(struct job *job);
	bool directed;
	size_t count;
	struct link receiver, senders[2];
	fi_addr_t sources[2];
	struct fi_triggered_context *contexts;
};

static fi_addr_t open_link(struct link *link, struct node *node)
{
	struct sockaddr_storage name;
	size_t size = sizeof(name);

	*link = link_with_tag(&node->link, MARKER);
	link->ep = node_endpoint(node, node->info, node->cq);
	CHECK(fi_getname(&link->ep->fid, &name, &size));
	return node_insert(node, &name);
}

/* Returns once all that @rank has sent is at the receiver. */
static void await_sent(struct job *job, enum rank rank)
{
	job->senders[rank].tag = MARKER;
	link_receive(&job->receiver, 1);
	link_send_best(&job->senders[rank], 1);
	link_wait(&job->receiver);
}

/* Each round has new endpoints. The first only warms up, and is short. */
static void begin_round(void *arg)
{
	struct job *job = arg;
	fi_addr_t receiver = open_link(&job->receiver, job->node);

	job->count = job->count ? job->node->opt.load : WARM_UP_LOAD;
	job->contexts = zalloc(job->count, sizeof(*job->contexts));
	for (enum rank rank = FRONT; rank <= BACK; rank++) {
		job->sources[rank] = open_link(&job->senders[rank], job->node);
		job->senders[rank].addr = receiver;
		await_sent(job, rank);
	}
	job->prepare(job);
}

/* With the source in the tag, only a communicator keeps MPI_ANY_SOURCE off. */
static uint64_t tag_of(const struct job *job, enum rank rank, size_t index)
{
	return job->directed ? TAG(0, 0, index) : TAG(rank, rank, index);
}

static void send_all(struct job *job, enum rank rank)
{
	for (size_t i = 0; i < job->count; i++) {
		job->senders[rank].tag = tag_of(job, rank, i);
		link_send_best(&job->senders[rank], 1);
	}
}

static void post(struct job *job, enum rank rank, size_t index, void *context,
		 uint64_t flags)
{
	static const uint64_t wildcards[] = { ANY_TAG, ANY_SOURCE,
					      ANY_SOURCE | ANY_TAG };
	struct buffer *rx = &job->receiver.rx;
	struct iovec iov = { rx->data, rx->size };
	struct fi_msg_tagged msg = {
		.msg_iov = &iov,
		.desc = &rx->desc,
		.iov_count = 1,
		.addr = job->directed ? job->sources[rank] : FI_ADDR_UNSPEC,
		.tag = tag_of(job, rank, index),
		.ignore = SYNC_BIT | wildcards[job->directed ? 0 : index % 3],
		.context = context,
	};

	CHECK(fi_trecvmsg(job->receiver.ep, &msg, flags | FI_COMPLETION));
}

static void post_all(struct job *job, enum rank rank, size_t *pending)
{
	for (size_t i = 0; i < job->count; i++) {
		post(job, rank, i, pending, 0);
		++*pending;
		node_reap(job->node);
	}
}

/* Takes the next completion, which must be this one. */
static void expect(struct job *job, void *context, int error)
{
	struct fi_cq_err_entry entry = {};
	ssize_t ret;

	while ((ret = fi_cq_read(job->node->cq, &entry, 1)) == -FI_EAGAIN)
		node_idle(job->node);
	if (ret == -FI_EAVAIL)
		ret = fi_cq_readerr(job->node->cq, &entry, 0);
	check(ret, "reading the CQ");
	if (entry.op_context != context || entry.err != error)
		errx(1, "an unexpected completion: %s", fi_strerror(entry.err));
}

static void run(struct node *node, bool directed,
		void (*prepare)(struct job *job), void (*step)(void *job))
{
	static struct job job;
	struct loop loop = { begin_round, step, &job, 1 };

	job = (struct job){ .node = node,
			    .prepare = prepare,
			    .directed = directed };
	if (!node->opt.load)
		errx(2, "this test needs -l");
	if (node->client)
		measure(node, &loop);
}

static void hold_both(struct job *job)
{
	send_all(job, BACK);
	await_sent(job, BACK);
	send_all(job, FRONT);
	await_sent(job, FRONT);
}

static void receive_front(void *arg)
{
	struct job *job = arg;

	post_all(job, FRONT, &job->receiver.pending);
	link_wait(&job->receiver);
}

void test_any_tag_held(struct node *node)
{
	run(node, true, hold_both, receive_front);
}

void test_wild_held(struct node *node)
{
	run(node, false, hold_both, receive_front);
}

static void post_both(struct job *job)
{
	post_all(job, BACK, zalloc(1, sizeof(size_t)));
	post_all(job, FRONT, &job->receiver.pending);
}

static void send_front(void *arg)
{
	struct job *job = arg;

	send_all(job, FRONT);
	link_wait(&job->receiver);
}

void test_any_tag_posted(struct node *node)
{
	run(node, true, post_both, send_front);
}

void test_wild_posted(struct node *node)
{
	run(node, false, post_both, send_front);
}

static void hold_front(struct job *job)
{
	send_all(job, FRONT);
	await_sent(job, FRONT);
}

static void claim_all(void *arg)
{
	struct job *job = arg;

	for (size_t i = 0; i < job->count; i++) {
		post(job, FRONT, i, &job->contexts[i], FI_PEEK | FI_CLAIM);
		expect(job, &job->contexts[i], 0);
	}
	for (size_t i = job->count; i--;) {
		post(job, FRONT, i, &job->contexts[i], FI_CLAIM);
		expect(job, &job->contexts[i], 0);
	}
}

void test_claim(struct node *node)
{
	run(node, false, hold_front, claim_all);
}

static void post_plain(struct job *job)
{
	for (size_t i = 0; i < job->count; i++)
		post(job, FRONT, i, &job->contexts[i], 0);
}

static void post_triggered(struct job *job)
{
	struct fi_cntr_attr attr = {};
	struct fid_cntr *cntr;

	CHECK(fi_cntr_open(job->node->domain, &attr, &cntr, NULL));
	for (size_t i = 0; i < job->count; i++) {
		job->contexts[i].event_type = FI_TRIGGER_THRESHOLD;
		job->contexts[i].trigger.threshold.cntr = cntr;
		job->contexts[i].trigger.threshold.threshold = 1;
		post(job, FRONT, i, &job->contexts[i], FI_TRIGGER);
	}
}

static void cancel_all(void *arg)
{
	struct job *job = arg;

	for (size_t i = job->count; i--;) {
		CHECK(fi_cancel(&job->receiver.ep->fid, &job->contexts[i]));
		expect(job, &job->contexts[i], FI_ECANCELED);
	}
}

void test_cancel(struct node *node)
{
	run(node, false, post_plain, cancel_all);
}

void test_cancel_triggered(struct node *node)
{
	run(node, false, post_triggered, cancel_all);
}

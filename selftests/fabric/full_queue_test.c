// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Every receive that a full queue has accepted is as good as any other. The
 * library uses the ring only at the greatest depth, which takes long to fill, so
 * most of these tests ask for a strict size and write the ring themselves.
 */
#include <linux/fidfd.h>
#include <sys/mman.h>

#include "pair.h"
#include "tagged.h"

#define DEPTH 16
#define ACCEPTED (DEPTH + FIDFD_RX_RING_OPS)

/* @queue is where receives are posted: a's endpoint, or its shared context. */
FIXTURE(full)
{
	struct node a, b, queue;
};

FIXTURE_VARIANT(full)
{
	enum fi_ep_type type;
	bool shared;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(full, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(full, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(full, shared_msg) { FI_EP_MSG, true };
FIXTURE_VARIANT_ADD(full, shared_rdm) { FI_EP_RDM, true };
/* clang-format on */

static void init_shallow(struct node *node, enum fi_ep_type type, uint64_t caps)
{
	setenv("FI_FIDFD_STRICT_SIZE", "1", 1);
	node_init(node, type, caps);
	node->hints->rx_attr->size = DEPTH;
}

FIXTURE_SETUP(full)
{
	struct fid_ep *shared = NULL;
	struct node *a = &self->a;

	init_shallow(a, variant->type, FI_TAGGED);
	node_init(&self->b, variant->type, FI_TAGGED);
	if (variant->shared) {
		a->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
		node_open(a);
		ASSERT_EQ(0, fi_srx_context(a->domain, a->info->rx_attr,
					    &shared, NULL));
		node_bind(a, &shared->fid, 0);
	}
	node_pair(&self->b, a);
	self->queue = *a;
	self->queue.ep = shared ?: a->ep;
}

FIXTURE_TEARDOWN(full)
{
	node_close_ep(&self->a);
	if (variant->shared)
		node_close_ep(&self->queue);
	node_close(&self->a);
	node_close(&self->b);
}

/* Posts tags and contexts from @first, as the library would, until refused. */
static void fill(struct node *node, int first)
{
	struct fidfd_op op = { FIDFD_OP_RECV, .flags = FIDFD_OP_TAGGED,
			       .peer = node->peer };
	struct fidfd_rx_ring *ring;
	int next = first;

	ring = mmap(NULL, sizeof(*ring), PROT_READ | PROT_WRITE, MAP_SHARED,
		    fd_of(&node->ep->fid), FIDFD_MMAP_USER);
	CHECK(ring != MAP_FAILED);
	for (; next <= first + ACCEPTED; next++) {
		uint32_t head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);

		if (ring->tail - head < FIDFD_RX_RING_OPS) {
			op.tag = next;
			op.context = next;
			ring->ops[ring->tail % FIDFD_RX_RING_OPS] = op;
			__atomic_store_n(&ring->tail, ring->tail + 1,
					 __ATOMIC_SEQ_CST);
		} else if (trecv_flags(node, NULL, 0, next, 0, CTX(next), 0)) {
			if (head ==
			    __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE))
				break;
			next--;
		}
	}
	CHECK_EQ(first + ACCEPTED, next);
	CHECK_EQ(0, munmap(ring, sizeof(*ring)));
}

static void cancel(struct node *node, int context)
{
	CHECK_EQ(0, fi_cancel(&node->ep->fid, CTX(context)));
	cq_expect(node->rx_cq, CTX(context), FI_ECANCELED);
}

TEST_F(full, each_receive_can_be_cancelled_newest_first)
{
	fill(&self->queue, 1);
	for (int last = ACCEPTED; last; last--)
		TRACED(cancel(&self->queue, last));
	expect_no_completion(self->a.rx_cq);
}

TEST_F(full, the_newest_receive_takes_its_message)
{
	const int last = ACCEPTED;

	fill(&self->queue, 1);
	tagged_send(&self->b, last, 0);
	expect_done(self->a.rx_cq, CTX(last));
	EXPECT_EQ(last - 1, node_stat(&self->queue, "posted"));
}

TEST_F(full, the_queue_takes_as_many_again_once_it_has_emptied)
{
	const int last = ACCEPTED;

	fill(&self->queue, 1);
	for (int tag = 1; tag <= last; tag++)
		ASSERT_EQ(0,
			  fi_tinject(self->b.ep, NULL, 0, self->b.peer, tag));
	for (int tag = 1; tag <= last; tag++)
		expect_done(self->a.rx_cq, CTX(tag));
	EXPECT_EQ(0, node_stat(&self->queue, "posted"));
	TRACED(fill(&self->queue, last + 1));
}

/* Nothing reads the CQ, which is too short, until the receives have ended. */
static void expect_all_to_fail(struct node *node, int err)
{
	WAIT_UNTIL(node_stat(node, "posted") == 0);
	for (int context = 1; context <= ACCEPTED; context++)
		cq_expect(node->rx_cq, CTX(context), err);
	cq_expect_empty(node->rx_cq);
}

TEST(shutdown_ends_each_receive_once)
{
	struct node a, b;

	init_shallow(&a, FI_EP_MSG, FI_TAGGED);
	a.rx_attr.size = DEPTH;
	node_init(&b, FI_EP_MSG, FI_TAGGED);
	node_pair(&b, &a);
	fill(&a, 1);
	ASSERT_EQ(0, fi_shutdown(b.ep, 0));
	TRACED(expect_all_to_fail(&a, FI_ECANCELED));
	node_close(&a);
	node_close(&b);
}

TEST(a_lost_peer_ends_each_receive_directed_at_it)
{
	struct child child;
	struct node a;

	init_shallow(&a, FI_EP_RDM, FI_MSG | FI_TAGGED | FI_DIRECTED_RECV);
	a.rx_attr.size = DEPTH;
	if (child_fork(&child)) {
		node_join(&a, &child);
		for (;;)
			pause();
	}
	node_join(&a, &child);
	tagged_send(&a, 1, SMALL);
	expect_done(a.tx_cq, CTX(1));
	fill(&a, 1);
	child_kill(&child);
	TRACED(expect_all_to_fail(&a, ANY_ERROR));
	node_close(&a);
}

TEST(the_last_receive_that_the_library_accepts_can_be_cancelled)
{
	struct node a;
	int last = 0;
	ssize_t ret;

	node_init(&a, FI_EP_RDM, FI_TAGGED);
	node_enable(&a);
	a.peer = FI_ADDR_UNSPEC;
	while (!(ret = trecv_flags(&a, NULL, 0, 1, 0, CTX(last + 1), 0)))
		CHECK(++last < 1 << 20);
	ASSERT_EQ(-FI_EAGAIN, ret);
	TRACED(cancel(&a, last));
	node_close(&a);
}

TEST_HARNESS_MAIN

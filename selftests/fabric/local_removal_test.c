// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What goes on by the local transport when a domain's device is removed. */
#include <poll.h>

#include "near.h"
#include "pair.h"

static void remove_device(void)
{
	int64_t start = now_ms();

	CHECK_EQ(0, shell("rdma link delete " SCRATCH_DEVICE));
	CHECK(now_ms() - start < prompt_ms());
}

FIXTURE(kind)
{
	struct node server, near, far, later[2];
};

FIXTURE_VARIANT(kind)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(kind, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(kind, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(kind, dgram) { FI_EP_DGRAM };
/* clang-format on */

FIXTURE_SETUP(kind)
{
	NEEDS_GUEST_DEVICE(variant->type);
	scratch_link_add();
	near_init(&self->server, variant->type, FI_MSG, SCRATCH_ADDR);
	near_init(&self->near, variant->type, FI_MSG, SCRATCH_ADDR);
	near_init(&self->far, variant->type, FI_MSG, SCRATCH_ADDR);
	open_far(&self->far);
	for (int i = 0; i < ARRAY_SIZE(self->later); i++) {
		near_init(&self->later[i], variant->type, FI_MSG, SCRATCH_ADDR);
		node_open(&self->later[i]);
	}
}

FIXTURE_TEARDOWN_PARENT(kind)
{
	scratch_link_delete();
}

/* Returns the server as @client's peer, with a new endpoint if it needs one. */
static struct node serve(const struct node *server, struct node *client)
{
	struct node side = *server;

	if (side.pep)
		side.ep = NULL;
	node_pair(&side, client);
	exchange_both_ways(&side, client);
	return side;
}

/* The listener and the connection through the device report in either order. */
static void check_msg_events(struct node *server, struct node *to_far)
{
	struct fi_eq_err_entry error = {};
	struct fi_eq_cm_entry entry = {};
	uint32_t type = 0;

	for (int i = 0; i < 2; i++)
		if (fi_eq_sread(server->eq, &type, &entry, sizeof(entry),
				patience_ms(), 0) == -FI_EAVAIL)
			CHECK(fi_eq_readerr(server->eq, &error, 0) > 0);
	CHECK(error.fid == &server->pep->fid);
	CHECK_EQ(FI_ENODEV, error.err);
	CHECK(entry.fid == &to_far->ep->fid);
}

static void check_no_device(struct node *node)
{
	ssize_t ret = send_flags(node, NULL, 0, CTX(1), FI_COMPLETION);

	if (!ret)
		ret = -cq_expect(node->tx_cq, CTX(1), ANY_ERROR).err;
	CHECK_EQ(-FI_ENODEV, ret);
}

TEST_F(kind, near_peers_go_on_and_new_ones_connect)
{
	struct node *server = &self->server, *near = &self->near;
	struct node to_near, to_far;
	char *in = buffer_alloc(SMALL);
	union name elsewhere;

	elsewhere = node_serve(server);
	elsewhere = name_on("203.0.113.77", &elsewhere);
	to_near = serve(server, near);
	to_far = serve(server, &self->far);
	expect_far(&self->far);
	post_recv(&to_near, in, SMALL, in);
	remove_device();

	if (variant->type == FI_EP_MSG) {
		TRACED(check_msg_events(server, &to_far));
	} else {
		node_insert(&to_far, &elsewhere);
		TRACED(check_no_device(&to_far));
	}
	post_send(near, pattern_alloc(SMALL, 1), SMALL, CTX(1));
	expect_done(near->tx_cq, CTX(1));
	expect_done(server->rx_cq, in);
	EXPECT_TRUE(pattern_matches(in, SMALL, 1));
	expect_exchange(&to_near, near);
	TRACED(serve(server, &self->later[0]));
	expect_near(&self->later[0]);

	/* The address goes with the link, but names that exist stay good. */
	node_enable(&self->later[1]);
	scratch_link_delete();
	expect_exchange(&to_near, near);
	expect_near(near);
	TRACED(serve(server, &self->later[1]));
	expect_near(&self->later[1]);
	EXPECT_EQ(0, poll_fd(fd_of(&server->rx_cq->fid), POLLIN, 0));
	EXPECT_EQ(0, poll_fd(fd_of(&server->eq->fid), POLLIN, 0));
}

/* clang-format off */
FIXTURE(stream) {};
/* clang-format on */

FIXTURE_SETUP(stream)
{
	NEEDS_GUEST_DEVICE(FI_EP_RDM);
	scratch_link_add();
}

FIXTURE_TEARDOWN_PARENT(stream)
{
	scratch_link_delete();
}

#define LENGTH MiB
#define FAR_WRITES 500

static void write_to(struct node *node, fi_addr_t peer, char *buf)
{
	node->peer = peer;
	rma_post(node, WRITE_OP(buf, LENGTH, 0), CTX(1 + peer));
}

/*
 * One buffer goes to both peers, so the near one is copying from pages that
 * the device has mapped. The far writes would take minutes.
 */
static void write_to_both(struct child *child)
{
	char *buf = pattern_alloc(LENGTH, 1);
	int near_left = 0, far_left = FAR_WRITES, far_errors = 0;
	fi_addr_t near, far;
	struct node node;

	near_init(&node, FI_EP_RDM, RMA_CAPS, SCRATCH_ADDR);
	node_join(&node, child);
	near = node.peer;
	node_join(&node, child);
	far = node.peer;
	expect_rma(&node, WRITE_OP(buf, LENGTH, 0));
	for (int i = 0; i < far_left; i++)
		write_to(&node, far, buf);
	for (; near_left < 8; near_left++)
		write_to(&node, near, buf);
	child_barrier(child);

	while (near_left || far_left) {
		struct fi_cq_err_entry entry = cq_next(node.tx_cq);

		if (entry.op_context == CTX(1 + far)) {
			far_errors += !!entry.err;
			far_left--;
			continue;
		}
		CHECK_EQ(0, entry.err);
		if (far_left)
			write_to(&node, near, buf);
		else
			near_left--;
	}
	CHECK(far_errors > 0);
	expect_near_and_far(&node);

	child_barrier(child);
	child_barrier(child);
	node.peer = near;
	expect_rma(&node, WRITE_OP(buf, LENGTH, 0));
	child_exit();
}

static void remove_under_traffic(bool stopped)
{
	struct node near, far;
	struct child child;
	char *region;

	if (child_fork(&child))
		write_to_both(&child);
	near_init(&near, FI_EP_RDM, RMA_CAPS, SCRATCH_ADDR);
	near_init(&far, FI_EP_RDM, RMA_CAPS, SCRATCH_ADDR);
	open_far(&far);
	region = region_alloc(&near, LENGTH);
	region_alloc(&far, LENGTH);
	node_join(&near, &child);
	node_join(&far, &child);
	child_barrier(&child);
	if (stopped)
		child_stop(&child);
	remove_device();
	child_resume(&child);

	child_barrier(&child);
	CHECK(pattern_matches(region, LENGTH, 1));
	memset(region, 0, LENGTH);
	child_barrier(&child);
	child_reap(&child);
	CHECK(pattern_matches(region, LENGTH, 1));
	CHECK_EQ(node_stat(&near, "rma-served") * LENGTH,
		 node_stat(&near, "zero-copy-bytes"));
	check_transports(&near, true, false);
}

TEST_F(stream, near_transfers_survive_on_pages_that_the_device_used)
{
	remove_under_traffic(false);
}

TEST_F(stream, removal_needs_no_help_from_a_stopped_process)
{
	remove_under_traffic(true);
}

TEST_HARNESS_MAIN

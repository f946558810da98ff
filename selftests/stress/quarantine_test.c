// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A device that fails to destroy its objects. Needs FIDFD_DEBUG=1. */
#include "harness.h"
#include "robust/rogue.h"
#include "robust/system.h"

#define CHUNK (64 * KiB)

/* The bits of destroy_fails */
enum {
	QP = 1,
	CQ = 2,
	MR = 4,
	PD = 8
};

FIXTURE(quarantine)
{
	struct parameters saved;
	long long uses;
};

FIXTURE_SETUP(quarantine)
{
	if (!in_guest())
		SKIP(return, "only a guest may be treated so");
	parameters_save(&self->saved);
	self->uses = module_uses();
	swap_parameter("linger", 0);
}

FIXTURE_TEARDOWN_PARENT(quarantine)
{
	parameters_restore(&self->saved);
	swap_parameter("destroy_fails", 0);
	scratch_link_delete();
	WAIT_UNTIL(module_uses() <= self->uses);
}

/* Whether ib_core knows of any "qp", "cq" or "pd" of the module's. */
static bool device_has(const char *kind)
{
	return !shell("rdma resource show %s | grep -q fidfd", kind);
}

/* The peer is in this process too, and its verbs pins stay until exit. */
static long long peer_pins;

static long long module_pins(void)
{
	return pinned_bytes(0) - peer_pins;
}

static void recover(long long uses)
{
	swap_parameter("destroy_fails", 0);
	WAIT_UNTIL(module_uses() == uses);
	CHECK_EQ(0, module_pins());
	WAIT_UNTIL(!device_has("cq") && !device_has("pd"));
}

static bool offered;

static void note_rts(struct rogue *rogue, const struct fidfd_rec *rec)
{
	offered |= rec->type == FIDFD_REC_SEND && rec->flags & FIDFD_REC_F_RTS;
}

/* The peer holds a key when the connection fails, and all is then closed. */
static void fail_with_a_piece_offered(unsigned int kinds)
{
	struct rogue rogue = { .received = note_rts };
	struct flow flow;

	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue_connect(&rogue, &flow);
	peer_pins = pinned_bytes(0);
	flow_start(&flow, FLOW_SEND, CHUNK);
	while (!offered)
		CHECK(rogue_poll(&rogue, patience_ms()));
	CHECK_EQ(CHUNK, module_pins());

	swap_parameter("destroy_fails", kinds);
	rogue_disconnect(&rogue);
	flow_close(&flow);
}

static void check_pages_are_kept(long long uses, unsigned int kinds)
{
	fail_with_a_piece_offered(kinds);
	/* Long enough for a retry. */
	sleep_ms(1500);
	CHECK_EQ(CHUNK, module_pins());
	CHECK(device_has("pd"));
	CHECK(module_uses() > uses);
	recover(uses);
}

TEST_F(quarantine, pages_stay_pinned_behind_their_qp)
{
	TRACED(check_pages_are_kept(self->uses, QP));
}

TEST_F(quarantine, pages_stay_pinned_behind_their_registration)
{
	TRACED(check_pages_are_kept(self->uses, MR));
}

TEST_F(quarantine, pages_wait_for_each_in_turn)
{
	fail_with_a_piece_offered(QP | MR);
	ASSERT_TRUE(device_has("cq"));
	swap_parameter("destroy_fails", MR);
	WAIT_UNTIL(!device_has("cq"));
	ASSERT_EQ(CHUNK, module_pins());
	recover(self->uses);
}

TEST_F(quarantine, cq_and_pd_hold_no_pages)
{
	fail_with_a_piece_offered(CQ | PD);
	ASSERT_EQ(0, module_pins());
	ASSERT_TRUE(device_has("cq") && device_has("pd"));
	WAIT_UNTIL(module_uses() == self->uses + 2);
	recover(self->uses);
}

TEST_F(quarantine, datagram_buffers_stay_behind_their_qp)
{
	struct raw_node node;
	long long before;
	int ep, cq;

	if (!device_has_ud())
		SKIP(return, "the device has no datagrams");
	raw_node_open(&node);
	cq = must(CALL(node.domain, FIDFD_CQ_CREATE, fidfd_cq_create,
		       .entries = 4));
	ep = ep_open_as(node.domain, FIDFD_EP_DGRAM, 0);
	must(ep_bind(ep, cq, FIDFD_BIND_RECV));
	must(ep_bind_av(ep, av_open(node.domain)));
	must(ep_set_name(ep, node.addr));
	must(plain(ep, FIDFD_EP_ENABLE));
	before = module_uses();

	swap_parameter("destroy_fails", QP);
	must(plain(ep, FIDFD_CLOSE));
	/* Each object in quarantine holds the module: here 256 are buffers. */
	WAIT_UNTIL(module_uses() > before + 256);
	recover(before);
}

TEST_F(quarantine, removal_waits_for_the_device_to_recover)
{
	struct child remover;
	struct flow duo[2];

	scratch_link_add();
	duo_open(duo, SCRATCH_ADDR, true, 1);
	duo_connect(duo);
	duo_exchange(duo, 256 * KiB);

	swap_parameter("peer_timeout", 600);
	swap_parameter("destroy_fails", QP | CQ | MR | PD);
	if (child_fork(&remover)) {
		scratch_link_delete();
		child_barrier(&remover);
		child_exit();
	}
	/* The program hears of the removal, and can close, meanwhile. */
	WAIT_UNTIL(readiness(duo[0].ep) & POLLHUP &&
		   readiness(duo[1].ep) & POLLHUP);
	duo_close(duo);
	ASSERT_EQ(0, poll_fd(remover.fd, POLLIN, 1500));

	swap_parameter("destroy_fails", 0);
	child_barrier(&remover);
	child_reap(&remover);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What keeps users, namespaces and peers apart. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "guest.h"
#include "rogue.h"

#define CHUNK (64 * KiB)

static struct flow duo[2];

static int fabric_in_new_namespace(void)
{
	int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	int fabric;

	CHECK(home >= 0 && !unshare(CLONE_NEWNET));
	fabric = fabric_open();
	CHECK(!setns(home, CLONE_NEWNET));
	return fabric;
}

static long first_domain(int fabric)
{
	struct fidfd_device_find find = { .out_index = FIDFD_DEVICE_NONE };
	long result = 0;

	if (has_device())
		result = call(fabric, FIDFD_DEVICE_FIND, &find, sizeof(find));
	if (result)
		return result;
	return CALL(fabric, FIDFD_DOMAIN_CREATE, fidfd_domain_create,
		    .flags = uses_local() ? FIDFD_DOMAIN_LOCAL : 0,
		    .device = find.out_index);
}

static long try_name(int fabric, struct fidfd_addr addr)
{
	int pep = must(CALL(fabric, FIDFD_PEP_CREATE, fidfd_pep_create,
			    .flags = pep_flags(uses_local())));

	return ep_set_name(pep, addr);
}

static long open_table(int domain, uint32_t flags)
{
	return CALL(domain, FIDFD_AV_CREATE, fidfd_av_create, .flags = flags,
		    .name = "table");
}

/* Devices are shared by default, as for verbs, but addresses never are. */
TEST_F(guest, a_fabric_has_only_its_namespaces_addresses_and_names)
{
	int fabric = fabric_in_new_namespace();
	int domain = must(first_domain(fabric));
	int eq = eq_open(fabric), ep = ep_open(domain);
	struct flow *ours = duo;
	struct fidfd_addr any = {};

	flow_open(ours, test_env("ADDR"), false, 1);
	flow_listen(ours);
	EXPECT_EQ(-ENODEV, CALL(fabric, FIDFD_DEVICE_FIND, fidfd_device_find,
				.addr = ours->node.addr));
	EXPECT_EQ(-EADDRNOTAVAIL, try_name(fabric, ours->node.addr));
	any.port = ours->name.port;
	EXPECT_EQ(-EADDRINUSE, try_name(ours->node.fabric, any));
	EXPECT_EQ(0, try_name(fabric, any));

	must(ep_bind(ep, eq, 0));
	EXPECT_EQ(has_device() ? 0 : -ENETUNREACH,
		  CALL(ep, FIDFD_EP_CONNECT, fidfd_cm, .addr = ours->name));
	if (has_device())
		eq_expect(eq, FIDFD_EVENT_CONNECTED, EHOSTUNREACH);
	EXPECT_EQ(0, readiness(ours->eq));
	EXPECT_EQ(-EXDEV, CALL(domain, FIDFD_EP_CREATE, fidfd_ep_create,
			       .parent_fd = ours->pep, .index = 1));

	must(open_table(ours->node.domain, 0));
	EXPECT_EQ(-ENOENT, open_table(domain, FIDFD_AV_READ_ONLY));
}

/* The mode can change only while there is one namespace, and those die slowly. */
static void set_namespace_mode(const char *mode)
{
	WAIT_UNTIL(!shell("rdma system set netns %s 2>/dev/null || ! sleep 0.5",
			  mode));
}

TEST_F_IF(has_device(), guest,
	  exclusive_mode_hides_a_device_from_other_namespaces)
{
	struct fidfd_device_find find = {};
	int ours = fabric_open(), theirs;

	set_namespace_mode("exclusive");
	theirs = fabric_in_new_namespace();
	EXPECT_EQ(0, call(ours, FIDFD_DEVICE_FIND, &find, sizeof(find)));
	EXPECT_EQ(-ENODEV, first_domain(theirs));
	EXPECT_EQ(-ENODEV, CALL(theirs, FIDFD_DOMAIN_CREATE,
				fidfd_domain_create, .device = find.out_index));
	close(theirs);
	set_namespace_mode("shared");
}

/* In the caller's own user namespace */
static bool has_capability(int capability)
{
	struct __user_cap_header_struct head = { _LINUX_CAPABILITY_VERSION_3,
						 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

	CHECK(!syscall(SYS_capget, &head, sets));
	return sets[CAP_TO_INDEX(capability)].effective &
	       CAP_TO_MASK(capability);
}

TEST_F(guest, a_user_namespace_gives_no_privileged_port)
{
	struct child child;
	struct raw_node node;

	raw_node_open(&node);
	node.addr.port = htons(1023);
	if (child_fork(&child)) {
		become_nobody();
		CHECK_EQ(-EACCES, try_name(fabric_open(), node.addr));
		CHECK(!unshare(CLONE_NEWUSER));
		CHECK(has_capability(CAP_NET_BIND_SERVICE));
		CHECK_EQ(-EACCES, try_name(fabric_open(), node.addr));
		child_exit();
	}
	child_reap(&child);
	EXPECT_EQ(0, try_name(node.fabric, node.addr));
}

TEST_F(guest, another_user_cannot_reach_a_region)
{
	flow_open(&duo[0], test_env("ADDR"), true, 1);
	CHECK(!seteuid(60020));
	flow_open(&duo[1], test_env("ADDR"), true, 2);
	/* One way only: a peer in the target's address vector may use its regions. */
	flow_connect(&duo[1], &duo[0].name);
	duo[1].may_fail = true;
	for (enum flow_op op = FLOW_WRITE; op <= FLOW_READ; op++) {
		duo[1].error = 0;
		flow_start(&duo[1], op, CHUNK);
		flows_settle(duo, 2);
		EXPECT_EQ(EACCES, duo[1].error);
	}
	EXPECT_TRUE(all_bytes_are(duo[0].memory, FLOW_MAX_LEN, 0));
}

static struct fidfd_rec_rts last_rts;

static void note_rts(struct rogue *rogue, const struct fidfd_rec *rec)
{
	if (rec->type != FIDFD_REC_SEND || !(rec->flags & FIDFD_REC_F_RTS))
		return;
	last_rts.rec = *rec;
	memcpy(&last_rts.rts,
	       (const void *)rec + rec->len - sizeof(last_rts.rts),
	       sizeof(last_rts.rts));
}

enum misuse {
	READ_BEYOND,
	WRITE_TO_IT,
	READ_AFTERWARDS
};

static void misuse_key(struct rogue *rogue, enum misuse misuse)
{
	const struct fidfd_wire_rts *rts = &last_rts.rts;
	struct frame frame;
	struct flow flow;

	flow_open(&flow, test_env("ADDR"), false, 1);
	flow_listen(&flow);
	rogue_connect(rogue, &flow);
	last_rts.rts.len = 0;
	flow_start(&flow, FLOW_SEND, CHUNK);
	while (!rts->len)
		CHECK(rogue_poll(rogue, patience_ms()));
	CHECK_EQ(CHUNK, rts->len);
	CHECK(rts->addr < getpagesize());
	CHECK_EQ(0, rogue_rdma(rogue, IBV_WR_RDMA_READ, rts, CHUNK));
	CHECK(pattern_matches(rogue->memory->addr, CHUNK, CHUNK));
	memset(rogue->memory->addr, 0, CHUNK);

	if (misuse == READ_AFTERWARDS) {
		CHECK(rogue_begin(rogue, &frame, patience_ms()));
		frame_add(&frame, FIDFD_REC_DONE, 0, last_rts.rec.id,
			  sizeof(struct fidfd_rec));
		rogue_send(rogue, &frame);
		flows_settle(&flow, 1);
	}
	/* On iWARP a write completes before it is judged; a read follows it. */
	if (misuse == WRITE_TO_IT)
		rogue_rdma(rogue, IBV_WR_RDMA_WRITE, rts, 8);
	CHECK(rogue->status || rogue_rdma(rogue, IBV_WR_RDMA_READ, rts,
					  CHUNK + (misuse == READ_BEYOND)));
	CHECK(pattern_matches(flow.tx[0].buf, CHUNK, CHUNK));
	rogue_disconnect(rogue);
	flow_close(&flow);
}

TEST_IF(uses_device(), a_key_covers_one_piece_one_way_until_its_operation_ends)
{
	struct rogue rogue = { .received = note_rts };

	TRACED(misuse_key(&rogue, READ_BEYOND));
	TRACED(misuse_key(&rogue, WRITE_TO_IT));
	TRACED(misuse_key(&rogue, READ_AFTERWARDS));
}

TEST_HARNESS_MAIN

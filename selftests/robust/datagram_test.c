// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A peer on rdma-core sends bad lookups and datagrams to a tagged endpoint. */
#include <rdma/rdma_verbs.h>

#include "harness.h"

#include "dice.h"
#include "rogue.h"

#define CALLS 24
#define BAD_DATAGRAMS 8 /* before each good one */
#define TAG 0x7a6

static struct rdma_event_channel *events;
static struct fidfd_addr victim_name;
static struct rdma_ud_param found;
static struct rdma_cm_id *sender;
static struct ibv_ah *path;
static struct ibv_mr *out;

static int open_endpoint(const struct raw_node *node, int av, int cq)
{
	int ep = ep_open_as(node->domain, FIDFD_EP_DGRAM,
			    FIDFD_EP_TAGGED | FIDFD_EP_SOURCE);

	must(ep_bind(ep, cq, FIDFD_BIND_RECV));
	must(ep_bind_av(ep, av));
	must(ep_set_name(ep, node->addr));
	must(plain(ep, FIDFD_EP_ENABLE));
	return ep;
}

/* Returns the verdict; after an acceptance, @found is the victim's QP. */
static int look_up(const struct fidfd_private_data *pdata)
{
	struct rdma_cm_id *id =
		rogue_resolve(events, &victim_name, RDMA_PS_UDP);
	struct rdma_conn_param param = { .private_data = pdata,
					 .private_data_len = sizeof(*pdata) };
	const struct fidfd_private_data *answer;
	struct rdma_cm_event *event;
	int verdict;

	CHECK(!rdma_connect(id, &param));
	event = rogue_next_event(events);
	answer = event->param.ud.private_data;
	CHECK(answer && answer->magic == FIDFD_WIRE_MAGIC);
	verdict = answer->code;
	CHECK_EQ(verdict ? RDMA_CM_EVENT_UNREACHABLE :
			   RDMA_CM_EVENT_ESTABLISHED,
		 event->event);
	if (!verdict)
		found = event->param.ud;
	rdma_ack_cm_event(event);
	CHECK(!rdma_destroy_id(id));
	return verdict;
}

/* Each claims another port for the sender's QP, and must not be believed. */
static void expect_refusal(struct fidfd_private_data pdata, int rule)
{
	pdata.port = rule == 0 ? 0 : ~pdata.port;
	if (rule == 1)
		pdata.magic ^= 1U << below(32);
	if (rule == 2)
		pdata.code = ONE_OF(FIDFD_SERVICE_MSG, FIDFD_SERVICE_RDM, 0xff);
	if (rule == 3)
		pdata.len = below(sizeof(struct fidfd_ud_private_data));
	if (rule == 4)
		pdata.len = ONE_OF(sizeof(pdata.data) + 1, 0xff);
	if (rule == 5)
		pdata.version_min = ++pdata.version_max;
	CHECK_EQ(rule == 5 ? FIDFD_REJECT_VERSION : FIDFD_REJECT_SERVICE,
		 look_up(&pdata));
}

static struct fidfd_private_data open_sender(uint16_t port)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1 },
					 .qp_type = IBV_QPT_UD };
	struct fidfd_private_data pdata = rogue_pdata(false, 0);
	struct fidfd_ud_private_data claim = { .qkey = RDMA_UDP_QKEY };

	events = rdma_create_event_channel();
	CHECK(events);
	sender = rogue_resolve(events, &victim_name, RDMA_PS_UDP);
	CHECK(!rdma_create_qp(sender, NULL, &attr));
	out = rdma_reg_msgs(sender, buffer_alloc(KiB), KiB);
	CHECK(out);
	claim.qpn = sender->qp->qp_num;
	pdata.code = FIDFD_SERVICE_DGRAM;
	pdata.port = port;
	pdata.len = sizeof(claim);
	memcpy(pdata.data, &claim, sizeof(claim));
	return pdata;
}

/* @len counts the prefix, and so may cut it short. */
static void send_datagram(uint64_t flags, uint64_t tag, uint32_t len)
{
	struct ibv_sge sge = { PTR(out->addr), len, out->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = !!len,
		.opcode = ONE_OF(IBV_WR_SEND, IBV_WR_SEND_WITH_IMM),
		.send_flags = IBV_SEND_SIGNALED,
		.wr.ud = { path, found.qp_num, found.qkey },
	};
	struct ibv_wc wc;

	*(struct fidfd_ud_prefix *)out->addr =
		(struct fidfd_ud_prefix){ flags, tag };
	CHECK_EQ(0, ibv_post_send(sender->qp, &wr, &bad));
	CHECK(rdma_get_send_comp(sender, &wc) == 1 && !wc.status);
}

/* Any tag matches, so a bad datagram that got through would come first. */
static void expect_next(int ep, struct fidfd_cq_reader *cq, uint32_t len,
			int64_t source)
{
	static char in[KiB];
	struct fidfd_op op = {
		.opcode = FIDFD_OP_RECV,
		.flags = FIDFD_OP_TAGGED,
		.buf = { PTR(in), sizeof(in) },
		.peer = FIDFD_PEER_NONE,
		.ignore = -1,
	};
	struct fidfd_cqe cqe;

	CHECK_EQ(1, post(ep, &op, 1));
	cqe = raw_cq_next(cq);
	CHECK_EQ(0, cqe.error);
	CHECK_EQ(TAG, cqe.tag);
	CHECK_EQ(len, cqe.len);
	CHECK_EQ(source, cqe.source);
	/* Nor does one wait as an untagged message. */
	CHECK_EQ(0, fdinfo_value(0, ep, "fidfd-held"));
}

TEST(bad_lookups_and_datagrams_deliver_nothing)
{
	const uint32_t prefix = sizeof(struct fidfd_ud_prefix);
	struct fidfd_op op = { .flags = FIDFD_OP_TAGGED, .tag = TAG };
	struct fidfd_private_data pdata, spoilt;
	struct fidfd_addr names[3];
	int av, victim, good;
	int64_t indices[3];
	struct raw_node node;
	struct fidfd_cq_reader cq;

	if (!device_has_ud())
		SKIP(return, "the device has no datagrams");
	dice = random_seed();
	raw_node_open(&node);
	av = av_open(node.domain);
	cq_open(&cq, node.domain, 4);
	victim = open_endpoint(&node, av, cq.fd);
	good = open_endpoint(&node, av, cq.fd);
	victim_name = ep_name(victim);
	names[0] = victim_name;
	names[1] = ep_name(good);
	names[2] = ep_name(open_endpoint(&node, av, cq.fd)); /* the sender's */
	CHECK_EQ(3, av_io(node.domain, FIDFD_AV_INSERT, av, 3, names, indices));
	pdata = open_sender(names[2].port);

	/* Some of these are still lawful, so any answer will do. */
	for (int i = 0; i < CALLS; i++) {
		spoilt = pdata;
		mutate(&spoilt, FIDFD_PRIVATE_DATA_HEAD + pdata.len);
		look_up(&spoilt);
	}
	ASSERT_EQ(FIDFD_REJECT_NONE, look_up(&pdata));
	path = ibv_create_ah(sender->pd, &found.ah_attr);
	ASSERT_TRUE(path);

	for (int i = 0; i < CALLS; i++) {
		expect_refusal(pdata, i % 6);
		for (int j = 0; j < BAD_DATAGRAMS; j += 2) {
			send_datagram(below(2), 0, below(prefix));
			send_datagram(2ULL << below(63) | below(2), 0,
				      prefix + below(KiB - prefix));
		}
		send_datagram(FIDFD_UD_TAGGED, TAG, prefix + i);
		TRACED(expect_next(victim, &cq, i, indices[2]));
	}

	op.peer = indices[0];
	ASSERT_EQ(1, post(good, &op, 1));
	TRACED(expect_next(victim, &cq, 0, indices[1]));
	op.peer = indices[1];
	ASSERT_EQ(1, post(victim, &op, 1));
	TRACED(expect_next(good, &cq, 0, indices[0]));
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* What error entries say when a link or a node is gone. Guests only. */
#include <arpa/inet.h>

#include <infiniband/verbs.h>

#include "pair.h"

FIXTURE(hardware)
{
	struct node a, b;
	unsigned int timeout;
};

FIXTURE_VARIANT(hardware)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(hardware, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(hardware, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(hardware, dgram) { FI_EP_DGRAM };
/* clang-format on */

FIXTURE_SETUP_IF(device_has_ud(), hardware)
{
	if (!in_guest())
		SKIP(return, "changes the node's links and parameters");
	self->timeout = file_number(PARAMETERS "peer_timeout", "");
	node_init(&self->a, variant->type, FI_MSG);
	node_init(&self->b, variant->type, FI_MSG);
	self->a.host = SCRATCH_ADDR;
	self->b.host = SCRATCH_ADDR;
	scratch_link_add();
}

FIXTURE_TEARDOWN_PARENT(hardware)
{
	swap_parameter("peer_timeout", self->timeout);
	scratch_link_delete();
}

static char text[128];

/*
 * rxe fails a send whose source address has gone. In Linux 6.1 it says why, and
 * in 6.12 it only flushes the send.
 */
static bool send_errors_have_a_status(void)
{
	return kernel_is_before(6, 2);
}

TEST_F_IF(send_errors_have_a_status(), hardware,
	  a_failed_work_request_gives_its_status)
{
	static const char unsent[] =
		"Local QP operation error: the device could not send (status 2)";
	static const char refused[] =
		"Local protection error: the device was refused access to memory (status 4)";
	const int status = has_old_rxe() ? IBV_WC_LOC_PROT_ERR :
					   IBV_WC_LOC_QP_OP_ERR;
	const struct fi_fidfd_hw_error hw = { FI_FIDFD_HW_COMPLETION, status,
					      0 };
	struct node *a = &self->a, *b = &self->b;
	struct fi_cq_err_entry entry;

	/* No probe must meet the error first. A connection then tries for so long. */
	swap_parameter("peer_timeout", 10);
	node_pair(a, b);
	expect_transfer(a, b, SMALL);
	ASSERT_EQ(0, shell("ip address flush dev %s", SCRATCH_NETDEV));
	ASSERT_EQ(0, send_flags(a, "x", 1, CTX(1), FI_TRANSMIT_COMPLETE));
	entry = expect_error(a->tx_cq, CTX(1),
			     variant->type == FI_EP_DGRAM ? FI_EIO :
							    FI_ETIMEDOUT);
	EXPECT_EQ(FI_FIDFD_HW_COMPLETION, FI_FIDFD_HW_SOURCE(entry.prov_errno));
	EXPECT_EQ(status, FI_FIDFD_HW_CODE(entry.prov_errno));
	ASSERT_EQ(sizeof(hw), entry.err_data_size);
	EXPECT_EQ(0, memcmp(&hw, entry.err_data, sizeof(hw)));
	EXPECT_STREQ(has_old_rxe() ? refused : unsent,
		     fi_cq_strerror(a->tx_cq, entry.prov_errno, entry.err_data,
				    text, sizeof(text)));
}

/* Tries to reach a node that is not there, and leaves the error in @text. */
static void call_nobody(struct node *node)
{
	union name name = { .in = { AF_INET, htons(1), {}, {} } };

	inet_pton(AF_INET, "203.0.113.77", &name.in.sin_addr);
	if (node->hints->ep_attr->type == FI_EP_MSG) {
		struct fi_eq_err_entry entry;

		node_connect(node, &name);
		entry = expect_eq_error(node->eq, FI_EHOSTUNREACH);
		fi_eq_strerror(node->eq, entry.prov_errno, entry.err_data, text,
			       sizeof(text));
	} else {
		struct fi_cq_err_entry entry;

		node_insert(node, &name);
		post_send(node, "x", 1, CTX(1));
		entry = expect_error(node->tx_cq, CTX(1), FI_EHOSTUNREACH);
		fi_cq_strerror(node->tx_cq, entry.prov_errno, entry.err_data,
			       text, sizeof(text));
	}
}

TEST_F(hardware, an_absent_node_is_told_from_a_dead_link)
{
	swap_parameter("peer_timeout", 2);
	ASSERT_EQ(0, shell("ip link set %s arp on", SCRATCH_NETDEV));
	node_enable(&self->a);
	node_enable(&self->b);
	TRACED(call_nobody(&self->a));
	EXPECT_STREQ(
		"The peer's address could not be resolved (cm event 1, errno 110)",
		text);

	ASSERT_EQ(0, shell("ip link set %s down", SCRATCH_NETDEV));
	TRACED(call_nobody(&self->b));
	EXPECT_STREQ("The RDMA device's port is down (event 10, port 1)", text);
}

TEST_HARNESS_MAIN

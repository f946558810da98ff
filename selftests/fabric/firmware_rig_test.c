// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* The rig's slow firmware delays every caller of the device. */
#include <infiniband/verbs.h>

#include "firmware.h"
#include "harness.h"
#include "node.h"

#define DELAY_MS 5

FIXTURE(slow)
{
	long long expired; /* before the test */
};

FIXTURE_SETUP(slow)
{
	if (!in_guest())
		SKIP(return, "loads a module");
	firmware_slow(DELAY_MS);
	self->expired = firmware_expired();
}

FIXTURE_TEARDOWN_PARENT(slow)
{
	if (in_guest())
		firmware_fast();
}

TEST_F(slow, each_command_of_verbs_takes_the_delay)
{
	struct ibv_qp_init_attr qp_attr = { .cap = { 1, 1, 1, 1 },
					    .qp_type = IBV_QPT_RC };
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *device;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_qp *qp;
	int64_t start;

	ASSERT_TRUE(devices && devices[0]);
	device = ibv_open_device(devices[0]);
	ASSERT_TRUE(device);
	start = now_ms();

	pd = ibv_alloc_pd(device);
	qp_attr.send_cq = ibv_create_cq(device, 2, NULL, NULL, 0);
	qp_attr.recv_cq = qp_attr.send_cq;
	ASSERT_TRUE(pd && qp_attr.send_cq);
	mr = ibv_reg_mr(pd, &start, sizeof(start), 0);
	qp = ibv_create_qp(pd, &qp_attr);
	ASSERT_TRUE(mr && qp);
	ASSERT_EQ(0, ibv_modify_qp(qp, &reset, IBV_QP_STATE));
	ASSERT_EQ(0, ibv_destroy_qp(qp));
	ASSERT_EQ(0, ibv_dereg_mr(mr));
	ASSERT_EQ(0, ibv_destroy_cq(qp_attr.send_cq));
	ASSERT_EQ(0, ibv_dealloc_pd(pd));

	ASSERT_GE(firmware_expired() - self->expired, 9);
	ASSERT_GE(now_ms() - start, 9 * DELAY_MS);
}

TEST_F(slow, fidfd_connects_and_transfers)
{
	struct node a, b;

	node_init(&a, FI_EP_MSG, FI_MSG);
	node_init(&b, FI_EP_MSG, FI_MSG);
	node_pair(&a, &b);
	/* At the least, each end makes a PD, a CQ and a QP. */
	ASSERT_GE(firmware_expired() - self->expired, 2 * 3);
	expect_transfer(&a, &b, MiB);
	expect_traffic(&a);
	node_close(&a);
	node_close(&b);
}

TEST_HARNESS_MAIN

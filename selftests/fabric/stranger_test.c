// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Peers that are not fidfd, or not a version of it that we know. */
#include <poll.h>

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include "pair.h"

/* The fixed part of the private data, as Documentation/protocol.rst gives it. */
struct pdata {
	char magic[4];
	uint8_t version_min, version_max, code, len;
	uint8_t rest[8];
};

#define SERVICE_MSG 1
#define VERDICT_VERSION 3

bool fresh_libfabric = true;

MSG_FIXTURE(stranger);

static struct rdma_cm_event *await_cm(struct rdma_event_channel *channel,
				      enum rdma_cm_event_type type)
{
	struct rdma_cm_event *event;

	CHECK(poll_fd(channel->fd, POLLIN, patience_ms()));
	CHECK(!rdma_get_cm_event(channel, &event));
	CHECK_EQ(type, event->event);
	return event;
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	struct rdma_cm_id *id;

	CHECK(channel && !rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

/* Gives @id a QP, and returns what to connect or accept it with. */
static struct rdma_conn_param prepare(struct rdma_cm_id *id, const void *data,
				      size_t len)
{
	struct ibv_qp_init_attr attr = { .cap = { 4, 4, 1, 1 },
					 .qp_type = IBV_QPT_RC };

	CHECK(!rdma_create_qp(id, NULL, &attr));
	return (struct rdma_conn_param){ .private_data = data,
					 .private_data_len = len,
					 .responder_resources = 1,
					 .initiator_depth = 1,
					 .retry_count = 6 };
}

static struct rdma_cm_id *knock(union name *name, const void *data, size_t len)
{
	struct rdma_cm_id *id = new_id();
	struct rdma_conn_param param;

	CHECK(!rdma_resolve_addr(id, NULL, &name->any, patience_ms()));
	rdma_ack_cm_event(await_cm(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED));
	CHECK(!rdma_resolve_route(id, patience_ms()));
	rdma_ack_cm_event(await_cm(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED));
	param = prepare(id, data, len);
	CHECK(!rdma_connect(id, &param));
	return id;
}

static void expect_working(struct node *server, struct node *client)
{
	node_close_ep(server);
	node_close_ep(client);
	node_pair(server, client);
	expect_transfer(client, server, SMALL);
}

TEST_F(stranger, listener_refuses_without_troubling_its_owner)
{
	static const struct pdata bad[] = {
		{},
		{ "HTTP", 1, 1, .code = SERVICE_MSG },
		{ "fidf", 1, 1, SERVICE_MSG, .len = 255 },
		{ "fidf", 1, 1, .code = 99 },
		{ "fidf", 200, 201, .code = SERVICE_MSG },
	};
	union name name = node_listen(&self->a);
	const struct pdata *answer;
	struct rdma_cm_event *event;

	for (int i = 0; i < ARRAY_SIZE(bad); i++) {
		struct rdma_cm_id *id = knock(&name, &bad[i], sizeof(*bad));

		event = await_cm(id->channel, RDMA_CM_EVENT_REJECTED);
	}
	/* The last is told which versions there are. */
	answer = event->param.conn.private_data;
	ASSERT_EQ(VERDICT_VERSION, answer->code);
	ASSERT_EQ(1, answer->version_min);
	expect_no_event(self->a.eq);
	expect_working(&self->a, &self->b);
}

/* Has @client connect to a plain rdma_cm listener; returns the request. */
static struct rdma_cm_id *lure(struct node *client)
{
	struct rdma_cm_id *listener = new_id();
	union name name = {};

	node_open(client);
	memcpy(&name, client->info->src_addr, client->info->src_addrlen);
	CHECK(!rdma_bind_addr(listener, &name.any));
	CHECK(!rdma_listen(listener, 1));
	name.in.sin_port = rdma_get_src_port(listener);
	node_close_ep(client);
	node_connect(client, &name);
	return await_cm(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST)->id;
}

static void accept_with(struct rdma_cm_id *id, const void *data, size_t len)
{
	struct rdma_conn_param param = prepare(id, data, len);

	CHECK(!rdma_accept(id, &param));
}

TEST_F(stranger, connect_says_what_was_wrong_with_the_listener)
{
	const struct pdata accepted = { "fidf", 200, 200, .code = 0 };
	const struct pdata refused = { "fidf", 200, 201,
				       .code = VERDICT_VERSION };
	struct node *b = &self->b;

	accept_with(lure(b), NULL, 0);
	expect_eq_error(b->eq, EPROTO);
	accept_with(lure(b), &accepted, sizeof(accepted));
	expect_eq_error(b->eq, EPROTONOSUPPORT);
	ASSERT_EQ(0, rdma_reject(lure(b), &refused, sizeof(refused)));
	expect_eq_error(b->eq, EPROTONOSUPPORT);
	ASSERT_EQ(0, rdma_reject(lure(b), "no", 2));
	ASSERT_EQ(0, expect_eq_error(b->eq, FI_ECONNREFUSED).err_data_size);
	expect_working(&self->a, b);
}

/* iWARP has no reject reasons, and leaves retries to TCP. */
TEST_F_IF(device_has_ud(), stranger, errors_of_the_cm_and_the_device_are_named)
{
	const struct pdata accepted = { "fidf", 1, 1, .code = 0 };
	const struct fi_fidfd_hw_error retries = { FI_FIDFD_HW_COMPLETION,
						   IBV_WC_RETRY_EXC_ERR, 0 };
	const int unsupported_option = 35;
	struct fi_eq_err_entry rejection;
	struct fi_cq_err_entry failure;
	struct node *b = &self->b;
	struct rdma_cm_id *id;

	ASSERT_EQ(0, rdma_reject_ece(lure(b), NULL, 0));
	rejection = expect_eq_error(b->eq, FI_ECONNREFUSED);
	EXPECT_EQ(FI_FIDFD_HW_REJECT, FI_FIDFD_HW_SOURCE(rejection.prov_errno));
	EXPECT_EQ(unsupported_option, FI_FIDFD_HW_CODE(rejection.prov_errno));
	EXPECT_EQ(0, rejection.err_data_size);

	/* Without its QP, the peer's device answers no packet. */
	id = lure(b);
	accept_with(id, &accepted, sizeof(accepted));
	expect_event(b->eq, FI_CONNECTED);
	rdma_destroy_qp(id);
	ASSERT_EQ(0, send_flags(b, "x", 1, CTX(1), FI_TRANSMIT_COMPLETE));
	failure = expect_error(b->tx_cq, CTX(1), FI_ETIMEDOUT);
	ASSERT_EQ(sizeof(retries), failure.err_data_size);
	EXPECT_EQ(0, memcmp(&retries, failure.err_data,
			    offsetof(typeof(retries), detail)));
	EXPECT_STREQ("Retry count exceeded: the peer's device does not answer",
		     fi_cq_strerror(b->tx_cq, failure.prov_errno,
				    failure.err_data, NULL, 0));
}

TEST_F(stranger, rdm_endpoint_is_no_listener)
{
	union name name;
	struct node rdm;

	node_init(&rdm, FI_EP_RDM, FI_MSG);
	name = node_name(&rdm);
	node_connect(&self->b, &name);
	expect_eq_error(self->b.eq, EPROTO);
	node_close(&rdm);
}

/* The client also offers newer versions, of which the listener picks its own. */
TEST_F(stranger, nonsense_after_good_private_data_ends_that_connection)
{
	const struct pdata pdata = { "fidf", 1, 200, .code = SERVICE_MSG };
	char *frame = pattern_alloc(KiB, random_seed());
	struct node *a = &self->a;
	union name name = node_listen(a);
	struct rdma_cm_id *id = knock(&name, &pdata, sizeof(pdata));
	struct ibv_mr *mr = rdma_reg_msgs(id, frame, KiB);

	if (has_old_rxe())
		SKIP(return, "this rxe reuses a QP's number while it is stale");
	node_accept(a);
	post_recv(a, buffer_alloc(KiB), KiB, CTX(1));
	await_cm(id->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_event(a->eq, FI_CONNECTED);
	ASSERT_EQ(0, rdma_post_send(id, NULL, frame, KiB, mr, 0));
	expect_event(a->eq, FI_SHUTDOWN);
	expect_error(a->rx_cq, CTX(1), FI_ECANCELED);
	expect_working(a, &self->b);
}

TEST_HARNESS_MAIN

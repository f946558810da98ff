// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whom an address stands for, and who may reach an endpoint's regions. */
#include <poll.h>

#include "pair.h"
#include "peer.h"
#include "region.h"

#define CAPS (RMA_CAPS | FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE)
#define STRICT_RMA "FI_FIDFD_STRICT_RMA"

/* What fi_cq_strerror() says of each rule */
#define NOT_INSERTED "address vector"
#define OTHER_USER "another user"
#define NO_CAPABILITY "endpoint"
#define NO_RIGHT "region"

enum {
	SERVER_UID = 60001,
	CLIENT_UID,
	NEWCOMER_UID
};

/* clang-format off */
FIXTURE(trio) { struct node a, b, c; };
	/* clang-format on */

#define A (&self->a)
#define B (&self->b)
#define C (&self->c)

FIXTURE_SETUP(trio)
{
	node_init(A, FI_EP_RDM, CAPS);
	node_init(B, FI_EP_RDM, CAPS);
	node_init(C, FI_EP_RDM, CAPS);
}

FIXTURE_TEARDOWN(trio)
{
}

static void av_remove(struct node *node, fi_addr_t addr)
{
	CHECK_EQ(0, fi_av_remove(node->av, &addr, 1, 0));
}

/* The index of node->peer passes to @name. */
static void replace_peer(struct node *node, const union name *name)
{
	fi_addr_t index = node->peer;

	av_remove(node, index);
	CHECK_EQ(index, node_insert(node, name));
}

/* The message is at the peer on return. */
static void deliver(struct node *from, uint64_t tag, uint64_t seed)
{
	CHECK_EQ(0, tsend_flags(from, pattern_alloc(SMALL, seed), SMALL, tag,
				CTX(tag), FI_DELIVERY_COMPLETE));
	expect_done(from->tx_cq, CTX(tag));
}

/*
 * A receive into @in, with tag 1, was directed at @old when that had the index
 * which @new has now.
 */
static void expect_old_meaning(struct node *receiver, char *in,
			       struct node *old, struct node *new)
{
	deliver(new, 1, 1);
	expect_no_completion(receiver->rx_cq);
	deliver(old, 1, 2);
	expect_done(receiver->rx_cq, in);
	CHECK(pattern_matches(in, SMALL, 2));
	expect_tagged(receiver, 1, SMALL);
}

static void check_index_reuse(struct node *node, struct node *receiver,
			      struct node *old, struct node *new)
{
	char *in = buffer_alloc(SMALL);
	union name name;

	node_learn(new, node);
	name = node_name(new);
	node_pair(node, old);
	receiver->rx_cq = node->rx_cq;
	receiver->peer = node->peer;
	post_trecv(receiver, in, SMALL, 1, in);
	replace_peer(node, &name);
	expect_old_meaning(receiver, in, old, new);
}

TEST_F(trio, a_directed_receive_keeps_its_peer_when_the_index_is_reused)
{
	TRACED(check_index_reuse(A, A, B, C));
}

TEST_F(trio, so_does_one_on_a_shared_context)
{
	struct node shared = {};

	A->hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
	node_open(A);
	ASSERT_EQ(0, fi_srx_context(A->domain, A->info->rx_attr, &shared.ep,
				    NULL));
	node_bind(A, &shared.ep->fid, 0);
	TRACED(check_index_reuse(A, &shared, B, C));
}

TEST_F(trio, so_does_one_on_each_endpoint_of_an_address_vector)
{
	struct node second;

	node_enable(A);
	second = node_sibling(A);
	node_sibling(A);
	TRACED(check_index_reuse(&second, &second, B, C));
}

TEST_F(trio, so_does_one_whose_index_another_process_reuses)
{
	char *in = buffer_alloc(SMALL);
	struct child child;
	char av_name[32];
	union name name;

	sprintf(av_name, "access_test-%d", getpid());
	A->av_attr.name = av_name;
	if (child_fork(&child)) {
		node_open(A);
		child_barrier(&child);
		child_recv(&child, &name, sizeof(name));
		child_recv(&child, &A->peer, sizeof(A->peer));
		replace_peer(A, &name);
		child_exit();
	}
	node_learn(C, A);
	node_pair(A, B);
	name = node_name(C);
	child_barrier(&child);

	post_trecv(A, in, SMALL, 1, in);
	child_send(&child, &name, sizeof(name));
	child_send(&child, &A->peer, sizeof(A->peer));
	child_reap(&child);
	TRACED(expect_old_meaning(A, in, B, C));
}

/* An endpoint's user is the one who opened it. */
static void enable_as(struct node *node, uid_t uid)
{
	CHECK(!seteuid(uid));
	node_enable(node);
	CHECK(!seteuid(0));
}

static void expect_refusal(struct fid_cq *cq, void *context, const char *rule)
{
	struct fi_cq_err_entry entry = expect_error(cq, context, FI_EACCES);
	char room[256];
	const char *text = fi_cq_strerror(cq, entry.prov_errno, entry.err_data,
					  room, sizeof(room));

	if (!strstr(text, rule))
		FAIL("the refusal \"%s\" does not say \"%s\"", text, rule);
}

/* @region is the target's memory under KEY. */
static void check_served(struct node *origin, char *region)
{
	uint64_t word = 1;

	expect_write(origin, 0, region, SMALL);
	expect_write(origin, 0, region, LARGE);
	expect_read(origin, 0, region, LARGE);
	*(uint64_t *)region = 41;
	expect_rma(origin, ADD_OP(&word, 0));
	CHECK_EQ(41, word);
	CHECK_EQ(42, *(uint64_t *)region);
}

static void check_refused(struct node *origin, char *region, const char *rule)
{
	char *local = pattern_alloc(LARGE, 1);
	const struct rma_op ops[] = {
		WRITE_OP(local, SMALL, 0),
		WRITE_OP(local, LARGE, 0),
		READ_OP(local, LARGE, 0),
		ADD_OP(local, 0),
	};

	pattern_fill(region, LARGE, 2);
	for (int i = 0; i < ARRAY_SIZE(ops); i++) {
		rma_post(origin, ops[i], CTX(i + 1));
		expect_refusal(origin->tx_cq, CTX(i + 1), rule);
	}
	CHECK(pattern_matches(local, LARGE, 1));
	CHECK(pattern_matches(region, LARGE, 2));
}

#define expect_served(...) TRACED(check_served(__VA_ARGS__))
#define expect_refused(...) TRACED(check_refused(__VA_ARGS__))

/* Returns the server's region. The client knows the server, and not the reverse. */
static char *open_service(struct node *server, struct node *client, uid_t uid)
{
	enable_as(server, SERVER_UID);
	enable_as(client, uid);
	node_learn(client, server);
	return region_alloc(server, LARGE);
}

static void give_key(struct node *node)
{
	node->hints->ep_attr->auth_key = (uint8_t *)strdup("job");
	node->hints->ep_attr->auth_key_size = strlen("job");
}

TEST_F(trio, a_daemon_reads_the_buffer_that_another_users_client_names)
{
	uint64_t key = 0x1234;
	struct child child;

	if (child_fork(&child)) {
		char *in = buffer_alloc(LARGE);
		struct rma_op read = READ_OP(in, LARGE, 0);

		become_nobody();
		node_join(A, &child);
		post_recv(A, &read.key, sizeof(read.key), CTX(1));
		expect_done(A->rx_cq, CTX(1));
		expect_rma(A, read);
		CHECK(pattern_matches(in, LARGE, 1));
		child_exit();
	}
	enable_as(B, CLIENT_UID);
	region_open(B, pattern_alloc(LARGE, 1), LARGE, FI_REMOTE_READ, key);
	node_join(B, &child);
	post_send(B, &key, sizeof(key), CTX(1));
	child_reap(&child);
}

TEST_F(trio, the_own_user_is_served_without_an_entry)
{
	expect_served(B, open_service(A, B, SERVER_UID));
}

TEST_F(trio, a_holder_of_the_key_is_served_without_an_entry)
{
	give_key(A);
	give_key(B);
	expect_served(B, open_service(A, B, CLIENT_UID));
}

TEST_F(trio, a_peer_that_was_inserted_before_it_connected_is_served)
{
	char *region = open_service(A, B, CLIENT_UID);

	node_learn(A, B);
	expect_served(B, region);

	/* The entry does nothing for that user's other endpoints. */
	enable_as(C, CLIENT_UID);
	node_learn(C, A);
	expect_refused(C, region, NOT_INSERTED);
}

TEST_F(trio, a_peer_is_served_exactly_while_it_has_an_entry)
{
	char *region = open_service(A, B, CLIENT_UID);
	fi_addr_t first, second;

	expect_refused(B, region, NOT_INSERTED);
	expect_transfer(B, A, SMALL);
	first = node_learn(A, B);
	expect_served(B, region);
	av_remove(A, first);
	expect_refused(B, region, NOT_INSERTED);

	first = node_learn(A, B);
	second = node_learn(A, B);
	av_remove(A, first);
	expect_served(B, region);
	av_remove(A, second);
	expect_refused(B, region, NOT_INSERTED);
}

TEST_F(trio, the_strict_rule_refuses_a_peer_that_has_an_entry)
{
	char *region;

	setenv(STRICT_RMA, "1", 1);
	region = open_service(A, B, CLIENT_UID);
	node_learn(A, B);
	expect_refused(B, region, STRICT_RMA);
	expect_transfer(B, A, SMALL);

	enable_as(C, SERVER_UID);
	node_learn(C, A);
	expect_served(C, region);
}

TEST_F(trio, the_strict_rule_serves_a_holder_of_the_key)
{
	setenv(STRICT_RMA, "1", 1);
	give_key(A);
	give_key(B);
	expect_served(B, open_service(A, B, CLIENT_UID));
}

/*
 * @server has an entry for a client, which has talked to it and then been
 * killed. @heir, of user @uid, now has the client's port.
 */
static char *replace_client(struct node *server, struct node *client,
			    struct node *heir, uid_t uid, bool client_calls)
{
	size_t len = sizeof(union name);
	struct child child;
	union name name;

	if (child_fork(&child)) {
		enable_as(client, CLIENT_UID);
		node_join(client, &child);
		if (client_calls)
			deliver(client, 1, 1);
		child_barrier(&child);
		for (;;)
			pause();
	}
	enable_as(server, SERVER_UID);
	node_join(server, &child);
	if (client_calls)
		expect_tagged(server, 1, SMALL);
	else
		deliver(server, 1, 1);
	child_barrier(&child);
	child_kill(&child);
	wait_until_alone(server);

	CHECK_EQ(0, fi_av_lookup(server->av, server->peer, &name, &len));
	node_take_port(heir, &name);
	enable_as(heir, uid);
	node_learn(heir, server);
	return region_alloc(server, LARGE);
}

/* clang-format off */
FIXTURE(heir) { struct node a, b, c; };
FIXTURE_VARIANT(heir) { bool client_calls; };
FIXTURE_VARIANT_ADD(heir, of_a_caller) { true };
FIXTURE_VARIANT_ADD(heir, of_an_answerer) { false };
/* clang-format on */

FIXTURE_SETUP(heir)
{
	node_init(A, FI_EP_RDM, CAPS);
	node_init(B, FI_EP_RDM, CAPS);
	node_init(C, FI_EP_RDM, CAPS);
}

FIXTURE_TEARDOWN(heir)
{
}

#define REPLACE_CLIENT(uid) replace_client(A, B, C, uid, variant->client_calls)

static void expect_nothing_reaches(struct node *from, struct node *heir)
{
	static char *region;
	ssize_t ret;

	region = region ?: region_alloc(heir, LARGE);
	tagged_send(from, 1, SMALL);
	expect_refusal(from->tx_cq, CTX(1), OTHER_USER);
	tagged_send(from, 2, LARGE);
	expect_refusal(from->tx_cq, CTX(2), OTHER_USER);
	check_refused(from, region, OTHER_USER);

	/* The post may be refused, or the failure be reported later. */
	ret = tagged_inject(from, 3);
	CHECK(!ret || ret == -FI_EACCES);
	if (poll_fd(fd_of(&from->tx_cq->fid), POLLIN, 3 * quiet_ms()))
		CHECK_EQ(FI_EACCES, cq_next(from->tx_cq).err);
	CHECK_EQ(0, node_stat(heir, "held"));
}

/* Receives the next message, from anyone, and returns its source. */
static fi_addr_t source_of_next(struct node *node)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	CHECK_EQ(0, fi_trecv(node->ep, buffer_alloc(SMALL), SMALL, NULL,
			     FI_ADDR_UNSPEC, 0, ANY_TAG, CTX(9)));
	CHECK_EQ(1, fi_cq_sreadfrom(node->rx_cq, &entry, 1, &source, NULL,
				    patience_ms()));
	CHECK(entry.op_context == CTX(9));
	return source;
}

static void expect_accepted(struct node *node, struct node *heir, char *region)
{
	expect_transfer(node, heir, SMALL);
	expect_transfer(heir, node, LARGE);
	deliver(heir, 1, 1);
	CHECK(source_of_next(node) != FI_ADDR_NOTAVAIL);
	check_served(heir, region);
}

TEST_F(heir, of_another_user_gets_nothing_that_is_sent_to_the_entry)
{
	REPLACE_CLIENT(NEWCOMER_UID);
	TRACED(expect_nothing_reaches(A, C));

	/* Nor over a connection that it has made itself. */
	deliver(C, 1, 1);
	TRACED(expect_nothing_reaches(A, C));
}

TEST_F(heir, of_another_user_gets_no_rma)
{
	expect_refused(C, REPLACE_CLIENT(NEWCOMER_UID), OTHER_USER);
}

TEST_F(heir, of_another_user_does_not_speak_for_the_entry)
{
	REPLACE_CLIENT(NEWCOMER_UID);
	post_trecv(A, buffer_alloc(SMALL), SMALL, 1, CTX(1));
	deliver(C, 1, 1);
	deliver(C, 2, 2);
	post_trecv(A, buffer_alloc(SMALL), SMALL, 2, CTX(2));
	expect_no_completion(A->rx_cq);
	EXPECT_EQ(FI_ADDR_NOTAVAIL, source_of_next(A));
	EXPECT_EQ(FI_ADDR_NOTAVAIL, source_of_next(A));
}

TEST_F(heir, of_another_user_is_accepted_once_the_entry_is_made_anew)
{
	char *region = REPLACE_CLIENT(NEWCOMER_UID);

	TRACED(expect_nothing_reaches(A, C));
	av_remove(A, A->peer);
	node_learn(A, C);
	TRACED(expect_accepted(A, C, region));
}

TEST_F(heir, of_another_user_is_accepted_once_it_is_inserted_again)
{
	char *region = REPLACE_CLIENT(NEWCOMER_UID);

	expect_refused(C, region, OTHER_USER);
	node_learn(A, C);
	TRACED(expect_accepted(A, C, region));
}

TEST_F(heir, of_the_same_user_carries_on)
{
	char *region = REPLACE_CLIENT(CLIENT_UID);

	TRACED(expect_accepted(A, C, region));
}

/* clang-format off */
FIXTURE(rights) { struct node a, b; };
FIXTURE_VARIANT(rights) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(rights, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(rights, msg) { FI_EP_MSG };
/* clang-format on */

FIXTURE_SETUP(rights)
{
	node_init(A, variant->type, RMA_CAPS);
	node_init(B, variant->type, RMA_CAPS);
}

FIXTURE_TEARDOWN(rights)
{
}

TEST_F(rights, a_refusal_names_the_endpoint_that_lacks_the_capability)
{
	A->hints->caps = FI_MSG;
	node_pair(A, B);
	expect_refused(B, region_alloc(A, LARGE), NO_CAPABILITY);
}

TEST_F(rights, a_refusal_names_the_region_that_lacks_the_right)
{
	char *region = buffer_alloc(LARGE), *local = pattern_alloc(LARGE, 1);
	struct fid_mr *mr = region_open(A, region, LARGE, FI_REMOTE_READ, KEY);

	node_pair(A, B);
	rma_post(B, WRITE_OP(local, LARGE, 0), CTX(1));
	expect_refusal(B->tx_cq, CTX(1), NO_RIGHT);
	rma_post(B, ADD_OP(local, 0), CTX(2));
	expect_refusal(B->tx_cq, CTX(2), NO_RIGHT);

	region_close(mr);
	region_open(A, region, LARGE, FI_REMOTE_WRITE, KEY);
	rma_post(B, READ_OP(local, LARGE, 0), CTX(3));
	expect_refusal(B->tx_cq, CTX(3), NO_RIGHT);
	EXPECT_TRUE(all_bytes_are(region, LARGE, 0));
	EXPECT_TRUE(pattern_matches(local, LARGE, 1));
}

TEST(device_memory_is_refused)
{
	const struct iovec iov = { buffer_alloc(SMALL), SMALL };
	const struct fi_mr_attr attr = {
		.mr_iov = &iov,
		.iov_count = 1,
		.access = FI_REMOTE_READ,
		.iface = FI_HMEM_CUDA,
	};
	struct fid_mr *mr;
	struct node node;

	node_init(&node, FI_EP_RDM, FI_RMA);
	node_open(&node);
	EXPECT_EQ(-FI_ENOSYS, fi_mr_regattr(node.domain, &attr, 0, &mr));
	node_close(&node);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The verbs protocol between two processes, each of which runs a test's body. On two
 * nodes (cluster/verbs_test.sh), the peer is libfabric's verbs provider on node B,
 * where this program runs again with VERBS_PEER set. On one, it is a fidfd endpoint.
 */
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include <linux/fidfd_netlink.h>

#include "pair.h"
#include "pinned.h"
#include "region.h"

#define PROGRAM "/selftests/fabric/verbs_peer_test"
#define CONTROL_PORT "7510"
#define CM_DATA 55
#define AREA (MiB + 64 * KiB)

/**
 * struct side - one process's part
 * @node: its endpoint
 * @other: the stream to the other process
 * @remote_run: on node A, the command that runs the peer
 * @ours: it is the fidfd side, and not the peer
 * @listens: it is the server
 * @region: what the other side reads and writes, and @mr
 * @local: for its own operations; registered only if the provider needs that
 * @desc: for @local
 * @remote: the other side's region
 */
struct side {
	struct node node;
	struct child other;
	FILE *remote_run;
	bool ours, listens;
	char *region, *local;
	struct fid_mr *mr, *local_mr;
	void *desc;
	struct fi_rma_iov remote;
};

/* clang-format off */
FIXTURE(peer) { struct side side; };
FIXTURE_VARIANT(peer) { bool we_listen; };
FIXTURE_VARIANT_ADD(peer, we_listen) { true };
FIXTURE_VARIANT_ADD(peer, we_connect) { false };
/* clang-format on */

#define S (&self->side)
#define NODE (&self->side.node)

static bool is_remote_peer(void)
{
	return getenv("VERBS_PEER");
}

static void __attribute__((constructor(101))) choose_libfabric(void)
{
	fresh_libfabric = is_remote_peer();
}

static bool has_immediates(void)
{
	return strcmp(test_env("DRIVER"), "siw");
}

static int control_socket(struct addrinfo **address)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	int fd, on = 1;

	CHECK_EQ(0, getaddrinfo("node-a", CONTROL_PORT, &hints, address));
	fd = socket((*address)->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	CHECK(!setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)));
	return fd;
}

static void meet_on_two_nodes(struct side *s, const char *variant,
			      const char *test)
{
	struct addrinfo *address;
	int fd = control_socket(&address);
	char command[512];

	s->other.fd = fd;
	if (!s->ours) {
		CHECK(!connect(fd, address->ai_addr, address->ai_addrlen));
		return;
	}
	CHECK(!bind(fd, address->ai_addr, address->ai_addrlen) &&
	      !listen(fd, 1));
	/* The result has a mark, so that it is not taken for one of ours. */
	snprintf(
		command, sizeof(command),
		"on-peer 'set -o pipefail; VERBS_PEER=1 \"$FIDFD_TEST_BUILD\"" PROGRAM
		" -r peer.%s.%s 2>&1 | sed -u \"s/^/# B: /\"'",
		variant, test);
	s->remote_run = popen(command, "we");
	CHECK(s->remote_run && poll_fd(fd, POLLIN, patience_ms()));
	s->other.fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
	close(fd);
}

FIXTURE_SETUP(peer)
{
	struct fi_info *hints;

	if (has_old_rxe())
		SKIP(return, "an RNR NAK locks this rxe up");
	/* The peer's verbs provider would keep a device that exists already. */
	if (!on_two_nodes() && strstr(_metadata->name, "device"))
		scratch_link_add();
	S->ours = on_two_nodes() ? !is_remote_peer() : !child_fork(&S->other);
	S->listens = S->ours == variant->we_listen;
	if (on_two_nodes())
		meet_on_two_nodes(
			S, variant->we_listen ? "we_listen" : "we_connect",
			_metadata->name);

	node_init(NODE, FI_EP_MSG, FI_MSG | FI_RMA);
	hints = NODE->hints;
	hints->mode = FI_RX_CQ_DATA;
	hints->domain_attr->mr_mode = PINNED_MODES | FI_MR_LOCAL;
	hints->ep_attr->protocol = has_immediates() ? FI_PROTO_RDMA_CM_IB_RC :
						      FI_PROTO_IWARP;
	if (is_remote_peer())
		hints->fabric_attr->prov_name = strdup("verbs");
	NODE->tx_attr.format = FI_CQ_FORMAT_DATA;
	NODE->rx_attr.format = FI_CQ_FORMAT_DATA;
}

FIXTURE_TEARDOWN(peer)
{
	if (S->mr)
		CHECK_EQ(0, fi_close(&S->mr->fid));
	node_close_ep(NODE);
	if (S->local_mr)
		CHECK_EQ(0, fi_close(&S->local_mr->fid));
	node_close(NODE);
	if (!on_two_nodes() && !S->ours)
		child_exit();
	if (!on_two_nodes() && S->other.pid)
		child_reap(&S->other);
	if (S->remote_run)
		CHECK_EQ(0, pclose(S->remote_run));
}

static void open_side(struct side *s)
{
	struct node *node = &s->node;

	node_open(node);
	s->region = buffer_alloc(AREA);
	s->local = buffer_alloc(2 * AREA);
	CHECK_EQ(0, fi_mr_reg(node->domain, s->region, AREA, REMOTE_ACCESS, 0,
			      0, 0, &s->mr, NULL));
	if (!(node->info->domain_attr->mr_mode & FI_MR_LOCAL))
		return;
	CHECK_EQ(0, fi_mr_reg(node->domain, s->local, 2 * AREA,
			      FI_SEND | FI_RECV | FI_READ | FI_WRITE, 0, 0, 0,
			      &s->local_mr, NULL));
	s->desc = fi_mr_desc(s->local_mr);
}

/* The verbs provider connects only to the destination of its info. */
static union name open_sides(struct side *s)
{
	struct fi_info *info;
	union name name;

	open_side(s);
	info = s->node.info;
	if (s->listens) {
		name = node_listen(&s->node);
		child_send(&s->other, &name, sizeof(name));
	} else {
		child_recv(&s->other, &name, sizeof(name));
		info->dest_addrlen = sizeof(name.in);
		info->dest_addr =
			memcpy(malloc(sizeof(name)), &name, sizeof(name));
	}
	return name;
}

static void join(struct side *s)
{
	struct fi_rma_iov own;
	union name name;

	name = open_sides(s);
	if (s->listens)
		node_accept(&s->node);
	else
		node_connect(&s->node, &name);
	expect_event(s->node.eq, FI_CONNECTED);
	own = (struct fi_rma_iov){ (uintptr_t)s->region, AREA,
				   fi_mr_key(s->mr) };
	child_send(&s->other, &own, sizeof(own));
	child_recv(&s->other, &s->remote, sizeof(own));
}

static void expect_cm_data(const void *data, size_t len, uint64_t seed)
{
	CHECK(len >= CM_DATA);
	CHECK(pattern_matches(data, CM_DATA, seed));
}

static void serve_with_data(struct node *node)
{
	struct cm_event request = expect_event(node->eq, FI_CONNREQ);

	expect_cm_data(request.data, request.len, 1);
	CHECK_EQ(0, fi_reject(node->pep, request.info->handle,
			      pattern_alloc(CM_DATA, 2), CM_DATA));
	request = expect_event(node->eq, FI_CONNREQ);
	expect_cm_data(request.data, request.len, 3);
	node_make_ep(node, request.info);
	CHECK_EQ(0, fi_accept(node->ep, pattern_alloc(CM_DATA, 4), CM_DATA));
	expect_event(node->eq, FI_CONNECTED);
}

static void connect_with_data(struct node *node, const union name *name)
{
	struct fi_eq_err_entry refusal;
	struct cm_event answer;

	node_enable(node);
	CHECK_EQ(0, fi_connect(node->ep, name, pattern_alloc(CM_DATA, 1),
			       CM_DATA));
	refusal = expect_eq_error(node->eq, FI_ECONNREFUSED);
	expect_cm_data(refusal.err_data, refusal.err_data_size, 2);
	node_close_ep(node);
	node_enable(node);
	CHECK_EQ(0, fi_connect(node->ep, name, pattern_alloc(CM_DATA, 3),
			       CM_DATA));
	answer = expect_event(node->eq, FI_CONNECTED);
	expect_cm_data(answer.data, answer.len, 4);
}

TEST_F(peer, reject_accept_and_shutdown)
{
	union name name, own = {}, seen = {};
	size_t len = sizeof(seen);

	name = open_sides(S);
	if (S->listens)
		serve_with_data(NODE);
	else
		connect_with_data(NODE, &name);

	own = node_name(NODE);
	child_send(&S->other, &own, sizeof(own));
	child_recv(&S->other, &name, sizeof(name));
	CHECK_EQ(0, fi_getpeer(NODE->ep, &seen, &len));
	CHECK_EQ(name.in.sin_addr.s_addr, seen.in.sin_addr.s_addr);
	CHECK_EQ(name.in.sin_port, seen.in.sin_port);

	child_barrier(&S->other);
	if (S->listens)
		CHECK_EQ(0, fi_shutdown(NODE->ep, 0));
	else
		CHECK_EQ(0, expect_event(NODE->eq, FI_SHUTDOWN).len);
	child_barrier(&S->other);
}

static void post_receive(struct side *s)
{
	CHECK_EQ(0, fi_recv(s->node.ep, s->local + AREA, AREA, s->desc, 0,
			    CTX(1)));
}

/* Both sides send at once. Only iWARP needs the receive to come first. */
static void exchange(struct side *s, size_t len, bool late)
{
	bool data = has_immediates() && len % 2;
	struct fi_cq_err_entry entry;
	struct node *node = &s->node;
	char *out = s->local + 3;

	pattern_fill(out, len, len + s->ours);
	if (!late)
		post_receive(s);
	child_barrier(&s->other);
	CHECK_EQ(0, data ? fi_senddata(node->ep, out, len, s->desc,
				       0x01020304 + s->ours, 0, CTX(2)) :
			   fi_send(node->ep, out, len, s->desc, 0, CTX(2)));
	if (late) {
		sleep_ms(quiet_ms());
		post_receive(s);
	}
	entry = expect_done(node->rx_cq, CTX(1));
	CHECK_EQ(FI_MSG | FI_RECV | (data ? FI_REMOTE_CQ_DATA : 0),
		 entry.flags);
	CHECK_EQ(len, entry.len);
	CHECK(!data || entry.data == 0x01020304 + !s->ours);
	CHECK(pattern_matches(s->local + AREA, len, len + !s->ours));
	expect_done(node->tx_cq, CTX(2));
}

static void inject(struct side *s)
{
	char text[] = "injected";

	post_receive(s);
	child_barrier(&s->other);
	CHECK_EQ(0, fi_inject(s->node.ep, text, sizeof(text), 0));
	memset(text, 0, sizeof(text));
	CHECK_EQ(sizeof(text), expect_done(s->node.rx_cq, CTX(1)).len);
	CHECK(!strcmp("injected", s->local + AREA));
}

static void write_and_read(struct side *s, size_t len)
{
	const struct fi_rma_iov *to = &s->remote;
	struct node *node = &s->node;
	char *in = s->local + AREA + 1;

	pattern_fill(s->local, len, len + s->ours);
	memset(in, 0, len);
	CHECK_EQ(0, fi_write(node->ep, s->local, len, s->desc, 0, to->addr + 5,
			     to->key, CTX(3)));
	CHECK_EQ(0, fi_read(node->ep, in, len, s->desc, 0, to->addr + 5,
			    to->key, CTX(4)));
	expect_done(node->tx_cq, CTX(3));
	expect_done(node->tx_cq, CTX(4));
	CHECK(pattern_matches(in, len, len + s->ours));
	child_barrier(&s->other);
	CHECK(pattern_matches(s->region + 5, len, len + !s->ours));
	child_barrier(&s->other);
}

static void write_with_data(struct side *s)
{
	struct fi_cq_err_entry entry;

	pattern_fill(s->local, SMALL, s->ours);
	post_receive(s);
	CHECK_EQ(0,
		 fi_writedata(s->node.ep, s->local, SMALL, s->desc, 0xa1b2c3d4,
			      0, s->remote.addr, s->remote.key, CTX(5)));
	entry = expect_done(s->node.rx_cq, CTX(1));
	CHECK_EQ(FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, entry.flags);
	CHECK_EQ(0xa1b2c3d4, entry.data);
	CHECK(pattern_matches(s->region, SMALL, !s->ours));
	expect_done(s->node.tx_cq, CTX(5));
}

TEST_F(peer, messages_and_rma_go_both_ways)
{
	static const size_t sizes[] = { 0,	     1,	    97,	    4 * KiB,
					4 * KiB + 1, LARGE, MiB - 1 };

	join(S);
	for (int i = 0; i < ARRAY_SIZE(sizes); i++) {
		exchange(S, sizes[i], i == 2 && has_immediates());
		if (sizes[i])
			write_and_read(S, sizes[i]);
	}
	inject(S);
	if (has_immediates())
		write_with_data(S);
	if (S->ours) {
		CHECK_EQ(FIDFD_TRANSPORT_VERBS, node_stat(NODE, "transport"));
		CHECK_EQ(ARRAY_SIZE(sizes) + 1, node_stat(NODE, "received"));
		CHECK_EQ(0, node_stat(NODE, "rma-served"));
		CHECK(node_stat(NODE, "zero-copy-bytes") > 4 * MiB);
	}
	child_barrier(&S->other);
}

static ssize_t post_read(struct side *s)
{
	return fi_read(s->node.ep, s->local, LARGE, s->desc, 0, s->remote.addr,
		       s->remote.key, CTX(6));
}

/* Keeps four reads going until the connection ends, and sees each of them end. */
static void read_until_the_end(struct side *s)
{
	int outstanding = 0, err = 0;

	do {
		while (!err && outstanding < 4 && !post_read(s))
			outstanding++;
		if (outstanding)
			err |= cq_next(s->node.tx_cq).err;
	} while (outstanding-- && (outstanding || !err));
}

/* The listener's side dies, whichever that is. */
TEST_F(peer, a_kill_ends_every_operation)
{
	struct child victim;
	int status;

	if (S->listens && child_fork(&victim)) {
		join(S);
		exchange(S, SMALL, false);
		post_receive(S);
		for (int i = 0; i < 4; i++)
			CHECK_EQ(0, post_read(S));
		expect_done(NODE->tx_cq, CTX(6));
		raise(SIGKILL);
	}
	if (S->listens) {
		CHECK_EQ(victim.pid, waitpid(victim.pid, &status, 0));
		CHECK_EQ(SIGKILL, status);
	} else {
		join(S);
		exchange(S, SMALL, false);
		post_receive(S);
		/* The verbs provider flushes nothing until it is told to. */
		if (!is_remote_peer())
			read_until_the_end(S);
		expect_event(NODE->eq, FI_SHUTDOWN);
		CHECK_EQ(0, fi_shutdown(NODE->ep, 0));
		if (!is_remote_peer())
			expect_error(NODE->rx_cq, CTX(1), FI_ECANCELED);
	}
	child_barrier(&S->other);
}

static void replace_device(const char *name)
{
	CHECK_EQ(0, shell("rdma link add %s type %s netdev %s", name,
			  test_env("DRIVER"), test_env("NETDEV")));
}

TEST_F_IF(in_guest(), peer, our_device_is_removed)
{
	struct child remover;
	char device[64];

	if (!on_two_nodes())
		NODE->host = SCRATCH_ADDR;
	join(S);
	exchange(S, SMALL, false);
	post_receive(S);
	strcpy(device, NODE->info->domain_attr->name);
	if (S->ours && child_fork(&remover)) {
		execlp("rdma", "rdma", "link", "delete", device, NULL);
		FAIL("rdma: %m");
	}
	if (!is_remote_peer()) {
		read_until_the_end(S);
		expect_error(NODE->rx_cq, CTX(1), ANY_ERROR);
	}
	/* It does not wait for the program to close anything. */
	if (S->ours) {
		child_reap(&remover);
		WAIT_UNTIL(!pinned_bytes(0));
	}
	if (S->ours && on_two_nodes())
		replace_device(device);
	/* Not in the teardown, which only the first of our two processes runs. */
	if (S->ours && !on_two_nodes())
		scratch_link_delete();
	child_barrier(&S->other);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Devices that come and go, and a module that is unloaded. Guests only. */
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "pair.h"

/* clang-format off */
FIXTURE(device) {};
/* clang-format on */

FIXTURE_VARIANT(device)
{
	enum fi_ep_type type;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(device, msg) { FI_EP_MSG };
FIXTURE_VARIANT_ADD(device, rdm) { FI_EP_RDM };
/* clang-format on */

FIXTURE_SETUP(device)
{
	if (!in_guest())
		SKIP(return, "adds and deletes a network link");
	scratch_link_add();
}

FIXTURE_TEARDOWN_PARENT(device)
{
	scratch_link_delete();
}

static void init_on(struct node *node, enum fi_ep_type type, const char *host)
{
	node_init(node, type, FI_MSG);
	node->host = host;
}

static void pair_on(struct node *a, struct node *b, enum fi_ep_type type,
		    const char *host)
{
	init_on(a, type, host);
	init_on(b, type, host);
	node_pair(a, b);
	expect_transfer(a, b, LARGE);
	expect_traffic(a);
}

static void close_both(struct node *a, struct node *b)
{
	node_close(a);
	node_close(b);
}

static int getinfo_on(const char *host)
{
	struct node node;
	int ret;

	node_init(&node, FI_EP_MSG, FI_MSG);
	ret = fi_getinfo(NODE_API, host, NULL, FI_SOURCE, node.hints,
			 &node.info);
	node_close(&node);
	return ret;
}

TEST_F(device, fds_deliver_what_was_queued_and_then_enodev)
{
	struct fi_cq_tagged_entry entry;
	struct fid_cq *cq;
	struct node a, b;

	pair_on(&a, &b, variant->type, SCRATCH_ADDR);
	ASSERT_STREQ(SCRATCH_DEVICE, a.info->domain_attr->name);
	post_recv(&a, NULL, 0, CTX(1));
	post_recv(&a, NULL, 0, CTX(2));
	post_send(&b, NULL, 0, CTX(3));
	ASSERT_TRUE(poll_fd(fd_of(&a.rx_cq->fid), POLLIN, patience_ms()));
	scratch_link_delete();

	expect_done(a.rx_cq, CTX(1));
	expect_error(a.rx_cq, CTX(2), ANY_ERROR);
	ASSERT_EQ(-FI_ENODEV, fi_cq_sread(a.rx_cq, &entry, 1, NULL, -1));
	ASSERT_EQ(-FI_ENODEV, send_flags(&a, NULL, 0, CTX(4), 0));
	ASSERT_EQ(-FI_ENODEV, recv_flags(&a, NULL, 0, CTX(5), 0));
	ASSERT_EQ(-FI_ENODEV, fi_cq_open(a.domain, &a.tx_attr, &cq, NULL));
	ASSERT_TRUE(poll_fd(fd_of(&a.ep->fid), POLLOUT, 0) & POLLHUP);
	ASSERT_EQ(0, pinned_bytes(0));
	ASSERT_EQ(-FI_ENODATA, getinfo_on(SCRATCH_ADDR));
	close_both(&a, &b);
}

TEST_F(device, other_devices_and_a_replacement_are_unaffected)
{
	struct node a, b, stale_a, stale_b;

	pair_on(&a, &b, variant->type, test_env("ADDR"));
	pair_on(&stale_a, &stale_b, variant->type, SCRATCH_ADDR);
	scratch_link_add();
	expect_transfer(&a, &b, LARGE);
	close_both(&a, &b);

	pair_on(&a, &b, variant->type, SCRATCH_ADDR);
	close_both(&stale_a, &stale_b);
	expect_transfer(&b, &a, LARGE);
	close_both(&a, &b);
}

/* Queues far more than can move before the device goes, then awaits the end. */
static void stream_until_removal(enum fi_ep_type type, struct child *to_peer,
				 struct child *to_test)
{
	const int count = 1000;
	char *buf = buffer_alloc(4 * MiB);
	int errors = 0;
	struct node node;

	init_on(&node, type, SCRATCH_ADDR);
	node.one_cq = true;
	node_join(&node, to_peer);
	for (int i = 0; i < count; i++) {
		post_recv(&node, buf, 4 * MiB, buf);
		post_send(&node, buf, i < 4 ? LARGE : 4 * MiB, buf);
	}
	for (int i = 0; i < 2; i++)
		expect_done(node.tx_cq, buf);
	expect_traffic(&node);
	child_barrier(to_test);

	for (int i = 2; i < 2 * count; i++) {
		CHECK(poll_fd(fd_of(&node.tx_cq->fid), POLLIN, -1) & POLLIN);
		errors += !!cq_next(node.tx_cq).err;
	}
	CHECK(errors > 0);
	node_close(&node);
	child_exit();
}

TEST_F(device, removal_under_traffic_needs_no_help_from_processes)
{
	struct child sleeper, stopped, link[2];
	int fds[2];

	/* To node_join(), the side with a pid is the server. */
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
	link[0] = (struct child){ getpid(), fds[0] };
	link[1] = (struct child){ 0, fds[1] };
	if (child_fork(&sleeper))
		stream_until_removal(variant->type, &link[0], &sleeper);
	if (child_fork(&stopped))
		stream_until_removal(variant->type, &link[1], &stopped);
	child_barrier(&sleeper);
	child_barrier(&stopped);
	child_stop(&stopped);

	ASSERT_EQ(0, shell("rdma link delete " SCRATCH_DEVICE));
	child_reap(&sleeper);
	ASSERT_EQ(0, pinned_bytes(stopped.pid));
	child_resume(&stopped);
	child_reap(&stopped);
}

TEST(removal_ends_a_listener_and_its_requests)
{
	struct node server, client;
	struct fi_info *info;
	struct fid_ep *ep;
	union name name;

	if (!in_guest())
		SKIP(return, "adds and deletes a network link");
	scratch_link_add();
	init_on(&server, FI_EP_MSG, SCRATCH_ADDR);
	init_on(&client, FI_EP_MSG, SCRATCH_ADDR);
	name = node_listen(&server);
	node_connect(&client, &name);
	info = expect_event(server.eq, FI_CONNREQ).info;
	scratch_link_delete();

	ASSERT_EQ(&server.pep->fid, expect_eq_error(server.eq, FI_ENODEV).fid);
	expect_eq_error(client.eq, ANY_ERROR);
	ASSERT_EQ(-FI_ENODEV, fi_endpoint(server.domain, info, &ep, NULL));
	fi_freeinfo(info);
	close_both(&server, &client);
}

/* clang-format off */
FIXTURE(module) {};
/* clang-format on */

FIXTURE_SETUP(module)
{
	if (!in_guest())
		SKIP(return, "unloads the module");
}

FIXTURE_TEARDOWN_PARENT(module)
{
	if (access("/sys/module/fidfd", F_OK))
		ASSERT_EQ(0, shell("busybox insmod %s", test_env("MODULE")));
}

static bool unload(void)
{
	return !syscall(SYS_delete_module, "fidfd", O_NONBLOCK);
}

TEST_F(module, unloads_once_the_last_fd_is_closed)
{
	char message[4 * KiB] = {};
	struct node a, b;
	int last;

	pair_on(&a, &b, FI_EP_MSG, test_env("ADDR"));
	ASSERT_FALSE(unload());
	/* More than the peer will hold, so that the channel has to linger. */
	for (int i = 0; i < 400; i++)
		ASSERT_EQ(0, fi_inject(a.ep, message, sizeof(message), 0));
	last = dup(fd_of(&b.rx_cq->fid));
	close_both(&a, &b);
	ASSERT_FALSE(unload());
	close(last);
	WAIT_UNTIL(unload());
	ASSERT_EQ(-FI_ENODATA, getinfo_on(test_env("ADDR")));

	ASSERT_EQ(0, shell("busybox insmod %s", test_env("MODULE")));
	pair_on(&a, &b, FI_EP_MSG, test_env("ADDR"));
	close_both(&a, &b);
}

TEST_HARNESS_MAIN

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The local transport beside a real second node. With a role and ports as its
 * arguments this program is the other end, on node B.
 */
#include <poll.h>

#include "fabric/near.h"
#include "fabric/pair.h"

#define PROGRAM "/selftests/cluster/local_test"
#define CAPS (RMA_CAPS | FI_TAGGED)
#define WINDOWS 20

enum {
	FROM_NEAR = 1,
	FROM_FAR,
	TO_FAR,
	RESULT,
};

static const enum fi_ep_type types[] = { FI_EP_MSG, FI_EP_RDM, FI_EP_DGRAM };

static int type_count(void)
{
	return ARRAY_SIZE(types) - !device_has_ud();
}

static union name on_other_node(const char *port)
{
	const union name name = { .in.sin_port = htons(atoi(port)) };

	return name_on(test_env("PEER_ADDR"), &name);
}

/* Node B's endpoint has a near peer of its own, and then works with A's. */
static int be_far_peer(char **ports)
{
	union name hub = on_other_node(ports[0]), name;
	struct node node, neighbour;
	struct fetched fetched = {};

	near_init(&node, FI_EP_RDM, CAPS, test_env("ADDR"));
	near_init(&neighbour, FI_EP_RDM, CAPS, test_env("ADDR"));
	/* That the port is A's too must not make A's endpoint look near. */
	node_take_port(&neighbour, &hub);
	node_pair(&neighbour, &node);
	expect_exchange(&node, &neighbour);
	expect_near(&node);

	name = node_name(&node);
	node_insert(&node, &hub);
	post_send(&node, &name, sizeof(name), CTX(1));
	tagged_send(&node, FROM_FAR, LARGE);
	cq_drain(node.tx_cq, 2);
	expect_tagged(&node, TO_FAR, LARGE);
	for (int i = 0; i < WINDOWS; i++)
		fetch_add_window(&node, &fetched);
	post_tsend(&node, &fetched, sizeof(fetched), RESULT, CTX(1));
	expect_done(node.tx_cq, CTX(1));

	expect_near_and_far(&node);
	expect_near(&neighbour);
	node_close(&node);
	node_close(&neighbour);
	return 0;
}

/* For each type, the port of a loopback name on A and then of a public one. */
static int be_outsider(char **ports)
{
	struct node nodes[2 * ARRAY_SIZE(types)];

	for (int i = 0; i < 2 * type_count(); i++) {
		union name name = on_other_node(ports[i]);

		near_init(&nodes[i], types[i / 2], FI_MSG, test_env("ADDR"));
		contact_start(&nodes[i], &name);
	}
	for (int i = 0; i < 2 * type_count(); i++) {
		if (i % 2 == 0)
			CHECK_EQ(FI_ECONNREFUSED, contact_error(&nodes[i]));
		else if (types[i / 2] == FI_EP_MSG)
			expect_event(nodes[i].eq, FI_CONNECTED);
		else
			cq_drain(nodes[i].tx_cq, 1);
	}
	return 0;
}

static FILE *start_peer(const char *role, const union name *names, int count)
{
	char command[256];
	FILE *peer;
	int len;

	len = sprintf(command, "on-peer '\"$FIDFD_TEST_BUILD\"'%s %s", PROGRAM,
		      role);
	for (int i = 0; i < count; i++)
		len += sprintf(command + len, " %d",
			       ntohs(names[i].in.sin_port));
	peer = popen(command, "re");
	CHECK(peer);
	return peer;
}

static void reap_peer(FILE *peer)
{
	char line[256];

	while (fgets(line, sizeof(line), peer))
		fprintf(stderr, "# the peer says: %s", line);
	CHECK_EQ(0, pclose(peer));
}

TEST(one_endpoint_serves_this_node_and_the_other)
{
	struct fetched all = {}, theirs;
	struct node hub, near;
	union name name;
	uint64_t *word;
	FILE *peer;

	near_init(&hub, FI_EP_RDM, CAPS, test_env("ADDR"));
	near_init(&near, FI_EP_RDM, CAPS, test_env("ADDR"));
	hub.one_cq = true;
	word = region_alloc(&hub, sizeof(*word));
	node_pair(&hub, &near);
	tagged_send(&near, FROM_NEAR, LARGE);
	wait_until_held(&hub, 1);

	name = node_name(&hub);
	peer = start_peer("far", &name, 1);
	post_recv(&hub, &name, sizeof(name), &name);
	expect_done(hub.rx_cq, &name);
	wait_until_held(&hub, 2);
	expect_next_tagged(&hub, FROM_NEAR, LARGE);
	expect_next_tagged(&hub, FROM_FAR, LARGE);
	expect_done(near.tx_cq, CTX(FROM_NEAR));

	node_insert(&hub, &name);
	tagged_send(&hub, TO_FAR, LARGE);
	expect_done(hub.tx_cq, CTX(TO_FAR));
	post_trecv(&hub, &theirs, sizeof(theirs), RESULT, &theirs);
	for (int64_t start = now_ms(); now_ms() - start < patience_ms();) {
		fetch_add_window(&near, &all);
		if (poll_fd(fd_of(&hub.rx_cq->fid), POLLIN, 0))
			break;
	}
	expect_done(hub.rx_cq, &theirs);
	all.count += theirs.count;
	all.sum += theirs.sum;
	TRACED(check_fetched(&all, *word));

	expect_near_and_far(&hub);
	expect_near(&near);
	TRACED(reap_peer(peer));
}

/* The public listeners show that node B does reach what it may. */
TEST(the_other_node_cannot_reach_a_loopback_name)
{
	struct node servers[2 * ARRAY_SIZE(types)], *accepted = &servers[1];
	union name names[ARRAY_SIZE(servers)];
	FILE *peer;

	for (int i = 0; i < 2 * type_count(); i++) {
		near_init(&servers[i], types[i / 2], FI_MSG,
			  i % 2 ? test_env("ADDR") : LOOPBACK);
		ask_for_device(&servers[i]);
		names[i] = node_serve(&servers[i]);
	}
	peer = start_peer("outsider", names, 2 * type_count());
	node_accept(accepted);
	TRACED(reap_peer(peer));

	expect_no_event(servers[0].eq);
	for (int i = 2; i < 2 * type_count(); i++)
		wait_until_held(&servers[i], i % 2);
}

int main(int argc, char **argv)
{
	if (argc > 2 && !strcmp(argv[1], "far"))
		return be_far_peer(argv + 2);
	if (argc > 2 && !strcmp(argv[1], "outsider"))
		return be_outsider(argv + 2);
	return test_harness_run(argc, argv);
}

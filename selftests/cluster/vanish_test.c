// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A node that stops answering without a word, and comes back. With the argument
 * "peer" this program is the other end, on node B.
 */
#include <arpa/inet.h>
#include <fcntl.h>

#include "fabric/pair.h"
#include "fabric/tagged.h"

#define CAPS (FI_MSG | FI_TAGGED)
#define PROGRAM "/selftests/cluster/vanish_test"
#define RDM_SERVICE "7501"
#define MSG_SERVICE "7502"
#define PROBE_MS 3000 /* of silence, before a peer is probed */

enum {
	DELIVERED = 1,
	UNMATCHED,
	DIRECTED,
	FROM_ANYONE,
	FIRST_USE,
	LAST,
};

static int be_the_peer(void)
{
	struct node rdm, msg;

	node_init(&rdm, FI_EP_RDM, CAPS);
	rdm.service = RDM_SERVICE;
	node_enable(&rdm);
	node_init(&msg, FI_EP_MSG, CAPS);
	msg.service = MSG_SERVICE;
	node_listen(&msg);
	CHECK(puts("ready") > 0 && !fflush(stdout));
	node_accept(&msg);

	expect_tagged(&rdm, LAST, LARGE);
	expect_tagged(&rdm, DELIVERED, SMALL);
	CHECK_EQ(0, node_stat(&rdm, "held"));
	node_close(&msg);
	node_close(&rdm);
	return 0;
}

static FILE *start_peer(void)
{
	FILE *peer =
		popen("on-peer '\"$FIDFD_TEST_BUILD\"'" PROGRAM " peer", "re");
	char text[256];

	CHECK(peer && fgets(text, sizeof(text), peer));
	if (strcmp(text, "ready\n"))
		FAIL("the peer says: %s", text);
	return peer;
}

/* The peer checks this message and the first, and then ends. */
static void dismiss_peer(struct node *rdm, FILE *peer)
{
	char line[256];

	tagged_send(rdm, LAST, LARGE);
	cq_expect(rdm->tx_cq, CTX(LAST), 0);
	CHECK_EQ(2, node_stat(rdm, "sent"));
	while (fgets(line, sizeof(line), peer))
		fprintf(stderr, "# the peer says: %s", line);
	CHECK_EQ(0, pclose(peer));
}

static void freeze_peer(bool frozen)
{
	int dir = open(test_env("OUT"), O_PATH | O_CLOEXEC);

	CHECK(dir >= 0);
	if (frozen)
		CHECK(!close(openat(dir, "freeze-peer", O_CREAT, 0644)));
	else
		unlinkat(dir, "freeze-peer", 0);
	WAIT_UNTIL(!faccessat(dir, "peer-frozen", F_OK, 0) == frozen);
	close(dir);
}

static void learn_peer(struct node *node)
{
	node_enable(node);
	CHECK_EQ(1, fi_av_insertsvc(node->av, test_env("PEER_ADDR"),
				    RDM_SERVICE, &node->peer, 0, NULL));
}

static void connect_to_peer(struct node *node)
{
	union name name = { .in.sin_family = AF_INET,
			    .in.sin_port = htons(atoi(MSG_SERVICE)) };

	CHECK_EQ(1,
		 inet_pton(AF_INET, test_env("PEER_ADDR"), &name.in.sin_addr));
	node_connect(node, &name);
	eq_expect(node->eq, FI_CONNECTED);
}

/* Leaves a send and a receive that only the peer can finish. */
static void depend_on_peer(struct node *node)
{
	tagged_send(node, DELIVERED, SMALL);
	cq_expect(node->tx_cq, CTX(DELIVERED), 0);
	tagged_send(node, UNMATCHED, LARGE);
	post_trecv(node, NULL, 0, DIRECTED, CTX(DIRECTED));
}

FIXTURE(vanish)
{
	struct node rdm, msg, late, neighbour;
};

FIXTURE_SETUP(vanish)
{
	node_init(&self->rdm, FI_EP_RDM, CAPS | FI_DIRECTED_RECV);
	node_init(&self->msg, FI_EP_MSG, CAPS);
	node_init(&self->late, FI_EP_RDM, CAPS);
	node_init(&self->neighbour, FI_EP_RDM, CAPS);
}

FIXTURE_TEARDOWN_PARENT(vanish)
{
	freeze_peer(false);
}

/* All in one, since each wait for a vanished node takes ten seconds. */
TEST_F(vanish, fails_its_own_operations_and_is_reached_again)
{
	struct node *rdm = &self->rdm, *msg = &self->msg, *late = &self->late;
	FILE *peer = start_peer();
	int64_t start;

	learn_peer(rdm);
	learn_peer(late);
	connect_to_peer(msg);
	TRACED(depend_on_peer(rdm));
	TRACED(depend_on_peer(msg));
	ASSERT_EQ(0, fi_trecv(rdm->ep, NULL, 0, NULL, FI_ADDR_UNSPEC,
			      FROM_ANYONE, 0, CTX(FROM_ANYONE)));

	freeze_peer(true);
	start = now_ms();
	tagged_send(late, FIRST_USE, SMALL);
	expect_error(rdm->tx_cq, CTX(UNMATCHED), FI_ETIMEDOUT);
	expect_error(rdm->rx_cq, CTX(DIRECTED), FI_ETIMEDOUT);
	expect_error(msg->tx_cq, CTX(UNMATCHED), FI_ETIMEDOUT);
	expect_error(msg->rx_cq, CTX(DIRECTED), FI_ECANCELED);
	expect_event(msg->eq, FI_SHUTDOWN);
	expect_error(late->tx_cq, CTX(FIRST_USE), ANY_ERROR);
	TH_LOG("all had failed after %lld ms", (long long)(now_ms() - start));

	node_learn(&self->neighbour, rdm);
	tagged_send(&self->neighbour, FROM_ANYONE, 0);
	expect_done(rdm->rx_cq, CTX(FROM_ANYONE));

	freeze_peer(false);
	TRACED(dismiss_peer(rdm, peer));
	node_close(rdm);
	node_close(msg);
	node_close(late);
	node_close(&self->neighbour);
}

/* To a device, a repeated packet looks like a retransmission. */
TEST_F(vanish, a_silent_peer_stays_though_its_probes_are_repeated)
{
	struct node *rdm = &self->rdm, *msg = &self->msg;
	FILE *peer;

	if (strcmp(test_env("DRIVER"), "rxe"))
		SKIP(return, "TCP hides repeated packets from the device");
	peer = start_peer();
	learn_peer(rdm);
	connect_to_peer(msg);
	tagged_send(rdm, DELIVERED, SMALL);
	expect_done(rdm->tx_cq, CTX(DELIVERED));
	post_trecv(rdm, NULL, 0, DIRECTED, CTX(DIRECTED));

	ASSERT_EQ(
		0,
		shell("on-peer tc qdisc replace dev %s root netem duplicate 100%%",
		      test_env("NETDEV")));
	sleep_ms(2 * PROBE_MS);
	ASSERT_EQ(0, shell("on-peer tc qdisc delete dev %s root",
			   test_env("NETDEV")));
	expect_no_completion(rdm->rx_cq);
	expect_no_event(msg->eq);

	TRACED(dismiss_peer(rdm, peer));
	node_close(rdm);
	node_close(msg);
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "peer"))
		return be_the_peer();
	return test_harness_run(argc, argv);
}

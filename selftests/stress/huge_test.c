// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Whole transfers of more than 4 GiB, and more than a million held messages. */
#include <poll.h>
#include <sys/mman.h>

#include "fabric/pair.h"
#include "fabric/peer.h"
#include "fabric/region.h"

#define CAPS (RMA_CAPS | FI_TAGGED)
#define ALIAS (8 * MiB)
#define TAIL (3 * MiB + 5)
#define SECONDS 1800

/* clang-format off */
FIXTURE(huge) { struct node to, from; };
FIXTURE_VARIANT(huge) { enum fi_ep_type type; };
FIXTURE_VARIANT_ADD(huge, rdm) { FI_EP_RDM };
FIXTURE_VARIANT_ADD(huge, msg) { FI_EP_MSG };
/* clang-format on */

#define TO (&self->to)
#define FROM (&self->from)

FIXTURE_SETUP(huge)
{
	/* Software RoCE would need hours there. */
	if (slowdown() > 1 && !test_size("mib", 0))
		SKIP(return,
			   "needs a kernel without sanitizers, or SIZES=mib=N");
	node_init(TO, variant->type, CAPS);
	node_init(FROM, variant->type, CAPS);
}

FIXTURE_TEARDOWN(huge)
{
}

static size_t body_size(void)
{
	return test_size("mib", 4096) * MiB / ALIAS * ALIAS;
}

static size_t huge_size(void)
{
	return body_size() + TAIL;
}

/*
 * One small file is mapped all over it. Only the first ALIAS bytes and the tail
 * have pages of their own, so an offset that wraps at 4 GiB spoils them both.
 */
static char *aliased_alloc(void)
{
	int fd = memfd_create("alias", MFD_CLOEXEC);
	char *buf = buffer_alloc(huge_size());

	CHECK(body_size() > ALIAS);
	CHECK(fd >= 0 && !ftruncate(fd, ALIAS));
	for (size_t at = ALIAS; at < body_size(); at += ALIAS)
		CHECK(mmap(buf + at, ALIAS, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED);
	close(fd);
	return buf;
}

static char *source_alloc(void)
{
	char *buf = aliased_alloc();

	pattern_fill(buf, ALIAS, 1);
	pattern_fill(buf + ALIAS, ALIAS, 2);
	pattern_fill(buf + body_size(), TAIL, 3);
	return buf;
}

static void check_copy(const char *buf)
{
	CHECK(pattern_matches(buf, ALIAS, 1));
	CHECK(pattern_matches(buf + ALIAS, ALIAS, 2));
	CHECK(pattern_matches(buf + body_size(), TAIL, 3));
}

static struct fi_cq_err_entry await_done(struct fid_cq *cq, void *context)
{
	CHECK(poll_fd(fd_of(&cq->fid), POLLIN, SECONDS * 1000));
	return expect_done(cq, context);
}

TEST_F_TIMEOUT(huge, send, SECONDS)
{
	char *in = aliased_alloc();

	node_pair(TO, FROM);
	post_tsend(FROM, source_alloc(), huge_size(), 1, CTX(1));
	post_trecv(TO, in, huge_size(), 1, CTX(2));
	ASSERT_EQ(huge_size(), await_done(TO->rx_cq, CTX(2)).len);
	expect_done(FROM->tx_cq, CTX(1));
	check_copy(in);
	ASSERT_EQ(huge_size(), node_stat(TO, "received-bytes"));
}

TEST_F_TIMEOUT(huge, write, SECONDS)
{
	char *region = aliased_alloc();

	node_pair(TO, FROM);
	region_open(TO, region, huge_size(), REMOTE_ACCESS, KEY);
	ASSERT_EQ(0, fi_writedata(FROM->ep, source_alloc(), huge_size(), NULL,
				  7, FROM->peer, 0, KEY, CTX(1)));
	await_done(FROM->tx_cq, CTX(1));
	ASSERT_EQ(huge_size(), expect_done(TO->rx_cq, NULL).len);
	check_copy(region);
}

TEST_F_TIMEOUT(huge, read, SECONDS)
{
	char *in = aliased_alloc();

	node_pair(TO, FROM);
	region_open(TO, source_alloc(), huge_size(), REMOTE_ACCESS, KEY);
	rma_post(FROM, READ_OP(in, huge_size(), 0), CTX(1));
	await_done(FROM->tx_cq, CTX(1));
	check_copy(in);
	ASSERT_EQ(huge_size(), node_stat(FROM, "rma-bytes"));
}

static ssize_t inject_nothing(struct node *node, uint64_t tag)
{
	return fi_tinject(node->ep, NULL, 0, node->peer, tag);
}

TEST_F_TIMEOUT(huge, the_count_of_unexpected_messages_can_be_raised, SECONDS)
{
	const uint64_t count = 1100000;

	if (slowdown() > 1)
		SKIP(return, "takes too many messages for a slow kernel");
	set_bound(MAX_UNEXPECTED, 2 * count);
	node_pair(TO, FROM);
	ASSERT_EQ(count,
		  post_until_refused(FROM, inject_nothing, count, count));
	wait_until_held(TO, count);
	expect_tagged(TO, count, 0);
	expect_next_tagged(TO, 1, 0);
}

TEST_HARNESS_MAIN

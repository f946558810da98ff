// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Address vectors. */
#include <arpa/inet.h>

#include "harness.h"
#include "tagged.h"

#define BATCH 4
#define MODEL_PORTS 400

/* Our own IP address with another port. Nothing is sent to these. */
static struct sockaddr_in with_port(int port)
{
	struct sockaddr_in addr = { .sin_family = AF_INET,
				    .sin_port = htons(port) };

	CHECK_EQ(1, inet_pton(AF_INET, test_env("ADDR"), &addr.sin_addr));
	return addr;
}

static fi_addr_t insert_port(struct fid_av *av, int port)
{
	struct sockaddr_in addr = with_port(port);
	fi_addr_t index;

	CHECK_EQ(1, fi_av_insert(av, &addr, 1, &index, 0, NULL));
	return index;
}

static struct sockaddr_in look_up(struct fid_av *av, fi_addr_t index)
{
	struct sockaddr_in addr;
	size_t len = sizeof(addr);

	CHECK_EQ(0, fi_av_lookup(av, index, &addr, &len));
	CHECK_EQ(sizeof(addr), len);
	CHECK_EQ(AF_INET, addr.sin_family);
	return addr;
}

static int port_at(struct fid_av *av, fi_addr_t index)
{
	struct sockaddr_in addr = look_up(av, index);

	CHECK_EQ(with_port(0).sin_addr.s_addr, addr.sin_addr.s_addr);
	return ntohs(addr.sin_port);
}

static bool is_absent(struct fid_av *av, fi_addr_t index)
{
	struct sockaddr_in addr;
	size_t len = sizeof(addr);

	return fi_av_lookup(av, index, &addr, &len) == -FI_EINVAL;
}

/* The second and fourth are no addresses. */
static void fill_mixed(struct sockaddr_in addrs[BATCH])
{
	for (int i = 0; i < BATCH; i++)
		addrs[i] = i % 2 ? (struct sockaddr_in){} : with_port(5000 + i);
}

static struct fid_av *open_av(struct node *node)
{
	node_open(node);
	return node->av;
}

FIXTURE(av)
{
	struct node node;
};

FIXTURE_SETUP(av)
{
	node_init(&self->node, FI_EP_RDM, FI_MSG | FI_TAGGED | FI_SHARED_AV);
}

FIXTURE_TEARDOWN(av)
{
	node_close(&self->node);
}

TEST_F(av, a_table_gives_the_lowest_free_index)
{
	fi_addr_t gaps[] = { 3, 1 };
	struct fid_av *av;

	self->node.av_attr.count = 1; /* only a hint */
	av = open_av(&self->node);
	for (int i = 0; i < 5; i++)
		EXPECT_EQ(i, insert_port(av, 5000 + i));
	ASSERT_EQ(0, fi_av_remove(av, gaps, 2, 0));
	EXPECT_TRUE(is_absent(av, 1));
	EXPECT_EQ(5002, port_at(av, 2));

	EXPECT_EQ(1, insert_port(av, 5003));
	EXPECT_EQ(3, insert_port(av, 6000));
	EXPECT_EQ(5, insert_port(av, 6001));
	EXPECT_EQ(5003, port_at(av, 1));
}

TEST_F(av, a_map_carries_messages)
{
	struct node *node = &self->node;

	node->av_attr.type = FI_AV_MAP;
	node_open(node);
	EXPECT_EQ(5000, port_at(node->av, insert_port(node->av, 5000)));
	node_learn(node, node);
	expect_transfer(node, node, 8);
	expect_traffic(node);
}

TEST_F(av, many_addresses_open_no_channel)
{
	int count = scaled(40000);
	struct sockaddr_in *addrs = buffer_alloc(count * sizeof(*addrs));

	for (int i = 0; i < count; i++)
		addrs[i] = with_port(2000 + i);
	node_enable(&self->node);
	ASSERT_EQ(count,
		  fi_av_insert(self->node.av, addrs, count, NULL, 0, NULL));
	for (int i = count - 1; i >= 0; i -= 97)
		ASSERT_EQ(2000 + i, port_at(self->node.av, i));
	EXPECT_TRUE(is_absent(self->node.av, count));
	EXPECT_EQ(0, node_stat(&self->node, "channels-peak"));
}

TEST_F(av, inserts_by_service_and_by_range)
{
	struct fid_av *av = open_av(&self->node);
	fi_addr_t indices[6];

	ASSERT_EQ(1, fi_av_insertsvc(av, test_env("ADDR"), "4321", indices, 0,
				     NULL));
	EXPECT_EQ(4321, port_at(av, indices[0]));

	ASSERT_EQ(6, fi_av_insertsym(av, "192.0.2.10", 2, "7000", 3, indices, 0,
				     NULL));
	for (int i = 0; i < 6; i++) {
		struct sockaddr_in addr = look_up(av, indices[i]);

		EXPECT_STREQ(i < 3 ? "192.0.2.10" : "192.0.2.11",
			     inet_ntoa(addr.sin_addr));
		EXPECT_EQ(7000 + i % 3, ntohs(addr.sin_port));
	}
}

TEST_F(av, short_buffers_are_cut_and_told_the_size)
{
	struct fid_av *av = open_av(&self->node);
	struct sockaddr_in addr = with_port(5000);
	char text[80], expected[80];
	size_t len = 4;

	memset(text, 'x', sizeof(text));
	ASSERT_EQ(0, fi_av_lookup(av, insert_port(av, 5000), text, &len));
	EXPECT_EQ(sizeof(addr), len);
	EXPECT_EQ(0, memcmp(text, &addr, 4));
	EXPECT_TRUE(all_bytes_are(text + 4, sizeof(text) - 4, 'x'));

	sprintf(expected, "fi_sockaddr_in://%s:5000", test_env("ADDR"));
	len = 5;
	EXPECT_STREQ("fi_s", fi_av_straddr(av, &addr, text, &len));
	EXPECT_EQ(strlen(expected) + 1, len);
	EXPECT_STREQ(expected, fi_av_straddr(av, &addr, text, &len));
}

TEST_F(av, a_bad_address_fails_alone)
{
	struct fid_av *av = open_av(&self->node);
	int errors[BATCH] = { -1, -1, -1, -1 };
	struct sockaddr_in addrs[BATCH];
	fi_addr_t indices[BATCH];

	fill_mixed(addrs);
	ASSERT_EQ(2,
		  fi_av_insert(av, addrs, BATCH, indices, FI_SYNC_ERR, errors));
	for (int i = 0; i < BATCH; i++) {
		EXPECT_EQ(i % 2 ? FI_ADDR_NOTAVAIL : i / 2, indices[i]);
		EXPECT_EQ(i % 2, errors[i] != 0);
	}
	EXPECT_EQ(5002, port_at(av, 1));
}

TEST_F(av, removing_a_stranger_changes_nothing)
{
	struct fid_av *av = open_av(&self->node);
	fi_addr_t index = insert_port(av, 5000);
	fi_addr_t bad[] = { index + 1, FI_ADDR_NOTAVAIL, 1ULL << 32 };
	int absent = fi_version() < FI_VERSION(2, 0) ? 0 : -FI_EINVAL;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		EXPECT_EQ(absent, fi_av_remove(av, &bad[i], 1, 0));
		EXPECT_TRUE(is_absent(av, bad[i]));
	}
	EXPECT_FALSE(is_absent(av, index));
	EXPECT_EQ(0, fi_av_remove(av, &index, 1, 0));
	EXPECT_EQ(absent, fi_av_remove(av, &index, 1, 0));
	EXPECT_TRUE(is_absent(av, index));
}

static void expect_av_complete(struct node *node, void *context, int successes)
{
	struct fi_eq_entry entry;
	uint32_t event;

	CHECK_EQ(sizeof(entry), fi_eq_sread(node->eq, &event, &entry,
					    sizeof(entry), patience_ms(), 0));
	CHECK_EQ(FI_AV_COMPLETE, event);
	CHECK(entry.fid == &node->av->fid && entry.context == context);
	CHECK_EQ(successes, entry.data);
}

TEST_F(av, fi_event_reports_through_the_eq)
{
	struct sockaddr_in addrs[BATCH];
	struct node *node = &self->node;
	fi_addr_t indices[BATCH];
	struct fid_av *av;

	node->av_attr.flags = FI_EVENT;
	av = open_av(node);
	fill_mixed(addrs);
	EXPECT_EQ(-FI_ENOEQ, fi_av_insert(av, addrs, 1, indices, 0, CTX(1)));
	ASSERT_EQ(0, fi_av_bind(av, &node->eq->fid, 0));

	ASSERT_EQ(0, fi_av_insert(av, addrs, BATCH, indices, 0, CTX(2)));
	for (int bad = 1; bad < BATCH; bad += 2) {
		struct fi_eq_err_entry error;

		error = expect_eq_error(node->eq, ANY_ERROR);
		EXPECT_EQ(CTX(2), error.context);
		EXPECT_EQ(bad, error.data);
	}
	TRACED(expect_av_complete(node, CTX(2), 2));
	EXPECT_EQ(0, indices[0]);
	EXPECT_EQ(5002, port_at(av, indices[2]));

	ASSERT_EQ(0, fi_av_insert(av, addrs, 0, indices, 0, CTX(3)));
	TRACED(expect_av_complete(node, CTX(3), 0));
	expect_no_event(node->eq);
	EXPECT_EQ(-FI_EBUSY, fi_close(&node->eq->fid));
}

TEST_F(av, an_endpoint_takes_one_and_keeps_it_busy)
{
	struct node *node = &self->node;
	struct fid_av *second;

	node_make_ep(node, NULL);
	ASSERT_EQ(0, fi_av_open(node->domain, &node->av_attr, &second, NULL));
	EXPECT_EQ(-FI_EINVAL, fi_ep_bind(node->ep, &second->fid, 0));
	EXPECT_EQ(0, fi_close(&second->fid));

	EXPECT_EQ(-FI_EBUSY, fi_close(&node->av->fid));
	node_enable(node);
	node_learn(node, node);
	expect_transfer(node, node, 8);
	expect_traffic(node);
}

static void share(struct node *node, pid_t test, uint64_t flags)
{
	static char name[32];

	sprintf(name, "av_test-%d", test);
	node->av_attr.name = name;
	node->av_attr.flags = flags;
}

static void read_shared_table(struct node *node, struct child *child)
{
	struct sockaddr_in addr = with_port(6000);

	child_barrier(child);
	share(node, getppid(), FI_READ);
	node_enable(node);
	CHECK(fi_av_insert(node->av, &addr, 1, NULL, 0, NULL) == -FI_EACCES);
	child_barrier(child);

	child_barrier(child);
	CHECK_EQ(5000, port_at(node->av, 0));
	node->peer = ((fi_addr_t *)node->av_attr.map_addr)[1];
	tagged_send(node, 1, 8);
	cq_drain(node->tx_cq, 1);
	node_close(node);
}

TEST_F(av, a_named_table_is_shared_between_processes)
{
	struct node *node = &self->node;
	struct child child;

	if (child_fork(&child)) {
		read_shared_table(node, &child);
		child_exit();
	}
	share(node, getpid(), 0);
	node_enable(node);
	child_barrier(&child);
	child_barrier(&child);

	EXPECT_EQ(0, insert_port(node->av, 5000));
	EXPECT_EQ(0, insert_port(node->av, 5000));
	EXPECT_EQ(1, node_learn(node, node));
	child_barrier(&child);
	expect_tagged(node, 1, 8);
	expect_traffic(node);
	child_reap(&child);
}

static fi_addr_t index_of(const int ports[MODEL_PORTS], int port)
{
	fi_addr_t index = 0;

	while (index < MODEL_PORTS && ports[index] != port)
		index++;
	return index;
}

/* A named table looks each address up, so this covers the reverse index too. */
TEST_F(av, random_inserts_and_removals_agree_with_a_model)
{
	int ports[MODEL_PORTS] = {}; /* by index */
	uint64_t random = random_seed();
	struct fid_av *av;

	share(&self->node, getpid(), 0);
	av = open_av(&self->node);
	for (unsigned long i = 0; i < 1000 + scaled(9000); i++) {
		int port = 1 + random_below(&random, MODEL_PORTS);
		fi_addr_t index = index_of(ports, port);

		if (index == MODEL_PORTS) {
			index = index_of(ports, 0);
			ports[index] = port;
		}
		ASSERT_EQ(index, insert_port(av, port));
		if (random_below(&random, 3))
			continue;
		ASSERT_EQ(port, port_at(av, index));
		ASSERT_EQ(0, fi_av_remove(av, &index, 1, 0));
		ports[index] = 0;
	}
}

static bool table_exists(pid_t test)
{
	struct fid_av *av;
	struct node node;
	int ret;

	node_init(&node, FI_EP_RDM, FI_MSG | FI_SHARED_AV);
	node_open(&node);
	share(&node, test, FI_READ);
	ret = fi_av_open(node.domain, &node.av_attr, &av, NULL);
	CHECK_EQ(0, ret == -FI_ENOENT ? 0 : ret ?: fi_close(&av->fid));
	node_close(&node);
	return !ret;
}

TEST_F(av, a_name_belongs_to_one_user_and_goes_with_the_last_close)
{
	struct child child;

	if (child_fork(&child)) {
		become_nobody();
		child_barrier(&child);
		ASSERT_FALSE(table_exists(getppid()));
		child_exit();
	}
	EXPECT_FALSE(table_exists(getpid()));
	share(&self->node, getpid(), 0);
	node_open(&self->node);
	EXPECT_TRUE(table_exists(getpid()));
	child_barrier(&child);
	child_reap(&child);

	node_close(&self->node);
	EXPECT_FALSE(table_exists(getpid()));
}

TEST_HARNESS_MAIN

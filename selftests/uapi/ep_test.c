// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Setting endpoints up: a bad call gets its error, and changes nothing. */
#include <arpa/inet.h>

#include "harness.h"
#include "world.h"

#define BOTH (FIDFD_BIND_SEND | FIDFD_BIND_RECV)

static const struct fidfd_addr any_v4 = { .ip[10] = 0xff, .ip[11] = 0xff };
static const struct fidfd_addr loopback = { .ip[15] = 1 };

FIXTURE(ep)
{
	struct world world;
	const struct raw_node *node;
	const int *fd;
	struct fidfd_query query;
};

FIXTURE_SETUP(ep)
{
	become_nobody();
	world_open(&self->world);
	self->node = &self->world.node;
	self->fd = self->world.fd;
	must(call(self->fd[FABRIC], FIDFD_QUERY, &self->query,
		  sizeof(self->query)));
}

FIXTURE_TEARDOWN(ep)
{
}

static long long count_uses(int fd)
{
	return fdinfo_value(0, fd, "fidfd-uses");
}

#define CREATE(kind, parent, ...)                                \
	CALL(self->fd[DOMAIN], FIDFD_EP_CREATE, fidfd_ep_create, \
	     .type = FIDFD_EP_##kind, .parent_fd = parent, __VA_ARGS__)
#define CM(fd, cmd, ...) CALL(fd, FIDFD_##cmd, fidfd_cm, __VA_ARGS__)

TEST_F(ep, create_checks_its_values)
{
	uint32_t depth = self->query.out_max_depth;
	long long before = count_uses(self->fd[DOMAIN]);

	EXPECT_EQ(-EINVAL, CREATE(MSG, -1, .tx_depth = depth + 1));
	EXPECT_EQ(-EINVAL, CREATE(MSG, -1, .rx_depth = depth + 1));
	EXPECT_EQ(-EINVAL, CREATE(MSG, -1, .auth_key_len = 1));
	EXPECT_EQ(-EINVAL,
		  CREATE(RDM, -1, .auth_key_len = FIDFD_MAX_AUTH_KEY + 1));
	EXPECT_EQ(-EINVAL, CREATE(MSG, -1, .index = 1));
	EXPECT_EQ(-EINVAL, CREATE(RDM, self->fd[PEP]));
	EXPECT_EQ(-EINVAL, CREATE(MSG, self->fd[EQ]));
	EXPECT_EQ(-EBADF, CREATE(MSG, -2));
	EXPECT_EQ(-EBADFD, CREATE(MSG, self->fd[PEP]));
	EXPECT_EQ(-ENOENT, CREATE(MSG, self->fd[PEP], .index = 1));
	EXPECT_EQ(before, count_uses(self->fd[DOMAIN]));
	EXPECT_EQ(1, count_uses(self->fd[PEP]));
	EXPECT_LE(0, CREATE(RDM, -1, .tx_depth = depth, .rx_depth = depth,
			    .auth_key_len = FIDFD_MAX_AUTH_KEY));
}

TEST_F(ep, context_needs_a_free_index_of_a_scalable_endpoint)
{
	int root = must(CREATE(SCALABLE, -1)), other;
	uint32_t last = self->query.out_max_contexts - 1;

	other = ep_open_as(must(world_create(&self->world, DOMAIN)),
			   FIDFD_EP_SCALABLE, 0);
	EXPECT_EQ(-EBADF, CREATE(TX_CONTEXT, -1));
	EXPECT_EQ(-EINVAL, CREATE(TX_CONTEXT, self->fd[EP]));
	EXPECT_EQ(-EXDEV, CREATE(TX_CONTEXT, other));
	EXPECT_EQ(-EINVAL, CREATE(RX_CONTEXT, root, .index = last + 1));
	EXPECT_EQ(-EINVAL, CREATE(RX_CONTEXT, root, .index = 1ULL << 32));
	EXPECT_EQ(1, count_uses(root));
	EXPECT_LE(0, CREATE(RX_CONTEXT, root, .index = last));
	EXPECT_EQ(-EEXIST, CREATE(RX_CONTEXT, root, .index = last));
	EXPECT_LE(0, CREATE(TX_CONTEXT, root, .index = last));
	EXPECT_EQ(3, count_uses(root));
}

TEST_F(ep, bind_checks_roles_and_state)
{
	int ep = self->fd[EP], cq = self->fd[CQ], cntr = self->fd[CNTR];
	int retired = cntr_open(self->fd[DOMAIN]);

	must(plain(retired, FIDFD_CLOSE));
	EXPECT_EQ(-EBADFD, ep_bind(ep, retired, FIDFD_BIND_SEND));
	EXPECT_EQ(-EINVAL, ep_bind(ep, cq, 0));
	EXPECT_EQ(-EINVAL, ep_bind(ep, cq, FIDFD_BIND_SELECTIVE));
	EXPECT_EQ(-EINVAL, ep_bind(ep, cq, BOTH | FIDFD_BIND_READ));
	EXPECT_EQ(-EINVAL, ep_bind(ep, cntr, 0));
	EXPECT_EQ(-EINVAL, ep_bind(ep, cntr, BOTH | FIDFD_BIND_SELECTIVE));
	EXPECT_EQ(-EINVAL, ep_bind(ep, ep, 0));
	EXPECT_EQ(-EINVAL, CALL(ep, FIDFD_EP_BIND, fidfd_ep_bind, .fd = cq,
				.flags = BOTH, .av = 1));

	ASSERT_EQ(0, ep_bind(ep, cq, FIDFD_BIND_RECV));
	ASSERT_EQ(0, ep_bind(ep, cntr, FIDFD_BIND_RECV));
	EXPECT_EQ(-EEXIST, ep_bind(ep, cq, BOTH));
	EXPECT_EQ(-EEXIST, ep_bind(ep, cntr, BOTH));
	ASSERT_EQ(0, plain(ep, FIDFD_EP_ENABLE));
	EXPECT_EQ(-EBADFD, ep_bind(ep, cq, FIDFD_BIND_SEND));
	EXPECT_EQ(0, ep_bind(ep, cntr, FIDFD_BIND_SEND));
	EXPECT_EQ(0, ep_bind(ep, self->fd[EQ], 0));
	EXPECT_EQ(2, count_uses(cq));
	EXPECT_EQ(3, count_uses(cntr));
	EXPECT_EQ(1, count_uses(ep));
}

TEST_F(ep, one_address_vector_is_bound_before_enabling)
{
	int domain = self->fd[DOMAIN], av = av_open(domain);
	int rdm = must(CREATE(RDM, -1)), late = must(CREATE(RDM, -1));

	EXPECT_EQ(-EINVAL, ep_bind_av(self->fd[EP], av));
	EXPECT_EQ(-EINVAL, ep_bind_av(self->fd[PEP], av));
	EXPECT_EQ(-EINVAL, ep_bind_av(rdm, av + 1));
	ASSERT_EQ(0, ep_bind_av(rdm, av));
	EXPECT_EQ(-EEXIST, ep_bind_av(rdm, av));
	must(ep_set_name(late, self->node->addr));
	must(plain(late, FIDFD_EP_ENABLE));
	EXPECT_EQ(-EBADFD, ep_bind_av(late, av));

	EXPECT_EQ(-EBUSY,
		  CALL(domain, FIDFD_AV_CLOSE, fidfd_av_close, .av = av));
	ASSERT_EQ(0, plain(rdm, FIDFD_CLOSE));
	EXPECT_EQ(0, CALL(domain, FIDFD_AV_CLOSE, fidfd_av_close, .av = av));
}

static void refuses_name(int ep, struct fidfd_addr addr, uint16_t port,
			 int error)
{
	struct fidfd_addr before = ep_name(ep), after;

	addr.port = port;
	CHECK_EQ(-error, ep_set_name(ep, addr));
	after = ep_name(ep);
	CHECK(!memcmp(&before, &after, sizeof(before)));
}

TEST_F(ep, refused_name_leaves_the_old_one)
{
	const int eps[] = { self->fd[PEP], self->fd[EP], CREATE(RDM, -1) };
	struct fidfd_addr own = self->node->addr, taken, absent = any_v4;
	struct fidfd_addr reserved = own;

	inet_pton(AF_INET, SCRATCH_ADDR, &absent.ip[12]);
	reserved.reserved = 1;
	pep_listen(self->node, self->fd[EQ], &taken);
	for (size_t i = 0; i < ARRAY_SIZE(eps); i++) {
		int ep = eps[i];

		EXPECT_EQ(-EADDRNOTAVAIL,
			  CALL(ep, FIDFD_EP_GETNAME, fidfd_ep_name));
		ASSERT_EQ(0, ep_set_name(ep, own));
		TRACED(refuses_name(ep, reserved, 0, EOPNOTSUPP));
		if (!self->node->local)
			TRACED(refuses_name(ep, loopback, 0, EADDRNOTAVAIL));
		TRACED(refuses_name(ep, absent, 0, EADDRNOTAVAIL));
		TRACED(refuses_name(ep, absent, ep_name(ep).port,
				    EADDRNOTAVAIL));
		TRACED(refuses_name(ep, own, htons(1), EACCES));
		TRACED(refuses_name(ep, own, taken.port, EADDRINUSE));
		TRACED(refuses_name(ep, any_v4, taken.port,
				    i ? EADDRNOTAVAIL : EADDRINUSE));
	}
}

TEST_F(ep, wildcard_holds_its_port_on_every_address)
{
	struct fidfd_addr own = self->node->addr, any = any_v4;
	int pep = self->fd[PEP];

	ASSERT_EQ(0, ep_set_name(pep, own));
	own.port = ep_name(pep).port;
	any.port = own.port;
	ASSERT_EQ(0, ep_set_name(pep, any));
	EXPECT_EQ(-EADDRINUSE, ep_set_name(self->fd[EP], own));
	EXPECT_EQ(0, ep_set_name(pep, own));
}

TEST_F(ep, answering_peers_needs_a_name_which_then_stays)
{
	int pep = self->fd[PEP], rdm = must(CREATE(RDM, -1));
	struct fidfd_addr own = self->node->addr;

	EXPECT_EQ(-EDESTADDRREQ, plain(rdm, FIDFD_EP_ENABLE));
	EXPECT_EQ(-EDESTADDRREQ, CALL(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen));
	must(ep_set_name(rdm, own));
	must(ep_set_name(pep, own));
	EXPECT_EQ(-ENOLINK, CALL(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen));
	must(ep_bind(pep, self->fd[EQ], 0));
	EXPECT_EQ(0, CALL(pep, FIDFD_PEP_LISTEN, fidfd_pep_listen));
	EXPECT_EQ(0, plain(rdm, FIDFD_EP_ENABLE));
	TRACED(refuses_name(pep, own, 0, EBADFD));
	TRACED(refuses_name(rdm, own, 0, EBADFD));
	EXPECT_EQ(-EBADFD, CREATE(MSG, pep));
}

TEST_F(ep, bad_calls_do_not_spoil_a_connection)
{
	int ep = self->fd[EP], eq = self->fd[EQ], pep, server;
	const uint32_t too_long = FIDFD_MAX_CM_DATA + 1;
	struct fidfd_addr name;
	struct event request;
	uint64_t id;

	pep = pep_listen(self->node, eq, &name);
	EXPECT_EQ(-ENOLINK, CM(ep, EP_CONNECT, .addr = name));
	must(ep_bind(ep, eq, 0));
	EXPECT_EQ(-EINVAL, CM(ep, EP_CONNECT, .addr = name, .len = too_long));
	EXPECT_EQ(-EINVAL, CM(ep, EP_CONNECT, .addr = name, .request = 1));
	EXPECT_EQ(-EADDRNOTAVAIL, CM(ep, EP_CONNECT, .addr = any_v4));
	if (!self->node->local)
		EXPECT_EQ(-EADDRNOTAVAIL, CM(ep, EP_CONNECT, .addr = loopback));
	EXPECT_EQ(-EBADFD, CM(ep, EP_ACCEPT));
	EXPECT_EQ(-EBADFD, CM(CREATE(RDM, -1), EP_CONNECT, .addr = name));
	EXPECT_EQ(-ENOTCONN, plain(ep, FIDFD_EP_SHUTDOWN));
	EXPECT_EQ(-ENOTCONN, CALL(ep, FIDFD_EP_GETPEER, fidfd_ep_name));
	/* None of them has enabled it. */
	EXPECT_EQ(0, ep_bind(ep, self->fd[CQ], BOTH));
	ASSERT_EQ(0, CM(ep, EP_CONNECT, .addr = name));
	EXPECT_EQ(-EBADFD, CM(ep, EP_CONNECT, .addr = name));

	eq_next(eq, &request);
	id = request.head.value;
	EXPECT_EQ(-EINVAL, CM(pep, PEP_REJECT, .request = id, .len = too_long));
	EXPECT_EQ(-ENOENT, CM(pep, PEP_REJECT, .request = id + (1ULL << 32)));
	EXPECT_EQ(-EINVAL, CREATE(MSG, pep, .index = id, .auth_key_len = 1));
	server = must(CREATE(MSG, pep, .index = id));
	EXPECT_EQ(-ENOENT, CREATE(MSG, pep, .index = id));
	EXPECT_EQ(-ENOENT, CM(pep, PEP_REJECT, .request = id));
	EXPECT_EQ(-ENOLINK, CM(server, EP_ACCEPT));
	must(ep_bind(server, eq, 0));
	EXPECT_EQ(-EINVAL, CM(server, EP_ACCEPT, .len = too_long));
	EXPECT_EQ(-EBADFD, CM(server, EP_CONNECT, .addr = name));
	ASSERT_EQ(0, CM(server, EP_ACCEPT));
	EXPECT_EQ(-EBADFD, CM(server, EP_ACCEPT));

	eq_expect(eq, FIDFD_EVENT_CONNECTED, 0);
	eq_expect(eq, FIDFD_EVENT_CONNECTED, 0);
	EXPECT_EQ(0, readiness(eq));
}

TEST_F(ep, refused_option_keeps_its_value)
{
	struct fidfd_ep_opt opt = { .option = FIDFD_OPT_MAX_CHANNELS };
	static const uint64_t values[] = { 5, 0, (1ULL << 32) + 1 };
	int rdm = must(CREATE(RDM, -1));

	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		opt.value = values[i];
		EXPECT_EQ(i ? -EINVAL : 0,
			  call(rdm, FIDFD_EP_SETOPT, &opt, sizeof(opt)));
		ASSERT_EQ(0, call(rdm, FIDFD_EP_GETOPT, &opt, sizeof(opt)));
		EXPECT_EQ(values[0], opt.value);
	}
}

TEST_F(ep, bounds_have_defaults_and_ranges)
{
	static const struct {
		uint32_t option;
		uint64_t initial, least, most;
	} bounds[] = {
		{ FIDFD_OPT_MAX_UNEXPECTED, MiB, KiB, 64 * MiB },
		{ FIDFD_OPT_MAX_UNEXPECTED_BYTES, 64 * MiB, 64 * KiB,
		  32ULL << 30 },
		{ FIDFD_OPT_MAX_INJECTED, 16 * MiB, 64 * KiB, 32ULL << 30 },
	};
	int rdm = must(CREATE(RDM, -1));

	for (size_t i = 0; i < ARRAY_SIZE(bounds); i++) {
		const uint64_t values[] = { bounds[i].least, bounds[i].most,
					    bounds[i].least - 1,
					    bounds[i].most + 1 };
		struct fidfd_ep_opt opt = { .option = bounds[i].option };

		ASSERT_EQ(0, call(rdm, FIDFD_EP_GETOPT, &opt, sizeof(opt)));
		EXPECT_EQ(bounds[i].initial, opt.value);
		for (size_t j = 0; j < ARRAY_SIZE(values); j++) {
			opt.value = values[j];
			EXPECT_EQ(j < 2 ? 0 : -EINVAL,
				  call(rdm, FIDFD_EP_SETOPT, &opt,
				       sizeof(opt)));
		}
		ASSERT_EQ(0, call(rdm, FIDFD_EP_GETOPT, &opt, sizeof(opt)));
		EXPECT_EQ(bounds[i].most, opt.value);
	}
}

/* Everything holds something else, and operations are outstanding. */
static size_t entangle(struct world *world, int *fds)
{
	const int *fd = world->fd;
	struct conn conn;
	size_t count = 0;

	world_open(world);
	conn_open(&conn, &world->node, fd[CNTR], fd[CQ]);
	av_open(fd[DOMAIN]);
	must(set_add(fd[WAITSET], conn.eq, 0));
	must(set_add(fd[WAITSET], fd[CQ], 0));
	must(set_add(fd[POLLSET], fd[CQ], 0));
	must(set_add(fd[POLLSET], fd[CNTR], 0));
	must(cntr_defer(fd[CNTR], FIDFD_CNTR_ADD, 1, fd[CNTR], 100, 0));
	conn_deliver(&conn, 1);
	must(post_recv(conn.receiver, NULL, 0, 2));

	for (enum kind kind = DOMAIN; kind < KINDS; kind++)
		fds[count++] = fd[kind];
	fds[count++] = conn.eq;
	fds[count++] = conn.pep;
	fds[count++] = conn.sender;
	fds[count++] = conn.receiver;
	return count;
}

TEST(close_is_safe_in_any_order)
{
	uint64_t state = random_seed();

	for (int round = 0; round < 4 + scaled(16); round++) {
		struct world world;
		int fds[2 * KINDS];

		for (size_t left = entangle(&world, fds); left; left--) {
			size_t pick = random_below(&state, left);

			ASSERT_EQ(-EBUSY, plain(world.fd[FABRIC], FIDFD_CLOSE));
			close(fds[pick]);
			fds[pick] = fds[left - 1];
		}
		WAIT_UNTIL(!plain(world.fd[FABRIC], FIDFD_CLOSE));
	}
}

TEST_HARNESS_MAIN

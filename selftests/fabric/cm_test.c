// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connections: listening, names, connection data, rejection and shutdown. */
#include <arpa/inet.h>
#include <poll.h>
#include <sys/epoll.h>

#include "pair.h"

FIXTURE(cm)
{
	struct node server, client;
};

FIXTURE_VARIANT(cm)
{
	const char *address; /* its variable */
	const char *wildcard, *loopback;
	int family;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(cm, ipv4) { "ADDR", "0.0.0.0", "127.0.0.1", AF_INET };
FIXTURE_VARIANT_ADD(cm, ipv6) { "ADDR6", "::", "::1", AF_INET6 };
/* clang-format on */

FIXTURE_SETUP(cm)
{
	node_init(&self->server, FI_EP_MSG, FI_MSG);
	node_init(&self->client, FI_EP_MSG, FI_MSG);
	self->server.host = test_env(variant->address);
	self->client.host = self->server.host;
}

FIXTURE_TEARDOWN(cm)
{
	node_close(&self->server);
	node_close(&self->client);
}

/* For what does not depend on the address family. */
MSG_FIXTURE(conn);

static union name make_name(int family, const char *host, in_port_t port)
{
	union name name = { .in = { .sin_family = family, .sin_port = port } };

	CHECK_EQ(1, inet_pton(family, host,
			      family == AF_INET ? (void *)&name.in.sin_addr :
						  &name.in6.sin6_addr));
	return name;
}

static bool same_name(union name a, union name b)
{
	return !memcmp(&a, &b, sizeof(a));
}

static union name peer_name(struct node *node)
{
	union name name = {};
	size_t len = sizeof(name);

	CHECK_EQ(0, fi_getpeer(node->ep, &name, &len));
	return name;
}

static size_t max_cm_data(struct fid *fid)
{
	size_t size, len = sizeof(size);

	CHECK_EQ(0, fi_getopt(fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &size,
			      &len));
	return size;
}

static void finish_connecting(struct node *server, struct node *client)
{
	expect_event(server->eq, FI_CONNECTED);
	expect_event(client->eq, FI_CONNECTED);
	expect_transfer(client, server, SMALL);
	expect_transfer(server, client, LARGE);
	expect_traffic(server);
}

static void connect_to(struct node *server, struct node *client,
		       union name name)
{
	node_connect(client, &name);
	node_accept(server);
	finish_connecting(server, client);
}

TEST_F(cm, both_ends_agree_on_the_names)
{
	struct node *server = &self->server, *client = &self->client;
	union name name = node_listen(server), from = {}, to = {};
	struct cm_event request;

	ASSERT_NE(0, name.in.sin_port);
	ASSERT_TRUE(same_name(name, make_name(variant->family, server->host,
					      name.in.sin_port)));
	node_connect(client, &name);
	request = expect_event(server->eq, FI_CONNREQ);
	ASSERT_EQ(&server->pep->fid, request.fid);
	ASSERT_EQ(FI_CLASS_CONNREQ, request.info->handle->fclass);
	ASSERT_STREQ(server->info->domain_attr->name,
		     request.info->domain_attr->name);
	ASSERT_EQ(server->info->addr_format, request.info->addr_format);
	memcpy(&from, request.info->dest_addr, request.info->dest_addrlen);
	memcpy(&to, request.info->src_addr, request.info->src_addrlen);
	node_make_ep(server, request.info);
	fi_freeinfo(request.info);
	ASSERT_EQ(0, fi_accept(server->ep, NULL, 0));
	finish_connecting(server, client);

	ASSERT_TRUE(same_name(name, to));
	ASSERT_TRUE(same_name(name, node_name(server)));
	ASSERT_TRUE(same_name(name, peer_name(client)));
	ASSERT_TRUE(same_name(from, node_name(client)));
	ASSERT_TRUE(same_name(from, peer_name(server)));
}

TEST_F(cm, short_name_buffer_is_told_the_size)
{
	union name name = node_listen(&self->server);
	size_t len = 1;

	ASSERT_EQ(-FI_ETOOSMALL,
		  fi_getname(&self->server.pep->fid, &name, &len));
	ASSERT_EQ(variant->family == AF_INET ? sizeof(name.in) :
					       sizeof(name.in6),
		  len);
}

TEST_F(cm, client_keeps_a_name_that_it_asked_for_early)
{
	union name name = node_name(&self->client);

	ASSERT_NE(0, name.in.sin_port);
	connect_to(&self->server, &self->client, node_listen(&self->server));
	ASSERT_TRUE(same_name(name, peer_name(&self->server)));
}

TEST_F(cm, wildcard_listener_answers_on_the_real_address)
{
	union name name;

	self->server.host = variant->wildcard;
	name = make_name(variant->family, self->client.host,
			 node_listen(&self->server).in.sin_port);
	connect_to(&self->server, &self->client, name);
	ASSERT_TRUE(same_name(name, node_name(&self->server)));
}

TEST_F_IF(uses_local(), cm, loopback_listener_keeps_that_address)
{
	union name name;

	self->server.host = variant->loopback;
	self->client.host = variant->loopback;
	name = make_name(variant->family, variant->loopback,
			 node_listen(&self->server).in.sin_port);
	ASSERT_TRUE(same_name(name, node_listen(&self->server)));
	connect_to(&self->server, &self->client, name);
	ASSERT_TRUE(same_name(name, node_name(&self->server)));
	ASSERT_TRUE(same_name(name, peer_name(&self->client)));
}

/* The device could only put it on an address that other nodes reach. */
TEST_F_IF(uses_device(), cm, loopback_listener_is_refused)
{
	union name name = make_name(variant->family, variant->loopback, 0);
	struct node *server = &self->server;
	struct fi_info *info;

	EXPECT_EQ(-FI_ENODATA, fi_getinfo(NODE_API, variant->loopback, NULL,
					  FI_SOURCE, server->hints, &info));
	node_open(server);
	ASSERT_EQ(0, fi_passive_ep(server->fabric, server->info, &server->pep,
				   NULL));
	EXPECT_EQ(-FI_EADDRNOTAVAIL, fi_setname(&server->pep->fid, &name,
						server->info->src_addrlen));
}

TEST_F(cm, loopback_destination_reaches_a_wildcard_listener)
{
	self->server.host = variant->wildcard;
	connect_to(&self->server, &self->client,
		   make_name(variant->family, variant->loopback,
			     node_listen(&self->server).in.sin_port));
}

TEST_F(cm, nobody_listening_is_a_refusal)
{
	struct node *client = &self->client;
	union name name = node_listen(&self->server);
	struct fi_eq_err_entry error;

	node_close(&self->server);
	node_enable(client);
	post_recv(client, NULL, 0, CTX(1));
	node_connect(client, &name);
	error = expect_eq_error(client->eq, FI_ECONNREFUSED);
	ASSERT_EQ(&client->ep->fid, error.fid);
	ASSERT_EQ(0, error.err_data_size);
	expect_error(client->rx_cq, CTX(1), FI_ECANCELED);
	expect_no_event(client->eq);
}

/* Sleeps in epoll, and in nothing else, until there is an event. */
static struct cm_event await_in_epoll(struct fid_eq *eq, uint32_t type)
{
	struct epoll_event ready = { .events = EPOLLIN };
	int epoll = epoll_create1(EPOLL_CLOEXEC), fd;

	CHECK_EQ(0, fi_control(&eq->fid, FI_GETWAIT, &fd));
	CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &ready));
	CHECK_EQ(1, epoll_wait(epoll, &ready, 1, patience_ms()));
	close(epoll);
	return expect_event(eq, type);
}

TEST_F(cm, events_wake_sleepers_with_their_data)
{
	struct node *server = &self->server, *client = &self->client;
	struct cm_event event;
	struct child child;
	union name name;

	if (child_fork(&child)) {
		node_enable(client);
		child_recv(&child, &name, sizeof(name));
		wait_until_asleep(getppid());
		CHECK_EQ(0, fi_connect(client->ep, &name, "knock", 5));
		event = await_in_epoll(client->eq, FI_CONNECTED);
		CHECK(event.len == 7 && !memcmp(event.data, "come in", 7));
		child_barrier(&child);
		child_exit();
	}
	name = node_listen(server);
	child_send(&child, &name, sizeof(name));
	event = await_in_epoll(server->eq, FI_CONNREQ);
	ASSERT_TRUE(event.len == 5 && !memcmp(event.data, "knock", 5));
	node_make_ep(server, event.info);
	fi_freeinfo(event.info);
	wait_until_asleep(child.pid);
	ASSERT_EQ(0, fi_accept(server->ep, "come in", 7));
	ASSERT_EQ(0, await_in_epoll(server->eq, FI_CONNECTED).len);
	child_barrier(&child);
	child_reap(&child);
}

TEST_F(conn, connection_data_up_to_the_limit)
{
	struct node *a = &self->a, *b = &self->b;
	char *data = pattern_alloc(256, 1);
	union name name = node_listen(a);
	size_t max = max_cm_data(&a->pep->fid);
	struct cm_event event;

	node_enable(b);
	ASSERT_EQ(256, max);
	ASSERT_EQ(max, max_cm_data(&b->ep->fid));
	ASSERT_EQ(-FI_EINVAL, fi_connect(b->ep, &name, data, max + 1));
	ASSERT_EQ(0, fi_connect(b->ep, &name, data, max));
	event = expect_event(a->eq, FI_CONNREQ);
	ASSERT_EQ(max, event.len);
	ASSERT_TRUE(pattern_matches(event.data, max, 1));

	node_make_ep(a, event.info);
	fi_freeinfo(event.info);
	pattern_fill(data, max, 2);
	ASSERT_EQ(-FI_EINVAL, fi_accept(a->ep, data, max + 1));
	ASSERT_EQ(0, fi_accept(a->ep, data, max));
	event = expect_event(b->eq, FI_CONNECTED);
	ASSERT_EQ(max, event.len);
	ASSERT_TRUE(pattern_matches(event.data, max, 2));
	expect_transfer(b, a, SMALL);
}

/* Around the private data, and around its parts. */
TEST_F(conn, each_way_has_its_own_length_of_connection_data)
{
	const size_t lengths[] = { 0, 40, 41, 55, 64, 65, 255, 1 };
	struct node *a = &self->a, *b = &self->b;
	union name name = node_listen(a);
	struct cm_event event;

	for (int i = 1; i < ARRAY_SIZE(lengths); i++) {
		size_t asked = lengths[i - 1], told = lengths[i];

		node_enable(b);
		ASSERT_EQ(0, fi_connect(b->ep, &name, pattern_alloc(asked, i),
					asked));
		event = expect_event(a->eq, FI_CONNREQ);
		ASSERT_EQ(asked, event.len);
		ASSERT_TRUE(pattern_matches(event.data, asked, i));
		expect_no_event(a->eq);

		node_make_ep(a, event.info);
		fi_freeinfo(event.info);
		ASSERT_EQ(0, fi_accept(a->ep, pattern_alloc(told, ~i), told));
		event = expect_event(b->eq, FI_CONNECTED);
		ASSERT_EQ(told, event.len);
		ASSERT_TRUE(pattern_matches(event.data, told, ~i));
		expect_event(a->eq, FI_CONNECTED);
		expect_transfer(b, a, SMALL);
		node_close_ep(b);
		node_close_ep(a);
	}
}

TEST_F(conn, connection_data_is_cut_to_the_buffer)
{
	char buf[sizeof(struct fi_eq_cm_entry) + 3] __attribute__((aligned(8)));
	struct fi_eq_cm_entry *entry = (void *)buf;
	union name name = node_listen(&self->a);
	uint32_t type;

	node_enable(&self->b);
	ASSERT_EQ(0, fi_connect(self->b.ep, &name, "abcdef", 6));
	ASSERT_EQ(sizeof(buf), fi_eq_sread(self->a.eq, &type, buf, sizeof(buf),
					   patience_ms(), 0));
	ASSERT_EQ(0, memcmp(entry->data, "abc", 3));
	fi_freeinfo(entry->info);
}

static void reject_next(struct node *server, const void *data, size_t len)
{
	struct fi_info *info = expect_event(server->eq, FI_CONNREQ).info;

	CHECK_EQ(0, fi_reject(server->pep, info->handle, data, len));
	fi_freeinfo(info);
}

TEST_F(conn, rejection_carries_its_data_and_spares_the_listener)
{
	struct node *a = &self->a, *b = &self->b;
	char *data = pattern_alloc(256, 1);
	union name name = node_listen(a);
	const size_t lengths[] = { 0, 1, 40, 41, 64, 65, 256 };

	for (int i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct fi_eq_err_entry error;

		node_connect(b, &name);
		reject_next(a, data, lengths[i]);
		error = expect_eq_error(b->eq, FI_ECONNREFUSED);
		ASSERT_EQ(&b->ep->fid, error.fid);
		ASSERT_EQ(lengths[i], error.err_data_size);
		ASSERT_TRUE(!lengths[i] ||
			    pattern_matches(error.err_data, lengths[i], 1));
		node_close_ep(b);
	}
	connect_to(a, b, name);
}

TEST_F(conn, a_long_rejection_outlasts_the_close_of_its_listener)
{
	union name name = node_listen(&self->a);
	struct fi_eq_err_entry error;

	node_connect(&self->b, &name);
	reject_next(&self->a, pattern_alloc(256, 1), 256);
	node_close(&self->a);
	error = expect_eq_error(self->b.eq, FI_ECONNREFUSED);
	ASSERT_EQ(256, error.err_data_size);
	ASSERT_TRUE(pattern_matches(error.err_data, 256, 1));
}

TEST_F(conn, rejection_data_is_cut_to_the_callers_buffer)
{
	char text[] = "....";
	struct fi_eq_err_entry error = { .err_data = text, .err_data_size = 3 };
	union name name = node_listen(&self->a);

	node_connect(&self->b, &name);
	reject_next(&self->a, "go away", 7);
	ASSERT_TRUE(poll_fd(fd_of(&self->b.eq->fid), POLLIN, patience_ms()));
	ASSERT_EQ(sizeof(error), fi_eq_readerr(self->b.eq, &error, 0));
	ASSERT_EQ(3, error.err_data_size);
	ASSERT_STREQ("go .", text);
}

TEST_F(conn, closing_instead_of_accepting_refuses)
{
	struct node *a = &self->a, *b = &self->b;
	union name name = node_listen(a);
	struct fi_info *info;

	node_connect(b, &name);
	info = expect_event(a->eq, FI_CONNREQ).info;
	node_make_ep(a, info);
	fi_freeinfo(info);
	node_close_ep(a);
	expect_eq_error(b->eq, FI_ECONNREFUSED);
	node_close_ep(b);

	/* So does closing the listener, which takes its unread request along. */
	node_connect(b, &name);
	ASSERT_TRUE(poll_fd(fd_of(&a->eq->fid), POLLIN, patience_ms()));
	ASSERT_EQ(0, fi_close(&a->pep->fid));
	a->pep = NULL;
	expect_eq_error(b->eq, FI_ECONNREFUSED);
	expect_no_event(a->eq);
}

TEST_F(conn, accepting_a_client_that_has_left_ends_in_an_event)
{
	struct node *a = &self->a;
	union name name = node_listen(a);
	struct fi_info *info;

	node_connect(&self->b, &name);
	info = expect_event(a->eq, FI_CONNREQ).info;
	node_make_ep(a, info);
	fi_freeinfo(info);
	node_close_ep(&self->b);
	sleep_ms(quiet_ms());
	ASSERT_EQ(0, fi_accept(a->ep, NULL, 0));
	ASSERT_TRUE(poll_fd(fd_of(&a->ep->fid), POLLHUP, patience_ms()));
	ASSERT_TRUE(poll_fd(fd_of(&a->eq->fid), POLLIN, patience_ms()));
	node_close_ep(a);
	connect_to(a, &self->b, name);
}

TEST_F(conn, backlog_refuses_the_excess)
{
	union name name = node_listen(&self->a);
	struct node late;
	int backlog = 1;

	ASSERT_EQ(0, fi_control(&self->a.pep->fid, FI_BACKLOG, &backlog));
	node_connect(&self->b, &name);
	ASSERT_TRUE(poll_fd(fd_of(&self->a.eq->fid), POLLIN, patience_ms()));
	node_init(&late, FI_EP_MSG, FI_MSG);
	node_connect(&late, &name);
	expect_eq_error(late.eq, FI_ECONNREFUSED);
	node_close(&late);
	node_accept(&self->a);
	finish_connecting(&self->a, &self->b);
}

static int try_listening(struct node *node, const union name *name)
{
	struct fid_pep *pep;
	int ret;

	node_open(node);
	CHECK_EQ(0, fi_passive_ep(node->fabric, node->info, &pep, NULL));
	CHECK_EQ(0, fi_pep_bind(pep, &node->eq->fid, 0));
	ret = fi_setname(&pep->fid, (void *)name, sizeof(name->in)) ?:
		      fi_listen(pep);
	CHECK_EQ(0, fi_close(&pep->fid));
	return ret;
}

TEST_F(conn, port_is_held_until_close_and_no_longer)
{
	union name name = node_listen(&self->a);

	connect_to(&self->a, &self->b, name);
	ASSERT_EQ(-FI_EADDRINUSE, try_listening(&self->b, &name));
	/* A send that lingers must not hold the port either. */
	ASSERT_EQ(0, fi_inject(self->a.ep, "x", 1, 0));
	node_close(&self->a);
	ASSERT_EQ(0, try_listening(&self->b, &name));
}

TEST_F(conn, name_must_be_local_and_allowed)
{
	union name foreign = make_name(AF_INET, "203.0.113.77", 0);
	union name low = make_name(AF_INET, self->b.host, htons(80));

	become_nobody();
	ASSERT_EQ(-FI_EADDRNOTAVAIL, try_listening(&self->b, &foreign));
	ASSERT_EQ(-FI_EACCES, try_listening(&self->b, &low));
}

TEST_F(conn, connection_outlives_its_listener)
{
	node_pair(&self->a, &self->b);
	ASSERT_EQ(0, fi_close(&self->a.pep->fid));
	self->a.pep = NULL;
	expect_transfer(&self->a, &self->b, LARGE);
}

FIXTURE(hasty)
{
	struct node a, b;
	unsigned int saved;
	int timeout_ms;
};

FIXTURE_SETUP(hasty)
{
	unsigned int seconds = slowdown() > 1 ? 10 : 3;

	if (!in_guest())
		SKIP(return, "only a guest's parameters may be changed");
	self->saved = swap_parameter("peer_timeout", seconds);
	self->timeout_ms = seconds * 1000;
	node_init(&self->a, FI_EP_MSG, FI_MSG);
	node_init(&self->b, FI_EP_MSG, FI_MSG);
}

FIXTURE_TEARDOWN_PARENT(hasty)
{
	if (self->saved)
		swap_parameter("peer_timeout", self->saved);
}

/* With many buffers, the receiver owes no credit for longer than the timeout. */
TEST_F(hasty, a_peer_that_only_listens_is_not_taken_for_dead)
{
	static char page[4 * KiB];
	struct node *a = &self->a, *b = &self->b;

	node_pair(a, b);
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(0, fi_inject(a->ep, page, sizeof(page), 0));
	for (int64_t end = now_ms() + 2 * self->timeout_ms; now_ms() < end;) {
		ASSERT_EQ(0, fi_inject(a->ep, "x", 1, 0));
		sleep_ms(self->timeout_ms / 8);
	}
	expect_no_event(a->eq);
	expect_no_event(b->eq);
	expect_traffic(a);
}

TEST_F(conn, receive_may_be_posted_before_connecting)
{
	char in = 0;

	node_enable(&self->b);
	post_recv(&self->b, &in, 1, &in);
	node_pair(&self->a, &self->b);
	ASSERT_EQ(0, fi_inject(self->a.ep, "x", 1, 0));
	expect_done(self->b.rx_cq, &in);
	ASSERT_EQ('x', in);
}

TEST_F(conn, calls_in_the_wrong_state_change_nothing)
{
	struct node *a = &self->a, *b = &self->b;
	union name name = node_listen(a), peer;
	size_t len = sizeof(peer);
	struct fid_ep *bare;

	ASSERT_EQ(0, fi_endpoint(a->domain, a->info, &bare, NULL));
	ASSERT_EQ(0, fi_ep_bind(bare, &a->tx_cq->fid, FI_TRANSMIT | FI_RECV));
	ASSERT_EQ(-FI_ENOEQ, fi_connect(bare, &name, NULL, 0));
	ASSERT_EQ(0, fi_close(&bare->fid));

	node_enable(b);
	ASSERT_EQ(0, poll_fd(fd_of(&b->ep->fid), POLLOUT, 0));
	ASSERT_EQ(-FI_ENOTCONN, send_flags(b, NULL, 0, CTX(1), 0));
	ASSERT_EQ(-FI_ENOTCONN, fi_getpeer(b->ep, &peer, &len));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_accept(b->ep, NULL, 0));
	connect_to(a, b, name);
	ASSERT_EQ(POLLOUT, poll_fd(fd_of(&b->ep->fid), POLLOUT, 0));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_connect(b->ep, &name, NULL, 0));
	ASSERT_EQ(-FI_EOPBADSTATE, fi_accept(a->ep, NULL, 0));
	expect_transfer(b, a, SMALL);
}

static void expect_shut_down(struct node *node)
{
	CHECK(expect_event(node->eq, FI_SHUTDOWN).fid == &node->ep->fid);
	CHECK(poll_fd(fd_of(&node->ep->fid), POLLOUT, 0) & POLLHUP);
	CHECK_EQ(-FI_ENOTCONN, send_flags(node, NULL, 0, CTX(1), 0));
}

TEST_F(conn, shutdown_cancels_at_once_and_tells_both_sides)
{
	struct node *a = &self->a, *b = &self->b;
	char *out = buffer_alloc(LARGE);

	node_pair(a, b);
	expect_transfer(a, b, SMALL);
	post_recv(a, NULL, 0, CTX(1));
	post_send(a, out, LARGE, CTX(2));
	ASSERT_EQ(0, fi_shutdown(a->ep, 0));
	ASSERT_EQ(POLLIN, poll_fd(fd_of(&a->rx_cq->fid), POLLIN, 0));
	ASSERT_EQ(POLLIN, poll_fd(fd_of(&a->tx_cq->fid), POLLIN, 0));
	expect_error(a->rx_cq, CTX(1), FI_ECANCELED);
	expect_error(a->tx_cq, CTX(2), FI_ECANCELED);
	expect_shut_down(a);
	expect_shut_down(b);

	ASSERT_EQ(0, fi_shutdown(b->ep, 0));
	expect_no_event(a->eq);
	expect_no_event(b->eq);
}

TEST_F(conn, message_sent_before_shutdown_can_still_be_received)
{
	char in = 0;

	node_pair(&self->a, &self->b);
	ASSERT_EQ(0, fi_inject(self->b.ep, "x", 1, 0));
	ASSERT_EQ(0, fi_shutdown(self->b.ep, 0));
	expect_shut_down(&self->a);
	post_recv(&self->a, &in, 1, CTX(1));
	post_recv(&self->a, &in, 1, CTX(2));
	expect_done(self->a.rx_cq, CTX(1));
	expect_error(self->a.rx_cq, CTX(2), FI_ECANCELED);
	ASSERT_EQ('x', in);
}

TEST_F(conn, second_eq_replaces_the_first)
{
	struct node *b = &self->b;
	struct fid_eq *first;

	node_make_ep(b, NULL);
	first = b->eq;
	ASSERT_EQ(0, fi_eq_open(b->fabric, &b->eq_attr, &b->eq, NULL));
	ASSERT_EQ(-FI_EBUSY, fi_close(&first->fid));
	ASSERT_EQ(0, fi_ep_bind(b->ep, &b->eq->fid, 0));
	ASSERT_EQ(0, fi_close(&first->fid));
	connect_to(&self->a, b, node_listen(&self->a));
}

/* Starts a connection and returns its endpoint, which the node forgets. */
static struct fid_ep *detach_connecting(struct node *client, union name name)
{
	struct fid_ep *ep;

	node_connect(client, &name);
	ep = client->ep;
	client->ep = NULL;
	return ep;
}

TEST_F(conn, close_removes_its_own_events_and_errors)
{
	struct node *a = &self->a, *b = &self->b;
	struct fid_ep *refused[2], *accepted;
	union name name = node_listen(a);

	for (int i = 0; i < 2; i++) {
		refused[i] = detach_connecting(b, name);
		reject_next(a, "no", 2);
		ASSERT_TRUE(poll_fd(fd_of(&refused[i]->fid), POLLHUP,
				    patience_ms()));
	}
	accepted = detach_connecting(b, name);
	node_accept(a);
	ASSERT_TRUE(poll_fd(fd_of(&accepted->fid), POLLOUT, patience_ms()));

	ASSERT_EQ(0, fi_close(&refused[0]->fid));
	ASSERT_EQ(0, fi_close(&accepted->fid));
	ASSERT_EQ(&refused[1]->fid,
		  expect_eq_error(b->eq, FI_ECONNREFUSED).fid);
	expect_no_event(b->eq);
	ASSERT_EQ(0, fi_close(&refused[1]->fid));
	node_close_ep(a);
	expect_no_event(a->eq);
}

TEST_F(cm, an_accept_is_reported_before_the_clients_next_request)
{
	struct node *server = &self->server, *client = &self->client;
	union name name = node_listen(server);
	const int rounds = scaled(8) + 1;
	struct fid_ep *eps[2 * rounds];

	node_connect(client, &name);
	for (int i = 0; i < rounds; i++) {
		int64_t start = now_ms();
		bool slow;

		node_accept(server);
		expect_event(client->eq, FI_CONNECTED);
		/* The order is kept for only half a second. */
		slow = slowdown() > 1 || now_ms() - start > 200;
		if (slow)
			expect_event(server->eq, FI_CONNECTED);
		eps[2 * i] = server->ep;
		eps[2 * i + 1] = client->ep;
		server->ep = NULL;
		client->ep = NULL;
		if (i + 1 < rounds)
			node_connect(client, &name);
		if (!slow)
			expect_event(server->eq, FI_CONNECTED);
	}
	for (int i = 0; i < 2 * rounds; i++)
		ASSERT_EQ(0, fi_close(&eps[i]->fid));
}

TEST_HARNESS_MAIN

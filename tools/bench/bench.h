/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * fidfd-bench measures one kind of work on any libfabric provider. A client
 * and a server run the same test function, and the client reports. Every
 * failure ends the process, so no function here returns an error.
 */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

struct options {
	const char *provider;
	const char *address;
	const char *cgroup;
	bool rdm;
	bool spin;
	bool syscalls;
	bool costs;
	size_t size;
	size_t iterations;
	size_t window;
	size_t load;
};

/* What a peer needs to reach a buffer. */
struct remote {
	uint64_t addr;
	uint64_t key;
};

struct buffer {
	char *data;
	size_t size;
	struct fid_mr *mr;
	void *desc;
	struct remote remote;
};

/* A conversation: a connection, or one tag to one address. */
struct link {
	struct node *node;
	struct fid_ep *ep;
	fi_addr_t addr;
	uint64_t tag;
	struct buffer tx, rx;
	/* Completions still to come. Each operation's context points here. */
	size_t pending;
};

#define COSTS 5

/* What an adapter charges for: its name in the report, and in fdinfo. */
extern const struct cost {
	const char *key, *field;
} costs[COSTS];

struct result {
	double mean, median, p99;
	double syscalls;
	/* Of both sides, for each operation. */
	double costs[COSTS];
	/* When the timed loop ran, for cutting it out of a profile. */
	uint64_t start, end;
};

/* One of the two processes. */
struct node {
	struct options opt;
	bool client;
	/* In the client, if it has started the server itself. */
	pid_t server;
	int control;
	int epoll;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_av *av;
	struct fid_pep *listener;
	uint64_t next_key;
	struct link link;
	/* Transmits of all links that are still to complete. */
	size_t in_flight;
	/* All sends, RMA and atomics so far, to check against the provider. */
	uint64_t operations, bytes;
	struct result result;
};

/* A loop to measure. Only @step is timed, and it stands for @operations. */
struct loop {
	void (*prepare)(void *arg);
	void (*step)(void *arg);
	void *arg;
	size_t operations;
};

/* main.c */
long check(long ret, const char *call);
#define CHECK(call) check(call, #call)
void *zalloc(size_t count, size_t size);

/* control.c */
int control_listen(const char *address, const char *port);
int control_connect(const char *address, const char *port);
void control_exchange(struct node *node, const void *mine, void *theirs,
		      size_t size);
void control_barrier(struct node *node);

/* node.c */
void node_open(struct node *node, uint64_t caps, uint64_t op_flags);
struct fid_ep *node_endpoint(struct node *node, struct fi_info *info,
			     struct fid_cq *cq);
fi_addr_t node_insert(struct node *node, const void *name);
void link_init(struct link *link, struct node *node, size_t size);
void link_introduce(struct link *link);
void link_greet(struct link *link);
void link_open(struct link *link);
struct link link_with_tag(const struct link *link, uint64_t tag);

/* buffer.c */
void buffer_alloc(struct buffer *buffer, size_t size);
void buffer_register(struct node *node, struct buffer *buffer, uint64_t access);
void buffer_fill(struct buffer *buffer);
void buffer_verify(const struct buffer *buffer);

/* transfer.c */
bool node_reap(struct node *node);
bool node_idle(struct node *node);
bool link_posted(struct link *link, ssize_t ret, size_t bytes);
void link_receive(struct link *link, size_t count);
void link_send(struct link *link, size_t size);
void link_send_best(struct link *link, size_t size);
void link_wait(struct link *link);

/* measure.c */
uint64_t now(void);
void measure(struct node *node, const struct loop *loop);
void measure_both(struct node *node, const struct loop *loop);

/* messages.c */
void test_pingpong(struct node *node);
void test_stream(struct node *node);
void test_mixed(struct node *node);
void test_connect(struct node *node);
void test_empty(struct node *node);
void test_posted(struct node *node);
void test_unexpected(struct node *node);

/* growth.c */
void test_any_tag_held(struct node *node);
void test_any_tag_posted(struct node *node);
void test_wild_held(struct node *node);
void test_wild_posted(struct node *node);
void test_claim(struct node *node);
void test_cancel(struct node *node);
void test_cancel_triggered(struct node *node);

/* rma.c */
void test_write(struct node *node);
void test_read(struct node *node);
void test_read_busy(struct node *node);
void test_add(struct node *node);
void test_fetch_add(struct node *node);
void test_rpc(struct node *node);

/* sets.c */
void test_wait(struct node *node);
void test_poll(struct node *node);

/* footprint.c */
void cgroup_join(const char *cgroup);
void test_peers(struct node *node);
void test_addresses(struct node *node);

#endif

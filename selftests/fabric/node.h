/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One side of a conversation through libfabric. As in common.h, a helper that
 * meets anything unexpected fails the test.
 */
#ifndef FIDFD_TEST_NODE_H
#define FIDFD_TEST_NODE_H

#include <netinet/in.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_fidfd.h>

#include "common.h"

#define NODE_API FI_VERSION(1, 17)
#define NODE_MAX_BINDINGS 8

/* An operation's context: any number but 0 will do. */
#define CTX(n) ((void *)(uintptr_t)(n))

/*
 * A suite defines this as true if its tests set FI_PROVIDER or FI_LOG_LEVEL, or
 * use verbs, whose devices do not work across a fork.
 */
extern bool fresh_libfabric;

union name {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct node {
	/* node_init() sets these; a test may change them before node_open(). */
	struct fi_info *hints;
	const char *host; /* the local address */
	const char *service; /* the local port; any if NULL */
	struct fi_eq_attr eq_attr;
	struct fi_cq_attr tx_attr, rx_attr; /* FI_WAIT_FD, TAGGED format */
	struct fi_av_attr av_attr;
	bool one_cq; /* rx_cq is tx_cq */

	/* These may be changed until the endpoint is made. */
	uint64_t tx_bind, rx_bind; /* extra flags for binding the CQs */
	void (*before_enable)(struct node *node);

	/*
	 * What must carry the endpoint's traffic, as is checked when it closes.
	 * It starts as the run's transport. node_open() makes it BY_EITHER if
	 * the suite has changed FI_FIDFD_LOCAL.
	 */
	enum transport transport;
	long long packets; /* that the device had sent at node_open() */

	/* node_close() closes those that are not NULL. */
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_cq *tx_cq, *rx_cq;
	struct fid_av *av; /* not for FI_EP_MSG */
	struct fid_pep *pep; /* only after node_listen() */
	struct fid_ep *ep;
	fi_addr_t peer; /* the last node connected or inserted */

	struct {
		struct fid *fid;
		uint64_t flags;
		bool owned;
	} bindings[NODE_MAX_BINDINGS];
	int binding_count;
};

/* Setting up. Each step takes the earlier ones if the test has not. */

void node_init(struct node *node, enum fi_ep_type type, uint64_t caps);
void node_open(struct node *node); /* everything but the endpoint */

/* Something more to bind to the endpoint, once that is made. */
void node_bind(struct node *node, struct fid *fid, uint64_t flags);
struct fid_cntr *node_add_cntr(struct node *node, uint64_t flags);

/* Makes and binds the endpoint, from the node's own info if @info is NULL. */
void node_make_ep(struct node *node, struct fi_info *info);
void node_enable(struct node *node);

/* Connects MSG nodes, or tells connectionless ones about each other. */
void node_pair(struct node *server, struct node *client);
void node_join(struct node *node, struct child *child); /* in both processes */

/* The pieces of those two */
union name node_listen(struct node *node);
void node_connect(struct node *node, const union name *server);
void node_accept(struct node *node); /* the next request */
union name name_of(struct fid *fid);
union name node_name(struct node *node);
fi_addr_t node_insert(struct node *node, const union name *name);

void node_close_ep(struct node *node);
void node_close(struct node *node);

/* Looking inside */

int fd_of(struct fid *fid); /* the module's fd */
long long node_stat(struct node *node, const char *key); /* fidfd-<key> */

/* Operations to and from node->peer, which must be accepted */

void node_send(struct node *node, const void *buf, size_t len, void *context);
void node_recv(struct node *node, void *buf, size_t len, void *context);

#define post_send(...) TRACED(node_send(__VA_ARGS__))
#define post_recv(...) TRACED(node_recv(__VA_ARGS__))

/* These take flags, and return what libfabric does. */
ssize_t send_flags(struct node *node, const void *buf, size_t len,
		   void *context, uint64_t flags);
ssize_t recv_flags(struct node *node, void *buf, size_t len, void *context,
		   uint64_t flags);

/* Waiting. All but expect_no_*() wait for up to patience_ms(). */

struct cm_event {
	uint32_t type;
	fid_t fid;
	struct fi_info *info; /* of FI_CONNREQ; the caller frees it */
	size_t len;
	uint8_t data[256];
};

/* The next entry, with err 0 for a success. */
struct fi_cq_err_entry cq_next(struct fid_cq *cq);
struct fi_cq_err_entry cq_expect(struct fid_cq *cq, void *context, int err);
void cq_expect_empty(struct fid_cq *cq);
struct cm_event eq_expect(struct fid_eq *eq, uint32_t type);
struct fi_eq_err_entry eq_expect_error(struct fid_eq *eq, int err);
void eq_expect_empty(struct fid_eq *eq);
void node_transfer(struct node *from, struct node *to, size_t len);
void node_expect_traffic(struct node *node);

#define ANY_ERROR (-1)

#define expect_done(cq, context) TRACED(cq_expect(cq, context, 0))
#define expect_error(cq, context, err) TRACED(cq_expect(cq, context, err))
#define expect_no_completion(cq) TRACED(cq_expect_empty(cq))
#define expect_event(eq, type) TRACED(eq_expect(eq, type))
#define expect_eq_error(eq, err) TRACED(eq_expect_error(eq, err))
#define expect_no_event(eq) TRACED(eq_expect_empty(eq))

/* One checked message between two nodes of this process. */
#define expect_transfer(from, to, len) TRACED(node_transfer(from, to, len))

/* The module has counted messages or RMA, and so has a device that took part. */
#define expect_traffic(node) TRACED(node_expect_traffic(node))

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The uapi with no libfabric in between. A helper that returns a long gives the
 * call's result or a negative errno; any other ends the test if it fails.
 */
#ifndef FIDFD_TEST_RAW_H
#define FIDFD_TEST_RAW_H

#include <poll.h>
#include <pthread.h>
#include <rdma/fidfd_raw.h>
#include <unistd.h>

#include "common.h"

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#endif

#define PTR(pointer) ((uintptr_t)(pointer))
#define BAD_PTR 16 /* in the page that is never mapped */
#define HUNG_UP (POLLERR | POLLHUP)

long call(int fd, unsigned long cmd, void *arg, size_t size);

/* An ioctl whose struct has the given fields; its size is filled in. */
#define CALL FIDFD_CALL

long plain(int fd, unsigned long cmd);
int must(long result);
long read_now(int fd, void *buf, size_t len); /* never blocks */
long wait_for(int fd, uint64_t threshold, int timeout_ms);
int readiness(int fd); /* what poll() for POLLIN says now */
void *map(int fd, size_t len, uint64_t offset);

/*
 * A fabric, and a domain on the device that has @addr, if the node has one.
 * @local says that it and its listeners have the local transport, and @railed that
 * they outlive their device.
 */
struct raw_node {
	int fabric;
	int domain;
	struct fidfd_addr addr;
	bool local;
	bool railed;
};

struct fidfd_addr ipv4_addr(const char *text);
int fabric_open(void);
long domain_open(int fabric, const struct fidfd_addr *addr);
void raw_node_open_as(struct raw_node *node, const char *ipv4, bool local);
/* Without the local transport; @rail is a second address, the same, or NULL. */
void raw_node_open_railed(struct raw_node *node, const char *ipv4,
			  const char *rail, unsigned int peer_timeout);

/* These have the local transport if the run uses it. */
void raw_node_open_at(struct raw_node *node, const char *ipv4);
void raw_node_open(struct raw_node *node);

struct event {
	struct fidfd_event head;
	uint8_t data[FIDFD_MAX_EVENT_DATA];
};

int eq_open(int fabric);
long eq_write(int eq, uint64_t context);
void eq_next(int eq, struct event *event); /* waits for it */
void eq_expect(int eq, uint32_t type, uint32_t error);

void cq_open(struct fidfd_cq_reader *cq, int domain, uint32_t entries);
uint32_t cq_tail(const struct fidfd_cq_reader *cq);
uint32_t cq_consume(struct fidfd_cq_reader *cq, struct fidfd_cqe *cqes,
		    uint32_t max);
struct fidfd_cqe raw_cq_next(struct fidfd_cq_reader *cq); /* waits for it */
void raw_cq_expect(struct fidfd_cq_reader *cq, uint64_t context, int error);
long long
cq_waiting(const struct fidfd_cq_reader *cq); /* in the ring and the backlog */

int cntr_open(int domain);
long cntr_update(int cntr, uint32_t op, uint64_t value);
long cntr_defer(int cntr, uint32_t op, uint64_t value, int trigger,
		uint64_t threshold, uint64_t context);
uint64_t cntr_value(int cntr);

int waitset_open(int fabric);
int pollset_open(int domain);
long set_add(int set, int member, uint64_t context);
long set_del(int set, int member);
long set_read(int set, struct fidfd_ready *ready, uint32_t count);

/* A thread in one blocking call. Starting returns once it is asleep. */
struct sleeper {
	long (*block)(struct sleeper *sleeper);
	int fd;
	uint64_t threshold;
	pthread_t thread;
	pid_t tid;
	long long switches;
	long result;
	bool done;
};

long block_in_wait(struct sleeper *sleeper);
long block_in_read(struct sleeper *sleeper);
long block_in_poll(struct sleeper *sleeper);
void sleeper_start(struct sleeper *sleeper, long (*block)(struct sleeper *),
		   int fd, uint64_t threshold);
bool sleeper_undisturbed(struct sleeper *sleeper); /* it has never run since */
long sleeper_join(struct sleeper *sleeper);

/* Address vectors and endpoints */

int av_open(int domain);
long av_io(int domain, unsigned long cmd, uint32_t av, uint32_t count,
	   struct fidfd_addr *addrs, int64_t *indices);

int ep_open_as(int domain, enum fidfd_ep_type type, uint32_t flags);
int ep_open(int domain); /* a connected one */
long ep_bind(int ep, int fd, uint32_t flags);
long ep_bind_av(int ep, uint32_t av);
long ep_set_name(int ep, struct fidfd_addr addr);
struct fidfd_addr ep_name(int ep);
uint32_t pep_flags(bool local);
int pep_listen(const struct raw_node *node, int eq, struct fidfd_addr *name);
long post(int ep, const struct fidfd_op *ops, uint32_t count);
long post_send(int ep, const void *buf, size_t len, uint64_t context);
long post_recv(int ep, void *buf, size_t len, uint64_t context);

/* Two connected endpoints. Only a CQ or counter that is given is bound. */
struct conn {
	int eq;
	int pep;
	int sender;
	int receiver;
};

void conn_open(struct conn *conn, const struct raw_node *node, int send_queue,
	       int recv_queue);
void conn_deliver(struct conn *conn, uint64_t context); /* an empty message */

#endif

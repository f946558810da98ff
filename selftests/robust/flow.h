/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Checked traffic on the bare uapi. A flow is one end of it: it sends, writes,
 * reads back and adds, and receives what the other end sends. Any wrong byte,
 * and any completion that is not due, ends the test.
 */
#ifndef FIDFD_TEST_FLOW_H
#define FIDFD_TEST_FLOW_H

#include "uapi/raw.h"

#define FLOW_SLOTS 4
#define FLOW_USUAL_LEN (128 * KiB)
#define FLOW_MAX_LEN (384 * KiB) /* enough to be spread over rails */
#define FLOW_KEY 1
/* With pinned regions, this one tells a peer the other's key and address. */
#define FLOW_DIRECTORY_KEY FIDFD_KEY_UNPINNED

enum flow_op {
	FLOW_SEND,
	FLOW_INJECT,
	FLOW_WRITE,
	FLOW_ADD,
	FLOW_READ,
	FLOW_LOOK_UP
};

struct flow_slot {
	uint64_t context; /* zero while the slot is free */
	enum flow_op op;
	uint32_t len;
	uint64_t number; /* of a receive; or the seed of a write's bytes */
	uint64_t adds;
	uint8_t *buf;
};

/**
 * struct flow - one endpoint, in a domain of its own
 * @node: its fabric and domain
 * @transport: what must carry its traffic, as is checked when it closes
 * @rdm: its type is not MSG
 * @eq: for @pep and @ep
 * @cq: for both directions
 * @pep: the listener, or -1
 * @ep: -1 until a listener has had its request
 * @av: for RDM
 * @name: where peers reach it
 * @memory: the region, and then the slots' buffers
 * @region: its own, as a peer names it
 * @peer_region: and the peer's; of length 0 until that has been looked up
 * @random: picks operations
 * @max_len: bytes in one of them
 * @goal: it starts operations by itself until @bytes has reached this
 * @may_fail: errors are noted in @error, and do not end the test
 * @stays: its peer may close in order, which cancels the receives that are left
 * @up: it may transmit
 * @linked: a connection has been asked for, and has not yet ended
 * @error: the first error, after which it starts nothing
 * @contexts: operations accepted
 * @sent: messages accepted
 * @posted: receives accepted
 * @received: of those, the ones that have succeeded
 * @done: operations that have succeeded
 * @failed: and that have not
 * @bytes: moved by its own transmits
 * @tx: transmits
 * @rx: receives
 */
struct flow {
	struct raw_node node;
	enum transport transport;
	bool rdm;
	int eq;
	int cq;
	int pep;
	int ep;
	uint32_t av;
	struct fidfd_addr name;
	uint8_t *memory;
	struct fidfd_rma_iov region;
	struct fidfd_rma_iov peer_region;
	uint64_t random;
	uint32_t max_len;
	uint64_t goal;
	bool may_fail;
	bool stays;
	bool up;
	bool linked;
	int error;
	uint64_t contexts;
	uint64_t sent;
	uint64_t posted;
	uint64_t received;
	uint64_t done;
	uint64_t failed;
	uint64_t bytes;
	struct flow_slot tx[FLOW_SLOTS];
	struct flow_slot rx[FLOW_SLOTS];
};

void flow_open(struct flow *flow, const char *ipv4, bool rdm, uint64_t seed);
void flow_open_on(struct flow *flow, const struct raw_node *node, bool rdm,
		  uint64_t seed); /* it then owns @node */
void flow_listen(struct flow *flow); /* for MSG; RDM always does */
void flow_connect(struct flow *flow, const struct fidfd_addr *peer);
void flow_start(struct flow *flow, enum flow_op op, uint32_t len);
bool flow_inject(struct flow *flow, uint32_t len); /* with no completion */
uint64_t flow_counter(const struct flow *flow,
		      int slot); /* of the peer's adds */
bool flow_busy(const struct flow *flow); /* a transmit is outstanding */

/* Waits up to @timeout_ms for any of the flows, and serves them all. */
void flows_step(struct flow *flows, int count, int timeout_ms);

#define FLOWS_UNTIL(flows, count, cond)                           \
	do {                                                      \
		for (int64_t start_ = now_ms(); !(cond);) {       \
			CHECK(now_ms() - start_ < patience_ms()); \
			flows_step(flows, count, 100);            \
		}                                                 \
	} while (0)

/* Starts nothing more, and sees every transmit end. */
void flows_settle(struct flow *flows, int count);

/* Sees every operation end, and closes all. */
void flow_close(struct flow *flow);

/* Two flows that face each other; they connect as they are stepped. */
void duo_open(struct flow duo[2], const char *ipv4, bool rdm, uint64_t seed);
void duo_connect(struct flow duo[2]);
void duo_exchange(struct flow duo[2], uint64_t bytes); /* more, each way */
void duo_close(struct flow duo[2]);

/* A process of another user, whose connections must not notice a test. */
void bystander_start(struct child *child);
void bystander_check(struct child *child); /* it is still served */
void bystander_stop(struct child *child);

#endif

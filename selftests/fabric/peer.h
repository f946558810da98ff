/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Peers that send ahead of the receives, leave, and are replaced. */
#ifndef FIDFD_TEST_PEER_H
#define FIDFD_TEST_PEER_H

#include "tagged.h"

#define INJECT_SIZE (4 * KiB)

#define MAX_UNEXPECTED "FI_FIDFD_MAX_UNEXPECTED"
#define MAX_UNEXPECTED_BYTES "FI_FIDFD_MAX_UNEXPECTED_BYTES"
#define MAX_INJECTED "FI_FIDFD_MAX_INJECTED"
#define LEAST_BYTES (64 * KiB) /* that either bound on bytes can be set to */

/* For the endpoints that are opened from now on. */
void set_bound(const char *variable, size_t value);

/* How long something may take that waits for no time-out. */
int prompt_ms(void);
void cq_await_promptly(struct fid_cq *cq); /* until it has an entry */

#define expect_promptly(cq) TRACED(cq_await_promptly(cq))

/* A message of INJECT_SIZE bytes, such as tagged_receive() expects. */
ssize_t tagged_inject(struct node *node, uint64_t tag);

/*
 * Calls @post with tags from 1 to @most, and returns how many were accepted.
 * It stops at one that stays refused: for long, if fewer than @least were.
 */
uint64_t post_until_refused(struct node *node,
			    ssize_t (*post)(struct node *node, uint64_t tag),
			    uint64_t least, uint64_t most);

/* The node had a channel, and its peers have stopped lingering. */
#define wait_until_alone(node) WAIT_UNTIL(!node_stat(node, "channels"))

/* Has a node that is not yet open use the port of @name. */
void node_take_port(struct node *node, const union name *name);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * For the suites about the local transport, which choose each node's transport
 * themselves. A near node has the local transport. A far one lacks it, so its
 * peers must use the device as they would for another machine.
 */
#ifndef FIDFD_TEST_NEAR_H
#define FIDFD_TEST_NEAR_H

#include "peer.h"
#include "region.h"

#define LOOPBACK "127.0.0.1"
#define LOOPBACK6 "::1"

/* For a fixture's set-up. These suites change links, users and cgroups. */
#define NEEDS_GUEST_DEVICE(type)                                     \
	do {                                                         \
		if (!in_guest() || !has_device())                    \
			SKIP(return, "needs a guest with a device"); \
		if ((type) == FI_EP_DGRAM && !device_has_ud())       \
			SKIP(return, "the device has no datagrams"); \
	} while (0)

/* As node_init(), with @host as the node's address. */
void near_init(struct node *node, enum fi_ep_type type, uint64_t caps,
	       const char *host);

/* Either takes the place of node_open(), which makes a near node. */
void open_far(struct node *node);
void open_without_device(struct node *node);

/* For a loopback name, which by default gets the domain without a device. */
void ask_for_device(struct node *node);

/* Listens or enables, whichever lets a peer reach the node. */
union name node_serve(struct node *node);

/* A name on @host that an endpoint of this type has just given up. */
union name unused_name(enum fi_ep_type type, const char *host);
union name name_on(const char *host, const union name *port_of);

/* Connects to the name, or sends it an empty message. Nothing is awaited. */
void contact_start(struct node *client, const union name *name);
/* The end of that; after it the client can send to the server. */
void contact_finish(struct node *client, struct node *server);
int contact_error(struct node *client); /* it must fail */

void check_transports(struct node *node, bool local, bool device);

/* What the node's endpoint has sent so far went by that transport alone. */
#define expect_near(node) TRACED(check_transports(node, true, false))
#define expect_far(node) TRACED(check_transports(node, false, true))
#define expect_near_and_far(node) TRACED(check_transports(node, true, true))

/* Checked messages each way, up to a large one where the type allows. */
void exchange_both_ways(struct node *a, struct node *b);

#define expect_exchange(a, b) TRACED(exchange_both_ways(a, b))

/* The ends of a stream over which two children can call node_join(). */
void sibling_link(struct child *server, struct child *client);

/* Adds 1 to the word at offset 0 of the peer's region, FETCH_WINDOW times. */
#define FETCH_WINDOW 16

struct fetched {
	uint64_t count;
	uint64_t sum; /* of the old values */
};

void fetch_add_window(struct node *node, struct fetched *fetched);

/* No addition to a word that began at 0 was lost or saw another's value. */
void check_fetched(const struct fetched *all, uint64_t word);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Copies of the test program that run on other versions of the library or the
 * module. Node A has today's module, and node B that of the release in
 * FIDFD_TEST_RELEASE.
 */
#ifndef FIDFD_TEST_PEER_H
#define FIDFD_TEST_PEER_H

#include "fabric/node.h"

struct versions {
	bool released_library;
	bool released_module;
};

/* Each listens for tests, and lasts until the calling process exits. */
void peers_start(void);

/* Connects @link to a new process of the peer that has these versions. */
void peer_connect(struct child *link, struct versions versions);

/* What peers_start() runs: calls @serve in a new process for each test. */
int peer_main(const char *port, void (*serve)(struct child *link));

/* The open @node is served by just that library file and that module. */
void expect_versions(struct node *node, struct versions versions);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The doctor's checks: of the module (kernel.c), and through libfabric. */
#ifndef FIDFD_DOCTOR_H
#define FIDFD_DOCTOR_H

#include <netdb.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "fidfd.h"

/* What earlier checks have found out for later ones. */
struct host {
	int fabric;
	struct fidfd_query query;
	char address[NI_MAXHOST];
};

enum result {
	PASSED,
	WARNED,
	FAILED,
	SKIPPED
};

struct diagnosis {
	enum result result;
	char *finding;
	const char *cure;
};

#define PASS(...) ((struct diagnosis){ PASSED, format(__VA_ARGS__), NULL })
#define WARN(cure, ...) \
	((struct diagnosis){ WARNED, format(__VA_ARGS__), cure })
#define FAIL(cure, ...) \
	((struct diagnosis){ FAILED, format(__VA_ARGS__), cure })

/* kernel.c */
struct diagnosis check_stack(struct host *host);
struct diagnosis check_module(struct host *host);
struct diagnosis check_node(struct host *host);
struct diagnosis check_link(struct host *host);
struct diagnosis check_address(struct host *host);
struct diagnosis check_versions(struct host *host);

/*
 * libfabric is loaded only here, so that the other commands start at once and
 * this one can say that it is missing.
 */
struct libfabric {
	typeof(fi_version) *version;
	typeof(fi_getinfo) *getinfo;
	typeof(fi_dupinfo) *dupinfo;
	typeof(fi_fabric) *fabric;
	typeof(fi_strerror) *strerror;
};

extern struct libfabric libfabric;

/* provider.c */
struct diagnosis check_provider(struct host *host);

/* transfer.c */
struct diagnosis check_loopback(struct host *host);
struct diagnosis check_peer(struct host *host);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The doctor's checks: of the module, of the network, and through libfabric. */
#ifndef FIDFD_DOCTOR_H
#define FIDFD_DOCTOR_H

#include <netdb.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "fidfd.h"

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

/* What earlier checks have found out for later ones. */
struct host {
	int fabric;
	struct fidfd_query query;
	const char *no_local; /* why the local transport is off, or NULL */
	bool one_node; /* FI_FIDFD_ONE_NODE */
	struct diagnosis no_device; /* the link's warning, if it has no device */
	char loopback[NI_MAXHOST]; /* "" if lo is down */
	char address[NI_MAXHOST]; /* of @device; "" if none can be used */
	char device[FIDFD_NAME_LEN];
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
struct diagnosis check_versions(struct host *host);
char *read_line(const char *path); /* the first, or "" */

/* management.c */
bool management_qp_has_failed(uint32_t device);
const char *link_of_port(uint32_t device, uint32_t port);

/* An active port of an RDMA device, and its first address. */
struct rail {
	char device[FIDFD_NAME_LEN];
	unsigned int index; /* of the device */
	unsigned int port;
	const char *link;
	char address[NI_MAXHOST];
	const char *subnet;
};

/* network.c */
size_t list_rails(const struct host *host, struct rail **rails);
struct diagnosis check_link(struct host *host);
struct diagnosis check_address(struct host *host);
bool is_device_address(const struct host *host, const struct sockaddr *sa);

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
bool load_libfabric(void);
char *find_provider(const char *dirs);
bool variable_is(const char *name, bool value);
struct diagnosis check_provider(struct host *host);

/* transfer.c */
struct diagnosis check_loopback(struct host *host);
struct diagnosis check_peer(struct host *host);

#endif

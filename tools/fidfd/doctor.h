/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The doctor's checks: of the module (kernel.c), and through libfabric. */
#ifndef FIDFD_DOCTOR_H
#define FIDFD_DOCTOR_H

#include <netdb.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "fidfd.h"

/* What earlier checks have found out for later ones. */
struct patient {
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

struct verdict {
	enum result result;
	char *finding;
	const char *cure;
};

#define PASS(...) ((struct verdict){ PASSED, format(__VA_ARGS__), NULL })
#define WARN(cure, ...) ((struct verdict){ WARNED, format(__VA_ARGS__), cure })
#define FAIL(cure, ...) ((struct verdict){ FAILED, format(__VA_ARGS__), cure })

/* kernel.c */
struct verdict check_stack(struct patient *patient);
struct verdict check_module(struct patient *patient);
struct verdict check_node(struct patient *patient);
struct verdict check_link(struct patient *patient);
struct verdict check_address(struct patient *patient);
struct verdict check_versions(struct patient *patient);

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
struct verdict check_provider(struct patient *patient);

/* transfer.c */
struct verdict check_loopback(struct patient *patient);
struct verdict check_peer(struct patient *patient);

#endif

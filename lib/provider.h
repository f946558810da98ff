/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What every file of the provider needs: logging, errors, and the calls of
 * <rdma/fidfd_raw.h> with libfabric's errnos.
 */
#ifndef FIDFD_PROVIDER_H
#define FIDFD_PROVIDER_H

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <rdma/fi_ext_fidfd.h>
#include <rdma/fidfd_raw.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include "cancel.h"
#include "compat.h"

#define FIDFD_NAME "fidfd"
#define FIDFD_LARGEST_MTU 4096

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define load_relaxed(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_relaxed(p, value) __atomic_store_n(p, value, __ATOMIC_RELAXED)
#define store_release(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)

#define fidfd_log(level, subsys, ...)                                \
	do {                                                         \
		fidfd_no_cancel();                                   \
		FI_LOG(&fidfd_provider, level, subsys, __VA_ARGS__); \
	} while (0)
#define fidfd_warn(...) fidfd_log(FI_LOG_WARN, __VA_ARGS__)
/* Says why a hint or an address is declined. */
#define fidfd_explain(...) fidfd_log(FI_LOG_INFO, FI_LOG_CORE, __VA_ARGS__)

/* For the log: why fidfd_params.local is false, and what that rules out. */
#define FIDFD_LOCAL_OFF \
	"the local transport is off (FI_FIDFD_LOCAL=0, or the module is too old)"
#define FIDFD_NO_LOOPBACK                                           \
	"the source %s is a loopback address, but " FIDFD_LOCAL_OFF \
	": turn it on, or name an address of an RDMA device\n"

/* Fills a slot of an ops table, which libfabric calls without looking. */
#define FIDFD_NOSYS ((void *)fidfd_nosys)

struct fidfd_auth_key {
	size_t len;
	uint8_t bytes[FIDFD_MAX_AUTH_KEY];
};

/* A variable that sets an option of each reliable endpoint. */
struct fidfd_bound {
	const char *name; /* NULL unless it is set */
	size_t value;
};

/* They are for the options from FIDFD_OPT_MAX_UNEXPECTED on, in order. */
#define FIDFD_BOUNDS 3

/* A prov_errno: this plus an enum fidfd_denial is an EACCES with its reason. */
#define FIDFD_PROV_DENIED 4096

/* What MSG endpoints speak. */
enum fidfd_protocol {
	FIDFD_PROTOCOL_NATIVE,
	FIDFD_PROTOCOL_VERBS,
	FIDFD_PROTOCOL_BOTH, /* native, but listeners take verbs peers too */
};

/* The FI_FIDFD_* variables. */
struct fidfd_params {
	size_t max_channels; /* 0 leaves the module's default */
	size_t cache_entries;
	size_t cache_bytes;
	int tos; /* negative leaves the site's default */
	int strict_size;
	int strict_rma;
	int local; /* false also if the module has no local transport */
	bool one_node; /* from @one_node_name */
	bool one_node_if_no_device; /* likewise */
	bool several_nodes; /* likewise: a launcher says so */
	char *peer_timeout; /* text, since libfabric would read "1m" as 1 */
	char *eager_limit; /* likewise */
	char *rails; /* NULL leaves the site's default */
	char *one_node_name;
	char *rma_name;
	char *protocol_name;
	bool hardware_rma; /* from @rma_name */
	enum fidfd_protocol protocol; /* from @protocol_name */
	struct fidfd_bound bounds[FIDFD_BOUNDS];
	struct fidfd_auth_key auth_key; /* where the program sets none */
};

extern struct fi_provider fidfd_provider;
/* Incremented in the child of each fork(), to recognize inherited objects. */
#pragma GCC visibility push(hidden)
extern unsigned int fidfd_fork_generation;
#pragma GCC visibility pop

int fidfd_params_read_early(struct fidfd_params *params,
			    const struct fidfd_query *query);
int fidfd_params_read(struct fidfd_params *params,
		      const struct fidfd_query *query);
ssize_t fidfd_nosys(void);
int fidfd_module_open(struct fidfd_query *query);

int fidfd_pep_register_atfork(void);
int fidfd_errno(int err);
int fidfd_hw_export(struct fidfd_hw_error hw, struct fi_fidfd_hw_error *data);
const char *fidfd_strerror(int prov_errno, const void *err_data, char *buf,
			   size_t len);
void fidfd_err_data(uint32_t api_version, void **err_data, size_t *size,
		    void *data, size_t len);

int fidfd_getinfo(uint32_t version, const char *node, const char *service,
		  uint64_t flags, const struct fi_info *hints,
		  struct fi_info **info);
int fidfd_fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **fid,
		      void *context);

/* fidfd_ioctl(), with a libfabric errno. */
static inline int fidfd_call(int fd, unsigned long request, void *arg)
{
	int ret = fidfd_ioctl(fd, request, arg);

	return ret >= 0 ? ret : fidfd_errno(ret);
}

/* FIDFD_CALL(), with a libfabric errno. */
#define fidfd_cmd(fd, request, type, ...) \
	fidfd_call(fd, request, &FIDFD_ARG(type, __VA_ARGS__))

/* @to if @flags has @from: the uapi's bits are not libfabric's. */
static inline uint64_t fidfd_flag(uint64_t flags, uint64_t from, uint64_t to)
{
	return flags & from ? to : 0;
}

/* The connection data that our own protocol carries with this module. */
static inline size_t fidfd_max_cm_data(const struct fidfd_query *query)
{
	return query->out_features & FIDFD_FEAT_LONG_CM_DATA ?
		       FIDFD_MAX_LONG_CM_DATA :
		       FIDFD_MAX_CM_DATA;
}

static inline void fidfd_iov_import(struct fidfd_iov *to,
				    const struct iovec *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		to[i].addr = (uintptr_t)from[i].iov_base;
		to[i].len = from[i].iov_len;
	}
}

static inline void *fidfd_pointer(uint64_t value)
{
	return (void *)(uintptr_t)value;
}

#endif

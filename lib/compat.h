/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One binary serves libfabric 1.17 to 2.6, and builds on the headers of either.
 * These values are in the ABI, but missing or deprecated at one end.
 */
#ifndef FIDFD_COMPAT_H
#define FIDFD_COMPAT_H

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

#define FIDFD_NEWEST_API FI_VERSION(2, 6)

#define COMPAT_MR_BASIC (1 << 0)
#define COMPAT_MR_SCALABLE (1 << 1)
#define COMPAT_REG_MR (1ULL << 59)
#define COMPAT_ORDER_STRICT 0x1ffULL
#define COMPAT_SOCKADDR_IP 17

enum {
	COMPAT_OPT_MAX_MSG_SIZE = 12,
	COMPAT_OPT_MAX_TAGGED_SIZE,
	COMPAT_OPT_MAX_RMA_SIZE,
	COMPAT_OPT_MAX_ATOMIC_SIZE,
	COMPAT_OPT_INJECT_MSG_SIZE,
	COMPAT_OPT_INJECT_TAGGED_SIZE,
	COMPAT_OPT_INJECT_RMA_SIZE,
	COMPAT_OPT_INJECT_ATOMIC_SIZE,
};

/* From API 1.20 on, a CQ error entry ends with the source's address. */
static inline fi_addr_t *compat_cq_err_src_addr(struct fi_cq_err_entry *entry)
{
	return (fi_addr_t *)(&entry->err_data_size + 1);
}

/* What libfabric keeps in fi_provider.context. */
struct compat_provider_context {
	int type;
	_Bool disable_logging;
	_Bool disable_layering;
};

#endif

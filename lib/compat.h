/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * One binary serves libfabric 1.17 and 2.x, and builds on the headers of either.
 * These values are in the ABI, but missing or deprecated at one end.
 */
#ifndef FIDFD_COMPAT_H
#define FIDFD_COMPAT_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_eq.h>

/*
 * A minor version only adds: fields at the end of structs, calls at the end of tables
 * that have a size, and bits that we refuse since we do not know them.
 */
#define FIDFD_NEWEST_API FI_VERSION(2, 0xffff)

#define COMPAT_MR_BASIC (1 << 0)
#define COMPAT_MR_SCALABLE (1 << 1)
#define COMPAT_REG_MR (1ULL << 59)
#define COMPAT_PRIORITY (1ULL << 22)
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

/* What follows fi_domain_attr.tclass: one field from API 1.20, and one from 2.0. */
struct compat_domain_tail {
	uint32_t tclass;
	size_t max_ep_auth_key;
	uint32_t max_group_id;
};

/* struct fi_ops_av as of API 1.20. */
struct compat_ops_av {
	size_t size;

	typeof(((struct fi_ops_av *)0)->insert) insert;
	typeof(((struct fi_ops_av *)0)->insertsvc) insertsvc;
	typeof(((struct fi_ops_av *)0)->insertsym) insertsym;
	typeof(((struct fi_ops_av *)0)->remove) remove;
	typeof(((struct fi_ops_av *)0)->lookup) lookup;
	typeof(((struct fi_ops_av *)0)->straddr) straddr;
	void *av_set;
	void *insert_auth_key;
	void *lookup_auth_key;
	int (*set_user_id)(struct fid_av *av, fi_addr_t fi_addr,
			   fi_addr_t user_id, uint64_t flags);
};

/* What libfabric keeps in fi_provider.context. */
struct compat_provider_context {
	int type;
	_Bool disable_logging;
	_Bool disable_layering;
};

#endif

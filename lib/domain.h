/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A domain, and the calls behind its ops tables: see domain.c. */
#ifndef FIDFD_DOMAIN_H
#define FIDFD_DOMAIN_H

#include <rdma/fi_atomic.h>

#include "device.h"
#include "object.h"

struct fidfd_domain {
	struct fidfd_object obj;
	struct fidfd_fabric *fabric;
	struct fidfd_device_find device;
	struct fidfd_addr addr; /* its info's source, or a wildcard */
	int family; /* of inserted addresses; AF_UNSPEC for either */
	int mr_mode;
	bool pins; /* it pins the regions that it can */
	bool must_pin; /* its peers speak the verbs protocol, and know no others */
	enum fi_av_type av_type;
	uint32_t tclass;
	struct fidfd_auth_key auth_key;
	struct fidfd_object *eq;
	bool async_mr;
};

static inline struct fidfd_domain *to_domain(void *fid)
{
	return fid;
}

int fidfd_domain_open(struct fid_fabric *fabric, struct fi_info *info,
		      struct fid_domain **fid, void *context);
bool fidfd_domain_has_device(const struct fidfd_domain *domain);
int fidfd_domain_own_addr(struct fidfd_domain *domain, struct fidfd_addr *addr);
int fidfd_domain_this_node(struct fidfd_domain *domain,
			   struct fidfd_addr *dest);
int fidfd_auth_key_set(struct fidfd_auth_key *key, const uint8_t *bytes,
		       size_t len);

int fidfd_av_open(struct fid_domain *domain, struct fi_av_attr *attr,
		  struct fid_av **fid, void *context);
uint32_t fidfd_av_handle(struct fidfd_object *av);

extern struct fi_ops_mr fidfd_mr_ops;

int fidfd_atomic_query(struct fid_domain *domain, enum fi_datatype datatype,
		       enum fi_op op, struct fi_atomic_attr *attr,
		       uint64_t flags);
int fidfd_work_control(struct fidfd_domain *domain, int command, void *arg);

#endif

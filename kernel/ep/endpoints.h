/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the endpoints offer to the rest of the module. */
#ifndef FIDFD_EP_ENDPOINTS_H
#define FIDFD_EP_ENDPOINTS_H

#include "core/fidfd.h"

/* Handlers for the fabric's and the domain's ioctls */
long fidfd_pep_create(struct fidfd_obj *fabric, void *arg);
long fidfd_ep_create(struct fidfd_obj *domain, void *arg);

void fidfd_totals_show(struct fidfd_domain *domain, struct fidfd_report *r);

int fidfd_endpoints_init(void);
void fidfd_endpoints_exit(void);

#endif

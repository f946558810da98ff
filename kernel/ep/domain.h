/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What ep/domain.c, the domain's fd, provides to the fabric's. */
#ifndef FIDFD_EP_DOMAIN_H
#define FIDFD_EP_DOMAIN_H

#include "core/domain.h"

long fidfd_domain_create(struct fidfd_obj *fabric, void *arg);

#endif

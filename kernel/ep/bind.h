/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an endpoint is bound to. */
#ifndef FIDFD_EP_BIND_H
#define FIDFD_EP_BIND_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_ep;
struct fidfd_obj;

long fidfd_ep_bind(struct fidfd_obj *obj, void *arg);
void fidfd_ep_unbind(struct fidfd_ep *ep);

#endif

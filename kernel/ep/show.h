/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What an endpoint tells fdinfo and netlink, and its domain's totals. */
#ifndef FIDFD_EP_SHOW_H
#define FIDFD_EP_SHOW_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_domain;
struct fidfd_ep;
struct fidfd_obj;
struct fidfd_report;

void fidfd_totals_join(struct fidfd_ep *ep);
void fidfd_totals_leave(struct fidfd_ep *ep);
void fidfd_totals_show(struct fidfd_domain *domain, struct fidfd_report *r);
void fidfd_ep_show_bounds(struct fidfd_ep *ep, struct fidfd_report *r);
void fidfd_ep_show(struct fidfd_obj *obj, struct fidfd_report *r);
void fidfd_ep_show_peers(struct fidfd_obj *obj, struct fidfd_report *r);

#endif

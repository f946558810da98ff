/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Events for tracers and netlink subscribers (diag/events.c). Any layer may
 * report one.
 */
#ifndef FIDFD_DIAG_EVENTS_H
#define FIDFD_DIAG_EVENTS_H

#include <linux/fidfd_netlink.h>

#include "core/object.h"

struct genl_family;
struct genl_info;
struct net;
struct sk_buff;

void fidfd_conn_event(struct fidfd_obj *ep, enum fidfd_nl_event event,
		      const struct fidfd_addr *peer,
		      enum fidfd_nl_transport transport, int err,
		      struct fidfd_hw_error hw);
void fidfd_path_event(struct fidfd_obj *ep, enum fidfd_nl_event event,
		      const struct fidfd_addr *peer,
		      const struct fidfd_path_report *path, int err,
		      struct fidfd_hw_error hw);
void fidfd_datagram_hw_event(struct fidfd_obj *ep,
			     const struct fidfd_addr *peer,
			     struct fidfd_hw_error hw);
void fidfd_device_hw_event(u32 index, struct fidfd_hw_error hw,
			   bool (*visible)(struct net *net, u32 index));
void fidfd_error_event(struct fidfd_obj *ep, const struct fidfd_cqe *cqe);
enum fidfd_opcode fidfd_cqe_opcode(const struct fidfd_cqe *cqe);

/* For diag/netlink.c */
int fidfd_subscribe(struct sk_buff *skb, struct genl_info *info);
int fidfd_events_init(const struct genl_family *family);
void fidfd_events_exit(void);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the files of the netlink family share. */
#ifndef FIDFD_DIAG_INTERNAL_H
#define FIDFD_DIAG_INTERNAL_H

#include <net/genetlink.h>

#include "core/fidfd.h"
#include "diag/report.h"

/**
 * struct fidfd_viewer - who asks, and for what
 * @net: the socket's namespace
 * @cred: its opener's
 * @pid_ns: in which it numbers processes
 * @admin: it may see other users' objects
 * @pid: only this process, or 0
 * @device: only this device, or -1
 */
struct fidfd_viewer {
	struct net *net;
	const struct cred *cred;
	struct pid_namespace *pid_ns;
	bool admin;
	pid_t pid;
	s64 device;
};

extern struct genl_family fidfd_family;

/* viewer.c. What a viewer points to lasts only for the call that made it. */
int fidfd_viewer_init(struct fidfd_viewer *viewer, struct sk_buff *request,
		      struct nlattr **attrs);
bool fidfd_viewer_sees(const struct fidfd_viewer *viewer,
		       const struct fidfd_obj *obj);
void fidfd_show_identity(struct fidfd_report *r, const struct fidfd_obj *obj);
struct fidfd_obj *fidfd_id_next(const struct fidfd_viewer *viewer,
				unsigned long *id);

/* report.c. Ending is false if the message did not fit, and is taken back. */
void fidfd_message_begin(struct fidfd_report *r, enum fidfd_nl_kind kind);
bool fidfd_message_end(struct fidfd_report *r);

/* events.c */
int fidfd_subscribe(struct sk_buff *skb, struct genl_info *info);
int fidfd_events_init(void);
void fidfd_events_exit(void);

#endif

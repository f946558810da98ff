/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The reader of a netlink dump or subscription (diag/viewer.c). */
#ifndef FIDFD_DIAG_VIEWER_H
#define FIDFD_DIAG_VIEWER_H

#include <net/netlink.h>

#include "core/object.h"

/**
 * struct fidfd_viewer - a netlink client, and the objects that it asks for
 * @net: the socket's namespace
 * @cred: the credentials of the socket's opener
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

int fidfd_viewer_init(struct fidfd_viewer *viewer, struct sk_buff *request,
		      struct nlattr **attrs);
bool fidfd_viewer_sees(const struct fidfd_viewer *viewer,
		       const struct fidfd_obj *obj);
bool fidfd_viewer_wants_device(const struct fidfd_viewer *viewer, u32 index);

#endif

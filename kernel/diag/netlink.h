/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The generic netlink family (diag/netlink.c). */
#ifndef FIDFD_DIAG_NETLINK_H
#define FIDFD_DIAG_NETLINK_H

int fidfd_netlink_init(void);
void fidfd_netlink_exit(void);

#endif

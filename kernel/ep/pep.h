/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Passive endpoints. */
#ifndef FIDFD_EP_PEP_H
#define FIDFD_EP_PEP_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_obj;
struct fidfd_path;
struct net;

long fidfd_pep_create(struct fidfd_obj *fabric, void *arg);
int fidfd_pep_take_name(int fd, const struct net *net, struct fidfd_addr *addr);
struct fidfd_path *fidfd_pep_take_request(int fd, const struct net *net, u64 id,
					  bool verbs, int *tos);

#endif

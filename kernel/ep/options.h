/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An endpoint's options. */
#ifndef FIDFD_EP_OPTIONS_H
#define FIDFD_EP_OPTIONS_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_obj;

long fidfd_ep_setopt(struct fidfd_obj *obj, void *arg);
long fidfd_ep_getopt(struct fidfd_obj *obj, void *arg);

#endif

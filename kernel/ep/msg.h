/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ioctls that only connected endpoints serve. */
#ifndef FIDFD_EP_MSG_H
#define FIDFD_EP_MSG_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_obj;

long fidfd_msg_connect(struct fidfd_obj *obj, void *arg);
long fidfd_msg_accept(struct fidfd_obj *obj, void *arg);
long fidfd_msg_shutdown(struct fidfd_obj *obj, void *arg);

#endif

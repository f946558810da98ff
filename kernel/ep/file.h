/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* An endpoint's fd: creating it, and its file operations. */
#ifndef FIDFD_EP_FILE_H
#define FIDFD_EP_FILE_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_obj;

long fidfd_ep_create(struct fidfd_obj *domain, void *arg);

#endif

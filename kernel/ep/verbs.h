/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The ioctl that endpoints of the verbs protocol serve in their own way. */
#ifndef FIDFD_EP_VERBS_H
#define FIDFD_EP_VERBS_H

struct fidfd_obj;

long fidfd_verbs_ep_post(struct fidfd_obj *obj, void *arg);

#endif

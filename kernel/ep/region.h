/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A domain's ioctls for regions. */
#ifndef FIDFD_EP_REGION_H
#define FIDFD_EP_REGION_H

struct fidfd_obj;

long fidfd_mr_create(struct fidfd_obj *obj, void *arg);
long fidfd_mr_pin(struct fidfd_obj *obj, void *arg);
long fidfd_mr_bind(struct fidfd_obj *obj, void *arg);
long fidfd_mr_close(struct fidfd_obj *obj, void *arg);

#endif

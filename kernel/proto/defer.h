/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Operations that wait for a counter. */
#ifndef FIDFD_PROTO_DEFER_H
#define FIDFD_PROTO_DEFER_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_cntr;
struct fidfd_deferrals;
struct fidfd_proto;
struct fidfd_req;

struct fidfd_deferral;
struct fidfd_deferral *
fidfd_deferral_create(struct fidfd_proto *proto, const struct fidfd_op *op,
		      const struct fidfd_op_extra *extra);
void fidfd_deferral_destroy(struct fidfd_deferral *d);
int fidfd_deferral_arm(struct fidfd_deferral *d, struct fidfd_req *req,
		       const struct fidfd_addr *addr, u16 ctx);
struct fidfd_cntr *fidfd_deferral_hold(struct fidfd_deferral *d);
void fidfd_deferrals_init(struct fidfd_deferrals *deferrals);
bool fidfd_deferrals_cancel(struct fidfd_proto *proto, u64 context);
void fidfd_deferrals_flush(struct fidfd_proto *proto, int err);

#endif

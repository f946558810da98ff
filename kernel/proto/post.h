/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Posting and cancelling operations. */
#ifndef FIDFD_PROTO_POST_H
#define FIDFD_PROTO_POST_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_proto;

long fidfd_post_batch(struct fidfd_proto *proto, const struct fidfd_post *cmd);
int fidfd_post_cancel(struct fidfd_proto *proto, u64 context);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Posting and cancelling operations. */
#ifndef FIDFD_PROTO_POST_H
#define FIDFD_PROTO_POST_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_proto;
struct fidfd_ubuf;

int fidfd_ubuf_from_op(struct fidfd_ubuf *ubuf, const struct fidfd_op *op);
int fidfd_ubuf_copy_in(void *to, const struct fidfd_ubuf *ubuf);
long fidfd_post_batch(struct fidfd_proto *proto, const struct fidfd_post *cmd);
int fidfd_post_cancel(struct fidfd_proto *proto, u64 context);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Which medium messages and writes are sent without being asked for. */
#ifndef FIDFD_PROTO_PUSH_H
#define FIDFD_PROTO_PUSH_H

#include <linux/fidfd.h>
#include <linux/types.h>

struct fidfd_peer;
struct fidfd_rts;
struct fidfd_tx;

enum fidfd_push_choice {
	FIDFD_PUSH_NO,
	FIDFD_PUSH_LATER, /* no, but the next could be if the peer had more buffers */
	FIDFD_PUSH_WAIT, /* ask again after the next frame from the peer */
	FIDFD_PUSH_YES,
};

static inline bool fidfd_eager_limit_is_valid(u32 limit)
{
	return !limit || (limit >= FIDFD_MIN_EAGER_LIMIT &&
			  limit <= FIDFD_MAX_EAGER_LIMIT);
}

int fidfd_push_init(void);
enum fidfd_push_choice fidfd_push_choose(struct fidfd_tx *tx);
void fidfd_push_begin(struct fidfd_tx *tx, struct fidfd_rts *rts);
void fidfd_push_end(struct fidfd_peer *peer);

#endif

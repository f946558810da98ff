/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Letting small posts to one peer share frames. */
#ifndef FIDFD_PROTO_AUTOCORK_H
#define FIDFD_PROTO_AUTOCORK_H

#include "proto/proto.h"

/*
 * Takes the progress lock for a post. If this may be the first to be corked,
 * earlier completions are handled first: afterwards they would flush its frame.
 */
static inline void fidfd_autocork_lock(struct fidfd_proto *proto)
{
	struct fidfd_progress *progress = proto->conns.progress;

	fidfd_progress_lock(progress);
	if (unlikely(!list_empty(&progress->ready)) &&
	    proto->tx.autocork.posts >= proto->tx.autocork.free &&
	    !READ_ONCE(progress->corked))
		fidfd_progress_catch_up(progress);
}

void fidfd_autocork_xmit(struct fidfd_peer *peer, u8 opcode, u64 size);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What arrive.c needs of target.c. */
#ifndef FIDFD_TARGET_H
#define FIDFD_TARGET_H

#include "endpoints/recv.h"

static inline bool fidfd_in_is_message(const struct fidfd_in *in)
{
	return in->hdr.type == FIDFD_REC_SEND;
}

static inline bool fidfd_in_is_eager(const struct fidfd_in *in)
{
	return in->hdr.flags & FIDFD_REC_F_EAGER;
}

static inline bool fidfd_in_writes(const struct fidfd_header *hdr)
{
	return hdr->type != FIDFD_REC_READ &&
	       (hdr->type != FIDFD_REC_FETCH ||
		hdr->atomic_op != FIDFD_ATOMIC_READ);
}

static inline bool fidfd_in_reads(const struct fidfd_header *hdr)
{
	return hdr->type == FIDFD_REC_READ || hdr->type == FIDFD_REC_FETCH;
}

static inline bool fidfd_gate_open(const struct fidfd_conn *conn,
				   const struct fidfd_header *hdr)
{
	return !conn->active || !(hdr->flags & FIDFD_REC_F_ORDERED);
}

void fidfd_gate_run(struct fidfd_conn *conn);
void fidfd_in_admit(struct fidfd_in *in);
int fidfd_in_step(struct fidfd_task *task);
void fidfd_in_abort(struct fidfd_in *in, int err, bool keep);
void fidfd_in_orphan(struct fidfd_in *in, int err);
void fidfd_in_arrived(struct fidfd_in *in);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Moving the chunks that an initiator has exported. */
#ifndef FIDFD_PROTO_IMPORT_H
#define FIDFD_PROTO_IMPORT_H

#include "proto/rx_op.h"

void fidfd_import_begin(struct fidfd_rx_op *rxop, const struct fidfd_rts *rts);
int fidfd_import_recv_chunk(struct fidfd_rx_op *rxop,
			    const struct fidfd_rec *rec, u32 len);
bool fidfd_import_next(struct fidfd_rx_op *rxop);
int fidfd_import_transfer(struct fidfd_rx_op *rxop);
int fidfd_import_retire(struct fidfd_rx_op *rxop);
bool fidfd_import_ends_in_order(struct fidfd_rx_op *rxop);
void fidfd_import_invalidate(struct fidfd_rx_op *rxop);

/* Forgets the run. READs and WRITEs that are posted are not affected. */
static inline void fidfd_import_end(struct fidfd_rx_op *rxop)
{
	if (unlikely(rxop->chunks.queue))
		kfree(rxop->chunks.queue);
	rxop->chunks = (struct fidfd_rx_chunks){};
	if (!rxop->rts.copy)
		rxop->rts.len = 0;
}

/* Forgets those too, since their paths have gone. True if there were any. */
static inline bool fidfd_import_forget(struct fidfd_rx_op *rxop)
{
	fidfd_import_end(rxop);
	rxop->moving = 0;
	return fidfd_xfer_forget_mrs(&rxop->xfer);
}

#endif

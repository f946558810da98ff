/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* The chunks that an initiator lets its target move. */
#ifndef FIDFD_PROTO_EXPORT_H
#define FIDFD_PROTO_EXPORT_H

#include <linux/types.h>

struct fidfd_rts;
struct fidfd_tx;

int fidfd_export_begin(struct fidfd_tx *tx, u64 offset, u64 want, bool asked,
		       struct fidfd_rts *rts);
int fidfd_export_ahead(struct fidfd_tx *tx);
void fidfd_export_moved(struct fidfd_tx *tx, u64 offset);
bool fidfd_export_release(struct fidfd_tx *tx, bool all);

#endif

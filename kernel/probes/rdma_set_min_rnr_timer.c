// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A connection's RNR delay can be chosen. */
#include <rdma/rdma_cm.h>

static void __maybe_unused probe(struct rdma_cm_id *id)
{
	rdma_set_min_rnr_timer(id, 0);
}

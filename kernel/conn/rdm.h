/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Paths on demand, for RDM endpoints and the contexts of scalable ones. */
#ifndef FIDFD_CONN_RDM_H
#define FIDFD_CONN_RDM_H

#include "conn/conn.h"

extern const struct fidfd_cm_ops fidfd_rdm_cm_ops;

void fidfd_rdm_run(struct fidfd_conns *conns);
void fidfd_rdm_tick(struct fidfd_conns *conns);

#endif

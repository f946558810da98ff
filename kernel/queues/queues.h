/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The queues that endpoints bind to and post on: EQs, CQs, counters, and
 * triggers on counters. They know nothing of endpoints or transports.
 */
#ifndef FIDFD_QUEUES_QUEUES_H
#define FIDFD_QUEUES_QUEUES_H

#include "queues/cntr.h"
#include "queues/cq.h"
#include "queues/eq.h"
#include "queues/trigger.h"

/* The header of an EQ, a CQ or a counter, which is the first field of each. */
#define fidfd_queue_obj(queue) ((struct fidfd_obj *)(queue))

#endif

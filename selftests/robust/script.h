/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Makes up the rogue's records. It follows the operations in both directions,
 * so that what it says is unlikely but lawful until the caller mutates it.
 */
#ifndef FIDFD_TEST_SCRIPT_H
#define FIDFD_TEST_SCRIPT_H

#include "rogue.h"

#define SCRIPT_MAX_LEN (64 * KiB + 1)

/* The module's regions, each as long as this. */
#define SCRIPT_REGION (128 * KiB)
enum {
	SCRIPT_OPEN_KEY = 2,
	SCRIPT_READ_ONLY_KEY
};

void script_reset(uint16_t features, bool rdm); /* for a new connection */
void script_heard(struct rogue *rogue, const struct fidfd_rec *rec);
void script_add(struct rogue *rogue,
		struct frame *frame); /* a record, or none */

#endif

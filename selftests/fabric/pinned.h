/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Lets the RMA suites run with pinned regions. They choose keys and name bytes by
 * offset, whereas the provider then gives the keys and wants addresses.
 */
#ifndef FIDFD_TEST_PINNED_H
#define FIDFD_TEST_PINNED_H

#include "node.h"

#define PINNED_MODES (FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR)

void pinned_note_region(const struct node *owner, uint64_t chosen_key,
			struct fid_mr *mr, void *buf);
/* Turns a chosen key of another node's, and an offset, into the real ones. */
void pinned_translate(const struct node *from, uint64_t *addr, uint64_t *key);
/* From now on, the calls of fi_rma(3) on the node's endpoint do that. */
void pinned_wrap_ep(struct node *node);

#endif

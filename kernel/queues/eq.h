/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Event queues (queues/eq.c). */
#ifndef FIDFD_QUEUES_EQ_H
#define FIDFD_QUEUES_EQ_H

#include "core/object.h"

struct fidfd_eq;

/**
 * struct fidfd_eq_entry - an event, allocated early so that posting cannot fail
 * @node: in the EQ
 * @owner: the poster, for fidfd_eq_purge()
 * @refs: one for the EQ, and one for each reader who is copying it
 * @event: what the reader gets; its data follows
 */
struct fidfd_eq_entry {
	struct list_head node;
	const void *owner;
	refcount_t refs;
	struct fidfd_event event;
};

long fidfd_eq_create(struct fidfd_obj *fabric, void *arg);
struct fidfd_eq *fidfd_to_eq(struct fidfd_obj *obj);
struct fidfd_eq_entry *fidfd_eq_entry_alloc(size_t len);
void fidfd_eq_post(struct fidfd_eq *eq, struct fidfd_eq_entry *entry,
		   const void *owner);
void fidfd_eq_expect_accept(struct fidfd_eq *eq, const void *owner);
void fidfd_eq_purge(struct fidfd_eq *eq, const void *owner);

#endif

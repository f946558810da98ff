/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Address vectors: tables from an index to a peer's address, and back. */
#ifndef FIDFD_EP_AV_H
#define FIDFD_EP_AV_H

#include "core/domain.h"
#include "proto/av_table.h"

struct fidfd_av;

/**
 * struct fidfd_av_watch - a binding's notice of removals
 * @node: in the table's list of watches
 * @before_remove: called before a removal through any handle, under the watch
 *	lock; it must resolve the indices that are still in receive rings
 */
struct fidfd_av_watch {
	struct list_head node;
	void (*before_remove)(struct fidfd_av_watch *watch);
};

long fidfd_av_create(struct fidfd_obj *domain, void *arg);
long fidfd_av_insert(struct fidfd_obj *domain, void *arg);
long fidfd_av_insert_ids(struct fidfd_obj *domain, void *arg);
long fidfd_av_set_id(struct fidfd_obj *domain, void *arg);
long fidfd_av_remove(struct fidfd_obj *domain, void *arg);
long fidfd_av_lookup(struct fidfd_obj *domain, void *arg);
long fidfd_av_close(struct fidfd_obj *domain, void *arg);

void fidfd_av_show_all(struct fidfd_obj *domain, struct fidfd_report *r);

void fidfd_av_close_all(struct fidfd_domain *domain);

struct fidfd_av *fidfd_av_bind(struct fidfd_domain *domain, u32 handle,
			       struct fidfd_av_watch *watch);
void fidfd_av_unbind(struct fidfd_av *av, struct fidfd_av_watch *watch);

struct fidfd_av_view *fidfd_av_view(struct fidfd_av *av);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Address vectors: tables from an index to a peer's address, and back. */
#ifndef FIDFD_EP_AV_H
#define FIDFD_EP_AV_H

#include "proto/av_table.h"
#include "core/domain.h"

struct fidfd_av;

/**
 * struct fidfd_av_watch - a binding's notice of removals
 * @node: among the table's
 * @before_remove: called through any handle, with no lock but the list's; it
 *	resolves the indices that it has been given and has not looked at yet
 */
struct fidfd_av_watch {
	struct list_head node;
	void (*before_remove)(struct fidfd_av_watch *watch);
};

/* Handlers for the domain's ioctls */
long fidfd_av_create(struct fidfd_obj *domain, void *arg);
long fidfd_av_insert(struct fidfd_obj *domain, void *arg);
long fidfd_av_remove(struct fidfd_obj *domain, void *arg);
long fidfd_av_lookup(struct fidfd_obj *domain, void *arg);
long fidfd_av_close(struct fidfd_obj *domain, void *arg);

void fidfd_av_show_all(struct fidfd_obj *domain, struct fidfd_report *r);

/* Closes the handles that are left when the domain's fd goes. */
void fidfd_av_close_all(struct fidfd_domain *domain);

/*
 * A binding keeps the table, and its handle busy. Binding gives
 * ERR_PTR(-EINVAL) for an unknown handle. Unbinding may sleep.
 */
struct fidfd_av *fidfd_av_bind(struct fidfd_domain *domain, u32 handle,
			       struct fidfd_av_watch *watch);
void fidfd_av_unbind(struct fidfd_av *av, struct fidfd_av_watch *watch);

struct fidfd_av_view *fidfd_av_view(struct fidfd_av *av);

#endif

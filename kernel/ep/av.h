/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Address vectors: tables from an index to a peer's address, and back. */
#ifndef FIDFD_EP_AV_H
#define FIDFD_EP_AV_H

#include "proto/match.h"
#include "core/fidfd.h"

struct fidfd_av;

/**
 * struct fidfd_av_peer - what an index stands for
 * @addr: the peer's name
 * @uid: the user that first answered under that name, or FIDFD_UID_NONE
 * @context: its receive context
 */
struct fidfd_av_peer {
	struct fidfd_addr addr;
	u32 uid;
	u16 context;
};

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

/* Takes no lock, and gives -ENOENT for an index that is not in use. */
int fidfd_av_resolve(struct fidfd_av *av, u64 index,
		     struct fidfd_av_peer *peer);

/*
 * The oldest entry for @addr that is not another user's, or FIDFD_PEER_NONE. The
 * scope is ignored. May sleep.
 */
u64 fidfd_av_index(struct fidfd_av *av, const struct fidfd_addr *addr, u32 uid);

/* Ties to @uid the entries for @addr that have no user yet. May sleep. */
void fidfd_av_claim(struct fidfd_av *av, const struct fidfd_addr *addr,
		    u32 uid);

#endif

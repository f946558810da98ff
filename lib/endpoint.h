/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Endpoints of every kind, their contexts and their aliases: what endpoint.c,
 * endpoint_open.c, cm.c and pep.c share.
 */
#ifndef FIDFD_ENDPOINT_H
#define FIDFD_ENDPOINT_H

#include <rdma/fi_cm.h>

#include "domain.h"

/*
 * The part of an endpoint that an alias (fi_ep_alias()) has too. An alias is a
 * second fid for @base, with default flags of its own.
 */
struct fidfd_ep_view {
	struct fidfd_object obj;
	struct fidfd_ep *base;
	int fd; /* the base's */
	uint64_t tx_op_flags;
	uint64_t rx_op_flags;
	/* The same two, as enum fidfd_op_flags. */
	uint32_t tx_flags;
	uint32_t rx_flags;
};

struct fidfd_ep {
	struct fidfd_ep_view view;
	struct fidfd_rx_ring *ring; /* NULL: receives go by ioctl */
	bool ring_busy; /* atomic; whoever sets it may write to the ring */
	struct fidfd_domain *domain;
	enum fidfd_ep_type type;
	uint64_t caps; /* as narrowed by its tx_attr and rx_attr */
	uint64_t info_caps; /* not narrowed; the most for its contexts */
	size_t max_msg_size;
	size_t inject_size;
	uint32_t flags; /* enum fidfd_ep_flags */
	size_t tx_size;
	size_t rx_size;
	size_t tx_contexts;
	size_t rx_contexts;
	struct fidfd_addr src; /* for fidfd_ep_autobind() */
	struct fidfd_addr dest; /* all zero if the info had none */
	uint64_t reported; /* FI_TRANSMIT, FI_RECV: bound to a CQ or counter */
	struct fidfd_object *tx_cq, *rx_cq; /* only to be compared */
	uint64_t selective; /* FI_TRANSMIT, FI_RECV: how those were bound */
	bool enabled;
	bool named;
	bool has_eq;
	bool has_av;
	bool has_shared_rx;
};

static inline struct fidfd_ep_view *to_view(void *fid)
{
	return fid;
}

static inline struct fidfd_ep *to_ep(void *fid)
{
	return to_view(fid)->base;
}

static inline bool fidfd_ep_is_connected(const struct fidfd_ep *ep)
{
	return ep->type == FIDFD_EP_MSG || ep->type == FIDFD_EP_VERBS;
}

int fidfd_ep_open(struct fid_domain *domain, struct fi_info *info,
		  struct fid_ep **fid, void *context);
int fidfd_scalable_open(struct fid_domain *domain, struct fi_info *info,
			struct fid_ep **fid, void *context);
int fidfd_tx_context_open(struct fid_ep *scalable, int index,
			  struct fi_tx_attr *attr, struct fid_ep **fid,
			  void *context);
int fidfd_rx_context_open(struct fid_ep *scalable, int index,
			  struct fi_rx_attr *attr, struct fid_ep **fid,
			  void *context);
int fidfd_shared_tx_open(struct fid_domain *domain, struct fi_tx_attr *attr,
			 struct fid_stx **fid, void *context);
int fidfd_shared_rx_open(struct fid_domain *domain, struct fi_rx_attr *attr,
			 struct fid_ep **fid, void *context);

struct fidfd_ep *fidfd_ep_alloc(struct fidfd_object *parent, size_t fclass,
				enum fidfd_ep_type type, void *context);
void fidfd_ep_set_flags(struct fidfd_ep_view *view, uint64_t tx_op_flags,
			uint64_t rx_op_flags);
int fidfd_ep_bind_eq(int ep_fd, struct fidfd_object *eq, uint64_t flags);
int fidfd_ep_check_bindings(struct fidfd_ep *ep);
void fidfd_ep_map_ring(struct fidfd_ep *ep);
int fidfd_pick_tos(struct fidfd_fabric *fabric, const struct fi_tx_attr *tx,
		   uint32_t fallback);

int fidfd_name_set(struct fidfd_object *obj, const struct fidfd_addr *addr);
int fidfd_name_get(int fd, unsigned long request, void *buf, size_t *len);
int fidfd_ep_autobind(struct fidfd_ep *ep);
int fidfd_cm_call(int fd, unsigned long request, struct fidfd_cm *cmd,
		  const void *data, size_t len);
int fidfd_opt_copy_out(size_t value, void *buf, size_t *len);

int fidfd_pep_open(struct fid_fabric *fabric, struct fi_info *info,
		   struct fid_pep **fid, void *context);
int fidfd_pep_describe_request(const struct fidfd_event *event,
			       struct fi_info **info);
enum fidfd_ep_type fidfd_pep_handle_type(struct fid *handle,
					 enum fidfd_ep_type otherwise);
int fidfd_pep_create_ep(struct fid *handle, struct fidfd_object *ep,
			int domain_fd, struct fidfd_ep_create *cmd);

extern struct fi_ops_ep fidfd_ep_ops;
extern struct fi_ops_cm fidfd_cm_ops;
extern struct fi_ops_msg fidfd_msg_ops;
extern struct fi_ops_tagged fidfd_tagged_ops;
extern struct fi_ops_rma fidfd_rma_ops;
extern struct fi_ops_atomic fidfd_atomic_ops;

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Listeners on rdma_cm, for RC and UD alike. A binding is a cm id. */
#ifndef FIDFD_XPRT_RDMA_LISTENER_H
#define FIDFD_XPRT_RDMA_LISTENER_H

#include <rdma/rdma_cm.h>

#include "xprt/listener.h"

/* Answers a peer's request. A non-zero return makes the cm destroy @id. */
typedef int (*fidfd_request_fn)(struct fidfd_listener *listener,
				struct rdma_cm_id *id,
				const struct rdma_conn_param *param);

/**
 * struct fidfd_listener_type - the kind of cm id that a transport listens on
 * @handler: passes its events to fidfd_listener_event()
 * @ps: its port space
 * @qp_type: the type of QP that peers ask for
 */
struct fidfd_listener_type {
	rdma_cm_event_handler handler;
	enum rdma_ucm_port_space ps;
	enum ib_qp_type qp_type;
};

int fidfd_listener_event(struct rdma_cm_id *id, struct rdma_cm_event *event,
			 fidfd_request_fn request);
void *fidfd_cm_bind(struct fidfd_listener *listener,
		    const struct fidfd_listener_type *type,
		    struct fidfd_addr *addr, const struct fidfd_domain *domain);
int fidfd_cm_listen(void *binding, int tos);
void fidfd_cm_unbind(void *binding);
bool fidfd_cm_reaches(const struct fidfd_xprt *xprt,
		      const struct fidfd_addr *from,
		      const struct fidfd_addr *to);

#endif

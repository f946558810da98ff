/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What RDM endpoints tell each other when they connect, and their listener. */
#ifndef FIDFD_CONN_HANDSHAKE_H
#define FIDFD_CONN_HANDSHAKE_H

#include "conn/conn.h"
#include "xprt/listener.h"

/**
 * struct fidfd_rdm_listener - the name of an RDM or a scalable endpoint
 * @listener: its head
 * @self: whose name it is
 * @lock: guards @ctxs, and the requests that have arrived for each
 * @ctxs: by context index, who takes the requests; or NULL
 * @ctx_count: length of @ctxs
 */
struct fidfd_rdm_listener {
	struct fidfd_listener listener;
	const struct fidfd_identity *self;
	spinlock_t lock; /* see above */
	struct fidfd_conns **ctxs;
	u16 ctx_count;
};

void fidfd_rdm_listener_init(struct fidfd_rdm_listener *rl,
			     const struct fidfd_identity *self,
			     struct fidfd_conns **ctxs, u16 ctx_count);
void fidfd_rdm_take_requests(struct fidfd_conns *conns, bool on);
void fidfd_handshake_write(struct fidfd_conn *conn,
			   struct fidfd_private_data *pdata,
			   const struct fidfd_path *request);
int fidfd_handshake_read(struct fidfd_conn *conn,
			 const struct fidfd_private_data *pdata, bool answer);

#endif

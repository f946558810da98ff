/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* How a request to resume finds its connection, and proves that it is the peer's. */
#ifndef FIDFD_CONN_TICKET_H
#define FIDFD_CONN_TICKET_H

#include <linux/rbtree.h>
#include <linux/siphash.h>

#include "conn/wire.h"
#include "xprt/xprt.h"

/**
 * struct fidfd_ticket - what the two sides of a connection know it by
 * @progress: the connection's; set by the user, like @work
 * @work: scheduled when a request has come
 * @node: among its domain's tickets, once it is @valid
 * @valid: it has its id and key
 * @awaited: we have asked the peer for those
 * @acceptor: we chose them, when we accepted the connection's first path
 * @id: unique in the domain, together with @acceptor
 * @key: secret
 * @peer_port: where the peer takes requests; 0 if it takes none
 * @requests: that we have made
 * @peer_requests: the peer's up to this number are answered, or out of date
 * @request: one of the peer's that has no answer yet; under the tickets' lock
 */
struct fidfd_ticket {
	struct fidfd_progress *progress;
	struct fidfd_work *work;
	struct rb_node node;
	bool valid;
	bool awaited;
	bool acceptor;
	u64 id;
	siphash_key_t key;
	__be16 peer_port;
	u32 requests;
	u32 peer_requests;
	struct fidfd_path *request;
};

static inline const struct fidfd_resume_private_data *
fidfd_resume_part(const struct fidfd_private_data *pdata)
{
	return (const void *)pdata->data;
}

int fidfd_tickets_create(struct fidfd_domain *domain);
void fidfd_tickets_destroy(struct fidfd_domain *domain);

void fidfd_ticket_ask(struct fidfd_ticket *ticket,
		      const struct fidfd_addr *peer,
		      struct fidfd_private_data *pdata);
void fidfd_ticket_issue(struct fidfd_ticket *ticket,
			struct fidfd_path *request);
int fidfd_ticket_take(struct fidfd_ticket *ticket,
		      const struct fidfd_wire_ticket *wire);
void fidfd_ticket_void(struct fidfd_ticket *ticket);

struct fidfd_path *fidfd_ticket_request(struct fidfd_ticket *ticket, bool take);
void fidfd_ticket_sign(struct fidfd_ticket *ticket,
		       struct fidfd_private_data *pdata, u32 taken, u32 flags,
		       const struct fidfd_path *request);
int fidfd_ticket_check_answer(struct fidfd_ticket *ticket,
			      const struct fidfd_private_data *pdata);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the two kinds of connected endpoint have in common: msg.c and verbs.c. */
#ifndef FIDFD_EP_MSG_H
#define FIDFD_EP_MSG_H

#include "ep/cm_data.h"
#include "ep/ep.h"

/* The listener's program has to answer, and may be slower than a kernel. */
#define FIDFD_ANSWER_TICKS (6 * FIDFD_TIMEOUT_TICKS)

/**
 * struct fidfd_msg_ep - a connected endpoint
 * @ep: its head
 * @name: reserves the name that it connects from; it never listens
 * @request: what it is to accept, or NULL; under the setup lock
 * @connected: the event that ends connecting, allocated beforehand so that posting
 *	it cannot fail. NULL once it is posted; under the progress lock.
 * @shutdown: likewise, the event that ends the connection
 * @long_data: our connection data, while it is too long to have gone in one piece;
 *	under the progress lock, like the rest
 * @part: the id of the next part of that
 * @awaits_data: the peer has accepted, and its data is to follow
 */
struct fidfd_msg_ep {
	struct fidfd_ep ep;
	struct fidfd_listener name;
	struct fidfd_path *request;
	struct fidfd_eq_entry *connected;
	struct fidfd_eq_entry *shutdown;
	struct fidfd_cm_data *long_data;
	u64 part;
	bool awaits_data;
};

static inline struct fidfd_msg_ep *to_msg(struct fidfd_ep *ep)
{
	return container_of(ep, struct fidfd_msg_ep, ep);
}

long fidfd_msg_connect(struct fidfd_obj *obj, void *arg);
long fidfd_msg_accept(struct fidfd_obj *obj, void *arg);
long fidfd_msg_shutdown(struct fidfd_obj *obj, void *arg);

void fidfd_msg_take_data(struct fidfd_ep *ep, const u8 *data, u32 len);
void fidfd_msg_ready(struct fidfd_ep *ep, const struct fidfd_path *path);
void fidfd_msg_notify_end(struct fidfd_ep *ep, int cause);
int fidfd_msg_init(struct fidfd_ep *ep, const struct fidfd_ep_create *cmd);
bool fidfd_msg_may_rename(struct fidfd_ep *ep);
void fidfd_msg_withdraw(struct fidfd_ep *ep);
void fidfd_msg_free(struct fidfd_ep *ep);

#endif

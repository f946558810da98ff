// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * RDM endpoints: reliable, and connectionless as programs see them. One listens on
 * its name, and conn/rdm.c makes a path for each peer on demand.
 */
#include "conn/handshake.h"
#include "conn/rdm.h"
#include "ep/kinds.h"
#include "ep/show.h"

/**
 * struct fidfd_rdm_ep - an RDM endpoint
 * @ep: its head
 * @listener: its name
 * @only_ctx: the listener's one context: this endpoint, while it takes requests
 */
struct fidfd_rdm_ep {
	struct fidfd_ep ep;
	struct fidfd_rdm_listener listener;
	struct fidfd_conns *only_ctx;
};

static int fidfd_rdm_ep_init(struct fidfd_ep *ep,
			     const struct fidfd_ep_create *cmd)
{
	struct fidfd_rdm_ep *rdm = container_of(ep, struct fidfd_rdm_ep, ep);
	struct fidfd_conns *conns = &ep->proto.conns;

	fidfd_rdm_listener_init(&rdm->listener, &conns->self, &rdm->only_ctx,
				1);
	fidfd_ep_set_listener(ep, &rdm->listener.listener, FIDFD_SERVICE_RDM);
	conns->cm = &fidfd_rdm_cm_ops;
	conns->requests.listener = &rdm->listener;
	return fidfd_ep_check_no_parent(cmd);
}

const struct fidfd_ep_ops fidfd_rdm_ep_ops = {
	.type = FIDFD_EP_RDM,
	.traits = FIDFD_TRAIT_TRANSMITS | FIDFD_TRAIT_RECEIVES |
		  FIDFD_TRAIT_KEYED | FIDFD_TRAIT_BINDS_AV |
		  FIDFD_TRAIT_BINDS_SHARED,
	.size = sizeof(struct fidfd_rdm_ep),
	.service = FIDFD_SERVICE_RDM,
	.init = fidfd_rdm_ep_init,
	.prepare = fidfd_ep_listen,
	.take_requests = fidfd_rdm_take_requests,
	.run = fidfd_rdm_run,
	.tick = fidfd_rdm_tick,
	.show = fidfd_ep_show_bounds,
};

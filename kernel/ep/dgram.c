// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Datagram endpoints: unreliable, on transports that have one queue for all peers.
 * conn/route.c finds the peers, and proto/dgram.c sends and receives.
 */
#include "conn/route.h"
#include "ep/kinds.h"
#include "proto/dgram.h"

/**
 * struct fidfd_dgram_ep - a datagram endpoint
 * @ep: its head
 * @listener: its name, which answers peers' lookups
 * @routes: to the peers that it has looked up
 */
struct fidfd_dgram_ep {
	struct fidfd_ep ep;
	struct fidfd_listener listener;
	struct fidfd_routes routes;
};

static int fidfd_dgram_ep_init(struct fidfd_ep *ep,
			       const struct fidfd_ep_create *cmd)
{
	struct fidfd_dgram_ep *dgram =
		container_of(ep, struct fidfd_dgram_ep, ep);
	struct fidfd_conns *conns = &ep->proto.conns;
	struct fidfd_xprt *xprt;

	fidfd_ep_set_listener(ep, &dgram->listener, FIDFD_SERVICE_DGRAM);
	for (xprt = conns->xprts; xprt; xprt = xprt->next) {
		to_datagram_xprt(xprt)->upcalls = &fidfd_dgram_upcalls;
		to_datagram_xprt(xprt)->listener = &dgram->listener;
	}
	fidfd_routes_init(&dgram->routes, conns, cmd->flags & FIDFD_EP_TAGGED);
	ep->proto.ops = &fidfd_dgram_proto_ops;
	return fidfd_ep_check_no_parent(cmd);
}

static int fidfd_dgram_ep_start(struct fidfd_ep *ep)
{
	return fidfd_routes_start(ep->proto.conns.routes);
}

static void fidfd_dgram_ep_run(struct fidfd_conns *conns)
{
	fidfd_routes_run(conns->routes);
	fidfd_proto_flush(to_proto(conns));
}

static void fidfd_dgram_ep_tick(struct fidfd_conns *conns)
{
	fidfd_routes_tick(conns->routes);
}

static void fidfd_dgram_ep_cut(struct fidfd_ep *ep, struct fidfd_xprt *xprt,
			       int err)
{
	fidfd_routes_cut(ep->proto.conns.routes, xprt, err);
	fidfd_proto_flush(&ep->proto);
}

static void fidfd_dgram_ep_show(struct fidfd_ep *ep, struct fidfd_report *r)
{
	fidfd_show(r, ROUTES, ep->proto.conns.routes->count);
	fidfd_show(r, DROPPED, ep->proto.stats.dropped);
}

const struct fidfd_ep_ops fidfd_dgram_ep_ops = {
	.type = FIDFD_EP_DGRAM,
	.traits = FIDFD_TRAIT_TRANSMITS | FIDFD_TRAIT_RECEIVES |
		  FIDFD_TRAIT_BINDS_AV | FIDFD_TRAIT_BINDS_SHARED,
	.size = sizeof(struct fidfd_dgram_ep),
	.service = FIDFD_SERVICE_DGRAM,
	.init = fidfd_dgram_ep_init,
	.prepare = fidfd_ep_listen,
	.start = fidfd_dgram_ep_start,
	.run = fidfd_dgram_ep_run,
	.tick = fidfd_dgram_ep_tick,
	.cut = fidfd_dgram_ep_cut,
	.show = fidfd_dgram_ep_show,
};

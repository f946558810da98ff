// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Endpoints whose peer is libfabric's verbs provider. The program connects one as it
 * does a MSG endpoint (msg.c). But its path carries no frames and cannot be replaced,
 * so it has no struct fidfd_conn: this file is the path's user.
 */
#include "diag/events.h"
#include "ep/kinds.h"
#include "ep/msg.h"
#include "ep/verbs.h"
#include "proto/verbs.h"
#include "xprt/device.h"

struct fidfd_verbs_ep {
	struct fidfd_msg_ep msg;
	struct fidfd_verbs verbs;
};

static struct fidfd_verbs *fidfd_ep_verbs(struct fidfd_ep *ep)
{
	return &container_of(ep, struct fidfd_verbs_ep, msg.ep)->verbs;
}

static struct fidfd_ep *fidfd_path_ep(const struct fidfd_path *path)
{
	return path->owner;
}

static void fidfd_verbs_ep_run(struct fidfd_conns *conns)
{
	struct fidfd_ep *ep = to_ep(conns->obj);

	fidfd_verbs_run(fidfd_ep_verbs(ep));
	if (ep->proto.rx)
		fidfd_verbs_refill(fidfd_ep_verbs(ep));
}

static void fidfd_verbs_ep_writable(struct fidfd_path *path)
{
	fidfd_verbs_ep_run(&fidfd_path_ep(path)->proto.conns);
}

static void fidfd_verbs_ep_receives(struct fidfd_path *path)
{
	fidfd_verbs_give(&fidfd_ep_verbs(fidfd_path_ep(path))->rx);
}

static void fidfd_verbs_ep_completed(struct fidfd_path *path,
				     const struct fidfd_wc *wc)
{
	fidfd_verbs_completed(fidfd_ep_verbs(fidfd_path_ep(path)), wc);
}

static int fidfd_verbs_ep_up(struct fidfd_path *path)
{
	struct fidfd_ep *ep = fidfd_path_ep(path);

	fidfd_conn_event(&ep->obj, FIDFD_NL_CONNECTED, &ep->peer,
			 FIDFD_TRANSPORT_VERBS, 0, (struct fidfd_hw_error){});
	if (!path->accepted)
		fidfd_msg_take_data(ep, path->verbs_pdata.data,
				    path->verbs_pdata.len);
	fidfd_msg_ready(ep, path);
	return 0;
}

static bool fidfd_verbs_ep_may_end(struct fidfd_path *path)
{
	return true;
}

/* This protocol has no other way to close than to disconnect. */
static int fidfd_verbs_cause(struct fidfd_ep *ep, const struct fidfd_path *path,
			     struct fidfd_hw_error hw)
{
	if (path->error == -ECANCELED && ep->proto.conns.quiesced)
		return 0;
	if (path->error == -ECONNRESET && path->established && !hw.source)
		return 0;
	return path->error;
}

static void fidfd_verbs_ep_down(struct fidfd_path *path)
{
	struct fidfd_hw_error hw = fidfd_path_explain(path);
	struct fidfd_ep *ep = fidfd_path_ep(path);
	struct fidfd_conns *conns = &ep->proto.conns;
	int cause = fidfd_verbs_cause(ep, path, hw);

	path->xprt->paths--;
	conns->paths--;
	fidfd_conns_schedule(conns);
	if (cause) {
		conns->blame = (struct fidfd_blame){ cause, hw };
		fidfd_conns_note_failure(conns, &ep->peer, cause);
	}
	if (cause && hw.source)
		fidfd_hw_report(path->xprt, &ep->obj, &ep->peer, hw);
	fidfd_conn_event(&ep->obj,
			 path->established ? FIDFD_NL_DISCONNECTED :
					     FIDFD_NL_CONNECT_FAILED,
			 &ep->peer, FIDFD_TRANSPORT_VERBS, cause,
			 conns->blame.hw);
	if (cause == -ECONNREFUSED)
		fidfd_msg_take_data(ep, path->verbs_pdata.data,
				    path->verbs_pdata.len);

	if (ep->proto.state < FIDFD_EP_SHUT_DOWN)
		fidfd_ep_set_state(ep, FIDFD_EP_SHUT_DOWN);
	fidfd_verbs_flush(fidfd_ep_verbs(ep), path->error,
			  path->error == -ENODEV ? -ENODEV : -ECANCELED);
	fidfd_msg_notify_end(ep, cause);
}

static const struct fidfd_path_upcalls fidfd_verbs_upcalls = {
	.up = fidfd_verbs_ep_up,
	.writable = fidfd_verbs_ep_writable,
	.may_end = fidfd_verbs_ep_may_end,
	.down = fidfd_verbs_ep_down,
	.receives = fidfd_verbs_ep_receives,
	.completed = fidfd_verbs_ep_completed,
};

static int fidfd_verbs_ep_connect(struct fidfd_ep *ep,
				  const struct fidfd_cm_data *data,
				  const struct fidfd_addr *to)
{
	struct fidfd_conns *conns = &ep->proto.conns;
	struct fidfd_path *path = to_msg(ep)->request;
	struct fidfd_xprt *xprt = conns->xprts;
	union {
		struct fidfd_private_data native;
		struct fidfd_verbs_private_data verbs;
	} pdata = {};

	if (READ_ONCE(xprt->evicted))
		return -ENODEV;
	pdata.verbs.len = data->len;
	memcpy(pdata.verbs.data, data->bytes, data->len);
	if (path) {
		xprt->ops->accept(path, xprt, &pdata.native);
	} else {
		path = xprt->ops->connect(xprt, &conns->self.addr, to,
					  &pdata.native);
		if (!path)
			return -ENOMEM;
		path->connect_ticks = FIDFD_ANSWER_TICKS;
	}
	path->owner = ep;
	xprt->paths++;
	conns->paths++;
	conns->paths_peak = 1;
	fidfd_ep_verbs(ep)->path = path;
	return 0;
}

static int fidfd_verbs_ep_init(struct fidfd_ep *ep,
			       const struct fidfd_ep_create *cmd)
{
	fidfd_verbs_init(fidfd_ep_verbs(ep), &ep->proto, &ep->peer,
			 ep->rx_depth);
	ep->proto.conns.xprts->upcalls = &fidfd_verbs_upcalls;
	return fidfd_msg_init(ep, cmd);
}

static int fidfd_verbs_ep_start(struct fidfd_ep *ep)
{
	const struct fidfd_attachment *att = ep->proto.conns.xprts->attachment;
	struct fidfd_verbs *verbs = fidfd_ep_verbs(ep);

	verbs->max_size = fidfd_device_verbs_size(att);
	verbs->iwarp = fidfd_device_is_iwarp(att);
	/* There, a message that found none of our few buffers would be fatal. */
	return verbs->iwarp && ep->shared_rx ? -EOPNOTSUPP : 0;
}

static void fidfd_verbs_ep_tick(struct fidfd_conns *conns)
{
	struct fidfd_path *path = fidfd_ep_verbs(to_ep(conns->obj))->path;

	if (path)
		path->ops->tick(path, false);
}

static void fidfd_verbs_ep_cut(struct fidfd_ep *ep, struct fidfd_xprt *xprt,
			       int err)
{
	struct fidfd_path *path = fidfd_ep_verbs(ep)->path;

	if (path)
		path->ops->disconnect(path, err);
}

static void fidfd_verbs_ep_quiesce(struct fidfd_ep *ep, int err)
{
	fidfd_verbs_stop_refill(fidfd_ep_verbs(ep));
	fidfd_verbs_quiesce(fidfd_ep_verbs(ep), err);
}

static void fidfd_verbs_ep_show(struct fidfd_ep *ep, struct fidfd_report *r)
{
	fidfd_show(r, POSTED, atomic_read(&fidfd_ep_verbs(ep)->rx_used));
	if (fidfd_ep_verbs(ep)->path)
		fidfd_show(r, TRANSPORT, FIDFD_TRANSPORT_VERBS);
}

/**
 * fidfd_verbs_ep_post() - handle FIDFD_EP_POST
 * @obj: an endpoint of this kind
 * @arg: a struct fidfd_post
 *
 * Context: The owner's thread, with no lock.
 * Return: -EBADFD until it is enabled, and then as fidfd_verbs_post_batch().
 */
long fidfd_verbs_ep_post(struct fidfd_obj *obj, void *arg)
{
	if (!fidfd_ep_enabled(to_ep(obj)))
		return -EBADFD;
	return fidfd_verbs_post_batch(fidfd_ep_verbs(to_ep(obj)), arg);
}

const struct fidfd_ep_ops fidfd_verbs_ep_ops = {
	.type = FIDFD_EP_VERBS,
	.traits = FIDFD_TRAIT_TRANSMITS | FIDFD_TRAIT_CONNECTED |
		  FIDFD_TRAIT_BINDS_SHARED,
	.size = sizeof(struct fidfd_verbs_ep),
	.service = FIDFD_SERVICE_VERBS,
	.init = fidfd_verbs_ep_init,
	.may_rename = fidfd_msg_may_rename,
	.withdraw = fidfd_msg_withdraw,
	.start = fidfd_verbs_ep_start,
	.connect = fidfd_verbs_ep_connect,
	.run = fidfd_verbs_ep_run,
	.tick = fidfd_verbs_ep_tick,
	.cut = fidfd_verbs_ep_cut,
	.quiesce = fidfd_verbs_ep_quiesce,
	.quiesced = fidfd_msg_notify_end,
	.show = fidfd_verbs_ep_show,
	.free = fidfd_msg_free,
};

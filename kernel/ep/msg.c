// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Connected endpoints: one connection, and the events that tell of it. */
#include <linux/slab.h>

#include "proto/recv.h"
#include "proto/tx.h"
#include "core/addr.h"

/* The listener's program has to answer, and may be slower than a kernel. */
#define FIDFD_ANSWER_TICKS (6 * FIDFD_TIMEOUT_TICKS)

static void fidfd_msg_event(struct fidfd_ep *ep, struct fidfd_eq_entry **slot,
			    enum fidfd_event_type type)
{
	struct fidfd_eq_entry *entry = *slot;

	if (!entry || ep->closed)
		return;
	*slot = NULL;
	entry->event.type = type;
	entry->event.source = ep->context;
	entry->event.local = ep->self.addr;
	entry->event.peer = ep->peer;
	fidfd_eq_post(ep->eq, entry, ep);
}

static void fidfd_msg_take_data(struct fidfd_ep *ep,
				const struct fidfd_private_data *pdata)
{
	if (!ep->connected || pdata->magic != cpu_to_le32(FIDFD_WIRE_MAGIC))
		return;
	ep->connected->event.len = pdata->len;
	memcpy(ep->connected->event.data, pdata->data, pdata->len);
}

/* The connection is over, or will never be; only the first call tells. */
void fidfd_msg_notify(struct fidfd_ep *ep, int cause)
{
	fidfd_ep_assert_locked(ep);
	if (ep->connected) {
		ep->connected->event.error = cause ? -cause : ECANCELED;
		fidfd_msg_event(ep, &ep->connected, FIDFD_EVENT_CONNECTED);
		kfree(ep->shutdown);
		ep->shutdown = NULL;
	} else if (ep->shutdown) {
		ep->shutdown->event.value = -cause;
		fidfd_msg_event(ep, &ep->shutdown, FIDFD_EVENT_SHUTDOWN);
	}
}

int fidfd_msg_up(struct fidfd_conn *conn)
{
	struct fidfd_path *path = conn->path;
	struct fidfd_ep *ep = conn->ep;

	fidfd_ep_assert_locked(conn->ep);
	if (conn->outbound) {
		if (path->pdata.code != FIDFD_REJECT_NONE)
			return -EPROTO;
		fidfd_msg_take_data(ep, &path->pdata);
		if (!ep->self.addr.port)
			fidfd_addr_from_sockaddr(
				&ep->self.addr, &path->id->route.addr.src_addr);
	}
	fidfd_credit_open_fixed(conn);
	if (ep->state == FIDFD_EP_CONNECTING) {
		fidfd_ep_set_state(ep, FIDFD_EP_READY, 0);
		fidfd_msg_event(ep, &ep->connected, FIDFD_EVENT_CONNECTED);
	}
	return 0;
}

void fidfd_msg_down(struct fidfd_conn *conn, const struct fidfd_path *path,
		    int cause)
{
	struct fidfd_ep *ep = conn->ep;
	int err = path->error == -ENODEV ? -ENODEV : -ECANCELED;

	fidfd_ep_assert_locked(conn->ep);
	if (cause == -EBUSY)
		cause = -ECONNREFUSED;
	if (conn->outbound && cause == -ECONNREFUSED)
		fidfd_msg_take_data(ep, &path->pdata);

	fidfd_tx_fail_queue(conn, path->error);
	if (ep->state != FIDFD_EP_HALTED) {
		fidfd_ep_set_state(ep, FIDFD_EP_HALTED, -ENOTCONN);
		fidfd_deferrals_flush(ep, err);
		if (ep->own_rx)
			fidfd_rx_flush(ep->own_rx, err);
	}
	fidfd_ep_flush(ep);
	fidfd_msg_notify(ep, cause);
}

static int fidfd_msg_prepare(struct fidfd_ep *ep, const struct fidfd_cm *cmd,
			     bool accept)
{
	if (ep->type != FIDFD_EP_MSG || !!ep->request != accept)
		return -EBADFD;
	if (cmd->len > FIDFD_MAX_CM_DATA || cmd->request)
		return -EINVAL;
	if (cmd->addr.reserved)
		return -EOPNOTSUPP;
	if (!ep->eq)
		return -ENOLINK;
	if (!accept && fidfd_addr_is_vague(&cmd->addr))
		return -EADDRNOTAVAIL;
	return fidfd_ep_enable(ep);
}

static int fidfd_msg_open_path(struct fidfd_conn *conn,
			       const struct fidfd_cm *cmd)
{
	struct fidfd_private_data pdata = {
		.code = FIDFD_SERVICE_MSG,
		.len = cmd->len,
		.features = cpu_to_le16(fidfd_ep_features(conn->ep)),
	};
	struct fidfd_ep *ep = conn->ep;
	struct fidfd_path *path = ep->request;

	conn->features = le16_to_cpu(pdata.features);
	memcpy(pdata.data, cmd->data, cmd->len);
	if (path) {
		ep->request = NULL;
		fidfd_path_accept(path, &ep->xprt, &pdata);
	} else {
		pdata.port = ep->self.addr.port;
		path = fidfd_path_connect(&ep->xprt, &ep->self.addr, &cmd->addr,
					  &pdata);
		if (!path)
			return -ENOMEM;
		path->patience = FIDFD_ANSWER_TICKS;
		conn->outbound = true;
	}
	fidfd_conn_attach(conn, path);
	return 0;
}

static int fidfd_msg_begin(struct fidfd_ep *ep, const struct fidfd_cm *cmd)
{
	const struct fidfd_addr *peer = ep->request ? &ep->peer : &cmd->addr;
	struct fidfd_eq_entry *connected, *shutdown;
	struct fidfd_conn *conn;

	if (ep->state != FIDFD_EP_IDLE)
		return ep->error == -ENODEV ? -ENODEV : -EBADFD;

	connected = fidfd_eq_entry_alloc(FIDFD_MAX_CM_DATA);
	shutdown = fidfd_eq_entry_alloc(0);
	conn = connected && shutdown ? fidfd_conn_create(ep, peer, 0) : NULL;
	if (!conn || fidfd_msg_open_path(conn, cmd)) {
		kfree(connected);
		kfree(shutdown);
		return -ENOMEM;
	}

	connected->event.len = 0;
	ep->connected = connected;
	ep->shutdown = shutdown;
	ep->conn = conn;
	ep->peer = *peer;
	fidfd_ep_set_state(ep, FIDFD_EP_CONNECTING, -ENOTCONN);
	return 0;
}

static long fidfd_msg_open(struct fidfd_ep *ep, const struct fidfd_cm *cmd,
			   bool accept)
{
	int err;

	mutex_lock(&ep->setup);
	err = fidfd_msg_prepare(ep, cmd, accept);
	if (!err) {
		fidfd_progress_lock(ep->xprt.progress);
		err = fidfd_msg_begin(ep, cmd);
		fidfd_progress_unlock(ep->xprt.progress);
	}
	mutex_unlock(&ep->setup);
	return err;
}

long fidfd_ep_connect(struct fidfd_obj *obj, void *arg)
{
	return fidfd_msg_open(to_ep(obj), arg, false);
}

long fidfd_ep_accept(struct fidfd_obj *obj, void *arg)
{
	return fidfd_msg_open(to_ep(obj), arg, true);
}

long fidfd_ep_shutdown(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);
	int err = 0;

	mutex_lock(&ep->setup);
	if (ep->type != FIDFD_EP_MSG)
		err = -EBADFD;
	else if (!ep->enabled || READ_ONCE(ep->state) == FIDFD_EP_IDLE)
		err = -ENOTCONN;
	else if (!ep->closed && !READ_ONCE(obj->domain->dead))
		fidfd_ep_quiesce(ep, -ECANCELED);
	mutex_unlock(&ep->setup);
	return err;
}

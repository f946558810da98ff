// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * MSG endpoints. The program makes the one connection, by connecting or by
 * accepting a passive endpoint's request, and learns of it through its EQ. When
 * it ends, the endpoint is shut down. Those of verbs.c do the same, and share the
 * ioctls and the events.
 */
#include <linux/slab.h>

#include "conn/replay.h"
#include "core/addr.h"
#include "ep/kinds.h"
#include "ep/msg.h"
#include "ep/pep.h"
#include "ep/show.h"
#include "ep/teardown.h"
#include "proto/credit.h"
#include "proto/tx.h"
#include "xprt/name.h"

static void fidfd_msg_post_event(struct fidfd_ep *ep,
				 struct fidfd_eq_entry **slot,
				 enum fidfd_event_type type)
{
	struct fidfd_eq_entry *entry = *slot;

	if (!entry || fidfd_proto_is_closed(&ep->proto))
		return;
	*slot = NULL;
	entry->event.type = type;
	entry->event.source = ep->context;
	entry->event.local = ep->proto.conns.self.addr;
	entry->event.peer = ep->peer;
	fidfd_eq_post(ep->eq, entry, ep);
}

static bool fidfd_msg_is_verbs(const struct fidfd_ep *ep)
{
	return ep->ops->service == FIDFD_SERVICE_VERBS;
}

static u32 fidfd_msg_max_data(const struct fidfd_ep *ep)
{
	if (fidfd_msg_is_verbs(ep))
		return FIDFD_MAX_VERBS_CM_DATA;
	return ep->proto.flags & FIDFD_EP_LONG_CM_DATA ?
		       FIDFD_MAX_LONG_CM_DATA :
		       FIDFD_MAX_CM_DATA;
}

/**
 * fidfd_msg_take_data() - keep what the peer's program gave to its accept or reject
 * @ep: an endpoint that is connecting, or was
 * @data: the data, or its next part
 * @len: bytes of @data; any beyond what the endpoint takes are dropped
 *
 * Context: The progress lock.
 */
void fidfd_msg_take_data(struct fidfd_ep *ep, const u8 *data, u32 len)
{
	struct fidfd_eq_entry *entry = to_msg(ep)->connected;

	if (!entry)
		return;
	len = min(len, fidfd_msg_max_data(ep) - entry->event.len);
	memcpy(entry->event.data + entry->event.len, data, len);
	entry->event.len += len;
}

static void fidfd_msg_take_answer(struct fidfd_ep *ep,
				  const struct fidfd_private_data *pdata)
{
	if (pdata->magic == cpu_to_le32(FIDFD_WIRE_MAGIC) &&
	    pdata->code != FIDFD_REJECT_PART)
		fidfd_msg_take_data(ep, pdata->data, pdata->len);
}

/**
 * fidfd_msg_ready() - tell the program that its endpoint is connected
 * @ep: the endpoint, which may have been shut down meanwhile
 * @path: its path, which has come up
 *
 * Context: The progress lock.
 */
void fidfd_msg_ready(struct fidfd_ep *ep, const struct fidfd_path *path)
{
	struct fidfd_identity *self = &ep->proto.conns.self;

	if (!self->addr.port)
		self->addr = path->local;
	if (ep->proto.state != FIDFD_EP_CONNECTING)
		return;
	fidfd_ep_set_state(ep, FIDFD_EP_READY);
	fidfd_msg_post_event(ep, &to_msg(ep)->connected, FIDFD_EVENT_CONNECTED);
}

/**
 * fidfd_msg_notify_end() - tell the program that the connection is over, or will never be
 * @ep: the endpoint; only the first call posts an event
 * @cause: a negative errno, or 0 if it was ended in order
 *
 * Context: The progress lock.
 */
void fidfd_msg_notify_end(struct fidfd_ep *ep, int cause)
{
	struct fidfd_msg_ep *msg = to_msg(ep);

	fidfd_proto_assert_locked(&ep->proto);
	if (msg->connected) {
		msg->connected->event.error = cause ? -cause : ECANCELED;
		msg->connected->event.hw = ep->proto.conns.blame.hw;
		fidfd_msg_post_event(ep, &msg->connected,
				     FIDFD_EVENT_CONNECTED);
		kfree(msg->shutdown);
		msg->shutdown = NULL;
	} else if (msg->shutdown) {
		msg->shutdown->event.value = -cause;
		msg->shutdown->event.hw = ep->proto.conns.blame.hw;
		fidfd_msg_post_event(ep, &msg->shutdown, FIDFD_EVENT_SHUTDOWN);
	}
}

/* Begins an accepted connection with the data that its acceptance had no room for. */
static int fidfd_msg_tell_data(struct fidfd_conn *conn,
			       const struct fidfd_cm_data *data)
{
	struct {
		struct fidfd_rec rec;
		u8 bytes[FIDFD_MAX_LONG_CM_DATA];
	} wire = { .rec.type = FIDFD_REC_ACCEPT };
	u32 len = sizeof(wire.rec) + data->len;

	wire.rec.len = cpu_to_le16(len);
	memcpy(wire.bytes, data->bytes, data->len);
	return fidfd_replay_keep(conn, &wire, ALIGN(len, FIDFD_RECORD_ALIGN));
}

static int fidfd_msg_up(struct fidfd_conn *conn)
{
	struct fidfd_ep *ep = to_ep(conn->conns->obj);
	struct fidfd_msg_ep *msg = to_msg(ep);
	struct fidfd_path *path = conn->path;

	if (conn->outbound) {
		if (path->pdata.code != FIDFD_REJECT_NONE || msg->long_data)
			return -EPROTO;
		fidfd_msg_take_answer(ep, &path->pdata);
		msg->awaits_data = conn->features & FIDFD_WIRE_LONG_DATA;
	} else if (msg->long_data &&
		   fidfd_msg_tell_data(conn, msg->long_data)) {
		return -ENOMEM;
	}
	fidfd_conn_set_state(conn, FIDFD_CONN_OPEN);
	fidfd_credit_open_fixed(to_peer(conn));
	if (!msg->awaits_data)
		fidfd_msg_ready(ep, path);
	return 0;
}

static int fidfd_msg_accepted(struct fidfd_conn *conn, const void *data,
			      u32 len)
{
	struct fidfd_ep *ep = to_ep(conn->conns->obj);

	if (!to_msg(ep)->awaits_data || len > FIDFD_MAX_LONG_CM_DATA)
		return -EPROTO;
	to_msg(ep)->awaits_data = false;
	fidfd_msg_take_data(ep, data, len);
	fidfd_msg_ready(ep, conn->path);
	return 0;
}

/* Fills in what every request and acceptance has. */
static void fidfd_msg_greet(struct fidfd_conn *conn,
			    struct fidfd_private_data *pdata, bool long_data)
{
	conn->features = conn->conns->ops->features(conn->conns) |
			 (long_data ? FIDFD_WIRE_LONG_DATA : 0);
	*pdata = (struct fidfd_private_data){
		.code = FIDFD_SERVICE_MSG,
		.features = cpu_to_le16(conn->features),
	};
}

/* Adds the next part of our long data. Only the last makes a real request. */
static void fidfd_msg_add_part(struct fidfd_msg_ep *msg,
			       struct fidfd_private_data *pdata)
{
	if (!fidfd_cm_part_write(pdata, msg->part++, msg->long_data)) {
		pdata->code = FIDFD_SERVICE_PART;
		return;
	}
	pdata->features |= cpu_to_le16(FIDFD_WIRE_LAST_PART);
	kfree(msg->long_data);
	msg->long_data = NULL;
}

static bool fidfd_msg_ask_again(struct fidfd_conn *conn,
				struct fidfd_private_data *next)
{
	const struct fidfd_private_data *answer = &conn->path->pdata;
	const struct fidfd_wire_part *part = fidfd_cm_part(answer);
	struct fidfd_ep *ep = to_ep(conn->conns->obj);
	struct fidfd_msg_ep *msg = to_msg(ep);
	u64 id = le64_to_cpu(part->id);

	if (ep->proto.state != FIDFD_EP_CONNECTING ||
	    !(ep->proto.flags & FIDFD_EP_LONG_CM_DATA))
		return false;
	/* A rejection's parts come in order, which also bounds their number. */
	if (!msg->long_data &&
	    (answer->len != sizeof(*part) ||
	     fidfd_cm_part_offset(id) != msg->connected->event.len))
		return false;

	fidfd_msg_greet(conn, next, true);
	next->port = conn->conns->self.addr.port;
	if (msg->long_data) {
		fidfd_msg_add_part(msg, next);
		return true;
	}
	fidfd_msg_take_data(ep, part->data, sizeof(part->data));
	next->code = FIDFD_SERVICE_PART;
	next->len = sizeof(part->id);
	fidfd_cm_part(next)->id = cpu_to_le64(id + 1);
	return true;
}

static void fidfd_msg_down(struct fidfd_conn *conn,
			   const struct fidfd_ending *end)
{
	struct fidfd_ep *ep = to_ep(conn->conns->obj);
	int err = end->error == -ENODEV ? -ENODEV : -ECANCELED;
	int cause = end->cause;

	fidfd_proto_assert_locked(&ep->proto);
	if (cause == -EBUSY)
		cause = -ECONNREFUSED;
	/* The listener takes no parts. */
	if (cause == -EPROTO && conn->outbound && to_msg(ep)->long_data)
		cause = -EMSGSIZE;
	if (conn->outbound && cause == -ECONNREFUSED && end->answer)
		fidfd_msg_take_answer(ep, end->answer);

	fidfd_tx_fail_queue(to_peer(conn), end->error);
	if (ep->proto.state < FIDFD_EP_SHUT_DOWN) {
		fidfd_ep_set_state(ep, FIDFD_EP_SHUT_DOWN);
		fidfd_proto_disconnected(&ep->proto, err);
	}
	fidfd_proto_flush(&ep->proto);
	fidfd_msg_notify_end(ep, cause);
}

static const struct fidfd_cm_ops fidfd_msg_cm_ops = {
	.up = fidfd_msg_up,
	.down = fidfd_msg_down,
	.ask_again = fidfd_msg_ask_again,
	.accepted = fidfd_msg_accepted,
};

static int fidfd_msg_prepare(struct fidfd_ep *ep, const struct fidfd_cm *cmd,
			     bool accept)
{
	int err;

	if (!ep->ops->connect || !!to_msg(ep)->request != accept)
		return -EBADFD;
	if (cmd->len > fidfd_msg_max_data(ep) || cmd->request)
		return -EINVAL;
	if (accept && cmd->len > fidfd_request_max_data(to_msg(ep)->request))
		return -EMSGSIZE;
	if (cmd->addr.reserved)
		return -EOPNOTSUPP;
	if (!ep->eq)
		return -ENOLINK;
	if (!accept &&
	    (fidfd_addr_is_any(&cmd->addr) ||
	     (fidfd_addr_is_loopback(&cmd->addr) && !ep->obj.domain->local)))
		return -EADDRNOTAVAIL;
	err = fidfd_ep_enable(ep);
	/* A verbs peer knows us by our path's own port, so the path takes the name. */
	if (!err && fidfd_msg_is_verbs(ep))
		fidfd_listener_unbind(ep->listener);
	return err;
}

static int fidfd_msg_answer(struct fidfd_conn *conn, struct fidfd_path *request,
			    struct fidfd_private_data *pdata)
{
	struct fidfd_xprt *xprt = fidfd_xprts_find(conn->conns->xprts, request);

	if (IS_ERR(xprt))
		return PTR_ERR(xprt);
	fidfd_conn_accept(conn, xprt, request, pdata);
	return 0;
}

static int fidfd_msg_open_path(struct fidfd_ep *ep,
			       const struct fidfd_cm_data *data,
			       const struct fidfd_addr *to)
{
	struct fidfd_conn *conn = fidfd_conn_create(&ep->proto.conns, to, 0);
	bool is_long = data->len > FIDFD_MAX_CM_DATA;
	struct fidfd_msg_ep *msg = to_msg(ep);
	struct fidfd_private_data pdata;
	int err;

	/* An earlier call may have failed. */
	kfree(msg->long_data);
	msg->long_data =
		is_long ? kmemdup(data, sizeof(*data), GFP_KERNEL_ACCOUNT) :
			  NULL;
	if (!conn || (is_long && !msg->long_data))
		return -ENOMEM;
	fidfd_msg_greet(conn, &pdata,
			msg->request ? is_long :
				       ep->proto.flags & FIDFD_EP_LONG_CM_DATA);
	if (!is_long) {
		pdata.len = data->len;
		memcpy(pdata.data, data->bytes, data->len);
	}
	if (msg->request)
		return fidfd_msg_answer(conn, msg->request, &pdata);

	if (is_long) {
		msg->part = fidfd_cm_new_id();
		fidfd_msg_add_part(msg, &pdata);
	}
	pdata.port = conn->conns->self.addr.port;
	err = fidfd_conn_connect(conn, &pdata);
	if (!err)
		conn->path->connect_ticks = FIDFD_ANSWER_TICKS;
	return err;
}

/*
 * The name to connect to. No device has a loopback address, so a listener that has
 * only a device needs its own address or, if that is a wildcard, ours.
 */
static struct fidfd_addr fidfd_msg_target(struct fidfd_ep *ep,
					  const struct fidfd_addr *to)
{
	const struct fidfd_addr *self = &ep->proto.conns.self.addr;
	struct net *net = ep->obj.fabric->net;
	struct fidfd_addr addr = *to;

	if (!fidfd_addr_is_loopback(to) || fidfd_name_is_near(net, to, false))
		return addr;
	fidfd_name_resolve(net, &addr);
	if (fidfd_addr_is_loopback(&addr) && self->port) {
		addr = *self;
		addr.port = to->port;
	}
	return addr;
}

static int fidfd_msg_begin(struct fidfd_msg_ep *msg, const struct fidfd_cm *cmd,
			   const struct fidfd_cm_data *data)
{
	struct fidfd_ep *ep = &msg->ep;
	const struct fidfd_addr peer =
		msg->request ? ep->peer : fidfd_msg_target(ep, &cmd->addr);
	struct fidfd_eq_entry *connected, *shutdown;
	int err;

	if (ep->proto.state != FIDFD_EP_IDLE)
		return ep->proto.state == FIDFD_EP_DEAD ? -ENODEV : -EBADFD;

	if (msg->request)
		fidfd_eq_expect_accept(ep->eq, ep);
	connected = fidfd_eq_entry_alloc(fidfd_msg_max_data(ep));
	shutdown = fidfd_eq_entry_alloc(0);
	err = connected && shutdown ? ep->ops->connect(ep, data, &peer) :
				      -ENOMEM;
	if (err) {
		kfree(connected);
		kfree(shutdown);
		return err;
	}

	connected->event.len = 0;
	msg->request = NULL;
	msg->connected = connected;
	msg->shutdown = shutdown;
	ep->peer = peer;
	fidfd_ep_set_state(ep, FIDFD_EP_CONNECTING);
	return 0;
}

static long fidfd_msg_open(struct fidfd_ep *ep, const struct fidfd_cm *cmd,
			   bool accept)
{
	struct fidfd_cm_data data;
	int err = 0;

	/* A length that is too great is refused below, after the endpoint's state. */
	if (cmd->len <= fidfd_msg_max_data(ep))
		err = fidfd_cm_data_import(&data, cmd);
	if (err)
		return err;
	mutex_lock(&ep->setup);
	err = fidfd_msg_prepare(ep, cmd, accept);
	if (!err) {
		fidfd_progress_lock(fidfd_ep_progress(ep));
		err = fidfd_msg_begin(to_msg(ep), cmd, &data);
		fidfd_progress_unlock(fidfd_ep_progress(ep));
	}
	mutex_unlock(&ep->setup);
	return err;
}

/**
 * fidfd_msg_connect() - handle FIDFD_EP_CONNECT, which also enables
 * @obj: an endpoint of any kind
 * @arg: a struct fidfd_cm
 *
 * Context: The owner's thread. Takes the setup lock and the progress lock.
 * Return: 0 if an event will follow, or a negative errno.
 */
long fidfd_msg_connect(struct fidfd_obj *obj, void *arg)
{
	return fidfd_msg_open(to_ep(obj), arg, false);
}

/**
 * fidfd_msg_accept() - handle FIDFD_EP_ACCEPT, which also enables
 * @obj: an endpoint of any kind
 * @arg: a struct fidfd_cm
 *
 * Context: The owner's thread. Takes the setup lock and the progress lock.
 * Return: 0 if an event will follow, or a negative errno.
 */
long fidfd_msg_accept(struct fidfd_obj *obj, void *arg)
{
	return fidfd_msg_open(to_ep(obj), arg, true);
}

/**
 * fidfd_msg_shutdown() - handle FIDFD_EP_SHUTDOWN
 * @obj: an endpoint of any kind
 * @arg: unused
 *
 * Context: The owner's thread. Takes the setup lock, and quiesces the endpoint.
 * Return: 0, -EBADFD for another kind, or -ENOTCONN if it never began to connect.
 */
long fidfd_msg_shutdown(struct fidfd_obj *obj, void *arg)
{
	struct fidfd_ep *ep = to_ep(obj);
	int err = 0;

	mutex_lock(&ep->setup);
	if (!ep->ops->connect)
		err = -EBADFD;
	else if (!ep->enabled || fidfd_ep_state(ep) == FIDFD_EP_IDLE)
		err = -ENOTCONN;
	else if (fidfd_ep_state(ep) < FIDFD_EP_CLOSED &&
		 !READ_ONCE(obj->domain->dead))
		fidfd_ep_quiesce(ep, FIDFD_EP_SHUT_DOWN, false);
	mutex_unlock(&ep->setup);
	return err;
}

static int fidfd_msg_take_name(struct fidfd_ep *ep, int pep_fd)
{
	struct fidfd_addr addr;
	int err = fidfd_pep_take_name(pep_fd, ep->obj.fabric->net, &addr);

	if (err)
		return err;
	mutex_lock(&ep->setup);
	err = fidfd_ep_set_name(ep, &addr);
	mutex_unlock(&ep->setup);
	return err;
}

static int fidfd_msg_take_request(struct fidfd_ep *ep, int pep_fd, u64 id)
{
	struct fidfd_path *path;
	int tos;

	path = fidfd_pep_take_request(pep_fd, ep->obj.fabric->net, id,
				      fidfd_msg_is_verbs(ep), &tos);
	if (IS_ERR(path))
		return PTR_ERR(path);
	to_msg(ep)->request = path;
	ep->proto.conns.self.addr = path->local;
	ep->peer = path->peer;
	if (ep->tos < 0)
		ep->tos = tos;
	return 0;
}

/**
 * fidfd_msg_init() - the ->init() of a connected endpoint
 * @ep: the endpoint
 * @cmd: what it is made from
 *
 * Context: No lock.
 * Return: 0, or a negative errno.
 */
int fidfd_msg_init(struct fidfd_ep *ep, const struct fidfd_ep_create *cmd)
{
	fidfd_ep_set_listener(ep, &to_msg(ep)->name, FIDFD_SERVICE_MSG);
	ep->proto.conns.cm = &fidfd_msg_cm_ops;
	if (cmd->parent_fd == -1)
		return fidfd_ep_check_no_parent(cmd);
	if (!cmd->index)
		return fidfd_msg_take_name(ep, cmd->parent_fd);
	return fidfd_msg_take_request(ep, cmd->parent_fd, cmd->index);
}

/**
 * fidfd_msg_may_rename() - its ->may_rename()
 * @ep: the endpoint
 *
 * Context: The setup lock.
 * Return: true until it connects, unless it is to accept.
 */
bool fidfd_msg_may_rename(struct fidfd_ep *ep)
{
	return !to_msg(ep)->request && fidfd_ep_state(ep) == FIDFD_EP_IDLE;
}

/**
 * fidfd_msg_withdraw() - its ->withdraw(): refuse a request that was never accepted
 * @ep: the endpoint
 *
 * Context: The setup lock.
 */
void fidfd_msg_withdraw(struct fidfd_ep *ep)
{
	struct fidfd_path *path = to_msg(ep)->request;

	if (path)
		path->ops->reject(path, FIDFD_REJECT_REFUSED, NULL, 0);
	to_msg(ep)->request = NULL;
}

static void fidfd_msg_show(struct fidfd_ep *ep, struct fidfd_report *r)
{
	struct fidfd_conn *conn;

	list_for_each_entry(conn, &ep->proto.conns.lru, lru_node)
		fidfd_show(r, TRANSPORT, conn->path->ops->transport);
	fidfd_ep_show_bounds(ep, r);
}

/**
 * fidfd_msg_free() - its ->free()
 * @ep: the endpoint
 *
 * Context: No lock.
 */
void fidfd_msg_free(struct fidfd_ep *ep)
{
	kfree(to_msg(ep)->connected);
	kfree(to_msg(ep)->shutdown);
	kfree(to_msg(ep)->long_data);
}

const struct fidfd_ep_ops fidfd_msg_ep_ops = {
	.type = FIDFD_EP_MSG,
	.traits = FIDFD_TRAIT_TRANSMITS | FIDFD_TRAIT_RECEIVES |
		  FIDFD_TRAIT_CONNECTED | FIDFD_TRAIT_BINDS_SHARED,
	.size = sizeof(struct fidfd_msg_ep),
	.service = FIDFD_SERVICE_MSG,
	.init = fidfd_msg_init,
	.may_rename = fidfd_msg_may_rename,
	.withdraw = fidfd_msg_withdraw,
	.connect = fidfd_msg_open_path,
	.quiesced = fidfd_msg_notify_end,
	.show = fidfd_msg_show,
	.free = fidfd_msg_free,
};

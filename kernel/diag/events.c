// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Events for netlink subscribers. A multicast group would show every user's
 * events to all of its members, so each socket gets a message of its own. This
 * file also instantiates the tracepoints.
 */
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <net/genetlink.h>
#include <net/sock.h>

#include "compat.h"
#include "core/report.h"
#include "diag/events.h"
#include "diag/viewer.h"
#include "xprt/errors.h"

#define CREATE_TRACE_POINTS
#include "diag/trace.h"

#define FIDFD_EVENT_SIZE 768

/**
 * struct fidfd_subscriber - a socket that gets events
 * @node: in fidfd_subscribers
 * @sk: the socket, with a reference. Once it is dead, @portid may be another's.
 * @portid: its address
 * @viewer: with references to the credentials and the pid namespace
 */
struct fidfd_subscriber {
	struct list_head node;
	struct sock *sk;
	u32 portid;
	struct fidfd_viewer viewer;
};

/* One event, before it is formatted for each subscriber. */
struct fidfd_notification {
	struct fidfd_obj *obj;
	u32 device; /* without @obj */
	bool (*visible)(struct net *net, u32 device); /* likewise */
	enum fidfd_nl_event event;
	int error;
	const struct fidfd_addr *peer;
	enum fidfd_nl_transport transport; /* with @peer */
	const struct fidfd_path_report *path;
	const struct fidfd_cqe *cqe;
	struct fidfd_hw_error hw;
};

static const struct genl_family *fidfd_events_family __ro_after_init;

static DECLARE_RWSEM(fidfd_subscribers_lock); /* guards fidfd_subscribers */
static LIST_HEAD(fidfd_subscribers);

/**
 * fidfd_cqe_opcode() - tell from a completion's flags what the operation was
 * @cqe: the completion
 *
 * Context: Any context.
 * Return: the opcode.
 */
enum fidfd_opcode fidfd_cqe_opcode(const struct fidfd_cqe *cqe)
{
	bool read = cqe->flags & FIDFD_CQE_READ;

	if (cqe->flags & FIDFD_CQE_ATOMIC)
		return read ? FIDFD_OP_FETCH_ATOMIC : FIDFD_OP_ATOMIC;
	if (cqe->flags & FIDFD_CQE_RMA)
		return read ? FIDFD_OP_READ : FIDFD_OP_WRITE;
	return cqe->flags & FIDFD_CQE_SEND ? FIDFD_OP_SEND : FIDFD_OP_RECV;
}

static void fidfd_show_hw_error(struct fidfd_report *r,
				struct fidfd_hw_error hw)
{
	char text[FIDFD_HW_TEXT];

	fidfd_hw_describe(hw, text);
	fidfd_show(r, HW_SOURCE, hw.source);
	fidfd_show(r, HW_CODE, hw.code);
	fidfd_show(r, HW_DETAIL, hw.detail);
	fidfd_show_name(r, FIDFD_A_HW_ERROR, text);
}

static void fidfd_notify_one(const struct fidfd_subscriber *sub,
			     const struct fidfd_notification *note)
{
	struct fidfd_report r = {
		.skb = genlmsg_new(FIDFD_EVENT_SIZE, GFP_KERNEL | __GFP_NOWARN),
		.family = fidfd_events_family,
		.pid_ns = sub->viewer.pid_ns,
		.user_ns = sub->viewer.cred->user_ns,
		.cmd = FIDFD_CMD_EVENT,
	};

	if (!r.skb) {
		WRITE_ONCE(sub->sk->sk_err, ENOBUFS);
		sk_error_report(sub->sk);
		return;
	}
	if (note->obj) {
		fidfd_message_begin(&r,
				    (enum fidfd_nl_kind)note->obj->class->kind);
		fidfd_show_identity(&r, note->obj);
	} else {
		fidfd_message_begin(&r, FIDFD_NL_DEVICE);
		fidfd_show(&r, DEVICE, note->device);
	}
	fidfd_show(&r, TIME_NS, ktime_get_real_ns());
	fidfd_show(&r, EVENT, note->event);
	if (note->peer) {
		fidfd_show_addr(&r, PEER, note->peer);
		fidfd_show(&r, TRANSPORT, note->transport);
	}
	if (note->path)
		fidfd_show_path(&r, note->path,
				note->event == FIDFD_NL_PATH_DOWN ?
					FIDFD_STATE_DOWN :
					FIDFD_STATE_READY);
	if (note->cqe)
		fidfd_show(&r, OPCODE, fidfd_cqe_opcode(note->cqe));
	if (note->error)
		fidfd_show(&r, ERROR, note->error);
	if (note->hw.source)
		fidfd_show_hw_error(&r, note->hw);

	/* This never waits: a socket that is full gets ENOBUFS. */
	if (fidfd_message_end(&r))
		genlmsg_unicast(sub->viewer.net, r.skb, sub->portid);
	else
		nlmsg_free(r.skb);
}

static bool fidfd_subscriber_wants(const struct fidfd_subscriber *sub,
				   const struct fidfd_notification *note)
{
	if (sock_flag(sub->sk, SOCK_DEAD))
		return false;
	if (note->obj)
		return fidfd_viewer_sees(&sub->viewer, note->obj);
	return fidfd_viewer_wants_device(&sub->viewer, note->device) &&
	       note->visible(sub->viewer.net, note->device);
}

static void fidfd_notify_all(const struct fidfd_notification *note)
{
	struct fidfd_subscriber *sub;

	might_sleep();
	if (list_empty(&fidfd_subscribers))
		return;
	down_read(&fidfd_subscribers_lock);
	list_for_each_entry(sub, &fidfd_subscribers, node)
		if (fidfd_subscriber_wants(sub, note))
			fidfd_notify_one(sub, note);
	up_read(&fidfd_subscribers_lock);
}

/**
 * fidfd_conn_event() - report a connection event to tracers and subscribers
 * @ep: the endpoint
 * @event: what happened
 * @peer: the other end
 * @transport: the way to it
 * @err: 0 or a negative errno
 * @hw: the hardware error behind @err, or all zero
 *
 * Context: May sleep. Takes only fidfd_subscribers_lock, which is a leaf.
 */
void fidfd_conn_event(struct fidfd_obj *ep, enum fidfd_nl_event event,
		      const struct fidfd_addr *peer,
		      enum fidfd_nl_transport transport, int err,
		      struct fidfd_hw_error hw)
{
	trace_fidfd_connection(ep->id, event, peer, err);
	fidfd_notify_all(&(struct fidfd_notification){ .obj = ep,
						       .event = event,
						       .error = -err,
						       .peer = peer,
						       .transport = transport,
						       .hw = hw });
}

/**
 * fidfd_path_event() - report that a connection has lost its path, or replaced it
 * @ep: the endpoint
 * @event: FIDFD_NL_PATH_DOWN or FIDFD_NL_FAILOVER
 * @peer: the other end's name
 * @path: the path that has gone, or the new one
 * @err: why the old one went: 0 or a negative errno
 * @hw: the hardware error behind @err, or all zero
 *
 * Context: May sleep. Takes only fidfd_subscribers_lock, which is a leaf.
 */
void fidfd_path_event(struct fidfd_obj *ep, enum fidfd_nl_event event,
		      const struct fidfd_addr *peer,
		      const struct fidfd_path_report *path, int err,
		      struct fidfd_hw_error hw)
{
	trace_fidfd_connection(ep->id, event, peer, err);
	fidfd_notify_all(
		&(struct fidfd_notification){ .obj = ep,
					      .event = event,
					      .error = -err,
					      .peer = peer,
					      .transport = FIDFD_TRANSPORT_RC,
					      .path = path,
					      .hw = hw });
}

/**
 * fidfd_datagram_hw_event() - report a datagram endpoint's hardware error
 * @ep: the endpoint
 * @peer: whom it could not look up, or NULL if its queue has failed
 * @hw: the error
 *
 * Context: May sleep. Takes only fidfd_subscribers_lock, which is a leaf.
 */
void fidfd_datagram_hw_event(struct fidfd_obj *ep,
			     const struct fidfd_addr *peer,
			     struct fidfd_hw_error hw)
{
	fidfd_notify_all(
		&(struct fidfd_notification){ .obj = ep,
					      .event = FIDFD_NL_HARDWARE,
					      .peer = peer,
					      .transport = FIDFD_TRANSPORT_UD,
					      .hw = hw });
}

/**
 * fidfd_device_hw_event() - report an error of a device or of one of its ports
 * @index: the device's
 * @hw: the error
 * @visible: says whether a network namespace may use the device
 *
 * Context: May sleep. Takes fidfd_subscribers_lock, and calls @visible under it.
 */
void fidfd_device_hw_event(u32 index, struct fidfd_hw_error hw,
			   bool (*visible)(struct net *net, u32 index))
{
	fidfd_notify_all(
		&(struct fidfd_notification){ .device = index,
					      .visible = visible,
					      .event = FIDFD_NL_HARDWARE,
					      .hw = hw });
}

/**
 * fidfd_error_event() - report a failed operation to subscribers
 * @ep: the endpoint
 * @cqe: the error completion
 *
 * Context: May sleep. Takes only fidfd_subscribers_lock, which is a leaf.
 */
void fidfd_error_event(struct fidfd_obj *ep, const struct fidfd_cqe *cqe)
{
	fidfd_notify_all(
		&(struct fidfd_notification){ .obj = ep,
					      .event = FIDFD_NL_OP_FAILED,
					      .error = cqe->error,
					      .cqe = cqe,
					      .hw = fidfd_cqe_hw_error(cqe) });
}

static int fidfd_subscriber_add(struct fidfd_subscriber *new)
{
	struct fidfd_subscriber *sub;
	unsigned int count = 0;

	lockdep_assert_held_write(&fidfd_subscribers_lock);
	list_for_each_entry(sub, &fidfd_subscribers, node) {
		if (sub->sk == new->sk)
			return -EEXIST;
		count += uid_eq(sub->viewer.cred->euid, new->viewer.cred->euid);
	}
	if (count >= FIDFD_MAX_SUBSCRIBERS)
		return -ENOSPC;
	sock_hold(new->sk);
	get_cred(new->viewer.cred);
	get_pid_ns(new->viewer.pid_ns);
	list_add_tail(&new->node, &fidfd_subscribers);
	return 0;
}

/**
 * fidfd_subscribe() - handle FIDFD_CMD_SUBSCRIBE
 * @skb: the request
 * @info: its attributes, which select the objects
 *
 * The subscription lasts until the socket is closed.
 *
 * Context: Takes fidfd_subscribers_lock.
 * Return: 0, -EEXIST if the socket has subscribed already, -ENOSPC at the
 * user's limit, -ERANGE for a bad filter, or -ENOMEM.
 */
int fidfd_subscribe(struct sk_buff *skb, struct genl_info *info)
{
	struct fidfd_subscriber *sub =
		kzalloc(sizeof(*sub), GFP_KERNEL_ACCOUNT);
	int err;

	if (!sub)
		return -ENOMEM;
	sub->sk = NETLINK_CB(skb).sk;
	sub->portid = info->snd_portid;
	down_write(&fidfd_subscribers_lock);
	err = fidfd_viewer_init(&sub->viewer, skb, info->attrs) ?:
		      fidfd_subscriber_add(sub);
	up_write(&fidfd_subscribers_lock);
	if (err)
		kfree(sub);
	return err;
}

static void fidfd_send_done(const struct fidfd_subscriber *sub)
{
	struct sk_buff *skb = nlmsg_new(0, GFP_KERNEL);

	if (skb && nlmsg_put(skb, 0, 0, NLMSG_DONE, 0, 0))
		genlmsg_unicast(sub->viewer.net, skb, sub->portid);
	else
		nlmsg_free(skb);
}

/* Removes subscribers whose sockets are closed or, with @all, every one. */
static void fidfd_subscribers_prune(bool all)
{
	struct fidfd_subscriber *sub, *next;

	down_write(&fidfd_subscribers_lock);
	list_for_each_entry_safe(sub, next, &fidfd_subscribers, node) {
		if (!sock_flag(sub->sk, SOCK_DEAD)) {
			if (!all)
				continue;
			fidfd_send_done(sub);
		}
		list_del(&sub->node);
		put_pid_ns(sub->viewer.pid_ns);
		put_cred(sub->viewer.cred);
		sock_put(sub->sk);
		kfree(sub);
	}
	up_write(&fidfd_subscribers_lock);
}

static int fidfd_socket_closed(struct notifier_block *block,
			       unsigned long event, void *data)
{
	const struct netlink_notify *notify = data;

	if (event == NETLINK_URELEASE && notify->protocol == NETLINK_GENERIC &&
	    !list_empty(&fidfd_subscribers))
		fidfd_subscribers_prune(false);
	return NOTIFY_DONE;
}

static struct notifier_block fidfd_socket_notifier = {
	.notifier_call = fidfd_socket_closed,
};

/**
 * fidfd_events_init() - start watching for subscribers' sockets to close
 * @family: the netlink family of the events
 *
 * Context: Module load.
 * Return: 0 or a negative errno.
 */
int __init fidfd_events_init(const struct genl_family *family)
{
	fidfd_events_family = family;
	return netlink_register_notifier(&fidfd_socket_notifier);
}

/**
 * fidfd_events_exit() - end every subscription with NLMSG_DONE
 *
 * Context: Module unload, or a failed load.
 */
void fidfd_events_exit(void)
{
	netlink_unregister_notifier(&fidfd_socket_notifier);
	fidfd_subscribers_prune(true);
}

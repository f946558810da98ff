// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Events for subscribers. A multicast group would show every user's to all of
 * its members, so each socket gets a message of its own.
 */
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <linux/slab.h>
#include <net/sock.h>

#include "diag/internal.h"

#define CREATE_TRACE_POINTS
#include "diag/trace.h"

#define FIDFD_EVENT_SIZE 384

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

struct fidfd_news {
	struct fidfd_obj *obj;
	enum fidfd_nl_event event;
	int error;
	const struct fidfd_addr *peer;
	const struct fidfd_cqe *cqe;
};

static DECLARE_RWSEM(fidfd_subscribers_lock); /* guards fidfd_subscribers */
static LIST_HEAD(fidfd_subscribers);

enum fidfd_opcode fidfd_cqe_opcode(const struct fidfd_cqe *cqe)
{
	bool read = cqe->flags & FIDFD_CQE_READ;

	if (cqe->flags & FIDFD_CQE_ATOMIC)
		return read ? FIDFD_OP_FETCH_ATOMIC : FIDFD_OP_ATOMIC;
	if (cqe->flags & FIDFD_CQE_RMA)
		return read ? FIDFD_OP_READ : FIDFD_OP_WRITE;
	return cqe->flags & FIDFD_CQE_SEND ? FIDFD_OP_SEND : FIDFD_OP_RECV;
}

static void fidfd_tell(const struct fidfd_subscriber *sub,
		       const struct fidfd_news *news)
{
	struct fidfd_report r = {
		.skb = genlmsg_new(FIDFD_EVENT_SIZE, GFP_KERNEL | __GFP_NOWARN),
		.viewer = &sub->viewer,
		.cmd = FIDFD_CMD_EVENT,
	};

	if (!r.skb) {
		WRITE_ONCE(sub->sk->sk_err, ENOBUFS);
		sk_error_report(sub->sk);
		return;
	}
	fidfd_message_begin(&r, (enum fidfd_nl_kind)news->obj->class->kind);
	fidfd_show_identity(&r, news->obj);
	fidfd_show(&r, TIME_NS, ktime_get_real_ns());
	fidfd_show(&r, EVENT, news->event);
	if (news->peer)
		fidfd_show_addr(&r, PEER, news->peer);
	if (news->cqe)
		fidfd_show(&r, OPCODE, fidfd_cqe_opcode(news->cqe));
	if (news->error)
		fidfd_show(&r, ERROR, news->error);

	/* This never waits: a full socket is given ENOBUFS. */
	if (fidfd_message_end(&r))
		genlmsg_unicast(sub->viewer.net, r.skb, sub->portid);
	else
		nlmsg_free(r.skb);
}

static void fidfd_publish(const struct fidfd_news *news)
{
	struct fidfd_subscriber *sub;

	might_sleep();
	if (list_empty(&fidfd_subscribers))
		return;
	down_read(&fidfd_subscribers_lock);
	list_for_each_entry(sub, &fidfd_subscribers, node)
		if (fidfd_viewer_sees(&sub->viewer, news->obj) &&
		    !sock_flag(sub->sk, SOCK_DEAD))
			fidfd_tell(sub, news);
	up_read(&fidfd_subscribers_lock);
}

void fidfd_conn_event(struct fidfd_obj *ep, enum fidfd_nl_event event,
		      const struct fidfd_addr *peer, int err)
{
	trace_fidfd_connection(ep->id, event, peer, err);
	fidfd_publish(&(struct fidfd_news){
		.obj = ep, .event = event, .error = -err, .peer = peer });
}

void fidfd_error_event(struct fidfd_obj *ep, const struct fidfd_cqe *cqe)
{
	fidfd_publish(&(struct fidfd_news){ .obj = ep,
					    .event = FIDFD_NL_OP_FAILED,
					    .error = cqe->error,
					    .cqe = cqe });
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

static void fidfd_say_goodbye(const struct fidfd_subscriber *sub)
{
	struct sk_buff *skb = nlmsg_new(0, GFP_KERNEL);

	if (skb && nlmsg_put(skb, 0, 0, NLMSG_DONE, 0, 0))
		genlmsg_unicast(sub->viewer.net, skb, sub->portid);
	else
		nlmsg_free(skb);
}

static void fidfd_subscribers_prune(bool all)
{
	struct fidfd_subscriber *sub, *next;

	down_write(&fidfd_subscribers_lock);
	list_for_each_entry_safe(sub, next, &fidfd_subscribers, node) {
		if (!sock_flag(sub->sk, SOCK_DEAD)) {
			if (!all)
				continue;
			fidfd_say_goodbye(sub);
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

int fidfd_events_init(void)
{
	return netlink_register_notifier(&fidfd_socket_notifier);
}

void fidfd_events_exit(void)
{
	netlink_unregister_notifier(&fidfd_socket_notifier);
	fidfd_subscribers_prune(true);
}

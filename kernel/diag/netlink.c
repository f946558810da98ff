// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The generic netlink family, and its dumps of devices, objects and their
 * parts. A dump holds nothing between calls: it resumes at an id.
 */
#include <linux/module.h>
#include <net/genetlink.h>
#include <net/sock.h>

#include "core/id.h"
#include "core/report.h"
#include "diag/events.h"
#include "diag/netlink.h"
#include "diag/viewer.h"
#include "xprt/device.h"

/* Holds an endpoint with both of its lists, after the skb's own overhead. */
#define FIDFD_DUMP_ALLOC (3 * SZ_4K)

/* Where a dump resumes. It lives in the callback's zeroed scratch space. */
struct fidfd_cursor {
	unsigned long id;
	u64 next_part;
};

static_assert(FIDFD_KIND_FABRIC == (int)FIDFD_NL_FABRIC);
static_assert(FIDFD_KIND_EP == (int)FIDFD_NL_EP);

static struct genl_family fidfd_family;

static const struct nla_policy fidfd_policy[] = {
	[FIDFD_A_LISTS] = { .type = NLA_FLAG },
	[FIDFD_A_PID] = { .type = NLA_U64 },
	[FIDFD_A_DEVICE] = { .type = NLA_U64 },
};

static struct fidfd_cursor *fidfd_cursor(struct netlink_callback *cb)
{
	BUILD_BUG_ON(sizeof(struct fidfd_cursor) > sizeof(cb->ctx));
	return (struct fidfd_cursor *)cb->ctx;
}

static int fidfd_dump_start(struct netlink_callback *cb)
{
	cb->min_dump_alloc = FIDFD_DUMP_ALLOC;
	return 0;
}

/* A full skb asks for another call, and an empty one ends the dump. */
static int fidfd_dump_result(const struct fidfd_report *r)
{
	return r->full && !r->skb->len ? -EMSGSIZE : r->skb->len;
}

static int fidfd_dump_devices(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct fidfd_cursor *cursor = fidfd_cursor(cb);
	struct fidfd_report r = {
		.skb = skb,
		.cb = cb,
		.family = &fidfd_family,
		.cmd = FIDFD_CMD_GET_DEVICES,
	};

	for (;;) {
		struct fidfd_device_find find = { .index = cursor->id };

		if (fidfd_device_find(sock_net(cb->skb->sk), &find))
			break;
		fidfd_message_begin(&r, FIDFD_NL_DEVICE);
		fidfd_show(&r, DEVICE, find.out_index);
		fidfd_show_name(&r, FIDFD_A_NAME, find.out_name);
		fidfd_show(&r, DEVICE_FLAGS, find.out_flags);
		fidfd_show(&r, MTU, find.out_mtu);
		if (!fidfd_message_end(&r))
			break;
		cursor->id = find.out_index + 1UL;
	}
	return fidfd_dump_result(&r);
}

static int fidfd_dump_ignored(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct fidfd_cursor *cursor = fidfd_cursor(cb);
	struct net *net = sock_net(cb->skb->sk);
	struct fidfd_report r = {
		.skb = skb,
		.cb = cb,
		.family = &fidfd_family,
		.cmd = FIDFD_CMD_GET_IGNORED,
	};
	char name[FIDFD_DEVICE_NAME];
	u32 index = cursor->id;
	const char *lacks;

	while ((lacks = fidfd_device_ignored(net, &index, name))) {
		fidfd_message_begin(&r, FIDFD_NL_DEVICE);
		fidfd_show(&r, DEVICE, index);
		fidfd_show_name(&r, FIDFD_A_NAME, name);
		fidfd_show_name(&r, FIDFD_A_LACKS, lacks);
		if (!fidfd_message_end(&r))
			break;
		cursor->id = ++index;
	}
	return fidfd_dump_result(&r);
}

static void fidfd_dump_object(struct fidfd_report *r, struct fidfd_obj *obj)
{
	if (r->cmd == FIDFD_CMD_GET_PARTS) {
		if (obj->class->show_parts)
			obj->class->show_parts(obj, r);
		return;
	}
	fidfd_message_begin(r, (enum fidfd_nl_kind)obj->class->kind);
	fidfd_show_identity(r, obj);
	fidfd_obj_show(obj, r);
	fidfd_message_end(r);
}

static bool fidfd_visible(const struct fidfd_obj *obj, const void *viewer)
{
	return fidfd_viewer_sees(viewer, obj);
}

static int fidfd_dump_objects(struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct genlmsghdr *request = nlmsg_data(cb->nlh);
	struct fidfd_cursor *cursor = fidfd_cursor(cb);
	struct nlattr *attrs[ARRAY_SIZE(fidfd_policy)];
	struct fidfd_viewer viewer;
	struct fidfd_report r = {
		.skb = skb,
		.cb = cb,
		.family = &fidfd_family,
		.cmd = request->cmd,
	};
	unsigned long id = cursor->id;
	struct fidfd_obj *obj;
	int err;

	/* Kernels differ in where they keep their own parse of the request. */
	err = genlmsg_parse(cb->nlh, &fidfd_family, attrs, fidfd_family.maxattr,
			    fidfd_policy, cb->extack);
	err = err ?: fidfd_viewer_init(&viewer, cb->skb, attrs);
	if (err)
		return err;
	r.pid_ns = viewer.pid_ns;
	r.user_ns = viewer.cred->user_ns;
	r.lists = attrs[FIDFD_A_LISTS];
	while (!r.full && (obj = fidfd_id_next(&id, fidfd_visible, &viewer))) {
		r.next_part = id == cursor->id ? cursor->next_part : 0;
		fidfd_dump_object(&r, obj);
		fidfd_obj_put(obj);
		cursor->id = r.full ? id : ++id;
		cursor->next_part = r.full ? r.next_part : 0;
		cond_resched();
	}
	return fidfd_dump_result(&r);
}

static const struct genl_ops fidfd_ops[] = {
	{ .cmd = FIDFD_CMD_GET_DEVICES, .dumpit = fidfd_dump_devices },
	{
		.cmd = FIDFD_CMD_GET_OBJECTS,
		.start = fidfd_dump_start,
		.dumpit = fidfd_dump_objects,
	},
	{ .cmd = FIDFD_CMD_GET_PARTS, .dumpit = fidfd_dump_objects },
	{ .cmd = FIDFD_CMD_SUBSCRIBE, .doit = fidfd_subscribe },
	{ .cmd = FIDFD_CMD_GET_IGNORED, .dumpit = fidfd_dump_ignored },
};

static struct genl_family fidfd_family __ro_after_init = {
	.name = FIDFD_NL_NAME,
	.version = FIDFD_NL_VERSION,
	.maxattr = ARRAY_SIZE(fidfd_policy) - 1,
	.policy = fidfd_policy,
	.netnsok = true,
	/*
	 * A dump waits for endpoints' locks, and must not block other requests.
	 */
	.parallel_ops = true,
	.module = THIS_MODULE,
	.ops = fidfd_ops,
	.n_ops = ARRAY_SIZE(fidfd_ops),
};

/**
 * fidfd_netlink_init() - register the netlink family
 *
 * Context: Module load.
 * Return: 0 or a negative errno.
 */
int __init fidfd_netlink_init(void)
{
	int err = fidfd_events_init(&fidfd_family);

	if (err)
		return err;
	err = genl_register_family(&fidfd_family);
	if (err)
		fidfd_events_exit();
	return err;
}

/**
 * fidfd_netlink_exit() - unregister the family, and end all subscriptions
 *
 * Context: Module unload, or a failed load.
 */
void fidfd_netlink_exit(void)
{
	genl_unregister_family(&fidfd_family);
	fidfd_events_exit();
}

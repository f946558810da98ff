// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Making a link and ending it. The steps are rdma_cm's: one end asks, the other
 * accepts or rejects, and the first confirms. So the layers above see the same
 * order of events on every transport.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

#include "compat.h"
#include "core/fault_inject.h"
#include "xprt/listener.h"
#include "xprt/local/cm.h"
#include "xprt/local/frames.h"
#include "xprt/local/mr.h"
#include "xprt/name.h"

static void fidfd_link_put(struct fidfd_link *link)
{
	if (!refcount_dec_and_test(&link->refs))
		return;
	fidfd_local_inbox_empty(&link->ends[0].inbox);
	fidfd_local_inbox_empty(&link->ends[1].inbox);
	kfree(link);
}

static unsigned int fidfd_local_events(struct fidfd_local_path *lp)
{
	unsigned int events;

	spin_lock(&lp->link->lock);
	events = lp->inbox.events;
	spin_unlock(&lp->link->lock);
	return events;
}

/* Tells the other end that we agree to the connection. */
static void fidfd_local_establish(struct fidfd_local_path *lp)
{
	lockdep_assert_held(&lp->link->lock);
	lp->peer->inbox.events |= FIDFD_LINK_ESTABLISHED;
	fidfd_local_kick(lp->peer, false);
}

static void fidfd_local_free_path(struct fidfd_local_path *lp)
{
	struct fidfd_xprt *xprt = lp->path.xprt;

	fidfd_progress_cancel(xprt->progress, &lp->work);
	fidfd_local_mrs_end(lp);
	fidfd_local_frames_end(lp);
	fidfd_name_release(lp->port);
	xprt->upcalls->down(&lp->path);
	fidfd_link_put(lp->link);
}

/* Brings a path up, or fails it, if the other end has said which. */
static void fidfd_local_advance(struct fidfd_local_path *lp)
{
	unsigned int events = fidfd_local_events(lp);
	struct fidfd_path *path = &lp->path;
	int err;

	if (!(events & FIDFD_LINK_ESTABLISHED)) {
		if (events & FIDFD_LINK_HUNG_UP)
			fidfd_local_disconnect(path, lp->inbox.error);
		return;
	}
	if (path->state == FIDFD_PATH_CONNECTING) {
		spin_lock(&lp->link->lock);
		fidfd_local_establish(lp);
		spin_unlock(&lp->link->lock);
	}
	path->state = FIDFD_PATH_UP;
	path->established = true;
	path->silent_ticks = 0;
	err = path->xprt->upcalls->up(path);
	if (err)
		fidfd_local_disconnect(path, err);
}

static void fidfd_local_work(struct fidfd_work *work)
{
	struct fidfd_local_path *lp =
		container_of(work, struct fidfd_local_path, work);

	if (unlikely(lp->path.state != FIDFD_PATH_UP)) {
		if (lp->path.state == FIDFD_PATH_DOWN) {
			fidfd_local_free_path(lp);
			return;
		}
		fidfd_local_advance(lp);
		if (lp->path.state != FIDFD_PATH_UP)
			return;
	}
	fidfd_local_poll(lp);
}

/**
 * fidfd_local_answered() - check whether the other end has accepted
 * @path: the path
 *
 * Context: Process context. Takes the link's lock.
 * Return: true once it has, even if ->up() is yet to be called.
 */
bool fidfd_local_answered(struct fidfd_path *path)
{
	return fidfd_local_events(to_local_path(path)) & FIDFD_LINK_ESTABLISHED;
}

/* Gives the connecting end our answer, unless it has given up. */
static void fidfd_local_answer(struct fidfd_local_path *lp,
			       const struct fidfd_private_data *answer)
{
	lockdep_assert_held(&lp->link->lock);
	if (!(lp->inbox.events & FIDFD_LINK_HUNG_UP))
		lp->peer->path.pdata = *answer;
}

/**
 * fidfd_local_reject() - refuse a request and free it
 * @path: a request
 * @reason: the reject reason for the peer
 * @data: the user's data for the peer
 * @len: bytes of @data, at most FIDFD_MAX_CM_DATA
 *
 * Context: Process context; needs no progress lock.
 */
void fidfd_local_reject(struct fidfd_path *path,
			enum fidfd_reject_reason reason, const void *data,
			u8 len)
{
	struct fidfd_private_data answer = { .code = reason, .len = len };
	struct fidfd_local_path *lp = to_local_path(path);

	fidfd_private_data_stamp(&answer, FIDFD_WIRE_VERSION,
				 FIDFD_WIRE_VERSION);
	if (len)
		memcpy(answer.data, data, len);
	spin_lock(&lp->link->lock);
	fidfd_local_answer(lp, &answer);
	spin_unlock(&lp->link->lock);
	fidfd_local_hang_up(lp, fidfd_reject_errno(reason));
	fidfd_link_put(lp->link);
}

/* Fills in the part of our private data that the transport vouches for. */
static void fidfd_local_sign(const struct fidfd_xprt *xprt,
			     struct fidfd_private_data *pdata)
{
	kuid_t uid = xprt->progress->domain->uid;

	fidfd_private_data_stamp(pdata, FIDFD_WIRE_VERSION, FIDFD_WIRE_VERSION);
	pdata->uid = cpu_to_le32(from_kuid(&init_user_ns, uid));
}

/**
 * fidfd_local_accept() - accept a request
 * @path: a request that a listener's user has kept
 * @xprt: the open transport context that it joins
 * @answer: our private data; the magic, version, code and uid are filled in
 *	here, and features that the peer lacks are cleared
 *
 * The path ends in ->down(), whatever goes wrong.
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_accept(struct fidfd_path *path, struct fidfd_xprt *xprt,
			const struct fidfd_private_data *answer)
{
	struct fidfd_local_path *lp = to_local_path(path);
	struct fidfd_private_data pdata = *answer;

	lockdep_assert_held(&xprt->progress->lock);
	fidfd_local_sign(xprt, &pdata);
	pdata.code = FIDFD_REJECT_NONE;
	pdata.features &= path->pdata.features;
	path->xprt = xprt;
	path->state = FIDFD_PATH_ACCEPTING;

	spin_lock(&lp->link->lock);
	lp->inbox.progress = xprt->progress;
	fidfd_local_answer(lp, &pdata);
	fidfd_local_establish(lp);
	/* The other end may have given up while this was only a request. */
	if (lp->inbox.events)
		fidfd_local_kick(lp, false);
	spin_unlock(&lp->link->lock);
}

static enum fidfd_reject_reason fidfd_local_ask(struct fidfd_listener *listener,
						struct fidfd_path *path)
{
	enum fidfd_reject_reason reason;
	struct mem_cgroup *old_memcg;
	unsigned int nth;

	if (!fidfd_listener_serves(listener, path->pdata.code))
		return FIDFD_REJECT_SERVICE;
	old_memcg = set_active_memcg(listener->memcg);
	nth = fidfd_fault_inject_begin();
	reason = listener->request(listener, path);
	fidfd_fault_inject_end(nth);
	set_active_memcg(old_memcg);
	return reason;
}

/*
 * Runs in a worker. Unbinding a listener waits for this, and must not wait for a
 * thread of the process that connects.
 */
static void fidfd_link_request(struct work_struct *work)
{
	struct fidfd_link *link =
		container_of(work, struct fidfd_link, request);
	enum fidfd_reject_reason reason = FIDFD_REJECT_REFUSED;
	struct fidfd_path *path = &link->ends[1].path;
	struct fidfd_listener *listener;
	struct net *net = link->net;
	struct fidfd_name *name;

	listener = fidfd_name_hold(net, &path->local, false, &name);
	if (listener) {
		reason = fidfd_local_ask(listener, path);
		fidfd_name_unhold(name);
	}
	if (reason != FIDFD_REJECT_NONE)
		fidfd_local_reject(path, reason, path->pdata.data,
				   path->refusal_len);
	put_net(net);
}

static struct fidfd_link *fidfd_link_alloc(const struct fidfd_xprt_ops *ops)
{
	struct fidfd_link *link = kzalloc(sizeof(*link), GFP_KERNEL_ACCOUNT);
	unsigned int i;

	if (!link)
		return NULL;
	refcount_set(&link->refs, 1);
	spin_lock_init(&link->lock);
	INIT_WORK(&link->request, fidfd_link_request);
	for (i = 0; i < ARRAY_SIZE(link->ends); i++) {
		struct fidfd_local_path *lp = &link->ends[i];

		lp->path.ops = ops;
		lp->path.lossless = true;
		lp->path.device = FIDFD_DEVICE_NONE;
		lp->path.connect_ticks = FIDFD_TIMEOUT_TICKS - 1;
		lp->link = link;
		lp->peer = &link->ends[!i];
		INIT_LIST_HEAD(&lp->inbox.frames);
		INIT_LIST_HEAD(&lp->inbox.returned);
		fidfd_work_init(&lp->work, fidfd_local_work);
		spin_lock_init(&lp->mr_lock);
		INIT_LIST_HEAD(&lp->mrs);
	}
	return link;
}

/* An endpoint that has no name gets a free port, on the address that it calls. */
static int fidfd_local_autobind(struct fidfd_local_path *lp)
{
	struct fidfd_addr addr = lp->path.peer;
	struct fidfd_name *name;

	addr.port = 0;
	name = fidfd_name_reserve(fidfd_xprt_net(lp->path.xprt), &addr,
				  FIDFD_NAME_LOCAL);
	if (IS_ERR(name))
		return PTR_ERR(name);
	lp->port = name;
	lp->path.local = name->addr;
	return 0;
}

/**
 * fidfd_local_connect() - start a path to a near peer
 * @xprt: the transport context
 * @from: our name, or all zero
 * @to: the peer's name
 * @pdata: our private data; the magic, versions and uid are filled in here
 *
 * Context: Needs the progress lock.
 * Return: the path, which ends in ->down() whatever goes wrong; or NULL for
 *	want of memory.
 */
struct fidfd_path *fidfd_local_connect(struct fidfd_xprt *xprt,
				       const struct fidfd_addr *from,
				       const struct fidfd_addr *to,
				       const struct fidfd_private_data *pdata)
{
	struct fidfd_link *link = fidfd_link_alloc(xprt->ops);
	struct fidfd_path *path, *request;
	int err;

	lockdep_assert_held(&xprt->progress->lock);
	if (!link)
		return NULL;
	path = &link->ends[0].path;
	path->xprt = xprt;
	path->state = FIDFD_PATH_CONNECTING;
	path->local = *from;
	path->peer = *to;
	link->ends[0].inbox.progress = xprt->progress;
	err = from->port ? 0 : fidfd_local_autobind(&link->ends[0]);
	if (err) {
		fidfd_local_disconnect(path, err);
		return path;
	}

	request = &link->ends[1].path;
	request->local = path->peer;
	request->peer = path->local;
	request->pdata = *pdata;
	fidfd_local_sign(xprt, &request->pdata);
	refcount_inc(&link->refs);
	link->net = get_net(fidfd_xprt_net(xprt));
	queue_work(fidfd_cm_wq, &link->request);
	return path;
}

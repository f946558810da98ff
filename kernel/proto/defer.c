// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Triggered operations and deferred work: a transmit or receive that is built
 * when it is posted, and starts when a counter reaches a threshold. A deferral
 * ties the request to a trigger of queues/trigger.c.
 */
#include <linux/sched/mm.h>
#include <linux/slab.h>

#include "compat.h"
#include "proto/defer.h"
#include "proto/recv.h"
#include "proto/rx.h"
#include "proto/tx.h"

/**
 * struct fidfd_deferral - a request and its trigger
 * @trigger: armed on @cntr
 * @cntr: what it waits for, with a use, until @req is taken
 * @done_cntr: for deferred work, with a use, until the request has it
 * @proto: where it was posted, with a reference
 * @node: in that endpoint's list, for as long as it has @req
 * @by_context: in that endpoint's index by context, for as long
 * @req: NULL if the endpoint has ended it while the trigger was firing
 * @is_tx: @req is a transmit, not a receive
 * @addr: a transmit's peer
 * @ctx: that peer's context index
 */
struct fidfd_deferral {
	struct fidfd_trigger trigger;
	struct fidfd_cntr *cntr;
	struct fidfd_cntr *done_cntr;
	struct fidfd_proto *proto;
	struct list_head node;
	struct fidfd_multimap_node by_context;
	struct fidfd_req *req;
	bool is_tx;
	struct fidfd_addr addr;
	u16 ctx;
};

/**
 * fidfd_deferral_destroy() - free a deferral whose trigger is not armed
 * @d: the deferral
 *
 * Context: With or without the progress lock.
 */
void fidfd_deferral_destroy(struct fidfd_deferral *d)
{
	if (d->done_cntr)
		fidfd_obj_unuse_async(fidfd_queue_obj(d->done_cntr));
	if (d->cntr)
		fidfd_obj_unuse_async(fidfd_queue_obj(d->cntr));
	fidfd_obj_put(d->proto->obj);
	kfree(d);
}

/*
 * Detaches the request, if @d still has it; the trigger is no longer armed. The
 * counter's use is dropped here, so that a program which sees the request end,
 * or has closed the endpoint, can close the counter.
 */
static struct fidfd_req *fidfd_deferral_take(struct fidfd_deferral *d)
{
	struct fidfd_req *req = d->req;

	if (!req)
		return NULL;
	fidfd_obj_unuse_async(fidfd_queue_obj(d->cntr));
	d->cntr = NULL;
	list_del_init(&d->node);
	fidfd_multimap_del(&d->proto->deferrals.by_context, &d->by_context);
	d->req = NULL;
	return req;
}

static void fidfd_deferral_start(struct fidfd_deferral *d,
				 struct fidfd_req *req)
{
	struct fidfd_proto *proto = d->proto;
	struct fidfd_peer *peer;
	struct fidfd_recv *recv;
	struct fidfd_tx *tx;

	if (!d->is_tx) {
		recv = container_of(req, struct fidfd_recv, req);
		fidfd_rx_read_ring(recv->rx);
		fidfd_recv_post(recv);
		return;
	}

	tx = container_of(req, struct fidfd_tx, req);
	peer = proto->connected ? fidfd_proto_only_peer(proto) :
				  fidfd_peer_get(proto, &d->addr, d->ctx);
	if (peer) {
		fidfd_tx_enqueue(peer, tx);
		fidfd_conn_schedule(&peer->conn);
	} else {
		fidfd_tx_finish(tx, -ENOMEM);
		fidfd_proto_flush(proto);
	}
}

static void fidfd_deferral_end(struct fidfd_trigger *trigger, bool fire)
{
	struct fidfd_deferral *d =
		container_of(trigger, struct fidfd_deferral, trigger);
	struct mem_cgroup *memcg = fidfd_mem_charge_to(d->proto->mem);
	struct fidfd_progress *progress = d->proto->conns.progress;
	struct fidfd_req *req;

	fidfd_progress_lock(progress);
	req = fidfd_deferral_take(d);
	if (req && fire) {
		fidfd_deferral_start(d, req);
	} else if (req) {
		if (d->is_tx)
			fidfd_tx_discard(
				container_of(req, struct fidfd_tx, req));
		fidfd_req_drop(req);
	}
	fidfd_progress_unlock(progress);
	set_active_memcg(memcg);
	fidfd_deferral_destroy(d);
}

static void fidfd_deferral_fire(struct fidfd_trigger *trigger)
{
	fidfd_deferral_end(trigger, true);
}

static void fidfd_deferral_drop(struct fidfd_trigger *trigger)
{
	fidfd_deferral_end(trigger, false);
}

static const struct fidfd_trigger_ops fidfd_deferral_ops = {
	.fire = fidfd_deferral_fire,
	.drop = fidfd_deferral_drop,
};

/**
 * fidfd_deferral_create() - allocate a deferral and look up its counters
 * @proto: the endpoint
 * @op: an operation with FIDFD_OP_TRIGGER or FIDFD_OP_DEFERRED
 * @extra: its counters and threshold
 *
 * Context: Process context, with no lock held.
 * Return: The deferral, not yet armed, or an ERR_PTR().
 */
struct fidfd_deferral *fidfd_deferral_create(struct fidfd_proto *proto,
					     const struct fidfd_op *op,
					     const struct fidfd_op_extra *extra)
{
	struct fidfd_deferral *d;
	struct fidfd_obj *obj;

	obj = fidfd_obj_from_fd(extra->trigger_fd, BIT(FIDFD_KIND_CNTR),
				proto->obj);
	if (IS_ERR(obj))
		return ERR_CAST(obj);
	d = kzalloc(sizeof(*d), GFP_KERNEL_ACCOUNT);
	if (!d) {
		fidfd_obj_unuse(obj);
		return ERR_PTR(-ENOMEM);
	}
	d->cntr = fidfd_to_cntr(obj);
	d->proto = proto;
	fidfd_obj_get(proto->obj);
	d->trigger.ops = &fidfd_deferral_ops;
	d->trigger.threshold = extra->threshold;
	d->trigger.context = op->context;
	d->trigger.deferred = op->flags & FIDFD_OP_DEFERRED;
	if (!d->trigger.deferred || extra->cntr_fd == -1)
		return d;

	obj = fidfd_obj_from_fd(extra->cntr_fd, BIT(FIDFD_KIND_CNTR),
				proto->obj);
	if (IS_ERR(obj)) {
		fidfd_deferral_destroy(d);
		return ERR_CAST(obj);
	}
	d->done_cntr = fidfd_to_cntr(obj);
	return d;
}

/**
 * fidfd_deferral_hold() - take a reference on the counter that it waits for
 * @d: a deferral that is not yet armed
 *
 * Once armed, @d may be freed at any moment, but the poster still needs the
 * counter for fidfd_trigger_run().
 *
 * Context: Any.
 * Return: The counter; the caller puts the reference.
 */
struct fidfd_cntr *fidfd_deferral_hold(struct fidfd_deferral *d)
{
	fidfd_obj_get(fidfd_queue_obj(d->cntr));
	return d->cntr;
}

/**
 * fidfd_deferral_arm() - make a request wait for its counter
 * @d: the deferral
 * @req: the request
 * @addr: a transmit's destination, or NULL for a receive
 * @ctx: the destination's context index
 *
 * Context: The progress lock.
 * Return: 0, after which the trigger owns @d and @req. After a negative errno
 * the caller still does.
 */
int fidfd_deferral_arm(struct fidfd_deferral *d, struct fidfd_req *req,
		       const struct fidfd_addr *addr, u16 ctx)
{
	struct fidfd_proto *proto = d->proto;
	int err;

	fidfd_proto_assert_locked(proto);
	if (proto->state >= FIDFD_EP_SHUT_DOWN)
		return fidfd_ep_state_errno(proto->state);
	/* Firing takes the progress lock, so @d can be filled in after this. */
	err = fidfd_trigger_arm(&d->trigger, d->cntr);
	if (err)
		return err;
	d->req = req;
	d->is_tx = addr;
	if (addr)
		d->addr = *addr;
	d->ctx = ctx;
	swap(req->cntr, d->done_cntr);
	list_add_tail(&d->node, &proto->deferrals.all);
	fidfd_multimap_add(&proto->deferrals.by_context, &d->by_context,
			   d->trigger.context);
	return 0;
}

static void fidfd_deferral_fail(struct fidfd_deferral *d, int err)
{
	/* Disarm first: counting the error could itself fire the trigger. */
	bool disarmed = fidfd_trigger_disarm(&d->trigger);
	struct fidfd_req *req = fidfd_deferral_take(d);
	bool is_tx = d->is_tx;

	if (disarmed)
		fidfd_deferral_destroy(d);
	if (is_tx)
		fidfd_tx_finish(container_of(req, struct fidfd_tx, req), err);
	else
		fidfd_recv_fail(container_of(req, struct fidfd_recv, req), err);
}

/**
 * fidfd_deferrals_init() - set up an endpoint's list of waiting requests
 * @deferrals: the list
 *
 * Context: Before the endpoint is in use.
 */
void fidfd_deferrals_init(struct fidfd_deferrals *deferrals)
{
	INIT_LIST_HEAD(&deferrals->all);
	fidfd_multimap_init(&deferrals->by_context);
}

/**
 * fidfd_deferrals_cancel() - cancel one request that waits for a counter
 * @proto: the endpoint
 * @context: the context that it was posted with
 *
 * Context: The progress lock.
 * Return: True if there was one.
 */
bool fidfd_deferrals_cancel(struct fidfd_proto *proto, u64 context)
{
	struct fidfd_multimap_node *node;

	fidfd_proto_assert_locked(proto);
	node = fidfd_multimap_first(&proto->deferrals.by_context, context);
	if (!node)
		return false;
	fidfd_deferral_fail(container_of(node, struct fidfd_deferral,
					 by_context),
			    -ECANCELED);
	return true;
}

/**
 * fidfd_deferrals_flush() - fail every request that waits for a counter
 * @proto: the endpoint
 * @err: a negative errno
 *
 * Context: The progress lock.
 */
void fidfd_deferrals_flush(struct fidfd_proto *proto, int err)
{
	struct fidfd_deferral *d, *next;

	fidfd_proto_assert_locked(proto);
	list_for_each_entry_safe(d, next, &proto->deferrals.all, node) {
		fidfd_deferral_fail(d, err);
		cond_resched();
	}
}

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What all kinds of endpoint and context have in common, passive ones aside. Each
 * kind embeds a struct fidfd_ep and supplies a struct fidfd_ep_ops: see msg.c,
 * verbs.c, rdm.c, dgram.c, scalable.c and shared.c.
 */
#ifndef FIDFD_EP_EP_H
#define FIDFD_EP_EP_H

#include "ep/av.h"
#include "proto/rx.h"
#include "xprt/listener.h"

struct fidfd_cm_data;
struct fidfd_ep;

enum fidfd_ep_traits {
	FIDFD_TRAIT_TRANSMITS = BIT(0),
	FIDFD_TRAIT_RECEIVES = BIT(1), /* it has a receive context */
	FIDFD_TRAIT_CONNECTED = BIT(2), /* it is ready only once connected */
	FIDFD_TRAIT_KEYED = BIT(3), /* it takes an authorization key */
	FIDFD_TRAIT_BINDS_AV = BIT(4), /* before it is enabled */
	FIDFD_TRAIT_BINDS_AV_LATE = BIT(5), /* and afterwards too */
	FIDFD_TRAIT_BINDS_SHARED = BIT(6), /* shared contexts */
};

/**
 * struct fidfd_ep_ops - one kind of endpoint; all functions but @init are optional
 * @type: its name in the uapi
 * @traits: enum fidfd_ep_traits
 * @size: of the struct that begins with the struct fidfd_ep
 * @service: what its transports give, or 0 if it has no connections of its own
 * @init: finishes creating it. The rest may be called even if this fails.
 * @may_rename: whether it may take a name now, if it has a listener
 * @prepare: the first step of enabling it. Under the setup lock, like the next two.
 * @take_requests: starts or stops taking peers' connection requests
 * @withdraw: gives up whatever else it holds outside the progress lock
 * @start: the last step of enabling, with the transport contexts open. Under the
 *	progress lock, like the next seven.
 * @connect: of a connected kind: starts its path to @to, or accepts its request
 * @run: its part of the endpoint's work
 * @tick: and of each tick
 * @cut: aborts what it has besides connections, on one transport or with NULL on all
 * @quiesce: begins to end the operations that it has besides those of peers
 * @quiesced: no operation uses the owner's memory any more; @err is why
 * @show: adds what only this kind reports
 * @read_rings: reads the receive rings that name peers by its address vector, if
 *	they are not just its own. No lock.
 * @unbind: drops its own bindings, after it is closed. No lock.
 * @free: frees what it has allocated
 */
struct fidfd_ep_ops {
	enum fidfd_ep_type type;
	unsigned int traits;
	size_t size;
	enum fidfd_service service;
	int (*init)(struct fidfd_ep *ep, const struct fidfd_ep_create *cmd);
	bool (*may_rename)(struct fidfd_ep *ep);
	int (*prepare)(struct fidfd_ep *ep);
	void (*take_requests)(struct fidfd_conns *conns, bool on);
	void (*withdraw)(struct fidfd_ep *ep);

	int (*start)(struct fidfd_ep *ep);
	int (*connect)(struct fidfd_ep *ep, const struct fidfd_cm_data *data,
		       const struct fidfd_addr *to);
	void (*run)(struct fidfd_conns *conns);
	void (*tick)(struct fidfd_conns *conns);
	void (*cut)(struct fidfd_ep *ep, struct fidfd_xprt *xprt, int err);
	void (*quiesce)(struct fidfd_ep *ep, int err);
	void (*quiesced)(struct fidfd_ep *ep, int err);
	void (*show)(struct fidfd_ep *ep, struct fidfd_report *r);

	void (*read_rings)(struct fidfd_ep *ep);
	void (*unbind)(struct fidfd_ep *ep);
	void (*free)(struct fidfd_ep *ep);
};

/**
 * struct fidfd_ep - the fd of an endpoint or a context
 * @obj: its head
 * @ops: its kind
 * @context: the source of its events
 * @rx_depth: for its own receive context
 * @setup: guards what follows, down to @peer, and the name and the bindings in
 *	@proto. Once @enabled, changing a binding takes the progress lock as well.
 * @enabled: stored with release; the progress context, the receive context and
 *	the identity are fixed from then on
 * @listener: holds its name; NULL for the kinds that have none of their own
 * @tos: IP traffic class, or -1 for the site's default
 * @eq: a binding, like the next three; each holds a use
 * @av: a binding
 * @shared_tx: a binding
 * @shared_rx: a binding
 * @av_watch: has the receive rings read before @av loses an address
 * @min_multi_recv: until there is a receive context to keep it
 * @peer: a connected endpoint's
 * @proto: its state, operations and connections. The progress lock guards it and
 *	all that follows, but for @totals_node.
 * @tick: schedules @tick_work
 * @tick_work: probes peers, and ends the lingering
 * @linger_until: once it is quiesced, its connections are cut then
 * @outage_ticks: for which that has been put off because a link may be down
 * @last_finished: its finished transmits when that was last put off
 * @last_zero_copy: its zero-copy bytes at the last tick
 * @totals_node: in its domain's totals, under their lock
 */
struct fidfd_ep {
	struct fidfd_obj obj;
	const struct fidfd_ep_ops *ops;
	u64 context;
	u32 rx_depth;

	struct mutex setup; /* see above */
	bool enabled;
	struct fidfd_listener *listener;
	int tos;
	struct fidfd_eq *eq;
	struct fidfd_av *av;
	struct fidfd_ep *shared_tx;
	struct fidfd_ep *shared_rx;
	struct fidfd_av_watch av_watch;
	struct fidfd_min_multi_recv min_multi_recv;
	struct fidfd_addr peer;

	struct fidfd_proto proto;
	struct timer_list tick;
	struct fidfd_work tick_work;
	unsigned long linger_until;
	u32 outage_ticks;
	u64 last_finished;
	u64 last_zero_copy;
	struct list_head totals_node;
};

static inline struct fidfd_ep *to_ep(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_ep, obj);
}

/* Its scalable endpoint, or itself. */
static inline struct fidfd_ep *fidfd_ep_root(const struct fidfd_ep *ep)
{
	return to_ep(ep->proto.root->obj);
}

static inline struct fidfd_progress *
fidfd_ep_progress(const struct fidfd_ep *ep)
{
	return ep->proto.conns.progress;
}

static inline bool fidfd_ep_enabled(const struct fidfd_ep *ep)
{
	/* Pairs with the release in fidfd_ep_start(). */
	return smp_load_acquire(&ep->enabled);
}

/* Needs no lock, but may rise at once without the progress lock. */
static inline enum fidfd_ep_state fidfd_ep_state(const struct fidfd_ep *ep)
{
	return READ_ONCE(ep->proto.state);
}

/* 0, or why nothing may be set up any more. */
static inline int fidfd_ep_check_alive(const struct fidfd_ep *ep)
{
	enum fidfd_ep_state state = fidfd_ep_state(ep);

	return state < FIDFD_EP_DEAD ? 0 : fidfd_ep_state_errno(state);
}

/* Both locks, for the rare calls that may come before or after enabling. */
static inline void fidfd_ep_lock(struct fidfd_ep *ep)
{
	mutex_lock(&ep->setup);
	fidfd_progress_lock(fidfd_ep_progress(ep));
}

static inline void fidfd_ep_unlock(struct fidfd_ep *ep)
{
	fidfd_progress_unlock(fidfd_ep_progress(ep));
	mutex_unlock(&ep->setup);
}

/* For the ->init() of a kind that is made from no other fd. */
static inline int fidfd_ep_check_no_parent(const struct fidfd_ep_create *cmd)
{
	return cmd->parent_fd != -1 || cmd->index ? -EINVAL : 0;
}

void fidfd_ep_set_listener(struct fidfd_ep *ep, struct fidfd_listener *listener,
			   enum fidfd_service service);
void fidfd_ep_set_state(struct fidfd_ep *ep, enum fidfd_ep_state state);
bool fidfd_ep_has_lingered(struct fidfd_ep *ep);
int fidfd_ep_set_name(struct fidfd_ep *ep, const struct fidfd_addr *addr);
int fidfd_ep_listen(struct fidfd_ep *ep);
int fidfd_ep_enable(struct fidfd_ep *ep);
void fidfd_ep_read_ring(struct fidfd_ep *ep);

#endif

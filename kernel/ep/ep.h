/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * An endpoint, and the requests that are posted to it. Unless it says
 * otherwise, everything here needs the endpoint's engine locked.
 */
#ifndef FIDFD_EP_EP_H
#define FIDFD_EP_EP_H

#include <linux/siphash.h>

#include "ep/av.h"
#include "proto/match.h"
#include "proto/pool.h"
#include "proto/records.h"
#include "core/alloc_cache.h"
#include "queues/queues.h"
#include "xprt/rdma/path.h"

struct fidfd_conn;
struct fidfd_dgram;
struct fidfd_rx;
struct fidfd_tx;

/* In the order of enum fidfd_bind_flags. */
enum fidfd_role {
	FIDFD_ROLE_SEND,
	FIDFD_ROLE_RECV,
	FIDFD_ROLE_READ,
	FIDFD_ROLE_WRITE,
	FIDFD_ROLE_REMOTE_READ,
	FIDFD_ROLE_REMOTE_WRITE,
	FIDFD_ROLES,
	FIDFD_ROLE_NONE = FIDFD_ROLES, /* no counter is ever bound to it */
};

enum fidfd_ep_state {
	FIDFD_EP_IDLE,
	FIDFD_EP_CONNECTING,
	FIDFD_EP_READY,
	FIDFD_EP_HALTED,
};

/* What an RDM endpoint's peers know it by; a context has its parent's. */
struct fidfd_identity {
	struct fidfd_addr addr;
	u64 incarnation;
	siphash_key_t key;
	bool keyed;
};

/**
 * struct fidfd_peers - an RDM endpoint's table of connections
 * @tree: the connection that each peer's transmits go to
 * @lru: connections with a channel, longest unused first
 * @wanting: connections that wait for leave to connect
 * @requests: peers that wait for leave to be accepted
 * @arrived: the same, on their way from the listener; under the root's @ctxs_lock
 * @request_count: length of both; under that lock
 * @max_paths: beyond which one is reclaimed
 * @connecting: channels that we have asked for, and that are not yet up
 * @stuck_ticks: for which somebody has waited and no channel has come or gone
 * @our_turn: the last channel was a peer's call, so the next is one of ours
 */
struct fidfd_peers {
	struct rb_root tree;
	struct list_head lru;
	struct list_head wanting;
	struct list_head requests;
	struct list_head arrived;
	u32 request_count;
	u32 max_paths;
	u32 connecting;
	u32 stuck_ticks;
	bool our_turn;
};

/**
 * struct fidfd_autocork - the latest run of posts to one peer
 * @conn: their connection; only ever compared
 * @posts: how many, up to FIDFD_AUTOCORK_LONG
 * @free: how many of them never wait
 * @mark: what the owner had seen when it began
 * @last: when the last of them returned, once the free ones are used up
 * @sleeps: its thread's voluntary switches until then
 * @preemptions: and the others
 */
struct fidfd_autocork {
	const struct fidfd_conn *conn;
	u32 posts;
	u32 free;
	u32 mark;
	u64 last;
	unsigned long sleeps;
	unsigned long preemptions;
};

/* Requests that wait for a trigger: oldest first, and by context. */
struct fidfd_deferrals {
	struct list_head all;
	struct fidfd_multimap by_context;
};

struct fidfd_ep_stats {
	u64 sent;
	u64 sent_bytes;
	u64 received;
	u64 received_bytes;
	u64 rma;
	u64 rma_bytes;
	u64 rma_served;
	u64 zero_copy_bytes;
	u64 batched;
	u64 unexpected;
	u64 failed;
	u32 paths_peak;
};

/* A connection that failed, or could not be made. */
struct fidfd_failure {
	struct fidfd_addr peer;
	int error;
	unsigned long when;
};

/**
 * struct fidfd_ep - any kind of endpoint or context but a passive one
 * @obj: its head
 * @type: which
 * @flags: enum fidfd_ep_flags
 * @context: the source of its events
 * @root: its scalable endpoint, with a use and a reference; or itself
 * @ctx: which context of @root it is
 * @dgram: NULL unless it is a datagram endpoint
 * @tx_depth: bounds @tx_used
 * @rx_depth: for its own receive context
 * @setup: guards what follows, down to @request. Once @enabled, changing a
 *	binding takes the engine as well.
 * @enabled: stored with release; the engine, @own_rx and @self are then fixed
 * @named: an enabled context relies on its name
 * @dead: it is closed or its domain has ended, and nothing may be set up
 * @port: its name, and its listener
 * @self: its identity
 * @eq: a binding, like the next seven, each with a use
 * @tx_cq: a binding
 * @rx_cq: a binding
 * @selective: FIDFD_BIND_SEND and FIDFD_BIND_RECV, where they are
 * @cntr: for each role
 * @av: stored with release, since contexts read their root's
 * @av_watch: has the receive rings read before @av loses an address
 * @shared_tx: a binding
 * @shared_rx: a binding
 * @min_multi_recv: until there is a receive context to keep it
 * @request: what a MSG endpoint is to accept
 * @contexts: in a root: those that are open, by fidfd_ctx_bit(); atomic
 * @ctxs_lock: in a root: guards @ctxs
 * @ctxs: in a root: who takes connection requests for each lane
 * @xprt: its channels' device, PD and engine, which guards all the rest
 * @own_rx: its receive context, unless that is shared or there is none
 * @rx: the receive context that it uses; NULL once it is retired
 * @rx_node: among that context's endpoints
 * @state: only fidfd_ep_set_state() changes it
 * @error: what a transmit gets unless it is ready
 * @closed: its operations report nothing
 * @abrupt: it was not closed by FIDFD_CLOSE or shut down
 * @running: it holds a reference to itself, and its job may be kicked
 * @retired: nothing but its connections keeps it
 * @lingering: it counts against its user's limit
 * @evicted: the device is going; set without the lock
 * @linger_until: when halted: connections are cut then
 * @last_finished: its finished transmits at the last tick
 * @work: answers requests, reclaims channels and ends the endpoint
 * @tick_work: probes peers
 * @tick: kicks @tick_work
 * @wait: pollers, and whoever waits for @awaited
 * @awaited: operations that must end before the owner's memory is let go
 * @conns: all its connections
 * @conn: a MSG endpoint's one
 * @peer: and its peer
 * @connected: and its events, allocated beforehand
 * @shutdown: likewise
 * @peers: a connectionless endpoint's table
 * @paths: that exist
 * @deferrals: requests that wait for a trigger
 * @tx_order: requests that must complete in order
 * @rx_order: likewise
 * @tx_used: transmits accepted and not yet in the ring; lowered without the lock
 * @tx_cache: freed transmits
 * @autocork: its latest posts
 * @starved: fidfd_admit_check() has refused a post
 * @pending: transmits that its connections have
 * @injected: bytes of injected data that it holds
 * @max_injected: beyond which only peers with little of it get more
 * @ops_pool: peers' operations that it holds, or has given credit for
 * @bytes_pool: their payload
 * @unpaid: completions that no receive has paid for; lowered without the lock
 * @withheld: a connection's credit waits for room in a pool, or for @unpaid to fall
 * @stats: its traffic
 * @failure: the last, if there was one
 * @conns_made: numbers its connections
 * @totals_node: in its domain's totals, under their lock
 * @last_zero_copy: @stats at the last tick
 */
struct fidfd_ep {
	struct fidfd_obj obj;
	enum fidfd_ep_type type;
	u32 flags;
	u64 context;
	struct fidfd_ep *root;
	u16 ctx;
	struct fidfd_dgram *dgram;
	u32 tx_depth;
	u32 rx_depth;

	struct mutex setup; /* see above */
	bool enabled;
	bool named;
	bool dead;
	struct fidfd_listener port;
	struct fidfd_identity self;
	struct fidfd_eq *eq;
	struct fidfd_cq *tx_cq;
	struct fidfd_cq *rx_cq;
	u32 selective;
	struct fidfd_cntr *cntr[FIDFD_ROLES + 1];
	struct fidfd_av *av;
	struct fidfd_av_watch av_watch;
	struct fidfd_ep *shared_tx;
	struct fidfd_ep *shared_rx;
	u32 min_multi_recv;
	struct fidfd_path *request;

	DECLARE_BITMAP(contexts, 2 * FIDFD_MAX_CONTEXTS);
	spinlock_t ctxs_lock; /* see above */
	struct fidfd_ep *ctxs[FIDFD_MAX_CONTEXTS];

	struct fidfd_xprt xprt;
	struct fidfd_rx *own_rx;
	struct fidfd_rx *rx;
	struct list_head rx_node;
	enum fidfd_ep_state state;
	int error;
	bool closed;
	bool abrupt;
	bool running;
	bool retired;
	bool lingering;
	bool evicted;
	unsigned long linger_until;
	u64 last_finished;
	struct fidfd_work work;
	struct fidfd_work tick_work;
	struct timer_list tick;
	wait_queue_head_t wait;
	u32 awaited;

	struct list_head conns;
	struct fidfd_conn *conn;
	struct fidfd_addr peer;
	struct fidfd_eq_entry *connected;
	struct fidfd_eq_entry *shutdown;
	struct fidfd_peers peers;
	u32 paths;

	struct fidfd_deferrals deferrals;
	struct list_head tx_order;
	struct list_head rx_order;
	atomic_t tx_used;
	struct fidfd_alloc_cache tx_cache;
	struct fidfd_autocork autocork;
	bool starved;
	u32 pending;
	u64 injected;
	u64 max_injected;
	struct fidfd_pool ops_pool;
	struct fidfd_pool bytes_pool;
	atomic_t unpaid;
	bool withheld;
	struct fidfd_ep_stats stats;
	struct fidfd_failure failure;
	u64 conns_made;
	struct list_head totals_node;
	u64 last_zero_copy;
};

static inline struct fidfd_ep *to_ep(struct fidfd_obj *obj)
{
	return container_of(obj, struct fidfd_ep, obj);
}

static inline struct fidfd_mem *fidfd_ep_mem(const struct fidfd_ep *ep)
{
	return ep->obj.domain->mem;
}

static inline bool fidfd_ep_enabled(const struct fidfd_ep *ep)
{
	/* Pairs with the release in fidfd_ep_enable(). */
	return smp_load_acquire(&ep->enabled);
}

static inline struct fidfd_av *fidfd_ep_av(const struct fidfd_ep *ep)
{
	/* Pairs with the release in fidfd_ep_bind_av(). */
	return smp_load_acquire(&ep->root->av);
}

static inline int fidfd_ep_dead_errno(const struct fidfd_ep *ep)
{
	return fidfd_obj_retired(&ep->obj) ? -EBADFD : -ENODEV;
}

static inline unsigned int fidfd_ctx_bit(u16 ctx)
{
	return 2 * (ctx & ~FIDFD_CTX_TX) + !!(ctx & FIDFD_CTX_TX);
}

/* True for the kinds that have connections of their own. */
static inline bool fidfd_ep_has_conns(const struct fidfd_ep *ep)
{
	return ep->type == FIDFD_EP_MSG || ep->type == FIDFD_EP_RDM ||
	       ep->dgram || ep->root != ep;
}

static inline void fidfd_ep_assert_locked(const struct fidfd_ep *ep)
{
	lockdep_assert_held(&ep->xprt.progress->lock);
}

static inline void fidfd_ep_schedule(struct fidfd_ep *ep)
{
	fidfd_progress_schedule(ep->xprt.progress, &ep->work);
}

/* An injected message has gone with no request. */
static inline void fidfd_ep_count_inject(struct fidfd_ep *ep, u32 size)
{
	ep->stats.sent++;
	ep->stats.sent_bytes += size;
	if (ep->cntr[FIDFD_ROLE_SEND])
		fidfd_cntr_count(ep->cntr[FIDFD_ROLE_SEND], false);
}

/* Wakes the readers of what has been reported. */
static inline void fidfd_ep_flush(struct fidfd_ep *ep)
{
	if (ep->rx_cq)
		fidfd_cq_flush(ep->rx_cq);
	if (ep->tx_cq && ep->tx_cq != ep->rx_cq)
		fidfd_cq_flush(ep->tx_cq);
}

/* For the rare calls that may come before or after enabling. */
static inline void fidfd_ep_lock(struct fidfd_ep *ep)
{
	mutex_lock(&ep->setup);
	fidfd_progress_lock(ep->xprt.progress);
}

static inline void fidfd_ep_unlock(struct fidfd_ep *ep)
{
	fidfd_progress_unlock(ep->xprt.progress);
	mutex_unlock(&ep->setup);
}

/* ep.c; these need @setup, not the engine */
int fidfd_ep_enable(struct fidfd_ep *ep);
int fidfd_ep_set_name(struct fidfd_ep *ep, const struct fidfd_addr *addr);

/* bind.c; no lock */
long fidfd_ep_bind(struct fidfd_obj *obj, void *arg);
void fidfd_ep_unbind(struct fidfd_ep *ep);

/* credit.c */
void fidfd_credit_init(struct fidfd_ep *ep);

/* options.c; no lock */
long fidfd_ep_setopt(struct fidfd_obj *obj, void *arg);
long fidfd_ep_getopt(struct fidfd_obj *obj, void *arg);

/* life.c */
void fidfd_ep_init_works(struct fidfd_ep *ep);
void fidfd_ep_start(struct fidfd_ep *ep);
void fidfd_ep_set_state(struct fidfd_ep *ep, enum fidfd_ep_state state,
			int error);
void fidfd_ep_await(struct fidfd_ep *ep, bool *awaited);
void fidfd_ep_unawait(struct fidfd_ep *ep, bool *awaited);
void fidfd_ep_quiesce(struct fidfd_ep *ep,
		      int err); /* @setup, not the engine */
void fidfd_ep_retire(struct fidfd_obj *obj);
void fidfd_ep_hangup(struct fidfd_obj *obj);

/* msg.c */
long fidfd_ep_connect(struct fidfd_obj *obj, void *arg);
long fidfd_ep_accept(struct fidfd_obj *obj, void *arg);
long fidfd_ep_shutdown(struct fidfd_obj *obj, void *arg);
int fidfd_msg_up(struct fidfd_conn *conn);
void fidfd_msg_down(struct fidfd_conn *conn, const struct fidfd_path *path,
		    int cause);
void fidfd_msg_notify(struct fidfd_ep *ep, int cause);

/* show.c; only the first needs the engine */
void fidfd_conn_report_down(struct fidfd_conn *conn, int cause);
void fidfd_ep_show(struct fidfd_obj *obj, struct fidfd_report *r);
void fidfd_ep_show_peers(struct fidfd_obj *obj, struct fidfd_report *r);
void fidfd_totals_join(struct fidfd_ep *ep);
void fidfd_totals_leave(struct fidfd_ep *ep);

/* pep.c; no lock */
int fidfd_pep_take(struct fidfd_ep *ep, int fd, u64 request);

/* hello.c */
u16 fidfd_ep_features(const struct fidfd_ep *ep);
void fidfd_identity_init(struct fidfd_identity *self, const u8 *key, u8 len);
void fidfd_identity_renew(struct fidfd_identity *self);
bool fidfd_incarnation_before(u64 a, u64 b);
void fidfd_rdm_private_data(struct fidfd_conn *conn,
			    struct fidfd_private_data *pdata, bool answer);
int fidfd_rdm_greeted(struct fidfd_conn *conn,
		      const struct fidfd_private_data *pdata, bool answer);
enum fidfd_reject_reason fidfd_rdm_request(struct fidfd_listener *port,
					   struct fidfd_path *path);
void fidfd_rdm_answer_ctx(struct fidfd_ep *ep, bool on); /* no engine needed */

/* peers.c */
void fidfd_peers_init(struct fidfd_peers *peers);
struct fidfd_conn *fidfd_peers_get(struct fidfd_ep *ep,
				   const struct fidfd_addr *addr, u16 ctx);
struct fidfd_conn *fidfd_peers_find(struct fidfd_ep *ep,
				    const struct fidfd_addr *addr, u16 ctx);
void fidfd_peers_retry(struct fidfd_conn *conn, int err);
void fidfd_peers_forget(struct fidfd_conn *conn);
void fidfd_peers_want(struct fidfd_conn *conn);
int fidfd_peers_up(struct fidfd_conn *conn);
void fidfd_peers_down(struct fidfd_conn *conn, const struct fidfd_path *path,
		      int cause);
void fidfd_peers_run(struct fidfd_ep *ep);
void fidfd_peers_tick(struct fidfd_ep *ep);

/**
 * struct fidfd_req - what transmits and receives have in common
 * @comp: its completion; ->release() frees the request and its place
 * @ep: where it reports; a shared context's receive learns that when it ends
 * @flags: enum fidfd_op_flags
 * @role: the counter that it moves
 * @finished: only the report is left
 * @cntr: for deferred work, the counter that it moves besides; holds a use
 * @order: the list in which it completes in turn, or NULL
 * @order_node: in that list
 * @whole: the multi-receive buffer that it is a part of
 * @parts: of such a buffer, those not yet reported
 */
struct fidfd_req {
	struct fidfd_completion comp;
	struct fidfd_ep *ep;
	u32 flags;
	u8 role;
	bool finished;
	struct fidfd_cntr *cntr;
	struct list_head *order;
	struct list_head order_node;
	struct fidfd_req *whole;
	u32 parts;
};

/* req.c */
void fidfd_req_finish(struct fidfd_req *req, int err);
void fidfd_req_drop(struct fidfd_req *req);

/* A connected endpoint's untagged messages complete in order, like a socket's. */
static inline void fidfd_req_keep_order(struct fidfd_req *req,
					struct list_head *order)
{
	if (req->ep->type == FIDFD_EP_MSG &&
	    (req->comp.cqe.flags & FIDFD_CQE_MSG)) {
		req->order = order;
		list_add_tail(&req->order_node, order);
	}
}

/* post.c; no lock */
long fidfd_ep_post(struct fidfd_obj *obj, void *arg);
long fidfd_ep_cancel(struct fidfd_obj *obj, void *arg);

/* defer.c */
struct fidfd_deferral;
struct fidfd_deferral *
fidfd_deferral_create(struct fidfd_ep *ep, const struct fidfd_op *op,
		      const struct fidfd_op_extra *extra);
void fidfd_deferral_destroy(struct fidfd_deferral *d);
int fidfd_deferral_arm(struct fidfd_deferral *d, struct fidfd_req *req,
		       const struct fidfd_addr *addr, u16 ctx);
struct fidfd_cntr *fidfd_deferral_hold(struct fidfd_deferral *d);
void fidfd_deferrals_init(struct fidfd_deferrals *deferrals);
bool fidfd_deferrals_cancel(struct fidfd_ep *ep, u64 context);
void fidfd_deferrals_flush(struct fidfd_ep *ep, int err);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The part of an endpoint that its operations use: where they report, the transmit
 * and receive contexts, credit, and the connections. ep/ embeds it in a struct
 * fidfd_ep, sets it up, and alone changes its state and its bindings.
 *
 * Everything here needs the progress lock, unless it says otherwise.
 */
#ifndef FIDFD_PROTO_PROTO_H
#define FIDFD_PROTO_PROTO_H

#include "conn/conn.h"
#include "core/alloc_cache.h"
#include "core/multimap.h"
#include "proto/pool.h"
#include "queues/queues.h"

struct fidfd_av_view;
struct fidfd_header;
struct fidfd_peer;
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

/* It only rises, and only fidfd_ep_set_state() changes it. */
enum fidfd_ep_state {
	FIDFD_EP_IDLE, /* not enabled, or not yet connecting */
	FIDFD_EP_CONNECTING,
	FIDFD_EP_READY,
	FIDFD_EP_SHUT_DOWN, /* from here on, it is quiesced */
	FIDFD_EP_DEAD, /* its domain has lost the device or the address space */
	FIDFD_EP_CLOSED, /* from here on, its operations report nothing */
	FIDFD_EP_LINGERING, /* unbound, but its connections still deliver */
	FIDFD_EP_ABORTING, /* likewise, but cut: its user has too many lingering */
	FIDFD_EP_FINISHED, /* nothing is left but its memory */
};

/* What a transmit fails with in a state other than READY. */
static inline int fidfd_ep_state_errno(enum fidfd_ep_state state)
{
	if (state >= FIDFD_EP_CLOSED)
		return -EBADFD;
	if (state == FIDFD_EP_CONNECTING)
		return -EAGAIN;
	return state == FIDFD_EP_DEAD ? -ENODEV : -ENOTCONN;
}

/**
 * struct fidfd_proto_ops - how transmits leave: in frames, or as datagrams
 * @check: optional: why a transmit cannot be sent this way, if it cannot
 * @inject: sends a small message now, with no request; false if it cannot
 * @xmit: starts the peer's queued transmits, as far as there is room
 */
struct fidfd_proto_ops {
	int (*check)(const struct fidfd_tx *tx);
	bool (*inject)(struct fidfd_peer *peer, struct fidfd_header *hdr,
		       const void __user *data);
	void (*xmit)(struct fidfd_peer *peer);
};

/**
 * struct fidfd_autocork - the latest run of posts to one peer
 * @peer: their peer; only ever compared
 * @posts: how many, up to FIDFD_AUTOCORK_LONG more than @free
 * @free: how many of them never wait
 * @mark: fidfd_autocork_mark() when it began; the run ends if that changes
 * @last: when the last of them returned, once the free ones are used up
 * @quick: those that came back to back since its last gap
 * @penalty: free posts that each new run has in addition
 */
struct fidfd_autocork {
	const struct fidfd_peer *peer;
	u32 posts;
	u32 free;
	u32 mark;
	u64 last;
	u32 quick;
	u32 penalty;
};

/**
 * struct fidfd_last_peer - what the latest post found in the address vector
 * @peer: its peer, or NULL if that has been freed or was not yet known
 * @index: the program's name for it
 * @seq: the address table's sequence count at the time
 * @uid: the user that its entry is tied to
 */
struct fidfd_last_peer {
	struct fidfd_peer *peer;
	u64 index;
	unsigned int seq;
	u32 uid;
};

/* Requests that wait for a trigger: oldest first, and by context. */
struct fidfd_deferrals {
	struct list_head all;
	struct fidfd_multimap by_context;
};

/**
 * struct fidfd_tx_ctx - a transmit context
 * @enabled: this kind of endpoint can transmit
 * @depth: bounds @used
 * @used: transmits accepted and not yet in a CQ's ring; lowered without the lock
 * @pending: of those, the ones that have joined a peer and not finished
 * @injected: bytes of injected data that it holds
 * @max_injected: beyond which only peers with little of it get more
 * @starved: fidfd_admit_check() has refused a post, so the fd is not writable
 * @order: requests that must complete in order
 * @cache: freed transmits
 * @spare: a transmit for the completion of a send that had none, if the CQ is full
 * @autocork: its latest posts
 * @last: the latest one's peer
 * @gaps: its peers that have a tx.gap
 * @lossless: the latest send's path was; a hint that is read without the lock
 */
struct fidfd_tx_ctx {
	bool enabled;
	u32 depth;
	atomic_t used;
	u32 pending;
	u64 injected;
	u64 max_injected;
	bool starved;
	struct list_head order;
	struct fidfd_alloc_cache cache;
	struct fidfd_tx *spare;
	struct fidfd_autocork autocork;
	struct fidfd_last_peer last;
	u32 gaps;
	bool lossless;
};

/* Documentation/monitoring.rst says what each counts. */
struct fidfd_ep_stats {
	u64 sent;
	u64 sent_bytes;
	u64 received;
	u64 received_bytes;
	u64 rma;
	u64 rma_bytes;
	u64 rma_served;
	u64 rma_direct;
	u64 zero_copy_bytes;
	u64 batched;
	u64 unexpected;
	u64 failed;
	u64 dropped;
	struct fidfd_xprt_counts xprt;
};

/**
 * struct fidfd_proto - the data path of one endpoint or context
 * @obj: the endpoint
 * @ops: how its transmits leave
 * @mem: its owner's memory
 * @root: that of its scalable endpoint, or itself
 * @flags: enum fidfd_ep_flags
 * @connected: it is a MSG endpoint, whose one peer the program has chosen
 * @state: the endpoint's; read without the lock too
 * @conns: its connections, and its progress context
 * @tx_cq: a binding, like the next three; each holds a use
 * @rx_cq: a binding
 * @cntr: for each role
 * @av: stored with release, since contexts read their root's
 * @selective: FIDFD_BIND_SEND and FIDFD_BIND_RECV, where completion is selective
 * @tx: its transmit context
 * @own_rx: its receive context, unless that is shared or there is none
 * @rx: the receive context that it uses; NULL once it is unbound
 * @rx_node: among that context's users
 * @rx_waiter: among those that wait for its next receive
 * @rx_order: receives that must complete in order
 * @ops_pool: peers' operations that it holds, or has given credit for
 * @bytes_pool: their payload
 * @unpaid: completions that took no posted receive, and are not yet in a CQ's
 *	ring; lowered without the lock
 * @withheld: a peer's credit waits for room in a pool, or for @unpaid to fall
 * @deferrals: requests that wait for a trigger
 * @wait: pollers, and whoever waits for @awaited
 * @awaited: operations that must end before the owner's memory is let go
 * @stats: its traffic
 */
struct fidfd_proto {
	struct fidfd_obj *obj;
	const struct fidfd_proto_ops *ops;
	struct fidfd_mem *mem;
	struct fidfd_proto *root;
	u32 flags;
	bool connected;
	enum fidfd_ep_state state;
	struct fidfd_conns conns;

	struct fidfd_cq *tx_cq;
	struct fidfd_cq *rx_cq;
	struct fidfd_cntr *cntr[FIDFD_ROLES + 1];
	struct fidfd_av_view *av;
	u32 selective;

	struct fidfd_tx_ctx tx;
	struct fidfd_rx *own_rx;
	struct fidfd_rx *rx;
	struct list_head rx_node;
	struct list_head rx_waiter;
	struct list_head rx_order;

	struct fidfd_pool ops_pool;
	struct fidfd_pool bytes_pool;
	atomic_t unpaid;
	bool withheld;

	struct fidfd_deferrals deferrals;
	wait_queue_head_t wait;
	u32 awaited;
	struct fidfd_ep_stats stats;
};

static inline struct fidfd_proto *to_proto(struct fidfd_conns *conns)
{
	return container_of(conns, struct fidfd_proto, conns);
}

static inline void fidfd_proto_assert_locked(const struct fidfd_proto *proto)
{
	fidfd_conns_assert_locked(&proto->conns);
}

static inline bool fidfd_proto_is_closed(const struct fidfd_proto *proto)
{
	return proto->state >= FIDFD_EP_CLOSED;
}

static inline bool fidfd_proto_shares_rx(const struct fidfd_proto *proto)
{
	return proto->rx && proto->rx != proto->own_rx;
}

/* Needs no lock. NULL if none is bound. */
static inline struct fidfd_av_view *
fidfd_proto_av(const struct fidfd_proto *proto)
{
	/* Pairs with the release in fidfd_ep_bind_av(). */
	return smp_load_acquire(&proto->root->av);
}

static inline void fidfd_count_copy(struct fidfd_proto *proto, u64 len)
{
	proto->stats.xprt.copied_bytes += len;
}

/* Wakes the readers of what has been reported. */
static inline void fidfd_proto_flush(struct fidfd_proto *proto)
{
	if (proto->rx_cq)
		fidfd_cq_flush(proto->rx_cq);
	if (proto->tx_cq && proto->tx_cq != proto->rx_cq)
		fidfd_cq_flush(proto->tx_cq);
}

/* Quiescing is not over until the operation that has this flag has ended. */
static inline void fidfd_proto_await(struct fidfd_proto *proto, bool *awaited)
{
	fidfd_proto_assert_locked(proto);
	if (!*awaited)
		WRITE_ONCE(proto->awaited, proto->awaited + 1);
	*awaited = true;
}

/* An operation has ended; @awaited is its flag, set or not. */
static inline void fidfd_proto_unawait(struct fidfd_proto *proto, bool *awaited)
{
	fidfd_proto_assert_locked(proto);
	if (likely(!*awaited))
		return;
	*awaited = false;
	WRITE_ONCE(proto->awaited, proto->awaited - 1);
	if (!proto->awaited)
		wake_up_all(&proto->wait);
}

int fidfd_proto_caches_init(void);
void fidfd_proto_caches_exit(void);
void fidfd_proto_init(struct fidfd_proto *proto, struct fidfd_obj *obj);
void fidfd_proto_destroy(struct fidfd_proto *proto);
void fidfd_proto_quiesce(struct fidfd_proto *proto, int err);
void fidfd_proto_disconnected(struct fidfd_proto *proto, int err);
void fidfd_proto_cut_awaited(struct fidfd_proto *proto);
void fidfd_proto_tick(struct fidfd_proto *proto);

#endif

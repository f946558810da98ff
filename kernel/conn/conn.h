/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A connection is one ordered stream of frames to one peer. It gets a path from a
 * transport, replaces it if it fails, and agrees with the peer on when to close it.
 * It does not know what the records in its frames mean: proto/ embeds it in a
 * struct fidfd_peer, and is called through struct fidfd_conn_ops.
 *
 * Everything here needs the progress lock, unless it says otherwise.
 */
#ifndef FIDFD_CONN_CONN_H
#define FIDFD_CONN_CONN_H

#include <linux/rbtree.h>

#include "conn/identity.h"
#include "conn/wire.h"
#include "xprt/xprt.h"

struct fidfd_conn;
struct fidfd_conns;
struct fidfd_rdm_listener;
struct fidfd_replay;
struct fidfd_route;
struct fidfd_routes;

/**
 * struct fidfd_conn_ops - how connections call their user
 * @alloc: allocates what embeds a connection, with the connection zeroed
 * @free: frees that
 * @in_use: true while it has an operation, in either direction
 * @frame: a frame's records have arrived. Non-zero fails the path.
 * @bare: likewise, the one record of a bare frame
 * @offered: as in struct fidfd_path_upcalls
 * @xmit: sends whatever can be sent now
 * @fail_queued: fails the operations that have not started
 * @expects: true if it waits for the peer, though no operation shows that
 * @started: its first path is up, and nothing has been written to that. Non-zero
 *	fails the path.
 * @suspended: its path has gone with all MRs, and it may get another. With @unsure,
 *	bytes that the device had acknowledged may be lost. Returns a number that
 *	stays the same only if the same chunks were moving, or 0 if none were.
 * @resumed: it has another, and conn->kept holds what the peer lacks
 * @replayed: those frames have been sent, and the last of them is signalled
 * @lost: the peer may never get this frame's records
 * @giving_up: what is queued is about to fail, though the peer may live on
 * @path_down: the path has gone for good: ends the operations that had started
 * @known_as: replaces a peer's own name by the one that the program uses for it
 * @identified: conn->uid is the user that has the peer's name
 * @peer_closing: the peer has begun to close
 * @peer_closed: it has closed in order, and a successor may take its name
 * @peer_lost: it has vanished, and has no successor
 * @features: the enum fidfd_wire_feature bits to ask peers for
 * @overdrawn: true if there is no credit for one more peer
 * @open_credit: decides the first credit that the peer gets on a new path
 * @add_credit: takes the peer's first credit to us; -EPROTO if it is too much
 * @close_credit: takes back the credit of a path, both ways
 */
struct fidfd_conn_ops {
	struct fidfd_conn *(*alloc)(struct fidfd_conns *conns,
				    const struct fidfd_addr *addr);
	void (*free)(struct fidfd_conn *conn);
	bool (*in_use)(struct fidfd_conn *conn);

	int (*frame)(struct fidfd_conn *conn, const void *records, u32 len);
	int (*bare)(struct fidfd_conn *conn, u8 flags, const void *body,
		    u32 len);
	bool (*offered)(struct fidfd_conn *conn,
			const struct fidfd_offer *offer);
	void (*xmit)(struct fidfd_conn *conn);
	void (*fail_queued)(struct fidfd_conn *conn, int err);
	bool (*expects)(struct fidfd_conn *conn);

	int (*started)(struct fidfd_conn *conn);
	u64 (*suspended)(struct fidfd_conn *conn, bool unsure);
	void (*resumed)(struct fidfd_conn *conn);
	void (*replayed)(struct fidfd_conn *conn);
	void (*lost)(struct fidfd_conn *conn, void *records, u32 len, int err);
	void (*giving_up)(struct fidfd_conn *conn);
	void (*path_down)(struct fidfd_conn *conn, int err);

	void (*known_as)(struct fidfd_conns *conns, struct fidfd_addr *name);
	void (*identified)(struct fidfd_conn *conn);
	void (*peer_closing)(struct fidfd_conn *conn);
	void (*peer_closed)(struct fidfd_conn *conn);
	void (*peer_lost)(struct fidfd_conn *conn, int err);

	u16 (*features)(struct fidfd_conns *conns);
	bool (*overdrawn)(struct fidfd_conns *conns);
	void (*open_credit)(struct fidfd_conn *conn, u32 *count, u32 *bytes);
	int (*add_credit)(struct fidfd_conn *conn, u32 count, u32 bytes);
	void (*close_credit)(struct fidfd_conn *conn);
};

/**
 * struct fidfd_ending - how a connection has lost its path for good
 * @error: what the operations that had started fail with
 * @cause: likewise, or 0 if the path was given up in order
 * @hw: the hardware error behind that, or all zero
 * @transport: the path's
 * @established: a path was up
 * @retired: the two sides had agreed to give it up, and neither has closed
 * @unheard: we had accepted it, and the peer never sent a record
 * @idle: it was suspended with nothing outstanding, perhaps long ago
 * @answer: the peer's rejection, or NULL
 */
struct fidfd_ending {
	int error;
	int cause;
	struct fidfd_hw_error hw;
	enum fidfd_nl_transport transport;
	bool established;
	bool retired;
	bool unheard;
	bool idle;
	const struct fidfd_private_data *answer;
};

/**
 * struct fidfd_cm_ops - how one kind of endpoint manages its connections' paths
 * @up: the first path is up; moves the state on. Non-zero fails the path.
 * @down: the connection has no path any more, and will not resume
 * @ask_again: optional: our request was rejected with FIDFD_REJECT_PART. Returns
 *	true, with @next filled in, to go on with another request.
 * @accepted: optional: takes the data of an ACCEPT record; 0 or -EPROTO
 * @reclaims: an idle path may be retired, since a new one is made on demand
 */
struct fidfd_cm_ops {
	int (*up)(struct fidfd_conn *conn);
	void (*down)(struct fidfd_conn *conn, const struct fidfd_ending *end);
	bool (*ask_again)(struct fidfd_conn *conn,
			  struct fidfd_private_data *next);
	int (*accepted)(struct fidfd_conn *conn, const void *data, u32 len);
	bool reclaims;
};

/**
 * struct fidfd_path_cache - an RDM endpoint's paths, as something to reclaim
 * @reclaimer: lets its user's other endpoints ask for one
 * @asked: one has; set without the lock
 * @past: hashes of the names to which it has had a path, or NULL
 * @past_count: how many have been put there; it keeps the latest
 */
struct fidfd_path_cache {
	struct fidfd_reclaimer reclaimer;
	bool asked;
	u32 *past;
	u64 past_count;
};

/**
 * struct fidfd_requests - peers that wait to be accepted by an RDM endpoint
 * @listener: where they come from
 * @arrived: those that the listener has added; under its lock
 * @seen: those that have been looked at, and wait for room
 * @count: length of both lists; under the listener's lock
 * @our_turn: the last path was accepted, so the next goes to a connect of ours
 */
struct fidfd_requests {
	struct fidfd_rdm_listener *listener;
	struct list_head arrived;
	struct list_head seen;
	u32 count;
	bool our_turn;
};

/**
 * struct fidfd_blame - a hardware error, while operations are failed for it
 * @err: the negative errno that they end with
 * @hw: what their completions get with it; all zero at other times
 */
struct fidfd_blame {
	int err;
	struct fidfd_hw_error hw;
};

/**
 * struct fidfd_conns - the connections of one endpoint
 * @ops: their user
 * @cm: what manages their paths; NULL for datagrams
 * @obj: the endpoint, for events and for its user's limits
 * @progress: their lock and their work
 * @xprts: their transport contexts; NULL if the endpoint has no connections
 * @xprts_open: from enabling the endpoint until it needs them no more
 * @work: the endpoint's. Scheduled when a path is wanted, or has gone.
 * @self: the endpoint's identity
 * @ctx: its index in a scalable endpoint, or zero
 * @all: every connection, oldest first
 * @made: numbers them
 * @tree: by peer, the connection that new operations go to
 * @lru: those that have a path, longest unused first
 * @wanting: those that wait for their turn to connect
 * @suspended: those that have lost their path and may get another, oldest first
 * @suspended_count: how many
 * @paths: that exist
 * @paths_peak: the most that there have been
 * @max_paths: beyond which one is reclaimed
 * @connecting: paths that we have asked for, and that are not yet up
 * @stuck_ticks: for which somebody has waited and no path has come or gone
 * @requests: of an RDM endpoint
 * @cache: likewise
 * @routes: of a datagram endpoint
 * @quiesced: the endpoint starts nothing new
 * @killed: it was quiesced by its owner's death or a hangup, not by the program
 * @blame: see there; a connected endpoint keeps that of its one connection
 * @failure: the last connection that failed, or could not be made
 * @failure.peer: to whom
 * @failure.error: why, or 0 if none has
 * @failure.when: in jiffies
 */
struct fidfd_conns {
	const struct fidfd_conn_ops *ops;
	const struct fidfd_cm_ops *cm;
	struct fidfd_obj *obj;
	struct fidfd_progress *progress;
	struct fidfd_xprt *xprts;
	bool xprts_open;
	struct fidfd_work work;
	struct fidfd_identity self;
	u16 ctx;

	struct list_head all;
	u64 made;
	struct rb_root tree;
	struct list_head lru;
	struct list_head wanting;
	struct list_head suspended;
	u32 suspended_count;
	u32 paths;
	u32 paths_peak;
	u32 max_paths;
	u32 connecting;
	u32 stuck_ticks;
	struct fidfd_requests requests;
	struct fidfd_path_cache cache;
	struct fidfd_routes *routes;

	bool quiesced;
	bool killed;
	struct fidfd_blame blame;
	struct {
		struct fidfd_addr peer;
		int error;
		unsigned long when;
	} failure;
};

/* Only fidfd_conn_set_state() changes it. Any state can return to IDLE. */
enum fidfd_conn_state {
	FIDFD_CONN_IDLE, /* it has no path */
	FIDFD_CONN_CONNECTING,
	FIDFD_CONN_UNCONFIRMED, /* accepted, but the peer may be closing */
	FIDFD_CONN_OPEN,
	FIDFD_CONN_RETIRING, /* the path is being reclaimed */
	FIDFD_CONN_SUSPENDED, /* it has lost its path, and returns to its state with another */
};

/**
 * struct fidfd_backoff - a connection's failed attempts to get a path
 * @timer: ends the pause before the next
 * @attempts: that have failed in a row
 * @timed_out: the last of them got no answer
 * @since: when the first of them began
 * @last_busy: when the peer last said that it was busy, or else the same
 */
struct fidfd_backoff {
	struct timer_list timer;
	u32 attempts;
	bool timed_out;
	unsigned long since;
	unsigned long last_busy;
};

/**
 * struct fidfd_conn - one stream of frames to one peer
 * @conns: the set that it is in
 * @state: how far its path has come
 * @path: its path, or NULL
 * @route: what a datagram endpoint's has instead, or NULL
 * @replay: what lets it outlive its path; NULL without FIDFD_WIRE_REPLAY
 * @kept: frames that a failed path has left unconfirmed, or that are otherwise to
 *	be the first on a new one; see struct fidfd_kept
 * @work: sends, asks for a path, or frees it when nothing is left
 * @queued: our operations whose records are not all written. The user keeps this
 *	count and the next two.
 * @pending: our operations that have not finished
 * @answers: the peer's operations that are owed an answer
 * @features: enum fidfd_wire_feature: ours, and once it is up those of both sides
 * @closing: our endpoint has asked it to close
 * @close_pending: a bit for each enum fidfd_close_step that is to be sent
 * @close_sent: for each that has been, since it last had no path
 * @close_received: and for SOON, BYE and KILLED, once the peer has sent them
 * @outbound: we asked for its first path
 * @addr: the peer's name
 * @ctx: the index of its context
 * @uid: its user, once an RDM peer has told us; else FIDFD_UID_NONE
 * @incarnation: likewise its incarnation
 * @node: in the set's @all
 * @serial: rises along that list
 * @tree_node: in its @tree, unless a newer connection has replaced this one
 * @lru_node: in its @lru, @wanting or @suspended
 * @backoff: see there
 * @stay_until: the peer has declined to retire the path; do not ask before this
 */
struct fidfd_conn {
	struct fidfd_conns *conns;
	enum fidfd_conn_state state;
	struct fidfd_path *path;
	struct fidfd_route *route;
	struct fidfd_replay *replay;
	struct list_head kept;
	struct fidfd_work work;
	u32 queued;
	u32 pending;
	u32 answers;

	u16 features;
	bool closing;
	u8 close_pending;
	u8 close_sent;
	u8 close_received;
	bool outbound;

	struct fidfd_addr addr;
	u16 ctx;
	u32 uid;
	u64 incarnation;

	struct list_head node;
	u64 serial;
	struct rb_node tree_node;
	struct list_head lru_node;
	struct fidfd_backoff backoff;
	unsigned long stay_until;
};

/* Either step is the last record that its sender writes. */
#define FIDFD_CLOSE_FIN (BIT(FIDFD_CLOSE_BYE) | BIT(FIDFD_CLOSE_KILLED))

static inline void fidfd_conns_assert_locked(const struct fidfd_conns *conns)
{
	lockdep_assert_held(&conns->progress->lock);
}

static inline struct fidfd_domain *
fidfd_conns_domain(const struct fidfd_conns *conns)
{
	return conns->obj->domain;
}

static inline void fidfd_conns_schedule(struct fidfd_conns *conns)
{
	fidfd_progress_schedule(conns->progress, &conns->work);
}

static inline void fidfd_conns_note_failure(struct fidfd_conns *conns,
					    const struct fidfd_addr *peer,
					    int err)
{
	conns->failure.peer = *peer;
	conns->failure.error = err;
	conns->failure.when = jiffies;
}

/* The newest connection: a connected endpoint's only one, while it is ready. */
static inline struct fidfd_conn *fidfd_conns_last(struct fidfd_conns *conns)
{
	return list_last_entry(&conns->all, struct fidfd_conn, node);
}

static inline bool fidfd_conn_is_up(const struct fidfd_conn *conn)
{
	return conn->path && conn->path->state == FIDFD_PATH_UP;
}

/* True if an operation may start on the path. */
static inline bool fidfd_conn_is_open(const struct fidfd_conn *conn)
{
	return conn->state == FIDFD_CONN_OPEN &&
	       conn->path->state == FIDFD_PATH_UP && !conn->close_received;
}

/* True once either side has sent its FIN. */
static inline bool fidfd_conn_has_fin(const struct fidfd_conn *conn)
{
	return (conn->close_sent | conn->close_received) & FIDFD_CLOSE_FIN;
}

static inline bool fidfd_conn_has_ext(const struct fidfd_conn *conn)
{
	return conn->features & FIDFD_WIRE_EXT;
}

static inline bool fidfd_conn_has_bulk(const struct fidfd_conn *conn)
{
	return conn->features & FIDFD_WIRE_BULK;
}

static inline void fidfd_conn_schedule(struct fidfd_conn *conn)
{
	fidfd_progress_schedule(conn->conns->progress, &conn->work);
}

/* True if the peer's module may lack a frame that we could send again. */
static inline bool fidfd_conn_is_unconfirmed(const struct fidfd_conn *conn)
{
	const struct fidfd_path *path = conn->path;

	return !list_empty(&conn->kept) ||
	       (path && path->replay &&
		path->numbers.sent != path->numbers.confirmed);
}

/* Its path is in use, and so the last to be reclaimed. */
static inline void fidfd_conn_touch(struct fidfd_conn *conn)
{
	if (conn->conns->paths > 1)
		list_move_tail(&conn->lru_node, &conn->conns->lru);
}

/* Room for a record of @len bytes, or NULL until a later ->xmit(). */
static inline struct fidfd_rec *fidfd_rec_reserve(struct fidfd_conn *conn,
						  u32 len)
{
	return conn->path ? fidfd_path_reserve(conn->path, len) : NULL;
}

/* Fills in the head of a reserved record, and adds it to the open frame. */
static inline void fidfd_rec_commit(struct fidfd_conn *conn,
				    struct fidfd_rec *rec, u8 type, u8 flags,
				    u32 id, u32 len)
{
	u32 end = ALIGN(len, FIDFD_RECORD_ALIGN);

	rec->type = type;
	rec->flags = flags;
	rec->len = cpu_to_le16(len);
	rec->id = cpu_to_le32(id);
	if (end != len)
		memset((void *)rec + len, 0, end - len);
	/* A message is urgent only if its sender says so. */
	if (type != FIDFD_REC_SEND && type != FIDFD_REC_MORE)
		fidfd_path_urge(conn->path);
	fidfd_path_commit(conn->path, end);
}

extern const struct fidfd_path_upcalls fidfd_conn_upcalls;

int fidfd_rec_send(struct fidfd_conn *conn, u8 type, u8 flags, u32 id);
void fidfd_conns_init(struct fidfd_conns *conns, struct fidfd_obj *obj,
		      const struct fidfd_conn_ops *ops);
bool fidfd_conns_need_xprt(struct fidfd_conns *conns);
void fidfd_conns_destroy(struct fidfd_conns *conns);
void fidfd_conns_tick(struct fidfd_conns *conns);
bool fidfd_conns_in_outage(struct fidfd_conns *conns);
void fidfd_conns_cut(struct fidfd_conns *conns, struct fidfd_xprt *xprt,
		     int err);
struct fidfd_conn *fidfd_conn_create(struct fidfd_conns *conns,
				     const struct fidfd_addr *addr, u16 ctx);
struct fidfd_conn *fidfd_conn_get(struct fidfd_conns *conns,
				  const struct fidfd_addr *addr, u16 ctx);
void fidfd_conn_set_state(struct fidfd_conn *conn, enum fidfd_conn_state state);
int fidfd_conn_connect(struct fidfd_conn *conn,
		       struct fidfd_private_data *pdata);
void fidfd_conn_accept(struct fidfd_conn *conn, struct fidfd_xprt *xprt,
		       struct fidfd_path *path,
		       struct fidfd_private_data *pdata);
void fidfd_conn_detach(struct fidfd_conn *conn);
void fidfd_conn_abort(struct fidfd_conn *conn, int err);
void fidfd_conn_cut(struct fidfd_conn *conn, int err);
void fidfd_conn_own(struct fidfd_conn *conn, struct fidfd_path *path);
int fidfd_conn_start(struct fidfd_conn *conn);
void fidfd_conn_end(struct fidfd_conn *conn, struct fidfd_ending *end);
bool fidfd_conn_is_watched(struct fidfd_conn *conn);

static inline bool fidfd_is_shortage(int err)
{
	return err == -ENOMEM || err == -ENOSPC;
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A connection is an endpoint's traffic with one peer: the operations each way
 * and their credit. An RDM endpoint's may have several channels in its life, or
 * none. Everything here needs the endpoint's engine locked.
 */
#ifndef FIDFD_CONN_CONN_H
#define FIDFD_CONN_CONN_H

#include "ep/ep.h"
#include "proto/records.h"

struct fidfd_rx_op;
struct fidfd_fault_wait;
struct fidfd_route;

/**
 * struct fidfd_conn - see above
 * @ep: whose it is
 * @path: its channel, or NULL
 * @route: what a datagram endpoint's has instead, or NULL
 * @node: among the endpoint's connections
 * @serial: rises along that list
 * @work: pumps it, and frees it when nothing is left
 * @runnable: tasks that can take a step
 * @local: those that can do their work without a frame; they come first
 * @txs: our operations that have not finished, in posting order
 * @queue: of those, the ones whose record is not yet written in full
 * @pending: length of @txs
 * @queued: length of @queue
 * @injected: bytes of injected data in @txs
 * @tx_seq: numbers @txs
 * @transfers: RMA in @txs that has started and can still be aborted part-way
 * @undelivered: injects that have started without their payload, and the
 *	FIDFD_OP_DELIVERY_COMPLETE operations behind them
 * @sent: those that wait for the device to complete their frame
 * @tx_ids: those that wait for an answer
 * @tx_count: credit that the peer has given us
 * @tx_bytes: likewise
 * @refused: enum fidfd_refusal of the last post, until that would succeed
 * @ops: the peer's operations that we hold
 * @op_ids: of those, the ones that are owed an answer
 * @answers: length of @op_ids
 * @pulls: held messages whose payload waits for room in the endpoint's pool
 * @partial: the one whose payload is still arriving
 * @fence_queue: those that wait for earlier ones, to keep an order
 * @active: those that an ordered one has to wait for
 * @waiting: those that wait for a slot
 * @slots: those that are moving pieces
 * @rx_seq: numbers @ops
 * @abort_before: ordered operations with a lower number are aborted
 * @aborts: all ordered operations are, until the peer has sent this many RESUMEs
 * @rx_ops: the peer's share of the endpoint's pool of operations
 * @rx_bytes: and of its pool of payload
 * @features: enum fidfd_wire_feature: ours, and once it is up those of both sides
 * @close_pending: a bit for each enum fidfd_close_step that is to be sent
 * @close_sent: and for each that has been
 * @close_received: and for each that the peer has sent
 * @closing: the endpoint has halted
 * @retiring: the channel is being reclaimed, and nothing may start on it
 * @unconfirmed: the peer has called, and has yet to say whether it is closing
 * @uid: of an RDM peer, once it has greeted us; else FIDFD_UID_NONE
 * @addr: the peer; the rest is for RDM endpoints
 * @ctx: its context
 * @source: its name as receives match it
 * @incarnation: tells it from an earlier endpoint of that name
 * @outbound: we asked for the channel
 * @tree_node: in the table, unless a newer connection has replaced it
 * @lru_node: in the table's @lru or @wanting
 * @retry: ends a pause between attempts to connect
 * @attempts: that have failed in a row
 * @first_failure: when the first of them did
 * @last_busy: when the peer last said that it was busy, or else the same
 * @stay_until: the peer has just declined to retire the channel
 */
struct fidfd_conn {
	struct fidfd_ep *ep;
	struct fidfd_path *path;
	struct fidfd_route *route;
	struct list_head node;
	u64 serial;
	struct fidfd_work work;
	struct list_head runnable;
	struct list_head local;

	struct list_head txs;
	struct list_head queue;
	u32 pending;
	u32 queued;
	u64 injected;
	u64 tx_seq;
	u32 transfers;
	struct list_head undelivered;
	struct list_head sent;
	struct xarray tx_ids;
	u32 tx_count;
	u32 tx_bytes;
	u8 refused;

	struct list_head ops;
	struct xarray op_ids;
	u32 answers;
	struct list_head pulls;
	struct fidfd_rx_op *partial;
	struct list_head fence_queue;
	u32 active;
	struct list_head waiting;
	u32 slots;
	u64 rx_seq;
	u64 abort_before;
	u32 aborts;
	struct fidfd_share rx_ops;
	struct fidfd_share rx_bytes;

	u16 features;
	u8 close_pending;
	u8 close_sent;
	u8 close_received;
	bool closing;
	bool retiring;
	bool unconfirmed;
	u32 uid;

	struct fidfd_addr addr;
	u16 ctx;
	struct fidfd_source source;
	u64 incarnation;
	bool outbound;
	struct rb_node tree_node;
	struct list_head lru_node;
	struct timer_list retry;
	u32 attempts;
	unsigned long first_failure;
	unsigned long last_busy;
	unsigned long stay_until;
};

#define FIDFD_CLOSE_FIN (BIT(FIDFD_CLOSE_BYE) | BIT(FIDFD_CLOSE_KILLED))

static inline bool fidfd_conn_is_up(const struct fidfd_conn *conn)
{
	return conn->path && conn->path->state == FIDFD_PATH_UP;
}

/* True if an operation may start on the channel. */
static inline bool fidfd_conn_is_open(const struct fidfd_conn *conn)
{
	return fidfd_conn_is_up(conn) && !conn->close_received &&
	       !conn->retiring && !conn->unconfirmed;
}

static inline bool fidfd_conn_has_ext(const struct fidfd_conn *conn)
{
	return conn->features & FIDFD_WIRE_EXT;
}

static inline u64 fidfd_conn_max_size(const struct fidfd_conn *conn)
{
	return conn->features & FIDFD_WIRE_LARGE ? FIDFD_MAX_MSG_SIZE :
						   FIDFD_BASE_MSG_SIZE;
}

static inline void fidfd_conn_schedule(struct fidfd_conn *conn)
{
	fidfd_progress_schedule(conn->ep->xprt.progress, &conn->work);
}

/* Its channel is in use, and so the last to be reclaimed. */
static inline void fidfd_conn_touch(struct fidfd_conn *conn)
{
	if (conn->ep->paths > 1)
		list_move_tail(&conn->lru_node, &conn->ep->peers.lru);
}

/* conn.c */
extern const struct fidfd_path_ops fidfd_conn_ops;

struct fidfd_conn *fidfd_conn_create(struct fidfd_ep *ep,
				     const struct fidfd_addr *addr, u16 ctx);
void fidfd_conn_attach(struct fidfd_conn *conn, struct fidfd_path *path);
void fidfd_conn_detach(struct fidfd_conn *conn);
void fidfd_conn_xmit(struct fidfd_conn *conn, bool more);
void fidfd_conn_close(struct fidfd_conn *conn, int err);
void fidfd_conn_cut(struct fidfd_conn *conn, int err);
void fidfd_conn_retire(struct fidfd_conn *conn);

/* Room for a record of @len bytes, or NULL: the caller gives -EAGAIN. */
static inline struct fidfd_rec *fidfd_rec_reserve(struct fidfd_conn *conn,
						  u32 len)
{
	return conn->path ? fidfd_path_reserve(conn->path, len) : NULL;
}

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
	fidfd_path_commit(conn->path, end);
}

/* A record that is only its head. */
int fidfd_rec_send(struct fidfd_conn *conn, u8 type, u8 flags, u32 id);

/* burst.c: pumps the connection after a post of @size bytes without FI_MORE. */
void fidfd_autocork_xmit(struct fidfd_conn *conn, u64 size);

/* credit.c */
void fidfd_credit_open(struct fidfd_conn *conn);
void fidfd_credit_open_fixed(struct fidfd_conn *conn);
void fidfd_credit_close(struct fidfd_conn *conn);
void fidfd_credit_return(struct fidfd_conn *conn);
int fidfd_credit_received(struct fidfd_conn *conn, u32 count, u32 bytes);
bool fidfd_credit_may_pull(struct fidfd_conn *conn, u32 bytes);
void fidfd_credit_release(struct fidfd_conn *conn, u32 bytes);
bool fidfd_credit_overdrawn(const struct fidfd_ep *ep);

/* An operation has arrived; false if the peer had no credit for it. */
static inline bool fidfd_credit_spend(struct fidfd_conn *conn, u32 bytes)
{
	if (!conn->rx_ops.granted || bytes > conn->rx_bytes.granted)
		return false;
	conn->rx_ops.granted--;
	conn->rx_bytes.granted -= bytes;
	conn->ep->ops_pool.granted--;
	conn->ep->bytes_pool.granted -= bytes;
	return true;
}

/* Counts what we hold for the peer, until fidfd_credit_release(). */
static inline void fidfd_credit_hold(struct fidfd_conn *conn, u32 ops,
				     u32 bytes)
{
	conn->rx_ops.held += ops;
	conn->rx_bytes.held += bytes;
	conn->ep->ops_pool.held += ops;
	conn->ep->bytes_pool.held += bytes;
}

static inline bool fidfd_credit_low(const struct fidfd_conn *conn)
{
	return conn->rx_ops.granted <= conn->rx_ops.window / 2 ||
	       conn->rx_bytes.granted <= conn->rx_bytes.window / 2;
}

/**
 * struct fidfd_xfer - an operation's turn at its connection
 * @conn: the connection
 * @node: in its @runnable or @local list
 * @local: which of the two
 * @step: does what can be done now. -EAGAIN if it needs room in a frame, and
 *	keeps its turn; else 0, and it may have freed the task.
 * @fault_wait: its wait for the fault worker
 * @err: the operation's first error, a negative errno
 */
struct fidfd_xfer {
	struct fidfd_conn *conn;
	struct list_head node;
	bool local;
	int (*step)(struct fidfd_xfer *xfer);
	struct fidfd_fault_wait *fault_wait;
	int err;
};

/* task.c */

/* From within the connection's own parsing or pumping, which goes on to it. */
static inline void fidfd_xfer_ready(struct fidfd_xfer *xfer)
{
	struct fidfd_conn *conn = xfer->conn;

	if (list_empty(&xfer->node))
		list_add_tail(&xfer->node,
			      xfer->local ? &conn->local : &conn->runnable);
}

static inline void fidfd_xfer_wake(struct fidfd_xfer *xfer)
{
	fidfd_xfer_ready(xfer);
	fidfd_conn_schedule(xfer->conn);
}

static inline void fidfd_xfer_fail(struct fidfd_xfer *xfer, int err)
{
	xfer->err = xfer->err ?: err;
}

bool fidfd_xfer_accessed(struct fidfd_xfer *xfer, int err,
			 const struct fidfd_ubuf *ubuf, u64 offset, u32 len,
			 bool write);
void fidfd_xfer_cancel_fault(struct fidfd_xfer *xfer);
void fidfd_xfer_own_mr(struct fidfd_xfer *xfer, struct fidfd_mr *mr);
int fidfd_xfer_stream(struct fidfd_xfer *xfer, u8 type, u32 id,
		      const struct fidfd_ubuf *ubuf, const void *copy, u64 *pos,
		      u64 end);

/* A piece on its way through frames, or a whole payload. */
struct fidfd_bounce {
	void *data;
	u32 len;
	u32 filled;
};

int fidfd_bounce_alloc(struct fidfd_bounce *bounce, u32 len);
int fidfd_bounce_fill(struct fidfd_bounce *bounce, const void *data, u32 len);
void fidfd_bounce_free(struct fidfd_bounce *bounce);

#endif

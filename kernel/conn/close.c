// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The CLOSE records. An endpoint that closes sends SOON, finishes what it owes,
 * and sends a FIN: BYE or KILLED. One that only wants an idle path back sends
 * RETIRE, and the peer answers STAY or BYE. Whoever receives the FIN disconnects.
 */
#include "conn/close.h"
#include "core/fault_inject.h"

/* For how long a peer that has answered STAY is not asked again. */
#define FIDFD_STAY_TIME (HZ / 10)

static void fidfd_close_inject_cut(struct fidfd_conn *conn)
{
	if (conn->replay && fidfd_fault_inject_cut(FIDFD_CUT_CLOSING))
		conn->path->ops->disconnect(conn->path, -ECONNRESET);
}

static int fidfd_close_send_step(struct fidfd_conn *conn,
				 enum fidfd_close_step step)
{
	if (fidfd_rec_send(conn, FIDFD_REC_CLOSE, step, 0))
		return -EAGAIN;
	conn->close_pending &= ~BIT(step);
	conn->close_sent |= BIT(step);
	/* The confirmation tells the peer's disconnect from a failure. */
	if (BIT(step) & FIDFD_CLOSE_FIN) {
		fidfd_path_signal(conn->path);
		fidfd_path_ask(conn->path);
	}
	fidfd_close_inject_cut(conn);
	return 0;
}

/* True while one of our operations is unfinished, or an answer is owed. */
static bool fidfd_close_must_wait(const struct fidfd_conn *conn)
{
	return conn->pending || conn->answers;
}

/**
 * fidfd_close_begin() - start to close, because the endpoint has quiesced
 * @conn: the connection; the caller schedules it
 *
 * Context: The progress lock.
 */
void fidfd_close_begin(struct fidfd_conn *conn)
{
	fidfd_conns_assert_locked(conn->conns);
	if (!conn->closing && conn->state != FIDFD_CONN_IDLE &&
	    !(conn->close_sent & FIDFD_CLOSE_FIN))
		conn->close_pending |= BIT(FIDFD_CLOSE_SOON);
	conn->closing = true;
}

/**
 * fidfd_close_unused() - stop connecting, if there is nothing left to send
 * @conn: a connection that is closing
 * @err: the path's error
 *
 * A path that we have accepted goes on, since the peer may already be using it.
 *
 * Context: The progress lock.
 */
void fidfd_close_unused(struct fidfd_conn *conn, int err)
{
	struct fidfd_path *path = conn->path;

	fidfd_conns_assert_locked(conn->conns);
	if (path && !path->established && !conn->pending &&
	    path->state != FIDFD_PATH_ACCEPTING)
		path->ops->disconnect(path, err);
}

/**
 * fidfd_close_retire() - ask the peer to give up an idle path
 * @conn: an open connection with no operation
 *
 * Context: The progress lock.
 */
void fidfd_close_retire(struct fidfd_conn *conn)
{
	fidfd_conn_set_state(conn, FIDFD_CONN_RETIRING);
	conn->close_pending |= BIT(FIDFD_CLOSE_RETIRE);
	fidfd_conn_schedule(conn);
}

/**
 * fidfd_close_send() - write the CLOSE records that are pending
 * @conn: the connection
 *
 * They go ahead of any answer, so that a peer which sees an operation fail for
 * our close has already stopped starting new ones.
 *
 * Context: The progress lock.
 * Return: 0, or -EAGAIN if there is no room, and nothing else may be written.
 */
int fidfd_close_send(struct fidfd_conn *conn)
{
	fidfd_conns_assert_locked(conn->conns);
	if (!fidfd_close_must_wait(conn))
		conn->close_pending &= ~BIT(FIDFD_CLOSE_SOON);
	while (conn->close_pending)
		if (fidfd_close_send_step(conn, __ffs(conn->close_pending)))
			return -EAGAIN;
	return 0;
}

static void fidfd_close_asked_to_retire(struct fidfd_conn *conn)
{
	/* If we have asked too, what is queued has not started, and can wait. */
	if (conn->state != FIDFD_CONN_RETIRING &&
	    (conn->pending || fidfd_conn_is_unconfirmed(conn))) {
		conn->close_pending |= BIT(FIDFD_CLOSE_STAY);
		return;
	}
	fidfd_conn_set_state(conn, FIDFD_CONN_RETIRING);
	conn->close_pending = BIT(FIDFD_CLOSE_BYE);
}

static int fidfd_close_told_to_stay(struct fidfd_conn *conn)
{
	if (!(conn->close_sent & BIT(FIDFD_CLOSE_RETIRE)))
		return -EPROTO;
	conn->close_sent &= ~BIT(FIDFD_CLOSE_RETIRE);
	if (!(conn->close_pending & FIDFD_CLOSE_FIN))
		fidfd_conn_set_state(conn, FIDFD_CONN_OPEN);
	conn->stay_until = jiffies + FIDFD_STAY_TIME;
	return 0;
}

static int fidfd_close_confirmed(struct fidfd_conn *conn)
{
	/* Pending steps go out in numerical order, so a RETIRE may come first. */
	if (conn->state == FIDFD_CONN_UNCONFIRMED)
		fidfd_conn_set_state(conn, FIDFD_CONN_OPEN);
	else if (conn->state != FIDFD_CONN_RETIRING || conn->outbound)
		return -EPROTO;
	conn->conns->ops->identified(conn);
	return 0;
}

static void fidfd_close_peer_leaves(struct fidfd_conn *conn, u8 step)
{
	bool first = !conn->close_received;

	conn->close_received |= BIT(step);
	if (!first)
		return;
	conn->conns->ops->identified(conn);
	if (step == FIDFD_CLOSE_SOON)
		conn->conns->ops->peer_closing(conn);
}

/**
 * fidfd_close_receive() - act on a CLOSE record
 * @conn: the connection
 * @step: the record's flags, unchecked
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if the peer may not send that step now.
 */
int fidfd_close_receive(struct fidfd_conn *conn, u8 step)
{
	fidfd_conns_assert_locked(conn->conns);
	fidfd_close_inject_cut(conn);
	switch (step) {
	case FIDFD_CLOSE_RETIRE:
		if (!conn->conns->cm->reclaims)
			return -EPROTO;
		fidfd_close_asked_to_retire(conn);
		return 0;
	case FIDFD_CLOSE_STAY:
		return fidfd_close_told_to_stay(conn);
	case FIDFD_CLOSE_OPEN:
		return fidfd_close_confirmed(conn);
	case FIDFD_CLOSE_SOON:
	case FIDFD_CLOSE_BYE:
	case FIDFD_CLOSE_KILLED:
		fidfd_close_peer_leaves(conn, step);
		return 0;
	default:
		return -EPROTO;
	}
}

/**
 * fidfd_close_finish() - send our FIN, or act on the peer's, if it is time
 * @conn: a connection that is up, and that one side is closing
 *
 * Only the side that receives the FIN disconnects, so that no record before it
 * is lost; and it waits until its own frames have completed.
 *
 * Context: The progress lock.
 */
void fidfd_close_finish(struct fidfd_conn *conn)
{
	struct fidfd_path *path = conn->path;

	fidfd_conns_assert_locked(conn->conns);
	if (conn->close_received & FIDFD_CLOSE_FIN) {
		if (path->ops->drained(path))
			path->ops->disconnect(path, -ECONNRESET);
	} else if (conn->closing && !(conn->close_sent & FIDFD_CLOSE_FIN) &&
		   !fidfd_close_must_wait(conn)) {
		fidfd_close_send_step(conn, conn->conns->killed ?
						    FIDFD_CLOSE_KILLED :
						    FIDFD_CLOSE_BYE);
		path->ops->flush(path);
	}
}

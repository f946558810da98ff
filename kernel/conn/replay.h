/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * What lets a connection outlive its path. replay.c keeps its frames and sends them
 * again, and failover.c gets it the new path.
 */
#ifndef FIDFD_CONN_REPLAY_H
#define FIDFD_CONN_REPLAY_H

#include "conn/conn.h"
#include "conn/pairs.h"
#include "conn/ticket.h"

struct fidfd_stripes;

/* The records of a frame that is to be sent on the next path. */
struct fidfd_kept {
	struct list_head node;
	u32 len;
	u8 records[] __aligned(FIDFD_RECORD_ALIGN);
};

static inline bool fidfd_kept_has(const struct fidfd_kept *kept,
				  const void *rec)
{
	return (const u8 *)rec < kept->records + kept->len;
}

/**
 * struct fidfd_outage - the latest loss of a connection's path
 * @state: what the connection returns to
 * @cause: a negative errno, or 0 if we left the path for a better one
 * @hw: the hardware error behind that
 * @since: when it began
 * @ticks: since the last sign of the peer, for as long as somebody has waited
 * @rounds: of attempts on every pair, that have failed
 * @idle: at some time in it, nothing was outstanding
 * @doubted: try one round even if nothing is, to learn whether the peer has gone
 * @refused: in one round already, nothing listened at any address of the peer
 * @write_refused: as the path had it
 * @moving: what the user's ->suspended() returned
 * @stalls: paths in a row that have failed without getting any further
 * @stalled_since: when the first of those failed
 */
struct fidfd_outage {
	enum fidfd_conn_state state;
	int cause;
	struct fidfd_hw_error hw;
	unsigned long since;
	u32 ticks;
	u32 rounds;
	bool idle;
	bool doubted;
	bool refused;
	bool write_refused;
	u64 moving;
	u32 stalls;
	unsigned long stalled_since;
};

/**
 * struct fidfd_failback - a connection's search for a better path than it has
 * @interval: ticks between two probes; doubles with each
 * @wait: ticks until the next
 * @leaving: ticks for which a disconnect is taken for a move there
 */
struct fidfd_failback {
	u32 interval;
	u32 wait;
	u32 leaving;
};

/**
 * struct fidfd_replay - the state of a connection that has FIDFD_WIRE_REPLAY
 * @conn: the connection
 * @ticket: what a new path must show; void if there is to be none
 * @taken: the peer's frames that we took from earlier paths
 * @confirmed: likewise our frames that the peer did. It is the number of the first
 *	frame on the present path, or else of the first that is kept.
 * @pairs: where a new path may lead
 * @attempt: a path that is not up yet, or NULL. While the connection has a path,
 *	it is a probe or a stripe.
 * @accepting: the peer has asked for that
 * @due: until this jiffy, that may go unanswered, or else the next one waits
 * @timer: schedules @work then
 * @work: answers the peer's requests, and makes ours
 * @outage: see there
 * @failback: see there
 * @stripes: its paths on other rails; NULL until it has wanted one
 */
struct fidfd_replay {
	struct fidfd_conn *conn;
	struct fidfd_ticket ticket;
	u32 taken;
	u32 confirmed;
	struct fidfd_pairs pairs;
	struct fidfd_path *attempt;
	bool accepting;
	unsigned long due;
	struct timer_list timer;
	struct fidfd_work work;
	struct fidfd_outage outage;
	struct fidfd_failback failback;
	struct fidfd_stripes *stripes;
};

/* The connection's number for its open frame. */
static inline u32 fidfd_replay_frame(const struct fidfd_conn *conn)
{
	return conn->replay->confirmed + conn->path->numbers.sent;
}

/* Only for a frame that we have written ourselves. */
static inline struct fidfd_rec *fidfd_rec_next(struct fidfd_rec *rec)
{
	return (void *)rec + ALIGN(le16_to_cpu(rec->len), FIDFD_RECORD_ALIGN);
}

int fidfd_replay_keep(struct fidfd_conn *conn, const void *records, u32 len);
void fidfd_replay_collect(struct fidfd_conn *conn, struct fidfd_path *path);
struct fidfd_kept *fidfd_replay_find(struct fidfd_conn *conn, u32 frame);
int fidfd_replay_trim(struct fidfd_conn *conn, u32 taken);
void fidfd_replay_run(struct fidfd_conn *conn);
void fidfd_replay_discard(struct fidfd_conn *conn, int err);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Operations of which we are the target. They need the engine locked. */
#ifndef FIDFD_TARGET_H
#define FIDFD_TARGET_H

#include "endpoints/conn.h"

struct fidfd_recv;

enum fidfd_in_state {
	FIDFD_IN_ARRIVING,
	FIDFD_IN_GATED,
	FIDFD_IN_HELD,
	FIDFD_IN_CLAIMED,
	FIDFD_IN_WAITING,
	FIDFD_IN_RUNNING,
	FIDFD_IN_FINISHED,
};

/**
 * struct fidfd_in - an operation of which we are the target
 * @task: its turn
 * @all: in the connection's @ins
 * @node: in its @gate or @waiting
 * @pull_node: in its @pulls, or empty
 * @seq: its number in the connection
 * @held: in the matcher, held or claimed
 * @hdr: its record
 * @state: where it is
 * @owes_answer: @hdr.id is in the connection's @in_ids
 * @answered_early: it was answered with its last piece still moving
 * @active: it counts in the connection's @active
 * @has_slot: and in its @slots
 * @awaited: see fidfd_ep_await()
 * @copy_only: our side of it cannot be pinned just now
 * @asked_copy: the last grant was for a copy
 * @refused: it has failed before any of it was carried out
 * @torn: its answer asks for a RESUME
 * @denial: with -EACCES, the rule that refused it
 * @verdict: why the initiator is to see it fail, if not for @task.err
 * @bytes: the credit that it holds
 * @recv: its completion, if it has one
 * @want: bytes to move in all
 * @done: of those, moved
 * @asked: bytes that a grant has asked for, with no offer yet
 * @offer: what is left of the initiator's piece, which begins at @done
 * @key: our piece
 * @bounce: payload that has come in frames, and begins at @done
 * @applied: of an atomic, the bytes carried out
 * @result: and what it fetched
 * @buf: the receive's buffer, or the regions
 */
struct fidfd_in {
	struct fidfd_task task;
	struct list_head all;
	struct list_head node;
	struct list_head pull_node;
	u64 seq;
	struct fidfd_held held;
	struct fidfd_header hdr;
	enum fidfd_in_state state;
	bool owes_answer;
	bool answered_early;
	bool active;
	bool has_slot;
	bool awaited;
	bool copy_only;
	bool asked_copy;
	bool refused;
	bool torn;
	u8 denial;
	int verdict;
	u32 bytes;
	struct fidfd_recv *recv;
	u64 want;
	u64 done;
	u32 asked;
	struct fidfd_offer offer;
	struct fidfd_key *key;
	struct fidfd_bounce bounce;
	u32 applied;
	void *result;
	struct fidfd_ubuf buf;
};

static inline bool fidfd_in_is_message(const struct fidfd_in *in)
{
	return in->hdr.type == FIDFD_REC_SEND;
}

static inline bool fidfd_in_is_eager(const struct fidfd_in *in)
{
	return in->hdr.flags & FIDFD_REC_F_EAGER;
}

static inline bool fidfd_in_is_held(const struct fidfd_in *in)
{
	return in->state == FIDFD_IN_HELD || in->state == FIDFD_IN_CLAIMED;
}

static inline bool fidfd_in_writes(const struct fidfd_header *hdr)
{
	return hdr->type != FIDFD_REC_READ &&
	       (hdr->type != FIDFD_REC_FETCH ||
		hdr->atomic_op != FIDFD_ATOMIC_READ);
}

static inline bool fidfd_in_reads(const struct fidfd_header *hdr)
{
	return hdr->type == FIDFD_REC_READ || hdr->type == FIDFD_REC_FETCH;
}

static inline bool fidfd_gate_open(const struct fidfd_conn *conn,
				   const struct fidfd_header *hdr)
{
	return !conn->active || !(hdr->flags & FIDFD_REC_F_ORDERED);
}

/* arrive.c */
int fidfd_in_arrive(struct fidfd_conn *conn, struct fidfd_arrival *op);
int fidfd_in_datagram(struct fidfd_ep *ep, const struct fidfd_addr *from,
		      const struct fidfd_arrival *op);
int fidfd_in_follow_up(struct fidfd_conn *conn, const struct fidfd_rec *rec,
		       u32 len);

/* target.c */
extern struct kmem_cache *fidfd_in_cache;

void fidfd_in_start(struct fidfd_in *in, struct fidfd_recv *recv);
void fidfd_in_close(struct fidfd_conn *conn, int err);
void fidfd_in_lost(struct fidfd_conn *conn, int err);
void fidfd_in_admit(struct fidfd_in *in);
int fidfd_in_step(struct fidfd_task *task);
void fidfd_in_abort(struct fidfd_in *in, int err, bool keep);
void fidfd_in_orphan(struct fidfd_in *in, int err);
void fidfd_in_arrived(struct fidfd_in *in);

/* access.c */
int fidfd_access_check(struct fidfd_in *in, const struct fidfd_rma_iov *remote);
void fidfd_access_claim(struct fidfd_conn *conn);

/* order.c */
void fidfd_order_in_failed(struct fidfd_in *in);
void fidfd_order_in_check(struct fidfd_in *in);
int fidfd_order_resumed(struct fidfd_conn *conn);
void fidfd_order_lost(struct fidfd_conn *conn);

/* pull.c */
void fidfd_pull_queue(struct fidfd_in *in);
void fidfd_pull_all(struct fidfd_conn *conn);
void fidfd_pull_run(struct fidfd_conn *conn);

/* move.c */
int fidfd_in_move(struct fidfd_in *in);
int fidfd_in_grant(struct fidfd_in *in, u32 len);
int fidfd_in_offered(struct fidfd_in *in, const struct fidfd_rec *rec, u32 len);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Operations of which we are the target. All of this needs the progress lock. */
#ifndef FIDFD_PROTO_RX_OP_H
#define FIDFD_PROTO_RX_OP_H

#include "proto/records.h"
#include "proto/xfer.h"

struct fidfd_recv;

enum fidfd_rx_op_state {
	FIDFD_RX_OP_ARRIVING, /* its eager payload is incomplete */
	FIDFD_RX_OP_FENCED, /* in the fence queue */
	FIDFD_RX_OP_UNEXP, /* a message with no receive yet */
	FIDFD_RX_OP_CLAIMED, /* likewise, but reserved by a peek */
	FIDFD_RX_OP_WAITING, /* for a slot */
	FIDFD_RX_OP_RUNNING, /* moving its bytes */
	FIDFD_RX_OP_FINISHED, /* only its answer is left */
};

/**
 * struct fidfd_rx_chunks - the initiator's run of chunks; all zero if there is none
 * @queue: a ring of FIDFD_MAX_CHUNKS that wait for their turn, or NULL
 * @first: the index of the next
 * @count: how many there are
 * @open: a further CHUNK will come
 * @owes_moved: one has been moved, and the initiator has not been told
 * @spent_rkey: unless 0, the next MOVED or DONE may invalidate this
 */
struct fidfd_rx_chunks {
	struct fidfd_rts *queue;
	u8 first;
	u8 count;
	bool open;
	bool owes_moved;
	u32 spent_rkey;
};

/**
 * struct fidfd_rx_op - an operation of which we are the target
 * @xfer: schedules its steps, and has its peer and its local error
 * @all: in the peer's rx.ops
 * @node: in the peer's rx.fence_queue or rx.waiting
 * @unexp_node: in the peer's rx.pulls or rx.kept, or empty
 * @seq: its number among the peer's operations
 * @unexp: in the matcher, while it is unexpected or claimed
 * @hdr: its decoded record
 * @state: where it is
 * @owes_answer: DONE is still to be sent, and @hdr.id is in the peer's rx.ids
 * @answered_early: DONE was sent while its last chunk was still moving
 * @answer_frame: then, the connection's number for its frame
 * @active: it counts in the peer's rx.active
 * @has_slot: it counts in the peer's rx.slots
 * @awaited: see fidfd_proto_await()
 * @copy_only: our buffer could not be pinned, so the next CTS asks for a copy
 * @asked_copy: the last CTS asked for a copy
 * @refused: it has failed before any of it was carried out
 * @torn: its answer asks for a RESUME
 * @denial: with -EACCES, the rule that refused it
 * @peer_err: why the initiator is to see it fail, if not for @xfer.err
 * @bytes: the byte credit that it holds
 * @recv: its completion, if it has one
 * @want: bytes to move in all
 * @done: of those, moved
 * @moving: after those, the ones that the READs or WRITEs of @xfer.mrs have
 * @asked: bytes that a CTS has asked for, until the RTS comes
 * @due: bytes that are still to come in DATA records
 * @rts: what is left of the initiator's chunk, which begins after @moving
 * @chunks: the rest of the run that @rts belongs to
 * @bounce: payload that has come in frames, and begins at @done
 * @small: spares @bounce an allocation for the operands of a scalar atomic, or the like
 * @applied: of an atomic, the bytes carried out
 * @result: of a fetching atomic, the old values
 * @buf: the receive's buffer, or the regions
 */
struct fidfd_rx_op {
	struct fidfd_xfer xfer;
	struct list_head all;
	struct list_head node;
	struct list_head unexp_node;
	u64 seq;
	struct fidfd_unexp unexp;
	struct fidfd_header hdr;
	enum fidfd_rx_op_state state;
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
	u32 answer_frame;
	int peer_err;
	u32 bytes;
	struct fidfd_recv *recv;
	u64 want;
	u64 done;
	u32 moving;
	u32 asked;
	u32 due;
	struct fidfd_rts rts;
	struct fidfd_rx_chunks chunks;
	struct fidfd_bounce bounce;
	u64 small[2];
	u32 applied;
	void *result;
	struct fidfd_ubuf buf;
};

static inline bool fidfd_rx_op_is_message(const struct fidfd_rx_op *rxop)
{
	return rxop->hdr.type == FIDFD_REC_SEND;
}

static inline bool fidfd_rx_op_is_eager(const struct fidfd_rx_op *rxop)
{
	return rxop->hdr.flags & FIDFD_REC_F_EAGER;
}

static inline bool fidfd_rx_op_is_unexp(const struct fidfd_rx_op *rxop)
{
	return rxop->state == FIDFD_RX_OP_UNEXP ||
	       rxop->state == FIDFD_RX_OP_CLAIMED;
}

static inline bool fidfd_rx_op_writes(const struct fidfd_header *hdr)
{
	return hdr->type != FIDFD_REC_READ &&
	       (hdr->type != FIDFD_REC_FETCH ||
		hdr->atomic_op != FIDFD_ATOMIC_READ);
}

static inline bool fidfd_rx_op_reads(const struct fidfd_header *hdr)
{
	return hdr->type == FIDFD_REC_READ || hdr->type == FIDFD_REC_FETCH;
}

/* True unless @hdr is ordered and earlier operations are still active. */
static inline bool fidfd_fence_is_open(const struct fidfd_peer *peer,
				       const struct fidfd_header *hdr)
{
	return !peer->rx.active || !(hdr->flags & FIDFD_REC_F_ORDERED);
}

extern struct kmem_cache *fidfd_rx_op_cache;

void fidfd_rx_op_start(struct fidfd_rx_op *rxop, struct fidfd_recv *recv);
void fidfd_rx_op_close(struct fidfd_peer *peer, int err);
void fidfd_rx_op_lost(struct fidfd_peer *peer, int err);
void fidfd_rx_op_admit(struct fidfd_rx_op *rxop);
int fidfd_rx_op_step(struct fidfd_xfer *xfer);
void fidfd_rx_op_abort(struct fidfd_rx_op *rxop, int err, bool keep);
void fidfd_rx_op_orphan(struct fidfd_rx_op *rxop, int err);
void fidfd_rx_op_arrived(struct fidfd_rx_op *rxop);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Transmits: the sends, RMA and atomics that we initiate. */
#ifndef FIDFD_PROTO_TX_H
#define FIDFD_PROTO_TX_H

#include "proto/records.h"
#include "proto/req.h"
#include "proto/xfer.h"

/* The buffers that only atomics have. */
struct fidfd_tx_atomic {
	struct fidfd_ubuf result;
	struct fidfd_ubuf compare;
};

/**
 * struct fidfd_tx - an operation that we initiate
 * @req: how it reports its end
 * @xfer: its peer, its first error, and its place among the runnable transfers
 * @all: in the peer's tx.ops
 * @node: in the peer's tx.queue, tx.sent or tx.resent, or empty
 * @undelivered: in the peer's tx.undelivered, or empty
 * @seq: its number among the peer's transmits
 * @abort: from this one on, a queued transmit is aborted if its @seq is below:
 * @abort.fenced: this, if it has FIDFD_OP_FENCE; never less than the other two
 * @abort.ordered: this, if it is ordered
 * @abort.behind_fence: this, if it is @behind_fence
 * @behind_fence: it holds the fence of an earlier transmit that never started
 * @uid: the only user whom it may reach, or FIDFD_UID_NONE
 * @hdr: its record
 * @atomic: for an atomic
 * @copy: the payload, where the kernel has it
 * @injected: what @copy counts for in the endpoint's and the peer's tx.injected
 * @has_id: @hdr.id is in the peer's tx.ids
 * @started: its record is written
 * @answered: nothing more will come from the target
 * @failed: we have sent FAIL
 * @refused: the target has turned it down whole, which aborts nothing behind it
 * @torn: it failed part-way, so the target aborts ordered ones until our RESUME
 * @transfer: it counts in the peer's tx.transfers
 * @awaited: see fidfd_proto_await()
 * @cts: the target's last CTS
 * @cts.pending: the target is done with all chunks, and waits for an RTS
 * @cts.copy: it wants the next chunk copied through frames
 * @cts.len: how much it asks for
 * @cts.offset: and from where
 * @chunks: the run of chunks that its last RTS began; their MRs are in @xfer
 * @chunks.ahead: the target waits for a CHUNK after the last that it has
 * @chunks.wary: the target could not pin lately, so export only one at a time
 * @chunks.moved: the target is done with the bytes before this
 * @chunks.told: it has had the rkeys of those before this
 * @chunks.exported: and those before this have one
 * @direct: what direct.c keeps, beside @pos and @end
 * @direct.started: it has started there, and has no record
 * @direct.barred: it must not
 * @direct.copies: its buffer could not be pinned
 * @direct.cut: it is being repeated, and some of its packets may have landed
 * @direct.acked: bytes that the device has finished with
 * @due: bytes of a read, or of a fetch's result, that are still to come in frames
 * @bounce: those that have come and need a page fault
 * @bounce_offset: where that belongs, or else the next byte to come
 * @pos: the next byte that we send in frames
 * @end: and where to stop
 * @frame: it ends when the device has completed this frame
 * @since: when it joined its peer's queue, in jiffies
 * @buf: the local buffer; fidfd_tx_alloc() clears nothing from here on
 * @remote: the ranges of an RMA or atomic
 *
 * Once it is admitted, the progress lock guards all of it.
 */
struct fidfd_tx {
	struct fidfd_req req;
	struct fidfd_xfer xfer;
	struct list_head all;
	struct list_head node;
	struct list_head undelivered;
	u64 seq;
	struct {
		u64 fenced;
		u64 ordered;
		u64 behind_fence;
	} abort;
	bool behind_fence;
	u32 uid;
	struct fidfd_header hdr;
	struct fidfd_tx_atomic *atomic;
	void *copy;
	u32 injected;
	bool has_id;
	bool started;
	bool answered;
	bool failed;
	bool refused;
	bool torn;
	bool transfer;
	bool awaited;
	struct {
		bool pending;
		bool copy;
		u32 len;
		u64 offset;
	} cts;
	struct {
		bool ahead;
		bool wary;
		u64 moved;
		u64 told;
		u64 exported;
	} chunks;
	struct {
		bool started;
		bool barred;
		bool copies;
		bool cut;
		u64 acked;
	} direct;
	u32 due;
	struct fidfd_bounce bounce;
	u64 bounce_offset;
	u64 pos;
	u64 end;
	u32 frame;
	unsigned long since;
	struct fidfd_ubuf buf;
	struct fidfd_rma_iov remote[FIDFD_MAX_IOV];
};

/* True if data comes back into the owner's memory. */
static inline bool fidfd_tx_reads(const struct fidfd_tx *tx)
{
	return tx->hdr.type == FIDFD_REC_READ ||
	       tx->hdr.type == FIDFD_REC_FETCH;
}

static inline bool fidfd_tx_ends_when_copied(const struct fidfd_tx *tx)
{
	const u32 levels = FIDFD_OP_INJECT_COMPLETE |
			   FIDFD_OP_TRANSMIT_COMPLETE;

	return (tx->req.flags & levels) == FIDFD_OP_INJECT_COMPLETE;
}

/* True until its record and eager payload are in frames. */
static inline bool fidfd_tx_in_queue(const struct fidfd_tx *tx)
{
	return !tx->started ||
	       ((tx->hdr.flags & FIDFD_REC_F_EAGER) && tx->pos < tx->end);
}

/* True if it, and so all behind it, must wait for every earlier transmit. */
static inline bool fidfd_tx_has_fence(const struct fidfd_tx *tx)
{
	return (tx->req.flags & FIDFD_OP_FENCE) || tx->behind_fence;
}

/* True if it has not started, and is ordered or fenced behind an aborted one. */
static inline bool fidfd_tx_is_aborted(const struct fidfd_tx *tx)
{
	if (likely(tx->seq >= tx->abort.fenced) || tx->started)
		return false;
	return (tx->req.flags & FIDFD_OP_FENCE) ||
	       (tx->behind_fence && tx->seq < tx->abort.behind_fence) ||
	       ((tx->hdr.flags & FIDFD_REC_F_ORDERED) &&
		tx->seq < tx->abort.ordered);
}

/*
 * Once the connection is open: -EACCES if the peer belongs to the wrong user,
 * -EFBIG if it cannot take an operation this large, or else 0.
 */
static inline int fidfd_tx_check_peer(const struct fidfd_tx *tx)
{
	const struct fidfd_peer *peer = tx->xfer.peer;

	if (unlikely(tx->uid != peer->conn.uid) && tx->uid != FIDFD_UID_NONE)
		return -EACCES;
	return tx->hdr.size > fidfd_peer_max_size(peer) ? -EFBIG : 0;
}

/* True if the target would abort this operation, should an earlier RMA fail. */
static inline bool fidfd_tx_may_be_aborted(const struct fidfd_peer *peer,
					   const struct fidfd_header *hdr)
{
	return peer->tx.transfers && (hdr->flags & FIDFD_REC_F_ORDERED);
}

/* True if a message may go at once, with no transmit to wait or to fail in. */
static inline bool fidfd_tx_is_next(const struct fidfd_peer *peer,
				    const struct fidfd_header *hdr)
{
	return !peer->conn.queued && fidfd_conn_is_open(&peer->conn) &&
	       !fidfd_tx_may_be_aborted(peer, hdr);
}

extern struct kmem_cache *fidfd_tx_cache;

struct fidfd_tx *fidfd_tx_alloc(struct fidfd_proto *proto, gfp_t gfp);
void fidfd_tx_free(struct fidfd_tx *tx);
void fidfd_tx_admit(struct fidfd_tx *tx);
void fidfd_tx_enqueue(struct fidfd_peer *peer, struct fidfd_tx *tx);
void fidfd_tx_discard(struct fidfd_tx *tx);
void fidfd_tx_finish(struct fidfd_tx *tx, int err);
int fidfd_tx_gather(struct fidfd_tx *tx, void *to, u32 payload);
bool fidfd_tx_inject(struct fidfd_peer *peer, struct fidfd_header *hdr,
		     const void __user *data);
void fidfd_tx_xmit(struct fidfd_peer *peer);
void fidfd_tx_reap(struct fidfd_peer *peer);
bool fidfd_tx_cancel(struct fidfd_peer *peer, u64 context);
void fidfd_tx_fail_queue(struct fidfd_peer *peer, int err);
void fidfd_tx_close(struct fidfd_peer *peer, int err);
void fidfd_tx_lost(struct fidfd_peer *peer, int err);
void fidfd_tx_peer_closed(struct fidfd_peer *peer);

#endif

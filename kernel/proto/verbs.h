/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The operations of an endpoint that speaks the verbs protocol: verbs.c queues and
 * ends them, verbs_post.c makes them for the program, and verbs_shared.c for a
 * shared receive context. All of it needs the progress lock, unless it says otherwise.
 */
#ifndef FIDFD_PROTO_VERBS_H
#define FIDFD_PROTO_VERBS_H

#include "proto/req.h"
#include "xprt/verbs.h"

struct fidfd_verbs;

/**
 * struct fidfd_verbs_op - one work request, and what to do when it ends
 * @req: how it reports
 * @queue: where it is
 * @node: in one of that queue's lists
 * @wr: the work request
 * @wc: its result
 * @end: for one that the program has not posted: takes the place of its report
 * @buf: the program's buffer
 */
struct fidfd_verbs_op {
	struct fidfd_req req;
	struct fidfd_verbs_queue *queue;
	struct list_head node;
	struct fidfd_wr wr;
	struct fidfd_wc wc;
	void (*end)(struct fidfd_verbs_op *op);
	struct fidfd_ubuf buf;
};

/**
 * struct fidfd_verbs_queue - the transmits or the receives, which end in order
 * @verbs: its endpoint's
 * @waiting: those that the device has no room for yet
 * @posted: those that it has
 * @ended: those that are yet to be reported
 * @used: counts them until they are in a CQ's ring; lowered without the lock
 * @depth: bounds @used
 * @faulting: the first of @ended waits for @fault
 * @fault_err: the result of that
 * @fault: see @faulting
 * @faulted: brings @fault_err under the lock
 */
struct fidfd_verbs_queue {
	struct fidfd_verbs *verbs;
	struct list_head waiting;
	struct list_head posted;
	struct list_head ended;
	atomic_t *used;
	u32 depth;
	bool faulting;
	int fault_err;
	struct fidfd_fault fault;
	struct fidfd_work faulted;
};

/**
 * struct fidfd_verbs - what takes the place of a peer
 * @proto: the endpoint, which has no struct fidfd_conn for this path
 * @peer: the peer's name
 * @path: its path, or NULL; ep/verbs.c sets it
 * @max_size: of an operation; fixed once the endpoint is enabled, like the next
 * @iwarp: its device has no immediates
 * @tx: sends, writes and reads
 * @rx: receives
 * @rx_used: what @rx.used points to
 * @injects: transmits that have ended for the program, and must still be sent
 * @stopped: unless 0, the endpoint is quiesced, and operations fail with this
 * @awaited: see fidfd_proto_await()
 * @shared: with a shared receive context, the receives of our own
 * @spare: those that have ended, and keep their buffers for next time
 */
struct fidfd_verbs {
	struct fidfd_proto *proto;
	const struct fidfd_addr *peer;
	struct fidfd_path *path;
	u32 max_size;
	bool iwarp;
	struct fidfd_verbs_queue tx;
	struct fidfd_verbs_queue rx;
	atomic_t rx_used;
	u32 injects;
	int stopped;
	bool awaited;
	u32 shared;
	struct list_head spare;
};

static inline struct fidfd_registrar *
fidfd_verbs_registrar(const struct fidfd_verbs *verbs)
{
	return verbs->proto->obj->domain->registrar;
}

/* verbs.c */
void fidfd_verbs_init(struct fidfd_verbs *verbs, struct fidfd_proto *proto,
		      const struct fidfd_addr *peer, u32 rx_depth);
struct fidfd_verbs_op *fidfd_verbs_op_alloc(struct fidfd_verbs *verbs,
					    u8 opcode);
void fidfd_verbs_op_free(struct fidfd_verbs_op *op);
int fidfd_verbs_enqueue(struct fidfd_verbs_op *op);
void fidfd_verbs_give(struct fidfd_verbs_queue *queue);
void fidfd_verbs_completed(struct fidfd_verbs *verbs,
			   const struct fidfd_wc *wc);
void fidfd_verbs_run(struct fidfd_verbs *verbs);
void fidfd_verbs_flush(struct fidfd_verbs *verbs, int tx_err, int rx_err);
void fidfd_verbs_quiesce(struct fidfd_verbs *verbs, int err);

/* verbs_post.c */
long fidfd_verbs_post_batch(struct fidfd_verbs *verbs,
			    const struct fidfd_post *cmd);

/* verbs_shared.c */
void fidfd_verbs_refill(struct fidfd_verbs *verbs);
void fidfd_verbs_stop_refill(struct fidfd_verbs *verbs);

#endif

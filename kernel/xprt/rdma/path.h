/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The structs of the RC transport, which all its files share. A path is one RC
 * QP with its cm id, and an endpoint's paths share a CQ. The progress lock guards
 * every field, unless its description says otherwise.
 */
#ifndef FIDFD_XPRT_RDMA_PATH_H
#define FIDFD_XPRT_RDMA_PATH_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "core/fault_inject.h"
#include "xprt/rdma/dma.h"
#include "xprt/rdma/pd.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/rdma/window.h"
#include "xprt/xprt.h"

/*
 * Frames, the work requests of MRs and one probe each keep to their own part of the
 * send queue, so that no post fails for lack of room.
 */
#define FIDFD_PATH_FRAMES 64
#define FIDFD_PATH_MR_WRS 160
#define FIDFD_SQ_DEPTH (FIDFD_PATH_FRAMES + FIDFD_PATH_MR_WRS + 1)

#define FIDFD_MAX_SGE 16
#define FIDFD_POLL_BATCH 8

/*
 * The upper half of a work request's id names the path's slot in its CQ, and the
 * lower half is a send's number. One of these bits is always set, because
 * bnxt_re keeps a 32-bit id for itself and drops its completions.
 */
#define FIDFD_SEND_WR_ID BIT_ULL(32)
#define FIDFD_RECV_WR_ID BIT_ULL(33)
#define FIDFD_WR_ID_SLOT_SHIFT 34

/**
 * struct fidfd_mr_pool - the MRs of a transport context
 * @cache: those that no path uses; the valid ones first, most recent first
 * @count: MRs in all, cached or in use
 * @size: bytes that one can cover
 * @page_size: the size of its pages
 * @waiters: paths that wait for @refill
 * @refilling: from when @refill is asked for MRs until @refilled has run
 * @exhausted: the device has just refused one, so @waiters must do without
 * @lock: guards the next three
 * @wanted: how many MRs @refill is to allocate
 * @fresh: those that it has allocated
 * @surplus: those that it is to free
 * @refill: makes those firmware commands, without the progress lock
 * @refilled: moves @fresh to @cache, and lets @waiters go on
 */
struct fidfd_mr_pool {
	struct list_head cache;
	u32 count;
	u32 size;
	u32 page_size;
	struct list_head waiters;
	bool refilling;
	bool exhausted;
	spinlock_t lock; /* see above */
	u32 wanted;
	struct list_head fresh;
	struct list_head surplus;
	struct work_struct refill;
	struct fidfd_work refilled;
};

/**
 * struct fidfd_bounces - the bounce buffers of a transport context
 * @free: those that no path uses: for WRITEs, and for READs
 * @count: buffers in all
 * @used: one has been since the last trim
 */
struct fidfd_bounces {
	struct list_head free[2];
	u32 count;
	bool used;
};

/**
 * struct fidfd_confirms - confirmations that wait for a frame to ride on
 * @paths: those that have taken a frame lately
 * @timer: schedules @work
 * @work: sends the confirmations that have found no frame
 */
struct fidfd_confirms {
	struct list_head paths;
	struct timer_list timer;
	struct fidfd_work work;
};

/**
 * struct fidfd_rdma - the RC transport context
 * @xprt: the public part
 * @pd: its device and PD
 * @setup: guards @cqs, the taking of their slots and the PD's allocation. It is
 *	held across firmware commands, so the data path never takes it.
 * @cqs: its CQs, oldest first
 * @mrs: its MRs
 * @bounces: and its buffers for peers' pinned regions
 * @confirms: its paths that owe a confirmation
 * @wcs: for polling; on the stack they would be zeroed each time
 */
struct fidfd_rdma {
	struct fidfd_xprt xprt;
	struct fidfd_pd pd;
	struct mutex setup; /* see above */
	struct list_head cqs;
	struct fidfd_mr_pool mrs;
	struct fidfd_bounces bounces;
	struct fidfd_confirms confirms;
	struct ib_wc wcs[FIDFD_POLL_BATCH];
};

/**
 * struct fidfd_rdma_cq - a device CQ, for both directions of several paths
 * @node: in its context's list
 * @rdma: that context
 * @ibcq: the CQ
 * @work: polls it
 * @error_work: fails its paths, once it is @broken
 * @broken: the device has reported an error of the CQ; set without a lock
 * @armed: the IB_CQ_* event that it is armed for, or 0; its handler clears this
 * @awaiting: paths that need an interrupt for every completion
 * @busy_until: a spinner polls it until this jiffy, unless more completes
 * @polls: counts the runs of @work
 * @draining: paths that wait until their completions so far are handled
 * @slots: the length of @paths. The CQ has room for all that they can post.
 * @paths: NULL for a free slot
 */
struct fidfd_rdma_cq {
	struct list_head node;
	struct fidfd_rdma *rdma;
	struct ib_cq *ibcq;
	struct fidfd_work work;
	struct fidfd_work error_work;
	bool broken;
	int armed;
	u32 awaiting;
	unsigned long busy_until;
	u32 polls;
	struct list_head draining;
	u32 slots;
	struct fidfd_rdma_path *paths[];
};

/**
 * struct fidfd_frame - a buffer for sending or receiving one frame
 * @node: in a list of its path, unless it is the open frame
 * @hdr: the buffer, of FIDFD_FRAME_SIZE bytes
 * @dma: its mapping
 * @wr: the number of the work request that sends it
 * @signalled: somebody awaits its completion
 * @payload: bytes of records in it
 * @number: if there are any, its number among the frames that have some
 */
struct fidfd_frame {
	struct list_head node;
	struct fidfd_frame_hdr *hdr;
	struct fidfd_dma dma;
	u32 wr;
	bool signalled;
	u32 payload;
	u32 number;
};

/**
 * struct fidfd_rdma_tx - the send side of a path
 * @open: the frame being filled; valid only while path.open.buf is set
 * @unsent: the frame that was being filled when the path failed, or NULL
 * @sending: frames that the device has, oldest first
 * @unconfirmed: earlier ones, which the peer has yet to confirm
 * @free: unused send buffers
 * @buffers: send buffers in all
 * @borrowed: of those, one beyond the budget that is returning credit; or NULL
 * @wrs_posted: work requests posted so far, and so the number of the next
 * @wrs_done: of those, known to have left the send queue
 * @unsignalled: frames sent since the last one that asked for a completion
 * @signalled: frames in @sending whose completion is awaited
 * @credits: the peer's buffers that we may fill
 * @probe_wr: the number of the last probe's work request
 * @probing: that probe is outstanding
 * @fence_wr: the number of a registration that later work requests wait for
 * @fenced: that is outstanding
 * @failed: a work request has
 * @max_inline: a frame up to this long is copied into its work request
 * @max_sge: in a work request
 */
struct fidfd_rdma_tx {
	struct fidfd_frame *open;
	struct fidfd_frame *unsent;
	struct list_head sending;
	struct list_head unconfirmed;
	struct list_head free;
	u32 buffers;
	struct fidfd_frame *borrowed;
	u32 wrs_posted;
	u32 wrs_done;
	u32 unsignalled;
	u32 signalled;
	u32 credits;
	u32 probe_wr;
	bool probing;
	u32 fence_wr;
	bool fenced;
	bool failed;
	u32 max_inline;
	u32 max_sge;
};

/* What matters of a receive's struct ib_wc. */
struct fidfd_received {
	u32 len;
	union {
		__be32 imm;
		u32 rkey;
	};
	bool has_imm;
	bool has_rkey; /* the frame has invalidated it */
	bool is_send;
};

/**
 * struct fidfd_rdma_rx - the receive side of a path
 * @posted: receive buffers that the device has, oldest first
 * @buffers: receive buffers in all
 * @owed: buffers for which the peer has not been sent credit yet
 * @seq: the number that the next frame must have
 * @pinged: the peer has asked for a frame in return
 * @started: in the verbs protocol, which uses only this and @buffers: it has its QP
 * @told: path.numbers.taken, when we last sent a frame
 * @told_before: @told, when the path joined its context's confirms or they last ran
 * @confirm_node: among those, or empty
 * @early_count: frames that have overtaken the end of the handshake
 * @early: their completions
 */
struct fidfd_rdma_rx {
	struct list_head posted;
	u32 buffers;
	u32 owed;
	u32 seq;
	bool pinged;
	bool started;
	u32 told;
	u32 told_before;
	struct list_head confirm_node;
	u8 early_count;
	struct fidfd_received early[FIDFD_MIN_BUFFERS];
};

/**
 * struct fidfd_rdma_cm - a path's dealings with rdma_cm
 * @lock: guards path.xprt and the next seven against the cm's handler
 * @id: NULL if a request was withdrawn before it was accepted or rejected
 * @claimed: @id is ours to destroy, not the handler's
 * @awaits_answer: the next private data from the cm answers our connect
 * @events: FIDFD_CM_* bits for what has happened so far
 * @error: the first failure, with FIDFD_CM_FAILED
 * @connect_task: the worker that is inside rdma_connect(), if any
 * @connect_since: when it went in, in jiffies
 * @awaited: until the path is up, the FIDFD_CM_* bit that the next step needs
 * @charged: the QP counts against its user's limit
 * @reads: RDMA READs that we may have outstanding
 * @peer_reads: RDMA READs that the peer may have outstanding
 * @accepts: we are the side that accepts
 * @answer: then, our private data and the ticket
 * @disconnected: completed when the peer has disconnected, or answered our doing so
 * @work: acts on @events
 * @setup: creates the QP, and connects or accepts. Until the path is up or
 *	destroyed, it owns the QP, the buffers and the credit.
 * @teardown: destroys the cm id and the QP
 */
struct fidfd_rdma_cm {
	spinlock_t lock; /* see above */
	struct rdma_cm_id *id;
	bool claimed;
	bool awaits_answer;
	unsigned int events;
	int error;
	struct task_struct *connect_task;
	unsigned long connect_since;
	unsigned int awaited;
	bool charged;
	u8 reads;
	u8 peer_reads;
	bool accepts;
	struct fidfd_acceptance answer;
	struct completion disconnected;
	struct fidfd_work work;
	struct work_struct setup;
	struct work_struct teardown;
};

/**
 * struct fidfd_rdma_path - a path over one RC QP
 * @path: the public part
 * @qp: created once the route is known
 * @cq: where it has a slot, or NULL
 * @wr_id: that slot, as in the ids of its work requests
 * @iwarp: the device's port is iWARP
 * @solicits: the peer marks its urgent frames
 * @awaits: it is counted in @cq->awaiting
 * @drain_node: in @cq->draining, or empty
 * @drain_from: @cq->polls when it joined that list
 * @mr_node: among the waiters for an MR, or empty
 * @tx: the send side
 * @rx: the receive side
 * @busy_mrs: MRs that wait for a completion, oldest first
 * @idle_mrs: its other MRs
 * @transfers: MRs in @busy_mrs that wait for a READ, or for the WRITE of a chunk
 * @bounces: bounce buffers among its MRs, which path.mrs leaves out
 * @window: bounds the bytes of its chunks' transfers
 * @cm: setting up and tearing down
 * @remains: what must outlive a QP that could not be destroyed
 */
struct fidfd_rdma_path {
	struct fidfd_path path;
	struct ib_qp *qp;
	struct fidfd_rdma_cq *cq;
	u64 wr_id;
	bool iwarp;
	bool solicits;
	bool awaits;
	struct list_head drain_node;
	u32 drain_from;
	struct list_head mr_node;
	struct fidfd_rdma_tx tx;
	struct fidfd_rdma_rx rx;
	struct list_head busy_mrs;
	struct list_head idle_mrs;
	u32 transfers;
	u32 bounces;
	struct fidfd_window window;
	struct fidfd_rdma_cm cm;
	struct fidfd_teardown remains;
};

static inline struct fidfd_rdma *to_rdma(const struct fidfd_xprt *xprt)
{
	return container_of(xprt, struct fidfd_rdma, xprt);
}

static inline struct fidfd_rdma_path *
to_rdma_path(const struct fidfd_path *path)
{
	return container_of(path, struct fidfd_rdma_path, path);
}

static inline bool fidfd_rdma_is_verbs(const struct fidfd_rdma *rdma)
{
	return rdma->xprt.ops->transport == FIDFD_TRANSPORT_VERBS;
}

/* The context of a path that has been connected or accepted. */
static inline struct fidfd_rdma *fidfd_rdma_of(const struct fidfd_rdma_path *rp)
{
	return to_rdma(rp->path.xprt);
}

static inline struct ib_device *fidfd_rdma_dev(const struct fidfd_rdma_path *rp)
{
	return fidfd_rdma_of(rp)->pd.ibdev;
}

static inline void fidfd_rdma_cq_schedule(struct fidfd_rdma_cq *cq)
{
	fidfd_progress_schedule(cq->rdma->xprt.progress, &cq->work);
}

/*
 * Says whether the path's progress depends on a completion that is not
 * solicited, such as that of our own READ.
 */
static inline void fidfd_rdma_await(struct fidfd_rdma_path *rp, bool awaits)
{
	if (likely(rp->awaits == awaits))
		return;
	rp->awaits = awaits;
	rp->cq->awaiting += awaits ? 1 : -1;
	if (awaits && READ_ONCE(rp->cq->armed) == IB_CQ_SOLICITED)
		fidfd_rdma_cq_schedule(rp->cq);
}

void fidfd_rdma_drain(struct fidfd_rdma_path *rp);
void fidfd_rdma_fail_later(struct fidfd_rdma_path *rp, int err);
void fidfd_rdma_fail(struct fidfd_rdma_path *rp, int err);
int fidfd_rdma_post(struct fidfd_rdma_path *rp, struct ib_send_wr *wr);

/* For tests. True if the path has been cut. */
static inline bool fidfd_rdma_inject_cut(struct fidfd_rdma_path *rp,
					 enum fidfd_cut_point point)
{
	if (rp->path.state == FIDFD_PATH_DOWN || !fidfd_fault_inject_cut(point))
		return false;
	fidfd_rdma_fail(rp, -ECONNRESET);
	return true;
}

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The structs of the RC transport, which all its files share. A path is one RC
 * QP, with its own CQ and cm id. The progress lock guards every field, unless
 * its description says otherwise.
 */
#ifndef FIDFD_XPRT_RDMA_PATH_H
#define FIDFD_XPRT_RDMA_PATH_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "xprt/rdma/dma.h"
#include "xprt/rdma/pd.h"
#include "xprt/rdma/quarantine.h"
#include "xprt/xprt.h"

/*
 * The send queue has room for every frame, every MR's work requests and one
 * probe at once, so that no post fails for lack of room.
 */
#define FIDFD_PATH_FRAMES 64
#define FIDFD_WRS_PER_MR 4
#define FIDFD_SQ_DEPTH \
	(FIDFD_PATH_FRAMES + FIDFD_PATH_MRS * FIDFD_WRS_PER_MR + 1)

#define FIDFD_POLL_BATCH 8

#define FIDFD_RECV_WR_ID U64_MAX
/*
 * A send's id is this bit plus its number. The bit is set because bnxt_re keeps
 * one 32-bit id for itself, and drops its completions.
 */
#define FIDFD_SEND_WR_ID BIT_ULL(32)

/**
 * struct fidfd_rdma - the RC transport context
 * @xprt: the public part
 * @pd: its device and PD
 * @mr_cache: MRs that no path uses; the valid ones first, most recent first
 * @mrs: MRs in all, cached or in use
 * @mr_size: bytes that one MR can cover
 * @mr_page_size: the size of an MR's pages
 * @buffers: frame buffers of all its paths
 * @wcs: for polling; on the stack they would be zeroed each time
 */
struct fidfd_rdma {
	struct fidfd_xprt xprt;
	struct fidfd_pd pd;
	struct list_head mr_cache;
	u32 mrs;
	u32 mr_size;
	u32 mr_page_size;
	u32 buffers;
	struct ib_wc wcs[FIDFD_POLL_BATCH];
};

/**
 * struct fidfd_frame - a buffer for sending or receiving one frame
 * @node: in a list of its path, unless it is the open frame
 * @hdr: the buffer, of FIDFD_FRAME_SIZE bytes
 * @dma: its mapping
 * @wr: the number of the work request that sends it
 * @signalled: that work request asks for a completion
 */
struct fidfd_frame {
	struct list_head node;
	struct fidfd_frame_hdr *hdr;
	struct fidfd_dma dma;
	u32 wr;
	bool signalled;
};

/**
 * struct fidfd_rdma_tx - the send side of a path
 * @open: the frame being filled; valid only while path.open.buf is set
 * @sending: frames that the device has, oldest first
 * @free: unused send buffers
 * @wrs_posted: work requests posted so far, and so the number of the next
 * @unsignalled: frames sent since the last one that asked for a completion
 * @signalled: frames in @sending that ask for a completion
 * @credits: the peer's buffers that we may fill
 * @probe_wr: the number of the last probe's work request
 * @probing: that probe is outstanding
 */
struct fidfd_rdma_tx {
	struct fidfd_frame *open;
	struct list_head sending;
	struct list_head free;
	u32 wrs_posted;
	u32 unsignalled;
	u32 signalled;
	u32 credits;
	u32 probe_wr;
	bool probing;
};

/**
 * struct fidfd_rdma_rx - the receive side of a path
 * @posted: receive buffers that the device has, oldest first
 * @buffers: receive buffers in all
 * @owed: buffers for which the peer has not been sent credit yet
 * @seq: the number that the next frame must have
 * @pinged: the peer has asked for a frame in return
 */
struct fidfd_rdma_rx {
	struct list_head posted;
	u32 buffers;
	u32 owed;
	u32 seq;
	bool pinged;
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
 * @work: acts on @events
 * @connect_work: calls rdma_connect()
 * @teardown: destroys the cm id, the QP and the CQ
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
	struct fidfd_work work;
	struct work_struct connect_work;
	struct work_struct teardown;
};

/**
 * struct fidfd_rdma_path - a path over one RC QP
 * @path: the public part
 * @qp: created once the route is known
 * @cq: the QP's own, for both directions
 * @iwarp: the device's port is iWARP
 * @poll_work: polls @cq; scheduled by its interrupt
 * @tx: the send side
 * @rx: the receive side
 * @busy_mrs: MRs that wait for a completion, oldest first
 * @idle_mrs: its other MRs
 * @transfers: MRs in @busy_mrs that wait for a READ or a WRITE
 * @cm: setting up and tearing down
 * @remains: what must outlive a QP that could not be destroyed
 */
struct fidfd_rdma_path {
	struct fidfd_path path;
	struct ib_qp *qp;
	struct ib_cq *cq;
	bool iwarp;
	struct fidfd_work poll_work;
	struct fidfd_rdma_tx tx;
	struct fidfd_rdma_rx rx;
	struct list_head busy_mrs;
	struct list_head idle_mrs;
	u32 transfers;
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

/* The context of a path that has been connected or accepted. */
static inline struct fidfd_rdma *fidfd_rdma_of(const struct fidfd_rdma_path *rp)
{
	return to_rdma(rp->path.xprt);
}

static inline struct ib_device *fidfd_rdma_dev(const struct fidfd_rdma_path *rp)
{
	return fidfd_rdma_of(rp)->pd.ibdev;
}

void fidfd_rdma_fail(struct fidfd_rdma_path *rp, int err);
int fidfd_rdma_post(struct fidfd_rdma_path *rp, struct ib_send_wr *wr);

#endif

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sending and receiving an RC path's frames. Each frame uses one credit, which
 * stands for a buffer that the peer has posted, and returns credit in its
 * header. The number of buffers follows the load. Keepalive probes are here
 * too.
 */
#include <linux/slab.h>

#include "xprt/rdma/frames.h"

#define FIDFD_SIGNAL_EVERY (FIDFD_PATH_FRAMES / 2)
#define FIDFD_PROBE_TICKS 3
#define FIDFD_SHRINK_TICKS 2

/* With this many signalled sends in flight, a frame stays open and fills up. */
#define FIDFD_COALESCE_BEHIND 2
/*
 * With this many READs and WRITEs in flight, a frame that holds only corked
 * records stays open until it has this many records.
 */
#define FIDFD_GATHER 4

static struct fidfd_frame *fidfd_frame_alloc(struct fidfd_rdma_path *rp,
					     enum dma_data_direction dir)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_frame *frame;

	frame = kzalloc(sizeof(*frame), gfp);
	if (!frame)
		return NULL;
	frame->hdr = kmalloc_node(FIDFD_FRAME_SIZE, gfp,
				  ibdev_to_node(fidfd_rdma_dev(rp)));
	if (!frame->hdr)
		goto err_free;
	if (fidfd_dma_map(fidfd_rdma_dev(rp), &frame->dma, frame->hdr,
			  FIDFD_FRAME_SIZE, dir))
		goto err_free;
	atomic_inc(&fidfd_rdma_of(rp)->buffers);
	return frame;

err_free:
	kfree(frame->hdr);
	kfree(frame);
	return NULL;
}

static int fidfd_frame_destroy(struct ib_device *ibdev, void *object)
{
	struct fidfd_frame *frame = object;

	fidfd_dma_unmap(ibdev, &frame->dma);
	kfree(frame->hdr);
	kfree(frame);
	return 0;
}

static void fidfd_frame_free(struct fidfd_rdma_path *rp,
			     struct fidfd_frame *frame)
{
	atomic_dec(&fidfd_rdma_of(rp)->buffers);
	fidfd_frame_destroy(fidfd_rdma_dev(rp), frame);
}

static void fidfd_frames_free_unused(struct fidfd_rdma_path *rp)
{
	struct fidfd_frame *frame, *next;

	list_for_each_entry_safe(frame, next, &rp->tx.free, node)
		fidfd_frame_free(rp, frame);
	INIT_LIST_HEAD(&rp->tx.free);
}

/**
 * fidfd_frames_destroy() - free all of a path's frame buffers
 * @rp: the path
 *
 * If the QP could not be destroyed, the buffers that were posted to it join it
 * in @rp->remains.
 *
 * Context: Needs the progress lock. After fidfd_qp_destroy().
 */
void fidfd_frames_destroy(struct fidfd_rdma_path *rp)
{
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	list_splice_init(&rp->tx.sending, &rp->rx.posted);
	list_for_each_entry_safe(frame, next, &rp->rx.posted, node) {
		fidfd_dma_to_cpu(fidfd_rdma_dev(rp), &frame->dma, 0,
				 frame->dma.dir);
		atomic_dec(&fidfd_rdma_of(rp)->buffers);
		fidfd_teardown_add(&rp->remains, fidfd_frame_destroy, frame);
	}
	INIT_LIST_HEAD(&rp->rx.posted);
	fidfd_frames_free_unused(rp);
}

static int fidfd_frame_post_recv(struct fidfd_rdma_path *rp,
				 struct fidfd_frame *frame)
{
	struct ib_sge sge = {
		.addr = frame->dma.addr,
		.length = FIDFD_FRAME_SIZE,
		.lkey = fidfd_rdma_of(rp)->pd.ibpd->local_dma_lkey,
	};
	struct ib_recv_wr wr = {
		.wr_id = rp->wr_id | FIDFD_RECV_WR_ID,
		.sg_list = &sge,
		.num_sge = 1,
	};

	fidfd_dma_to_device(fidfd_rdma_dev(rp), &frame->dma, FIDFD_FRAME_SIZE,
			    DMA_FROM_DEVICE);
	list_add_tail(&frame->node, &rp->rx.posted);
	rp->rx.owed++;
	return ib_post_recv(rp->qp, &wr, NULL) ? -ECONNRESET : 0;
}

/*
 * Posts new receive buffers, up to @buffers in all. Lack of memory is no error.
 */
static int fidfd_frames_grow(struct fidfd_rdma_path *rp, u32 buffers)
{
	struct fidfd_frame *frame;
	int err = 0;

	while (!err && rp->rx.buffers < buffers) {
		frame = fidfd_frame_alloc(rp, DMA_FROM_DEVICE);
		if (!frame)
			break;
		rp->rx.buffers++;
		err = fidfd_frame_post_recv(rp, frame);
	}
	return err;
}

/* Sends the frame bare, so that a payload of one MTU takes one packet. */
static void fidfd_frame_strip(struct fidfd_rdma_path *rp, struct ib_send_wr *wr,
			      u16 flags)
{
	struct fidfd_bare_hdr hdr = {
		.credits = rp->rx.owed,
		.flags = flags,
		.seq = rp->path.frames_sent,
		.record_flags = rp->path.open.bare.flags,
	};

	wr->opcode = IB_WR_SEND_WITH_IMM;
	memcpy(&wr->ex.imm_data, &hdr, sizeof(hdr));
	wr->sg_list->addr += rp->path.open.bare.offset;
	wr->sg_list->length = rp->path.open.bare.len;
}

static void fidfd_frame_send(struct fidfd_rdma_path *rp, u16 flags)
{
	struct fidfd_frame *frame = rp->tx.open;
	struct ib_sge sge = {
		.addr = frame->dma.addr,
		.length = rp->path.open.len,
		.lkey = fidfd_rdma_of(rp)->pd.ibpd->local_dma_lkey,
	};
	struct ib_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
	};

	if (--rp->tx.credits <= 1 && rp->path.open.len > sizeof(*frame->hdr))
		flags |= FIDFD_FRAME_HUNGRY;
	if (rp->path.open.bare.frame_len == rp->path.open.len)
		fidfd_frame_strip(rp, &wr, flags);
	frame->hdr->credits = cpu_to_le16(rp->rx.owed);
	frame->hdr->flags = cpu_to_le16(flags);
	frame->hdr->seq = cpu_to_le32(rp->path.frames_sent++);
	rp->rx.owed = 0;
	rp->rx.pinged = false;

	frame->signalled = rp->path.open.signalled ||
			   ++rp->tx.unsignalled == FIDFD_SIGNAL_EVERY;
	if (frame->signalled) {
		wr.send_flags = IB_SEND_SIGNALED;
		rp->tx.unsignalled = 0;
		rp->tx.signalled++;
	}
	if (rp->path.open.urgent ||
	    (flags & (FIDFD_FRAME_HUNGRY | FIDFD_FRAME_PING)))
		wr.send_flags |= IB_SEND_SOLICITED;
	/* That saves the device a DMA read. The driver wants a kernel address. */
	if (sge.length <= rp->tx.max_inline) {
		wr.send_flags |= IB_SEND_INLINE;
		sge.addr += (uintptr_t)frame->hdr - frame->dma.addr;
	}
	rp->path.xprt->counts->device_bytes += sge.length;
	frame->wr = rp->tx.wrs_posted;
	list_add_tail(&frame->node, &rp->tx.sending);
	rp->path.open.buf = NULL;
	fidfd_dma_to_device(fidfd_rdma_dev(rp), &frame->dma, rp->path.open.len,
			    DMA_TO_DEVICE);
	fidfd_rdma_post(rp, &wr);
}

/* Opens a frame if that leaves @reserve credits. */
static bool fidfd_frame_open(struct fidfd_rdma_path *rp, u32 reserve)
{
	struct fidfd_frame *frame;

	if (rp->path.state != FIDFD_PATH_UP || rp->path.error ||
	    rp->tx.credits <= reserve ||
	    rp->path.frames_sent - rp->path.frames_done >= FIDFD_PATH_FRAMES)
		return false;

	frame = list_first_entry_or_null(&rp->tx.free, struct fidfd_frame,
					 node);
	if (frame)
		list_del(&frame->node);
	else
		frame = fidfd_frame_alloc(rp, DMA_TO_DEVICE);
	if (!frame) {
		/*
		 * The probe's completion will free a buffer that is in flight.
		 */
		if (!list_empty(&rp->tx.sending))
			fidfd_rdma_probe(&rp->path);
		else
			fidfd_rdma_fail(rp, -ENOMEM);
		return false;
	}
	rp->tx.open = frame;
	rp->path.open.buf = frame->hdr;
	rp->path.open.signalled = false;
	rp->path.open.urgent = false;
	rp->path.open.len = sizeof(*frame->hdr);
	rp->path.open.corked_len = rp->path.open.len;
	rp->path.open.corked = 0;
	rp->path.open.bare.frame_len = 0;
	return true;
}

/**
 * fidfd_rdma_get_frame() - send the open frame, if any, and open another
 * @path: the path
 *
 * Context: Needs the progress lock.
 * Return: where the new frame's payload begins, or NULL until a later
 *	->writable().
 */
void *fidfd_rdma_get_frame(struct fidfd_path *path)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->open.buf)
		fidfd_frame_send(rp, 0);
	/*
	 * Keep the last credit for returning credit, or both sides could stall.
	 */
	return fidfd_frame_open(rp, 1) ? rp->tx.open->hdr + 1 : NULL;
}

/*
 * Never for one credit: the frame that returned it would make the peer owe one.
 */
static bool fidfd_frames_credit_due(const struct fidfd_rdma_path *rp)
{
	return rp->rx.owed >= max(2U, rp->rx.buffers / 2) || rp->rx.pinged;
}

/*
 * True if the open frame may stay open for more records. In both cases a
 * completion is due, and its ->writable() leads to another flush.
 */
static bool fidfd_frame_may_wait(const struct fidfd_rdma_path *rp)
{
	return rp->tx.signalled >= FIDFD_COALESCE_BEHIND ||
	       (rp->transfers >= FIDFD_GATHER &&
		rp->path.open.corked < FIDFD_GATHER &&
		rp->path.open.corked_len == rp->path.open.len);
}

/* True if any completion might let the path go on, whether solicited or not. */
static bool fidfd_frames_await(const struct fidfd_rdma_path *rp)
{
	return rp->path.open.buf || rp->tx.credits <= 1 ||
	       rp->path.frames_sent - rp->path.frames_done >=
		       FIDFD_PATH_FRAMES ||
	       !list_empty(&rp->busy_mrs) || !rp->solicits;
}

/**
 * fidfd_rdma_flush() - send the open frame, and credit if it is due
 * @path: the path
 *
 * Must follow every commit. While the device is busy with earlier work, the
 * frame may stay open until the flush after the next completion.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_flush(struct fidfd_path *path)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);

	lockdep_assert_held(&path->xprt->progress->lock);
	if (fidfd_frames_credit_due(rp)) {
		if (path->open.buf || fidfd_frame_open(rp, 0))
			fidfd_frame_send(rp, 0);
	} else if (path->open.buf) {
		if (path->open.len == sizeof(struct fidfd_frame_hdr)) {
			list_add(&rp->tx.open->node, &rp->tx.free);
			path->open.buf = NULL;
		} else if (!fidfd_frame_may_wait(rp)) {
			fidfd_frame_send(rp, 0);
		}
	}
	if (likely(path->state == FIDFD_PATH_UP))
		fidfd_rdma_await(rp, fidfd_frames_await(rp));
}

/**
 * fidfd_rdma_drained() - check whether a path has finished sending
 * @path: the path
 *
 * Context: Needs the progress lock.
 * Return: true if no frame is open, and no signalled frame is in flight.
 */
bool fidfd_rdma_drained(const struct fidfd_path *path)
{
	const struct fidfd_rdma_path *rp = to_rdma_path(path);

	return !path->open.buf && !rp->tx.signalled;
}

/**
 * fidfd_rdma_probe() - post a signalled RDMA WRITE of no bytes
 * @path: the path
 *
 * Its completion also completes the unsignalled frames before it. Except on
 * iWARP, it shows that the peer's device answers. Nothing is posted while a
 * probe is outstanding, or while the accepting side of an iWARP connection may
 * not send yet.
 *
 * A READ of no bytes would be unsafe: rxe fails the QP if one is repeated, and
 * siw if it is busy sending.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_probe(struct fidfd_path *path)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	struct ib_sge none = {};
	struct ib_rdma_wr wr = {
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &none,
		/* iWARP reserves the STag zero. */
		.rkey = rp->iwarp,
	};

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->state != FIDFD_PATH_UP || rp->tx.probing ||
	    (!rp->tx.credits && !path->frames_sent))
		return;
	rp->tx.probing = true;
	rp->tx.probe_wr = rp->tx.wrs_posted;
	fidfd_rdma_post(rp, &wr.wr);
}

/*
 * On iWARP nothing answers a WRITE, so ask for a frame. If we lack the credit
 * to ask, the peer owes us a frame anyway.
 */
static void fidfd_frames_keepalive(struct fidfd_rdma_path *rp)
{
	if (!rp->iwarp)
		fidfd_rdma_probe(&rp->path);
	else if (rp->path.open.buf || fidfd_frame_open(rp, 1))
		fidfd_frame_send(rp, FIDFD_FRAME_PING);
}

/*
 * Frees an idle path's buffers. A posted receive cannot be taken back, so each
 * side spends its surplus credit on empty frames, whose buffers the other
 * frees.
 */
static void fidfd_frames_shrink(struct fidfd_rdma_path *rp)
{
	if (rp->path.open.buf)
		return;
	while (fidfd_frame_open(rp, FIDFD_MIN_BUFFERS))
		fidfd_frame_send(rp, FIDFD_FRAME_SHRINK);
	if (rp->rx.owed && rp->rx.buffers > FIDFD_MIN_BUFFERS &&
	    fidfd_frame_open(rp, 0))
		fidfd_frame_send(rp, 0);
	if (!list_empty(&rp->tx.sending))
		fidfd_rdma_probe(&rp->path);
	fidfd_frames_free_unused(rp);
}

/**
 * fidfd_rdma_tick() - advance a path's timers by one tick
 * @path: the path
 *
 * Fails a path that takes too long to connect, or whose peer stays silent.
 * Probes the peer from 30% of peer_timeout on. Frees the buffers of an idle
 * path.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_tick(struct fidfd_path *path)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);

	lockdep_assert_held(&path->xprt->progress->lock);
	path->silent_ticks++;
	if (path->state != FIDFD_PATH_UP) {
		if (path->silent_ticks >= path->connect_ticks)
			fidfd_rdma_fail(rp, -ETIMEDOUT);
		return;
	}

	/* Fail a tick early, so that the report comes within peer_timeout. */
	if (path->silent_ticks >= FIDFD_TIMEOUT_TICKS - 1)
		fidfd_rdma_fail(rp, -ETIMEDOUT);
	else if (path->silent_ticks >= FIDFD_PROBE_TICKS)
		fidfd_frames_keepalive(rp);

	if (path->idle_ticks < FIDFD_SHRINK_TICKS)
		path->idle_ticks++;
	else
		fidfd_frames_shrink(rp);
}

static int fidfd_frame_take_credit(struct fidfd_rdma_path *rp, u16 credits,
				   u16 flags)
{
	if ((flags & ~FIDFD_FRAME_FLAGS) || rp->rx.owed >= rp->rx.buffers)
		return -EPROTO;
	rp->tx.credits += credits;
	return rp->tx.credits > FIDFD_MAX_BUFFERS ? -EPROTO : 0;
}

/**
 * fidfd_frame_parse() - check a frame's header, take its credit, and deliver it
 * @rp: the path
 * @hdr: the frame, as it came from the wire
 * @len: its length, including the header
 *
 * Context: Needs the progress lock.
 * Return: 0, -EPROTO for a bad header, or the error of ->frame().
 */
int fidfd_frame_parse(struct fidfd_rdma_path *rp,
		      const struct fidfd_frame_hdr *hdr, u32 len)
{
	if (len < sizeof(*hdr) || len > FIDFD_FRAME_SIZE ||
	    le32_to_cpu(hdr->seq) != rp->rx.seq++ ||
	    fidfd_frame_take_credit(rp, le16_to_cpu(hdr->credits),
				    le16_to_cpu(hdr->flags)))
		return -EPROTO;

	if (len == sizeof(*hdr))
		return 0;
	rp->path.idle_ticks = 0;
	return rp->path.xprt->upcalls->frame(&rp->path, hdr + 1,
					     len - sizeof(*hdr));
}

static int fidfd_frame_parse_bare(struct fidfd_rdma_path *rp,
				  struct fidfd_bare_hdr hdr, const void *body,
				  u32 len)
{
	if (len > FIDFD_FRAME_SIZE || hdr.seq != (u8)rp->rx.seq++ ||
	    fidfd_frame_take_credit(rp, hdr.credits, hdr.flags))
		return -EPROTO;

	rp->path.idle_ticks = 0;
	return rp->path.xprt->upcalls->bare(&rp->path, hdr.record_flags, body,
					    len);
}

/**
 * fidfd_frame_received() - handle a successful receive completion
 * @rp: the path
 * @got: the completion
 *
 * Delivers the frame in the oldest posted buffer, and then posts the buffer
 * again or frees it. Doubles the number of buffers if the peer is short of
 * credit.
 *
 * Context: Needs the progress lock.
 * Return: 0, or the negative errno with which the caller must fail the path.
 */
int fidfd_frame_received(struct fidfd_rdma_path *rp,
			 const struct fidfd_received *got)
{
	struct fidfd_frame *frame;
	struct fidfd_bare_hdr bare;
	u32 owed, len = got->len;
	u16 flags;
	int err;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	frame = list_first_entry(&rp->rx.posted, struct fidfd_frame, node);
	list_del(&frame->node);
	fidfd_dma_to_cpu(fidfd_rdma_dev(rp), &frame->dma,
			 min_t(u32, len, FIDFD_FRAME_SIZE), DMA_FROM_DEVICE);

	/* A WRITE with an immediate takes a buffer, but leaves it as it was. */
	if (unlikely(!got->is_send)) {
		err = -EPROTO;
		flags = 0;
	} else if (got->has_imm) {
		memcpy(&bare, &got->imm, sizeof(bare));
		err = fidfd_frame_parse_bare(rp, bare, frame->hdr, len);
		flags = bare.flags;
	} else {
		err = fidfd_frame_parse(rp, frame->hdr, len);
		flags = le16_to_cpu(frame->hdr->flags);
	}

	if (err || rp->path.state != FIDFD_PATH_UP ||
	    ((flags & FIDFD_FRAME_SHRINK) &&
	     rp->rx.buffers > FIDFD_MIN_BUFFERS)) {
		fidfd_frame_free(rp, frame);
		rp->rx.buffers--;
		return err;
	}

	if (unlikely(flags & FIDFD_FRAME_PING))
		rp->rx.pinged = true;
	owed = rp->rx.owed;
	err = fidfd_frame_post_recv(rp, frame);
	if (!err && (flags & FIDFD_FRAME_HUNGRY))
		err = fidfd_frames_grow(rp, min_t(u32, 2 * rp->rx.buffers,
						  FIDFD_MAX_BUFFERS));
	rp->path.xprt->counts->work_requests += rp->rx.owed - owed;
	if (unlikely(err))
		fidfd_rdma_fail_later(rp, err);
	return 0;
}

/**
 * fidfd_frames_sent() - handle a successful send queue completion
 * @rp: the path
 * @wr: the number of the work request that has completed
 *
 * Every frame up to @wr is complete too. An earlier READ need not be: siw
 * completes later work requests while its response is still on the way.
 *
 * Context: Needs the progress lock.
 */
void fidfd_frames_sent(struct fidfd_rdma_path *rp, u32 wr)
{
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	if (wr == rp->tx.probe_wr)
		rp->tx.probing = false;

	list_for_each_entry_safe(frame, next, &rp->tx.sending, node) {
		if (fidfd_seq_before(wr, frame->wr))
			break;
		fidfd_dma_to_cpu(fidfd_rdma_dev(rp), &frame->dma, 0,
				 DMA_TO_DEVICE);
		list_move(&frame->node, &rp->tx.free);
		rp->tx.signalled -= frame->signalled;
		rp->path.frames_done++;
	}
}

/**
 * fidfd_frames_start() - post a new QP's first buffers, and set its credit
 * @rp: the path
 *
 * On iWARP the side that accepts must not send first. So it starts without
 * credit, and the connecting side owes it the initial credit, which is due at
 * once.
 *
 * Context: The path's setup work.
 * Return: 0, -ENOMEM, or -ECONNRESET if a post fails.
 */
int fidfd_frames_start(struct fidfd_rdma_path *rp)
{
	bool accepts = rp->cm.accepts;
	int err = fidfd_frames_grow(rp, FIDFD_MIN_BUFFERS);

	rp->tx.credits = rp->iwarp && accepts ? 0 : FIDFD_MIN_BUFFERS;
	rp->rx.owed = rp->iwarp && !accepts ? FIDFD_MIN_BUFFERS : 0;
	return !err && rp->rx.buffers < FIDFD_MIN_BUFFERS ? -ENOMEM : err;
}

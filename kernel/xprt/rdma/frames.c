// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Sending and receiving an RC path's frames. Each frame uses one credit, which
 * stands for a buffer that the peer has posted, and returns credit in its
 * header. The number of buffers follows the load. With FIDFD_WIRE_REPLAY the
 * header also confirms the peer's frames, and ours are kept until it has done so.
 */
#include "xprt/rdma/buffers.h"
#include "xprt/rdma/frames.h"

/* With more credit than this withheld, the peer could not fill a long link. */
#define FIDFD_MOST_OWED (FIDFD_MAX_BUFFERS / 4)

/* With this many signalled sends in flight, a frame stays open and fills up. */
#define FIDFD_COALESCE_BEHIND 2
/*
 * With this many READs and WRITEs in flight, a frame that holds only corked
 * records stays open until it has this many records.
 */
#define FIDFD_GATHER 4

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
 * Posts new receive buffers, up to @buffers in all. Lack of memory or of budget is
 * no error.
 */
static int fidfd_frames_grow(struct fidfd_rdma_path *rp, u32 buffers)
{
	struct fidfd_frame *frame;
	int err = 0;

	while (!err && rp->rx.buffers < buffers &&
	       fidfd_buffers_allowed(rp, rp->rx.buffers)) {
		frame = fidfd_buffer_alloc(rp, DMA_FROM_DEVICE);
		if (!frame)
			break;
		err = fidfd_frame_post_recv(rp, frame);
	}
	return err;
}

/* Sends the frame bare, so that a payload of one MTU takes one packet. */
static void fidfd_frame_strip(struct fidfd_rdma_path *rp, struct ib_send_wr *wr,
			      u16 flags, u32 seq)
{
	struct fidfd_bare_hdr hdr = {
		.credits = rp->rx.owed,
		.flags = flags,
		.seq = seq,
		.record_flags = rp->path.open.bare.flags,
	};

	wr->opcode = IB_WR_SEND_WITH_IMM;
	memcpy(&wr->ex.imm_data, &hdr, sizeof(hdr));
	wr->sg_list->addr += rp->path.open.bare.offset;
	wr->sg_list->length = rp->path.open.bare.len;
}

/*
 * Frames that nobody awaits are signalled now and then, to free their places. Full
 * ones come in runs that may need most of those at once.
 */
static u32 fidfd_signal_every(const struct fidfd_rdma_path *rp)
{
	return FIDFD_PATH_FRAMES / (fidfd_path_room(&rp->path) ? 2 : 4);
}

/**
 * fidfd_frame_send() - send the open frame
 * @rp: a path that has one
 * @flags: enum fidfd_frame_flags
 *
 * Context: Needs the progress lock.
 */
void fidfd_frame_send(struct fidfd_rdma_path *rp, u16 flags)
{
	struct fidfd_path_numbers *numbers = &rp->path.numbers;
	u32 seq = rp->path.replay ? numbers->taken : rp->path.frames_sent;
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

	frame->payload = rp->path.open.len - sizeof(*frame->hdr);
	frame->number = numbers->sent;
	numbers->sent += !!frame->payload;
	if (--rp->tx.credits <= 1 && frame->payload)
		flags |= FIDFD_FRAME_HUNGRY;
	flags |= rp->path.open.flags;
	if (rp->path.open.bare.frame_len == rp->path.open.len)
		fidfd_frame_strip(rp, &wr, flags, seq);
	if (rp->path.open.invalidates) {
		wr.opcode = IB_WR_SEND_WITH_INV;
		wr.ex.invalidate_rkey = rp->path.open.rkey;
	}
	frame->hdr->credits = cpu_to_le16(rp->rx.owed);
	frame->hdr->flags = cpu_to_le16(flags);
	frame->hdr->seq = cpu_to_le32(seq);
	rp->path.frames_sent++;
	rp->rx.told = numbers->taken;
	rp->rx.owed = 0;

	/* The peer may wait for an answer to its ping before it disconnects. */
	frame->signalled = rp->path.open.signalled || rp->rx.pinged;
	rp->tx.signalled += frame->signalled;
	rp->rx.pinged = false;
	if (frame->signalled ||
	    ++rp->tx.unsignalled >= fidfd_signal_every(rp)) {
		wr.send_flags = IB_SEND_SIGNALED;
		rp->tx.unsignalled = 0;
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

/* To return credit, a path may borrow one buffer, or both sides could stall. */
static noinline struct fidfd_frame *fidfd_frame_new(struct fidfd_rdma_path *rp,
						    bool for_credit)
{
	struct fidfd_frame *frame = NULL;

	/* Every frame that returns credit confirms all that its sender has. */
	if (rp->path.numbers.sent - rp->path.numbers.confirmed >
	    FIDFD_MAX_BUFFERS) {
		fidfd_rdma_fail(rp, -EPROTO);
		return NULL;
	}
	if (fidfd_buffers_allowed(rp, rp->tx.buffers)) {
		frame = fidfd_buffer_alloc(rp, DMA_TO_DEVICE);
	} else if (for_credit && !rp->tx.borrowed) {
		frame = fidfd_buffer_alloc(rp, DMA_TO_DEVICE);
		rp->tx.borrowed = frame;
	}
	if (frame)
		return frame;
	/* The probe's completion will free a buffer that is in flight. */
	if (!list_empty(&rp->tx.sending))
		fidfd_rdma_probe(&rp->path);
	else if (for_credit || list_empty(&rp->tx.unconfirmed))
		fidfd_rdma_fail(rp, -ENOMEM);
	return NULL;
}

/**
 * fidfd_frame_open() - open a frame, if that leaves some credit
 * @rp: a path that has none open
 * @reserve: how much
 *
 * Context: Needs the progress lock.
 * Return: true if one is open.
 */
bool fidfd_frame_open(struct fidfd_rdma_path *rp, u32 reserve)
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
		frame = fidfd_frame_new(rp, !reserve);
	if (!frame)
		return false;
	rp->tx.open = frame;
	rp->path.open.buf = frame->hdr;
	rp->path.open.signalled = false;
	rp->path.open.urgent = false;
	rp->path.open.flags = 0;
	rp->path.open.invalidates = false;
	/* If this is the last buffer to be had, get them all back soon. */
	if (unlikely(list_empty(&rp->tx.free)) &&
	    !fidfd_buffers_allowed(rp, rp->tx.buffers)) {
		rp->path.open.signalled = true;
		if (reserve)
			fidfd_path_ask(&rp->path);
	}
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
	if (unlikely(path->held))
		return NULL;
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
	return rp->rx.owed >=
		       clamp_t(u32, rp->rx.buffers / 2, 2, FIDFD_MOST_OWED) ||
	       rp->rx.pinged;
}

/*
 * True if the open frame may stay open for more records. In each case a
 * completion is due, and its ->writable() leads to another flush.
 */
static bool fidfd_frame_may_wait(const struct fidfd_rdma_path *rp)
{
	return rp->tx.signalled >= FIDFD_COALESCE_BEHIND || rp->tx.fenced ||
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
	       !list_empty(&rp->busy_mrs) || !rp->solicits ||
	       (list_empty(&rp->tx.free) &&
		!fidfd_buffers_allowed(rp, rp->tx.buffers));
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
 * Return: true if no frame is open or asked for, and no signalled one is in flight.
 */
bool fidfd_rdma_drained(const struct fidfd_path *path)
{
	const struct fidfd_rdma_path *rp = to_rdma_path(path);

	return !path->open.buf && !rp->rx.pinged && !rp->tx.signalled;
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

static int fidfd_frame_take_credit(struct fidfd_rdma_path *rp, u16 credits,
				   u16 flags)
{
	if ((flags & ~FIDFD_FRAME_FLAGS) || rp->rx.owed >= rp->rx.buffers)
		return -EPROTO;
	rp->tx.credits += credits;
	rp->path.window = max(rp->path.window, rp->tx.credits);
	return rp->tx.credits > FIDFD_MAX_BUFFERS ? -EPROTO : 0;
}

/* Checks a header's seq, of which only the bits in @mask were sent. */
static __always_inline int fidfd_frame_take_seq(struct fidfd_rdma_path *rp,
						u32 seq, u32 mask)
{
	struct fidfd_path_numbers *numbers = &rp->path.numbers;
	u32 more = (seq - numbers->confirmed) & mask;
	struct fidfd_frame *frame, *next;

	if (!rp->path.replay)
		return seq == (rp->rx.seq++ & mask) ? 0 : -EPROTO;
	if (more > numbers->sent - numbers->confirmed)
		return -EPROTO;
	numbers->confirmed += more;
	list_for_each_entry_safe(frame, next, &rp->tx.unconfirmed, node) {
		if (!fidfd_seq_before(frame->number, numbers->confirmed))
			break;
		list_move(&frame->node, &rp->tx.free);
	}
	return 0;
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
	    fidfd_frame_take_seq(rp, le32_to_cpu(hdr->seq), U32_MAX) ||
	    fidfd_frame_take_credit(rp, le16_to_cpu(hdr->credits),
				    le16_to_cpu(hdr->flags)))
		return -EPROTO;

	if (len == sizeof(*hdr))
		return 0;
	rp->path.idle_ticks = 0;
	rp->path.numbers.taken++;
	return rp->path.xprt->upcalls->frame(&rp->path, hdr + 1,
					     len - sizeof(*hdr));
}

static int fidfd_frame_parse_bare(struct fidfd_rdma_path *rp,
				  struct fidfd_bare_hdr hdr, const void *body,
				  u32 len)
{
	if (len > FIDFD_FRAME_SIZE ||
	    fidfd_frame_take_seq(rp, hdr.seq, U8_MAX) ||
	    fidfd_frame_take_credit(rp, hdr.credits, hdr.flags))
		return -EPROTO;

	rp->path.idle_ticks = 0;
	rp->path.numbers.taken++;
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
		fidfd_buffer_free(rp, frame);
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
	struct fidfd_path_numbers *numbers = &rp->path.numbers;
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&rp->path.xprt->progress->lock);
	if (wr == rp->tx.probe_wr)
		rp->tx.probing = false;
	if (wr == rp->tx.fence_wr)
		rp->tx.fenced = false;
	if (!fidfd_seq_before(wr, rp->tx.wrs_done))
		rp->tx.wrs_done = wr + 1;

	list_for_each_entry_safe(frame, next, &rp->tx.sending, node) {
		if (fidfd_seq_before(wr, frame->wr))
			break;
		fidfd_dma_to_cpu(fidfd_rdma_dev(rp), &frame->dma, 0,
				 DMA_TO_DEVICE);
		if (!rp->path.replay)
			numbers->confirmed += !!frame->payload;
		rp->tx.signalled -= frame->signalled;
		rp->path.frames_done++;
		if (frame->payload &&
		    !fidfd_seq_before(frame->number, numbers->confirmed)) {
			list_move_tail(&frame->node, &rp->tx.unconfirmed);
		} else if (likely(frame != rp->tx.borrowed)) {
			list_move(&frame->node, &rp->tx.free);
		} else {
			list_del(&frame->node);
			fidfd_buffer_free(rp, frame);
			rp->tx.borrowed = NULL;
		}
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

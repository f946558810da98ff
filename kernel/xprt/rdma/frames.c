// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A connected channel: its frames, buffer credit and probes. */
#include <linux/slab.h>

#include "xprt/rdma/path.h"

#define FIDFD_SIGNAL_EVERY (FIDFD_PATH_FRAMES / 2)
#define FIDFD_PROBE_TICKS 3
#define FIDFD_SHRINK_TICKS 2

/* Behind this many unfinished sends, a frame stays open and fills up. */
#define FIDFD_COALESCE_BEHIND 2
/* Behind this many moving pieces, it gathers as many records that may wait. */
#define FIDFD_GATHER 4

static struct ib_device *fidfd_path_dev(const struct fidfd_path *path)
{
	return path->xprt->attachment.ibdev;
}

static struct fidfd_frame *fidfd_frame_alloc(struct fidfd_path *path,
					     enum dma_data_direction dir)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_frame *frame;

	frame = kzalloc(sizeof(*frame), gfp);
	if (!frame)
		return NULL;
	frame->hdr = kmalloc(FIDFD_FRAME_SIZE, gfp);
	if (!frame->hdr)
		goto err_free;
	if (fidfd_dma_map(fidfd_path_dev(path), &frame->dma, frame->hdr,
			  FIDFD_FRAME_SIZE, dir))
		goto err_free;
	path->xprt->buffers++;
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

static void fidfd_frame_free(struct fidfd_path *path, struct fidfd_frame *frame)
{
	path->xprt->buffers--;
	fidfd_frame_destroy(fidfd_path_dev(path), frame);
}

static void fidfd_path_free_spare(struct fidfd_path *path)
{
	struct fidfd_frame *frame, *next;

	list_for_each_entry_safe(frame, next, &path->spare, node)
		fidfd_frame_free(path, frame);
	INIT_LIST_HEAD(&path->spare);
}

/* After fidfd_path_destroy_qp(). A frame that was posted outlives the QP. */
void fidfd_path_free_frames(struct fidfd_path *path)
{
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&path->xprt->progress->lock);
	list_splice_init(&path->sending, &path->receiving);
	list_for_each_entry_safe(frame, next, &path->receiving, node) {
		fidfd_dma_to_cpu(fidfd_path_dev(path), &frame->dma, 0,
				 frame->dma.dir);
		path->xprt->buffers--;
		fidfd_teardown_add(&path->remains, fidfd_frame_destroy, frame);
	}
	INIT_LIST_HEAD(&path->receiving);
	fidfd_path_free_spare(path);
}

static int fidfd_path_post_recv(struct fidfd_path *path,
				struct fidfd_frame *frame)
{
	struct ib_sge sge = {
		.addr = frame->dma.addr,
		.length = FIDFD_FRAME_SIZE,
		.lkey = path->xprt->pd->local_dma_lkey,
	};
	struct ib_recv_wr wr = {
		.wr_id = FIDFD_RECV_WR_ID,
		.sg_list = &sge,
		.num_sge = 1,
	};

	fidfd_dma_to_device(fidfd_path_dev(path), &frame->dma, FIDFD_FRAME_SIZE,
			    DMA_FROM_DEVICE);
	list_add_tail(&frame->node, &path->receiving);
	path->owed++;
	return ib_post_recv(path->qp, &wr, NULL) ? -ECONNRESET : 0;
}

/* Running out of memory only ends the growth. */
static int fidfd_path_grow(struct fidfd_path *path, u32 buffers)
{
	struct fidfd_frame *frame;
	int err = 0;

	while (!err && path->buffers < buffers) {
		frame = fidfd_frame_alloc(path, DMA_FROM_DEVICE);
		if (!frame)
			break;
		path->buffers++;
		err = fidfd_path_post_recv(path, frame);
	}
	return err;
}

/* Numbers the requests and posts them; a failure fails the channel. */
int fidfd_path_post(struct fidfd_path *path, struct ib_send_wr *wr)
{
	struct ib_send_wr *each;
	int err;

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->state != FIDFD_PATH_UP)
		return -ECONNRESET;
	for (each = wr; each; each = each->next)
		each->wr_id = FIDFD_SEND_WR_ID | path->wrs_posted++;

	/* A driver that raises a softirq then runs it here, not in a thread. */
	local_bh_disable();
	err = ib_post_send(path->qp, wr, NULL);
	local_bh_enable();
	if (unlikely(err)) {
		/* The QP has failed, and its CQ holds what came before. */
		path->error = path->error ?: -ECONNRESET;
		fidfd_progress_schedule(path->xprt->progress, &path->poll_work);
	}
	return err;
}

/* Without headers, a payload of one MTU takes one packet. */
static void fidfd_path_strip(struct fidfd_path *path, struct ib_send_wr *wr,
			     u16 flags)
{
	struct fidfd_bare_hdr hdr = {
		.credits = path->owed,
		.flags = flags,
		.seq = path->frames_sent,
		.record_flags = path->bare.flags,
	};

	wr->opcode = IB_WR_SEND_WITH_IMM;
	memcpy(&wr->ex.imm_data, &hdr, sizeof(hdr));
	wr->sg_list->addr += path->bare.offset;
	wr->sg_list->length = path->bare.len;
}

static void fidfd_path_send(struct fidfd_path *path, u16 flags)
{
	struct fidfd_frame *frame = path->open;
	struct ib_sge sge = {
		.addr = frame->dma.addr,
		.length = path->open_len,
		.lkey = path->xprt->pd->local_dma_lkey,
	};
	struct ib_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
	};

	if (--path->credits <= 1 && path->open_len > sizeof(*frame->hdr))
		flags |= FIDFD_FRAME_HUNGRY;
	if (path->bare.frame_len == path->open_len)
		fidfd_path_strip(path, &wr, flags);
	frame->hdr->credits = cpu_to_le16(path->owed);
	frame->hdr->flags = cpu_to_le16(flags);
	frame->hdr->seq = cpu_to_le32(path->frames_sent++);
	path->owed = 0;
	path->pinged = false;

	if (frame->signalled || ++path->unsignalled == FIDFD_SIGNAL_EVERY) {
		frame->signalled = true;
		wr.send_flags = IB_SEND_SIGNALED;
		path->unsignalled = 0;
		path->signalled++;
	}
	frame->wr = path->wrs_posted;
	list_add_tail(&frame->node, &path->sending);
	path->open = NULL;
	fidfd_dma_to_device(fidfd_path_dev(path), &frame->dma, path->open_len,
			    DMA_TO_DEVICE);
	fidfd_path_post(path, &wr);
}

/* Opens a frame if that leaves @reserve credits. */
static bool fidfd_path_begin(struct fidfd_path *path, u32 reserve)
{
	struct fidfd_frame *frame;

	if (path->state != FIDFD_PATH_UP || path->error ||
	    path->credits <= reserve ||
	    path->frames_sent - path->frames_done >= FIDFD_PATH_FRAMES)
		return false;

	frame = list_first_entry_or_null(&path->spare, struct fidfd_frame,
					 node);
	if (frame)
		list_del(&frame->node);
	else
		frame = fidfd_frame_alloc(path, DMA_TO_DEVICE);
	if (!frame) {
		/* A completion is sure to bring a buffer back. */
		if (!list_empty(&path->sending))
			fidfd_path_probe(path);
		else
			fidfd_path_fail(path, -ENOMEM);
		return false;
	}
	frame->signalled = false;
	path->open = frame;
	path->open_len = sizeof(*frame->hdr);
	path->corked_len = path->open_len;
	path->corked = 0;
	path->bare.frame_len = 0;
	return true;
}

void *fidfd_path_open_frame(struct fidfd_path *path)
{
	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->open)
		fidfd_path_send(path, 0);
	/* The last credit is for returning credit, which cannot then deadlock. */
	return fidfd_path_begin(path, 1) ? path->open->hdr + 1 : NULL;
}

/* Returning a single credit would only earn us another to return. */
static bool fidfd_path_credit_due(const struct fidfd_path *path)
{
	return path->owed >= max(2U, path->buffers / 2) || path->pinged;
}

/* Either way a completion is to come, and another flush with it. */
static bool fidfd_path_holds_back(const struct fidfd_path *path)
{
	return path->signalled >= FIDFD_COALESCE_BEHIND ||
	       (path->moves >= FIDFD_GATHER && path->corked < FIDFD_GATHER &&
		path->corked_len == path->open_len);
}

void fidfd_path_flush(struct fidfd_path *path)
{
	lockdep_assert_held(&path->xprt->progress->lock);
	if (fidfd_path_credit_due(path)) {
		if (path->open || fidfd_path_begin(path, 0))
			fidfd_path_send(path, 0);
	} else if (!path->open) {
		return;
	} else if (path->open_len == sizeof(struct fidfd_frame_hdr)) {
		list_add(&path->open->node, &path->spare);
		path->open = NULL;
	} else if (!fidfd_path_holds_back(path)) {
		fidfd_path_send(path, 0);
	}
}

/*
 * A WRITE of nothing earns a completion for the frames before it. Except on
 * iWARP, it also shows that the peer's device answers. A READ of nothing is
 * unsafe: rxe fails the QP if one is repeated, and siw if it is busy sending.
 */
void fidfd_path_probe(struct fidfd_path *path)
{
	struct ib_sge none = {};
	struct ib_rdma_wr wr = {
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &none,
		/* iWARP reserves the STag zero. */
		.rkey = path->iwarp,
	};

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->state != FIDFD_PATH_UP || path->probing ||
	    (!path->credits && !path->frames_sent))
		return;
	path->probing = true;
	path->probe_wr = path->wrs_posted;
	fidfd_path_post(path, &wr.wr);
}

/* Without the credit to ask, a frame from the peer is due anyway. */
static void fidfd_path_ask_for_life(struct fidfd_path *path)
{
	if (!path->iwarp)
		fidfd_path_probe(path);
	else if (path->open || fidfd_path_begin(path, 1))
		fidfd_path_send(path, FIDFD_FRAME_PING);
}

/* A posted buffer cannot be taken back, so the peer uses up what it needs not. */
static void fidfd_path_shrink(struct fidfd_path *path)
{
	if (path->open)
		return;
	while (fidfd_path_begin(path, FIDFD_MIN_BUFFERS))
		fidfd_path_send(path, FIDFD_FRAME_SHRINK);
	if (path->owed && path->buffers > FIDFD_MIN_BUFFERS &&
	    fidfd_path_begin(path, 0))
		fidfd_path_send(path, 0);
	if (!list_empty(&path->sending))
		fidfd_path_probe(path);
	fidfd_path_free_spare(path);
}

void fidfd_path_tick(struct fidfd_path *path)
{
	lockdep_assert_held(&path->xprt->progress->lock);
	path->silent_ticks++;
	if (path->state != FIDFD_PATH_UP) {
		if (path->silent_ticks >= path->patience)
			fidfd_path_fail(path, -ETIMEDOUT);
		return;
	}

	/* A tick is left for the teardown and the report. */
	if (path->silent_ticks >= FIDFD_TIMEOUT_TICKS - 1)
		fidfd_path_fail(path, -ETIMEDOUT);
	else if (path->silent_ticks >= FIDFD_PROBE_TICKS)
		fidfd_path_ask_for_life(path);

	if (path->idle_ticks < FIDFD_SHRINK_TICKS)
		path->idle_ticks++;
	else
		fidfd_path_shrink(path);
}

static int fidfd_path_take_credit(struct fidfd_path *path, u16 credits,
				  u16 flags)
{
	if ((flags & ~FIDFD_FRAME_FLAGS) || path->owed >= path->buffers)
		return -EPROTO;
	path->credits += credits;
	return path->credits > FIDFD_MAX_BUFFERS ? -EPROTO : 0;
}

int fidfd_path_parse(struct fidfd_path *path, const struct fidfd_frame_hdr *hdr,
		     u32 len)
{
	if (len < sizeof(*hdr) || len > FIDFD_FRAME_SIZE ||
	    le32_to_cpu(hdr->seq) != path->frames_received++ ||
	    fidfd_path_take_credit(path, le16_to_cpu(hdr->credits),
				   le16_to_cpu(hdr->flags)))
		return -EPROTO;

	if (len == sizeof(*hdr))
		return 0;
	path->idle_ticks = 0;
	return path->xprt->ops->frame(path, hdr + 1, len - sizeof(*hdr));
}

static int fidfd_path_parse_bare(struct fidfd_path *path,
				 struct fidfd_bare_hdr hdr, const void *body,
				 u32 len)
{
	if (len > FIDFD_FRAME_SIZE || hdr.seq != (u8)path->frames_received++ ||
	    fidfd_path_take_credit(path, hdr.credits, hdr.flags))
		return -EPROTO;

	path->idle_ticks = 0;
	return path->xprt->ops->bare(path, hdr.record_flags, body, len);
}

int fidfd_path_received(struct fidfd_path *path, const struct ib_wc *wc)
{
	struct fidfd_frame *frame;
	struct fidfd_bare_hdr bare;
	u32 len = wc->byte_len;
	u16 flags;
	int err;

	lockdep_assert_held(&path->xprt->progress->lock);
	frame = list_first_entry(&path->receiving, struct fidfd_frame, node);
	list_del(&frame->node);
	fidfd_dma_to_cpu(fidfd_path_dev(path), &frame->dma,
			 min_t(u32, len, FIDFD_FRAME_SIZE), DMA_FROM_DEVICE);

	/* A WRITE with an immediate takes a buffer, but leaves it as it was. */
	if (unlikely(wc->opcode != IB_WC_RECV)) {
		err = -EPROTO;
		flags = 0;
	} else if (wc->wc_flags & IB_WC_WITH_IMM) {
		memcpy(&bare, &wc->ex.imm_data, sizeof(bare));
		err = fidfd_path_parse_bare(path, bare, frame->hdr, len);
		flags = bare.flags;
	} else {
		err = fidfd_path_parse(path, frame->hdr, len);
		flags = le16_to_cpu(frame->hdr->flags);
	}

	if (err || path->state != FIDFD_PATH_UP ||
	    ((flags & FIDFD_FRAME_SHRINK) &&
	     path->buffers > FIDFD_MIN_BUFFERS)) {
		fidfd_frame_free(path, frame);
		path->buffers--;
		return err;
	}

	if (unlikely(flags & FIDFD_FRAME_PING))
		path->pinged = true;
	err = fidfd_path_post_recv(path, frame);
	if (!err && (flags & FIDFD_FRAME_HUNGRY))
		err = fidfd_path_grow(path, min_t(u32, 2 * path->buffers,
						  FIDFD_MAX_BUFFERS));
	/* A QP that refuses a post has failed; the frames behind still count. */
	path->error = path->error ?: err;
	return 0;
}

/*
 * The frames before @wr are done too. A READ before it need not be: siw
 * completes later requests while the answer is still on its way.
 */
void fidfd_path_sent(struct fidfd_path *path, u32 wr)
{
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&path->xprt->progress->lock);
	if (wr == path->probe_wr)
		path->probing = false;

	list_for_each_entry_safe(frame, next, &path->sending, node) {
		if (fidfd_seq_before(wr, frame->wr))
			break;
		fidfd_dma_to_cpu(fidfd_path_dev(path), &frame->dma, 0,
				 DMA_TO_DEVICE);
		list_move(&frame->node, &path->spare);
		path->signalled -= frame->signalled;
		path->frames_done++;
	}
	if (!list_empty(&path->busy_mrs))
		fidfd_mrs_complete(path, wr);
}

/*
 * On iWARP the side that accepts must not send first. So it starts without
 * credit, and the other side owes it that, which is due at once.
 */
int fidfd_path_first_buffers(struct fidfd_path *path)
{
	bool accepts = path->state == FIDFD_PATH_ACCEPTING;
	int err = fidfd_path_grow(path, FIDFD_MIN_BUFFERS);

	lockdep_assert_held(&path->xprt->progress->lock);
	path->credits = path->iwarp && accepts ? 0 : FIDFD_MIN_BUFFERS;
	path->owed = path->iwarp && !accepts ? FIDFD_MIN_BUFFERS : 0;
	return !err && path->buffers < FIDFD_MIN_BUFFERS ? -ENOMEM : err;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* A connected channel: its frames, buffer credit and probes. */
#include <linux/slab.h>

#include "transport/channel.h"

#define FIDFD_SIGNAL_EVERY (FIDFD_CHAN_FRAMES / 2)
#define FIDFD_PROBE_TICKS 3
#define FIDFD_SHRINK_TICKS 2

/* Behind this many unfinished sends, a frame stays open and fills up. */
#define FIDFD_COALESCE_BEHIND 2
/* Behind this many moving pieces, it gathers as many records that may wait. */
#define FIDFD_GATHER 4

static struct ib_device *fidfd_chan_dev(const struct fidfd_chan *chan)
{
	return chan->hub->attachment.ibdev;
}

static struct fidfd_frame *fidfd_frame_alloc(struct fidfd_chan *chan,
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
	if (fidfd_dma_map(fidfd_chan_dev(chan), &frame->dma, frame->hdr,
			  FIDFD_FRAME_SIZE, dir))
		goto err_free;
	chan->hub->buffers++;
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

static void fidfd_frame_free(struct fidfd_chan *chan, struct fidfd_frame *frame)
{
	chan->hub->buffers--;
	fidfd_frame_destroy(fidfd_chan_dev(chan), frame);
}

static void fidfd_chan_free_spare(struct fidfd_chan *chan)
{
	struct fidfd_frame *frame, *next;

	list_for_each_entry_safe(frame, next, &chan->spare, node)
		fidfd_frame_free(chan, frame);
	INIT_LIST_HEAD(&chan->spare);
}

/* After fidfd_chan_destroy_qp(). A frame that was posted outlives the QP. */
void fidfd_chan_free_frames(struct fidfd_chan *chan)
{
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&chan->hub->engine->lock);
	list_splice_init(&chan->sending, &chan->receiving);
	list_for_each_entry_safe(frame, next, &chan->receiving, node) {
		fidfd_dma_to_cpu(fidfd_chan_dev(chan), &frame->dma, 0,
				 frame->dma.dir);
		chan->hub->buffers--;
		fidfd_teardown_add(&chan->remains, fidfd_frame_destroy, frame);
	}
	INIT_LIST_HEAD(&chan->receiving);
	fidfd_chan_free_spare(chan);
}

static int fidfd_chan_post_recv(struct fidfd_chan *chan,
				struct fidfd_frame *frame)
{
	struct ib_sge sge = {
		.addr = frame->dma.addr,
		.length = FIDFD_FRAME_SIZE,
		.lkey = chan->hub->pd->local_dma_lkey,
	};
	struct ib_recv_wr wr = {
		.wr_id = FIDFD_RECV_WR_ID,
		.sg_list = &sge,
		.num_sge = 1,
	};

	fidfd_dma_to_device(fidfd_chan_dev(chan), &frame->dma, FIDFD_FRAME_SIZE,
			    DMA_FROM_DEVICE);
	list_add_tail(&frame->node, &chan->receiving);
	chan->owed++;
	return ib_post_recv(chan->qp, &wr, NULL) ? -ECONNRESET : 0;
}

/* Running out of memory only ends the growth. */
static int fidfd_chan_grow(struct fidfd_chan *chan, u32 buffers)
{
	struct fidfd_frame *frame;
	int err = 0;

	while (!err && chan->buffers < buffers) {
		frame = fidfd_frame_alloc(chan, DMA_FROM_DEVICE);
		if (!frame)
			break;
		chan->buffers++;
		err = fidfd_chan_post_recv(chan, frame);
	}
	return err;
}

/* Numbers the requests and posts them; a failure fails the channel. */
int fidfd_chan_post(struct fidfd_chan *chan, struct ib_send_wr *wr)
{
	struct ib_send_wr *each;
	int err;

	lockdep_assert_held(&chan->hub->engine->lock);
	if (chan->state != FIDFD_CHAN_UP)
		return -ECONNRESET;
	for (each = wr; each; each = each->next)
		each->wr_id = FIDFD_SEND_WR_ID | chan->wrs_posted++;

	/* A driver that raises a softirq then runs it here, not in a thread. */
	local_bh_disable();
	err = ib_post_send(chan->qp, wr, NULL);
	local_bh_enable();
	if (unlikely(err)) {
		/* The QP has failed, and its CQ holds what came before. */
		chan->error = chan->error ?: -ECONNRESET;
		fidfd_engine_kick(chan->hub->engine, &chan->poll_job);
	}
	return err;
}

/* Without headers, a payload of one MTU takes one packet. */
static void fidfd_chan_strip(struct fidfd_chan *chan, struct ib_send_wr *wr,
			     u16 flags)
{
	struct fidfd_bare_hdr hdr = {
		.credits = chan->owed,
		.flags = flags,
		.seq = chan->frames_sent,
		.record_flags = chan->bare.flags,
	};

	wr->opcode = IB_WR_SEND_WITH_IMM;
	memcpy(&wr->ex.imm_data, &hdr, sizeof(hdr));
	wr->sg_list->addr += chan->bare.offset;
	wr->sg_list->length = chan->bare.len;
}

static void fidfd_chan_send(struct fidfd_chan *chan, u16 flags)
{
	struct fidfd_frame *frame = chan->open;
	struct ib_sge sge = {
		.addr = frame->dma.addr,
		.length = chan->open_len,
		.lkey = chan->hub->pd->local_dma_lkey,
	};
	struct ib_send_wr wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IB_WR_SEND,
	};

	if (--chan->credits <= 1 && chan->open_len > sizeof(*frame->hdr))
		flags |= FIDFD_FRAME_HUNGRY;
	if (chan->bare.frame_len == chan->open_len)
		fidfd_chan_strip(chan, &wr, flags);
	frame->hdr->credits = cpu_to_le16(chan->owed);
	frame->hdr->flags = cpu_to_le16(flags);
	frame->hdr->seq = cpu_to_le32(chan->frames_sent++);
	chan->owed = 0;
	chan->pinged = false;

	if (frame->signalled || ++chan->unsignalled == FIDFD_SIGNAL_EVERY) {
		frame->signalled = true;
		wr.send_flags = IB_SEND_SIGNALED;
		chan->unsignalled = 0;
		chan->signalled++;
	}
	frame->wr = chan->wrs_posted;
	list_add_tail(&frame->node, &chan->sending);
	chan->open = NULL;
	fidfd_dma_to_device(fidfd_chan_dev(chan), &frame->dma, chan->open_len,
			    DMA_TO_DEVICE);
	fidfd_chan_post(chan, &wr);
}

/* Opens a frame if that leaves @reserve credits. */
static bool fidfd_chan_begin(struct fidfd_chan *chan, u32 reserve)
{
	struct fidfd_frame *frame;

	if (chan->state != FIDFD_CHAN_UP || chan->error ||
	    chan->credits <= reserve ||
	    chan->frames_sent - chan->frames_done >= FIDFD_CHAN_FRAMES)
		return false;

	frame = list_first_entry_or_null(&chan->spare, struct fidfd_frame,
					 node);
	if (frame)
		list_del(&frame->node);
	else
		frame = fidfd_frame_alloc(chan, DMA_TO_DEVICE);
	if (!frame) {
		/* A completion is sure to bring a buffer back. */
		if (!list_empty(&chan->sending))
			fidfd_chan_probe(chan);
		else
			fidfd_chan_fail(chan, -ENOMEM);
		return false;
	}
	frame->signalled = false;
	chan->open = frame;
	chan->open_len = sizeof(*frame->hdr);
	chan->patient_len = chan->open_len;
	chan->patient = 0;
	chan->bare.frame_len = 0;
	return true;
}

void *fidfd_chan_open_frame(struct fidfd_chan *chan)
{
	lockdep_assert_held(&chan->hub->engine->lock);
	if (chan->open)
		fidfd_chan_send(chan, 0);
	/* The last credit is for returning credit, which cannot then deadlock. */
	return fidfd_chan_begin(chan, 1) ? chan->open->hdr + 1 : NULL;
}

/* Returning a single credit would only earn us another to return. */
static bool fidfd_chan_credit_due(const struct fidfd_chan *chan)
{
	return chan->owed >= max(2U, chan->buffers / 2) || chan->pinged;
}

/* Either way a completion is to come, and another flush with it. */
static bool fidfd_chan_holds_back(const struct fidfd_chan *chan)
{
	return chan->signalled >= FIDFD_COALESCE_BEHIND ||
	       (chan->moves >= FIDFD_GATHER && chan->patient < FIDFD_GATHER &&
		chan->patient_len == chan->open_len);
}

void fidfd_chan_flush(struct fidfd_chan *chan)
{
	lockdep_assert_held(&chan->hub->engine->lock);
	if (fidfd_chan_credit_due(chan)) {
		if (chan->open || fidfd_chan_begin(chan, 0))
			fidfd_chan_send(chan, 0);
	} else if (!chan->open) {
		return;
	} else if (chan->open_len == sizeof(struct fidfd_frame_hdr)) {
		list_add(&chan->open->node, &chan->spare);
		chan->open = NULL;
	} else if (!fidfd_chan_holds_back(chan)) {
		fidfd_chan_send(chan, 0);
	}
}

/*
 * A WRITE of nothing earns a completion for the frames before it. Except on
 * iWARP, it also shows that the peer's device answers. A READ of nothing is
 * unsafe: rxe fails the QP if one is repeated, and siw if it is busy sending.
 */
void fidfd_chan_probe(struct fidfd_chan *chan)
{
	struct ib_sge none = {};
	struct ib_rdma_wr wr = {
		.wr.opcode = IB_WR_RDMA_WRITE,
		.wr.send_flags = IB_SEND_SIGNALED,
		.wr.sg_list = &none,
		/* iWARP reserves the STag zero. */
		.rkey = chan->iwarp,
	};

	lockdep_assert_held(&chan->hub->engine->lock);
	if (chan->state != FIDFD_CHAN_UP || chan->probing ||
	    (!chan->credits && !chan->frames_sent))
		return;
	chan->probing = true;
	chan->probe_wr = chan->wrs_posted;
	fidfd_chan_post(chan, &wr.wr);
}

/* Without the credit to ask, a frame from the peer is due anyway. */
static void fidfd_chan_ask_for_life(struct fidfd_chan *chan)
{
	if (!chan->iwarp)
		fidfd_chan_probe(chan);
	else if (chan->open || fidfd_chan_begin(chan, 1))
		fidfd_chan_send(chan, FIDFD_FRAME_PING);
}

/* A posted buffer cannot be taken back, so the peer uses up what it needs not. */
static void fidfd_chan_shrink(struct fidfd_chan *chan)
{
	if (chan->open)
		return;
	while (fidfd_chan_begin(chan, FIDFD_MIN_BUFFERS))
		fidfd_chan_send(chan, FIDFD_FRAME_SHRINK);
	if (chan->owed && chan->buffers > FIDFD_MIN_BUFFERS &&
	    fidfd_chan_begin(chan, 0))
		fidfd_chan_send(chan, 0);
	if (!list_empty(&chan->sending))
		fidfd_chan_probe(chan);
	fidfd_chan_free_spare(chan);
}

void fidfd_chan_tick(struct fidfd_chan *chan)
{
	lockdep_assert_held(&chan->hub->engine->lock);
	chan->silent_ticks++;
	if (chan->state != FIDFD_CHAN_UP) {
		if (chan->silent_ticks >= chan->patience)
			fidfd_chan_fail(chan, -ETIMEDOUT);
		return;
	}

	/* A tick is left for the teardown and the report. */
	if (chan->silent_ticks >= FIDFD_TIMEOUT_TICKS - 1)
		fidfd_chan_fail(chan, -ETIMEDOUT);
	else if (chan->silent_ticks >= FIDFD_PROBE_TICKS)
		fidfd_chan_ask_for_life(chan);

	if (chan->idle_ticks < FIDFD_SHRINK_TICKS)
		chan->idle_ticks++;
	else
		fidfd_chan_shrink(chan);
}

static int fidfd_chan_take_credit(struct fidfd_chan *chan, u16 credits,
				  u16 flags)
{
	if ((flags & ~FIDFD_FRAME_FLAGS) || chan->owed >= chan->buffers)
		return -EPROTO;
	chan->credits += credits;
	return chan->credits > FIDFD_MAX_BUFFERS ? -EPROTO : 0;
}

int fidfd_chan_parse(struct fidfd_chan *chan, const struct fidfd_frame_hdr *hdr,
		     u32 len)
{
	if (len < sizeof(*hdr) || len > FIDFD_FRAME_SIZE ||
	    le32_to_cpu(hdr->seq) != chan->frames_received++ ||
	    fidfd_chan_take_credit(chan, le16_to_cpu(hdr->credits),
				   le16_to_cpu(hdr->flags)))
		return -EPROTO;

	if (len == sizeof(*hdr))
		return 0;
	chan->idle_ticks = 0;
	return chan->hub->ops->frame(chan, hdr + 1, len - sizeof(*hdr));
}

static int fidfd_chan_parse_bare(struct fidfd_chan *chan,
				 struct fidfd_bare_hdr hdr, const void *body,
				 u32 len)
{
	if (len > FIDFD_FRAME_SIZE || hdr.seq != (u8)chan->frames_received++ ||
	    fidfd_chan_take_credit(chan, hdr.credits, hdr.flags))
		return -EPROTO;

	chan->idle_ticks = 0;
	return chan->hub->ops->bare(chan, hdr.record_flags, body, len);
}

int fidfd_chan_received(struct fidfd_chan *chan, const struct ib_wc *wc)
{
	struct fidfd_frame *frame;
	struct fidfd_bare_hdr bare;
	u32 len = wc->byte_len;
	u16 flags;
	int err;

	lockdep_assert_held(&chan->hub->engine->lock);
	frame = list_first_entry(&chan->receiving, struct fidfd_frame, node);
	list_del(&frame->node);
	fidfd_dma_to_cpu(fidfd_chan_dev(chan), &frame->dma,
			 min_t(u32, len, FIDFD_FRAME_SIZE), DMA_FROM_DEVICE);

	/* A WRITE with an immediate takes a buffer, but leaves it as it was. */
	if (unlikely(wc->opcode != IB_WC_RECV)) {
		err = -EPROTO;
		flags = 0;
	} else if (wc->wc_flags & IB_WC_WITH_IMM) {
		memcpy(&bare, &wc->ex.imm_data, sizeof(bare));
		err = fidfd_chan_parse_bare(chan, bare, frame->hdr, len);
		flags = bare.flags;
	} else {
		err = fidfd_chan_parse(chan, frame->hdr, len);
		flags = le16_to_cpu(frame->hdr->flags);
	}

	if (err || chan->state != FIDFD_CHAN_UP ||
	    ((flags & FIDFD_FRAME_SHRINK) &&
	     chan->buffers > FIDFD_MIN_BUFFERS)) {
		fidfd_frame_free(chan, frame);
		chan->buffers--;
		return err;
	}

	if (unlikely(flags & FIDFD_FRAME_PING))
		chan->pinged = true;
	err = fidfd_chan_post_recv(chan, frame);
	if (!err && (flags & FIDFD_FRAME_HUNGRY))
		err = fidfd_chan_grow(chan, min_t(u32, 2 * chan->buffers,
						  FIDFD_MAX_BUFFERS));
	/* A QP that refuses a post has failed; the frames behind still count. */
	chan->error = chan->error ?: err;
	return 0;
}

/*
 * The frames before @wr are done too. A READ before it need not be: siw
 * completes later requests while the answer is still on its way.
 */
void fidfd_chan_sent(struct fidfd_chan *chan, u32 wr)
{
	struct fidfd_frame *frame, *next;

	lockdep_assert_held(&chan->hub->engine->lock);
	if (wr == chan->probe_wr)
		chan->probing = false;

	list_for_each_entry_safe(frame, next, &chan->sending, node) {
		if (fidfd_seq_before(wr, frame->wr))
			break;
		fidfd_dma_to_cpu(fidfd_chan_dev(chan), &frame->dma, 0,
				 DMA_TO_DEVICE);
		list_move(&frame->node, &chan->spare);
		chan->signalled -= frame->signalled;
		chan->frames_done++;
	}
	if (!list_empty(&chan->busy_keys))
		fidfd_keys_complete(chan, wr);
}

/*
 * On iWARP the side that accepts must not send first. So it starts without
 * credit, and the other side owes it that, which is due at once.
 */
int fidfd_chan_first_buffers(struct fidfd_chan *chan)
{
	bool accepts = chan->state == FIDFD_CHAN_ACCEPTING;
	int err = fidfd_chan_grow(chan, FIDFD_MIN_BUFFERS);

	lockdep_assert_held(&chan->hub->engine->lock);
	chan->credits = chan->iwarp && accepts ? 0 : FIDFD_MIN_BUFFERS;
	chan->owed = chan->iwarp && !accepts ? FIDFD_MIN_BUFFERS : 0;
	return !err && chan->buffers < FIDFD_MIN_BUFFERS ? -ENOMEM : err;
}

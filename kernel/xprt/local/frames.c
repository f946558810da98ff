// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A local path's frames. The sender allocates a frame, fills it and puts it in
 * the other end's inbox. The receiver reads it in place, and returns it. So a
 * frame is always charged to its sender, and needs no credit.
 *
 * A small message may need no frame: if the other end is idle, the sender tries to
 * complete the receive itself. That spares the receiver a system call or a worker.
 */
#include <linux/slab.h>

#include "xprt/local/frames.h"

/* Frames that one path may have on their way. */
#define FIDFD_LOCAL_FRAMES 64
/* Not a slab object, for which each copy from or to user space is checked longer. */
#define FIDFD_FRAME_ORDER get_order(FIDFD_FRAME_SIZE)

/**
 * struct fidfd_local_frame - a buffer for one frame
 * @node: in an inbox or its context's free list, unless it is open or being read
 * @hdr: the buffer, of FIDFD_FRAME_SIZE bytes. The header itself is not used.
 * @len: of the payload, once it is sent
 */
struct fidfd_local_frame {
	struct list_head node;
	struct fidfd_frame_hdr *hdr;
	u32 len;
};

static struct fidfd_local_frame *
fidfd_local_frame_get(struct fidfd_local *local)
{
	const gfp_t gfp = GFP_KERNEL_ACCOUNT | __GFP_NOWARN;
	struct fidfd_local_frame *frame;

	frame = list_first_entry_or_null(&local->free, typeof(*frame), node);
	if (likely(frame)) {
		list_del(&frame->node);
		return frame;
	}
	frame = kmalloc(sizeof(*frame), gfp);
	if (!frame)
		return NULL;
	frame->hdr =
		(void *)__get_free_pages(gfp | __GFP_COMP, FIDFD_FRAME_ORDER);
	if (!frame->hdr) {
		kfree(frame);
		return NULL;
	}
	local->frames++;
	return frame;
}

/* Returns how many it has freed. */
static u32 fidfd_local_frames_free(struct list_head *frames)
{
	struct fidfd_local_frame *frame, *next;
	u32 count = 0;

	list_for_each_entry_safe(frame, next, frames, node) {
		free_pages((unsigned long)frame->hdr, FIDFD_FRAME_ORDER);
		kfree(frame);
		count++;
	}
	INIT_LIST_HEAD(frames);
	return count;
}

/* Puts the frames that the other end has read back in our context. */
static void fidfd_local_reclaim(struct fidfd_local_path *lp)
{
	lockdep_assert_held(&lp->link->lock);
	if (!lp->inbox.returned_count)
		return;
	list_splice_init(&lp->inbox.returned, &to_local(lp->path.xprt)->free);
	lp->frames -= lp->inbox.returned_count;
	lp->inbox.returned_count = 0;
}

/* A frame is complete once it is in the inbox, as it is in a peer's RDMA buffer. */
static void fidfd_local_send(struct fidfd_local_path *lp)
{
	struct list_head *inbox = &lp->peer->inbox.frames;
	struct fidfd_local_frame *frame = lp->open;
	struct fidfd_path *path = &lp->path;

	frame->len = path->open.len - sizeof(*frame->hdr);
	path->xprt->counts->local_bytes += path->open.len;
	path->frames_sent++;
	path->open.buf = NULL;
	lp->open = NULL;

	spin_lock(&lp->link->lock);
	/* Behind an older frame, the other end's work is on its way. */
	if (list_empty(inbox))
		fidfd_local_kick(lp->peer, true);
	list_add_tail(&frame->node, inbox);
	if (likely(!(lp->inbox.events & FIDFD_LINK_HUNG_UP)))
		lp->delivered = path->frames_sent;
	spin_unlock(&lp->link->lock);

	if (path->open.signalled && !lp->signalled) {
		lp->signalled = true;
		fidfd_progress_schedule(path->xprt->progress, &lp->work);
	}
}

/*
 * Reclaims frames. Returns true if @most are still away, and then our work runs
 * when one comes back.
 */
static bool fidfd_local_await_frame(struct fidfd_local_path *lp, u32 most)
{
	bool starved;

	spin_lock(&lp->link->lock);
	fidfd_local_reclaim(lp);
	starved = lp->frames >= most;
	lp->inbox.starved |= starved;
	spin_unlock(&lp->link->lock);
	return starved;
}

static struct fidfd_local_frame *fidfd_local_take(struct fidfd_local_path *lp)
{
	struct fidfd_local *local = to_local(lp->path.xprt);
	struct fidfd_local_frame *frame;

	if ((lp->frames >= FIDFD_LOCAL_FRAMES || list_empty(&local->free)) &&
	    fidfd_local_await_frame(lp, FIDFD_LOCAL_FRAMES))
		return NULL;
	frame = fidfd_local_frame_get(local);
	if (likely(frame))
		return frame;

	/* For want of memory, make do with the frames that we have. */
	if (fidfd_local_await_frame(lp, 1) && list_empty(&local->free))
		return NULL;
	frame = fidfd_local_frame_get(local);
	if (!frame)
		fidfd_local_fail(lp, -ENOMEM);
	return frame;
}

/**
 * fidfd_local_get_frame() - send the open frame, if any, and open another
 * @path: the path
 *
 * Context: Needs the progress lock.
 * Return: where the new frame's payload begins, or NULL until a later
 *	->writable().
 */
void *fidfd_local_get_frame(struct fidfd_path *path)
{
	struct fidfd_local_path *lp = to_local_path(path);

	lockdep_assert_held(&path->xprt->progress->lock);
	if (unlikely(path->state != FIDFD_PATH_UP))
		return NULL;
	if (path->open.buf)
		fidfd_local_send(lp);
	if (!lp->open) {
		lp->open = fidfd_local_take(lp);
		if (!lp->open)
			return NULL;
		lp->frames++;
	}
	path->open.buf = lp->open->hdr;
	path->open.len = sizeof(struct fidfd_frame_hdr);
	path->open.signalled = false;
	return lp->open->hdr + 1;
}

/**
 * fidfd_local_flush() - send the open frame, unless it is empty
 * @path: the path
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_flush(struct fidfd_path *path)
{
	lockdep_assert_held(&path->xprt->progress->lock);
	if (!path->open.buf)
		return;
	if (path->open.len == sizeof(struct fidfd_frame_hdr))
		path->open.buf = NULL;
	else
		fidfd_local_send(to_local_path(path));
}

/**
 * fidfd_local_offer() - show a message to the other end's user
 * @path: the path
 * @offer: the message
 * @len: its length
 *
 * The other end's progress lock is only tried, so two that send to each other
 * cannot deadlock. The link's lock keeps us from being preempted while we hold
 * it, so its owner never waits for us to be scheduled.
 *
 * Context: Needs the progress lock.
 * Return: true if the message was taken.
 */
bool fidfd_local_offer(struct fidfd_path *path, const struct fidfd_offer *offer,
		       u32 len)
{
	struct fidfd_local_path *lp = to_local_path(path), *peer = lp->peer;
	struct fidfd_progress *progress;
	bool taken = false;

	lockdep_assert_held(&path->xprt->progress->lock);
	if (path->open.buf)
		return false;
	spin_lock(&lp->link->lock);
	progress = peer->inbox.progress;
	if (progress && list_empty(&peer->inbox.frames) &&
	    fidfd_progress_trylock_idle(progress)) {
		taken = peer->path.xprt->upcalls->offered(&peer->path, offer);
		fidfd_progress_unlock_idle(progress);
	}
	spin_unlock(&lp->link->lock);
	if (taken)
		path->xprt->counts->local_bytes +=
			sizeof(struct fidfd_frame_hdr) + len;
	return taken;
}

/**
 * fidfd_local_disconnect() - take a path down, behind what it has committed
 * @path: the path
 * @err: the negative errno for path->error
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_disconnect(struct fidfd_path *path, int err)
{
	fidfd_local_flush(path);
	fidfd_local_fail(to_local_path(path), err);
}

/**
 * fidfd_local_drained() - check whether a path has finished sending
 * @path: the path
 *
 * Context: Needs the progress lock.
 * Return: true if no frame is open, and no ->writable() is owed for one.
 */
bool fidfd_local_drained(const struct fidfd_path *path)
{
	return !path->open.buf && !to_local_path(path)->signalled;
}

/* Passes frames up, and then returns them to the other end. */
static void fidfd_local_deliver(struct fidfd_local_path *lp,
				struct list_head *frames)
{
	struct fidfd_local_inbox *from = &lp->peer->inbox;
	struct fidfd_path *path = &lp->path;
	struct fidfd_local_frame *frame;
	u32 count = 0;
	int err;

	list_for_each_entry(frame, frames, node) {
		count++;
		if (unlikely(path->state != FIDFD_PATH_UP || !frame->len))
			continue;
		err = path->xprt->upcalls->frame(path, frame->hdr + 1,
						 frame->len);
		if (unlikely(err))
			fidfd_local_disconnect(path, err);
	}

	spin_lock(&lp->link->lock);
	list_splice(frames, &from->returned);
	from->returned_count += count;
	if (unlikely(from->starved)) {
		from->starved = false;
		fidfd_local_kick(lp->peer, true);
	}
	spin_unlock(&lp->link->lock);
}

/**
 * fidfd_local_poll() - act on the inbox of a path that is up
 * @lp: the path
 *
 * Delivers its frames and completes ours, and then fails the path if the other
 * end has hung up.
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_poll(struct fidfd_local_path *lp)
{
	struct fidfd_path *path = &lp->path;
	LIST_HEAD(frames);
	int err;

	lockdep_assert_held(&path->xprt->progress->lock);
	spin_lock(&lp->link->lock);
	list_splice_init(&lp->inbox.frames, &frames);
	fidfd_local_reclaim(lp);
	err = lp->inbox.error;
	spin_unlock(&lp->link->lock);

	if (!list_empty(&frames))
		fidfd_local_deliver(lp, &frames);
	path->frames_done = lp->delivered;
	lp->signalled = false;
	if (unlikely(err))
		fidfd_local_disconnect(path, err);
	path->xprt->upcalls->writable(path);
}

/**
 * fidfd_local_trim() - free the frames that no path uses
 * @xprt: the transport context
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_trim(struct fidfd_xprt *xprt)
{
	struct fidfd_local *local = to_local(xprt);

	lockdep_assert_held(&xprt->progress->lock);
	local->frames -= fidfd_local_frames_free(&local->free);
}

/**
 * fidfd_local_frames_trim() - free the frames that a path has finished with
 * @lp: the path
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_frames_trim(struct fidfd_local_path *lp)
{
	if (lp->open && !lp->path.open.buf) {
		list_add(&lp->open->node, &to_local(lp->path.xprt)->free);
		lp->frames--;
		lp->open = NULL;
	}
	spin_lock(&lp->link->lock);
	fidfd_local_reclaim(lp);
	spin_unlock(&lp->link->lock);
	fidfd_local_trim(lp->path.xprt);
}

/**
 * fidfd_local_frames_end() - give up the frames of a path that is down
 * @lp: the path
 *
 * Those that the other end has yet to read stay with the link.
 *
 * Context: Needs the progress lock.
 */
void fidfd_local_frames_end(struct fidfd_local_path *lp)
{
	fidfd_local_frames_trim(lp);
	to_local(lp->path.xprt)->frames -= lp->frames;
}

/**
 * fidfd_local_inbox_empty() - free the frames that are left in an inbox
 * @inbox: of a link that both ends have let go of
 *
 * Context: Any context.
 */
void fidfd_local_inbox_empty(struct fidfd_local_inbox *inbox)
{
	fidfd_local_frames_free(&inbox->frames);
	fidfd_local_frames_free(&inbox->returned);
}

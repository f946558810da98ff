// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * What an RC path does when its traffic stops: it confirms the last frames that it
 * has taken, frees its buffers, and probes a peer that somebody waits for.
 */
#include "xprt/rdma/buffers.h"
#include "xprt/rdma/frames.h"
#include "xprt/rdma/idle.h"

/* A confirmation waits for one or two of these for a frame to ride on. */
#define FIDFD_CONFIRM_DELAY (HZ / 10)

#define FIDFD_PROBE_TICKS 2
#define FIDFD_SHRINK_TICKS 2
/* A path that can be replaced leaves the other half of peer_timeout for that. */
#define FIDFD_REPLACE_TICKS (FIDFD_TIMEOUT_TICKS / 2)

/* Returns false if the path has confirmed all that it has taken. */
static bool fidfd_confirm(struct fidfd_rdma_path *rp)
{
	struct fidfd_path *path = &rp->path;
	bool sending = rp->rx.told != rp->rx.told_before;

	if (rp->rx.told == path->numbers.taken)
		return false;
	rp->rx.told_before = rp->rx.told;
	if (sending || path->open.buf || !fidfd_frame_open(rp, 0))
		return true;
	/* Or it would take a probe to get the buffer back. */
	fidfd_path_signal(path);
	fidfd_frame_send(rp, 0);
	return false;
}

static void fidfd_confirms_work(struct fidfd_work *work)
{
	struct fidfd_confirms *confirms =
		container_of(work, struct fidfd_confirms, work);
	struct fidfd_rdma_path *rp, *next;

	list_for_each_entry_safe(rp, next, &confirms->paths, rx.confirm_node)
		if (!fidfd_confirm(rp))
			list_del_init(&rp->rx.confirm_node);
	if (!list_empty(&confirms->paths))
		mod_timer(&confirms->timer, jiffies + FIDFD_CONFIRM_DELAY);
}

static void fidfd_confirms_due(struct timer_list *timer)
{
	struct fidfd_rdma *rdma =
		container_of(timer, struct fidfd_rdma, confirms.timer);

	fidfd_progress_schedule(rdma->xprt.progress, &rdma->confirms.work);
}

/**
 * fidfd_confirms_add() - see to it that a path confirms what it has just taken
 * @rp: a path with FIDFD_WIRE_REPLAY that is not on its context's list
 *
 * Context: Needs the progress lock.
 */
void fidfd_confirms_add(struct fidfd_rdma_path *rp)
{
	struct fidfd_confirms *confirms = &fidfd_rdma_of(rp)->confirms;

	if (rp->path.state != FIDFD_PATH_UP ||
	    rp->rx.told == rp->path.numbers.taken)
		return;
	/* The timer may be about to expire, so make the path wait for the next. */
	rp->rx.told_before = rp->rx.told - 1;
	if (list_empty(&confirms->paths))
		mod_timer(&confirms->timer, jiffies + FIDFD_CONFIRM_DELAY);
	list_add_tail(&rp->rx.confirm_node, &confirms->paths);
}

/**
 * fidfd_confirms_init() - set up a new context's list of confirmations
 * @rdma: the context
 *
 * Context: Any context.
 */
void fidfd_confirms_init(struct fidfd_rdma *rdma)
{
	INIT_LIST_HEAD(&rdma->confirms.paths);
	timer_setup(&rdma->confirms.timer, fidfd_confirms_due, 0);
	fidfd_work_init(&rdma->confirms.work, fidfd_confirms_work);
}

/**
 * fidfd_confirms_stop() - stop a context's timer and work for confirmations
 * @rdma: a context with no path
 *
 * Context: Needs the progress lock.
 */
void fidfd_confirms_stop(struct fidfd_rdma *rdma)
{
	timer_delete_sync(&rdma->confirms.timer);
	fidfd_progress_cancel(rdma->xprt.progress, &rdma->confirms.work);
}

/*
 * On iWARP nothing answers a WRITE, so ask for a frame. If we lack the credit
 * to ask, the peer owes us a frame anyway.
 */
static void fidfd_idle_probe(struct fidfd_rdma_path *rp)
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
static void fidfd_idle_shrink(struct fidfd_rdma_path *rp)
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
	fidfd_buffers_free_unused(rp);
	rp->path.window = 0;
	rp->path.rtt.window = 0;
	if (!rp->transfers)
		rp->window = (struct fidfd_window){};
}

/**
 * fidfd_rdma_tick() - advance a path's timers by one tick
 * @path: the path
 * @watched: the user waits for something from the peer
 *
 * Fails a path that takes too long to connect, or whose peer stays silent though
 * it is waited for. Frees the buffers of an idle path.
 *
 * Context: Needs the progress lock.
 */
void fidfd_rdma_tick(struct fidfd_path *path, bool watched)
{
	struct fidfd_rdma_path *rp = to_rdma_path(path);
	/* Fail a tick early, so that the report comes within peer_timeout. */
	u32 most = path->replay ? FIDFD_REPLACE_TICKS : FIDFD_TIMEOUT_TICKS - 1;

	lockdep_assert_held(&path->xprt->progress->lock);
	path->silent_ticks++;
	if (path->state != FIDFD_PATH_UP) {
		if (path->silent_ticks >= path->connect_ticks)
			fidfd_rdma_fail(rp, -ETIMEDOUT);
		return;
	}

	if (!watched && path->numbers.sent == path->numbers.confirmed)
		path->silent_ticks = 0;
	else if (path->silent_ticks >= most)
		fidfd_rdma_fail(rp, -ETIMEDOUT);
	else if (path->silent_ticks >= FIDFD_PROBE_TICKS)
		fidfd_idle_probe(rp);

	if (path->idle_ticks < FIDFD_SHRINK_TICKS)
		path->idle_ticks++;
	else if (path->state == FIDFD_PATH_UP)
		fidfd_idle_shrink(rp);
}

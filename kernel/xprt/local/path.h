/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * The structs of the local transport, which joins two endpoints of one node with
 * no device. A link holds both ends of a connection, and each end is a path of
 * its own endpoint. An end leaves frames and events for the other, and schedules
 * its work; it never waits for the other's progress lock.
 */
#ifndef FIDFD_XPRT_LOCAL_PATH_H
#define FIDFD_XPRT_LOCAL_PATH_H

#include "xprt/xprt.h"

struct fidfd_link;
struct fidfd_local_frame;
struct fidfd_name;

/**
 * struct fidfd_local - the local transport context, under the progress lock
 * @xprt: the public part
 * @free: frames that no path uses
 * @frames: its frames in all, wherever they are
 */
struct fidfd_local {
	struct fidfd_xprt xprt;
	struct list_head free;
	u32 frames;
};

enum fidfd_link_event {
	FIDFD_LINK_ESTABLISHED = BIT(0), /* the other end has agreed to it */
	FIDFD_LINK_HUNG_UP = BIT(1), /* and it takes and sends nothing more */
};

/**
 * struct fidfd_local_inbox - what one end is left; under the link's lock
 * @progress: runs the end's work. NULL before it is accepted and once it is down.
 * @events: enum fidfd_link_event
 * @error: why the other end has hung up
 * @frames: that the other end has sent, oldest first
 * @returned: our own frames, which it has read
 * @returned_count: their number
 * @starved: we wait for one of those
 */
struct fidfd_local_inbox {
	struct fidfd_progress *progress;
	unsigned int events;
	int error;
	struct list_head frames;
	struct list_head returned;
	u32 returned_count;
	bool starved;
};

/**
 * struct fidfd_local_path - one end of a link, under its own progress lock
 * @path: the public part. While it connects, the other end writes @path.pdata.
 * @link: holds a reference
 * @peer: the other end, which lasts as long as @link
 * @inbox: see there
 * @work: acts on @inbox, and frees the end once it is down
 * @port: the name that it connects from, if its endpoint has none
 * @open: the buffer of the open frame or of the next, or NULL
 * @frames: that it has taken from its context, and not yet put back
 * @delivered: how many of the frames sent have reached the other's inbox
 * @signalled: one of those awaits ->writable()
 * @mr_lock: guards @mrs, and is held while the other end copies through one
 * @mrs: its exported chunks, oldest first
 * @rkey: the last one given out
 */
struct fidfd_local_path {
	struct fidfd_path path;
	struct fidfd_link *link;
	struct fidfd_local_path *peer;
	struct fidfd_local_inbox inbox;
	struct fidfd_work work;
	struct fidfd_name *port;

	struct fidfd_local_frame *open;
	u32 frames;
	u32 delivered;
	bool signalled;

	spinlock_t mr_lock; /* see above */
	struct list_head mrs;
	u32 rkey;
};

/**
 * struct fidfd_link - a local connection, paid for by the side that connects
 * @refs: one for each end
 * @lock: guards both ends' inboxes
 * @net: its namespace, with a reference until @request has run
 * @request: offers the second end to the listener
 * @ends: the one that connects, and the one that accepts
 */
struct fidfd_link {
	refcount_t refs;
	spinlock_t lock; /* see above */
	struct net *net;
	struct work_struct request;
	struct fidfd_local_path ends[2];
};

static inline struct fidfd_local *to_local(const struct fidfd_xprt *xprt)
{
	return container_of(xprt, struct fidfd_local, xprt);
}

static inline struct fidfd_local_path *
to_local_path(const struct fidfd_path *path)
{
	return container_of(path, struct fidfd_local_path, path);
}

/* Has an end look at its inbox, in a thread or a worker of its own owner. */
static inline void fidfd_local_kick(struct fidfd_local_path *lp,
				    bool wake_reader)
{
	lockdep_assert_held(&lp->link->lock);
	if (lp->inbox.progress)
		__fidfd_progress_schedule(lp->inbox.progress, &lp->work,
					  wake_reader);
}

void fidfd_local_hang_up(struct fidfd_local_path *lp, int err);
void fidfd_local_fail(struct fidfd_local_path *lp, int err);

#endif

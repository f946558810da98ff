// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The frames that a connection keeps between two paths. A path holds each frame
 * until the peer's module confirms it. When it fails, the rest are copied here. On
 * the next path each side says how many it has taken, and the other sends the
 * remainder again, one for one, so that the numbers still hold.
 */
#include <linux/slab.h>

#include "conn/replay.h"
#include "core/fault_inject.h"

/**
 * fidfd_replay_keep() - add a frame to those that a new path begins with
 * @conn: the connection
 * @records: the frame's payload
 * @len: its length
 *
 * Context: The progress lock.
 * Return: 0 or -ENOMEM.
 */
int fidfd_replay_keep(struct fidfd_conn *conn, const void *records, u32 len)
{
	struct fidfd_kept *kept =
		kvmalloc(struct_size(kept, records, len), GFP_KERNEL_ACCOUNT);

	fidfd_conns_assert_locked(conn->conns);
	if (!kept)
		return -ENOMEM;
	kept->len = len;
	memcpy(kept->records, records, len);
	list_add_tail(&kept->node, &conn->kept);
	return 0;
}

static void fidfd_kept_free(struct fidfd_kept *kept)
{
	list_del(&kept->node);
	kvfree(kept);
}

/**
 * fidfd_replay_collect() - take over the frames and the counts of a failed path
 * @conn: the connection
 * @path: its path, in ->down()
 *
 * Context: The progress lock.
 */
void fidfd_replay_collect(struct fidfd_conn *conn, struct fidfd_path *path)
{
	LIST_HEAD(later);

	/* The path may have failed before it had sent all that was kept. */
	list_splice_init(&conn->kept, &later);
	if (path->ops->unconfirmed)
		path->ops->unconfirmed(path);
	list_splice_tail(&later, &conn->kept);
	if (!conn->replay)
		return;
	conn->replay->taken += path->numbers.taken;
	conn->replay->confirmed += path->numbers.confirmed;
}

/**
 * fidfd_replay_find() - find a kept frame by its number
 * @conn: a connection that has sent none of those
 * @frame: from fidfd_replay_frame()
 *
 * Context: The progress lock.
 * Return: the frame, or NULL if the peer is known to have it.
 */
struct fidfd_kept *fidfd_replay_find(struct fidfd_conn *conn, u32 frame)
{
	u32 number = conn->replay->confirmed;
	struct fidfd_kept *kept;

	list_for_each_entry(kept, &conn->kept, node)
		if (number++ == frame)
			return kept;
	return NULL;
}

/**
 * fidfd_replay_trim() - forget the kept frames that the peer turns out to have
 * @conn: the connection
 * @taken: how many of our frames the peer says that it has taken, in all
 *
 * Context: The progress lock.
 * Return: 0, or -EPROTO if it has confirmed more before, or we never sent so many.
 */
int fidfd_replay_trim(struct fidfd_conn *conn, u32 taken)
{
	struct fidfd_replay *replay = conn->replay;

	if (taken != replay->confirmed && !fidfd_replay_find(conn, taken - 1))
		return -EPROTO;
	for (; replay->confirmed != taken; replay->confirmed++)
		fidfd_kept_free(
			list_first_entry(&conn->kept, struct fidfd_kept, node));
	return 0;
}

/**
 * fidfd_replay_run() - send the kept frames, as far as there is room
 * @conn: a connection whose path is up, and has no frame open
 *
 * Until all are sent, the path is held, so that no other record overtakes them.
 *
 * Context: The progress lock.
 */
void fidfd_replay_run(struct fidfd_conn *conn)
{
	struct fidfd_path *path = conn->path;
	struct fidfd_kept *kept, *next;
	void *to;

	path->held = false;
	list_for_each_entry_safe(kept, next, &conn->kept, node) {
		if (fidfd_fault_inject_cut(FIDFD_CUT_REPLAYING))
			path->ops->disconnect(path, -ECONNRESET);
		to = path->ops->get_frame(path);
		if (!to) {
			path->held = true;
			return;
		}
		memcpy(to, kept->records, kept->len);
		fidfd_path_commit(path, kept->len);
		fidfd_path_urge(path);
		fidfd_kept_free(kept);
	}
	if (path->open.buf) {
		fidfd_path_signal(path);
		if (conn->close_sent & FIDFD_CLOSE_FIN)
			fidfd_path_ask(path);
		path->ops->get_frame(path);
	}
	conn->conns->ops->replayed(conn);
}

/**
 * fidfd_replay_discard() - free the kept frames of a connection that has ended
 * @conn: the connection
 * @err: why they may be lost, which the user is told; or 0
 *
 * Context: The progress lock.
 */
void fidfd_replay_discard(struct fidfd_conn *conn, int err)
{
	struct fidfd_kept *kept, *next;

	list_for_each_entry_safe(kept, next, &conn->kept, node) {
		if (err)
			conn->conns->ops->lost(conn, kept->records, kept->len,
					       err);
		fidfd_kept_free(kept);
	}
}

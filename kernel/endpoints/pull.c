// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A sender that is out of byte credit sends only a small message's header. If
 * that finds no receive, we fetch the payload as soon as there is room for it.
 * The send then completes, and the message survives its sender's close.
 */
#include <linux/sched.h>

#include "endpoints/target.h"

/* @in has just been held. */
void fidfd_pull_queue(struct fidfd_in *in)
{
	struct fidfd_conn *conn = in->task.conn;

	fidfd_ep_assert_locked(in->task.conn->ep);
	/* All that a closing peer still offers is injected, whatever it says. */
	if ((in->hdr.ext == FIDFD_EXT_PULL || conn->heard) && !in->task.err &&
	    !fidfd_in_is_eager(in) && in->hdr.size &&
	    in->hdr.size <= FIDFD_EAGER_MAX && !in->offer.len && !in->bytes &&
	    list_empty(&in->pull_node))
		list_add_tail(&in->pull_node, &conn->pulls);
}

/* The peer has begun to close. */
void fidfd_pull_all(struct fidfd_conn *conn)
{
	struct fidfd_in *in;

	fidfd_ep_assert_locked(conn->ep);
	list_for_each_entry(in, &conn->ins, all) {
		if (fidfd_in_is_held(in))
			fidfd_pull_queue(in);
		cond_resched();
	}
}

/* Asks for as many payloads as the pool and the frames have room for. */
void fidfd_pull_run(struct fidfd_conn *conn)
{
	struct fidfd_in *in, *next;

	fidfd_ep_assert_locked(conn->ep);
	list_for_each_entry_safe(in, next, &conn->pulls, pull_node) {
		if (!fidfd_credit_may_pull(conn, in->hdr.size) ||
		    fidfd_in_grant(in, in->hdr.size))
			break;
		list_del_init(&in->pull_node);
		in->bytes = in->hdr.size;
		fidfd_credit_hold(conn, 0, in->bytes);
	}
}

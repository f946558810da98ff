/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A connection's paths on its other rails, which only move chunks. */
#ifndef FIDFD_CONN_STRIPE_H
#define FIDFD_CONN_STRIPE_H

#include "conn/replay.h"

/* An operation is spread in parts of at least this length. */
#define FIDFD_STRIPE_UNIT SZ_256K

/**
 * struct fidfd_stripes - the stripes of one connection
 * @paths: those that have come up, until their ->down()
 * @left: of our addresses, those that this round has yet to try
 * @wait: ticks until another round may begin
 * @failures: stripes that have failed while they moved chunks
 * @idle_ticks: since an operation was large enough for them
 * @unsure: one has had a device fail, which may have lost bytes that it acknowledged
 */
struct fidfd_stripes {
	struct list_head paths;
	u32 left;
	u32 wait;
	u32 failures;
	u32 idle_ticks;
	bool unsure;
};

static inline struct fidfd_stripes *
fidfd_conn_stripes(const struct fidfd_conn *conn)
{
	return conn->replay ? conn->replay->stripes : NULL;
}

void fidfd_stripes_want(struct fidfd_conn *conn);
bool fidfd_stripes_next(struct fidfd_conn *conn, struct fidfd_pair *pair);
bool fidfd_stripes_admit(struct fidfd_conn *conn,
			 const struct fidfd_path *request);
int fidfd_stripe_up(struct fidfd_conn *conn, struct fidfd_path *path);
void fidfd_stripe_down(struct fidfd_conn *conn, struct fidfd_path *path);
bool fidfd_stripes_end(struct fidfd_conn *conn, struct fidfd_xprt *xprt);
void fidfd_stripes_ports_changed(struct fidfd_conn *conn);
void fidfd_stripes_tick(struct fidfd_conn *conn);

u32 fidfd_stripes_count(const struct fidfd_conn *conn);
struct fidfd_path *fidfd_stripes_pick(struct fidfd_conn *conn);
struct fidfd_path *fidfd_stripes_find(struct fidfd_conn *conn, u32 number);

#endif

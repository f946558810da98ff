/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * How many bytes a path's READs and WRITEs may have in flight: twice what its link
 * holds, as measured. That keeps the link full, and bounds what a later frame finds
 * ahead of it in the send queue. Pure arithmetic; mr.c applies it.
 */
#ifndef FIDFD_XPRT_RDMA_WINDOW_H
#define FIDFD_XPRT_RDMA_WINDOW_H

#include <linux/math64.h>
#include <linux/minmax.h>

#include "limits.h"

/* One chunk moves while the next is posted. */
#define FIDFD_LEAST_WINDOW (2 * FIDFD_MAX_CHUNK)
#define FIDFD_MOST_WINDOW (16 * FIDFD_MAX_CHUNK)

/**
 * struct fidfd_window - a path's transfers; all zero at first
 * @flight: bytes that are posted and not complete
 * @moved: bytes that have completed; wraps
 * @size: the limit on @flight, unless it is below FIDFD_LEAST_WINDOW
 * @least_ns: the time that the quickest transfer took, or 0
 */
struct fidfd_window {
	u32 flight;
	u32 moved;
	u32 size;
	u32 least_ns;
};

/* How things stood when a transfer was posted. */
struct fidfd_window_mark {
	u64 ns;
	u32 moved;
};

static inline bool fidfd_window_is_open(const struct fidfd_window *window)
{
	return window->flight < max_t(u32, window->size, FIDFD_LEAST_WINDOW);
}

static inline struct fidfd_window_mark
fidfd_window_post(struct fidfd_window *window, u32 len, u64 now_ns)
{
	window->flight += len;
	return (struct fidfd_window_mark){ now_ns, window->moved };
}

/*
 * What has completed since the transfer was posted gives the link's rate, and the
 * quickest transfer gives its delay without any queue.
 */
static inline void fidfd_window_complete(struct fidfd_window *window, u32 len,
					 struct fidfd_window_mark mark,
					 u64 now_ns)
{
	u32 took = clamp_t(s64, now_ns - mark.ns, 1, U32_MAX);
	u64 holds;

	window->flight -= len;
	window->moved += len;
	window->least_ns = min_not_zero(window->least_ns, took);
	holds = mul_u64_u32_div(window->moved - mark.moved, window->least_ns,
				took);
	window->size = clamp_t(u64, 2 * holds, window->size, FIDFD_MOST_WINDOW);
}

#endif

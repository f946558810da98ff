/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* Sending and receiving a local path's frames. */
#ifndef FIDFD_XPRT_LOCAL_FRAMES_H
#define FIDFD_XPRT_LOCAL_FRAMES_H

#include "xprt/local/path.h"

void *fidfd_local_get_frame(struct fidfd_path *path);
void fidfd_local_flush(struct fidfd_path *path);
void fidfd_local_disconnect(struct fidfd_path *path, int err);
bool fidfd_local_offer(struct fidfd_path *path, const struct fidfd_offer *offer,
		       u32 len);
bool fidfd_local_drained(const struct fidfd_path *path);
void fidfd_local_poll(struct fidfd_local_path *lp);
void fidfd_local_trim(struct fidfd_xprt *xprt);
void fidfd_local_frames_trim(struct fidfd_local_path *lp);
void fidfd_local_frames_end(struct fidfd_local_path *lp);
void fidfd_local_inbox_empty(struct fidfd_local_inbox *inbox);

#endif

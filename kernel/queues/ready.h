/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* A set's ready list (queues/ready.c). */
#ifndef FIDFD_QUEUES_READY_H
#define FIDFD_QUEUES_READY_H

#include "queues/set.h"

void fidfd_sets_notify(struct fidfd_queue *queue, bool edge);
void fidfd_set_mark_itself(struct fidfd_queue *queue);
void fidfd_set_take_signal(struct fidfd_set *set);
void fidfd_member_update(struct fidfd_member *member);
__poll_t fidfd_set_pending(struct fidfd_queue *queue);
ssize_t fidfd_set_take(struct fidfd_queue *queue, struct iov_iter *to);
long fidfd_set_read(struct fidfd_obj *obj, void *arg);

#endif

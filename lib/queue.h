/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * A queue is anything that a program can wait on: an EQ, a CQ, a counter or a
 * set of them. See queue.c.
 */
#ifndef FIDFD_QUEUE_H
#define FIDFD_QUEUE_H

#include <sys/queue.h>
#include <time.h>

#include "object.h"

#define NSEC_PER_MSEC 1000000LL
#define NSEC_PER_SEC 1000000000LL

struct fidfd_notifier;

struct fidfd_queue {
	struct fidfd_object obj;
	enum fi_wait_obj wait_obj;
	int wait_fd; /* what FI_GETWAIT gives */
	struct fidfd_queue *set; /* with FI_WAIT_SET */
	struct fidfd_notifier *notifier; /* with FI_WAIT_MUTEX_COND */

	LIST_ENTRY(fidfd_queue) set_entry; /* in @set, under its lock */
};

/* One time-out, over however many sleeps a call takes. */
struct fidfd_deadline {
	int timeout_ms;
	int64_t end_ns; /* 0 until the first sleep */
};

static inline struct fidfd_queue *to_queue(void *fid)
{
	return fid;
}

int fidfd_queue_check(enum fi_wait_obj wait_obj, struct fid_wait *set);
int fidfd_queue_create(struct fidfd_queue *queue, unsigned long request,
		       void *arg, uint64_t offset);
int fidfd_queue_start(struct fidfd_queue *queue, enum fi_wait_obj wait_obj,
		      struct fid_wait *set);
void fidfd_queue_release(struct fidfd_object *obj);
int fidfd_queue_control(struct fidfd_object *obj, int command, void *arg);
int64_t fidfd_deadline_left(struct fidfd_deadline *deadline);
int fidfd_queue_sleep(struct fidfd_queue *queue,
		      struct fidfd_deadline *deadline, uint64_t threshold,
		      uint64_t errors);

int fidfd_notifier_start(struct fidfd_notifier **notifier, int fd);
void fidfd_notifier_stop(struct fidfd_notifier *notifier, bool inherited);
void fidfd_notifier_get(struct fidfd_notifier *notifier,
			struct fi_mutex_cond *pair);

int fidfd_set_change(struct fidfd_object *set, unsigned long request,
		     struct fidfd_object *member);
int fidfd_set_read(struct fidfd_object *set, int count,
		   void (*report)(void *to, int i, const struct fidfd_ready *),
		   void *to);

int fidfd_waitset_join(struct fid_wait *set, struct fidfd_queue *member);
void fidfd_waitset_leave(struct fidfd_queue *member);

int fidfd_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr,
		  struct fid_eq **fid, void *context);
int fidfd_eq_report(struct fidfd_object *eq, enum fidfd_event_type type,
		    struct fidfd_object *source, void *context, uint64_t value,
		    int error);
int fidfd_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
		  struct fid_cq **fid, void *context);
int fidfd_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr,
		    struct fid_cntr **fid, void *context);
int fidfd_waitset_open(struct fid_fabric *fabric, struct fi_wait_attr *attr,
		       struct fid_wait **fid);
int fidfd_pollset_open(struct fid_domain *domain, struct fi_poll_attr *attr,
		       struct fid_poll **fid);

#endif

/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/*
 * Destroying a QP, a CQ, a registration or a PD can fail, and the device may
 * then go on using it. Such an object is put in quarantine, with the memory
 * that it reaches, and destroying it is tried again in the background.
 */
#ifndef FIDFD_XPRT_RDMA_QUARANTINE_H
#define FIDFD_XPRT_RDMA_QUARANTINE_H

#include <rdma/ib_verbs.h>

/* Frees @object and returns 0, or leaves it as it was. May sleep. */
typedef int (*fidfd_destroy_fn)(struct ib_device *ibdev, void *object);

/**
 * struct fidfd_teardown - objects to destroy, each only after those before it
 * @ibdev: their device, to which the caller is attached
 * @pending: the first that could not be destroyed, and all that came after it
 */
struct fidfd_teardown {
	struct ib_device *ibdev;
	struct list_head pending;
};

static inline void fidfd_teardown_init(struct fidfd_teardown *td,
				       struct ib_device *ibdev)
{
	td->ibdev = ibdev;
	INIT_LIST_HEAD(&td->pending);
}

static inline bool fidfd_teardown_blocked(const struct fidfd_teardown *td)
{
	return !list_empty(&td->pending);
}

bool fidfd_teardown_add(struct fidfd_teardown *td, fidfd_destroy_fn destroy,
			void *object);

void fidfd_teardown_finish(struct fidfd_teardown *td);

void fidfd_teardown_qp(struct fidfd_teardown *td, struct ib_qp *qp,
		       struct ib_cq *cq);

/* Under rcu_read_lock(). NULL if the CQ has outlived its user. */
static inline void *fidfd_cq_context(const struct ib_cq *cq)
{
	return READ_ONCE(cq->cq_context);
}

extern bool fidfd_rxe_has_no_tasklet;

/*
 * The same, for a completion handler. No header shows whether rxe calls that from
 * a tasklet, so see whether it ever calls it outside a softirq.
 */
static inline void *fidfd_cq_handler_context(const struct ib_cq *cq)
{
	if (!READ_ONCE(fidfd_rxe_has_no_tasklet) &&
	    cq->device->ops.driver_id == RDMA_DRIVER_RXE &&
	    !in_serving_softirq())
		WRITE_ONCE(fidfd_rxe_has_no_tasklet, true);
	return fidfd_cq_context(cq);
}

/* Likewise, the context of the QP or CQ that an asynchronous event is for. */
static inline void *fidfd_event_context(const struct ib_event *event)
{
	if (event->event == IB_EVENT_CQ_ERR)
		return fidfd_cq_context(event->element.cq);
	return READ_ONCE(event->element.qp->qp_context);
}

void fidfd_teardown_pd(struct ib_pd *pd);

int fidfd_destroy_mr(struct ib_mr *mr);

void fidfd_quarantine_drain(struct ib_device *ibdev, unsigned long timeout);
void fidfd_quarantine_exit(void);

#endif

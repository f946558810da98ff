// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The quarantine: it keeps what a device has failed to destroy, and tries again
 * every second. quarantine.h explains why.
 */
#include <linux/cpu.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "core/fault_inject.h"
#include "core/workqueue.h"
#include "xprt/rdma/quarantine.h"

#define FIDFD_RETRY_PERIOD HZ

/**
 * struct fidfd_deferred - an object that is yet to be destroyed
 * @node: in a teardown, and then in one of the lists below
 * @ibdev: its device
 * @destroy: the function that destroys it
 * @object: that function's argument
 * @follows: it may be destroyed only after the entry before it
 * @holds_module: false only if the module was being unloaded already
 */
struct fidfd_deferred {
	struct list_head node;
	struct ib_device *ibdev;
	fidfd_destroy_fn destroy;
	void *object;
	bool follows;
	bool holds_module;
};

/* Guards the new entries, so that adding one never waits for a device. */
static DEFINE_SPINLOCK(fidfd_incoming_lock);
static LIST_HEAD(fidfd_incoming);

/* Guards the entries that are being retried, and those of departed devices. */
static DEFINE_MUTEX(fidfd_quarantine_lock);
static LIST_HEAD(fidfd_quarantine);
static LIST_HEAD(fidfd_leaked);

static void fidfd_quarantine_work(struct work_struct *work);
static DECLARE_DELAYED_WORK(fidfd_retry_work, fidfd_quarantine_work);

static void fidfd_quarantine_retry(struct ib_device *only)
{
	struct fidfd_deferred *entry, *next;
	bool blocked = false;

	lockdep_assert_held(&fidfd_quarantine_lock);
	spin_lock(&fidfd_incoming_lock);
	list_splice_tail_init(&fidfd_incoming, &fidfd_quarantine);
	spin_unlock(&fidfd_incoming_lock);

	list_for_each_entry_safe(entry, next, &fidfd_quarantine, node) {
		if ((only && entry->ibdev != only) ||
		    (entry->follows && blocked))
			continue;
		entry->follows = false;
		blocked = entry->destroy(entry->ibdev, entry->object);
		if (!blocked) {
			/* Module exit waits for both of our callers. */
			if (entry->holds_module)
				module_put(THIS_MODULE);
			list_del(&entry->node);
			kfree(entry);
		}
		cond_resched();
	}
}

static void fidfd_quarantine_work(struct work_struct *work)
{
	mutex_lock(&fidfd_quarantine_lock);
	fidfd_quarantine_retry(NULL);
	if (!list_empty(&fidfd_quarantine))
		queue_delayed_work(fidfd_cm_wq, &fidfd_retry_work,
				   FIDFD_RETRY_PERIOD);
	mutex_unlock(&fidfd_quarantine_lock);
}

/* Returns true if nothing of @ibdev is left to wait for. */
static bool fidfd_quarantine_settle(struct ib_device *ibdev, bool give_up)
{
	struct fidfd_deferred *entry, *next;
	unsigned int left = 0;

	mutex_lock(&fidfd_quarantine_lock);
	fidfd_quarantine_retry(ibdev);
	list_for_each_entry(entry, &fidfd_quarantine, node) {
		if (entry->ibdev != ibdev)
			continue;
		left++;
		/* The device may yet call a handler, so our code must stay. */
		give_up &= entry->holds_module;
	}
	if (left && give_up) {
		ibdev_err_ratelimited(ibdev, "fidfd: leaking %u objects\n",
				      left);
		list_for_each_entry_safe(entry, next, &fidfd_quarantine, node)
			if (entry->ibdev == ibdev)
				list_move_tail(&entry->node, &fidfd_leaked);
	}
	mutex_unlock(&fidfd_quarantine_lock);
	return !left || give_up;
}

/**
 * fidfd_quarantine_drain() - empty the quarantine of a device that is going
 * @ibdev: the device
 * @timeout: how long to keep trying, in jiffies
 *
 * What remains after @timeout is never freed, and keeps the module loaded. If
 * the module is already being unloaded, this waits without a limit.
 *
 * Context: May sleep. The device has no attachment left.
 */
void fidfd_quarantine_drain(struct ib_device *ibdev, unsigned long timeout)
{
	unsigned long deadline = jiffies + timeout;

	while (!fidfd_quarantine_settle(ibdev, time_after(jiffies, deadline)))
		schedule_timeout_idle(FIDFD_RETRY_PERIOD);
}

/**
 * fidfd_quarantine_exit() - stop the retry work
 *
 * Context: Module unload, after every device is drained.
 */
void fidfd_quarantine_exit(void)
{
	cancel_delayed_work_sync(&fidfd_retry_work);
}

static void fidfd_teardown_defer(struct fidfd_teardown *td,
				 fidfd_destroy_fn destroy, void *object)
{
	struct fidfd_deferred *entry;

	entry = kzalloc(sizeof(*entry), GFP_KERNEL | __GFP_NOFAIL);
	entry->ibdev = td->ibdev;
	entry->destroy = destroy;
	entry->object = object;
	entry->follows = fidfd_teardown_blocked(td);
	entry->holds_module = try_module_get(THIS_MODULE);
	list_add_tail(&entry->node, &td->pending);
}

/**
 * fidfd_teardown_add() - destroy an object, or defer that
 * @td: the teardown
 * @destroy: the function that destroys it
 * @object: its argument
 *
 * It is deferred if @destroy fails, or if an earlier object of @td was
 * deferred.
 *
 * Context: Process context; may sleep.
 * Return: true if the object is destroyed, false if it is deferred.
 */
bool fidfd_teardown_add(struct fidfd_teardown *td, fidfd_destroy_fn destroy,
			void *object)
{
	if (!fidfd_teardown_blocked(td)) {
		int err = destroy(td->ibdev, object);

		if (!err)
			return true;
		ibdev_warn_ratelimited(td->ibdev,
				       "fidfd: %ps gave %d, will retry\n",
				       destroy, err);
	}
	fidfd_teardown_defer(td, destroy, object);
	return false;
}

/**
 * fidfd_teardown_finish() - put a teardown's deferred objects in quarantine
 * @td: the teardown
 *
 * The caller must not touch those objects again.
 *
 * Context: Process context.
 */
void fidfd_teardown_finish(struct fidfd_teardown *td)
{
	if (!fidfd_teardown_blocked(td))
		return;
	spin_lock(&fidfd_incoming_lock);
	list_splice_tail_init(&td->pending, &fidfd_incoming);
	spin_unlock(&fidfd_incoming_lock);
	queue_delayed_work(fidfd_cm_wq, &fidfd_retry_work, FIDFD_RETRY_PERIOD);
}

static int fidfd_destroy_qp(struct ib_device *ibdev, void *qp)
{
	return fidfd_fault_inject_destroy(FIDFD_FAULT_INJECT_QP) ?:
		       ib_destroy_qp(qp);
}

/* See fidfd_cq_handler_context(). */
bool fidfd_rxe_has_no_tasklet __read_mostly;

static long fidfd_run_softirqs(void *unused)
{
	local_bh_disable();
	local_bh_enable();
	return 0;
}

/*
 * In Linux 6.1, rxe calls the handler from a tasklet that is part of the CQ,
 * and frees the CQ without waiting for it. So let every CPU run what it has
 * pending; twice, since a tasklet that is running elsewhere is put back.
 */
static void fidfd_flush_tasklets(void)
{
	int round, cpu;

	cpus_read_lock();
	for (round = 0; round < 2; round++)
		for_each_online_cpu(cpu)
			work_on_cpu(cpu, fidfd_run_softirqs, NULL);
	cpus_read_unlock();
}

static int fidfd_destroy_cq(struct ib_device *ibdev, void *cq)
{
	int err = fidfd_fault_inject_destroy(FIDFD_FAULT_INJECT_CQ);

	if (err)
		return err;
	if (ibdev->ops.driver_id == RDMA_DRIVER_RXE &&
	    !READ_ONCE(fidfd_rxe_has_no_tasklet))
		fidfd_flush_tasklets();
	/* ib_destroy_cq() would only warn of a failure. */
	return ib_destroy_cq_user(cq, NULL);
}

/**
 * fidfd_teardown_qp() - destroy a QP, and then a CQ that no other QP uses
 * @td: the teardown
 * @qp: the QP, or NULL
 * @cq: its CQ, or NULL
 *
 * Their handlers must use fidfd_cq_context() or fidfd_event_context(), and no
 * longer find a context once this returns. Afterwards, add the memory that the QP
 * can reach to @td.
 *
 * Context: Process context; may sleep.
 */
void fidfd_teardown_qp(struct fidfd_teardown *td, struct ib_qp *qp,
		       struct ib_cq *cq)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct fidfd_teardown alone;

	fidfd_teardown_init(&alone, td->ibdev);
	/* Once the QP is gone, a CQ that lingers need not block @td. */
	if (!qp || fidfd_teardown_add(td, fidfd_destroy_qp, qp)) {
		td = &alone;
	} else {
		ib_modify_qp(qp, &attr, IB_QP_STATE);
		WRITE_ONCE(qp->qp_context, NULL);
		synchronize_rcu();
	}

	if (cq && !fidfd_teardown_add(td, fidfd_destroy_cq, cq)) {
		WRITE_ONCE(cq->cq_context, NULL);
		synchronize_rcu();
	}
	fidfd_teardown_finish(&alone);
}

/**
 * fidfd_destroy_mr() - deregister an MR, for use in a fidfd_destroy_fn
 * @mr: the registration
 *
 * Context: Process context; may sleep.
 * Return: 0, or a negative errno if the MR still exists.
 */
int fidfd_destroy_mr(struct ib_mr *mr)
{
	return fidfd_fault_inject_destroy(FIDFD_FAULT_INJECT_MR) ?:
		       ib_dereg_mr(mr);
}

static int fidfd_destroy_pd(struct ib_device *ibdev, void *object)
{
	struct ib_pd *pd = object;

	/* Its QPs or registrations are in quarantine; ib_core does not check. */
	if (atomic_read(&pd->usecnt))
		return -EBUSY;
	return fidfd_fault_inject_destroy(FIDFD_FAULT_INJECT_PD) ?:
		       ib_dealloc_pd_user(pd, NULL);
}

/**
 * fidfd_teardown_pd() - free a PD, or put it in quarantine
 * @pd: the PD
 *
 * It waits in quarantine for any of its QPs and MRs that are there.
 *
 * Context: Process context; may sleep.
 */
void fidfd_teardown_pd(struct ib_pd *pd)
{
	struct fidfd_teardown td;

	fidfd_teardown_init(&td, pd->device);
	fidfd_teardown_add(&td, fidfd_destroy_pd, pd);
	fidfd_teardown_finish(&td);
}

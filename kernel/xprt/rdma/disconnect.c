// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Destroying a cm id sends the peer a message. If rxe cannot send that because its
 * network interface is down, it fails the QP that carries all of the cm's traffic,
 * and never revives it. So such an id is kept until the interface is up again.
 */
#include <linux/netdevice.h>
#include <linux/slab.h>
#include <rdma/rdma_cm.h>

#include "core/workqueue.h"
#include "xprt/rdma/disconnect.h"

#define FIDFD_DISCONNECT_PERIOD HZ

/* A cm id that waits. Whoever takes it off the list destroys it. */
struct fidfd_disconnect {
	struct list_head node;
	struct rdma_cm_id *id;
	bool listed;
};

static DEFINE_SPINLOCK(
	fidfd_disconnects_lock); /* guards the list, and "listed" */
static LIST_HEAD(fidfd_disconnects);

static void fidfd_disconnects_work(struct work_struct *work);
static DECLARE_DELAYED_WORK(fidfd_disconnect_work, fidfd_disconnects_work);

static bool fidfd_disconnect_would_harm(const struct rdma_cm_id *id)
{
	const struct rdma_dev_addr *addr = &id->route.addr.dev_addr;
	struct net_device *netdev;
	bool down;

	if (!id->device || id->device->ops.driver_id != RDMA_DRIVER_RXE)
		return false;
	rcu_read_lock();
	netdev = dev_get_by_index_rcu(addr->net, addr->bound_dev_if);
	down = netdev && !netif_running(netdev);
	rcu_read_unlock();
	return down;
}

static void fidfd_disconnects_run(bool all)
{
	struct fidfd_disconnect *entry, *next;
	LIST_HEAD(due);

	spin_lock(&fidfd_disconnects_lock);
	list_for_each_entry_safe(entry, next, &fidfd_disconnects, node) {
		entry->listed = !all && fidfd_disconnect_would_harm(entry->id);
		if (!entry->listed)
			list_move(&entry->node, &due);
	}
	if (!list_empty(&fidfd_disconnects))
		queue_delayed_work(fidfd_cm_wq, &fidfd_disconnect_work,
				   FIDFD_DISCONNECT_PERIOD);
	spin_unlock(&fidfd_disconnects_lock);

	list_for_each_entry_safe(entry, next, &due, node) {
		rdma_destroy_id(entry->id);
		kfree(entry);
	}
}

static void fidfd_disconnects_work(struct work_struct *work)
{
	fidfd_disconnects_run(false);
}

/* A non-zero return makes the cm destroy the id. */
static int fidfd_disconnect_event(struct rdma_cm_id *id,
				  struct rdma_cm_event *event)
{
	struct fidfd_disconnect *entry = id->context;
	bool ours;

	if (event->event != RDMA_CM_EVENT_DEVICE_REMOVAL)
		return 0;
	spin_lock(&fidfd_disconnects_lock);
	ours = entry->listed;
	if (ours)
		list_del(&entry->node);
	spin_unlock(&fidfd_disconnects_lock);
	if (ours)
		kfree(entry);
	return ours;
}

/**
 * fidfd_disconnect_later() - take over a cm id that must not be destroyed now
 * @id: the id of a path that is being torn down, and still holds its device
 *
 * Context: May sleep.
 * Return: true if the id is no longer the caller's, and has forgotten its QP.
 */
bool fidfd_disconnect_later(struct rdma_cm_id *id)
{
	struct fidfd_disconnect *entry;

	if (!id->qp || !fidfd_disconnect_would_harm(id))
		return false;
	entry = kzalloc(sizeof(*entry), GFP_KERNEL);
	if (!entry)
		return false;
	entry->id = id;

	rdma_lock_handler(id);
	id->qp = NULL;
	id->context = entry;
	id->event_handler = fidfd_disconnect_event;
	rdma_unlock_handler(id);

	spin_lock(&fidfd_disconnects_lock);
	entry->listed = true;
	list_add_tail(&entry->node, &fidfd_disconnects);
	spin_unlock(&fidfd_disconnects_lock);
	queue_delayed_work(fidfd_cm_wq, &fidfd_disconnect_work,
			   FIDFD_DISCONNECT_PERIOD);
	return true;
}

/**
 * fidfd_disconnects_exit() - destroy the ids that still wait
 *
 * Context: Module unload, once no path is left.
 */
void fidfd_disconnects_exit(void)
{
	cancel_delayed_work_sync(&fidfd_disconnect_work);
	fidfd_disconnects_run(true);
}

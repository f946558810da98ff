// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
#include <linux/cpu.h>
#include <linux/log2.h>
#include <linux/moduleparam.h>
#include <linux/ratelimit.h>
#include <linux/wait.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "core/addr.h"
#include "xprt/rdma/path.h"
#include "xprt/rdma/device.h"

struct fidfd_listener_state {
	struct ratelimit_state queries;
	int mtu; /* as last heard; 0 before that */
};

struct fidfd_device {
	struct list_head node;
	struct ib_device *ibdev;
	struct list_head attachments;
	bool going;
	struct fidfd_listener_state ports[];
};

/* Guards the list of devices, each device, and each attachment's links. */
static DEFINE_SPINLOCK(fidfd_devices_lock);
static LIST_HEAD(fidfd_devices);
static DECLARE_WAIT_QUEUE_HEAD(fidfd_detach_wait);
static struct ib_client fidfd_client;

static int fidfd_attach_locked(struct fidfd_attachment *att,
			       struct fidfd_device *device)
{
	if (!device || device->going)
		return -ENODEV;
	att->device = device;
	att->ibdev = device->ibdev;
	list_add_tail(&att->node, &device->attachments);
	return 0;
}

/* The device with the lowest index from @first to @last that @net may use. */
static struct fidfd_device *fidfd_device_lowest(struct net *net, u32 first,
						u32 last)
{
	struct fidfd_device *device, *best = NULL;

	lockdep_assert_held(&fidfd_devices_lock);
	list_for_each_entry(device, &fidfd_devices, node) {
		u32 index = device->ibdev->index;

		if (index < first || index > last ||
		    !rdma_dev_access_netns(device->ibdev, net))
			continue;
		best = device;
		last = index;
	}
	return best;
}

static int fidfd_attach_lowest(struct fidfd_attachment *att, struct net *net,
			       u32 first, u32 last)
{
	int err;

	spin_lock(&fidfd_devices_lock);
	err = fidfd_attach_locked(att, fidfd_device_lowest(net, first, last));
	spin_unlock(&fidfd_devices_lock);
	return err;
}

int fidfd_attach(struct fidfd_attachment *att, struct net *net, u32 index)
{
	return fidfd_attach_lowest(att, net, index, index);
}

int fidfd_attach_beside(struct fidfd_attachment *att,
			const struct fidfd_attachment *other)
{
	int err;

	spin_lock(&fidfd_devices_lock);
	err = fidfd_attach_locked(att, other->device);
	spin_unlock(&fidfd_devices_lock);
	return err;
}

void fidfd_detach(struct fidfd_attachment *att)
{
	spin_lock(&fidfd_devices_lock);
	if (att->device) {
		list_del(&att->node);
		if (att->device->going)
			wake_up_all(&fidfd_detach_wait);
		att->device = NULL;
	}
	spin_unlock(&fidfd_devices_lock);
}

/* A query lets go by itself in a moment. */
static void fidfd_query_evict(struct fidfd_attachment *att)
{
}

static int fidfd_query_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	return 0;
}

/* Binding is how rdma_cm tells which device and port have an address. */
static int fidfd_attach_by_addr(struct fidfd_attachment *att, struct net *net,
				struct fidfd_addr addr, u32 *port)
{
	struct sockaddr_storage sa;
	struct rdma_cm_id *id;
	int err = -ENODEV;

	addr.port = 0;
	fidfd_addr_to_sockaddr(&addr, &sa);
	id = rdma_create_id(net, fidfd_query_event, NULL, RDMA_PS_TCP,
			    IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	if (!rdma_bind_addr(id, (struct sockaddr *)&sa) && id->device) {
		*port = id->port_num;
		err = fidfd_attach(att, net, id->device->index);
	}
	rdma_destroy_id(id);
	return err;
}

/*
 * A query can take the RTNL lock, call firmware and write to the kernel's log.
 * So users who ask too often get the last answer.
 */
int fidfd_device_mtu(const struct fidfd_attachment *att, u32 port)
{
	struct fidfd_listener_state *state = &att->device->ports[port];
	int mtu = READ_ONCE(state->mtu);
	struct ib_port_attr attr;

	if (mtu && !__ratelimit(&state->queries))
		return mtu;
	if (ib_query_port(att->ibdev, port, &attr))
		return -ENODEV;
	mtu = ib_mtu_enum_to_int(attr.active_mtu);
	if (mtu < 0)
		mtu = -ENETDOWN;
	WRITE_ONCE(state->mtu, mtu);
	return mtu;
}

static int fidfd_device_describe(const struct fidfd_attachment *att, u32 port,
				 struct fidfd_device_find *cmd)
{
	int mtu = fidfd_device_mtu(att, port);
	struct ib_device *ibdev = att->ibdev;

	if (mtu == -ENODEV)
		return mtu;

	cmd->out_index = ibdev->index;
	cmd->out_port = port;
	cmd->out_mtu = max(mtu, 0);
	cmd->out_flags = 0;
	if (rdma_protocol_iwarp(ibdev, port))
		cmd->out_flags |= FIDFD_DEVICE_IWARP;
	else
		cmd->out_flags |= FIDFD_DEVICE_UD;
	if (rdma_protocol_roce(ibdev, port))
		cmd->out_flags |= FIDFD_DEVICE_ROCE;
	strscpy_pad(cmd->out_name, ibdev->name, sizeof(cmd->out_name));
	return 0;
}

int fidfd_device_find(struct net *net, struct fidfd_device_find *cmd)
{
	struct fidfd_attachment att = { .evict = fidfd_query_evict };
	u32 port = 0;
	int err;

	if (cmd->addr.reserved)
		return -EOPNOTSUPP;
	if (memchr_inv(&cmd->addr, 0, sizeof(cmd->addr)))
		err = fidfd_attach_by_addr(&att, net, cmd->addr, &port);
	else
		err = fidfd_attach_lowest(&att, net, cmd->index, U32_MAX);
	if (err)
		return err;

	err = fidfd_device_describe(&att, port ?: rdma_start_port(att.ibdev),
				    cmd);
	fidfd_detach(&att);
	return err;
}

static unsigned int key_pages = UINT_MAX;
#ifdef FIDFD_DEBUG
module_param(key_pages, uint, 0644);
MODULE_PARM_DESC(key_pages, "Most pages in a registration, to mimic a device");
#endif

/* The largest that divides ours: irdma has none between 4 KiB and 2 MiB. */
u32 fidfd_device_page_size(const struct ib_device *ibdev)
{
	u32 sizes = ibdev->attrs.page_size_cap & (2 * PAGE_SIZE - 1);

	return sizes ? rounddown_pow_of_two(sizes) : 0;
}

u32 fidfd_device_mr_size(const struct ib_device *ibdev)
{
	u64 pages = min(ibdev->attrs.max_fast_reg_page_list_len,
			READ_ONCE(key_pages));

	return min_t(u64, pages * fidfd_device_page_size(ibdev),
		     FIDFD_MAX_CHUNK);
}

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

int fidfd_device_destroy_cq(struct ib_cq *cq)
{
	if (cq->device->ops.driver_id == RDMA_DRIVER_RXE)
		fidfd_flush_tasklets();
	/* ib_destroy_cq() would only warn of a failure. */
	return ib_destroy_cq_user(cq, NULL);
}

/* Documentation/devices.rst gives the reasons. */
static bool fidfd_device_suits(const struct ib_device *ibdev)
{
	const struct ib_device_attr *attr = &ibdev->attrs;

	return (attr->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) &&
	       attr->max_fast_reg_page_list_len &&
	       fidfd_device_page_size(ibdev) &&
	       attr->max_qp_wr >= FIDFD_SQ_DEPTH &&
	       attr->max_cqe >= FIDFD_SQ_DEPTH + FIDFD_MAX_BUFFERS &&
	       attr->max_qp_rd_atom > 0 && attr->max_qp_init_rd_atom > 0;
}

static int fidfd_device_add(struct ib_device *ibdev)
{
	struct fidfd_device *device;
	u32 port;

	if (!fidfd_device_suits(ibdev))
		return -EOPNOTSUPP;

	device = kzalloc(struct_size(device, ports, rdma_end_port(ibdev) + 1),
			 GFP_KERNEL);
	if (!device)
		return -ENOMEM;
	device->ibdev = ibdev;
	INIT_LIST_HEAD(&device->attachments);
	rdma_for_each_port(ibdev, port) {
		struct ratelimit_state *queries = &device->ports[port].queries;

		ratelimit_default_init(queries);
		ratelimit_set_flags(queries, RATELIMIT_MSG_ON_RELEASE);
	}
	ib_set_client_data(ibdev, &fidfd_client, device);

	spin_lock(&fidfd_devices_lock);
	list_add_tail(&device->node, &fidfd_devices);
	spin_unlock(&fidfd_devices_lock);
	return 0;
}

static bool fidfd_device_idle(struct fidfd_device *device)
{
	bool idle;

	spin_lock(&fidfd_devices_lock);
	idle = list_empty(&device->attachments);
	spin_unlock(&fidfd_devices_lock);
	return idle;
}

static void fidfd_device_remove(struct ib_device *ibdev, void *data)
{
	struct fidfd_device *device = data;
	struct fidfd_attachment *att;

	spin_lock(&fidfd_devices_lock);
	list_del(&device->node);
	device->going = true;
	list_for_each_entry(att, &device->attachments, node)
		att->evict(att);
	spin_unlock(&fidfd_devices_lock);

	wait_event(fidfd_detach_wait, fidfd_device_idle(device));
	fidfd_quarantine_drain(ibdev, FIDFD_TIMEOUT_TICKS * fidfd_tick());
	kfree(device);
}

static struct ib_client fidfd_client = {
	.name = KBUILD_MODNAME,
	.add = fidfd_device_add,
	.remove = fidfd_device_remove,
};

int fidfd_device_init(void)
{
	return ib_register_client(&fidfd_client);
}

void fidfd_device_exit(void)
{
	ib_unregister_client(&fidfd_client);
	fidfd_quarantine_exit();
}

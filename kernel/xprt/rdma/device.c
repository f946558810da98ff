// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The RDMA devices that we can use, followed as they come and go. Whoever uses
 * a device holds an attachment. Removal evicts every attachment, and waits
 * until all have detached. This file implements xprt/device.h.
 */
#include <linux/cgroup_rdma.h>
#include <linux/log2.h>
#include <linux/moduleparam.h>
#include <linux/ratelimit.h>
#include <linux/wait.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>

#include "core/addr.h"
#include "diag/events.h"
#include "diag/trace.h"
#include "mm/memory.h"
#include "xprt/rdma/device.h"
#include "xprt/rdma/disconnect.h"
#include "xprt/rdma/dma.h"
#include "xprt/rdma/path.h"
#include "xprt/rdma/quarantine.h"

/* Each of a device's two kinds of error gets this many lines of log a minute. */
#define FIDFD_LOG_BURST 10
#define FIDFD_LOG_INTERVAL (60 * HZ)

#define FIDFD_VERBS_RQ_DEPTH 1024

struct fidfd_port_state {
	struct ratelimit_state queries;
	int mtu; /* from the last query; 0 before the first */
	u32 speed; /* likewise */
	bool down; /* as its last event said; has no lock */
};

/**
 * struct fidfd_device - an RDMA device
 * @node: in fidfd_devices or, with @lacks, in fidfd_ignored
 * @ibdev: the device
 * @lacks: why it is ignored, or NULL
 * @attachments: its holders
 * @going: it is being removed
 * @failed: it has reported a fatal error; has no lock
 * @max_message: the longest that a port has said it can send; has no lock
 * @events: gets its events and those of its ports
 * @event_log: limits their lines in the log
 * @error_log: and its endpoints', which must not crowd those out
 * @ports: by number
 */
struct fidfd_device {
	struct list_head node;
	struct ib_device *ibdev;
	const char *lacks;
	struct list_head attachments;
	bool going;
	bool failed;
	u32 max_message;
	struct ib_event_handler events;
	struct ratelimit_state event_log;
	struct ratelimit_state error_log;
	struct fidfd_port_state ports[];
};

/* Guards the lists of devices, each device, and each attachment's links. */
static DEFINE_SPINLOCK(fidfd_devices_lock);
static LIST_HEAD(fidfd_devices);
static LIST_HEAD(fidfd_ignored);
static DECLARE_WAIT_QUEUE_HEAD(fidfd_detach_wait);
static struct ib_client fidfd_client;

static int fidfd_attach_locked(struct fidfd_attachment *att,
			       struct fidfd_device *device)
{
	if (!device || device->going)
		return -ENODEV;
	att->device = device;
	list_add_tail(&att->node, &device->attachments);
	return 0;
}

/* The device with the lowest index from @first to @last that @net may use. */
static struct fidfd_device *fidfd_device_lowest(struct list_head *list,
						struct net *net, u32 first,
						u32 last)
{
	struct fidfd_device *device, *best = NULL;

	lockdep_assert_held(&fidfd_devices_lock);
	list_for_each_entry(device, list, node) {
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
	err = fidfd_attach_locked(att, fidfd_device_lowest(&fidfd_devices, net,
							   first, last));
	spin_unlock(&fidfd_devices_lock);
	return err;
}

/**
 * fidfd_attach() - take hold of a device
 * @att: a detached attachment, with evict set
 * @net: the caller's network namespace
 * @index: the device's index
 *
 * Context: Process context.
 * Return: 0, or -ENODEV if @net has no such device or it is going.
 */
int fidfd_attach(struct fidfd_attachment *att, struct net *net, u32 index)
{
	return fidfd_attach_lowest(att, net, index, index);
}

/**
 * fidfd_detach() - let go of a device
 * @att: the attachment
 *
 * @att->evict() is not running once this returns. Detaching twice is harmless.
 *
 * Context: Process context.
 */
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

/**
 * fidfd_attachment_ibdev() - get an attachment's RDMA device
 * @att: the attachment
 *
 * Context: Any context, while attached.
 * Return: the device.
 */
struct ib_device *fidfd_attachment_ibdev(const struct fidfd_attachment *att)
{
	return att->device->ibdev;
}

/**
 * fidfd_device_mem_attr() - tell a domain's memory how to map for its device
 * @att: the attachment
 * @attr: gets dma_ops and dma_dev
 *
 * Context: Any context, while attached.
 */
void fidfd_device_mem_attr(const struct fidfd_attachment *att,
			   struct fidfd_mem_attr *attr)
{
	attr->dma_ops = &fidfd_rdma_dma_ops;
	attr->dma_dev = att->device->ibdev;
}

#ifdef CONFIG_CGROUP_RDMA
/* A domain counts like a verbs context, and an endpoint like a verbs object. */
static enum rdmacg_resource_type fidfd_rdmacg_type(const struct fidfd_obj *obj)
{
	return obj == &obj->domain->obj ? RDMACG_RESOURCE_HCA_HANDLE :
					  RDMACG_RESOURCE_HCA_OBJECT;
}
#endif

/**
 * fidfd_device_charge() - charge an object to the caller's RDMA cgroup
 * @att: the attachment of the object's domain
 * @obj: a domain or an endpoint
 *
 * Nothing is charged without a device.
 *
 * Context: May sleep. @att is not detached meanwhile.
 * Return: 0, -ENOSPC at the cgroup's limit, or -ENOMEM.
 */
int fidfd_device_charge(struct fidfd_attachment *att, struct fidfd_obj *obj)
{
	int err = 0;

#ifdef CONFIG_CGROUP_RDMA
	if (att->device)
		err = rdmacg_try_charge(&obj->rdmacg,
					&att->device->ibdev->cg_device,
					fidfd_rdmacg_type(obj));
#endif
	return err == -EAGAIN ? -ENOSPC : err;
}

/**
 * fidfd_device_uncharge() - undo fidfd_device_charge()
 * @att: the attachment of the object's domain
 * @obj: the object
 *
 * Does nothing if @obj is not charged. A charged object must be uncharged
 * before detaching, because the cgroup forgets a device that has gone.
 *
 * Context: May sleep.
 */
void fidfd_device_uncharge(struct fidfd_attachment *att, struct fidfd_obj *obj)
{
#ifdef CONFIG_CGROUP_RDMA
	if (obj->rdmacg)
		rdmacg_uncharge(obj->rdmacg, &att->device->ibdev->cg_device,
				fidfd_rdmacg_type(obj));
#endif
	obj->rdmacg = NULL;
}

/* A query detaches soon in any case. */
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

/**
 * fidfd_device_mtu() - get a port's active MTU
 * @att: the attachment
 * @port: a port that the device has
 *
 * A query can take the RTNL lock, call firmware and write to the kernel's log.
 * So queries are rate limited, and callers beyond the limit get the last
 * answer.
 *
 * Context: May sleep. While attached.
 * Return: the MTU in bytes, -ENETDOWN if the port has none, or -ENODEV if the
 *	query fails.
 */
int fidfd_device_mtu(const struct fidfd_attachment *att, u32 port)
{
	struct fidfd_port_state *state = &att->device->ports[port];
	int mtu = READ_ONCE(state->mtu);
	struct ib_port_attr attr;

	if (mtu && !__ratelimit(&state->queries))
		return mtu;
	if (ib_query_port(att->device->ibdev, port, &attr))
		return -ENODEV;
	mtu = ib_mtu_enum_to_int(attr.active_mtu);
	if (mtu < 0)
		mtu = -ENETDOWN;
	WRITE_ONCE(state->mtu, mtu);
	WRITE_ONCE(att->device->max_message, attr.max_msg_sz);
	WRITE_ONCE(state->speed, attr.active_speed << 8 | attr.active_width);
	return mtu;
}

static int fidfd_device_describe(const struct fidfd_attachment *att, u32 port,
				 struct fidfd_device_find *cmd)
{
	int mtu = fidfd_device_mtu(att, port);
	struct ib_device *ibdev = att->device->ibdev;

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
	cmd->out_verbs_msg_size = fidfd_device_verbs_size(att);
	cmd->out_verbs_depth = fidfd_device_verbs_depth(ibdev);
	strscpy_pad(cmd->out_name, ibdev->name, sizeof(cmd->out_name));
	return 0;
}

/**
 * fidfd_device_find() - describe a device, for FIDFD_DEVICE_FIND
 * @net: the caller's network namespace
 * @cmd: names an address, or else the lowest index to consider; gets the
 *	results
 *
 * Context: Process context; may sleep.
 * Return: 0, -ENODEV if there is none, or another negative errno.
 */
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

	err = fidfd_device_describe(
		&att, port ?: rdma_start_port(att.device->ibdev), cmd);
	fidfd_detach(&att);
	return err;
}

static unsigned int key_pages = UINT_MAX;
#ifdef FIDFD_DEBUG
module_param(key_pages, uint, 0644);
MODULE_PARM_DESC(key_pages, "Most pages in a registration, to mimic a device");
#endif

/**
 * fidfd_device_page_size() - choose the page size of fast registrations
 * @ibdev: the device
 *
 * It can be below PAGE_SIZE: irdma has no size between 4 KiB and 2 MiB.
 *
 * Context: Any context.
 * Return: the largest size that the device supports and that divides PAGE_SIZE,
 *	or 0 if there is none.
 */
u32 fidfd_device_page_size(const struct ib_device *ibdev)
{
	u32 sizes = ibdev->attrs.page_size_cap & (2 * PAGE_SIZE - 1);

	return sizes ? rounddown_pow_of_two(sizes) : 0;
}

/**
 * fidfd_device_key_size() - get the size limit of a fast registration
 * @ibdev: the device
 *
 * Context: Any context.
 * Return: the bytes that one may cover; whole chunks, if it is more than one.
 */
u32 fidfd_device_key_size(const struct ib_device *ibdev)
{
	u64 pages = min(ibdev->attrs.max_fast_reg_page_list_len,
			READ_ONCE(key_pages));
	u32 size = min_t(u64, pages * fidfd_device_page_size(ibdev),
			 FIDFD_MAX_VERBS_SIZE);

	return size > FIDFD_MAX_CHUNK ? round_down(size, FIDFD_MAX_CHUNK) :
					size;
}

/**
 * fidfd_device_mr_size() - get the size limit of a chunk's registration
 * @ibdev: the device
 *
 * Context: Any context.
 * Return: the bytes that one may cover, at most FIDFD_MAX_CHUNK.
 */
u32 fidfd_device_mr_size(const struct ib_device *ibdev)
{
	return min_t(u32, fidfd_device_key_size(ibdev), FIDFD_MAX_CHUNK);
}

/**
 * fidfd_device_verbs_sges() - get the SGEs in a work request of the verbs protocol
 * @ibdev: the device
 *
 * Context: Any context.
 * Return: at most FIDFD_VERBS_SGES.
 */
u32 fidfd_device_verbs_sges(const struct ib_device *ibdev)
{
	return min3(ibdev->attrs.max_send_sge, ibdev->attrs.max_recv_sge,
		    FIDFD_VERBS_SGES);
}

/**
 * fidfd_device_verbs_keys() - get the fast registrations that one transmit may name
 * @ibdev: the device
 *
 * siw looks for the pages of a second from where it left off in the first, and so
 * sends other memory.
 *
 * Context: Any context.
 * Return: at least 1.
 */
u32 fidfd_device_verbs_keys(const struct ib_device *ibdev)
{
	if (ibdev->ops.driver_id == RDMA_DRIVER_SIW)
		return 1;
	return fidfd_device_verbs_sges(ibdev);
}

/**
 * fidfd_device_verbs_depth() - get the length of a verbs path's receive queue
 * @ibdev: the device
 *
 * Context: Any context.
 * Return: the receives that it holds.
 */
u32 fidfd_device_verbs_depth(const struct ib_device *ibdev)
{
	return min3(ibdev->attrs.max_qp_wr,
		    ibdev->attrs.max_cqe - FIDFD_SQ_DEPTH,
		    FIDFD_VERBS_RQ_DEPTH);
}

/**
 * fidfd_device_verbs_size() - get the size limit of the verbs protocol
 * @att: the attachment
 *
 * A message is one work request, whose SGEs each cover at most one registration.
 *
 * Context: Any context, while attached.
 * Return: the bytes in one operation.
 */
u32 fidfd_device_verbs_size(const struct fidfd_attachment *att)
{
	const struct ib_device *ibdev = att->device->ibdev;
	u64 size = (u64)fidfd_device_verbs_keys(ibdev) *
		   round_down(fidfd_device_key_size(ibdev), PAGE_SIZE);

	return min_not_zero((u32)min_t(u64, size, FIDFD_MAX_VERBS_SIZE),
			    READ_ONCE(att->device->max_message));
}

/**
 * fidfd_device_is_iwarp() - check whether a device lacks immediates and RNR retries
 * @att: the attachment
 *
 * Context: Any context, while attached.
 * Return: true if so.
 */
bool fidfd_device_is_iwarp(const struct fidfd_attachment *att)
{
	return att->device->ibdev->node_type == RDMA_NODE_RNIC;
}

/**
 * fidfd_device_ignored() - describe a device that the module cannot use
 * @net: the caller's network namespace
 * @index: the lowest index to consider; gets the device's
 * @name: gets its name
 *
 * Context: Process context.
 * Return: what it lacks, in words; or NULL if there is no such device.
 */
const char *fidfd_device_ignored(struct net *net, u32 *index,
				 char name[FIDFD_DEVICE_NAME])
{
	struct fidfd_device *device;
	const char *lacks = NULL;

	spin_lock(&fidfd_devices_lock);
	device = fidfd_device_lowest(&fidfd_ignored, net, *index, U32_MAX);
	if (device) {
		*index = device->ibdev->index;
		strscpy(name, device->ibdev->name, FIDFD_DEVICE_NAME);
		lacks = device->lacks;
	}
	spin_unlock(&fidfd_devices_lock);
	return lacks;
}

static bool fidfd_device_visible(struct net *net, u32 index)
{
	bool visible;

	spin_lock(&fidfd_devices_lock);
	visible = fidfd_device_lowest(&fidfd_devices, net, index, index);
	spin_unlock(&fidfd_devices_lock);
	return visible;
}

/* Returns @port if it is down. For 0, returns the last port if all are. */
static u32 fidfd_port_down(const struct fidfd_device *device, u32 port)
{
	u32 each, down = 0;

	rdma_for_each_port(device->ibdev, each) {
		if (port && port != each)
			continue;
		if (!READ_ONCE(device->ports[each].down))
			return 0;
		down = each;
	}
	return down;
}

/**
 * fidfd_device_outage() - find an event that keeps a port from working now
 * @att: the attachment
 * @port: the port, or 0 if it is not known
 *
 * Context: Any context, while attached.
 * Return: the event, or all zero.
 */
struct fidfd_hw_error fidfd_device_outage(const struct fidfd_attachment *att,
					  u32 port)
{
	const struct fidfd_device *device = att->device;
	u32 down = fidfd_port_down(device, port);
	struct fidfd_hw_error hw = {};

	if (READ_ONCE(device->failed)) {
		hw.source = FIDFD_HW_ASYNC;
		hw.code = IB_EVENT_DEVICE_FATAL;
	} else if (down) {
		hw.source = FIDFD_HW_ASYNC;
		hw.code = IB_EVENT_PORT_ERR;
		hw.detail = down;
	}
	return hw;
}

/**
 * fidfd_port_find() - find the port that has an address
 * @net: the address's network namespace
 * @addr: the address
 * @domain: unless NULL, a new domain that is not charged yet. The caller's RDMA
 *	cgroup must have room for it on that port's device.
 * @port: gets the answer
 *
 * Context: Process context; may sleep.
 * Return: 0, -ENODEV if no usable device has the address, or another negative errno.
 */
int fidfd_port_find(struct net *net, const struct fidfd_addr *addr,
		    struct fidfd_obj *domain, struct fidfd_port *port)
{
	struct fidfd_attachment att = { .evict = fidfd_query_evict };
	u32 number;
	int err = fidfd_attach_by_addr(&att, net, *addr, &number);

	if (err)
		return err;
	port->device = att.device->ibdev->index;
	port->node = ibdev_to_node(att.device->ibdev);
	port->down = fidfd_device_outage(&att, number).source;
	port->speed = READ_ONCE(att.device->ports[number].speed);
	if (domain) {
		fidfd_device_mtu(&att, number);
		err = fidfd_device_charge(&att, domain);
		fidfd_device_uncharge(&att, domain);
	}
	fidfd_detach(&att);
	return err;
}

/**
 * fidfd_device_log() - log an endpoint's error, within its device's rate limit
 * @att: the endpoint's attachment
 * @format: the line, without its newline
 *
 * Context: Any context, while attached.
 */
void fidfd_device_log(const struct fidfd_attachment *att, const char *format,
		      ...)
{
	va_list args;
	struct va_format vaf = { .fmt = format, .va = &args };

	va_start(args, format);
	if (__ratelimit(&att->device->error_log))
		ibdev_warn(att->device->ibdev, "fidfd: %pV\n", &vaf);
	va_end(args);
}

static void fidfd_device_tell_holders(struct fidfd_device *device)
{
	struct fidfd_attachment *att;

	spin_lock(&fidfd_devices_lock);
	list_for_each_entry(att, &device->attachments, node)
		if (att->port_changed)
			att->port_changed(att);
	spin_unlock(&fidfd_devices_lock);
}

/* Returns false if the event is no error, or none that is new. */
static bool fidfd_device_note(struct fidfd_device *device,
			      const struct ib_event *event,
			      struct fidfd_hw_error *hw)
{
	bool down = event->event == IB_EVENT_PORT_ERR;
	bool *state;

	if (event->event == IB_EVENT_DEVICE_FATAL) {
		WRITE_ONCE(device->failed, true);
		fidfd_device_tell_holders(device);
		return true;
	}
	if ((!down && event->event != IB_EVENT_PORT_ACTIVE) ||
	    !rdma_is_port_valid(device->ibdev, event->element.port_num))
		return false;
	hw->detail = event->element.port_num;
	state = &device->ports[hw->detail].down;
	if (READ_ONCE(*state) == down)
		return false;
	WRITE_ONCE(*state, down);
	fidfd_device_tell_holders(device);
	return down;
}

/* ib_core calls this from a worker. */
static void fidfd_device_event(struct ib_event_handler *handler,
			       struct ib_event *event)
{
	struct fidfd_device *device =
		container_of(handler, struct fidfd_device, events);
	struct fidfd_hw_error hw = { .source = FIDFD_HW_ASYNC,
				     .code = event->event };
	char text[FIDFD_HW_TEXT];

	if (!fidfd_device_note(device, event, &hw))
		return;
	trace_fidfd_hw_error(device->ibdev->index, 0, NULL, &hw);
	fidfd_hw_describe(hw, text);
	if (__ratelimit(&device->event_log))
		ibdev_warn(device->ibdev, "fidfd: %s\n", text);
	fidfd_device_hw_event(device->ibdev->index, hw, fidfd_device_visible);
}

/* NULL if the device suits us. Documentation/devices.rst gives the reasons. */
static const char *fidfd_device_lacks(const struct ib_device *ibdev)
{
	const struct ib_device_attr *attr = &ibdev->attrs;

	if (!ibdev->kverbs_provider)
		return "verbs for kernel modules";
	if (!fidfd_device_page_size(ibdev))
		return "an MR page size that is no larger than the kernel's";
	if (!(attr->device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    !fidfd_device_mr_size(ibdev))
		return "fast memory registration";
	if (attr->max_qp_wr < FIDFD_SQ_DEPTH ||
	    attr->max_cqe < FIDFD_SQ_DEPTH + FIDFD_MAX_BUFFERS)
		return "queues that are deep enough";
	if (attr->max_qp_rd_atom <= 0 || attr->max_qp_init_rd_atom <= 0)
		return "RDMA READ";
	return NULL;
}

/* What it holds back is not counted in the log, which would be one more line. */
static void fidfd_ratelimit_init(struct ratelimit_state *limit, int interval,
				 int burst)
{
	ratelimit_state_init(limit, interval, burst);
	ratelimit_set_flags(limit, RATELIMIT_MSG_ON_RELEASE);
}

static void fidfd_device_start(struct fidfd_device *device)
{
	u32 port;

	rdma_for_each_port(device->ibdev, port)
		fidfd_ratelimit_init(&device->ports[port].queries,
				     DEFAULT_RATELIMIT_INTERVAL,
				     DEFAULT_RATELIMIT_BURST);
	fidfd_ratelimit_init(&device->event_log, FIDFD_LOG_INTERVAL,
			     FIDFD_LOG_BURST);
	fidfd_ratelimit_init(&device->error_log, FIDFD_LOG_INTERVAL,
			     FIDFD_LOG_BURST);
	INIT_IB_EVENT_HANDLER(&device->events, device->ibdev,
			      fidfd_device_event);
	ib_register_event_handler(&device->events);
}

static int fidfd_device_add(struct ib_device *ibdev)
{
	struct fidfd_device *device;

	device = kzalloc(struct_size(device, ports, rdma_end_port(ibdev) + 1),
			 GFP_KERNEL);
	if (!device)
		return -ENOMEM;
	device->ibdev = ibdev;
	INIT_LIST_HEAD(&device->attachments);
	device->lacks = fidfd_device_lacks(ibdev);
	if (device->lacks)
		ibdev_info_ratelimited(ibdev,
				       "fidfd: ignored, because it lacks %s\n",
				       device->lacks);
	else
		fidfd_device_start(device);
	ib_set_client_data(ibdev, &fidfd_client, device);

	spin_lock(&fidfd_devices_lock);
	list_add_tail(&device->node,
		      device->lacks ? &fidfd_ignored : &fidfd_devices);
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

	if (!device->lacks)
		ib_unregister_event_handler(&device->events);
	fidfd_watch_unthrottle(NULL);
	wait_event(fidfd_detach_wait, fidfd_device_idle(device));
	fidfd_watch_throttle(NULL);
	fidfd_quarantine_drain(ibdev, fidfd_peer_timeout(NULL) * HZ);
	kfree(device);
}

static struct ib_client fidfd_client = {
	.name = KBUILD_MODNAME,
	.add = fidfd_device_add,
	.remove = fidfd_device_remove,
	.no_kverbs_req = true, /* so that we can say why we ignore it */
};

/**
 * fidfd_device_init() - start following RDMA devices
 *
 * Context: Module load.
 * Return: 0 or a negative errno.
 */
int fidfd_device_init(void)
{
	return ib_register_client(&fidfd_client);
}

/**
 * fidfd_device_exit() - evict every attachment, and stop following devices
 *
 * Context: Module unload. Waits until all have detached.
 */
void fidfd_device_exit(void)
{
	ib_unregister_client(&fidfd_client);
	fidfd_disconnects_exit();
	fidfd_quarantine_exit();
	fidfd_dma_exit();
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The transports as a whole: which of them an endpoint gets, and which it uses
 * for a peer. What they share is here too, such as the peer time-out.
 */
#include <linux/moduleparam.h>

#include "xprt/device.h"
#include "xprt/rails.h"
#include "xprt/ud/buffer.h"
#include "xprt/xprt.h"

static unsigned int peer_timeout = 10;

static int fidfd_set_timeout(const char *val, const struct kernel_param *kp)
{
	return param_set_uint_minmax(val, kp, 1, FIDFD_MAX_PEER_TIMEOUT);
}

static const struct kernel_param_ops fidfd_timeout_ops = {
	.set = fidfd_set_timeout,
	.get = param_get_uint,
};
module_param_cb(peer_timeout, &fidfd_timeout_ops, &peer_timeout, 0644);
MODULE_PARM_DESC(
	peer_timeout,
	"Seconds for which a silent or late peer is waited for (1-3600, default 10)");

/**
 * fidfd_peer_timeout() - for how long a silent peer is waited for
 * @domain: whose time-out; NULL for the module's
 *
 * Context: Any context.
 * Return: the seconds.
 */
unsigned int fidfd_peer_timeout(const struct fidfd_domain *domain)
{
	return domain && domain->peer_timeout ? domain->peer_timeout :
						READ_ONCE(peer_timeout);
}

/**
 * fidfd_private_data_stamp() - set the magic and the range of versions
 * @pdata: private data that is to be sent
 * @min: the lowest wire version
 * @max: the highest
 *
 * Context: Any context.
 */
void fidfd_private_data_stamp(struct fidfd_private_data *pdata, u8 min, u8 max)
{
	pdata->magic = cpu_to_le32(FIDFD_WIRE_MAGIC);
	pdata->version_min = min;
	pdata->version_max = max;
}

/**
 * fidfd_reject_errno() - translate the reason for which a request was rejected
 * @reason: an enum fidfd_reject_reason, unchecked
 *
 * Context: Any context.
 * Return: a negative errno.
 */
int fidfd_reject_errno(u8 reason)
{
	switch (reason) {
	case FIDFD_REJECT_BUSY:
		return -EBUSY;
	case FIDFD_REJECT_VERSION:
		return -EPROTONOSUPPORT;
	case FIDFD_REJECT_SERVICE:
		return -EPROTO;
	case FIDFD_REJECT_KEY:
		return -EKEYREJECTED;
	default:
		return -ECONNREFUSED;
	}
}

/**
 * fidfd_device_xprt() - get the transport that gives a service over a device
 * @service: the service
 *
 * Context: Any context.
 * Return: its operations.
 */
const struct fidfd_xprt_ops *fidfd_device_xprt(enum fidfd_service service)
{
	if (service == FIDFD_SERVICE_VERBS)
		return &fidfd_verbs_xprt;
	return service == FIDFD_SERVICE_DGRAM ? &fidfd_ud_xprt :
						&fidfd_rdma_xprt;
}

/**
 * fidfd_xprts_destroy() - free a list of contexts that are not open
 * @xprts: the list, which may be empty
 *
 * Context: May sleep. No lock.
 */
void fidfd_xprts_destroy(struct fidfd_xprt *xprts)
{
	struct fidfd_xprt *next;

	for (; xprts; xprts = next) {
		next = xprts->next;
		xprts->ops->destroy(xprts);
	}
}

/* Puts a new context at the head of a list; or frees the list, and fails. */
static int fidfd_xprts_add(struct fidfd_xprt **xprts,
			   const struct fidfd_xprt_ops *ops, u32 device)
{
	struct fidfd_xprt *xprt = ops->create();

	if (!xprt) {
		fidfd_xprts_destroy(*xprts);
		return -ENOMEM;
	}
	xprt->device = device;
	xprt->next = *xprts;
	*xprts = xprt;
	return 0;
}

/**
 * fidfd_xprts_create() - make an endpoint's transport contexts
 * @domain: its domain
 * @service: what it gives to its peers
 *
 * Context: May sleep. No lock.
 * Return: a list of at least one, or NULL for want of memory.
 */
struct fidfd_xprt *fidfd_xprts_create(const struct fidfd_domain *domain,
				      enum fidfd_service service)
{
	const struct fidfd_xprt_ops *local =
		service == FIDFD_SERVICE_DGRAM ? &fidfd_local_datagram_xprt :
						 &fidfd_local_xprt;
	u32 device = fidfd_domain_device(domain), spares = 0;
	struct fidfd_xprt *xprts = NULL;

	if (service == FIDFD_SERVICE_VERBS)
		return fidfd_xprts_add(&xprts, &fidfd_verbs_xprt, device) ?
			       NULL :
			       xprts;
	if (domain->rails && service != FIDFD_SERVICE_DGRAM)
		spares = domain->rails->count;
	while (spares--) {
		if (fidfd_xprts_add(&xprts, &fidfd_rdma_xprt,
				    FIDFD_DEVICE_NONE))
			return NULL;
		xprts->spare = true;
	}
	/* If the device has gone, a context on it makes enabling fail. */
	if ((device != FIDFD_DEVICE_NONE || (!domain->local && !xprts)) &&
	    fidfd_xprts_add(&xprts, fidfd_device_xprt(service), device))
		return NULL;
	if (domain->local && fidfd_xprts_add(&xprts, local, FIDFD_DEVICE_NONE))
		return NULL;
	return xprts;
}

/**
 * fidfd_xprt_close() - close a context, if it is open
 * @xprt: a context with no path
 *
 * Context: The progress lock.
 */
void fidfd_xprt_close(struct fidfd_xprt *xprt)
{
	if (xprt->is_open && xprt->ops->close)
		xprt->ops->close(xprt);
	xprt->is_open = false;
}

/**
 * fidfd_xprts_close() - close all of an endpoint's contexts
 * @xprts: contexts with no path
 *
 * Context: The progress lock.
 */
void fidfd_xprts_close(struct fidfd_xprt *xprts)
{
	struct fidfd_xprt *xprt;

	for (xprt = xprts; xprt; xprt = xprt->next)
		fidfd_xprt_close(xprt);
}

/**
 * fidfd_xprts_open() - open an endpoint's contexts
 * @xprts: the contexts, with their user's fields set
 *
 * The spare ones stay closed. So does one whose device has gone, unless it is the
 * only one.
 *
 * Context: The progress lock.
 * Return: 0; or a negative errno, and then none is open.
 */
int fidfd_xprts_open(struct fidfd_xprt *xprts)
{
	struct fidfd_xprt *xprt;
	int err;

	for (xprt = xprts; xprt; xprt = xprt->next) {
		if (xprt->spare)
			continue;
		err = xprt->ops->open ? xprt->ops->open(xprt) : 0;
		xprt->is_open = !err;
		if (err && (err != -ENODEV || !xprts->next)) {
			fidfd_xprts_close(xprts);
			return err;
		}
	}
	return 0;
}

static struct fidfd_xprt *fidfd_xprt_if_usable(struct fidfd_xprt *xprt)
{
	return xprt->is_open && !READ_ONCE(xprt->evicted) ? xprt :
							    ERR_PTR(-ENODEV);
}

/**
 * fidfd_xprts_on_device() - find the context on a device, or open a spare one
 * @xprts: an enabled endpoint's contexts
 * @device: the device's index
 *
 * Context: The progress lock.
 * Return: the context, or ERR_PTR(-ENODEV).
 */
struct fidfd_xprt *fidfd_xprts_on_device(struct fidfd_xprt *xprts, u32 device)
{
	struct fidfd_xprt *xprt, *spare = NULL;

	for (xprt = xprts; xprt; xprt = xprt->next) {
		if (xprt->is_open && xprt->device == device)
			return fidfd_xprt_if_usable(xprt);
		if (!xprt->is_open && xprt->spare)
			spare = xprt;
	}
	if (!spare)
		return ERR_PTR(-ENODEV);
	spare->device = device;
	spare->evicted = false;
	spare->cut = false;
	spare->is_open = !spare->ops->open(spare);
	return fidfd_xprt_if_usable(spare);
}

/**
 * fidfd_xprts_at() - get the context on the device that has an address now
 * @xprts: an enabled endpoint's contexts
 * @local: the address
 *
 * Context: The progress lock.
 * Return: the context; ERR_PTR(-ENETDOWN) if the address's port is down; or
 *	ERR_PTR(-ENODEV).
 */
struct fidfd_xprt *fidfd_xprts_at(struct fidfd_xprt *xprts,
				  const struct fidfd_addr *local)
{
	struct fidfd_port port;

	if (fidfd_port_find(fidfd_xprt_net(xprts), local, NULL, &port))
		return ERR_PTR(-ENODEV);
	return port.down ? ERR_PTR(-ENETDOWN) :
			   fidfd_xprts_on_device(xprts, port.device);
}

/**
 * fidfd_xprts_choose() - choose the transport for a peer
 * @xprts: the endpoint's contexts
 * @from: its name, or all zero
 * @to: the peer's
 *
 * Context: The progress lock.
 * Return: the first context that reaches the peer; ERR_PTR(-ENODEV) if that has
 *	lost its device; or ERR_PTR(-ENETUNREACH) if there is none.
 */
struct fidfd_xprt *fidfd_xprts_choose(struct fidfd_xprt *xprts,
				      const struct fidfd_addr *from,
				      const struct fidfd_addr *to)
{
	struct fidfd_xprt *xprt;

	for (xprt = xprts; xprt; xprt = xprt->next) {
		if (!xprt->ops->reaches(xprt, from, to))
			continue;
		/* The device may have gone and come back, with another index. */
		if ((!xprt->is_open || xprt->spare) && xprt->ops->connect &&
		    xprt->progress->domain->rails)
			return fidfd_xprts_at(xprts, from);
		return fidfd_xprt_if_usable(xprt);
	}
	return ERR_PTR(-ENETUNREACH);
}

/**
 * fidfd_xprts_find() - find the context that can accept a request
 * @xprts: the endpoint's contexts
 * @request: the request
 *
 * Context: The progress lock.
 * Return: the context; ERR_PTR(-ENODEV) if it has lost its device; or
 *	ERR_PTR(-EADDRNOTAVAIL) if the endpoint lacks the request's transport.
 */
struct fidfd_xprt *fidfd_xprts_find(struct fidfd_xprt *xprts,
				    const struct fidfd_path *request)
{
	const struct fidfd_rails *rails = xprts->progress->domain->rails;
	struct fidfd_xprt *xprt;

	if (request->device != FIDFD_DEVICE_NONE &&
	    fidfd_rails_find(rails, &request->local))
		return fidfd_xprts_on_device(xprts, request->device);
	for (xprt = xprts; xprt; xprt = xprt->next)
		if (xprt->ops == request->ops)
			return fidfd_xprt_if_usable(xprt);
	return ERR_PTR(-EADDRNOTAVAIL);
}

/**
 * fidfd_xprt_init() - set up the transports
 *
 * Context: Module load.
 * Return: 0 or -ENOMEM.
 */
int fidfd_xprt_init(void)
{
	return fidfd_ud_cache_init();
}

/**
 * fidfd_xprt_exit() - undo fidfd_xprt_init()
 *
 * Context: Module unload, once every transport context is destroyed.
 */
void fidfd_xprt_exit(void)
{
	fidfd_ud_cache_exit();
}

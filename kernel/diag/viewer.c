// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Decides which objects a netlink client may see: those of its network
 * namespace and, unless it has CAP_NET_ADMIN there, of its user.
 */
#include <linux/cred.h>
#include <linux/pid_namespace.h>
#include <net/sock.h>

#include "core/domain.h"
#include "diag/viewer.h"

/**
 * fidfd_viewer_init() - set up a viewer from a netlink request
 * @viewer: the result. It takes no references, so its pointers last only while
 *	the request is being handled.
 * @request: the request
 * @attrs: its attributes, which may select a process and a device
 *
 * Context: The requesting process.
 * Return: 0, or -ERANGE for an impossible process or device.
 */
int fidfd_viewer_init(struct fidfd_viewer *viewer, struct sk_buff *request,
		      struct nlattr **attrs)
{
	const struct nlattr *device = attrs[FIDFD_A_DEVICE];
	const struct nlattr *pid = attrs[FIDFD_A_PID];
	struct sock *sk = NETLINK_CB(request).sk;
	struct file *file = sk->sk_socket->file;

	if ((pid && nla_get_u64(pid) - 1 >= INT_MAX) ||
	    (device && nla_get_u64(device) > U32_MAX))
		return -ERANGE;
	viewer->net = sock_net(sk);
	/*
	 * The opener's, as a set-uid program may have been handed the socket.
	 */
	viewer->cred = file ? file->f_cred : current_cred();
	viewer->pid_ns = task_active_pid_ns(current);
	viewer->admin = netlink_net_capable(request, CAP_NET_ADMIN);
	viewer->pid = pid ? nla_get_u64(pid) : 0;
	viewer->device = device ? nla_get_u64(device) : -1;
	return 0;
}

/**
 * fidfd_viewer_sees() - apply a viewer's rights and filters to an object
 * @viewer: the viewer
 * @obj: the object
 *
 * Context: Any context.
 * Return: true if @obj is to be reported.
 */
bool fidfd_viewer_sees(const struct fidfd_viewer *viewer,
		       const struct fidfd_obj *obj)
{
	if (!net_eq(obj->fabric->net, viewer->net))
		return false;
	if (!viewer->admin && !uid_eq(fidfd_owner_uid(obj), viewer->cred->euid))
		return false;
	if (viewer->pid &&
	    pid_nr_ns(fidfd_owner_pid(obj), viewer->pid_ns) != viewer->pid)
		return false;
	return viewer->device < 0 ||
	       (obj->domain &&
		fidfd_domain_device(obj->domain) == viewer->device);
}

/**
 * fidfd_viewer_wants_device() - apply a viewer's filters to a device
 * @viewer: the viewer
 * @index: the device's index
 *
 * Context: Any context.
 * Return: true if they let the device's events through.
 */
bool fidfd_viewer_wants_device(const struct fidfd_viewer *viewer, u32 index)
{
	return !viewer->pid && (viewer->device < 0 || viewer->device == index);
}

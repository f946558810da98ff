// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Talking to the module's generic netlink family. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <linux/genetlink.h>

#include "fidfd.h"

#define EVENT_BUFFER (4 << 20)
#define NO_DEVICE_NAME "local" /* as the provider calls such a domain */

static struct mnl_socket *sock;
static uint16_t family;
static struct records devices;

static struct record payload(const struct nlmsghdr *msg)
{
	return (struct record){ mnl_nlmsg_get_payload_offset(msg, GENL_HDRLEN),
				mnl_nlmsg_get_payload_len(msg) - GENL_HDRLEN };
}

static struct nlmsghdr *request(uint16_t type, uint8_t cmd, uint16_t flags)
{
	static uint64_t buffer[16];
	struct nlmsghdr *msg = mnl_nlmsg_put_header(buffer);
	struct genlmsghdr *head =
		mnl_nlmsg_put_extra_header(msg, sizeof(*head));

	msg->nlmsg_type = type;
	msg->nlmsg_flags = NLM_F_REQUEST | flags;
	head->cmd = cmd;
	head->version = FIDFD_NL_VERSION;
	return msg;
}

/* libmnl takes any end of a dump for a good one. */
static int on_end(const struct nlmsghdr *msg, void *data)
{
	const int *error = mnl_nlmsg_get_payload(msg);

	(void)data;
	errno = mnl_nlmsg_get_payload_len(msg) < sizeof(*error) ? 0 : -*error;
	return errno ? MNL_CB_ERROR : MNL_CB_STOP;
}

/* Until the end, or until @handle stops. Gives 0 or an errno. */
static int receive(mnl_cb_t handle, void *data)
{
	mnl_cb_t control[] = { [NLMSG_ERROR] = on_end, [NLMSG_DONE] = on_end };
	uint64_t buffer[FIDFD_NL_BUFFER / sizeof(uint64_t)];
	ssize_t ret;

	do {
		ret = mnl_socket_recvfrom(sock, buffer, sizeof(buffer));
		if (ret > 0)
			ret = mnl_cb_run2(buffer, ret, 0, 0, handle, data,
					  control, ARRAY_SIZE(control));
	} while (ret > 0 || (ret < 0 && errno == EINTR));
	return ret ? errno : 0;
}

static int exchange(const struct nlmsghdr *msg, mnl_cb_t handle, void *data)
{
	if (mnl_socket_sendto(sock, msg, msg->nlmsg_len) < 0)
		return errno;
	return receive(handle, data);
}

static int on_family(const struct nlmsghdr *msg, void *data)
{
	const struct nlattr *id = find(payload(msg), CTRL_ATTR_FAMILY_ID);

	*(uint16_t *)data = id ? mnl_attr_get_u16(id) : 0;
	return MNL_CB_OK;
}

bool module_loaded(void)
{
	struct nlmsghdr *msg;
	int err;

	if (family)
		return true;
	if (!sock) {
		sock = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
		if (!sock || mnl_socket_bind(sock, 0, MNL_SOCKET_AUTOPID))
			die(1, "cannot open a netlink socket: %m");
	}
	msg = request(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, NLM_F_ACK);
	mnl_attr_put_strz(msg, CTRL_ATTR_FAMILY_NAME, FIDFD_NL_NAME);
	err = exchange(msg, on_family, &family);
	if (err && err != ENOENT)
		die(1, "cannot look for the module: %s", strerror(err));
	return family;
}

static int on_record(const struct nlmsghdr *msg, void *data)
{
	struct record rec = payload(msg);
	struct records *list = data;
	void *copy = malloc(rec.len);

	if (!copy)
		die(1, "out of memory");
	rec.attrs = memcpy(copy, rec.attrs, rec.len);
	list->at = grow(list->at, list->count, sizeof(rec));
	list->at[list->count++] = rec;
	return MNL_CB_OK;
}

void records_free(struct records *list)
{
	for (struct record *rec = list->at; rec != end_of(*list); rec++)
		free((void *)rec->attrs);
	free(list->at);
	*list = (struct records){};
}

static void check(int err)
{
	if (err == ENOENT)
		die(1, "the module has been unloaded");
	if (err == ENOSPC)
		die(1, "this user runs too many monitors already");
	if (err)
		die(1, "cannot ask the module: %s", strerror(err));
}

static struct records collect(const struct nlmsghdr *msg)
{
	struct records list = {};

	check(exchange(msg, on_record, &list));
	return list;
}

/* Through a socket of its own, since the first may be delivering events. */
static void load_devices(void)
{
	struct mnl_socket *first = sock;

	sock = NULL;
	family = 0;
	if (!module_loaded())
		die(1, "the module is not loaded; try \"fidfd doctor\"");
	records_free(&devices);
	devices = collect(request(family, FIDFD_CMD_GET_DEVICES, NLM_F_DUMP));
	if (first) {
		mnl_socket_close(sock);
		sock = first;
	}
}

static const char *known_device(uint64_t index)
{
	for (struct record *device = devices.at; device != end_of(devices);
	     device++)
		if (number(*device, FIDFD_A_DEVICE) == index)
			return name_in(*device, FIDFD_A_NAME);
	return NULL;
}

/* A domain outlives its device, whose index is then all that is left. */
const char *device_name(uint64_t index)
{
	static uint64_t unknown = UINT64_MAX;
	static char gone[32];

	if (index == FIDFD_DEVICE_NONE)
		return NO_DEVICE_NAME;
	if (!known_device(index) && index != unknown) {
		unknown = index;
		load_devices();
	}
	snprintf(gone, sizeof(gone), "gone-%ju", (uintmax_t)index);
	return known_device(index) ?: gone;
}

static uint64_t chosen_device(void)
{
	for (struct record *device = devices.at; device != end_of(devices);
	     device++)
		if (!strcmp(name_in(*device, FIDFD_A_NAME), options.device))
			return number(*device, FIDFD_A_DEVICE);
	if (!strcmp(options.device, NO_DEVICE_NAME))
		return FIDFD_DEVICE_NONE;
	die(1, "no usable RDMA device is called \"%s\"", options.device);
}

static struct nlmsghdr *filtered_request(uint8_t cmd, uint16_t flags)
{
	static bool prepared;
	static uint64_t device;
	struct nlmsghdr *msg;

	if (!prepared) {
		load_devices();
		if (options.device)
			device = chosen_device();
		if (options.pid && kill(options.pid, 0) && errno == ESRCH)
			die(1, "there is no process %lu", options.pid);
		prepared = true;
	}
	msg = request(family, cmd, flags);
	if (options.pid)
		mnl_attr_put_u64(msg, FIDFD_A_PID, options.pid);
	if (options.device)
		mnl_attr_put_u64(msg, FIDFD_A_DEVICE, device);
	return msg;
}

/* Else another user's process would look as if it had nothing open. */
static void check_permission(void)
{
	if (options.pid && kill(options.pid, 0) && errno == EPERM)
		die(1,
		    "process %lu is another user's; only root may look at it",
		    options.pid);
}

struct records dump(enum fidfd_nl_cmd cmd, bool lists)
{
	struct nlmsghdr *msg = filtered_request(cmd, NLM_F_DUMP);
	struct records list;

	if (lists)
		mnl_attr_put(msg, FIDFD_A_LISTS, 0, "");
	list = collect(msg);
	if (cmd == FIDFD_CMD_GET_OBJECTS && !list.count)
		check_permission();
	return list;
}

/* module_loaded() must have been true. */
struct records own_objects(void)
{
	struct nlmsghdr *msg =
		request(family, FIDFD_CMD_GET_OBJECTS, NLM_F_DUMP);

	mnl_attr_put_u64(msg, FIDFD_A_PID, getpid());
	return collect(msg);
}

/* module_loaded() must have been true. An older module lists none. */
struct records ignored_devices(void)
{
	struct records list = {};
	int err = exchange(request(family, FIDFD_CMD_GET_IGNORED, NLM_F_DUMP),
			   on_record, &list);

	if (err != EOPNOTSUPP)
		check(err);
	return list;
}

struct listener {
	bool (*handle)(struct record event);
	bool done;
};

static int on_event(const struct nlmsghdr *msg, void *data)
{
	struct listener *listener = data;

	listener->done = !listener->handle(payload(msg));
	return listener->done ? MNL_CB_STOP : MNL_CB_OK;
}

void subscribe(bool (*handle)(struct record event))
{
	struct nlmsghdr *msg = filtered_request(FIDFD_CMD_SUBSCRIBE, NLM_F_ACK);
	struct listener listener = { .handle = handle };
	int size = EVENT_BUFFER, err;

	check_permission();
	setsockopt(mnl_socket_get_fd(sock), SOL_SOCKET, SO_RCVBUF, &size,
		   sizeof(size));
	/* An event may come before the acknowledgment. */
	err = exchange(msg, on_event, &listener);
	if (!err && !listener.done)
		fputs("fidfd: waiting for events\n", stderr);
	else if (err != ENOBUFS)
		check(err);

	while (!listener.done) {
		err = receive(on_event, &listener);
		if (err == ENOBUFS)
			fputs("fidfd: some events were lost\n", stderr);
		else if (!listener.done)
			check(err ?: ENOENT);
	}
}

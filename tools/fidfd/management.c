// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Asks the RDMA stack's own netlink family about a device. */
#include <stdlib.h>

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>

#include "doctor.h"

/* The kernel's enum ib_qp_type and enum ib_qp_state, which no uapi header has. */
#define QP_TYPE_GSI 1
#define QP_STATE_ERR 6

static int byte_in(struct record rec, int type)
{
	const struct nlattr *attr = find(rec, type);

	return attr && !mnl_attr_validate(attr, MNL_TYPE_U8) ?
		       mnl_attr_get_u8(attr) :
		       -1;
}

static struct record payload(const struct nlmsghdr *msg)
{
	return (struct record){ mnl_nlmsg_get_payload(msg),
				mnl_nlmsg_get_payload_len(msg) };
}

static int on_qps(const struct nlmsghdr *msg, void *failed)
{
	struct record all = payload(msg);
	struct records qps = nests(attr_nest(find(all, RDMA_NLDEV_ATTR_RES_QP)),
				   RDMA_NLDEV_ATTR_RES_QP_ENTRY);

	for (struct record *qp = qps.at; qp != end_of(qps); qp++)
		if (byte_in(*qp, RDMA_NLDEV_ATTR_RES_TYPE) == QP_TYPE_GSI &&
		    byte_in(*qp, RDMA_NLDEV_ATTR_RES_STATE) == QP_STATE_ERR)
			*(bool *)failed = true;
	free(qps.at);
	return MNL_CB_OK;
}

/* Has @handle called for each answer. A @port of 0 asks for a dump. */
static void ask(int command, uint32_t device, uint32_t port, mnl_cb_t handle,
		void *data)
{
	uint64_t buffer[FIDFD_NL_BUFFER / sizeof(uint64_t)];
	struct mnl_socket *sock = mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC);
	struct nlmsghdr *msg = mnl_nlmsg_put_header(buffer);
	ssize_t ret;

	if (!sock)
		return;
	msg->nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
	msg->nlmsg_flags = NLM_F_REQUEST | (port ? NLM_F_ACK : NLM_F_DUMP);
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_DEV_INDEX, device);
	if (port)
		mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_PORT_INDEX, port);
	ret = mnl_socket_sendto(sock, msg, msg->nlmsg_len);
	while (ret > 0) {
		ret = mnl_socket_recvfrom(sock, buffer, sizeof(buffer));
		if (ret > 0)
			ret = mnl_cb_run(buffer, ret, 0, 0, handle, data);
	}
	mnl_socket_close(sock);
}

/* False also if the stack does not say, as outside the first pid namespace. */
bool management_qp_has_failed(uint32_t device)
{
	bool failed = false;

	ask(RDMA_NLDEV_CMD_RES_QP_GET, device, 0, on_qps, &failed);
	return failed;
}

static int on_port(const struct nlmsghdr *msg, void *link)
{
	*(char **)link =
		format("%s", name_in(payload(msg), RDMA_NLDEV_ATTR_NDEV_NAME));
	return MNL_CB_STOP;
}

/*
 * The port's Ethernet link. It is "" on InfiniBand, and if the link is in another
 * network namespace.
 */
const char *link_of_port(uint32_t device, uint32_t port)
{
	char *link = "";

	ask(RDMA_NLDEV_CMD_PORT_GET, device, port, on_port, &link);
	return link;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Asks the RDMA stack's own netlink family about a device's management QP. */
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

static int on_qps(const struct nlmsghdr *msg, void *failed)
{
	struct record all = { mnl_nlmsg_get_payload(msg),
			      mnl_nlmsg_get_payload_len(msg) };
	struct records qps = nests(attr_nest(find(all, RDMA_NLDEV_ATTR_RES_QP)),
				   RDMA_NLDEV_ATTR_RES_QP_ENTRY);

	for (struct record *qp = qps.at; qp != end_of(qps); qp++)
		if (byte_in(*qp, RDMA_NLDEV_ATTR_RES_TYPE) == QP_TYPE_GSI &&
		    byte_in(*qp, RDMA_NLDEV_ATTR_RES_STATE) == QP_STATE_ERR)
			*(bool *)failed = true;
	free(qps.at);
	return MNL_CB_OK;
}

/* False also if the stack does not say, as outside the first pid namespace. */
bool management_qp_has_failed(uint32_t device)
{
	uint64_t buffer[FIDFD_NL_BUFFER / sizeof(uint64_t)];
	struct mnl_socket *sock = mnl_socket_open2(NETLINK_RDMA, SOCK_CLOEXEC);
	struct nlmsghdr *msg = mnl_nlmsg_put_header(buffer);
	bool failed = false;
	ssize_t ret;

	if (!sock)
		return false;
	msg->nlmsg_type =
		RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_RES_QP_GET);
	msg->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
	mnl_attr_put_u32(msg, RDMA_NLDEV_ATTR_DEV_INDEX, device);
	ret = mnl_socket_sendto(sock, msg, msg->nlmsg_len);
	while (ret > 0) {
		ret = mnl_socket_recvfrom(sock, buffer, sizeof(buffer));
		if (ret > 0)
			ret = mnl_cb_run(buffer, ret, 0, 0, on_qps, &failed);
	}
	mnl_socket_close(sock);
	return failed;
}

// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * A fast registration needs a QP that is connected, though it sends no packet. A
 * registration that is to outlive every path gets this one. On InfiniBand and RoCE
 * it names itself as its peer. Only a cm can connect an iWARP QP, so there it is one
 * of a pair.
 */
#include <linux/inetdevice.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <rdma/ib_cache.h>
#include <rdma/rdma_cm.h>

#include "xprt/rdma/compat.h"
#include "xprt/rdma/loopback.h"
#include "xprt/rdma/quarantine.h"

/* An invalidation, and the registration behind it. */
#define FIDFD_LOOPBACK_WRS 2
#define FIDFD_LOOPBACK_TIMEOUT (10 * HZ)

/**
 * struct fidfd_loopback - the QP, which one thread at a time uses
 * @pd: its PD
 * @cq: its CQ
 * @qp: the QP
 * @event: the CQ has a completion, or the cm has news for @id
 * @id: iWARP, like the rest: the cm id of @qp
 * @cm_event: its latest event
 * @secret: tells its request from a stranger's
 * @requested: @far_id is set
 * @far_id: the accepting end; only the listener's handler writes it
 * @far_qp: and its QP
 */
struct fidfd_loopback {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct completion event;
	struct rdma_cm_id *id;
	enum rdma_cm_event_type cm_event;
	u64 secret;
	struct completion requested;
	struct rdma_cm_id *far_id;
	struct ib_qp *far_qp;
};

static void fidfd_loopback_cq_event(struct ib_cq *cq, void *context)
{
	struct fidfd_loopback *lb;

	rcu_read_lock();
	lb = fidfd_cq_handler_context(cq);
	if (lb)
		complete(&lb->event);
	rcu_read_unlock();
}

/* The next work request finds out. Some drivers call this without looking. */
static void fidfd_loopback_async_event(struct ib_event *event, void *context)
{
}

static struct ib_qp_init_attr fidfd_loopback_attr(struct fidfd_loopback *lb)
{
	return (struct ib_qp_init_attr){
		.event_handler = fidfd_loopback_async_event,
		.send_cq = lb->cq,
		.recv_cq = lb->cq,
		.cap.max_send_wr = 2 * FIDFD_LOOPBACK_WRS,
		.cap.max_recv_wr = 1,
		.cap.max_send_sge = 1,
		.cap.max_recv_sge = 1,
		.sq_sig_type = IB_SIGNAL_REQ_WR,
		.qp_type = IB_QPT_RC,
	};
}

/* Any GID of the port will do. */
static const struct ib_gid_attr *fidfd_loopback_gid(struct ib_device *ibdev,
						    u32 port)
{
	const struct ib_gid_attr *gid = ERR_PTR(-ENOENT);
	int i, count = ib_port_immutable_read(ibdev, port)->gid_tbl_len;

	for (i = 0; i < count && IS_ERR(gid); i++)
		gid = rdma_get_gid_attr(ibdev, port, i);
	return gid;
}

static int fidfd_loopback_address(const struct ib_gid_attr *gid,
				  struct rdma_ah_attr *ah)
{
	struct ib_port_attr port;
	int err;

	ah->type = rdma_ah_find_type(gid->device, gid->port_num);
	rdma_ah_set_port_num(ah, gid->port_num);
	rdma_ah_set_grh(ah, NULL, 0, gid->index, 1, 0);
	rdma_ah_set_dgid_raw(ah, (void *)gid->gid.raw);
	if (ah->type == RDMA_AH_ATTR_TYPE_ROCE)
		return rdma_read_gid_l2_fields(gid, NULL, ah->roce.dmac);
	err = ib_query_port(gid->device, gid->port_num, &port);
	if (!err)
		rdma_ah_set_dlid(ah, port.lid);
	return err;
}

static int fidfd_loopback_to_itself(struct fidfd_loopback *lb,
				    const struct ib_gid_attr *gid)
{
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT |
				IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			       IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC |
			       IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
			       IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};
	struct ib_qp_init_attr init = fidfd_loopback_attr(lb);
	struct ib_qp *qp = ib_create_qp(lb->pd, &init);
	/* It grants no access, in case a packet should find it. */
	struct ib_qp_attr attr = {
		.port_num = gid->port_num,
		.path_mtu = IB_MTU_1024,
	};
	int err;

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	lb->qp = qp;
	attr.dest_qp_num = qp->qp_num;
	err = fidfd_loopback_address(gid, &attr.ah_attr);
	for (attr.qp_state = IB_QPS_INIT; attr.qp_state <= IB_QPS_RTS && !err;
	     attr.qp_state++)
		err = ib_modify_qp(qp, &attr,
				   IB_QP_STATE | masks[attr.qp_state]);
	return err;
}

static int fidfd_loopback_cm_event(struct rdma_cm_id *id,
				   struct rdma_cm_event *event)
{
	const struct rdma_conn_param *param = &event->param.conn;
	struct fidfd_loopback *lb = id->context;

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		if (lb->far_id || id->device != lb->pd->device ||
		    param->private_data_len != sizeof(lb->secret) ||
		    memcmp(param->private_data, &lb->secret,
			   sizeof(lb->secret)))
			return -ECONNREFUSED;
		lb->far_id = id;
		complete(&lb->requested);
	} else if (id == READ_ONCE(lb->id)) {
		WRITE_ONCE(lb->cm_event, event->event);
		complete(&lb->event);
	}
	return 0;
}

static int fidfd_loopback_await(struct fidfd_loopback *lb,
				enum rdma_cm_event_type wanted)
{
	if (!wait_for_completion_timeout(&lb->event, FIDFD_LOOPBACK_TIMEOUT))
		return -ETIMEDOUT;
	return READ_ONCE(lb->cm_event) == wanted ? 0 : -EHOSTUNREACH;
}

static int fidfd_loopback_add_qp(struct fidfd_loopback *lb,
				 struct rdma_cm_id *id, struct ib_qp **qp)
{
	struct ib_qp_init_attr init = fidfd_loopback_attr(lb);
	int err = rdma_create_qp(id, lb->pd, &init);

	if (!err)
		*qp = id->qp;
	return err;
}

static int fidfd_loopback_connect(struct fidfd_loopback *lb,
				  struct sockaddr *from, struct sockaddr *to)
{
	const unsigned long ms = jiffies_to_msecs(FIDFD_LOOPBACK_TIMEOUT / 2);
	struct rdma_conn_param param = {
		.private_data = &lb->secret,
		.private_data_len = sizeof(lb->secret),
		.responder_resources = 1,
		.initiator_depth = 1,
	};
	int err;

	err = rdma_resolve_addr(lb->id, from, to, ms);
	err = err ?: fidfd_loopback_await(lb, RDMA_CM_EVENT_ADDR_RESOLVED);
	err = err ?: rdma_resolve_route(lb->id, ms);
	err = err ?: fidfd_loopback_await(lb, RDMA_CM_EVENT_ROUTE_RESOLVED);
	err = err ?: fidfd_loopback_add_qp(lb, lb->id, &lb->qp);
	err = err ?: rdma_connect(lb->id, &param);
	if (err)
		return err;
	if (!wait_for_completion_timeout(&lb->requested,
					 FIDFD_LOOPBACK_TIMEOUT))
		return -ETIMEDOUT;

	rdma_lock_handler(lb->far_id);
	err = fidfd_loopback_add_qp(lb, lb->far_id, &lb->far_qp) ?:
		      rdma_accept(lb->far_id, &param);
	rdma_unlock_handler(lb->far_id);
	return err ?: fidfd_loopback_await(lb, RDMA_CM_EVENT_ESTABLISHED);
}

/* Finds one of the device's addresses. On Linux 6.1, an iWARP GID has no netdev. */
static __be32 fidfd_loopback_ipv4(struct ib_device *ibdev, struct net *net)
{
	struct net_device *netdev;
	struct ib_device *owner;
	__be32 addr = 0;

	rcu_read_lock();
	for_each_netdev_rcu(net, netdev) {
		struct in_device *in_dev = __in_dev_get_rcu(netdev);
		const struct in_ifaddr *ifa =
			in_dev ? rcu_dereference(in_dev->ifa_list) : NULL;

		if (!ifa || !netif_running(netdev))
			continue;
		owner = ib_device_get_by_netdev(
			rdma_vlan_dev_real_dev(netdev) ?: netdev,
			RDMA_DRIVER_UNKNOWN);
		if (owner == ibdev && !addr)
			addr = ifa->ifa_local;
		if (owner)
			ib_device_put(owner);
	}
	rcu_read_unlock();
	return addr;
}

static int fidfd_loopback_pair(struct fidfd_loopback *lb, struct net *net)
{
	struct sockaddr_in own = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = fidfd_loopback_ipv4(lb->pd->device, net),
	};
	struct sockaddr *sa = (struct sockaddr *)&own;
	struct rdma_cm_id *listener, *id;
	int err;

	if (!own.sin_addr.s_addr)
		return -EADDRNOTAVAIL;

	lb->secret = get_random_u64();
	id = rdma_create_id(net, fidfd_loopback_cm_event, lb, RDMA_PS_TCP,
			    IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	WRITE_ONCE(lb->id, id);
	listener = rdma_create_id(net, fidfd_loopback_cm_event, lb, RDMA_PS_TCP,
				  IB_QPT_RC);
	if (IS_ERR(listener))
		return PTR_ERR(listener);
	err = rdma_bind_addr(listener, sa) ?: rdma_listen(listener, 1);
	err = err   ?:
		      fidfd_loopback_connect(
			      lb, sa,
			      (struct sockaddr *)&listener->route.addr.src_addr);
	rdma_destroy_id(listener);
	return err;
}

static int fidfd_loopback_open(struct fidfd_loopback *lb, struct net *net)
{
	const struct ib_cq_init_attr attr = { .cqe = 4 * FIDFD_LOOPBACK_WRS };
	struct ib_device *ibdev = lb->pd->device;
	const struct ib_gid_attr *gid = ERR_PTR(-ENOENT);
	struct ib_cq *cq;
	u32 port;
	int err;

	cq = ib_create_cq(ibdev, fidfd_loopback_cq_event,
			  fidfd_loopback_async_event, lb, &attr);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	lb->cq = cq;
	rdma_for_each_port(ibdev, port)
		if (IS_ERR(gid))
			gid = fidfd_loopback_gid(ibdev, port);
	if (IS_ERR(gid))
		return PTR_ERR(gid);
	if (rdma_protocol_iwarp(ibdev, gid->port_num))
		err = fidfd_loopback_pair(lb, net);
	else
		err = fidfd_loopback_to_itself(lb, gid);
	rdma_put_gid_attr(gid);
	return err;
}

/**
 * fidfd_loopback_destroy() - destroy a loopback QP
 * @lb: from fidfd_loopback_create(); its device is still held
 *
 * Context: Process context; may sleep.
 */
void fidfd_loopback_destroy(struct fidfd_loopback *lb)
{
	struct fidfd_teardown td;

	if (lb->id)
		rdma_destroy_id(lb->id);
	if (lb->far_id)
		rdma_destroy_id(lb->far_id);
	fidfd_teardown_init(&td, lb->pd->device);
	if (lb->far_qp)
		fidfd_teardown_qp(&td, lb->far_qp, NULL);
	if (lb->qp)
		fidfd_teardown_qp(&td, lb->qp, lb->cq);
	else
		fidfd_teardown_qp(&td, NULL, lb->cq);
	fidfd_teardown_finish(&td);
	kfree(lb);
}

/**
 * fidfd_loopback_create() - make a loopback QP
 * @pd: its PD, whose device the caller holds
 * @net: the network namespace of an iWARP device's IPv4 address
 *
 * Context: Process context; may sleep.
 * Return: the QP, or NULL.
 */
struct fidfd_loopback *fidfd_loopback_create(struct ib_pd *pd, struct net *net)
{
	struct fidfd_loopback *lb = kzalloc(sizeof(*lb), GFP_KERNEL_ACCOUNT);

	if (!lb)
		return NULL;
	lb->pd = pd;
	init_completion(&lb->event);
	init_completion(&lb->requested);
	if (!fidfd_loopback_open(lb, net))
		return lb;
	fidfd_loopback_destroy(lb);
	return NULL;
}

/**
 * fidfd_loopback_run() - post a chain of work requests, and wait for its end
 * @lb: the QP
 * @wr: at most two, of which only the last is signalled
 *
 * Context: Process context; may sleep. One caller at a time.
 * Return: 0, or -EIO, after which the QP is of no more use.
 */
int fidfd_loopback_run(struct fidfd_loopback *lb, struct ib_send_wr *wr)
{
	struct ib_send_wr *each;
	struct ib_wc wc;
	int ret;

	/* bnxt_re would drop the completion of one whose id has only 32 bits. */
	for (each = wr; each; each = each->next)
		each->wr_id = BIT_ULL(32);
	local_bh_disable();
	ret = ib_post_send(lb->qp, wr, NULL);
	local_bh_enable();
	if (ret)
		return -EIO;

	while (!(ret = ib_poll_cq(lb->cq, 1, &wc))) {
		reinit_completion(&lb->event);
		if (ib_req_notify_cq(lb->cq,
				     IB_CQ_NEXT_COMP |
					     IB_CQ_REPORT_MISSED_EVENTS) <= 0 &&
		    !wait_for_completion_timeout(&lb->event,
						 FIDFD_LOOPBACK_TIMEOUT))
			break;
	}
	return ret == 1 && wc.status == IB_WC_SUCCESS ? 0 : -EIO;
}

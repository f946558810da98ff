// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Accepting with a traffic class of our own. InfiniBand's cm gives the QP the
 * class of the request, whatever the id has been told, so the steps that it
 * would take are taken here.
 */
#include "xprt/rdma/path.h"

static int fidfd_qp_advance(struct rdma_cm_id *id, enum ib_qp_state state,
			    const struct rdma_conn_param *param, u8 tos)
{
	struct ib_qp_attr attr = { .qp_state = state };
	int err, mask;

	err = rdma_init_qp_attr(id, &attr, &mask);
	if (err)
		return err;
	/* The mask picks those that belong to this step. */
	rdma_ah_retrieve_grh(&attr.ah_attr)->traffic_class = tos;
	attr.max_dest_rd_atomic = param->responder_resources;
	attr.max_rd_atomic = param->initiator_depth;
	return ib_modify_qp(id->qp, &attr, mask);
}

/* Like rdma_accept(), for an id that has a QP. A negative @tos names no class. */
int fidfd_accept_in_class(struct rdma_cm_id *id, struct rdma_conn_param *param,
			  int tos)
{
	struct ib_qp *qp = id->qp;
	enum ib_qp_state state;
	int err;

	if (tos >= 0)
		rdma_set_service_type(id, tos);
	if (tos < 0 || !rdma_protocol_roce(id->device, id->port_num))
		return rdma_accept(id, param);

	for (state = IB_QPS_INIT; state <= IB_QPS_RTS; state++) {
		err = fidfd_qp_advance(id, state, param, tos);
		if (err)
			return err;
	}

	/* The cm leaves the QP alone while the id has none. */
	param->qp_num = qp->qp_num;
	id->qp = NULL;
	err = rdma_accept(id, param);
	id->qp = qp;
	return err;
}
